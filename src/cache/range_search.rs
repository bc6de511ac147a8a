//! Answers `<`, `<=`, `>`, `>=` and `!=` from the range index.
//!
//! If a column never falls within a group, the first keys of its tree's nodes narrow the group's rows. For any other
//! column, a search skips each node whose least and greatest key rule it out. For one such term that is exact, so the
//! next match is O(log n) away however intervals overlap.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::ops::Range;

use super::layout::{Codec, Record};
use super::range_index::{ADDRESSES, FANOUT, FANOUT_BITS, FIELDS, Field, GROUPS, SHAPE, TREES, field_index};
use super::second_order::SecondOrder;
use crate::batch::Account;
use crate::disk::record::abbreviate;
use crate::error::Result;
use crate::expr::Comparison;
use crate::store::{Layers, Section, Segment};

/// One term of one probe: the `nth` indexed column against a key.
#[derive(Clone, Copy)]
pub(crate) struct Test<'k> {
    nth: usize,
    op: Comparison,
    key: &'k [u8],
    abbreviation: u64,
}

impl<'k> Test<'k> {
    #[inline]
    pub fn new(nth: usize, op: Comparison, key: &'k [u8]) -> Self {
        Self { nth, op, key, abbreviation: abbreviate(key) }
    }

    /// Whether the row with this value passes.
    pub fn passes(&self, codec: &Codec, value: &[u8]) -> Result<bool> {
        Ok(self.op.holds(codec.search_key(value, self.nth)?.cmp(self.key)))
    }

    /// Whether an equal abbreviation means an equal key; no key is a prefix of another.
    #[inline]
    fn is_short(&self) -> bool {
        self.key.len() <= 8
    }

    /// Whether [`Test::bound`] alone divides the rows.
    #[inline]
    fn is_exact(&self) -> bool {
        self.is_short() && self.abbreviation < u64::MAX
    }

    /// In a rising column, the rows below this abbreviation come before the place where passing and failing rows meet.
    #[inline]
    fn bound(&self) -> u64 {
        self.abbreviation + u64::from(self.is_exact() && matches!(self.op, Comparison::Le | Comparison::Gt))
    }

    pub(super) fn abbreviated(&self) -> (usize, Comparison, u64) {
        (self.nth, self.op, self.abbreviation)
    }

    #[inline]
    fn cut(&self, range: &mut Range<usize>, boundary: usize) {
        if self.keeps_front() { range.end = boundary } else { range.start = boundary }
    }

    /// In a rising column, whether the rows that pass are the first ones rather than the last.
    #[inline]
    fn keeps_front(&self) -> bool {
        matches!(self.op, Comparison::Lt | Comparison::Le)
    }
}

struct Tree<'a> {
    rising: bool,
    levels: Vec<Section<'a>>,
}

/// Looks for the last row in `low..=high` whose abbreviation is below `bound`, or else for `low`.
#[derive(Clone, Copy)]
struct Search {
    nth: usize,
    low: usize,
    high: usize,
    bound: u64,
}

/// How many probes ahead memory is asked for.
const AHEAD: usize = 24;

impl Tree<'_> {
    /// Ends each search in a rising column. They go down the tree together, one cache line a level, so that the next
    /// line of each is on its way while the others compare.
    fn descend(&self, searches: &mut [Search]) -> Result<()> {
        let differing = searches.iter().fold(0, |bits, search| bits | search.low ^ search.high);
        let levels = self.levels.iter().take(differing.checked_ilog2().map_or(0, |bit| bit / FANOUT_BITS + 1) as usize);
        for (level, section) in levels.enumerate().rev() {
            let (shift, stride) = (level as u32 * FANOUT_BITS, if level == 0 { 1 } else { FIELDS });
            let line_of = |search: &Search| (search.low >> shift >> FANOUT_BITS) * stride;
            for nth in 0..searches.len() {
                if let Some(later) = searches.get(nth + AHEAD) {
                    section.prefetch(line_of(later) * FANOUT);
                }
                let search = &mut searches[nth];
                let (firsts, bound) = (section.line(line_of(search))?, search.bound);
                // The node that has `low` may start in another group, so its first key says nothing.
                let (from, to) = (search.low >> shift, search.high >> shift);
                let passed = if from.is_multiple_of(FANOUT) && to - from >= FANOUT - 1 {
                    firsts[1..].iter().map(|&first| usize::from(first < bound)).sum()
                } else {
                    let below = firsts.iter().rev().fold(0, |bits, &first| 2 * bits + u32::from(first < bound));
                    let passed = (below >> 1 >> (from % FANOUT)).trailing_ones() as usize;
                    select_unpredictable(passed < to - from, passed, to - from)
                };
                search.low = select_unpredictable(passed == 0, search.low, (from + passed) << shift);
            }
        }
        Ok(())
    }
}

pub(crate) struct RangeIndex<'a> {
    codec: &'a Codec,
    segment: &'a Segment,
    groups: Section<'a>,
    addresses: Section<'a>,
    trees: Vec<Tree<'a>>,
    top_level: u32,
    /// What slow searches may turn to, and the account that pays for it.
    pub second_order: Option<(&'a SecondOrder, &'a Account)>,
}

impl<'a> RangeIndex<'a> {
    pub fn open(codec: &'a Codec, layers: &'a Layers) -> Result<Self> {
        let segment = layers.only_segment().ok_or_else(|| codec.damaged())?;
        let shape = segment.section(SHAPE)?;
        let levels = shape.u64_at(0)?.clamp(1, 20) as usize;
        let tree = |nth: usize| {
            let levels = (0..levels).map(|level| segment.section(TREES + nth * levels + level));
            Ok(Tree { rising: shape.u64_at(1 + nth)? == 1, levels: levels.collect::<Result<_>>()? })
        };
        Ok(Self {
            codec,
            segment,
            groups: segment.section(GROUPS)?,
            addresses: segment.section(ADDRESSES)?,
            trees: (0..codec.layout().indexed.len()).map(tree).collect::<Result<_>>()?,
            top_level: levels as u32 - 1,
            second_order: None,
        })
    }

    pub(super) fn rows(&self) -> usize {
        self.addresses.len()
    }

    pub(super) fn columns(&self) -> usize {
        self.trees.len()
    }

    #[inline]
    pub(super) fn abbreviation(&self, column: usize, row: usize) -> Result<u64> {
        self.trees[column].levels[0].u64_at(row)
    }

    /// The rows of each group.
    pub(super) fn groups(&self) -> impl Iterator<Item = Result<Range<usize>>> {
        (1..self.groups.len())
            .map(|next| Ok(self.groups.u64_at(next - 1)? as usize..self.groups.u64_at(next)? as usize))
    }

    /// The rows of the group whose first record this is.
    #[inline]
    pub fn group(&self, first: Record<'_>) -> Result<Range<usize>> {
        let group = Record::group_number(first.value);
        Ok(self.groups.u64_at(group)? as usize..self.groups.u64_at(group + 1)? as usize)
    }

    /// Gives `each` the record of each row, with what came with the row.
    #[inline]
    pub fn records<T: Copy>(&self, rows: &mut [(usize, T)], mut each: impl FnMut(Record<'a>, T)) -> Result<()> {
        for nth in 0..rows.len() {
            if let Some(&(later, _)) = rows.get(nth + AHEAD) {
                self.addresses.prefetch(later);
            }
            rows[nth].0 = self.addresses.u64_at(rows[nth].0)? as usize;
        }
        for (nth, &(address, tag)) in rows.iter().enumerate() {
            if let Some(&(later, _)) = rows.get(nth + AHEAD) {
                self.segment.prefetch_record(later as u64);
            }
            let (key, value) = self.segment.record_at(address as u64)?;
            each(Record { key, value }, tag);
        }
        Ok(())
    }

    #[inline]
    pub fn record(&self, row: usize) -> Result<Record<'a>> {
        let (key, value) = self.segment.record_at(self.addresses.u64_at(row)?)?;
        Ok(Record { key, value })
    }

    /// Whether [`RangeIndex::narrow`] answers this term whole, so that [`super::MatchingRows`] need not be given it.
    pub fn narrows(&self, nth: usize, op: Comparison) -> bool {
        self.trees[nth].rising && op != Comparison::Ne
    }

    /// Cuts each range down to the rows that pass its test. All tests are of one column.
    ///
    /// With `likely_few`, as when another term has cut the ranges already, each looks at its far end first.
    pub fn narrow(&self, ranges: &mut [Range<usize>], tests: &[Test<'_>], likely_few: bool) -> Result<()> {
        let Some(tree) = tests.first().map(|test| &self.trees[test.nth]) else { return Ok(()) };
        let (keys, mut searches) = (tree.levels[0], Vec::with_capacity(ranges.len()));
        let far_end = |range: &Range<usize>, test: &Test<'_>| match test.keeps_front() {
            true => (range.start, range.start + 1),
            false => (range.end.wrapping_sub(1), range.end.wrapping_sub(2)),
        };
        for nth in 0..ranges.len() {
            if likely_few && let Some(later) = ranges.get(nth + AHEAD) {
                let (last, second) = far_end(later, &tests[nth + AHEAD]);
                keys.prefetch(last);
                keys.prefetch(second);
                self.addresses.prefetch(last);
            }
            let (range, test) = (&mut ranges[nth], &tests[nth]);
            let (last, second) = far_end(range, test);
            let bound = test.bound();
            if range.start >= range.end {
                continue;
            }
            if test.is_exact()
                && (range.len() == 1 || likely_few && (keys.u64_at(second)? < bound) != test.keeps_front())
            {
                test.cut(range, last + usize::from(keys.u64_at(last)? < bound));
            } else {
                searches.push(Search { nth, low: range.start, high: range.end - 1, bound });
            }
        }
        tree.descend(&mut searches)?;
        let mut ties = Vec::new();
        for search @ Search { nth, low, high, bound } in searches {
            let boundary = low + usize::from(keys.u64_at(low)? < bound);
            if !tests[nth].is_exact() && boundary <= high && keys.u64_at(boundary)? == bound {
                ties.push(Search { low: boundary, ..search });
            } else {
                tests[nth].cut(&mut ranges[nth], boundary);
            }
        }
        self.settle_ties(ties, ranges, tests)
    }

    /// Cuts the ranges of the tests whose keys are longer than their abbreviations. Each search has ended at the first
    /// row that has its abbreviation. The whole keys of those rows are then bisected, for all tests together.
    fn settle_ties(&self, mut ties: Vec<Search>, ranges: &mut [Range<usize>], tests: &[Test<'_>]) -> Result<()> {
        let Some(column) = ties.first().map(|tie| tests[tie.nth].nth) else { return Ok(()) };
        let mut open = Vec::from_iter(ties.iter().map(|tie| (tie.nth, tie.low..tie.high + 1)));
        ties.iter_mut().for_each(|tie| tie.bound = tie.bound.saturating_add(1));
        self.trees[column].descend(&mut ties)?;
        for (tie, (_, rows)) in ties.iter().zip(&mut open).filter(|(tie, _)| tie.bound < u64::MAX) {
            rows.end = tie.low + 1;
        }
        let mut values = Vec::new();
        while !open.is_empty() {
            let middle = |rows: &Range<usize>| rows.start.midpoint(rows.end);
            values.clear();
            let mut middles = Vec::from_iter(open.iter().map(|(_, rows)| (middle(rows), ())));
            self.records(&mut middles, |record, ()| values.push(record.value))?;
            for ((nth, rows), value) in open.iter_mut().zip(&values) {
                let (test, middle) = (&tests[*nth], middle(rows));
                let is_before = test.passes(self.codec, value)? == test.keeps_front();
                *rows = select_unpredictable(is_before, middle + 1..rows.end, rows.start..middle);
                if rows.start == rows.end {
                    test.cut(&mut ranges[*nth], rows.start);
                }
            }
            open.retain(|(_, rows)| !rows.is_empty());
        }
        Ok(())
    }

    /// Takes the first, or the last, row that passes all tests out of `range`, with the rows before it that fail.
    ///
    /// It gives up after looking at `steps` nodes, and then returns `None` although the range is not empty.
    #[inline]
    pub(super) fn next_within(
        &self,
        range: &mut Range<usize>,
        tests: &[Test<'_>],
        backward: bool,
        mut steps: usize,
    ) -> Result<Option<usize>> {
        if tests.is_empty() {
            return Ok(if backward { range.next_back() } else { range.next() });
        }
        let mut ceiling = self.top_level;
        while range.start < range.end && steps > 0 {
            steps -= 1;
            // The largest node that begins, or ends, at the edge of the range. It may reach past the other edge.
            let (edge, row) = if backward { (range.end, range.end - 1) } else { (range.start, range.start) };
            let level = (edge.trailing_zeros() / FANOUT_BITS).min(ceiling);
            let node = row >> (level * FANOUT_BITS);
            let possible = self.all_may_pass(tests, level as usize, node)?;
            if possible && level > 0 {
                ceiling = level - 1;
                continue;
            }
            ceiling = self.top_level;
            let rows = 1 << (level * FANOUT_BITS);
            if backward {
                range.end -= rows
            } else {
                range.start += rows
            }
            if possible {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    #[inline]
    pub(super) fn all_may_pass(&self, tests: &[Test<'_>], level: usize, node: usize) -> Result<bool> {
        for test in tests {
            if !self.may_pass(test, level, node)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether any row under a node passes; a node of level 0 is a row.
    #[inline]
    fn may_pass(&self, test: &Test<'_>, level: usize, node: usize) -> Result<bool> {
        let least = || self.compare(test, level, node, Field::Least, Field::LeastRow);
        let greatest = || self.compare(test, level, node, Field::Greatest, Field::GreatestRow);
        Ok(match test.op {
            Comparison::Lt | Comparison::Le => test.op.holds(least()?),
            Comparison::Gt | Comparison::Ge => test.op.holds(greatest()?),
            Comparison::Ne => least()?.is_ne() || greatest()?.is_ne(),
            Comparison::Eq => least()?.is_le() && greatest()?.is_ge(),
        })
    }

    #[inline]
    fn compare(&self, test: &Test<'_>, level: usize, node: usize, key: Field, row: Field) -> Result<Ordering> {
        let section = self.trees[test.nth].levels[level];
        let abbreviation = section.u64_at(if level == 0 { node } else { field_index(node, key) })?;
        if abbreviation != test.abbreviation || test.is_short() {
            return Ok(abbreviation.cmp(&test.abbreviation));
        }
        let row = if level == 0 { node } else { section.u64_at(field_index(node, row))? as usize };
        Ok(self.codec.search_key(self.record(row)?.value, test.nth)?.cmp(test.key))
    }
}
