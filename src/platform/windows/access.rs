//! Permissions. A new file or folder gets the access control list that its folder hands down, and lkp changes none.

use std::fs::{Metadata, OpenOptions};
use std::io;
use std::path::Path;

use tempfile::TempDir;

use crate::platform::AccessCopy;

pub(crate) fn create_private(_options: &mut OpenOptions) {}

/// Creates a temporary folder, which is as private as its parent. A user's own temporary folder is private.
pub(crate) fn private_folder_in(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).tempdir_in(parent)
}

/// PostgreSQL's own client makes no such check on Windows either.
pub(crate) fn is_open_to_others(_file: &Metadata) -> bool {
    false
}

pub(crate) fn set_mode(_path: &Path, _mode: u32) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn mode_as_private_as(_directory: &Path, _original: &Path) -> io::Result<Option<u32>> {
    Ok(None)
}

pub(crate) fn copy_access(_from: &Path, _to: &Path, _copy: AccessCopy) -> io::Result<()> {
    Ok(())
}
