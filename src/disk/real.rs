//! The operating system's file system.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use memmap2::Mmap;

use super::{AccessCopy, FileSystem, FileVersion, Handle, Mode};
use crate::platform;

pub(crate) struct Real;

impl FileSystem for Real {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn Handle>> {
        let file = match mode {
            Mode::Scratch => tempfile::tempfile_in(path)?,
            Mode::Lock => platform::open_locked(&options_for(mode), path)?,
            _ => platform::open(&options_for(mode), path)?,
        };
        Ok(Box::new(file))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        platform::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        platform::remove(path)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect()
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        platform::sync_directory(path)
    }

    fn set_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        platform::set_mode(path, mode)
    }

    fn copy_access(&self, from: &Path, to: &Path, copy: AccessCopy) -> io::Result<()> {
        platform::copy_access(from, to, copy)
    }
}

fn options_for(mode: Mode) -> OpenOptions {
    let mut options = OpenOptions::new();
    options
        .read(true)
        .write(mode != Mode::Read)
        .create(matches!(mode, Mode::Create | Mode::CreatePrivate | Mode::Lock))
        .truncate(matches!(mode, Mode::Create | Mode::CreatePrivate));
    if mode == Mode::CreatePrivate {
        platform::create_private(&mut options);
    }
    options
}

impl Handle for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        platform::read_at(self, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        platform::write_at(self, bytes, offset)
    }

    fn version(&self) -> io::Result<FileVersion> {
        platform::status_of(self).map(FileVersion::of)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        File::set_len(self, len)
    }

    fn sync(&self) -> io::Result<()> {
        platform::sync(self)
    }

    #[allow(unsafe_code)]
    fn map(&self) -> io::Result<Mmap> {
        // SAFETY: only finished files of a store are mapped. lkp never writes to one again or reuses its name, and
        // removing it leaves the mapping whole. Another program must not change it: docs/recovery.md says so.
        unsafe { Mmap::map(self) }
    }

    fn write_back(&self, offset: u64, len: u64) {
        platform::write_back(self, offset, len);
    }

    fn release(&self, offset: u64, len: u64) {
        platform::release(self, offset, len);
    }

    fn bypass_cache(&self, bypasses: bool) {
        platform::bypass_cache(self, bypasses);
    }
}
