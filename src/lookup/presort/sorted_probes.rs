//! Answers sorted probes in one forward pass over a cache, and sorts the answers by their rows.
//!
//! The probes are cut into pieces, and the threads take them in order. So they all read near one place in the file.

use std::sync::Mutex;

use super::{Note, encode_answer};
use crate::disk::sort::{Gathered, Merge, PIECE_BYTES, Piece, Sorter};
use crate::disk::{Shelf, Workers, lock, record};
use crate::error::Result;
use crate::lookup::exec::{Chain, Matches, Picks, ProbeKeys};
use crate::lookup::plan::Plan;
use crate::store::{Key, Layers, Store, Sweeper};

/// The probes of a range lookup are searched together, up to this many.
const TOGETHER: usize = 1024;
/// A longer value is read at random when its row arrives, which costs little beside reading the value itself.
const LONGEST_VALUE: usize = 64 << 10;

/// A chunk's number and a row of it, so that ids sort in the order of the input.
pub(crate) type RowId = [u8; 8];

pub(crate) struct SortedProbes<'a> {
    /// Each is a sort key, with the id of its row as its value.
    probes: Gathered,
    memory: usize,
    workers: Workers<'a>,
}

struct AnswerSorter {
    sorter: Sorter,
    answer: Vec<u8>,
}

impl AnswerSorter {
    #[inline]
    fn push(&mut self, row: RowId, note: Note, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        if value.is_some_and(|value| value.len() > LONGEST_VALUE) {
            return Ok(());
        }
        self.answer.clear();
        encode_answer(note, key, value, &mut self.answer);
        self.sorter.push(&row, &self.answer)
    }
}

impl<'a> SortedProbes<'a> {
    pub fn new(probes: Vec<Sorter>, memory: usize, workers: Workers<'a>) -> Result<Self> {
        Ok(Self { probes: Gathered::new(probes, memory / 4, workers)?, memory, workers })
    }

    /// The answers, each under the id of its row. Every row before `gathered_until` has had its probe gathered.
    pub fn answer(
        self,
        chain: &Chain,
        lookup: usize,
        layers: &Layers,
        store: &Store,
        gathered_until: RowId,
    ) -> Result<Merge> {
        let Self { probes, memory, workers } = self;
        let (plan, cache) = (chain.plan(lookup), chain.condition(lookup).1.backing.cache);
        // A row that was passed over may have any key, so after it no row is known to be the first with its own.
        let note_of = |earliest: RowId, key: &[u8]| {
            let is_in_overlay = cache.is_some_and(|id| store.recent(id, Key::new(key, store.seed())).is_some());
            if earliest < gathered_until && !is_in_overlay { Note::OutlastsFlush } else { Note::None }
        };
        let new_sorter =
            |_| AnswerSorter { sorter: Sorter::new(&store.scratch(), memory / workers.threads), answer: Vec::new() };
        let sorters = Shelf::from_iter((0..workers.threads).map(new_sorter));
        let piece_bytes = (memory / 16 / workers.threads).clamp(1, PIECE_BYTES);
        probes.for_each_piece(piece_bytes, workers, |ticket, piece, own: &mut Option<Sweeper<'_>>| {
            let sweeper = own.take().map_or_else(|| layers.sweep(), Ok).map(|sweeper| own.insert(sweeper))?;
            sorters.borrow(|answers| match plan.layout().indexed.is_empty() {
                true => answer_keys(piece, ticket.number == 0, sweeper, answers, note_of),
                false => answer_ranges(piece, plan, layers, sweeper, answers),
            })
        })?;
        layers.expect_random_reads();

        let sorted = Mutex::new(Vec::new());
        workers.for_each(sorters.into_items(), |_, answers, (): &mut ()| {
            answers.sorter.finish().map(|part| lock(&sorted).push(part))
        })?;
        Merge::new(std::mem::take(&mut *lock(&sorted)), memory / 4)
    }
}

/// `note_of` gives the note for the earliest row of a key.
fn answer_keys(
    piece: Piece<'_>,
    is_first: bool,
    sweeper: &mut Sweeper<'_>,
    answers: &mut AnswerSorter,
    note_of: impl Fn(RowId, &[u8]) -> Note,
) -> Result<()> {
    let mut probes = piece.entries().map(|(key, row)| (key, row_id(row))).peekable();
    let mut may_have_begun_earlier = !is_first;
    while let Some((key, mut earliest)) = probes.next() {
        let value = sweeper.get(key)?;
        // The earliest row of a key is known only when all have been seen, so it is held back.
        while let Some((_, row)) = probes.next_if(|(next, _)| record::same(next, key)) {
            answers.push(row.max(earliest), Note::None, key, value)?;
            earliest = row.min(earliest);
        }
        let goes_on = probes.peek().is_none() && piece.get(piece.len()).is_some_and(|(next, _)| next == key);
        let is_in_other_pieces = std::mem::take(&mut may_have_begun_earlier) || goes_on;
        answers.push(earliest, if is_in_other_pieces { Note::None } else { note_of(earliest, key) }, key, value)?;
    }
    Ok(())
}

fn answer_ranges(
    piece: Piece<'_>,
    plan: &Plan,
    layers: &Layers,
    sweeper: &mut Sweeper<'_>,
    answers: &mut AnswerSorter,
) -> Result<()> {
    for start in (0..piece.len()).step_by(TOGETHER) {
        let asked = || (start..piece.len().min(start + TOGETHER)).filter_map(|nth| piece.get(nth));
        let keys = ProbeKeys::from_sort_keys(plan, asked().map(|(key, _)| key)).ok_or_else(|| plan.codec.damaged())?;
        let firsts = (0..keys.len()).map(|probe| sweeper.get(keys.keys.bytes(probe))).collect::<Result<_>>()?;
        let Picks { values, has_others } =
            Matches::in_groups(plan, layers, &keys, firsts)?.pick(plan, &keys, &|| Ok(()))?;
        for (((sort_key, row), value), has_others) in asked().zip(values).zip(has_others) {
            answers.push(row_id(row), if has_others { Note::HasOthers } else { Note::None }, sort_key, value)?;
        }
    }
    Ok(())
}

#[inline]
fn row_id(value: Option<&[u8]>) -> RowId {
    value.and_then(|value| value.try_into().ok()).unwrap_or_default()
}
