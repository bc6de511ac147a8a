//! `lkp join`: a job of one static lookup, with its store in a temporary folder.

use std::fs::File;
use std::path::Path;

use clap::Args;
use toml::{Table, Value};

use super::init::open_table;
use super::{format_named, pair};
use crate::disk::private_folder_in;
use crate::error::{Error, ErrorKind, Result, suggest};
use crate::expr::mentioned_names;
use crate::job::Job;
use crate::platform::is_pipe;
use crate::table::format_of;
use crate::value::{Column, find_column, same_name};

#[derive(Args)]
#[command(after_help = "\
Examples:
  lkp join orders.csv customers.csv --on 'id = customer_id' --returns name,city
  lkp join trades.csv rates.csv --on 'currency = currency AND day <= traded' \\
      --type day=date --type traded=date --on-multiple last -o priced.parquet
  lkp join flights.csv weather.csv --on 'airport = origin AND NEAREST(observed, departed)' \\
      --type observed=timestamp --type departed=timestamp --tolerance '90 minutes'
  lkp join 'orders/*.csv' 'customers/**/*.parquet' --hive --on 'id = customer_id'")]
pub(super) struct Join {
    /// The rows to enrich: a file, a glob in quotes, or - for standard input
    input: String,
    /// The table to look them up in: a file, or a glob in quotes
    source: String,
    /// Terms joined by AND, each with the source's column on the left; a second --on is tried for the rows that miss
    #[arg(long, value_name = "CONDITION", required = true)]
    on: Vec<String>,
    /// How far away a match of NEAREST or of a single range term may be: a number, or a time such as '90 minutes'
    #[arg(long, value_name = "DISTANCE")]
    tolerance: Option<String>,
    /// The type of a column, in whichever table has it
    #[arg(long = "type", value_name = "COL=TYPE", value_parser = pair)]
    types: Vec<(String, String)>,
    /// The source's columns to add [default: all except those in an `=` term]
    #[arg(long, value_name = "COLS", value_delimiter = ',', num_args = 1..)]
    returns: Vec<String>,
    /// What a row with several matches gets
    #[arg(long, value_name = "POLICY", value_parser = ["first", "last", "any", "all", "error", "fail"])]
    on_multiple: Option<String>,
    /// Make a column of each key=value folder, in both tables
    #[arg(long)]
    hive: bool,
    /// Write to this file, in the format that its extension names
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: String,
}

fn table<const N: usize>(entries: [(&str, Value); N]) -> Table {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// A source is read more than once, so one that is a pipe is saved in the `folder` first. Returns the copy's path.
fn save_pipe(path: &Path, mut pipe: File, folder: &Path) -> Result<String> {
    let copy = folder.join(path.file_name().filter(|_| format_of(path).is_some()).unwrap_or("source.csv".as_ref()));
    let saved = File::create(&copy).and_then(|mut file| std::io::copy(&mut pipe, &mut file));
    saved.map_err(|cause| Error::io("save a copy of", path, &cause))?;
    Ok(copy.to_string_lossy().into_owned())
}

impl Join {
    pub fn execute(self) -> Result<()> {
        if self.output != "-" && !crate::disk::is_standard_output(Path::new(&self.output)) {
            format_named(Path::new(&self.output))?;
        }
        let conditions = Vec::from_iter(self.on.iter().map(|condition| mentioned_names(condition)));
        let mentioned = [conditions.concat(), self.types.iter().map(|(name, _)| name.clone()).collect()].concat();
        let columns_of = |path: &str| {
            open_table(Path::new(path), mentioned.clone(), self.hive).map(|reader| reader.columns().to_vec())
        };
        let given = Path::new(&self.source);
        let pipe =
            is_pipe(given).then(|| File::open(given).map_err(|cause| Error::io("open", given, &cause))).transpose()?;
        let folder = private_folder_in(&std::env::temp_dir())?;
        let source_path = pipe.map_or_else(|| Ok(self.source.clone()), |pipe| save_pipe(given, pipe, folder.path()))?;
        let source = columns_of(&source_path)?;
        // A stream can be read only once. It is taken to have the columns that the source lacks, and those that
        // a condition names twice.
        let is_stream = self.input == "-" || is_pipe(Path::new(&self.input));
        let input = if is_stream { None } else { Some(columns_of(&self.input)?) };
        let has = |columns: &[Column], name: &str| find_column(columns, name).is_some();
        let in_input = |name: &str| match &input {
            Some(input) => has(input, name),
            None => {
                let times = |names: &[String]| names.iter().filter(|other| same_name(other, name)).count();
                !has(&source, name) || conditions.iter().any(|names| times(names) > 1)
            }
        };
        if let Some((name, _)) = self.types.iter().find(|(name, _)| !has(&source, name) && !in_input(name)) {
            let known = source.iter().chain(input.iter().flatten()).map(|column| column.name.as_str());
            return Err(
                Error::job(format!("--type names `{name}`, which neither table has")).with_hint(suggest(name, known))
            );
        }
        let place = |parameter: &str, has: &dyn Fn(&str) -> bool| {
            let types: Table = self
                .types
                .iter()
                .filter(|(name, _)| has(name))
                .map(|(name, ty)| (name.clone(), ty.trim().into()))
                .collect();
            let mut place = table([("path", parameter.into()), ("types", types.into())]);
            place.extend(self.hive.then(|| ("hive".to_owned(), true.into())));
            Value::from(place)
        };
        let stem = Path::new(&source_path).file_name().and_then(|name| name.to_str()?.split('.').next());
        let stem = stem.filter(|stem| !stem.contains(['*', '?', '[']));
        let name = stem.filter(|stem| !stem.is_empty() && !stem.eq_ignore_ascii_case("input")).unwrap_or("source");
        let mut lookup = table([
            ("name", name.into()),
            ("condition", if let [only] = &self.on[..] { only.clone().into() } else { self.on.clone().into() }),
            ("source", place("$$source", &|name| has(&source, name))),
        ]);
        lookup.extend(
            (!self.returns.is_empty()).then(|| {
                ("returns".to_owned(), self.returns.iter().map(|name| name.trim()).collect::<Vec<_>>().into())
            }),
        );
        lookup.extend(self.tolerance.clone().map(|distance| ("tolerance".to_owned(), distance.into())));
        lookup.extend(self.on_multiple.clone().map(|policy| ("on_multiple".to_owned(), policy.into())));

        // As parameters, so that no path is taken for anything but text.
        let paths = [
            ("input", &*self.input),
            ("source", &source_path),
            ("output", &self.output),
            ("work", &folder.path().to_string_lossy()),
        ];
        let job = table([
            ("store", "$$work/join.lkp".into()),
            ("rejects", "$$work/rejects.csv".into()),
            ("params", table(paths.map(|(name, _)| (name, "".into()))).into()),
            ("input", place("$$input", &in_input)),
            ("lookup", vec![lookup].into()),
            ("output", vec![table([("path", "$$output".into())])].into()),
        ]);
        let job = paths.into_iter().fold(
            Job::new("the join as a job").caller(crate::Caller::Command).text(job.to_string()),
            |job, (name, path)| job.param(name, path),
        );
        super::run::watch(job.temporary()).map_err(|error| match error.kind() {
            // Their hints name the keys of a job file.
            ErrorKind::Job | ErrorKind::Data => error.with_further_hint(
                "`lkp join` takes types as --type COL=TYPE; other keys need a job file, which `lkp init` proposes",
            ),
            _ => error,
        })
    }
}
