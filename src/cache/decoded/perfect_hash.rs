//! Gives each of a known set of hashes a place of its own, so that a probe never has to look in a second place.
//!
//! The hashes fall into buckets of about two. Each bucket has a *pilot*, a number that is mixed into its hashes and
//! that was chosen to send them all to free places. The largest buckets choose first, while most places are free.

use std::cmp::Reverse;

pub(super) struct PerfectHash {
    pilots: Vec<u16>,
    places: usize,
}

impl PerfectHash {
    /// The most memory that [`PerfectHash::new`] takes for each hash, the hash included.
    pub const BYTES_PER_HASH: usize = 32;

    /// One place in nine stays free, or the last buckets would have to try many pilots.
    pub fn places_for(hashes: usize) -> usize {
        hashes + hashes / 8 + 8
    }

    /// `None` if no pilot separates the hashes of some bucket, as when two of them are equal.
    pub fn new(mut hashes: Vec<u64>) -> Option<Self> {
        let mut table = Self { pilots: vec![0; hashes.len() / 2 + 1], places: Self::places_for(hashes.len()) };
        hashes.sort_unstable();
        let mut buckets = Vec::with_capacity(table.pilots.len());
        buckets.extend(hashes.chunk_by(|&a, &b| table.bucket(a) == table.bucket(b)));
        buckets.sort_unstable_by_key(|bucket| Reverse(bucket.len()));
        let mut is_taken = vec![false; table.places];
        for hashes in buckets {
            let bucket = table.bucket(hashes[0]);
            table.pilots[bucket] = (0..=u16::MAX).find(|&pilot| table.take_places(hashes, pilot, &mut is_taken))?;
        }
        Some(table)
    }

    /// Takes the places that this pilot gives the hashes, or none if one of them is not free.
    fn take_places(&self, hashes: &[u64], pilot: u16, is_taken: &mut [bool]) -> bool {
        let places = hashes.iter().map(|&hash| self.place_with(hash, pilot));
        let Some(taken) = places.clone().position(|place| std::mem::replace(&mut is_taken[place], true)) else {
            return true;
        };
        places.take(taken).for_each(|place| is_taken[place] = false);
        false
    }

    /// A hash that is not of the set gets some place too.
    #[inline(always)]
    pub fn place(&self, hash: u64) -> usize {
        self.place_with(hash, self.pilots[self.bucket(hash)])
    }

    #[inline(always)]
    fn bucket(&self, hash: u64) -> usize {
        scale(hash, self.pilots.len())
    }

    #[inline(always)]
    fn place_with(&self, hash: u64, pilot: u16) -> usize {
        const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
        scale((hash ^ u64::from(pilot).wrapping_mul(ODD)).wrapping_mul(ODD), self.places)
    }
}

/// A number below `len` that rises with the hash.
#[inline(always)]
fn scale(hash: u64, len: usize) -> usize {
    ((u128::from(hash) * len as u128) >> 64) as usize
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_hash_has_a_place_of_its_own() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in (0..100).chain([1000, 30_000]) {
            let hashes = Vec::from_iter((0..len).map(|_| random.u64(..)));
            let table = PerfectHash::new(hashes.clone()).unwrap();
            let places: HashSet<usize> = hashes.iter().map(|&hash| table.place(hash)).collect();
            assert_eq!(places.len(), len);
            assert!(places.iter().all(|&place| place < PerfectHash::places_for(len)));
        }
    }

    #[test]
    fn equal_hashes_cannot_be_separated() {
        assert!(PerfectHash::new(vec![1, 7, 7]).is_none());
    }
}
