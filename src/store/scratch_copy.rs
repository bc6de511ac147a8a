//! A store that starts as another was last published, and whose changes go when it is dropped.

use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use super::manifest::{Directory, Manifest};
use super::segment::Segment;
use super::{Snapshot, Store};
use crate::disk::{Disk, private_folder_in};
use crate::error::Result;

/// What a scratch copy holds on to.
pub(super) struct Scratch {
    /// The original's segments. They stay readable even if its writer removes their files.
    pub segments: Vec<Arc<Segment>>,
    _folder: TempDir,
}

impl Store {
    /// Opens a store in a private temporary folder. It reads the segments of `original` where they are, if there is a
    /// store there, and neither locks nor changes it. Its bookmark is empty.
    pub(crate) fn scratch_copy(disk: &Disk, original: &Path, memory: usize) -> Result<Self> {
        let folder = private_folder_in(&std::env::temp_dir())?;
        let mut segments = Vec::new();
        if let Some(snapshot) = Snapshot::open_if_present(disk, original)? {
            for name in snapshot.names() {
                segments.extend_from_slice(&snapshot.layers(snapshot.cache(name)?)?.segments);
            }
            let mut manifest = Manifest { working: None, ..snapshot.manifest };
            manifest.published.bookmark.clear();
            let directory = Directory::new(disk, folder.path());
            directory.prepare_manifest(&manifest)?;
            directory.install_manifest()?;
        }
        let mut store = Self::open_on(disk, folder.path(), memory)?;
        store.directory.scratch = Some(Scratch { segments, _folder: folder });
        Ok(store)
    }
}
