//! What tells that a file or an object has changed, without reading it.

use crate::platform::FileStatus;
use crate::value::Timestamp;

/// The parts of a file's metadata that differ once it has been written to or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileVersion {
    /// The device and the inode.
    pub file: (u64, u64),
    pub len: u64,
    /// When the content and when the inode last changed, in nanoseconds.
    times: [i128; 2],
    /// For an object in S3, a hash of its ETag. An object has no inode and no times.
    pub etag: Option<u128>,
}

const SECOND: i128 = 1_000_000_000;

impl FileVersion {
    pub fn of(status: FileStatus) -> Self {
        Self { file: status.identity, len: status.len, times: status.times, etag: None }
    }

    #[cfg(feature = "s3")]
    pub fn of_object(len: u64, etag: &str) -> Self {
        Self { file: (0, 0), len, times: [0, 0], etag: Some(twox_hash::XxHash3_128::oneshot(etag.as_bytes())) }
    }

    /// The version as a store keeps it. It must have been taken just now, because a file has no stamp if it changed so
    /// lately that its clock might not show another change.
    pub fn stamp(&self) -> Option<(u64, u64, i128, i128)> {
        if let Some(etag) = self.etag {
            return Some((self.len, 0, etag.cast_signed(), 0));
        }
        let (now, [modified, changed]) = (Timestamp::now().total_nanos(), self.times);
        let tick = if changed % SECOND == 0 { 2 * SECOND } else { SECOND / 20 };
        (changed + tick < now).then_some((self.len, self.file.1, modified, changed))
    }
}
