//! Readers and writers of tables: text, JSON, workbooks, Parquet and databases.

#[cfg(feature = "arrow")]
pub(crate) mod arrow;
mod batch;
mod compression;
pub(crate) mod database;
mod encoded;
mod folders;
mod open;
#[cfg(any(feature = "parquet", feature = "excel"))]
mod panics;
#[cfg(feature = "parquet")]
mod parquet;
mod reader;
pub(crate) mod row_file;
#[cfg(test)]
pub(crate) mod samples;
mod shape;
mod spec;
mod text;
mod warnings;
#[cfg(feature = "excel")]
mod workbook;

pub(crate) use batch::Batch;
use compression::compress;
pub(crate) use encoded::{Appender, Encoded, Encoding, Mark, Piece, write_to_stdout};
pub(crate) use folders::{Glob, PathColumns};
pub(crate) use open::{check_regular, compression_of, content_hash, format_of, open_files, open_rejects};
#[cfg(feature = "parquet")]
pub(crate) use parquet::read_old_stage;
pub(crate) use reader::{Chunk, Decoder, Position, Reader};
pub(crate) use spec::*;
pub(crate) use text::RecordForms;
#[cfg(feature = "cli")]
pub(crate) use text::{NULL_WORDS, likely_names};
pub(crate) use text::{Stream, TextEncoder};
pub(crate) use warnings::Warnings;
