//! Turns the sorted rows of a build into the records of a segment, a piece at a time and on any thread.
//!
//! A row's suffix and header depend on how many rows of its group, and how many groups, come before it. So each piece
//! first counts its own, then learns in its turn what came before it, and only then encodes.

use super::build::Builder;
use super::definition::Tally;
use super::duplicates::{Detector, clash};
use super::flaws::Flaw;
use super::gaps::fill_gaps;
use super::layout::{LAST, Record};
use super::range_index::{IndexRows, IndexWriter};
use crate::disk::sort::Piece;
use crate::disk::{InOrder, Spool, Ticket, record};
use crate::error::Result;
use crate::store::{PieceBuffers, SegmentWriter};
use crate::value::{Arena, key, varint};

/// A row as it was sorted.
#[derive(Clone, Copy)]
struct Row<'a> {
    /// Its key is the row's group, and the header of its value is the row's position in the source.
    record: Record<'a>,
    /// This fills the [gaps](super::gaps) in that value.
    sort_key: &'a [u8],
    /// Whether the row before it in the source has another key. It is known only for a source that must be grouped.
    starts_stretch: bool,
}

/// A place among the rows: the number of a group, and the ordinal of a row within it.
#[derive(Clone, Copy, Default)]
struct Count {
    group: u64,
    ordinal: u64,
}

impl Count {
    #[inline(always)]
    fn pass_row(&mut self, group_continues: bool) {
        self.ordinal = if group_continues { self.ordinal + 1 } else { 0 };
        self.group += u64::from(!group_continues);
    }
}

/// What one thread keeps from piece to piece.
#[derive(Default)]
pub(super) struct Buffers {
    /// For each row, whether the next is of the same group.
    continues: Vec<bool>,
    /// The rows that start a stretch, and those that clash with the next, each with its group within the piece.
    stretches: Vec<(u32, u32)>,
    clashes: Vec<(u32, u32)>,
    flaws: Vec<(u32, Flaw)>,
    arena: Arena,
    segment: PieceBuffers,
}

pub(super) struct RowWriter<'a> {
    builder: &'a Builder<'a>,
    segment: &'a SegmentWriter,
    /// The record that a dynamic cache starts with.
    tally: Option<Vec<u8>>,
    counted: InOrder<(Count, Detector<'a>)>,
    index: Option<InOrder<IndexWriter>>,
}

impl<'a> RowWriter<'a> {
    pub fn new(
        builder: &'a Builder<'a>,
        segment: &'a SegmentWriter,
        tally: &Tally,
        index: Option<IndexWriter>,
    ) -> Self {
        Self {
            builder,
            segment,
            tally: builder.codec.layout().is_dynamic().then(|| tally.encode()),
            counted: InOrder::new((Count::default(), Detector::new(builder))),
            index: index.map(InOrder::new),
        }
    }

    pub fn write(&self, ticket: &Ticket<'_>, piece: Piece<'_>, buffers: &mut Buffers) -> Result<()> {
        let own = self.count(piece, buffers)?;
        let start = self.take_turn(ticket, piece, own, buffers)?;
        self.encode(ticket, piece, start, buffers)
    }

    /// Fails if any rows clashed or had a flaw. Returns the number of groups, and the sections of the range index.
    pub fn finish(self) -> Result<(u64, Vec<Spool>)> {
        let (count, detector) = self.counted.into_inner();
        detector.finish()?;
        Ok((count.group, self.index.map_or(Ok(Vec::new()), |index| index.into_inner().finish())?))
    }

    #[inline(always)]
    fn row<'p>(&self, piece: Piece<'p>, nth: usize) -> Result<Row<'p>> {
        let row = piece.get(nth).and_then(|(sort_key, payload)| {
            let mut value = payload?;
            let marks = varint::read(&mut value)?;
            let key = sort_key.get(..marks as usize >> 1)?;
            Some(Row { record: Record { key, value }, sort_key, starts_stretch: marks & 1 == 1 })
        });
        row.ok_or_else(|| self.builder.codec.damaged())
    }

    /// Finds where the groups end, and returns the place after the piece as if nothing came before it.
    fn count(&self, piece: Piece<'_>, buffers: &mut Buffers) -> Result<Count> {
        let Buffers { continues, stretches, clashes, flaws, arena, .. } = buffers;
        continues.clear();
        stretches.clear();
        clashes.clear();
        flaws.clear();
        let mut count = Count::default();
        if piece.len() == 0 {
            return Ok(count);
        }
        let (mut row, known) = (self.row(piece, 0)?, piece.len() + usize::from(!piece.is_last()));
        for nth in 0..piece.len() {
            let next = if nth + 1 < known { self.row(piece, nth + 1)? } else { row };
            let group_continues = nth + 1 < known && record::same(row.record.key, next.record.key);
            if row.starts_stretch {
                stretches.push((nth as u32, count.group as u32));
            }
            if group_continues && clash(self.builder, row.record, next.record, arena)? {
                clashes.push((nth as u32, count.group as u32));
            }
            if let Some(history) = self.builder.codec.layout().versioning() {
                arena.reset();
                let flaw = Flaw::of(self.builder.codec, history, row.record, !group_continues, arena)?;
                flaws.extend(flaw.map(|flaw| (nth as u32, flaw)));
            }
            continues.push(group_continues);
            count.pass_row(group_continues);
            row = next;
        }
        Ok(count)
    }

    /// Adds the piece's own count to that of the earlier pieces, and returns the place of its first row.
    fn take_turn(&self, ticket: &Ticket<'_>, piece: Piece<'_>, own: Count, buffers: &Buffers) -> Result<Count> {
        let mut turn = self.counted.wait(ticket)?;
        let (count, detector) = &mut *turn;
        let (start, record) = (*count, |nth: u32| self.row(piece, nth as usize).map(|row| row.record));
        for &(nth, group) in &buffers.stretches {
            detector.note_stretch(start.group + u64::from(group), record(nth)?)?;
        }
        for &(nth, group) in &buffers.clashes {
            detector.note_clash(start.group + u64::from(group), record(nth)?, record(nth + 1)?)?;
        }
        buffers.flaws.iter().try_for_each(|&(nth, flaw)| detector.note_flaw(flaw, record(nth)?))?;
        count.ordinal = if own.group == 0 { start.ordinal + own.ordinal } else { own.ordinal };
        count.group += own.group;
        self.counted.end_turn(ticket, turn);
        Ok(start)
    }

    fn encode(&self, ticket: &Ticket<'_>, piece: Piece<'_>, mut count: Count, buffers: &mut Buffers) -> Result<()> {
        let (is_dynamic, is_indexed) = (self.tally.is_some(), self.index.is_some());
        let mut out = self.segment.piece(ticket, &mut buffers.segment);
        let mut indexed = IndexRows::new(self.builder.codec, if is_indexed { piece.len() } else { 0 });
        if let Some(tally) = self.tally.as_ref().filter(|_| ticket.number == 0) {
            out.add(Tally::KEY, Some(tally))?;
        }
        let (mut suffix, mut header) = (Vec::new(), Vec::new());
        for (nth, &continues) in buffers.continues.iter().enumerate() {
            let Row { record: Record { key: group, value }, sort_key, .. } = self.row(piece, nth)?;
            let is_first = count.ordinal == 0 && !is_dynamic;
            suffix.clear();
            header.clear();
            if is_first {
                let number = if is_indexed { count.group } else { 0 };
                varint::write(number << 1 | u64::from(continues), &mut header);
            } else if continues {
                key::write_int(count.ordinal.cast_signed(), &mut suffix);
                header.push(0);
            } else {
                suffix.push(LAST);
                varint::write(if is_dynamic { count.ordinal } else { 0 }, &mut header);
            }
            let mut body = value;
            varint::read(&mut body);
            let body = fill_gaps(sort_key, body, &mut header).ok_or_else(|| self.builder.codec.damaged())?;
            // Merges and diffs of a dynamic cache ask for any of its keys.
            let is_probed = is_first || is_dynamic || !continues && !is_indexed;
            let offset = out.encode((group, &suffix), Some((&header, body)), is_probed);
            if is_indexed {
                indexed.push(offset, value, is_first)?;
            }
            if out.is_full() {
                self.extend_index(ticket, out.write()?, &mut indexed, false)?;
            }
            count.pass_row(continues);
        }
        self.extend_index(ticket, out.finish()?, &mut indexed, true)
    }

    fn extend_index(&self, ticket: &Ticket<'_>, base: u64, rows: &mut IndexRows<'_>, is_last: bool) -> Result<()> {
        let Some(index) = &self.index else { return Ok(()) };
        rows.place_at(base);
        let mut turn = index.wait(ticket)?;
        turn.extend(rows)?;
        if is_last {
            index.end_turn(ticket, turn);
        }
        Ok(())
    }
}
