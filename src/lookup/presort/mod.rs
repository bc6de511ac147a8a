//! Answers from caches that do not fit in memory, fetched before their rows arrive.
//!
//! The probes of many rows are [gathered](Chain::gather_probes), sorted, answered in one forward pass over the cache,
//! and sorted back. Each answer comes with its probe's key, and is used only for a probe that has that key. So a wrong
//! guess costs time and no more.
//!
//! A fallback condition counts as a lookup of its own here, by its number among [`Chain::conditions`]. It is answered for
//! every row, since to find out which rows need it would take the random reads that are to be saved.

mod sorted_probes;

use std::cell::Cell;

pub(crate) use sorted_probes::{RowId, SortedProbes};

use super::exec::{Chain, Counts, Pass, Picks, ProbeKeys, Probes, Step};
use super::plan::{Caching, OnMultiple};
use crate::batch::{Fault, Frame, Workspace};
use crate::disk::record;
use crate::error::Result;
use crate::store::{Layers, Seed};
use crate::table::Batch;

/// The answers for the rows of one batch, by lookup.
#[derive(Default)]
pub(crate) struct Presorted(Vec<BatchAnswers>);

#[derive(Default)]
pub(crate) struct BatchAnswers {
    /// That of the layers which gave them; see [`Layers::age`].
    age: u64,
    bytes: Vec<u8>,
    /// Where each row's answer starts.
    starts: Vec<usize>,
}

/// What an answer says beside its key and its value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Note {
    None = 0,
    /// Other rows of a range lookup match too.
    HasOthers = 1,
    /// No earlier row of the stretch has this key, and nor had the overlay. So a flush does not outdate the answer.
    OutlastsFlush = 2,
}

fn encode_answer(note: Note, key: &[u8], value: Option<&[u8]>, out: &mut Vec<u8>) {
    out.push(note as u8);
    record::write(key, value, out);
}

impl BatchAnswers {
    /// Keeps an answer of [`SortedProbes`], unless the batch's answers have outgrown `room` bytes.
    pub fn add(&mut self, row: usize, answer: &[u8], room: usize) {
        if self.bytes.len() + answer.len() <= room {
            self.starts.resize(self.starts.len().max(row + 1), usize::MAX);
            self.starts[row] = self.bytes.len();
            self.bytes.extend_from_slice(answer);
        }
    }

    /// Whether a row's answer has the `note`, and its value, if it was fetched for this key.
    fn get(&self, row: u32, key: &[u8], note: Note) -> Option<(bool, Option<&[u8]>)> {
        let (stored_note, answer) = self.bytes.get(*self.starts.get(row as usize)?..)?.split_first()?;
        let ((stored, value), _) = record::read(answer)?;
        record::same(stored, key).then_some((*stored_note == note as u8, value))
    }
}

impl Presorted {
    /// Drops a lookup's answers for the previous batch, and returns the place for those of the next.
    pub fn start(&mut self, lookup: usize, age: u64) -> &mut BatchAnswers {
        self.0.resize_with(self.0.len().max(lookup + 1), BatchAnswers::default);
        let answers = &mut self.0[lookup];
        answers.age = age;
        answers.bytes.clear();
        answers.starts.clear();
        answers
    }
}

impl<'a> Pass<'a> {
    /// What `layers` hold for each probe.
    pub(super) fn get_many<'l>(
        &self,
        lookup: usize,
        layers: &'l Layers,
        keys: &ProbeKeys,
        origins: &[u32],
    ) -> Result<Vec<Option<&'l [u8]>>>
    where
        'a: 'l,
    {
        let mut found = vec![None; keys.len()];
        self.get_each(lookup, layers, keys, origins, &mut |probe, value| found[probe] = Some(value))?;
        Ok(found)
    }

    /// Gives `found` each probe for which `layers` hold a value, and that value.
    pub(super) fn get_each<'l>(
        &self,
        lookup: usize,
        layers: &'l Layers,
        ProbeKeys { keys, .. }: &ProbeKeys,
        origins: &[u32],
        found: &mut impl FnMut(usize, &'l [u8]),
    ) -> Result<()>
    where
        'a: 'l,
    {
        let Some(answers) = self.answers(lookup, false) else {
            return layers.get_each(keys, (0..keys.len() as u32).collect(), found);
        };
        // After a flush, an answer still holds if no earlier row can have changed its key.
        let (is_current, keys_are_certain) = (answers.age == layers.age(), self.chain.plan(lookup).probes_input_only);
        let mut open = Vec::new();
        for (probe, &origin) in origins.iter().enumerate() {
            match answers.get(origin, keys.bytes(probe), Note::OutlastsFlush) {
                Some((outlasts_flush, value)) if is_current || outlasts_flush && keys_are_certain => {
                    value.into_iter().for_each(|value| found(probe, value));
                }
                _ => open.push(probe as u32),
            }
        }
        layers.get_each(keys, open, found)
    }

    /// What each probe of a range lookup picks, if all were answered in advance.
    pub(super) fn presorted_picks(&self, lookup: usize, keys: &ProbeKeys, origins: &[u32]) -> Option<Picks<'a>> {
        let (answers, mut scratch) = (self.answers(lookup, true)?, Vec::new());
        let pick =
            |(probe, &origin): (usize, &u32)| answers.get(origin, keys.sort_key(probe, &mut scratch), Note::HasOthers);
        let (mut has_others, mut values): (Vec<_>, Vec<_>) =
            origins.iter().enumerate().map(pick).collect::<Option<_>>()?;
        keys.cannot_match.iter().for_each(|&probe| (values[probe], has_others[probe]) = (None, false));
        Some(Picks { values, has_others })
    }

    fn answers(&self, lookup: usize, of_ranges: bool) -> Option<&'a BatchAnswers> {
        let has_ranges = !self.chain.plan(lookup).layout().indexed.is_empty();
        self.presorted.0.get(lookup).filter(|answers| !answers.starts.is_empty() && has_ranges == of_ranges)
    }

    /// The probes of a lookup, as far as the static lookups before it can tell.
    fn guess_probes(&self, lookup: usize, mut frame: Frame<'a>) -> Result<Probes<'a>, Fault> {
        let (own, Step { plan, .. }) = self.chain.condition(lookup);
        for earlier in (0..own).filter(|_| !plan.probes_input_only) {
            let plan = self.chain.plan(earlier);
            if plan.caching == Caching::Static && plan.is_connected() && plan.on_multiple != OnMultiple::All {
                self.find_one(earlier, &mut frame)?;
            }
        }
        Probes::new(self, plan, &frame)
    }
}

impl Chain {
    /// Gives `each` the sort key of the probe that each row of a batch will probably make. It changes nothing.
    ///
    /// Returns the first row that was passed over although the run may not reject it.
    pub fn gather_probes(
        &self,
        lookup: usize,
        batch: &Batch,
        workspace: &mut Workspace,
        mut each: impl FnMut(u32, &[u8]) -> Result<()>,
    ) -> Result<Option<u32>> {
        let (presorted, counts) = (&Presorted::default(), &vec![Cell::new(Counts::default()); self.len()]);
        let (rows, mut scratch) = (batch.sound_rows(), Vec::new());
        let (mut parts, mut passed_over) = (vec![&rows[..]], Vec::new());
        while let Some(rows) = parts.pop() {
            workspace.reset(workspace.room());
            let pass = Pass { chain: self, presorted, workspace, counts, trace: None };
            match pass.guess_probes(lookup, pass.frame(batch, rows)) {
                Ok(probes) => {
                    let keys = probes.encode(Seed::default());
                    for (probe, &origin) in probes.origins.iter().enumerate() {
                        each(origin, keys.sort_key(probe, &mut scratch))?;
                    }
                }
                Err(_) if rows.len() > 1 => parts.extend(rows.chunks(rows.len().div_ceil(2))),
                // The run itself reports a row that fails, when it gets there.
                Err(Fault::Rows(_)) => {}
                Err(_) => passed_over.extend(rows.first()),
            }
        }
        Ok(passed_over.into_iter().min())
    }
}
