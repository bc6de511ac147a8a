//! A decoded cache for as-of searches and for intervals of which none lies inside another.
//!
//! The rows are in the order of the range index. Each has its one or two indexed values as numbers, called *words*. The
//! words of a group's first column are cut into as many equal *buckets* as the group has rows, and a directory has the
//! first row of each. So a probe waits for the directory and for a row or two, where the index takes a wait for each level.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Decoding;
use super::rows::{Cell, DecodedRows, ROWS_AT_ONCE, RowsMut};
use crate::batch::{Reservation, Values, Vector};
use crate::cache::layout::{Codec, Nulls};
use crate::cache::range_search::RangeIndex;
use crate::disk::{prefetch, zeros};
use crate::error::Result;
use crate::expr::Comparison;
use crate::value::{Arena, Timestamp, Type, canonical};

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
    /// The word at which the second bucket is about to begin, and the number of buckets to 2⁶⁴ words.
    least: i64,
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
            && (0..index.columns()).all(|column| index.narrows(column, Comparison::Le))
            // This cache may be large, and must not take all that other buffers could ask for.
            && bytes <= account.free() / 2;
        let Some(memory) = is_worthwhile.then(|| account.try_reserve(bytes)).flatten() else { return Ok(None) };

        let are_exact = AtomicBool::new(true);
        let rows = DecodedRows::new(decoding, count, |all| {
            workers.for_each(all.parts(ROWS_PER_TASK), |ticket, mut part, arena| {
                if are_exact.load(Relaxed) && !fill(codec, &index, ticket.number * ROWS_PER_TASK, &mut part, arena)? {
                    are_exact.store(false, Relaxed);
                }
                Ok(())
            })
        })?;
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
        let (mut next, mut steps) = (1, 0);
        for entry in &mut directory {
            steps += *entry as usize * (*entry | 1).ilog2() as usize;
            next += std::mem::replace(entry, next);
        }
        if next as usize != index.rows() + 1 {
            return Err(codec.damaged());
        }
        self.directory = directory;
        Ok(steps <= MOST_MEAN_STEPS * index.rows())
    }

    #[inline(always)]
    fn word(&self, row: usize, column: usize) -> i64 {
        i64::from_le_bytes(self.rows.key(row).as_chunks().0[column % 2])
    }

    /// The row that each probe matches, or 0, and whether it matches others. `groups` gives the number of each probe's
    /// group, if it has one.
    ///
    /// `None` unless the terms are one on the first column and at most one against it, with values of the columns' types.
    pub fn find<'a>(
        &self,
        codec: &Codec,
        terms: &[RangeTerm<'a>],
        takes_last: bool,
        groups: impl FnOnce() -> Result<Vec<Option<usize>>>,
        arena: &'a Arena,
    ) -> Result<Option<(&'a mut [u32], &'a mut [bool])>> {
        let cut = |&term: &RangeTerm<'a>| Some(Cut { term, words: words(codec, term.column, &term.values, arena)? });
        let mut cuts = terms.iter().map(cut).collect::<Option<Vec<_>>>().unwrap_or_default();
        cuts.sort_by_key(|cut| cut.term.column);
        let (lead, other) = match &cuts[..] {
            [lead] => (lead, None),
            [lead, other] if keeps_front(lead.term.op) != keeps_front(other.term.op) => (lead, Some(other)),
            _ => return Ok(None),
        };
        if lead.term.column != 0 {
            return Ok(None);
        }
        let group = |number: Option<usize>| number.and_then(|number| self.groups.get(number)).unwrap_or(&NO_GROUP);
        let groups = Vec::from_iter(groups()?.into_iter().map(group));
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
        for values in cuts.iter().map(|cut| cut.term.values).filter(Vector::may_have_nulls) {
            for probe in (0..values.len()).filter(|&probe| values.is_null(probe)) {
                let left = cuts.iter().fold(whole(probe), |left, cut| self.narrow(left, cut, probe));
                (rows[probe], has_others[probe]) = pick(left, takes_last);
            }
        }
        Ok(Some((rows, has_others)))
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

/// NULL is the least or the greatest number, and the next one stands for all values beyond it.
const EXACT: Range<i64> = i64::MIN + 2..i64::MAX - 1;

/// Numbers in the order of the values of the `nth` indexed column. `None` if the values have another type.
fn words<'a>(codec: &Codec, nth: usize, vector: &Vector<'a>, arena: &'a Arena) -> Option<&'a [i64]> {
    let layout = codec.layout();
    let clamped =
        |values: &[i64]| arena.alloc_slice_fill_iter(values.iter().map(|&it| it.clamp(EXACT.start - 1, EXACT.end)));
    // A time between two microseconds gets the odd number between theirs.
    let of_time = |time: &Timestamp| {
        2 * (time.seconds() * 1_000_000 + i64::from(time.nanos() / 1000))
            + i64::from(!time.nanos().is_multiple_of(1000))
    };
    let of_double = |value: &f64| {
        let bits = canonical(*value).to_bits().cast_signed();
        if bits < 0 { bits ^ i64::MAX } else { bits }
    };
    let null = if layout.nulls == Nulls::Low { i64::MIN } else { i64::MAX };
    let words = match (vector.values, layout.columns[layout.indexed[nth]].ty) {
        (Values::Null(len), _) => arena.alloc_slice_fill_copy(len, null),
        (Values::Int(values), Type::Int) => clamped(values),
        (Values::SmallDecimal(digits, own), Type::Decimal { scale, .. }) if own == scale => clamped(digits),
        (Values::Double(values), Type::Double) => arena.alloc_slice_fill_iter(values.iter().map(of_double)),
        (Values::Date(dates), Type::Date) => arena.alloc_slice_fill_iter(dates.iter().map(|date| date.days().into())),
        (Values::Timestamp(times), Type::Timestamp) => arena.alloc_slice_fill_iter(times.iter().map(of_time)),
        _ => return None,
    };
    for (word, &is_null) in words.iter_mut().zip(vector.nulls.unwrap_or_default()) {
        *word = if is_null { null } else { *word };
    }
    Some(words)
}

/// Whether no other value has the word of any of these. Only then does a row compare with every probe as its value does.
fn are_exact(vector: &Vector<'_>, words: &[i64]) -> bool {
    let is_time = matches!(vector.values, Values::Timestamp(_));
    let is_exact = |word: &i64| EXACT.contains(word) && !(is_time && word % 2 != 0);
    words.iter().enumerate().all(|(row, word)| is_exact(word) || vector.is_null(row))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{Collation, Kind, Layout};
    use crate::value::{Column, Datum, text};

    /// The word of each value, and whether it is exact.
    fn words_of(ty: Type, texts: &[&str]) -> Vec<(i64, bool)> {
        let layout = Layout {
            kind: Kind::Static,
            columns: vec![Column::new("c", ty)],
            key: Vec::new(),
            order: Vec::new(),
            indexed: vec![0],
            preference: Vec::new(),
            nulls: Nulls::High,
            collation: Collation::Binary,
            trim: false,
            prefixes: None,
        };
        let (codec, arena) = (Codec::new("c", layout).unwrap(), Arena::new());
        let values = texts.iter().map(|text| text::parse(text.as_bytes(), ty, &arena).unwrap()).chain([Datum::Null]);
        let word = |value| {
            let vector = Vector::repeat(value, 1, &arena);
            words(&codec, 0, &vector, &arena).map(|words| (words[0], are_exact(&vector, words))).unwrap()
        };
        values.map(word).collect()
    }

    #[test]
    fn words_rise_with_their_values_and_an_exact_one_stands_for_a_single_value() {
        let time = |fraction: &str| format!("1969-12-31 23:59:59{fraction}");
        let times = ["", ".000000001", ".000000999", ".000001", ".999999999"].map(time);
        let times =
            [&["0001-01-01 00:00:00"], &times.each_ref().map(String::as_str)[..], &["9999-12-31 23:59:59.999999"]];
        let ints = ["-9223372036854775808", "-9223372036854775807", "-9223372036854775806", "0", "9223372036854775807"];
        for (ty, texts, inexact) in [
            (Type::Timestamp, times.concat(), 3),
            (Type::Int, ints.to_vec(), 3),
            (Type::Double, vec!["-1e308", "-1", "-1e-320", "0", "1e-320", "2", "1e308"], 0),
        ] {
            let words = words_of(ty, &texts);
            assert!(words.is_sorted_by(|a, b| a.0 < b.0 || a.0 == b.0 && !a.1 && !b.1), "{ty}: {words:?}");
            assert_eq!(words.iter().filter(|(_, is_exact)| !is_exact).count(), inexact, "{ty}");
        }
    }
}
