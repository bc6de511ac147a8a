//! The `lkp` command, which the binary and the Python package both offer.

mod dimension;
mod explain;
mod history;
mod import;
mod info;
mod init;
mod join;
mod log;
mod maintain;
mod parameter_file;
mod rows;
mod run;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use clap::{CommandFactory, Parser};
use log::LogFormat;

use crate::caller::Caller;
use crate::error::{Error, ErrorKind, Result};
use crate::job::{Job, parse_size};
use crate::table::{Compression, Format, format_of, write_to_stdout};

const EXAMPLES: &str = "\
Examples:
  lkp join orders.csv customers.csv --on 'id = customer_id'
  lkp init orders.csv customers.csv > job.toml
  lkp run job.toml

Exit codes: 0 done, 1 the data failed the run, 2 the command or job is wrong,
3 the store or an I/O call failed, 130 interrupted.";

/// A persistent, crash-safe lookup cache for data loads
#[derive(Parser)]
#[command(name = "lkp", bin_name = "lkp", version, after_help = EXAMPLES)]
enum Command {
    /// Run one or more jobs, or resume them
    Run(run::Run),
    /// Find every error in a job, or say how each lookup will be answered
    Check(run::Check),
    /// Show what each lookup does with one row of the input, and why it misses
    Explain(explain::Explain),
    /// List a job's runs
    History(history::History),
    /// Undo a job's latest finished run
    Undo(history::Undo),
    /// Look one file up in another, with no job file
    Join(join::Join),
    /// Print a job file for two tables, with types proposed from a sample
    Init(init::Init),
    /// Show a store's caches, and the progress of an unfinished run
    Info(info::Info),
    /// Print the cached rows that have a key
    Get(rows::Get),
    /// Print a cache in key order
    Scan(rows::Scan),
    /// Print the rows in which a dynamic cache and its table differ
    Diff(dimension::Diff),
    /// Convert a dynamic cache to the columns, types, key and history that its lookup now has
    Alter(dimension::Alter),
    /// Check every byte of a store
    Verify(maintain::Verify),
    /// Merge a store's files, and free the space of old rows
    Compact(maintain::Compact),
    /// Write job files for the lookups or the whole mappings of PowerCenter exports
    Import(import::Import),
    /// Print the JSON Schema of a job file, with which an editor completes and checks jobs
    #[command(after_help = "Example:\n  lkp schema > lkp.schema.json")]
    Schema,
    /// Print a script that completes lkp's commands in a shell
    #[command(after_help = "Example:\n  source <(lkp completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command, whose name is the first argument, and returns its exit code.
///
/// `run`, `explain` and `join` take over SIGINT and SIGTERM for the rest of the process.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { ErrorKind::Job.exit_code() } else { 0 };
        }
    };
    let log_format = if let Command::Run(run) = &command { run.log_format } else { LogFormat::Text };
    let no_thread = |cause| Err(Error::storage(format!("cannot start a thread: {cause}")));
    match crate::platform::with_full_stack(|| command.execute()).unwrap_or_else(no_thread) {
        Ok(()) => 0,
        // The reader has all that it wants, as in `lkp scan … | head`.
        Err(error) if error.is_closed_pipe() => 0,
        Err(error) => {
            let error = error.for_caller(Caller::Command);
            log_format.error(&error);
            error.kind().exit_code()
        }
    }
}

impl Command {
    fn execute(self) -> Result<()> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Check(command) => command.execute(),
            Self::Explain(command) => command.execute(),
            Self::History(command) => command.execute(),
            Self::Undo(command) => command.execute(),
            Self::Join(command) => command.execute(),
            Self::Init(command) => command.execute(),
            Self::Info(command) => command.execute(),
            Self::Get(command) => command.execute(),
            Self::Scan(command) => command.execute(),
            Self::Diff(command) => command.execute(),
            Self::Alter(command) => command.execute(),
            Self::Verify(command) => command.execute(),
            Self::Compact(command) => command.execute(),
            Self::Import(command) => command.execute(),
            Self::Schema => print(format_args!("{:#}", crate::job::json_schema())),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "lkp", &mut script);
                write_to_stdout(&script)
            }
        }
    }
}

/// A line on standard output.
fn print(text: impl std::fmt::Display) -> Result<()> {
    write_to_stdout(format!("{text}\n").as_bytes())
}

/// A line on standard error, whose failure there is nowhere to report.
fn tell(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

fn warn(warning: &str) {
    tell(format_args!("warning: {warning}"));
}

/// The job with the value of `--memory`, if the command has one.
fn with_memory(job: Job, size: Option<&str>) -> Result<Job> {
    Ok(size.map(parse_size).transpose()?.into_iter().fold(job, Job::memory))
}

/// The format of a file that an argument names.
fn format_named(path: &Path) -> Result<(Format, Compression)> {
    format_of(path).ok_or_else(|| {
        // It may be the URL of a database.
        let name = crate::config::without_passwords(&path.to_string_lossy());
        Error::job(format!("the name `{name}` does not tell the file's format"))
            .with_hint("end it in .csv, .tsv, .txt, .json, .jsonl, .xlsx or .parquet")
    })
}

/// Reads `NAME=VALUE`.
fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.to_owned())).ok_or("write NAME=VALUE")
}
