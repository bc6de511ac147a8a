//! `skip_loaded`: of the files that match, a run reads those that the job has not loaded.
//!
//! A file is known by its content. So that it need not be read every night, the store also has each name with the
//! stamp that the file had then, and a file with the same name and stamp is taken to be the same.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::loaded_files::{CACHE, LoadedFiles, tagged_key};
use crate::cache::Stamp;
use crate::disk::{Fingerprint, Mode, resolve};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::job::file::{JobFile, Place};
use crate::job::run::bookmark::{Bookmark, Phase};
use crate::job::run::{Context, paths};
use crate::job::undo::Pending;
use crate::store::{Snapshot, Store};
use crate::table::content_hash;

const NAME_TAG: u8 = b'n';

/// What the store has under a file's name.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Known {
    content: u128,
    /// A file without rows may have been caught before its writer was done, so it may change.
    has_rows: bool,
    stamp: Option<Stamp>,
}

/// A file that matches, as it was before anything read it.
#[derive(Clone)]
struct Candidate {
    path: PathBuf,
    /// The hash of its path from the store, and of the sheet that is read.
    name: u128,
    len: u64,
    stamp: Option<Stamp>,
    /// Tells it from a file with the same bytes in another Hive folder, or of which another sheet is read.
    salt: u128,
}

/// The choice among the files that match. It is empty for a job without `skip_loaded`.
#[derive(Default)]
pub(in crate::job) struct NewFiles {
    chosen: Vec<Candidate>,
    /// Loaded files that had to be read to be known, with what will spare the next run that.
    recognized: Vec<(u128, Known)>,
    /// Whether there is neither a file to load nor an unfinished run to see to.
    pub is_idle: bool,
    pub matches_no_file: bool,
    /// Whether the store had an unfinished run or undo. Once that has ended, the choice must be made again.
    pub is_provisional: bool,
}

impl NewFiles {
    /// Makes the job's input the files that are left to load. If there are none, the last one that matches stands in
    /// for them, so that the job can be checked against its header.
    pub fn choose(job: &Job, file: &mut JobFile) -> Result<Self> {
        if file.input.skip_loaded.is_none() || job.trace.is_some() {
            return Ok(Self::default());
        }
        let store = resolve(&file.store);
        let paths = file.input.find_files(job)?;
        let matching = paths.into_iter().filter_map(|path| Candidate::new(job, file, &store, path).transpose());
        let matching = matching.collect::<Result<Vec<_>>>()?;
        if matching.is_empty() {
            job.warn(&format!("no file matches {}", file.input.name));
        }
        let snapshot = Snapshot::open_if_present(&job.disk, &file.store)?;
        // An unfinished undo is about to change which files count as loaded.
        if !job.dry_run && snapshot.as_ref().is_some_and(|it| Pending::decode(it.flushed_bookmark()).is_some()) {
            return Ok(Self { is_provisional: true, matches_no_file: matching.is_empty(), ..Self::default() });
        }
        let unfinished = snapshot.as_ref().filter(|_| !job.dry_run).map(|it| unfinished_run(job, it)).transpose()?;
        let (is_provisional, run) = unfinished.unwrap_or_default();
        let mut new = Self { is_provisional, matches_no_file: matching.is_empty(), ..Self::default() };

        // A resumed run keeps its files, and one that has come since waits for the next run.
        let has_progress = |run: &Bookmark| run.has_checkpoint() || run.phase > Phase::Loading;
        // A run that has failed at once can wait for the next file to drop it, since no job is planned without a header.
        let can_wait = new.matches_no_file && run.as_ref().is_some_and(|run| !has_progress(run));
        if let Some(run) = run.filter(|run| run.job == file.name && has_progress(run)) {
            let names: HashSet<u64> = run.file_names.into_iter().collect();
            new.chosen.extend(matching.iter().filter(|file| names.contains(&(file.name as u64))).cloned());
        }
        if new.chosen.is_empty() && job.force {
            new.chosen.clone_from(&matching);
        } else if new.chosen.is_empty() {
            new.sort_out(job, file, snapshot.as_ref(), &matching)?;
        }
        new.is_idle = new.chosen.is_empty() && (!is_provisional || can_wait);
        let read = if new.chosen.is_empty() { &matching[matching.len().saturating_sub(1)..] } else { &new.chosen };
        if let Place::Files { files, .. } = &mut file.input.place
            && !read.is_empty()
        {
            files.paths = read.iter().map(|file| file.path.clone()).collect();
        }
        Ok(new)
    }

    fn sort_out(
        &mut self,
        job: &Job,
        file: &JobFile,
        snapshot: Option<&Snapshot>,
        matching: &[Candidate],
    ) -> Result<()> {
        let records = snapshot.and_then(|snapshot| Some((snapshot, snapshot.cache(CACHE).ok()?)));
        let loaded = snapshot.map_or(Ok(LoadedFiles::default()), |snapshot| LoadedFiles::published(file, snapshot))?;
        for candidate @ Candidate { path, name, stamp, salt, .. } in matching {
            job.go_on()?;
            let value = records.map(|(snapshot, cache)| snapshot.get(cache, &tagged_key(file, NAME_TAG, *name)));
            let known = value.transpose()?.flatten().map(serde_json::from_slice::<Known>).transpose();
            let known = known.map_err(|cause| Error::damaged(&file.store, cause))?;
            let content = match known {
                Some(known) if stamp.is_some() && known.stamp == *stamp => continue,
                Some(_) => Some(candidate.content(job)?),
                None if loaded.is_empty() => None,
                None => loaded.recognize(&job.disk.open(path, Mode::Read)?, usize::MAX, *salt)?.hash,
            };
            match (known, content) {
                (Some(known), Some(content)) if known.content == content => {
                    self.recognized.push((*name, Known { stamp: *stamp, ..known }));
                }
                (_, Some(content)) if loaded.when_loaded(content).is_some() => {
                    self.recognized.push((*name, Known { content, has_rows: true, stamp: *stamp }));
                }
                (Some(Known { has_rows: true, .. }), _) => return Err(has_changed(path)),
                _ => self.chosen.push(candidate.clone()),
            }
        }
        self.leave_out_copies(job)
    }

    /// A copy must be skipped whether it comes in the same night as its original or in a later one.
    fn leave_out_copies(&mut self, job: &Job) -> Result<()> {
        let (mut with_start, mut starts) = (HashMap::<_, usize>::new(), Vec::new());
        for file in &self.chosen {
            job.go_on()?;
            let mut head = [0; Fingerprint::HEAD as usize];
            job.disk.open(&file.path, Mode::Read)?.read_at(&mut head, 0)?;
            let start = (file.len, file.salt, XxHash3_128::oneshot(&head));
            *with_start.entry(start).or_default() += 1;
            starts.push(start);
        }
        let mut contents = HashSet::new();
        for (file, start) in std::mem::take(&mut self.chosen).into_iter().zip(starts) {
            job.go_on()?;
            // Only a file that starts like another, and is as long, needs to be read before the run.
            if with_start[&start] == 1 || contents.insert(file.content(job)?) {
                self.chosen.push(file);
            }
        }
        Ok(())
    }

    /// What a bookmark keeps of the chosen files.
    pub(in crate::job::run) fn names(&self) -> Vec<u64> {
        self.chosen.iter().map(|file| file.name as u64).collect()
    }
}

/// Notes the names of the files that the run has read or recognized, to be published with its caches.
pub(super) fn record(context: Context<'_>, store: &mut Store, run: &Bookmark, files: &[Fingerprint]) -> Result<()> {
    let Context { job, file, new_files, .. } = context;
    let mut records = new_files.recognized.clone();
    for ((chosen, read), &(_, has_rows)) in new_files.chosen.iter().zip(files).zip(&run.position.finished) {
        let mut stamp = chosen.stamp;
        // The file was too new for a stamp. By now it may have one, which counts if the content is still the same.
        if stamp.is_none()
            && let Some(later) = job.disk.version(&chosen.path).ok().flatten().and_then(|version| version.stamp())
            && chosen.content(job).is_ok_and(|content| content == read.hash)
        {
            stamp = Some(later);
        }
        records.push((chosen.name, Known { content: read.hash, has_rows, stamp }));
    }
    let cache = store.cache(CACHE);
    records.iter().try_for_each(|(name, known)| {
        store.put(cache, &tagged_key(file, NAME_TAG, *name), &serde_json::to_vec(known).unwrap_or_default())
    })
}

impl Candidate {
    /// `None` if there is no such file, since files in a landing folder come and go.
    fn new(job: &Job, file: &JobFile, store: &Path, path: PathBuf) -> Result<Option<Self>> {
        let Some(version) = job.disk.version(&path)? else { return Ok(None) };
        crate::table::check_regular(&path)?;
        let name = XxHash3_128::oneshot(paths::from_folder(store, &path).as_os_str().as_encoded_bytes());
        let (name, salt) = (name ^ file.input.sheet_salt(), file.input.salt(&path));
        Ok(Some(Self { name, len: version.len, stamp: version.stamp(), salt, path }))
    }

    fn content(&self, job: &Job) -> Result<u128> {
        Ok(content_hash(&job.disk, &self.path)? ^ self.salt)
    }
}

/// Whether the store has an unfinished run, and that run unless the command is going to drop it.
fn unfinished_run(job: &Job, snapshot: &Snapshot) -> Result<(bool, Option<Bookmark>)> {
    // A restart must get past a damaged log.
    if job.restart {
        return Ok((!snapshot.flushed_bookmark().is_empty(), None));
    }
    let run = Bookmark::decode(&snapshot.latest_bookmark()?)?;
    Ok((run.is_some(), run))
}

fn has_changed(path: &Path) -> Error {
    Error::job(format!("{} has changed since a run loaded it", path.display())).with_hint_for(|caller| {
        format!(
            "undo that run, or move the file away. To load it beside its earlier rows, give it a new name, or name it \
             with {} and add {}",
            caller.input(),
            caller.force()
        )
    })
}
