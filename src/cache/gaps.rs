//! Keeps a build from sorting a row's texts twice.
//!
//! The rows of a group are in the order of their values, so a row's sort key has most of its texts. The body that is
//! sorted with the key has a *gap* for each of those, which is a NULL, and the gaps are filled when the row is written.
//!
//! The key ends with a list of the gaps, behind all that decides its order, and then with that list's length (u16). The
//! list has three varints for each gap: how many bytes of the body lie between it and the one before, where its text
//! starts in the key, and how long that is.

use super::layout::Codec;
use crate::value::{Datum, row, varint};

/// To note a gap takes about as many bytes as a text of this length.
const NOTE_BYTES: usize = 4;
/// Only so much of a key fills gaps, because a row with its gaps filled is copied once more. It also bounds the list.
const MOST_KEY_BYTES: usize = 16 << 10;

/// Encodes the rows of one cache with gaps, and keeps its buffers from one to the next.
#[derive(Default)]
pub(super) struct GapWriter {
    /// For each column, where the sort key has its text and how long that is. The length is 0 if it gets no gap.
    texts: Vec<(usize, usize)>,
    scratch: Vec<u8>,
}

impl GapWriter {
    /// Appends the row's place in the order of its group to a sort key.
    #[inline]
    pub fn write_order(&mut self, codec: &Codec, row: &[Datum<'_>], key: &mut Vec<u8>) {
        self.texts.resize(row.len(), (0, 0));
        for sort in &codec.layout().order {
            let start = key.len();
            codec.write_order(std::slice::from_ref(sort), row, key);
            if let Datum::String(text) | Datum::Binary(text) = row[sort.column] {
                // A key has a byte on either side of a text, and more only if the text needs an escape.
                let is_verbatim =
                    !sort.descending && !codec.is_folded(sort.column) && key.len() - start == text.len() + 2;
                if is_verbatim && text.len() > NOTE_BYTES && key.len() <= MOST_KEY_BYTES {
                    self.texts[sort.column] = (start + 1, text.len());
                }
            }
        }
    }

    /// Appends a row's body, and ends its key. The gaps are those that [`GapWriter::write_order`] has found since the last
    /// call.
    #[inline]
    pub fn write_body(&mut self, codec: &Codec, row: &[Datum<'_>], key: &mut Vec<u8>, body: &mut Vec<u8>) {
        let (Self { texts, scratch }, list_start, mut after_gap) = (self, key.len(), body.len());
        codec.write_search_keys(row, scratch, body);
        for &column in codec.stored() {
            match texts.get_mut(column).map(std::mem::take) {
                Some((start, len @ 1..)) => {
                    [body.len() - after_gap, start, len].into_iter().for_each(|it| varint::write(it as u64, key));
                    row::write(Datum::Null, body);
                    after_gap = body.len();
                }
                _ => row::write(row[column], body),
            }
        }
        key.extend(((key.len() - list_start) as u16).to_le_bytes());
    }
}

/// Appends a body to `front` up to its last gap, with the gaps filled, and returns the rest of it.
#[inline(always)]
pub(super) fn fill_gaps<'a>(key: &[u8], mut body: &'a [u8], front: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (key, list_len) = key.split_last_chunk()?;
    let (key, mut gaps) = key.split_at(key.len().checked_sub(u16::from_le_bytes(*list_len).into())?);
    while !gaps.is_empty() {
        let mut number = || varint::read(&mut gaps).map(|number| number as usize);
        let (between, start, len) = (number()?, number()?, number()?);
        if between > 0 {
            front.extend_from_slice(body.split_off(..between)?);
        }
        body.split_off_first()?;
        row::write(Datum::Binary(key.get(start..)?.get(..len)?), front);
    }
    Some(body)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{Collation, Kind, Layout, Nulls, SortColumn};
    use crate::value::{Column, Type};

    #[test]
    fn a_body_with_its_gaps_filled_is_the_whole_body() {
        let (long, mut random) = (vec![b'x'; MOST_KEY_BYTES / 2], fastrand::Rng::with_seed(0));
        let texts = [&b""[..], b"abc", b"Some Name", b"a\0zero and a\x01one", &[b'y'; 200], &long];
        let mut gapped = 0;
        for _ in 0..100 {
            let mut sorted = vec![1, 2, 3, 4];
            random.shuffle(&mut sorted);
            let types = [Type::Int, Type::String, Type::Int, Type::Binary, Type::String];
            let layout = Layout {
                kind: Kind::Static,
                columns: types.map(|ty| Column::new("c", ty)).into(),
                key: vec![0],
                order: sorted.iter().map(|&column| SortColumn { column, descending: random.u8(..4) == 0 }).collect(),
                indexed: sorted[..random.usize(..2)].to_vec(),
                preference: Vec::new(),
                nulls: Nulls::High,
                collation: Collation::Binary,
                trim: random.bool(),
                prefixes: None,
            };
            let (codec, mut writer) = (Codec::new("c", layout).unwrap(), GapWriter::default());
            for _ in 0..5 {
                let row = types.map(|ty| match (ty, texts.get(random.usize(..=texts.len()))) {
                    (_, None) => Datum::Null,
                    (Type::String, Some(text)) => Datum::String(text),
                    (Type::Binary, Some(text)) => Datum::Binary(text),
                    _ => Datum::Int(random.i64(..)),
                });

                let (mut key, mut body, mut whole, mut filled) = (vec![7], Vec::new(), Vec::new(), Vec::new());
                writer.write_order(&codec, &row, &mut key);
                writer.write_body(&codec, &row, &mut key, &mut body);
                codec.write_body(&row, &mut Vec::new(), &mut whole);
                let rest = fill_gaps(&key, &body, &mut filled).unwrap();
                assert_eq!([&filled[..], rest].concat(), whole);
                gapped += usize::from(body.len() < whole.len());
            }
        }
        assert!(gapped > 100);
    }
}
