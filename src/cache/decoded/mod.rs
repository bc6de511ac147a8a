//! A cache laid out once, in memory, for the columns that a job reads. A probe then yields a row number, with no key to
//! encode and no record to search through. It only saves time: the segments give the same answers.

mod by_key;
mod by_range;
mod perfect_hash;
mod rows;
mod words;

use by_key::KeyedRows;
use by_range::SortedRows;
pub(crate) use by_range::{RangeProbes, RangeTerm};
use rows::DecodedRows;

use super::layout::{Codec, Record};
use crate::batch::Account;
use crate::disk::Workers;
use crate::error::Result;
use crate::store::Layers;

pub(crate) enum DecodedCache {
    ByKey(KeyedRows),
    ByRange(SortedRows),
}

/// What a cache is decoded from, and for.
#[derive(Clone, Copy)]
pub(crate) struct Decoding<'a> {
    pub codec: &'a Codec,
    pub layers: &'a Layers,
    pub wanted: &'a [usize],
    /// Whether a probe with several matches gets the last, and not the first.
    pub takes_last: bool,
    pub defaults: Record<'a>,
    pub account: &'a Account,
    pub workers: Workers<'a>,
}

impl DecodedCache {
    /// Whether [`DecodedCache::new`] may succeed.
    pub fn suits(codec: &Codec, layers: &Layers) -> bool {
        KeyedRows::suits(codec, layers) || SortedRows::suits(codec)
    }

    /// `None` if there is no memory for it, or if its values do not allow it.
    pub fn new(decoding: Decoding<'_>) -> Result<Option<Self>> {
        Ok(match decoding.codec.layout().indexed.is_empty() {
            true => KeyedRows::new(decoding)?.map(Self::ByKey),
            false => SortedRows::new(decoding)?.map(Self::ByRange),
        })
    }

    pub fn rows(&self) -> &DecodedRows {
        match self {
            Self::ByKey(cache) => &cache.rows,
            Self::ByRange(cache) => &cache.rows,
        }
    }
}
