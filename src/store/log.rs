//! The log: the commits since the manifest was written, one frame each. docs/format.md has its layout.
//!
//! A log is appended to only by the process that created it, so a torn frame is never followed by a whole one.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::format;
use super::keys::Seed;
use crate::disk::{Disk, File, Mode};
use crate::error::{Error, Result};

const MAGIC: &[u8; 8] = b"lkp log\0";
/// The file's header, then its mark.
const START: u64 = format::HEADER_LEN as u64 + 8;
const FRAME_HEADER: usize = 40;
const READ_BLOCK: u64 = 256 << 10;

/// Starts each frame. It differs for every log, so no other log's frame, and no user's value, passes for one.
fn mark(seed: Seed, number: u64) -> [u8; 8] {
    (seed.0 ^ number).to_le_bytes()
}

/// Stands at the front of a frame's body, and the records of the caches follow it.
#[derive(Serialize, Deserialize)]
struct Contents {
    bookmark: Vec<u8>,
    /// Names, and how many bytes of records each has.
    caches: Vec<(String, u64)>,
}

struct FrameHeader {
    commit: u64,
    contents_len: u64,
    records_len: u64,
    records_checksum: u32,
}

impl FrameHeader {
    fn encode(&self, mark: [u8; 8]) -> Vec<u8> {
        let mut bytes =
            [mark, self.commit.to_le_bytes(), self.contents_len.to_le_bytes(), self.records_len.to_le_bytes()].concat();
        bytes.extend(self.records_checksum.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    fn decode(bytes: &[u8], mark: [u8; 8]) -> Option<Self> {
        let body = format::checked(bytes.get(..FRAME_HEADER)?)?.strip_prefix(&mark)?;
        let (&[commit, contents_len, records_len], checksum) = body.as_chunks() else { return None };
        Some(Self {
            commit: u64::from_le_bytes(commit),
            contents_len: u64::from_le_bytes(contents_len),
            records_len: u64::from_le_bytes(records_len),
            records_checksum: u32::from_le_bytes(checksum.try_into().ok()?),
        })
    }
}

pub(super) struct LogWriter {
    file: File,
    mark: [u8; 8],
    commits: u64,
    pub len: u64,
}

/// A frame that lacks its header, and so does not count yet.
pub(super) struct OpenFrame {
    file: File,
    offset: u64,
    header: Vec<u8>,
}

impl LogWriter {
    pub fn create(disk: &Disk, path: &Path, seed: Seed, number: u64) -> Result<Self> {
        let (file, mark) = (disk.open(path, Mode::Create)?, mark(seed, number));
        file.write_at(&[&format::header(MAGIC)[..], &mark].concat(), 0)?;
        file.sync()?;
        Ok(Self { file, mark, commits: 0, len: START })
    }

    /// Writes the body of a commit. The frame before it must have been closed.
    pub fn append(&mut self, bookmark: &[u8], caches: &[(&str, &[u8])]) -> Result<OpenFrame> {
        let sizes = caches.iter().map(|(name, records)| (name.to_string(), records.len() as u64)).collect();
        let contents = format::seal(&Contents { bookmark: bookmark.to_vec(), caches: sizes })?;
        let (offset, mut checksum) = (self.len, crc32fast::Hasher::new());
        self.file.write_at(&contents, offset + FRAME_HEADER as u64)?;
        let records_start = offset + (FRAME_HEADER + contents.len()) as u64;
        self.len = records_start;
        for (_, records) in caches {
            checksum.update(records);
            self.file.write_at(records, self.len)?;
            self.len += records.len() as u64;
        }
        self.commits += 1;
        let header = FrameHeader {
            commit: self.commits,
            contents_len: contents.len() as u64,
            records_len: self.len - records_start,
            records_checksum: checksum.finalize(),
        };
        Ok(OpenFrame { file: self.file.clone(), offset, header: header.encode(self.mark) })
    }
}

impl OpenFrame {
    pub fn close(self) -> Result<()> {
        self.file.write_at(&self.header, self.offset)?;
        self.file.sync()
    }
}

/// A whole frame.
pub(super) struct Commit {
    pub bookmark: Vec<u8>,
    /// Names, and where in the file the records of each are.
    pub caches: Vec<(String, Range<u64>)>,
}

pub(super) struct LogReader {
    pub file: File,
    mark: [u8; 8],
    commits: u64,
    offset: u64,
    len: u64,
}

impl LogReader {
    pub fn open(file: File, seed: Seed, number: u64) -> Result<Self> {
        let (mut start, mark) = ([0; START as usize], mark(seed, number));
        let read = file.read_at(&mut start, 0)?;
        format::check_header(&start[..read], MAGIC, file.path())?;
        if start[format::HEADER_LEN..read] != mark {
            return Err(Error::damaged(file.path(), "it is not the file that the manifest names"));
        }
        Ok(Self { len: file.len()?, file, mark, commits: 0, offset: START })
    }

    /// `None` at the end, and at a torn last frame.
    pub fn next(&mut self) -> Result<Option<Commit>> {
        if let Some(commit) = self.read_frame()? {
            return Ok(Some(commit));
        }
        // A commit starts only when the one before it is on disk, so a later one proves that this one was whole.
        if !self.has_later_frame()? {
            return Ok(None);
        }
        // Unless a live writer has closed both frames just now.
        let damaged = format!("commit {} at byte {} fails its checksum", self.commits + 1, self.offset);
        self.read_frame()?.ok_or_else(|| Error::damaged(self.file.path(), damaged)).map(Some)
    }

    /// The bytes of a range, or as many of them as the file has.
    fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; range.end.min(self.len).saturating_sub(range.start) as usize];
        let read = self.file.read_at(&mut bytes, range.start)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    fn read_frame(&mut self) -> Result<Option<Commit>> {
        let contents_start = self.offset + FRAME_HEADER as u64;
        let header = FrameHeader::decode(&self.read(self.offset..contents_start)?, self.mark);
        let Some(header) = header.filter(|header| header.commit == self.commits + 1) else { return Ok(None) };
        let mut start = contents_start.saturating_add(header.contents_len);
        let end = start.saturating_add(header.records_len);
        if end > self.len {
            return Ok(None);
        }
        let mut checksum = crc32fast::Hasher::new();
        for block in (start..end).step_by(READ_BLOCK as usize) {
            checksum.update(&self.read(block..end.min(block + READ_BLOCK))?);
        }
        let contents = format::unseal::<Contents>(&self.read(contents_start..start)?);
        let Some(contents) = contents.filter(|_| format::passes(checksum.finalize(), header.records_checksum)) else {
            return Ok(None);
        };
        let mut caches = Vec::new();
        for (name, len) in contents.caches {
            caches.push((name, start..start.saturating_add(len)));
            start = start.saturating_add(len);
        }
        if start != end {
            return Ok(None);
        }
        (self.offset, self.commits) = (end, header.commit);
        Ok(Some(Commit { bookmark: contents.bookmark, caches }))
    }

    fn has_later_frame(&self) -> Result<bool> {
        for start in (self.offset..self.len).step_by(READ_BLOCK as usize) {
            let block = self.read(start..start + READ_BLOCK + FRAME_HEADER as u64)?;
            let mut headers = memchr::memmem::find_iter(&block, &self.mark)
                .filter_map(|at| FrameHeader::decode(&block[at..], self.mark));
            if headers.any(|header| header.commit > self.commits + 1) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::error::StorageFault;
    use crate::testing::simulated::Simulated;

    const SEED: Seed = Seed(0b0110);
    const NUMBER: u64 = 0b0011;

    /// A log whose commits have so many bytes of records, and where each frame ends.
    fn log_of(lengths: &[usize]) -> (Vec<u8>, Vec<usize>) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut log = LogWriter::create(&Simulated::new(0).disk(), &path, SEED, NUMBER).unwrap();
        let commit = |&len: &usize| {
            let records = Vec::from_iter((0..len).map(|nth| (nth % 251) as u8));
            log.append(b"bookmark", &[("rows", &records)]).unwrap().close().unwrap();
            log.len as usize
        };
        let ends = lengths.iter().map(commit).collect();
        (fs::read(path).unwrap(), ends)
    }

    fn commits_in(bytes: &[u8], number: u64) -> Result<usize> {
        let file = Disk::real().open(&std::env::temp_dir(), Mode::Scratch)?;
        file.write_at(bytes, 0)?;
        let mut log = LogReader::open(file, SEED, number)?;
        std::iter::from_fn(|| log.next().transpose()).try_fold(0, |count, commit| commit.map(|_| count + 1))
    }

    #[test]
    fn no_other_log_of_the_store_passes_for_it() {
        let (bytes, _) = log_of(&[10]);
        assert_eq!(commits_in(&bytes, NUMBER).unwrap(), 1);
        for other in (0..16).filter(|&other| other != NUMBER) {
            assert_eq!(commits_in(&bytes, other).unwrap_err().storage_fault(), Some(StorageFault::Damaged));
        }
    }

    #[test]
    fn every_block_of_a_large_commit_is_checked() {
        let (whole, ends) = log_of(&[2 * READ_BLOCK as usize + 100]);
        assert_eq!(commits_in(&whole, NUMBER).unwrap(), 1);
        for place in [200, READ_BLOCK as usize + 200, ends[0] - 1] {
            let mut bytes = whole.clone();
            bytes[place] ^= 1;
            assert_eq!(commits_in(&bytes, NUMBER).unwrap(), 0);
        }
    }

    #[test]
    fn a_later_frame_is_found_even_if_its_header_lies_in_two_blocks() {
        let boundary = (START + READ_BLOCK) as usize;
        let filling = READ_BLOCK as usize - (log_of(&[READ_BLOCK as usize]).1[0] - boundary);
        for before in [0, 1, FRAME_HEADER / 2, FRAME_HEADER - 1, FRAME_HEADER] {
            let (mut bytes, ends) = log_of(&[filling - before, 10]);
            assert_eq!(ends[0], boundary - before);
            bytes[200] ^= 1;
            assert_eq!(commits_in(&bytes, NUMBER).unwrap_err().storage_fault(), Some(StorageFault::Damaged));
        }
    }

    #[test]
    fn the_error_says_which_commit_is_damaged() {
        let (mut bytes, ends) = log_of(&[10; 4]);
        bytes[ends[2] - 1] ^= 1;
        let error = commits_in(&bytes, NUMBER).unwrap_err();
        assert!(error.message().contains(&format!("commit 3 at byte {}", ends[1])), "{error}");
    }
}
