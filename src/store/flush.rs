//! Makes segments of an overlay, and of a bulk load.

use std::sync::Arc;
use std::time::Duration;

use super::manifest::{Listing, SEGMENT};
use super::overlay::Overlay;
use super::segment::{Allowance, Segment, SegmentWriter};
use super::working::WorkingCache;
use super::{CacheId, Store, check_size};
use crate::disk::sort::{Gathered, Sorter, Unsorted, sort_in_pieces};
use crate::disk::{GoOn, Workers, record};
use crate::error::{Error, Result, excerpt};

/// An interrupted run still makes a last checkpoint, or finishes. Work towards that is given up only after this long.
const COMMIT_GRACE: Duration = Duration::from_millis(400);

impl Store {
    /// Makes `rows`, which may come in any order and outgrow memory, the whole content of a cache.
    ///
    /// Like any change it needs a commit, but no savepoint undoes it. A key that comes twice is an error.
    pub fn load<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &mut self,
        name: &str,
        rows: impl IntoIterator<Item = (K, V)>,
    ) -> Result<CacheId> {
        let (memory, threads, go_on) = (self.free_memory(), self.threads, &|| Ok(()));
        let mut sorter = Sorter::new(&self.scratch(), memory / 5 * 3);
        for (key, value) in rows {
            check_size(key.as_ref(), value.as_ref())?;
            sorter.push(key.as_ref(), value.as_ref())?;
        }
        let rows = Gathered::new(vec![sorter], memory / 4, Workers { threads, go_on })?;
        let writer = self.segment_writer(Allowance {
            memory: memory.saturating_sub(rows.memory()),
            threads,
            extra_per_thread: rows.memory_per_thread(),
            keys: rows.records(),
        })?;
        rows.for_each_piece(writer.piece_bytes(), writer.workers(go_on), |ticket, piece, buffers| {
            let mut out = writer.piece(ticket, buffers);
            for (nth, (key, value)) in piece.entries().enumerate() {
                if piece.get(nth + 1).is_some_and(|(next, _)| record::same(next, key)) {
                    let key = excerpt(key);
                    return Err(Error::data(format!("the rows for cache `{name}` have the key `{key}` twice")));
                }
                out.add(key, value)?;
            }
            out.finish().map(drop)
        })?;
        Ok(self.replace(name, Vec::new(), writer.finish(&[], go_on)?))
    }

    pub(super) fn new_file_number(&mut self) -> u64 {
        self.next_file = self.next_file.saturating_add(1);
        self.next_file - 1
    }

    /// What the overlays leave of the budget. Changes that are not committed can outgrow it, so this has a floor.
    fn free_memory(&self) -> usize {
        self.memory.saturating_sub(self.overlay_memory()).max(self.memory / 4)
    }

    /// Its segment must be given to [`Store::replace`] before the next commit.
    pub(crate) fn segment_writer(&mut self, allowance: Allowance) -> Result<SegmentWriter> {
        let number = self.new_file_number();
        let path = self.directory.file(number, SEGMENT);
        SegmentWriter::new(&self.directory.disk, &self.scratch(), path, number, self.seed(), allowance)
    }

    /// A writer for a flush or a merge, which has the store's own memory and threads.
    pub(super) fn own_segment_writer(&mut self, keys: u64) -> Result<SegmentWriter> {
        self.segment_writer(Allowance { memory: self.free_memory(), threads: self.threads, extra_per_thread: 0, keys })
    }

    /// Makes a segment the whole content of a cache.
    pub(crate) fn replace(&mut self, name: &str, definition: Vec<u8>, segment: Segment) -> CacheId {
        self.forget_savepoints();
        tracing::info!(store = %self.directory.path.display(), cache = name, bytes = segment.id.len, "built a cache");
        let (index, seed) = (self.place_of(name), self.seed());
        self.caches[index] = WorkingCache::new(Listing {
            name: name.to_owned(),
            definition,
            segments: Vec::new(),
            revision: segment.id.number,
        });
        self.caches[index].set_segments(vec![Arc::new(segment)], seed);
        self.id_at(index)
    }

    /// Turns the overlays into segments if they take more than `bytes`. That commits nothing, but ends every savepoint.
    pub(crate) fn spill_if_above(&mut self, bytes: usize) -> Result<()> {
        if self.overlay_memory() > bytes { self.spill() } else { Ok(()) }
    }

    /// A check for work without which the rows that are done would be lost. It fails some time after an interrupt.
    pub(crate) fn go_on_committing(&self) -> impl Fn() -> Result<()> + Send + Sync + use<> {
        self.interrupt.clone().with_grace(COMMIT_GRACE)
    }

    /// Turns every overlay that has changes into a segment.
    pub(super) fn flush_overlays(&mut self) -> Result<()> {
        let go_on = self.go_on_committing();
        for index in 0..self.caches.len() {
            if !self.caches[index].overlay.is_empty() {
                self.flush_overlay(index, &go_on)?;
            }
        }
        Ok(())
    }

    fn flush_overlay(&mut self, index: usize, go_on: GoOn<'_>) -> Result<()> {
        let mut segments = self.layers(self.id_at(index))?.segments.clone();
        let mut addresses = self.caches[index].overlay.addresses();
        let writer = self.own_segment_writer(addresses.len() as u64)?;
        let (seed, cache) = (self.seed(), &mut self.caches[index]);
        let unsorted = Unsorted { records: &cache.overlay.records, addresses: &mut addresses };
        sort_in_pieces(vec![unsorted], writer.piece_bytes(), writer.workers(go_on), |ticket, piece, buffers| {
            let mut out = writer.piece(ticket, buffers);
            // A deletion is kept only if there is an older segment whose value it may hide.
            for (key, value) in piece.entries().filter(|(_, value)| value.is_some() || !segments.is_empty()) {
                out.add(key, value)?;
            }
            out.finish().map(drop)
        })?;
        let segment = writer.finish(&[], go_on)?;
        cache.flushed += segment.id.len;
        cache.listing.revision = segment.id.number;
        segments.push(Arc::new(segment));
        cache.overlay = Overlay::default();
        cache.set_segments(segments, seed);
        Ok(())
    }
}
