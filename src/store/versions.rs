//! Earlier versions of a cache.
//!
//! A *difference* is a hidden cache of one segment, which has a value or a deletion for each key in which two versions
//! differ. It shares no file with either, so its size stays that of the change however the cache is merged later.

use std::ops::Bound;
use std::sync::Arc;

use super::keys::Key;
use super::segment::PieceBuffers;
use super::{ALL_KEYS, CacheId, Layers, Store, range_between};
use crate::error::Result;

/// A cache as it was last published.
pub(crate) struct Published {
    pub revision: u64,
    pub definition: Vec<u8>,
    segments: Vec<super::segment::SegmentId>,
}

impl Store {
    /// A number that changes with the cache's content, but not with a merge. It leaves out what is still in the overlay.
    pub(crate) fn revision(&self, cache: CacheId) -> u64 {
        self.caches[cache.index].listing.revision
    }

    /// Says that a cache holds again what it held at that revision. Its overlay must be empty.
    pub(crate) fn set_revision(&mut self, cache: CacheId, revision: u64) {
        assert!(self.caches[cache.index].overlay.is_empty(), "a flush would change the revision again");
        self.caches[cache.index].listing.revision = revision;
    }

    pub(crate) fn published(&self, name: &str) -> Option<Published> {
        let listing = self.manifest.published.caches.iter().find(|listing| listing.name == name)?.clone();
        Some(Published { revision: listing.revision, definition: listing.definition, segments: listing.segments })
    }

    /// The content of a published cache, or else no content.
    pub(crate) fn layers_of(&self, published: Option<&Published>) -> Result<Arc<Layers>> {
        self.directory.open_layers(published.map_or(&[], |published| &published.segments), self.seed())
    }

    /// Makes `name` the difference that turns `from` into `to`.
    pub(crate) fn save_difference(
        &mut self,
        name: &str,
        definition: Vec<u8>,
        from: &Layers,
        to: &Layers,
    ) -> Result<()> {
        let go_on = &self.go_on_committing();
        let writer = self.own_segment_writer(from.records().abs_diff(to.records()))?;
        let cuts = to.diff_cuts(from, writer.piece_bytes() / 2, go_on)?;
        writer.workers(go_on).for_each(0..cuts.len() + 1, |ticket, piece: usize, buffers: &mut PieceBuffers| {
            let mut out = writer.piece(ticket, buffers);
            to.diff(from, range_between(&cuts, piece, ALL_KEYS), |key, _, value| {
                go_on().and_then(|()| out.add(key, value))
            })?;
            out.finish().map(drop)
        })?;
        self.replace(name, definition, writer.finish(&[], go_on)?);
        Ok(())
    }

    /// Writes what a difference holds into a cache. It commits nothing.
    pub(crate) fn apply_difference(&mut self, cache: CacheId, difference: CacheId) -> Result<()> {
        let difference = Arc::clone(self.layers(difference)?);
        let mut entries = difference.cursor(Bound::Unbounded, Bound::Unbounded, false)?;
        while let Some((key, value)) = entries.next_entry()? {
            self.write(cache, Key::new(key, self.seed()), value)?;
            self.spill_if_full()?;
        }
        Ok(())
    }

    pub(crate) fn spill_if_full(&mut self) -> Result<()> {
        if self.overlays_are_full() { self.spill() } else { Ok(()) }
    }
}

impl Layers {
    /// The size of the files that `earlier` does not share.
    pub fn bytes_since(&self, earlier: &Self) -> u64 {
        let is_shared = |id| earlier.segments.iter().any(|segment| segment.id == id);
        self.segments.iter().filter(|segment| !is_shared(segment.id)).map(|segment| segment.id.len).sum()
    }
}
