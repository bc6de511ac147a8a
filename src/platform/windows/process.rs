//! The process's stack, limits and user.

/// Does a command's work with the stack that a main thread has on Linux. On Windows it may have only 1 MiB.
#[cfg(feature = "cli")]
pub(crate) fn with_full_stack<T: Send>(work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work)?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// A process may have millions of handles.
pub(crate) fn open_files_limit() -> Option<u64> {
    None
}

/// The name of the user that the process runs as. Only PostgreSQL's client needs it, and finds it in the same way.
pub(crate) fn user_name() -> Option<String> {
    #[cfg(feature = "postgres")]
    return whoami::username().ok();
    #[cfg(not(feature = "postgres"))]
    None
}
