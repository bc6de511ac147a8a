//! Sorts as many records as the processor's cache holds, by eight bytes of their keys at a time.

use std::ops::Range;

use crate::disk::prefetch;
use crate::disk::record::{self, Entry, abbreviate};

/// Where a record is, with the eight bytes of its key that the sort is looking at.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub word: u64,
    pub address: u32,
    pub buffer: u32,
}

impl Place {
    #[inline(always)]
    pub fn entry<'a>(self, buffers: &[&'a [u8]]) -> Entry<'a> {
        record::at(buffers[self.buffer as usize], self.address)
    }

    #[inline(always)]
    pub fn prefetch(self, buffers: &[&[u8]]) {
        prefetch(buffers[self.buffer as usize], self.address as usize);
        prefetch(buffers[self.buffer as usize], self.address as usize + 56);
    }
}

/// The eight bytes of a key from `depth` on, padded with zeros.
#[inline(always)]
pub(super) fn word_at(key: &[u8], depth: usize) -> u64 {
    abbreviate(key.get(depth..).unwrap_or_default())
}

/// For so few places, comparing is quicker than counting.
const FEW: usize = 48;
const MAX_BITS: u32 = 11;

/// The buffers of a sort, which are kept for the next.
#[derive(Default)]
pub(super) struct RadixSort {
    spare: Vec<Place>,
    counts: Vec<u32>,
    /// The stretches that are not in order yet, each with the depth of its words.
    open: Vec<(Range<usize>, usize)>,
}

impl RadixSort {
    /// All keys must agree on their first `depth` bytes, and the words must be the bytes that follow.
    pub fn sort(&mut self, buffers: &[&[u8]], places: &mut [Place], depth: usize) {
        self.open.push((0..places.len(), depth));
        while let Some((stretch, depth)) = self.open.pop() {
            let (start, places) = (stretch.start, &mut places[stretch]);
            if places.len() <= FEW {
                sort_few(buffers, places);
                continue;
            }
            let bounds =
                |(least, greatest): (u64, u64), place: &Place| (least.min(place.word), greatest.max(place.word));
            let (least, greatest) = places.iter().fold((u64::MAX, 0), bounds);
            if least < greatest {
                self.distribute(places, least, greatest);
                let mut from = 0;
                for end in self.counts.iter().map(|&end| end as usize) {
                    match end - from {
                        0 | 1 => {}
                        2..=FEW => sort_few(buffers, &mut places[from..end]),
                        _ => self.open.push((start + from..start + end, depth)),
                    }
                    from = end;
                }
            } else if load_words(buffers, places, depth + 8) {
                self.open.push((start..start + places.len(), depth + 8));
            } else {
                // The keys differ at most in how many zeros they end with.
                places.sort_unstable_by_key(|place| place.entry(buffers).0.len());
            }
        }
    }

    /// Groups the places by the highest bits in which their words differ, and leaves each group's end in `counts`.
    fn distribute(&mut self, places: &mut [Place], least: u64, greatest: u64) {
        let bits = (places.len().ilog2() - 1).min(MAX_BITS);
        let shift = ((greatest - least).ilog2() + 1).saturating_sub(bits);
        let digit = |place: &Place| ((place.word - least) >> shift) as usize;
        self.counts.clear();
        self.counts.resize(((greatest - least) >> shift) as usize + 1, 0);
        places.iter().for_each(|place| self.counts[digit(place)] += 1);
        counts_to_starts(&mut self.counts);
        self.spare.clear();
        self.spare.reserve_exact(places.len());
        self.spare.extend_from_slice(places);
        for place in &self.spare {
            let next = &mut self.counts[digit(place)];
            places[*next as usize] = *place;
            *next += 1;
        }
    }
}

/// Replaces the size of each group by the sum of the sizes before it.
pub(crate) fn counts_to_starts(counts: &mut [u32]) {
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
}

#[inline]
fn sort_few(buffers: &[&[u8]], places: &mut [Place]) {
    places.sort_unstable_by_key(|place| place.word);
    if places.windows(2).any(|pair| pair[0].word == pair[1].word) {
        for tied in places.chunk_by_mut(|a, b| a.word == b.word) {
            tied.sort_unstable_by_key(|place| place.entry(buffers).0);
        }
    }
}

/// Returns whether any key reaches past `depth`.
fn load_words(buffers: &[&[u8]], places: &mut [Place], depth: usize) -> bool {
    let mut longest = 0;
    for place in places {
        let (key, _) = place.entry(buffers);
        place.word = word_at(key, depth);
        longest = longest.max(key.len());
    }
    longest > depth
}
