//! The reasons for which an undo is refused before it changes anything.

use super::kept::{self, KeptCache};
use crate::cache::Definition;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::job::file::Home;
use crate::job::history::{Outcome, Record};
use crate::job::run::{Bookmark, drop_unfinished};
use crate::store::Store;

/// Refuses a store that has an unfinished run, even one without a checkpoint: whoever has just seen a run fail may
/// mean that run, and not the one before it.
pub(super) fn make_idle(job: &Job, home: &Home, store: &mut Store) -> Result<()> {
    let Some(run) = Bookmark::decode(store.flushed_bookmark())? else {
        // The working version may have static caches that a dropped run has left.
        return store.abandon();
    };
    let can_be_dropped = run.job == home.name && run.can_be_dropped();
    if can_be_dropped && job.restart {
        return drop_unfinished(store, &run);
    }
    let message = format!("the store {} has an unfinished run of {}", store.directory().display(), run.job);
    Err(Error::storage(message).with_hint_for(|caller| match can_be_dropped {
        true => format!(
            "that run has changed nothing yet. Run the job again to finish it, or add {} to drop it and undo the run \
             before it",
            caller.restart()
        ),
        false => format!("run {} again to finish it", run.job),
    }))
}

/// `latest` is the job's latest finished run, if it has one.
pub(super) fn nothing_left(job: &str, latest: Option<&Record>) -> Error {
    match latest {
        None => Error::job(format!("{job} has no finished run left to undo")),
        Some(record) => Error::job(format!("{job} has no run left to undo: run {} is not kept", record.run)).with_hint(
            "`keep_runs` says how many runs can be undone; for an older state, restore a backup of the store",
        ),
    }
}

/// Returns the record if its run can be undone.
pub(super) fn undoable(job: &Job, home: &Home, store: &Store, latest: Option<Record>) -> Result<Record> {
    let record = latest.ok_or_else(|| nothing_left(&home.name, None))?;
    let run = record.run;
    for later in Record::newest_first(store, &home.name)?.take_while(|it| it.as_ref().map_or(true, |it| it.run > run)) {
        if let Record { run: later, recached, .. } = later?
            && let Some(cache) = recached.first()
        {
            let recache = job.caller.recache(cache);
            return Err(Error::job(format!(
                "run {run} cannot be undone, because {recache} rebuilt that cache in run {later}"
            )));
        }
    }
    let Some(kept) = &record.kept else { return Err(nothing_left(&home.name, Some(&record))) };
    kept.caches
        .iter()
        .filter(|cache| cache.columns.is_some())
        .try_for_each(|it| check_unchanged(store, &record, it))?;
    if !kept.other_tables.is_empty() && !job.force {
        let message = format!("run {run} wrote to {}, which cannot be undone", kept.other_tables.join(" and "));
        return Err(Error::job(message).with_hint_for(|caller| {
            format!(
                "only a `changes` output, or an insert with a `run_column`, can be undone. Add {} to undo the rest, \
                 and correct the table yourself",
                caller.force()
            )
        }));
    }
    Ok(record)
}

fn check_unchanged(store: &Store, record: &Record, kept: &KeptCache) -> Result<()> {
    let now = Definition::of(store, &kept.name)?;
    let now = now.map(|(cache, definition)| (store.revision(cache), Some(kept::hash_of_columns(&definition))));
    if now == Some((kept.after, kept.columns)) {
        return Ok(());
    }
    let message = format!("run {} cannot be undone, because cache `{}` has changed since", record.run, kept.name);
    let is_writer = |other: &Record| {
        let revision = other.revisions.get(&kept.name).copied();
        other.job != record.job && other.outcome == Outcome::Finished && revision == now.map(|(revision, _)| revision)
    };
    Err(match Record::of_all_jobs(store)?.map_while(Result::ok).filter(is_writer).last() {
        Some(other) => Error::job(format!("{message}, in run {} of another job, {}", other.run, other.job))
            .with_hint(format!("undo the runs of {} first", other.job)),
        None => Error::job(format!("{message}, by `lkp alter` or by a program that writes to the store")),
    })
}
