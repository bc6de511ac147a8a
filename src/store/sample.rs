//! A small store with a file of each kind, for tests and the fuzzer to damage.

#![allow(clippy::unwrap_used, clippy::panic, reason = "test support")]
#![cfg_attr(not(test), allow(dead_code, reason = "the fuzzer needs only a part"))]

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::model::{Rows, collect};
use super::{Direction, Snapshot, Store};
use crate::disk::Disk;
use crate::disk::real::Real;
use crate::error::{ErrorKind, Result};
use crate::testing::simulated::{Medium, Simulated};

pub const MANIFEST: &str = "manifest";
pub const SEGMENT: &str = "000001.segment";
pub const OTHER_SEGMENT: &str = "000002.segment";
pub const LOG: &str = "000003.log";
pub const COMMITS: u8 = 4;
/// Enough for a segment to have several blocks, and several entries in its key index.
pub const KEYS: u8 = 60;

/// A store whose syncs cost nothing.
pub fn open(path: &Path, memory: usize) -> Store {
    Store::open_on(&Simulated::new(0).disk(), path, memory).unwrap()
}

/// Two published caches, and a log of [`COMMITS`] frames that change the first.
pub struct Sample {
    pub folder: TempDir,
    pub keys: u8,
    medium: Arc<dyn Medium>,
    disk: Disk,
    /// The rows after each commit, whose number is its bookmark.
    versions: Vec<Rows>,
    /// Where each frame of the log starts.
    pub frames: Vec<usize>,
}

impl Sample {
    pub fn new() -> Self {
        Self::on(tempfile::tempdir().unwrap(), Arc::new(Real), Simulated::new(0).disk(), KEYS)
    }

    /// The real folder stays empty. It is there because a store asks the system whether its path is a directory.
    #[cfg(fuzzing)]
    pub fn in_memory(keys: u8) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let files = Arc::new(crate::testing::simulated::InMemory::new(folder.path()));
        Self::on(folder, files.clone(), Disk::new(files), keys)
    }

    fn on(folder: TempDir, medium: Arc<dyn Medium>, disk: Disk, keys: u8) -> Self {
        let mut store = Store::open_on(&disk, folder.path(), 1 << 20).unwrap();
        let mut rows = Rows::from_iter((0..keys).map(|key| (vec![key], vec![key; 20])));
        let id = store.load("rows", &rows).unwrap();
        store.load("other", rows.keys().map(|key| (key, [0xff; 20]))).unwrap();
        store.publish(&[0]).unwrap();
        store.commit(&[0]).unwrap();
        let (mut versions, mut frames) = (vec![rows.clone()], Vec::new());
        for commit in 1..=COMMITS {
            frames.push(medium.read(&folder.path().join(LOG)).unwrap().len());
            store.put(id, &[commit], &[!commit; 30]).unwrap();
            store.commit(&[commit]).unwrap();
            rows.insert(vec![commit], vec![!commit; 30]);
            versions.push(rows.clone());
        }
        Self { folder, keys, medium, disk, versions, frames }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn bytes(&self, file: &str) -> Vec<u8> {
        self.medium.read(&self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, bytes: &[u8]) {
        self.medium.write(&self.path(file), bytes).unwrap();
    }

    pub fn store(&self) -> Result<Store> {
        Store::open_on(&self.disk, self.folder.path(), 1 << 20)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::open_on(&self.disk, self.folder.path())
    }

    pub fn last_frame(&self) -> usize {
        self.frames[usize::from(COMMITS) - 1]
    }

    /// Reads in every way, and gives the last commit or the first error. `verify` must come to the same.
    pub fn read(&self, file: &str) -> Result<u8> {
        let (mut errors, mut commit) = (Vec::new(), 0);
        let keys = Vec::from_iter((0..=self.keys).map(|key| [key]));
        match self.store() {
            Ok(mut store) => {
                let id = store.cache("rows");
                errors.extend(store.bookmark().map(|bookmark| commit = bookmark[0]).err());
                let rows = &self.versions[usize::from(commit)];
                let expected = |key: &[u8; 1]| rows.get(&key[..]).map(Vec::as_slice);
                for key in &keys {
                    errors.extend(store.get(id, key).map(|found| assert_eq!(found, expected(key))).err());
                }
                let found = store.get_many(id, &keys);
                errors.extend(found.map(|found| assert_eq!(found, Vec::from_iter(keys.iter().map(expected)))).err());
                for direction in [Direction::Forward, Direction::Backward] {
                    let found = store.range(id, &[0][..].., direction).and_then(collect);
                    errors.extend(found.map(|found| assert_eq!(&found, rows)).err());
                }
            }
            Err(error) => errors.push(error),
        }
        let verified = self.snapshot().and_then(|snapshot| {
            let published = snapshot.range(snapshot.cache("rows")?, .., Direction::Forward).and_then(collect)?;
            assert_eq!(published, self.versions[0]);
            snapshot.verify()
        });
        assert!(errors.is_empty() || verified.is_err(), "verify misses: {}", errors[0]);
        errors.extend(verified.err());
        for error in &errors {
            let names_file = error.message().contains(self.path(file).to_str().unwrap());
            assert!(error.kind() == ErrorKind::Storage && names_file && error.hint().is_some(), "{error:?}");
        }
        errors.into_iter().next().map_or(Ok(commit), Err)
    }

    pub fn read_with(&self, file: &str, damage: impl FnOnce(&mut Vec<u8>)) -> Result<u8> {
        let (whole, mut bytes) = (self.bytes(file), self.bytes(file));
        damage(&mut bytes);
        self.write(file, &bytes);
        let outcome = self.read(file);
        assert_eq!(self.bytes(file), bytes, "the evidence is kept");
        self.write(file, &whole);
        outcome
    }
}
