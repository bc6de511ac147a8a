//! Several jobs in one command: which options each gets, and the order in which they run.

use std::path::{Path, PathBuf};

use super::Job;
use super::file::{self, JobFile, Lookup, Place};
use super::plan::mistakes;
use crate::config::Section;
use crate::disk::resolve;
use crate::error::{Error, Result, suggest};
use crate::value::same_name;

/// The jobs at `paths`, each after those whose caches it reads and otherwise in the order given. Each has the options
/// of `template`, but only the parameters that it declares and the recaches of its own lookups.
pub(crate) fn in_order(template: &Job, paths: &[PathBuf]) -> Result<Vec<(PathBuf, Job)>> {
    let mut waiting = Vec::new();
    for (nth, path) in paths.iter().enumerate() {
        if paths[..nth].iter().any(|earlier| resolve(earlier) == resolve(path)) {
            return Err(Error::job(format!("the job {} is named twice", path.display())).with_hint("name it once"));
        }
        waiting.push(read(Job { path: path.clone(), ..template.clone() })?);
    }
    check_all_are_taken(template, &waiting)?;
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |&nth: &usize| {
            (0..waiting.len()).all(|other| other == nth || !reads_cache_of(&waiting[nth].1, &waiting[other].1))
        };
        let Some(next) = (0..waiting.len()).find(is_ready) else {
            let names: Vec<String> = waiting.iter().map(|(job, _)| job.path.display().to_string()).collect();
            return Err(Error::job(format!(
                "each of {} reads a cache of another, so none can run first",
                names.join(", ")
            ))
            .with_hint("run them with separate commands, in the order that you want"));
        };
        let (job, _) = waiting.remove(next);
        ordered.push((job.path.clone(), job));
    }
    Ok(ordered)
}

fn read(mut job: Job) -> Result<(Job, JobFile)> {
    let report = file::load(&job)?;
    // `JobFile::read` finds the errors again, so those of this first look are dropped with the copy.
    let declared = Section::parse(&report.clone())
        .map(|mut top| top.named(file::keys::top::PARAMS).into_iter().map(|(name, _)| name.value).collect::<Vec<_>>());
    job.parameters.retain(|(given, _)| declared.iter().flatten().any(|name| same_name(name, given)));
    let file = JobFile::read(&job, &report)?.ok_or_else(|| mistakes(&report))?;
    report.finish()?;
    job.recache.retain(|name| file.lookups.iter().any(|lookup| same_name(&lookup.written.name.value, name)));
    Ok((job, file))
}

fn check_all_are_taken(template: &Job, jobs: &[(Job, JobFile)]) -> Result<()> {
    let files = jobs.iter().map(|(_, file)| file);
    let parameters = files.clone().flat_map(|file| &file.parameters).map(|parameter| parameter.name.as_str());
    let lookups = files.flat_map(|file| &file.lookups).map(|lookup| lookup.written.name.value.as_str());
    if let Some((name, _)) =
        template.parameters.iter().find(|(name, _)| !parameters.clone().any(|it| same_name(it, name)))
    {
        return Err(
            Error::job(format!("none of the jobs has a parameter `{name}`")).with_hint(suggest(name, parameters))
        );
    }
    if let Some(name) = template.recache.iter().find(|name| !lookups.clone().any(|it| same_name(it, name))) {
        return Err(
            Error::job(format!("none of the jobs has a lookup `{name}` to recache")).with_hint(suggest(name, lookups))
        );
    }
    Ok(())
}

fn reads_cache_of(reader: &JobFile, writer: &JobFile) -> bool {
    // Jobs may share a store, and a lookup that reads one of its caches often has that cache's name.
    let writes = |cache: &str| {
        writer.lookups.iter().any(|lookup| {
            same_name(&lookup.written.name.value, cache)
                && cache_read_in(&writer.store, lookup).is_none_or(|read| !same_name(read, cache))
        })
    };
    reader.lookups.iter().filter_map(|lookup| cache_read_in(&writer.store, lookup)).any(writes)
}

/// The name of a lookup's source, if that is a cache of this store.
fn cache_read_in<'l>(store: &Path, lookup: &'l Lookup) -> Option<&'l str> {
    match &lookup.source.place {
        place @ Place::Cache { cache, .. } if place.is_in_store(store) => Some(cache),
        _ => None,
    }
}
