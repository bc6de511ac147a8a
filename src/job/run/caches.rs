//! Gives a run its caches, as the life cycle of caches decides, and tells whether a resume finds them unchanged.

use std::sync::Arc;

use super::bookmark::{Bookmark, LookupState};
use super::{Context, build, refresh};
use crate::cache::{Action, Definition, Refresh, Stored, has_fallback_caches, remove_fallback_caches, stored_name};
use crate::error::Result;
use crate::job::file::{Lookup, Place};
use crate::job::plan::caches::{Decision, decide, request, source_content};
use crate::job::plan::{JobPlan, LookupPlan, Rows};
use crate::lookup::{Counts, Plan, named_keys};
use crate::store::{Layers, Store};
use crate::value::Timestamp;

pub(super) const AT_START: &str = ".start.";

/// The name of the hidden cache that holds a dynamic one as it was at the run's start.
pub(super) fn at_start(plan: &Plan) -> String {
    format!("{AT_START}{}", stored_name(plan.name()))
}

/// `None` unless the run needs that cache. A snapshot that an earlier version began may lack it.
pub(super) fn layers_at_start(store: &Store, plan: &Plan) -> Result<Option<Arc<Layers>>> {
    store.find(&at_start(plan)).map(|start| store.layers(start).cloned()).transpose()
}

/// Gives the store's working version the caches that the run needs.
pub(super) fn prepare(
    context: Context<'_>,
    store: &mut Store,
    job: &mut JobPlan,
    started: Timestamp,
) -> Result<Vec<LookupState>> {
    let Context { file, .. } = context;
    // Every decision comes first, so that a lookup which is refused does not wait for the builds of the others.
    let decision = |(lookup, planned): (&Lookup, &LookupPlan)| {
        let decide = || decide(context.job, lookup, planned, &Stored::in_store(store, planned.plan.name())?);
        planned.has_own_cache().then(decide).transpose()
    };
    let decisions = file.lookups.iter().zip(&job.lookups).map(decision).collect::<Result<Vec<_>>>()?;
    let mut states = Vec::new();
    for ((lookup, planned), decision) in file.lookups.iter().zip(&mut job.lookups).zip(decisions) {
        let (built, source) = match decision {
            Some(decision) => carry_out(context, store, lookup, planned, decision, started)?,
            None => {
                remove_stale_copy(store, lookup)?;
                (false, source_content(context.job, lookup, planned, None)?)
            }
        };
        states.push(LookupState { name: planned.plan.name().to_owned(), built, counts: Counts::default(), source });
        if planned.plan.notes_rows() {
            store.cache(&named_keys(&planned.plan));
        }
    }
    for (nth, LookupPlan { plan, .. }) in job.lookups.iter().enumerate().filter(|(_, it)| it.plan.dynamic.is_some()) {
        let has_changes =
            job.outputs.iter().any(|output| matches!(output.rows, Rows::Changes(lookup, _) if lookup == nth));
        if has_changes || plan.deletes_missing() || file.keep_runs > 0 {
            let cache = store.cache(&stored_name(plan.name()));
            store.alias(cache, &at_start(plan));
        }
    }
    Ok(states)
}

/// A lookup that reads another store's cache in place may once have copied it. Nothing would refresh that copy.
fn remove_stale_copy(store: &mut Store, lookup: &Lookup) -> Result<()> {
    let name = &lookup.written.name.value;
    let is_copy = |stored: &Definition| !stored.layout.is_dynamic() && stored.origin.name == lookup.source.name;
    if matches!(lookup.source.place, Place::Cache { .. })
        && Stored::in_store(store, name)?.definition().is_some_and(is_copy)
    {
        store.remove(&stored_name(name));
        remove_fallback_caches(store, name, 0);
    }
    Ok(())
}

/// What keeps an unfinished run from going on with its caches, if anything does.
pub(super) fn changed_source(
    context: Context<'_>,
    store: &Store,
    job: &JobPlan,
    run: &Bookmark,
) -> Result<Option<String>> {
    for ((lookup, planned), state) in context.file.lookups.iter().zip(&job.lookups).zip(&run.lookups) {
        let (plan, stored) = (&planned.plan, Definition::of(store, &state.name)?.map(|(_, stored)| stored));
        let fits = stored.as_ref().is_some_and(|stored| stored.is_for(&plan.codec))
            && has_fallback_caches(store, &plan.fallback_codecs())?;
        if planned.has_own_cache() && !fits
            || state.source.is_some() && state.source != source_content(context.job, lookup, planned, stored.as_ref())?
        {
            return Ok(Some(format!("{}, the source of lookup `{}`, has changed", lookup.source.name, state.name)));
        }
    }
    Ok(None)
}

/// Returns whether the cache was built, and the content of the source if a resume needs it unchanged.
fn carry_out(
    context: Context<'_>,
    store: &mut Store,
    lookup: &Lookup,
    planned: &mut LookupPlan,
    Decision { action, origin, since }: Decision,
    started: Timestamp,
) -> Result<(bool, Option<u128>)> {
    let file_content = origin.content.filter(|_| !planned.source.files.paths.is_empty());
    let request = request(context.job, lookup, &planned.plan, &origin);
    let fallbacks = planned.plan.fallback_codecs();
    remove_fallback_caches(store, planned.plan.name(), fallbacks.len());
    match if has_fallback_caches(store, &fallbacks)? { action } else { Action::Build } {
        Action::Keep(kept) => {
            request.keep(store, *kept, &|| context.job.go_on())?;
            Ok((false, file_content.filter(|_| lookup.refresh != Refresh::Never)))
        }
        Action::Build if let Some(since) = since => {
            refresh::update(context, store, &lookup.source, planned, (since, origin), started)?;
            Ok((false, None))
        }
        Action::Build => {
            let inherited = request.inherited(store)?;
            build::from_source(context, store, &lookup.source, planned, inherited, origin, started)?;
            distrust_if_changed(context, store, planned)?;
            Ok((true, file_content))
        }
    }
}

/// If a file changed while it was read, its hash may not be that of the rows, so the next run builds again.
fn distrust_if_changed(context: Context<'_>, store: &mut Store, planned: &LookupPlan) -> Result<()> {
    let files = &planned.source.files;
    let Some((cache, mut built)) = Definition::of(store, planned.plan.name())?.filter(|_| !files.paths.is_empty())
    else {
        return Ok(());
    };
    let stamp = files.stamp(context.job);
    if stamp.is_none() || stamp != planned.source.stamp {
        built.origin.content = built.origin.content.filter(|hash| files.content(context.job).ok() == Some(*hash));
        built.origin.stamp = None;
        store.set_definition(cache, built.encode());
    }
    Ok(())
}
