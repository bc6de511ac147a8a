//! The manifest, which says what a store holds, and the directory of files that it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::format;
use super::keys::Seed;
use super::layers::Layers;
use super::log::LogReader;
use super::scratch_copy::Scratch;
use super::segment::{Segment, SegmentId};
use crate::disk::{Disk, File, Mode};
use crate::error::{Error, Result};

const MAGIC: &[u8; 8] = b"lkp mani";
const MANIFEST: &str = "manifest";
const NEW_MANIFEST: &str = "manifest.new";
pub(super) const SEGMENT: &str = "segment";
pub(super) const LOG: &str = "log";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Manifest<L = Listing> {
    /// The version in the header of the file that it was read from. No file that it names has a higher one.
    #[serde(skip)]
    pub format_version: u32,
    pub seed: Seed,
    /// No file has had this number or a higher one in any manifest.
    pub next_file: u64,
    pub published: Version<L>,
    /// What was committed since, and the number of the log that continues it.
    pub working: Option<(Version<L>, u64)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Version<L = Listing> {
    pub bookmark: Vec<u8>,
    pub caches: Vec<L>,
}

/// One cache of a version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Listing {
    pub name: String,
    /// What its bytes mean, which is not the store's business.
    pub definition: Vec<u8>,
    /// Oldest first.
    pub segments: Vec<SegmentId>,
    /// The number of the segment that last changed its content, or 0. Merges leave it alone.
    pub revision: u64,
}

/// A listing of format 1, which has no revision.
type FirstListing = (String, Vec<u8>, Vec<SegmentId>);

impl Manifest {
    fn from_format_1(old: Manifest<FirstListing>) -> Self {
        let listing = |(name, definition, segments): FirstListing| {
            let revision = segments.last().map_or(0, |segment| segment.number);
            Listing { name, definition, segments, revision }
        };
        let version = |Version { bookmark, caches }: Version<FirstListing>| Version {
            bookmark,
            caches: caches.into_iter().map(listing).collect(),
        };
        let Manifest { format_version, seed, next_file, published, working } = old;
        let (published, working) = (version(published), working.map(|(working, log)| (version(working), log)));
        Self { format_version, seed, next_file, published, working }
    }

    pub fn latest(&self) -> &Version {
        self.working.as_ref().map_or(&self.published, |(version, _)| version)
    }

    fn names_file(&self, number: u64) -> bool {
        let mut segments = self.published.caches.iter().chain(&self.latest().caches).flat_map(|cache| &cache.segments);
        self.working.as_ref().is_some_and(|(_, log)| *log == number) || segments.any(|segment| segment.number == number)
    }
}

pub(super) struct Directory {
    pub disk: Disk,
    pub path: PathBuf,
    /// Only a scratch copy of another store has this.
    pub scratch: Option<Scratch>,
}

impl Directory {
    pub fn new(disk: &Disk, path: &Path) -> Self {
        Self { disk: disk.clone(), path: path.to_owned(), scratch: None }
    }

    pub fn file(&self, number: u64, kind: &str) -> PathBuf {
        self.path.join(format!("{number:06}.{kind}"))
    }

    /// The segments and logs that are there, with their numbers.
    fn numbered_files(&self) -> Result<impl Iterator<Item = (u64, PathBuf)>> {
        Ok(self.disk.list(&self.path)?.into_iter().filter_map(|path| {
            let number = path.file_stem()?.to_str()?.parse().ok()?;
            [SEGMENT, LOG].iter().any(|kind| self.file(number, kind) == path).then_some((number, path))
        }))
    }

    /// `None` if the directory holds no store.
    pub fn read_manifest(&self) -> Result<Option<Manifest>> {
        const MAX_LEN: u64 = 32 << 20;
        if self.path.is_file() {
            return Ok(None);
        }
        let path = self.path.join(MANIFEST);
        let file = match self.disk.open_if_present(&path, Mode::Read)? {
            Some(file) => file,
            None if !self.path.is_dir() || self.numbered_files()?.next().is_none() => return Ok(None),
            // A writer may have made the store just now.
            None => self.open(&path)?,
        };
        let mut bytes = vec![0; file.len()?.min(MAX_LEN) as usize];
        file.read_at(&mut bytes, 0)?;
        let format_version = format::check_header(&bytes, MAGIC, &path)?;
        let manifest = match (format_version, &bytes[format::HEADER_LEN..]) {
            (1, sealed) => format::unseal(sealed).map(Manifest::from_format_1),
            (_, sealed) => format::unseal(sealed),
        };
        Ok(Some(Manifest { format_version, ..manifest.ok_or_else(|| Error::damaged(&path, "it fails its checksum"))? }))
    }

    /// The first half of replacing the manifest, after which nothing has changed.
    pub fn prepare_manifest(&self, manifest: &Manifest) -> Result<()> {
        let file = self.disk.open(&self.path.join(NEW_MANIFEST), Mode::Create)?;
        file.write_at(&[format::header(MAGIC), format::seal(manifest)?].concat(), 0)?;
        file.sync()
    }

    pub fn install_manifest(&self) -> Result<()> {
        self.disk.rename(&self.path.join(NEW_MANIFEST), &self.path.join(MANIFEST))?;
        self.disk.sync_directory(&self.path)
    }

    /// Removes the files that `manifest` does not name. Those that it cannot remove are left for the next time.
    pub fn remove_unused(&self, manifest: &Manifest) {
        for (_, path) in self.numbered_files().into_iter().flatten().filter(|(number, _)| !manifest.names_file(*number))
        {
            if let Err(error) = self.disk.remove(&path) {
                tracing::warn!(store = %self.path.display(), error = error.message(), "cannot remove an unused file");
            }
        }
    }

    fn open(&self, path: &Path) -> Result<File> {
        self.disk.open_if_present(path, Mode::Read)?.ok_or_else(|| Error::damaged(path, "it is missing"))
    }

    pub fn open_layers(&self, segments: &[SegmentId], seed: Seed) -> Result<Arc<Layers>> {
        let open = |&id: &SegmentId| match self.scratch.iter().flat_map(|it| &it.segments).find(|it| it.id == id) {
            Some(original) => Ok(Arc::clone(original)),
            None => Segment::open(&self.open(&self.file(id.number, SEGMENT))?, id, seed).map(Arc::new),
        };
        Ok(Arc::new(Layers::new(seed, segments.iter().map(open).collect::<Result<_>>()?)))
    }

    pub fn open_log(&self, number: u64, seed: Seed) -> Result<LogReader> {
        LogReader::open(self.open(&self.file(number, LOG))?, seed, number)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::store::Store;
    use crate::store::sample::{self, Sample};

    #[test]
    fn a_file_or_a_folder_without_numbered_files_holds_no_store() {
        let folder = tempfile::tempdir().unwrap();
        let [file, missing] = ["1.log", "missing"].map(|name| folder.path().join(name));
        fs::write(&file, "").unwrap();
        for path in [folder.path(), &file, &missing] {
            assert_eq!(Directory::new(&Disk::real(), path).read_manifest().unwrap(), None);
        }
    }

    #[test]
    fn only_unused_files_of_the_store_are_removed() {
        let sample = Sample::new();
        let (unused, foreign) = (["000009.segment", "000010.log"], ["9.segment", "000009.csv"]);
        unused.iter().chain(&foreign).for_each(|name| sample.write(name, b""));
        assert_eq!(sample.read("").unwrap(), sample::COMMITS);
        assert_eq!(unused.map(|name| sample.path(name).exists()), [false; 2]);
        assert_eq!(foreign.map(|name| sample.path(name).exists()), [true; 2]);
    }

    #[test]
    fn a_manifest_of_format_1_gives_each_cache_the_revision_of_its_newest_segment() {
        let path = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/interrupted/job.lkp"));
        let manifest = Directory::new(&Disk::real(), path).read_manifest().unwrap().unwrap();
        assert_eq!((manifest.format_version, manifest.working.as_ref().map(|(_, log)| *log)), (1, Some(7)));
        let mut revisions = Vec::from_iter(manifest.published.caches.iter().map(|cache| cache.revision));
        revisions.sort_unstable();
        assert_eq!(revisions, [1, 5, 6]);
    }

    #[test]
    fn a_scratch_copy_finds_each_segment_of_its_original() {
        let sample = Sample::new();
        let mut copy = Store::scratch_copy(&Disk::real(), sample.folder.path(), 1 << 20).unwrap();
        for (name, byte) in [("rows", 7), ("other", 0xff)] {
            let cache = copy.cache(name);
            assert_eq!(copy.get(cache, &[7]).unwrap(), Some(&[byte; 20][..]));
        }
    }
}
