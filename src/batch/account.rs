//! The one account of a run's memory. Whatever needs a large buffer reserves it here first.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Result};

/// Clones share the account.
#[derive(Clone, Debug)]
pub(crate) struct Account {
    free: Arc<AtomicUsize>,
    size: usize,
}

/// Memory that goes back to its account when this is dropped.
#[derive(Debug)]
#[must_use]
pub(crate) struct Reservation {
    account: Account,
    bytes: usize,
}

impl Account {
    pub fn new(bytes: usize) -> Self {
        Self { free: Arc::new(AtomicUsize::new(bytes)), size: bytes }
    }

    pub fn free(&self) -> usize {
        self.free.load(Relaxed)
    }

    /// Adds bytes that the caller has reserved in another account, and keeps reserved.
    #[cfg(feature = "parquet")]
    pub fn deposit(&self, bytes: usize) {
        self.free.fetch_add(bytes, Relaxed);
    }

    /// For a buffer that only makes the run quicker.
    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        self.try_reserve_leaving(bytes, 0)
    }

    /// For a large buffer that only makes the run quicker, and is kept to its end. All of these together leave half of the
    /// account, and no less than the window of most compressed files, to what the run may still need.
    pub fn try_reserve_spare(&self, bytes: usize) -> Option<Reservation> {
        const LEAST_LEFT: usize = 128 << 20;
        self.try_reserve_leaving(bytes, LEAST_LEFT.max(self.size / 2))
    }

    fn try_reserve_leaving(&self, bytes: usize, least_left: usize) -> Option<Reservation> {
        let left = |free: usize| free.checked_sub(bytes).filter(|&left| left >= least_left);
        let taken = self.free.fetch_update(Relaxed, Relaxed, left);
        taken.ok().map(|_| Reservation { account: self.clone(), bytes })
    }

    /// For a buffer that the run cannot do without. `what` is the subject of the error's sentence.
    pub fn reserve(&self, bytes: usize, what: impl Display) -> Result<Reservation> {
        self.try_reserve(bytes).ok_or_else(|| {
            let (needed, free) = (bytes.div_ceil(1 << 20), self.free() >> 20);
            Error::data(format!("{what} needs {needed} MiB, and only {free} MiB of `memory` are left for it"))
                .with_hint("raise `memory`")
        })
    }

    /// For a stage that spills to disk, and so can work with any amount.
    pub fn reserve_up_to(&self, bytes: usize) -> Reservation {
        let (Ok(free) | Err(free)) = self.free.fetch_update(Relaxed, Relaxed, |free| Some(free.saturating_sub(bytes)));
        Reservation { account: self.clone(), bytes: bytes.min(free) }
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Gives back what turned out not to be needed.
    pub fn release(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        self.account.free.fetch_add(bytes, Relaxed);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.account.free.fetch_add(self.bytes, Relaxed);
    }
}
