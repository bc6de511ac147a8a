//! Checks, before the first row, that every output can be written and destroys nothing that is still needed.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use super::{Input, OutputPlan};
use crate::config::Report;
use crate::disk::{check_replaceable, resolve, s3};
use crate::error::{Error, ErrorKind, Result};
use crate::job::Job;
use crate::job::file::{Content, JobFile, Output, Target};
use crate::table::database::{self, Destination};
use crate::value::same_name;

pub(super) fn check(
    job: &Job,
    file: &JobFile,
    input: &Input,
    plans: &[Option<OutputPlan>],
    report: &Report,
) -> Result<()> {
    check_descriptors(file)?;
    let mut files: Vec<(&Path, &Range<usize>)> = vec![(&file.rejects, &(0..0))];
    let mut to_standard = 0;
    for (output, plan) in file.outputs.iter().zip(plans) {
        if let Target::File(target) = &output.target {
            files.extend(target.paths.iter().map(|path| (path.as_path(), &output.span)));
        }
        to_standard += usize::from(output.is_standard());
        if output.is_standard() && to_standard + usize::from(job.stdout_taken) > 1 {
            let taker = if job.stdout_taken { "--json" } else { "another output" };
            report.error(
                &output.span,
                format!("rows would go to standard output, which {taker} needs"),
                "add [[output]] with path = \"out.csv\"",
            );
        }
        match plan.as_ref().and_then(|plan| plan.destination.as_ref()).map(|it| check_database(job, file, output, it)) {
            Some(Err(error)) if error.kind() != ErrorKind::Job => return Err(error),
            checked => drop(checked.map(|checked| report.at(&output.span, checked))),
        }
    }
    let inputs: Vec<_> = input.files.iter().flat_map(|files| &files.paths).map(|path| resolve(path)).collect();
    let mut written = HashSet::new();
    for (nth, (path, span)) in files.iter().enumerate() {
        let real = resolve(path);
        let is_read_next_time = file.input.place.glob().is_some_and(|glob| glob.matches(path));
        let is_written = nth > 0 || file.max_errors > 0;
        let is_input = inputs.contains(&real) && (nth > 0 || job.retry.is_none());
        let clash = if is_input || is_read_next_time && is_written {
            Some("is also the input")
        } else if real == resolve(&job.path) {
            Some("is the job file")
        } else if real.starts_with(resolve(&file.store)) {
            Some("is in the store")
        } else if !written.insert(crate::platform::comparable(&real)) {
            Some("is written twice")
        } else {
            let mut replaced = file
                .lookups
                .iter()
                .map(|lookup| &lookup.source)
                .filter(|source| source.place.includes(path) && (is_written || source.place.glob().is_none()));
            replaced
                .any(|source| nth == 0 || source.filter.is_some() || source.columns.is_some())
                .then_some("is also a source, and would lose what that source's `filter` or `columns` leave out")
        };
        let role = if nth == 0 { "rejects file" } else { "output" };
        if let Some(clash) = clash {
            report.error(span, format!("the {role} {} {clash}", path.display()), "give it another path");
        } else if s3::is_object(path) {
            // Only the server knows what its policy allows. Nobody sees an upload that is never completed.
            let client = job.disk.s3();
            match client.begin_upload(path, "check").map(|upload| client.abort(path, &upload)) {
                Err(error) if error.kind() != ErrorKind::Job => return Err(error),
                checked => report.at(span, checked),
            };
        } else if is_written || path.is_file() {
            // Even a job that rejects no row renames the rejects file of an earlier run.
            report.at(
                span,
                check_replaceable(path).map_err(|error| error.at(format_args!("the {role} {}", path.display()))),
            );
        }
    }
    Ok(())
}

/// Refuses a job whose outputs would use up the process's file descriptors in the middle of the run.
fn check_descriptors(file: &JobFile) -> Result<()> {
    /// The store, the input, the standard streams and a few temporary files need about this many.
    const RESERVED: usize = 32;
    // Each stage stays open for the whole run, and that of a database is opened a second time for the commit.
    let databases = file.outputs.iter().filter(|output| matches!(output.target, Target::Database { .. }));
    let needed = (file.outputs.len() + databases.count() + RESERVED) as u64;
    match crate::platform::open_files_limit() {
        // The reserve is an estimate, so it does not refuse a job whose outputs are the smaller part.
        Some(limit) if needed > limit && file.outputs.len() > RESERVED => Err(Error::job(format!(
            "a job with {} outputs needs {needed} open files, and this process may have {limit}",
            file.outputs.len()
        ))
        .with_hint("raise the limit with `ulimit -n`, or split the job")),
        _ => Ok(()),
    }
}

fn check_database(job: &Job, file: &JobFile, output: &Output, destination: &Destination) -> Result<()> {
    database::check(destination)?.iter().for_each(|warning| job.warn(warning));
    let Content::Changes(name) = &output.content else { return Ok(()) };
    let mut lookups = file.lookups.iter().map(|lookup| &lookup.written);
    let rules = lookups.find(|lookup| same_name(&lookup.name.value, &name.value)).map(|lookup| &lookup.dynamic);
    // A history closes a version where another lookup deletes the row.
    let removes_rows = rules.is_some_and(|rules| rules.history.is_none());
    match rules.filter(|_| destination.mode == database::Mode::Changes) {
        Some(rules) if removes_rows && rules.max_delete_share.is_some() => database::check_deletes(destination),
        // Only the rows can tell whether `row_type` ever asks for a delete, or whether one leaves the filter.
        Some(rules) if removes_rows && rules.row_type.is_some() || output.condition.is_some() => {
            if let Err(error) = database::check_deletes(destination) {
                job.warn(&format!("a delete would fail the run: {}", error.message()));
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
