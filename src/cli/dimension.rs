//! `lkp diff` and `lkp alter`.

use std::path::PathBuf;

use clap::Args;

use super::{pair, print, warn, with_memory};
use crate::error::{Error, Result};
use crate::job::{Job, rows};
use crate::lookup::AlterOptions;
use crate::table::{Encoding, Format, TextOptions, write_to_stdout};

/// A dynamic lookup of a job.
#[derive(Args)]
struct Subject {
    /// The job file
    job: PathBuf,
    /// The dynamic lookup's name
    lookup: String,
    /// A value for the job's $$NAME
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = pair)]
    parameters: Vec<(String, String)>,
    /// The memory budget, such as 512MiB, in place of the job's
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
}

impl Subject {
    fn job(&self) -> Result<Job> {
        let job = Job::new(&self.job).caller(crate::Caller::Command).on_warning(warn);
        let job = self.parameters.iter().fold(job, |job, (name, value)| job.param(name, value));
        with_memory(job, self.memory.as_deref())
    }
}

#[derive(Args)]
#[command(after_help = "\
A parameter that has no value takes the one that it had in the job's latest finished run.

Example:
  lkp diff job.toml customer > differences.csv")]
pub(super) struct Diff {
    #[command(flatten)]
    subject: Subject,
}

impl Diff {
    pub fn execute(self) -> Result<()> {
        let (mut diff, mut differences) = (self.subject.job()?.diff(&self.subject.lookup)?, 0);
        let encoding = Encoding::new(Format::Csv, &diff.columns(), &TextOptions::default())?;
        match super::rows::encode(&encoding, |each| diff.for_each(&mut differences, each), write_to_stdout) {
            Err(error) if !error.is_closed_pipe() => Err(error),
            _ if differences == 0 => Ok(()),
            // A reader that has seen enough, as `head` has, still gets the exit code.
            printed => {
                let count = format!("{}{}", if printed.is_err() { "at least " } else { "" }, rows(differences));
                Err(Error::data(format!("cache `{}` and {} differ in {count}", self.subject.lookup, diff.table_name)))
            }
        }
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  lkp alter job.toml customer --rename zip=postcode")]
pub(super) struct Alter {
    #[command(flatten)]
    subject: Subject,
    /// Give the values of the cache's column OLD to the lookup's column NEW
    #[arg(long = "rename", value_name = "OLD=NEW", value_parser = pair)]
    renames: Vec<(String, String)>,
    /// Drop the columns that the lookup no longer has
    #[arg(long)]
    force: bool,
    /// A file or glob whose header is read in place of the job's input
    #[arg(long, value_name = "PATH")]
    input: Option<PathBuf>,
}

impl Alter {
    pub fn execute(self) -> Result<()> {
        let (job, name) = (self.input.into_iter().fold(self.subject.job()?, Job::input), &self.subject.lookup);
        let options = AlterOptions::default().force(self.force);
        let options = self.renames.iter().fold(options, |options, (old, new)| options.rename(old, new.trim()));
        match job.alter(name, &options)? {
            true => print(format_args!("converted cache `{name}`")),
            false => print(format_args!("cache `{name}` fits its lookup already, so nothing changed")),
        }
    }
}
