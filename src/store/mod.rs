//! An embedded, ordered key-value store: built in bulk, probed in batches, and written by one process.
//!
//! A commit makes the changes of all caches durable together with a *bookmark*, the caller's own position. Other
//! processes see nothing until the writer publishes.
//!
//! ```
//! use lkp::store::{Snapshot, Store};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path();
//! let mut store = Store::open(path)?;
//! let stock = store.load("stock", [("bolt", "120"), ("nut", "75")])?;
//! store.put(stock, b"washer", b"40")?;
//! store.commit(b"line 3")?;
//! drop(store);
//!
//! let mut store = Store::open(path)?;
//! assert_eq!(store.bookmark()?, b"line 3");
//! store.publish(b"done")?;
//!
//! let snapshot = Snapshot::open(path)?;
//! assert_eq!(snapshot.get(snapshot.cache("stock")?, b"washer")?, Some(&b"40"[..]));
//! # Ok::<(), lkp::Error>(())
//! ```

mod commit;
mod cursor;
mod cuts;
mod flush;
pub(crate) mod format;
mod keys;
mod layers;
mod level;
mod log;
mod manifest;
mod merge;
mod merge_policy;
#[cfg(any(test, fuzzing))]
pub(crate) mod model;
mod open;
mod overlay;
mod positions;
#[cfg(any(test, fuzzing))]
pub(crate) mod sample;
mod savepoint;
mod scratch_copy;
mod segment;
mod snapshot;
#[cfg(test)]
mod tests;
mod transaction;
mod versions;
mod working;

use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use cursor::{Cursor, Layer};
pub use cursor::{Direction, Range};
pub(crate) use cuts::{ALL_KEYS, KeyRange, range_between};
pub(crate) use keys::{Key, Keys, Seed};
pub(crate) use layers::{Layers, Sweeper};
use log::LogWriter;
use manifest::{Directory, Listing, Manifest};
use merge::FailureHandler;
pub use open::Builder;
use overlay::CAPACITY;
pub(crate) use positions::Positions;
pub use savepoint::Savepoint;
use savepoint::UndoLog;
pub(crate) use segment::{Allowance, PieceBuffers, Section, Segment, SegmentWriter};
pub use snapshot::Snapshot;
pub use transaction::Transaction;
pub(crate) use versions::Published;
use working::WorkingCache;

use crate::disk::sort::Sorter;
use crate::disk::{Disk, File, Interrupt, Scratch};
use crate::error::{Error, Result};

pub(crate) const DEFAULT_MEMORY: usize = 1 << 30;

/// The most bytes that a key and its value may have together.
const RECORD_LIMIT: usize = 256 << 20;

/// Names a cache of the [`Store`] or the [`Snapshot`] that gave it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CacheId {
    /// Random for each store or snapshot that is opened.
    owner: u64,
    index: usize,
}

/// A directory of named caches, open for writing. Dropping it drops what was not committed.
pub struct Store {
    memory: usize,
    threads: usize,
    interrupt: Interrupt,
    /// As it is on disk.
    manifest: Manifest,
    next_file: u64,
    caches: Vec<WorkingCache>,
    bookmark: Vec<u8>,
    log: Option<LogWriter>,
    /// Why the log could not be replayed. Only `abandon` works then.
    damage: Option<Error>,
    write_unconfirmed: Arc<AtomicBool>,
    undo: UndoLog,
    on_merge_failure: Option<FailureHandler>,
    owner: u64,
    _lock: File,
    /// It is dropped last, because Windows cannot remove a scratch copy whose files are still mapped or locked.
    directory: Directory,
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("directory", &self.directory.path)
            .field("caches", &Vec::from_iter(self.names()))
            .field("memory", &self.memory)
            .finish_non_exhaustive()
    }
}

impl Store {
    /// The cache of that name, which starts empty if the store has none.
    pub fn cache(&mut self, name: &str) -> CacheId {
        let index = self.place_of(name);
        self.caches[index].removed = false;
        self.id_at(index)
    }

    /// The names of its caches, with those that are not committed yet. The cache of a lookup has the lookup's name
    /// in lower case.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.listings().map(|listing| listing.name.as_str())
    }

    /// Drops a cache with all that it holds, even a damaged one, and says whether the store had it.
    ///
    /// Like any change this needs a commit, but it ends every savepoint. The next [`Store::publish`] frees the space.
    /// An old [`CacheId`] reads the cache as empty, and a write through it creates the cache again.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let mut store = lkp::store::Store::open(folder.path())?;
    /// store.load("stock", [("bolt", "120")])?;
    /// store.load("prices", [("bolt", "0.15")])?;
    /// assert!(store.drop_cache("stock"));
    /// assert_eq!(Vec::from_iter(store.names()), ["prices"]);
    /// # Ok::<(), lkp::Error>(())
    /// ```
    pub fn drop_cache(&mut self, name: &str) -> bool {
        let exists = self.find(name).is_some();
        if exists {
            self.remove(name);
            tracing::debug!(store = %self.directory.path.display(), cache = name, "dropped a cache");
        }
        exists
    }

    /// The bookmark of the last commit, after a crash too; empty if there was none.
    pub fn bookmark(&self) -> Result<&[u8]> {
        self.check_undamaged().map(|()| &self.bookmark[..])
    }

    /// The value of a key.
    #[inline]
    pub fn get(&self, cache: CacheId, key: &[u8]) -> Result<Option<&[u8]>> {
        let (layers, key) = (self.layers(cache)?, Key::new(key, self.seed()));
        self.recent(cache, key).map_or_else(|| layers.get(key), Ok)
    }

    /// The value of each key. Several times as fast as asking for one after the other.
    pub fn get_many(&self, cache: CacheId, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Option<&[u8]>>> {
        let layers = self.layers(cache)?;
        let keys = Keys::new(keys.len(), self.seed(), |nth, out| out.extend_from_slice(keys[nth].as_ref()));
        let (mut found, mut open) = (vec![None; keys.len()], Vec::with_capacity(keys.len()));
        for (nth, found) in found.iter_mut().enumerate() {
            self.prefetch(cache, &keys, nth);
            match self.recent(cache, keys.get(nth)) {
                Some(value) => *found = value,
                None => open.push(nth as u32),
            }
        }
        layers.get_some(&keys, open, &mut found)?;
        Ok(found)
    }

    /// The keys and values in a range, such as `..` or `&b"a"[..]..&b"c"[..]`.
    ///
    /// It first looks through the cache's changes that are still in memory, of which a published cache has none.
    pub fn range<'k>(
        &self,
        cache: CacheId,
        range: impl RangeBounds<&'k [u8]>,
        direction: Direction,
    ) -> Result<Range<'_>> {
        let (lower, upper) = bounds(range);
        self.cursor(cache, lower, upper, direction == Direction::Backward).map(Range)
    }

    /// The keys that start with `prefix`, and their values.
    ///
    /// ```
    /// # use lkp::store::{Direction, Store};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let mut store = Store::open(folder.path())?;
    /// let rates = store.load("rates", [("EUR/01", "1.09"), ("EUR/02", "1.08"), ("GBP/01", "1.27")])?;
    /// let latest = store.prefix(rates, b"EUR/", Direction::Backward)?.next().transpose()?;
    /// assert_eq!(latest, Some((&b"EUR/02"[..], &b"1.08"[..])));
    /// # Ok::<(), lkp::Error>(())
    /// ```
    pub fn prefix(&self, cache: CacheId, prefix: &[u8], direction: Direction) -> Result<Range<'_>> {
        let end = after_prefix(prefix);
        self.range(cache, half_open(prefix, end.as_deref()), direction)
    }

    /// Sets the value of a key. Changes stay in memory at least until they are committed.
    #[inline]
    pub fn put(&mut self, cache: CacheId, key: &[u8], value: &[u8]) -> Result<()> {
        self.checked_write(cache, key, Some(value))
    }

    /// Removes a key, which need not be there.
    pub fn delete(&mut self, cache: CacheId, key: &[u8]) -> Result<()> {
        self.checked_write(cache, key, None)
    }

    #[inline]
    fn checked_write(&mut self, cache: CacheId, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.layers(cache)?;
        check_size(key, value.unwrap_or_default())?;
        self.write(cache, Key::new(key, self.seed()), value)
    }

    #[inline]
    fn check_undamaged(&self) -> Result<()> {
        self.damage.clone().map_or(Ok(()), Err)
    }

    fn id_at(&self, index: usize) -> CacheId {
        CacheId { owner: self.owner, index }
    }

    fn place_of(&mut self, name: &str) -> usize {
        self.caches.iter().position(|cache| cache.listing.name == name).unwrap_or_else(|| {
            self.caches.push(WorkingCache::new(Listing { name: name.to_owned(), ..Listing::default() }));
            self.caches.len() - 1
        })
    }
}

/// What the layers above need beyond the public calls.
impl Store {
    pub(crate) fn disk(&self) -> &Disk {
        &self.directory.disk
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory.path
    }

    pub(crate) fn scratch(&self) -> Scratch {
        Scratch::new(self.disk(), self.directory())
    }

    /// A sorter that spills into the store's directory, and stops at an interrupt.
    pub(crate) fn sorter(&self, memory: usize) -> Sorter {
        Sorter::new(&self.scratch(), memory).interrupted_by(&self.interrupt)
    }

    pub(crate) fn memory(&self) -> usize {
        self.memory
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// Sets the most threads that a bulk load, a flush or a merge uses.
    pub(crate) fn set_threads(&mut self, threads: usize) {
        self.threads = threads.max(1);
    }

    pub(crate) fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    /// Once the flag is set, merges are given up, and a build or a long flush fails as interrupted.
    pub(crate) fn set_interrupt(&mut self, flag: Arc<AtomicBool>) {
        self.interrupt = Interrupt(flag);
    }

    #[inline]
    pub(crate) fn seed(&self) -> Seed {
        self.manifest.seed
    }

    /// The bookmark that the manifest has, which outlasts damage to the log.
    pub(crate) fn flushed_bookmark(&self) -> &[u8] {
        &self.manifest.latest().bookmark
    }

    pub(crate) fn find(&self, name: &str) -> Option<CacheId> {
        self.caches.iter().position(|cache| !cache.removed && cache.listing.name == name).map(|index| self.id_at(index))
    }

    pub(crate) fn definition(&self, cache: CacheId) -> &[u8] {
        &self.caches[cache.index].listing.definition
    }

    pub(crate) fn set_definition(&mut self, cache: CacheId, definition: Vec<u8>) {
        self.caches[cache.index].listing.definition = definition;
    }

    /// Makes `name` a cache of what the segments of another hold now. No file is copied.
    pub(crate) fn alias(&mut self, cache: CacheId, name: &str) {
        self.forget_savepoints();
        let listing = Listing { name: name.to_owned(), ..self.caches[cache.index].listing.clone() };
        // The two share their maps, and so what has been checked. Damage is reported when either is read.
        let segments = self.layers(cache).map(|layers| layers.segments.clone());
        let (index, seed) = (self.place_of(name), self.seed());
        self.caches[index] = WorkingCache::new(listing);
        segments.into_iter().for_each(|segments| self.caches[index].set_segments(segments, seed));
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.forget_savepoints();
        if let Some(cache) = self.find(name) {
            self.caches[cache.index].remove();
            // The log may hold rows of this cache, which a recovery would replay into a new cache of the same name.
            // Without a log, the next commit writes a manifest.
            self.log = None;
        }
    }

    /// The cache without its recent changes. A flush makes it another `Arc`.
    #[inline]
    pub(crate) fn layers(&self, cache: CacheId) -> Result<&Arc<Layers>> {
        self.check_undamaged()?;
        let own = self.caches.get(cache.index).filter(|_| cache.owner == self.owner);
        own.ok_or_else(foreign_cache)?.layers(&self.directory, self.seed())
    }

    pub(crate) fn cursor(
        &self,
        cache: CacheId,
        lower: Bound<&[u8]>,
        upper: Bound<&[u8]>,
        backward: bool,
    ) -> Result<Cursor<'_>> {
        let segments = layers::open_layers(&self.layers(cache)?.segments, lower, upper);
        let recent = self.caches[cache.index].overlay.sorted((lower, upper))?;
        Cursor::new(std::iter::once(Ok(Layer::Overlay(recent.into_iter()))).chain(segments), backward)
    }

    /// What the key was changed to since the last flush, if it was.
    #[inline]
    pub(crate) fn recent(&self, cache: CacheId, key: Key<'_>) -> Option<Option<&[u8]>> {
        self.caches[cache.index].overlay.get(key)
    }

    /// Prepares for [`Store::recent`] of the keys that follow the `nth`.
    #[inline]
    pub(crate) fn prefetch(&self, cache: CacheId, keys: &Keys, nth: usize) {
        const AHEAD: usize = 24;
        let overlay = &self.caches[cache.index].overlay;
        if nth + 2 * AHEAD < keys.len() && !overlay.is_empty() {
            overlay.prefetch_slot(keys.hash(nth + 2 * AHEAD));
            overlay.prefetch_record(keys.hash(nth + AHEAD));
        }
    }

    #[inline]
    pub(crate) fn write(&mut self, id: CacheId, key: Key<'_>, value: Option<&[u8]>) -> Result<()> {
        let cache = &mut self.caches[id.index];
        if cache.overlay.records.len() > CAPACITY - RECORD_LIMIT {
            let message =
                format!("cache `{}` has too many changes that are not committed: 2.75 GiB", cache.listing.name);
            return Err(Error::job(message).with_hint("commit more often"));
        }
        cache.removed = false;
        let write = cache.overlay.write(key, value);
        self.undo.record(id.index, write);
        Ok(())
    }
}

fn bounds<'k>(range: impl RangeBounds<&'k [u8]>) -> (Bound<&'k [u8]>, Bound<&'k [u8]>) {
    (range.start_bound().cloned(), range.end_bound().cloned())
}

/// The least key that is above all that start with `prefix`, if there is one.
pub(crate) fn after_prefix(prefix: &[u8]) -> Option<Vec<u8>> {
    let mut next = prefix[..=prefix.iter().rposition(|&byte| byte < 0xFF)?].to_vec();
    *next.last_mut()? += 1;
    Some(next)
}

/// The keys from `start` up to `end`, or up to the last key.
fn half_open<'k>(start: &'k [u8], end: Option<&'k [u8]>) -> (Bound<&'k [u8]>, Bound<&'k [u8]>) {
    (Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded))
}

#[inline]
fn check_size(key: &[u8], value: &[u8]) -> Result<()> {
    match key.len() + value.len() {
        ..=RECORD_LIMIT => Ok(()),
        len => Err(Error::data(format!("a key and its value have {len} bytes, and the limit is 256 MiB"))),
    }
}

#[cold]
fn foreign_cache() -> Error {
    Error::job("this CacheId is from another store or snapshot")
}
