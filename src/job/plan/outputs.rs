//! Checks what an output holds, and decides how each of its columns is written.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::change_key;
use super::stars::Stars;
use super::view::View;
use crate::config::{Report, Text};
use crate::error::suggest;
use crate::expr::{self, Expr};
use crate::job::file::{Content, JobFile, Output, Target};
use crate::lookup::{Caching, Field, Names, Plan};
use crate::table::database::{Destination, RunColumn, Scope};
use crate::table::{Encoding, Format, Reader, TextOptions};
use crate::value::{Arena, Column, Datum, Type, find_column, folded_name, same_name, text};

const MAX_COLUMNS: usize = 4096;

/// One or more columns of an output.
pub(in crate::job) enum OutputColumns {
    /// Columns of the input whose text is copied through.
    Copied(Range<usize>),
    Computed(Expr),
}

pub(in crate::job) enum Rows {
    /// One for each row that comes through the lookups.
    Input {
        columns: Vec<OutputColumns>,
        condition: Option<Expr>,
    },
    /// Those of the cache of the lookup with this number.
    Cache(usize, View),
    Changes(usize, View),
}

pub(in crate::job) struct OutputPlan {
    pub columns: Vec<Column>,
    pub encoding: Encoding,
    pub rows: Rows,
    pub destination: Option<Destination>,
}

/// Where a column's value comes from.
pub(super) enum Origin {
    Field(Field),
    Computed(Expr),
}

impl OutputPlan {
    pub(super) fn new(
        output: &Output,
        file: &JobFile,
        plans: &[Option<Arc<Plan>>],
        input: &dyn Reader,
        names: &mut Names<'_>,
    ) -> Option<Self> {
        let report = names.report;
        let (mut origins, mut rows, mut condition) = (Vec::new(), None, None);
        let columns: Vec<Column> = match &output.content {
            Content::Rows => {
                // First, so that a mistake in `columns` hides none here.
                condition = output.condition.as_ref().and_then(|text| names.predicate(text));
                let all = [Text { value: "*".to_owned(), span: output.span.clone() }];
                let texts = output.columns.as_deref().unwrap_or(&all);
                let listed = listed_columns(texts, &Stars::of_rows(input.columns(), plans), names)?;
                let columns;
                (columns, origins) = listed.into_iter().unzip();
                columns
            }
            Content::Cache(name) | Content::Changes(name) => {
                let is_whole = matches!(output.content, Content::Cache(_));
                let kinds: &[_] = if is_whole { &[Caching::Static, Caching::Dynamic] } else { &[Caching::Dynamic] };
                let (index, plan) = cached_lookup(name, file, plans, kinds, names)?;
                let view = View::new(output, name, &plan.codec, &plan.visible, file, report)?;
                let columns = view.columns.clone();
                rows = Some(if is_whole { Rows::Cache(index, view) } else { Rows::Changes(index, view) });
                columns
            }
        };
        if !(1..=MAX_COLUMNS).contains(&columns.len()) {
            let message = format!("this output has {} columns, and lkp takes 1 to {MAX_COLUMNS}", columns.len());
            report.error(&output.span, message, "list those that you need in `columns`");
            return None;
        }
        let repeated = |origin: &Origin| match origin {
            Origin::Field(Field::Input(nth)) if !input.is_from_path(*nth) => Some(*nth),
            _ => None,
        };
        let (encoding, destination) = match &output.target {
            Target::File(files) => {
                let encoding = report.at(&output.span, Encoding::new(files.format, &columns, &files.text))?;
                let encoding = encoding.computing(origins.iter().map(|origin| matches!(origin, Origin::Computed(_))));
                (encoding.repeating(origins.iter().map(repeated).collect()), None)
            }
            Target::Database { url, table, mode, key, scope } => {
                if let Some(name) =
                    output.run_column.as_ref().filter(|name| find_column(&columns, &name.value).is_some())
                {
                    let message = format!("the output has a column `{}` already", name.value);
                    report.error(&name.span, message, "lkp fills the `run_column`, so leave it out of `columns`");
                    return None;
                }
                let destination = Destination {
                    run_column: output.run_column.as_ref().map(|name| RunColumn { name: name.value.clone(), run: 0 }),
                    url: url.clone(),
                    table: table.clone(),
                    mode: *mode,
                    key: key.clone(),
                    columns: columns.clone(),
                    replaces: scope.as_ref().map(|written| scope_of(written, &columns, report)),
                };
                (Encoding::Typed, Some(destination))
            }
        };
        if let (Some(Rows::Changes(lookup, view)), Some(destination)) = (&mut rows, &destination) {
            let plan = plans[*lookup].as_ref()?;
            change_key::check(output, destination, plan, view, report);
            view.identity = change_key::sequence_in_key(output, destination, plan, view);
        }
        let encoding = match encoding {
            Encoding::Text(_) => encoding,
            // The first rows of a dry run are for reading.
            _ if file.is_dry_run => Encoding::new(Format::Csv, &columns, &TextOptions::default()).ok()?,
            _ => encoding,
        };
        if let Content::Rows = &output.content {
            // A dry run writes text in place of a table's rows, and needs their values to test them against a scope.
            let copies = destination.is_none() && matches!(&encoding, Encoding::Text(it) if input.copies_to(it));
            let copies = &|column| copies && !input.is_from_path(column);
            rows = Some(Rows::Input { columns: group_copies(origins, &columns, copies, names), condition });
        }
        Some(Self { columns, encoding, rows: rows?, destination })
    }

    /// The part of a table that it replaces, unless that is the whole table.
    pub fn scope(&self) -> Option<&Scope> {
        self.destination.as_ref()?.replaces.as_ref().filter(|scope| !scope.columns.is_empty())
    }

    /// Whether it may reject a row that has come through the lookups.
    pub fn can_fail(&self) -> bool {
        let Rows::Input { columns, condition } = &self.rows else { return false };
        let values =
            columns.iter().filter_map(|it| if let OutputColumns::Computed(value) = it { Some(value) } else { None });
        values.chain(condition).any(Expr::can_fail)
            || self.scope().is_some()
            || matches!(&self.encoding, Encoding::Text(encoder) if encoder.can_fail())
            // A timestamp may be too fine for its year.
            || self.encoding.is_columnar() && self.columns.iter().any(|column| column.ty == Type::Timestamp)
    }
}

/// Reads each value as the type of the output's column. An entry with an error is in the report.
fn scope_of(written: &[(Text, Text)], columns: &[Column], report: &Report) -> Scope {
    let entry = |(name, value): &(Text, Text)| {
        let Some(place) = find_column(columns, &name.value) else {
            let message = format!("the output has no column `{}`, so its rows would not be in the scope", name.value);
            report.error(&name.span, message, suggest(&name.value, columns.iter().map(|column| column.name.as_str())));
            return None;
        };
        let (column, arena) = (&columns[place], Arena::new());
        let typed = text::convert(Datum::String(value.value.as_bytes()), column.ty, &arena).map(Datum::to_value);
        Some((place, column.clone(), report.at(&value.span, typed)?))
    };
    let (places, columns, values) = written.iter().filter_map(entry).collect();
    Scope { places, columns, values }
}

fn cached_lookup<'p>(
    name: &Text,
    file: &JobFile,
    plans: &'p [Option<Arc<Plan>>],
    kinds: &[Caching],
    names: &Names<'_>,
) -> Option<(usize, &'p Plan)> {
    let fitting = file
        .lookups
        .iter()
        .map(|lookup| &lookup.written)
        .enumerate()
        .filter(|(_, written)| kinds.contains(&written.caching));
    let Some((index, _)) = fitting.clone().find(|(_, written)| same_name(&written.name.value, &name.value)) else {
        let kind = if kinds.len() == 1 { "dynamic" } else { "cached" };
        let hint = suggest(&name.value, fitting.map(|(_, written)| written.name.value.as_str()));
        names.report.error(&name.span, format!("the job has no {kind} lookup `{}`", name.value), hint);
        return None;
    };
    Some((index, plans[index].as_ref()?))
}

pub(super) fn listed_columns(texts: &[Text], stars: &Stars, names: &mut Names<'_>) -> Option<Vec<(Column, Origin)>> {
    let (mut listed, mut taken, mut is_whole) = (Vec::new(), HashSet::new(), true);
    let report = names.report;
    for text in texts {
        let mut add = |column: Column, origin, hint: &str, taken: &mut HashSet<String>| {
            if !taken.insert(folded_name(&column.name)) {
                report.error(&text.span, format!("the output has two columns named `{}`", column.name), hint);
            }
            listed.push((column, origin));
        };
        match expr::parse_star(&text.value) {
            None => match listed_column(text, names) {
                Some((column, origin)) => add(column, origin, "add `AS other_name` to one", &mut taken),
                None => is_whole = false,
            },
            Some(table) => {
                let Some(columns) = stars.columns_of(table.as_deref()) else {
                    let table = table.unwrap_or_default();
                    let message = format!("`{table}` names no table whose columns this output can have");
                    let hint = suggest(&table, stars.tables.iter().map(String::as_str));
                    report.error(&text.span, if stars.incomplete { String::new() } else { message }, hint);
                    is_whole = false;
                    continue;
                };
                for starred in columns {
                    let hint =
                        "this `*` includes one of the two: rename the other with `AS`, or list the columns one by one";
                    add(starred.beside(&taken), Origin::Field(starred.field), hint, &mut taken);
                }
            }
        }
        // The caller refuses so many, and need not wait for the rest.
        if listed.len() > MAX_COLUMNS {
            break;
        }
    }
    is_whole.then_some(listed)
}

/// `expression [AS name]`.
fn listed_column(text: &Text, names: &mut Names<'_>) -> Option<(Column, Origin)> {
    let (ast, alias) = names.noted(text, expr::parse_output_column(&text.value))?;
    if let Some(offer) = names.plain_column(&ast) {
        let name = alias.unwrap_or_else(|| offer.column.name.clone());
        return Some((Column::new(name, offer.column.ty), Origin::Field(offer.field)));
    }
    let checked = expr::check(&ast, names);
    let value = names.noted(text, checked)?;
    let Some(name) = alias.as_deref().or(names.plain_name(&ast)) else {
        names.report.error(&text.span, "this column has no name", "add `AS name` after the expression");
        return None;
    };
    Some((Column::new(name, value.ty().unwrap_or(Type::String)), Origin::Computed(value)))
}

/// If the input's text `copies` to the output, neighbouring columns of the input are copied as one.
fn group_copies(
    origins: Vec<Origin>,
    columns: &[Column],
    copies: &dyn Fn(usize) -> bool,
    names: &mut Names<'_>,
) -> Vec<OutputColumns> {
    use OutputColumns::{Computed, Copied};
    let mut groups = Vec::new();
    for (origin, column) in origins.into_iter().zip(columns) {
        match (origin, groups.last_mut()) {
            (Origin::Field(Field::Input(next)), Some(Copied(copied))) if copied.end == next && copies(next) => {
                copied.end += 1
            }
            (Origin::Field(Field::Input(first)), _) if copies(first) => groups.push(Copied(first..first + 1)),
            (Origin::Field(field), _) => groups.push(Computed(Expr::slot(names.slot(field), column.ty))),
            (Origin::Computed(value), _) => groups.push(Computed(value)),
        }
    }
    groups
}
