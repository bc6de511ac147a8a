//! `use = "shared.toml#customer"`: a lookup that takes its keys from another file.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::keys::{job_lookup, top};
use super::read_text;
use crate::config::{Report, Section, Text};
use crate::disk::resolve;
use crate::error::{Error, Result, suggest};
use crate::expr::{Dialect, Problem};
use crate::job::Job;
use crate::value::same_name;

/// The file and the lookup that a `use` in the file `user` names.
fn target<'t>(user: &Path, written: &'t str) -> Result<(PathBuf, &'t str)> {
    match written.rsplit_once('#').filter(|(file, name)| !file.is_empty() && !name.is_empty()) {
        Some((file, name)) => Ok((user.with_file_name(file), name)),
        None => {
            Err(Error::job("`use` names a file and one of its lookups")
                .with_hint("write use = \"shared.toml#customer\""))
        }
    }
}

/// Adds to the report each file that the job uses, directly or not. [`inherit`] reports one that cannot be read.
pub(super) fn include_used_files(job: &Job, report: &mut Report) {
    let used_by = |user: &Path, text: &str| -> Vec<PathBuf> {
        let file: Table = text.parse().unwrap_or_default();
        let lookups = file.get("lookup").and_then(Value::as_array).into_iter().flatten();
        lookups.filter_map(|lookup| Some(target(user, lookup.get("use")?.as_str()?).ok()?.0)).collect()
    };
    let mut wanted = used_by(&job.path, report.text());
    while let Some(path) = wanted.pop() {
        if report.included(&resolve(&path)).is_none()
            && let Ok(text) = read_text(job, &path)
        {
            wanted.extend(used_by(&path, &text));
            report.include(path, text);
        }
    }
}

/// Gives a lookup the keys that it lacks from the one that it uses, and so on. `None` if an error is in the report.
pub(super) fn inherit(job: &Job, dialect: Dialect, lookup: &mut Section<'_>) -> Result<Option<()>> {
    let (report, mut followed) = (lookup.report(), Vec::new());
    while let Some(Text { value, span }) = lookup.unchecked(job_lookup::USE) {
        if followed.contains(&span) {
            report.error(&span, "this lookup uses itself", "remove one `use`");
            return Ok(None);
        }
        let user = report.included_at(&span).unwrap_or(&job.path);
        let Some((path, name)) = report.at(&span, target(user, &value)) else { return Ok(None) };
        let Some(start) = report.included(&resolve(&path)) else {
            let error = read_text(job, &path).err();
            match error.unwrap_or_else(|| Error::storage(format!("cannot read {}", path.display()))) {
                error if error.kind() != crate::ErrorKind::Job => return Err(error),
                error => report.error(
                    &span,
                    error.message(),
                    "a relative path starts at the folder of the file that has this `use`",
                ),
            }
            return Ok(None);
        };
        let Some(mut top) = Section::parse_file_at(report, start) else { return Ok(None) };
        let is_other = |written: &str| Dialect::NAMES.iter().any(|&(it, its)| same_name(it, written) && its != dialect);
        if let Some(other) = top.peek_text("dialect").filter(|written| is_other(written)) {
            let message = format!("{} has another `dialect`, so this lookup may find other rows here", path.display());
            let hint = format!("put dialect = \"{other}\" at the top of the job that runs");
            report.warn(Problem::new(span.clone(), message).with_hint(hint));
        }
        let mut lookups = top.sections(top::LOOKUP);
        let Some(found) = lookups.iter().position(|it| it.peek_text("name").is_some_and(|it| same_name(it, name)))
        else {
            let hint = suggest(name, lookups.iter().filter_map(|lookup| lookup.peek_text("name")));
            report.error(&span, format!("{} has no lookup named `{name}`", path.display()), hint);
            return Ok(None);
        };
        lookup.inherit(lookups.swap_remove(found));
        followed.push(span);
    }
    Ok(Some(()))
}
