//! The rules of a lookup that changes nothing: what a row gets for no match, for one and for several.

use std::cell::{LazyCell, OnceCell};

use super::fallback::{Asked, merge};
use super::step::Answer;
use super::{Counts, Matches, Pass, Picks, ProbeKeys, Probes, Step};
use crate::batch::{BadRow, Fault, Frame, Selection, Vector, Workspace};
use crate::cache::{DecodedCache, Record};
use crate::error::{Error, Result};
use crate::lookup::plan::{OnMiss, OnMultiple, Plan};
use crate::store::Seed;
use crate::value::Arena;

/// How many values the frames hold in which `on_multiple = "all"` sends its rows on.
const VALUES_AT_ONCE: usize = 16 << 10;

/// Takes a frame with a row for each of some matches.
type Send<'f> = &'f mut dyn FnMut(&Frame<'_>) -> Result<(), Fault>;

/// What one condition gives some probes.
struct Found<'a> {
    /// A vector for each of [`Step::wanted`].
    columns: Vec<Vector<'a>>,
    matched: &'a mut [bool],
    has_others: &'a mut [bool],
}

impl<'a> Pass<'a> {
    /// Gives each row at most one match.
    pub(in crate::lookup) fn find_one(&self, lookup: usize, frame: &mut Frame<'a>) -> Result<(), Fault> {
        let (step, arena) = (&self.chain.steps[lookup], self.arena());
        let first = Asked::first(self, step, frame)?;
        let Found { columns, matched, has_others } = self.answer(step, &first)?;
        let (mut asked, mut parts) = (vec![first], vec![columns]);
        while let Some(next) =
            Asked::next(self, step, frame, &asked, |nth| Ok(matched[asked[asked.len() - 1].place(nth)]))?
        {
            let found = self.answer(step, &next)?;
            for nth in 0..next.probes.len() {
                (matched[next.place(nth)], has_others[next.place(nth)]) = (found.matched[nth], found.has_others[nth]);
            }
            parts.push(found.columns);
            asked.push(next);
        }
        self.apply_policies(lookup, &asked, matched, has_others)?;

        let (probes, matched) = (&asked[0].probes, &*matched);
        let matched_by = arena.alloc_slice_fill_copy(if step.tells_condition() { probes.len() } else { 0 }, 1);
        if step.tells_condition() {
            asked[1..].iter().flat_map(|it| it.places.rows(arena)).for_each(|&probe| matched_by[probe as usize] += 1);
        }
        let columns = merge(probes.len(), asked.iter().map(|it| it.places.clone()).zip(parts).collect(), arena);
        step.fill(frame, &probes.rows, Answer { columns, matched, matched_by, changes: &[] }, arena);
        if step.plan.on_miss == OnMiss::Drop && matched.contains(&false) {
            let mut is_kept = vec![true; frame.len()];
            matched.iter().enumerate().for_each(|(probe, &matched)| is_kept[probes.rows.row(probe)] = matched);
            let kept = Vec::from_iter((0..frame.len() as u32).filter(|&row| is_kept[row as usize]));
            *frame = frame.select(&Selection::Rows(arena.alloc_slice_copy(&kept)), arena);
        }
        Ok(())
    }

    /// `own` is the step of the lookup, to which the condition that is asked belongs.
    fn answer(&self, own: &'a Step, Asked { step, probes, .. }: &Asked<'a>) -> Result<Found<'a>, Fault> {
        let first_with_cache = own.conditions().find(|other| other.plan.cache == step.plan.cache).unwrap_or(step);
        // Only a decoded cache needs the ranges, and making them takes a pass over the probes.
        let (plan, arena, ranges) = (&step.plan, self.arena(), LazyCell::new(|| probes.as_ranges()));
        let can_use_decoded = || plan.other_terms().is_empty() || ranges.is_some();
        let (cache, (rows, has_others)) = match first_with_cache.decoded(probes.len(), self.chain, can_use_decoded)? {
            Some(cache @ DecodedCache::ByKey(keyed)) => (cache, keyed.find(&plan.codec, probes.key_parts(), arena)),
            Some(cache @ DecodedCache::ByRange(sorted)) if let Some(ranges) = &*ranges => {
                let takes_last = plan.on_multiple == OnMultiple::Last;
                (cache, sorted.find(ranges, takes_last, step.groups_of(probes, arena)?, arena))
            }
            _ => return self.answer_from_records(step, probes),
        };
        probes.with_forbidden_null().for_each(|probe| (rows[probe], has_others[probe]) = (0, false));
        let matched = arena.alloc_slice_fill_iter(rows.iter().map(|&row| row != 0));
        ambiguous(plan, has_others).for_each(|probe| rows[probe] = 0);
        Ok(Found { columns: cache.rows().gather(&plan.codec, rows, arena)?, matched, has_others })
    }

    fn answer_from_records(&self, step: &'a Step, probes: &Probes<'a>) -> Result<Found<'a>, Fault> {
        let (arena, keys) = (self.arena(), probes.encode(step.seed()));
        let Picks { mut values, has_others } = match self.presorted_picks(step.number, &keys, probes.origins) {
            Some(picks) => picks,
            None => Matches::new(self, step, probes, &keys)?.pick(&step.plan, &keys, &*self.chain.go_on)?,
        };
        let matched = arena.alloc_slice_fill_iter(values.iter().map(Option::is_some));
        ambiguous(&step.plan, &has_others).for_each(|probe| values[probe] = None);
        let columns = step.decode(&values, &keys, |probe| probe, arena)?;
        Ok(Found { columns, matched, has_others: arena.alloc_slice_copy(&has_others) })
    }

    /// Fails the rows that `on_miss` or `on_multiple` does not allow, or else counts the probes.
    fn apply_policies(
        &self,
        lookup: usize,
        asked: &[Asked<'a>],
        matched: &[bool],
        has_others: &[bool],
    ) -> Result<(), Fault> {
        let plan = self.chain.plan(lookup);
        let count = |flags: &[bool]| u64::from(flags.iter().map(|&flag| u32::from(flag)).sum::<u32>());
        let mut counts = Counts { matched: count(matched), multiple: count(has_others), ..Counts::default() };
        counts.missed = matched.len() as u64 - counts.matched;
        let (rejects, fails) = (plan.on_miss == OnMiss::Reject, plan.on_multiple == OnMultiple::Fail);
        if rejects && counts.missed > 0 || fails && counts.multiple > 0 {
            let bad_row = |probe: usize| match (matched[probe], has_others[probe]) {
                (false, _) if rejects => Some(no_match(plan, asked, probe)),
                (_, true) if fails => Some(multiple_matches(plan, asked, probe)),
                _ => None,
            };
            return Err(Fault::Rows((0..matched.len()).filter_map(bad_row).collect()));
        }
        self.count(lookup, &counts);
        Ok(())
    }

    /// Makes a row of each match, and gives those to `send` a few at a time. They are made in `workspace`.
    pub(super) fn find_all(
        &self,
        lookup: usize,
        frame: &Frame<'a>,
        mut workspace: Workspace,
        send: Send<'_>,
    ) -> Result<(), Fault> {
        let step @ Step { plan, .. } = &self.chain.steps[lookup];
        // A condition's matches borrow its keys, which must stay in place while those of the next are made.
        let all_keys = Vec::from_iter(step.conditions().map(|_| OnceCell::new()));
        let (mut asked, mut answers) = (Vec::new(), Vec::new());
        let mut next = Some(Asked::first(self, step, frame)?);
        while let Some(this) = next {
            let keys = all_keys[asked.len()].get_or_init(|| this.probes.encode(this.step.seed()));
            let matches = Matches::new(self, this.step, &this.probes, keys)?;
            asked.push(this);
            next = Asked::next(self, step, frame, &asked, |nth| matches.has_any(nth))?;
            answers.push((keys, matches));
        }
        let probes = &asked[0].probes;

        let mut waiting = Waiting::default();
        let mut send_waiting = |waiting: &mut Waiting<'a>| {
            workspace.reset(usize::MAX);
            let Waiting { rows, conditions, probes, values } = std::mem::take(waiting);
            let arena = &workspace.arena;
            let mut made = frame.select(&Selection::Rows(&rows), arena);
            let (all, matched) = (made.all(), arena.alloc_slice_fill_iter(values.iter().map(Option::is_some)));
            let matched_by = arena.alloc_slice_fill_iter(conditions.iter().map(|&condition| condition as i64 + 1));
            let decode = |(condition, (Asked { step, .. }, (keys, _))): (usize, (&Asked<'a>, &(&ProbeKeys, _)))| {
                let own = Vec::from_iter((0..rows.len() as u32).filter(|&nth| conditions[nth as usize] == condition));
                let values = Vec::from_iter(own.iter().map(|&nth| values[nth as usize]));
                let columns = step.decode(&values, keys, |nth| probes[own[nth] as usize], arena)?;
                Ok((all.narrow(&own, arena), columns))
            };
            let parts = asked.iter().zip(&answers).enumerate().map(decode).collect::<Result<_>>()?;
            let columns = merge(rows.len(), parts, arena);
            step.fill(&mut made, &all, Answer { columns, matched, matched_by, changes: &[] }, arena);
            send(&made)
        };
        let mut add = |row: usize, (condition, probe): (usize, usize), value: Option<&'a [u8]>| {
            waiting.rows.push(row as u32);
            waiting.conditions.push(condition);
            waiting.probes.push(probe);
            waiting.values.push(value);
            if waiting.rows.len() * (frame.columns.len() + 1) >= VALUES_AT_ONCE {
                send_waiting(&mut waiting)
            } else {
                Ok(())
            }
        };
        let (mut counts, mut probe) = (Counts::default(), 0);
        for row in 0..frame.len() {
            if probe == probes.len() || probes.rows.row(probe) != row {
                add(row, (0, probe), None)?;
                continue;
            }
            let last @ (condition, nth) = Asked::last_for(&asked, probe);
            let ((keys, matches), mut found) = (&answers[condition], 0);
            matches.for_each(&asked[condition].step.plan, keys, nth, self.workspace, &mut |value| {
                found += 1;
                add(row, last, Some(value))
            })?;
            counts.missed += u64::from(found == 0);
            counts.matched += u64::from(found > 0);
            counts.multiple += u64::from(found > 1);
            match plan.on_miss {
                OnMiss::Default if found == 0 => add(row, last, None)?,
                OnMiss::Reject if found == 0 => return Err(Fault::Rows(vec![no_match(plan, &asked, probe)])),
                _ => {}
            }
            probe += 1;
        }
        self.count(lookup, &counts);
        send_waiting(&mut waiting)
    }
}

/// The matches that wait to be sent on, each with its row of the frame, its condition and its probe of
/// that condition. A miss has no value.
#[derive(Default)]
struct Waiting<'a> {
    rows: Vec<u32>,
    conditions: Vec<usize>,
    probes: Vec<usize>,
    values: Vec<Option<&'a [u8]>>,
}

impl Step {
    fn seed(&self) -> Seed {
        self.backing.layers.as_ref().map_or_else(Seed::default, |layers| layers.seed())
    }

    /// The number of each probe's group in the range index, if it has one.
    fn groups_of<'a>(&self, probes: &Probes<'a>, arena: &'a Arena) -> Result<Vec<Option<usize>>> {
        let Some(layers) = self.backing.layers.as_ref().filter(|_| !probes.key_parts().is_empty()) else {
            return Ok(vec![Some(0); probes.len()]);
        };
        let keys = self.plan.codec.probe_keys(probes.key_parts(), probes.len(), layers.seed(), arena);
        Ok(layers.get_many(&keys)?.into_iter().map(|first| first.map(Record::group_number)).collect())
    }

    /// The wanted columns of the records with these values, or the defaults where there is none.
    pub(in crate::lookup) fn decode<'a>(
        &'a self,
        values: &[Option<&'a [u8]>],
        keys: &ProbeKeys,
        probe_of: impl Fn(usize) -> usize,
        arena: &'a Arena,
    ) -> Result<Vec<Vector<'a>>> {
        if self.wanted.is_empty() {
            return Ok(Vec::new());
        }
        let defaults = self.defaults.record();
        let key_of = |row: usize| values[row].map_or(defaults.key, |_| keys.keys.bytes(probe_of(row)));
        let values = arena.alloc_slice_fill_iter(values.iter().map(|value| value.unwrap_or(defaults.value)));
        self.plan.codec.read_columns(values, key_of, &self.wanted, arena)
    }
}

/// The probes that get the defaults because they have several matches.
fn ambiguous(plan: &Plan, has_others: &[bool]) -> impl Iterator<Item = usize> {
    (0..if plan.on_multiple == OnMultiple::Error { has_others.len() } else { 0 }).filter(|&probe| has_others[probe])
}

fn no_match(plan: &Plan, asked: &[Asked<'_>], probe: usize) -> BadRow {
    let tried = Vec::from_iter(asked.iter().filter_map(|it| Some(it.probes.describe(it.own_probe(probe)?))));
    let error = Error::data(format!("lookup `{}` has no match for {}", plan.name(), tried.join(", nor for ")));
    BadRow { origin: asked[0].probes.origins[probe], error, is_fatal: false }
}

fn multiple_matches(plan: &Plan, asked: &[Asked<'_>], probe: usize) -> BadRow {
    let (condition, nth) = Asked::last_for(asked, probe);
    let probes = &asked[condition].probes;
    let error = Error::data(format!("lookup `{}` has multiple matches for {}", plan.name(), probes.describe(nth)))
        .with_hint("fix the source, or choose another `on_multiple`");
    BadRow { origin: probes.origins[nth], error, is_fatal: true }
}
