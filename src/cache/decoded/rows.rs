//! The rows of a decoded cache. What a row is found by, and its values, lie side by side in cells of one size, so a
//! probe that has compared a row has already waited for its values.

use std::hint::select_unpredictable;
use std::sync::{Mutex, PoisonError};

use super::Decoding;
use crate::batch::Vector;
use crate::cache::columns::decode;
use crate::cache::layout::{Codec, Record};
use crate::disk::{lock, prefetch, use_huge_pages};
use crate::error::Result;
use crate::value::{Arena, Type, row};

/// So many records are decoded together, a column at a time.
pub(super) const ROWS_AT_ONCE: usize = 1024;

/// What a row is found by, or an encoded value. A value of up to 15 bytes is in the cell, whose last byte is then its
/// length. For a longer one, the cell has its offset in the overflow and its length.
pub(super) type Cell = [u8; 16];
const OVERFLOWED: u8 = 0xFF;
const NULL_VALUE: u8 = 0xFE;
const CELLS_PER_LINE: usize = 4;

/// Row 0 holds the defaults, and stands for "no match".
pub(crate) struct DecodedRows {
    cells: Vec<Cell>,
    /// The cells before this one are unused, so that row 0 starts a cache line.
    first: usize,
    /// Each row has this many cells: the one that it is found by, then the wanted columns.
    stride: usize,
    types: Vec<Type>,
    overflow: Vec<u8>,
}

/// Neighbouring rows that one thread fills.
pub(super) struct RowsMut<'a> {
    decoding: Decoding<'a>,
    cells: &'a mut [Cell],
    stride: usize,
    overflow: &'a Mutex<Vec<u8>>,
}

impl DecodedRows {
    /// The most memory that so many rows take. The overflow grows by doubling, so it may take twice what it holds.
    pub(super) fn memory(Decoding { wanted, layers, .. }: Decoding<'_>, rows: usize) -> usize {
        rows * stride_for(wanted) * size_of::<Cell>() + 2 * layers.bytes() as usize
    }

    /// Makes `rows` rows, with row 0, and has `fill` fill them.
    pub(super) fn new(
        decoding: Decoding<'_>,
        rows: usize,
        fill: impl FnOnce(RowsMut<'_>) -> Result<()>,
    ) -> Result<Self> {
        let (stride, overflow) = (stride_for(decoding.wanted), Mutex::default());
        let mut cells = vec![Cell::default(); rows * stride + CELLS_PER_LINE];
        use_huge_pages(&mut cells);
        let first = cells.as_ptr().addr().wrapping_neg() / size_of::<Cell>() % CELLS_PER_LINE;
        let mut all = RowsMut { decoding, cells: &mut cells[first..][..rows * stride], stride, overflow: &overflow };
        all.set_values(&[decoding.defaults], [0].into_iter(), &Arena::new())?;
        fill(all)?;
        let types = decoding.wanted.iter().map(|&column| decoding.codec.layout().columns[column].ty).collect();
        let overflow = overflow.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(Self { cells, first, stride, types, overflow })
    }

    /// The cell that a row is found by.
    #[inline(always)]
    pub(super) fn key(&self, row: usize) -> &Cell {
        &self.cells[self.first + row * self.stride]
    }

    /// The row may be out of bounds.
    #[inline(always)]
    pub(super) fn prefetch(&self, row: usize) {
        prefetch(&self.cells, row.wrapping_mul(self.stride).wrapping_add(self.first));
    }

    /// A vector for each of the columns that were wanted.
    pub fn gather<'a>(&'a self, codec: &Codec, rows: &[u32], arena: &'a Arena) -> Result<Vec<Vector<'a>>> {
        let column = |(column, &ty): (usize, &Type)| {
            let (own, stride) = (&self.cells[self.first + 1 + column..], self.stride);
            let (bodies, nulls) =
                (arena.alloc_slice_fill_copy(rows.len(), &[][..]), arena.alloc_slice_fill_copy(rows.len(), false));
            for ((&row, body), is_null) in rows.iter().zip(&mut *bodies).zip(&mut *nulls) {
                let cell = &own[row as usize * stride];
                (*body, *is_null) = (self.value_of(cell), cell[15] == NULL_VALUE);
            }
            decode(bodies, nulls, ty, arena).ok_or_else(|| codec.damaged())
        };
        self.types.iter().enumerate().map(column).collect()
    }

    /// A NULL gives no bytes.
    #[inline(always)]
    pub(super) fn value_of<'a>(&'a self, cell: &'a Cell) -> &'a [u8] {
        if cell[15] == OVERFLOWED {
            let place = u128::from_le_bytes(*cell);
            return &self.overflow[place as usize..][..(place >> 64) as u32 as usize];
        }
        &cell[..usize::from(select_unpredictable(cell[15] == NULL_VALUE, 0, cell[15] & 15))]
    }
}

/// A short row must not straddle two cache lines.
fn stride_for(wanted: &[usize]) -> usize {
    if wanted.len() < CELLS_PER_LINE { (wanted.len() + 1).next_power_of_two() } else { wanted.len() + 1 }
}

impl<'a> RowsMut<'a> {
    /// The rows from row 1 on, `rows` at a time. Each part numbers its rows from 0.
    pub fn parts(self, rows: usize) -> impl ExactSizeIterator<Item = Self> + Send + use<'a> {
        let Self { decoding, cells, stride, overflow } = self;
        cells[stride..].chunks_mut(rows * stride).map(move |cells| Self { decoding, cells, stride, overflow })
    }

    pub fn len(&self) -> usize {
        self.cells.len() / self.stride
    }

    #[inline]
    pub fn key(&mut self, row: usize) -> &mut Cell {
        &mut self.cells[row * self.stride]
    }

    /// Gives each of the rows the wanted columns of its record.
    pub fn set_values(
        &mut self,
        records: &[Record<'_>],
        rows: impl Iterator<Item = usize> + Clone,
        arena: &Arena,
    ) -> Result<()> {
        let (Decoding { codec, wanted, .. }, mut encoded) = (self.decoding, Vec::new());
        for (column, vector) in codec.columns_of(records, wanted, arena)?.iter().enumerate() {
            let mut overflow = None;
            for (nth, row) in rows.clone().enumerate() {
                encoded.clear();
                row::write(vector.get(nth, arena), &mut encoded);
                let (value, cell) =
                    (row::skip(&mut &encoded[..]).flatten(), &mut self.cells[row * self.stride + 1 + column]);
                set_cell(cell, value, |long| append(overflow.get_or_insert_with(|| lock(self.overflow)), long));
            }
        }
        Ok(())
    }

    /// A cell outside the rows, which [`DecodedRows::value_of`] reads.
    pub fn new_cell(&self, value: &[u8]) -> Cell {
        let mut cell = Cell::default();
        set_cell(&mut cell, Some(value), |long| append(&mut lock(self.overflow), long));
        cell
    }
}

/// `overflow` takes a long value, and returns its offset.
#[inline]
fn set_cell(cell: &mut Cell, value: Option<&[u8]>, overflow: impl FnOnce(&[u8]) -> usize) {
    cell[15] = match value {
        None => NULL_VALUE,
        Some(value) if value.len() <= 15 => {
            cell[..value.len()].copy_from_slice(value);
            value.len() as u8
        }
        Some(value) => {
            *cell = (overflow(value) as u128 | (value.len() as u128) << 64).to_le_bytes();
            OVERFLOWED
        }
    };
}

fn append(overflow: &mut Vec<u8>, value: &[u8]) -> usize {
    overflow.extend_from_slice(value);
    overflow.len() - value.len()
}
