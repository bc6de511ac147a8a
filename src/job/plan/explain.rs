//! Says how each lookup will be answered.

use std::fmt::Write;

use super::{JobPlan, LookupPlan};
use crate::cache::{Closest, Codec, Prefixes};
use crate::job::Job;
use crate::job::file::JobFile;
use crate::lookup::{Caching, OnMultiple, Plan};
use crate::value::Column;

fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    let names: Vec<&str> = columns.into_iter().map(|column| column.name.as_str()).collect();
    if names.is_empty() { "nothing".to_owned() } else { names.join(", ") }
}

fn names_at(plan: &Plan, columns: &[usize]) -> String {
    names(columns.iter().map(|&column| &plan.columns()[column]))
}

pub(super) fn explain(file: &JobFile, job: &JobPlan) -> String {
    let mut text = format!("input {}: {}", file.input.name, names(job.input.reader.columns()));
    for (lookup, LookupPlan { plan, .. }) in file.lookups.iter().zip(&job.lookups) {
        let kind = match plan.caching {
            Caching::Static if plan.in_place => "static, read in place",
            Caching::Static => "static",
            Caching::Dynamic => "dynamic",
            Caching::None => "uncached",
        };
        let unconnected = if plan.call_fields.is_some() { ", unconnected" } else { "" };
        let source = if lookup.source.name.is_empty() {
            "starts empty".to_owned()
        } else {
            format!("from {}", lookup.source.name)
        };
        let _ = write!(text, "\nlookup {}: {kind}{unconnected}, {source}\n  answered by {}", plan.name(), access(plan));
        for (nth, fallback) in plan.fallbacks.iter().enumerate() {
            let sharing =
                plan.conditions().position(|other| other.cache == fallback.cache).filter(|&first| first <= nth);
            let cache = match sharing {
                _ if plan.caching == Caching::None => String::new(),
                Some(first) => format!(", in the cache of condition {}", first + 1),
                None => ", in a cache of its own".to_owned(),
            };
            let _ = write!(text, "\n  condition {} by {}{cache}", nth + 2, access(fallback));
        }
        let _ = write!(text, "\n  returns {}", names_at(plan, &plan.returns));
    }
    for group in &job.variables.groups {
        let next = job.lookups.get(group.before).map(|lookup| format!("before lookup {}", lookup.plan.name()));
        let place = next.unwrap_or_else(|| "before the outputs".to_owned());
        for nth in group.variables.clone() {
            let (Column { name, ty }, start) = (&job.variables.columns[nth], &file.variables.starts[nth]);
            let start = Codec::describe_value(start.datum());
            let _ = write!(text, "\nvariable {name}: {ty}, starts at {start}, computed {place}");
        }
    }
    if job.variables.rows_go_alone {
        text += "\n  rows go one at a time, because a variable reads a later one across a lookup";
    }
    for (output, plan) in file.outputs.iter().zip(&job.outputs) {
        let _ = write!(text, "\noutput {}: {}", output.name, names(&plan.columns));
    }
    text
}

fn access(plan: &Plan) -> String {
    if plan.caching == Caching::None {
        return "queries to the database, a batch of rows at a time".to_owned();
    }
    let layout = plan.layout();
    let mut steps = Vec::new();
    if !layout.key.is_empty() {
        steps.push(format!("a hash probe on {}", names_at(plan, &layout.key)));
    }
    let searched = names_at(plan, &layout.indexed);
    match (plan.other_terms(), layout.indexed.len()) {
        ([], _) => {}
        ([term], _) if let Some(closest) = term.closest => steps.push(match closest {
            Closest::Nearest => format!("a search for the nearest {searched}"),
            Closest::Prefix(Prefixes::Texts) => format!("a search for the longest prefix in {searched}"),
            Closest::Prefix(Prefixes::Networks) => format!("a search for the narrowest network in {searched}"),
        }),
        ([term], _) if term.is_range() => steps.push(format!("an as-of search on {searched}")),
        (_, 1) => steps.push(format!("a range search on {searched}")),
        _ => steps.push(format!("an interval index on {searched}")),
    }
    let limit = plan.limited_term().and_then(|term| term.limit.as_ref());
    steps.join(", then ") + &limit.map_or_else(String::new, |limit| format!(", within {}", limit.text))
}

/// Warns of the lookups whose probes may have to look at many rows.
pub(super) fn warn_of_filtering(job: &Job, plan: &JobPlan) {
    let conditions = plan.lookups.iter().flat_map(|lookup| lookup.plan.conditions());
    for plan in conditions.filter(|plan| plan.caching == Caching::Static) {
        let (layout, name) = (plan.layout(), plan.name());
        let leads = |column: usize| layout.order.first().is_some_and(|first| first.column == column);
        let unordered = plan.other_terms().iter().filter(|term| !(term.is_range() && leads(term.column))).count();
        if unordered > 1 {
            let columns = names_at(plan, &layout.indexed);
            job.warn(&format!(
                "lookup `{name}` may filter many rows for each probe: the index on {columns} is exact only for the \
                 terms on its first column and one other term; add an `=` term to narrow the search"
            ));
        }
        if !layout.preference.is_empty() && plan.on_multiple != OnMultiple::All {
            job.warn(&format!("lookup `{name}` compares all the matches of each probe, since `order_by` does not start with a column of its range terms"));
        }
    }
}
