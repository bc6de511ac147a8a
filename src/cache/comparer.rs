//! Compares the newest records of a dynamic cache with new values, in one pass over each record and without decoding it.

use super::history::Versioning;
use super::layout::Codec;
use crate::batch::{Values, Vector};
use crate::disk::same_short;
use crate::value::{Arena, Datum, Type, row, varint};

pub(crate) struct Comparer<'a> {
    /// What to do with each field of a record, up to the last one that matters.
    fields: Vec<Field<'a>>,
    arena: &'a Arena,
}

#[derive(Clone, Copy)]
enum Field<'a> {
    Skipped,
    Compared(Vector<'a>, Type),
    /// The field that says whether a version is open, with the bytes that lkp gives it if it is.
    Deciding(&'a Versioning, Type, Option<&'a [u8]>),
}

/// How a key's newest record stands to a row. A record that cannot be read has neither flag.
#[derive(Clone, Copy, Default)]
pub(crate) struct Standing {
    /// Whether there is such a record, which in a history must be an open version.
    pub is_present: bool,
    /// Whether the record is certain to have the row's values. NULL equals NULL.
    pub is_same: bool,
}

impl<'a> Comparer<'a> {
    /// Each vector has the new values of a column, which is neither an `=` column nor one that a history fills.
    pub fn new(codec: &'a Codec, compared: impl Iterator<Item = (usize, Vector<'a>)>, arena: &'a Arena) -> Self {
        let (layout, mut fields) = (codec.layout(), Vec::new());
        let deciding = layout.versioning().map(|history| {
            let (column, mut cell) = (history.deciding_column(), Vec::new());
            row::write(history.open_value(), &mut cell);
            let open = row::skip(&mut &*arena.alloc_slice_copy(&cell)).flatten();
            (column, Field::Deciding(history, layout.columns[column].ty, open))
        });
        let compared = compared.map(|(column, values)| (column, Field::Compared(values, layout.columns[column].ty)));
        for (column, field) in compared.chain(deciding) {
            let Some(place) = codec.field_of(column) else { unreachable!("only the key has column {column}") };
            fields.resize(fields.len().max(place + 1), Field::Skipped);
            fields[place] = field;
        }
        Self { fields, arena }
    }

    #[inline(always)]
    pub fn compare(&self, nth: usize, mut value: &'a [u8]) -> Standing {
        let mut standing = Standing { is_present: true, is_same: true };
        varint::read(&mut value);
        for field in &self.fields {
            let Some(body) = row::skip(&mut value) else { return Standing::default() };
            match field {
                Field::Skipped => {}
                Field::Compared(new, ty) => standing.is_same &= self.is_same(new, nth, body, *ty),
                Field::Deciding(history, ty, open) => {
                    // Nearly every open version is marked just as lkp would mark it.
                    standing.is_present = body.zip(*open).map_or(body == *open, |(a, b)| same_short(a, b))
                        || self.decode(body, *ty).is_some_and(|value| history.is_open(value));
                }
            }
        }
        standing
    }

    #[inline(always)]
    fn is_same(&self, new: &Vector<'a>, nth: usize, body: Option<&'a [u8]>, ty: Type) -> bool {
        let (Some(bytes), false) = (body, new.is_null(nth)) else { return body.is_none() && new.is_null(nth) };
        match new.values {
            Values::String(values) | Values::Binary(values) => same_short(values[nth], bytes),
            Values::Int(values) => row::read_int(bytes) == Some(values[nth]),
            Values::Date(values) => row::read_int(bytes) == Some(values[nth].days().into()),
            Values::SmallDecimal(values, scale) if let Some(digits) = row::read_small_decimal(bytes, scale) => {
                digits == values[nth]
            }
            _ => self.decode(body, ty) == Some(new.get(nth, self.arena)),
        }
    }

    fn decode(&self, body: Option<&'a [u8]>, ty: Type) -> Option<Datum<'a>> {
        body.map_or(Some(Datum::Null), |body| row::read_body(body, ty, self.arena))
    }
}
