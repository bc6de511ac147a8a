//! Linux and macOS.

mod access;
mod files;
#[cfg(feature = "cli")]
mod interrupts;
mod memory;
#[cfg(feature = "odbc")]
mod odbc;
mod paths;
mod pipe;
mod process;

pub(crate) use access::*;
pub(crate) use files::*;
#[cfg(feature = "cli")]
pub(crate) use interrupts::*;
pub(crate) use memory::*;
#[cfg(feature = "odbc")]
pub(crate) use odbc::*;
pub(crate) use paths::*;
pub(crate) use pipe::*;
pub(crate) use process::*;
