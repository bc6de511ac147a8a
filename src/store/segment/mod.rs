//! A segment: an immutable file of sorted records, with a key index and a hash index. docs/format.md has its layout.

mod block_writer;
mod blocks;
mod cursor;
mod hash_index;
mod hash_writer;
mod probe;
mod writer;

use std::ops::{Bound, Range};

use blocks::{BLOCK, Blocks};
pub(super) use cursor::SegmentCursor;
use hash_index::BUCKET;
use serde::{Deserialize, Serialize};
pub(crate) use writer::{Allowance, PieceBuffers, SegmentWriter};

use super::format;
use super::keys::Seed;
use crate::disk::record::{self, Entry};
use crate::disk::{File, prefetch};
use crate::error::{Error, Result};
use crate::platform::{self, Advice};

const MAGIC: &[u8; 8] = b"lkp segm";

/// How the manifest names a segment, and knows it from any other file of that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SegmentId {
    pub number: u64,
    pub len: u64,
    /// That of its footer.
    pub checksum: u32,
}

#[derive(Serialize, Deserialize)]
struct Footer {
    seed: Seed,
    number: u64,
    records: u64,
    records_end: u64,
    restarts: Range<u64>,
    buckets: Range<u64>,
    homes: u64,
    sections: Vec<Range<u64>>,
    blocks: u64,
}

impl Footer {
    /// Whether all that it points to lies within the `len` bytes in front of it.
    fn fits(&self, len: usize) -> bool {
        let end = self.blocks.saturating_mul(BLOCK as u64);
        let aligned =
            |part: &Range<u64>| part.start.is_multiple_of(BUCKET as u64) && part.start <= part.end && part.end <= end;
        self.blocks.checked_mul(BLOCK as u64 + 4) == Some(len as u64)
            && (format::HEADER_LEN as u64..=end).contains(&self.records_end)
            && [&self.restarts, &self.buckets].into_iter().chain(&self.sections).all(aligned)
            && (1..=(self.buckets.end - self.buckets.start) / BUCKET as u64).contains(&self.homes)
    }
}

pub(crate) struct Segment {
    pub(super) id: SegmentId,
    footer: Footer,
    blocks: Blocks,
    part: Option<Part>,
    /// How far behind its address a usual record ends, up to two cache lines.
    reach: usize,
}

/// What is known of a segment that one step of a merge has written. Its only section has the `level`.
struct Part {
    /// The number of the segment that the merge's first step wrote.
    level: u64,
    last_key: Box<[u8]>,
}

impl Segment {
    /// Reads the header and the footer only, and of a part also its last record.
    pub(super) fn open(file: &File, id: SegmentId, seed: Seed) -> Result<Self> {
        let (map, path) = (file.map()?, file.path());
        // Else, on a cold file, each of the two reads would bring in megabytes.
        platform::advise(&map, Advice::Random);
        format::check_header(&map, MAGIC, path)?;
        if map.len() as u64 != id.len {
            return Err(Error::damaged(path, format_args!("it has {} bytes, and should have {}", map.len(), id.len)));
        }
        let footer = map.split_last_chunk().and_then(|(rest, len)| {
            let (front, sealed) = rest.split_at_checked(rest.len().checked_sub(u32::from_le_bytes(*len) as usize)?)?;
            let checksum = u32::from_le_bytes(*sealed.last_chunk()?);
            format::unseal::<Footer>(sealed).filter(|footer| footer.fits(front.len())).map(|footer| (footer, checksum))
        });
        let (footer, checksum) = footer.ok_or_else(|| Error::damaged(path, "its footer fails its checksum"))?;
        if (footer.seed, footer.number) != (seed, id.number) || !format::passes(checksum, id.checksum) {
            return Err(Error::damaged(path, "it is not the file that the manifest names"));
        }
        let reach = (footer.records_end / footer.records.max(1) * 9 / 8).min(128) as usize;
        let mut segment =
            Self { id, blocks: Blocks::new(map, path, footer.blocks as usize)?, footer, part: None, reach };
        if segment.footer.sections.len() == 1 {
            let last = SegmentCursor::new(&segment, Bound::Unbounded, Bound::Unbounded)?.next_back()?;
            segment.part =
                Some(Part { level: segment.section(0)?.u64_at(0)?, last_key: last.unwrap_or_default().0.into() });
        }
        segment.advise(Advice::Normal);
        Ok(segment)
    }

    pub(super) fn is_part(&self) -> bool {
        self.part.is_some()
    }

    /// A number that all segments of one level have, and no others.
    pub(super) fn level(&self) -> u64 {
        self.part.as_ref().map_or(self.id.number, |part| part.level)
    }

    /// The greatest key of a part. It is empty for any other segment.
    #[inline]
    pub(super) fn last_key(&self) -> &[u8] {
        self.part.as_ref().map_or(&[], |part| &part.last_key)
    }

    pub(super) fn records(&self) -> u64 {
        self.footer.records
    }

    /// How many bytes of its file lie before the indexes.
    pub(super) fn records_end(&self) -> u64 {
        self.footer.records_end
    }

    /// The addresses in memory at which those bytes are mapped.
    pub(super) fn mapped(&self) -> Range<usize> {
        let start = self.blocks.map.as_ptr().addr();
        start..start + self.footer.records_end as usize
    }

    /// The record at an address, and the address of the next.
    #[inline(always)]
    fn entry_at(&self, address: usize) -> Result<(Entry<'_>, usize)> {
        let bytes = self.blocks.map.get(address..self.footer.records_end as usize);
        // The lengths are used before they are checked, but they lie in the range that they make.
        let (entry, len) = bytes.and_then(record::read).ok_or_else(|| self.bad_record(address))?;
        self.blocks.check(address..address + len)?;
        Ok((entry, address + len))
    }

    #[cold]
    fn bad_record(&self, address: usize) -> Error {
        self.blocks.damaged(format_args!("there is no whole record at byte {address}"))
    }

    /// The key and value at an address that [`SegmentWriter`] returned.
    #[inline(always)]
    pub fn record_at(&self, address: u64) -> Result<(&[u8], &[u8])> {
        let ((key, value), _) = self.entry_at(address as usize)?;
        Ok((key, value.unwrap_or_default()))
    }

    #[inline(always)]
    pub fn prefetch_record(&self, address: u64) {
        self.blocks.prefetch(address as usize);
        prefetch(&self.blocks.map, (address as usize).wrapping_add(self.reach.min(64)));
        if self.reach > 64 {
            prefetch(&self.blocks.map, (address as usize).wrapping_add(self.reach));
        }
    }

    /// One of the sections that were given to [`SegmentWriter::finish`].
    pub fn section(&self, nth: usize) -> Result<Section<'_>> {
        let range = self.footer.sections.get(nth).ok_or_else(|| self.blocks.damaged("it lacks a part of its index"))?;
        Ok(self.section_at(range))
    }

    fn section_at(&self, range: &Range<u64>) -> Section<'_> {
        let start = range.start as usize;
        Section { blocks: &self.blocks, start, words: self.blocks.map[start..range.end as usize].as_chunks().0 }
    }

    pub(super) fn advise(&self, advice: Advice) {
        platform::advise(&self.blocks.map, advice);
    }

    /// Checks every byte, and that the records are whole and in order.
    pub(super) fn verify(&self) -> Result<()> {
        self.blocks.check_all()?;
        let (mut address, mut count, mut previous) = (format::HEADER_LEN, 0, None);
        while address < self.footer.records_end as usize {
            let ((key, _), next) = self.entry_at(address)?;
            if previous.replace(key) >= Some(key) {
                return Err(self.blocks.damaged(format_args!("the record at byte {address} is out of order")));
            }
            (address, count) = (next, count + 1);
        }
        if count == self.footer.records {
            Ok(())
        } else {
            Err(self.blocks.damaged("it has the wrong number of records"))
        }
    }
}

/// A part of a segment that is an array of numbers.
#[derive(Clone, Copy)]
pub(crate) struct Section<'a> {
    blocks: &'a Blocks,
    start: usize,
    words: &'a [[u8; 8]],
}

impl Section<'_> {
    pub fn len(&self) -> usize {
        self.words.len()
    }

    #[inline(always)]
    pub fn u64_at(&self, index: usize) -> Result<u64> {
        let word = self.words.get(index).ok_or_else(|| self.blocks.damaged("its index points past its end"))?;
        self.blocks.check_at(self.start + 8 * index)?;
        Ok(u64::from_le_bytes(*word))
    }

    /// The `nth` eight numbers, which are one cache line. Past the section's end there is padding.
    #[inline(always)]
    pub fn line(&self, nth: usize) -> Result<[u64; 8]> {
        let offset = nth.wrapping_mul(BUCKET).wrapping_add(self.start);
        let line = self.blocks.map.get(offset..).and_then(<[u8]>::first_chunk::<BUCKET>);
        let line = line.filter(|_| nth < self.words.len().div_ceil(8));
        let words = line.ok_or_else(|| self.blocks.damaged("its index points past its end"))?.as_chunks().0;
        self.blocks.check_at(offset)?;
        Ok(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
    }

    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        prefetch(self.words, index);
    }
}
