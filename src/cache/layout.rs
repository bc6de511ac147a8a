//! How the rows of a cache become keys and values.
//!
//! The `=` columns make a row's *group*. Rows of one group differ by a suffix, chosen so that the row which a probe
//! wants has a key that it can know: a static group's first row has no suffix, and the last row of a longer static
//! group, like the newest row of any dynamic one, has [`LAST`]. The others have their ordinal.

use serde::{Deserialize, Serialize};

use super::collation::{Collation, Collator};
use super::history::{Period, Versioning};
use super::network::Network;
use crate::error::{Error, Result, StorageFault, excerpt};
use crate::expr::Comparison;
use crate::value::{Arena, Column, Datum, Type, key, row, varint};

/// The longest encoded key.
pub(crate) const KEY_LIMIT: usize = 64 << 10;
/// The suffix that sorts after every ordinal.
pub(crate) const LAST: u8 = 0xFF;

/// What NULL matches, and where it sorts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Nulls {
    #[default]
    High,
    Low,
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Static,
    Dynamic,
    /// Dynamic, with every version of each key.
    History(Box<Versioning>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SortColumn {
    pub column: usize,
    pub descending: bool,
}

/// What the indexed column of a `PREFIX` or a `CIDR` term holds. Its keys sort a prefix just before all that it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Prefixes {
    Texts,
    Networks,
}

/// All that decides the bytes of a cache. Columns are named by their place in `columns`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub kind: Kind,
    pub columns: Vec<Column>,
    /// The `=` columns.
    pub key: Vec<usize>,
    /// The order of the rows in a group, before their position in the source.
    pub order: Vec<SortColumn>,
    /// The columns of the other terms, each with a range index.
    pub indexed: Vec<usize>,
    /// An order that goes in front of `order` but that the index could not serve: probes apply it to their matches.
    pub preference: Vec<SortColumn>,
    pub nulls: Nulls,
    pub collation: Collation,
    pub trim: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefixes: Option<Prefixes>,
}

impl Layout {
    pub fn is_dynamic(&self) -> bool {
        self.kind != Kind::Static
    }

    #[inline]
    pub fn versioning(&self) -> Option<&Versioning> {
        if let Kind::History(versioning) = &self.kind { Some(versioning) } else { None }
    }

    /// The dates of a history that has them.
    pub fn period(&self) -> Option<&Period> {
        self.versioning()?.period.as_ref()
    }

    fn is_sound(&self) -> bool {
        let sorted = self.order.iter().chain(&self.preference).map(|sort| sort.column);
        let mut history = self.versioning().cloned();
        let marks = history.iter_mut().flat_map(Versioning::columns_mut).map(|column| *column);
        sorted.chain(marks).chain(self.key.iter().chain(&self.indexed).copied()).all(|i| i < self.columns.len())
            && (self.prefixes.is_none() || self.indexed.len() == 1)
            && self.versioning().is_none_or(|history| history.period.is_some() || history.current.is_some())
    }
}

/// A stored row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a> {
    pub key: &'a [u8],
    /// A header, the search keys if the cache has a range index, then the columns that no key gives back.
    pub value: &'a [u8],
}

impl Record<'_> {
    /// In a static group's first row, twice the group's number, plus 1 if more rows follow. In a dynamic group's
    /// newest row, the number of rows before it. Else 0.
    #[inline]
    pub fn header(self) -> u64 {
        varint::read(&mut &*self.value).unwrap_or(0)
    }

    /// For the first row of a static group, whether more rows follow.
    #[inline]
    pub fn has_others(self) -> bool {
        self.value.first().is_some_and(|lowest| lowest & 1 == 1)
    }

    /// The number of the group in a range index whose first row has this value.
    #[inline]
    pub fn group_number(value: &[u8]) -> usize {
        (Record { key: &[], value }.header() >> 1) as usize
    }

    /// How many rows come before the newest row of a dynamic group, which has this value.
    #[inline]
    pub fn earlier_rows(value: &[u8]) -> u64 {
        Record { key: &[], value }.header()
    }
}

#[derive(Clone, Copy)]
struct Form {
    ty: Type,
    /// Whether its key is that of a trimmed or collated string, from which the string cannot be read back.
    folded: bool,
    trimmed: bool,
    prefixes: Option<Prefixes>,
    /// Its place among the columns that a record's value stores.
    stored_at: Option<usize>,
}

/// Encodes and decodes the rows of one [`Layout`].
pub(crate) struct Codec {
    name: String,
    layout: Layout,
    forms: Vec<Form>,
    /// The columns in a record's value.
    stored: Vec<usize>,
    collator: Collator,
    null: u8,
}

impl Codec {
    pub fn new(name: &str, layout: Layout) -> Result<Self> {
        if !layout.is_sound() {
            return Err(Error::storage(format!("the definition of cache `{name}` is damaged"))
                .with_fault(StorageFault::Damaged));
        }
        let form = |(i, column): (usize, &Column)| {
            let text = column.ty == Type::String;
            let trimmed = text && layout.trim && (layout.key.contains(&i) || layout.indexed.contains(&i));
            let prefixes = layout.prefixes.filter(|_| layout.indexed == [i]);
            Form {
                ty: column.ty,
                folded: trimmed
                    || text && layout.collation != Collation::Binary
                    || prefixes == Some(Prefixes::Networks),
                trimmed,
                prefixes,
                stored_at: None,
            }
        };
        let mut forms: Vec<Form> = layout.columns.iter().enumerate().map(form).collect();
        // A key has one zero and one NaN. For an `=` column that is the value, since any other is equal to it.
        let is_in_key =
            |i: &usize| layout.key.contains(i) || layout.indexed.contains(i) && forms[*i].ty != Type::Double;
        let stored: Vec<usize> = (0..forms.len()).filter(|i| forms[*i].folded || !is_in_key(i)).collect();
        stored.iter().enumerate().for_each(|(place, &column)| forms[column].stored_at = Some(place));
        Ok(Self {
            name: name.to_owned(),
            stored,
            collator: Collator::new(&layout.collation)?,
            null: if layout.nulls == Nulls::Low { key::NULL_LOW } else { key::NULL_HIGH },
            forms,
            layout,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn collation_version(&self) -> u64 {
        self.collator.version()
    }

    /// Whether strings that differ may have one key in this column, or keys in another order than their own.
    pub fn is_folded(&self, column: usize) -> bool {
        self.forms[column].folded
    }

    /// Appends the key of a value that belongs to, or is compared with, `column`.
    #[inline(always)]
    pub fn write_part(&self, column: usize, value: Datum<'_>, out: &mut Vec<u8>) {
        match value {
            Datum::String(text) if self.forms[column].folded => self.write_folded(column, text, out),
            _ => key::write(value, self.null, out),
        }
    }

    fn write_folded(&self, column: usize, mut text: &[u8], out: &mut Vec<u8>) {
        if self.forms[column].trimmed {
            while let [b' ', rest @ ..] | [rest @ .., b' '] = text {
                text = rest;
            }
        }
        match self.forms[column].prefixes {
            Some(Prefixes::Networks) => match Network::parse(text) {
                Ok(network) => network.write_key(out),
                // No row has such a text, but a default or the bound of a scan may.
                Err(_) => key::write_bytes(text, out),
            },
            // A language's order may put other texts between those that start alike, and its equality is exact anyway.
            Some(Prefixes::Texts) if self.layout.collation != Collation::NoCase => key::write_bytes(text, out),
            _ => self.collator.write(text, out),
        }
    }

    /// Fails if the row has a text where the cache needs a network.
    #[inline]
    pub(super) fn check_network(&self, row: &[Datum<'_>]) -> Result<()> {
        if self.layout.prefixes == Some(Prefixes::Networks)
            && let Datum::String(text) = row[self.layout.indexed[0]]
        {
            let name = &self.layout.columns[self.layout.indexed[0]].name;
            Network::parse(text).map_err(|error| error.at(format_args!("column `{name}`")))?;
        }
        Ok(())
    }

    #[inline]
    pub fn write_group(&self, row: &[Datum<'_>], out: &mut Vec<u8>) {
        for &column in &self.layout.key {
            self.write_part(column, row[column], out);
        }
    }

    #[inline]
    pub fn write_order(&self, order: &[SortColumn], row: &[Datum<'_>], out: &mut Vec<u8>) {
        for sort in order {
            let start = out.len();
            self.write_part(sort.column, row[sort.column], out);
            if sort.descending {
                key::invert(&mut out[start..]);
            }
        }
    }

    /// Appends a record's value from behind its header.
    #[inline]
    pub fn write_body(&self, row: &[Datum<'_>], scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
        self.write_search_keys(row, scratch, out);
        for &column in &self.stored {
            row::write(row[column], out);
        }
    }

    /// Appends what a body has in front of its stored columns.
    #[inline]
    pub(super) fn write_search_keys(&self, row: &[Datum<'_>], scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
        if !self.layout.indexed.is_empty() {
            for &column in &self.layout.indexed {
                scratch.clear();
                self.write_part(column, row[column], scratch);
                row::write(Datum::Binary(scratch), out);
            }
            scratch.clear();
            self.write_order(&self.layout.preference, row, scratch);
            row::write(Datum::Binary(scratch), out);
        }
    }

    /// The key of the `nth` indexed column in a record's value; the one after the last is that of the preference.
    #[inline]
    pub fn search_key<'a>(&self, mut value: &'a [u8], nth: usize) -> Result<&'a [u8]> {
        varint::read(&mut value);
        (0..=nth).try_fold(&[][..], |_, _| row::skip(&mut value).flatten()).ok_or_else(|| self.damaged())
    }

    /// Every column of a record.
    pub fn read_row<'a>(&self, record: Record<'a>, arena: &'a Arena) -> Result<&'a [Datum<'a>]> {
        let (Record { mut key, mut value }, damaged) = (record, || self.damaged());
        let row = arena.alloc_slice_fill_copy(self.forms.len(), Datum::Null);
        for &column in &self.layout.key {
            row[column] = key::read(&mut key, self.forms[column].ty, arena).ok_or_else(damaged)?;
        }
        varint::read(&mut value);
        if !self.layout.indexed.is_empty() {
            for &column in &self.layout.indexed {
                if let Some(Some(mut part)) = row::skip(&mut value).filter(|_| self.is_in_key(column)) {
                    row[column] = key::read(&mut part, self.forms[column].ty, arena).ok_or_else(damaged)?;
                }
            }
            row::skip(&mut value);
        }
        for &column in &self.stored {
            row[column] = row::read(&mut value, self.forms[column].ty, arena).ok_or_else(damaged)?;
        }
        Ok(row)
    }

    /// A record's key without its suffix.
    #[inline]
    pub(super) fn group_of<'k>(&self, key: &'k [u8], arena: &Arena) -> Result<&'k [u8]> {
        let mut suffix = key;
        let is_whole = self.layout.key.iter().all(|&at| key::read(&mut suffix, self.forms[at].ty, arena).is_some());
        if is_whole { Ok(&key[..key.len() - suffix.len()]) } else { Err(self.damaged()) }
    }

    /// The fewest bytes that the record of a dynamic cache's row can have: its two lengths, its suffix and its header,
    /// and a byte for each column.
    pub fn shortest_record(&self) -> usize {
        4 + self.layout.key.len() + self.stored.len()
    }

    /// Whether `column` is read from the key or from a search key.
    pub fn is_in_key(&self, column: usize) -> bool {
        self.forms[column].stored_at.is_none()
    }

    /// The columns in a record's value, behind its search keys.
    #[inline]
    pub(super) fn stored(&self) -> &[usize] {
        &self.stored
    }

    /// Which field of a record's value holds a column, counting the search keys. `None` if only the key has it.
    pub(super) fn field_of(&self, column: usize) -> Option<usize> {
        let indexed = &self.layout.indexed;
        let search_keys = if indexed.is_empty() { 0 } else { indexed.len() + 1 };
        let stored = self.forms[column].stored_at.map(|place| search_keys + place);
        stored.or_else(|| indexed.iter().position(|&indexed| indexed == column))
    }

    /// A row's key for a message, as in `id = 7, region = 'EU'`.
    pub fn describe_key(&self, row: &[Datum<'_>]) -> String {
        let terms = self.layout.key.iter().map(|&column| self.describe_term(column, Comparison::Eq, row[column]));
        terms.collect::<Vec<_>>().join(", ")
    }

    pub fn describe_term(&self, column: usize, op: Comparison, value: Datum<'_>) -> String {
        format!("{} {op} {}", self.layout.columns[column].name, Self::describe_value(value))
    }

    pub fn describe_value(value: Datum<'_>) -> String {
        match value {
            Datum::Null => "NULL".to_owned(),
            Datum::String(text) => format!("'{}'", excerpt(text)),
            _ => excerpt(value.to_string().as_bytes()),
        }
    }

    #[cold]
    pub fn key_too_long(&self, len: usize) -> Error {
        Error::data(format!("the key for lookup `{}` has {len} bytes, and the limit is 64 KiB", self.name))
            .with_hint("look up by a shorter key, such as MD5(column)")
    }

    #[cold]
    pub fn damaged(&self) -> Error {
        Error::storage(format!("a row of cache `{}` does not fit the cache's definition", self.name))
            .with_fault(StorageFault::Damaged)
            .with_hint_for(|caller| format!("rebuild it with {}", caller.any_recache(&self.name)))
    }
}
