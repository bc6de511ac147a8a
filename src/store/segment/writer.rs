//! Writes a segment in bounded memory. Its records come in pieces, which any thread encodes and hashes. Only to append
//! its bytes to the file does a piece wait for those before it.

use std::ops::Range;
use std::path::PathBuf;

use super::block_writer::{BlockWriter, Tail};
use super::blocks::BLOCK;
use super::hash_index::BUCKET;
use super::hash_writer::{Grouping, HashWriter, Slot};
use super::{Footer, MAGIC, Segment, SegmentId};
use crate::disk::sort::PIECE_BYTES;
use crate::disk::{Disk, GoOn, HUGE_PAGE, InOrder, Mode, STACK, Scratch, Spool, Ticket, Workers, record};
use crate::error::Result;
use crate::store::format;
use crate::store::keys::{Key, Seed};

/// How many bytes of records lie between two entries of the key index.
const RESTART_GAP: u64 = 1024;

/// What a record takes in a [`PieceWriter`] and in the caller's own index, besides its bytes.
const RECORD_OVERHEAD: usize = 64;

/// What the writing of one segment may use.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub memory: usize,
    /// It uses fewer if the memory does not suffice for them.
    pub threads: usize,
    /// What the caller needs on each thread besides a piece. It counts against `memory`.
    pub extra_per_thread: usize,
    /// About how many keys the hash index will get. If it gets more, it needs a temporary file.
    pub keys: u64,
}

/// How an [`Allowance`] is spent. No part goes below a small size, however little memory there is.
#[derive(Clone, Copy)]
struct Sizes {
    threads: usize,
    piece: usize,
    buffer: usize,
    /// What is left for the indexes and the checksums, which go to temporary files when they outgrow it.
    indexes: usize,
}

impl Sizes {
    fn of(Allowance { memory, threads, extra_per_thread, .. }: Allowance) -> Self {
        // What is written as whole huge pages may be cached and mapped as such, which makes probes quicker.
        let buffer = 1 << (memory / 7).clamp(64 << 10, HUGE_PAGE).ilog2();
        let piece = (memory / 48).clamp(8 << 10, PIECE_BYTES);
        // A thread holds a piece as it was sorted and as it is encoded, and a piece can be twice the intended size.
        let per_thread = 4 * piece + buffer + STACK + extra_per_thread;
        let threads = ((memory / 4 * 3).saturating_sub(buffer) / per_thread).clamp(1, threads.max(1));
        Self { threads, piece, buffer, indexes: memory.saturating_sub(buffer + threads * per_thread).max(memory / 16) }
    }
}

/// What the pieces append to in turns.
struct Appended {
    tail: Tail,
    restarts: Spool,
    next_restart: u64,
    records: u64,
}

pub(crate) struct SegmentWriter {
    out: BlockWriter,
    appended: InOrder<Appended>,
    hashes: HashWriter,
    sizes: Sizes,
    scratch: Scratch,
    seed: Seed,
    number: u64,
    unfinished: Unfinished,
}

/// Gives the space of a failed segment back at once, since a full disk is the likeliest cause.
struct Unfinished(Disk, Option<PathBuf>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        // If this fails, the next writer removes the file.
        let _ = self.1.as_ref().map(|path| self.0.remove(path));
    }
}

impl SegmentWriter {
    pub(in crate::store) fn new(
        disk: &Disk,
        scratch: &Scratch,
        path: PathBuf,
        number: u64,
        seed: Seed,
        allowance: Allowance,
    ) -> Result<Self> {
        let sizes = Sizes::of(allowance);
        let out = BlockWriter::new(disk.open(&path, Mode::Create)?, sizes.buffer, scratch, sizes.indexes / 8);
        let unfinished = Unfinished(disk.clone(), Some(path));
        let mut tail = Tail::default();
        out.write(out.append(&mut tail, &[&format::header(MAGIC)])?)?;
        let appended = Appended { tail, restarts: scratch.spool(sizes.indexes / 8), next_restart: 0, records: 0 };
        // When the hash index is written, its windows take the place of the pieces.
        let hashes = HashWriter::new(scratch, allowance.keys, sizes.indexes / 4 * 3, 3 * sizes.piece);
        Ok(Self {
            out,
            appended: InOrder::new(appended),
            hashes,
            sizes,
            scratch: scratch.clone(),
            seed,
            number,
            unfinished,
        })
    }

    pub(in crate::store) fn number(&self) -> u64 {
        self.number
    }

    /// The threads that may write its pieces.
    pub fn workers<'a>(&self, go_on: GoOn<'a>) -> Workers<'a> {
        Workers { threads: self.sizes.threads, go_on }
    }

    /// The size at which the caller should aim its pieces. A larger one takes no more memory, but holds up the others.
    pub fn piece_bytes(&self) -> usize {
        self.sizes.piece
    }

    /// Begins the piece of a task. The keys must ascend through the tasks, which must all be of one [`Workers::run`].
    pub fn piece<'a>(&'a self, ticket: &'a Ticket<'_>, buffers: &'a mut PieceBuffers) -> PieceWriter<'a> {
        buffers.clear();
        buffers.bytes.reserve_exact(2 * self.sizes.piece + self.sizes.piece / 4);
        PieceWriter { segment: self, ticket, buffers, large_value: &[] }
    }

    /// Like [`SegmentWriter::finish`], for a part of the level whose first part has the number `level`.
    pub(in crate::store) fn finish_part(self, level: u64, go_on: GoOn<'_>) -> Result<Segment> {
        let mut section = self.scratch.spool(size_of::<u64>());
        section.append(&level.to_le_bytes())?;
        self.finish(&[section], go_on)
    }

    /// Adds the indexes and the caller's own `sections`, and syncs the file.
    pub fn finish(self, sections: &[Spool], go_on: GoOn<'_>) -> Result<Segment> {
        let workers = self.workers(go_on);
        let Self { out, appended, hashes, sizes, seed, number, mut unfinished, .. } = self;
        let Appended { mut tail, restarts, records, .. } = appended.into_inner();
        let records_end = tail.len();
        let restarts = write_section(&out, &mut tail, &restarts, sizes.piece, workers)?;
        let index_start = out.align(&mut tail, BUCKET)?;
        let homes = hashes.finish(&out, &mut tail, workers)?;
        let buckets = index_start..tail.len();
        let sections = sections.iter().map(|section| write_section(&out, &mut tail, section, sizes.piece, workers));
        let sections = sections.collect::<Result<_>>()?;
        let blocks = out.align(&mut tail, BLOCK)? / BLOCK as u64;
        let mut footer =
            format::seal(&Footer { seed, number, records, records_end, restarts, buckets, homes, sections, blocks })?;
        let checksum = footer.last_chunk().map_or(0, |checksum| u32::from_le_bytes(*checksum));
        footer.extend((footer.len() as u32).to_le_bytes());
        let file = out.finish(tail, &footer)?;
        let segment = Segment::open(&file, SegmentId { number, len: file.len()?, checksum }, seed)?;
        unfinished.1 = None;
        Ok(segment)
    }
}

fn write_section(
    out: &BlockWriter,
    tail: &mut Tail,
    section: &Spool,
    piece: usize,
    workers: Workers<'_>,
) -> Result<Range<u64>> {
    let (start, len) = (out.align(tail, BUCKET)?, section.len() as usize);
    let turns = InOrder::new(tail);
    workers.for_each((0..len).step_by(piece), |ticket, offset, bytes: &mut Vec<u8>| {
        bytes.resize(piece.min(len - offset), 0);
        section.read_at(bytes, offset as u64)?;
        let mut tail = turns.wait(ticket)?;
        let filled = out.append(&mut tail, &[bytes])?;
        turns.end_turn(ticket, tail);
        out.write(filled)
    })?;
    Ok(start..start + section.len())
}

/// What one thread keeps from piece to piece.
#[derive(Default)]
pub(crate) struct PieceBuffers {
    bytes: Vec<u8>,
    /// Where each record starts in `bytes`.
    starts: Vec<u32>,
    /// The records that the hash index gets.
    slots: Vec<Slot>,
    grouping: Grouping,
}

impl PieceBuffers {
    fn clear(&mut self) {
        self.bytes.clear();
        self.starts.clear();
        self.slots.clear();
    }
}

/// Encodes the records of one piece.
pub(crate) struct PieceWriter<'a> {
    segment: &'a SegmentWriter,
    ticket: &'a Ticket<'a>,
    buffers: &'a mut PieceBuffers,
    /// The end of the last record, if it is too large to be copied into the buffer.
    large_value: &'a [u8],
}

impl<'a> PieceWriter<'a> {
    /// Adds a record that probes will find, and writes what has gathered if that is due.
    #[inline]
    pub fn add(&mut self, key: &[u8], value: Option<&'a [u8]>) -> Result<()> {
        self.encode((key, &[]), value.map(|value| (&[][..], value)), true);
        if self.is_full() { self.write().map(drop) } else { Ok(()) }
    }

    /// Adds a record whose key and value each come in two parts, and returns its offset among the unwritten ones.
    /// Unless it `is_probed`, only cursors and its address will reach it. The writer must not be full.
    #[inline(always)]
    pub fn encode(&mut self, (key, suffix): (&[u8], &[u8]), value: Option<(&[u8], &'a [u8])>, is_probed: bool) -> u32 {
        assert!(self.large_value.is_empty(), "a full piece is written before it gets another record");
        let PieceBuffers { bytes, starts, slots, .. } = &mut *self.buffers;
        let start = bytes.len() as u32;
        starts.push(start);
        if is_probed {
            slots.push((0, start.into()));
        }
        record::write_head(key.len() + suffix.len(), value.map(|(header, body)| header.len() + body.len()), bytes);
        bytes.extend_from_slice(key);
        let (header, body) = value.unwrap_or_default();
        for part in [suffix, header] {
            // These often have a byte or two, for which a call of `memcpy` is slow.
            if part.len() <= 4 { part.iter().for_each(|&byte| bytes.push(byte)) } else { bytes.extend_from_slice(part) }
        }
        if body.len() < self.segment.sizes.piece / 8 {
            bytes.extend_from_slice(body)
        } else {
            self.large_value = body
        }
        start
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        let held = self.buffers.bytes.len() + self.buffers.starts.len() * RECORD_OVERHEAD;
        held >= 2 * self.segment.sizes.piece || !self.large_value.is_empty()
    }

    /// Appends the records so far to the file, and returns the address of the first.
    pub fn write(&mut self) -> Result<u64> {
        self.append(false)
    }

    /// Like [`PieceWriter::write`], and lets the next piece go on.
    pub fn finish(mut self) -> Result<u64> {
        self.append(true)
    }

    fn append(&mut self, is_last: bool) -> Result<u64> {
        let SegmentWriter { out, appended, hashes, seed, .. } = self.segment;
        let PieceBuffers { bytes, starts, slots, grouping } = &mut *self.buffers;
        // Keys are hashed only now, because the processor stalls on a wide read of bytes that it has just written.
        for (hash, start) in slots.iter_mut() {
            let record = &bytes[*start as usize..];
            let (head, key_len, _) = record::read_head(record).unwrap_or_default();
            *hash = Key::new(&record[head..head + key_len], *seed).hash;
        }

        let mut turn = appended.wait(self.ticket)?;
        let base = turn.tail.len();
        for address in starts.iter().map(|&start| base + u64::from(start)) {
            if address >= turn.next_restart {
                turn.restarts.append(&address.to_le_bytes())?;
                turn.next_restart = address + RESTART_GAP;
            }
        }
        turn.records += starts.len() as u64;
        let filled = out.append(&mut turn.tail, &[bytes, std::mem::take(&mut self.large_value)])?;
        if is_last {
            appended.end_turn(self.ticket, turn)
        } else {
            drop(turn)
        }

        out.write(filled)?;
        hashes.add(slots, base, grouping)?;
        self.buffers.clear();
        Ok(base)
    }
}
