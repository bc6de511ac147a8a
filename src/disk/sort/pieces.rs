//! Hands sorted records to several threads, a piece at a time, whether they are in memory or have spilled.

use super::partition::{AHEAD, Partition, RECORD_OVERHEAD, Unsorted};
use super::radix::{Place, RadixSort};
use super::{Merge, Sorter};
use crate::disk::record::{self, Entry};
use crate::disk::{InOrder, Ticket, Workers};
use crate::error::Result;

/// Records that follow each other in key order. Only the first piece, or one among equal keys, can be empty.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    buffers: &'a [&'a [u8]],
    places: &'a [Place],
    following: Option<Place>,
}

impl<'a> Piece<'a> {
    pub fn len(self) -> usize {
        self.places.len()
    }

    pub fn is_last(self) -> bool {
        self.following.is_none()
    }

    /// The `nth` record. The one just past the end is the first of the next piece, unless this piece is the last.
    #[inline(always)]
    pub fn get(self, nth: usize) -> Option<Entry<'a>> {
        // Records are read in order, and a piece is too scattered to stay in the processor's nearest caches.
        if let Some(later) = self.places.get(nth + AHEAD) {
            later.prefetch(self.buffers);
        }
        self.places.get(nth).copied().or(self.following).map(|place| place.entry(self.buffers))
    }

    #[inline(always)]
    pub fn entries(self) -> impl Iterator<Item = Entry<'a>> {
        (0..self.len()).map(move |nth| self.get(nth).unwrap_or_default())
    }
}

/// Sorts records in memory, and gives `work` each piece. It takes up to two more bytes for each record.
pub(crate) fn sort_in_pieces<S: Default>(
    parts: Vec<Unsorted<'_>>,
    piece_bytes: usize,
    workers: Workers<'_>,
    work: impl Fn(&Ticket<'_>, Piece<'_>, &mut S) -> Result<()> + Sync,
) -> Result<()> {
    let partition = Partition::new(parts, piece_bytes, 4 * workers.threads.max(2), workers)?;
    workers.for_each(0..partition.pieces(), |ticket, number, (places, radix, state): &mut (_, RadixSort, S)| {
        partition.sort_piece(number, places, radix);
        work(ticket, Piece { buffers: &partition.buffers, places, following: partition.following(number) }, state)
    })
}

/// All the records that some sorters were given.
pub(crate) struct Gathered {
    source: Source,
    records: u64,
    /// The size of the largest record.
    widest: usize,
}

enum Source {
    InMemory(Vec<Sorter>),
    Spilled { merge: Merge, memory: usize },
}

impl Gathered {
    /// If any sorter has spilled, all do, and their runs are read with `merge_memory`.
    pub fn new(sorters: Vec<Sorter>, merge_memory: usize, workers: Workers<'_>) -> Result<Self> {
        let records = sorters.iter().map(|sorter| sorter.count).sum();
        let widest = sorters.iter().map(|sorter| sorter.widest).max().unwrap_or(0);
        if sorters.iter().all(|sorter| sorter.runs.is_empty()) {
            return Ok(Self { source: Source::InMemory(sorters), records, widest });
        }
        let parts = InOrder::new(Vec::new());
        workers.for_each(sorters.into_iter(), |ticket, mut sorter, (): &mut ()| {
            sorter.spill()?;
            let sorted = sorter.finish()?;
            let mut turn = parts.wait(ticket)?;
            turn.push(sorted);
            parts.end_turn(ticket, turn);
            Ok(())
        })?;
        let merge = Merge::new(parts.into_inner(), merge_memory)?;
        let memory = merge.memory() + widest;
        Ok(Self { source: Source::Spilled { merge, memory }, records, widest })
    }

    pub fn records(&self) -> u64 {
        self.records
    }

    /// The memory that it holds until all pieces are done.
    pub fn memory(&self) -> usize {
        match &self.source {
            Source::InMemory(sorters) => sorters.iter().map(Sorter::held).sum(),
            Source::Spilled { memory, .. } => *memory,
        }
    }

    /// What each thread may need beyond its piece: a copy of the piece's last record, and one of the following.
    pub fn memory_per_thread(&self) -> usize {
        if matches!(self.source, Source::Spilled { .. }) { 2 * self.widest } else { 0 }
    }

    /// Gives `work` each piece. There is at least one.
    pub fn for_each_piece<S: Default>(
        self,
        piece_bytes: usize,
        workers: Workers<'_>,
        work: impl Fn(&Ticket<'_>, Piece<'_>, &mut S) -> Result<()> + Sync,
    ) -> Result<()> {
        match self.source {
            Source::InMemory(mut sorters) => {
                sort_in_pieces(sorters.iter_mut().map(Sorter::unsorted).collect(), piece_bytes, workers, work)
            }
            Source::Spilled { mut merge, .. } => {
                merge.next()?;
                workers.run(
                    |(bytes, places, _): &mut (_, _, S)| copy_piece(&mut merge, piece_bytes, bytes, places),
                    |ticket, following, (bytes, places, state)| {
                        work(ticket, Piece { buffers: &[bytes], places, following }, state)
                    },
                )
            }
        }
    }
}

/// Copies the next piece out of a merge, and returns the place of the following record, at which the merge stays.
fn copy_piece(
    merge: &mut Merge,
    piece_bytes: usize,
    bytes: &mut Vec<u8>,
    places: &mut Vec<Place>,
) -> Result<Option<Option<Place>>> {
    bytes.clear();
    bytes.reserve_exact(piece_bytes);
    places.clear();
    let mut current = merge.current();
    while let Some((key, value)) = current {
        let place = Place { address: bytes.len() as u32, ..Place::default() };
        let is_full = bytes.len() + places.len() * RECORD_OVERHEAD >= piece_bytes;
        bytes.reserve_exact(record::MAX_HEAD + key.len() + value.len());
        record::write(key, Some(value), bytes);
        if is_full {
            return Ok(Some(Some(place)));
        }
        places.push(place);
        current = merge.next()?;
    }
    Ok((!places.is_empty()).then_some(None))
}
