//! One run of a job, from the store as it was left to the summary.

mod bookmark;
mod build;
mod cache_rows;
mod caches;
mod checkpoint;
mod dry;
mod finish;
mod guard;
mod history;
mod input_copy;
mod keep;
mod misses;
mod output;
mod paths;
mod pipeline;
mod privacy;
mod recover;
mod refresh;
mod remote;
mod retry;
mod variables;

use std::io::IsTerminal;

pub(crate) use bookmark::Bookmark;
use bookmark::Phase;
pub(crate) use guard::Unreported;
use guard::Verdict;
pub(super) use guard::{NewFiles, check_watermark, is_unreported, mark_unreported};
use output::Stages;
pub(super) use paths::{locate_from, remove_leftovers};
use recover::Recovered;
#[cfg(feature = "cli")]
pub(crate) use recover::open_idle_store;
pub(super) use recover::{drop_unfinished, make_idle};
pub(super) use remote::check_synchronized;

use super::file::{self, JobFile};
use super::history::RunningSign;
use super::machine::Resources;
use super::plan::{JobPlan, LookupPlan, mistakes};
use super::summary::{Skip, rows};
use super::{Job, LookupSummary, OutputSummary, Status, Summary, rejects, undo};
use crate::cache::{Definition, stored_name};
use crate::config::Report;
use crate::disk::{Fingerprint, in_parallel, lock};
use crate::error::{Error, ErrorKind, Result};
use crate::lookup::{Counts, OnMultiple};
use crate::store::Store;

/// What every part of a run may read.
#[derive(Clone, Copy)]
struct Context<'a> {
    job: &'a Job,
    file: &'a JobFile,
    resources: &'a Resources,
    new_files: &'a NewFiles,
}

impl Context<'_> {
    /// Checks the job against its tables, and against the caches of the store if there is one.
    fn plan(&self, report: &Report, store: Option<&Store>) -> Result<JobPlan> {
        let stored = |name: &str| {
            Ok(store.map(|store| Definition::of(store, name)).transpose()?.flatten().map(|(_, found)| found))
        };
        JobPlan::new(self.job, self.file, report, &self.resources.account, &stored)
    }

    /// The stored names of the caches that `--recache` rebuilds.
    fn recached(&self) -> Vec<String> {
        self.job.recache.iter().map(|name| stored_name(name)).collect()
    }
}

/// A run that has started, or been resumed.
struct Run<'a> {
    context: Context<'a>,
    store: Store,
    plan: JobPlan,
    bookmark: Bookmark,
    stages: Stages,
}

pub(super) fn run(job: &Job) -> Result<(Summary, Unreported)> {
    if job.limit.is_some() && !job.dry_run {
        return Err(Error::job("only a dry run can have a limit")
            .with_hint("make it a dry run, or remove the limit; a real run must load the whole input"));
    }
    let retrying = job.retry_rejects.as_ref().map(|file| rejects::for_retry(job, file.as_deref())).transpose()?;
    let job = retrying.as_ref().unwrap_or(job);
    let report = file::load(job)?;
    let mut file = JobFile::read(job, &report)?.ok_or_else(|| mistakes(&report))?;
    let job = &job.with_s3_for(&file);
    let new_files = &NewFiles::choose(job, &mut file)?;
    let writes_to_terminal =
        !job.dry_run && file.outputs.iter().any(file::Output::is_standard) && std::io::stdout().is_terminal();
    let job = &Job { writes_to_terminal, ..job.clone() };
    // In a program that embeds lkp, the allocator is not lkp's to tune.
    if job.caller == crate::Caller::Command {
        crate::platform::return_freed_buffers_from(file.memory / 64);
    }
    let context = Context { job, file: &file, resources: &Resources::new(&file, job.tuning), new_files };
    recover_and_run(context, &report).map_err(|error| match error.kind() {
        ErrorKind::Interrupted if job.is_temporary || job.dry_run || file.uses_standard_streams() => {
            error.with_hint("the same command starts again at the first row")
        }
        _ => error,
    })
}

fn recover_and_run(context: Context<'_>, report: &Report) -> Result<(Summary, Unreported)> {
    let Context { job, file, .. } = context;
    let open_store = || {
        let mut store = job.open_store(&file.store, context.resources.store_memory)?;
        store.set_threads(context.resources.threads);
        store.set_interrupt(job.interrupt.clone());
        Ok(store)
    };

    // A job with an error leaves no store behind, but a store that exists may have a finish to complete first.
    let mut store = file.store.exists().then(open_store).transpose()?;
    if let Some(undone) = store.as_mut().map(|store| undo::finish_pending(job, store)).transpose()?.flatten() {
        job.warn(&format!("the undo of run {} had been cut short, and is now finished", undone.run));
        if context.new_files.is_provisional {
            drop(store);
            return run(job);
        }
    }
    if store.is_some() && file.variables.are_outdated(job, &file.store)? {
        drop(store);
        return run(job);
    }
    let renamed = store.as_mut().map(|store| recover::finish_published_run(store, job)).transpose()?.flatten();
    if let Some((summary, store)) = job.retry.as_ref().and_then(|retry| retry.unreported.clone()).zip(store.as_ref()) {
        return Ok((summary, Unreported::find(file, store)?));
    }
    if context.new_files.is_idle {
        report.finish()?;
        let skip = if context.new_files.matches_no_file { Skip::NoFile } else { Skip::NoNewFile };
        let unreported = store.map_or(Ok(Unreported::none(job)), |store| Unreported::find(file, &store))?;
        return Ok((skipped(context, skip), unreported));
    }
    let mut plan = context.plan(report, store.as_ref())?;
    report.take_warnings().iter().for_each(|warning| job.warn(warning));
    let is_new = store.is_none();
    let mut store = store.map_or_else(open_store, Ok)?;
    if job.dry_run { dry::check(context, &plan) } else { privacy::protect_store(context, &store, &plan, is_new) }?;
    // Nobody reads the history of a dry run's store, and on Windows the sign would keep its folder from being removed.
    let _sign = (!job.dry_run).then(|| RunningSign::show(store.directory()));

    let started = match recover::recover(context, report, &mut store, &mut plan, renamed)? {
        Recovered::Finished(run) => return Ok((run.summary(run.rows_read), Unreported::find(file, &store)?)),
        Recovered::Resumed(mut run) => {
            history::begin(context, &mut store, &plan, &mut run.0)?;
            Ok(*run)
        }
        Recovered::Idle if context.new_files.is_provisional || variables::have_moved_on(context)? => {
            drop((store, plan));
            return run(job);
        }
        Recovered::Idle => start(context, &mut store, &mut plan)?,
    };
    let (bookmark, stages) = match started {
        Ok(started) => started,
        Err(skip) => return Ok((skipped(context, skip), Unreported::find(file, &store)?)),
    };
    let mut run = Run { context, store, plan, bookmark, stages };
    let summary = run.complete().map_err(|error| run.give_up(error));
    let summary = summary.map_err(|error| history::add_failed(&run.store, &run.bookmark, error))?;
    Ok((summary, Unreported::find(file, &run.store)?))
}

/// Builds the caches of a new run, records the run in the store, and creates its stages. The inner error says why
/// there is nothing to do.
fn start(context: Context<'_>, store: &mut Store, plan: &mut JobPlan) -> Result<Result<(Bookmark, Stages), Skip>> {
    paths::remove_leftovers(store);
    match guard::check_before_reading(context, store, plan)? {
        Verdict::Load => {}
        Verdict::Skip(skip) => return Ok(Err(skip)),
        Verdict::Refuse(error) => return Err(error),
    }
    let mut bookmark = Bookmark::new(context.file, context.recached(), guard::applies(context));
    bookmark.file_names = context.new_files.names();
    history::begin(context, store, plan, &mut bookmark)?;
    let stages = set_up(context, store, plan, &mut bookmark);
    Ok(stages.map_err(|error| history::add_failed(store, &bookmark, error))?.map(|stages| (bookmark, stages)))
}

/// The part of [`start`] in which the run has a number, so that a failure is in the history.
fn set_up(
    context: Context<'_>,
    store: &mut Store,
    plan: &mut JobPlan,
    bookmark: &mut Bookmark,
) -> Result<Result<Stages, Skip>> {
    match plan.check_requirements() {
        // A row is often explained when the other job has gone on to a later day.
        Err(unmet) if context.job.trace.is_some() => context.job.warn(unmet.message()),
        checked => checked?,
    }
    bookmark.lookups = caches::prepare(context, store, plan, bookmark.started())?;
    variables::begin(context, store)?;
    output::name_stages(context, store, plan, bookmark)?;
    guard::decide_on_scopes(context, store, plan, bookmark)?;
    if plan.input.files.is_none() {
        input_copy::make(context, store, plan, bookmark)?;
        let ending = match guard::check_after_reading(context, store, plan, bookmark)? {
            Verdict::Load => None,
            Verdict::Skip(skip) => Some(Ok(Err(skip))),
            Verdict::Refuse(error) => Some(Err(error)),
        };
        if let Some(ending) = ending {
            paths::remove_leftovers(store);
            store.abandon()?;
            return ending;
        }
    }
    // The flush comes first, so that no file is made outside the store that the store does not know of.
    store.flush(&bookmark.encode()?)?;
    Stages::open(context, store, plan, bookmark)?.map(Ok).map_err(Error::storage)
}

impl Run<'_> {
    /// Loads the rest of the input, and finishes the run unless it turns out to have read what was loaded before.
    fn complete(&mut self) -> Result<Summary> {
        let (context, resumed_at_row) = (self.context, self.bookmark.rows_read);
        self.load()?;
        if context.job.trace.is_some() {
            return Ok(self.dry_summary());
        } else if self.is_cut_short() {
            // The guard knows whole inputs only.
            self.check_misses()?;
            return self.finish_and_sum_up(&[], resumed_at_row);
        }
        let files_read = guard::files_read(context, &self.plan, &self.bookmark)?;
        self.bookmark.inputs = files_read.iter().map(|read| read.hash).collect();
        if self.bookmark.stateful && context.file.input.place.is_standard_input() {
            self.bookmark.stream_hash = self.bookmark.position.finished.first().map(|&(hash, _)| hash);
        }
        let outcome = match guard::check_after_reading(context, &self.store, &self.plan, &self.bookmark)? {
            // A resume would keep the misses that it has counted, so a run with too many is dropped.
            Verdict::Load if let Err(error) = self.check_misses() => Err(error),
            Verdict::Load => return self.finish_and_sum_up(&files_read, resumed_at_row),
            // The rows on standard output cannot be taken back, so the exit code must say that they do not count.
            Verdict::Skip(_) if context.file.outputs.iter().any(file::Output::is_standard) => Err(guard::refusal(
                "the latest run already loaded this input, so the rows on standard output do not count; discard them",
            )),
            Verdict::Skip(skip) => Ok(skipped(context, skip)),
            Verdict::Refuse(error) => Err(error),
        };
        output::abort(&self.store, &self.bookmark);
        self.store.abandon()?;
        remote::forget_inserts(context, &self.plan, &self.bookmark.id);
        outcome
    }

    fn finish_and_sum_up(&mut self, files_read: &[Fingerprint], resumed_at_row: u64) -> Result<Summary> {
        self.finish(files_read, resumed_at_row)?;
        self.warn_of_results();
        Ok(if self.context.job.dry_run { self.dry_summary() } else { self.bookmark.summary(resumed_at_row) })
    }

    /// Removes what a failed run has staged, unless a resume may need it. Returns the error to report.
    fn give_up(&mut self, error: Error) -> Error {
        // A checkpoint that failed may be on disk all the same, and then needs its outputs.
        let is_needed = self.stages.may_be_needed || self.plan.lookups.iter().any(|lookup| lookup.plan.synchronizes());
        if self.context.job.is_temporary || !is_needed && self.bookmark.phase == Phase::Loading {
            output::abort(&self.store, &self.bookmark);
        }
        if error.is_closed_pipe() && (self.bookmark.stateful || self.plan.outputs.len() > 1) {
            return Error::storage("standard output was closed before the run finished, so the run changed nothing");
        }
        error
    }

    fn warn_of_results(&self) {
        let Context { job, file, .. } = self.context;
        for (LookupPlan { plan, .. }, state) in self.plan.lookups.iter().zip(&self.bookmark.lookups) {
            let outcome = match plan.on_multiple {
                OnMultiple::Unset => "got the first; set `on_multiple` to choose which",
                OnMultiple::Error => "got the defaults",
                _ => continue,
            };
            if state.counts.multiple > 0 {
                job.warn(&format!(
                    "{} had multiple matches in lookup `{}`, and {outcome}",
                    rows(state.counts.multiple),
                    plan.name()
                ));
            }
        }
        if self.bookmark.rejects.rows > 0 && !job.dry_run {
            job.warn(&format!(
                "{} lists the {} that the run rejected; {} loads what you have fixed",
                file.rejects.display(),
                rows(self.bookmark.rejects.rows),
                job.caller.retry_rejects()
            ));
        }
    }
}

fn skipped(Context { job, file, .. }: Context<'_>, skip: Skip) -> Summary {
    for name in &job.recache {
        job.warn(&format!(
            "a skipped run rebuilds nothing: give {} again with the next input",
            job.caller.recache(name)
        ));
    }
    let lookup = |lookup: &file::Lookup| LookupSummary {
        name: lookup.written.name.value.clone(),
        built: false,
        counts: Counts::default(),
    };
    Summary {
        status: Status::Skipped,
        skip: Some(skip),
        run: None,
        rows_read: 0,
        rows_skipped: 0,
        rows_rejected: 0,
        resumed_at_row: 0,
        lookups: file.lookups.iter().map(lookup).collect(),
        outputs: file.outputs.iter().map(|output| OutputSummary { name: output.name.clone(), rows: 0 }).collect(),
        first_rows: Vec::new(),
    }
}
