//! Opens a store for writing, and recovers what was committed.

use std::path::Path;
use std::sync::Arc;

use super::keys::Seed;
use super::manifest::{Directory, Manifest};
use super::overlay::CAPACITY;
use super::savepoint::UndoLog;
use super::working::WorkingCache;
use super::{DEFAULT_MEMORY, Store};
use crate::disk::{Disk, Interrupt, Mode};
use crate::error::{Error, Result, StorageFault};

/// The settings with which a [`Store`] is opened.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    memory: usize,
    threads: Option<usize>,
}

impl Builder {
    /// The budget, in bytes, for committed changes and for bulk loads. 1 GiB unless it is set.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.memory = bytes;
        self
    }

    /// The most threads that a bulk load, a commit or a merge uses, the caller's own included. It is the number of
    /// cores unless it is set. The store holds the same for any number.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Opens the store in a directory, which is made if need be. Fails at once if another writer has it.
    pub fn open(self, directory: impl AsRef<Path>) -> Result<Store> {
        let mut store = Store::open_on(&Disk::real(), directory.as_ref(), self.memory)?;
        store.set_threads(self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)));
        Ok(store)
    }
}

impl Store {
    /// Opens a store with the default settings; see [`Builder::open`].
    pub fn open(directory: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(directory)
    }

    /// The default settings, to change.
    pub fn builder() -> Builder {
        Builder { memory: DEFAULT_MEMORY, threads: None }
    }

    pub(crate) fn open_on(disk: &Disk, path: &Path, memory: usize) -> Result<Self> {
        disk.create_directories(path)?;
        let lock = disk.open(&path.join("lock"), Mode::Lock).map_err(|error| match error.io_kind() {
            Some(std::io::ErrorKind::WouldBlock) => error
                .with_message(format!("the store {} is locked: another process is writing to it", path.display()))
                .with_fault(StorageFault::Locked)
                .with_hint("wait for that process to end, or give this job a store of its own"),
            _ => error,
        })?;
        let directory = Directory::new(disk, path);
        let manifest = if let Some(manifest) = directory.read_manifest()? {
            // Its writer may have died before syncing it, and what follows must not outlast it.
            disk.sync_directory(path)?;
            directory.remove_unused(&manifest);
            manifest
        } else {
            let manifest = Manifest { seed: Seed(fastrand::u64(..)), next_file: 1, ..Manifest::default() };
            directory.prepare_manifest(&manifest)?;
            directory.install_manifest()?;
            manifest
        };
        let mut store = Self {
            caches: manifest.latest().caches.iter().cloned().map(WorkingCache::new).collect(),
            bookmark: manifest.latest().bookmark.clone(),
            next_file: manifest.next_file,
            directory,
            manifest,
            memory,
            threads: 1,
            interrupt: Interrupt::default(),
            log: None,
            damage: None,
            write_unconfirmed: Arc::default(),
            undo: UndoLog::default(),
            on_merge_failure: None,
            owner: fastrand::u64(..),
            _lock: lock,
        };
        store.damage = store.replay().err();
        if let Some(error) = &store.damage {
            tracing::warn!(store = %path.display(), error = error.message(), "cannot replay the log");
        }
        let has_unpublished = store.manifest.working.is_some();
        tracing::info!(store = %path.display(), caches = store.caches.len(), has_unpublished, "opened a store");
        Ok(store)
    }

    fn replay(&mut self) -> Result<()> {
        let Some((_, number)) = self.manifest.working else { return Ok(()) };
        let seed = self.seed();
        let mut log = self.directory.open_log(number, seed)?;
        while let Some(commit) = log.next()? {
            let misfit = || Error::damaged(log.file.path(), "a commit does not fit the manifest");
            for (name, place) in commit.caches {
                let cache = self.caches.iter_mut().find(|cache| cache.listing.name == name);
                let (overlay, len) = (&mut cache.ok_or_else(misfit)?.overlay, (place.end - place.start) as usize);
                let start = overlay.records.len();
                if start + len > CAPACITY {
                    return Err(misfit());
                }
                overlay.records.reserve_exact(len);
                overlay.records.resize(start + len, 0);
                if log.file.read_at(&mut overlay.records[start..], place.start)? < len || !overlay.index_replayed(seed)
                {
                    return Err(misfit());
                }
            }
            self.bookmark = commit.bookmark;
        }
        // Its writer may have died before syncing the last commit, which the caller is about to rely on.
        log.file.sync()
    }
}
