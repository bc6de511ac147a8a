//! Standard input and pipes, read so that a run is never stuck waiting for a writer that has nothing to say.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::platform::Pipe;

/// How long rows wait for more input to share their chunk.
pub(super) const PATIENCE: Duration = Duration::from_millis(15);

/// The decoder of text reads this many bytes at once to look for a byte order mark, and cannot be stopped halfway.
const MARK_LEN: usize = 3;

/// How a run reads standard input or a pipe. Clones share the flags.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stream {
    /// Whether somebody waits for each row's result, so that the rows which have come must not wait for others.
    pub(super) is_awaited: bool,
    interrupt: Arc<AtomicBool>,
    is_abandoned: Arc<AtomicBool>,
}

impl Stream {
    pub fn new(is_awaited: bool, interrupt: &Arc<AtomicBool>) -> Self {
        Self { is_awaited, interrupt: Arc::clone(interrupt), is_abandoned: Arc::default() }
    }

    /// Ends the wait for input, because the run has failed.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    /// Opens the pipe, or else standard input. Its reads fail with `WouldBlock` if no input comes within [`PATIENCE`].
    pub(super) fn open(&self, pipe: Option<&Path>) -> Result<impl Read + Send + use<>> {
        let input = match pipe {
            Some(path) => Pipe::open(path).map_err(|cause| Error::io("open", path, &cause))?,
            None => Pipe::standard_input(),
        };
        Ok(OpenStream { stream: self.clone(), input, bytes_read: 0 })
    }
}

struct OpenStream {
    stream: Stream,
    input: Pipe,
    bytes_read: usize,
}

impl Read for OpenStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.input.wait(PATIENCE)? {
            if self.stream.interrupt.load(Relaxed) || self.stream.is_abandoned.load(Relaxed) {
                return Err(Error::new(ErrorKind::Interrupted, "interrupted").into());
            }
            if self.bytes_read >= MARK_LEN {
                return Err(io::ErrorKind::WouldBlock.into());
            }
        }
        let read = self.input.read(buffer)?;
        self.bytes_read = self.bytes_read.saturating_add(read);
        Ok(read)
    }
}
