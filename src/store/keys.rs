//! Keys with their hashes. A store has one seed, so a key is hashed once for its overlay and all its segments.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

/// The random seed of a store's XXH3 hashes. It also tells its files from those of other stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Seed(pub(super) u64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Key<'a> {
    pub bytes: &'a [u8],
    pub hash: u64,
}

impl<'a> Key<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8], seed: Seed) -> Self {
        Self { bytes, hash: XxHash3_64::oneshot_with_seed(seed.0, bytes) }
    }
}

/// Many keys in one buffer.
#[derive(Default)]
pub(crate) struct Keys {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    hashes: Vec<u64>,
}

impl Keys {
    /// Writes `count` keys with `write`, which appends the key of that number.
    #[inline]
    pub fn new(count: usize, seed: Seed, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        let mut bytes = Vec::with_capacity(16 * count);
        let (mut ends, mut hashes, mut start) = (vec![0; count], vec![Key::new(&[], seed).hash; count], 0);
        for (nth, end) in ends.iter_mut().enumerate() {
            write(nth, &mut bytes);
            *end = bytes.len();
        }
        // Hashing has a loop of its own, because the processor stalls on a wide read of bytes that it has just written.
        for (hash, &end) in hashes.iter_mut().zip(&ends).filter(|_| !bytes.is_empty()) {
            *hash = Key::new(&bytes[std::mem::replace(&mut start, end)..end], seed).hash;
        }
        Self { bytes, ends, hashes }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn bytes(&self, nth: usize) -> &[u8] {
        &self.bytes[nth.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[nth]]
    }

    #[inline]
    pub fn hash(&self, nth: usize) -> u64 {
        self.hashes[nth]
    }

    #[inline]
    pub fn get(&self, nth: usize) -> Key<'_> {
        Key { bytes: self.bytes(nth), hash: self.hashes[nth] }
    }
}
