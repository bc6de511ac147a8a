//! A decoded cache for as-of searches and for intervals of which none lies inside another.
//!
//! The rows are in the order of the range index. Each has its one or two indexed values as [words](super::words). The
//! words of a group's first column are cut into as many equal *buckets* as the group has rows, and a directory has the
//! first row of each. So a probe waits for the directory and for a row or two, where the index takes a wait for each level.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Decoding;
use super::rows::{Cell, DecodedRows, ROWS_AT_ONCE, RowsMut};
use super::words::{are_exact, words};
use crate::batch::{Reservation, Vector};
use crate::cache::layout::Codec;
use crate::cache::range_search::RangeIndex;
use crate::disk::{prefetch, zeros};
use crate::error::Result;
use crate::expr::Comparison;
use crate::value::{Arena, Type};

/// In smaller groups, to find the group is most of the work.
const LEAST_MEAN_GROUP: usize = 4;
/// If the words crowd so much that a search within a bucket takes more steps than this on average, the index is quicker.
const MOST_MEAN_STEPS: usize = 8;
/// One task decodes this many rows, which is about a huge page of them.
const ROWS_PER_TASK: usize = 64 * ROWS_AT_ONCE;

/// One `<`, `<=`, `>` or `>=` of a condition, with the value of each probe.
#[derive(Clone, Copy)]
pub(crate) struct RangeTerm<'a> {
    /// The place of its column among the indexed ones.
    pub column: usize,
    pub op: Comparison,
    /// The operator for a probe that is NULL, if such a probe can match.
    pub null_op: Option<Comparison>,
    pub values: Vector<'a>,
}

/// The rows of the index are numbered from 1 here, since row 0 has the defaults.
pub(crate) struct SortedRows {
    pub(super) rows: DecodedRows,
    groups: Vec<Group>,
    /// For each bucket of each group, the first row that is in it or in a later one. Then comes the end of the rows,
    /// twice, since a last group without rows has a bucket there.
    directory: Vec<u32>,
    /// Whether the second word of each row is below the first word of the next row in its group.
    are_disjoint: bool,
    _memory: Reservation,
}

/// Its buckets have the same numbers as its rows.
#[derive(Clone, Copy, Default)]
struct Group {
    start: u32,
    end: u32,
    /// The word at which the first bucket starts. That bucket also takes all lower words.
    least: i64,
    /// How many buckets there are for 2⁶⁴ words.
    scale: u64,
}

impl Group {
    fn new(rows: Range<usize>, word: impl Fn(usize) -> i64) -> Self {
        let (start, end) = (rows.start as u32, rows.end as u32);
        if rows.len() < 4 {
            return Self { start, end, least: 0, scale: 0 };
        }
        // The first and the last few words are often far from all others, as the start of time is.
        let outliers = 1 + rows.len() / 256;
        let (least, greatest) = (word(rows.start + outliers), word(rows.end - 1 - outliers));
        let scale = ((rows.len() as u128) << 64) / (u128::from(greatest.abs_diff(least)) + 1);
        Self { start, end, least, scale: scale.try_into().unwrap_or(u64::MAX) }
    }

    /// It never falls as the word rises.
    #[inline(always)]
    fn bucket(&self, word: i64) -> usize {
        let above = word.max(self.least).wrapping_sub(self.least).cast_unsigned();
        let nth = ((u128::from(above) * u128::from(self.scale)) >> 64) as usize;
        self.start as usize + nth.min((self.end - self.start).saturating_sub(1) as usize)
    }
}

/// A [`RangeTerm`] in words.
struct Cut<'a> {
    term: RangeTerm<'a>,
    words: &'a [i64],
}

/// The range terms of some probes, in the form that [`SortedRows`] can answer.
pub(crate) struct RangeProbes<'a> {
    lead: Cut<'a>,
    other: Option<Cut<'a>>,
}

impl<'a> RangeProbes<'a> {
    /// `None` unless there is one term on the first column and at most one against it, with values of the columns' types.
    pub fn new(codec: &Codec, mut terms: Vec<RangeTerm<'a>>, arena: &'a Arena) -> Option<Self> {
        let cut = |term: RangeTerm<'a>| Some(Cut { term, words: words(codec, term.column, &term.values, arena)? });
        terms.sort_by_key(|term| term.column);
        match terms[..] {
            [lead @ RangeTerm { column: 0, .. }] => Some(Self { lead: cut(lead)?, other: None }),
            [lead @ RangeTerm { column: 0, .. }, other] if keeps_front(lead.op) != keeps_front(other.op) => {
                Some(Self { lead: cut(lead)?, other: Some(cut(other)?) })
            }
            _ => None,
        }
    }
}

/// The rows with a word below this one are on one side of the place where passing and failing rows meet.
#[inline(always)]
fn bound(op: Comparison, word: i64) -> i64 {
    word.saturating_add(i64::from(matches!(op, Comparison::Le | Comparison::Gt)))
}

/// Whether the rows that pass are the first ones rather than the last.
fn keeps_front(op: Comparison) -> bool {
    matches!(op, Comparison::Lt | Comparison::Le)
}

impl SortedRows {
    pub(super) fn suits(codec: &Codec) -> bool {
        use Type::{Date, Decimal, Double, Int, Timestamp};
        let layout = codec.layout();
        let has_words =
            |&column: &usize| matches!(layout.columns[column].ty, Int | Double | Decimal { .. } | Date | Timestamp);
        (1..=2).contains(&layout.indexed.len()) && layout.preference.is_empty() && layout.indexed.iter().all(has_words)
    }

    pub(super) fn new(decoding: Decoding<'_>) -> Result<Option<Self>> {
        let Decoding { codec, layers, account, workers, .. } = decoding;
        let index = RangeIndex::open(codec, layers)?;
        let (count, groups) = (index.rows() + 1, index.groups().count());
        let bytes = DecodedRows::memory(decoding, count) + count * size_of::<u32>() + groups * size_of::<Group>();
        let is_worthwhile = (LEAST_MEAN_GROUP * groups..u32::MAX as usize).contains(&count)
            && (0..index.columns()).all(|column| index.narrows(column, Comparison::Le));
        let Some(mut memory) = is_worthwhile.then(|| account.try_reserve_spare(bytes)).flatten() else {
            return Ok(None);
        };
        if !sample_is_spread(codec, &index)? {
            return Ok(None);
        }

        let are_exact = AtomicBool::new(true);
        let rows = DecodedRows::new(decoding, count, |all| {
            workers.for_each(all.parts(ROWS_PER_TASK), |ticket, mut part, arena| {
                if are_exact.load(Relaxed) && !fill(codec, &index, ticket.number * ROWS_PER_TASK, &mut part, arena)? {
                    are_exact.store(false, Relaxed);
                }
                Ok(())
            })
        })?;
        memory.release(rows.unused_memory(decoding));
        let mut cache = Self {
            rows,
            groups: Vec::with_capacity(groups),
            directory: Vec::new(),
            are_disjoint: index.columns() == 2,
            _memory: memory,
        };
        Ok((are_exact.into_inner() && cache.fill_directory(codec, &index)?).then_some(cache))
    }

    /// Returns whether the words are spread evenly enough.
    fn fill_directory(&mut self, codec: &Codec, index: &RangeIndex<'_>) -> Result<bool> {
        let mut directory: Vec<u32> = zeros(index.rows() + 3);
        for rows in index.groups() {
            let rows = Some(rows?).filter(|rows| rows.start <= rows.end && rows.end <= index.rows());
            let rows = rows.map(|rows| rows.start + 1..rows.end + 1).ok_or_else(|| codec.damaged())?;
            let group = Group::new(rows.clone(), |row| self.word(row, 0));
            self.are_disjoint =
                self.are_disjoint && rows.clone().skip(1).all(|row| self.word(row - 1, 1) < self.word(row, 0));
            rows.for_each(|row| directory[group.bucket(self.word(row, 0))] += 1);
            self.groups.push(group);
        }
        let (is_spread, mut next) = (is_spread(&directory), 1);
        directory.iter_mut().for_each(|entry| next += std::mem::replace(entry, next));
        if next as usize != index.rows() + 1 {
            return Err(codec.damaged());
        }
        self.directory = directory;
        Ok(is_spread)
    }

    #[inline(always)]
    fn word(&self, row: usize, column: usize) -> i64 {
        i64::from_le_bytes(self.rows.key(row).as_chunks().0[column % 2])
    }

    /// The row that each probe matches, or 0, and whether it matches others. `groups` has the number of each probe's group,
    /// if it has one.
    pub fn find<'a>(
        &self,
        RangeProbes { lead, other }: &RangeProbes<'a>,
        takes_last: bool,
        groups: Vec<Option<usize>>,
        arena: &'a Arena,
    ) -> (&'a mut [u32], &'a mut [bool]) {
        let (other, cuts) = (other.as_ref(), || std::iter::once(lead).chain(other));
        let group = |number: Option<usize>| number.and_then(|number| self.groups.get(number)).unwrap_or(&NO_GROUP);
        let groups = Vec::from_iter(groups.into_iter().map(group));
        let boundaries = self.boundaries(&groups, lead);

        let (rows, has_others) =
            (arena.alloc_slice_fill_copy(groups.len(), 0), arena.alloc_slice_fill_copy(groups.len(), false));
        let (front, takes_far_end) = (keeps_front(lead.term.op), takes_last != keeps_front(lead.term.op));
        let whole = |probe: usize| groups[probe].start as usize..groups[probe].end as usize;
        // The matches lie next to the boundary, so the two rows there tell whether there is one, and whether there are more.
        for (probe, &(boundary, _)) in boundaries.iter().enumerate() {
            let (group, boundary) = (whole(probe), boundary as usize);
            let (left, nearest, second) = match front {
                true => (group.start..boundary, boundary.wrapping_sub(1), boundary.wrapping_sub(2)),
                false => (boundary..group.end, boundary, boundary + 1),
            };
            let nearest = select_unpredictable(left.is_empty(), 0, nearest);
            (rows[probe], has_others[probe]) = (nearest as u32, left.len() > 1);
            if let Some(Cut { term, words }) = other {
                let bound = bound(term.op, words[probe]);
                let passes = |row: usize| (self.word(row, term.column) < bound) != front;
                rows[probe] = select_unpredictable(passes(nearest), nearest as u32, 0);
                // This spares a wait for the row before, which ends before the nearest one starts.
                let is_alone =
                    self.are_disjoint & front & (term.column == 1) && (nearest == 0) | (self.word(nearest, 0) <= bound);
                has_others[probe] = !is_alone && left.len() > 1 && passes(second);
            }
            if takes_far_end && has_others[probe] {
                (rows[probe], _) =
                    pick(other.into_iter().fold(left, |left, cut| self.narrow(left, cut, probe)), takes_last);
            }
        }
        for values in cuts().map(|cut| cut.term.values).filter(Vector::may_have_nulls) {
            for probe in (0..values.len()).filter(|&probe| values.is_null(probe)) {
                let left = cuts().fold(whole(probe), |left, cut| self.narrow(left, cut, probe));
                (rows[probe], has_others[probe]) = pick(left, takes_last);
            }
        }
        (rows, has_others)
    }

    /// For each probe, an empty range at the first row of its group that is not below its bound. All probes take each
    /// step together, so that the waits for memory overlap.
    fn boundaries(&self, groups: &[&Group], Cut { term, words }: &Cut<'_>) -> Vec<(u32, u32)> {
        const AHEAD: usize = 48;
        let buckets = groups.iter().zip(*words).map(|(group, &word)| group.bucket(bound(term.op, word)));
        let buckets = Vec::from_iter(buckets.inspect(|&bucket| prefetch(&self.directory, bucket)));
        // The rows that the matches are read from lie on this side of the boundary.
        let (before, behind) = if keeps_front(term.op) { (1, 0) } else { (0, 2) };
        let candidates =
            |(&bucket, group): (&usize, &&Group)| (self.directory[bucket], self.directory[bucket + 1].min(group.end));
        let mut ranges =
            Vec::from_iter(buckets.iter().zip(groups).map(candidates).map(|(low, high)| (low.min(high), high)));
        let (mut open, mut is_first_step) = (Vec::from_iter(0..ranges.len() as u32), true);
        while !open.is_empty() {
            let prefetch_for = |ranges: &[(u32, u32)], probe: u32| {
                let middle = ranges[probe as usize].0.midpoint(ranges[probe as usize].1) as usize;
                self.rows.prefetch(middle.wrapping_sub(usize::from(is_first_step) * before));
                self.rows.prefetch(middle + usize::from(is_first_step) * behind);
            };
            open.iter().take(AHEAD).for_each(|&first| prefetch_for(&ranges, first));
            let mut still_open = 0;
            for nth in 0..open.len() {
                if let Some(&later) = open.get(nth + AHEAD) {
                    prefetch_for(&ranges, later);
                }
                let probe = open[nth] as usize;
                let (low, high) = ranges[probe];
                let middle = low.midpoint(high);
                let word = self.word(select_unpredictable(low < high, middle as usize, 0), 0);
                let is_below = (low < high) & (word < bound(term.op, words[probe]));
                ranges[probe] =
                    (select_unpredictable(is_below, middle + 1, low), select_unpredictable(is_below, high, middle));
                open[still_open] = probe as u32;
                still_open += usize::from(ranges[probe].0 < ranges[probe].1);
            }
            open.truncate(still_open);
            is_first_step = false;
        }
        ranges
    }

    /// Those of some rows that pass one probe's term.
    fn narrow(&self, rows: Range<usize>, Cut { term, words }: &Cut<'_>, probe: usize) -> Range<usize> {
        let Some(op) = (if term.values.is_null(probe) { term.null_op } else { Some(term.op) }) else { return 0..0 };
        let (mut low, mut high) = (rows.start, rows.end);
        while low < high {
            let middle = low.midpoint(high);
            if self.word(middle, term.column) < bound(op, words[probe]) { low = middle + 1 } else { high = middle }
        }
        if keeps_front(op) { rows.start..low } else { low..rows.end }
    }
}

/// Whether buckets with these numbers of rows are searched quickly enough.
fn is_spread(buckets: &[u32]) -> bool {
    let add = |(all, steps), &rows: &u32| (all + rows as usize, steps + rows as usize * (rows | 1).ilog2() as usize);
    let (rows, steps) = buckets.iter().fold((0, 0), add);
    steps <= MOST_MEAN_STEPS * rows
}

/// Tries some rows of the largest group, which tells of most crowded caches before all their rows are decoded.
fn sample_is_spread(codec: &Codec, index: &RangeIndex<'_>) -> Result<bool> {
    const SAMPLES: usize = 4096;
    let rows = index
        .groups()
        .try_fold(0..0, |largest, rows| rows.map(|rows| std::cmp::max_by_key(largest, rows, Range::len)))?;
    let records =
        rows.clone().step_by(1 + rows.len() / SAMPLES).map(|row| index.record(row)).collect::<Result<Vec<_>>>()?;
    let arena = Arena::new();
    let values = codec.columns_of(&records, &codec.layout().indexed[..1], &arena)?;
    let Some(words) = words(codec, 0, &values[0], &arena) else { return Ok(false) };
    let (group, mut buckets) = (Group::new(0..words.len(), |nth| words[nth]), vec![0; words.len()]);
    words.iter().for_each(|&word| buckets[group.bucket(word)] += 1);
    Ok(is_spread(&buckets))
}

/// The group of a probe whose key no row has.
const NO_GROUP: Group = Group { start: 0, end: 0, least: 0, scale: 0 };

fn pick(mut rows: Range<usize>, takes_last: bool) -> (u32, bool) {
    let row = if takes_last { rows.next_back() } else { rows.next() };
    (row.unwrap_or(0) as u32, !rows.is_empty())
}

/// Decodes the rows of the index from `first` on. Returns whether every indexed value has a word of its own.
fn fill(
    codec: &Codec,
    index: &RangeIndex<'_>,
    first: usize,
    part: &mut RowsMut<'_>,
    arena: &mut Arena,
) -> Result<bool> {
    let mut records = Vec::with_capacity(ROWS_AT_ONCE);
    for start in (0..part.len()).step_by(ROWS_AT_ONCE) {
        let rows = start..part.len().min(start + ROWS_AT_ONCE);
        arena.reset();
        records.clear();
        rows.clone().try_for_each(|row| index.record(first + row).map(|record| records.push(record)))?;
        part.set_values(&records, rows.clone(), arena)?;
        for (column, values) in codec.columns_of(&records, &codec.layout().indexed, arena)?.iter().enumerate() {
            let Some(words) = words(codec, column, values, arena).filter(|words| are_exact(values, words)) else {
                return Ok(false);
            };
            let set = |(row, word): (usize, &i64)| halves(part.key(row))[column] = word.to_le_bytes();
            rows.clone().zip(words).for_each(set);
        }
    }
    Ok(true)
}

fn halves(cell: &mut Cell) -> &mut [[u8; 8]] {
    cell.as_chunks_mut().0
}
