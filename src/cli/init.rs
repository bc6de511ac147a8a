//! `lkp init`: proposes a job from a sample of two tables.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use clap::Args;

use super::{format_named, print, warn};
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::expr::{mentioned_names, quote_name};
use crate::table::{
    Batch, Chunk, Files, Glob, NULL_WORDS, PathColumns, Reader, Shape, TextOptions, Warnings, check_regular,
    likely_names, open_files,
};
use crate::value::text::Notation;
use crate::value::{Arena, Column, Type, same_name};

const SAMPLE_ROWS: usize = 10_000;
const SAMPLE_BYTES: usize = 16 << 20;

#[derive(Args)]
#[command(after_help = "Example:\n  lkp init orders.csv customers.csv > job.toml")]
pub(super) struct Init {
    /// The rows to enrich
    input: String,
    /// The table to look them up in
    source: String,
}

pub(super) fn open_table(path: &Path, mentioned: Vec<String>, hive: bool) -> Result<Box<dyn Reader>> {
    let path_columns = match Glob::new(Path::new(""), path) {
        Some(glob) => PathColumns::of_glob(&glob, None, hive, |_| true),
        None => PathColumns::of_file(path, None, hive),
    };
    let shape = Shape { mentioned, path_columns, key_search_bytes: SAMPLE_BYTES as u64, ..Shape::default() };
    open_files(&Disk::real(), &table_at(path)?, &shape)
}

fn table_at(path: &Path) -> Result<Files> {
    if path == Path::new("-") {
        return Err(Error::job("this table cannot be standard input").with_hint("save it to a file, and name that"));
    }
    check_regular(path)?;
    let (format, _) = format_named(path)?;
    let paths = match Glob::new(Path::new(""), path) {
        // The run that follows gives the warnings.
        Some(glob) => Some(glob.find(&Disk::real(), &|_| ())?).filter(|it| !it.is_empty()).ok_or(glob.no_match())?,
        None => vec![path.to_owned()],
    };
    Ok(Files { paths, format, text: TextOptions::default() })
}

/// The job gets `hive = true` if a glob finds its files in `key=value` folders.
fn path_columns_of(path: &str, files: &Files) -> PathColumns {
    let columns = Glob::new(Path::new(""), Path::new(path)).map(|it| PathColumns::of_glob(&it, None, true, |_| false));
    columns.filter(|columns| columns.keys_below(&files.paths).is_some()).unwrap_or_default()
}

/// A column with its proposed type.
struct Sampled {
    column: Column,
    /// Whether the file gives it no type.
    untyped: bool,
    values: HashSet<String>,
    nulls: Vec<String>,
}

fn sample(path: &str) -> Result<Vec<Sampled>> {
    let (disk, files, key_search_bytes) = (Disk::real(), table_at(Path::new(path))?, SAMPLE_BYTES as u64);
    let (mentioned, warnings) = (likely_names(&disk, &files, key_search_bytes)?, Warnings::new(Some(Arc::new(warn))));
    let path_columns = path_columns_of(path, &files);
    let shape = Shape { mentioned, path_columns, key_search_bytes, warnings, ..Shape::default() };
    let mut reader = open_files(&disk, &files, &shape)?;
    let sampled = |(column, untyped): (&Column, bool)| Sampled {
        column: column.clone(),
        untyped,
        values: HashSet::new(),
        nulls: Vec::new(),
    };
    let mut columns: Vec<Sampled> = reader.columns().iter().zip(reader.untyped()).map(sampled).collect();
    let wanted: Vec<bool> = (0..columns.len())
        .map(|nth| reader.require(&(0..columns.len()).map(|other| other == nth).collect::<Vec<_>>()).is_ok())
        .collect();
    let decoder = reader.decoder(&wanted);
    let (mut chunk, mut batch, mut rows, mut bytes) = (Chunk::default(), Batch::default(), 0, 0);
    let mut first_fault = None;
    while rows < SAMPLE_ROWS && bytes < SAMPLE_BYTES && reader.next(&mut chunk, SAMPLE_ROWS - rows, 1 << 20)? {
        (rows, bytes) = (rows + chunk.records, bytes + chunk.bytes.len());
        decoder.decode(&mut chunk, &mut batch)?;
        if let Some((row, fault)) = batch.faults().first() {
            first_fault.get_or_insert_with(|| {
                fault.clone().at(format_args!("{path}, {} {}", reader.unit(), batch.line(*row as usize)))
            });
        }
        for (nth, column) in columns.iter_mut().enumerate().filter(|(nth, _)| wanted[*nth]) {
            let values = batch.sound_rows().into_iter().map(|row| batch.get(row as usize, nth));
            column.values.extend(values.filter(|value| !value.is_null()).map(|value| value.to_string()));
        }
    }
    if let Some(fault) = first_fault {
        warn(&format!("the job will stop at {fault}"));
    }
    // JSON has a null of its own, and no `null` setting.
    propose_types(&mut columns, if files.format.is_json() { &[] } else { &NULL_WORDS });
    keep_null_words_as_text(&mut columns);
    Ok(columns)
}

fn propose_types(columns: &mut [Sampled], null_words: &[&str]) {
    for sampled in columns.iter_mut().filter(|sampled| sampled.untyped) {
        let values = sampled.values.iter().map(|value| value.trim_ascii()).filter(|value| !value.is_empty());
        let (nulls, values): (Vec<&str>, Vec<&str>) = values.partition(|value| null_words.contains(value));
        if let Some(ty) = propose(&values) {
            (sampled.column.ty, sampled.nulls) = (ty, nulls.into_iter().map(str::to_owned).collect());
        }
    }
}

/// `null` applies to all the columns of a table, and would take the country code `NA` from a column of text. So a column
/// stays text if it needs a word that such a column holds.
fn keep_null_words_as_text(columns: &mut [Sampled]) {
    let is_text = |sampled: &&Sampled| sampled.column.ty == Type::String;
    let is_data = |word: &&String| !word.eq_ignore_ascii_case("null") && *word != "\\N";
    while let Some(nth) = columns.iter().position(|sampled| {
        sampled
            .nulls
            .iter()
            .filter(is_data)
            .any(|word| columns.iter().filter(is_text).any(|text| text.values.contains(word)))
    }) {
        (columns[nth].column.ty, columns[nth].nulls) = (Type::String, Vec::new());
    }
}

/// The type that all values have. A code such as `007`, `555 123 456` or `(12)` stays text.
fn propose(values: &[&str]) -> Option<Type> {
    let arena = Arena::new();
    let decimals = |value: &&str| Some(value.split_once('.')?.1.bytes().take_while(u8::is_ascii_digit).count());
    let scale = values.iter().filter_map(decimals).max().unwrap_or(0);
    let is_code = |value: &&str| {
        let is_plain =
            value.strip_prefix('-').unwrap_or(value).bytes().all(|byte| byte.is_ascii_digit() || byte == b',');
        matches!(value.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]) || (scale == 0 && !is_plain)
    };
    let decimal = u8::try_from(scale)
        .ok()
        .filter(|scale| (1..=9).contains(scale))
        .map(|scale| Type::Decimal { precision: 18, scale });
    let has_exponent = scale > 0 && values.iter().any(|value| value.contains(['e', 'E']));
    let numbers = [Some(Type::Int), decimal, (scale > 9 || has_exponent).then_some(Type::Double)]
        .into_iter()
        .flatten()
        .filter(|_| !values.iter().any(is_code));
    let is_word = values.iter().all(|value| same_name(value, "true") || same_name(value, "false"));
    let is_dated = values.iter().all(|value| value.contains(['-', '/', ' ']));
    let others = [Type::Date, Type::Timestamp].into_iter().filter(|_| is_dated).chain(is_word.then_some(Type::Bool));
    numbers.chain(others).find(|ty| {
        !values.is_empty() && values.iter().all(|value| Notation::STANDARD.parse(value.as_bytes(), *ty, &arena).is_ok())
    })
}

/// The places of the source's and the input's columns that look most like a key and a reference to it.
fn likely_key(source: &[Sampled], input: &[Sampled]) -> (usize, usize) {
    let most = source.iter().map(|sampled| sampled.values.len()).max().unwrap_or(0).max(1);
    let score = |&(key, reference): &(usize, usize)| {
        let (key, reference) = (&source[key], &input[reference]);
        let (name, other) = (key.column.name.to_lowercase(), reference.column.name.to_lowercase());
        let by_name = if name == other {
            60
        } else if other.ends_with(&name) {
            50
        } else {
            0
        };
        let found = 100 * reference.values.intersection(&key.values).count() / reference.values.len().max(1);
        (by_name + found) * (1 + 10 * key.values.len() / most)
    };
    let pairs =
        (0..source.len().min(64)).flat_map(|key| (0..input.len().min(256)).map(move |reference| (key, reference)));
    pairs.rev().max_by_key(score).unwrap_or_default()
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// Whether a run finds the sampled columns from nothing but the names in the `condition` and in the proposed types. If
/// it does not, because of a title or of a key that only later records have, the job must name every column.
fn is_found_again(files: &Files, path_columns: PathColumns, columns: &[Sampled], condition: &str) -> Result<bool> {
    let typed = columns.iter().filter(|sampled| sampled.untyped && sampled.column.ty != Type::String);
    let types: Vec<(String, Type)> = typed.map(|sampled| (sampled.column.name.clone(), sampled.column.ty)).collect();
    let shape = Shape { types, mentioned: mentioned_names(condition), path_columns, ..Shape::default() };
    let reader = open_files(&Disk::real(), files, &shape)?;
    Ok(reader.columns().iter().map(|column| &column.name).eq(columns.iter().map(|sampled| &sampled.column.name)))
}

/// The lines of a table. A path that would read as more than text goes into `parameters`.
fn table_lines(
    role: &str,
    path: &str,
    columns: &[Sampled],
    condition: &str,
    parameters: &mut String,
) -> Result<String> {
    let files = table_at(Path::new(path))?;
    let path_columns = path_columns_of(path, &files);
    let hive = if path_columns.is_empty() { "" } else { "hive = true\n" };
    let names_all = !is_found_again(&files, path_columns, columns, condition)?;
    let path = match path.contains("$$") {
        true => {
            *parameters += &format!("params.{role} = {}\n", quoted(path));
            format!("$${role}")
        }
        false => path.to_owned(),
    };
    let mut lines = format!("path = {}\n{hive}", quoted(&path));
    let mut nulls: Vec<String> = columns.iter().flat_map(|sampled| &sampled.nulls).map(|null| quoted(null)).collect();
    nulls.sort();
    nulls.dedup();
    if !nulls.is_empty() {
        // Without the empty text among them, an empty field would no longer be NULL.
        lines += &format!("null = [\"\", {}]\n", nulls.join(", "));
    }
    for Sampled { column, .. } in
        columns.iter().filter(|sampled| sampled.untyped && (names_all || sampled.column.ty != Type::String))
    {
        let is_bare =
            !column.name.is_empty() && column.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        lines += &format!(
            "types.{} = \"{}\"\n",
            if is_bare { column.name.clone() } else { quoted(&column.name) },
            column.ty
        );
    }
    Ok(lines)
}

impl Init {
    pub fn execute(self) -> Result<()> {
        let (mut input, mut source) = (sample(&self.input)?, sample(&self.source)?);
        let (key, reference) = likely_key(&source, &input);
        let (key, reference) = (&mut source[key], &mut input[reference]);
        let mut value = quote_name(&reference.column.name);
        // Both sides need one type. One that a file brings wins over one that was proposed.
        match (key.untyped, reference.untyped) {
            _ if key.column.ty == reference.column.ty => {}
            (true, true) => (key.column.ty, reference.column.ty) = (Type::String, Type::String),
            (true, false) => key.column.ty = reference.column.ty,
            (false, true) => reference.column.ty = key.column.ty,
            (false, false) => value = format!("CAST({value} AS {})", key.column.ty),
        }
        let condition = format!("{} = {value}", quote_name(&key.column.name));
        let mut parameters = String::new();
        let input = table_lines("input", &self.input, &input, &condition, &mut parameters)?;
        let source = table_lines("source", &self.source, &source, &condition, &mut parameters)?;
        let condition = quoted(&condition);
        print(format_args!(
            "\
# Save this as job.toml in the current folder. `lkp check job.toml` finds errors, and `lkp run job.toml` runs it.
# Types are proposed from the first {SAMPLE_ROWS} rows. A column with no type is text, and passes through unchanged.
{parameters}
[input]
{input}
[[lookup]]
name = \"reference\"
# A guess. The source's column goes on the left; join several terms with AND.
condition = {condition}
# returns = [\"name\"]                # the columns to add, if not all
# defaults = {{ name = \"'unknown'\" }} # what a row with no match gets
# on_multiple = \"first\"             # or \"last\", \"all\", \"fail\"

[lookup.source]
{source}
[[output]]
path = \"enriched.csv\"
# where = \"reference.Matched\""
        ))
    }
}
