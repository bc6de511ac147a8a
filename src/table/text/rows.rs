//! Turns columns into lines of text, in two passes: the fields of one column after the other, and then the rows.

use super::TextEncoder;
use crate::batch::{Fault, Span, Values, Vector};
use crate::disk::{copy_short, with_new_instructions};
use crate::table::Piece;
use crate::value::Arena;
use crate::value::text::{BACKWARD_ROOM, BACKWARD_SCALE, write_backward};

/// Fields are copied in blocks of this size, whatever their length, because that needs no branch.
const BLOCK: usize = 32;
/// A piece with a longer field than this is copied exactly.
const LONGEST_IN_BLOCKS: usize = 4 * BLOCK;

/// The text of each field of some rows.
pub(super) struct Fields {
    /// Where the fields are that were not copied from the input.
    pub text: Vec<u8>,
    /// The fields of the first piece, then those of the second, and so on.
    pub spans: Vec<Span>,
}

impl TextEncoder {
    /// Appends a line for each row. `origins` says which rows to blame for a value that cannot be written.
    pub(in crate::table) fn write_rows<'a>(
        &self,
        pieces: &[Piece<'a>],
        origins: &[u32],
        arena: &'a Arena,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let rows = origins.len();
        let mut fields = Fields { text: Vec::new(), spans: Vec::with_capacity(pieces.len() * rows) };
        let (mut inputs, mut column) = (Vec::with_capacity(pieces.len()), 0);
        for piece in pieces {
            inputs.push(match piece {
                Piece::Copied(batch, columns) => batch.copy_fields(columns.clone(), origins, self, &mut fields),
                Piece::Values(values) => {
                    self.write_fields(column, values, arena, &mut fields);
                    self.require_bare(column, origins, &fields)?;
                    None
                }
            });
            column += piece.width();
        }
        assert_eq!(fields.spans.len(), pieces.len() * rows);
        fields.text.reserve_exact(LONGEST_IN_BLOCKS);
        fields.text.resize(fields.text.len() + LONGEST_IN_BLOCKS, 0);
        let columns = inputs.iter().zip(fields.spans.chunks(rows.max(1)));
        let columns = columns.map(|(input, spans)| FieldColumn::new(input.unwrap_or(&fields.text), spans));
        let columns: Vec<_> = columns.collect();
        let start = out.len();
        match (&self.slots, self.dialect.whole_separator()) {
            (Some(slots), _) => (0..rows).for_each(|row| slots.write_line(|column| columns[column].get(row), out)),
            (None, separator @ [_, _, ..]) if columns.len() > 1 => join_with(separator, &columns, rows, out),
            _ => with_new_instructions(
                #[inline(always)]
                || self.join(&columns, rows, out),
            ),
        }
        self.encode_from(start, out);
        Ok(())
    }

    fn write_fields<'a>(&self, column: usize, vector: &Vector<'a>, arena: &'a Arena, fields: &mut Fields) {
        let first = fields.spans.len();
        match vector.values {
            Values::String(texts) if self.writes_strings_as_they_are() => self.write_strings(texts, fields),
            Values::Int(values) if self.writes_numbers_bare() => fields.write_numbers(values, 0, b'.'),
            Values::SmallDecimal(digits, scale @ ..=BACKWARD_SCALE) if self.writes_numbers_bare() => {
                fields.write_numbers(digits, scale, self.decimal_mark());
            }
            _ => {
                return (0..vector.len()).for_each(|row| {
                    let span = fields.write(|text| self.field_of(column, vector.get(row, arena), text));
                    fields.spans.push(span);
                });
            }
        }
        if let Some(nulls) = vector.nulls {
            let null = fields.write(|text| self.field_of(column, crate::value::Datum::Null, text));
            for (span, &is_null) in fields.spans[first..].iter_mut().zip(nulls) {
                *span = std::hint::select_unpredictable(is_null, null, *span);
            }
        }
    }

    /// Copies all strings, then searches the copy as a whole for the few that need quotes.
    fn write_strings(&self, texts: &[&[u8]], fields: &mut Fields) {
        let (first, start) = (fields.spans.len(), fields.text.len());
        let len: usize = texts.iter().map(|text| text.len()).sum();
        fields.text.reserve(len + LONGEST_IN_BLOCKS);
        fields.text.resize(start + len, 0);
        let (room, mut end) = (&mut fields.text[..], start);
        fields.spans.extend(texts.iter().map(|text| {
            copy_short(text, &mut room[end..][..text.len()]);
            end += text.len();
            Span::new(end - text.len()..end)
        }));
        let (mut row, mut searched) = (0, start);
        while let Some(found) = self.find_special(&fields.text[searched..start + len]) {
            row += fields.spans[first + row..].iter().take_while(|span| span.end as usize <= searched + found).count();
            searched = fields.spans[first + row].end as usize;
            fields.spans[first + row] = fields.write(|text| self.text(texts[row], text));
            row += 1;
        }
    }

    /// Without quotes, a field of the last piece that holds the separator or a line end, or that is too wide,
    /// rejects its row. So does one that the encoding cannot hold.
    fn require_bare(&self, column: usize, origins: &[u32], fields: &Fields) -> Result<(), Fault> {
        if !self.can_fail() {
            return Ok(());
        }
        let texts = fields.spans[fields.spans.len() - origins.len()..].iter().map(|span| &fields.text[span.range()]);
        Fault::reject_any(
            origins.iter().zip(texts).filter_map(|(&origin, text)| Some((origin, self.misfit(column, text)?))),
        )
    }

    #[inline(always)]
    fn join(&self, columns: &[FieldColumn<'_>], rows: usize, out: &mut Vec<u8>) {
        // A line with one empty field gets quotes, since an empty line would not be read as a row.
        let lone_quote = self.dialect.quote.filter(|_| columns.len() == 1);
        let len = columns.iter().map(|column| column.len + rows).sum::<usize>() + lone_quote.map_or(0, |_| 2 * rows);
        let mut end = out.len();
        out.reserve_exact(if end < len { len + LONGEST_IN_BLOCKS } else { 0 });
        out.resize(end + len + LONGEST_IN_BLOCKS, 0);
        let (room, separator) = (&mut out[..], self.field_separator());
        for row in 0..rows {
            let start = end;
            for column in columns {
                end += column.copy(row, &mut room[end..]);
                room[end] = separator;
                end += 1;
            }
            if let Some(quote) = lone_quote.filter(|_| end == start + 1) {
                room[start..][..2].fill(quote);
                end += 2;
            }
            room[end - 1] = b'\n';
        }
        out.truncate(end);
    }
}

/// Does [`TextEncoder::join`] for a separator of several bytes.
fn join_with(separator: &[u8], columns: &[FieldColumn<'_>], rows: usize, out: &mut Vec<u8>) {
    for row in 0..rows {
        for (nth, column) in columns.iter().enumerate() {
            out.extend_from_slice(column.get(row));
            out.extend_from_slice(if nth + 1 < columns.len() { separator } else { b"\n" });
        }
    }
}

impl Fields {
    /// The place of what `write` appends.
    #[inline]
    pub fn write(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Span {
        let start = self.text.len();
        write(&mut self.text);
        Span::new(start..self.text.len())
    }

    fn write_numbers(&mut self, values: &[i64], scale: u8, mark: u8) {
        let largest = values.iter().fold(1, |bits, value| bits | value.unsigned_abs());
        // Beside its digits, a number may have a sign and a point.
        let longest = (largest.ilog10() as usize).max(scale.into()) + 3;
        let (first, mut end) = (self.spans.len(), self.text.len() + BACKWARD_ROOM + values.len() * longest);
        self.text.resize(end, 0);
        self.spans.resize(first + values.len(), Span::default());
        let text = &mut self.text[..];
        let spans = &mut self.spans[first..];
        with_new_instructions(
            #[inline(always)]
            move || {
                for (span, &value) in spans.iter_mut().zip(values).rev() {
                    let start = write_backward(value, scale, mark, text, end);
                    *span = Span::new(start..std::mem::replace(&mut end, start));
                }
            },
        );
    }
}

/// The fields of one piece.
struct FieldColumn<'a> {
    text: &'a [u8],
    spans: &'a [Span],
    /// The length of all its fields, and of the longest.
    len: usize,
    longest: usize,
}

impl<'a> FieldColumn<'a> {
    fn new(text: &'a [u8], spans: &'a [Span]) -> Self {
        let lens = spans.iter().map(|span| span.end - span.start);
        Self { text, spans, len: lens.clone().map(|len| len as usize).sum(), longest: lens.max().unwrap_or(0) as usize }
    }

    fn get(&self, row: usize) -> &'a [u8] {
        &self.text[self.spans[row].range()]
    }

    /// Copies a field to the start of `room`, and returns its length. Bytes behind it may be spoiled.
    #[inline(always)]
    fn copy(&self, row: usize, room: &mut [u8]) -> usize {
        #[inline(always)]
        fn copy_block<const LEN: usize>(from: &[u8], to: &mut [u8]) -> Option<()> {
            *to.first_chunk_mut::<LEN>()? = *from.first_chunk::<LEN>()?;
            Some(())
        }
        let span = self.spans[row];
        let (from, len) = (&self.text[span.start as usize..], (span.end - span.start) as usize);
        let copied = match self.longest {
            longest if longest <= BLOCK => copy_block::<BLOCK>(from, room),
            longest if longest <= 2 * BLOCK => copy_block::<{ 2 * BLOCK }>(from, room),
            longest if longest <= LONGEST_IN_BLOCKS => copy_block::<LONGEST_IN_BLOCKS>(from, room),
            _ => None,
        };
        if copied.is_none() {
            room[..len].copy_from_slice(&from[..len]);
        }
        len
    }
}
