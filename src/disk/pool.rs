//! One pool of threads for the work that goes on in the background of a process.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::threads::{STACK, lock};
use crate::error::{Error, Result};

/// A thread that has had no work for this long ends, and gives its stack back.
const IDLE_LIMIT: Duration = Duration::from_millis(500);

/// A task calls its argument when its work is done, just before it hands over the result.
type Task = Box<dyn FnOnce(&dyn Fn()) + Send>;

#[derive(Default)]
struct Queue {
    tasks: VecDeque<Task>,
    /// How many threads are free, beyond those that the queued tasks will take.
    free: usize,
}

#[derive(Default)]
struct Pool {
    process: u32,
    stack: usize,
    queue: Mutex<Queue>,
    has_task: Condvar,
    /// A forked process has none of its parent's threads, and may find the lock held for ever. It starts a new pool.
    after_fork: OnceLock<Box<Pool>>,
}

impl Pool {
    fn of_this_process() -> &'static Self {
        static FIRST: OnceLock<Box<Pool>> = OnceLock::new();
        let process = std::process::id();
        let mut link = &FIRST;
        loop {
            let pool = link.get_or_init(|| Box::new(Self { process, stack: STACK, ..Self::default() }));
            if pool.process == process && pool.after_fork.get().is_none() {
                return pool;
            }
            link = &pool.after_fork;
        }
    }

    /// A task never waits for another, so the pool has as many threads as its callers have tasks at one time.
    fn run(&'static self, task: Task) {
        let mut queue = lock(&self.queue);
        if queue.free > 0 {
            queue.free -= 1;
            self.has_task.notify_one();
        } else if std::thread::Builder::new().stack_size(self.stack).spawn(|| self.serve()).is_err() {
            drop(queue);
            return task(&|| ());
        }
        queue.tasks.push_back(task);
    }

    fn serve(&self) {
        loop {
            let waited =
                self.has_task.wait_timeout_while(lock(&self.queue), IDLE_LIMIT, |queue| queue.tasks.is_empty());
            let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
            let Some(task) = queue.tasks.pop_front() else {
                queue.free -= 1;
                return;
            };
            drop(queue);
            task(&|| lock(&self.queue).free += 1);
        }
    }
}

/// Work that goes on beside its owner, and never outlasts it.
pub(crate) struct Background<T> {
    outcome: Mutex<Receiver<std::thread::Result<Result<T>>>>,
    process: u32,
}

impl<T: Send + 'static> Background<T> {
    /// If the system refuses a thread, the work is done before this returns. So it must not wait for its owner.
    pub fn start(work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        Self::start_in(Pool::of_this_process(), work)
    }

    fn start_in(pool: &'static Pool, work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        let (sender, receiver) = sync_channel(1);
        let task: Task = Box::new(move |set_free| {
            let outcome = catch_unwind(AssertUnwindSafe(work));
            // The owner may start its next task as soon as it has the outcome, and should then find this thread.
            set_free();
            let _ = sender.send(outcome);
        });
        pool.run(task);
        Self { outcome: Mutex::new(receiver), process: pool.process }
    }

    pub fn wait(self) -> Result<T> {
        let outcome = self.receive().ok_or_else(|| {
            Error::storage("the process was forked while lkp was working, and the child cannot finish that work")
        });
        outcome?.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl<T> Background<T> {
    fn receive(&self) -> Option<std::thread::Result<Result<T>>> {
        if self.process == std::process::id() { lock(&self.outcome).recv().ok() } else { None }
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.receive();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use super::*;

    #[test]
    fn tasks_run_at_the_same_time() {
        let barrier = Arc::new(Barrier::new(5));
        let start = |number: usize| {
            let barrier = Arc::clone(&barrier);
            Background::start(move || Ok((barrier.wait(), number).1))
        };
        let tasks: Vec<_> = (0..5).map(start).collect();
        assert_eq!(Vec::from_iter(tasks.into_iter().map(|task| task.wait().unwrap())), [0, 1, 2, 3, 4]);
    }

    #[test]
    fn a_panic_reaches_the_owner_and_the_pool_goes_on() {
        let task = Background::<()>::start(|| resume_unwind(Box::new("on purpose")));
        assert!(catch_unwind(AssertUnwindSafe(|| task.wait())).is_err());
        assert_eq!(Background::start(|| Ok(7)).wait().unwrap(), 7);
    }

    #[test]
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    fn the_owner_does_the_work_if_the_system_refuses_a_thread() {
        // No address space has room for such a stack.
        let pool = Box::leak(Box::new(Pool { process: std::process::id(), stack: 1 << 60, ..Pool::default() }));
        let task = Background::start_in(pool, || Ok(std::thread::current().id()));
        assert_eq!(task.wait().unwrap(), std::thread::current().id());
    }
}
