//! Turns the rarer encodings into plain values. Each function returns `None` if its bytes are damaged.

use crate::table::parquet::thrift::from_zigzag;
use crate::table::parquet::{LENGTH, bytes_at};
use crate::value::varint;

/// Gives `each` the `count` numbers of `DELTA_BINARY_PACKED`, and moves `input` behind them.
fn deltas(input: &mut &[u8], count: usize, mut each: impl FnMut(i64)) -> Option<()> {
    let size = |input: &mut &[u8]| u32::try_from(varint::read(input)?).ok().map(|size| size as usize);
    let signed = |input: &mut &[u8]| varint::read(input).map(from_zigzag);
    let (block, parts, total, mut number) = (size(input)?, size(input)?, size(input)?, signed(input)?);
    let part = block.checked_div(parts).filter(|&part| part > 0 && total == count)?;
    each(number);
    let mut left = count - 1;
    while left > 0 {
        let least = signed(input)?;
        for &width in input.split_off(..parts)? {
            let (width, len) = (usize::from(width), part.min(left));
            // The widths of the parts behind the last number may be anything.
            if len == 0 {
                break;
            } else if width > 64 || input.len() < (len * width).div_ceil(8) {
                return None;
            }
            for bit in (0..len).map(|nth| nth * width) {
                let delta = u128::from_le_bytes(bytes_at(input, bit / 8)) >> (bit % 8) & ((1 << width) - 1);
                number = number.wrapping_add(least).wrapping_add(delta as i64);
                each(number);
            }
            (*input, left) = (input.get(part * width / 8..).unwrap_or_default(), left - len);
        }
    }
    Some(())
}

pub(super) fn delta_integers(mut input: &[u8], count: usize, width: usize) -> Option<Vec<u8>> {
    let mut plain = Vec::with_capacity(count * width);
    deltas(&mut input, count, |number| plain.extend_from_slice(&number.to_le_bytes()[..width]))?;
    Some(plain)
}

pub(super) fn split_streams(input: &[u8], count: usize, width: usize) -> Option<Vec<u8>> {
    let interleave = || (0..count).flat_map(|nth| (0..width).map(move |stream| input[stream * count + nth]));
    (input.len() == count * width).then(|| {
        let mut plain = Vec::with_capacity(input.len());
        plain.extend(interleave());
        plain
    })
}

/// Byte strings that each start with some bytes of the one before.
pub(super) struct DeltaStrings<'a> {
    shared: Vec<u32>,
    own: Vec<u32>,
    text: &'a [u8],
}

impl<'a> DeltaStrings<'a> {
    /// `DELTA_BYTE_ARRAY` has prefixes, and `DELTA_LENGTH_BYTE_ARRAY` has none.
    pub fn new(mut input: &'a [u8], count: usize, has_prefixes: bool) -> Option<Self> {
        let mut lengths = || {
            let mut lengths = Vec::with_capacity(count);
            deltas(&mut input, count, |len| lengths.push(len as u32)).map(|()| lengths)
        };
        let (shared, own) = (if has_prefixes { lengths()? } else { vec![0; count] }, lengths()?);
        let (mut previous, mut used) = (0, 0);
        for (&shared, &own) in shared.iter().zip(&own) {
            (previous, used) = (shared.checked_add(own).filter(|_| shared <= previous)?, used + own as usize);
        }
        Some(Self { shared, own, text: input.get(..used)? })
    }

    /// How many bytes [`DeltaStrings::plain`] takes, at most.
    pub fn size(&self) -> usize {
        self.text.len() + self.shared.iter().map(|&len| LENGTH + len as usize).sum::<usize>()
    }

    pub fn plain(mut self, has_lengths: bool) -> Option<Vec<u8>> {
        let (mut plain, mut previous) = (Vec::with_capacity(self.size()), 0);
        for (shared, own) in self.shared.into_iter().zip(self.own) {
            if has_lengths {
                plain.extend_from_slice(&(shared + own).to_le_bytes());
            }
            let start = std::mem::replace(&mut previous, plain.len());
            plain.extend_from_within(start..start + shared as usize);
            plain.extend_from_slice(self.text.split_off(..own as usize)?);
        }
        Some(plain)
    }
}
