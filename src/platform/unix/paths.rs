//! Where a path leads, and what keeps a file from being renamed to it.

use std::borrow::Cow;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::platform::Obstacle;

/// The absolute path of a file that exists, without links.
pub(crate) fn canonicalize(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}

/// The same path with slashes between its names, as every system reads it.
pub(crate) fn with_slashes(path: &Path) -> Cow<'_, Path> {
    Cow::Borrowed(path)
}

/// One spelling for the resolved paths that would be the same file, even if it does not exist yet.
pub(crate) fn comparable(path: &Path) -> PathBuf {
    path.to_owned()
}

/// Where PostgreSQL's clients look for passwords.
pub(crate) fn postgres_password_file() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".pgpass"))
}

/// Where PostgreSQL's clients look for certificates.
#[cfg(feature = "postgres")]
pub(crate) fn postgres_folder() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".postgresql"))
}

/// Whether the names in this folder, whose path has no links, are those of open descriptors.
pub(crate) fn lists_descriptors(folder: &Path) -> bool {
    folder == Path::new("/dev/fd") || folder.starts_with("/proc") && folder.ends_with("fd")
}

/// Whether a name in a folder that [lists descriptors](lists_descriptors) is this process's standard output.
pub(crate) fn names_standard_output(descriptor: &Path) -> bool {
    descriptor == Path::new("/dev/fd").canonicalize().unwrap_or_else(|_| "/dev/fd".into()).join("1")
}

/// Fails unless this user can make durable files in a folder. The error comes with the action that was refused.
pub(crate) fn check_folder_access(folder: &Path) -> Result<(), (&'static str, io::Error)> {
    // A folder must be opened for reading to be synced.
    for (action, access) in [("write in", Access::WRITE_OK | Access::EXEC_OK), ("read", Access::READ_OK)] {
        rustix::fs::access(folder, access).map_err(|cause| (action, cause.into()))?;
    }
    Ok(())
}

/// Says why no file can be renamed to `path`. `old` is about the file that is there.
pub(crate) fn obstacle_to_replacing(
    path: &Path,
    old: Option<&Metadata>,
    (folder, about_folder): (&Path, &Metadata),
) -> Option<Obstacle> {
    let user = rustix::process::geteuid().as_raw();
    if old.is_some_and(|old| !sticky_bit_allows(user, old.uid(), about_folder.uid(), about_folder.mode())) {
        return Some(Obstacle {
            reason: "it belongs to another user, and its folder has the sticky bit",
            hint: "have its owner remove it, or give it another path",
        });
    }
    pinned(path, folder).map(|reason| Obstacle { reason, hint: "change that, or give it another path" })
}

/// In a sticky folder, such as `/tmp`, only root and the owners of the file and of the folder may replace a file.
fn sticky_bit_allows(user: u32, file_owner: u32, folder_owner: u32, folder_mode: u32) -> bool {
    folder_mode & 0o1000 == 0 || [0, file_owner, folder_owner].contains(&user)
}

/// Says what keeps even root from renaming a file to `path`.
#[cfg(target_os = "linux")]
fn pinned(path: &Path, folder: &Path) -> Option<&'static str> {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    let has = |path: &Path, attributes| {
        statx(CWD, path, AtFlags::empty(), StatxFlags::empty())
            .is_ok_and(|found| found.stx_attributes.intersects(attributes))
    };
    if has(path, StatxAttributes::MOUNT_ROOT) {
        Some("it is mounted on its own, not with its folder")
    } else if has(path, StatxAttributes::IMMUTABLE | StatxAttributes::APPEND) {
        Some("it is immutable or append-only")
    } else {
        has(folder, StatxAttributes::APPEND).then_some("its folder is append-only")
    }
}

#[cfg(not(target_os = "linux"))]
fn pinned(_path: &Path, _folder: &Path) -> Option<&'static str> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sticky_folder_protects_the_files_of_other_users() {
        let (me, other) = (1000, 1001);
        assert!(!sticky_bit_allows(me, other, 0, 0o1777));
        assert!(sticky_bit_allows(me, other, 0, 0o777));
        assert!(sticky_bit_allows(me, me, 0, 0o1777));
        assert!(sticky_bit_allows(me, other, me, 0o1777));
        assert!(sticky_bit_allows(0, other, other, 0o1777));
    }
}
