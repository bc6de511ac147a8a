//! The segments of one cache, read as one. They never change, so any thread may hold and read them.

use std::ops::{Bound, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::cursor::{Cursor, Layer};
use super::cuts::{Cuts, KeyRange};
use super::keys::{Key, Keys, Seed};
use super::level::{levels, part_for, parts_within};
use super::segment::{Segment, SegmentCursor};
use crate::disk::GoOn;
use crate::disk::record::Entry;
use crate::error::Result;
use crate::platform::Advice;

/// So many keys of a diff are looked up together, and their records are then still in the processor's cache.
const KEYS_AT_ONCE: usize = 256;

pub(crate) struct Layers {
    seed: Seed,
    /// Oldest first.
    pub(super) segments: Vec<Arc<Segment>>,
    levels: Vec<Range<usize>>,
    on_disk: AtomicBool,
}

impl Layers {
    pub(super) fn new(seed: Seed, segments: Vec<Arc<Segment>>) -> Self {
        Self { seed, levels: levels(&segments), segments, on_disk: AtomicBool::new(false) }
    }

    pub fn seed(&self) -> Seed {
        self.seed
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.id.len).sum()
    }

    /// The mean size of a record, with its share of the indexes.
    pub fn mean_record(&self) -> usize {
        (self.bytes() / self.records().max(1)) as usize
    }

    /// How many records its segments have, old values and deletions included.
    pub fn records(&self) -> u64 {
        self.segments.iter().map(|segment| segment.records()).sum()
    }

    /// Rises whenever the cache's segments change.
    pub fn age(&self) -> u64 {
        self.segments.iter().map(|segment| segment.id.number).max().unwrap_or(0)
    }

    /// The segment of a cache that was built whole and never changed.
    pub fn only_segment(&self) -> Option<&Segment> {
        if let [segment] = &self.segments[..] { Some(segment) } else { None }
    }

    /// Says that its files do not fit in memory. Reading ahead of a probe would then only push useful pages out.
    pub fn expect_random_reads(&self) {
        self.on_disk.store(true, Relaxed);
        for segment in &self.segments {
            segment.advise(Advice::Random);
            segment.advise(Advice::Sparse);
        }
    }

    /// Says that probes will touch nearly every page. What is not in memory is then read, and mapped, in large pieces.
    pub fn expect_many_probes(&self) {
        self.segments.iter().for_each(|segment| segment.advise(Advice::Dense));
    }

    #[inline]
    pub fn get(&self, key: Key<'_>) -> Result<Option<&[u8]>> {
        for level in self.newest_levels_first() {
            if let Some(value) = level[part_for(level, key.bytes)].get(key)? {
                return Ok(value);
            }
        }
        Ok(None)
    }

    pub fn get_many(&self, keys: &Keys) -> Result<Vec<Option<&[u8]>>> {
        let mut found = vec![None; keys.len()];
        self.get_some(keys, (0..keys.len() as u32).collect(), &mut found)?;
        Ok(found)
    }

    /// Answers the keys whose numbers are in `open`. `found` must have `None` for them.
    pub fn get_some<'a>(&'a self, keys: &Keys, open: Vec<u32>, found: &mut [Option<&'a [u8]>]) -> Result<()> {
        self.get_each(keys, open, &mut |nth, value| found[nth] = Some(value))
    }

    /// Gives `found` the number and the value of each key in `open` that has one, in no order.
    pub fn get_each<'a>(&'a self, keys: &Keys, open: Vec<u32>, found: &mut impl FnMut(usize, &'a [u8])) -> Result<()> {
        self.get_in_levels(&self.levels, keys, open, found)
    }

    fn get_in_levels<'a>(
        &'a self,
        levels: &[Range<usize>],
        keys: &Keys,
        mut open: Vec<u32>,
        found: &mut impl FnMut(usize, &'a [u8]),
    ) -> Result<()> {
        let mut ask = |segment: &'a Segment, open: &mut Vec<u32>| {
            match self.on_disk.load(Relaxed) {
                true => segment.read_ahead_for(keys, open)?,
                false => segment.check_ahead_for(open.len()),
            }
            segment.get_many(keys, open, found)
        };
        for level in levels.iter().rev().map(|level| &self.segments[level.clone()]) {
            if let [segment] = level {
                ask(segment, &mut open)?;
                continue;
            }
            let mut by_part = vec![Vec::new(); level.len()];
            open.drain(..).for_each(|number| by_part[part_for(level, keys.bytes(number as usize))].push(number));
            for (part, mut numbers) in level.iter().zip(by_part) {
                ask(part, &mut numbers)?;
                open.append(&mut numbers);
            }
        }
        Ok(())
    }

    fn newest_levels_first(&self) -> impl Iterator<Item = &[Arc<Segment>]> {
        self.levels.iter().rev().map(|level| &self.segments[level.clone()])
    }

    pub fn cursor(&self, lower: Bound<&[u8]>, upper: Bound<&[u8]>, backward: bool) -> Result<Cursor<'_>> {
        Cursor::new(open_layers(&self.segments, lower, upper), backward)
    }

    /// For keys that come in ascending order.
    pub fn sweep(&self) -> Result<Sweeper<'_>> {
        self.segments.iter().for_each(|segment| segment.advise(Advice::Sequential));
        // Threads that sweep side by side defeat the system's own reading ahead. Large pieces of every small level would
        // take too much of the memory that is left.
        let is_large = |level: &&[Arc<Segment>]| 4 * level.iter().map(|it| it.id.len).sum::<u64>() >= self.bytes();
        self.newest_levels_first().filter(is_large).flatten().for_each(|segment| segment.advise(Advice::Dense));
        let levels = self.newest_levels_first().map(|level| {
            let cursors = level.iter().map(|segment| SegmentCursor::new(segment, Bound::Unbounded, Bound::Unbounded));
            Ok((level, cursors.collect::<Result<_>>()?))
        });
        Ok(Sweeper(levels.collect::<Result<_>>()?))
    }

    /// How many of their oldest segments two versions share.
    fn shared_with(&self, earlier: &Self) -> usize {
        self.segments.iter().zip(&earlier.segments).take_while(|(a, b)| a.id == b.id).count()
    }

    /// Keys that cut a [diff](Layers::diff) into ranges, in each of which it scans about `bytes`.
    pub fn diff_cuts<'a>(&'a self, earlier: &'a Self, bytes: usize, go_on: GoOn<'_>) -> Result<Vec<&'a [u8]>> {
        let shared = self.shared_with(earlier);
        let scanned = earlier.segments[shared..].iter().chain(&self.segments[shared..]);
        Cuts::find(scanned, Bound::Unbounded, bytes as u64, u64::MAX, go_on).map(|cuts| cuts.inner)
    }

    /// Gives `each`, in order, every key in a range whose value in `self` is not the one in `earlier`: the key, the
    /// earlier value and this one. Segments that the two share are not scanned.
    pub fn diff<'a>(
        &'a self,
        earlier: &'a Self,
        range: KeyRange<'_>,
        mut each: impl FnMut(&'a [u8], Option<&'a [u8]>, Option<&'a [u8]>) -> Result<()>,
    ) -> Result<()> {
        let shared = self.shared_with(earlier);
        let (mut old, mut new) = (scan(&earlier.segments[shared..], range)?, scan(&self.segments[shared..], range)?);
        let shared_levels = levels(&self.segments[..shared]);
        let (mut old_head, mut new_head) = (old.next_entry()?, new.next_entry()?);
        // A key that only one side has is looked up in the shared segments, together with the next such keys.
        let mut batch = Vec::new();
        loop {
            while batch.len() < KEYS_AT_ONCE
                && let Some(key) = old_head.into_iter().chain(new_head).map(|(key, _)| key).min()
            {
                batch.push((key, take(key, &mut old_head, &mut old)?, take(key, &mut new_head, &mut new)?));
            }
            if batch.is_empty() {
                return Ok(());
            }
            let mut found = vec![None; batch.len()];
            if shared > 0 {
                let keys = Keys::new(batch.len(), self.seed, |nth, out| out.extend_from_slice(batch[nth].0));
                let open = (0..).zip(&batch).filter(|(_, (_, old, new))| old.is_none() || new.is_none());
                self.get_in_levels(&shared_levels, &keys, open.map(|(nth, _)| nth).collect(), &mut |nth, value| {
                    found[nth] = Some(value)
                })?;
            }
            for ((key, before, after), below) in batch.drain(..).zip(found) {
                let (before, after) = (before.unwrap_or(below), after.unwrap_or(below));
                if before != after {
                    each(key, before, after)?;
                }
            }
        }
    }
}

/// The value in `head` if it is for this key, and then the cursor moves on.
fn take<'a>(key: &[u8], head: &mut Option<Entry<'a>>, cursor: &mut Cursor<'a>) -> Result<Option<Option<&'a [u8]>>> {
    let Some((_, value)) = head.filter(|(stored, _)| *stored == key) else { return Ok(None) };
    *head = cursor.next_entry()?;
    Ok(Some(value))
}

pub(super) fn open_layers<'a>(
    segments: &'a [Arc<Segment>],
    lower: Bound<&[u8]>,
    upper: Bound<&[u8]>,
) -> impl Iterator<Item = Result<Layer<'a>>> {
    levels(segments).into_iter().rev().map(move |level| {
        let parts = parts_within(&segments[level], lower, upper).iter();
        parts.map(|part| SegmentCursor::new(part, lower, upper)).collect::<Result<_>>().map(Layer::Level)
    })
}

/// A cursor for reading all that some segments hold in a range.
fn scan<'a>(segments: &'a [Arc<Segment>], (lower, upper): KeyRange<'_>) -> Result<Cursor<'a>> {
    segments.iter().for_each(|segment| segment.advise(Advice::Normal));
    Cursor::new(open_layers(segments, lower, upper), false)
}

/// Answers keys in ascending order, and so reads each file front to back.
pub(crate) struct Sweeper<'a>(Vec<(&'a [Arc<Segment>], Vec<SegmentCursor<'a>>)>);

impl<'a> Sweeper<'a> {
    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Result<Option<&'a [u8]>> {
        for (level, cursors) in &mut self.0 {
            if let Some(value) = cursors[part_for(level, key)].skip_to(key)? {
                return Ok(value);
            }
        }
        Ok(None)
    }
}
