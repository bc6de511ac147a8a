//! Standard input and named pipes, with a wait that ends.

use std::io::{self, Stdin};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

/// Whether a path names a pipe, as `mkfifo` and a shell's `<(…)` make them.
pub(crate) fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|about| about.file_type().is_fifo())
}

/// Takes the error of a write to a pipe. Its kind is already `BrokenPipe` if the reader has gone.
pub(crate) fn pipe_error(cause: io::Error) -> io::Error {
    cause
}

pub(crate) enum Pipe {
    /// Its descriptor is read directly, because a poll would not see what the standard library has buffered.
    StandardInput(Stdin),
    Named(OwnedFd),
}

impl Pipe {
    pub fn standard_input() -> Self {
        Self::StandardInput(io::stdin())
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        // An ordinary open would wait for the pipe's writer, and no interrupt would end that wait.
        Ok(Self::Named(rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?))
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        match self {
            Self::StandardInput(input) => input.as_fd(),
            Self::Named(input) => input.as_fd(),
        }
    }

    /// Waits at most `timeout` for input or its end, and returns whether a read would now return at once.
    pub fn wait(&mut self, timeout: Duration) -> io::Result<bool> {
        let timeout = Timespec::try_from(timeout).map_err(io::Error::other)?;
        Ok(poll(&mut [PollFd::new(&self.descriptor(), PollFlags::IN)], Some(&timeout))? > 0)
    }

    /// Reads what [`Pipe::wait`] has found.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(self.descriptor(), buffer)?)
    }
}
