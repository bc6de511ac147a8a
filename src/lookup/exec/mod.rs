//! Passes batches of rows through lookups, with the result of passing them one at a time.
//!
//! A [`Chain`] is the lookups and variables of a job, shared by all threads. An [`Execution`] takes one batch through
//! it, and decides which rows go together. A [`Pass`] answers one lookup for one frame. The [`Turn`] gives the store to
//! one batch at a time, in the order of the input.

mod execution;
mod fallback;
mod find;
mod matches;
mod probes;
mod remote;
mod step;
mod trace;
mod turn;
mod uncached;
mod variables;
mod why_missed;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use execution::{Execution, Outcome, Sink};
pub(super) use matches::{Matches, Picks};
pub(super) use probes::{ProbeKeys, Probes};
pub(crate) use remote::{EachCandidate, Remote, Shared};
use serde::{Deserialize, Serialize};
pub(crate) use step::Backing;
pub(super) use step::{Answer, Step};
pub(crate) use trace::Trace;
pub(crate) use turn::{Room, Turn, Turns};
pub(crate) use variables::LatestValues;

use super::plan::{Field, OnMultiple, Plan, Variables};
use super::presort::Presorted;
use crate::batch::{Account, Fault, Frame, Selection, Vector, Workspace};
use crate::disk::Interrupt;
use crate::error::Result;
use crate::expr::{Calls, Evaluator, Expr};
use crate::store::{Layers, Store};
use crate::table::Batch;
use crate::value::{Arena, Datum, Timestamp};

const BATCH_GRACE: Duration = Duration::from_millis(300);

/// What one lookup did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Rows that found a match.
    pub matched: u64,
    /// Rows that found none.
    pub missed: u64,
    /// Rows that found more than one.
    pub multiple: u64,
    /// Rows that were inserted into a dynamic cache.
    pub inserted: u64,
    /// Rows of a dynamic cache that were updated.
    pub updated: u64,
    /// Rows of a dynamic cache that were deleted.
    pub deleted: u64,
}

impl Counts {
    pub(crate) fn add(&mut self, other: &Self) {
        self.matched += other.matched;
        self.missed += other.missed;
        self.multiple += other.multiple;
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
    }
}

/// What a frame passes: a lookup, or a group of variables.
#[derive(Clone, Copy)]
enum Stage {
    Lookup(usize),
    Variables(usize),
}

/// Lookups, ready to answer rows from any thread.
pub(crate) struct Chain {
    pub(super) steps: Vec<Step>,
    variables: Arc<Variables>,
    latest_values: Option<LatestValues>,
    stages: Vec<Stage>,
    /// What each column of a frame holds.
    fields: Vec<Field>,
    filter: Option<Expr>,
    started: Timestamp,
    /// Pays for the caches that are decoded.
    account: Account,
    /// How many threads decode a large cache. The other batches soon wait for the one that has begun it.
    threads: usize,
    /// Fails once a batch that is under way must be given up.
    go_on: Box<dyn Fn() -> Result<()> + Send + Sync>,
    sink_can_fail: bool,
    /// The stage at which a batch can pass its turn on, if that is before its end.
    passes_turn_after: Option<usize>,
    /// The row to explain. No row behind it is looked up.
    trace: Option<Arc<Trace>>,
}

impl Chain {
    /// `sink_can_fail` says whether what takes the rows may still reject one.
    pub fn new(
        lookups: Vec<(Arc<Plan>, Backing)>,
        fields: Vec<Field>,
        filter: Option<Expr>,
        sink_can_fail: bool,
        started: Timestamp,
        account: Account,
    ) -> Self {
        let steps = Step::of_each(lookups, &fields);
        let chain = Self {
            stages: (0..steps.len()).map(Stage::Lookup).collect(),
            steps,
            variables: Arc::default(),
            latest_values: None,
            fields,
            filter,
            started,
            account,
            threads: 1,
            go_on: Box::new(|| Ok(())),
            sink_can_fail,
            passes_turn_after: None,
            trace: None,
        };
        Self { passes_turn_after: chain.last_serial_stage(), ..chain }
    }

    pub fn with_variables(mut self, variables: Arc<Variables>, latest_values: Option<LatestValues>) -> Self {
        for (nth, group) in variables.groups.iter().enumerate() {
            self.stages.insert(group.before + nth, Stage::Variables(nth));
        }
        let chain = Self { variables, latest_values, ..self };
        Self { passes_turn_after: chain.last_serial_stage(), ..chain }
    }

    /// The last stage that needs the turn, if no row can fail after it and no rows come to it in several frames.
    fn last_serial_stage(&self) -> Option<usize> {
        let plan_of = |stage: &Stage| if let Stage::Lookup(lookup) = *stage { Some(self.plan(lookup)) } else { None };
        let last = self.stages.iter().rposition(|stage| plan_of(stage).is_none_or(|plan| plan.dynamic.is_some()))?;
        let repeats = self.stages[..last].iter().filter_map(plan_of).any(|plan| plan.on_multiple == OnMultiple::All);
        let fails =
            self.stages[last + 1..].iter().filter_map(plan_of).any(|plan| plan.is_connected() && plan.can_fail());
        (!repeats && !fails && !self.sink_can_fail).then_some(last)
    }

    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    pub fn with_trace(self, trace: Option<Arc<Trace>>) -> Self {
        Self { trace, ..self }
    }

    /// After an interrupt, the batches under way may finish so that a checkpoint can keep them. One that takes long,
    /// because its rows have very many matches or wait for a database, is given up.
    pub fn interrupted_by(self, interrupt: Interrupt) -> Self {
        Self { go_on: Box::new(interrupt.with_grace(BATCH_GRACE)), ..self }
    }

    pub(super) fn go_on(&self) -> Result<()> {
        (self.go_on)()
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// How many conditions the lookups have in all. The first of each has the number of its lookup, and the fallback
    /// conditions follow. [`Chain::plan`] and [`Chain::layers`] take any of these numbers.
    pub fn conditions(&self) -> usize {
        self.steps.iter().flat_map(Step::conditions).count()
    }

    /// The step of a condition, and the lookup that it belongs to.
    pub(super) fn condition(&self, number: usize) -> (usize, &Step) {
        let mut fallbacks = self.steps.iter().flat_map(|own| own.conditions().skip(1).map(|step| (own.number, step)));
        let fallback = number.checked_sub(self.steps.len()).and_then(|nth| fallbacks.nth(nth));
        fallback.unwrap_or_else(|| (number, &self.steps[number]))
    }

    pub fn plan(&self, lookup: usize) -> &Plan {
        &self.condition(lookup).1.plan
    }

    /// Whether a condition's probes can be told before their rows arrive, which those that may read a variable cannot.
    pub fn can_presort(&self, condition: usize) -> bool {
        let (lookup, Step { plan, .. }) = self.condition(condition);
        plan.can_presort() && (plan.probes_input_only || !self.variables.are_read_by(lookup))
    }

    pub fn synchronizes(&self) -> bool {
        self.steps.iter().any(|step| step.plan.synchronizes())
    }

    /// The segments of a lookup's cache as they are now, if it has one.
    pub fn layers(&self, lookup: usize, store: &Store) -> Option<Arc<Layers>> {
        self.condition(lookup).1.layers(store)
    }

    /// The mean size of a row of each cache, summed.
    pub fn cached_row_bytes(&self, store: &Store) -> usize {
        self.steps.iter().filter_map(|step| step.layers(store)).map(|layers| layers.mean_record()).sum()
    }
}

/// What the lookups need to answer one frame.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub chain: &'a Chain,
    pub presorted: &'a Presorted,
    pub workspace: &'a Workspace,
    pub counts: &'a [Cell<Counts>],
    /// It is set only while the frame comes from the row to explain.
    pub trace: Option<&'a Trace>,
}

impl<'a> Pass<'a> {
    pub fn arena(&self) -> &'a Arena {
        &self.workspace.arena
    }

    /// A frame of some rows of the input, in which the columns of the lookups are still NULL.
    pub fn frame(&self, input: &'a Batch, rows: &'a [u32]) -> Frame<'a> {
        let selection = Selection::ascending(rows);
        let column = |field: &Field| match *field {
            Field::Input(column) => input.vector(column, &selection, self.arena()),
            Field::RowId => input.row_ids(rows, self.arena()),
            _ => Vector::null(rows.len()),
        };
        Frame::new(self.chain.fields.iter().map(column).collect(), rows)
    }

    pub fn evaluator<'r>(&'r self, frame: &'r Frame<'a>) -> Evaluator<'r, 'a> {
        Evaluator { calls: Some(self), ..Evaluator::new(frame, self.chain.started, self.workspace) }
    }

    pub fn count(&self, lookup: usize, more: &Counts) {
        let mut counts = self.counts[lookup].get();
        counts.add(more);
        self.counts[lookup].set(counts);
        if let Some(trace) = self.trace {
            trace.note_counts(self.chain.plan(lookup), more);
        }
    }
}

/// The arguments of a call are the input of a frame of its own, which goes through that one lookup.
impl<'a> Calls<'a> for Pass<'a> {
    fn call(&self, lookup: usize, arguments: Frame<'a>) -> Result<Vector<'a>, Fault> {
        let fields = self.chain.plan(lookup).call_fields.as_deref().unwrap_or_default();
        let column = |field: &Field| match *field {
            Field::Input(argument) => arguments.columns[argument],
            _ => Vector::null(arguments.len()),
        };
        let mut frame = Frame::new(fields.iter().map(column).collect(), arguments.origins);
        self.find_one(lookup, &mut frame)?;
        self.trace_answer(lookup, &frame);
        Ok(frame.columns[fields.len() - 1])
    }

    fn note_named(&self, name: &str, value: Datum<'_>) {
        self.trace.inspect(|trace| trace.note_let(name, value));
    }
}
