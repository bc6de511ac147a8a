//! Files. Every access goes through [`FileSystem`], so that tests can fail any call and lose what was not synced.

mod access;
mod backlog;
mod destination;
mod fingerprint;
mod memory;
mod observer;
mod pool;
mod processor;
pub(crate) mod real;
pub(crate) mod record;
pub(crate) mod s3;
pub(crate) mod serial;
pub(crate) mod sort;
mod spool;
mod threads;
mod version;
mod write_behind;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use access::private_folder_in;
pub(crate) use backlog::Backlog;
#[cfg(feature = "parquet")]
pub(crate) use backlog::Chore;
pub(crate) use destination::{check_replaceable, is_standard_output, resolve};
pub(crate) use fingerprint::Fingerprint;
use memmap2::Mmap;
pub(crate) use memory::{HUGE_PAGE, Zeroed, reserve_within, use_huge_pages, zeros};
pub(crate) use observer::{Observed, Observer};
pub(crate) use pool::Background;
pub(crate) use processor::{copy_short, prefetch, same_short, with_new_instructions};
pub(crate) use spool::{Scratch, Spool};
pub(crate) use threads::{
    GoOn, InOrder, Interrupt, STACK, Shelf, Ticket, Workers, alongside, in_parallel, lock, lock_soon,
};
pub(crate) use version::FileVersion;
pub(crate) use write_behind::WriteBehind;

use crate::error::{Error, Result};
use crate::platform;
pub(crate) use crate::platform::AccessCopy;

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    /// An existing file, to read and write.
    Write,
    /// An empty file, in place of any other of that name.
    Create,
    /// Like [`Mode::Create`], but only its owner can open a new file.
    CreatePrivate,
    /// A file with no name in the given directory, gone when it is closed.
    Scratch,
    /// A file, created if need be, with an exclusive lock that lasts until it is closed. `WouldBlock` if it is taken.
    Lock,
}

/// The calls on names.
pub(crate) trait FileSystem: Send + Sync {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn Handle>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn list(&self, directory: &Path) -> io::Result<Vec<PathBuf>>;
    fn create_directory(&self, path: &Path) -> io::Result<()>;
    #[track_caller]
    fn sync_directory(&self, path: &Path) -> io::Result<()>;
    fn set_mode(&self, path: &Path, mode: u32) -> io::Result<()>;
    /// Gives `to` the owner, group and permissions of `from`, as far as this user may.
    fn copy_access(&self, from: &Path, to: &Path, copy: AccessCopy) -> io::Result<()>;
}

/// The calls on an open file.
pub(crate) trait Handle: Send + Sync {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;
    fn version(&self) -> io::Result<FileVersion>;
    fn set_len(&self, len: u64) -> io::Result<()>;
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
    fn map(&self) -> io::Result<Mmap>;
    /// Starts writing a range back, so that a sync has less to wait for. A hint: it promises nothing.
    fn write_back(&self, _offset: u64, _len: u64) {}
    /// Like [`Handle::write_back`], and lets go of the range's clean pages.
    fn release(&self, _offset: u64, _len: u64) {}
    /// Has the next writes go past the page cache, or through it again. A system that cannot do so ignores it.
    fn bypass_cache(&self, _bypasses: bool) {}
}

/// A [`FileSystem`] whose errors name their file. It also reads the objects of S3.
#[derive(Clone)]
pub(crate) struct Disk {
    files: Arc<dyn FileSystem>,
    s3: Arc<s3::Client>,
    observer: Option<Observer>,
}

impl Disk {
    pub fn new(file_system: Arc<dyn FileSystem>) -> Self {
        Self { files: file_system, s3: Arc::new(s3::Client::new(s3::Options::default())), observer: None }
    }

    /// The same disk with a new client for S3, which has seen no object yet.
    pub fn with_s3(&self, options: s3::Options) -> Self {
        Self { s3: Arc::new(s3::Client::new(options)), ..self.clone() }
    }

    pub fn s3(&self) -> &s3::Client {
        &self.s3
    }

    pub fn real() -> Self {
        Self::new(Arc::new(real::Real))
    }

    pub fn open(&self, path: &Path, mode: Mode) -> Result<File> {
        let action = match mode {
            Mode::Read | Mode::Write => "open",
            Mode::Create | Mode::CreatePrivate => "create",
            Mode::Scratch => "create a temporary file in",
            Mode::Lock => "lock",
        };
        let failed = |cause| Error::io(action, path, &cause);
        let mut handle = match mode {
            Mode::Read if s3::is_object(path) => self.s3.open(path)?,
            _ => self.files.open(path, mode).map_err(failed)?,
        };
        if let Some(observer) = &self.observer {
            handle = observer.observe(path, handle).map_err(failed)?;
        }
        Ok(File { handle: handle.into(), path: path.into() })
    }

    /// The version of a file or an object, if there is one at this path.
    pub fn version(&self, path: &Path) -> Result<Option<FileVersion>> {
        unless_missing(match s3::is_object(path) {
            true => self.s3.version(path),
            false => platform::status_at(path).map(FileVersion::of).map_err(|cause| Error::io("inspect", path, &cause)),
        })
    }

    /// Returns a file as it is, and of an object a temporary copy under the same name. It is for a reader that needs
    /// every byte but not in order, for which each jump would otherwise be a request.
    #[cfg(feature = "parquet")]
    pub fn fetch(&self, file: File) -> Result<File> {
        if !s3::is_object(file.path()) {
            return Ok(file);
        }
        let s3::Options { scratch, interrupt, .. } = &self.s3.options;
        let folder = scratch.clone().filter(|folder| folder.is_dir()).unwrap_or_else(std::env::temp_dir);
        let copy = Self { observer: None, ..self.clone() }.open(&folder, Mode::Scratch)?;
        let mut block = vec![0; 256 << 10];
        for offset in (0..file.len()?).step_by(block.len()) {
            // An interrupt waits for a small object, so that the run can stop at a checkpoint.
            if offset > 64 << 20 {
                interrupt.check()?;
            }
            let read = file.read_at(&mut block, offset)?;
            copy.write_at(&block[..read], offset)?;
        }
        Ok(File { handle: copy.handle, path: file.path })
    }

    /// Like [`Disk::open`], with `None` for a file that is not there.
    pub fn open_if_present(&self, path: &Path, mode: Mode) -> Result<Option<File>> {
        unless_missing(self.open(path, mode))
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.files.rename(from, to).map_err(|cause| Error::io("rename a file to", to, &cause))
    }

    /// Removes a file, which may be gone already.
    pub fn remove(&self, path: &Path) -> Result<()> {
        unless_missing(self.files.remove(path).map_err(|cause| Error::io("remove", path, &cause))).map(drop)
    }

    pub fn list(&self, directory: &Path) -> Result<Vec<PathBuf>> {
        self.files.list(directory).map_err(|cause| Error::io("list", directory, &cause))
    }

    /// Makes a directory and its parents exist, durably.
    pub fn create_directories(&self, path: &Path) -> Result<()> {
        if path.file_name().is_none() {
            return Ok(());
        }
        // A link may lead to a directory that does not exist yet.
        let path = &if path.is_symlink() { resolve(path) } else { path.to_owned() };
        let parent = directory_of(path);
        if !path.is_dir() {
            self.create_directories(parent)?;
        }
        let is_new = match self.files.create_directory(path) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                return Err(Error::io("create", path, &cause));
            }
            outcome => outcome.is_ok(),
        };
        // Whoever made it may have died before syncing it, but that was not lkp where lkp cannot sync.
        self.sync_directory(parent).or_else(|error| match error.io_kind() {
            Some(io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidInput) if !is_new => Ok(()),
            _ => Err(error),
        })
    }

    #[track_caller]
    pub fn sync_directory(&self, path: &Path) -> Result<()> {
        self.files.sync_directory(path).map_err(|cause| Error::io("sync", path, &cause))
    }
}

fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.io_kind() == Some(io::ErrorKind::NotFound) => Ok(None),
        other => other.map(Some),
    }
}

/// The directory that holds `path`.
pub(crate) fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An open file. Clones share it, and no call depends on a cursor.
#[derive(Clone)]
pub(crate) struct File {
    handle: Arc<dyn Handle>,
    path: Arc<Path>,
}

impl File {
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn failed(&self, action: &str) -> impl FnOnce(io::Error) -> Error {
        move |cause| unwrap_io(action, &self.path, cause)
    }

    /// Fills `buffer`, or as much of it as the file reaches.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.handle.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(self.failed("read")(cause)),
            }
        }
        Ok(filled)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.handle.write_at(&bytes[done..], offset + done as u64) {
                Ok(0) => return Err(self.failed("write")(io::ErrorKind::WriteZero.into())),
                Ok(written) => done += written,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(self.failed("write")(cause)),
            }
        }
        Ok(())
    }

    /// Like [`File::write_at`], for aligned bytes that are not read again soon. No other write may be under way.
    pub fn write_past_cache(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.handle.bypass_cache(true);
        let written = self.write_at(bytes, offset);
        self.handle.bypass_cache(false);
        match written {
            // Each file system has its own rule for alignment, and the rest of a short write keeps to none.
            Err(error) if error.io_kind() == Some(io::ErrorKind::InvalidInput) => self.write_at(bytes, offset),
            other => other,
        }
    }

    pub fn version(&self) -> Result<FileVersion> {
        self.handle.version().map_err(self.failed("inspect"))
    }

    pub fn len(&self) -> Result<u64> {
        Ok(self.version()?.len)
    }

    pub fn set_len(&self, len: u64) -> Result<()> {
        self.handle.set_len(len).map_err(self.failed("truncate"))
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.handle.sync().map_err(self.failed("sync"))
    }

    /// Maps a file that nobody will change.
    pub fn map(&self) -> Result<Mmap> {
        self.handle.map().map_err(self.failed("map"))
    }

    /// See [`Handle::write_back`].
    pub fn write_back(&self, offset: u64, len: u64) {
        self.handle.write_back(offset, len);
    }

    /// See [`Handle::release`].
    pub fn release(&self, offset: u64, len: u64) {
        self.handle.release(offset, len);
    }

    /// A `Read` and `Write` cursor that starts at `offset`.
    pub fn stream(&self, offset: u64) -> Stream {
        Stream { file: self.clone(), offset }
    }
}

/// A [`File`] with a cursor. Its I/O errors wrap an [`Error`], which [`unwrap_io`] gets back.
pub(crate) struct Stream {
    file: File,
    offset: u64,
}

impl io::Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}

impl io::Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(bytes, self.offset)?;
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The [`Error`] that a [`Stream`] put into `cause`, or else a new one.
pub(crate) fn unwrap_io(action: &str, path: &Path, cause: io::Error) -> Error {
    cause.downcast::<Error>().unwrap_or_else(|cause| Error::io(action, path, &cause))
}
