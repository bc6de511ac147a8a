//! SQLite, PostgreSQL and ODBC databases as input, source and output.
//!
//! The files here hold what is the same for all databases. What differs is behind [`connection::Connection`] and its
//! supertrait [`dialect::Dialect`], which each database implements in a folder of its own.

#![cfg_attr(
    not(all(feature = "sqlite", feature = "postgres", feature = "odbc")),
    allow(dead_code, reason = "a client is left out")
)]

mod changes;
mod connection;
mod connection_string;
mod dialect;
mod field;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
#[cfg(feature = "odbc")]
mod odbc;
mod output;
mod password_file;
#[cfg(feature = "postgres")]
mod postgres;
mod postgres_text;
mod probe;
mod reader;
mod replace;
mod reversal;
mod run_column;
mod runs;
mod session;
mod source;
mod spellings;
#[cfg(feature = "sqlite")]
mod sqlite;
mod synchronize;
mod target;
#[cfg(test)]
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod tests;
mod url;

pub(crate) use changes::{check_fingerprint, fingerprint, open_since};
pub(crate) use output::{Destination, Mode, apply, check, check_deletes, is_applied, label_of};
pub(crate) use probe::Test;
pub(crate) use reader::open;
pub(crate) use replace::Scope;
pub(crate) use reversal::{Reversal, Section, Way, Written};
pub(crate) use run_column::RunColumn;
pub(crate) use session::Session;
pub(crate) use source::{Relation, Source};
pub(crate) use synchronize::Synced;
pub(crate) use url::Url;
