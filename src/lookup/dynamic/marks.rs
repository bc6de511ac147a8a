//! A bit for each row in a range of a cache's positions, which says whether a snapshot has named it.

use std::ops::Range;

use crate::disk::{prefetch, zeros};

/// How many marks ahead of the one that is set their memory is fetched.
const AHEAD: usize = 32;

pub(super) struct Marks {
    window: Range<u64>,
    /// Two rows are at least `1 << shift` positions apart, so that many positions share a bit.
    shift: u32,
    once: Vec<u64>,
    /// The rows that were named again. It is empty until there is one.
    again: Vec<u64>,
    /// How often a row was named that had its mark already.
    pub repeats: u64,
    /// The bits that the positions in hand stand for.
    bits: Vec<u64>,
}

impl Marks {
    /// How many positions a window may have, if its marks are to fit in `memory`.
    pub fn widest_window(memory: usize, spacing: usize) -> u64 {
        (memory as u64 / 2 * u64::from(u8::BITS)) << spacing.ilog2()
    }

    /// The positions of two rows must differ by `spacing` or more.
    pub fn new(window: Range<u64>, spacing: usize) -> Self {
        let shift = spacing.ilog2();
        let once = zeros(((window.end - window.start) >> shift) as usize / 64 + 1);
        Self { window, shift, once, again: Vec::new(), repeats: 0, bits: Vec::new() }
    }

    pub fn window(&self) -> &Range<u64> {
        &self.window
    }

    /// Marks the positions that lie in the window.
    pub fn add(&mut self, positions: impl ExactSizeIterator<Item = u64>) {
        let (Range { start, end }, mut count) = (self.window.clone(), 0);
        self.bits.resize(positions.len(), 0);
        // Whether a position is in the window cannot be predicted, so each is written and only such a one is kept.
        for offset in positions.map(|position| position.wrapping_sub(start)) {
            self.bits[count] = offset >> self.shift;
            count += usize::from(offset < end - start);
        }
        for (nth, &bit) in self.bits[..count].iter().enumerate() {
            prefetch(&self.once, self.bits.get(nth + AHEAD).map_or(0, |&later| place_of(later).0));
            let (word, mask) = place_of(bit);
            if self.once[word] & mask != 0 {
                self.again.resize(self.once.len(), 0);
                self.again[word] |= mask;
                self.repeats += 1;
            }
            self.once[word] |= mask;
        }
    }

    /// How many rows have a mark.
    pub fn count(&self) -> u64 {
        self.once.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    /// How often the row at a position was named, up to twice. `None` outside the window.
    #[inline(always)]
    pub fn times_named(&self, position: u64) -> Option<u8> {
        let (word, mask) =
            self.window.contains(&position).then(|| place_of((position - self.window.start) >> self.shift))?;
        let is_set = |words: &[u64]| u8::from(words.get(word).is_some_and(|word| word & mask != 0));
        Some(is_set(&self.once) + is_set(&self.again))
    }
}

#[inline(always)]
fn place_of(bit: u64) -> (usize, u64) {
    ((bit / 64) as usize, 1 << (bit % 64))
}
