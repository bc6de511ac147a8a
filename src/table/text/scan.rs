//! Finds fields and records 64 bytes at a time, with one bit for each byte.
//!
//! A line ends at LF, CRLF or CR. A quote counts only at the start of a field and inside a field that starts with one.
//! If the dialect has padding, spaces may come before that quote.

use std::hint::select_unpredictable;
use std::ops::Range;

use wide::u8x64;

use super::{Dialect, MAX_COLUMNS, Padding, Syntax};
use crate::disk::with_new_instructions;

const BLOCK: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Record {
    /// The offset of its first byte.
    pub start: u32,
    /// The index of its first field in [`Structure::ends`].
    pub first_field: u32,
    pub fields: u32,
    /// How many lines come before it.
    pub line: u32,
    /// Whether it has quotes where they are needed, and only there.
    pub tidy: bool,
}

impl Record {
    #[inline]
    pub fn span(&self, fields: Range<usize>, ends: &[u32]) -> Range<usize> {
        let first = self.first_field as usize;
        let start = if fields.start == 0 { self.start } else { ends[first + fields.start - 1] + 1 };
        start as usize..ends[first + fields.end - 1] as usize
    }

    #[inline]
    pub fn field(&self, field: usize, ends: &[u32]) -> Range<usize> {
        self.span(field..field + 1, ends)
    }

    /// Without the line end.
    #[inline]
    pub fn whole(&self, ends: &[u32]) -> Range<usize> {
        self.span(0..self.fields as usize, ends)
    }
}

/// Why a scan found no further record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Enough,
    OutOfText,
    InQuotes,
    TooManyFields,
}

#[derive(Default)]
pub(super) struct Structure {
    /// The offset of the separator or line end behind each field; then spare room.
    pub ends: Vec<u32>,
    pub records: Vec<Record>,
    /// The bytes and the lines that the records take up.
    pub len: usize,
    pub lines: u32,
    /// After [`Structure::count`], how many records there are to list, and the marks of their blocks.
    unlisted: usize,
    marks: Vec<Marks>,
}

impl Structure {
    /// How many records it has, listed or not.
    pub fn record_count(&self) -> usize {
        self.records.len() + self.unlisted
    }

    /// Gives up the records that start at `offset` or behind it.
    pub fn truncate_at(&mut self, offset: usize) {
        let kept = self.records.partition_point(|record| (record.start as usize) < offset);
        if let Some(first) = self.records.get(kept) {
            (self.len, self.lines) = (first.start as usize, first.line);
            self.records.truncate(kept);
        }
    }

    /// Finds up to `most` whole records. Unless the text `is_last`, more of it may follow.
    pub fn scan(&mut self, text: &[u8], dialect: Dialect, is_last: bool, most: usize) -> Stop {
        self.unlisted = 0;
        if let Syntax::Extended { .. } = dialect.syntax {
            return self.scan_extended(text, dialect, is_last, most);
        }
        let (blocks, tail) = text.as_chunks::<BLOCK>();
        // A line end is put behind the text, for a last record that has none.
        let mut padded = [b'\n'; BLOCK];
        padded[..tail.len()].copy_from_slice(tail);
        let ends_record = is_last && !matches!(text.last(), None | Some(b'\n' | b'\r'));
        let in_tail = (1_u128 << (tail.len() + usize::from(ends_record))) - 1;
        let mut carry = Carry::new();
        let stop = with_new_instructions(
            #[inline(always)]
            || {
                self.list(
                    text,
                    is_last,
                    most,
                    blocks.len() + 1,
                    #[inline(always)]
                    |index| {
                        let (block, valid) =
                            blocks.get(index).map_or((&padded, in_tail as u64), |block| (block, u64::MAX));
                        let marks = carry.mark(block, dialect);
                        Marks { field_ends: marks.field_ends & valid, line_ends: marks.line_ends & valid, ..marks }
                    },
                )
            },
        );
        if stop == Stop::OutOfText && carry.inside != 0 { Stop::InQuotes } else { stop }
    }

    /// The first half of a [`Structure::scan`]: it finds where some whole records end, which only one thread at a time
    /// can do. [`Structure::list_counted`] does the rest. Returns the last record without its line end.
    ///
    /// `None` if the text needs a whole scan: it has fewer than two records, or one that may have too many fields.
    pub fn count(&mut self, text: &[u8], dialect: Dialect, most: usize) -> Option<Range<usize>> {
        /// The marks of a longer text would take much memory.
        const LONGEST: usize = 512 << 10;
        if matches!(dialect.syntax, Syntax::Extended { .. }) || text.len() > LONGEST {
            return None;
        }
        // The byte behind a CR must be known.
        let (blocks, marks) = (text.split_last()?.1.as_chunks::<BLOCK>().0, &mut self.marks);
        marks.resize(marks.len().max(blocks.len()), Marks::default());
        let (marked, records, lines) = with_new_instructions(
            #[inline(always)]
            || {
                let (mut carry, mut marked, mut records, mut lines, mut fields) = (Carry::new(), 0, 0, 0, 0);
                for (block, marks) in blocks.iter().zip(&mut *marks) {
                    *marks = carry.mark(block, dialect);
                    let ends = marks.record_ends().count_ones() as usize;
                    (marked, records, lines) = (marked + 1, records + ends, lines + marks.line_ends.count_ones());
                    fields += marks.field_ends.count_ones() as usize;
                    if records >= most || fields + BLOCK > MAX_COLUMNS {
                        break;
                    }
                    fields = select_unpredictable(ends == 0, fields, 0);
                }
                (fields + BLOCK <= MAX_COLUMNS).then_some((marked, records, lines))
            },
        )?;

        let ends_in = |(index, marks): (usize, &Marks)| {
            let ends = marks.record_ends();
            (0..BLOCK).rev().filter(move |bit| ends >> bit & 1 == 1).map(move |bit| index * BLOCK + bit)
        };
        let mut ends = marks[..marked].iter().enumerate().rev().flat_map(ends_in).skip(records.saturating_sub(most));
        let (end, previous_end) = ends.next().zip(ends.next())?;
        let lines_behind = marks[end / BLOCK + 1..marked].iter().map(|marks| marks.line_ends.count_ones()).sum::<u32>()
            + (marks[end / BLOCK].line_ends >> (end % BLOCK) >> 1).count_ones();
        let after = |end: usize| end + 1 + usize::from(text[end..].starts_with(b"\r\n"));
        self.records.clear();
        (self.len, self.lines, self.unlisted) = (after(end), lines - lines_behind, records.min(most));
        Some(after(previous_end)..end)
    }

    /// Lists the records that [`Structure::count`] has found, if it was used.
    pub fn list_counted(&mut self, text: &[u8]) {
        let (most, marks) = (std::mem::take(&mut self.unlisted), std::mem::take(&mut self.marks));
        if most > 0 {
            let stop = with_new_instructions(
                #[inline(always)]
                || self.list(text, true, most, marks.len(), |index| marks[index]),
            );
            assert_eq!((stop, self.len), (Stop::Enough, text.len()), "the counted records are the whole text");
        }
        self.marks = marks;
    }

    #[inline(always)]
    fn list(
        &mut self,
        text: &[u8],
        is_last: bool,
        most: usize,
        blocks: usize,
        mut marks_of: impl FnMut(usize) -> Marks,
    ) -> Stop {
        self.records.clear();
        (self.len, self.lines) = (0, 0);
        let (mut fields, mut first_field, mut line, mut tidy) = (0, 0, 0, true);
        for index in 0..blocks {
            let Marks { field_ends, mut line_ends, mut untidy } = marks_of(index);
            let found = self.write_ends(fields, (index * BLOCK) as u32, field_ends);
            while line_ends != 0 {
                let (bit, so_far) = (line_ends.trailing_zeros(), line_ends ^ (line_ends - 1));
                line_ends &= line_ends - 1;
                line += 1;
                if field_ends >> bit & 1 == 0 {
                    continue;
                }
                let end = index * BLOCK + bit as usize;
                let next = match text[end..] {
                    [b'\r', b'\n', ..] => end + 2,
                    [b'\r'] if !is_last => return Stop::OutOfText,
                    _ => text.len().min(end + 1),
                };
                let count = fields + (field_ends & so_far).count_ones() as usize - first_field;
                if count > MAX_COLUMNS {
                    return Stop::TooManyFields;
                }
                self.records.push(Record {
                    start: self.len as u32,
                    first_field: first_field as u32,
                    fields: count as u32,
                    line: self.lines,
                    tidy: tidy && untidy & so_far == 0,
                });
                (self.len, self.lines, first_field, tidy) = (next, line, first_field + count, true);
                untidy &= !so_far;
                if self.records.len() >= most {
                    return Stop::Enough;
                }
            }
            (fields, tidy) = (fields + found, tidy && untidy == 0);
            if fields - first_field > MAX_COLUMNS {
                return Stop::TooManyFields;
            }
        }
        Stop::OutOfText
    }

    /// Writes the offset of each bit from `ends[at]` on, in fours, which spares a hard branch for each field.
    #[inline(always)]
    fn write_ends(&mut self, at: usize, base: u32, mut bits: u64) -> usize {
        if self.ends.len() < at + BLOCK {
            self.ends.resize((at + BLOCK).next_multiple_of(1024), 0);
        }
        let count = bits.count_ones() as usize;
        for group in self.ends[at..at + BLOCK].as_chunks_mut::<4>().0 {
            for end in group {
                *end = base + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
            if bits == 0 {
                break;
            }
        }
        count
    }
}

#[derive(Clone, Copy, Default)]
struct Marks {
    field_ends: u64,
    /// Those in quotes too. A CRLF is marked at its CR.
    line_ends: u64,
    untidy: u64,
}

impl Marks {
    #[inline(always)]
    fn record_ends(&self) -> u64 {
        self.field_ends & self.line_ends
    }
}

/// What the last byte of a block was, as the lowest bit; `inside` has it in every bit.
#[derive(Default)]
struct Carry {
    inside: u64,
    after_return: u64,
    after_boundary: u64,
    after_closing: u64,
    needless_so_far: u64,
    after_needless: u64,
}

impl Carry {
    fn new() -> Self {
        Self { after_boundary: 1, ..Self::default() }
    }

    #[inline(always)]
    fn mark(&mut self, block: &[u8; BLOCK], dialect: Dialect) -> Marks {
        let bytes = u8x64::from(*block);
        let find = |byte| bytes.simd_eq(u8x64::splat(byte)).to_bitmask();
        let (feeds, returns) = (find(b'\n'), find(b'\r'));
        let boundaries = find(dialect.separator) | feeds | returns;
        let redundant_feeds = feeds & shift(returns, &mut self.after_return);
        let line_ends = (feeds | returns) ^ redundant_feeds;
        let mut field_starts = shift(boundaries, &mut self.after_boundary);
        if dialect.padding != Padding::None {
            // A one added at a field's first space is carried to the byte behind its last.
            let spaces = find(b' ');
            let (sum, overflowed) = spaces.overflowing_add(field_starts & spaces);
            field_starts |= sum & !spaces;
            self.after_boundary |= u64::from(overflowed);
        }
        let mut quotes = dialect.quote.map_or(0, find);
        if quotes | self.inside | self.after_closing == 0 {
            return Marks { field_ends: boundaries ^ redundant_feeds, line_ends, untidy: 0 };
        }

        // `inside` runs from an opening quote to just before the closing one. A doubled quote closes and opens again;
        // a quote that would open anywhere else but at the start of a field is text, and all after it is seen anew.
        let mut strays = 0;
        let (inside, closing) = loop {
            let inside = prefix_xor(quotes) ^ self.inside;
            let closing = quotes & !inside;
            let misplaced = quotes & inside & !(field_starts | closing << 1 | self.after_closing);
            if misplaced == 0 {
                break (inside, closing);
            }
            let first = 1 << misplaced.trailing_zeros();
            (quotes, strays) = (quotes ^ first, strays | first);
        };
        self.inside = 0_u64.wrapping_sub(inside >> 63);
        let text_after_closing = shift(closing, &mut self.after_closing) & !(boundaries | quotes);

        // A one added at a field's opening quote is carried to its first boundary, or else to a closing quote.
        let opening = quotes & inside & field_starts;
        let (sum, overflowed) = (inside & !boundaries).overflowing_add(opening | self.needless_so_far);
        self.needless_so_far = u64::from(overflowed);
        let needless = shift(sum & closing, &mut self.after_needless) & !quotes;
        let untidy = strays | text_after_closing | needless;
        Marks { field_ends: (boundaries ^ redundant_feeds) & !inside, line_ends, untidy }
    }
}

/// Moves each bit to the next byte, across blocks.
#[inline(always)]
fn shift(bits: u64, carry: &mut u64) -> u64 {
    bits << 1 | std::mem::replace(carry, bits >> 63)
}

/// Each bit says whether an odd number of bits is set up to and including it.
#[inline(always)]
fn prefix_xor(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, distance| bits ^ bits << distance)
}
