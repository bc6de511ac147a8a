//! What every file of a store starts with, and how structured data is sealed.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// The version of the manifest, the log and the segments that are written. Files of every earlier version are read.
pub(super) const VERSION: u32 = 2;

pub(super) const HEADER_LEN: usize = 16;

/// The most that a manifest, a footer or a bookmark may decode to.
const LIMIT: usize = 64 << 20;

/// The kind of file, the version, and a checksum that tells a newer version from a flipped bit.
pub(super) fn header(magic: &[u8; 8]) -> Vec<u8> {
    let mut header = [&magic[..], &VERSION.to_le_bytes()].concat();
    header.extend(crc32fast::hash(&header).to_le_bytes());
    header
}

/// The version of a file that starts with these bytes.
pub(super) fn check_header(bytes: &[u8], magic: &[u8; 8], path: &Path) -> Result<u32> {
    let header = bytes.get(..HEADER_LEN).and_then(checked).and_then(|header| header.strip_prefix(magic));
    match header.and_then(|version| version.try_into().ok()).map(u32::from_le_bytes) {
        Some(version @ 1..=VERSION) => Ok(version),
        Some(other) => Err(Error::storage(format!(
            "{} has format version {other}, and this lkp reads versions up to {VERSION}",
            path.display()
        ))
        .with_hint("upgrade lkp")),
        None => Err(Error::damaged(path, "its header is wrong for this kind of file")),
    }
}

/// The bytes in front of a checksum that they pass.
pub(super) fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (body, checksum) = bytes.split_last_chunk()?;
    passes(crc32fast::hash(body), u32::from_le_bytes(*checksum)).then_some(body)
}

#[inline]
pub(super) fn passes(computed: u32, stored: u32) -> bool {
    #[cfg(fuzzing)]
    if IGNORE_CHECKSUMS.get() {
        return true;
    }
    computed == stored
}

#[cfg(fuzzing)]
thread_local! {
    /// A fuzzer cannot forge checksums, so a target sets this to reach the code behind them.
    pub(crate) static IGNORE_CHECKSUMS: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// A value in bincode's standard form, then a checksum.
pub(crate) fn seal(value: &impl Serialize) -> Result<Vec<u8>> {
    let encoded = bincode::serde::encode_to_vec(value, bincode::config::standard()).ok();
    // Decoding counts what it allocates, which is more than it reads.
    let mut bytes = encoded.filter(|bytes| bytes.len() <= LIMIT / 4).ok_or_else(|| {
        Error::job("the store's bookmark and its list of caches would take more than 16 MiB")
            .with_hint("keep large data in a cache")
    })?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

pub(crate) fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let config = bincode::config::standard().with_limit::<LIMIT>();
    Some(bincode::serde::borrow_decode_from_slice(checked(bytes)?, config).ok()?.0)
}
