//! Reading, writing, syncing, renaming and locking.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use crate::platform::FileStatus;

pub(crate) fn open(options: &OpenOptions, path: &Path) -> io::Result<File> {
    options.open(path)
}

/// Opens a file with an exclusive lock that lasts until it is closed. `WouldBlock` if the lock is taken.
pub(crate) fn open_locked(options: &OpenOptions, path: &Path) -> io::Result<File> {
    let file = options.open(path)?;
    file.try_lock()?;
    Ok(file)
}

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.write_at(bytes, offset)
}

/// `fdatasync`, which covers the length too; on macOS std asks for `F_FULLFSYNC`.
pub(crate) fn sync(file: &File) -> io::Result<()> {
    file.sync_data()
}

/// Starts writing a range back. Without a flag to wait, this leaves any error for the next sync to report.
#[allow(unsafe_code, unused_variables)]
pub(crate) fn write_back(file: &File, offset: u64, len: u64) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, and the call touches no memory of this process.
    unsafe {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        libc::sync_file_range(descriptor, offset as _, len as _, libc::SYNC_FILE_RANGE_WRITE);
    }
}

/// Like [`write_back`], and lets go of the range's clean pages.
#[allow(unused_variables)]
pub(crate) fn release(file: &File, offset: u64, len: u64) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(file, offset, std::num::NonZeroU64::new(len), rustix::fs::Advice::DontNeed);
}

/// Renames a file, in place of any other of that name.
pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

/// Has the next writes go past the page cache, or through it again.
#[allow(unused_variables)]
pub(crate) fn bypass_cache(file: &File, bypasses: bool) {
    #[cfg(target_os = "linux")]
    let _ =
        rustix::fs::fcntl_setfl(file, if bypasses { rustix::fs::OFlags::DIRECT } else { rustix::fs::OFlags::empty() });
}

/// Makes the names in a directory durable.
pub(crate) fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub(crate) fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

/// Opens what a lock on a whole directory is taken on, which here is the directory itself.
pub(crate) fn open_directory_lock(path: &Path, _create: bool) -> io::Result<File> {
    File::open(path)
}

pub(crate) fn status_of(file: &File) -> io::Result<FileStatus> {
    file.metadata().map(status)
}

pub(crate) fn status_at(path: &Path) -> io::Result<FileStatus> {
    path.metadata().map(status)
}

fn status(file: Metadata) -> FileStatus {
    let nanos = |seconds: i64, nanos: i64| i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
    let times = [nanos(file.mtime(), file.mtime_nsec()), nanos(file.ctime(), file.ctime_nsec())];
    FileStatus { identity: (file.dev(), file.ino()), len: file.len(), times }
}
