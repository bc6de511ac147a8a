//! `require`: the parameters that another job's latest run must have had before its cache may be read.

use crate::error::{Error, Result};
use crate::job::file::{JobFile, Table};
use crate::job::history::{Outcome, Record};
use crate::store::Snapshot;
use crate::value::same_name;

/// The hint for a dry run that needs another job's cache. That job may have had its dry run in the same command.
pub(super) const AFTER_A_DRY_RUN: &str =
    "a dry run keeps no cache for the next job, so the job that writes this cache needs a real run first";

/// The error with which a new run must fail, if the cache is not that of a run with the required parameters.
pub(super) fn unmet(file: &JobFile, source: &Table, snapshot: &Snapshot, cache: &str) -> Result<Option<Error>> {
    if source.require.is_empty() {
        return Ok(None);
    }
    // Jobs may share a store, and only one that has a cache of this name can have written it.
    let has_written = |run: &Record| {
        run.lookups.iter().any(|(lookup, ..)| same_name(lookup, cache) && !run.read_elsewhere.contains(lookup))
    };
    let is_own = |run: &Record| run.job == file.name && source.place.is_in_store(&file.store);
    let mut runs = Record::published(snapshot, None)?;
    // A retry has the parameters of an earlier run, and says nothing about how recent the cache is.
    runs.retain(|run| run.outcome == Outcome::Finished && run.retried.is_none() && has_written(run) && !is_own(run));
    let Some(latest) = runs.iter().max_by_key(|run| run.started) else { return Ok(Some(has_not_run(file, source))) };
    let differences = source.require.iter().filter_map(|(name, required)| {
        match latest.given.parameters.iter().find(|(known, _)| same_name(known, name)) {
            Some((_, Some(value))) if value == required => None,
            Some((_, Some(value))) => Some(format!("{name} = {value}")),
            Some((_, None)) => Some(format!("a value of `{name}` that is not kept, since it may be a password")),
            None => Some(format!("no parameter `{name}`")),
        }
    });
    let found = differences.collect::<Vec<_>>().join(" and ");
    Ok((!found.is_empty()).then(|| {
        let message = format!("{}, but the latest finished run of {} had {found}", demand(source), latest.job);
        let error = Error::data(message).with_hint(format!("run {} with the required parameters first", latest.job));
        let error = if file.is_dry_run { error.with_further_hint(AFTER_A_DRY_RUN) } else { error };
        match latest.skips_loaded_files {
            true => error.with_further_hint(
                "a run that finds no new file is skipped and does not count. If no rows are due, give that job a new \
                 file that has only a header",
            ),
            false => error,
        }
    }))
}

pub(super) fn has_not_run(file: &JobFile, source: &Table) -> Error {
    let hint = match file.is_dry_run {
        true => AFTER_A_DRY_RUN,
        false => "run the job that writes it first; a check or a dry run keeps no cache for the next job",
    };
    Error::data(format!("{}, but no finished run of that cache is on record", demand(source))).with_hint(hint)
}

fn demand(source: &Table) -> String {
    let values: Vec<String> = source.require.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    format!("{} must come from a run with {}", source.name, values.join(" and "))
}
