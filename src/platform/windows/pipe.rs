//! Standard input, with a wait that ends.
//!
//! No one call waits with a timeout for a console, a pipe and a file, so a thread does the reads that may block.

use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use windows_sys::Win32::Foundation::ERROR_PIPE_NOT_CONNECTED;

/// The most that the thread reads at once. It is at most two such blocks ahead.
const BLOCK: usize = 64 << 10;

/// A named pipe is not read as a stream, because each look at its path would use up one of its connections.
pub(crate) fn is_pipe(_path: &Path) -> bool {
    false
}

/// Takes the error of a write to a pipe, and gives it the kind `BrokenPipe` however the reader has gone.
pub(crate) fn pipe_error(cause: io::Error) -> io::Error {
    let is_disconnected = cause.raw_os_error() == Some(ERROR_PIPE_NOT_CONNECTED.cast_signed());
    if is_disconnected { io::Error::new(ErrorKind::BrokenPipe, cause) } else { cause }
}

pub(crate) struct Pipe {
    /// The thread starts at the first wait, so that an input which is opened but never read loses nothing.
    blocks: Option<Receiver<io::Result<Vec<u8>>>>,
    block: Cursor<Vec<u8>>,
}

impl Pipe {
    pub fn standard_input() -> Self {
        Self { blocks: None, block: Cursor::default() }
    }

    /// No path [is a pipe](is_pipe).
    pub fn open(_path: &Path) -> io::Result<Self> {
        Err(ErrorKind::Unsupported.into())
    }

    /// Waits at most `timeout` for input or its end, and returns whether a read would now return at once.
    pub fn wait(&mut self, timeout: Duration) -> io::Result<bool> {
        if self.block.position() < self.block.get_ref().len() as u64 {
            return Ok(true);
        }
        let blocks = match &mut self.blocks {
            Some(blocks) => blocks,
            missing => {
                let (sender, blocks) = sync_channel(1);
                std::thread::Builder::new().spawn(move || forward(&sender))?;
                missing.insert(blocks)
            }
        };
        match blocks.recv_timeout(timeout) {
            Ok(block) => self.block = Cursor::new(block?),
            Err(RecvTimeoutError::Timeout) => return Ok(false),
            // The input has ended, and the read will find the last block used up.
            Err(RecvTimeoutError::Disconnected) => {}
        }
        Ok(true)
    }

    /// Reads what [`Pipe::wait`] has found.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.block.read(buffer)
    }
}

/// Sends standard input on until it ends or nobody wants more. A failed read is no end, so its error is sent too.
fn forward(sender: &SyncSender<io::Result<Vec<u8>>>) {
    let mut buffer = vec![0; BLOCK];
    loop {
        let read = io::stdin().read(&mut buffer);
        if matches!(read, Ok(0)) || sender.send(read.map(|len| buffer[..len].to_vec())).is_err() {
            return;
        }
    }
}
