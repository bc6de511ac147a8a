//! A job whose names and types are checked against the headers of its tables.

pub(super) mod caches;
pub(super) mod change_key;
#[cfg(feature = "cli")]
mod comparison;
mod destinations;
mod explain;
mod late_keys;
mod outputs;
mod require;
mod source_files;
mod stars;
mod tables;
mod view;

use std::sync::Arc;

#[cfg(feature = "cli")]
pub(super) use comparison::{ComparedColumn, Comparison};
pub(super) use outputs::{OutputColumns, OutputPlan, Rows};
use source_files::SourceFiles;
use tables::Opener;
pub(super) use tables::{Source, SourceRows};
pub(super) use view::View;

use super::Job;
use super::file::{self, JobFile, Refresh};
use super::machine::Resources;
use super::run::NewFiles;
use crate::batch::Account;
use crate::cache::{self, Definition};
use crate::config::Report;
use crate::error::{Error, ErrorKind, Result, suggest};
use crate::expr::Expr;
use crate::lookup::{Caching, Field, Names, Plan, VariablePlanner, Variables};
use crate::store::Snapshot;
use crate::table::database::Destination;
use crate::table::{Encoding, Files, Format, Reader, RecordForms, Shape, TextOptions};
use crate::value::{Column, Type, same_name};

/// Gives the definition of a lookup's cache, if the job's store has one.
pub(super) type Stored<'a> = &'a dyn Fn(&str) -> Result<Option<Definition>>;

pub(super) struct Input {
    pub reader: Box<dyn Reader>,
    /// `None` for a database.
    pub files: Option<Files>,
    pub shape: Shape,
    /// Knows what `reader` has read of its files. Only a stateful job has one.
    pub observer: Option<crate::disk::Observer>,
    /// The place of the column that `incremental` names.
    pub incremental: Option<usize>,
}

pub(super) struct LookupPlan {
    pub plan: Arc<Plan>,
    pub source: Source,
}

impl LookupPlan {
    /// Whether its rows are kept in the job's own store, and not asked of a database or read in another store.
    pub fn has_own_cache(&self) -> bool {
        self.plan.caching != Caching::None && !self.plan.in_place
    }
}

pub(super) struct JobPlan {
    pub input: Input,
    /// The input's columns that are read as values.
    pub wanted: Vec<bool>,
    pub filter: Option<Expr>,
    pub lookups: Vec<LookupPlan>,
    pub variables: Arc<Variables>,
    pub outputs: Vec<OutputPlan>,
    pub rejects: Encoding,
    /// How the input's rows stand in the rejects file.
    pub record_forms: RecordForms,
    /// What each slot of a frame holds.
    pub fields: Vec<Field>,
}

/// Fails with the mistakes in `report`, which has some.
pub(super) fn mistakes(report: &Report) -> Error {
    report.finish().err().unwrap_or_else(|| Error::job("the job has an error"))
}

pub(super) fn check(job: &Job) -> Result<String> {
    let (job, report, file, new_files) = read(job)?;
    // A run would be skipped, and without a header it could check no more either.
    if new_files.matches_no_file {
        return report
            .finish()
            .map(|()| "no file matches the input, so the job's columns cannot be checked yet".into());
    }
    let plan = plan_published(&job, &report, &file)?;
    super::run::check_synchronized(&file, &plan)?;
    explain::warn_of_filtering(&job, &plan);
    Ok(explain::explain(&file, &plan))
}

pub(super) fn checked(job: &Job) -> Result<JobPlan> {
    let (job, report, file, _) = read(job)?;
    plan_published(&job, &report, &file)
}

fn read(job: &Job) -> Result<(Job, Report, JobFile, NewFiles)> {
    let report = file::load(job)?;
    let mut file = JobFile::read(job, &report)?.ok_or_else(|| mistakes(&report))?;
    let job = job.with_s3_for(&file);
    let new_files = NewFiles::choose(&job, &mut file)?;
    Ok((job, report, file, new_files))
}

/// Plans a job against what its store has published.
fn plan_published(job: &Job, report: &Report, file: &JobFile) -> Result<JobPlan> {
    let snapshot = Snapshot::open_if_present(&job.disk, &file.store)?;
    let stored = |name: &str| {
        snapshot.as_ref().map_or(Ok(cache::Stored::Nothing), |snapshot| cache::Stored::in_snapshot(snapshot, name))
    };
    let plan = JobPlan::new(job, file, report, &Resources::new(file, job.tuning).account, &|name| {
        Ok(stored(name)?.definition().cloned())
    })?;
    for (lookup, planned) in file.lookups.iter().zip(&plan.lookups).filter(|(_, planned)| planned.has_own_cache()) {
        let stored = stored(planned.plan.name())?;
        // A first build is never refused, and to decide on it would read the whole source for its hash.
        if !matches!(stored, cache::Stored::Nothing) {
            match caches::decide(job, lookup, planned, &stored) {
                Err(error) if error.kind() != ErrorKind::Job => return Err(error),
                decided => report.at(&lookup.written.name.span, decided.map_err(|error| error.for_caller(job.caller))),
            };
        }
    }
    report.finish()?;
    snapshot.iter().try_for_each(|snapshot| super::run::check_watermark(job, file, &plan, snapshot))?;
    report.take_warnings().iter().for_each(|warning| job.warn(warning));
    Ok(plan)
}

impl JobPlan {
    /// The tables of the outputs that go to a database, in the job's order.
    pub fn destinations(&self) -> impl Iterator<Item = &Destination> + Clone {
        self.outputs.iter().filter_map(|output| output.destination.as_ref())
    }

    /// Fails if a source's `require` is not met. That stops a new run, but not one that is being finished.
    pub fn check_requirements(&self) -> Result<()> {
        self.lookups.iter().try_for_each(|lookup| match &lookup.source.rows {
            SourceRows::Cache { unmet: Some(error), .. } => Err(error.clone()),
            _ => Ok(()),
        })
    }

    pub fn new(job: &Job, file: &JobFile, report: &Report, account: &Account, stored: Stored<'_>) -> Result<Self> {
        late_keys::plan_with_search(file, report, |bytes| Self::attempt(job, file, report, account, stored, bytes))
    }

    fn attempt(
        job: &Job,
        file: &JobFile,
        report: &Report,
        account: &Account,
        stored: Stored<'_>,
        key_search_bytes: u64,
    ) -> Result<Self> {
        let lookup_names = file.lookups.iter().map(|lookup| lookup.written.name.value.as_str());
        if let Some(name) = job.recache.iter().find(|name| !lookup_names.clone().any(|known| same_name(known, name))) {
            return Err(
                Error::job(format!("the job has no lookup `{name}` to recache")).with_hint(suggest(name, lookup_names))
            );
        }
        let opener = Opener { job, file, report, account, key_search_bytes };
        let input = opener.input()?;
        let mut sources = Vec::new();
        for lookup in &file.lookups {
            let name = &lookup.written.name.value;
            let is_kept = lookup.refresh == Refresh::Never && !job.recache.iter().any(|other| same_name(other, name));
            let is_dynamic = lookup.written.caching == Caching::Dynamic;
            sources.push(opener.source(lookup, stored(name)?.filter(|_| is_dynamic && (is_kept || job.force)))?);
        }
        let Some((input, schema)) = input else { return Err(mistakes(report)) };

        let mut names = Names::new(report, schema, file.parameters.clone()).in_dialect(file.dialect).with_row_ids();
        names.declare(&file.lets, &file.variables.written);
        let mut variables = VariablePlanner::new(&file.variables.written, sources.len());
        let mut plans: Vec<Option<Arc<Plan>>> = vec![None; sources.len()];
        let mut plan_lookups = |unconnected: bool, names: &mut Names<'_>| {
            for (index, (lookup, source)) in file.lookups.iter().zip(&sources).enumerate() {
                if lookup.written.inputs.is_some() == unconnected {
                    let plan = |names: &mut Names<'_>| {
                        let source = source.as_ref()?;
                        Plan::new(index, &lookup.written, &source.schema, source.existing.as_ref(), names).map(|plan| {
                            Arc::new(source.with_padded_terms(source.with_equalities(plan), lookup, report))
                        })
                    };
                    plans[index] = if unconnected { plan(names) } else { variables.before(index, names, plan) };
                    names.incomplete |= plans[index].is_none();
                }
            }
        };
        // Any expression may call an unconnected lookup, wherever it stands in the job.
        plan_lookups(true, &mut names);
        let filter = file.input.filter.as_ref().and_then(|filter| names.predicate(filter));
        plan_lookups(false, &mut names);
        let variables = Arc::new(variables.finish(&plans, &mut names));

        let outputs =
            file.outputs.iter().map(|output| OutputPlan::new(output, file, &plans, &*input.reader, &mut names));
        let outputs: Vec<_> = outputs.collect();
        names.check_unused_lets();
        destinations::check(job, file, &input, &outputs, report)?;
        if names.fields.len() >= usize::from(u16::MAX) {
            report.error(&(0..0), "the job reads more than 65,534 columns in all", "split it");
        }
        let mut wanted = vec![false; input.reader.columns().len()];
        Field::input_columns(&names.fields).into_iter().for_each(|column| wanted[column] = true);
        input.incremental.into_iter().for_each(|column| wanted[column] = true);
        report.at(&file.input.span, input.reader.require(&wanted));
        for ((lookup, source), plan) in file.lookups.iter().zip(&sources).zip(&plans) {
            if let (Some(source @ Source { rows: SourceRows::Table(reader), .. }), Some(plan)) = (source, plan) {
                report.at(&lookup.source.span, reader.require(&source.wanted(plan)));
                let has_one_key = plan.conditions().all(|it| it.other_terms().is_empty() && it.cache == 0);
                if let Some(column) = lookup.source.incremental.as_ref().filter(|_| !has_one_key) {
                    let message = match plan.other_terms() {
                        [] => "an `incremental` source needs conditions that all have `=` terms on the same columns",
                        _ => "an `incremental` source needs a condition with `=` terms only",
                    };
                    report.error(&column.span, message, "a changed row replaces the one that has its key");
                }
            }
        }
        report.finish()?;
        let lookups =
            plans.into_iter().zip(sources).map(|(plan, source)| Some(LookupPlan { plan: plan?, source: source? }));
        let (lookups, outputs) =
            lookups.collect::<Option<_>>().zip(outputs.into_iter().collect()).ok_or_else(|| mistakes(report))?;
        let columns = ["line", "error", "record"].map(|name| Column::new(name, Type::String));
        let rejects = Encoding::new(Format::Csv, &columns, &TextOptions::default())?;
        let files = input.files.as_ref().map_or(0, |files| files.paths.len());
        let record_forms = RecordForms::of(&*input.reader, &wanted, files);
        Ok(Self { input, wanted, filter, lookups, variables, outputs, rejects, record_forms, fields: names.fields })
    }
}
