//! Cuts the keys of some segments into ranges of about one size, so that threads can share the work on them.

use std::ops::Bound;
use std::sync::Arc;

use super::segment::{Segment, SegmentCursor};
use crate::disk::GoOn;
use crate::error::Result;
use crate::platform::Advice;

pub(crate) type KeyRange<'k> = (Bound<&'k [u8]>, Bound<&'k [u8]>);

pub(crate) const ALL_KEYS: KeyRange<'static> = (Bound::Unbounded, Bound::Unbounded);

/// The `nth` of the ranges into which some keys cut the range `outer`. Each cut is the last key of a range.
pub(crate) fn range_between<'k>(cuts: &'k [impl AsRef<[u8]>], nth: usize, outer: KeyRange<'k>) -> KeyRange<'k> {
    let lower = nth.checked_sub(1).map_or(outer.0, |before| Bound::Excluded(cuts[before].as_ref()));
    (lower, cuts.get(nth).map_or(outer.1, |cut| Bound::Included(cut.as_ref())))
}

pub(super) struct Cuts<'a> {
    /// Each belongs to the piece before it.
    pub inner: Vec<&'a [u8]>,
    /// The last key of the step, unless the step ends the merge. One of the inputs has it.
    pub end: Option<&'a [u8]>,
    /// About how many bytes of the inputs lie in the step.
    pub bytes: u64,
}

impl<'a> Cuts<'a> {
    /// Cuts the keys above `lower` into pieces of about `piece` bytes. They end after about `limit` bytes, as a step of a
    /// merge does.
    pub fn find(
        inputs: impl Iterator<Item = &'a Arc<Segment>> + Clone,
        lower: Bound<&[u8]>,
        piece: u64,
        limit: u64,
        go_on: GoOn<'_>,
    ) -> Result<Self> {
        let total: u64 = inputs.clone().map(|input| input.id.len).sum();
        // The samples may take no more memory than a few pieces.
        let gap = (piece / 4).max(total / (piece / 8));
        // A step goes somewhat past its limit to end the merge, rather than leave a small part for the next.
        let reach = limit.saturating_add(limit / 4);
        // Each sample is a key, with the bytes that its input has between the sample before and this one.
        let (mut samples, mut seen) = (Vec::new(), 0);
        for input in inputs {
            input.advise(Advice::Random);
            let (mut cursor, mut sampled, mut skipped) = (SegmentCursor::new(input, lower, Bound::Unbounded)?, 0, 0);
            while sampled <= reach
                && let Some((key, bytes)) = cursor.skip_bytes(gap)?
            {
                go_on()?;
                samples.push((key, skipped));
                (sampled, skipped, seen) = (sampled + skipped, bytes, seen + bytes);
            }
            input.advise(Advice::Normal);
        }
        samples.sort_unstable();
        let (mut inner, mut passed, mut last_cut) = (Vec::new(), 0, 0);
        for (key, bytes) in samples {
            passed += bytes;
            if passed >= limit && seen > reach {
                return Ok(Self { inner, end: Some(key), bytes: passed });
            }
            if passed - last_cut >= piece {
                inner.push(key);
                last_cut = passed;
            }
        }
        Ok(Self { inner, end: None, bytes: seen })
    }
}
