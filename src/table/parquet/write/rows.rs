//! Rows that wait for their row group. A thread lays out the rows of its batch as a *slab*, in which the values of each
//! column are already as a plain page has them.
//!
//! A slab starts with 32-bit numbers: its length, its rows, and where each column starts. A column is a byte of flags,
//! a byte for each row if any is NULL, and the other values.

use super::{Columns, physical};
use crate::batch::{Values, Vector};
use crate::disk::copy_short;
use crate::error::{Error, Result};
use crate::table::parquet::{LENGTH, Physical, bytes_at};
use crate::value::{Arena, Column, Datum, Decimal, Timestamp, Type};

const NUMBER: usize = size_of::<u32>();
const HAS_NULLS: u8 = 1;
/// Its values are in their [extended](Columns::is_extensible) form, because one of them needs it.
const IS_EXTENDED: u8 = 2;

/// Appends a slab with a vector for each column. If a value cannot be written, it appends nothing.
pub(crate) fn write_slab<'a>(
    all: &Columns,
    vectors: impl Iterator<Item = &'a Vector<'a>> + Clone,
    rows: usize,
    out: &mut Vec<u8>,
) -> Result<()> {
    let columns = &all.list;
    let size = |(column, vector): (&Column, &Vector<'_>)| {
        let width = physical(column.ty).width().unwrap_or(LENGTH) + usize::from(vector.may_have_nulls());
        NUMBER + 1 + rows * width + vector.text_len()
    };
    let size = 2 * NUMBER + columns.iter().zip(vectors.clone()).map(size).sum::<usize>();
    i32::try_from(size).map_err(|_| Error::data("a batch holds more than 2 GiB of text"))?;
    let start = out.len();
    out.reserve(size);
    out.resize(start + (2 + columns.len()) * NUMBER, 0);
    let note = |out: &mut Vec<u8>, nth: usize, number: usize| {
        out[start + nth * NUMBER..][..NUMBER].copy_from_slice(&(number as u32).to_le_bytes());
    };
    for (nth, (column, vector)) in columns.iter().zip(vectors).enumerate() {
        let place = out.len() - start;
        note(out, 2 + nth, place);
        if let Err(error) = write_column(column.ty, all.stored(nth, false), vector, out) {
            out.truncate(start);
            return Err(error.at(format_args!("column `{}`", column.name)));
        }
    }
    let len = out.len() - start;
    note(out, 0, len);
    note(out, 1, rows);
    Ok(())
}

/// `portable` is the type that is stored unless a value needs all of `ty`.
fn write_column(ty: Type, portable: Type, vector: &Vector<'_>, out: &mut Vec<u8>) -> Result<()> {
    let flags = out.len();
    out.push(if vector.may_have_nulls() { HAS_NULLS } else { 0 });
    match vector.nulls {
        _ if vector.is_all_null() => out.resize(out.len() + vector.len(), 1),
        Some(nulls) => out.extend(nulls.iter().map(|&null| u8::from(null))),
        None => {}
    }
    match (vector.values, portable) {
        (Values::Null(_), _) => {}
        (Values::Bool(values), Type::Bool) => fixed(vector, values, out, |value| [value.into()]),
        (Values::Int(values), Type::Int) => fixed(vector, values, out, i64::to_le_bytes),
        (Values::Double(values), Type::Double) => fixed(vector, values, out, f64::to_le_bytes),
        (Values::Date(dates), Type::Date) => fixed(vector, dates, out, |date| date.days().to_le_bytes()),
        (Values::Timestamp(moments), Type::Timestamp) => {
            if present(vector, moments).all(|moment| moment.nanos() % 1000 == 0) {
                fixed(vector, moments, out, |it| {
                    (it.seconds() * 1_000_000 + i64::from(it.nanos() / 1000)).to_le_bytes()
                });
            } else {
                out[flags] |= IS_EXTENDED;
                present(vector, moments).try_for_each(|&moment| nanoseconds(moment).map(|it| out.extend(it)))?;
            }
        }
        (Values::String(texts), Type::String) | (Values::Binary(texts), Type::Binary) => {
            strings(vector, texts, out);
        }
        (Values::SmallDecimal(..) | Values::Decimal(_), Type::Decimal { precision, scale }) => {
            if let Err(error) = decimals(vector, precision, scale, out) {
                if portable == ty {
                    return Err(error);
                }
                // What was written so far gives way to the whole column in its extended form.
                out.truncate(flags);
                write_column(ty, ty, vector, out)?;
                out[flags] |= IS_EXTENDED;
            }
        }
        _ => return Err(Error::job(format!("lkp does not write these values as the type {ty}"))),
    }
    Ok(())
}

/// The values that are not NULL.
#[inline(always)]
fn present<'v, T>(vector: &Vector<'v>, values: &'v [T]) -> impl Iterator<Item = &'v T> + use<'v, T> {
    let nulls = vector.nulls;
    values.iter().enumerate().filter(move |(row, _)| !nulls.is_some_and(|nulls| nulls[*row])).map(|(_, value)| value)
}

#[inline(always)]
fn fixed<T: Copy, const N: usize>(vector: &Vector<'_>, values: &[T], out: &mut Vec<u8>, plain: impl Fn(T) -> [u8; N]) {
    match vector.nulls {
        None => out.extend(values.iter().flat_map(|&value| plain(value))),
        Some(_) => present(vector, values).for_each(|&value| out.extend_from_slice(&plain(value))),
    }
}

fn strings(vector: &Vector<'_>, texts: &[&[u8]], out: &mut Vec<u8>) {
    let mut end = out.len();
    out.resize(end + texts.len() * LENGTH + vector.text_len(), 0);
    let room = &mut out[..];
    for (row, text) in texts.iter().enumerate() {
        let (length, body) = room[end..][..LENGTH + text.len()].split_at_mut(LENGTH);
        length.copy_from_slice(&(text.len() as u32).to_le_bytes());
        copy_short(text, body);
        // The placeholder of a NULL is written too, and then overwritten.
        end += (LENGTH + text.len()) * usize::from(!vector.nulls.is_some_and(|nulls| nulls[row]));
    }
    out.truncate(end);
}

fn decimals(vector: &Vector<'_>, precision: u8, scale: u8, out: &mut Vec<u8>) -> Result<()> {
    let ty = Type::Decimal { precision, scale };
    let (physical, limit) = (physical(ty), 10_u64.checked_pow(precision.into()).unwrap_or(u64::MAX));
    if let Values::SmallDecimal(digits, own) = vector.values
        && own == scale
        && present(vector, digits).all(|digits| digits.unsigned_abs() < limit)
    {
        match physical {
            Physical::FixedBytes(width) => {
                present(vector, digits).for_each(|&it| out.extend(&ethnum::I256::from(it).to_be_bytes()[32 - width..]));
            }
            Physical::Int32 => fixed(vector, digits, out, |digits| (digits as i32).to_le_bytes()),
            _ => fixed(vector, digits, out, i64::to_le_bytes),
        }
        return Ok(());
    }
    let arena = Arena::new();
    for row in 0..vector.len() {
        let Datum::Decimal(value) = vector.get(row, &arena) else { continue };
        let fitted = value.fit(precision, scale).map(|fitted: Decimal| fitted.unscaled());
        let digits = fitted.ok_or_else(|| Error::data(format!("`{value}` does not fit the type {ty}")))?;
        match physical {
            Physical::FixedBytes(width) => out.extend(&digits.to_be_bytes()[32 - width..]),
            Physical::Int32 => out.extend(digits.as_i32().to_le_bytes()),
            _ => out.extend(digits.as_i64().to_le_bytes()),
        }
    }
    Ok(())
}

pub(super) fn nanoseconds(moment: Timestamp) -> Result<[u8; 8]> {
    let ticks = i64::try_from(moment.total_nanos());
    ticks.map(i64::to_le_bytes).map_err(|_| {
        Error::data(format!("`{}` does not fit a timestamp in nanoseconds", Datum::Timestamp(moment))).with_hint(
            "nanoseconds reach only the years 1678 to 2261; cut the column to microseconds with TRUNC(…, 'US')",
        )
    })
}

/// The length of the slab that starts with these bytes.
pub(super) fn slab_len(bytes: &[u8]) -> usize {
    Slab(bytes).number(0)
}

#[derive(Clone, Copy)]
pub(super) struct Slab<'a>(&'a [u8]);

/// The rows of one column in one slab.
#[derive(Clone, Copy)]
pub(super) struct Segment<'a> {
    pub rows: usize,
    /// 1 for each row that is NULL. It is empty if none is.
    pub nulls: &'a [u8],
    pub values: &'a [u8],
    pub is_extended: bool,
}

impl<'a> Slab<'a> {
    /// The slabs that lie one behind the other in `bytes`.
    pub fn all_in(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || bytes.split_off(..slab_len(bytes)).filter(|slab| !slab.is_empty()).map(Self))
    }

    #[inline]
    fn number(self, nth: usize) -> usize {
        u32::from_le_bytes(bytes_at(self.0, nth * NUMBER)) as usize
    }

    pub fn rows(self) -> usize {
        self.number(1)
    }

    #[inline]
    pub fn segment(self, column: usize, columns: usize) -> Segment<'a> {
        let (start, rows) = (self.number(2 + column), self.rows());
        let (flags, end) = (self.0[start], if column + 1 < columns { self.number(3 + column) } else { self.0.len() });
        let (nulls, values) = self.0[start + 1..end].split_at(if flags & HAS_NULLS == 0 { 0 } else { rows });
        Segment { rows, nulls, values, is_extended: flags & IS_EXTENDED != 0 }
    }
}

impl Segment<'_> {
    pub fn null_count(&self) -> usize {
        self.nulls.iter().map(|&null| usize::from(null)).sum()
    }
}
