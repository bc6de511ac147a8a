//! Checks the settings of a dynamic lookup: where each cached column gets its value.

use super::SOURCE;
use super::condition::Term;
use super::history::History;
use super::names::{Names, Offer};
use super::settings::{InsertExisting, Written};
use crate::cache::{Kind, Layout, SortColumn};
use crate::config::Text;
use crate::expr::{self, Ast, Comparison, Expr};
use crate::value::{Column, Equality, Type, find_column};

pub(crate) struct DynamicRules {
    pub row_type: Option<Expr>,
    pub insert_else_update: bool,
    pub update_else_insert: bool,
    pub insert_existing: InsertExisting,
    pub assignments: Vec<Assignment>,
    pub sequence: Option<usize>,
    pub update_condition: Option<Expr>,
    pub output_old_value: bool,
    pub synchronize: bool,
    pub history: Option<History>,
    /// With `delete_missing`, the largest share of the keys that it may delete.
    pub max_delete_share: Option<f64>,
}

pub(crate) struct Assignment {
    pub column: usize,
    pub value: Expr,
    pub ignore_null: bool,
    pub compared: bool,
    /// Whether all versions of a key share the column's value.
    pub is_type1: bool,
    /// When the new value counts as the one that the column holds.
    pub equality: Equality,
}

impl DynamicRules {
    /// Also puts the lookup's `offers` in reach, at the point where its own expressions may use them.
    pub(super) fn new(
        index: usize,
        written: &Written,
        terms: &[Term],
        layout: &mut Layout,
        offers: Vec<Offer>,
        names: &mut Names<'_>,
    ) -> Option<Self> {
        let (settings, report) = (&written.dynamic, names.report);
        let columns = &layout.columns;
        if let Some(term) = terms.iter().find(|term| term.op != Comparison::Eq) {
            let message = format!("a dynamic lookup takes only `=` terms, and this condition has `{}`", term.op);
            report.error(&written.condition.span, message, "use a static lookup for ranges");
        }
        let row_type = settings.row_type.as_ref().and_then(|text| names.typed(text, Type::Int));

        // Why a column takes no assigned value.
        let mut reserved: Vec<Option<&str>> = vec![None; columns.len()];
        layout.key.iter().for_each(|&column| reserved[column] = Some("a key column"));
        let mut reserve = |name: &Text, role: &'static str, names: &Names<'_>| {
            let column = names.column_of(columns, SOURCE, name)?;
            if let Some(other) = reserved[column].replace(role) {
                report.error(&name.span, format!("`{}` is {other} already", name.value), "name another column");
            }
            Some(column)
        };
        let sequence = settings.sequence.as_ref().and_then(|name| {
            let column = reserve(name, "the sequence", names)?;
            if columns[column].ty != Type::Int {
                let hint = format!("add types = {{ {} = \"int\" }} to the source", name.value);
                report.error(
                    &name.span,
                    format!("a sequence is an int, and this column has the type {}", columns[column].ty),
                    hint,
                );
            }
            Some(column)
        });
        let history = settings.history.as_ref().map(|history| History::new(history, columns, &mut reserve, names));

        names.add_table(&written.name.value, offers);
        names.own = Some(index);
        let assignable = |name: &Text, names: &Names<'_>| {
            let column = names.column_of(columns, SOURCE, name)?;
            if let Some(role) = reserved[column] {
                report.error(&name.span, format!("`{}` is {role}, which lkp fills", name.value), "remove it here");
            }
            Some(column)
        };
        let listed = |list: &[Text]| list.iter().filter_map(|name| assignable(name, names)).collect::<Vec<_>>();
        let (ignore_null, uncompared) = (listed(&settings.ignore_null), listed(&settings.ignore_in_comparison));
        let type1 = settings.history.as_ref().map_or_else(Vec::new, |history| listed(&history.type1));
        let given: Vec<_> =
            settings.assign.iter().filter_map(|(name, text)| Some((assignable(name, names)?, text))).collect();
        let mut assignments = Vec::new();
        for column in (0..columns.len()).filter(|&column| reserved[column].is_none()) {
            let value = match given.iter().find(|(given, _)| *given == column) {
                Some((_, text)) => names.typed(text, columns[column].ty),
                None => same_name_in_input(&columns[column], &written.name, names),
            };
            let (ignore_null, compared) = (ignore_null.contains(&column), !uncompared.contains(&column));
            assignments.extend(value.map(|value| Assignment {
                column,
                value,
                ignore_null,
                compared,
                is_type1: type1.contains(&column),
                equality: Equality::Exact,
            }));
        }
        let update_condition = settings.update_condition.as_ref().and_then(|text| names.predicate(text));
        let overwrite_when =
            settings.history.as_ref().and_then(|history| names.predicate(history.overwrite_when.as_ref()?));
        names.own = None;

        let history = match history {
            Some(history) => Some(History { overwrite_when, ..history? }),
            None => None,
        };
        if let Some(History { versioning, .. }) = &history {
            let bounds = versioning.period.iter().flat_map(|period| [period.from, period.to]);
            layout.order = bounds.map(|column| SortColumn { column, descending: false }).collect();
            layout.kind = Kind::History(Box::new(versioning.clone()));
        }
        Some(Self {
            row_type,
            insert_else_update: settings.insert_else_update,
            update_else_insert: settings.update_else_insert,
            insert_existing: settings.insert_existing,
            assignments,
            sequence,
            update_condition,
            output_old_value: settings.output_old_value,
            synchronize: settings.synchronize.is_some(),
            history,
            max_delete_share: settings.max_delete_share.as_ref().map(|share| share.value),
        })
    }
}

/// The value of a column that `assign` does not name.
fn same_name_in_input(column: &Column, lookup: &Text, names: &mut Names<'_>) -> Option<Expr> {
    let Column { name, ty } = column;
    if names.computed.declared(name).is_some() {
        let checked = expr::check_as(&Ast::column(None, name, lookup.span.clone()), *ty, names);
        let placed = |mut problem: expr::Problem| {
            if !problem.message.is_empty() {
                problem.message = format!("the value for the cached column `{name}`: {}", problem.message);
            }
            names.report.add(problem);
        };
        return checked.map_err(placed).ok();
    }
    let Some(input) = find_column(&names.input.columns, name) else {
        let message = format!("the cached column `{name}` gets no value: the input has no column of that name");
        let hint = format!("add assign = {{ {name} = \"…\" }}; \"{}.{name}\" keeps the cached value", lookup.value);
        names.report.error(&lookup.span, if names.incomplete { String::new() } else { message }, hint);
        return None;
    };
    let given = names.input.columns[input].ty;
    let checked = expr::check_as(&Ast::column(Some("input"), name, 0..0), *ty, names);
    if checked.is_err() {
        let message = format!(
            "the cached column `{name}` has the type {ty}, and the input's column of that name has the type {given}"
        );
        names.report.error(&lookup.span, message, "give both one type in `types`, or add an expression to `assign`");
    }
    checked.ok()
}
