//! Encodes keys and decodes records a column at a time.

use super::layout::{Codec, LAST, Record};
use crate::batch::{Values, Vector};
use crate::disk::prefetch;
use crate::error::Result;
use crate::store::{Keys, Seed};
use crate::value::{Arena, Date, Datum, Type, Value, key, row, varint};

/// A row that is in no cache, encoded as if it were, so that it can be decoded together with those that are.
pub(crate) struct OwnedRecord {
    key: Vec<u8>,
    value: Vec<u8>,
}

impl OwnedRecord {
    pub fn new(codec: &Codec, row: &[Value]) -> Self {
        let row: Vec<_> = row.iter().map(Value::datum).collect();
        let (mut key, mut value) = (Vec::new(), vec![0]);
        codec.write_group(&row, &mut key);
        codec.write_body(&row, &mut Vec::new(), &mut value);
        Self { key, value }
    }

    pub fn record(&self) -> Record<'_> {
        Record { key: &self.key, value: &self.value }
    }
}

/// The bytes that one field has in each of some records.
struct Fields<'a> {
    bodies: &'a mut [&'a [u8]],
    nulls: &'a mut [bool],
}

impl Codec {
    /// The key that leads to each row's group, from a vector for each `=` column. In a dynamic cache that is the key
    /// of the group's newest record.
    pub fn probe_keys<'a>(&self, parts: &[Vector<'a>], rows: usize, seed: Seed, arena: &'a Arena) -> Keys {
        #[inline(always)]
        fn keys(codec: &Codec, rows: usize, seed: Seed, write: impl Fn(usize, &mut Vec<u8>)) -> Keys {
            let is_dynamic = codec.layout().is_dynamic();
            Keys::new(rows, seed, |row, key| {
                write(row, key);
                if is_dynamic {
                    key.push(LAST);
                }
            })
        }
        let columns = &self.layout().key;
        assert_eq!(parts.len(), columns.len());
        match parts {
            [Vector { values: Values::Int(values), nulls: None }] => {
                keys(self, rows, seed, |row, out| key::write_int(values[row], out))
            }
            [Vector { values: Values::String(values), nulls: None }] if !self.is_folded(columns[0]) => {
                keys(self, rows, seed, |row, out| key::write_bytes(values[row], out))
            }
            _ => keys(self, rows, seed, |row, out| {
                columns
                    .iter()
                    .zip(parts)
                    .for_each(|(&column, part)| self.write_part(column, part.get(row, arena), out));
            }),
        }
    }

    /// A vector for each of the `wanted` columns, from the values of some records.
    ///
    /// `key_of` gives a record's key, or any other key of its group. It is called only if an `=` column is wanted.
    pub fn read_columns<'a, 'k>(
        &self,
        values: &[&'a [u8]],
        key_of: impl Fn(usize) -> &'k [u8],
        wanted: &[usize],
        arena: &'a Arena,
    ) -> Result<Vec<Vector<'a>>> {
        let mut fields: Vec<Option<Fields<'a>>> = Vec::new();
        for field in wanted.iter().filter_map(|&column| self.field_of(column)) {
            fields.resize_with(fields.len().max(field + 1), || None);
            let bodies = arena.alloc_slice_fill_copy(values.len(), &[][..]);
            fields[field] = Some(Fields { bodies, nulls: arena.alloc_slice_fill_copy(values.len(), false) });
        }
        split(values, &mut fields).ok_or_else(|| self.damaged())?;

        let mut column = |column: usize| {
            let ty = self.layout().columns[column].ty;
            let Some(field) = self.field_of(column) else {
                let part = |row| self.read_key_column(key_of(row), column, arena);
                return from_each(values.len(), part, arena);
            };
            let Fields { bodies, nulls } = fields[field].take()?;
            match self.is_in_key(column) {
                true if ty == Type::Int => key_ints(bodies, arena),
                true => from_each(values.len(), |row| key::read(&mut { bodies[row] }, ty, arena), arena),
                false => decode(bodies, nulls, ty, arena),
            }
        };
        wanted.iter().map(|&wanted| column(wanted).ok_or_else(|| self.damaged())).collect()
    }

    /// Like [`Codec::read_columns`], for whole records.
    pub(super) fn columns_of<'a>(
        &self,
        records: &[Record<'a>],
        wanted: &[usize],
        arena: &'a Arena,
    ) -> Result<Vec<Vector<'a>>> {
        let values = Vec::from_iter(records.iter().map(|record| record.value));
        self.read_columns(&values, |nth| records[nth].key, wanted, arena)
    }

    fn read_key_column<'a>(&self, key: &[u8], column: usize, arena: &'a Arena) -> Option<Datum<'a>> {
        let mut key = &*arena.alloc_slice_copy(key);
        for &part in &self.layout().key {
            let value = key::read(&mut key, self.layout().columns[part].ty, arena)?;
            if part == column {
                return Some(value);
            }
        }
        None
    }
}

/// Finds the wanted fields of each record. This needs no types, so each record is visited only once.
fn split<'a>(values: &[&'a [u8]], fields: &mut [Option<Fields<'a>>]) -> Option<()> {
    const AHEAD: usize = 16;
    if fields.is_empty() {
        return Some(());
    }
    for (row, mut value) in values.iter().copied().enumerate() {
        // The probes have fetched these records, but a large batch of them does not stay in the nearest caches.
        if let Some(later) = values.get(row + AHEAD) {
            prefetch(later, 0);
            prefetch(later, later.len().min(128).wrapping_sub(1));
        }
        varint::read(&mut value)?;
        for field in &mut *fields {
            let body = row::skip(&mut value)?;
            if let Some(Fields { bodies, nulls }) = field {
                (bodies[row], nulls[row]) = (body.unwrap_or_default(), body.is_none());
            }
        }
    }
    Some(())
}

/// A vector of the values whose bytes [`row::skip`] gave. `None` if they are not of this type.
pub(super) fn decode<'a>(bodies: &'a [&'a [u8]], nulls: &'a [bool], ty: Type, arena: &'a Arena) -> Option<Vector<'a>> {
    let values = match ty {
        Type::String => Values::String(bodies),
        Type::Binary => Values::Binary(bodies),
        Type::Int => Values::Int(read_each(bodies, nulls, 0, row::read_int, arena)?),
        Type::Date => {
            Values::Date(read_each(bodies, nulls, Date::MIN, |it| Date::from_days(row::read_int(it)?), arena)?)
        }
        Type::Decimal { scale, .. }
            if let Some(digits) = read_each(bodies, nulls, 0, |body| row::read_small_decimal(body, scale), arena) =>
        {
            Values::SmallDecimal(digits, scale)
        }
        _ => {
            let value =
                |row: usize| if nulls[row] { Some(Datum::Null) } else { row::read_body(bodies[row], ty, arena) };
            return from_each(bodies.len(), value, arena);
        }
    };
    Some(Vector::new(values, nulls))
}

/// A vector of the ints that these search keys hold.
fn key_ints<'a>(keys: &[&'a [u8]], arena: &'a Arena) -> Option<Vector<'a>> {
    let (ints, nulls) = (arena.alloc_slice_fill_copy(keys.len(), 0), arena.alloc_slice_fill_copy(keys.len(), false));
    for ((int, is_null), key) in ints.iter_mut().zip(&mut *nulls).zip(keys) {
        match key::read(&mut { *key }, Type::Int, arena)? {
            Datum::Int(value) => *int = value,
            _ => *is_null = true,
        }
    }
    Some(Vector::new(Values::Int(ints), nulls))
}

fn read_each<'a, T: Copy>(
    bodies: &[&[u8]],
    nulls: &[bool],
    placeholder: T,
    read: impl Fn(&[u8]) -> Option<T>,
    arena: &'a Arena,
) -> Option<&'a [T]> {
    let values = arena.alloc_slice_fill_copy(bodies.len(), placeholder);
    for ((value, body), _) in values.iter_mut().zip(bodies).zip(nulls).filter(|(_, is_null)| !**is_null) {
        *value = read(body)?;
    }
    Some(values)
}

fn from_each<'a>(rows: usize, value: impl Fn(usize) -> Option<Datum<'a>>, arena: &'a Arena) -> Option<Vector<'a>> {
    Some(Vector::from_datums(&(0..rows).map(value).collect::<Option<Vec<_>>>()?, arena))
}
