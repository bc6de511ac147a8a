//! Takes back a job's latest finished run.
//!
//! An undo only rolls forward, as a finish does. It restores the caches in the working version and records that it is
//! [`Pending`]. Then it commits one transaction to each database, and publishes. The next undo or run of the job
//! repeats those last steps if a crash has cut them short.

#[cfg(feature = "cli")]
mod as_of;
pub(super) mod kept;
mod refusals;
mod summary;
mod tables;

use std::path::Path;

#[cfg(feature = "cli")]
pub(crate) use as_of::rewind;
use kept::{Kept, KeptCache, Step};
use serde::{Deserialize, Serialize};
pub use summary::UndoSummary;
use tables::Tables;

use super::Job;
use super::file::Home;
use super::history::{Outcome, Record};
use super::rejects::{free_numbered_name, numbered_name, shown};
use super::run::{Unreported, is_unreported, locate_from, mark_unreported, remove_leftovers};
use crate::cache::{Definition, Tally};
use crate::disk::directory_of;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::table::content_hash;

/// The bookmark of an undo that may have had an effect outside the store. It is kept as JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pending {
    /// The version of this format.
    lkp_undo: u32,
    pub job: String,
    pub run: u64,
    #[serde(default)]
    force: bool,
}

impl Pending {
    pub fn decode(bookmark: &[u8]) -> Option<Self> {
        serde_json::from_slice(bookmark).ok().filter(|pending: &Self| pending.lkp_undo == 1)
    }

    /// What any other command is told.
    pub fn refusal(&self) -> Error {
        Error::storage(format!("the store has an unfinished undo of run {} of {}", self.run, self.job))
            .with_hint(format!("undo or run {} again to finish it", self.job))
    }
}

pub(super) fn undo(job: &Job) -> Result<(UndoSummary, Unreported)> {
    if job.dry_run {
        return Err(Error::job("an undo has no dry run"));
    }
    let home = Home::read(job)?;
    if !home.store.is_dir() {
        return Err(refusals::nothing_left(&home.name, None));
    }
    let mut store = job.open_store(&home.store, job.tuning.budget.unwrap_or(home.memory / 2))?;
    store.set_threads(job.threads.or(std::thread::available_parallelism().ok()).map_or(1, usize::from));
    let record = match finish_pending(job, &mut store)? {
        Some(record) => record,
        None => {
            refusals::make_idle(job, &home, &mut store)?;
            match unreported(&home, &store)? {
                Some(record) => record,
                None => undo_latest(job, &home, &mut store)?,
            }
        }
    };
    warn_of_sources(job, &home, &record);
    Ok((UndoSummary::of(&record), Unreported::of(&home.name, &store)?))
}

/// A file stays as the run wrote it, so a cache that is built from it would get the run's rows back.
fn warn_of_sources(job: &Job, home: &Home, record: &Record) {
    let quoted = |path: &Path| match shown(path).display().to_string() {
        plain if plain.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) => plain,
        other => format!("'{}'", other.replace('\'', "'\\''")),
    };
    for (cache, path) in record.kept.iter().flat_map(|kept| &kept.replaced_sources) {
        let (store, path) = (quoted(&home.store), quoted(&locate_from(&home.store, path)));
        job.warn(&format!(
            "{path} still has the rows of run {}, and the next run may build cache `{cache}` from it; put the file \
             back with `lkp scan {store} {cache} -o {path}`",
            record.run
        ));
    }
}

/// Completes the job's undo if one is pending, and returns the record of its run.
pub(super) fn finish_pending(job: &Job, store: &mut Store) -> Result<Option<Record>> {
    let Some(pending) = Pending::decode(store.flushed_bookmark()) else { return Ok(None) };
    let home = Home::read(job)?;
    if pending.job != home.name {
        return Err(pending.refusal());
    }
    let record = latest_finished(&home, store)?.filter(|record| record.run == pending.run);
    let record =
        record.ok_or_else(|| Error::damaged(store.directory(), "its history lacks the run that is being undone"))?;
    let tables = Tables::find(job, pending.force || job.force, &home, &record)?;
    roll_forward(store, record, &tables).map(Some)
}

fn latest_finished(home: &Home, store: &Store) -> Result<Option<Record>> {
    let is_wanted = |record: &Result<Record>| record.as_ref().map_or(true, |it| it.outcome == Outcome::Finished);
    Record::newest_first(store, &home.name)?.find(is_wanted).transpose()
}

/// Names an undo in `lkp_runs`, and in the marker that says that its process has not reported it.
fn id_of_undo(record: &Record) -> String {
    format!("undo-{}", record.id)
}

/// The run that the last undo took back, if its process did not live to say so. This command is then the retry of that
/// one, and must not take back a second run.
fn unreported(home: &Home, store: &Store) -> Result<Option<Record>> {
    for record in Record::newest_first(store, &home.name)? {
        match record? {
            Record { outcome: Outcome::Finished, .. } => break,
            record if is_unreported(&home.name, &home.store, &id_of_undo(&record)) => return Ok(Some(record)),
            _ => {}
        }
    }
    Ok(None)
}

fn undo_latest(job: &Job, home: &Home, store: &mut Store) -> Result<Record> {
    let record = refusals::undoable(job, home, store, latest_finished(home, store)?)?;
    let tables = Tables::find(job, job.force, home, &record)?;
    tables.rehearse(store, &record)?;
    let Kept { caches, tables: kept_tables, .. } = record.kept.clone().unwrap_or_default();
    caches.iter().try_for_each(|cache| restore(store, cache))?;
    store.spill()?;
    for cache in caches.iter().filter(|cache| cache.columns.is_some()) {
        store.set_revision(kept::find(store, &cache.name)?, cache.before);
    }
    job.go_on().map_err(|error| error.with_hint("nothing was undone"))?;
    if !kept_tables.is_empty() || record.retried.is_some() {
        let pending = Pending { lkp_undo: 1, job: home.name.clone(), run: record.run, force: job.force };
        store.flush(&serde_json::to_vec(&pending).unwrap_or_default())?;
    }
    roll_forward(store, record, &tables)
}

/// Puts a cache back as it was before the run, but for the highest value of its sequence.
fn restore(store: &mut Store, kept: &KeptCache) -> Result<()> {
    let cache = store.cache(&kept.name);
    let sequence = if kept.columns.is_some() { Tally::read(store, cache)?.sequence } else { None };
    let mut definition = store.definition(cache).to_vec();
    for step in &kept.steps {
        match step {
            Step::Whole(name) => store.alias(kept::find(store, name)?, &kept.name),
            Step::Changes(name) => store.apply_difference(cache, kept::find(store, name)?)?,
            Step::Rebuild(name) => {
                let difference = kept::find(store, name)?;
                definition = store.definition(difference).to_vec();
                store.apply_difference(cache, difference)?;
            }
        }
    }
    if kept.columns.is_some()
        && let Some(mut definition) = Definition::decode(&kept.name, &definition)?
    {
        let restored = Tally::read(store, cache)?;
        definition.sequence_floor = restored.sequence.max(sequence);
        if definition.sequence_floor != restored.sequence {
            Tally { sequence: definition.sequence_floor, ..restored }.write(store, cache)?;
        }
        store.set_definition(cache, definition.encode());
    }
    Ok(())
}

/// The steps that follow the restoring of the caches. Each can be repeated.
fn roll_forward(store: &mut Store, mut record: Record, tables: &Tables<'_>) -> Result<Record> {
    let reversed = tables.reverse(store, &record);
    remove_leftovers(store);
    if let Err(error) = reversed {
        if tables.have_none_committed(&record, &error) {
            store.abandon()?;
            return Err(error.with_further_hint("nothing was undone"));
        }
        return Err(error.with_further_hint("the undo is unfinished: run the same command again to finish it"));
    }
    give_back_rejects(store, &mut record)?;
    record.outcome = Outcome::Undone;
    record.save(store)?;
    kept::remove_others(store, &record.job, |run| run != record.run);
    mark_unreported(&record.job, store, &id_of_undo(&record))?;
    store.publish(&[])?;
    Ok(record)
}

/// Writes the rejects file that a retry has used up, under the number of the run that wrote it.
fn give_back_rejects(store: &Store, record: &mut Record) -> Result<()> {
    let cache = kept::name(&record.job, record.run, kept::RETRIED_FILE);
    let Some((retried, kept)) = record.retried.as_ref().zip(record.kept.as_mut()) else { return Ok(()) };
    let (disk, original) = (store.disk(), locate_from(store.directory(), &retried.original));
    let partial = original.with_file_name(format!(".lkp-{}-undo.partial", record.id));
    let copy = store.find(&cache).map(|_| kept::copy_out(store, (&cache, 0), &[], &partial)).transpose()?;
    let Some(file) = copy.flatten() else { return Ok(()) };
    file.sync()?;
    // An earlier attempt may have written it already.
    let usual = numbered_name(&original, retried.run);
    let is_there = usual.is_file() && content_hash(disk, &usual)? == content_hash(disk, &partial)?;
    let path = if is_there { usual } else { free_numbered_name(&original, retried.run) };
    disk.replace(&partial, &path)?;
    disk.sync_directory(directory_of(&path))?;
    kept.given_back = Some(shown(&path).display().to_string());
    Ok(())
}
