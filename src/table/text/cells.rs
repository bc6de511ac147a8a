//! Decodes the sheet of a workbook, which comes as one line for each of its rows, with commas between the cells.
//!
//! A text cell is in quotes, with `""`, `\\`, `\n` and `\r` in it. Every other cell is bare: a number, a bool, an ISO date,
//! a time, or an error such as `#N/A`. A line ends with its last value.

use serde::{Deserialize, Serialize};

use super::Dialect;
use super::faults::{bad_value, doubtful_point};
use super::raw::{RawRow, State};
use super::scan::{Record, Structure};
use super::schema::Layout;
use super::source::Source;
use crate::error::{Error, Result, excerpt};
use crate::table::{Batch, Chunk, Decoder, Shape, TextOptions, Warnings};
use crate::value::text::{Notation, plain_date};
use crate::value::{Arena, Column, Datum, Type};

/// The error of a cell that has a formula but no result.
pub(in crate::table) const UNCALCULATED: &str = "#UNCALCULATED";
/// A zero that is formatted as a date, which formulas give for an empty cell.
const ZERO_DATE: &[u8] = b"00:00:00";

/// What the header and the first rows of a sheet say about its columns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SheetForm {
    /// How many columns lie to the left of the first name.
    margin: usize,
    /// For each name, the type of its cells if they are all dates.
    pub types: Vec<Option<Type>>,
}

impl SheetForm {
    /// Takes the margin off the `names`, and looks at the rows that follow without consuming them.
    pub fn read(source: &mut Source, names: &mut Vec<String>, options: &TextOptions) -> Result<Self> {
        const SAMPLE_ROWS: usize = 1000;
        const SAMPLE_BYTES: usize = 1 << 20;
        let margin = names.iter().position(|name| !name.is_empty()).unwrap_or(0);
        names.drain(..margin);
        let (mut text, mut rows, arena) = (Vec::new(), Structure::default(), Arena::new());
        source.peek(&mut text, SAMPLE_BYTES)?;
        rows.scan(&text, Dialect::CELLS, false, SAMPLE_ROWS);
        let type_of = |field: usize| {
            let cells = rows.records.iter().map(|row| cell(row, margin + field, &text, &rows.ends));
            let is_value = |cell: &&[u8]| {
                !matches!(*cell, [] | [b'#', ..] | ZERO_DATE)
                    && !is_null(options.null.as_deref(), content(cell, &arena))
            };
            cells.filter(is_value).try_fold(None, |ty, cell| match cell.split_at_checked(DATE_LEN) {
                Some((_, [])) if is_date(cell) => Some(ty.or(Some(Type::Date))),
                _ => is_date(cell).then_some(Some(Type::Timestamp)),
            })?
        };
        let types = (0..names.len()).map(type_of).collect();
        source.consume(&mut text, 0);
        Ok(Self { margin, types })
    }
}

const DATE_LEN: usize = "2024-01-31".len();

/// Whether it is a date cell, with or without a time.
fn is_date(cell: &[u8]) -> bool {
    cell.get(..DATE_LEN).and_then(plain_date).is_some()
}

fn cell<'t>(row: &Record, field: usize, text: &'t [u8], ends: &[u32]) -> &'t [u8] {
    if field < row.fields as usize { &text[row.field(field, ends)] } else { &[] }
}

/// A cell without its quotes and escapes.
fn content<'a>(cell: &'a [u8], arena: &'a Arena) -> &'a [u8] {
    if !Dialect::CELLS.is_quoted(cell) {
        return cell;
    }
    let inner = Dialect::inside_quotes(cell);
    if memchr::memchr2(b'"', b'\\', inner).is_none() {
        return inner;
    }
    let (mut bytes, mut text) = (inner.iter().copied(), bumpalo::collections::Vec::new_in(arena));
    while let Some(byte) = bytes.next() {
        let escaped = if matches!(byte, b'"' | b'\\') { bytes.next() } else { None };
        text.push(escaped.map_or(byte, super::extended::meaning_of));
    }
    text.into_bump_slice()
}

fn is_null(nulls: Option<&[String]>, text: &[u8]) -> bool {
    nulls.is_some_and(|nulls| nulls.iter().any(|null| null.as_bytes() == text))
}

pub(super) struct CellDecoder {
    columns: Vec<Column>,
    is_declared: Vec<bool>,
    /// The columns that are wanted or have a declared type to check.
    decoded: Vec<usize>,
    /// That of the text cells.
    notation: Notation,
    nulls: Option<Vec<String>>,
    keep_blank_rows: bool,
    warnings: Warnings,
}

impl Decoder for CellDecoder {
    fn decode(&self, chunk: &mut Chunk, batch: &mut Batch) -> Result<()> {
        let first_line = chunk.first_line;
        let cut = batch.adopt(chunk, self.columns.len())?;
        let (layout, margin) = (&*cut.layout, cut.layout.form.sheet.as_ref().map_or(0, |sheet| sheet.margin));
        // Values are added to the batch's bytes while these are being read.
        let (text, ends) = (batch.bytes.clone(), std::mem::take(&mut batch.raw.ends));
        let (named, mut arena, mut has_warned) = (margin..margin + layout.fields.len(), Arena::new(), false);
        for &record in &cut.structure.records {
            arena.reset();
            let (line, cell) = (first_line + u64::from(record.line), |field| cell(&record, field, &text, &ends));
            let is_filled = |field: &usize| !content(cell(*field), &arena).trim_ascii().is_empty();
            let mut outside = (0..named.start).chain(named.end..record.fields as usize);
            if !has_warned && let Some(field) = outside.find(is_filled) {
                self.warnings.once("cells outside", || outside_the_table(layout, line, field));
                has_warned = true;
            }
            if !self.keep_blank_rows && !named.clone().any(|field| is_filled(&field)) {
                batch.blank_lines += 1;
                continue;
            }
            let mut fault = None;
            for &index in &self.decoded {
                let value = self.value(cell(margin + layout.fields[index]), index, || layout.label.at(line), &arena);
                batch.push(index, value.map_err(|error| _ = fault.get_or_insert(error)).unwrap_or_default());
            }
            batch.faults.extend(fault.map(|fault| (batch.lines.len() as u32, fault)));
            batch.lines.push(line);
            batch.raw.rows.push(RawRow { record, state: State::Shapeless });
        }
        batch.raw.ends = ends;
        Ok(())
    }
}

impl CellDecoder {
    pub fn new(
        columns: Vec<Column>,
        wanted: &[bool],
        notation: Notation,
        options: &TextOptions,
        shape: &Shape,
    ) -> Self {
        let is_declared: Vec<_> = columns.iter().map(|column| shape.declared(&column.name).is_some()).collect();
        let is_checked = |index: usize| is_declared[index] && columns[index].ty != Type::String;
        let decoded = (0..columns.len()).filter(|&index| wanted[index] || is_checked(index)).collect();
        let (nulls, keep_blank_rows, warnings) =
            (options.null.clone(), options.keep_blank_rows, shape.warnings.clone());
        Self { columns, is_declared, decoded, notation, nulls, keep_blank_rows, warnings }
    }

    fn value<'a>(&self, cell: &'a [u8], index: usize, at: impl Fn() -> String, arena: &'a Arena) -> Result<Datum<'a>> {
        let (Column { name, ty }, text, nulls) = (&self.columns[index], content(cell, arena), self.nulls.as_deref());
        let is_time = matches!(ty, Type::Date | Type::Timestamp);
        if text.is_empty() || is_null(nulls, text) || (*ty != Type::String && is_null(nulls, text.trim_ascii())) {
            return Ok(Datum::Null);
        }
        let value = match cell {
            [b'#', ..] => return Err(error_cell(cell).at(format_args!("column `{name}`"))),
            [b'"', ..] => self.notation.parse(text, *ty, arena).inspect(|_| {
                if self.notation.doubts_points_in(*ty) && Notation::has_doubtful_point(text) {
                    self.warnings.once(name, || doubtful_point(&at(), name, text));
                }
            }),
            ZERO_DATE if is_time => Ok(Datum::Null),
            // A number such as 20240131 is a date only by the table's `date_format`.
            _ if is_time && !is_date(cell) => self.notation.parse(cell, *ty, arena).map_err(|error| {
                error.with_hint(
                    "the cell is not a date; format it as one, or give the table a `date_format` such as \"YYYYMMDD\"",
                )
            }),
            _ if *ty == Type::Double => Notation::STANDARD.parse(cell, *ty, arena),
            _ => Notation::STANDARD.parse(as_shown(cell, arena), *ty, arena),
        };
        value.map_err(|error| match self.is_declared[index] {
            true => bad_value(error, name, text),
            false => bad_value(error, name, text).with_further_hint(
                "the column is read as dates because its first rows hold dates; to change that, declare its type in \
                 `types`",
            ),
        })
    }
}

/// Rounds a number with a fraction to the 15 digits that spreadsheets show, so that the sum of 0.1 and 0.2 is 0.3.
fn as_shown<'a>(cell: &'a [u8], arena: &'a Arena) -> &'a [u8] {
    const DIGITS: usize = 15;
    let rounded = || {
        let number: f64 = str::from_utf8(cell).ok()?.parse().ok()?;
        format!("{number:.*e}", DIGITS - 1).parse::<f64>().ok()
    };
    let shown = (cell.len() > DIGITS + 1 && cell.contains(&b'.')).then(rounded).flatten();
    shown.map_or(cell, |number| arena.alloc_slice_copy(number.to_string().as_bytes()))
}

#[cold]
fn error_cell(cell: &[u8]) -> Error {
    if cell == UNCALCULATED.as_bytes() {
        return Error::data("the cell has a formula whose result was never saved")
            .with_hint("open the workbook in a spreadsheet program, and save it again");
    }
    let error = excerpt(cell);
    Error::data(format!("the cell holds the error `{error}`"))
        .with_hint(format!("fix its formula, or if it stands for no value, give the table null = [{error:?}]"))
}

#[cold]
fn outside_the_table(layout: &Layout, line: u64, field: usize) -> String {
    let places = std::iter::successors(Some(field), |rest| (rest / 26).checked_sub(1));
    let letters = places.fold(String::new(), |later, rest| format!("{}{later}", char::from(b'A' + (rest % 26) as u8)));
    format!("{}: column {letters} has no name in the header, so its cells are not read", layout.label.at(line))
}
