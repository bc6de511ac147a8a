//! A second order of a range index's rows, for conditions whose first range term rules out few of them.
//!
//! The index is in the order of the terms as they are written, since that is the order of the matches. With two more
//! terms on other columns, a node may pass each test with a different row, and a search then looks at most rows. Once
//! such searches have cost more than a sort would, the rows are sorted in memory by the column that serves them best.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use super::range_index::FANOUT;
use super::range_search::{RangeIndex, Test};
use crate::batch::{Account, Reservation};
use crate::disk::lock;
use crate::error::Result;
use crate::expr::Comparison;

/// How many nodes a search looks at in the index before it tries the second order. A quick search needs fewer.
const FIRST_STEPS: usize = 64;
/// The second order is not asked to look at more nodes and rows than this, which bounds the list of its matches.
const MOST_STEPS: usize = 16 << 10;
/// How many slow searches are kept, to choose the column by.
const SAMPLES: usize = 32;

/// A search, with its keys abbreviated.
struct Query {
    rows: Range<usize>,
    tests: Vec<(usize, Comparison, u64)>,
}

/// The rows by group and then by one column, under a tree.
struct Order {
    rows: Vec<u32>,
    /// From the bottom up, for each node: the least and the greatest row number, then the same of each column.
    levels: Vec<Vec<[u64; 2]>>,
    width: usize,
}

impl Order {
    fn new(index: &RangeIndex<'_>, column: usize) -> Result<Self> {
        let mut sorted = Vec::with_capacity(index.rows());
        for group in index.groups() {
            let start = sorted.len();
            for row in group? {
                sorted.push((index.abbreviation(column, row)?, row as u32));
            }
            sorted[start..].sort_unstable();
        }
        let (rows, width) = (Vec::from_iter(sorted.iter().map(|&(_, row)| row)), 1 + index.columns());
        drop(sorted);
        let widen = |bounds: &mut [u64; 2], [least, greatest]: [u64; 2]| {
            *bounds = [bounds[0].min(least), bounds[1].max(greatest)];
        };
        let parents_of = |children: usize| vec![[u64::MAX, 0]; children.div_ceil(FANOUT) * width];
        let mut level = parents_of(rows.len());
        for (place, &row) in rows.iter().enumerate() {
            let node = &mut level[place / FANOUT * width..][..width];
            widen(&mut node[0], [row.into(); 2]);
            for (column, bounds) in node[1..].iter_mut().enumerate() {
                widen(bounds, [index.abbreviation(column, row as usize)?; 2]);
            }
        }
        let mut levels = Vec::new();
        while level.len() > width {
            let mut above = parents_of(level.len() / width);
            for (child, bounds) in level.chunks(width).enumerate() {
                above[child / FANOUT * width..].iter_mut().zip(bounds).for_each(|(parent, &own)| widen(parent, own));
            }
            levels.push(std::mem::replace(&mut level, above));
        }
        levels.push(level);
        Ok(Self { rows, levels, width })
    }

    /// Every row that may match, in no order, and how many steps that took. `None` if it takes more than `limit`.
    fn candidates(&self, query: &Query, limit: usize) -> Option<(Vec<usize>, usize)> {
        // Keys with one abbreviation may still differ, so only a strictly greater or lesser one rules a node out.
        let may_match = |node: &[[u64; 2]]| {
            (node[0][0] < query.rows.end as u64 && node[0][1] >= query.rows.start as u64)
                && query.tests.iter().all(|&(column, op, key)| match op {
                    Comparison::Lt | Comparison::Le => node[1 + column][0] <= key,
                    Comparison::Gt | Comparison::Ge => node[1 + column][1] >= key,
                    Comparison::Eq | Comparison::Ne => true,
                })
        };
        let (mut open, mut steps) = (vec![0], 0);
        for level in self.levels.iter().rev() {
            open.retain(|&node| level.get(node * self.width..(node + 1) * self.width).is_some_and(may_match));
            steps += open.len() * FANOUT;
            if steps > limit {
                return None;
            }
            open = open.iter().flat_map(|node| node * FANOUT..(node + 1) * FANOUT).collect();
        }
        let rows = open.into_iter().filter_map(|place| self.rows.get(place)).map(|&row| row as usize);
        Some((rows.filter(|row| query.rows.contains(row)).collect(), steps))
    }
}

/// What the searches of one lookup share.
#[derive(Default)]
pub(crate) struct SecondOrder {
    /// The steps that slow searches have taken so far, and the first few of those searches.
    slow: Mutex<(usize, Vec<Query>)>,
    /// It is `None` if there was no memory for it.
    order: OnceLock<Option<(Order, Reservation)>>,
}

impl SecondOrder {
    /// Notes that a search has taken `steps` in vain, and returns the order if it is there or has now become due.
    fn after(&self, steps: usize, query: &Query, index: &RangeIndex<'_>, account: &Account) -> Result<Option<&Order>> {
        if self.order.get().is_none() {
            // Other slow searches wait here while the rows are sorted, which is quicker than to go on without them.
            let (spent, samples) = &mut *lock(&self.slow);
            *spent += steps;
            if steps == FIRST_STEPS && samples.len() < SAMPLES {
                samples.push(Query { rows: query.rows.clone(), tests: query.tests.clone() });
            }
            if *spent > 4 * index.rows() && self.order.get().is_none() {
                let order = best_order(index, samples, account)?;
                self.order.get_or_init(|| order);
            }
        }
        Ok(self.order.get().and_then(Option::as_ref).map(|(order, _)| order))
    }
}

fn best_order(index: &RangeIndex<'_>, samples: &[Query], account: &Account) -> Result<Option<(Order, Reservation)>> {
    let bytes = index.rows() * 4 + index.rows().div_ceil(FANOUT - 1) * (1 + index.columns()) * 16;
    // While the best order so far is kept, the next one is sorted and built.
    let memory = account.try_reserve(bytes).zip(account.try_reserve(bytes + 16 * index.rows()));
    let Some((kept, _while_building)) = memory.filter(|_| u32::try_from(index.rows()).is_ok()) else { return Ok(None) };
    let mut best: Option<(usize, Order)> = None;
    for column in (0..index.columns()).filter(|&column| !index.narrows(column, Comparison::Le)) {
        let order = Order::new(index, column)?;
        let steps = |query| order.candidates(query, MOST_STEPS).map_or(2 * MOST_STEPS, |(_, steps)| steps);
        let cost = samples.iter().map(steps).sum();
        if best.as_ref().is_none_or(|(least, _)| cost < *least) {
            best = Some((cost, order));
        }
    }
    Ok(best.map(|(_, order)| (order, kept)))
}

/// The rows of a range that pass some tests, in the order of the index or backward.
///
/// It searches the index and the second order by turns, each time for longer, so it is about as quick as the better.
pub(crate) struct MatchingRows<'s> {
    index: &'s RangeIndex<'s>,
    second: Option<(&'s SecondOrder, &'s Account)>,
    tests: &'s [Test<'s>],
    backward: bool,
    range: Range<usize>,
    /// The matches that the second order has found, with the next one last.
    listed: Vec<usize>,
    steps: usize,
}

impl<'s> MatchingRows<'s> {
    #[inline]
    pub fn new(index: &'s RangeIndex<'s>, range: Range<usize>, tests: &'s [Test<'s>], backward: bool) -> Self {
        // The index answers one test exactly.
        let second = index.second_order.filter(|_| tests.len() > 1);
        Self { index, second, tests, backward, range, listed: Vec::new(), steps: FIRST_STEPS }
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<usize>> {
        while !self.range.is_empty() {
            let steps = if self.second.is_some() { self.steps } else { usize::MAX };
            match self.index.next_within(&mut self.range, self.tests, self.backward, steps)? {
                None if !self.range.is_empty() => self.try_second_order()?,
                found => return Ok(found),
            }
        }
        Ok(self.listed.pop())
    }

    fn try_second_order(&mut self) -> Result<()> {
        let Some((second, account)) = self.second else { return Ok(()) };
        let query = Query { rows: self.range.clone(), tests: self.tests.iter().map(Test::abbreviated).collect() };
        let order = second.after(self.steps, &query, self.index, account)?;
        self.steps = self.steps.saturating_mul(4);
        let Some((rows, _)) = order.and_then(|order| order.candidates(&query, self.steps.min(MOST_STEPS))) else {
            return Ok(());
        };
        for row in rows {
            self.listed.extend(self.index.all_may_pass(self.tests, 0, row)?.then_some(row));
        }
        self.listed.sort_unstable();
        if !self.backward {
            self.listed.reverse();
        }
        self.range = 0..0;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{Builder, Codec, Collation, Kind, Layout, Nulls, Origin, SortColumn, Tally};
    use crate::store::Store;
    use crate::value::{Column, Datum, Type};

    const ROWS: i64 = 3000;

    /// Each row has a wide interval and a narrow one. Returns whether the searches have made a second order.
    fn searches_agree_with_a_scan(offset: i64, memory: usize) -> bool {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let layout = Layout {
            kind: Kind::Static,
            columns: ["lo", "hi", "from", "to"].map(|name| Column::new(name, Type::Int)).into(),
            key: Vec::new(),
            order: (0..4).map(|column| SortColumn { column, descending: false }).collect(),
            indexed: (0..4).collect(),
            preference: Vec::new(),
            nulls: Nulls::High,
            collation: Collation::Binary,
            trim: false,
            prefixes: None,
        };
        let (codec, mut store) = (Codec::new("rows", layout).unwrap(), Store::open(folder.path()).unwrap());
        let mut rows = Vec::from_iter((0..ROWS).map(|_| {
            let [lo, hi, from] = [0; 3].map(|_| random.i64(0..ROWS));
            [lo, ROWS + hi, from, from + random.i64(0..4)].map(|value| value + offset)
        }));
        rows.sort_unstable();
        let (source, unit, inherited) = ("rows", "row", Tally::default());
        let builder = Builder {
            codec: &codec,
            source,
            unit,
            files: &[],
            grouped: false,
            sequence: None,
            inherited,
            memory: 1 << 24,
            threads: 2,
        };
        let mut part = builder.part(&store, 1);
        rows.iter().zip(1..).for_each(|(row, position)| part.push(&row.map(Datum::Int), position).unwrap());
        let cache = builder.finish(&mut store, vec![part.finish()], Origin::default(), &|| Ok(())).unwrap();

        let (second, account) = (SecondOrder::default(), Account::new(memory));
        let mut index = RangeIndex::open(&codec, store.layers(cache).unwrap()).unwrap();
        index.second_order = Some((&second, &account));
        for probe in 0..150 {
            let (x, y) = (offset + random.i64(0..2 * ROWS), offset + random.i64(0..ROWS));
            let keys = [x, y].map(|value| {
                let mut key = Vec::new();
                codec.write_part(0, Datum::Int(value), &mut key);
                key
            });
            let ops = [Comparison::Le, Comparison::Gt];
            let tests = Vec::from_iter((0..4).map(|nth| Test::new(nth, ops[nth % 2], &keys[nth / 2])));
            let mut range = 0..rows.len();
            index.narrow(std::slice::from_mut(&mut range), &tests[..1], false).unwrap();
            assert_eq!(range, 0..rows.partition_point(|row| row[0] <= x));

            let passes = |row: &usize| matches!(rows[*row], [_, hi, from, to] if hi > x && from <= y && to > y);
            let (mut expected, backward) = (Vec::from_iter(range.clone().filter(passes)), probe % 2 == 1);
            if backward {
                expected.reverse();
            }
            let mut matches = MatchingRows::new(&index, range, &tests[1..], backward);
            assert_eq!(Vec::from_iter(std::iter::from_fn(|| matches.next().unwrap())), expected);
        }
        second.order.get().is_some_and(Option::is_some)
    }

    #[test]
    fn slow_searches_get_a_second_order_if_there_is_memory_and_find_the_same_rows() {
        assert!(searches_agree_with_a_scan(0, 1 << 20));
        assert!(!searches_agree_with_a_scan(0, 1000));
    }

    #[test]
    fn keys_that_share_their_abbreviations_are_told_apart() {
        assert!(searches_agree_with_a_scan(1 << 60, 1 << 20));
    }
}
