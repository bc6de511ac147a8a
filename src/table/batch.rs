//! The decoded rows of a chunk.

use super::text::RawRows;
use crate::batch::{Buffer, Selection, Values, Vector};
use crate::error::Error;
use crate::value::{Arena, Datum};

#[derive(Default)]
pub(crate) struct Batch {
    /// The text that the string columns point into: the chunk's bytes if the decoder took them, then text that it made.
    pub(super) bytes: Vec<u8>,
    /// A column that is not wanted stays empty.
    pub(super) columns: Vec<Buffer>,
    /// The line, or else the row, at which each row starts in its file.
    pub(super) lines: Vec<u64>,
    pub(super) faults: Vec<(u32, Error)>,
    pub(super) raw: RawRows,
    /// The row group of a Parquet file that its rows are from.
    #[cfg(feature = "parquet")]
    pub(super) row_group: Option<std::sync::Arc<super::parquet::InputGroup>>,
    /// Lines with nothing in any field, which are not rows.
    pub blank_lines: u64,
    pub file: usize,
    /// In a retry, the file that each row first came from, or the empty string if that input had only one.
    pub original_files: Vec<String>,
}

impl Batch {
    /// Empties it for `rows` rows that are numbered from `first_line`.
    pub(super) fn reset(&mut self, columns: usize, file: usize, first_line: u64, rows: usize) {
        self.bytes.clear();
        self.columns.resize_with(columns, Buffer::default);
        self.columns.iter_mut().for_each(Buffer::clear);
        self.lines.clear();
        self.lines.extend(first_line..first_line + rows as u64);
        self.faults.clear();
        self.raw.clear();
        self.original_files.clear();
        (self.blank_lines, self.file) = (0, file);
    }

    /// Empties it for rows that [`Batch::push_row`] will add.
    pub fn clear(&mut self, columns: usize) {
        self.reset(columns, 0, 0, 0);
    }

    /// Adds the next row's value to a column, and copies its text.
    #[inline(always)]
    pub(super) fn push(&mut self, column: usize, value: Datum<'_>) {
        self.columns[column].push(value, &mut self.bytes);
    }

    /// Adds a row with a value for each of its columns.
    pub fn push_row<'a>(&mut self, row: impl Iterator<Item = Datum<'a>>) {
        row.enumerate().for_each(|(column, value)| self.push(column, value));
        self.lines.push(self.lines.len() as u64 + 1);
    }

    /// How many rows it has, those with a fault included.
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// About how many bytes its rows take.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.len() * self.columns.len() * size_of::<u64>()
    }

    /// The first problem of each bad row, in order. The error names the column and the value, but not the line.
    pub fn faults(&self) -> &[(u32, Error)] {
        &self.faults
    }

    /// Puts faults that were found a column at a time in the order of their rows, and keeps the first of each row.
    pub(super) fn keep_first_faults(&mut self) {
        self.faults.sort_by_key(|(row, _)| *row);
        self.faults.dedup_by_key(|(row, _)| *row);
    }

    /// The rows that have no fault.
    pub fn sound_rows(&self) -> Vec<u32> {
        let mut rows: Vec<u32> = (0..self.len() as u32).collect();
        if !self.faults.is_empty() {
            let mut faults = self.faults.iter().map(|(row, _)| *row).peekable();
            rows.retain(|row| faults.next_if_eq(row).is_none());
        }
        rows
    }

    pub fn line(&self, row: usize) -> u64 {
        self.lines[row]
    }

    /// An int for each of the rows that is made of its file and its line, so that no size of batches has a say in it.
    pub fn row_ids<'a>(&self, rows: &[u32], arena: &'a Arena) -> Vector<'a> {
        let id = |&row: &u32| ((self.file as u64).reverse_bits() ^ self.line(row as usize)) as i64;
        Vector { values: Values::Int(arena.alloc_slice_fill_iter(rows.iter().map(id))), nulls: None }
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> Datum<'_> {
        self.columns[column].get(row, &self.bytes)
    }

    /// The selected rows of a column that was wanted.
    pub fn vector<'a>(&'a self, column: usize, rows: &Selection<'_>, arena: &'a Arena) -> Vector<'a> {
        debug_assert_eq!(self.columns[column].len(), self.len(), "column {column} was not decoded");
        self.columns[column].vector(rows, &self.bytes, arena)
    }

    /// All rows of every column.
    pub fn vectors<'a>(&'a self, arena: &'a Arena) -> impl Iterator<Item = Vector<'a>> {
        (0..self.columns.len()).map(|column| self.vector(column, &Selection::Range(0..self.len()), arena))
    }
}
