//! A job file as the user wrote it: keys and values are checked, names and types are not yet.

mod folders;
mod home;
mod identity;
pub(super) mod keys;
mod outputs;
mod parameters;
mod refreshing;
mod retry;
mod secrets;
mod selection;
mod settings_record;
mod shared;
mod tables;
mod text_options;
mod variables;

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

pub(super) use home::Home;
use keys::{from_path, job_lookup, top};
pub(super) use outputs::{Content, Output, Target};
use parameters::Parameters;
pub(super) use selection::RowParameter;
pub(super) use settings_record::SettingsRecord;
pub(super) use tables::{Place, Table};
use tables::{Role, TableReader};
use variables::Variables;

use super::Job;
pub(super) use crate::cache::Refresh;
use crate::config::{Report, Section, Text};
use crate::disk::{Mode, s3, unwrap_io};
use crate::error::{Error, Result, suggest};
use crate::expr::{Dialect, Problem, mentioned_names};
use crate::lookup::{Caching, Parameter, Written};
use crate::store::DEFAULT_MEMORY;
use crate::table::{Format, format_of};
use crate::value::{folded_name, same_name};

const FILE_LIMIT: u64 = 4 << 20;
const LEAST_MEMORY: usize = 64 << 20;

pub(super) struct Lookup {
    pub written: Written,
    pub source: Table,
    pub refresh: Refresh,
    /// A hash of the settings that decide which rows its source gives.
    pub source_settings: u128,
    pub max_miss_share: Option<f64>,
    /// With `use`, all its keys, until they have been hashed.
    with_inherited_keys: Option<toml::Table>,
}

pub(super) struct JobFile {
    /// By which a store knows the job.
    pub name: String,
    pub store: PathBuf,
    pub rejects: PathBuf,
    pub memory: usize,
    pub threads: Option<usize>,
    pub checkpoint_rows: Option<u64>,
    pub max_errors: u64,
    /// How many of its latest runs can be undone.
    pub keep_runs: u64,
    pub dialect: Dialect,
    pub is_dry_run: bool,
    /// Whether a rejects file has taken the place of the input.
    pub is_retry: bool,
    /// Whether the input has `skip_loaded` or `incremental`. That stays true while a rejects file takes its place.
    pub reads_what_is_new: bool,
    pub parameters: Vec<Parameter>,
    /// The parameters as a history may keep them. One that may be a password has no value.
    pub shown_parameters: Vec<(String, Option<String>)>,
    /// Those that have a say in which rows an `incremental` input loads.
    pub row_parameters: Vec<RowParameter>,
    pub input: Table,
    /// Whether the input is a query that names a persistent variable, so that each run may get other rows.
    pub query_follows_variable: bool,
    /// The names and expressions of `[let]`.
    pub lets: Vec<(Text, Text)>,
    pub variables: Variables,
    pub lookups: Vec<Lookup>,
    pub outputs: Vec<Output>,
    /// A hash of the parameters' values, apart from those that may be passwords.
    pub arguments: u128,
    /// A hash of all that a resume needs unchanged, the arguments included.
    pub identity: u128,
    /// The parts of `identity`, for messages.
    pub settings: SettingsRecord,
}

/// Reads a size such as `512MiB`, `2 GB` or `1.5GiB` as a number of bytes.
pub fn parse_size(text: &str) -> Result<usize> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_lowercase();
    let factor = ["k", "m", "g", "t"].iter().zip(1..).find_map(|(prefix, power)| match unit.strip_prefix(prefix)? {
        "" | "ib" => Some(1024_f64.powi(power)),
        "b" => Some(1000_f64.powi(power)),
        _ => None,
    });
    let factor = factor.or(matches!(&*unit, "" | "b").then_some(1.0));
    let bytes = number.trim().parse::<f64>().ok().zip(factor).map(|(number, factor)| number * factor);
    let bytes = bytes.filter(|bytes| (0.0..1e18).contains(bytes)).map(|bytes| bytes as usize);
    bytes.ok_or_else(|| {
        Error::job(format!("`{text}` is not a size")).with_hint("write a size such as \"512MiB\" or \"2GiB\"")
    })
}

fn enough_memory(bytes: usize) -> Result<usize> {
    match bytes {
        LEAST_MEMORY.. => Ok(bytes),
        _ => Err(Error::job(format!("a memory budget of {bytes} bytes is too small")).with_hint("give at least 64MiB")),
    }
}

/// The text of a job's file, ready to take its mistakes.
pub(super) fn load(job: &Job) -> Result<Report> {
    let text = job.text.clone().map_or_else(|| read_text(job, &job.path), Ok)?;
    let mut report = Report::new(job.path.display().to_string(), text);
    shared::include_used_files(job, &mut report);
    Ok(report)
}

/// Reads the job's own file, or one that it uses.
fn read_text(job: &Job, path: &Path) -> Result<String> {
    let name = path.display();
    if !path.is_file() {
        let what = if path.exists() { "is not a regular file" } else { "does not exist" };
        return Err(Error::job(format!("the job file {name} {what}"))
            .with_hint("name a file such as job.toml; `lkp init INPUT SOURCE > job.toml` proposes one"));
    }
    let mut text = String::new();
    let file = job.disk.open(path, Mode::Read).map_err(Error::unless_io_failed)?;
    let read = encoding_rs_io::DecodeReaderBytes::new(file.stream(0)).take(FILE_LIMIT + 1).read_to_string(&mut text);
    match read {
        _ if file.len()? > FILE_LIMIT => {
            Err(Error::job(format!("{name} is larger than 4 MiB, the limit for a job file"))
                .with_hint("name the job's TOML file, not a data file"))
        }
        Err(cause) if cause.kind() == std::io::ErrorKind::InvalidData => {
            Err(Error::job(format!("{name} is not UTF-8 text")).with_hint("save it with the encoding UTF-8"))
        }
        Err(cause) => Err(unwrap_io("read", path, cause).unless_io_failed()),
        Ok(_) => Ok(text.trim_start_matches('\u{FEFF}').to_owned()),
    }
}

/// Notes the unknown keys of a table. In TOML, a key at the end of the file belongs to the last table.
fn finish_below_top(mut section: Section<'_>) {
    let keys = [
        "store",
        "memory",
        "threads",
        "checkpoint_rows",
        "max_errors",
        "keep_runs",
        "rejects",
        "params",
        "input",
        "dialect",
    ];
    section.redirect(&keys, "it is a key of the whole job: move it to the top of the file, above the first [table]");
    section.redirect(&["let", "variable"], "write [let] or [[variable]] on a line of its own, with its keys below");
    section.finish();
}

impl JobFile {
    /// `None` if the mistakes, which are in `report`, leave nothing that could be checked further.
    pub fn read(job: &Job, report: &Report) -> Result<Option<Self>> {
        let Some(mut top) = Section::parse(report) else { return Ok(None) };
        let mut parameters = Parameters::read(&mut top, job)?;
        let folder = job.path.parent().unwrap_or(Path::new(""));
        let (store, rejects) = (top.text(top::STORE), top.text(top::REJECTS));
        let rejects_span = rejects.as_ref().map_or(0..0, |path| path.span.clone());
        let own_file = |written: Option<Text>, key, ending| {
            let Some((path, span)) = written.and_then(|path| Some((parameters.fill(&path, report)?, path.span))) else {
                return Some(job.path.with_extension(ending));
            };
            if s3::is_object(Path::new(&path)) {
                report.error(&span, format!("`{key}` cannot be in S3"), "give it a path on a disk");
                return None;
            }
            if key == "rejects" && (path.is_empty() || folder.join(&path).is_dir()) {
                report.error(
                    &span,
                    "`rejects` names a folder".to_owned(),
                    "give it the path of a file, such as rejects.csv",
                );
                return None;
            }
            Some(folder.join(path))
        };
        let own_files = own_file(store, "store", "lkp").zip(own_file(rejects, "rejects", "rejects.csv"));
        let Some((store, rejects)) = own_files else { return Ok(None) };
        if format_of(&rejects).is_some_and(|(format, _)| !matches!(format, Format::Csv | Format::Tsv)) {
            let warning = Problem::new(rejects_span, "a rejects file is always CSV".to_owned());
            report.warn(warning.with_hint("give it a name that ends in .csv".to_owned()));
        }
        if store.is_file() {
            let hint = "a store is a directory: set `store` to another path";
            report.error(&(0..0), format!("the store {} is a file", store.display()), hint);
            return Ok(None);
        }
        let dialect = top.choice(top::DIALECT).map(|dialect| dialect.value).unwrap_or_default();
        let Some(variables) = Variables::read(&mut top, &mut parameters, dialect, job, &store)? else {
            return Ok(None);
        };
        let lets = top.pairs(top::LET);
        let tables = TableReader { folder, parameters: &parameters, report };
        let memory = top
            .unchecked(top::MEMORY)
            .and_then(|size| report.at(&size.span, parse_size(&size.value).and_then(enough_memory)));
        let threads = top.whole(top::THREADS);
        let checkpoint_rows = top.whole(top::CHECKPOINT_ROWS);
        let max_errors = top.whole(top::MAX_ERRORS);
        let keep_runs = top.whole(top::KEEP_RUNS);

        let hint = "`lkp import` could not translate all of this job: do what `todo` lists, then remove that key";
        top.reject(&["todo"], "says that the job is not finished", hint);
        let input = top.required_section(top::INPUT, "{ path = \"orders.csv\" }");
        let input = input.and_then(|section| tables.table(section, Role::Input(job.input.as_deref())));
        let mut lookups = Vec::new();
        for mut section in top.sections(top::LOOKUP) {
            let uses_another = section.has("use");
            let whole = shared::inherit(job, dialect, &mut section)?.map(|()| uses_another.then(|| section.to_table()));
            lookups.push(whole.and_then(|whole| Lookup::read(section, &tables, whole)));
        }
        let mut outputs: Vec<_> =
            top.sections(top::OUTPUT).into_iter().map(|section| Output::read(section, &tables)).collect();
        top.finish();
        if outputs.is_empty() {
            outputs.push(Some(Output::standard()));
        }
        let (Some(input), Some(lookups), Some(outputs)) =
            (input, lookups.into_iter().collect(), outputs.into_iter().collect())
        else {
            return Ok(None);
        };
        let mut file = Self {
            name: home::name_of(job),
            memory: job.memory.map(enough_memory).transpose()?.or(memory).unwrap_or(DEFAULT_MEMORY),
            threads: job.threads.map(usize::from).or(threads.map(|it| it.value.try_into().unwrap_or(usize::MAX))),
            checkpoint_rows: checkpoint_rows.map(|rows| rows.value),
            max_errors: max_errors.map_or(0, |rows| rows.value),
            keep_runs: keep_runs.map_or(3, |runs| runs.value),
            dialect,
            is_dry_run: job.dry_run,
            is_retry: false,
            reads_what_is_new: input.partial().is_some(),
            parameters: parameters.values.clone(),
            shown_parameters: Vec::new(),
            row_parameters: Vec::new(),
            arguments: 0,
            identity: 0,
            settings: SettingsRecord::default(),
            store,
            rejects,
            input,
            query_follows_variable: false,
            lets,
            variables,
            lookups,
            outputs,
        };
        identity::fill_in(&mut file, report.text(), &parameters);
        job.retry.iter().for_each(|retry| file.retry(retry, report));
        if job.retry.is_some() && !job.force {
            variables::check_retry(&file, &parameters, job, report);
        }
        file.check_lookups(report);
        refreshing::check_partial_input(&file, report);
        Ok(Some(file))
    }

    /// The rules that are about more than one lookup.
    fn check_lookups(&self, report: &Report) {
        for (index, Lookup { written, .. }) in self.lookups.iter().enumerate() {
            let mut earlier = self.lookups[..index].iter().map(|lookup| &lookup.written);
            if earlier.clone().any(|other| same_name(&other.name.value, &written.name.value)) {
                report.error(
                    &written.name.span,
                    format!("two lookups are named `{}`", written.name.value),
                    "rename one",
                );
            }
            let Some(snapshot) = &written.dynamic.max_delete_share else { continue };
            let hint =
                "if a row is rejected or dropped before the lookup, its key would count as missing and be deleted";
            if self.max_errors > 0 {
                report.error(&snapshot.span, "`delete_missing` cannot be combined with `max_errors`", hint);
            }
            if earlier.any(|other| other.on_miss == crate::lookup::OnMiss::Drop) {
                report.error(&snapshot.span, "`delete_missing` cannot follow a lookup with on_miss = \"drop\"", hint);
            }
        }
    }

    /// The number of the dynamic lookup that a command names.
    pub fn dynamic_lookup(&self, name: &str) -> Result<usize> {
        let lookups = self.lookups.iter().map(|lookup| &lookup.written).enumerate();
        let dynamic = lookups.filter(|(_, written)| written.caching == Caching::Dynamic);
        dynamic.clone().find(|(_, written)| same_name(&written.name.value, name)).map(|(nth, _)| nth).ok_or_else(|| {
            Error::job(format!("the job has no dynamic lookup `{name}`"))
                .with_hint(suggest(name, dynamic.map(|(_, written)| written.name.value.as_str())))
        })
    }

    /// An expression, followed by those of each `let` and variable which it needs, each on a line of its own.
    fn with_definitions(&self, expression: &str) -> String {
        let lets = self.lets.iter().map(|(name, text)| (name, vec![text]));
        let variables = self.variables.written.iter().map(|it| (&it.name, it.expressions().collect()));
        let mut unused: HashMap<_, _> =
            lets.chain(variables).map(|(name, texts)| (folded_name(&name.value), texts)).collect();
        let (mut open, mut texts) = (vec![expression], Vec::new());
        while let Some(text) = open.pop() {
            let used = mentioned_names(text).into_iter().filter_map(|name| unused.remove(&folded_name(&name)));
            open.extend(used.flatten().map(|text| text.value.as_str()));
            texts.push(text);
        }
        texts.join("\n")
    }

    /// Whether a run changes more than files that the next run would replace.
    pub fn is_stateful(&self) -> bool {
        self.reads_what_is_new
            || self.variables.are_persistent()
            || self.lookups.iter().any(|lookup| lookup.written.caching == Caching::Dynamic)
            || self.outputs.iter().any(|output| matches!(output.target, Target::Database { .. }))
    }

    pub fn uses_standard_streams(&self) -> bool {
        self.input.place.is_standard_input() || self.outputs.iter().any(Output::is_standard)
    }

    /// The longest record of a table.
    pub fn record_limit(&self) -> usize {
        (self.memory / 16).min(16 << 20)
    }
}

impl Lookup {
    fn read(
        mut section: Section<'_>,
        tables: &TableReader<'_>,
        with_inherited_keys: Option<toml::Table>,
    ) -> Option<Self> {
        let report = section.report();
        let written = Written::read(&mut section);
        let source = section.required_section(job_lookup::SOURCE, "{ path = \"customers.csv\" }");
        let source = source.and_then(|source| {
            // The paths of a source that is inherited start at its own file.
            let folder = report.included_at(&source.span).and_then(Path::parent).unwrap_or(tables.folder);
            TableReader { folder, ..*tables }.table(source, Role::Source)
        });
        if written.as_ref().is_some_and(|written| written.caching == Caching::Dynamic) {
            section.refuse(&["max_miss_share"], "is not for a dynamic lookup, whose misses are its new keys");
        } else if written.as_ref().is_some_and(|written| written.on_miss == crate::lookup::OnMiss::Reject) {
            section.refuse(
                &["max_miss_share"],
                "has no effect with on_miss = \"reject\", where `max_errors` limits the misses",
            );
        }
        let max_miss_share = section.share(job_lookup::MAX_MISS_SHARE);
        let refresh = section.choice(job_lookup::REFRESH);
        let keys = ["path", "url", "table", "query", "format", "types", "filter", "rename", "columns"];
        let keys = [&keys[..], &["require", "incremental", "fingerprint"], from_path::NAMES].concat();
        section.redirect(&[&keys[..], &text_options::keys()].concat(), "it is a key of a table: move it into `source`");
        finish_below_top(section);
        let (written, source) = (written?, source?);
        let misfit = match (&source.place, written.caching) {
            (Place::Database(database), _) if written.dynamic.synchronize.is_some() => {
                let whole = database.is_table() && source.filter.is_none() && source.columns.is_none();
                (!whole).then_some(
                    "`synchronize` needs a whole `table` as its source, with no `query`, `filter` or `columns`",
                )
            }
            _ if written.dynamic.synchronize.is_some() => Some("`synchronize` needs a database table as its source"),
            (Place::Database(_), _) => None,
            (_, Caching::None) => Some("cache = \"none\" needs a database as its source"),
            (Place::Nowhere, Caching::Static) => Some("only a dynamic lookup can start from `types` alone"),
            _ => None,
        };
        if let Some(misfit) = misfit {
            report.error(
                &source.span,
                misfit,
                "a source is a `path`, a `url` with a `table` or `query`, or a `store` with a `cache`",
            );
            return None;
        }
        refreshing::check(&written, &source, refresh.as_ref(), report);
        let usual = match (&source.place, written.caching) {
            _ if source.fingerprint.is_some() => Refresh::Changed,
            (Place::Database(_), _) => Refresh::Always,
            (_, Caching::Dynamic) => Refresh::Never,
            _ => Refresh::Changed,
        };
        let (refresh, max_miss_share) = (refresh.map_or(usual, |it| it.value), max_miss_share.map(|it| it.value));
        Some(Self { refresh, source_settings: 0, max_miss_share, with_inherited_keys, written, source })
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in
            [("64MiB", 64 << 20), ("1.5 GiB", 3 << 29), ("2g", 2 << 30), ("100MB", 100_000_000), ("7", 7)]
        {
            assert_eq!(parse_size(text).unwrap(), bytes);
        }
        assert!(["", "GiB", "-1G", "1 parsec", "1e99", "nan"].iter().all(|text| parse_size(text).is_err()));
    }
}
