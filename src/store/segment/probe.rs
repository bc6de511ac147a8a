//! Finds keys through the hash index.

use super::Segment;
use super::hash_index::{self, BUCKET, Bucket};
use crate::disk::record;
use crate::error::Result;
use crate::store::keys::{Key, Keys};

/// A key's value, or `Some(None)` if the segment has its deletion.
pub(in crate::store) type Found<'a> = Option<Option<&'a [u8]>>;

impl Segment {
    #[inline(always)]
    fn home_offset(&self, hash: u64) -> usize {
        self.footer.buckets.start as usize + BUCKET * hash_index::home(hash, self.footer.homes)
    }

    #[inline(always)]
    fn bucket_at(&self, offset: usize) -> Result<&Bucket> {
        let bucket = self.blocks.map.get(offset..self.footer.buckets.end as usize).and_then(<[u8]>::first_chunk);
        let bucket = bucket.ok_or_else(|| self.blocks.damaged("its hash index points past its end"))?;
        self.blocks.check_at(offset).map(|()| bucket)
    }

    #[inline]
    pub(in crate::store) fn get(&self, key: Key<'_>) -> Result<Found<'_>> {
        let mut offset = self.home_offset(key.hash);
        loop {
            let bucket = self.bucket_at(offset)?;
            let mut slots = hash_index::slots_with(bucket, hash_index::tag(key.hash));
            while slots != 0 {
                let ((stored, value), _) = self.entry_at(hash_index::address(bucket, slots))?;
                if record::same(stored, key.bytes) {
                    return Ok(Some(value));
                }
                slots &= slots - 1;
            }
            if !hash_index::overflows(bucket) {
                return Ok(None);
            }
            offset += BUCKET;
        }
    }

    /// The address of the first record that has the tag of this hash.
    #[inline(always)]
    fn candidate(&self, hash: u64) -> Result<Option<usize>> {
        let mut offset = self.home_offset(hash);
        loop {
            let bucket = self.bucket_at(offset)?;
            match hash_index::slots_with(bucket, hash_index::tag(hash)) {
                0 if hash_index::overflows(bucket) => offset += BUCKET,
                0 => return Ok(None),
                slots => return Ok(Some(hash_index::address(bucket, slots))),
            }
        }
    }

    /// Gives `found` the number and the value of each key in `open` that has one, and leaves in `open` those that the
    /// segment does not know.
    ///
    /// Buckets and then records are fetched a burst ahead of their use. A prefetch waits for its page to be looked up,
    /// and the processor overlaps those waits only among prefetches that follow each other closely.
    pub(in crate::store) fn get_many<'a>(
        &'a self,
        keys: &Keys,
        open: &mut Vec<u32>,
        found: &mut impl FnMut(usize, &'a [u8]),
    ) -> Result<()> {
        const BURST: usize = 64;
        let (len, mut unknown) = (open.len(), 0);
        let (mut fetched, mut due) = (Vec::with_capacity(BURST), Vec::with_capacity(BURST));
        let mut displaced = Vec::new();
        let burst = |nth: usize| (nth * BURST).min(len)..((nth + 1) * BURST).min(len);
        let fetch_bucket = |&number: &u32| self.blocks.prefetch(self.home_offset(keys.hash(number as usize)));
        open[burst(0)].iter().for_each(fetch_bucket);
        for nth in 0..=len.div_ceil(BURST) {
            open[burst(nth + 1)].iter().for_each(fetch_bucket);
            for place in burst(nth) {
                let number = open[place];
                let (hash, offset) = (keys.hash(number as usize), self.home_offset(keys.hash(number as usize)));
                let bucket = self.bucket_at(offset)?;
                match hash_index::slots_with(bucket, hash_index::tag(hash)) {
                    0 if hash_index::overflows(bucket) => {
                        self.blocks.prefetch(offset + BUCKET);
                        displaced.push(number);
                    }
                    0 => (open[unknown], unknown) = (number, unknown + 1),
                    slots => fetched.push((number, hash_index::address(bucket, slots))),
                }
            }
            fetched.iter().for_each(|&(_, address)| self.prefetch_record(address as u64));
            for number in displaced.drain(..) {
                match self.candidate(keys.hash(number as usize))? {
                    Some(address) => {
                        self.prefetch_record(address as u64);
                        fetched.push((number, address));
                    }
                    None => (open[unknown], unknown) = (number, unknown + 1),
                }
            }
            for (number, address) in due.drain(..) {
                let ((stored, value), _) = self.entry_at(address)?;
                let key = keys.get(number as usize);
                match if record::same(stored, key.bytes) { Some(value) } else { self.get(key)? } {
                    Some(Some(value)) => found(number as usize, value),
                    Some(None) => {}
                    None => (open[unknown], unknown) = (number, unknown + 1),
                }
            }
            std::mem::swap(&mut fetched, &mut due);
        }
        open.truncate(unknown);
        Ok(())
    }

    /// Checks blocks ahead of their probes, as many as are due for so many `probes`.
    pub(in crate::store) fn check_ahead_for(&self, probes: usize) {
        /// A batch then takes about twice as long, until all blocks are checked.
        const BLOCKS_PER_PROBE: usize = 32;
        self.blocks.check_ahead(probes * BLOCKS_PER_PROBE);
    }

    /// Has the disk start on every page that these keys need, so that many reads are in flight at once.
    pub(in crate::store) fn read_ahead_for(&self, keys: &Keys, open: &[u32]) -> Result<()> {
        let request = |offset: usize| {
            for offset in [offset, self.blocks.checksum_offset(offset)] {
                if offset < self.blocks.map.len() {
                    crate::platform::request_page(&self.blocks.map, offset);
                }
            }
        };
        let hashes = open.iter().map(|&number| keys.hash(number as usize));
        hashes.clone().for_each(|hash| request(self.home_offset(hash)));
        for hash in hashes {
            self.candidate(hash)?.map(request);
        }
        Ok(())
    }
}
