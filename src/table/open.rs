//! Opening a table that is in files.

use std::path::Path;

use super::folders::{open_with_path_columns, reopen_with_path_columns};
use super::text::TextReader;
use super::{Compression, Files, Format, Reader, RecordForms, Shape, TextOptions};
use crate::disk::{Disk, File, Mode, s3};
use crate::error::{Error, Result};

#[cfg(not(feature = "parquet"))]
pub(super) fn without_parquet() -> Error {
    Error::job("lkp was built without the `parquet` feature").with_hint("build it with `--features parquet`")
}

/// Reads headers only.
pub(crate) fn open_files(disk: &Disk, files: &Files, shape: &Shape) -> Result<Box<dyn Reader>> {
    let nulls = files.text.null.as_deref().unwrap_or_default();
    open_with_path_columns(&files.paths, nulls, shape, &|shape| open_format(disk, files, shape))
}

/// Opens a rejects file as the table that its rows came from, which had these `options`.
pub(crate) fn open_rejects(
    disk: &Disk,
    path: &Path,
    forms: &RecordForms,
    options: &TextOptions,
    shape: &Shape,
) -> Result<Box<dyn Reader>> {
    let open = |shape: &Shape| super::text::open_rejects(disk, path, forms, options, shape);
    reopen_with_path_columns(forms, options.null.as_deref().unwrap_or_default(), shape, &open)
}

fn open_format(disk: &Disk, files: &Files, shape: &Shape) -> Result<Box<dyn Reader>> {
    match files.format {
        #[cfg(feature = "parquet")]
        Format::Parquet => super::parquet::open(disk, files, shape),
        #[cfg(not(feature = "parquet"))]
        Format::Parquet => Err(without_parquet()),
        _ => Ok(Box::new(TextReader::open(disk, files, shape)?)),
    }
}

/// What the endings of a file's name say about it.
pub(crate) fn format_of(path: &Path) -> Option<(Format, Compression)> {
    let compression = compression_of(path);
    let inner = if compression == Compression::None { path } else { Path::new(path.file_stem()?) };
    let format = match ending(inner)?.as_str() {
        "csv" | "txt" => Format::Csv,
        "tsv" => Format::Tsv,
        "jsonl" | "ndjson" => Format::JsonLines,
        "json" => Format::Json,
        "xlsx" | "xlsm" | "xls" | "ods" if compression == Compression::None => Format::Workbook,
        "parquet" if compression == Compression::None => Format::Parquet,
        _ => return None,
    };
    Some((format, compression))
}

pub(crate) fn compression_of(path: &Path) -> Compression {
    match ending(path).as_deref() {
        Some("gz") => Compression::Gzip,
        Some("zst") => Compression::Zstd,
        _ => Compression::None,
    }
}

fn ending(path: &Path) -> Option<String> {
    Some(path.extension()?.to_str()?.to_ascii_lowercase())
}

/// Refuses a folder, a device or a pipe, without opening it: that would wait for a pipe's writer.
pub(crate) fn check_regular(path: &Path) -> Result<()> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(Error::job(format!("{} is not a regular file", path.display())).with_hint(
            "name a file, or a glob such as `*.csv`; a pipe is read only once, so it can only be the input",
        ));
    }
    Ok(())
}

/// Opens a file that a job names, so that its absence is the job's fault.
pub(super) fn open_input(disk: &Disk, path: &Path) -> Result<File> {
    check_regular(path)?;
    disk.open_if_present(path, Mode::Read)?
        .ok_or_else(|| Error::job(format!("{} does not exist", path.display())).with_hint(hint_for_missing(path)))
}

/// What to look at when a path names nothing.
pub(super) fn hint_for_missing(path: &Path) -> &'static str {
    if s3::is_object(path) {
        "write the object's key without % escapes, and in its exact letter case; to read a folder, end the path in \
         `/**`"
    } else if path.to_string_lossy().contains("://") {
        "the only URL that a `path` can be is s3://bucket/key"
    } else {
        "a relative path starts at the job file's folder, or on the command line at the current one"
    }
}

/// The hash of a file that a job names.
pub(crate) fn content_hash(disk: &Disk, path: &Path) -> Result<u128> {
    open_input(disk, path)?.content_hash()
}
