//! Builds a dynamic cache from its own rows, with other columns, types, key or history settings.

use super::build::{Builder, Part};
use super::definition::{Origin, Tally};
use super::duplicates::LISTED;
use super::history::Versioning;
use super::layout::{Codec, Layout};
use super::lifecycle::Request;
use super::scan::{Rows, scan};
use crate::disk::GoOn;
use crate::disk::sort::{Merge, Sorter};
use crate::error::{Error, Result};
use crate::store::{CacheId, Store};
use crate::value::{Arena, Datum, find_column, text};

/// Replaces a cache by its own rows, including those that are not committed yet, in the layout of the request.
///
/// `old` is the stored layout, with the names that its columns now have. If this fails, the cache is as it was.
pub(super) fn convert(
    request: &Request<'_>,
    store: &mut Store,
    cache: CacheId,
    old: Layout,
    origin: Origin,
    go_on: GoOn<'_>,
) -> Result<()> {
    let (new, name) = (request.codec, request.codec.name());
    let places = Vec::from_iter(new.layout().columns.iter().map(|column| find_column(&old.columns, &column.name)));
    let conversion = Conversion { old: Codec::new(name, old)?, request, places };
    let key_memory = if conversion.may_merge_keys() { store.memory() / 4 } else { 0 };
    let mut inherited = Tally::read(store, cache)?;
    // The versions of a history are no duplicates that the user has allowed.
    inherited.repeats &= conversion.old.layout().versioning().is_none() || new.layout().versioning().is_some();
    let builder = Builder {
        codec: new,
        source: &format!("cache `{name}`"),
        unit: "row",
        files: &[],
        grouped: false,
        sequence: request.sequence,
        inherited,
        memory: store.memory() - key_memory,
        threads: store.threads(),
    };
    let mut keys = (key_memory > 0).then(|| KeyPairs::new(store, key_memory));
    let mut part = builder.part(store, 1);
    conversion.read(Rows::Working(store, cache), &mut part, keys.as_mut(), go_on)?;
    keys.map_or(Ok(()), |keys| keys.require_distinct(name, key_memory / 2))?;
    builder.finish(store, vec![part.finish()], origin, go_on).map(drop)
}

struct Conversion<'a> {
    old: Codec,
    request: &'a Request<'a>,
    /// For each new column, the old one that it takes its values from.
    places: Vec<Option<usize>>,
}

impl Conversion<'_> {
    /// Two keys stay distinct if the new key has all the columns of the old one, and compares them as before.
    fn may_merge_keys(&self) -> bool {
        let (old, new) = (self.old.layout(), self.request.codec.layout());
        let stays = |&was: &usize| {
            new.key.iter().any(|&now| self.places[now] == Some(was) && new.columns[now].ty == old.columns[was].ty)
        };
        !old.key.iter().all(stays) || (&old.collation, old.trim) != (&new.collation, new.trim)
    }

    fn read(
        &self,
        rows: Rows<'_>,
        part: &mut Part<'_>,
        mut keys: Option<&mut KeyPairs>,
        go_on: GoOn<'_>,
    ) -> Result<()> {
        let (old, new) = (&self.old, self.request.codec);
        let history = new.layout().versioning().filter(|_| !keeps_history(old.layout(), new.layout()));
        let (mut group, mut previous_group, mut arena) = (Vec::new(), Vec::new(), Arena::new());
        let (mut position, mut key_number, mut version, mut misfits) = (0, 0, 0, Findings::default());
        scan(old, rows, &[], &mut |row| {
            arena.reset();
            group.clear();
            old.write_group(row, &mut group);
            if group != previous_group {
                (key_number, version) = (key_number + 1, 0);
                previous_group.clone_from(&group);
            }
            position += 1;
            let values = self.places.iter().zip(self.request.defaults);
            let values =
                arena.alloc_slice_fill_iter(values.map(|(place, default)| place.map_or(default.datum(), |at| row[at])));
            let marked = history.map_or(Ok(()), |history| self.mark(history, row, values, &mut version, &arena));
            match marked.and_then(|()| (0..values.len()).try_for_each(|column| self.retype(column, values, &arena))) {
                Err(error) => misfits.add(|| format!("{}: {}", old.describe_key(row), error.message())),
                Ok(()) if misfits.count > 0 => {}
                Ok(()) => {
                    if let Some(keys) = &mut keys {
                        keys.push(new, values, key_number, &old.describe_key(row))?;
                    }
                    part.push(values, position)?;
                }
            }
            go_on().map(|()| true)
        })?;
        let hint = "values are never rounded or dropped: correct these rows by running the job with its old \
                    settings, or choose other types";
        misfits
            .finish(|count| format!("cache `{}` cannot be converted, because of {count} of its rows", new.name()), hint)
    }

    fn retype<'r>(&self, column: usize, values: &mut [Datum<'r>], arena: &'r Arena) -> Result<()> {
        let wanted = &self.request.codec.layout().columns[column];
        let converted = text::convert(values[column], wanted.ty, arena);
        values[column] = converted.map_err(|error| error.at(format_args!("column `{}`", wanted.name)))?;
        Ok(())
    }

    /// Fills the columns of a history whose settings have changed, so that the version covers the same time as before.
    /// `version` is the number of the key's previous version.
    fn mark<'r>(
        &self,
        history: &'r Versioning,
        old_row: &[Datum<'_>],
        values: &mut [Datum<'r>],
        version: &mut i64,
        arena: &'r Arena,
    ) -> Result<()> {
        let old = self.old.layout().versioning();
        let mut is_open = old.map(|old| old.is_open(old_row[old.deciding_column()]));
        if let Some(period) = &history.period {
            let (to, column) = (values[period.to], &self.request.codec.layout().columns[period.to]);
            // The old settings took a version that ends at the new `open_end` for closed.
            let has_open_end = text::convert(to, column.ty, arena).is_ok_and(|to| period.is_open(to));
            if is_open == Some(false) && to.is_null() {
                return Err(Error::data(format!(
                    "a closed version has no `{}`; `defaults` can give it one",
                    column.name
                )));
            }
            is_open = Some(is_open == Some(true) || has_open_end);
            let old_period =
                old.and_then(|old| old.period.as_ref()).filter(|old| self.places[period.to] == Some(old.to));
            if is_open == Some(true) {
                values[period.to] = period.open_to();
            } else if let Some(old_period) = old_period {
                values[period.to] = old_period.end(to);
                self.retype(period.to, values, arena)?;
                let closed = period.to_for(values[period.to]);
                values[period.to] = closed.ok_or_else(|| Error::data(format!("a version cannot end at {to}")))?;
            }
        }
        if let Some(flag) = &history.current {
            // Without dates or an earlier history, only the flag itself can tell which rows are open.
            if let Some(is_open) = is_open.or(self.places[flag.column].is_none().then_some(true)) {
                values[flag.column] = flag.value(is_open);
            }
        }
        let was_numbered =
            |column: usize| old.and_then(|old| old.version).is_some_and(|was| self.places[column] == Some(was));
        if let Some(column) = history.version.filter(|&column| !was_numbered(column)) {
            self.retype(column, values, arena)?;
            let next = version.saturating_add(1);
            *version = if let Datum::Int(own) = values[column] { own.max(next) } else { next };
            values[column] = Datum::Int(*version);
        }
        Ok(())
    }
}

/// Whether two layouts have the same history settings on columns of the same names, or both have no history.
pub(super) fn keeps_history(old: &Layout, new: &Layout) -> bool {
    let mut renumbered = old.versioning().cloned();
    for column in renumbered.iter_mut().flat_map(Versioning::columns_mut) {
        let name = old.columns.get(*column).map(|column| &column.name);
        *column = name.and_then(|name| find_column(&new.columns, name)).unwrap_or(usize::MAX);
    }
    renumbered.as_ref() == new.versioning()
}

/// Each row's new key with its old one, to find old keys that would become one.
///
/// The build would not notice all of them, since the versions of two keys need not overlap.
struct KeyPairs {
    sorter: Sorter,
    key: Vec<u8>,
}

impl KeyPairs {
    fn new(store: &Store, memory: usize) -> Self {
        Self { sorter: store.sorter(memory), key: Vec::new() }
    }

    fn push(&mut self, new: &Codec, row: &[Datum<'_>], old_number: u64, old_key: &str) -> Result<()> {
        self.key.clear();
        new.write_group(row, &mut self.key);
        self.key.extend(old_number.to_be_bytes());
        self.sorter.push(&self.key, old_key.as_bytes())
    }

    fn require_distinct(self, name: &str, memory: usize) -> Result<()> {
        let mut pairs = Merge::new(vec![self.sorter.finish()?], memory)?;
        let (mut previous, mut previous_old_key, mut merged) = (Vec::new(), Vec::new(), Findings::default());
        while let Some((pair, old_key)) = pairs.next()? {
            let new_key = &pair[..pair.len().saturating_sub(size_of::<u64>())];
            if pair != previous && previous.starts_with(new_key) {
                let [first, second] = [&previous_old_key[..], old_key].map(String::from_utf8_lossy);
                merged.add(|| format!("({first}) and ({second})"));
            }
            pair.clone_into(&mut previous);
            old_key.clone_into(&mut previous_old_key);
        }
        let hint =
            "delete one key of each pair by running the job with its old settings, or keep a key that tells them apart";
        let pairs = |count| if count == 1 { "pair" } else { "pairs" };
        merged.finish(|count| format!("{count} {} of keys in cache `{name}` would become one key", pairs(count)), hint)
    }
}

/// Counts what stops a conversion, and describes the first few.
#[derive(Default)]
struct Findings {
    count: u64,
    listed: String,
}

impl Findings {
    fn add(&mut self, describe: impl FnOnce() -> String) {
        self.count += 1;
        if self.count <= LISTED as u64 {
            self.listed.extend(["\n  ", &describe()]);
        }
    }

    fn finish(self, summary: impl FnOnce(u64) -> String, hint: &str) -> Result<()> {
        if self.count == 0 { Ok(()) } else { Err(Error::data(summary(self.count) + &self.listed).with_hint(hint)) }
    }
}
