//! Which run wrote a rejects file, and the names that such files get.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::file::Home;
use super::history::{Outcome, Record};
use super::run::{is_unreported, locate_from};
use super::{Job, Summary, plan};
use crate::disk::{Disk, resolve, s3};
use crate::error::{Error, Result};
use crate::store::Snapshot;
use crate::table::{Compression, RecordForms, compression_of};
use crate::value::same_name;

/// What a history knows of the rejects file of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RejectsFile {
    /// Where the run put it. The path starts at the store.
    pub path: PathBuf,
    pub forms: RecordForms,
}

/// What a bookmark and a history know of the file that a retry reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Retried {
    /// The run that wrote it, or 0 if the store does not know.
    pub run: u64,
    /// Where it is, and where that run put it. The paths start at the store.
    pub path: PathBuf,
    pub original: PathBuf,
    /// Whether it has a name that lkp gave it, so that the retry removes it. A user's own copy stays.
    pub is_removed: bool,
    /// Whether the command named it.
    pub is_named: bool,
}

/// A rejects file that is about to be retried.
pub(super) struct Retry {
    pub path: PathBuf,
    /// Where its run put it.
    pub original: PathBuf,
    pub run: u64,
    pub is_removed: bool,
    pub forms: RecordForms,
    /// The job's latest run when the file was looked for.
    pub latest_run: u64,
    /// The summary of this very retry, if it has finished but its process did not live to say so.
    pub unreported: Option<Summary>,
}

/// `path` with `.word` before its ending: `facts.retry.csv.gz`.
fn with_word(path: &Path, word: &str) -> PathBuf {
    let is_compressed = compression_of(path) != Compression::None;
    let plain = if is_compressed { path.with_extension("") } else { path.to_owned() };
    let mut name = plain.file_stem().unwrap_or_default().to_owned();
    for part in
        [Some(word.as_ref()), plain.extension(), path.extension().filter(|_| is_compressed)].into_iter().flatten()
    {
        name.push(".");
        name.push(part);
    }
    path.with_file_name(name)
}

fn first_free(name: impl Fn(u64) -> PathBuf) -> PathBuf {
    (1..).map(name).find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
}

/// Where a retry writes the output that belongs at `path`.
pub(super) fn retry_name(disk: &Disk, path: &Path) -> Result<PathBuf> {
    let name = |nth| with_word(path, &if nth == 1 { "retry".to_owned() } else { format!("retry{nth}") });
    if !s3::is_object(path) {
        return Ok(first_free(name));
    }
    let mut nth = 1;
    while disk.version(&name(nth))?.is_some() {
        nth += 1;
    }
    Ok(name(nth))
}

/// The name for a rejects file that a run wrote to `path`, once it must make way.
pub(super) fn numbered_name(path: &Path, run: u64) -> PathBuf {
    with_word(path, &run.to_string())
}

/// Like [`numbered_name`]. That name is taken if a store was replaced, or restored from a backup.
pub(super) fn free_numbered_name(path: &Path, run: u64) -> PathBuf {
    first_free(|nth| if nth == 1 { numbered_name(path, run) } else { with_word(path, &format!("{run}-{nth}")) })
}

/// The job as it retries the file that its command asks for, with the parameters of the run that wrote that file.
pub(super) fn for_retry(job: &Job, named: Option<&Path>) -> Result<Job> {
    if job.input.is_some() {
        return Err(Error::job("a retry reads a rejects file, so it takes no other input"));
    }
    let home = Home::read(job)?;
    let snapshot = Snapshot::open_if_present(&job.disk, &home.store)?;
    let runs = snapshot.as_ref().map(|it| Record::published(it, Some(&home.name))).transpose()?.unwrap_or_default();
    let latest_run = runs.last().map_or(0, |record| record.run);
    let locate = |path: &Path| locate_from(&home.store, path);
    let with = |record: &Record, retry| Job { retry: Some(Arc::new(retry)), ..with_parameters_of(job, &home, record) };

    // The file of a retry that has finished is gone, or has other rows. To repeat its command must not retry those.
    if let Some(latest @ Record { outcome: Outcome::Finished, retried: Some(retried), .. }) = runs.last()
        && named.map_or(!retried.is_named, |path| resolve(path) == locate(&retried.path))
        && !job.dry_run
        && is_unreported(&home.name, &home.store, &latest.id)
    {
        let (path, forms, unreported) = (locate(&retried.path), RecordForms::default(), Some(latest.summary()));
        return Ok(with(
            latest,
            Retry { original: path.clone(), path, run: retried.run, is_removed: false, forms, latest_run, unreported },
        ));
    }

    let written = runs.iter().rev().filter_map(|record| Some((record, record.rejects.as_ref()?)));
    let is_at = |path: &Path, (record, file): &(&Record, &RejectsFile)| {
        [locate(&file.path), numbered_name(&locate(&file.path), record.run)].contains(&resolve(path))
    };
    let own = written.clone().find(|written| named.is_none_or(|path| is_at(path, written)));
    // The number 0 says that the file is older than the history.
    let is_older = named
        .zip(home.rejects.as_deref())
        .is_some_and(|(path, usual)| resolve(path) == numbered_name(&resolve(usual), 0));
    let writer = match (own, named) {
        _ if is_older => None,
        (None, Some(copy)) if copy.exists() => writer_of_copy(job, &home, copy, written.clone().collect())?,
        _ => own.or(written.clone().next()),
    };
    let Some((record, file)) = writer else {
        return of_unknown_run(job, home.rejects, named, latest_run);
    };
    let path = named.map_or_else(|| shown(&locate(&file.path)), Path::to_owned);
    // A run that has published may not have given its rejects file that name yet.
    if !path.exists() && snapshot.is_none_or(|snapshot| snapshot.bookmark().is_empty()) {
        let numbered = written.map(|(record, file)| numbered_name(&locate(&file.path), record.run));
        return Err(nothing_to_retry(&path, numbered.into_iter().find(|path| path.is_file())));
    }
    if record.outcome == Outcome::Undone && !job.force {
        let message = format!("{} has the rejected rows of run {}, which was undone", path.display(), record.run);
        return Err(Error::job(message).with_hint_for(|caller| format!("to load them anyway, add {}", caller.force())));
    }
    let mut record = record.clone();
    if own.is_none() {
        record.given.parameters.retain(|(name, _)| given_value(job, &home, name).is_none());
        let taken = record.given.parameters.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let taken = String::from_iter(taken.map(|(name, value)| format!(", and with {name} = {value}")));
        job.warn(&format!("{} is read with the header of run {}{taken}", path.display(), record.run));
    }
    let (original, forms) = (locate(&file.path), file.forms.clone());
    Ok(with(
        &record,
        Retry { path, original, run: record.run, is_removed: own.is_some(), forms, latest_run, unreported: None },
    ))
}

/// The run that a user's copy of a rejects file is taken to come from: the latest of the `writers` with the parameters
/// that the command gives. Nothing in the file tells its run, so this fails rather than guess a parameter.
fn writer_of_copy<'r>(
    job: &Job,
    home: &Home,
    copy: &Path,
    mut writers: Vec<(&'r Record, &'r RejectsFile)>,
) -> Result<Option<(&'r Record, &'r RejectsFile)>> {
    let value_in = |record: &Record, name: &str| {
        record.given.parameters.iter().find(|(known, _)| same_name(known, name)).and_then(|(_, value)| value.clone())
    };
    let names = || home.parameters.iter().map(|parameter| parameter.name.as_str());
    let agrees = |(record, _): &(&Record, &RejectsFile)| {
        names().all(|name| given_value(job, home, name).zip(value_in(record, name)).is_none_or(|(a, b)| a == b))
    };
    if writers.iter().any(agrees) {
        writers.retain(agrees);
    }
    let Some(&(latest, file)) = writers.first() else { return Ok(None) };
    for name in names().filter(|name| given_value(job, home, name).is_none()) {
        let value = value_in(latest, name);
        if let Some((other, _)) = writers.iter().find(|(other, _)| value_in(other, name) != value) {
            let message = format!(
                "lkp cannot tell which run wrote {}, and runs {} and {} had different values of `{name}`",
                copy.display(),
                other.run,
                latest.run
            );
            return Err(Error::job(message).with_hint_for(|caller| {
                format!("give that run's value with {}; `lkp history` shows it", caller.param(name))
            }));
        }
    }
    Ok(Some((latest, file)))
}

/// The value that the command gives to a parameter, as a history would have it.
fn given_value(job: &Job, home: &Home, name: &str) -> Option<String> {
    let declared = home.parameters.iter().find(|declared| same_name(&declared.name, name))?;
    job.parameters.iter().any(|(given, _)| same_name(given, name)).then(|| declared.value.to_string())
}

/// A file from before the store had a history is read like the job's present input.
fn of_unknown_run(job: &Job, usual: Option<PathBuf>, named: Option<&Path>, latest_run: u64) -> Result<Job> {
    let path = named.map(Path::to_owned).or(usual.clone()).unwrap_or_else(|| job.path.with_extension("rejects.csv"));
    if !path.exists() {
        return Err(nothing_to_retry(&path, None));
    }
    let forms = plan::checked(job).map(|plan| plan.record_forms).map_err(|error| {
        error.at(format_args!(
            "the store does not know which run wrote {}, and needs the input's header",
            path.display()
        ))
    })?;
    let is_removed = usual
        .as_ref()
        .is_some_and(|usual| [resolve(usual), numbered_name(&resolve(usual), 0)].contains(&resolve(&path)));
    let retry = Retry {
        original: usual.unwrap_or_else(|| path.clone()),
        path,
        run: 0,
        is_removed,
        forms,
        latest_run,
        unreported: None,
    };
    Ok(Job { retry: Some(Arc::new(retry)), ..job.clone() })
}

fn nothing_to_retry(path: &Path, older: Option<PathBuf>) -> Error {
    let error = Error::job(format!("there is nothing to retry: {} does not exist", path.display()));
    older
        .iter()
        .fold(error, |error, older| error.with_hint(format!("name an older file, such as {}", shown(older).display())))
}

/// A path as messages show it: from the current directory, if it is below that.
pub(super) fn shown(path: &Path) -> PathBuf {
    std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path).to_owned()
}

/// The job with the parameters of an earlier run. Only those that were not kept still come from the caller.
pub(super) fn with_parameters_of(job: &Job, home: &Home, record: &Record) -> Job {
    let kept = record.given.parameters.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let mut changed = job.clone();
    for (name, value) in kept.filter(|(name, _)| home.parameters.iter().any(|declared| same_name(&declared.name, name)))
    {
        if job.parameters.iter().any(|(given, other)| same_name(given, name) && other != value) {
            job.warn(&format!("the parameter `{name}` is {value}, as it was in run {}", record.run));
        }
        changed = changed.param(name, value);
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_goes_before_the_whole_ending() {
        for (path, expected) in
            [("a/f.csv", "a/f.7.csv"), ("f.v2.csv.gz", "f.v2.7.csv.gz"), ("f", "f.7"), ("f.gz", "f.7.gz")]
        {
            assert_eq!(with_word(Path::new(path), "7"), Path::new(expected));
        }
    }
}
