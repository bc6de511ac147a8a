//! Adds the columns that come from a file's path to the rows of any reader.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::PathColumns;
use crate::batch::{Buffer, Span, Stored};
use crate::error::{Error, Result, excerpt};
use crate::table::{Batch, Chunk, Decoder, Position, Reader, RecordForms, Shape, TextEncoder};
use crate::value::{Arena, Column, Datum, Equality, Type, find_column, same_name, text};

/// Hive, Spark, Arrow, Polars and DuckDB all name the folder of NULL so.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

type Open<'a> = &'a dyn Fn(&Shape) -> Result<Box<dyn Reader>>;

/// `open` opens the files themselves. `nulls` are the words that the table has for NULL.
pub(in crate::table) fn open_with_path_columns(
    paths: &[PathBuf],
    nulls: &[String],
    shape: &Shape,
    open: Open<'_>,
) -> Result<Box<dyn Reader>> {
    let rules = &shape.path_columns;
    if rules.is_empty() {
        return open(shape);
    }
    let keys = rules.keys(paths)?;
    let mut reader = WithPaths::open(rules, &keys, nulls, shape, open)?;
    reader.forms = reader.inner.record_forms().map(|forms| forms.with_path_columns(rules, keys, paths));
    reader.hash_paths(paths);
    reader.values.paths = Some(paths.into());
    Ok(Box::new(reader))
}

/// For the rows of a rejects file, each of which names the file that it came from.
pub(in crate::table) fn reopen_with_path_columns(
    forms: &RecordForms,
    nulls: &[String],
    shape: &Shape,
    open: Open<'_>,
) -> Result<Box<dyn Reader>> {
    let Some((rules, keys)) = forms.path_columns() else { return open(shape) };
    Ok(Box::new(WithPaths { forms: Some(forms.clone()), ..WithPaths::open(rules, keys, nulls, shape, open)? }))
}

struct WithPaths {
    inner: Box<dyn Reader>,
    columns: Vec<Column>,
    untyped: Vec<bool>,
    values: PathValues,
    forms: Option<RecordForms>,
    /// For each number of files, a hash of what their paths give.
    path_hashes: Vec<u128>,
}

#[derive(Clone)]
struct PathValues {
    rules: PathColumns,
    added: Vec<Added>,
    nulls: Vec<String>,
    /// `None` for a rejects file.
    paths: Option<Arc<[PathBuf]>>,
}

#[derive(Clone)]
struct Added {
    /// The key of its folder. The file's name has none.
    key: Option<String>,
    column: Column,
    place: usize,
}

impl WithPaths {
    fn open(rules: &PathColumns, keys: &[String], nulls: &[String], shape: &Shape, open: Open<'_>) -> Result<Self> {
        let named = keys.iter().map(|key| (Some(key.clone()), shape.job_name(key)));
        let named = Vec::from_iter(named.chain(rules.file_column.as_deref().map(|name| (None, name))));
        // A JSON table would take a declared name for a key of its own.
        let mut own_shape = shape.clone();
        let is_added = |name: &str| named.iter().any(|(_, added)| same_name(added, name));
        own_shape.types.retain(|(name, _)| !is_added(name));
        own_shape.mentioned.retain(|name| !is_added(name));
        let inner = open(&own_shape)?;

        let (mut columns, mut untyped, mut added) = (inner.columns().to_vec(), inner.untyped(), Vec::<Added>::new());
        for (key, name) in named {
            let found = find_column(&columns, name);
            // Some writers keep a partition's column in its files too. The folder decides then, as it does in Spark.
            if found.is_some_and(|place| key.is_none() || added.iter().any(|other| other.place == place)) {
                let hint = if key.is_none() { "give `file_column` another name" } else { "rename one of the folders" };
                return Err(Error::job(format!("two columns are named `{name}`")).with_hint(hint));
            }
            let place = found.unwrap_or(columns.len());
            if found.is_none() {
                columns.push(Column::new(name, Type::String));
                untyped.push(key.is_some());
            }
            if let Some(ty) = shape.declared(name) {
                (columns[place].ty, untyped[place]) = (ty, false);
            }
            added.push(Added { key, column: columns[place].clone(), place });
        }
        let values = PathValues { rules: rules.clone(), added, nulls: nulls.to_vec(), paths: None };
        Ok(Self { inner, columns, untyped, values, forms: None, path_hashes: Vec::new() })
    }

    fn hash_paths(&mut self, paths: &[PathBuf]) {
        let (rules, mut hasher) = (&self.values.rules, XxHash3_128::new());
        self.path_hashes.push(0);
        for path in paths {
            hasher.write(&rules.salt(path).to_le_bytes());
            if rules.file_column.is_some() {
                hasher.write(rules.name_of(path).as_os_str().as_encoded_bytes());
            }
            self.path_hashes.push(hasher.finish_128());
        }
    }

    /// A file that was renamed gives other rows, so a position has to prove the paths as well.
    fn hash_before(&self, position: &Position) -> u128 {
        self.path_hashes.get(position.finished.len() + usize::from(position.offset > 0)).copied().unwrap_or(0)
    }

    fn wanted_of_files(&self, wanted: &[bool]) -> Vec<bool> {
        let is_own = |place| !self.values.added.iter().any(|added| added.place == place);
        (0..self.inner.columns().len()).map(|place| wanted[place] && is_own(place)).collect()
    }
}

impl Reader for WithPaths {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn untyped(&self) -> Vec<bool> {
        self.untyped.clone()
    }

    fn equality(&self, column: usize) -> Equality {
        if column < self.inner.columns().len() { self.inner.equality(column) } else { Equality::Exact }
    }

    fn unit(&self) -> &'static str {
        self.inner.unit()
    }

    fn require(&self, wanted: &[bool]) -> Result<()> {
        self.inner.require(&self.wanted_of_files(wanted))
    }

    fn record_forms(&self) -> Option<&RecordForms> {
        self.forms.as_ref()
    }

    fn decoder(&mut self, wanted: &[bool]) -> Box<dyn Decoder> {
        let inner = self.inner.decoder(&self.wanted_of_files(wanted));
        Box::new(PathDecoder { inner, values: self.values.clone(), wanted: wanted.to_vec() })
    }

    fn copies_to(&self, encoder: &TextEncoder) -> bool {
        self.inner.copies_to(encoder)
    }

    fn is_from_path(&self, column: usize) -> bool {
        self.values.added.iter().any(|added| added.place == column)
    }

    fn next(&mut self, chunk: &mut Chunk, records: usize, bytes: usize) -> Result<bool> {
        self.inner.next(chunk, records, bytes)
    }

    fn position(&self) -> Position {
        let position = self.inner.position();
        let own = if position.offset > 0 { position.hash } else { 0 };
        Position { hash: own ^ self.hash_before(&position), ..position }
    }

    fn resume(&mut self, position: &Position) -> Result<bool> {
        let hash = position.hash ^ self.hash_before(position);
        Ok((position.offset > 0 || hash == 0) && self.inner.resume(&Position { hash, ..position.clone() })?)
    }

    fn progress(&self) -> Option<(u64, u64)> {
        self.inner.progress()
    }
}

impl PathValues {
    fn value<'a>(&self, Added { key, column, .. }: &Added, path: &Path, arena: &'a Arena) -> Result<Datum<'a>> {
        let Some(key) = key else {
            let name = self.rules.name_of(path);
            return text::parse(arena.alloc_str(&name.to_string_lossy()).as_bytes(), column.ty, arena);
        };
        let folder = self.rules.partitions(path).into_iter().find(|folder| same_name(&folder.key, key));
        let folder = folder.ok_or_else(|| Error::data(format!("the row's file has no folder `{key}=`")))?;
        let value = percent_encoding::percent_decode_str(&folder.value)
            .decode_utf8()
            .map_err(|_| Error::data(format!("the escapes in `{}` are not UTF-8", excerpt(folder.value.as_bytes()))))?;
        // Iceberg and older versions of DuckDB write the word, which other writers use for that very string.
        let is_null_word = column.ty != Type::String && value.eq_ignore_ascii_case("null");
        if value == NULL_FOLDER || is_null_word || self.nulls.iter().any(|word| *word == value) {
            return Ok(Datum::Null);
        }
        text::parse(arena.alloc_str(&value).as_bytes(), column.ty, arena)
    }
}

struct PathDecoder {
    inner: Box<dyn Decoder>,
    values: PathValues,
    wanted: Vec<bool>,
}

impl PathDecoder {
    /// Gives the next rows, which are all of one file, their values.
    fn add(&self, path: &Path, rows: std::ops::Range<usize>, batch: &mut Batch) {
        let arena = Arena::new();
        for added @ Added { column, place, .. } in &self.values.added {
            let value = self.values.value(added, path, &arena).unwrap_or_else(|error| {
                let error = error.at(format_args!("column `{}`, which comes from the path", column.name));
                batch.faults.extend(rows.clone().map(|row| (row as u32, error.clone())));
                Datum::Null
            });
            match value {
                _ if !self.wanted[*place] => {}
                // All rows of the batch share one copy of the text.
                Datum::String(text) if rows.len() == batch.len() => {
                    batch.bytes.extend_from_slice(text);
                    let span = Span::new(batch.bytes.len() - text.len()..batch.bytes.len());
                    batch.columns[*place].fill(Stored::String(vec![span; rows.len()]), vec![false; rows.len()]);
                }
                _ => rows.clone().for_each(|_| batch.push(*place, value)),
            }
        }
    }
}

impl Decoder for PathDecoder {
    fn decode(&self, chunk: &mut Chunk, batch: &mut Batch) -> Result<()> {
        self.inner.decode(chunk, batch)?;
        batch.columns.resize_with(self.wanted.len(), Buffer::default);
        self.values.added.iter().for_each(|added| batch.columns[added.place] = Buffer::default());
        match &self.values.paths {
            Some(paths) => self.add(paths.get(batch.file).map_or(Path::new("-"), |it| it), 0..batch.len(), batch),
            None => {
                for (row, file) in batch.original_files.clone().iter().enumerate() {
                    self.add(Path::new(file), row..row + 1, batch);
                    if file.is_empty() {
                        let error = Error::data("the row's `error` no longer starts with the file that it came from");
                        batch.faults.push((row as u32, error));
                    }
                }
            }
        }
        batch.keep_first_faults();
        Ok(())
    }

    fn work_ahead(&self) {
        self.inner.work_ahead();
    }
}
