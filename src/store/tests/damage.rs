//! Each kind of damage in each kind of file. Every read gives the right answer or an error that names the file.

use std::fs;

use crate::store::Snapshot;
use crate::store::format::{HEADER_LEN, VERSION};
use crate::store::sample::{COMMITS, LOG, MANIFEST, OTHER_SEGMENT, SEGMENT, Sample, open};

impl Sample {
    /// Overwrites `len` bytes at every `step`th offset. Each must be noticed, unless it touches the log's last frame,
    /// which a power cut could have torn as well.
    fn overwrite_everywhere(&self, file: &str, step: usize, len: usize, change: impl Fn(usize, u8) -> u8) {
        let whole = self.bytes(file);
        for start in (0..whole.len()).step_by(step) {
            let (mut damaged, end) = (whole.clone(), whole.len().min(start + len));
            (start..end).for_each(|offset| damaged[offset] = change(offset, whole[offset]));
            let Some(first) = (start..end).find(|&offset| damaged[offset] != whole[offset]) else { continue };
            if let Ok(commit) = self.read_with(file, |bytes| *bytes = damaged) {
                assert!(file == LOG && end > self.last_frame(), "damage at {start} of {file} went unnoticed");
                assert_eq!(usize::from(commit) + 1, self.frames.partition_point(|&frame| frame <= first));
            }
        }
    }
}

fn flipped_bit(file: &str) {
    Sample::new().overwrite_everywhere(file, if file == SEGMENT { 3 } else { 1 }, 1, |at, byte| byte ^ 1 << (at % 8));
}

fn zeroed_block(file: &str) {
    Sample::new().overwrite_everywhere(file, 32, 64, |_, _| 0);
}

/// Wherever a length stands, these bytes make it 2⁶⁴ − 1 or nearly so.
fn huge_length(file: &str) {
    Sample::new().overwrite_everywhere(file, if file == SEGMENT { 11 } else { 2 }, 9, |_, _| 0xff);
}

fn cut_short(file: &str) {
    let sample = Sample::new();
    for len in (0..sample.bytes(file).len()).step_by(if file == SEGMENT { 16 } else { 1 }) {
        match sample.read_with(file, |bytes| bytes.truncate(len)) {
            Ok(commit) => {
                assert!(file == LOG && usize::from(commit) + 1 == sample.frames.partition_point(|&at| at <= len))
            }
            Err(_) => assert!(file != LOG || len < sample.frames[0]),
        }
    }
}

fn missing(file: &str) {
    let sample = Sample::new();
    fs::remove_file(sample.path(file)).unwrap();
    assert!(sample.read(file).unwrap_err().message().contains("missing"));
}

fn swapped(file: &str) {
    let sample = Sample::new();
    for other in [MANIFEST, SEGMENT, OTHER_SEGMENT, LOG].into_iter().filter(|&other| other != file) {
        sample.read_with(file, |bytes| *bytes = sample.bytes(other)).unwrap_err();
    }
    // With another store's manifest, it is all the other files that look wrong.
    fs::write(sample.path(file), Sample::new().bytes(file)).unwrap();
    assert!(sample.read(if file == MANIFEST { "" } else { file }).unwrap_err().message().contains("is damaged"));
}

fn newer_version(file: &str) {
    let error = Sample::new()
        .read_with(file, |bytes| {
            bytes[8..12].copy_from_slice(&(VERSION + 1).to_le_bytes());
            let checksum = crc32fast::hash(&bytes[..12]);
            bytes[12..HEADER_LEN].copy_from_slice(&checksum.to_le_bytes());
        })
        .unwrap_err();
    assert_eq!(error.hint(), Some("upgrade lkp"));
}

macro_rules! in_each_file {
    ($($kind:ident),*) => {$(
        mod $kind {
            #[test]
            fn manifest() {
                super::$kind(super::MANIFEST);
            }

            #[test]
            fn segment() {
                super::$kind(super::SEGMENT);
            }

            #[test]
            fn log() {
                super::$kind(super::LOG);
            }
        }
    )*};
}

in_each_file!(flipped_bit, zeroed_block, huge_length, cut_short, missing, swapped, newer_version);

#[test]
fn a_whole_store_reads_to_its_last_commit() {
    assert_eq!(Sample::new().read("").unwrap(), COMMITS);
}

#[test]
fn a_bad_frame_in_the_middle_of_the_log_is_never_a_torn_tail() {
    let sample = Sample::new();
    for frame in sample.frames.windows(2) {
        sample.read_with(LOG, |bytes| bytes[frame[0]..frame[1]].fill(0)).unwrap_err();
        sample.read_with(LOG, |bytes| drop(bytes.drain(frame[0]..frame[1]))).unwrap_err();
        sample.read_with(LOG, |bytes| bytes[frame[0]..sample.last_frame()].fill(0xa5)).unwrap_err();
    }
}

#[test]
fn a_huge_length_with_a_good_checksum_allocates_nothing() {
    let sample = Sample::new();
    let reseal = |bytes: &mut [u8]| {
        let (body, checksum) = bytes.split_last_chunk_mut().unwrap();
        *checksum = crc32fast::hash(body).to_le_bytes();
    };
    for field in [16, 24] {
        let forge = |bytes: &mut Vec<u8>| {
            let header = &mut bytes[sample.frames[0]..][..40];
            header[field..field + 8].copy_from_slice(&(1u64 << 60).to_le_bytes());
            reseal(header);
        };
        sample.read_with(LOG, forge).unwrap_err();
    }
    let forge = |bytes: &mut Vec<u8>| {
        // A seed, the next file's number, and a bookmark of 2⁶⁰ bytes.
        bytes.splice(HEADER_LEN.., [&[1, 4, 253][..], &(1u64 << 60).to_le_bytes(), &[0; 4]].concat());
        reseal(&mut bytes[HEADER_LEN..]);
    };
    sample.read_with(MANIFEST, forge).unwrap_err();
}

#[test]
fn abandon_mends_a_damaged_log() {
    let sample = Sample::new();
    fs::write(sample.path(LOG), b"").unwrap();
    open(sample.folder.path(), 1 << 20).abandon().unwrap();
    assert_eq!(sample.read("").unwrap(), 0);
}

#[test]
fn a_load_mends_a_damaged_segment() {
    let sample = Sample::new();
    fs::write(sample.path(OTHER_SEGMENT), b"").unwrap();
    let mut store = open(sample.folder.path(), 1 << 20);
    store.load("other", [("key", "value")]).unwrap();
    store.publish(b"").unwrap();
    Snapshot::open(sample.folder.path()).unwrap().verify().unwrap();
}

#[test]
fn a_damaged_block_that_is_checked_ahead_fails_only_the_probes_that_need_it() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = crate::store::Store::open(folder.path()).unwrap();
    let keys = Vec::from_iter((0..2000).map(|nth| format!("key {nth:04}")));
    store.load("rows", keys.iter().map(|key| (key, key.repeat(9)))).unwrap();
    store.publish(b"").unwrap();
    drop(store);
    let path = folder.path().join("000001.segment");
    let mut bytes = fs::read(&path).unwrap();
    let place = memchr::memmem::rfind(&bytes, b"key 1900").unwrap();
    bytes[place] ^= 1;
    fs::write(&path, bytes).unwrap();

    let snapshot = Snapshot::open(folder.path()).unwrap();
    let rows = snapshot.cache("rows").unwrap();
    // The first round touches enough blocks for the others to check the whole file.
    for _ in 0..3 {
        assert!(snapshot.get_many(rows, &keys[..1000]).unwrap().iter().all(Option::is_some));
    }
    assert!(snapshot.get_many(rows, &keys[1900..1901]).unwrap_err().message().contains("fails its checksum"));
}
