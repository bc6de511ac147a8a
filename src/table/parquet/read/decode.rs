//! Turns some rows of loaded pages into a batch.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::DataType;
use ethnum::I256;

use super::page::{Page, Plain, Values};
use super::pages::InputGroup;
use crate::batch::{Span, Stored};
use crate::disk::Backlog;
use crate::error::{Error, Result};
use crate::table::arrow::{Sink, timestamp, type_of};
use crate::table::parquet::{Physical, bytes_at};
use crate::table::{Batch, Chunk, Decoder};
use crate::value::{Column, Date, Datum, Type};

/// What a chunk holds: some rows of a row group, and for each field the one page that has them all.
pub(super) struct Rows {
    pub pages: Arc<Vec<Option<Arc<Page>>>>,
    pub group: Arc<InputGroup>,
    pub _undecoded: Arc<()>,
}

pub(super) struct PageDecoder {
    pub columns: Vec<Column>,
    pub backlog: Backlog,
}

impl Decoder for PageDecoder {
    fn decode(&self, chunk: &mut Chunk, batch: &mut Batch) -> Result<()> {
        let taken = chunk.extra.take().and_then(|extra| extra.downcast::<Rows>().ok());
        let taken = taken.ok_or_else(|| Error::job("the chunk holds no pages"))?;
        batch.reset(self.columns.len(), chunk.file, chunk.first_line, chunk.records);
        batch.bytes.reserve(chunk.pending_bytes);
        let (rows, mut keys) = (chunk.first_line - 1..chunk.first_line - 1 + chunk.records as u64, Vec::new());
        for (index, (column, place)) in self.columns.iter().zip(&taken.group.projection.places).enumerate() {
            if let Some(page) = place.and_then(|place| taken.pages[place].as_ref()) {
                read_column(page, &rows, &mut keys, batch, index, column)?;
            }
        }
        batch.keep_first_faults();
        batch.row_group = Some(Arc::clone(&taken.group));
        Ok(())
    }

    fn work_ahead(&self) {
        self.backlog.work();
    }
}

/// The values of the rows that are not NULL.
struct Picked<'a> {
    plain: &'a Plain,
    physical: Physical,
    /// Which of the plain values they are: these, unless there are keys.
    range: Range<usize>,
    keys: Option<&'a [u32]>,
}

impl<'a> Picked<'a> {
    fn new(page: &'a Page, rows: &Range<u64>, keys: &'a mut Vec<u32>) -> Result<Self> {
        let (content, physical) = (page.load()?, page.field().physical);
        let range = page.values_of(content, rows);
        match &content.values {
            Values::Plain(plain) => Ok(Self { plain, physical, range, keys: None }),
            Values::Keys(runs) => {
                let plain = page.entries()?;
                keys.clear();
                runs.read(range.clone(), keys);
                let are_known = keys.iter().fold(true, |are_known, &key| are_known & (key < plain.count as u32));
                are_known.then_some(Self { plain, physical, range, keys: Some(keys) }).ok_or_else(|| page.damaged())
            }
        }
    }

    fn get(&self, nth: usize) -> &'a [u8] {
        &self.plain.bytes[self.plain.place(self.keys.map_or(self.range.start + nth, |keys| keys[nth] as usize))]
    }

    /// For values of `N` bytes.
    #[inline(always)]
    fn map<const N: usize, T>(&self, out: &mut Vec<T>, mut convert: impl FnMut([u8; N]) -> T) {
        let values = self.plain.bytes.as_chunks().0;
        match self.keys {
            Some(keys) => out.extend(keys.iter().map(|&key| convert(values[key as usize]))),
            None => out.extend(values[self.range.clone()].iter().map(|&value| convert(value))),
        }
    }

    /// Reads signed integers. Returns false if `convert` refuses one, or if one has more than 64 bits.
    #[inline(always)]
    fn integers<T: Copy>(&self, out: &mut Vec<T>, placeholder: T, convert: impl Fn(i64) -> Option<T>) -> bool {
        let mut are_valid = true;
        let mut checked = |number: Option<i64>| {
            let value = number.and_then(&convert);
            are_valid &= value.is_some();
            value.unwrap_or(placeholder)
        };
        match self.physical {
            Physical::Int32 => self.map(out, |bytes| checked(Some(i32::from_le_bytes(bytes).into()))),
            Physical::Int64 => self.map(out, |bytes| checked(Some(i64::from_le_bytes(bytes)))),
            physical => out.extend((0..self.range.len()).map(|nth| checked(integer(self.get(nth), physical)))),
        }
        are_valid
    }

    fn strings(&self, out: &mut Vec<Span>, text: &mut Vec<u8>) {
        let (plain, base) = (self.plain, text.len());
        let moved = |place: Range<usize>, from: usize| Span::new(place.start - from + base..place.end - from + base);
        match self.keys {
            None => {
                let span = plain.span(self.range.clone());
                out.extend(self.range.clone().map(|nth| moved(plain.place(nth), span.start)));
                text.extend_from_slice(&plain.bytes[span]);
            }
            Some(keys) if plain.bytes.len() <= keys.len() * plain.longest.min(32) => {
                out.extend(keys.iter().map(|&key| moved(plain.place(key as usize), 0)));
                text.extend_from_slice(&plain.bytes);
            }
            Some(keys) => out.extend(keys.iter().map(|&key| {
                let (value, start) = (&plain.bytes[plain.place(key as usize)], text.len());
                text.extend_from_slice(value);
                Span::new(start..text.len())
            })),
        }
    }
}

/// How many bytes of text some rows of a page have. Where values are short, it is only an upper bound.
pub(super) fn text_len(page: &Page, rows: &Range<u64>, is_exact: bool) -> Result<usize> {
    const SHORT: usize = 64;
    let content = page.load()?;
    let values = page.values_of(content, rows);
    match &content.values {
        Values::Plain(plain) => Ok(plain.span(values).len()),
        Values::Keys(_) if !is_exact && page.entries()?.longest <= SHORT => Ok(values.len() * page.entries()?.longest),
        Values::Keys(_) => {
            let mut keys = Vec::new();
            Picked::new(page, rows, &mut keys).map(|picked| (0..values.len()).map(|nth| picked.get(nth).len()).sum())
        }
    }
}

fn read_column(
    page: &Page,
    rows: &Range<u64>,
    keys: &mut Vec<u32>,
    batch: &mut Batch,
    index: usize,
    column: &Column,
) -> Result<()> {
    let (picked, native) = (Picked::new(page, rows, keys)?, &page.field().native);
    let validity = page.load()?.validity.as_ref();
    let rows = (rows.start - page.first_row) as usize..(rows.end - page.first_row) as usize;
    let (reused, mut nulls) = std::mem::take(&mut batch.columns[index]).into_parts();
    match validity {
        Some(validity) => nulls.extend(rows.map(|row| validity.is_null(row))),
        None => nulls.resize(rows.len(), false),
    }
    let own = type_of(native).ok_or_else(|| page.damaged())?;
    if own == column.ty
        && let Some(values) = read_all(&picked, native, own, &nulls, reused, &mut batch.bytes)
    {
        batch.columns[index].fill(values, nulls);
        return Ok(());
    }
    let (mut sink, mut values) = (Sink::new(batch, index, column, own), (0..).map(|nth| picked.get(nth)));
    let spells_uuids = page.field().is_uuid && column.ty == Type::String;
    for is_null in nulls {
        match if is_null || *native == DataType::Null { None } else { values.next() } {
            Some(value) if spells_uuids => sink.put(Datum::String(&uuid_text(value).ok_or_else(|| page.damaged())?)),
            Some(value) => put(&mut sink, value, picked.physical, native, own).ok_or_else(|| page.damaged())?,
            None => sink.put_null(),
        }
    }
    Ok(())
}

/// Reads a column of a common type at once. `None` if its values must be read one by one instead, which also finds the
/// rows that are at fault.
fn read_all(
    picked: &Picked<'_>,
    native: &DataType,
    ty: Type,
    nulls: &[bool],
    reused: Stored,
    text: &mut Vec<u8>,
) -> Option<Stored> {
    macro_rules! read {
        ($old:pat => $values:ident, $placeholder:expr, $read:expr) => {{
            let mut $values = if let $old = reused { $values } else { Vec::new() };
            $values.reserve_exact(nulls.len());
            $read.then(|| spread($values, nulls, $placeholder))
        }};
    }
    match (native, ty) {
        (DataType::Null, _) => Some(Stored::Null),
        (_, Type::Int) if native.is_signed_integer() => {
            read!(Stored::Int(values) => values, 0, picked.integers(&mut values, 0, Some)).map(Stored::Int)
        }
        (_, Type::Decimal { precision, scale }) => {
            let limit = 10_u64.checked_pow(precision.into()).unwrap_or(u64::MAX);
            let fitting = |digits: i64| (digits.unsigned_abs() < limit).then_some(digits);
            read!(Stored::SmallDecimal(values, _) => values, 0, picked.integers(&mut values, 0, fitting))
                .map(|digits| Stored::SmallDecimal(digits, scale))
        }
        (_, Type::Date) if picked.physical == Physical::Int32 => {
            read!(Stored::Date(values) => values, Date::MIN, picked.integers(&mut values, Date::MIN, Date::from_days))
                .map(Stored::Date)
        }
        (&DataType::Timestamp(unit, _), _) => {
            let (first, moment) = (Date::MIN.midnight(), |ticks| timestamp(ticks, unit));
            read!(Stored::Timestamp(values) => values, first, picked.integers(&mut values, first, moment))
                .map(Stored::Timestamp)
        }
        (_, Type::Double) if picked.physical == Physical::Double => {
            let mut values = if let Stored::Double(values) = reused { values } else { Vec::new() };
            picked.map(&mut values, f64::from_le_bytes);
            Some(Stored::Double(spread(values, nulls, 0.0)))
        }
        (_, Type::String | Type::Binary) => {
            let mut spans = if let Stored::String(spans) | Stored::Binary(spans) = reused { spans } else { Vec::new() };
            picked.strings(&mut spans, text);
            let spans = spread(spans, nulls, Span::default());
            Some(if ty == Type::String { Stored::String(spans) } else { Stored::Binary(spans) })
        }
        _ => None,
    }
}

/// Moves each value to its row, with placeholders between them.
fn spread<T: Copy>(mut values: Vec<T>, nulls: &[bool], placeholder: T) -> Vec<T> {
    let (mut left, mut row) = (values.len(), nulls.len());
    values.resize(nulls.len(), placeholder);
    while left < row {
        row -= 1;
        left -= usize::from(!nulls[row]);
        values[row] = if nulls[row] { placeholder } else { values[left] };
    }
    values
}

/// `None` if a value of this type cannot be stored in this way.
fn put(sink: &mut Sink<'_>, bytes: &[u8], physical: Physical, native: &DataType, ty: Type) -> Option<()> {
    match (native, ty) {
        (_, Type::Bool) => sink.put(Datum::Bool(*bytes.first()? != 0)),
        (_, Type::Int) if native.is_signed_integer() => sink.put(Datum::Int(integer(bytes, physical)?)),
        (_, Type::Int) => sink.put_unsigned(u64::from_le_bytes(bytes_at(bytes, 0))),
        (DataType::Float16, _) => sink.put_half(u16::from_le_bytes(*bytes.first_chunk()?)),
        (DataType::Float32, _) => sink.put_single(f32::from_le_bytes(*bytes.first_chunk()?)),
        (_, Type::Double) => sink.put(Datum::Double(f64::from_le_bytes(*bytes.first_chunk()?))),
        (_, Type::Decimal { precision, scale }) => {
            let digits = integer(bytes, physical).map(I256::from).or_else(|| big_endian(bytes))?;
            sink.put_decimal(digits, precision, scale);
        }
        (_, Type::Date) if physical == Physical::Int32 => sink.put_date(integer(bytes, physical)?),
        (_, Type::Date) => sink.put_day_of(integer(bytes, physical)?),
        (&DataType::Timestamp(unit, _), _) => sink.put_timestamp(integer(bytes, physical).unwrap_or(i64::MAX), unit),
        (_, Type::String) => sink.put(Datum::String(bytes)),
        _ => sink.put(Datum::Binary(bytes)),
    }
    Some(())
}

/// In lower case and with hyphens, as RFC 9562 writes it. `None` unless it has 16 bytes.
fn uuid_text(bytes: &[u8]) -> Option<[u8; 36]> {
    let number = u128::from_be_bytes(bytes.try_into().ok()?);
    let mut text = *b"00000000-0000-0000-0000-000000000000";
    for (digit, nth) in text.iter_mut().rev().filter(|digit| **digit != b'-').zip(0..) {
        *digit = b"0123456789abcdef"[(number >> (4 * nth)) as usize & 15];
    }
    Some(text)
}

/// `None` if it does not fit in 64 bits. An `INT96` is a Julian day and its nanoseconds, and gives microseconds.
#[inline]
fn integer(bytes: &[u8], physical: Physical) -> Option<i64> {
    const EPOCH: i64 = 2_440_588;
    match physical {
        Physical::Int32 => Some(i32::from_le_bytes(*bytes.first_chunk()?).into()),
        Physical::Int64 => Some(i64::from_le_bytes(*bytes.first_chunk()?)),
        Physical::Int96 => {
            let (nanos, day) = (i64::from_le_bytes(*bytes.first_chunk()?), i32::from_le_bytes(*bytes.last_chunk()?));
            (i64::from(day) - EPOCH).checked_mul(86_400_000_000)?.checked_add(nanos / 1000)
        }
        _ if bytes.len() <= 16 => {
            let sign = i128::from(bytes.first()?.cast_signed() >> 7);
            bytes.iter().fold(sign, |number, &byte| number << 8 | i128::from(byte)).try_into().ok()
        }
        _ => None,
    }
}

fn big_endian(bytes: &[u8]) -> Option<I256> {
    let mut whole = [(bytes.first()?.cast_signed() >> 7).cast_unsigned(); 32];
    whole[32_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(I256::from_be_bytes(whole))
}
