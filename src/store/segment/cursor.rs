//! Walks a segment's records in either direction. The key index holds the address of a record every so many bytes.

use std::ops::{Bound, Range};

use super::probe::Found;
use super::{Section, Segment};
use crate::disk::prefetch;
use crate::disk::record::{self, Entry};
use crate::error::Result;
use crate::store::format::HEADER_LEN;

pub(in crate::store) struct SegmentCursor<'a> {
    segment: &'a Segment,
    restarts: Section<'a>,
    /// The addresses of the records that are left.
    left: Range<usize>,
    /// No restart before this one lies ahead of the front.
    restart: usize,
    /// The addresses of the last few records that are left, once the cursor has gone backward.
    behind: Vec<usize>,
}

impl<'a> SegmentCursor<'a> {
    pub fn new(segment: &'a Segment, lower: Bound<&[u8]>, upper: Bound<&[u8]>) -> Result<Self> {
        let left = HEADER_LEN..segment.footer.records_end as usize;
        let restarts = segment.section_at(&segment.footer.restarts);
        let mut cursor = Self { segment, restarts, left, restart: 0, behind: Vec::new() };
        let all = 0..restarts.words.len();
        let end = match upper {
            Bound::Included(upper) => cursor.first_address(all.clone(), |key| key <= upper)?.0,
            Bound::Excluded(upper) => cursor.first_address(all.clone(), |key| key < upper)?.0,
            Bound::Unbounded => cursor.left.end,
        };
        let start = match lower {
            Bound::Included(lower) => cursor.first_address(all, |key| key < lower)?.0,
            Bound::Excluded(lower) => cursor.first_address(all, |key| key <= lower)?.0,
            Bound::Unbounded => cursor.left.start,
        };
        cursor.left = start..end;
        Ok(cursor)
    }

    /// A cursor over all records that have a byte in this part of the file, and over some of their neighbours.
    pub fn around(segment: &'a Segment, bytes: Range<u64>) -> Result<Self> {
        let mut cursor = Self::new(segment, Bound::Unbounded, Bound::Unbounded)?;
        let count = cursor.restarts.words.len();
        let restarts_before =
            |offset| partition_point(0..count, |restart| Ok(cursor.restarts.u64_at(restart)? < offset));
        let (first, end) = (restarts_before(bytes.start)?, restarts_before(bytes.end)?);
        if first > 0 {
            cursor.left.start = cursor.restart_address(first - 1)?;
        }
        if end < count {
            cursor.left.end = cursor.restart_address(end)?;
        }
        Ok(cursor)
    }

    #[inline]
    fn restart_address(&self, restart: usize) -> Result<usize> {
        Ok(self.restarts.u64_at(restart)? as usize)
    }

    #[inline]
    fn restart_key(&self, restart: usize) -> Result<&'a [u8]> {
        Ok(self.segment.entry_at(self.restart_address(restart)?)?.0.0)
    }

    /// The first record whose key is not `before`, and the first such restart, which is among `restarts` or just past.
    #[inline]
    fn first_address(&self, restarts: Range<usize>, before: impl Fn(&[u8]) -> bool) -> Result<(usize, usize)> {
        let restart = partition_point(restarts, |restart| self.restart_key(restart).map(&before))?;
        let mut address = self.left.start.max(restart.checked_sub(1).map_or(Ok(0), |last| self.restart_address(last))?);
        while address < self.left.end {
            match self.segment.entry_at(address)? {
                ((key, _), next) if before(key) => address = next,
                _ => break,
            }
        }
        Ok((address, restart))
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Entry<'a>>> {
        if self.left.is_empty() {
            return Ok(None);
        }
        // The processor does not read ahead across the end of a page by itself.
        prefetch(&self.segment.blocks.map, self.left.start + 1024);
        let entry;
        (entry, self.left.start) = self.segment.entry_at(self.left.start)?;
        Ok(Some(entry))
    }

    pub fn next_back(&mut self) -> Result<Option<Entry<'a>>> {
        if self.behind.is_empty() && !self.left.is_empty() {
            let is_left = |restart| Ok(self.restart_address(restart)? < self.left.end);
            let restart = partition_point(0..self.restarts.words.len(), is_left)?;
            let mut address = self.left.start.max(self.restart_address(restart.saturating_sub(1))?);
            while address < self.left.end {
                self.behind.push(address);
                address = self.segment.entry_at(address)?.1;
            }
        }
        let Some(address) = self.behind.pop() else { return Ok(None) };
        self.left.end = address;
        Ok(Some(self.segment.entry_at(address)?.0))
    }

    /// Moves the front on by about `bytes` of the file, without reading the records on the way. Returns the key that
    /// was at the front, and how many bytes of the file, indexes included, the skipped records stand for.
    pub fn skip_bytes(&mut self, bytes: u64) -> Result<Option<(&'a [u8], u64)>> {
        let start = self.left.start;
        let Some((key, _)) = self.next()? else { return Ok(None) };
        let scale = self.segment.id.len as f64 / self.segment.footer.records_end as f64;
        let (goal, restarts) =
            (self.left.start.max(start + (bytes as f64 / scale) as usize), self.restarts.words.len());
        self.restart = partition_point(self.restart..restarts, |restart| Ok(self.restart_address(restart)? < goal))?;
        let next = if self.restart < restarts { self.restart_address(self.restart)? } else { self.left.end };
        self.left.start = next.clamp(self.left.start, self.left.end.max(self.left.start));
        Ok(Some((key, ((self.left.start - start) as f64 * scale) as u64)))
    }

    /// Moves the front to `key`, which is not behind it. The steps double, so no page far past the key is touched.
    #[inline]
    pub fn skip_to(&mut self, key: &[u8]) -> Result<Found<'a>> {
        let before = |stored: &[u8]| record::compare(stored, key).is_lt();
        let (mut span, mut step) = (self.restart..self.restart, 1);
        while span.end < self.restarts.words.len() && before(self.restart_key(span.end)?) {
            span = span.end + 1..self.restarts.words.len().min(span.end + step);
            step *= 2;
        }
        (self.left.start, self.restart) = self.first_address(span, before)?;
        if self.left.is_empty() {
            return Ok(None);
        }
        let ((stored, value), _) = self.segment.entry_at(self.left.start)?;
        Ok(record::same(stored, key).then_some(value))
    }
}

#[inline]
fn partition_point(mut range: Range<usize>, is_before: impl Fn(usize) -> Result<bool>) -> Result<usize> {
    while !range.is_empty() {
        let middle = range.start + range.len() / 2;
        if is_before(middle)? { range.start = middle + 1 } else { range.end = middle }
    }
    Ok(range.start)
}
