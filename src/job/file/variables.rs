//! `[[variable]]`, and the value with which each starts a run.
//!
//! A persistent variable starts with what the store has published. That is read with the job file, because `$$name`
//! may stand wherever a parameter may, in a query too.

use std::path::Path;

use super::keys::top;
use super::parameters::Parameters;
use super::{Content, JobFile, Lookup, finish_below_top};
use crate::config::{Report, Section};
use crate::error::{Error, Result};
use crate::expr::{Dialect, Problem};
use crate::job::Job;
use crate::lookup::{Parameter, Persistence, WrittenVariable};
use crate::store::{Snapshot, Store};
use crate::value::{Arena, Datum, Type, Value, folded_name, row, same_name, text};

/// The hidden caches of the persistent variables of all jobs. An undo restores only the first.
const CACHES: [&str; 2] = [".variables", ".sequences"];

pub(in crate::job) struct Variables {
    pub written: Vec<WrittenVariable>,
    /// The value of each before the first row.
    pub starts: Vec<Value>,
    /// For each, the record that an earlier run has left.
    records: Vec<Option<Vec<u8>>>,
}

impl Variables {
    /// Adds the persistent variables to the `parameters`. `None` if a variable lacks a key, which is in the report.
    pub(super) fn read(
        top: &mut Section<'_>,
        parameters: &mut Parameters,
        dialect: Dialect,
        job: &Job,
        store: &Path,
    ) -> Result<Option<Self>> {
        let report = top.report();
        let read = |mut section| {
            let written = WrittenVariable::read(&mut section);
            finish_below_top(section);
            written
        };
        let written = Vec::from_iter(top.sections(top::VARIABLE).into_iter().map(read));
        let Some(written) = written.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        let records = published_records(&written, job, store)?;
        let mut starts = Vec::new();
        for (variable, record) in written.iter().zip(&records) {
            let initial = variable.initial_value(&parameters.values, dialect, report);
            let left = record.as_ref().map(|record| decode(record, variable, store, report)).transpose()?;
            if left == Some(Value::Null) && initial != Value::Null {
                report.warn(lost_value(variable));
            }
            starts.push(left.unwrap_or(initial));
        }
        let declared = parameters.values.len();
        for (variable, start) in written.iter().zip(&starts).filter(|(variable, _)| variable.is_persistent()) {
            let name = variable.name.value.clone();
            if parameters.values[..declared].iter().any(|parameter| same_name(&parameter.name, &name)) {
                let message = format!("`$${name}` would mean both this persistent variable and a parameter");
                report.error(&variable.name.span, message, "rename one");
            }
            if job.offered.iter().any(|(offered, value)| same_name(offered, &name) && !value.is_empty()) {
                let message = format!("the parameter file gives `$${name}` a value, and the job keeps its own");
                report.error(
                    &variable.name.span,
                    message,
                    "remove it from the file, or make it a parameter of the job",
                );
            }
            parameters.starts.push(name.clone());
            parameters.values.push(Parameter { name, value: start.clone(), ty: variable.ty.value });
        }
        Ok(Some(Self { written, starts, records }))
    }

    pub fn are_persistent(&self) -> bool {
        self.written.iter().any(WrittenVariable::is_persistent)
    }

    /// Whether a run or an undo has published other values since the job file was read.
    pub fn are_outdated(&self, job: &Job, store: &Path) -> Result<bool> {
        Ok(published_records(&self.written, job, store)? != self.records)
    }

    /// Puts the `last` values into the store, to be published with the run.
    pub fn persist(&self, job: &str, last: &[Datum<'_>], store: &mut Store) -> Result<()> {
        for (variable, value) in self.written.iter().zip(last).filter(|(variable, _)| variable.is_persistent()) {
            let (key, mut record) = (key_of(job, variable), Vec::new());
            row::write(Datum::String(variable.ty.value.to_string().as_bytes()), &mut record);
            row::write(*value, &mut record);
            let [own, other] = caches_of(variable);
            // A variable that was of the other kind may become so again, and must not find an old value then.
            let has_other = store.find(other).map(|cache| store.get(cache, &key)).transpose()?.flatten().is_some();
            for name in [own].into_iter().chain(has_other.then_some(other)) {
                let cache = store.cache(name);
                store.put(cache, &key, &record)?;
            }
        }
        Ok(())
    }
}

/// Refuses a retry that picks rows by `$$name`. Such a test is mostly a watermark, which has passed the rejected rows
/// by now, so the retry would skip them and then remove their file.
pub(super) fn check_retry(file: &JobFile, parameters: &Parameters, job: &Job, report: &Report) {
    let mut tests = vec![("filter", &file.input.filter)];
    for Lookup { written, .. } in &file.lookups {
        tests.extend([("when", &written.when), ("row_type", &written.dynamic.row_type)]);
    }
    let of_rows = file.outputs.iter().filter(|output| matches!(output.content, Content::Rows));
    tests.extend(of_rows.map(|output| ("where", &output.condition)));
    for (key, test) in tests {
        let Some(test) = test else { continue };
        let text = file.with_definitions(&test.value);
        if let Some(Parameter { name, .. }) =
            parameters.named_in(&text).into_iter().find(|it| parameters.is_start(&it.name))
        {
            let message = format!(
                "this reads `$${name}`, which has moved on since the rows were rejected, so it may skip the rows to \
                 retry"
            );
            let hint = format!("remove that test from `{key}` for the retry, or add {}", job.caller.force());
            report.error(&test.span, message, hint);
        }
    }
}

/// One NULL among the rows makes a sum or a `GREATEST` NULL for good, and no row is above a watermark that is NULL.
fn lost_value(WrittenVariable { name, .. }: &WrittenVariable) -> Problem {
    let message = format!("the last run left the variable `{}` NULL, so this run starts with NULL", name.value);
    Problem::new(name.span.clone(), message).with_hint(
        "if a NULL in a row has caused that, undo that run and give the variable a `when` such as \"NOT ISNULL(…)\"",
    )
}

/// The cache of a variable, and the one in which it was if `sequence` has been changed.
fn caches_of(variable: &WrittenVariable) -> [&'static str; 2] {
    if variable.persistence == Persistence::Sequence { [CACHES[1], CACHES[0]] } else { CACHES }
}

fn key_of(job: &str, variable: &WrittenVariable) -> Vec<u8> {
    [job.as_bytes(), &[0], folded_name(&variable.name.value).as_bytes()].concat()
}

fn published_records(written: &[WrittenVariable], job: &Job, store: &Path) -> Result<Vec<Option<Vec<u8>>>> {
    let is_needed = written.iter().any(WrittenVariable::is_persistent);
    let snapshot = if is_needed { Snapshot::open_if_present(&job.disk, store)? } else { None };
    let record_of = |variable: &WrittenVariable| {
        let Some(snapshot) = snapshot.as_ref().filter(|_| variable.is_persistent()) else { return Ok(None) };
        let key = key_of(&super::home::name_of(job), variable);
        let mut caches = caches_of(variable).into_iter().filter_map(|name| snapshot.cache(name).ok());
        let record = caches.find_map(|cache| snapshot.get(cache, &key).transpose()).transpose()?;
        Ok(record.map(<[u8]>::to_vec))
    };
    written.iter().map(record_of).collect()
}

/// The value of a record, in the type that the variable has now. If it does not fit that, the error is in the report.
fn decode(record: &[u8], variable: &WrittenVariable, store: &Path, report: &Report) -> Result<Value> {
    let (arena, name, ty) = (Arena::new(), &variable.name.value, variable.ty.value);
    let mut rest = record;
    let stored_type = row::read(&mut rest, Type::String, &arena).and_then(|name| name.to_string().parse().ok());
    let stored = stored_type.and_then(|stored_type| Some((stored_type, row::read(&mut rest, stored_type, &arena)?)));
    let (stored_type, value) = stored
        .ok_or_else(|| Error::damaged(store, format_args!("the value of the variable `{name}` cannot be read")))?;
    let converted = text::convert(value, ty, &arena).map(Datum::to_value).map_err(|error| {
        Error::job(format!("the last run left a value of the type {stored_type} in `{name}`: {}", error.message()))
            .with_hint("choose a type that holds it, or rename the variable to start again from `initial`")
    });
    Ok(report.at(&variable.ty.span, converted).unwrap_or_default())
}
