//! Typed rows in a store: how they are laid out, built, searched and scanned.

mod build;
mod changes;
mod closest;
mod collation;
mod columns;
mod comparer;
mod convert;
mod decoded;
mod definition;
mod distance;
mod duplicates;
mod dynamic;
mod fallbacks;
mod flaws;
mod gaps;
mod history;
mod layout;
mod lifecycle;
mod network;
mod range_index;
mod range_search;
mod scan;
mod second_order;
mod sorted_rows;
mod update;

pub(crate) use build::{Builder, FinishedPart, position_in_file};
pub(crate) use changes::{changes, cut_changes};
pub(crate) use closest::{Closest, ClosestSearch};
pub(crate) use collation::Collation;
pub(crate) use columns::OwnedRecord;
pub(crate) use comparer::Comparer;
pub(crate) use decoded::{DecodedCache, Decoding, RangeProbes, RangeTerm};
pub(crate) use definition::{Definition, Origin, Stamp, Tally};
pub(crate) use distance::Tolerance;
pub(crate) use dynamic::{Cell, DynamicWriter, Presence};
pub(crate) use fallbacks::{Builders, FALLBACK_CACHES, Parts, cache_name, has_fallback_caches, remove_fallback_caches};
pub(crate) use history::{Constant, Flag, NANOS_PER_DAY, Period, Versioning};
pub(crate) use layout::{Codec, KEY_LIMIT, Kind, LAST, Layout, Nulls, Prefixes, Record, SortColumn};
pub(crate) use lifecycle::{Action, Alteration, Refresh, Request, Stored, incompatibility};
pub(crate) use network::Network;
pub(crate) use range_search::{RangeIndex, Test};
pub(crate) use scan::{EachRow, Rows, scan};
pub(crate) use second_order::{MatchingRows, SecondOrder};
pub(crate) use update::{Update, repeated_key};

/// The store's name for the cache of a lookup, whose name ignores letter case.
pub(crate) fn stored_name(lookup: &str) -> String {
    lookup.to_lowercase()
}
