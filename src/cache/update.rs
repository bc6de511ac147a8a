//! Replaces some rows of a static cache that has one row for each key and no range index.

use super::layout::{Codec, KEY_LIMIT, Record};
use crate::disk::sort::{Merge, Sorter};
use crate::error::{Error, Result};
use crate::store::{CacheId, Store};
use crate::value::{Arena, Datum};

/// The last byte of a sort key. Of the rows of one key, one that stays comes first, and so decides.
const STAYS: u8 = 0;
const LEAVES: u8 = 1;

/// Gathers the changed rows, which may be more than fit in memory.
pub(crate) struct Update<'a> {
    codec: &'a Codec,
    sorter: Sorter,
    memory: usize,
    key: Vec<u8>,
    value: Vec<u8>,
    scratch: Vec<u8>,
}

impl<'a> Update<'a> {
    pub fn new(codec: &'a Codec, store: &Store, memory: usize) -> Self {
        assert!(!codec.layout().is_dynamic() && codec.layout().indexed.is_empty());
        let (key, value, scratch) = Default::default();
        Self { codec, sorter: store.sorter(memory / 2), memory, key, value, scratch }
    }

    /// Adds a row of the cache's columns. Unless it `stays`, its key leaves the cache.
    pub fn push(&mut self, row: &[Datum<'_>], stays: bool) -> Result<()> {
        self.key.clear();
        self.codec.write_group(row, &mut self.key);
        if self.key.len() > KEY_LIMIT {
            return if stays { Err(self.codec.key_too_long(self.key.len())) } else { Ok(()) };
        }
        self.key.push(if stays { STAYS } else { LEAVES });
        self.value.clear();
        // This is the header of the only row of a group.
        self.value.push(0);
        self.codec.write_body(row, &mut self.scratch, &mut self.value);
        self.sorter.push(&self.key, &self.value)
    }

    /// Writes the rows that differ from the cache's, and returns by how many rows it has grown.
    pub fn apply(self, store: &mut Store, cache: CacheId, go_on: &dyn Fn() -> Result<()>) -> Result<i64> {
        let mut merge = Merge::new(vec![self.sorter.finish()?], self.memory / 4)?;
        let (mut previous, mut growth) = (None::<Vec<u8>>, 0);
        while let Some((sort_key, value)) = merge.next()? {
            let (&mark, key) = sort_key.split_last().ok_or_else(|| self.codec.damaged())?;
            if previous.as_deref() == Some(key) {
                match mark {
                    STAYS => {
                        return Err(repeated_key(
                            self.codec,
                            self.codec.read_row(Record { key, value }, &Arena::new())?,
                        ));
                    }
                    _ => continue,
                }
            }
            key.clone_into(previous.get_or_insert_default());
            let (old, new) = (store.get(cache, key)?, (mark == STAYS).then_some(value));
            if old == new {
                continue;
            }
            growth += i64::from(new.is_some()) - i64::from(old.is_some());
            match new {
                Some(value) => store.put(cache, key, value),
                None => store.delete(cache, key),
            }?;
            store.spill_if_above(self.memory / 4)?;
            go_on()?;
        }
        Ok(growth)
    }
}

/// The error for a source that has this row's key more than once, although its rows are to be replaced by key.
pub(crate) fn repeated_key(codec: &Codec, row: &[Datum<'_>]) -> Error {
    Error::data(format!("lookup `{}` has more than one row for {}", codec.name(), codec.describe_key(row))).with_hint(
        "an `incremental` source must have one row for each key: add a `filter`, add a term to the condition, or \
         remove `incremental`",
    )
}
