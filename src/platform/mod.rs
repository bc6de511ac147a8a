//! The calls that differ between operating systems. Each system's folder offers the same names, and no other module
//! calls the system except through the standard library.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// What the system knows of a file without reading it.
pub(crate) struct FileStatus {
    /// The device, and the file's number on it.
    pub identity: (u64, u64),
    pub len: u64,
    /// When the content and when the metadata last changed, in nanoseconds since 1970.
    pub times: [i128; 2],
}

/// When the permissions of a file are copied to the one that will replace it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AccessCopy {
    /// The new file is not finished, so its owner must be able to open it again and write.
    Writable,
    /// The copy is exact, and synced.
    Final,
}

/// Why no new file can be renamed to a path.
pub(crate) struct Obstacle {
    pub reason: &'static str,
    pub hint: &'static str,
}

/// How a map is about to be read.
#[derive(Clone, Copy)]
pub(crate) enum Advice {
    Normal,
    Random,
    Sequential,
    /// Nearly every page will be touched, or no longer. Neither changes the order that was last advised.
    Dense,
    Sparse,
}

/// What lkp knows of the system's ODBC driver manager.
#[cfg(feature = "odbc")]
pub(crate) struct OdbcManager {
    pub name: &'static str,
    /// Whether a driver that is set to UTF-8 gets and gives narrow text unchanged.
    pub is_narrow_text_utf8: bool,
    pub how_to_install: &'static str,
    pub how_to_add_source: &'static str,
}
