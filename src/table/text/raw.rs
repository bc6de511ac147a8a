//! The rows of a batch as their file spelled them: for the rejects file, and to copy fields without decoding them.

use std::ops::Range;

use super::reader::Cut;
use super::rows::Fields;
use super::scan::Record;
use super::{Dialect, TextEncoder};
use crate::batch::Span;
use crate::error::Result;
use crate::table::{Batch, Chunk};

/// Empty for a batch that was not read from text.
#[derive(Default)]
pub(in crate::table) struct RawRows {
    pub(super) ends: Vec<u32>,
    pub(super) rows: Vec<RawRow>,
}

impl RawRows {
    pub fn clear(&mut self) {
        self.rows.clear();
    }
}

#[derive(Clone, Copy)]
pub(super) struct RawRow {
    pub record: Record,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// Spelled just as lkp would write it.
    Canonical,
    Readable,
    /// One of its values is bad.
    Faulty,
    /// Its fields are not those of the header: it is blank, or has a fault.
    Shapeless,
}

impl Batch {
    /// Empties the batch and takes over the text of a chunk, which gets the batch's old buffers.
    pub(super) fn adopt<'a>(&mut self, chunk: &'a mut Chunk, columns: usize) -> Result<&'a Cut> {
        let text = std::mem::replace(&mut chunk.bytes, std::mem::take(&mut self.bytes));
        self.reset(columns, chunk.file, chunk.first_line, 0);
        self.bytes = text;
        let cut = Cut::of(chunk)?;
        cut.structure.list_counted(&self.bytes);
        std::mem::swap(&mut self.raw.ends, &mut cut.structure.ends);
        Ok(cut)
    }

    /// A row as its file spells it; for a table that is not text, the wanted values with commas between them.
    pub fn record(&self, row: usize) -> String {
        match self.raw.rows.get(row) {
            Some(raw) => String::from_utf8_lossy(&self.bytes[raw.record.whole(&self.raw.ends)]).into_owned(),
            None => {
                let wanted = (0..self.columns.len()).filter(|&column| row < self.columns[column].len());
                wanted.map(|column| self.get(row, column).to_string()).collect::<Vec<_>>().join(",")
            }
        }
    }

    /// About how many bytes some columns of these rows have in the file.
    pub(in crate::table) fn copied_len(&self, columns: Range<usize>, rows: &[u32]) -> usize {
        let shaped = rows.iter().map(|&row| &self.raw.rows[row as usize]).filter(|raw| raw.state != State::Shapeless);
        shaped.map(|raw| raw.record.span(columns.clone(), &self.raw.ends).len()).sum()
    }

    /// Adds one span to `fields` for each row, which covers all the `columns` with the separators between them. If all
    /// rows are spelled as the encoder would spell them, the spans point into the text that this returns.
    pub(super) fn copy_fields(
        &self,
        columns: Range<usize>,
        rows: &[u32],
        encoder: &TextEncoder,
        fields: &mut Fields,
    ) -> Option<&[u8]> {
        let raw_rows = rows.iter().map(|&row| &self.raw.rows[row as usize]);
        if raw_rows.clone().all(|raw| raw.state == State::Canonical) {
            fields.spans.extend(raw_rows.map(|raw| Span::new(raw.record.span(columns.clone(), &self.raw.ends))));
            return Some(&self.bytes);
        }
        for &row in rows {
            let span = fields.write(|text| self.respell(row as usize, columns.clone(), encoder, text));
            fields.spans.push(span);
        }
        None
    }

    fn respell(&self, row: usize, columns: Range<usize>, encoder: &TextEncoder, out: &mut Vec<u8>) {
        let RawRow { record, state } = self.raw.rows[row];
        if state == State::Canonical {
            return out.extend_from_slice(&self.bytes[record.span(columns, &self.raw.ends)]);
        }
        for column in columns.clone() {
            if column > columns.start {
                out.push(encoder.dialect.separator);
            }
            if state == State::Shapeless {
                continue;
            }
            let field = &self.bytes[record.field(column, &self.raw.ends)];
            if !self.columns[column].is_empty() {
                encoder.field(self.get(row, column), out);
            } else if !encoder.dialect.is_quoted(field) {
                encoder.text(field, out);
            } else {
                let inner = Dialect::inside_quotes(field);
                out.extend_from_slice(if encoder.needs_quotes(inner) { field.trim_ascii_end() } else { inner });
            }
        }
    }
}
