//! `delete_missing`: at the end of a run, deletes the keys that no row [named](super::named).
//!
//! The named keys are sorted into pieces. Each thread takes a piece, and reads the cache over the same range of keys.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Mutex;

use super::named::{gather_keys, latest_time};
use super::versions::{is_before, later, mark};
use crate::batch::{Frame, Workspace};
use crate::cache::{Cell, DynamicWriter, LAST, OwnedRecord, Presence, Record, Tally, stored_name};
use crate::disk::sort::{Merge, PIECE_BYTES, Piece, Sorter};
use crate::disk::{Workers, lock, record};
use crate::error::{Error, Result};
use crate::expr::Evaluator;
use crate::lookup::{Counts, Plan};
use crate::store::{CacheId, Key, Layers, Store};
use crate::value::{Arena, Datum, Timestamp, Value};

/// How many keys a warning names.
const LISTED: usize = 3;

/// The keys that one cache has and that no row named.
pub(crate) struct MissingKeys<'p> {
    plan: &'p Plan,
    cache: CacheId,
    /// When their versions end, in a history with dates.
    time: Value,
    found: Findings,
    memory: usize,
    /// What the user should be told before the keys are deleted.
    pub warnings: Vec<String>,
}

struct Findings {
    /// How many keys the cache has, apart from those whose history is closed. Only `max_delete_share` needs this, and
    /// without that setting the named keys are not counted.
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
    /// The store must be flushed, so that its segments hold all. The result keeps an eighth of `memory`.
    pub fn find(
        plan: &'p Plan,
        store: &Store,
        started: Timestamp,
        memory: usize,
        workers: Workers<'_>,
    ) -> Result<Self> {
        let cache = store.find(&stored_name(plan.name())).ok_or_else(|| plan.codec.damaged())?;
        let (rows, time) = (store.layers(cache)?, closing_time(plan, store, started)?);
        let records = store.sorter(memory / 16);
        let (repeats, timeless) = Default::default();
        let found = Mutex::new(Findings { present: 0, missing: 0, records, repeats, timeless });
        let piece_bytes = (memory / 32 / workers.threads).clamp(1, PIECE_BYTES);
        gather_keys(plan, store, memory / 4 * 3, workers)?.for_each_piece(
            piece_bytes,
            workers,
            |ticket, named, arena| {
                Survey { plan, rows, time: time.datum(), found: &found }.compare(named, ticket.number == 0, arena)
            },
        )?;
        let found = found.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner);
        let warnings = found.warnings(plan, rows)?;
        Ok(Self { plan, cache, time, found, memory: memory / 16, warnings })
    }

    /// Fails if too many keys would go. `counts` are those of the run.
    pub fn check_share(&self, counts: &Counts) -> Result<()> {
        let Some(most) = max_delete_share(self.plan) else { return Ok(()) };
        let Findings { present, missing, .. } = self.found;
        let before = (present + counts.deleted).saturating_sub(counts.inserted).max(missing);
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
        flush(writer.store, deleted)
    }
}

fn max_delete_share(plan: &Plan) -> Option<f64> {
    plan.dynamic.as_ref()?.max_delete_share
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

/// What the threads share while they compare the named keys with the cache.
struct Survey<'a> {
    plan: &'a Plan,
    rows: &'a Layers,
    time: Datum<'a>,
    found: &'a Mutex<Findings>,
}

impl Survey<'_> {
    /// Reads the cache from the first key of a piece up to the first key of the next one.
    fn compare(&self, piece: Piece<'_>, is_first: bool, arena: &mut Arena) -> Result<()> {
        // The keys are scattered, and in the processor's cache only until the scan has pushed them out. The first key of
        // the next piece comes too, since it may repeat the last of this one.
        let (mut bytes, mut ends) = (Vec::new(), Vec::with_capacity(piece.len() + 1));
        for (key, _) in (0..=piece.len()).map_while(|nth| piece.get(nth)) {
            bytes.extend_from_slice(key);
            ends.push(bytes.len() as u32);
        }
        let keys =
            || ends.iter().scan(0, |start, &end| Some(&bytes[std::mem::replace(start, end as usize)..end as usize]));
        for (key, _) in keys().zip(keys().skip(1)).filter(|(key, next)| record::same(key, next)) {
            lock(self.found).repeats.add(key);
        }
        let (mut later, key_at) = (keys(), |nth: usize| piece.get(nth).map(|(key, _)| key));
        let (start, end, mut named) = (key_at(0).filter(|_| !is_first), key_at(piece.len()), later.next());
        let lower = start.map_or(Bound::Excluded(Tally::KEY), Bound::Included);
        let mut rows = self.rows.cursor(lower, end.map_or(Bound::Unbounded, Bound::Excluded), false)?;
        let (mut presence, mut present) = (Presence::new(&self.plan.codec), 0);
        let counts_named = max_delete_share(self.plan).is_some();
        while let Some((key, value)) = rows.next()? {
            if key.last() != Some(&LAST) {
                continue;
            }
            let mut is_named = false;
            while !is_named && let Some(own) = named {
                is_named = record::same(own, key);
                if !is_named && record::compare(own, key).is_gt() {
                    break;
                }
                named = later.next();
            }
            if is_named && !counts_named || !presence.holds_for(Record { key, value })? {
                continue;
            }
            present += 1;
            if !is_named {
                arena.reset();
                self.note_missing(Record { key, value }, arena)?;
            }
        }
        lock(self.found).present += present;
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
