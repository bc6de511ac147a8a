//! Finds the rows that would leave their key's record as it is, which in a snapshot is nearly all of them.
//!
//! That is known a column at a time and on any thread, as far as the segments tell. In the batch's turn, such a row only
//! has to see that the overlay has nothing newer. A row that is not found here gets the same result from the [`rules`].
//!
//! [`rules`]: super::rules

use super::{Prepared, RowType};
use crate::batch::{Values, Vector};
use crate::cache::Record;
use crate::error::Result;
use crate::lookup::plan::InsertExisting;
use crate::value::Arena;

impl Prepared<'_> {
    /// For each probe, whether it matches the record in the segments and changes nothing.
    pub(super) fn find_unchanged(&self) -> Result<Vec<bool>> {
        let Self { step, rules, in_segments, keys, .. } = self;
        let (arena, history) = (self.pass.arena(), rules.history.as_ref());
        // Each of these may reject a row, or send it to another version, although its values are the stored ones.
        if step.backing.remote.is_some()
            || rules.update_condition.is_some()
            || history.is_some_and(|history| history.splits_late_rows)
            || self.assigned.iter().any(Option::is_none)
        {
            return Ok(vec![false; in_segments.len()]);
        }
        let keeps = !rules.insert_else_update && rules.insert_existing == InsertExisting::Keep;
        let compares = rules.insert_else_update || !self.row_types.is_empty();
        let compared = rules.assignments.iter().zip(self.assigned.iter().flatten());
        let compared = Vec::from_iter(compared.filter(|(assignment, _)| compares && assignment.compared));

        let mut columns = Vec::from_iter(compared.iter().map(|(assignment, _)| assignment.column));
        columns.extend(history.map(|history| history.versioning.deciding_column()));
        let stored = step.decode_columns(in_segments, keys, |probe| probe, &columns, arena)?;
        let mut is_same = vec![true; in_segments.len()];
        compared.iter().zip(&stored).for_each(|((_, new), old)| keep_equal(&new.values, old, &mut is_same, arena));

        // Nearly every open version is marked just as lkp would mark it.
        let mut is_marked_open = vec![true; in_segments.len()];
        if let Some(history) = history {
            let open = Vector::repeat(history.versioning.open_value(), in_segments.len(), arena);
            keep_equal(&open, &stored[compared.len()], &mut is_marked_open, arena);
        }

        for (probe, (is_unchanged, value)) in is_same.iter_mut().zip(in_segments).enumerate() {
            let is_present = value.is_some_and(|value| match history {
                Some(history) => {
                    is_marked_open[probe] || history.versioning.is_open(stored[compared.len()].get(probe, arena))
                }
                None => Record::earlier_rows(value) == 0,
            });
            *is_unchanged = is_present
                & match self.row_types.get(probe).copied().unwrap_or(RowType::Insert) {
                    RowType::Insert => keeps | rules.insert_else_update & *is_unchanged,
                    RowType::Update => *is_unchanged,
                    RowType::Delete => false,
                };
        }
        Ok(is_same)
    }
}

/// Clears the flag of each row in which two vectors differ. NULL equals NULL.
fn keep_equal<'a>(new: &Vector<'a>, old: &Vector<'a>, is_same: &mut [bool], arena: &'a Arena) {
    #[inline(always)]
    fn compare<T: PartialEq>([new, old]: [(&Vector<'_>, &[T]); 2], is_same: &mut [bool]) {
        let pairs = is_same.iter_mut().zip(new.1.iter().zip(old.1));
        if new.0.nulls.is_none() && old.0.nulls.is_none() {
            return pairs.for_each(|(is_same, (a, b))| *is_same &= a == b);
        }
        for (row, (is_same, (a, b))) in pairs.enumerate() {
            *is_same &= (new.0.is_null(row) == old.0.is_null(row)) & (new.0.is_null(row) | (a == b));
        }
    }
    match (new.values, old.values) {
        (Values::String(a), Values::String(b)) => compare([(new, a), (old, b)], is_same),
        (Values::Int(a), Values::Int(b)) => compare([(new, a), (old, b)], is_same),
        (Values::Date(a), Values::Date(b)) => compare([(new, a), (old, b)], is_same),
        (Values::Timestamp(a), Values::Timestamp(b)) => compare([(new, a), (old, b)], is_same),
        (Values::Null(_), _) => is_same.iter_mut().enumerate().for_each(|(row, it)| *it &= old.is_null(row)),
        (Values::SmallDecimal(a, scale), Values::SmallDecimal(b, own)) if own == scale => {
            compare([(new, a), (old, b)], is_same);
        }
        _ => is_same.iter_mut().enumerate().for_each(|(row, it)| *it &= new.get(row, arena) == old.get(row, arena)),
    }
}
