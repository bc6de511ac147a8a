//! Walks several sorted layers as one, in which the newest entry of a key hides the others.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::fmt;

use super::segment::SegmentCursor;
use crate::disk::record::{self, Entry};
use crate::error::Result;

pub(super) enum Layer<'a> {
    /// The segments of one level that have entries left, in key order.
    Level(VecDeque<SegmentCursor<'a>>),
    Overlay(std::vec::IntoIter<Entry<'a>>),
}

impl<'a> Layer<'a> {
    #[inline(always)]
    fn step(&mut self, backward: bool) -> Result<Option<Entry<'a>>> {
        match self {
            Self::Level(cursors) => {
                while let Some(cursor) = if backward { cursors.back_mut() } else { cursors.front_mut() } {
                    if let Some(entry) = if backward { cursor.next_back()? } else { cursor.next()? } {
                        return Ok(Some(entry));
                    }
                    drop(if backward { cursors.pop_back() } else { cursors.pop_front() });
                }
                Ok(None)
            }
            Self::Overlay(entries) if backward => Ok(entries.next_back()),
            Self::Overlay(entries) => Ok(entries.next()),
        }
    }
}

pub(crate) struct Cursor<'a> {
    /// The layers that have an entry left, in the order of those entries. Among equal keys the newest comes first.
    heads: Vec<Head<'a>>,
    backward: bool,
}

struct Head<'a> {
    entry: Entry<'a>,
    /// The newest layer has 0.
    age: usize,
    layer: Layer<'a>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(newest_first: impl Iterator<Item = Result<Layer<'a>>>, backward: bool) -> Result<Self> {
        let mut cursor = Self { heads: Vec::new(), backward };
        for (age, layer) in newest_first.enumerate() {
            let mut layer = layer?;
            if let Some(entry) = layer.step(backward)? {
                cursor.heads.insert(0, Head { entry, age, layer });
                cursor.move_first_into_place();
            }
        }
        Ok(cursor)
    }

    /// The next entry, which may be a deletion.
    #[inline(always)]
    pub(super) fn next_entry(&mut self) -> Result<Option<Entry<'a>>> {
        let Some((first, others)) = self.heads.split_first_mut() else { return Ok(None) };
        let (entry, next) = (first.entry, first.layer.step(self.backward)?);
        let sooner = if self.backward { Ordering::Greater } else { Ordering::Less };
        match next {
            // One layer is usually far larger than the others, and has most of the keys.
            Some(next) if others.first().is_none_or(|second| record::compare(next.0, second.entry.0) == sooner) => {
                first.entry = next;
            }
            _ => self.pass_key(entry.0, next)?,
        }
        Ok(Some(entry))
    }

    /// Gives the first layer its `next` entry, and moves every other layer that is at `key` past it.
    #[inline(never)]
    fn pass_key(&mut self, key: &[u8], mut next: Option<Entry<'a>>) -> Result<()> {
        loop {
            match next {
                Some(next) => {
                    self.heads[0].entry = next;
                    self.move_first_into_place();
                }
                None => drop(self.heads.remove(0)),
            }
            match self.heads.first_mut() {
                Some(first) if record::same(first.entry.0, key) => next = first.layer.step(self.backward)?,
                _ => return Ok(()),
            }
        }
    }

    #[inline]
    fn move_first_into_place(&mut self) {
        for later in 1..self.heads.len() {
            let (own, other) = (&self.heads[later - 1], &self.heads[later]);
            let by_key = record::compare(own.entry.0, other.entry.0);
            if (if self.backward { by_key.reverse() } else { by_key }).then(own.age.cmp(&other.age)).is_lt() {
                break;
            }
            self.heads.swap(later - 1, later);
        }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<(&'a [u8], &'a [u8])>> {
        while let Some((key, value)) = self.next_entry()? {
            if let Some(value) = value {
                return Ok(Some((key, value)));
            }
        }
        Ok(None)
    }
}

/// Which way a range is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the least key to the greatest.
    Forward,
    /// From the greatest key to the least.
    Backward,
}

/// The keys and values of a range, in order. It ends after an error.
pub struct Range<'a>(pub(super) Cursor<'a>);

impl fmt::Debug for Range<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let direction = if self.0.backward { Direction::Backward } else { Direction::Forward };
        f.debug_struct("Range").field("direction", &direction).finish_non_exhaustive()
    }
}

impl<'a> Iterator for Range<'a> {
    type Item = Result<(&'a [u8], &'a [u8])>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().inspect_err(|_| self.0.heads.clear()).transpose()
    }
}
