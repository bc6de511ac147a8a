//! Where a run's files are. A bookmark's paths start at the store, so that a folder with both in it can be moved.

use std::fmt::Display;
use std::path::{Component, Path, PathBuf};

use super::bookmark::Bookmark;
use crate::disk::{Mode, directory_of, resolve, s3};
use crate::error::{Error, Result};
use crate::platform::with_slashes;
use crate::store::Store;
use crate::table::{Reader, row_file};
use crate::value::Column;

/// The names of a run's own files in the store start with this.
const PREFIX: &str = "run-";

/// The name of a file that a run keeps in the store until it has finished.
pub(super) fn in_store(run: &Bookmark, ending: impl Display) -> PathBuf {
    format!("{PREFIX}{}-{ending}", run.id).into()
}

/// Turns a path into one that a bookmark can hold.
pub(super) fn from_store(store: &Store, path: &Path) -> PathBuf {
    from_folder(&resolve(store.directory()), path)
}

/// Like [`from_store`], given the store's resolved path.
pub(super) fn from_folder(store: &Path, path: &Path) -> PathBuf {
    if s3::is_object(path) {
        return path.to_owned();
    }
    let path = resolve(path);
    let shared = store.components().zip(path.components()).take_while(|(a, b)| a == b).count();
    let up = store.components().skip(shared).map(|_| Component::ParentDir);
    // A path on another drive starts with that drive, and so replaces the steps up.
    with_slashes(&PathBuf::from_iter(up.chain(path.components().skip(shared)))).into_owned()
}

/// Turns a path of a bookmark into one that can be opened.
pub(super) fn locate(store: &Store, path: &Path) -> PathBuf {
    locate_from(store.directory(), path)
}

/// Like [`locate`], for a store that is not open.
pub(in crate::job) fn locate_from(store: &Path, path: &Path) -> PathBuf {
    if s3::is_object(path) {
        return path.to_owned();
    }
    let mut located = resolve(store);
    for part in path.components() {
        match part {
            Component::ParentDir => located = directory_of(&located).to_owned(),
            _ => located.push(part),
        }
    }
    located
}

/// Opens a row file. Its length is checked, because it would look whole if it were cut between two frames.
pub(super) fn open_rows(store: &Store, path: &Path, len: u64, columns: Vec<Column>) -> Result<Box<dyn Reader>> {
    match store.disk().open_if_present(path, Mode::Read)?.map(|file| file.len()).transpose()? {
        Some(found) if found == len => row_file::open(store.disk(), path, columns),
        _ => Err(Error::damaged(path, format_args!("it should have {len} bytes"))),
    }
}

/// Removes the files that any run has left in the store. A file that cannot be removed only takes space.
pub(in crate::job) fn remove_leftovers(store: &Store) {
    let is_ours = |name: &str| {
        name.strip_prefix(PREFIX).and_then(|rest| rest.get(..32)).is_some_and(|id| u128::from_str_radix(id, 16).is_ok())
    };
    for path in store.disk().list(store.directory()).into_iter().flatten() {
        if path.file_name().and_then(|name| name.to_str()).is_some_and(is_ours) {
            let _ = store.disk().remove(&path);
        }
    }
}
