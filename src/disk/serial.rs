//! Times the work that only one thread can do, since that is what limits a run on many cores.
//!
//! It is off unless a benchmark asks for it. `benches/serial.py` turns the times into shares.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// What a thread is doing. Where activities nest, the time counts for the innermost.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Activity {
    /// No other thread has work.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Alone,
    Parallel,
    /// Each of these holds one lock: on a reader, on the store, on the outputs, or on the end of a segment.
    Reading,
    Changing,
    Writing,
    Appending,
}

static IS_ON: AtomicBool = AtomicBool::new(false);
static NANOS: [AtomicU64; 6] = [const { AtomicU64::new(0) }; 6];

thread_local! {
    static CURRENT: Cell<Option<(Activity, Instant)>> = const { Cell::new(None) };
}

/// Counts a thread's time for an activity until it is dropped.
#[must_use]
pub(crate) struct Timed {
    outer: Option<Activity>,
}

impl Activity {
    pub fn begin(self) -> Timed {
        Timed { outer: switch_to(Some(self)) }
    }
}

impl Drop for Timed {
    fn drop(&mut self) {
        switch_to(self.outer);
    }
}

fn switch_to(next: Option<Activity>) -> Option<Activity> {
    let now = IS_ON.load(Relaxed).then(Instant::now)?;
    let (ended, since) = CURRENT.replace(next.map(|next| (next, now)))?;
    NANOS[ended as usize].fetch_add((now - since).as_nanos() as u64, Relaxed);
    Some(ended)
}

/// Does `work`, and returns the seconds of each serial activity in it.
#[cfg(feature = "cli")]
pub(crate) fn measure<T>(work: impl FnOnce() -> T) -> (T, [(Activity, f64); 5]) {
    use Activity::{Alone, Appending, Changing, Reading, Writing};
    IS_ON.store(true, Relaxed);
    let timed = Alone.begin();
    let result = work();
    drop(timed);
    (
        result,
        [Alone, Reading, Changing, Writing, Appending].map(|it| (it, NANOS[it as usize].load(Relaxed) as f64 / 1e9)),
    )
}
