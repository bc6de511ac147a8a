//! Changes the rows of a dynamic cache.
//!
//! A row is handled as encoded [`Cell`]s. New values are encoded before a batch has its turn at the store, and the
//! rows that it returns are decoded afterwards, so the serial work is only to compare and to copy bytes.
//!
//! A record's value starts with a varint. In the newest record of a key, it counts the earlier rows of that key.

use super::definition::Tally;
use super::layout::{Codec, LAST, Record};
use crate::batch::{Fault, Vector, Workspace};
use crate::error::Result;
use crate::store::{CacheId, Key, Store};
use crate::value::{Arena, Datum, Equality, Type, key, row, varint};

/// One value, encoded as a record holds it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell<'a>(&'a [u8]);

impl<'a> Cell<'a> {
    pub const NULL: Self = Self(&[0]);

    #[inline]
    pub fn new(value: Datum<'_>, scratch: &mut Vec<u8>, arena: &'a Arena) -> Self {
        scratch.clear();
        row::write(value, scratch);
        Self(arena.alloc_slice_copy(scratch))
    }

    /// A cell for each row of a vector that is not skipped.
    pub fn of_each(vector: &Vector<'a>, is_skipped: &[bool], arena: &'a Arena) -> &'a [Option<Self>] {
        // Whether a row is skipped cannot be predicted, so every row is written and only a wanted one is kept.
        let (mut rows, mut count) = (vec![0; is_skipped.len()], 0);
        for (row, &is_skipped) in is_skipped.iter().enumerate() {
            rows[count] = row;
            count += usize::from(!is_skipped);
        }
        let mut bytes = Vec::with_capacity(16 * count);
        let end_of = |&row: &usize| {
            row::write(vector.get(row, arena), &mut bytes);
            bytes.len()
        };
        let ends = Vec::from_iter(rows[..count].iter().map(end_of));
        let (bytes, cells, mut start) =
            (&*arena.alloc_slice_copy(&bytes), arena.alloc_slice_fill_copy(rows.len(), None), 0);
        for (&row, end) in rows.iter().zip(ends) {
            cells[row] = Some(Self(&bytes[std::mem::replace(&mut start, end)..end]));
        }
        cells
    }

    /// A cell that was stored on its own, as the whole value of a key.
    pub fn from_bytes(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.0 == Self::NULL.0
    }
}

impl Codec {
    /// Puts the cells of a dynamic cache's record at their columns. Those that only the key holds are left alone.
    #[inline]
    pub fn split<'a>(&self, mut value: &'a [u8], cells: &mut [Cell<'a>]) -> Result<()> {
        debug_assert!(self.layout().is_dynamic());
        varint::read(&mut value);
        for &column in self.stored() {
            let before = value;
            row::skip(&mut value).ok_or_else(|| self.damaged())?;
            cells[column] = Cell(&before[..before.len() - value.len()]);
        }
        Ok(())
    }

    pub fn decode<'a>(&self, column: usize, cell: Cell<'a>, arena: &'a Arena) -> Result<Datum<'a>> {
        row::read(&mut { cell.0 }, self.layout().columns[column].ty, arena).ok_or_else(|| self.damaged())
    }

    /// One column of a dynamic cache's record, which must not be one that only the key holds.
    #[inline]
    pub fn read_column<'a>(&self, value: &'a [u8], column: usize, arena: &'a Arena) -> Result<Datum<'a>> {
        let cells = self.field_of(column).and_then(|field| cells_from(value, field));
        self.decode(column, Cell(cells.ok_or_else(|| self.damaged())?), arena)
    }

    /// Whether two cells of a column hold equal values.
    #[inline]
    pub fn same<'a>(
        &self,
        column: usize,
        a: Cell<'a>,
        b: Cell<'a>,
        equality: Equality,
        arena: &'a Arena,
    ) -> Result<bool> {
        match self.layout().columns[column].ty {
            _ if crate::disk::record::same(a.0, b.0) => Ok(true),
            _ if equality != Equality::Exact => {
                Ok(equality.holds(self.decode(column, a, arena)?, self.decode(column, b, arena)?))
            }
            // Only these types can spell one value in two ways.
            Type::Double | Type::Decimal { .. } => Ok(self.decode(column, a, arena)? == self.decode(column, b, arena)?),
            _ => Ok(false),
        }
    }
}

/// The cells of a record's value, from one field on.
#[inline(always)]
fn cells_from(mut value: &[u8], field: usize) -> Option<&[u8]> {
    varint::read(&mut value);
    (0..field).try_for_each(|_| row::skip(&mut value).map(drop)).map(|()| value)
}

/// Tells the records of a dynamic cache that are the newest of their keys, and open if the cache has a history.
pub(crate) struct Presence<'c> {
    codec: &'c Codec,
    arena: Arena,
}

impl<'c> Presence<'c> {
    pub fn new(codec: &'c Codec) -> Self {
        Self { codec, arena: Arena::new() }
    }

    pub fn holds_for(&mut self, record: Record<'_>) -> Result<bool> {
        if record.key.last() != Some(&LAST) {
            return Ok(false);
        }
        self.arena.reset();
        let (codec, layout, arena) = (self.codec, self.codec.layout(), &self.arena);
        match layout.versioning() {
            // Only the newest version can be open.
            Some(history) => Ok(history.is_open(codec.read_column(record.value, history.deciding_column(), arena)?)),
            // An ordinal may end in the same byte.
            None => Ok(codec.group_of(record.key, arena)?.len() + 1 == record.key.len()),
        }
    }
}

/// Writes the rows of one dynamic cache. Every `key` is that of a group's newest record.
pub(crate) struct DynamicWriter<'s> {
    pub store: &'s mut Store,
    codec: &'s Codec,
    cache: CacheId,
    pub tally: Tally,
    saved: Tally,
    value: Vec<u8>,
    /// How many bytes of earlier rows it has written again. Their number has no bound, so they count against the room
    /// of a workspace.
    pub rewritten: usize,
}

impl<'s> DynamicWriter<'s> {
    pub fn new(store: &'s mut Store, codec: &'s Codec, cache: CacheId) -> Result<Self> {
        let tally = Tally::read(store, cache)?;
        Ok(Self { store, codec, cache, tally, saved: tally, value: Vec::new(), rewritten: 0 })
    }

    /// Adds a row as the newest of its key, and returns its value. The `newest` so far, if any, stays as an earlier row.
    #[inline]
    pub fn add(&mut self, key: Key<'_>, newest: Option<&[u8]>, row: &[Cell<'_>]) -> Result<&[u8]> {
        let mut earlier = 0;
        if let Some(mut body) = newest {
            earlier = varint::read(&mut body).unwrap_or(0) + 1;
            self.write_earlier(key, earlier - 1, Some(&[&[0], body].concat()))?;
            self.tally.repeats = true;
        }
        self.tally.rows += 1;
        self.write_newest(key, earlier, row)
    }

    /// Puts a row in place of the `newest` of its key, and returns its value.
    #[inline]
    pub fn replace(&mut self, key: Key<'_>, newest: &[u8], row: &[Cell<'_>]) -> Result<&[u8]> {
        self.write_newest(key, Record::earlier_rows(newest), row)
    }

    /// Like [`DynamicWriter::add`], where the `newest` so far changes to `closed` as it becomes an earlier row.
    pub fn supersede(&mut self, key: Key<'_>, newest: &[u8], closed: &[Cell<'_>], row: &[Cell<'_>]) -> Result<&[u8]> {
        self.encode(Record::earlier_rows(newest), closed);
        let closed = std::mem::take(&mut self.value);
        self.add(key, Some(&closed), row)
    }

    /// The value of one of a key's earlier rows, which are numbered from 0.
    pub fn earlier(&self, key: Key<'_>, ordinal: u64) -> Result<&[u8]> {
        self.store.get(self.cache, &earlier_key(key, ordinal))?.ok_or_else(|| self.codec.damaged())
    }

    /// Puts a row in place of an earlier one, and returns its value.
    pub fn replace_earlier(&mut self, key: Key<'_>, ordinal: u64, row: &[Cell<'_>]) -> Result<&[u8]> {
        self.encode(0, row);
        let key = earlier_key(key, ordinal);
        self.rewritten += key.len() + self.value.len();
        self.store.write(self.cache, Key::new(&key, self.store.seed()), Some(&self.value))?;
        Ok(&self.value)
    }

    /// Adds a row in front of the one that has this ordinal, which may be the `newest`, and returns its value.
    pub fn insert_earlier(
        &mut self,
        key: Key<'_>,
        newest: &[u8],
        ordinal: u64,
        row: &[Cell<'_>],
        workspace: &Workspace,
    ) -> Result<&[u8], Fault> {
        let (count, mut cells) = (Record::earlier_rows(newest), vec![Cell::NULL; row.len()]);
        debug_assert!(ordinal <= count);
        for moved in (ordinal..count).rev() {
            let value = self.earlier(key, moved)?.to_vec();
            self.write_earlier(key, moved + 1, Some(&value))?;
            self.rewritten += key.bytes.len() + value.len();
            workspace.check_room(self.rewritten)?;
        }
        self.codec.split(newest, &mut cells)?;
        self.write_newest(key, count + 1, &cells)?;
        (self.tally.rows, self.tally.repeats) = (self.tally.rows + 1, true);
        Ok(self.replace_earlier(key, ordinal, row)?)
    }

    /// Gives some columns new values in the first `count` rows of a key, which must all be earlier ones.
    pub fn set_in_earlier(
        &mut self,
        key: Key<'_>,
        count: u64,
        values: &[(usize, Cell<'_>)],
        workspace: &Workspace,
    ) -> Result<(), Fault> {
        for ordinal in 0..if values.is_empty() { 0 } else { count } {
            let value = self.earlier(key, ordinal)?.to_vec();
            let mut row = vec![Cell::NULL; self.codec.layout().columns.len()];
            self.codec.split(&value, &mut row)?;
            values.iter().for_each(|&(column, cell)| row[column] = cell);
            self.replace_earlier(key, ordinal, &row)?;
            workspace.check_room(self.rewritten)?;
        }
        Ok(())
    }

    /// Removes the `newest` row of a key, and all its earlier ones.
    pub fn remove(&mut self, key: Key<'_>, newest: &[u8]) -> Result<()> {
        let earlier = Record::earlier_rows(newest);
        (0..earlier).try_for_each(|ordinal| self.write_earlier(key, ordinal, None))?;
        self.tally.rows = self.tally.rows.saturating_sub(1 + earlier);
        self.store.write(self.cache, key, None)
    }

    /// Must follow the last change before a commit.
    pub fn save_tally(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.saved, self.tally) == self.tally {
            true => Ok(()),
            false => self.tally.write(self.store, self.cache),
        }
    }

    #[inline]
    fn encode(&mut self, earlier: u64, row: &[Cell<'_>]) {
        self.value.clear();
        varint::write(earlier, &mut self.value);
        self.codec.stored().iter().for_each(|&column| self.value.extend_from_slice(row[column].0));
    }

    #[inline]
    fn write_newest(&mut self, key: Key<'_>, earlier: u64, row: &[Cell<'_>]) -> Result<&[u8]> {
        debug_assert_eq!(key.bytes.last(), Some(&LAST));
        self.encode(earlier, row);
        self.store.write(self.cache, key, Some(&self.value))?;
        Ok(&self.value)
    }

    fn write_earlier(&mut self, newest: Key<'_>, ordinal: u64, value: Option<&[u8]>) -> Result<()> {
        self.store.write(self.cache, Key::new(&earlier_key(newest, ordinal), self.store.seed()), value)
    }
}

fn earlier_key(newest: Key<'_>, ordinal: u64) -> Vec<u8> {
    let mut bytes = newest.bytes[..newest.bytes.len() - 1].to_vec();
    key::write_int(ordinal.cast_signed(), &mut bytes);
    bytes
}
