//! What is particular to a dry run.
//!
//! It is a run like any other up to the last row of its outputs. But its store is a scratch copy, its outputs keep only
//! their first bytes, and it ends where a run would begin to commit.

use super::bookmark::Bookmark;
use super::{Context, Run};
use crate::error::{Error, Result};
use crate::job::plan::JobPlan;
use crate::job::{FirstRows, Status, Summary};
use crate::store::Snapshot;
use crate::table::Encoding;

/// How many rows of each output are shown.
const SHOWN_ROWS: usize = 10;

/// Refuses a line that several files have, and warns where a real run would not start afresh as a dry run does.
pub(super) fn check(Context { job, file, .. }: Context<'_>, plan: &JobPlan) -> Result<()> {
    if let Some(files) = plan.input.files.as_ref().filter(|files| files.paths.len() > 1 && job.trace.is_some()) {
        return Err(Error::job(format!(
            "{} matches {} files, so a line number does not identify a row",
            file.input.name,
            files.paths.len()
        ))
        .with_hint_for(|caller| format!("name one of the files with {}", caller.input())));
    }
    let Some(snapshot) = Snapshot::open_if_present(&job.disk, &file.store)? else { return Ok(()) };
    if let Some(run) = Bookmark::decode(&snapshot.latest_bookmark()?)?.filter(|_| !job.restart) {
        job.warn(&format!("the store has an unfinished run of {}, which this command ignores", run.job));
    }
    Ok(())
}

impl Run<'_> {
    /// Whether a limit may have kept the run from the end of its input.
    pub(super) fn is_cut_short(&self) -> bool {
        self.context.job.limit.is_some_and(|limit| self.bookmark.rows_read >= limit)
    }

    pub(super) fn dry_summary(&self) -> Summary {
        let rejects = self.context.file.rejects.display().to_string();
        let names = self.bookmark.outputs.iter().map(|state| &state.name).chain([&rejects]);
        let encodings = self.plan.outputs.iter().map(|output| &output.encoding).chain([&self.plan.rejects]);
        let stages = self.stages.outputs.iter().chain([&self.stages.rejects]);
        let first_rows = names.zip(encodings).zip(stages).filter_map(|((name, encoding), stage)| {
            let Encoding::Text(encoder) = encoding else { unreachable!("a dry run writes every output as text") };
            let text = encoder.first_rows(stage.first_bytes(), SHOWN_ROWS);
            (!text.is_empty()).then(|| FirstRows { name: name.clone(), text: encoder.decode(text) })
        });
        Summary { status: Status::DryRun, run: None, first_rows: first_rows.collect(), ..self.bookmark.summary(0) }
    }
}
