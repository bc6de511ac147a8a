//! Delimited text, fixed-width text and JSON.
//!
//! A [`source`] yields a file's text, [`header`] finds its columns, and the [`reader`] cuts it into chunks with one
//! [`scan`]. The offsets from that scan serve the decoders, [`delimited`] and [`json`], and then [`raw`], which copies
//! fields to an output without decoding them.
//!
//! What real exports add to a table is dealt with before its values are decoded: [`form`] recognizes it below the
//! header, [`trailer`] at the end of the file, and [`padding`] around the fields.
//!
//! The rarer formats take the same path. The source drops a [`footer`], and turns a [`json_array`] into lines.
//! [`rewrite`] makes plain fields of those that are padded, [`extended`] or of [`fixed_width`]. The sheet of a workbook
//! comes as lines too, and has a decoder for its [`cells`].

mod cells;
mod delimited;
mod dialect;
mod encoder;
mod extended;
mod faults;
mod fixed_width;
mod footer;
mod form;
#[cfg(feature = "cli")]
mod guess;
mod header;
mod json;
mod json_array;
mod padding;
mod raw;
mod reader;
mod record_form;
mod rejects;
mod rewrite;
mod rows;
mod scan;
mod schema;
mod source;
mod stream;
#[cfg(test)]
mod tests;
mod trailer;

#[cfg(feature = "excel")]
pub(super) use cells::UNCALCULATED;
use dialect::{Dialect, Syntax};
pub(crate) use encoder::TextEncoder;
#[cfg(feature = "cli")]
pub(crate) use faults::NULL_WORDS;
#[cfg(feature = "cli")]
pub(crate) use guess::likely_names;
use padding::Padding;
pub(super) use raw::RawRows;
pub(super) use reader::TextReader;
pub(crate) use record_form::RecordForms;
pub(crate) use rejects::open_rejects;
pub(crate) use stream::Stream;

use super::shape::MAX_COLUMNS;
