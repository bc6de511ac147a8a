//! Applies a frame to a dynamic cache, in three steps of which only the second is serial.
//!
//! 1. [`Pass::prepare_changes`] makes the keys, probes the segments, finds the [`unchanged`] rows and encodes the new
//!    values of the others, on any thread.
//! 2. [`Prepared::apply`] has the batch's turn at the store, and applies the [`rules`] to one row after the other.
//! 3. [`Applied::fill`] decodes the rows that the lookup returns, on any thread again.

mod marks;
mod missing;
mod named;
mod position_list;
mod row_type;
mod rules;
mod storable;
mod synchronize;
mod unchanged;
mod versions;
mod write;

use std::sync::Arc;

pub(crate) use missing::MissingKeys;
pub(crate) use named::{latest_time, named_keys};
pub use row_type::Change;
use row_type::RowType;
use rules::Updater;
use unchanged::InSegments;

use super::exec::{Answer, Pass, ProbeKeys, Probes, Step};
use super::plan::{Assignment, DynamicRules};
use crate::batch::{Fault, Frame, Vector};
use crate::cache::{Cell, DynamicWriter};
use crate::disk::lock;
use crate::error::{Error, Result};
use crate::store::{Layers, Store};
use crate::value::Datum;

/// The probes of a frame, with all that can be known without the store.
pub(super) struct Prepared<'a> {
    pass: Pass<'a>,
    lookup: usize,
    step: &'a Step,
    rules: &'a DynamicRules,
    probes: Probes<'a>,
    keys: ProbeKeys,
    /// Empty if every row is an insert.
    row_types: Vec<RowType>,
    /// With history, the time of each change, and the highest of them.
    times: Vector<'a>,
    latest_time: Datum<'a>,
    /// In a snapshot, the keys as they are noted.
    named_keys: named::Lists,
    /// For each assignment, the new values, unless each must be computed when a row needs it.
    assigned: Vec<Option<Assigned<'a>>>,
    /// The segments that were probed.
    layers: &'a Layers,
    in_segments: InSegments<'a>,
}

struct Assigned<'a> {
    values: Vector<'a>,
    /// The values as cells, except those of the probes that were expected to change nothing.
    cells: &'a [Option<Cell<'a>>],
}

/// What each probe did.
pub(super) struct Applied<'a> {
    prepared: Prepared<'a>,
    /// The value of the record that it returns, or `None` for the defaults.
    returned: Vec<Option<&'a [u8]>>,
    matched: &'a [bool],
    changes: &'a [i64],
}

impl<'a> Pass<'a> {
    pub(super) fn prepare_changes(
        &self,
        lookup: usize,
        rules: &'a DynamicRules,
        frame: &Frame<'a>,
    ) -> Result<Prepared<'a>, Fault> {
        let step @ Step { plan, .. } = &self.chain.steps[lookup];
        // A flush may drop the segments while the frame still uses their values.
        let layers = self.workspace.keep(Arc::clone(&lock(step.last_seen.as_ref().ok_or_else(|| no_store(step))?)));
        let probes = Probes::new(self, plan, frame)?;
        let keys = probes.encode(layers.seed());
        storable::check(plan, &probes, &keys, self.arena())?;

        let evaluator = self.evaluator(frame);
        let evaluate = |expr: Option<_>| expr.map(|expr| evaluator.evaluate(expr, &probes.rows)).transpose();
        let row_types = evaluate(rules.row_type.as_ref())?;
        let times = evaluate(rules.history.as_ref().and_then(|history| history.at.as_ref()))?;
        let latest_time = times.map_or(Datum::Null, |times| versions::latest(&times, self.arena()));
        let times = times.unwrap_or(Vector::null(probes.len()));
        let row_types = row_types.map_or(Ok(Vec::new()), |types| RowType::of_each(&types, probes.origins, plan))?;

        // A value that fails for some row is not an error yet, since that row may not need it.
        let in_advance = |Assignment { value, .. }: &'a Assignment| match (!value.is_stateful())
            .then(|| evaluator.evaluate(value, &probes.rows))
        {
            None | Some(Err(Fault::Rows(_))) => Ok(None),
            Some(Err(fault)) => Err(fault),
            Some(Ok(values)) => {
                self.workspace.check_room(2 * values.text_len())?;
                Ok(Some(Assigned { values, cells: &[] }))
            }
        };
        let assigned = rules.assignments.iter().map(in_advance).collect::<Result<_, _>>()?;
        let mut prepared = Prepared {
            pass: *self,
            lookup,
            step,
            rules,
            probes,
            keys,
            row_types,
            times,
            latest_time,
            named_keys: named::Lists::default(),
            assigned,
            layers,
            in_segments: InSegments::default(),
        };
        prepared.in_segments = prepared.probe_segments()?;
        if plan.deletes_missing() {
            let positions = step.backing.at_start.as_ref().map(|start| start.positions_for(layers)).unwrap_or_default();
            prepared.named_keys = named::Lists::new(&prepared.keys.keys, &prepared.in_segments, &positions);
        }
        for assigned in prepared.assigned.iter_mut().flatten() {
            assigned.cells = Cell::of_each(&assigned.values, &prepared.in_segments.is_unchanged, self.arena());
        }
        Ok(prepared)
    }
}

impl<'a> Prepared<'a> {
    /// `is_alone` says that the frame comes from a single row of the input.
    pub fn apply(mut self, store: &mut Store, frame: &Frame<'a>, is_alone: bool) -> Result<Applied<'a>, Fault> {
        let (pass, step, arena) = (self.pass, self.step, self.pass.arena());
        let (cache, last_seen) = step.backing.cache.zip(step.last_seen.as_ref()).ok_or_else(|| no_store(step))?;
        let current = store.layers(cache)?;
        if !std::ptr::eq(&**current, self.layers) {
            // A flush has come between the two steps.
            self.layers = pass.workspace.keep(Arc::clone(current));
            self.in_segments = self.probe_segments()?;
            *lock(last_seen) = Arc::clone(current);
        }

        let len = self.probes.len();
        let (matched, changes) =
            (arena.alloc_slice_fill_copy(len, true), arena.alloc_slice_fill_copy(len, Change::None as i64));
        let mut returned = self.in_segments.values.clone();
        let mut updater = Updater::new(&self, frame, DynamicWriter::new(store, &step.plan.codec, cache)?, is_alone)?;
        for probe in 0..len {
            let (store, key) = (&mut *updater.writer.store, self.keys.keys.get(probe));
            store.prefetch(cache, &self.keys.keys, probe);
            // The overlay has the newest value or the deletion of a key, or else knows nothing of it.
            let newest = match store.recent(cache, key) {
                Some(recent) => recent.map(|value| &*arena.alloc_slice_copy(value)),
                None if self.in_segments.is_unchanged[probe] => continue,
                None => self.in_segments.values[probe],
            };
            let effect = updater.apply(probe, key, newest)?;
            (matched[probe], changes[probe], returned[probe]) = (effect.matched, effect.change as i64, effect.returned);
            pass.workspace.check_room(updater.writer.rewritten)?;
        }
        updater.writer.save_tally()?;
        if let Some(named) = step.backing.named {
            self.named_keys.note(store, named)?;
            named::note_time(store, named, &step.plan, self.latest_time)?;
        }
        Ok(Applied { prepared: self, returned, matched, changes })
    }
}

impl<'a> Applied<'a> {
    /// Counts the changes, and puts the lookup's answer into the frame.
    pub fn fill(self, frame: &mut Frame<'a>) -> Result<()> {
        let Self { prepared: Prepared { pass, lookup, step, probes, keys, .. }, returned, matched, changes } = self;
        let count = |change: Change| changes.iter().filter(|&&flag| flag == change as i64).count() as u64;
        let hits = matched.iter().filter(|&&matched| matched).count() as u64;
        let counts = super::Counts {
            matched: hits,
            missed: matched.len() as u64 - hits,
            multiple: 0,
            inserted: count(Change::Inserted),
            updated: count(Change::Updated),
            deleted: count(Change::Deleted),
        };
        pass.count(lookup, &counts);
        let columns = step.decode(&returned, &keys, |probe| probe, pass.arena())?;
        step.fill(frame, &probes.rows, Answer { columns, matched, matched_by: &[], changes }, pass.arena());
        Ok(())
    }
}

fn no_store(step: &Step) -> Error {
    Error::job(format!("the dynamic lookup `{}` has no store to write to", step.plan.name()))
}
