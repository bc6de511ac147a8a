//! Reads the rows of any cache by its name, with no lookup.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::batch::Workspace;
use crate::cache::{Codec, Definition, EachRow, Rows, cache_name, scan, stored_name};
use crate::config::{Report, Text};
use crate::error::{Error, ErrorKind, Result};
use crate::expr::Comparison;
use crate::lookup::{Names, Plan, RowFilter, Schema};
use crate::store::{CacheId, Layers, Snapshot, Store};
use crate::value::{Arena, Column, Datum, Timestamp, Value, text};

/// Where caches are found. A `&Store` and a `&Snapshot` both convert to it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Caches<'a> {
    /// The writer's own version, with the changes that it has not committed.
    Store(&'a Store),
    /// The published version.
    Snapshot(&'a Snapshot),
}

impl<'a> From<&'a Store> for Caches<'a> {
    fn from(store: &'a Store) -> Self {
        Self::Store(store)
    }
}

impl<'a> From<&'a Snapshot> for Caches<'a> {
    fn from(snapshot: &'a Snapshot) -> Self {
        Self::Snapshot(snapshot)
    }
}

/// The rows of a cache that a job or a [`Lookup`](super::Lookup) has built, in the order of their keys.
pub struct Cache<'a> {
    caches: Caches<'a>,
    pub(super) id: CacheId,
    /// Its [`Definition`], encoded.
    pub(super) definition: &'a [u8],
    pub(super) codec: Codec,
}

impl fmt::Debug for Cache<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("name", &self.codec.name())
            .field("columns", &self.columns())
            .finish_non_exhaustive()
    }
}

impl<'a> Cache<'a> {
    /// The cache of the lookup of that name.
    pub fn open(caches: impl Into<Caches<'a>>, name: &str) -> Result<Self> {
        let caches = caches.into();
        let (id, encoded) = match caches {
            Caches::Snapshot(snapshot) => snapshot.cache(&stored_name(name)).map(|id| (id, snapshot.definition(id)))?,
            Caches::Store(store) => {
                store.find(&stored_name(name)).map(|id| (id, store.definition(id))).ok_or_else(|| {
                    Error::job(format!("the store {} has no cache `{name}`", store.directory().display()))
                        .with_hint("build it first")
                })?
            }
        };
        let definition = Definition::decode(name, encoded)?.ok_or_else(|| {
            Error::job(format!("cache `{name}` holds plain bytes, not rows")).with_hint("read it through `lkp::store`")
        })?;
        let codec = Codec::new(name, definition.layout)?;
        if codec.collation_version() != definition.collation_version {
            let message = format!("the keys of cache `{name}` were made with another version of Unicode");
            return Err(Error::job(message).with_hint("run its job, or rebuild it"));
        }
        Ok(Self { caches, id, definition: encoded, codec })
    }

    /// The columns of its rows.
    pub fn columns(&self) -> &[Column] {
        &self.codec.layout().columns
    }

    /// The rows that have a key: one value for each `=` column, or for the first few.
    pub fn get(&self, key: &[Value]) -> Result<Vec<Vec<Value>>> {
        let mut rows = Vec::new();
        self.each_with_key(key, &mut |row| {
            rows.push(owned(row));
            Ok(true)
        })?;
        Ok(rows)
    }

    /// Gives `each` the rows for which an expression such as `day >= '2024-01-01'` is true, or all rows, until it
    /// breaks. Comparisons of the condition's columns with constants use the index.
    pub fn scan(&self, filter: Option<&str>, mut each: impl FnMut(Vec<Value>) -> ControlFlow<()>) -> Result<()> {
        self.each_where(filter, &mut |row| Ok(each(owned(row)).is_continue()))
    }

    /// Text among the values is read as the type of its column.
    pub(crate) fn each_with_key(&self, key: &[Value], each: EachRow<'_>) -> Result<()> {
        let (columns, key_columns) = (self.columns(), &self.codec.layout().key);
        if key.len() > key_columns.len() {
            let names: Vec<&str> = key_columns.iter().map(|&column| &*columns[column].name).collect();
            let message =
                format!("too many values for the key of cache `{}`, ({})", self.codec.name(), names.join(", "));
            return Err(Error::job(message).with_hint(
                "the key consists of the `=` columns of the condition; to search by other columns, scan with a filter",
            ));
        }
        let arena = Arena::new();
        let bound = |(&column, value): (&usize, &Value)| {
            let Column { name, ty } = &columns[column];
            let value = text::convert(value.datum(), *ty, &arena)
                .map_err(|error| error.with_kind(ErrorKind::Job).at(format_args!("key column `{name}`")))?;
            Ok((column, Comparison::Eq, value.to_value()))
        };
        let bounds = key_columns.iter().zip(key).map(bound).collect::<Result<Vec<_>>>()?;
        scan(&self.codec, self.rows()?, &bounds, each)
    }

    pub(crate) fn each_where(&self, filter: Option<&str>, each: EachRow<'_>) -> Result<()> {
        let report = Report::new("the filter", filter.unwrap_or_default().to_owned());
        let mut names = Names::new(&report, Schema::typed(self.columns().to_vec()), Vec::new());
        let filter =
            filter.and_then(|text| RowFilter::new(&Text { value: text.to_owned(), span: 0..text.len() }, &mut names));
        report.finish()?;
        let Some(filter) = filter else { return scan(&self.codec, self.rows()?, &[], each) };

        let (started, mut workspace) = (Timestamp::now(), Workspace::unlimited());
        scan(&self.codec, self.rows()?, &filter.bounds(), &mut |row| {
            let passes = filter.passes(row, started, &mut workspace);
            if passes.map_err(|error| error.at(self.codec.describe_key(row)))? { each(row) } else { Ok(true) }
        })
    }

    /// The segments of the cache of a fallback condition, if that was built beside this cache.
    pub(super) fn fallback_layers(&self, plan: &Plan) -> Result<Option<&'a Arc<Layers>>> {
        let name = cache_name(plan.name(), plan.cache);
        let found = match self.caches {
            Caches::Snapshot(snapshot) => {
                snapshot.cache(&name).ok().map(|id| (snapshot.layers(id), snapshot.definition(id)))
            }
            Caches::Store(store) => store.find(&name).map(|id| (store.layers(id), store.definition(id))),
        };
        let Some((layers, definition)) = found else { return Ok(None) };
        let fits = Definition::decode(plan.name(), definition)?.is_some_and(|stored| stored.is_for(&plan.codec));
        fits.then_some(layers).transpose()
    }

    pub(super) fn is_published(&self) -> bool {
        matches!(self.caches, Caches::Snapshot(_))
    }

    pub(super) fn layers(&self) -> Result<&'a Arc<Layers>> {
        match self.caches {
            Caches::Store(store) => store.layers(self.id),
            Caches::Snapshot(snapshot) => snapshot.layers(self.id),
        }
    }

    fn rows(&self) -> Result<Rows<'a>> {
        Ok(match self.caches {
            Caches::Store(store) => Rows::Working(store, self.id),
            Caches::Snapshot(_) => Rows::Settled(self.layers()?),
        })
    }
}

fn owned(row: &[Datum<'_>]) -> Vec<Value> {
    row.iter().map(|value| value.to_value()).collect()
}
