//! A sample sort of records in memory. Sampled keys cut the records into pieces, which any thread can then sort
//! within its cache. A record is fetched from a random place only once, and nothing needs to be merged.

use std::cmp::Ordering;

use super::radix::{Place, RadixSort, counts_to_starts, word_at};
use crate::disk::{GoOn, Workers, prefetch, record};
use crate::error::Result;

/// What a record takes in a piece besides its own bytes: its places in the sort, and its entries in the indexes.
pub(super) const RECORD_OVERHEAD: usize = 96;

/// How many records ahead of the one in use are fetched.
pub(super) const AHEAD: usize = 16;

/// With this many samples for each piece, few pieces are half as large again as they should be.
const SAMPLES_PER_PIECE: usize = 24;

/// Records, and the addresses of those that are to be sorted. The sort reorders the addresses.
pub(crate) struct Unsorted<'a> {
    pub records: &'a [u8],
    pub addresses: &'a mut [u32],
}

/// Some addresses of one buffer, grouped by their pieces.
struct Stretch<'a> {
    buffer: u32,
    addresses: &'a mut [u32],
    /// Where the addresses of each piece end.
    ends: Vec<u32>,
}

impl Stretch<'_> {
    fn range_of(&self, piece: usize) -> std::ops::Range<usize> {
        piece.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..self.ends[piece] as usize
    }
}

/// The first record of each piece but the first. Equal keys are told apart by their places, so that no piece grows
/// large however often a key repeats.
struct Splitters<'a> {
    places: Vec<Place>,
    keys: Vec<&'a [u8]>,
    /// What all the keys start with, and the eight bytes of each that follow it.
    prefix: &'a [u8],
    words: Vec<u64>,
}

impl<'a> Splitters<'a> {
    fn sample(buffers: &[&'a [u8]], stretches: &[Stretch<'_>], records: usize, pieces: usize) -> Self {
        let gap = (records / (pieces * SAMPLES_PER_PIECE)).max(1);
        // A fixed step could fall in with a pattern in the input. A fixed seed makes every run cut alike.
        let (mut random, mut samples) = (fastrand::Rng::with_seed(0), Vec::new());
        for stretch in stretches.iter().filter(|_| pieces > 1) {
            samples.extend(stretch.addresses.chunks(gap).map(|near| {
                let place = Place { word: 0, address: near[random.usize(..near.len())], buffer: stretch.buffer };
                Place { word: word_at(place.entry(buffers).0, 0), ..place }
            }));
        }
        RadixSort::default().sort(buffers, &mut samples, 0);
        let mut places: Vec<_> = (1..pieces).map(|piece| samples[piece * samples.len() / pieces]).collect();
        places.sort_by_key(|place| (place.entry(buffers).0, place.buffer, place.address));
        let keys: Vec<_> = places.iter().map(|place| place.entry(buffers).0).collect();
        let prefix = keys.first().zip(keys.last()).map_or(&[][..], |(first, last)| common_prefix(first, last));
        Self { words: keys.iter().map(|key| word_at(key, prefix.len())).collect(), places, keys, prefix }
    }

    /// `likely` is tried first, since keys often come in order.
    #[inline]
    fn piece_of(&self, key: &[u8], buffer: u32, address: u32, likely: usize) -> usize {
        if !self.prefix.is_empty() && !record::same(key.get(..self.prefix.len()).unwrap_or(key), self.prefix) {
            return if key < self.prefix { 0 } else { self.words.len() };
        }
        let word = word_at(key, self.prefix.len());
        if let Some(&[lower, upper]) = self.words.get(likely.wrapping_sub(1)..).and_then(<[u64]>::first_chunk)
            && (lower < word) & (word < upper)
        {
            return likely;
        }
        let mut low = self.words.partition_point(|&splitter| splitter < word);
        if self.words.get(low) == Some(&word) {
            let mut high = low + self.words[low..].partition_point(|&splitter| splitter == word);
            while low < high {
                let middle = low.midpoint(high);
                let place = self.places[middle];
                match self.keys[middle].cmp(key).then((place.buffer, place.address).cmp(&(buffer, address))) {
                    Ordering::Greater => high = middle,
                    _ => low = middle + 1,
                }
            }
        }
        low
    }

    /// Groups the addresses of a stretch by piece. The two vectors are room to work in.
    fn group(
        &self,
        records: &[u8],
        stretch: &mut Stretch<'_>,
        (pieces, copy): &mut (Vec<u16>, Vec<u32>),
        go_on: GoOn<'_>,
    ) -> Result<()> {
        let Stretch { buffer, addresses, ends } = stretch;
        if self.places.is_empty() {
            *ends = vec![addresses.len() as u32];
            return Ok(());
        }
        *ends = vec![0; self.places.len() + 1];
        pieces.clear();
        pieces.reserve_exact(addresses.len());
        for some in addresses.chunks(1 << 10) {
            go_on()?;
            let likely = self.piece_of(record::at(records, some[0]).0, *buffer, some[0], 0);
            pieces.extend(some.iter().enumerate().map(|(nth, &address)| {
                prefetch(records, some.get(nth + AHEAD).map_or(0, |&later| later as usize));
                self.piece_of(record::at(records, address).0, *buffer, address, likely) as u16
            }));
        }
        pieces.iter().for_each(|&piece| ends[usize::from(piece)] += 1);
        counts_to_starts(ends);
        copy.clear();
        copy.reserve_exact(addresses.len());
        copy.extend_from_slice(addresses);
        for (&piece, &address) in pieces.iter().zip(&*copy) {
            let next = &mut ends[usize::from(piece)];
            addresses[*next as usize] = address;
            *next += 1;
        }
        Ok(())
    }
}

fn common_prefix<'a>(a: &'a [u8], b: &[u8]) -> &'a [u8] {
    &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()]
}

/// Records that are cut into pieces. The pieces are in key order, but the records within each are not.
pub(super) struct Partition<'a> {
    pub buffers: Vec<&'a [u8]>,
    stretches: Vec<Stretch<'a>>,
    splitters: Splitters<'a>,
}

impl<'a> Partition<'a> {
    /// Each of the `shares` is one task for the workers. There is always at least one piece.
    pub fn new(parts: Vec<Unsorted<'a>>, piece_bytes: usize, shares: usize, workers: Workers<'_>) -> Result<Self> {
        let buffers: Vec<_> = parts.iter().map(|part| part.records).collect();
        let records: usize = parts.iter().map(|part| part.addresses.len()).sum();
        let bytes = buffers.iter().map(|buffer| buffer.len()).sum::<usize>() + records * RECORD_OVERHEAD;
        let pieces = bytes.div_ceil(piece_bytes).min(records).clamp(1, u16::MAX.into());
        let mut stretches = Vec::new();
        for (part, buffer) in parts.into_iter().zip(0..) {
            let shares = part.addresses.chunks_mut(records.div_ceil(shares).max(1));
            stretches.extend(shares.map(|addresses| Stretch { buffer, addresses, ends: Vec::new() }));
        }
        let splitters = Splitters::sample(&buffers, &stretches, records, pieces);
        workers.at_most(pieces).for_each(stretches.iter_mut(), |_, stretch, room| {
            splitters.group(buffers[stretch.buffer as usize], stretch, room, workers.go_on)
        })?;
        Ok(Self { buffers, stretches, splitters })
    }

    pub fn pieces(&self) -> usize {
        self.splitters.places.len() + 1
    }

    /// A record with the first key of the piece that follows this one.
    pub fn following(&self, piece: usize) -> Option<Place> {
        self.splitters.places.get(piece).copied()
    }

    /// Sets `places` to the records of a piece, in order.
    pub fn sort_piece(&self, piece: usize, places: &mut Vec<Place>, radix: &mut RadixSort) {
        places.clear();
        places.reserve_exact(self.stretches.iter().map(|stretch| stretch.range_of(piece).len()).sum());
        for stretch in &self.stretches {
            let addresses = stretch.addresses[stretch.range_of(piece)].iter();
            places.extend(addresses.map(|&address| Place { word: 0, address, buffer: stretch.buffer }));
        }
        let keys = &self.splitters.keys;
        let bounds = piece.checked_sub(1).map(|before| keys[before]).zip(keys.get(piece));
        let depth = bounds.map_or(0, |(lower, upper)| common_prefix(lower, upper).len());
        for nth in 0..places.len() {
            if let Some(later) = places.get(nth + 3 * AHEAD) {
                later.prefetch(&self.buffers);
            }
            places[nth].word = word_at(places[nth].entry(&self.buffers).0, depth);
        }
        radix.sort(&self.buffers, places, depth);
    }
}

/// Puts the addresses into the order of their keys, on this thread. It takes six more bytes for each, and one piece.
pub(crate) fn sort_addresses(unsorted: Unsorted<'_>, piece_bytes: usize, go_on: GoOn<'_>) -> Result<()> {
    let mut partition = Partition::new(vec![unsorted], piece_bytes, 1, Workers { threads: 1, go_on })?;
    let (mut places, mut radix) = (Vec::new(), RadixSort::default());
    for piece in 0..partition.pieces() {
        go_on()?;
        partition.sort_piece(piece, &mut places, &mut radix);
        if let Some(stretch) = partition.stretches.first_mut() {
            let range = stretch.range_of(piece);
            stretch.addresses[range].iter_mut().zip(&places).for_each(|(address, place)| *address = place.address);
        }
    }
    Ok(())
}

/// Walks sorted addresses, and has each record fetched before it is needed.
#[derive(Default)]
pub(crate) struct Order {
    addresses: Vec<u32>,
    taken: usize,
}

impl Order {
    pub fn new(addresses: Vec<u32>) -> Self {
        Self { addresses, taken: 0 }
    }

    #[inline]
    pub fn next(&mut self, records: &[u8]) -> Option<u32> {
        if let Some(&later) = self.addresses.get(self.taken + AHEAD) {
            prefetch(records, later as usize);
            prefetch(records, later as usize + 63);
        }
        let address = *self.addresses.get(self.taken)?;
        self.taken += 1;
        Some(address)
    }

    /// Its memory, for the next sort.
    pub(super) fn into_empty(mut self) -> Vec<u32> {
        self.addresses.clear();
        self.addresses
    }
}
