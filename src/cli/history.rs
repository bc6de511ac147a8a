//! `lkp history` and `lkp undo`.

use std::path::PathBuf;

use clap::Args;

use super::log::error_fields;
use super::{pair, print, tell, warn, with_memory};
use crate::Caller;
use crate::error::{Error, Result};
use crate::job::{Job, PastRun};

/// The arguments that find a job's store.
#[derive(Args)]
struct Stored {
    /// The job file
    job: PathBuf,
    /// A value for the job's $$NAME; needed only if the store's path or a database's URL uses it
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = pair)]
    parameters: Vec<(String, String)>,
}

impl Stored {
    fn job(&self) -> Job {
        let job = Job::new(&self.job).caller(Caller::Command);
        self.parameters.iter().fold(job, |job, (name, value)| job.param(name, value))
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  lkp history job.toml")]
pub(super) struct History {
    #[command(flatten)]
    stored: Stored,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl History {
    pub fn execute(self) -> Result<()> {
        let runs = self.stored.job().history()?;
        if self.json {
            return print(format_args!("[{}]", Vec::from_iter(runs.iter().map(PastRun::to_json)).join(",")));
        }
        if runs.is_empty() {
            tell(format_args!("no run of {} is on record", self.stored.job.display()));
        }
        runs.iter().try_for_each(print)
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  lkp undo job.toml")]
pub(super) struct Undo {
    #[command(flatten)]
    stored: Stored,
    /// Accepted only so that the error can say what to do
    #[arg(hide = true, value_name = "JOB")]
    more_jobs: Vec<PathBuf>,
    /// Undo the run even if a table cannot be put back exactly as it was
    #[arg(long)]
    force: bool,
    /// Drop an unfinished run first
    #[arg(long)]
    restart: bool,
    /// The memory budget, such as 512MiB, in place of the job's
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// Print the summary, or the failure, as JSON on standard output
    #[arg(long)]
    json: bool,
}

impl Undo {
    pub fn execute(self) -> Result<()> {
        let undone = self.undo();
        if let (Err(error), true) = (&undone, self.json) {
            // The error goes to standard error too, so it is not lost if this fails.
            let _ = print(serde_json::json!({ "status": "failed", "error": error_fields(error) }));
        }
        undone
    }

    fn undo(&self) -> Result<()> {
        if !self.more_jobs.is_empty() {
            return Err(Error::job("`lkp undo` takes one job at a time")
                .with_hint("undo each job with its own command, and start with the job that ran last"));
        }
        let job = self.stored.job().force(self.force).restart(self.restart).on_warning(warn);
        let undone = with_memory(job, self.memory.as_deref())?.undo_and_report(|summary| {
            tell(summary);
            if self.json { print(summary.to_json()) } else { Ok(()) }
        });
        undone.map(drop)
    }
}
