//! A persistent, crash-safe lookup cache for data loads.
//!
//! | module | for |
//! |---|---|
//! | [`job`] | whole loads from a job file: what `lkp run` and `lkp check` do |
//! | [`lookup`] | static and dynamic lookups over typed rows, inside your own pipeline |
//! | [`store`] | the ordered key-value store under both |
//!
//! The features `cli`, `icu`, `parquet`, `excel`, `sqlite`, `postgres`, `odbc` and `s3` are on by default. `arrow`, which
//! `parquet` implies, adds lookups over record batches, and `rust_decimal` adds conversions to and from that crate's
//! numbers.
//!
//! Every failure is an [`Error`], and what lkp does is reported as events of the `tracing` crate.

// Each module imports only from those above it.

mod caller;

mod error;

mod value;

mod platform;

mod disk;

mod batch;

mod table;

pub mod store;

mod expr;

mod config;

mod cache;

pub mod lookup;

pub mod job;

#[cfg(any(feature = "cli", all(fuzzing, feature = "import")))]
mod import;

// For the binary and the Python package alone.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(any(test, fuzzing))]
mod testing;

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
mod manual {}

#[doc(hidden)]
pub use caller::Caller;
pub use error::{Error, ErrorKind, Result, StorageFault};
#[cfg(fuzzing)]
pub use testing::fuzzing;
pub use value::{Column, Date, Decimal, Timestamp, Type, Value};
