//! What a run tells its caller.

use std::fmt;

use serde_json::{Map, Value, json};

use crate::lookup::Counts;

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// The input was loaded.
    Finished,
    /// It was a repeat of the job's latest run, or found no new file, and changed nothing.
    Skipped,
    /// It was a [dry run](super::Job::dry_run), and changed nothing.
    DryRun,
    /// It failed or was killed. Only a [history](super::Job::history) has this status, and the two below.
    Failed,
    /// It finished, and was taken back.
    Undone,
    /// It is under way.
    Running,
}

impl Status {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::Skipped => "skipped",
            Self::DryRun => "dry_run",
            Self::Failed => "failed",
            Self::Undone => "undone",
            Self::Running => "running",
        }
    }
}

/// Why a run was skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Skip {
    /// The job's latest run has loaded the same files.
    Repeat,
    /// The job's latest run has finished, but its command has not reported success.
    Unreported,
    NoNewFile,
    NoFile,
}

/// What a run did. Counts cover the whole run, resumed or not. It prints as the summary of `lkp run`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// How it ended.
    pub status: Status,
    /// Its number among the job's runs, from 1. A skipped run and a dry run have none.
    pub run: Option<u64>,
    /// The rows of the input, skipped and rejected ones included.
    pub rows_read: u64,
    /// Blank lines, and rows that the input's filter left out.
    pub rows_skipped: u64,
    /// Rows that went to the rejects file.
    pub rows_rejected: u64,
    /// The rows that earlier attempts had done already.
    pub resumed_at_row: u64,
    /// In the order of the job.
    pub lookups: Vec<LookupSummary>,
    /// In the order of the job.
    pub outputs: Vec<OutputSummary>,
    /// In a dry run, the start of each output, and of the rejects file if it would have rows. It is otherwise empty.
    pub first_rows: Vec<FirstRows>,
    pub(crate) skip: Option<Skip>,
}

/// The start of what a dry run would have written to one place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FirstRows {
    /// The path as the job has it, or the table.
    pub name: String,
    /// The header and up to ten rows. Those for Parquet or a database are shown as CSV.
    pub text: String,
}

/// What one lookup did in a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LookupSummary {
    /// Its name in the job.
    pub name: String,
    /// Whether the run built its cache.
    pub built: bool,
    /// What became of the rows.
    pub counts: Counts,
}

/// What one output got in a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutputSummary {
    /// Its path as the job has it, or its table.
    pub name: String,
    /// How many rows.
    pub rows: u64,
}

impl Summary {
    /// The object that `lkp run --json` prints.
    pub fn to_json(&self) -> String {
        self.to_value().to_string()
    }

    pub(crate) fn to_value(&self) -> Value {
        let lookup = |LookupSummary { name, built, counts }: &LookupSummary| {
            let Counts { matched, missed, multiple, inserted, updated, deleted } = counts;
            let fields = json!({
                "built": built, "matched": matched, "missed": missed, "multiple": multiple,
                "inserted": inserted, "updated": updated, "deleted": deleted,
            });
            (name.clone(), fields)
        };
        // Several outputs may go to one table.
        let rows_of = |name: &str| {
            self.outputs.iter().filter(|output| output.name == name).map(|output| output.rows).sum::<u64>()
        };
        let outputs: Map<_, Value> =
            self.outputs.iter().map(|output| (output.name.clone(), rows_of(&output.name).into())).collect();
        let mut summary = json!({
            "status": self.status.name(),
            "run": self.run,
            "rows_read": self.rows_read,
            "rows_skipped": self.rows_skipped,
            "rows_rejected": self.rows_rejected,
            "resumed_at_row": self.resumed_at_row,
            "lookups": self.lookups.iter().map(lookup).collect::<Map<_, _>>(),
            "outputs": outputs,
        });
        if self.status == Status::DryRun {
            let text_of = |name: &str| -> String {
                self.first_rows.iter().filter(|rows| rows.name == name).map(|rows| rows.text.as_str()).collect()
            };
            summary["first_rows"] = self.first_rows.iter().map(|rows| (&rows.name, text_of(&rows.name))).collect();
        }
        summary
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(skip) = self.skip {
            let reason = match skip {
                Skip::Repeat => "the latest run already loaded this input",
                Skip::Unreported => "the latest run already loaded its input, and this repeats an unfinished command",
                Skip::NoNewFile => "every file that matches is loaded already",
                Skip::NoFile => "no file matches the input",
            };
            return write!(f, "skipped: {reason}, so nothing changed");
        }
        let unless_zero = |f: &mut fmt::Formatter<'_>, counts: &[(u64, &str)]| {
            counts
                .iter()
                .filter(|(count, _)| *count > 0)
                .try_for_each(|(count, what)| write!(f, ", {} {what}", grouped(*count)))
        };
        write!(f, "{}: {} read", self.status.name().replace('_', " "), rows(self.rows_read))?;
        unless_zero(
            f,
            &[
                (self.rows_skipped, "skipped"),
                (self.rows_rejected, "rejected"),
                (self.resumed_at_row, "of them before the resume"),
            ],
        )?;
        for LookupSummary { name, built, counts } in &self.lookups {
            write!(f, "\n  lookup {name}: {} matched, {} missed", grouped(counts.matched), grouped(counts.missed))?;
            let changes = [(counts.inserted, "inserted"), (counts.updated, "updated"), (counts.deleted, "deleted")];
            unless_zero(f, &[(counts.multiple, "with several matches")]).and(unless_zero(f, &changes))?;
            f.write_str(if *built { " (cache built)" } else { "" })?;
        }
        self.outputs.iter().try_for_each(|output| write!(f, "\n  output {}: {}", output.name, rows(output.rows)))
    }
}

/// A count with its thousands apart.
pub(crate) fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

pub(crate) fn rows(count: u64) -> String {
    format!("{} {}", grouped(count), if count == 1 { "row" } else { "rows" })
}

/// What a run is busy with.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Building the cache of the lookup with this name.
    Building(String),
    /// Reading ahead in the input, to answer it from caches that do not fit in memory.
    Gathering,
    /// Passing the input through the lookups.
    Loading,
    /// Writing caches, applying database outputs and publishing.
    Finishing,
}

/// How far a run has got.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is busy with.
    pub stage: Stage,
    /// The rows of that stage so far.
    pub rows: u64,
    /// The share of the stage that is done, from 0 to 1, where that is known.
    pub fraction: Option<f64>,
    /// Whether rows go to a terminal, where a progress bar would tear them.
    pub(crate) writes_to_terminal: bool,
}
