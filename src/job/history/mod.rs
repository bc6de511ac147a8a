//! What a store remembers of each job's runs.

pub(super) mod failures;
mod record;

use std::fmt;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

pub(super) use record::{CACHE, Given, MOST_RUNS, Outcome, Record};
use serde_json::{Map, json};

use super::file::Home;
use super::run::Bookmark;
use super::summary::{grouped, rows};
use super::{Job, Status, Summary};
use crate::error::Result;
use crate::platform::open_directory_lock;
use crate::store::Snapshot;
use crate::value::{Timestamp, Value};

/// One run in a job's history. It prints as a line of `lkp history`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PastRun {
    /// Its number, its status and its counts.
    pub summary: Summary,
    /// When it started, in UTC.
    pub started: Timestamp,
    /// The time from its start to its end, including any wait for a resume. It is unknown for a run that was killed.
    pub duration: Option<Duration>,
    /// The first 100 input files, or the input's table.
    pub inputs: Vec<String>,
    /// How many more files it read.
    pub more_inputs: u64,
    /// Each parameter with its value, unless that may be a password.
    pub parameters: Vec<(String, Option<String>)>,
    /// Why it failed, if it lived to say so.
    pub error: Option<String>,
}

impl PastRun {
    /// An element of the array that `lkp history --json` prints.
    pub fn to_json(&self) -> String {
        let mut object = self.summary.to_value();
        let parameters: Map<_, _> = self.parameters.iter().map(|(name, value)| (name.clone(), json!(value))).collect();
        object["started"] = json!(self.start_text());
        object["seconds"] = json!(self.duration.map(|duration| duration.as_millis() as f64 / 1000.0));
        object["inputs"] = json!(self.inputs);
        object["more_inputs"] = json!(self.more_inputs);
        object["params"] = parameters.into();
        object["error"] = json!(self.error);
        object.to_string()
    }

    fn start_text(&self) -> String {
        format!("{:.19}", Value::Timestamp(self.started))
    }
}

impl fmt::Display for PastRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_NAMED: usize = 3;
        let Summary { run, status, rows_read, rows_rejected, lookups, .. } = &self.summary;
        write!(f, "{:<4} {:<8}  {} UTC", run.unwrap_or(0), status.name(), self.start_text())?;
        self.duration.iter().try_for_each(|duration| write!(f, "  in {:.1} s", duration.as_secs_f64()))?;
        write!(f, "  {}", self.inputs[..self.inputs.len().min(MOST_NAMED)].join(", "))?;
        match self.inputs.len().saturating_sub(MOST_NAMED) as u64 + self.more_inputs {
            0 => {}
            more => write!(f, " and {} more", grouped(more))?,
        }
        for (name, value) in &self.parameters {
            write!(f, "  {name}={}", value.as_deref().unwrap_or("***"))?;
        }
        write!(f, "  {} read", rows(*rows_read))?;
        let total = |count: fn(&crate::lookup::Counts) -> u64| lookups.iter().map(|it| count(&it.counts)).sum::<u64>();
        let counts = [
            (*rows_rejected, "rejected"),
            (total(|counts| counts.inserted), "inserted"),
            (total(|counts| counts.updated), "updated"),
            (total(|counts| counts.deleted), "deleted"),
        ];
        for (count, what) in counts.into_iter().filter(|(count, _)| *count > 0) {
            write!(f, ", {} {what}", grouped(count))?;
        }
        self.error.iter().try_for_each(|error| write!(f, "\n     {error}"))
    }
}

pub(super) fn list(job: &Job) -> Result<Vec<PastRun>> {
    let Home { name, store, .. } = Home::read(job)?;
    let Some(snapshot) = Snapshot::open_if_present(&job.disk, &store)? else { return Ok(Vec::new()) };
    let mut records = Record::published(&snapshot, Some(&name))?;
    let published = records.last().map_or(0, |record| record.run);
    records.extend(failures::after(&job.disk, &store, &name, published)?);

    let unfinished = Bookmark::decode(&snapshot.latest_bookmark()?).ok().flatten();
    let unfinished = unfinished.filter(|run| run.job == name && run.number > published);
    let is_running = unfinished.is_some() && RunningSign::is_shown(&store);
    if let Some(run) = unfinished.filter(|run| is_running || records.iter().all(|record| record.id != run.id)) {
        records.retain(|record| record.run < run.number);
        records.push(run.record(Outcome::Stopped, 0));
    }
    let mut runs = Vec::from_iter(records.into_iter().map(Record::into_past_run));
    if let Some(latest) = runs.last_mut().filter(|_| is_running) {
        latest.summary.status = Status::Running;
    }
    Ok(runs)
}

/// A shared lock on the store's directory, by which a history tells a run that is under way from one that was killed.
/// The writer's own lock cannot serve, because a writer that starts while it is being tested would be refused.
pub(super) struct RunningSign {
    _directory: Option<File>,
}

impl RunningSign {
    pub fn show(store: &Path) -> Self {
        Self { _directory: open_directory_lock(store, true).ok().filter(|directory| directory.lock_shared().is_ok()) }
    }

    fn is_shown(store: &Path) -> bool {
        open_directory_lock(store, false)
            .is_ok_and(|directory| matches!(directory.try_lock(), Err(TryLockError::WouldBlock)))
    }
}
