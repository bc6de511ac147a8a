//! Connects each lookup to where its rows are: a cache, a database, or both.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::bookmark::Bookmark;
use super::{Context, lock};
use crate::batch::Workspace;
use crate::cache::{Tally, cache_name, stored_name};
use crate::error::{Error, Result};
use crate::expr::Comparison;
use crate::job::file::{JobFile, Place};
use crate::job::plan::{JobPlan, LookupPlan, SourceRows};
use crate::lookup::{Backing, Caching, EachCandidate, Plan, Remote, RowFilter, Shared, named_keys};
use crate::store::{Layers, Store};
use crate::table::database::{Session, Synced, Test};
use crate::value::{Arena, Datum, Timestamp, Value};

/// The segments of a lookup's cache, in this store or in another.
pub(super) fn layers_of(store: &Store, planned: &LookupPlan) -> Result<Arc<Layers>> {
    layers_of_condition(store, &planned.plan, &planned.source.rows)
}

fn layers_of_condition(store: &Store, plan: &Plan, rows: &SourceRows) -> Result<Arc<Layers>> {
    match (rows, store.find(&cache_name(plan.name(), plan.cache))) {
        (SourceRows::Cache { layers, .. }, _) if plan.in_place => Ok(Arc::clone(layers)),
        (_, Some(cache)) => store.layers(cache).cloned(),
        (_, None) => Err(Error::storage(format!("the store has no cache `{}`", plan.name()))),
    }
}

pub(super) fn backed_lookups(
    context: Context<'_>,
    store: &Store,
    job: &JobPlan,
    run: &Bookmark,
) -> Result<Vec<(Arc<Plan>, Backing)>> {
    let backed = |(planned, lookup): (&LookupPlan, &crate::job::file::Lookup)| {
        let plan = &planned.plan;
        let mut backing = Backing::default();
        if plan.caching != Caching::None {
            backing.layers = Some(layers_of(store, planned)?);
            let fallbacks = plan.fallbacks.iter().map(|plan| layers_of_condition(store, plan, &planned.source.rows));
            backing.fallbacks = fallbacks.collect::<Result<_>>()?;
        }
        if plan.dynamic.is_some() {
            backing.cache = store.find(&stored_name(plan.name()));
            backing.named = store.find(&named_keys(plan));
        }
        if plan.deletes_missing() {
            backing.at_start = super::caches::layers_at_start(store, plan)?;
        }
        if let Some(session) = session(planned, &lookup.source.place)? {
            let sequence =
                backing.cache.filter(|_| context.job.dry_run).map(|it| Tally::read(store, it)).transpose()?;
            backing.remote = Some(Arc::new(Database {
                session: Mutex::new(session),
                columns: planned.source.cached_columns(plan),
                filter: planned.source.filter.clone(),
                plan: Arc::clone(plan),
                run: run.id.clone(),
                started: run.started(),
                made_up_sequence: sequence.map(|highest| AtomicI64::new(highest.sequence.unwrap_or(0))),
            }));
        }
        Ok((Arc::clone(plan), backing))
    };
    job.lookups.iter().zip(&context.file.lookups).map(backed).collect()
}

/// A connection for a lookup that asks its database as it goes.
fn session(LookupPlan { plan, source }: &LookupPlan, place: &Place) -> Result<Option<Session>> {
    match place {
        Place::Database(database) if plan.caching == Caching::None => {
            let mut session = Session::open(database, &source.shape)?;
            session.narrow(&source.wanted(plan));
            Ok(Some(session))
        }
        Place::Database(database) if plan.synchronizes() => {
            let mut session = Session::open(database, &source.shape)?;
            session.require_writable()?;
            session.require_unique(&plan.layout().key).map(|()| Some(session))
        }
        _ => Ok(None),
    }
}

/// Fails where a run would, because a synchronized lookup could not insert into its table.
pub(in crate::job) fn check_synchronized(file: &JobFile, plan: &JobPlan) -> Result<()> {
    let mut synchronized = plan.lookups.iter().zip(&file.lookups).filter(|(it, _)| it.plan.synchronizes());
    synchronized.try_for_each(|(planned, lookup)| session(planned, &lookup.source.place).map(drop))
}

/// Drops the notes that a run has left in the databases of synchronized lookups, once it is finished or given up.
pub(super) fn forget_inserts(context: Context<'_>, plan: &JobPlan, run_id: &str) {
    if context.job.dry_run {
        return;
    }
    for (planned, lookup) in plan.lookups.iter().zip(&context.file.lookups).filter(|(it, _)| it.plan.synchronizes()) {
        // Notes that stay only take space.
        let _ = session(planned, &lookup.source.place).map(|session| session.map(|mut it| it.forget(run_id)));
    }
}

/// A synchronized cache has all the columns of its table, so there the two number them alike.
struct Database {
    session: Mutex<Session>,
    /// The place in the table of each of the cache's columns.
    columns: Vec<usize>,
    filter: Option<RowFilter>,
    plan: Arc<Plan>,
    run: String,
    started: Timestamp,
    /// A dry run inserts nothing, and numbers the new rows itself. This is the highest number so far.
    made_up_sequence: Option<AtomicI64>,
}

fn shared(Synced { row, ours }: Synced) -> Shared {
    Shared { row, ours }
}

impl Remote for Database {
    fn candidates(
        &self,
        terms: &[(usize, Comparison)],
        probes: &[Datum<'_>],
        count: usize,
        each: EachCandidate<'_>,
    ) -> Result<()> {
        let test = |op| match op {
            Comparison::Lt | Comparison::Le => Test::AtMost,
            Comparison::Gt | Comparison::Ge => Test::AtLeast,
            Comparison::Eq | Comparison::Ne => Test::Equal,
        };
        let terms: Vec<_> = terms.iter().map(|&(column, op)| (self.columns[column], test(op))).collect();
        let (mut arena, mut workspace) = (Arena::new(), Workspace::unlimited());
        let mut offer = |probe: usize, row: &[Datum<'_>]| {
            arena.reset();
            if let Some(filter) = &self.filter
                && !filter.passes(row, self.started, &mut workspace)?
            {
                return Ok(());
            }
            let cached = arena.alloc_slice_fill_iter(self.columns.iter().map(|&column| row[column]));
            // With no terms the database is asked once, for all probes.
            (if terms.is_empty() { 0..count } else { probe..probe + 1 }).try_for_each(|probe| each(probe, cached))
        };
        if count == 0 { Ok(()) } else { lock(&self.session).candidates(&terms, probes, &mut offer) }
    }

    fn fetch(&self, key: &[(usize, Datum<'_>)]) -> Result<Option<Shared>> {
        Ok(lock(&self.session).fetch(key, &self.run)?.map(shared))
    }

    fn insert(&self, row: &[Datum<'_>]) -> Result<Shared> {
        if let Some(highest) = &self.made_up_sequence {
            let mut row: Vec<Value> = row.iter().map(|value| value.to_value()).collect();
            if let Some(column) = self.plan.sequence() {
                row[column] = Value::Int(highest.fetch_add(1, Relaxed).saturating_add(1));
            }
            return Ok(Shared { row, ours: true });
        }
        lock(&self.session).insert(&self.plan.layout().key, row, self.plan.sequence(), &self.run).map(shared)
    }
}
