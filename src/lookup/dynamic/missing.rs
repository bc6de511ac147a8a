//! `delete_missing`: at the end of a run, deletes the keys that no row [named](super::named).
//!
//! Such a key is as it was at the run's start. So each thread takes a *window* of the files that the cache had then,
//! marks the named rows in it, and reads it for the others. If the marks of the whole cache do not fit in memory, there
//! are more windows than threads.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::marks::Marks;
use super::named::{NamedRows, are_forgotten, forget_keys, latest_time};
use super::versions::{is_before, later, mark};
use crate::batch::{Frame, Workspace};
use crate::cache::{Cell, DynamicWriter, LAST, OwnedRecord, Presence, Record, stored_name};
use crate::disk::sort::{Merge, Sorter};
use crate::disk::{GoOn, Workers, lock};
use crate::error::{Error, Result};
use crate::expr::Evaluator;
use crate::lookup::{Counts, Plan};
use crate::store::{CacheId, Key, Layers, Store};
use crate::value::{Arena, Datum, Timestamp, Value};

/// How many keys a warning names.
const LISTED: usize = 3;

/// A narrower window is not worth a thread.
const LEAST_WINDOW: u64 = 1 << 20;

/// The keys that one cache has and that no row named.
pub(crate) struct MissingKeys<'p> {
    plan: &'p Plan,
    cache: CacheId,
    /// When their versions end, in a history with dates.
    time: Value,
    found: Findings,
    /// Whether the keys were counted as the run found them, or else as it has left them.
    is_counted_at_start: bool,
    memory: usize,
    /// What the user should be told before the keys are deleted.
    pub warnings: Vec<String>,
}

struct Findings {
    /// How many keys the cache has, apart from those whose history is closed.
    present: u64,
    missing: u64,
    /// The newest record of each missing key.
    records: Sorter,
    /// The rows that name a key which another row has named.
    repeats: Examples,
    /// The missing keys whose version would end where it starts.
    timeless: Examples,
}

/// A count, and the lowest few of the keys that it counts.
#[derive(Default)]
struct Examples {
    count: u64,
    keys: BTreeSet<Vec<u8>>,
}

impl Examples {
    fn add(&mut self, key: &[u8]) {
        self.count += 1;
        self.list(key);
    }

    fn list(&mut self, key: &[u8]) {
        if self.keys.insert(key.to_vec()) && self.keys.len() > LISTED {
            self.keys.pop_last();
        }
    }

    /// `None` if there are none.
    fn describe(&self, plan: &Plan, rows: &Layers) -> Result<Option<String>> {
        let (defaults, arena) = (OwnedRecord::new(&plan.codec, &plan.defaults), Arena::new());
        let describe = |key: &Vec<u8>| {
            let value = rows.get(Key::new(key, rows.seed()))?.unwrap_or(defaults.record().value);
            Ok(plan.codec.describe_key(plan.codec.read_row(Record { key, value }, &arena)?))
        };
        let keys = self.keys.iter().map(describe).collect::<Result<Vec<_>>>()?;
        Ok((self.count > 0).then(|| keys.join("; ")))
    }
}

impl<'p> MissingKeys<'p> {
    /// `at_start` is the cache as the run found it, which a run that an earlier version began may lack. Such a run has
    /// noted no positions.
    ///
    /// Without it the store must be flushed. The result keeps an eighth of `memory`, and is `None` if the run has
    /// deleted these keys already.
    pub fn find(
        plan: &'p Plan,
        store: &Store,
        at_start: Option<&Layers>,
        started: Timestamp,
        memory: usize,
        workers: Workers<'_>,
    ) -> Result<Option<Self>> {
        if are_forgotten(plan, store)? {
            return Ok(None);
        }
        let cache = store.find(&stored_name(plan.name())).ok_or_else(|| plan.codec.damaged())?;
        let (rows, time) = (store.layers(cache)?, closing_time(plan, store, started)?);
        let records = store.sorter(memory / 16);
        let (repeats, timeless) = Default::default();
        let found = Mutex::new(Findings { present: 0, missing: 0, records, repeats, timeless });
        let base = at_start.unwrap_or(rows);
        let named = NamedRows::find(plan, store, base, memory, workers, |key| lock(&found).repeats.add(key))?;
        let survey = Survey { plan, base, rows, time: time.datum(), found: &found, go_on: workers.go_on };
        let (spacing, end) = (plan.codec.shortest_record(), base.positions_end());
        let widest = Marks::widest_window(memory / 4 * 3 / workers.threads, spacing).max(1);
        let width = end.div_ceil(workers.threads as u64).max(LEAST_WINDOW).min(widest);
        workers.for_each(0..end.div_ceil(width) as usize, |_, nth: usize, (): &mut ()| {
            let window = nth as u64 * width..end.min((nth as u64 + 1) * width);
            let mut marks = Marks::new(window, spacing);
            named.mark(&mut marks, workers.go_on)?;
            survey.read_window(&marks)
        })?;
        let found = found.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner);
        let warnings = found.warnings(plan, rows)?;
        Ok(Some(Self {
            plan,
            cache,
            time,
            found,
            is_counted_at_start: at_start.is_some(),
            memory: memory / 16,
            warnings,
        }))
    }

    /// Fails if too many keys would go. `counts` are those of the run.
    pub fn check_share(&self, counts: &Counts) -> Result<()> {
        let Some(most) = self.plan.dynamic.as_ref().and_then(|rules| rules.max_delete_share) else { return Ok(()) };
        let Findings { present, missing, .. } = self.found;
        let before = match self.is_counted_at_start {
            true => present,
            false => (present + counts.deleted).saturating_sub(counts.inserted).max(missing),
        };
        if missing == 0 || missing as f64 / before as f64 <= most {
            return Ok(());
        }
        Err(Error::data(format!(
            "the input lacks {missing} of the {before} keys that lookup `{}` had, which is more than max_delete_share = {most}",
            self.plan.name()
        ))
        .with_hint_for(|caller| {
            let restart = caller.restart();
            format!("if the input is cut off, run again on the whole file with {restart}; if it is right, raise max_delete_share")
        }))
    }

    /// Deletes the missing keys, and calls `flush` with the number deleted since its last call whenever the overlay
    /// is full, and at the end. After a crash, the next search finds the keys that are left.
    pub fn delete(self, store: &mut Store, mut flush: impl FnMut(&mut Store, u64) -> Result<()>) -> Result<()> {
        let (codec, mut records) = (&self.plan.codec, Merge::new(vec![self.found.records.finish()?], self.memory)?);
        let (mut writer, mut deleted) = (DynamicWriter::new(store, codec, self.cache)?, 0);
        let (mut arena, mut scratch) = (Arena::new(), Vec::new());
        while let Some((key, value)) = records.next()? {
            let newest = Key::new(key, writer.store.seed());
            if let Some(versioning) = codec.layout().versioning() {
                arena.reset();
                let to = closing_value(self.plan, Record { key, value }, self.time.datum(), &arena)?;
                let closed = arena.alloc_slice_fill_copy(codec.layout().columns.len(), Cell::NULL);
                codec.split(value, closed)?;
                mark(versioning, closed, false, to, &mut scratch, &arena);
                writer.replace(newest, value, closed)?;
            } else {
                writer.remove(newest, value)?;
            }
            deleted += 1;
            if writer.store.needs_flush() {
                writer.save_tally()?;
                flush(writer.store, std::mem::take(&mut deleted))?;
            }
        }
        writer.save_tally()?;
        forget_keys(self.plan, store)?;
        flush(store, deleted)
    }
}

/// `deleted_at`, or else `at` if no row has a say in it, or else the highest `at` of the run.
fn closing_time(plan: &Plan, store: &Store, started: Timestamp) -> Result<Value> {
    let Some(time) = plan.history().and_then(|history| history.deleted_at.as_ref()) else {
        return latest_time(plan, store);
    };
    let (frame, workspace) = (Frame::new(Vec::new(), &[0]), Workspace::unlimited());
    match Evaluator::new(&frame, started, &workspace).evaluate(time, &frame.all()) {
        Ok(values) => Ok(values.get(0, &workspace.arena).to_value()),
        Err(fault) => Err(fault.into_first().1.at(format_args!("the time of the deletes in lookup `{}`", plan.name()))),
    }
}

/// The `to` that closes an open version at `time`, or at its own start if that is later.
fn closing_value<'a>(plan: &Plan, open: Record<'a>, time: Datum<'a>, arena: &'a Arena) -> Result<Datum<'a>> {
    let Some(period) = plan.layout().period() else { return Ok(Datum::Null) };
    if let Some(to) = period.to_for(later(time, plan.codec.read_column(open.value, period.from, arena)?)) {
        return Ok(to);
    }
    let key = plan.codec.describe_key(plan.codec.read_row(open, arena)?);
    let message = format!("lookup `{}` has no time at which it could close the missing key {key}", plan.name());
    Err(Error::data(message).with_hint("set `deleted_at` in `history` to the time of the snapshot, such as $$day"))
}

/// What the threads share while they read the cache for rows without a mark.
struct Survey<'a> {
    plan: &'a Plan,
    /// The version of the cache that the positions are in, and the latest segments. Only named keys are newer still.
    base: &'a Layers,
    rows: &'a Layers,
    time: Datum<'a>,
    found: &'a Mutex<Findings>,
    go_on: GoOn<'a>,
}

impl Survey<'_> {
    fn read_window(&self, marks: &Marks) -> Result<()> {
        const RECORDS_BETWEEN_CHECKS: u64 = 4096;
        let (mut presence, mut present, mut arena) = (Presence::new(&self.plan.codec), marks.count(), Arena::new());
        for records in self.base.records_around(marks.window().clone()) {
            let (mut records, mut base, mut rows, mut read) = (records?, self.base.sweep()?, self.rows.sweep()?, 0_u64);
            while let Some((position, key, value)) = records.next()? {
                read += 1;
                if read.is_multiple_of(RECORDS_BETWEEN_CHECKS) {
                    (self.go_on)()?;
                }
                let Some(times) = (key.last() == Some(&LAST)).then(|| marks.times_named(position)).flatten() else {
                    continue;
                };
                if times > 1 {
                    lock(self.found).repeats.list(key);
                }
                if times == 0 && presence.holds_for(Record { key, value })?
                    // Otherwise a newer segment hides it.
                    && base.get(key)?.is_some_and(|newest| std::ptr::eq(newest, value))
                {
                    present += 1;
                    // A run that has crashed may have deleted it already.
                    if let Some(value) = rows.get(key)?
                        && presence.holds_for(Record { key, value })?
                    {
                        arena.reset();
                        self.note_missing(Record { key, value }, &arena)?;
                    }
                }
            }
        }
        let mut found = lock(self.found);
        found.present += present;
        found.repeats.count += marks.repeats;
        Ok(())
    }

    fn note_missing(&self, record: Record<'_>, arena: &Arena) -> Result<()> {
        let mut found = lock(self.found);
        if let Some(period) = self.plan.layout().period() {
            // A version that cannot be closed must fail the run before any other is.
            closing_value(self.plan, record, self.time, arena)?;
            let start = self.plan.codec.read_column(record.value, period.from, arena)?;
            if !start.is_null() && !is_before(start, self.time) {
                found.timeless.add(record.key);
            }
        }
        found.missing += 1;
        found.records.push(record.key, record.value)
    }
}

impl Findings {
    fn warnings(&self, plan: &Plan, rows: &Layers) -> Result<Vec<String>> {
        let name = plan.name();
        let repeats = self.repeats.describe(plan, rows)?.map(|keys| {
            let count = self.repeats.count;
            let rows = if count == 1 { "row repeats" } else { "rows repeat" };
            format!("the snapshot of lookup `{name}` names a key twice: {count} {rows} a key, as with {keys}")
        });
        let timeless = self.timeless.describe(plan, rows)?.map(|keys| {
            let count = self.timeless.count;
            let versions = if count == 1 { "version that then covers" } else { "versions that then cover" };
            format!(
                "`delete_missing` in lookup `{name}` closes {count} {versions} no time, as with {keys}; \
                 `deleted_at` in `history` should be the time of the snapshot"
            )
        });
        Ok(repeats.into_iter().chain(timeless).collect())
    }
}
