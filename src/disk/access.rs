//! Who may read what lkp writes. Neither a file that replaces another nor a cache gets more readers than the original.

use std::path::Path;

use super::{Disk, Mode, resolve};
use crate::error::{Error, Result};
use crate::platform::{self, AccessCopy};

/// A temporary folder for a user's rows, which nobody else can open.
pub(crate) fn private_folder_in(parent: &Path) -> Result<tempfile::TempDir> {
    platform::private_folder_in(parent, ".lkp-").map_err(|cause| Error::io("write in", parent, &cause))
}

impl Disk {
    /// Creates a file that will later be renamed to `destination`, and that is as private as the file there.
    pub fn create_replacement(&self, path: &Path, destination: &Path) -> Result<super::File> {
        if !destination.is_file() {
            return self.open(path, Mode::Create);
        }
        let file = self.open(path, Mode::CreatePrivate)?;
        self.copy_access(destination, path, AccessCopy::Writable)?;
        Ok(file)
    }

    /// Renames a finished file to `destination`, with the owner, group and permissions of the file that it replaces.
    pub fn replace(&self, finished: &Path, destination: &Path) -> Result<()> {
        self.inherit_access(finished, destination)?;
        self.rename(finished, destination)
    }

    /// The first half of [`Disk::replace`](super::Disk::replace).
    pub fn inherit_access(&self, finished: &Path, destination: &Path) -> Result<()> {
        if destination.is_file() { self.copy_access(destination, finished, AccessCopy::Final) } else { Ok(()) }
    }

    fn copy_access(&self, from: &Path, to: &Path, copy: AccessCopy) -> Result<()> {
        self.files.copy_access(from, to, copy).map_err(|cause| Error::io("keep the permissions of", from, &cause))
    }

    /// Closes a directory to the classes of users that cannot read `original`. Returns whether that changed anything.
    pub fn make_as_private_as(&self, directory: &Path, original: &Path) -> Result<bool> {
        let (directory, original) = (resolve(directory), resolve(original));
        let narrower = platform::mode_as_private_as(&directory, &original);
        let Some(mode) = narrower.map_err(|cause| Error::io("inspect", &directory, &cause))? else { return Ok(false) };
        let changed = self.files.set_mode(&directory, mode);
        changed.map(|()| true).map_err(|cause| Error::io("change the permissions of", &directory, &cause))
    }
}
