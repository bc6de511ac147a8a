//! A small decoded cache with only `=` terms. A row is at the place that a perfect hash gives its key, so a probe waits
//! for one cache line.

use std::hint::select_unpredictable;
use std::ops::Bound;

use twox_hash::XxHash3_64;

use super::Decoding;
use super::perfect_hash::PerfectHash;
use super::rows::{Cell, DecodedRows, ROWS_AT_ONCE};
use crate::batch::{Reservation, Values, Vector};
use crate::cache::definition::Tally;
use crate::cache::layout::{Codec, LAST, Record};
use crate::error::Result;
use crate::store::{Layers, Seed};
use crate::value::{Arena, Datum, Type};

/// Beyond this many records the table outgrows the processor's caches, and the segment answers as quickly.
const MOST_RECORDS: u64 = 1 << 18;

/// A key of up to 15 bytes itself, or the hash of a longer one. The last byte is the length, or one of the marks.
type Fingerprint = [u64; 2];
const LONG: u64 = 0xFF << 56;
const NULL: Fingerprint = [0, 0xFE << 56];
const NO_KEY: Fingerprint = [0, 0xFD << 56];

pub(crate) struct KeyedRows {
    /// Gives a key's row, less one. A row that no key has holds [`NO_KEY`].
    places: PerfectHash,
    /// Each is found by its fingerprint.
    pub(super) rows: DecodedRows,
    /// Each row's key, if that is too long for its fingerprint.
    long_keys: Vec<Cell>,
    /// For each row, whether its group has other rows. It is empty if none has.
    has_others: Vec<bool>,
    seeds: Seeds,
    _memory: Reservation,
}

impl KeyedRows {
    pub(super) fn suits(codec: &Codec, layers: &Layers) -> bool {
        !codec.layout().key.is_empty() && codec.layout().indexed.is_empty() && layers.records() <= MOST_RECORDS
    }

    /// Decodes the first or the last row of each group.
    pub(super) fn new(decoding: Decoding<'_>) -> Result<Option<Self>> {
        let Decoding { codec, layers, account, .. } = decoding;
        let (records, seeds) = (layers.records() as usize, Seeds([fastrand::u64(..), fastrand::u64(..) | 1]));
        let count = PerfectHash::places_for(records) + 1;
        let bytes =
            DecodedRows::memory(decoding, count) + count * (size_of::<Cell>() + 1 + PerfectHash::BYTES_PER_HASH);
        let Some(mut memory) = account.try_reserve(bytes).filter(|_| layers.bytes() < 1 << 30) else { return Ok(None) };

        let (mut hashes, mut has_any_others) = (Vec::with_capacity(records), false);
        for_each_group(decoding, |groups, have_others, arena| {
            let fingerprints = seeds.fingerprints(&keys_of(codec, groups, arena)?, arena);
            hashes.extend(fingerprints.iter().map(|&fingerprint| seeds.hash(fingerprint)));
            has_any_others |= have_others.contains(&true);
            Ok(())
        })?;
        if hashes.len() > records {
            return Err(codec.damaged());
        }
        let Some(places) = PerfectHash::new(hashes) else { return Ok(None) };

        let mut long_keys = vec![Cell::default(); count];
        let mut has_others = vec![false; if has_any_others { count } else { 0 }];
        let rows = DecodedRows::new(decoding, count, |mut rows| {
            (0..count).for_each(|row| *rows.key(row) = cell_of(NO_KEY));
            for_each_group(decoding, |groups, have_others, arena| {
                let keys = keys_of(codec, groups, arena)?;
                let fingerprints = seeds.fingerprints(&keys, arena);
                let own = Vec::from_iter(fingerprints.iter().map(|&fingerprint| row_of(&places, seeds, fingerprint)));
                for (nth, (&row, &fingerprint)) in own.iter().zip(fingerprints).enumerate() {
                    *rows.key(row) = cell_of(fingerprint);
                    if fingerprint[1] == LONG {
                        long_keys[row] = rows.new_cell(bytes_of(keys.get(nth, arena)));
                    }
                    if have_others[nth] {
                        has_others[row] = true;
                    }
                }
                rows.set_values(groups, own.iter().copied(), arena)
            })
        })?;
        memory.release(rows.unused_memory(decoding));
        Ok(Some(Self { places, rows, long_keys, has_others, seeds, _memory: memory }))
    }

    /// The row that each probe matches, or 0, and whether it matches others. `parts` has a vector for each `=` column.
    pub fn find<'a>(&self, codec: &Codec, parts: &[Vector<'a>], arena: &'a Arena) -> (&'a mut [u32], &'a mut [bool]) {
        let keys = match codec.layout().key[..] {
            [column] if is_own_key(codec, column) => parts[0],
            _ => {
                let keys = codec.probe_keys(parts, parts[0].len(), Seed::default(), arena);
                let has_suffix = codec.layout().is_dynamic();
                let key = |row| &*arena.alloc_slice_copy(without_suffix(keys.bytes(row), has_suffix));
                Vector::without_nulls(Values::Binary(arena.alloc_slice_fill_with(keys.len(), key)))
            }
        };
        let fingerprints = self.seeds.fingerprints(&keys, arena);
        let found = arena.alloc_slice_fill_copy(fingerprints.len(), 0);
        let Self { places, seeds, rows, .. } = self;
        for (found, &fingerprint) in found.iter_mut().zip(fingerprints) {
            let row = row_of(places, *seeds, fingerprint);
            rows.prefetch(row);
            *found = row as u32;
        }
        // No branch depends on whether a key is found, so the processor keeps many loads under way.
        for (probe, &fingerprint) in fingerprints.iter().enumerate() {
            let row = found[probe];
            let mut is_same = *rows.key(row as usize) == cell_of(fingerprint);
            if fingerprint[1] == LONG && is_same {
                is_same = rows.value_of(&self.long_keys[row as usize]) == bytes_of(keys.get(probe, arena));
            }
            found[probe] = select_unpredictable(is_same, row, 0);
        }
        let has_others = match self.has_others.is_empty() {
            true => arena.alloc_slice_fill_copy(found.len(), false),
            false => arena.alloc_slice_fill_iter(found.iter().map(|&row| self.has_others[row as usize])),
        };
        (found, has_others)
    }
}

/// The only row that can have this key.
#[inline(always)]
fn row_of(places: &PerfectHash, seeds: Seeds, fingerprint: Fingerprint) -> usize {
    1 + places.place(seeds.hash(fingerprint))
}

/// They are random, so that no source can be made to give equal hashes.
#[derive(Clone, Copy)]
struct Seeds([u64; 2]);

impl Seeds {
    #[inline(always)]
    fn hash(self, [low, high]: Fingerprint) -> u64 {
        let product = u128::from(low ^ self.0[0]) * u128::from(high ^ self.0[1]);
        (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xD6E8_FEB8_6659_FD93)
    }

    fn fingerprints<'a>(self, keys: &Vector<'_>, arena: &'a Arena) -> &'a [Fingerprint] {
        let fingerprints = match keys.values {
            Values::Null(len) => arena.alloc_slice_fill_copy(len, NULL),
            Values::Int(values) => arena.alloc_slice_fill_iter(values.iter().map(|&value| [value as u64, 0])),
            Values::Date(dates) => arena.alloc_slice_fill_iter(dates.iter().map(|date| [date.days() as u64, 0])),
            Values::String(texts) | Values::Binary(texts) => {
                arena.alloc_slice_fill_iter(texts.iter().map(|text| self.fingerprint(text)))
            }
            _ => unreachable!("keys of other types are encoded first"),
        };
        for (fingerprint, &is_null) in fingerprints.iter_mut().zip(keys.nulls.unwrap_or_default()) {
            *fingerprint = if is_null { NULL } else { *fingerprint };
        }
        fingerprints
    }

    #[inline(always)]
    fn fingerprint(self, text: &[u8]) -> Fingerprint {
        let len = (text.len() as u64) << 56;
        match (text.first_chunk(), text.last_chunk()) {
            _ if text.len() > 15 => [XxHash3_64::oneshot_with_seed(self.0[0], text), LONG],
            (Some(&head), Some(&tail)) => [u64::from_le_bytes(head), u64::from_le_bytes(tail) >> 8 | len],
            _ => [crate::disk::record::abbreviate(text), len],
        }
    }
}

#[inline(always)]
fn cell_of([low, high]: Fingerprint) -> Cell {
    (u128::from(low) | u128::from(high) << 64).to_le_bytes()
}

/// The keys in the form in which [`KeyedRows::find`] compares them.
fn keys_of<'a>(codec: &Codec, groups: &[Record<'a>], arena: &'a Arena) -> Result<Vector<'a>> {
    Ok(match codec.layout().key[..] {
        [column] if is_own_key(codec, column) => codec.columns_of(groups, &[column], arena)?[0],
        _ => Vector::without_nulls(Values::Binary(arena.alloc_slice_fill_iter(groups.iter().map(|it| it.key)))),
    })
}

/// Whether the values of the only `=` column can be compared as they are.
fn is_own_key(codec: &Codec, column: usize) -> bool {
    matches!(codec.layout().columns[column].ty, Type::Int | Type::Date | Type::String) && !codec.is_folded(column)
}

fn without_suffix(key: &[u8], has_suffix: bool) -> &[u8] {
    &key[..key.len() - usize::from(has_suffix)]
}

fn bytes_of(key: Datum<'_>) -> &[u8] {
    if let Datum::String(bytes) | Datum::Binary(bytes) = key { bytes } else { &[] }
}

/// Gives `each` all groups, some at a time: the first or the last record of each under the key of its group, whether
/// it has other records, and an arena to decode them in.
fn for_each_group(
    Decoding { codec, layers, takes_last, .. }: Decoding<'_>,
    mut each: impl FnMut(&[Record<'_>], &[bool], &Arena) -> Result<()>,
) -> Result<()> {
    let (mut groups, mut have_others, mut arena) = (Vec::with_capacity(ROWS_AT_ONCE), Vec::new(), Arena::new());
    let is_dynamic = codec.layout().is_dynamic();
    let mut cursor = layers.cursor(Bound::Excluded(Tally::KEY), Bound::Unbounded, false)?;
    while let Some((key, value)) = cursor.next()? {
        // A dynamic cache is read in place only if it holds each key once.
        let mut record = Record { key: without_suffix(key, is_dynamic), value };
        let has_others = !is_dynamic && record.has_others();
        let mut is_at_last = !has_others;
        while !is_at_last {
            let (key, value) = cursor.next()?.ok_or_else(|| codec.damaged())?;
            is_at_last = key.get(record.key.len()) == Some(&LAST);
            record.value = if takes_last { value } else { record.value };
        }
        groups.push(record);
        have_others.push(has_others);
        if groups.len() == ROWS_AT_ONCE {
            each(&groups, &have_others, &arena)?;
            groups.clear();
            have_others.clear();
            arena.reset();
        }
    }
    each(&groups, &have_others, &arena)
}
