//! A checkpoint: the outputs are synced, and only then does the commit that counts on them become whole.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::bookmark::Bookmark;
use super::output::Stages;
use crate::disk::Background;
use crate::error::Result;
use crate::store::Store;

/// Waits for the disk on a thread of its own, while the run goes on.
#[derive(Default)]
pub(super) struct Checkpointer {
    running: Option<Background<()>>,
    pub is_busy: Arc<AtomicBool>,
}

impl Checkpointer {
    /// The store must hold the changes of just the rows that `run` counts.
    pub fn begin(&mut self, store: &mut Store, stages: &mut Stages, run: &Bookmark) -> Result<()> {
        self.wait()?;
        if !store.can_log() {
            return flush(store, stages, run);
        }
        // The frame's body is written now. Its header, which makes it count, is written after the outputs are synced.
        let (sync_outputs, commit) = (stages.syncer(run), store.begin_commit(&run.encode()?)?);
        let is_busy = Arc::clone(&self.is_busy);
        is_busy.store(true, SeqCst);
        self.running = Some(Background::start(move || {
            let done = sync_outputs().and_then(|()| commit.finish());
            is_busy.store(false, SeqCst);
            done
        }));
        Ok(())
    }

    pub fn wait(&mut self) -> Result<()> {
        self.running.take().map_or(Ok(()), Background::wait)
    }
}

/// A checkpoint that turns the overlays into segments, and is done when it returns.
///
/// No other checkpoint may be under way, and the stages must hold all the rows that `run` counts.
pub(super) fn flush(store: &mut Store, stages: &mut Stages, run: &Bookmark) -> Result<()> {
    stages.syncer(run)()?;
    store.flush(&run.encode()?)
}
