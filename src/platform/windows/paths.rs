//! Where a path leads, how it is spelled, and what keeps a file from being renamed to it.

use std::borrow::Cow;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use windows_sys::Win32::Storage::FileSystem::FILE_ADD_FILE;

use super::files::{is_held_open, open_with_rights};
use crate::platform::Obstacle;

/// Windows takes the rest of a path that starts with this as it is written, and a slash in it separates nothing.
const VERBATIM: &str = r"\\?\";

/// The absolute path of a file that exists, without links.
pub(crate) fn canonicalize(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().map(|path| ordinary(&path).unwrap_or(path))
}

/// The ordinary spelling of a verbatim path. There is none if Windows would read it as another path, as it does when a
/// name ends in a dot. A long path may have one, because the standard library adds the prefix where it is needed.
fn ordinary(path: &Path) -> Option<PathBuf> {
    let rest = path.to_str()?.strip_prefix(VERBATIM)?;
    let short = PathBuf::from(rest.strip_prefix(r"UNC\").map_or(rest.to_owned(), |share| format!(r"\\{share}")));
    (std::path::absolute(&short).ok()?.as_os_str() == short.as_os_str()).then_some(short)
}

/// The same path with slashes between its names, as every system reads it.
pub(crate) fn with_slashes(path: &Path) -> Cow<'_, Path> {
    let short = ordinary(path);
    match short.as_deref().unwrap_or(path).to_str() {
        Some(text) if text.contains('\\') && !text.starts_with(VERBATIM) => Cow::Owned(text.replace('\\', "/").into()),
        _ => Cow::Borrowed(path),
    }
}

/// One spelling for the resolved paths that would be the same file, even if it does not exist yet.
pub(crate) fn comparable(path: &Path) -> PathBuf {
    path.to_string_lossy().to_lowercase().into()
}

/// Where PostgreSQL's clients look for passwords.
pub(crate) fn postgres_password_file() -> Option<PathBuf> {
    Some(postgres_folder()?.join("pgpass.conf"))
}

/// Where PostgreSQL's clients look for certificates.
pub(crate) fn postgres_folder() -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("APPDATA")?).join("postgresql"))
}

/// No folder has the names of open handles.
pub(crate) fn lists_descriptors(_folder: &Path) -> bool {
    false
}

pub(crate) fn names_standard_output(_descriptor: &Path) -> bool {
    false
}

/// Fails unless this user can make durable files in a folder. The error comes with the action that was refused.
pub(crate) fn check_folder_access(folder: &Path) -> Result<(), (&'static str, io::Error)> {
    open_with_rights(folder, FILE_ADD_FILE).map(drop).map_err(|cause| ("write in", cause))
}

/// Says why no file can be renamed to `path`. `old` is about the file that is there.
pub(crate) fn obstacle_to_replacing(
    path: &Path,
    old: Option<&Metadata>,
    _folder: (&Path, &Metadata),
) -> Option<Obstacle> {
    if old?.permissions().readonly() {
        return Some(Obstacle { reason: "it is read-only", hint: "change that, or give it another path" });
    }
    is_held_open(path)
        .then_some(Obstacle { reason: "another program has it open", hint: "close it there, or give it another path" })
}
