//! Owners, permissions and access control lists.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use tempfile::TempDir;

use crate::platform::AccessCopy;

const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;

/// If these options create a file, only its owner can open it.
pub(crate) fn create_private(options: &mut OpenOptions) {
    options.mode(0o600);
}

/// Creates a temporary folder that only its owner can open.
pub(crate) fn private_folder_in(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// Whether anybody but its owner has access to a file.
pub(crate) fn is_open_to_others(file: &Metadata) -> bool {
    file.mode() & (GROUP | OTHERS) != 0
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// The mode that closes a directory to the classes of users that cannot read `original`, unless it has that already.
/// Neither path may lead through a link.
pub(crate) fn mode_as_private_as(directory: &Path, original: &Path) -> io::Result<Option<u32>> {
    let own = directory.metadata()?;
    let mut closed = 0;
    // A folder that holds both keeps the same users out of both.
    for path in original.ancestors().filter(|path| !directory.starts_with(path)) {
        let Ok(other) = path.metadata() else { continue };
        closed |= classes_kept_out(&other, own.gid());
    }
    Ok((own.mode() & closed != 0).then_some(own.mode() & 0o7777 & !closed))
}

/// The permission bits of the classes, `group` and all others, that cannot read a file or search a folder.
fn classes_kept_out(metadata: &Metadata, group: u32) -> u32 {
    let allowed = metadata.mode() & if metadata.is_dir() { 0o111 } else { 0o444 };
    let class_of_group = if metadata.gid() == group { GROUP } else { OTHERS };
    (if allowed & class_of_group == 0 { GROUP } else { 0 }) | (if allowed & OTHERS == 0 { OTHERS } else { 0 })
}

/// Gives `to` the owner, group, permissions and access control list of `from`, as far as this user may.
pub(crate) fn copy_access(from: &Path, to: &Path, copy: AccessCopy) -> io::Result<()> {
    let old = from.metadata()?;
    // A link in the place of the new file must not pass the change on to another file.
    let opened = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW).open(to);
    // If even its owner cannot read it, an earlier attempt has made the copy.
    let Some(file) = unless_forbidden(opened)? else { return Ok(()) };
    unless_forbidden(fchown(&file, None, Some(old.gid())))?;
    let mut mode = old.mode() & 0o777;
    if file.metadata()?.gid() == old.gid() {
        unless_forbidden(copy_acl(from, &file))?;
    } else {
        // The file has another group, whose members get no more than anybody else had.
        mode &= !GROUP | (mode & OTHERS) << 3;
    }
    if copy == AccessCopy::Writable {
        mode |= 0o600;
    }
    unless_forbidden(file.set_permissions(Permissions::from_mode(mode)))?;
    if copy == AccessCopy::Final {
        unless_forbidden(fchown(&file, Some(old.uid()), None))?;
        file.sync_all()?;
    }
    Ok(())
}

/// Only root can give a file away, a container may not know the owner, and some file systems have no permissions.
fn unless_forbidden<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match result {
        Err(cause) if matches!(cause.kind(), PermissionDenied | InvalidInput | Unsupported) => Ok(None),
        other => other.map(Some),
    }
}

/// With an access control list, the group bits are its mask. Without the list they would open the file to its group.
#[cfg(target_os = "linux")]
fn copy_acl(from: &Path, to: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr};
    use rustix::io::Errno;
    const NAME: &str = "system.posix_acl_access";
    let mut list = vec![0; 64 << 10];
    let copied = match getxattr(from, NAME, &mut list[..]) {
        Ok(len) => fsetxattr(to, NAME, &list[..len], XattrFlags::empty()),
        // The new file may have inherited a list from its folder.
        Err(Errno::NODATA) => fremovexattr(to, NAME),
        Err(cause) => Err(cause),
    };
    if matches!(copied, Err(Errno::NODATA | Errno::NOTSUP)) { Ok(()) } else { Ok(copied?) }
}

#[cfg(not(target_os = "linux"))]
fn copy_acl(_from: &Path, _to: &File) -> io::Result<()> {
    Ok(())
}
