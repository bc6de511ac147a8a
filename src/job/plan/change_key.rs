//! The `key` of a `changes` output, which must find the one row of the table that a change is meant for.

use super::View;
use crate::config::Report;
use crate::error::{Error, Result};
use crate::expr::{Problem, mentioned_names, parse_output_column};
use crate::job::file::Output;
use crate::lookup::Plan;
use crate::table::database::Destination;
use crate::value::{Datum, find_column, same_name};

/// Refuses a key that cannot tell the versions of a history apart, and warns of any other that may not be unique.
pub(super) fn check(output: &Output, destination: &Destination, plan: &Plan, view: &View, report: &Report) {
    // A key that is missing or misspelled has an error of its own.
    let Some(key) = cached_columns(output, destination, plan, view).filter(|_| !destination.key.is_empty()) else {
        return;
    };
    let has = |column: Option<usize>| column.is_some_and(|column| key.contains(&column));
    let has_lookup_key = plan.layout().key.iter().all(|column| key.contains(column));
    let history = plan.history().map(|history| &history.versioning);
    let (period, version) = (plan.layout().period(), history.and_then(|history| history.version));
    // Whether such a filter leaves only the open versions shows in the table, where a change may find only one row.
    let marks = [period.map(|period| period.to), history.and_then(|it| Some(it.current.as_ref()?.column))];
    let picks_open_versions = marks.into_iter().flatten().any(|column| view.filters_on(column));
    let tells_versions_apart =
        history.is_none() || has(period.map(|period| period.from)) || has(version) || picks_open_versions;
    if has(plan.sequence()) || has_lookup_key && tells_versions_apart {
        return;
    }

    let advised = match (plan.sequence(), version.or(period.map(|period| period.from))) {
        (Some(sequence), _) => Some(vec![sequence]),
        (None, None) if history.is_some() => None,
        (None, order) => Some(plan.layout().key.iter().copied().chain(order).collect()),
    };
    let hint = advised.map_or("give the lookup a `sequence`, and make that the `key`".to_owned(), |columns| {
        format!("write key = {:?}", Vec::from_iter(columns.iter().map(|&column| &plan.columns()[column].name)))
    });
    let (key, name) = (destination.key.join(", "), plan.name());
    if history.is_some() {
        let message = format!("the key ({key}) does not tell the versions in the history of lookup `{name}` apart");
        report.error(&output.span, message, hint);
    } else {
        let message = format!("the key ({key}) is not that of lookup `{name}`, so it must be unique and never change");
        report.warn(Problem::new(output.span.clone(), message).with_hint(hint));
    }
}

/// The cache's sequence, if the key is made of it.
pub(super) fn sequence_in_key(output: &Output, destination: &Destination, plan: &Plan, view: &View) -> Option<usize> {
    let key = cached_columns(output, destination, plan, view)?;
    plan.sequence().filter(|sequence| key.contains(sequence))
}

/// The columns of the cache that the key is, or is computed from. It is `None` if the output lacks a part of the key.
fn cached_columns(output: &Output, destination: &Destination, plan: &Plan, view: &View) -> Option<Vec<usize>> {
    let mut columns = Vec::new();
    for name in &destination.key {
        columns.extend(view.cached_column(find_column(&view.columns, name)?));
        for text in output.columns.iter().flatten() {
            if matches!(parse_output_column(&text.value), Ok((_, Some(alias))) if same_name(&alias, name)) {
                columns
                    .extend(mentioned_names(&text.value).into_iter().filter_map(|it| find_column(plan.columns(), &it)));
            }
        }
    }
    Some(columns)
}

/// Fails if an update changes a column of the key, because it would then find another row or none.
pub(in crate::job) fn check_update(
    destination: &Destination,
    plan: &Plan,
    view: &View,
    (old, new): (&[Datum<'_>], &[Datum<'_>]),
) -> Result<()> {
    for name in &destination.key {
        let column = find_column(&view.columns, name).and_then(|column| view.cached_column(column));
        let mut assignments = plan.dynamic.iter().flat_map(|rules| &rules.assignments);
        if let Some(assigned) = assignments.find(|assigned| Some(assigned.column) == column)
            && !assigned.equality.holds(old[assigned.column], new[assigned.column])
        {
            let (row, table) = (plan.codec.describe_key(new), destination.name());
            return Err(Error::data(format!("the update of {row} changes `{name}`, which is in the key of {table}"))
                .with_hint_for(|caller| {
                    format!("give the output a `key` that never changes, and add {}", caller.restart())
                }));
        }
    }
    Ok(())
}
