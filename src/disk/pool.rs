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
            let pool = link.get_or_init(|| Box::new(Self { process, ..Self::default() }));
            if pool.process == process && pool.after_fork.get().is_none() {
                return pool;
            }
            link = &pool.after_fork;
        }
    }

    /// A task never waits for another, so the pool has as many threads as its callers have tasks at one time.
    fn run(&'static self, task: Task) -> std::io::Result<()> {
        let mut queue = lock(&self.queue);
        if queue.free == 0 {
            std::thread::Builder::new().stack_size(STACK).spawn(|| self.serve())?;
        } else {
            queue.free -= 1;
            self.has_task.notify_one();
        }
        queue.tasks.push_back(task);
        Ok(())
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
    pub fn start(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        let (pool, (sender, receiver)) = (Pool::of_this_process(), sync_channel(1));
        let task: Task = Box::new(move |set_free| {
            let outcome = catch_unwind(AssertUnwindSafe(work));
            // The owner may start its next task as soon as it has the outcome, and should then find this thread.
            set_free();
            let _ = sender.send(outcome);
        });
        pool.run(task).map_err(|cause| Error::storage(format!("cannot start a thread: {cause}")))?;
        Ok(Self { outcome: Mutex::new(receiver), process: pool.process })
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
            Background::start(move || Ok((barrier.wait(), number).1)).unwrap()
        };
        let tasks: Vec<_> = (0..5).map(start).collect();
        assert_eq!(Vec::from_iter(tasks.into_iter().map(|task| task.wait().unwrap())), [0, 1, 2, 3, 4]);
    }

    #[test]
    fn a_panic_reaches_the_owner_and_the_pool_goes_on() {
        let task = Background::<()>::start(|| resume_unwind(Box::new("on purpose"))).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| task.wait())).is_err());
        assert_eq!(Background::start(|| Ok(7)).unwrap().wait().unwrap(), 7);
    }
}
