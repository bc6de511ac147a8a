//! The process's stack, limits and user.

use std::ffi::CStr;

/// Does a command's work on the main thread, whose stack is large enough.
#[cfg(feature = "cli")]
pub(crate) fn with_full_stack<T: Send>(work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    Ok(work())
}

/// How many files the process may have open, if there is a limit.
pub(crate) fn open_files_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current
}

/// The name of the user that the process runs as.
#[allow(unsafe_code)]
pub(crate) fn user_name() -> Option<String> {
    let (mut entry, mut found, mut strings) =
        (std::mem::MaybeUninit::uninit(), std::ptr::null_mut(), vec![0; 16 << 10]);
    // SAFETY: The call writes only to the entry and to `strings`, whose length it is given. If it sets `found`, that
    // points to the filled entry, whose name is a C string within `strings`.
    unsafe {
        libc::getpwuid_r(libc::geteuid(), entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &raw mut found);
        Some(CStr::from_ptr(found.as_ref()?.pw_name).to_string_lossy().into_owned())
    }
}
