//! Deals with the run that a store has left unfinished, before a command does its own work.
//!
//! A crash leaves the [`Bookmark`] of the last commit. [`stored_state`] sums it up, [`compare`] finds how the command
//! differs from the one that made it, [`decide`] picks an action, and this file carries the action out.

mod compare;
mod decide;

use compare::Difference;
use decide::{Action, Command, Committed, Refusal, Relation, Saved, Stored, decide};

use super::bookmark::{Bookmark, Phase};
use super::output::{self, Losses, Stages};
use super::{Context, history, remote};
use crate::config::Report;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::job::plan::JobPlan;
use crate::job::summary::rows;
use crate::job::undo::Pending;
use crate::store::Store;

/// What recovery leaves for the command to do.
pub(super) enum Recovered {
    /// The store has no unfinished run, so a new one can start.
    Idle,
    /// The input is at the place of the checkpoint, and the stages are cut back to it.
    Resumed(Box<(Bookmark, Stages)>),
    /// The command is the retry of this run, which has now finished.
    Finished(Box<Bookmark>),
}

/// The first step of recovery. It needs no plan, and comes before one is made, because a file that waits for its name
/// may be a source of the job. Returns the run that it completed, unless that has lost an output.
pub(super) fn finish_published_run(store: &mut Store, job: &Job) -> Result<Option<Bookmark>> {
    let Some(run) = Bookmark::decode(store.flushed_bookmark())?.filter(|run| run.phase == Phase::Renaming) else {
        return Ok(None);
    };
    let losses = match decide(Stored::Renaming, Command { relation: Relation::Maintenance, restart: job.restart }) {
        Action::Rename => Losses::Refuse,
        Action::RenameWhatIsLeft => Losses::Accept(&|warning| job.warn(warning)),
        action => unreachable!("a published run cannot be given {action:?}"),
    };
    let is_whole = output::rename_files(store, &run, losses)?;
    Ok(is_whole.then_some(run))
}

/// The second step of recovery. `renamed` is the result of [`finish_published_run`].
pub(super) fn recover(
    context: Context<'_>,
    report: &Report,
    store: &mut Store,
    plan: &mut JobPlan,
    renamed: Option<Bookmark>,
) -> Result<Recovered> {
    let Context { job, file, .. } = context;
    let Some(mut run) = unfinished_run(context, store)? else {
        if decide(Stored::Idle, Command { relation: Relation::Same, restart: job.restart }) == Action::RollBack {
            store.abandon()?;
        }
        return renamed.map_or(Ok(Recovered::Idle), |run| after_finish(context, plan, run));
    };
    assert!(renamed.is_none(), "a store has at most one unfinished run");

    let synchronizes = file.lookups.iter().any(|lookup| lookup.written.dynamic.synchronize.is_some());
    let mut stored = stored_state(&run, synchronizes);
    let mut difference = compare::commands(context, plan, &run)?;
    loop {
        let relation = difference.as_ref().map_or(Relation::Same, |difference| difference.relation);
        let reason = difference.as_ref().map_or("", |difference| &difference.reason);
        match decide(stored, Command { relation, restart: job.restart }) {
            Action::Resume => match compare::reopen(context, store, plan, &mut run)? {
                Ok(stages) => return Ok(Recovered::Resumed(Box::new((run, stages)))),
                Err(reason) => difference = Some(Difference { relation: Relation::ChangedData, reason }),
            },
            Action::AskDatabases => stored = Stored::Applying(ask_databases(context, plan, &run)?),
            action @ (Action::RetryCommit | Action::Commit | Action::Publish) => {
                if action == Action::RetryCommit {
                    output::check_can_commit(store, &run)?;
                }
                if action != Action::Publish {
                    output::commit_databases(store, plan, &run)?;
                }
                output::publish(store, &mut run)?;
                // The file that a retry has read is gone now, so the job cannot be planned or compared again.
                if run.retried.is_some() && run.identity == file.identity {
                    remote::forget_inserts(context, plan, &run.id);
                    return Ok(Recovered::Finished(Box::new(run)));
                }
                plan_again(context, report, store, plan)?;
                return after_finish(context, plan, run);
            }
            action @ (Action::RollBack | Action::DropOutputs) => {
                let had_progress = matches!(stored, Stored::Loading { saved, .. } if saved != Saved::Nothing);
                if had_progress && !job.restart && relation != Relation::OtherJob {
                    job.warn(&format!("the unfinished run starts over, because {reason}"));
                }
                if let Stored::Applying(_) = stored {
                    output::warn_of_unasked_databases(context, plan, &run);
                }
                // The files go first, because the disk may be too full for the store to write.
                output::abort(store, &run);
                history::add_dropped(store, &run);
                if action == Action::RollBack { store.abandon() } else { store.flush(&[]) }?;
                plan_again(context, report, store, plan)?;
                remote::forget_inserts(context, plan, &run.id);
                return Ok(Recovered::Idle);
            }
            Action::Refuse(refusal) => return Err(refuse(refusal, store, &run, reason)),
            action @ (Action::Proceed | Action::Rename | Action::RenameWhatIsLeft) => {
                unreachable!("a run that has not published its caches cannot be given {action:?}")
            }
        }
    }
}

/// Opens a store for work that is no run, and that must not happen under an unfinished one.
#[cfg(feature = "cli")]
pub(crate) fn open_idle_store(path: &std::path::Path, memory: usize) -> Result<Store> {
    make_idle(Store::builder().memory(memory).open(path)?)
}

/// Finishes or drops the store's unfinished run if that loses nothing, and else fails.
pub(in crate::job) fn make_idle(mut store: Store) -> Result<Store> {
    if let Some(undo) = Pending::decode(store.flushed_bookmark()) {
        return Err(undo.refusal());
    }
    // A bookmark that no job made is that of a program which uses the library.
    if Bookmark::decode(store.flushed_bookmark()).is_err() {
        return Ok(store);
    }
    let Some(run) = Bookmark::decode(store.bookmark()?)? else { return Ok(store) };
    match decide(stored_state(&run, false), Command { relation: Relation::Maintenance, restart: false }) {
        Action::Rename => _ = output::rename_files(&mut store, &run, Losses::Refuse)?,
        Action::RollBack => drop_unfinished(&mut store, &run)?,
        Action::Refuse(refusal) => return Err(refuse(refusal, &store, &run, "")),
        action => unreachable!("maintenance cannot be given {action:?}"),
    }
    Ok(store)
}

/// Removes the files of a run that has committed nothing, and puts every cache back as it was last published.
pub(in crate::job) fn drop_unfinished(store: &mut Store, run: &Bookmark) -> Result<()> {
    output::abort(store, run);
    history::add_dropped(store, run);
    store.abandon()
}

fn unfinished_run(Context { job, file, .. }: Context<'_>, store: &Store) -> Result<Option<Bookmark>> {
    // A restart must get past a damaged log, so it reads the manifest only. That is enough, because a run flushes
    // when it starts and when it begins to commit. Another job's checkpoints, though, may be in the log alone.
    if job.restart {
        let flushed = Bookmark::decode(store.flushed_bookmark())?;
        if flushed.as_ref().is_none_or(|run| run.job == file.name) {
            return Ok(flushed);
        }
    }
    Bookmark::decode(store.bookmark()?)
}

fn stored_state(run: &Bookmark, synchronizes: bool) -> Stored {
    let saved = if run.has_checkpoint() {
        Saved::Checkpoint
    } else if run.resumable && synchronizes {
        Saved::SharedInserts
    } else {
        Saved::Nothing
    };
    match run.phase {
        Phase::Loading | Phase::DeletingMissing => Stored::Loading { saved, is_stateful: run.stateful },
        Phase::Applying => Stored::Applying(Committed::NotAsked),
        Phase::Renaming => Stored::Renaming,
    }
}

fn ask_databases(context: Context<'_>, plan: &JobPlan, run: &Bookmark) -> Result<Committed> {
    let answers = output::databases_that_committed(context, plan, run)?;
    Ok(match (answers.contains(&true), answers.contains(&false)) {
        (false, _) => Committed::ToNone,
        (true, true) => Committed::ToSome,
        (true, false) => Committed::ToAll,
    })
}

/// The plan may rest on caches and files that recovery has replaced, and its input may have been read.
fn plan_again(context: Context<'_>, report: &Report, store: &Store, plan: &mut JobPlan) -> Result<()> {
    // The first plan has consumed the header of standard input.
    if !context.file.input.place.is_standard_input() {
        *plan = context.plan(report, Some(store))?;
    }
    Ok(())
}

/// Tidies up after a run that recovery has finished, and says whether that was all that the command asks for.
fn after_finish(context: Context<'_>, plan: &JobPlan, run: Bookmark) -> Result<Recovered> {
    remote::forget_inserts(context, plan, &run.id);
    // A stateless job keeps no record of its input, and can safely run again.
    let is_retry = run.stateful && compare::commands(context, plan, &run)?.is_none();
    Ok(if is_retry { Recovered::Finished(Box::new(run)) } else { Recovered::Idle })
}

fn refuse(refusal: Refusal, store: &Store, run: &Bookmark, reason: &str) -> Error {
    let job = &run.job;
    match refusal {
        Refusal::Busy => {
            Error::storage(format!("the store {} has an unfinished run of {job}", store.directory().display()))
                .with_hint_for(|caller| {
                    format!("run {job} again to finish it, with {} if it cannot resume", caller.restart())
                })
        }
        Refusal::CannotResume => Error::job(format!(
            "the unfinished run of {job} stopped after {}, and cannot resume: {reason}",
            rows(run.rows_read)
        ))
        .with_hint_for(|caller| {
            let restart = caller.restart();
            format!(
                "revert that change to resume the run, or add {restart}, which puts every cache back as it was \
                 before that run"
            )
        }),
        Refusal::PartlyCommitted => Error::job(format!(
            "the unfinished run of {job} has reached some of its databases, so it cannot be dropped, and {reason}"
        ))
        .with_hint("run that job again as it was, to finish it"),
    }
}
