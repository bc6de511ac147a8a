//! Finds the rows that would leave their key's record as it is, which in a snapshot is nearly all of them.
//!
//! That is known on any thread, as far as the segments tell. In the batch's turn, such a row only has to see that the
//! overlay has nothing newer. A row that is not found here gets the same result from the [`rules`].
//!
//! [`rules`]: super::rules

use super::{Prepared, RowType};
use crate::cache::{Comparer, Record};
use crate::error::Result;
use crate::lookup::plan::InsertExisting;

/// What the segments hold for each probe.
#[derive(Default)]
pub(super) struct InSegments<'a> {
    pub values: Vec<Option<&'a [u8]>>,
    /// Whether the key is there, and open if the cache has a history.
    pub is_present: Vec<bool>,
    /// Whether the probe matches that record and changes nothing.
    pub is_unchanged: Vec<bool>,
}

impl<'a> Prepared<'a> {
    /// Each record is compared as soon as it is found. It is then in the processor's nearest cache, and the next ones
    /// are fetched meanwhile.
    pub(super) fn probe_segments(&self) -> Result<InSegments<'a>> {
        let Self { pass, step, rules, keys, probes, row_types, .. } = self;
        let history = rules.history.as_ref();
        // Each of these may reject a row, or send it to another version, although its values are the stored ones.
        let needs_rules = step.backing.remote.is_some()
            || rules.update_condition.is_some()
            || history.is_some_and(|history| history.splits_late_rows)
            || self.assigned.iter().any(Option::is_none);
        let keeps = !rules.insert_else_update && rules.insert_existing == InsertExisting::Keep;
        let compares = !needs_rules && (rules.insert_else_update || !row_types.is_empty());
        let assigned = rules.assignments.iter().zip(self.assigned.iter().flatten());
        let compared = assigned.filter(|(assignment, _)| compares && assignment.compared);
        let compared = compared.map(|(assignment, new)| (assignment.column, new.values));
        let comparer = Comparer::new(&step.plan.codec, compared, pass.arena());

        let len = probes.len();
        let (mut values, mut is_present, mut is_unchanged) = (vec![None; len], vec![false; len], vec![false; len]);
        pass.get_each(self.lookup, self.layers, keys, probes.origins, &mut |probe, value| {
            let standing = comparer.compare(probe, value);
            let leaves_as_is = match row_types.get(probe).copied().unwrap_or(RowType::Insert) {
                RowType::Insert => keeps | rules.insert_else_update & standing.is_same,
                RowType::Update => standing.is_same,
                RowType::Delete => false,
            };
            let is_ambiguous = history.is_none() && Record::earlier_rows(value) > 0;
            (values[probe], is_present[probe]) = (Some(value), standing.is_present);
            is_unchanged[probe] = standing.is_present & leaves_as_is & !is_ambiguous & !needs_rules;
        })?;
        Ok(InSegments { values, is_present, is_unchanged })
    }
}
