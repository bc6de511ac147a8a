//! Runs the threads of a load over one stretch of the input.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard};

use super::Pipeline;
use super::feed::Feed;
use super::ordered_writer::{OrderedWriter, Processed};
use super::presort::{Presorter, StretchAnswers, outgrown};
use super::worker::Worker;
use crate::disk::serial::Activity;
use crate::disk::{in_parallel, lock, lock_soon};
use crate::error::{Error, Result};
use crate::lookup::Turns;
use crate::store::Store;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    /// The presorted answers are used up, or a cache has outgrown memory.
    OfStretch,
    OfInput,
    Interrupted,
}

pub(super) struct Stretch<'s, 'f, 'w> {
    pipeline: &'s Pipeline<'s>,
    intake: Mutex<Intake<'s, 'f>>,
    turns: Turns<'s>,
    outbox: Mutex<Outbox<'s, 'w>>,
    /// How many bytes of cached rows a row of the input meets, on average.
    cached_row_bytes: usize,
    /// Whether a cache has outgrown the machine's memory, so that the next probes should be presorted.
    must_end_for_presort: AtomicBool,
}

/// The side of the input, which one thread has at a time.
struct Intake<'s, 'f> {
    feed: &'s mut Feed<'f>,
    answers: Option<StretchAnswers>,
    next: u64,
    end: Option<End>,
}

/// Batches that wait for the earlier ones to be written.
struct Outbox<'s, 'w> {
    waiting: BTreeMap<u64, Processed>,
    /// The buffers of batches that are written.
    spare: Vec<Processed>,
    next: u64,
    /// `None` while a thread is writing with it, and after a failure.
    writer: Option<&'s mut OrderedWriter<'w>>,
    failure: Option<Error>,
}

/// Keeps the other threads from waiting for one that has panicked.
struct StopOnPanic<'t, 's>(&'t Turns<'s>);

impl Drop for StopOnPanic<'_, '_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.stop();
        }
    }
}

impl<'s, 'f, 'w> Stretch<'s, 'f, 'w> {
    pub fn run(
        pipeline: &'s Pipeline<'s>,
        store: &'s mut Store,
        feed: &'s mut Feed<'f>,
        presorter: &mut Presorter<'_>,
        writer: &'s mut OrderedWriter<'w>,
    ) -> Result<End> {
        let resources = pipeline.context.resources;
        let cached_row_bytes = pipeline.chain.cached_row_bytes(store);
        feed.cutter.expect(cached_row_bytes.max(pipeline.computed_row_bytes.load(SeqCst)));
        let answers = presorter.answer_stretch(pipeline.chain, store, feed)?;
        let outbox =
            Outbox { waiting: BTreeMap::new(), spare: Vec::new(), next: 0, writer: Some(writer), failure: None };
        let stretch = Self {
            pipeline,
            must_end_for_presort: answers.is_some().into(),
            intake: Mutex::new(Intake { feed, answers, next: 0, end: None }),
            turns: Turns::new(Some(store), resources.room),
            outbox: Mutex::new(outbox),
            cached_row_bytes,
        };
        in_parallel(resources.threads, || stretch.work());
        lock(&stretch.outbox).failure.take().map_or_else(|| Ok(lock(&stretch.intake).end.unwrap_or(End::OfInput)), Err)
    }

    fn work(&self) {
        let _guard = StopOnPanic(&self.turns);
        let resources = self.pipeline.context.resources;
        let (mut worker, mut batch) = (Worker::new(self.pipeline, &self.turns), Processed::new(self.pipeline));
        while let Some((number, intake)) = self.read(&mut worker, &mut batch) {
            let has_rows = intake.end.is_none();
            // There is memory for only one wide chunk, so its thread keeps the intake locked until it is written. For any
            // other chunk the lock is dropped here.
            let closed_intake = Some(intake).filter(|_| has_rows && resources.is_wide(&worker.chunk));
            if closed_intake.is_some() && self.turns.wait_until_oldest(number).is_err() {
                return;
            }
            if has_rows && let Err(error) = worker.process(number, &mut batch) {
                batch.failure = Some(error);
            }
            if closed_intake.is_some() {
                worker = Worker::new(self.pipeline, &self.turns);
            }
            let is_large = closed_intake.is_some() || batch.held() > resources.room.usual;
            batch = self.write(number, batch).unwrap_or_else(|| Processed::new(self.pipeline));
            if closed_intake.is_none() {
                self.pipeline.backlog.work();
                self.pipeline.decoder.work_ahead();
            }
            // A thread may run ahead of a slow one only so far, because each waiting batch takes memory.
            let awaited = match is_large {
                true => Some(number),
                false if lock(&self.outbox).has_room(resources.room.usual) => None,
                false => number.checked_sub(resources.threads as u64 + 1),
            };
            if awaited.is_some_and(|awaited| self.turns.wait_until_written(awaited).is_err()) {
                return;
            }
        }
    }

    /// Reads the next chunk, and returns its number. The last batch of a stretch has no rows, but only a position.
    fn read(
        &self,
        worker: &mut Worker<'_, '_>,
        batch: &mut Processed,
    ) -> Option<(u64, MutexGuard<'_, Intake<'s, 'f>>)> {
        batch.clear();
        let (mut intake, _timed) = (lock_soon(&self.intake), Activity::Reading.begin());
        if self.turns.is_stopped() {
            return None;
        }
        let Intake { feed, answers, next, end: end @ None } = &mut *intake else { return None };
        let number = std::mem::replace(next, *next + 1);
        // The chunks of a presorted stretch must be cut as they were when its probes were gathered.
        if answers.is_none() {
            feed.cutter.expect(self.cached_row_bytes.max(self.pipeline.computed_row_bytes.load(SeqCst)));
        }
        let is_at_end =
            answers.as_ref().map_or_else(|| self.must_end_for_presort.load(SeqCst), |it| number >= it.chunks);
        let mut read = || {
            if self.pipeline.context.job.is_interrupted() {
                return Ok(Some(End::Interrupted));
            } else if is_at_end {
                return Ok(Some(End::OfStretch));
            } else if !feed.cutter.next(feed.reader, &mut worker.chunk)? {
                return Ok(Some(End::OfInput));
            }
            answers.as_mut().map_or(Ok(()), |answers| answers.of_chunk(number, &mut worker.presorted)).map(|()| None)
        };
        *end = read().unwrap_or_else(|error| {
            batch.failure = Some(error);
            Some(End::OfInput)
        });
        batch.is_checkpoint = match end {
            None => feed.is_checkpoint_due(),
            Some(end) => *end == End::Interrupted && feed.is_resumable,
        };
        (batch.position, batch.progress) = (feed.reader.position(), feed.reader.progress());
        Some((number, intake))
    }

    /// Hands a batch in, and writes all that are ready unless another thread is at it. Returns buffers to reuse.
    fn write(&self, number: u64, batch: Processed) -> Option<Processed> {
        let mut outbox = lock(&self.outbox);
        outbox.waiting.insert(number, batch);
        let Some(writer) = outbox.writer.take() else { return outbox.spare.pop() };
        while let Some((number, mut batch)) = outbox.take_next() {
            drop(outbox);
            if let Err(error) = self.write_one(writer, number, &mut batch) {
                lock(&self.outbox).failure = Some(error);
                self.turns.stop();
                self.pipeline.stream.abandon();
                return None;
            }
            self.turns.mark_written(number);
            outbox = lock(&self.outbox);
            if outbox.spare.len() <= self.pipeline.context.resources.threads {
                outbox.spare.push(batch);
            }
        }
        outbox.writer = Some(writer);
        outbox.spare.pop()
    }

    fn write_one(&self, writer: &mut OrderedWriter<'_>, number: u64, batch: &mut Processed) -> Result<()> {
        let Pipeline { context, chain, rows_rejected, .. } = self.pipeline;
        let _timed = Activity::Writing.begin();
        writer.write(batch)?;
        rows_rejected.store(writer.bookmark.rejects.rows, SeqCst);
        if !batch.is_checkpoint && !batch.holds_turn {
            return Ok(());
        }
        self.turns.with_store(number, |store| {
            if batch.is_checkpoint || store.needs_flush() {
                writer.checkpoint(store)?;
                self.must_end_for_presort.fetch_or(!outgrown(*context, chain, store).is_empty(), SeqCst);
            }
            Ok(())
        })
    }
}

impl Outbox<'_, '_> {
    /// Whether the waiting batches hold fewer than `bytes`. Many small ones may wait, so that the other threads go on
    /// while the disk holds up the one that writes.
    fn has_room(&self, bytes: usize) -> bool {
        const MOST_BATCHES: usize = 64;
        self.waiting.len() < MOST_BATCHES && self.waiting.values().map(Processed::held).sum::<usize>() < bytes
    }

    fn take_next(&mut self) -> Option<(u64, Processed)> {
        self.waiting.remove_entry(&self.next).inspect(|_| self.next += 1)
    }
}
