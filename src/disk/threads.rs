//! Work that several threads share.

use std::collections::VecDeque;
use std::io::Read;
use std::ops::{Deref, DerefMut};
use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::Builder;
use std::time::{Duration, Instant};

use super::serial::{Activity, Timed};
use crate::error::{Error, ErrorKind, Result};

/// The stack of a thread that sorts, encodes or writes. It counts against the memory of that work.
pub(crate) const STACK: usize = 512 << 10;

/// Runs `work` on this thread and on `threads - 1` others.
pub(crate) fn in_parallel<T: Send>(threads: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    on_threads(threads, Builder::new, work)
}

fn on_threads<T: Send>(threads: usize, builder: impl Fn() -> Builder, work: impl Fn() -> T + Sync) -> Vec<T> {
    let _timed = (threads > 1).then(|| Activity::Parallel.begin());
    std::thread::scope(|scope| {
        // Where the system refuses a thread, the others do its share.
        let others: Vec<_> = (1..threads).filter_map(|_| builder().spawn_scoped(scope, &work).ok()).collect();
        let own = work();
        let joined = others.into_iter().map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        std::iter::once(own).chain(joined).collect()
    })
}

/// Does `own` on this thread, and meanwhile `other` on another one.
pub(crate) fn alongside<A, B: Send>(own: impl FnOnce() -> A, other: impl FnOnce() -> B + Send) -> (A, B) {
    let other = Mutex::new(Some(other));
    let run_other = || lock(&other).take().map(|work| work());
    std::thread::scope(|scope| {
        let (thread, own) = (Builder::new().spawn_scoped(scope, run_other), own());
        // Where the system refuses a thread, this one does both.
        match thread.map_or_else(|_| run_other(), |it| it.join().unwrap_or_else(|panic| resume_unwind(panic))) {
            Some(other) => (own, other),
            None => unreachable!("only one thread takes the work"),
        }
    })
}

/// A panic reaches the caller when its thread is joined, so a poisoned lock need not report it again.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Like [`lock`], for a lock that is held so briefly that a wait is shorter than falling asleep and being woken.
pub(crate) fn lock_soon<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    const YIELDS: usize = 400;
    let attempt = |_| mutex.try_lock().inspect_err(|_| std::thread::yield_now()).ok();
    (0..YIELDS).find_map(attempt).unwrap_or_else(|| lock(mutex))
}

/// Long work calls this now and then, and stops if it fails.
pub(crate) type GoOn<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// A flag that asks long work to stop.
#[derive(Clone, Default)]
pub(crate) struct Interrupt(pub Arc<AtomicBool>);

impl Interrupt {
    pub fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) { Err(Self::error()) } else { Ok(()) }
    }

    pub fn error() -> Error {
        Error::new(ErrorKind::Interrupted, "interrupted").with_hint("the same command resumes the run")
    }

    /// A reader that fails once the flag is set.
    pub fn reading<R: Read>(&self, reader: R) -> impl Read {
        struct Checked<'a, R>(&'a Interrupt, R);
        impl<R: Read> Read for Checked<'_, R> {
            fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
                self.0.check().map_err(std::io::Error::other)?;
                self.1.read(buffer)
            }
        }
        Checked(self, reader)
    }

    /// A check that fails only once `grace` has passed since it first saw the flag, so that short work can finish.
    pub fn with_grace(self, grace: Duration) -> impl Fn() -> Result<()> + Send + Sync {
        let noticed = OnceLock::new();
        move || match self.check() {
            Err(_) if noticed.get_or_init(Instant::now).elapsed() < grace => Ok(()),
            outcome => outcome,
        }
    }
}

/// The threads that a piece of work may use.
#[derive(Clone, Copy)]
pub(crate) struct Workers<'a> {
    pub threads: usize,
    pub go_on: GoOn<'a>,
}

impl Workers<'_> {
    /// No more threads than there are tasks.
    pub fn at_most(self, tasks: usize) -> Self {
        Self { threads: self.threads.min(tasks), ..self }
    }

    /// Does tasks on all threads, and returns the error of the earliest task that fails.
    ///
    /// `claim` gives the next task, and runs on one thread at a time. Each thread has one `S` for its buffers.
    pub fn run<S: Default, T>(
        self,
        claim: impl FnMut(&mut S) -> Result<Option<T>> + Send,
        work: impl Fn(&Ticket<'_>, T, &mut S) -> Result<()> + Sync,
    ) -> Result<()> {
        self.run_on(|| Builder::new().stack_size(STACK), claim, work)
    }

    fn run_on<S: Default, T>(
        self,
        builder: impl Fn() -> Builder,
        claim: impl FnMut(&mut S) -> Result<Option<T>> + Send,
        work: impl Fn(&Ticket<'_>, T, &mut S) -> Result<()> + Sync,
    ) -> Result<()> {
        let line = Line { first_failed: Mutex::new(usize::MAX), moved: Condvar::new() };
        let claims = Mutex::new((claim, 0));
        let serve = || -> Result<(), (usize, Error)> {
            let mut state = S::default();
            loop {
                let mut guard = lock(&claims);
                if *lock(&line.first_failed) != usize::MAX {
                    return Ok(());
                }
                let ((claim, claimed), timed) = (&mut *guard, Activity::Reading.begin());
                let mut ticket = Ticket { number: *claimed, line: &line, is_done: false };
                let failed = |error| (ticket.number, error);
                let Some(task) = (self.go_on)().and_then(|()| claim(&mut state)).map_err(failed)? else {
                    ticket.is_done = true;
                    return Ok(());
                };
                *claimed += 1;
                drop((timed, guard));
                work(&ticket, task, &mut state).map_err(failed)?;
                ticket.is_done = true;
            }
        };
        let outcomes = on_threads(self.threads, builder, serve);
        let first = outcomes.into_iter().filter_map(Result::err).min_by_key(|(number, _)| *number);
        first.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Like [`Workers::run`], for tasks that are known beforehand.
    pub fn for_each<S: Default, T>(
        self,
        mut tasks: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(&Ticket<'_>, T, &mut S) -> Result<()> + Sync,
    ) -> Result<()> {
        self.at_most(tasks.len()).run(|_| Ok(tasks.next()), work)
    }

    /// Like [`Workers::for_each`], on threads whose stacks are large enough to evaluate expressions.
    pub fn evaluate_each(self, tasks: usize, work: impl Fn(&Ticket<'_>) -> Result<()> + Sync) -> Result<()> {
        let mut numbers = 0..tasks;
        self.at_most(tasks).run_on(Builder::new, |(): &mut ()| Ok(numbers.next()), |ticket, _, ()| work(ticket))
    }
}

/// One item for each thread, of which a thread borrows the one that has been idle longest. So the items get about the
/// same amount of work, however it is shared among the threads.
pub(crate) struct Shelf<T>(Mutex<VecDeque<T>>);

impl<T> FromIterator<T> for Shelf<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(Mutex::new(items.into_iter().collect()))
    }
}

impl<T> Shelf<T> {
    pub fn borrow<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let Some(mut item) = lock(&self.0).pop_front() else { unreachable!("each thread has an item") };
        let result = work(&mut item);
        lock(&self.0).push_back(item);
        result
    }

    pub fn into_items(self) -> impl ExactSizeIterator<Item = T> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter()
    }
}

struct Line {
    first_failed: Mutex<usize>,
    moved: Condvar,
}

/// The place of a task among those of one [`Workers::run`].
pub(crate) struct Ticket<'a> {
    pub number: usize,
    line: &'a Line,
    is_done: bool,
}

impl Drop for Ticket<'_> {
    /// After an error or a panic, the later tasks must not wait for this one.
    fn drop(&mut self) {
        if !self.is_done {
            let mut first_failed = lock(&self.line.first_failed);
            *first_failed = self.number.min(*first_failed);
            self.line.moved.notify_all();
        }
    }
}

/// A value that the tasks of one [`Workers::run`] use in their order. Every task must end its turn.
pub(crate) struct InOrder<T> {
    /// It changes only under the lock of the tasks' line.
    next: AtomicUsize,
    value: Mutex<T>,
}

pub(crate) struct OwnTurn<'a, T> {
    value: MutexGuard<'a, T>,
    _timed: Timed,
}

impl<T> Deref for OwnTurn<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for OwnTurn<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T> InOrder<T> {
    pub fn new(value: T) -> Self {
        Self { next: AtomicUsize::new(0), value: Mutex::new(value) }
    }

    /// Waits until every earlier task has ended its turn. A task may call this many times within its own turn.
    pub fn wait(&self, ticket: &Ticket<'_>) -> Result<OwnTurn<'_, T>> {
        let is_early =
            |first_failed: &mut usize| self.next.load(Relaxed) < ticket.number && ticket.number < *first_failed;
        drop(ticket.line.moved.wait_while(lock(&ticket.line.first_failed), is_early));
        match self.next.load(Relaxed) == ticket.number {
            true => Ok(OwnTurn { value: lock(&self.value), _timed: Activity::Appending.begin() }),
            // Nobody sees this error, since that of the earlier task takes its place.
            false => Err(Error::storage("an earlier task has failed")),
        }
    }

    pub fn end_turn(&self, ticket: &Ticket<'_>, turn: OwnTurn<'_, T>) {
        drop(turn);
        let _line = lock(&ticket.line.first_failed);
        assert_eq!(self.next.swap(ticket.number + 1, Relaxed), ticket.number, "a task ends only its own turn");
        ticket.line.moved.notify_all();
    }

    pub fn into_inner(self) -> T {
        self.value.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers_in_order(threads: usize, fails: impl Fn(usize) -> bool + Sync) -> Result<Vec<usize>> {
        let numbers = InOrder::new(Vec::new());
        Workers { threads, go_on: &|| Ok(()) }.for_each(0..200, |ticket, number: usize, (): &mut ()| {
            if fails(number) {
                return Err(Error::data(number.to_string()));
            }
            let mut turn = numbers.wait(ticket)?;
            turn.push(number);
            numbers.end_turn(ticket, turn);
            Ok(())
        })?;
        Ok(numbers.into_inner())
    }

    #[test]
    fn turns_follow_the_order_of_the_tasks_and_the_earliest_error_is_reported() {
        for threads in [1, 2, 16] {
            assert_eq!(numbers_in_order(threads, |_| false).unwrap(), Vec::from_iter(0..200));
            assert_eq!(numbers_in_order(threads, |number| number > 90 && number % 3 == 0).unwrap_err().message(), "93");
        }
    }

    #[test]
    fn a_panic_leaves_no_task_waiting() {
        let panics = |number| if number == 50 { resume_unwind(Box::new("on purpose")) } else { false };
        assert!(std::panic::catch_unwind(|| numbers_in_order(4, panics)).is_err());
    }
}
