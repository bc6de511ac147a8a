//! Puts batches in order where they share something: the store, and the memory for a wide row.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::disk::lock;
use crate::disk::serial::{Activity, Timed};
use crate::error::{Error, Result};
use crate::store::{Savepoint, Store};

/// How many bytes the values of one attempt, and the changes that it makes, may take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    /// Every thread has this much.
    pub usual: usize,
    /// There is this much once in a run. Only the oldest batch that is not yet written may use it, for a single row.
    pub wide: usize,
    /// The changes that are not flushed may take this much. They can be committed only between two batches.
    pub overlays: usize,
}

/// The queue of a run's batches, which are numbered in the order of the input.
pub(crate) struct Turns<'s> {
    store: Mutex<Option<&'s mut Store>>,
    pub room: Room,
    /// The number of the batch that may have the store.
    next: Counter,
    /// How many batches have been written.
    written: Counter,
}

impl<'s> Turns<'s> {
    /// Static lookups need no store.
    pub fn new(store: Option<&'s mut Store>, room: Room) -> Self {
        Self { store: Mutex::new(store), room, next: Counter::default(), written: Counter::default() }
    }

    /// With `lasts_until_written`, the turn stays with the batch until it is written, as a checkpoint needs.
    pub fn turn(&self, number: u64, lasts_until_written: bool) -> Turn<'_, 's> {
        Turn { turns: self, number, lasts_until_written, state: State::Waiting }
    }

    /// Gives the store to the writer of a batch that still holds its turn, so that it has no changes of later batches.
    pub fn with_store<T>(&self, number: u64, work: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        let next = self.next.value.load(SeqCst);
        assert!(next <= number || next == STOPPED, "batch {next} has had its turn before the checkpoint of {number}");
        work(lock(&self.store).as_deref_mut().ok_or_else(no_store)?)
    }

    /// Notes that a batch is written, and passes its turn on if it has not done so itself.
    pub fn mark_written(&self, number: u64) {
        self.next.raise_to(number + 1);
        self.written.raise_to(number + 1);
    }

    /// Waits until all batches before this one are written. Nothing that they need can be held by a later one, so the
    /// wait always ends.
    pub fn wait_until_oldest(&self, number: u64) -> Result<()> {
        self.written.wait_for(number)
    }

    pub fn wait_until_written(&self, number: u64) -> Result<()> {
        self.written.wait_for(number + 1)
    }

    pub fn is_stopped(&self) -> bool {
        self.written.value.load(SeqCst) == STOPPED
    }

    /// Ends all waiting, because the run has failed.
    pub fn stop(&self) {
        self.mark_written(STOPPED - 1);
    }
}

/// One batch's place in the queue.
pub(crate) struct Turn<'t, 's> {
    turns: &'t Turns<'s>,
    number: u64,
    lasts_until_written: bool,
    state: State<'t, 's>,
}

enum State<'t, 's> {
    Waiting,
    Holding {
        store: MutexGuard<'t, Option<&'s mut Store>>,
        /// The store as the batch found it.
        start: Savepoint,
        /// Whether the store's owner has savepoints of its own, which must outlast the turn.
        has_earlier_savepoints: bool,
        _timed: Timed,
    },
    Passed,
}

impl Turn<'_, '_> {
    pub fn room(&self) -> Room {
        self.turns.room
    }

    pub fn wait_until_oldest(&self) -> Result<()> {
        self.turns.wait_until_oldest(self.number)
    }

    pub fn is_held(&self) -> bool {
        matches!(self.state, State::Holding { .. })
    }

    pub fn is_passed(&self) -> bool {
        matches!(self.state, State::Passed)
    }

    /// Waits for the turn, unless this batch has it.
    pub fn store(&mut self) -> Result<&mut Store> {
        if let State::Waiting = self.state {
            self.turns.next.wait_for(self.number)?;
            let mut guard = lock(&self.turns.store);
            let store = guard.as_deref_mut().ok_or_else(no_store)?;
            let (has_earlier_savepoints, start) = (store.has_savepoints(), store.savepoint());
            self.state =
                State::Holding { store: guard, start, has_earlier_savepoints, _timed: Activity::Changing.begin() };
        }
        match &mut self.state {
            State::Holding { store, .. } => store.as_deref_mut().ok_or_else(no_store),
            _ => unreachable!("a batch asked for the store after it had passed its turn on"),
        }
    }

    /// Fails the run if one batch has changed so much that the overlays no longer fit.
    pub fn check_overlays(&mut self) -> Result<()> {
        if self.store()?.overlay_memory() <= self.turns.room.overlays {
            return Ok(());
        }
        Err(Error::storage("the changes that one row makes to the dynamic caches do not fit in `memory`")
            .with_hint("raise `memory`, and run the same command again"))
    }

    /// Moves the overlays to disk if the batch has half filled their room, as rows do that rewrite long histories. What the
    /// batch has done so far can then no longer be undone.
    pub fn spill_if_full(&mut self) -> Result<()> {
        let limit = self.turns.room.overlays / 2;
        if let State::Holding { store, start, has_earlier_savepoints: false, .. } = &mut self.state
            && let Some(store) = store.as_deref_mut().filter(|store| store.overlay_memory() > limit)
        {
            store.spill()?;
            *start = store.savepoint();
        }
        Ok(())
    }

    /// `None` if the batch does not hold the store. It then has changed nothing yet, or nothing that can be undone.
    pub fn savepoint(&mut self) -> Option<Savepoint> {
        if let State::Holding { store, .. } = &mut self.state {
            store.as_deref_mut().map(Store::savepoint)
        } else {
            None
        }
    }

    pub fn rollback(&mut self, savepoint: Option<Savepoint>) -> Result<()> {
        match self.state {
            // Without a savepoint, the attempt began before the batch had the store, so all its changes are undone.
            State::Holding { start, .. } => self.store()?.rollback(savepoint.unwrap_or(start)),
            _ => Ok(()),
        }
    }

    /// Makes the batch's changes final, and lets the next batch have the store unless this one keeps its turn.
    pub fn pass_on(&mut self) {
        if let State::Holding { mut store, has_earlier_savepoints, .. } =
            std::mem::replace(&mut self.state, State::Passed)
        {
            if let Some(store) = store.as_deref_mut().filter(|_| !has_earlier_savepoints) {
                store.forget_savepoints();
                self.lasts_until_written |= store.needs_flush();
            }
            drop(store);
            if !self.lasts_until_written {
                self.turns.next.raise_to(self.number + 1);
            }
        }
    }

    /// Keeps later batches from the store, unless it is too late for that.
    pub fn hold_until_written(&mut self) {
        self.lasts_until_written |= !self.is_passed();
    }

    /// Whether the next batch must wait until this one is written. That is so if a checkpoint is due after it, if it
    /// has filled the overlays, or if it has failed the run.
    pub fn lasts_until_written(&self) -> bool {
        self.lasts_until_written
    }
}

fn no_store() -> Error {
    Error::job("a static lookup cannot write to the store")
}

/// The count that ends all waiting.
const STOPPED: u64 = u64::MAX;

/// A number that only rises, and that threads can wait for.
#[derive(Default)]
struct Counter {
    value: AtomicU64,
    sleepers: Mutex<usize>,
    risen: Condvar,
}

impl Counter {
    fn raise_to(&self, value: u64) {
        self.value.fetch_max(value, SeqCst);
        if *lock(&self.sleepers) > 0 {
            self.risen.notify_all();
        }
    }

    fn wait_for(&self, value: u64) -> Result<()> {
        // Most waits are shorter than falling asleep and being woken.
        const YIELDS: usize = 400;
        let is_below = || self.value.load(SeqCst) < value;
        (0..YIELDS).take_while(|_| is_below()).for_each(|_| std::thread::yield_now());
        if is_below() {
            let mut sleepers = lock(&self.sleepers);
            *sleepers += 1;
            *self.risen.wait_while(sleepers, |_| is_below()).unwrap_or_else(PoisonError::into_inner) -= 1;
        }
        // The error that stopped the run is the one that its caller gets.
        if self.value.load(SeqCst) == STOPPED { Err(Error::storage("the run has stopped")) } else { Ok(()) }
    }
}
