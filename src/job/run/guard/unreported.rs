//! Knows whether the process that finished a run lived to say so.
//!
//! A process that dies between its last commit and its exit is retried. A file input is then recognized by its content,
//! but a database or a pipe may rightly give the same rows twice. So such a run leaves an empty marker file in the store
//! before it commits, and its process removes the marker as the last thing that it does. So do a retry of rejects and an
//! undo, whose command means something else when it is given a second time. A command of several jobs is retried as a
//! whole, so it keeps all their markers until the last job has succeeded.

use std::path::{Path, PathBuf};

use twox_hash::XxHash3_64;

use crate::disk::{Disk, Mode};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::job::file::JobFile;
use crate::store::Store;

/// Jobs may share a store, and each has its own markers.
fn prefix(job: &str) -> String {
    format!("unreported-{:016x}-", XxHash3_64::oneshot(job.as_bytes()))
}

fn marker(job: &str, store: &Path, run_id: &str) -> PathBuf {
    store.join(prefix(job) + run_id)
}

/// The name becomes durable with the commit that follows, which syncs the store's directory before its manifest.
pub(in crate::job) fn mark(job: &str, store: &Store, run_id: &str) -> Result<()> {
    store.disk().open(&marker(job, store.directory(), run_id), Mode::Create).map(drop)
}

pub(in crate::job) fn is_marked(job: &str, store: &Path, run_id: &str) -> bool {
    marker(job, store, run_id).exists()
}

/// The markers that a command must remove once it has told its caller of its success.
#[must_use]
pub(crate) struct Unreported {
    disk: Disk,
    markers: Vec<PathBuf>,
}

impl Unreported {
    pub(in crate::job::run) fn none(job: &Job) -> Self {
        Self { disk: job.disk.clone(), markers: Vec::new() }
    }

    /// Finds the job's markers, those of dropped runs too, while the store is still locked.
    pub(in crate::job::run) fn find(file: &JobFile, store: &Store) -> Result<Self> {
        let Self { disk, mut markers } = Self::of(&file.name, store)?;
        if markers.len() > 1 {
            // The one that matters goes last, so that it is still there if a removal fails.
            let latest = super::loaded_files::latest_stream(file, store)?
                .map(|run| marker(&file.name, store.directory(), &run.run_id));
            markers.sort_by_key(|path| Some(path) == latest.as_ref());
        }
        Ok(Self { disk, markers })
    }

    /// Like [`Unreported::find`], in no particular order.
    pub(in crate::job) fn of(job: &str, store: &Store) -> Result<Self> {
        let (disk, prefix) = (store.disk().clone(), prefix(job));
        let mut markers = disk.list(store.directory())?;
        markers.retain(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix)));
        Ok(Self { disk, markers })
    }

    /// Removes the markers if the `report` has reached the caller, and returns how that went.
    ///
    /// No sync follows, because a process that died during it would be retried without a marker. If a power cut brings
    /// a marker back, the worst outcome is that one run with the very same rows is skipped, and says so.
    pub fn after(self, report: Result<()>) -> Result<()> {
        Self::all_after(&[self], report)
    }

    /// Like [`Unreported::after`], for all the jobs of a command.
    pub fn all_after(jobs: &[Self], report: Result<()>) -> Result<()> {
        // A reader that has closed its pipe does not make the command fail, so no retry will follow.
        if report.as_ref().err().is_none_or(Error::is_closed_pipe) {
            jobs.iter().try_for_each(|job| job.markers.iter().try_for_each(|marker| job.disk.remove(marker)))?;
        }
        report
    }
}
