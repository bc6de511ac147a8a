//! A file output. It is written under a hidden name beside its destination, and committed by a rename.
//!
//! Plain text and Parquet are staged in that partial file itself. Compressed text is staged in the store, where a
//! resume can cut it at any checkpoint, and is encoded into the partial file at the finish. If Parquet has to be written
//! again at the finish, it goes to a second partial file, so that a resume still finds the first.

use std::path::{Path, PathBuf};

use super::{Folders, Form, Output, Prepared, Staged};
use crate::disk::{check_replaceable, directory_of, s3};
use crate::error::{Error, ErrorKind, Result};
use crate::job::rejects::free_numbered_name;
use crate::job::run::bookmark::{Bookmark, OutputState, Phase};
use crate::job::run::paths::{self, locate};
use crate::platform::with_slashes;
use crate::store::Store;
use crate::table::{Encoding, compression_of};

pub(super) fn new_state(store: &Store, run: &Bookmark, number: usize, path: &Path, encoding: &Encoding) -> OutputState {
    let destination = paths::from_store(store, path);
    let name = format!(".lkp-{}-{number}.partial", run.id);
    // The partial file of an object is in the store.
    let partial =
        if s3::is_object(path) { name.into() } else { with_slashes(&destination.with_file_name(name)).into_owned() };
    let is_in_place = encoding.is_final(compression_of(path)) || encoding.is_columnar();
    let stage = if is_in_place { partial.clone() } else { paths::in_store(run, number) };
    OutputState { stage: Some(stage), rename: Some((partial, destination)), ..OutputState::default() }
}

/// Whether a stage is beside its destination, and not in the store.
pub(super) fn is_partial(stage: &Path) -> bool {
    stage.extension().is_some_and(|ending| ending == "partial")
}

/// The partial file for an output that is encoded again from `stage`.
fn second_partial(stage: &Path, partial: &Path) -> PathBuf {
    if is_partial(stage) { stage.with_extension("2.partial") } else { partial.to_owned() }
}

pub(super) struct FileOutput<'a> {
    store: &'a Store,
    run: &'a Bookmark,
    state: &'a OutputState,
    stage: PathBuf,
    pub partial: PathBuf,
    pub destination: PathBuf,
}

impl<'a> FileOutput<'a> {
    /// `None` if the output is not a file.
    pub fn new(store: &'a Store, run: &'a Bookmark, state: &'a OutputState) -> Option<Self> {
        let (stage, (partial, destination)) = state.stage.as_ref().zip(state.rename.as_ref())?;
        let [stage, partial, destination] = [stage, partial, destination].map(|path| locate(store, path));
        Some(Self { store, run, state, stage, partial, destination })
    }

    fn is_rejects_file(&self) -> bool {
        std::ptr::eq(self.state, &self.run.rejects)
    }

    /// A run that rejects no row leaves no rejects file.
    fn is_empty_rejects_file(&self) -> bool {
        self.is_rejects_file() && self.state.rows == 0
    }

    /// The rejects file that the run has retried, if it is to be removed.
    fn used_up(&self) -> Option<PathBuf> {
        let retried = self.run.retried.as_ref().filter(|retried| self.is_rejects_file() && retried.is_removed);
        retried.map(|retried| locate(self.store, &retried.path))
    }

    /// Gives an earlier run's rejects file its run's number, unless this run has retried it.
    fn save_earlier_rejects(&self) -> Result<()> {
        let (disk, has_new_file) = (self.store.disk(), !self.is_empty_rejects_file() && self.has_partial()?);
        let is_earlier = self.destination.is_file() && (has_new_file || self.is_empty_rejects_file());
        if is_earlier && self.used_up().as_ref() != Some(&self.destination) {
            has_new_file.then(|| disk.inherit_access(&self.partial, &self.destination)).transpose()?;
            disk.rename(&self.destination, &free_numbered_name(&self.destination, self.run.earlier_rejects))?;
        }
        if has_new_file {
            // Otherwise a power cut could keep only the next rename, which would then have replaced the earlier file.
            disk.sync_directory(directory_of(&self.destination))?;
        }
        Ok(())
    }

    pub fn check_not_lost(&self) -> Result<()> {
        let len = self.state.encoded_len.or((self.stage == self.partial).then_some(self.state.len));
        let is_published = self.run.phase == Phase::Renaming;
        let is_whole = |file: std::fs::Metadata| file.is_file() && len.is_none_or(|len| len == file.len());
        let is_renamed = || is_published && self.destination.metadata().is_ok_and(is_whole);
        if self.is_empty_rejects_file() || self.has_partial()? || is_renamed() {
            return Ok(());
        }
        let (partial, destination, job) = (self.partial.display(), self.destination.display(), &self.run.job);
        let error = Error::storage(format!("the output {destination} of {job} is lost: {partial} was removed"));
        Err(error.with_hint_for(|caller| match (is_published, caller.restart()) {
            (true, restart) => {
                format!("put either file back, or run with {restart} to go on without it; the caches keep that run's changes")
            }
            (false, restart) => format!("leave files named .lkp-*.partial alone, and run the job again with {restart}"),
        }))
    }

    /// Adds to the error of a commit where the rows are, and how to go on.
    pub fn not_committed(&self, error: Error) -> Error {
        let error = error.at(format_args!("the finished output is in {}", self.partial.display()));
        error.with_further_hint_for(|caller| {
            let restart = caller.restart();
            format!("remove the cause and run the same command again, or add {restart} to leave it there and go on")
        })
    }

    /// Removes the partial file of a Parquet output that is not the finished one, if it has two.
    pub fn remove_spare(&self) -> Result<()> {
        let second = second_partial(&self.stage, &self.partial);
        let spare = if self.partial == second { &self.stage } else { &second };
        if is_partial(spare) && spare.is_file() { self.store.disk().remove(spare) } else { Ok(()) }
    }

    /// Unlike `Path::exists`, this does not take a folder that cannot be searched for an empty one.
    pub fn has_partial(&self) -> Result<bool> {
        self.partial.try_exists().map_err(|cause| Error::io("inspect", &self.partial, &cause))
    }
}

impl Output for FileOutput<'_> {
    fn stage(&self) -> Result<Staged> {
        match self.state.len {
            0 => self.store.disk().create_replacement(&self.stage, &self.destination).map(Staged::File),
            _ => Staged::reopen(self.store.disk(), &self.stage, self.state, self.store.interrupt()),
        }
    }

    fn prepare(&self, form: &Form<'_>) -> Result<Option<Prepared>> {
        let is_whole = self.stage == self.partial && !form.encoding.is_columnar();
        let Some((stage, (partial, _))) = self.state.stage.as_ref().zip(self.state.rename.as_ref()) else {
            return Ok(None);
        };
        if is_whole || self.is_empty_rejects_file() {
            return Ok(None);
        }
        if is_partial(stage) {
            self.check_not_lost()?;
        }
        let (disk, second) = (self.store.disk(), second_partial(stage, partial));
        let create = || disk.create_replacement(&locate(self.store, &second), &self.destination);
        let file = form.encoding.finalize(
            disk,
            (&self.stage, self.state.len),
            form.compression,
            form.memory,
            self.store.interrupt(),
            create,
        )?;
        file.sync()?;
        if file.path() == self.stage {
            return Ok(Some(Prepared { partial: stage.clone(), len: file.len()? }));
        }
        disk.sync_directory(directory_of(&self.partial))?;
        Ok(Some(Prepared { partial: second, len: file.len()? }))
    }

    fn check_can_commit(&self) -> Result<()> {
        self.check_not_lost()?;
        if self.run.phase == Phase::Renaming || self.is_empty_rejects_file() && !self.destination.is_file() {
            return Ok(());
        }
        // The plan has checked this too, but that may have been hours ago.
        let place = format_args!("the output {}", self.destination.display());
        check_replaceable(&self.destination).map_err(|error| error.at(place).with_kind(ErrorKind::Storage))
    }

    fn commit_phase(&self) -> Phase {
        Phase::Renaming
    }

    fn commit(&self, changed: &mut Folders) -> Result<()> {
        let disk = self.store.disk();
        if self.is_rejects_file() {
            self.save_earlier_rejects()?;
        }
        if let Some(path) = self.used_up().filter(|path| *path != self.destination && directory_of(path).is_dir()) {
            path.is_file().then(|| disk.remove(&path)).transpose()?;
            changed.add_folder_of(&path);
        }
        if self.is_empty_rejects_file() {
            let mut present = [&self.partial, &self.destination].into_iter().filter(|path| path.is_file());
            present.try_for_each(|path| disk.remove(path))?;
        } else if self.has_partial()? {
            disk.replace(&self.partial, &self.destination).map_err(|error| self.not_committed(error))?;
        }
        self.remove_spare()?;
        // If the rename was done already, its process may have died before the sync.
        if directory_of(&self.destination).is_dir() {
            changed.add_folder_of(&self.destination);
        }
        Ok(())
    }

    fn abort(&self) {
        let disk = self.store.disk();
        let _ = disk.remove(&self.partial);
        let _ = self.remove_spare();
        // The store is about to forget the name, so a power cut must not bring the file back.
        let _ = disk.sync_directory(directory_of(&self.partial));
    }
}
