//! Takes processed batches in the order of the input: writes their rows, adds up their counts, and checkpoints.

use super::Pipeline;
use crate::error::{Error, Result};
use crate::job::Stage;
use crate::job::run::Context;
use crate::job::run::bookmark::Bookmark;
use crate::job::run::checkpoint::Checkpointer;
use crate::job::run::output::Stages;
use crate::lookup::Counts;
use crate::store::Store;
use crate::table::{Encoded, Position};

/// What became of one chunk of the input.
pub(super) struct Processed {
    pub outputs: Vec<Encoded>,
    pub rejects: Encoded,
    /// Why each rejected row was rejected, with its place.
    pub reasons: Vec<Error>,
    pub counts: Vec<Counts>,
    pub rows: u64,
    pub skipped: u64,
    /// Where the reader was after the chunk.
    pub position: Position,
    pub progress: Option<(u64, u64)>,
    /// Whether a checkpoint is due after it.
    pub is_checkpoint: bool,
    /// Whether the next batch has no turn at the store until this one is written.
    pub holds_turn: bool,
    pub failure: Option<Error>,
}

impl Processed {
    pub fn new(Pipeline { context, outputs, rejects, scratch, .. }: &Pipeline<'_>) -> Self {
        let kept_for_reuse = context.resources.room.usual / outputs.len().max(1);
        let encoded = |encoding| Encoded::new(encoding, scratch.spool(kept_for_reuse));
        Self {
            outputs: outputs.iter().map(|output| encoded(&output.encoding)).collect(),
            rejects: encoded(rejects),
            reasons: Vec::new(),
            counts: Vec::new(),
            rows: 0,
            skipped: 0,
            position: Position::default(),
            progress: None,
            is_checkpoint: false,
            holds_turn: false,
            failure: None,
        }
    }

    /// Readies a batch that is written for the next chunk.
    pub fn clear(&mut self) {
        debug_assert!(self.outputs.iter().chain([&self.rejects]).all(|encoded| encoded.rows == 0));
        (self.rows, self.skipped, self.counts, self.reasons, self.holds_turn) = Default::default();
    }

    /// How many bytes of its rows are in memory.
    pub fn held(&self) -> usize {
        self.outputs.iter().chain([&self.rejects]).map(Encoded::held).sum()
    }
}

pub(super) struct OrderedWriter<'a> {
    pub context: Context<'a>,
    pub bookmark: &'a mut Bookmark,
    pub stages: &'a mut Stages,
    pub checkpointer: Checkpointer,
}

impl OrderedWriter<'_> {
    /// Appends the rows of the next batch to the stages, or fails the run if the batch did.
    pub fn write(&mut self, batch: &mut Processed) -> Result<()> {
        let (bookmark, max_errors) = (&mut *self.bookmark, self.context.file.max_errors);
        let may_reject = max_errors.saturating_sub(bookmark.rejects.rows);
        if batch.reasons.len() as u64 > may_reject {
            return Err(too_many(batch.reasons.swap_remove(may_reject as usize), max_errors));
        }
        if let Some(failure) = batch.failure.take() {
            return Err(failure);
        }
        let stages = self.stages.outputs.iter_mut().chain([&mut self.stages.rejects]);
        let states = bookmark.outputs.iter_mut().chain([&mut bookmark.rejects]);
        for ((stage, state), encoded) in stages.zip(states).zip(batch.outputs.iter_mut().chain([&mut batch.rejects])) {
            if encoded.rows > 0 {
                stage.take(state, encoded)?;
            }
        }
        bookmark.lookups.iter_mut().zip(&batch.counts).for_each(|(state, counts)| state.counts.add(counts));
        bookmark.rows_read += batch.rows;
        bookmark.rows_skipped += batch.skipped;
        bookmark.position = std::mem::take(&mut batch.position);
        self.context.job.report(Stage::Loading, bookmark.rows_read, batch.progress);
        Ok(())
    }

    /// The store must hold the changes of just the batches that are written.
    pub fn checkpoint(&mut self, store: &mut Store) -> Result<()> {
        self.stages.settle(self.bookmark)?;
        self.checkpointer.begin(store, self.stages, self.bookmark)?;
        // A job that sets `checkpoint_rows` is promised that no more rows than that are redone.
        if self.context.file.checkpoint_rows.is_some() && !self.context.job.tuning.overlaps_checkpoints {
            self.checkpointer.wait()?;
        }
        Ok(())
    }
}

fn too_many(fatal: Error, max_errors: u64) -> Error {
    let advice = match max_errors {
        0 => "fix the row and run the same command again, or set `max_errors` to put such rows aside".to_owned(),
        _ => format!(
            "that is one more rejected row than max_errors = {max_errors} allows: fix the row or raise the limit, \
             and run the same command again"
        ),
    };
    fatal.with_further_hint(advice)
}
