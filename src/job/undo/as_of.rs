//! Reads a dynamic cache as an earlier run left it, by laying the kept differences over it.

use std::collections::BTreeSet;
use std::path::Path;

use super::kept::Step;
use crate::cache::stored_name;
use crate::error::{Error, Result, suggest};
use crate::job::history::{Outcome, Record};
use crate::store::Snapshot;

/// Makes a snapshot show a lookup's cache as a run left it. `job` may be left out if the store has only one.
pub(crate) fn rewind(snapshot: &mut Snapshot, lookup: &str, run: u64, job: Option<&Path>) -> Result<()> {
    let (name, records) = (stored_name(lookup), Record::published(snapshot, None)?);
    let (cache, job) = (snapshot.cache(&name)?, chosen_job(&records, job)?);
    let record = records.iter().find(|record| record.job == job && record.run == run).ok_or_else(|| {
        Error::job(format!("the store has no run {run} of {job}")).with_hint("`lkp history` lists the runs")
    })?;
    match record.outcome {
        Outcome::Finished => {}
        Outcome::Undone => return Err(Error::job(format!("run {run} of {job} was undone"))),
        Outcome::Failed | Outcome::Stopped => return Err(Error::job(format!("run {run} of {job} failed"))),
    }
    let &wanted = record.revisions.get(&name).ok_or_else(|| {
        Error::job(format!("run {run} of {job} had no dynamic cache `{lookup}`"))
            .with_hint("only a dynamic cache keeps its earlier versions")
    })?;
    let finished = records.iter().filter(|record| record.outcome == Outcome::Finished);
    let changes = finished.flat_map(|record| &record.kept).flat_map(|kept| &kept.caches);
    let changes = Vec::from_iter(changes.filter(|kept| kept.name == name && kept.before < kept.after));
    let mut revision = snapshot.revision(cache);
    while revision != wanted {
        let kept = changes.iter().find(|kept| kept.after == revision).ok_or_else(|| {
            Error::job(format!("cache `{lookup}` is no longer kept as run {run} of {job} left it")).with_hint(
                "`keep_runs` says how far back a cache can be read; a recache or `lkp alter` also discards the \
                 earlier versions",
            )
        })?;
        for step in &kept.steps {
            let (Step::Changes(earlier) | Step::Whole(earlier) | Step::Rebuild(earlier)) = step;
            snapshot.go_back(cache, snapshot.cache(earlier)?, matches!(step, Step::Whole(_)))?;
        }
        revision = kept.before;
    }
    Ok(())
}

fn chosen_job<'r>(records: &'r [Record], given: Option<&Path>) -> Result<&'r str> {
    let jobs = BTreeSet::from_iter(records.iter().map(|record| record.job.as_str()));
    let Some(given) = given.map(|path| path.file_name().unwrap_or_default().to_string_lossy()) else {
        return match Vec::from_iter(jobs)[..] {
            [] => Err(Error::job("the store has no history of runs")),
            [only] => Ok(only),
            ref several => Err(Error::job(format!("the jobs {} share the store", several.join(", ")))
                .with_hint("say whose run you mean with --job")),
        };
    };
    let found = jobs.iter().copied().find(|job| *job == given || job.strip_suffix(".toml") == Some(&given));
    found.ok_or_else(|| Error::job(format!("the store has no run of {given}")).with_hint(suggest(&given, jobs)))
}
