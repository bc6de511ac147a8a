//! Makes changes durable: in the log while that is cheap, else as segments under a new manifest.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::Store;
use super::log::{LogWriter, OpenFrame};
use super::manifest::{LOG, Manifest, Version};
use super::merge::SegmentStep;
use super::overlay::CAPACITY;
use super::working::WorkingCache;
use crate::error::{Error, Result};

/// A commit that another thread can finish while the writer goes on. The next one must wait for it.
#[must_use]
pub(crate) struct PendingCommit {
    frame: OpenFrame,
    write_unconfirmed: Arc<AtomicBool>,
}

impl PendingCommit {
    pub fn finish(self) -> Result<()> {
        self.frame.close()?;
        self.write_unconfirmed.store(false, SeqCst);
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Working,
    Published,
}

impl Store {
    /// Makes all changes durable, together with `bookmark`: after a crash, the store has both or neither.
    ///
    /// After a failure the store refuses to write until it is opened again.
    pub fn commit(&mut self, bookmark: &[u8]) -> Result<()> {
        if self.can_log() { self.begin_commit(bookmark)?.finish() } else { self.flush(bookmark) }
    }

    /// Commits, and makes this the version that snapshots see and that [`Store::abandon`] returns to.
    pub fn publish(&mut self, bookmark: &[u8]) -> Result<()> {
        self.guarded(|store| store.install(bookmark, Target::Published))
    }

    /// Puts every cache, and the bookmark, back as they were last published. It needs no free space, and works
    /// even if what it drops is damaged.
    pub fn abandon(&mut self) -> Result<()> {
        self.damage = None;
        self.guarded(|store| {
            store.caches.iter_mut().for_each(WorkingCache::remove);
            for listing in store.manifest.published.caches.clone() {
                let index = store.place_of(&listing.name);
                store.caches[index] = WorkingCache::new(listing);
            }
            store.bookmark = store.manifest.published.bookmark.clone();
            store.log = None;
            let manifest = Manifest { working: None, next_file: store.next_file, ..store.manifest.clone() };
            if store.manifest.working.is_some() {
                match store.directory.prepare_manifest(&manifest) {
                    Err(error) if error.is_disk_full() => {
                        // Only here do files go before the manifest that drops them. A crash in between leaves the
                        // working version damaged, and the published one whole, so another call finishes the work.
                        store.directory.remove_unused(&manifest);
                        store.directory.prepare_manifest(&manifest)?;
                    }
                    other => other?,
                }
                store.directory.install_manifest()?;
            }
            store.directory.remove_unused(&manifest);
            store.manifest = manifest;
            tracing::info!(store = %store.directory.path.display(), "abandoned the unpublished changes");
            Ok(())
        })
    }

    /// Merges each cache into one segment, which frees the space of old values. All changes must be published.
    pub fn compact(&mut self) -> Result<()> {
        if self.manifest.working.is_some()
            || self.is_restructured()
            || self.caches.iter().any(|cache| !cache.overlay.is_empty())
        {
            return Err(
                Error::job("the store has changes that are not published").with_hint("publish or abandon them first")
            );
        }
        for index in 0..self.caches.len() {
            let segments = self.caches[index].listing.segments.len();
            if segments > 1 {
                self.merge(index, &SegmentStep { parts: 0..0, inputs: 0..segments, limit: u64::MAX })?;
                self.publish(&self.bookmark.clone())?;
            }
        }
        Ok(())
    }

    pub(crate) fn overlay_memory(&self) -> usize {
        self.caches.iter().map(|cache| cache.overlay.memory()).sum()
    }

    /// Whether the overlays, or the log that a recovery would replay, have outgrown their share of the budget.
    pub(crate) fn needs_flush(&self) -> bool {
        let logged = self.log.as_ref().map_or(0, |log| log.len as usize);
        self.overlays_are_full() || logged > self.overlay_budget()
    }

    pub(super) fn overlays_are_full(&self) -> bool {
        self.overlay_memory() > self.overlay_budget()
    }

    /// The rest of the budget is for writing the segments.
    fn overlay_budget(&self) -> usize {
        (self.memory / 3 * 2).min(CAPACITY / 2)
    }

    /// Whether [`Store::begin_commit`] will do, or else [`Store::flush`] is needed.
    pub(crate) fn can_log(&self) -> bool {
        self.log.is_some() && !self.needs_flush() && !self.is_restructured()
    }

    pub(super) fn listings(&self) -> impl Iterator<Item = &super::manifest::Listing> {
        self.caches.iter().filter(|cache| !cache.removed).map(|cache| &cache.listing)
    }

    /// Whether caches were made, replaced or removed since the manifest was written.
    fn is_restructured(&self) -> bool {
        let listed = &self.manifest.latest().caches;
        self.listings().count() != listed.len() || !self.listings().all(|listing| listed.contains(listing))
    }

    pub(crate) fn begin_commit(&mut self, bookmark: &[u8]) -> Result<PendingCommit> {
        self.start_writing()?;
        let log = self.log.as_mut().ok_or_else(|| Error::storage("the store has no log to commit to"))?;
        let changes =
            self.caches.iter().map(|cache| (&*cache.listing.name, &cache.overlay.records[cache.overlay.logged..]));
        let frame = log.append(bookmark, &changes.filter(|(_, records)| !records.is_empty()).collect::<Vec<_>>())?;
        self.caches.iter_mut().for_each(|cache| cache.overlay.logged = cache.overlay.records.len());
        bookmark.clone_into(&mut self.bookmark);
        tracing::debug!(store = %self.directory.path.display(), log_bytes = log.len, "appended a commit to the log");
        Ok(PendingCommit { frame, write_unconfirmed: Arc::clone(&self.write_unconfirmed) })
    }

    /// Commits by turning the overlays into segments.
    pub(crate) fn flush(&mut self, bookmark: &[u8]) -> Result<()> {
        self.guarded(|store| store.install(bookmark, Target::Working))
    }

    /// Frees the memory of the overlays by turning them into segments, and commits nothing. The next commit is a flush.
    pub(crate) fn spill(&mut self) -> Result<()> {
        self.forget_savepoints();
        self.flush_overlays()
    }

    /// The store counts as failed from here until the write is known to have worked: after a failed sync, nobody
    /// knows what the disk has, and a second one may succeed without writing anything.
    fn start_writing(&mut self) -> Result<()> {
        self.check_undamaged()?;
        if self.write_unconfirmed.swap(true, SeqCst) {
            let message = format!("an earlier write to the store {} failed", self.directory.path.display());
            return Err(Error::storage(message).with_hint("open it again; nothing that was committed is lost"));
        }
        self.forget_savepoints();
        Ok(())
    }

    fn guarded(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.start_writing()?;
        write(self)?;
        self.write_unconfirmed.store(false, SeqCst);
        Ok(())
    }

    fn install(&mut self, bookmark: &[u8], target: Target) -> Result<()> {
        self.flush_overlays()?;
        (0..self.caches.len()).try_for_each(|index| self.merge_if_due(index, target))?;
        let version = Version { bookmark: bookmark.to_vec(), caches: self.listings().cloned().collect() };
        let mut manifest = Manifest { working: None, ..self.manifest.clone() };
        self.log = None;
        if target == Target::Published {
            manifest.published = version;
        } else {
            let number = self.new_file_number();
            self.log =
                Some(LogWriter::create(&self.directory.disk, &self.directory.file(number, LOG), self.seed(), number)?);
            manifest.working = Some((version, number));
        }
        if std::mem::replace(&mut manifest.next_file, self.next_file) != self.next_file {
            // The names of new files must be on disk before a manifest that has them.
            self.directory.disk.sync_directory(&self.directory.path)?;
        }
        self.directory.prepare_manifest(&manifest)?;
        self.directory.install_manifest()?;
        self.directory.remove_unused(&manifest);
        (self.manifest, self.bookmark) = (manifest, bookmark.to_vec());
        match target {
            Target::Working => tracing::debug!(store = %self.directory.path.display(), "committed to segments"),
            Target::Published => tracing::info!(store = %self.directory.path.display(), "published"),
        }
        Ok(())
    }
}
