//! Appends to a file that will be synced and not read again soon, such as an output.
//!
//! Through the page cache, each byte costs a new page and a copy, and that is a fifth of a quick load. So whole blocks
//! are written past it, in the background, while the next block fills. The bytes before the first block boundary, and
//! those of a block that is flushed early, are written in the ordinary way. The two kinds of write never overlap in time.

use memmap2::MmapMut;

use super::memory::aligned_buffer;
use super::{Background, File};
use crate::error::{Error, Result};

/// A larger block would not be written more quickly.
const LARGEST_BLOCK: usize = 4 << 20;

pub(crate) struct WriteBehind {
    file: File,
    block_len: usize,
    has_memory: bool,
    /// Where the next byte goes.
    end: u64,
    /// The last `filled` bytes are only in this block, which starts at a multiple of the block's length.
    filling: Option<MmapMut>,
    filled: usize,
    /// The write of the block before it, which gives the buffer back.
    writing: Option<Background<MmapMut>>,
    /// After an error, bytes that were appended may be missing, so every later call fails too.
    failure: Option<Error>,
}

impl WriteBehind {
    /// More memory than this would not be used.
    pub const MOST_MEMORY: usize = 2 * LARGEST_BLOCK;

    /// The file has `len` bytes. Without `memory`, every write is an ordinary one.
    pub fn new(file: File, len: u64, memory: usize) -> Self {
        let block_len = (memory / 2).checked_ilog2().map_or(LARGEST_BLOCK, |bits| LARGEST_BLOCK.min(1 << bits));
        Self {
            file,
            block_len,
            has_memory: memory > 1,
            end: len,
            filling: None,
            filled: 0,
            writing: None,
            failure: None,
        }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// An error may be that of bytes which were appended earlier.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.unless_failed(|this| this.append_by_blocks(bytes))
    }

    fn unless_failed(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.failure = self.failure.take().or_else(|| write(self).err());
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn append_by_blocks(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let in_block = (self.end % self.block_len as u64) as usize;
            let (taken, rest) = bytes.split_at(bytes.len().min(self.block_len - in_block));
            // A file that stays within one block never gets a buffer.
            if self.has_memory && self.end > 0 && in_block == self.filled {
                self.fill(taken)?;
            } else {
                self.file.write_at(taken, self.end)?;
                self.end += taken.len() as u64;
                if in_block + taken.len() == self.block_len {
                    release_before(&self.file, self.end);
                }
            }
            bytes = rest;
        }
        Ok(())
    }

    fn fill(&mut self, bytes: &[u8]) -> Result<()> {
        let new_block = || aligned_buffer(self.block_len).map_err(|cause| Error::io("write", self.file.path(), &cause));
        let mut block = self.filling.take().map_or_else(new_block, Ok)?;
        block[self.filled..][..bytes.len()].copy_from_slice(bytes);
        (self.filled, self.end) = (self.filled + bytes.len(), self.end + bytes.len() as u64);
        if self.filled < self.block_len {
            self.filling = Some(block);
            return Ok(());
        }
        (self.filling, self.filled) = (self.wait()?, 0);
        let (file, end) = (self.file.clone(), self.end);
        self.writing = Some(Background::start(move || {
            file.write_past_cache(&block, end - block.len() as u64)?;
            release_before(&file, end);
            Ok(block)
        }));
        Ok(())
    }

    fn wait(&mut self) -> Result<Option<MmapMut>> {
        self.writing.take().map(Background::wait).transpose()
    }

    /// Makes the file hold all that was appended. It does not sync.
    pub fn flush(&mut self) -> Result<()> {
        self.unless_failed(|this| {
            let (written, filled) = (this.wait()?, std::mem::take(&mut this.filled));
            this.filling = this.filling.take().or(written);
            this.filling.as_ref().map_or(Ok(()), |block| this.file.write_at(&block[..filled], this.end - filled as u64))
        })
    }

    pub fn is_flushed(&self) -> bool {
        self.filled == 0 && self.writing.is_none() && self.failure.is_none()
    }
}

/// Has the disk start on what is in the page cache, so that a sync has little left to wait for. Pages are freed only
/// once they are written, so the range reaches some blocks back.
fn release_before(file: &File, end: u64) {
    let start = end.saturating_sub(9 * LARGEST_BLOCK as u64);
    file.release(start, end - start);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::{Disk, Mode};

    #[test]
    fn the_file_holds_every_byte_after_each_flush() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let path = folder.path().join("file");
        // No file system writes blocks of 64 bytes past its cache.
        for memory in [0, 128, 8 << 10, 200 << 10] {
            let (file, mut expected) = (Disk::real().open(&path, Mode::Create).unwrap(), b"head".to_vec());
            file.write_at(&expected, 0).unwrap();
            let mut out = WriteBehind::new(file, 4, memory);
            for round in 1..=100 {
                let bytes = Vec::from_iter((0..random.usize(..memory / 4 + 100)).map(|_| random.u8(..)));
                out.append(&bytes).unwrap();
                expected.extend(bytes);
                if round % 20 == 0 {
                    out.flush().unwrap();
                    assert!(std::fs::read(&path).unwrap() == expected, "with {memory} bytes of memory");
                }
            }
        }
    }

    #[test]
    fn an_error_of_the_background_is_reported_by_every_later_call() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut out = WriteBehind::new(Disk::real().open(file.path(), Mode::Read).unwrap(), 64, 128);
        out.append(&[0; 64]).unwrap();
        assert!(out.flush().is_err() && out.flush().is_err() && out.append(&[0]).is_err() && !out.is_flushed());
    }
}
