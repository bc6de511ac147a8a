//! A database's columns, and its rows on their way to becoming values.

use super::connection::{Connection, connect};
use super::source::{Select, Source};
use crate::error::{Error, Result};
use crate::table::Shape;
use crate::value::{Arena, Column, Datum, Equality, Type, text};

/// Reads a cell that is not NULL. The type is the one wanted; what comes back may still need converting to it.
pub(super) type Decode = for<'a> fn(&'a [u8], Type, &'a Arena) -> Result<Datum<'a>>;
/// Turns a value into the one to bind for a column, or refuses one that the column would round.
pub(super) type Fit = for<'a> fn(&Field, Datum<'a>, &'a Arena) -> Result<Datum<'a>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Typing {
    Typed,
    /// Read as text unless the job declares a type, like a column of a text file.
    Untyped,
    /// Read only if the job declares a type.
    Unsupported,
}

#[derive(Clone)]
pub(super) struct Field {
    /// As the database spells it.
    pub name: String,
    /// The database's name for its type.
    pub native: String,
    /// The type that the database's stands for.
    pub stored: Type,
    /// `stored`, or what the job declares in its place.
    pub ty: Type,
    pub typing: Typing,
    /// The `n` of a `char(n)` whose values come with their padding.
    pub padded_width: Option<usize>,
    /// False if it is neither wanted nor to be checked against a declared type. It is then NULL in every row.
    pub is_read: bool,
    pub decode: Decode,
    pub fit: Fit,
    pub equality: Equality,
    /// A cast that both sides of `=` need, because the type has no equality of its own. Mostly it is empty.
    pub key_cast: &'static str,
    /// How many digits of a second a timestamp column keeps, if lkp must not let it round.
    pub fraction_digits: Option<u8>,
}

impl Field {
    #[inline]
    pub fn read<'a>(&self, cell: Option<&'a [u8]>, arena: &'a Arena) -> Result<Datum<'a>> {
        let Some(bytes) = cell else { return Ok(Datum::Null) };
        match ((self.decode)(bytes, self.ty, arena), self.ty) {
            (Ok(Datum::String(text)), Type::String) => Ok(Datum::String(text)),
            (Ok(Datum::Int(value)), Type::Int) => Ok(Datum::Int(value)),
            (value, ty) => value.and_then(|value| text::convert(value, ty, arena)).map_err(|error| self.blame(error)),
        }
    }

    #[inline]
    pub fn bindable<'a>(&self, value: Datum<'a>, arena: &'a Arena) -> Result<Datum<'a>> {
        if value.is_null() { Ok(value) } else { (self.fit)(self, value, arena).map_err(|error| self.blame(error)) }
    }

    fn blame(&self, error: Error) -> Error {
        error.at(format_args!("column `{}`", self.name))
    }
}

pub(super) fn untyped(fields: &[Field]) -> Vec<bool> {
    fields.iter().map(|field| field.typing == Typing::Untyped).collect()
}

pub(super) fn narrow(fields: &mut [Field], wanted: &[bool]) {
    fields.iter_mut().zip(wanted).for_each(|(field, &wanted)| field.is_read = wanted || field.ty != field.stored);
}

/// Refuses a wanted column of a type that lkp cannot read.
pub(super) fn require(fields: &[Field], wanted: &[bool]) -> Result<()> {
    match fields.iter().zip(wanted).find(|(field, wanted)| **wanted && field.typing == Typing::Unsupported) {
        None => Ok(()),
        Some((Field { name, native, .. }, _)) => {
            Err(Error::job(format!("column `{name}` has the type {native}, which lkp cannot read"))
                .with_hint("declare it as `string` in `types` to get its text, or leave it out"))
        }
    }
}

#[inline]
pub(super) fn utf8(bytes: &[u8]) -> Result<Datum<'_>> {
    // For a short value, the first test is much quicker.
    match bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok() {
        true => Ok(Datum::String(bytes)),
        false => Err(Error::data(format!("`{}` is not UTF-8", crate::error::excerpt(bytes)))),
    }
}

/// A source whose columns are known.
pub(super) struct Described {
    pub connection: Box<dyn Connection>,
    pub select: Select,
    pub fields: Vec<Field>,
    /// The fields as the job sees them.
    pub columns: Vec<Column>,
}

pub(super) fn describe(source: &Source, shape: &Shape) -> Result<Described> {
    let mut connection = connect(&source.url, false)?;
    if let Some(warning) = connection.warning() {
        shape.warnings.once("connection", || format!("{}: {warning}", source.name()));
    }
    let select = source.select(&*connection)?;
    let mut fields = connection.describe(&select)?;
    let columns = shape.apply(fields.iter().map(|field| (field.name.as_str(), field.stored)))?;
    for (field, column) in fields.iter_mut().zip(&columns).filter(|(_, column)| shape.declared(&column.name).is_some())
    {
        (field.ty, field.typing) = (column.ty, Typing::Typed);
    }
    Ok(Described { connection, select, fields, columns })
}

/// The cells of rows in the framing of PostgreSQL's binary COPY: each a big-endian length, -1 for NULL, and its bytes.
pub(super) struct Cells<'a>(pub &'a [u8]);

impl<'a> Cells<'a> {
    #[inline]
    pub fn take(&mut self) -> Result<Option<&'a [u8]>> {
        let (len, rest) = self.0.split_first_chunk().ok_or_else(garbled)?;
        self.0 = rest;
        match usize::try_from(i32::from_be_bytes(*len)) {
            Ok(len) => self.0.split_off(..len).ok_or_else(garbled).map(Some),
            Err(_) => Ok(None),
        }
    }

    pub fn read_row(&mut self, fields: &[Field], arena: &'a Arena) -> Result<&'a [Datum<'a>]> {
        let row = arena.alloc_slice_fill_default(fields.len());
        for (value, field) in row.iter_mut().zip(fields) {
            *value = field.read(self.take()?, arena)?;
        }
        Ok(row)
    }
}

/// Appends a cell made of `parts`; NULL if there are none. No connection hands out values of 2 GiB.
pub(super) fn push_cell(parts: &[&[u8]], row: &mut Vec<u8>) {
    let len = if parts.is_empty() { -1 } else { parts.iter().map(|part| part.len()).sum::<usize>() as i32 };
    row.extend_from_slice(&len.to_be_bytes());
    parts.iter().for_each(|part| row.extend_from_slice(part));
}

#[cold]
pub(super) fn garbled() -> Error {
    Error::storage("the database sent a row that does not fit its columns")
        .with_hint("if the table was altered just now, run the same command again")
}
