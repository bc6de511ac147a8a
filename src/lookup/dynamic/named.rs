//! What the rows of a run have told a dynamic lookup: the highest `at`, and in a snapshot the keys that they named.
//!
//! It is a hidden cache, so it is checkpointed and rolled back with the rest. Keys are only appended, a frame's worth
//! at a time. A key that was present at the run's start is noted as the position of its record then, if the probe has
//! found that record. Positions need no sorting. `docs/format.md` describes the records.

use std::ops::Bound;
use std::sync::Mutex;

use super::marks::Marks;
use super::position_list::{HEAD, mark_packed, pack, reaches_into};
use super::unchanged::InSegments;
use super::versions::is_before;
use crate::cache::{Cell, Presence, Record, stored_name};
use crate::disk::sort::{Gathered, PIECE_BYTES};
use crate::disk::{GoOn, Spool, Workers, in_parallel, lock, record};
use crate::error::Result;
use crate::lookup::Plan;
use crate::store::{CacheId, Key, Keys, Layers, Positions, Store};
use crate::value::{Arena, Datum, Value, varint};

const LATEST: &[u8] = &[];
const LIST_COUNT: &[u8] = &[0];
/// The last byte in the key of each kind of list. That of a row's key is never one of these.
const OF_KEYS: u8 = 0;
const OF_POSITIONS: u8 = 1;

/// The most positions in a list of those that were searched for.
const LONGEST_LIST: usize = 4096;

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

/// Whether [`forget_keys`] has been called.
pub(super) fn are_forgotten(plan: &Plan, store: &Store) -> Result<bool> {
    store.find(&named_keys(plan)).map_or(Ok(false), |named| Ok(store.get(named, LIST_COUNT)? == Some(&[])))
}

/// Drops the named keys, once all others are deleted. Those that no checkpoint has written yet then never are.
pub(super) fn forget_keys(plan: &Plan, store: &mut Store) -> Result<()> {
    let name = named_keys(plan);
    let named = store.cache(&name);
    let latest = store.get(named, LATEST)?.map(<[u8]>::to_vec);
    store.remove(&name);
    latest.map_or(Ok(()), |latest| store.put(named, LATEST, &latest))?;
    store.put(named, LIST_COUNT, &[])
}

/// The keys of a frame, as the values of two records.
#[derive(Default)]
pub(super) struct Lists {
    keys: Vec<u8>,
    positions: Vec<u8>,
}

impl Lists {
    pub fn new(keys: &Keys, found: &InSegments<'_>, positions: &Positions) -> Self {
        let (mut known, mut others) = (Vec::with_capacity(keys.len()), Vec::new());
        for (nth, (value, &is_present)) in found.values.iter().zip(&found.is_present).enumerate() {
            if let Some(position) = value.filter(|_| is_present).and_then(|value| positions.of(value)) {
                known.push(position);
            } else {
                varint::write(keys.bytes(nth).len() as u64, &mut others);
                others.extend_from_slice(keys.bytes(nth));
            }
        }
        Self { keys: others, positions: pack(&known) }
    }

    pub fn note(&self, store: &mut Store, named: CacheId) -> Result<()> {
        if self.keys.is_empty() && self.positions.is_empty() {
            return Ok(());
        }
        let count =
            store.get(named, LIST_COUNT)?.and_then(<[u8]>::first_chunk).map_or(0, |count| u64::from_be_bytes(*count));
        for (kind, list) in [(OF_KEYS, &self.keys), (OF_POSITIONS, &self.positions)] {
            if !list.is_empty() {
                store.put(named, &[&count.to_be_bytes()[..], &[kind]].concat(), list)?;
            }
        }
        store.put(named, LIST_COUNT, &(count + 1).to_be_bytes())
    }
}

/// The positions of all the rows that a run has named, apart from closed versions.
pub(super) struct NamedRows<'a> {
    plan: &'a Plan,
    store: &'a Store,
    named: CacheId,
    /// The positions of the rows that were noted by their keys, as lists that each follow their length (u64).
    searched: Spool,
}

impl<'a> NamedRows<'a> {
    /// Searches `rows` for the keys that were noted as such. `on_repeat` gets such a key each time that it comes again.
    /// The result keeps a sixteenth of `memory`.
    pub fn find(
        plan: &'a Plan,
        store: &'a Store,
        rows: &Layers,
        memory: usize,
        workers: Workers<'_>,
        on_repeat: impl Fn(&[u8]) + Sync,
    ) -> Result<Self> {
        let named = store.find(&named_keys(plan)).ok_or_else(|| plan.codec.damaged())?;
        let (positions, searched) = (rows.positions_for(rows), Mutex::new(store.scratch().spool(memory / 16)));
        let piece_bytes = (memory / 32 / workers.threads).clamp(1, PIECE_BYTES);
        let keys = gather_keys(plan, store, named, memory / 4 * 3, workers)?;
        keys.for_each_piece(piece_bytes, workers, |_, piece, found: &mut Vec<u64>| {
            let (mut rows, mut presence) = (rows.sweep()?, Presence::new(&plan.codec));
            found.clear();
            for (nth, (key, _)) in piece.entries().enumerate() {
                if piece.get(nth + 1).is_some_and(|(next, _)| record::same(key, next)) {
                    on_repeat(key);
                } else if let Some(value) = rows.get(key)?
                    && presence.holds_for(Record { key, value })?
                {
                    found.extend(positions.of(value));
                }
            }
            // Each list then spans few windows, and the others need not read it.
            found.sort_unstable();
            for list in found.chunks(LONGEST_LIST).map(pack) {
                lock(&searched).append(&[&(list.len() as u64).to_le_bytes()[..], &list].concat())?;
            }
            Ok(())
        })?;
        Ok(Self {
            plan,
            store,
            named,
            searched: searched.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner),
        })
    }

    pub fn mark(&self, marks: &mut Marks, go_on: GoOn<'_>) -> Result<()> {
        let mut records = self.store.cursor(self.named, Bound::Excluded(LIST_COUNT), Bound::Unbounded, false)?;
        while let Some((key, list)) = records.next()? {
            go_on()?;
            if key.last() == Some(&OF_POSITIONS) {
                mark_packed(list, marks).ok_or_else(|| self.plan.codec.damaged())?;
            }
        }
        let (mut offset, mut front, mut list) = (0, [0; 8 + HEAD], Vec::new());
        while offset < self.searched.len() {
            go_on()?;
            self.searched.read_at(&mut front, offset)?;
            let len = front.first_chunk().map_or(0, |len| u64::from_le_bytes(*len));
            if len > (HEAD + 8 * LONGEST_LIST) as u64 {
                return Err(self.searched.damaged());
            }
            if front.last_chunk().is_some_and(|head| reaches_into(head, marks)) {
                list.resize(len as usize, 0);
                self.searched.read_at(&mut list, offset + 8)?;
                mark_packed(&list, marks).ok_or_else(|| self.searched.damaged())?;
            }
            offset += 8 + len;
        }
        Ok(())
    }
}

/// Every key that was noted as such, as often as it was.
fn gather_keys(plan: &Plan, store: &Store, named: CacheId, memory: usize, workers: Workers<'_>) -> Result<Gathered> {
    let records = Mutex::new(store.cursor(named, Bound::Excluded(LATEST), Bound::Unbounded, false)?);
    let gather = || {
        let mut sorter = store.sorter(memory / 4 * 3 / workers.threads);
        loop {
            let record = lock(&records).next()?;
            let mut list = match record {
                None => return Ok(sorter),
                Some((LIST_COUNT | [.., OF_POSITIONS], _)) => continue,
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
