//! Outputs. A run stages its rows where nobody sees them, and then commits them all or aborts them all.
//!
//! A finish has these steps. From the second on, each is recorded in the store first and can be repeated, so the next
//! command completes a finish that a crash has cut short.
//!
//! 1. [`prepare`] makes every output complete and durable. The run can still be aborted.
//! 2. [`commit_databases`] commits the outputs that may refuse their rows, in [`Phase::Applying`].
//! 3. [`publish`] shows the caches to readers, and then renames the files and completes the uploads, in [`Phase::Renaming`].

mod database;
mod file;
mod object;
#[cfg(feature = "parquet")]
mod old_parquet;
mod stages;
mod standard;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use database::DatabaseOutput;
pub(super) use database::{databases_that_committed, warn_of_unasked_databases};
use file::FileOutput;
use object::ObjectOutput;
#[cfg(feature = "parquet")]
pub(super) use old_parquet::OldStages;
use stages::Staged;
pub(super) use stages::Stages;
use standard::StandardOutput;

use super::bookmark::{Bookmark, OutputState, Phase};
use super::{Context, paths};
use crate::disk::{Disk, directory_of};
use crate::error::{Error, ErrorKind, Result};
use crate::job::file::Target;
use crate::job::history::failures;
use crate::job::plan::{JobPlan, Rows};
use crate::job::rejects::retry_name;
use crate::store::Store;
use crate::table::{Compression, Encoding, compression_of};

/// One kind of place that rows go to. A value is made from what the bookmark says of the output, so that a later
/// process can commit or abort what an earlier one staged.
trait Output {
    /// Opens the place that rows are appended to, cut back to the length that the bookmark has.
    fn stage(&self) -> Result<Staged>;

    /// Does all that can be done before the commit, once the last row is staged and synced. It returns the result,
    /// if that is not just the staged bytes.
    fn prepare(&self, _form: &Form<'_>) -> Result<Option<Prepared>> {
        Ok(None)
    }

    /// Fails if the commit is sure to fail, or if the prepared rows have gone without being committed.
    fn check_can_commit(&self) -> Result<()> {
        Ok(())
    }

    /// The phase in which it commits.
    fn commit_phase(&self) -> Phase;

    /// Makes the rows visible, all at once. A second call changes nothing. The caller syncs `changed`.
    fn commit(&self, changed: &mut Folders) -> Result<()>;

    /// Removes what was staged. It does not fail, because what stays behind only takes space.
    fn abort(&self);
}

/// A finished file under its hidden name.
struct Prepared {
    partial: PathBuf,
    len: u64,
}

/// What the finished output must look like.
struct Form<'a> {
    encoding: &'a Encoding,
    compression: Compression,
    /// How many bytes the encoder may use.
    memory: usize,
}

/// The run's outputs in order, and then its rejects file. Without a `plan`, a database output cannot commit.
fn outputs_of<'a>(store: &'a Store, plan: Option<&'a JobPlan>, run: &'a Bookmark) -> Vec<Box<dyn Output + 'a>> {
    let output = |(nth, state): (usize, &'a OutputState)| -> Box<dyn Output + 'a> {
        if let Some(file) = FileOutput::new(store, run, state) {
            if state.is_object() { Box::new(ObjectOutput::new(store, run, nth + 1, file)) } else { Box::new(file) }
        } else if state.database.is_some() {
            Box::new(DatabaseOutput { store, plan, run, nth })
        } else {
            Box::new(StandardOutput)
        }
    };
    run.files().enumerate().map(output).collect()
}

/// Chooses the names under which a new run stages its outputs.
pub(super) fn name_stages(context: Context<'_>, store: &Store, plan: &JobPlan, run: &mut Bookmark) -> Result<()> {
    let state = |(nth, (output, planned)): (usize, (&crate::job::file::Output, &crate::job::plan::OutputPlan))| {
        let state = match &output.target {
            // An output with no place has nothing to commit or to abort.
            _ if context.job.dry_run => OutputState::default(),
            Target::File(files) => match files.paths.first() {
                // A retry has only a few of the rows, so it leaves the earlier output in place. A cache is always whole.
                Some(path) if context.job.retry.is_some() && !matches!(planned.rows, Rows::Cache(..)) => {
                    let path = retry_name(store.disk(), path)?;
                    let name = Path::new(&output.name).with_file_name(path.file_name().unwrap_or_default());
                    let state = file::new_state(store, run, nth + 1, &path, &planned.encoding);
                    return Ok(OutputState { name: name.display().to_string(), ..state });
                }
                Some(path) => file::new_state(store, run, nth + 1, path, &planned.encoding),
                None => OutputState::default(),
            },
            Target::Database { url, .. } => database::new_state(run, nth + 1, url, plan),
        };
        Ok(OutputState { name: output.name.clone(), ..state })
    };
    let outputs = context.file.outputs.iter().zip(&plan.outputs).enumerate().map(state).collect::<Result<_>>()?;
    if !context.job.dry_run {
        run.rejects = file::new_state(store, run, 0, &context.file.rejects, &plan.rejects);
    }
    run.outputs = outputs;
    Ok(())
}

/// Makes every output ready to commit. The stages must be synced.
pub(super) fn prepare(context: Context<'_>, store: &Store, plan: &JobPlan, run: &mut Bookmark) -> Result<()> {
    // The name in the job decides the compression, even where it is a link to a file with another ending.
    let names = context.file.outputs.iter().map(|output| Path::new(&output.name)).chain([&*context.file.rejects]);
    let encodings = plan.outputs.iter().map(|output| &output.encoding).chain([&plan.rejects]);
    let memory = context.resources.build_memory() / 2;
    let forms =
        names.zip(encodings).map(|(name, encoding)| Form { encoding, compression: compression_of(name), memory });
    let outputs = outputs_of(store, Some(plan), run).into_iter().zip(forms);
    let files = outputs.map(|(output, form)| output.prepare(&form)).collect::<Result<Vec<_>>>()?;
    for (state, file) in run.outputs.iter_mut().chain([&mut run.rejects]).zip(files) {
        if let Some(((partial, _), file)) = state.rename.as_mut().zip(file) {
            (*partial, state.encoded_len) = (file.partial, Some(file.len));
        }
    }
    check_can_commit(store, run)
}

/// Finds what would stop the finish halfway, while the run can still be aborted if that is at all possible.
pub(super) fn check_can_commit(store: &Store, run: &Bookmark) -> Result<()> {
    outputs_of(store, None, run).iter().try_for_each(|output| output.check_can_commit())
}

pub(super) fn commit_databases(store: &Store, plan: &JobPlan, run: &Bookmark) -> Result<()> {
    assert_eq!(run.phase, Phase::Applying, "the store must know of a commit before a database does");
    let (outputs, mut changed) = (outputs_of(store, Some(plan), run), Folders::default());
    let mut due = outputs.iter().filter(|output| output.commit_phase() == Phase::Applying);
    due.try_for_each(|output| output.commit(&mut changed))?;
    changed.sync(store.disk())
}

/// Publishes the caches, after which the run cannot be undone, and then renames its files.
pub(super) fn publish(store: &mut Store, run: &mut Bookmark) -> Result<()> {
    run.phase = Phase::Renaming;
    store.publish(&run.encode()?)?;
    rename_files(store, run, Losses::Refuse).map(drop)
}

/// What to do about a file that cannot be given its name.
#[derive(Clone, Copy)]
pub(super) enum Losses<'a> {
    Refuse,
    /// Go on without it, and pass a warning to this function.
    Accept(&'a dyn Fn(&str)),
}

/// The last step of a finish, which leaves the store without an unfinished run. Returns false if a loss was accepted.
pub(super) fn rename_files(store: &mut Store, run: &Bookmark, losses: Losses<'_>) -> Result<bool> {
    assert_eq!(run.phase, Phase::Renaming, "no file gets its name before the caches are published");
    if let Losses::Refuse = losses {
        check_can_commit(store, run)?;
    }
    let (mut changed, mut is_whole) = (Folders::default(), true);
    for output in outputs_of(store, None, run).iter().filter(|output| output.commit_phase() == Phase::Renaming) {
        match (output.check_can_commit().and_then(|()| output.commit(&mut changed)), losses) {
            (Err(error), Losses::Accept(warn)) if is_lasting(&error) => {
                warn(error.message());
                is_whole = false;
            }
            (outcome, _) => outcome?,
        }
    }
    changed.sync(store.disk())?;
    paths::remove_leftovers(store);
    failures::remove(store, &run.job);
    store.publish(&[])?;
    Ok(is_whole)
}

/// Whether another attempt would fail too. An interrupt, or a full or failing disk, is no reason to give up an output.
fn is_lasting(error: &Error) -> bool {
    use std::io::ErrorKind::{IsADirectory, NotADirectory, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    let refusals = [IsADirectory, NotADirectory, PermissionDenied, ReadOnlyFilesystem, ResourceBusy];
    error.kind() != ErrorKind::Interrupted && error.io_kind().is_none_or(|kind| refusals.contains(&kind))
}

/// Removes all that a run has staged.
pub(super) fn abort(store: &Store, run: &Bookmark) {
    outputs_of(store, None, run).iter().for_each(|output| output.abort());
    paths::remove_leftovers(store);
}

/// Folders in which names have changed. They are collected so that each is synced once, however many outputs it has.
#[derive(Default)]
struct Folders(BTreeSet<PathBuf>);

impl Folders {
    fn add_folder_of(&mut self, path: &Path) {
        self.0.insert(directory_of(path).to_owned());
    }

    #[track_caller]
    fn sync(self, disk: &Disk) -> Result<()> {
        for folder in self.0 {
            disk.sync_directory(&folder)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restart_gives_up_a_lost_output_but_not_an_interrupted_one() {
        assert!(is_lasting(&Error::storage("the output is lost")));
        assert!(!is_lasting(&Error::new(ErrorKind::Interrupted, "interrupted")));
    }
}
