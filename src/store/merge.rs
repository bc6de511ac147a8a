//! Merges the segments of a cache, whole or in steps.
//!
//! A step merges one range of keys into a *part*, which lies just below the merge's inputs. The inputs above it still
//! give the same values for those keys, so the cache reads the same between any two steps, and nothing but its list of
//! segments says how far the merge has come.

use std::ops::{Bound, Range};
use std::sync::Arc;

use super::Store;
use super::commit::Target;
use super::cursor::Cursor;
use super::cuts::{Cuts, range_between};
use super::layers::open_layers;
use super::level::levels;
use super::merge_policy::{Leeway, Level, MERGED_PER_FLUSHED, next_step};
use super::segment::Segment;
use crate::error::{Error, ErrorKind, Result, StorageFault};

pub(super) type FailureHandler = Box<dyn Fn(&Error) + Send + Sync>;

/// A smaller merge takes less time than the syncs of its commit, and is never done in steps.
const LEAST_STEP: usize = 4 << 20;

/// A step of a merge, by the places of its segments among those of the cache.
pub(super) struct SegmentStep {
    /// The parts that earlier steps have written. They end where the inputs start.
    pub parts: Range<usize>,
    pub inputs: Range<usize>,
    /// About how many bytes of the inputs it reads.
    pub limit: u64,
}

impl Store {
    /// Sets what is called when a commit cannot merge the files of a cache. The commit then goes on, since the cache
    /// is as good without the merge, only larger and slower.
    ///
    /// Without a handler, a merge that finds damage fails the commit. Any other failure, such as a full disk, is then
    /// only a `tracing` event, and a later commit tries the merge again.
    pub fn on_merge_failure(&mut self, handler: impl Fn(&Error) + Send + Sync + 'static) {
        self.on_merge_failure = Some(Box::new(handler));
    }

    /// Merges in proportion to what was flushed of a cache.
    pub(super) fn merge_if_due(&mut self, index: usize, target: Target) -> Result<()> {
        let allowed = self.caches[index].flushed.saturating_mul(MERGED_PER_FLUSHED);
        let mut merged = 0;
        // What is left at the end would make a part that is needlessly small.
        while merged < allowed / 2
            && let Some(step) = self.due_step(index, target, allowed - merged)?
        {
            match self.merge(index, &step) {
                Ok(bytes) => (merged, self.caches[index].merge_failed) = (merged + bytes.max(1), false),
                Err(error) if error.kind() == ErrorKind::Interrupted => break,
                Err(error) => {
                    if !self.report_failure(index, error)? {
                        break;
                    }
                    // Damage does not go away. The newer segments still merge with each other, or they would pile up.
                    self.caches[index].unmergeable = step.inputs.start + 1;
                }
            }
        }
        let cache = &mut self.caches[index];
        cache.flushed = match target {
            Target::Working => cache.flushed.saturating_sub(merged / MERGED_PER_FLUSHED),
            Target::Published => 0,
        };
        Ok(())
    }

    fn due_step(&self, index: usize, target: Target, bytes: u64) -> Result<Option<SegmentStep>> {
        let segments = &self.layers(self.id_at(index))?.segments;
        let places = levels(segments);
        let level = |place: &Range<usize>| {
            let sizes = segments[place.clone()].iter().map(|segment| segment.id.len);
            let number = segments[place.start].level();
            Level { number, bytes: sizes.clone().sum(), largest_part: sizes.max().unwrap_or(0) }
        };
        let skipped =
            self.caches[index].unmergeable.max(if target == Target::Working { self.spared(index) } else { 0 });
        let leeway = Leeway {
            skipped: places.partition_point(|place| place.start < skipped),
            bytes,
            least_step: LEAST_STEP.min(self.memory / 8) as u64,
            may_begin_early: target == Target::Published,
        };
        Ok(next_step(&Vec::from_iter(places.iter().map(level)), leeway).map(|step| {
            let inputs = places[step.inputs.start].start..places[step.inputs.end - 1].end;
            let parts = places[step.inputs.start - usize::from(step.continues)].start..inputs.start;
            SegmentStep { parts, inputs, limit: step.limit }
        }))
    }

    /// How many of a cache's oldest segments wait for the next publish to be merged. The published version keeps
    /// their files until then anyway, and a diff against it need not read the segments that it shares.
    fn spared(&self, index: usize) -> usize {
        let listing = &self.caches[index].listing;
        let published = self.manifest.published.caches.iter().filter(|published| published.name == listing.name);
        let shared =
            published.flat_map(|cache| &cache.segments).zip(&listing.segments).take_while(|(a, b)| a == b).count();
        let (older, newer) = listing.segments.split_at(shared);
        let [older, newer] = [older, newer].map(|segments| segments.iter().map(|segment| segment.len).sum::<u64>());
        if newer < older { shared } else { 0 }
    }

    /// Returns whether the merge failed on damage, unless that fails the commit.
    fn report_failure(&mut self, index: usize, error: Error) -> Result<bool> {
        let cache = &mut self.caches[index];
        let error = error.at(format_args!("cannot merge the files of cache `{}`", cache.listing.name));
        let is_damaged = error.storage_fault() == Some(StorageFault::Damaged);
        let is_news = !std::mem::replace(&mut cache.merge_failed, true) || is_damaged && cache.unmergeable == 0;
        tracing::warn!(store = %self.directory.path.display(), error = error.message(), "a merge failed");
        match &self.on_merge_failure {
            Some(handler) if is_news => handler(&error),
            None if is_damaged => return Err(error),
            _ => {}
        }
        Ok(is_damaged)
    }

    /// Does one step, and returns how many bytes it has read. If it fails, the cache is as it was.
    pub(super) fn merge(&mut self, index: usize, step: &SegmentStep) -> Result<u64> {
        let interrupt = self.interrupt.clone();
        let go_on = &|| interrupt.check();
        go_on()?;
        let mut segments = self.layers(self.id_at(index))?.segments.clone();
        let (parts, inputs) = (&segments[step.parts.clone()], &segments[step.inputs.clone()]);
        let lower = parts.last().map_or(Bound::Unbounded, |part| Bound::Excluded(part.last_key()));

        // A step has about its share of the records, but those in its range of keys may be smaller than the others.
        let (records, bytes) = inputs.iter().fold((0, 1), |sum, input| (sum.0 + input.records(), sum.1 + input.id.len));
        let writer = self.own_segment_writer(records / (bytes / step.limit.max(1) / 2).max(1))?;
        let cuts = Cuts::find(inputs.iter(), lower, writer.piece_bytes() as u64 / 2, step.limit, go_on)?;
        writer.workers(go_on).for_each(0..cuts.inner.len() + 1, |ticket, piece: usize, buffers| {
            let step_range = (lower, cuts.end.map_or(Bound::Unbounded, Bound::Included));
            let (from, to) = range_between(&cuts.inner, piece, step_range);
            let (mut cursor, mut out) =
                (Cursor::new(open_layers(inputs, from, to), false)?, writer.piece(ticket, buffers));
            while let Some((key, value)) = cursor.next_entry()? {
                // A deletion with nothing below it is dropped, unless it is the key after which the next step starts.
                if value.is_some() || step.parts.start > 0 || cuts.end == Some(key) {
                    out.add(key, value)?;
                }
            }
            out.finish().map(drop)
        })?;
        let level = parts.first().map(|part| part.level()).or(cuts.end.map(|_| writer.number()));
        let segment = match level {
            Some(level) => writer.finish_part(level, go_on)?,
            None => writer.finish(&[], go_on)?,
        };

        let (store, cache, bytes) = (self.directory.path.display(), &*self.caches[index].listing.name, segment.id.len);
        tracing::debug!(%store, cache, segments = inputs.len(), bytes, is_done = cuts.end.is_none(), "merged segments");
        // Only the oldest inputs can go early, since without a newer one an older value would show.
        let is_passed = |input: &&Arc<Segment>| cuts.end.is_none_or(|end| input.is_part() && input.last_key() <= end);
        let (passed, read) = (inputs.iter().take_while(is_passed).count(), cuts.bytes);
        let is_needed = parts.is_empty() || segment.records() > 0;
        segments.splice(step.inputs.start..step.inputs.start + passed, is_needed.then(|| Arc::new(segment)));
        let seed = self.seed();
        self.caches[index].set_segments(segments, seed);
        Ok(read)
    }
}
