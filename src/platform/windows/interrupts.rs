//! Ctrl-C and Ctrl-Break.
//!
//! The console is asked directly. signal-hook would go through the C runtime, and relies on a query of the previous
//! handler that not every runtime has.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};

use windows_sys::Win32::Foundation::{FALSE, TRUE};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};
use windows_sys::core::BOOL;

/// Each flag, with its exit code.
static FLAGS: Mutex<Vec<(Arc<AtomicBool>, u8)>> = Mutex::new(Vec::new());

/// From now on, either key sets the flag. If it is set already, the process ends at once with `exit_code`.
#[allow(unsafe_code)]
pub(crate) fn catch_interrupts(flag: &Arc<AtomicBool>, exit_code: u8) -> io::Result<()> {
    let mut flags = FLAGS.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: The handler lasts as long as the process, and may run on any thread.
    if flags.is_empty() && unsafe { SetConsoleCtrlHandler(Some(handle), TRUE) } == FALSE {
        return Err(io::Error::last_os_error());
    }
    flags.push((Arc::clone(flag), exit_code));
    Ok(())
}

/// Windows calls this on a new thread, so it may take a lock. Other events end the process, as a kill would.
#[allow(unsafe_code)]
extern "system" fn handle(event: u32) -> BOOL {
    if event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT {
        return FALSE;
    }
    for (flag, exit_code) in FLAGS.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        if flag.swap(true, SeqCst) {
            // SAFETY: The handle is this process's own. An ordinary exit could wait for a database driver to unload.
            unsafe { TerminateProcess(GetCurrentProcess(), (*exit_code).into()) };
        }
    }
    TRUE
}
