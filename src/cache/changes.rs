//! The rows in which two versions of a dynamic cache differ.

use std::cmp::Ordering;

use super::definition::Tally;
use super::layout::{Codec, LAST, Record};
use crate::disk::GoOn;
use crate::error::Result;
use crate::store::{Key, KeyRange, Layers};
use crate::value::{Arena, Datum, Type, key, varint};

/// Takes a row as it was and as it is. An insert has no old row, and a delete no new one.
pub(crate) type EachChange<'f> = &'f mut dyn FnMut(Option<&[Datum<'_>]>, Option<&[Datum<'_>]>) -> Result<()>;

/// Keys that cut the [`changes`] into ranges of whole groups, each of which has about `bytes` of changed records.
pub(crate) fn cut_changes(
    codec: &Codec,
    before: &Layers,
    after: &Layers,
    bytes: usize,
    go_on: GoOn<'_>,
) -> Result<Vec<Vec<u8>>> {
    let end_of_group = |key| Ok([codec.group_of(key, &Arena::new())?, &[LAST]].concat());
    after.diff_cuts(before, bytes, go_on)?.into_iter().filter(|key| *key != Tally::KEY).map(end_of_group).collect()
}

/// Gives `each` every insert, update and delete in a range of whole groups, in key order.
///
/// A row's ordinal does not tell which row it is, because a late version moves those after it. But no version ever
/// changes its `from`, and rows with the same `from`, or with none, keep their order. So the rows of a group are
/// paired by merging the old and the new ones, from the first ordinal at which they differ.
pub(crate) fn changes(
    codec: &Codec,
    before: &Layers,
    after: &Layers,
    range: KeyRange<'_>,
    each: EachChange<'_>,
) -> Result<()> {
    /// So many of a group's differences are kept in hand, which spares the probes for them.
    const KEPT: usize = 8;
    let (mut arena, mut group, mut differences) = (Arena::new(), &[][..], Vec::new());
    after.diff(before, range, |key, old, new| {
        if key == Tally::KEY {
            return Ok(());
        }
        // No group's key is the start of another's.
        if differences.is_empty() || !key.starts_with(group) {
            report_group(codec, [before, after], group, &differences, &mut arena, each)?;
            differences.clear();
            arena.reset();
            group = codec.group_of(key, &arena)?;
        }
        if differences.len() < KEPT {
            differences.push((key, [old, new]));
        }
        Ok(())
    })?;
    report_group(codec, [before, after], group, &differences, &mut arena, each)
}

/// A record's key, with its value before and after.
type Difference<'a> = (&'a [u8], [Option<&'a [u8]>; 2]);

/// `differences` are the first ones of the group, if it has any.
fn report_group(
    codec: &Codec,
    versions: [&Layers; 2],
    group: &[u8],
    differences: &[Difference<'_>],
    arena: &mut Arena,
    each: EachChange<'_>,
) -> Result<()> {
    let Some(&(key, [old, new])) = differences.first() else { return Ok(()) };
    let mut suffix = &key[group.len()..];
    if suffix == [LAST] {
        return report(codec, group, old, new, arena, each);
    }
    let Some(Datum::Int(ordinal)) = key::read(&mut suffix, Type::Int, arena) else { return Err(codec.damaged()) };
    let rows = |side: usize| -> Result<_> {
        let mut rows = GroupRows {
            layers: versions[side],
            group,
            differences,
            side,
            ordinal: ordinal.cast_unsigned(),
            newest: None,
        };
        rows.newest = rows.get(&[LAST])?;
        Ok(rows)
    };
    merge(codec, rows(0)?, rows(1)?, arena, each)
}

fn merge(
    codec: &Codec,
    mut before: GroupRows<'_>,
    mut after: GroupRows<'_>,
    arena: &mut Arena,
    each: EachChange<'_>,
) -> Result<()> {
    let period = codec.layout().period();
    let (mut old, mut new) = (before.next(codec)?, after.next(codec)?);
    while old.is_some() || new.is_some() {
        arena.reset();
        let order = match (old, new, period) {
            (Some(old), Some(new), Some(period)) => {
                let (old, new) =
                    (codec.read_column(old, period.from, arena)?, codec.read_column(new, period.from, arena)?);
                // A version with no start is the oldest.
                old.compare(new).unwrap_or(new.is_null().cmp(&old.is_null()))
            }
            _ => old.is_none().cmp(&new.is_none()),
        };
        report(codec, before.group, old.filter(|_| order.is_le()), new.filter(|_| order.is_ge()), arena, each)?;
        if order != Ordering::Greater {
            old = before.next(codec)?;
        }
        if order != Ordering::Less {
            new = after.next(codec)?;
        }
    }
    Ok(())
}

/// Reports a row whose record had the value `old` and has the value `new`, unless only the header differs.
fn report<'a>(
    codec: &Codec,
    key: &'a [u8],
    old: Option<&'a [u8]>,
    new: Option<&'a [u8]>,
    arena: &'a Arena,
    each: EachChange<'_>,
) -> Result<()> {
    let body = |mut value: &'a [u8]| varint::read(&mut value).map(|_| value);
    let row = |value: Option<&'a [u8]>| value.map(|value| codec.read_row(Record { key, value }, arena)).transpose();
    if old.map(body) == new.map(body) { Ok(()) } else { each(row(old)?, row(new)?) }
}

/// The rows of one group, from some ordinal to the newest.
struct GroupRows<'a> {
    layers: &'a Layers,
    group: &'a [u8],
    /// Some records that need no probe, and which of their two values is that of `layers`.
    differences: &'a [Difference<'a>],
    side: usize,
    ordinal: u64,
    /// This is taken when it is given out.
    newest: Option<&'a [u8]>,
}

impl<'a> GroupRows<'a> {
    fn get(&self, suffix: &[u8]) -> Result<Option<&'a [u8]>> {
        match self.differences.iter().find(|(key, _)| key[self.group.len()..] == *suffix) {
            Some((_, values)) => Ok(values[self.side]),
            None => self.layers.get(Key::new(&[self.group, suffix].concat(), self.layers.seed())),
        }
    }

    fn next(&mut self, codec: &Codec) -> Result<Option<&'a [u8]>> {
        if self.newest.is_none_or(|newest| self.ordinal >= Record::earlier_rows(newest)) {
            return Ok(self.newest.take());
        }
        let mut suffix = Vec::new();
        key::write_int(self.ordinal.cast_signed(), &mut suffix);
        self.ordinal += 1;
        self.get(&suffix)?.ok_or_else(|| codec.damaged()).map(Some)
    }
}
