//! A file whose every block has a checksum, which is checked when the block is first touched.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use memmap2::Mmap;

use crate::disk::{Zeroed, prefetch};
use crate::error::{Error, Result};
use crate::store::format::passes;

/// Small, so that a single probe checks little more than it reads.
pub(super) const BLOCK: usize = 256;

/// Blocks past this many are checked at every touch, which caps the memory for a file of any size at 4 MiB.
const REMEMBERED: usize = 32 << 20;

/// Only one touched block in so many is counted.
const SAMPLED: usize = 16;

/// Starting from the block's number makes a block that is in the wrong place fail.
#[inline]
pub(super) fn checksum(hasher: &crc32fast::Hasher, number: usize, block: &[u8]) -> u32 {
    let mut hasher = hasher.clone();
    hasher.update(block);
    hasher.finalize() ^ number as u32
}

pub(super) struct Blocks {
    pub map: Mmap,
    path: Box<Path>,
    count: usize,
    checked: Zeroed,
    is_all_checked: AtomicBool,
    progress: Progress,
    hasher: crc32fast::Hasher,
}

/// Counts of blocks. Threads write them often, so they share no cache line with what every probe reads.
#[derive(Default)]
#[repr(align(128))]
struct Progress {
    /// About how many were checked when they were touched.
    touched: AtomicUsize,
    /// How many [`Blocks::check_ahead`] has begun with, and how many of those have passed.
    begun: AtomicUsize,
    passed: AtomicUsize,
}

impl Blocks {
    /// `map` must hold `count` blocks and their checksums.
    pub fn new(map: Mmap, path: &Path, count: usize) -> Result<Self> {
        let checked =
            Zeroed::new(count.min(REMEMBERED).div_ceil(64)).map_err(|cause| Error::io("map", path, &cause))?;
        let (is_all_checked, progress, hasher) = Default::default();
        Ok(Self { map, path: path.into(), count, checked, is_all_checked, progress, hasher })
    }

    /// Checks a range that lies within the blocks.
    #[inline(always)]
    pub fn check(&self, range: Range<usize>) -> Result<()> {
        let (first, last) = (range.start / BLOCK, range.end.saturating_sub(1) / BLOCK);
        if self.is_all_checked.load(Relaxed) || last <= first + 1 && self.is_checked(first) & self.is_checked(last) {
            Ok(())
        } else {
            self.check_blocks(first, last)
        }
    }

    /// Checks the block that has this byte.
    #[inline(always)]
    pub fn check_at(&self, offset: usize) -> Result<()> {
        if self.is_checked_at(offset) { Ok(()) } else { self.check_blocks(offset / BLOCK, offset / BLOCK) }
    }

    #[inline(always)]
    fn is_checked_at(&self, offset: usize) -> bool {
        self.is_all_checked.load(Relaxed) || self.is_checked(offset / BLOCK)
    }

    #[inline(always)]
    fn is_checked(&self, block: usize) -> bool {
        self.checked.words().get(block / 64).is_some_and(|word| word.load(Relaxed) >> (block % 64) & 1 == 1)
    }

    /// Starts loading the byte at `offset`, and what checking it will read.
    #[inline(always)]
    pub fn prefetch(&self, offset: usize) {
        prefetch(&self.map, offset);
        if !self.is_checked_at(offset) {
            (0..BLOCK).step_by(64).for_each(|line| prefetch(&self.map, offset / BLOCK * BLOCK + line));
            prefetch(&self.map, self.checksum_offset(offset));
        }
    }

    /// Where the checksum of the block with this byte is.
    pub fn checksum_offset(&self, offset: usize) -> usize {
        self.count * BLOCK + offset / BLOCK * 4
    }

    #[inline(never)]
    fn check_blocks(&self, first: usize, last: usize) -> Result<()> {
        for number in (first..=last).filter(|&number| !self.is_checked(number)) {
            if !self.check_block(number) {
                return Err(self.damaged(format_args!("the block at byte {} fails its checksum", number * BLOCK)));
            }
            if number.is_multiple_of(SAMPLED) {
                self.progress.touched.fetch_add(SAMPLED, Relaxed);
            }
        }
        Ok(())
    }

    /// Returns whether it passes, and remembers that if it does.
    #[inline(always)]
    fn check_block(&self, number: usize) -> bool {
        let start = number * BLOCK;
        let stored = self.map.get(self.checksum_offset(start)..).and_then(<[u8]>::first_chunk);
        let whole =
            self.map.get(start..start + BLOCK).zip(stored).is_some_and(|(block, stored)| {
                passes(checksum(&self.hasher, number, block), u32::from_le_bytes(*stored))
            });
        // A lost update only means that a block is checked again.
        if whole && let Some(word) = self.checked.words().get(number / 64) {
            word.store(word.load(Relaxed) | 1 << (number % 64), Relaxed);
        }
        whole
    }

    /// Checks the next `blocks` in order, if so many have been touched at random that all others are likely to be. That
    /// takes a fraction of the time for each. A block that fails is reported only when something relies on it.
    pub fn check_ahead(&self, blocks: usize) {
        let Progress { touched, begun, passed } = &self.progress;
        if self.count > REMEMBERED || begun.load(Relaxed) >= self.count || touched.load(Relaxed) < self.count / 8 {
            return;
        }
        let start = begun.fetch_add(blocks, Relaxed);
        let check = |&number: &usize| {
            (0..BLOCK).step_by(64).for_each(|line| prefetch(&self.map, (number + 16) * BLOCK + line));
            self.check_block(number)
        };
        let whole = (start..self.count.min(start + blocks)).filter(check).count();
        if passed.fetch_add(whole, Relaxed) + whole == self.count {
            self.is_all_checked.store(true, Relaxed);
        }
    }

    pub fn check_all(&self) -> Result<()> {
        self.check(0..self.count * BLOCK)
    }

    #[cold]
    pub fn damaged(&self, what: impl std::fmt::Display) -> Error {
        Error::damaged(&self.path, what)
    }
}
