//! Linux and macOS.

mod access;
mod files;
#[cfg(feature = "odbc")]
mod library;
mod memory;
mod paths;
mod pipe;
mod process;

pub(crate) use access::*;
pub(crate) use files::*;
#[cfg(feature = "odbc")]
pub(crate) use library::*;
pub(crate) use memory::*;
pub(crate) use paths::*;
pub(crate) use pipe::*;
pub(crate) use process::*;
