//! Types, values, their text forms and their encodings.

mod conversions;
pub(crate) mod date_format;
mod decimal;
mod equality;
pub(crate) mod key;
mod owned;
pub(crate) mod row;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod text;
mod time;
mod types;
pub(crate) mod varint;

use std::cmp::Ordering;

pub(crate) use bumpalo::Bump as Arena;
pub use decimal::Decimal;
pub(crate) use equality::Equality;
#[cfg(feature = "sqlite")]
pub(crate) use equality::Numeral;
pub use owned::Value;
pub use time::{Date, Timestamp};
pub use types::{Column, Type};
pub(crate) use types::{TYPE_NAMES, find_column, folded_name, same_name};

/// A value on the hot path: it borrows from a batch, a mapped segment or an [`Arena`], so a row allocates nothing.
#[derive(Clone, Copy, Debug, Default)]
// With a one-byte tag it is copied in overlapping pieces, each of which waits for the stores before it.
#[repr(u64)]
pub(crate) enum Datum<'a> {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    Decimal(&'a Decimal),
    Date(Date),
    Timestamp(Timestamp),
    /// UTF-8, checked where it entered lkp and not again.
    String(&'a [u8]),
    Binary(&'a [u8]),
}

impl<'a> Datum<'a> {
    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn decimal(value: Decimal, arena: &'a Arena) -> Self {
        Self::Decimal(arena.alloc(value))
    }

    /// The same value, borrowing from `arena` alone.
    #[inline]
    pub fn copy_to(self, arena: &Arena) -> Datum<'_> {
        match self {
            Self::Null => Datum::Null,
            Self::Bool(value) => Datum::Bool(value),
            Self::Int(value) => Datum::Int(value),
            Self::Double(value) => Datum::Double(value),
            Self::Decimal(value) => Datum::decimal(*value, arena),
            Self::Date(value) => Datum::Date(value),
            Self::Timestamp(value) => Datum::Timestamp(value),
            Self::String(bytes) => Datum::String(arena.alloc_slice_copy(bytes)),
            Self::Binary(bytes) => Datum::Binary(arena.alloc_slice_copy(bytes)),
        }
    }

    /// The order of two values of one type, which is also that of their keys. `None` for a NULL or unlike types.
    #[inline]
    pub fn compare(self, other: Datum<'_>) -> Option<Ordering> {
        Some(match (self, other) {
            (Self::Bool(a), Datum::Bool(b)) => a.cmp(&b),
            (Self::Int(a), Datum::Int(b)) => a.cmp(&b),
            (Self::Double(a), Datum::Double(b)) => canonical(a).total_cmp(&canonical(b)),
            (Self::Decimal(a), Datum::Decimal(b)) => a.cmp(b),
            (Self::Date(a), Datum::Date(b)) => a.cmp(&b),
            (Self::Timestamp(a), Datum::Timestamp(b)) => a.cmp(&b),
            (Self::String(a), Datum::String(b)) | (Self::Binary(a), Datum::Binary(b)) => a.cmp(b),
            _ => return None,
        })
    }
}

/// Equal by value, with NULL equal to NULL.
impl<'b> PartialEq<Datum<'b>> for Datum<'_> {
    #[inline]
    fn eq(&self, other: &Datum<'b>) -> bool {
        match (*self, *other) {
            (Self::Null, Datum::Null) => true,
            (Self::String(a), Datum::String(b)) => a == b,
            (a, b) => a.compare(b) == Some(Ordering::Equal),
        }
    }
}

/// One zero and one NaN, which is above every number, as in PostgreSQL.
#[inline]
pub(crate) fn canonical(value: f64) -> f64 {
    if value.is_nan() { f64::from_bits(0x7FF8 << 48) } else { value + 0.0 }
}
