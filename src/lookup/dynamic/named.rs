//! What the rows of a run have told a dynamic lookup: the highest `at`, and in a snapshot the keys that they named.
//!
//! It is a hidden cache, so it is checkpointed and rolled back with the rest. Keys are only appended, a frame's worth
//! at a time, and are sorted once at the end of the run. `docs/format.md` describes the records.

use std::ops::Bound;

use super::versions::is_before;
use crate::cache::{Cell, stored_name};
use crate::disk::sort::Gathered;
use crate::disk::{Workers, in_parallel, lock};
use crate::error::Result;
use crate::lookup::Plan;
use crate::store::{CacheId, Key, Keys, Store};
use crate::value::{Arena, Datum, Value, varint};

const LATEST: &[u8] = &[];
const LIST_COUNT: &[u8] = &[0];

/// The name of a lookup's hidden cache.
pub(crate) fn named_keys(plan: &Plan) -> String {
    format!(".named.{}", stored_name(plan.name()))
}

/// The highest `at` of the run's rows so far. It is NULL if no row had one.
pub(crate) fn latest_time(plan: &Plan, store: &Store) -> Result<Value> {
    let stored = store.find(&named_keys(plan)).map(|named| store.get(named, LATEST)).transpose()?.flatten();
    decode_time(plan, stored, &Arena::new()).map(Datum::to_value)
}

fn decode_time<'a>(plan: &Plan, stored: Option<&'a [u8]>, arena: &'a Arena) -> Result<Datum<'a>> {
    let period = plan.layout().period();
    stored
        .zip(period)
        .map_or(Ok(Datum::Null), |(it, period)| plan.codec.decode(period.from, Cell::from_bytes(it), arena))
}

pub(super) fn note_time(store: &mut Store, named: CacheId, plan: &Plan, at: Datum<'_>) -> Result<()> {
    let arena = Arena::new();
    let so_far = decode_time(plan, store.get(named, LATEST)?, &arena)?;
    if at.is_null() || !so_far.is_null() && !is_before(so_far, at) {
        return Ok(());
    }
    store.write(named, Key::new(LATEST, store.seed()), Some(Cell::new(at, &mut Vec::new(), &arena).bytes()))
}

/// The keys of a frame as one value, for [`note_keys`].
pub(super) fn list_of(keys: &Keys) -> Vec<u8> {
    let mut list = Vec::with_capacity(8 * keys.len());
    for key in (0..keys.len()).map(|nth| keys.bytes(nth)) {
        varint::write(key.len() as u64, &mut list);
        list.extend_from_slice(key);
    }
    list
}

pub(super) fn note_keys(store: &mut Store, named: CacheId, list: &[u8]) -> Result<()> {
    if list.is_empty() {
        return Ok(());
    }
    let count =
        store.get(named, LIST_COUNT)?.and_then(<[u8]>::first_chunk).map_or(0, |count| u64::from_be_bytes(*count));
    store.put(named, &[&count.to_be_bytes()[..], &[0]].concat(), list)?;
    store.put(named, LIST_COUNT, &(count + 1).to_be_bytes())
}

/// The key of every row, as often as it was named. The store must be flushed.
pub(super) fn gather_keys(plan: &Plan, store: &Store, memory: usize, workers: Workers<'_>) -> Result<Gathered> {
    let named = store.find(&named_keys(plan)).ok_or_else(|| plan.codec.damaged())?;
    let records =
        std::sync::Mutex::new(store.layers(named)?.cursor(Bound::Excluded(LATEST), Bound::Unbounded, false)?);
    let gather = || {
        let mut sorter = store.sorter(memory / 4 * 3 / workers.threads);
        loop {
            let record = lock(&records).next()?;
            let mut list = match record {
                None => return Ok(sorter),
                Some((LIST_COUNT, _)) => continue,
                // A run that format version 1 has left unfinished has a record for each key.
                Some((key, [])) => sorter.push(key, &[]).map(|()| &[][..])?,
                Some((_, list)) => list,
            };
            while let Some(len) = varint::read(&mut list) {
                sorter.push(list.split_off(..len as usize).ok_or_else(|| plan.codec.damaged())?, &[])?;
            }
        }
    };
    Gathered::new(in_parallel(workers.threads, gather).into_iter().collect::<Result<_>>()?, memory / 4, workers)
}
