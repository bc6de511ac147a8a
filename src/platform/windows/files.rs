//! Reading, writing, syncing, renaming and locking.
//!
//! The standard library opens a file so that others may still read, write, rename and remove it. Other programs often
//! do not, and virus scanners open every new file for a moment, so a refused open or rename is tried again for a while.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::{AsRawHandle, FromRawHandle};
use std::path::Path;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, ERROR_SHARING_VIOLATION, GENERIC_WRITE,
    INVALID_HANDLE_VALUE,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, DELETE, FILE_ADD_FILE, FILE_ADD_SUBDIRECTORY, FILE_BASIC_INFO,
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_DELETE_ON_CLOSE, FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE, FILE_SHARE_READ,
    FILE_SHARE_WRITE, FileBasicInfo, GetFileInformationByHandle, GetFileInformationByHandleEx, ReOpenFile,
};

use crate::platform::FileStatus;

/// How long an open waits. It is short, because a file that this user may not open gives the same error.
const OPEN_PATIENCE: Duration = Duration::from_secs(1);
/// How long a rename waits. It is longer, because its failure ends a run whose work is done.
const RENAME_PATIENCE: Duration = Duration::from_secs(10);

fn has_code(cause: &io::Error, codes: &[u32]) -> bool {
    cause.raw_os_error().is_some_and(|code| codes.contains(&code.cast_unsigned()))
}

/// Repeats a call while it is refused in a way that another program's handle may explain.
fn patiently<T>(patience: Duration, call: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let started = Instant::now();
    loop {
        match call() {
            Err(cause) if has_code(&cause, &[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION]) => {
                if started.elapsed() >= patience {
                    return Err(busy_if_shared(cause));
                }
                std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
            }
            outcome => return outcome,
        }
    }
}

/// The standard library has no kind for a sharing violation, and callers go by the kind.
fn busy_if_shared(cause: io::Error) -> io::Error {
    if has_code(&cause, &[ERROR_SHARING_VIOLATION]) { io::Error::new(ErrorKind::ResourceBusy, cause) } else { cause }
}

/// Opens a file or a directory with just these rights.
pub(super) fn open_with_rights(path: &Path, rights: u32) -> io::Result<File> {
    OpenOptions::new().access_mode(rights).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

pub(crate) fn open(options: &OpenOptions, path: &Path) -> io::Result<File> {
    patiently(OPEN_PATIENCE, || {
        options.open(path).map_err(|cause| match has_code(&cause, &[ERROR_ACCESS_DENIED]) && path.is_dir() {
            true => ErrorKind::IsADirectory.into(),
            false => cause,
        })
    })
}

/// Opens a file for writing, and keeps other writers out until it is closed. `WouldBlock` if one is there already.
///
/// A share mode ends with its handle, while Windows may release a lock on bytes some time after its process has died.
pub(crate) fn open_locked(options: &OpenOptions, path: &Path) -> io::Result<File> {
    options.clone().share_mode(FILE_SHARE_READ).open(path).map_err(|cause| {
        if has_code(&cause, &[ERROR_SHARING_VIOLATION]) { io::Error::new(ErrorKind::WouldBlock, cause) } else { cause }
    })
}

/// This moves the file's cursor, on which no caller depends.
pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.seek_write(bytes, offset)
}

/// Flushes a file's content and metadata, even if it was opened only to be read.
#[allow(unsafe_code)]
pub(crate) fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        // Only a handle that may write can flush. The refusal comes before any I/O, so no failed flush is repeated.
        Err(cause) if has_code(&cause, &[ERROR_ACCESS_DENIED]) => patiently(OPEN_PATIENCE, || {
            let shared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
            // SAFETY: The handle is open. A valid result is a new handle, which nothing else owns.
            unsafe {
                match ReOpenFile(file.as_raw_handle(), GENERIC_WRITE, shared, 0) {
                    INVALID_HANDLE_VALUE => Err(io::Error::last_os_error()),
                    handle => Ok(File::from_raw_handle(handle)),
                }
            }
        })?
        .sync_all(),
        outcome => outcome,
    }
}

/// Windows has no call that starts writing a range back.
pub(crate) fn write_back(_file: &File, _offset: u64, _len: u64) {}

pub(crate) fn release(_file: &File, _offset: u64, _len: u64) {}

/// A file can be unbuffered only from its opening on.
pub(crate) fn bypass_cache(_file: &File, _bypasses: bool) {}

/// Renames a file, in place of any other of that name, and writes the change through to the disk.
///
/// `MoveFileExW` has a flag for that, but cannot replace a file that a reader has open, which the standard library can
/// where the file system allows it. So the file is flushed afterwards, which covers its metadata.
pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    patiently(RENAME_PATIENCE, || fs::rename(from, to))?;
    match patiently(OPEN_PATIENCE, || open_with_rights(to, GENERIC_WRITE)) {
        Ok(file) => file.sync_all(),
        // The file is read-only, or another program has already taken it. The rename has happened all the same, and
        // the caller syncs the directory.
        Err(_) => Ok(()),
    }
}

/// Fails for a file that some process has mapped.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).map_err(busy_if_shared)
}

/// Whether a program keeps a file open in a way that forbids replacing it, as Excel does.
pub(super) fn is_held_open(path: &Path) -> bool {
    patiently(OPEN_PATIENCE, || open_with_rights(path, DELETE))
        .is_err_and(|cause| cause.kind() == ErrorKind::ResourceBusy)
}

/// Makes the names in a directory durable. NTFS does that for a handle that may add a file or a directory to it.
pub(crate) fn sync_directory(path: &Path) -> io::Result<()> {
    let open = || open_with_rights(path, FILE_ADD_FILE).or_else(|_| open_with_rights(path, FILE_ADD_SUBDIRECTORY));
    match open()?.sync_all() {
        // Some file servers have no such call. There the flush in `rename` is all that can be asked for.
        Err(cause) if has_code(&cause, &[ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED]) => Ok(()),
        outcome => outcome,
    }
}

/// Opens what a lock on a whole directory is taken on. A directory cannot be locked, so this is a file in it, which is
/// removed when its creator closes it or dies.
pub(crate) fn open_directory_lock(path: &Path, create: bool) -> io::Result<File> {
    let flags = if create { FILE_FLAG_DELETE_ON_CLOSE } else { 0 };
    OpenOptions::new().read(true).write(create).create(create).custom_flags(flags).open(path.join("running"))
}

/// The standard library gives neither a file's number nor the time at which its metadata changed.
#[allow(unsafe_code)]
pub(crate) fn status_of(file: &File) -> io::Result<FileStatus> {
    let (mut about, mut times) = (BY_HANDLE_FILE_INFORMATION::default(), FILE_BASIC_INFO::default());
    let (handle, room) = (file.as_raw_handle(), size_of::<FILE_BASIC_INFO>() as u32);
    // SAFETY: The handle is open, and each call is given the structure that it fills.
    let has_failed = unsafe {
        GetFileInformationByHandle(handle, &raw mut about) == 0
            || GetFileInformationByHandleEx(handle, FileBasicInfo, (&raw mut times).cast(), room) == 0
    };
    if has_failed {
        return Err(io::Error::last_os_error());
    }
    let joined = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    // FAT keeps no time of the last change.
    let changed = if times.ChangeTime == 0 { times.LastWriteTime } else { times.ChangeTime };
    Ok(FileStatus {
        identity: (about.dwVolumeSerialNumber.into(), joined(about.nFileIndexHigh, about.nFileIndexLow)),
        len: joined(about.nFileSizeHigh, about.nFileSizeLow),
        times: [times.LastWriteTime, changed].map(nanos_since_1970),
    })
}

pub(crate) fn status_at(path: &Path) -> io::Result<FileStatus> {
    status_of(&open_with_rights(path, FILE_READ_ATTRIBUTES)?)
}

/// Windows counts steps of 100 ns since 1601.
fn nanos_since_1970(steps: i64) -> i128 {
    const SECONDS_BEFORE_1970: i128 = 11_644_473_600;
    i128::from(steps) * 100 - SECONDS_BEFORE_1970 * 1_000_000_000
}
