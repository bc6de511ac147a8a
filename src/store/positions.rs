//! Numbers for the records of a cache that take no search to find.
//!
//! A record's *position* is where its value starts in the cache's files, if those are cut off after their last records
//! and laid end to end, oldest first. It holds only for one list of segments.

use std::ops::Range;

use super::layers::Layers;
use super::segment::{Segment, SegmentCursor};
use crate::error::Result;
use crate::platform::Advice;

/// Tells the position of a value that a probe has found.
#[derive(Default)]
pub(crate) struct Positions {
    /// Where each file is mapped, in ascending order, and the position of its first byte.
    files: Vec<(Range<usize>, u64)>,
}

impl Positions {
    /// `None` if the value is a copy, or comes from a segment that has no positions.
    #[inline]
    pub fn of(&self, value: &[u8]) -> Option<u64> {
        let address = value.as_ptr().addr();
        let (mapped, start) = self.files.get(self.files.partition_point(|(mapped, _)| mapped.end <= address))?;
        Some(start + address.checked_sub(mapped.start)? as u64)
    }
}

/// A record's position, its key and its value.
type Placed<'a> = (u64, &'a [u8], &'a [u8]);

/// The records of one segment, in key order. A newer segment may hide any of them.
pub(crate) struct PlacedRecords<'a> {
    cursor: SegmentCursor<'a>,
    /// What turns the address of a value in memory into its position.
    shift: u64,
}

impl<'a> PlacedRecords<'a> {
    /// The next record that is no deletion.
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Placed<'a>>> {
        while let Some((key, value)) = self.cursor.next()? {
            if let Some(value) = value {
                return Ok(Some((self.shift.wrapping_add(value.as_ptr().addr() as u64), key, value)));
            }
        }
        Ok(None)
    }
}

impl Layers {
    /// Each segment, with the position of its first byte.
    fn placed_segments(&self) -> impl Iterator<Item = (&Segment, u64)> {
        self.segments
            .iter()
            .scan(0, |end, segment| Some((&**segment, std::mem::replace(end, *end + segment.records_end()))))
    }

    /// All its positions are below this one.
    pub fn positions_end(&self) -> u64 {
        self.segments.iter().map(|segment| segment.records_end()).sum()
    }

    /// The positions that the values of `later` have in this cache, as far as the two share their segments.
    pub fn positions_for(&self, later: &Self) -> Positions {
        let shared = self.placed_segments().filter_map(|(own, start)| {
            later.segments.iter().find(|segment| segment.id == own.id).map(|segment| (segment.mapped(), start))
        });
        let mut files = Vec::from_iter(shared);
        files.sort_unstable_by_key(|(mapped, _)| mapped.start);
        Positions { files }
    }

    /// The records whose positions lie in a range, and a few on either side of it.
    pub fn records_around(&self, range: Range<u64>) -> impl Iterator<Item = Result<PlacedRecords<'_>>> {
        let Range { start: first, end } = range;
        let overlaps = move |(segment, start): &(&Segment, u64)| *start < end && first < start + segment.records_end();
        self.placed_segments().filter(overlaps).map(move |(segment, start)| {
            segment.advise(Advice::Sequential);
            let cursor = SegmentCursor::around(segment, first.saturating_sub(start)..end - start)?;
            Ok(PlacedRecords { cursor, shift: start.wrapping_sub(segment.mapped().start as u64) })
        })
    }
}
