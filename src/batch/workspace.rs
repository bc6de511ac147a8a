//! The memory in which the values of some rows are computed.

use std::any::Any;
use std::cell::OnceCell;
use std::sync::Arc;

use super::Fault;
use crate::value::Arena;

/// An arena with a limit. Steps that make values of unknown size check the limit as they go.
pub(crate) struct Workspace {
    pub arena: Arena,
    room: usize,
    kept: OnceCell<Box<Kept>>,
}

/// A list that only grows, so that what is in it can be borrowed while more is added.
struct Kept {
    value: Arc<dyn Any + Send + Sync>,
    next: OnceCell<Box<Kept>>,
}

impl Workspace {
    pub fn new(room: usize) -> Self {
        Self { arena: Arena::new(), room, kept: OnceCell::new() }
    }

    /// For work on a single row whose size nothing else limits.
    pub fn unlimited() -> Self {
        Self::new(usize::MAX)
    }

    /// Frees all values. The memory stays for the next rows, unless it is far more than they may have.
    pub fn reset(&mut self, room: usize) {
        self.arena.reset();
        if self.arena.allocated_bytes() / 2 > room {
            self.arena = Arena::new();
        }
        (self.room, self.kept) = (room, OnceCell::new());
    }

    /// Keeps something that values may point into, for as long as they last.
    pub fn keep<T: Any + Send + Sync>(&self, value: Arc<T>) -> &T {
        let mut link = &self.kept;
        loop {
            let kept = link.get_or_init(|| Box::new(Kept { value: value.clone(), next: OnceCell::new() }));
            if let Some(same) = kept.value.downcast_ref().filter(|kept| std::ptr::eq(*kept, &*value)) {
                return same;
            }
            link = &kept.next;
        }
    }

    pub fn room(&self) -> usize {
        self.room
    }

    #[inline]
    pub fn used(&self) -> usize {
        self.arena.allocated_bytes() - self.arena.chunk_capacity()
    }

    /// Fails unless there is room for what has been made so far and for `more` bytes.
    #[inline]
    pub fn check_room(&self, more: usize) -> Result<(), Fault> {
        if self.used() + more > self.room { Err(Fault::TooWide) } else { Ok(()) }
    }
}
