//! `lkp run` and `lkp check`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clap::Args;
use serde_json::{Value, json};

use super::log::{Log, LogFormat, error_fields, joined};
use super::{pair, parameter_file, print, warn, with_memory};
use crate::caller::Caller;
use crate::error::{Error, ErrorKind, Result};
use crate::job::{Job, Summary, Unreported, in_order};

/// The options that every command has which plans a run.
#[derive(Args)]
pub(super) struct JobOptions {
    /// A value for the job's $$NAME
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = pair)]
    parameters: Vec<(String, String)>,
    /// A PowerCenter parameter file, whose [Global] section gives values to the job's parameters
    #[arg(long, value_name = "FILE")]
    param_file: Option<PathBuf>,
    /// A section of that file to read too, such as FOLDER.WF:workflow.ST:session
    #[arg(long, value_name = "NAME", requires = "param_file")]
    param_section: Option<String>,
    /// A file or glob to read in place of the job's input
    #[arg(long, value_name = "PATH")]
    input: Option<PathBuf>,
    /// Rebuild this lookup's cache from its source
    #[arg(long, value_name = "NAME")]
    recache: Vec<String>,
    /// Load an input again even if it was already loaded, and let --recache empty a cache that has no source
    #[arg(long)]
    force: bool,
}

impl JobOptions {
    pub fn job(&self, path: &Path) -> Result<Job> {
        let offered = self.param_file.as_ref().map(|file| parameter_file::read(file, self.param_section.as_deref()));
        let job = Job::new(path).caller(Caller::Command).force(self.force);
        let job = job.offer_parameters(offered.transpose()?.unwrap_or_default());
        let job = self.parameters.iter().fold(job, |job, (name, value)| job.param(name, value));
        Ok(self.input.iter().fold(self.recache.iter().fold(job, Job::recache), Job::input))
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  lkp check job.toml --param day=2024-01-31")]
pub(super) struct Check {
    /// The job file
    job: PathBuf,
    #[command(flatten)]
    options: JobOptions,
}

impl Check {
    pub fn execute(self) -> Result<()> {
        print(self.options.job(&self.job)?.on_warning(warn).check()?)
    }
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  lkp run job.toml                      after a crash, the same command resumes
  lkp run job.toml --input tuesday.csv --param day=2024-01-30 --json
  lkp run job.toml --dry-run --limit 100
  lkp run job.toml --retry-rejects
  lkp run facts.toml customers.toml --param day=2024-01-30")]
pub(super) struct Run {
    /// The job files. Each job runs after the jobs whose caches it reads, and the first failure ends the command
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<PathBuf>,
    #[command(flatten)]
    options: JobOptions,
    /// The memory budget, such as 512MiB, in place of the job's
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// The maximum number of threads that work on rows, in place of the job's [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Drop an unfinished run, and put every cache back as it was before it
    #[arg(long)]
    restart: bool,
    /// Load the rows of the latest rejects file, or of this one, in place of the input
    #[arg(long, value_name = "FILE", conflicts_with = "input")]
    retry_rejects: Option<Option<PathBuf>>,
    /// Do the load and print each output's first rows, but change no store, file or database
    #[arg(long)]
    dry_run: bool,
    /// End the dry run after this many rows
    #[arg(long, value_name = "N", requires = "dry_run")]
    limit: Option<u64>,
    /// Print the summary, or the failure, as JSON on standard output
    #[arg(long)]
    json: bool,
    /// How to write progress, warnings and errors on standard error
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    pub log_format: LogFormat,
    /// For the benchmarks: print the seconds of each serial activity
    #[arg(long, hide = true)]
    time_serial_work: bool,
}

impl Run {
    pub fn execute(self) -> Result<()> {
        if !self.time_serial_work {
            return self.run_jobs();
        }
        let (outcome, times) = crate::disk::serial::measure(|| self.run_jobs());
        let fields = times.map(|(activity, seconds)| (format!("{activity:?}").to_lowercase(), seconds.into()));
        outcome.and_then(|()| print_json(None, Value::Object(fields.into_iter().collect())))
    }

    fn run_jobs(&self) -> Result<()> {
        let jobs = self.jobs().map_err(|error| self.report_failure(None, error))?;
        // If a later job fails, the whole command is repeated, and the earlier jobs must take that for a retry.
        let mut finished: Vec<Unreported> = Vec::new();
        for (path, job) in jobs {
            let log = Log::new(self.log_format, &path);
            let among_several = (self.jobs.len() > 1).then_some(&*path);
            among_several.inspect(|_| log.heading());
            let is_last = finished.len() + 1 == self.jobs.len();
            // A closed pipe ends a command with the code 0, which would be wrong while a job has yet to run.
            let outcome = match run_with(&log, job) {
                Ok((summary, unreported)) => {
                    finished.push(unreported);
                    let report = self.report(among_several, &summary);
                    report.or_else(|error| if error.is_closed_pipe() { Ok(()) } else { Err(error) })
                }
                Err(error) if error.is_closed_pipe() && !is_last => Err(Error::storage(format!(
                    "standard output was closed before {} finished, so the jobs after it did not run",
                    path.display()
                ))),
                Err(error) => Err(error),
            };
            let outcome = if is_last { Unreported::all_after(&finished, outcome) } else { outcome };
            outcome.map_err(|error| self.report_failure(among_several, error))?;
        }
        Ok(())
    }

    /// The jobs in the order in which they run.
    fn jobs(&self) -> Result<Vec<(PathBuf, Job)>> {
        let job = self.options.job(&self.jobs[0])?.restart(self.restart).dry_run(self.dry_run);
        let job = job.stdout_taken(self.json && !self.dry_run).interrupt(catch_signals()?);
        let job = with_memory(job, self.memory.as_deref())?;
        let job = self.limit.into_iter().fold(self.threads.into_iter().fold(job, Job::threads), Job::limit);
        let job = self.retry_rejects.iter().fold(job, |job, file| job.retry_rejects(file.as_deref()));
        match &self.jobs[..] {
            [only] => Ok(vec![(only.clone(), job)]),
            _ if self.options.input.is_some() => Err(Error::job("--input is for a single job")
                .with_hint("make the path a parameter of the jobs that read it, and give that with --param")),
            _ if self.retry_rejects.is_some() => Err(Error::job("--retry-rejects is for a single job")),
            several => in_order(&job, several),
        }
    }

    fn report(&self, job: Option<&Path>, summary: &Summary) -> Result<()> {
        if self.json {
            return print_json(job, summary.to_value());
        }
        let mut first_rows = summary.first_rows.iter();
        first_rows
            .try_for_each(|rows| print(format_args!("==> {} <==\n{}", rows.name, rows.text.trim_end_matches('\n'))))
    }

    fn report_failure(&self, job: Option<&Path>, error: Error) -> Error {
        let error = error.for_caller(Caller::Command);
        if self.json {
            // The error goes to standard error too, so it is not lost if this fails.
            let _ = print_json(job, json!({ "status": "failed", "error": error_fields(&error) }));
        }
        error
    }
}

/// Prints an object, which names its job if there are several.
fn print_json(job: Option<&Path>, object: Value) -> Result<()> {
    print(joined(job.map_or(json!({}), |path| json!({ "job": path.to_string_lossy() })), object))
}

/// Runs a job with a progress bar, warnings and a summary on standard error.
pub(super) fn watch(job: Job) -> Result<()> {
    let (_, unreported) = run_with(&Log::new(LogFormat::Text, Path::new("")), job.interrupt(catch_signals()?))?;
    unreported.after(Ok(()))
}

fn run_with(log: &Log, job: Job) -> Result<(Summary, Unreported)> {
    let outcome = log.listen_to(job).run_unreported();
    log.clear_bar();
    outcome.inspect(|(summary, _)| log.summary(summary))
}

/// Returns a flag that Ctrl-C and the like set. A second interrupt does not wait for the checkpoint.
pub(super) fn catch_signals() -> Result<Arc<AtomicBool>> {
    let interrupt = Arc::new(AtomicBool::new(false));
    crate::platform::catch_interrupts(&interrupt, ErrorKind::Interrupted.exit_code())
        .map_err(|cause| Error::storage(format!("cannot catch signals: {cause}")))?;
    Ok(interrupt)
}
