//! Checks a lookup's condition against the source and the row.

use std::ops::Range;

use super::names::{Field, Names, Schema, find_parameter};
use super::settings::{Caching, Written};
use super::tolerance::{self, Limit};
use crate::cache::{Closest, Codec, Prefixes};
use crate::config::Text;
use crate::error::suggest;
use crate::expr::{self, Ast, Comparison, Expr, Problem};
use crate::value::{Column, Datum, Type, find_column, same_name};

/// `column op value`, or a term such as `NEAREST(column, value)`.
#[derive(Clone)]
pub(crate) struct Term {
    pub column: usize,
    /// For a `closest` term it is `<=`, which is how its search begins.
    pub op: Comparison,
    pub closest: Option<Closest>,
    pub value: Expr,
    /// Whether the value is the input's column of the same name, under `=`.
    pub paired: bool,
    /// The lookup's `tolerance`, if it limits this term.
    pub limit: Option<Limit>,
}

impl Term {
    pub fn is_range(&self) -> bool {
        !matches!(self.op, Comparison::Eq | Comparison::Ne) && self.closest.is_none()
    }

    /// A `tolerance` closes a range from its other side. This is the operator of that second bound.
    pub fn limit_op(&self) -> Option<Comparison> {
        self.limit.as_ref().filter(|_| self.is_range())?;
        Some(if matches!(self.op, Comparison::Lt | Comparison::Le) { Comparison::Ge } else { Comparison::Le })
    }

    /// The term for a message, with the value of one probe.
    pub fn describe(&self, codec: &Codec, value: Datum<'_>) -> String {
        match self.closest {
            Some(closest) => {
                format!("{closest}({}, {})", codec.layout().columns[self.column].name, Codec::describe_value(value))
            }
            None => codec.describe_term(self.column, self.op, value),
        }
    }
}

/// The places of the columns whose names fit a pattern with `*` and `?`.
pub(super) fn matching_columns(columns: &[Column], pattern: &str) -> Vec<usize> {
    let escaped = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    let Ok(pattern) = regex::Regex::new(&format!("(?is)^{escaped}$")) else { return Vec::new() };
    (0..columns.len()).filter(|&i| pattern.is_match(&columns[i].name)).collect()
}

/// The text of a condition, which is that of a parameter where the condition is nothing but the parameter.
pub(crate) fn condition_text(written: &Text, parameters: &[super::Parameter]) -> Text {
    let name = written.value.trim().strip_prefix("$$").map(|name| name.trim_start_matches('{').trim_end_matches('}'));
    match name.and_then(|name| find_parameter(parameters, name, 0..0).ok()) {
        Some(parameter) => Text { value: parameter.value.to_string(), span: written.span.clone() },
        None => written.clone(),
    }
}

/// For each condition, the terms that are right, as written, with columns by their place in the source; and whether
/// that is all of them.
pub(super) fn check_all(written: &Written, source: &Schema, names: &mut Names<'_>) -> (Vec<Vec<Term>>, bool) {
    let (mut conditions, are_whole): (Vec<_>, Vec<_>) =
        written.conditions().map(|condition| check(condition, written.caching, source, names)).unzip();
    let whole = !are_whole.contains(&false);
    if let Some(tolerance) = written.tolerance.as_ref().filter(|_| whole) {
        let tolerance = condition_text(tolerance, &names.parameters);
        tolerance::apply(&tolerance, &mut conditions, &source.columns).unwrap_or_else(|it| names.report.add(it));
    }
    (conditions, whole)
}

fn check(written: &Text, caching: Caching, source: &Schema, names: &mut Names<'_>) -> (Vec<Term>, bool) {
    let text = condition_text(written, &names.parameters);
    let Some(parsed) = names.noted(&text, expr::parse_condition(&text.value)) else { return (Vec::new(), false) };
    let (mut checked, mut closest_terms) = (Vec::new(), Vec::new());
    for term in parsed {
        match term {
            expr::Term::Compare { column, column_span, op, value } => {
                let span = column_span.start..value.span().end;
                let found = source_column(source, &column, column_span, names);
                checked.push(found.and_then(|column| check_term(source, column, op, None, &value, span, names)));
            }
            expr::Term::Closest { name, column, column_span, value, span } => {
                let closest = Closest::ALL.into_iter().find(|closest| closest.to_string() == name);
                closest_terms.push((checked.len(), name, span.clone()));
                let found = require_static(name, caching, span.clone())
                    .and_then(|()| source_column(source, &column, column_span, names));
                let check = |column| check_term(source, column, Comparison::Le, closest, &value, span, names);
                checked.push(found.and_then(check));
            }
            expr::Term::Ports { columns, op, values, span } => {
                let left = matching_columns(&source.columns, &columns);
                let right = matching_columns(&names.input.columns, &values);
                if left.len() != right.len() || left.is_empty() {
                    let (found, given) = (left.len(), right.len());
                    let message = format!(
                        "`{columns}` fits {found} of the source's columns, and `{values}` {given} of the input's"
                    );
                    checked.push(Err(Problem::new(span, message)
                        .with_hint("both patterns must fit the same number of columns, and at least one".to_owned())));
                    continue;
                }
                for (column, input) in left.into_iter().zip(right) {
                    let value = Ast::column(Some("input"), &names.input.columns[input].name, span.clone());
                    checked.push(check_term(source, column, op, None, &value, span.clone(), names));
                }
            }
        }
    }
    for (nth, name, span) in closest_terms {
        let Ok(term) = &checked[nth] else { continue };
        let mut others = checked.iter().enumerate().filter(|(other, _)| *other != nth).flat_map(|(_, other)| other);
        if others.any(|other| other.op != Comparison::Eq || other.column == term.column) {
            let problem = Problem::new(span, format!("{name} can be joined only to `=` terms on other columns"));
            checked[nth] = Err(problem.with_hint("a `filter` on the source can leave out rows that must never match"));
        }
    }
    let count = checked.len();
    let terms: Vec<Term> = checked.into_iter().filter_map(|term| names.noted(&text, term)).collect();
    let whole = terms.len() == count;
    (terms, whole)
}

fn source_column(source: &Schema, column: &str, span: Range<usize>, names: &Names<'_>) -> Result<usize, Problem> {
    find_column(&source.columns, column).ok_or_else(|| {
        let hint = match find_column(&names.input.columns, column) {
            Some(_) => "the source's column goes on the left, and the row's on the right".to_owned(),
            None => suggest(column, source.names()),
        };
        Problem::new(span, format!("the source has no column `{column}`")).with_hint(hint)
    })
}

fn require_static(term: &str, caching: Caching, span: Range<usize>) -> Result<(), Problem> {
    let message = match caching {
        Caching::Static => return Ok(()),
        Caching::Dynamic => format!("a dynamic lookup takes only `=` terms, and this condition has {term}"),
        Caching::None => format!("{term} needs the index of a cache, and this lookup has cache = \"none\""),
    };
    Err(Problem::new(span, message).with_hint("use a static lookup"))
}

/// What a `closest` term needs, and a type that is such, if its column has another.
fn needed_type(closest: Closest, ty: Type) -> Option<(&'static str, &'static str)> {
    match (closest, ty) {
        (Closest::Nearest, Type::String | Type::Bool | Type::Binary) => Some(("a number or a time", "timestamp")),
        (Closest::Nearest, _) | (_, Type::String) | (Closest::Prefix(Prefixes::Texts), Type::Binary) => None,
        (Closest::Prefix(_), _) => Some(("text", "string")),
    }
}

fn check_term(
    source: &Schema,
    column: usize,
    op: Comparison,
    closest: Option<Closest>,
    ast: &Ast,
    span: Range<usize>,
    names: &mut Names<'_>,
) -> Result<Term, Problem> {
    let Column { name, ty } = &source.columns[column];
    let problem = |message: String, hint: String| Err(Problem::new(span.clone(), message).with_hint(hint));
    if let Some(closest) = closest
        && let Some((needed, example)) = needed_type(closest, *ty)
    {
        let has = if source.untyped[column] { "no declared type".to_owned() } else { format!("the type {ty}") };
        return problem(
            format!("{closest} needs {needed}, and `{name}` has {has}"),
            format!("declare its type in the source's `types`, as in {{ {name} = \"{example}\" }}"),
        );
    }
    let value = expr::check(ast, names)?;
    let value = value.fit_constant(*ty).unwrap_or(value);
    let other = names.plain_column(ast);
    let paired =
        other.is_some_and(|other| matches!(other.field, Field::Input(_)) && same_name(&other.column.name, name));
    let term = Term { column, op, closest, paired: paired && op == Comparison::Eq, value, limit: None };

    let untyped =
        [source.untyped[column].then_some(name), other.filter(|other| other.untyped).map(|other| &other.column.name)];
    let untyped = untyped.into_iter().flatten().next();
    match (*ty, term.value.ty().unwrap_or(*ty)) {
        (Type::Decimal { precision: left, .. }, Type::Decimal { precision: right, .. }) => {
            let range = |precision: u8| [18, 28, 38].iter().filter(|&&most| precision > most).count();
            if other.is_some() && range(left) != range(right) {
                return problem(
                    format!("`{name}` has precision {left}, and the other side has {right}"),
                    "declare both with a precision in one range: 1-18, 19-28, 29-38, or 39 and over".to_owned(),
                );
            }
        }
        (Type::String, right) if let Some(closest) = closest.filter(|_| right != Type::String) => {
            return problem(
                format!("{closest} needs text, and the row's value has the type {right}"),
                "declare it as a string, which keeps its leading zeros, or write CAST(… AS string)".to_owned(),
            );
        }
        (left, right) if left != right => {
            let hint = match untyped {
                Some(untyped) => {
                    let wanted = if left == Type::String { right } else { left };
                    format!(
                        "a column with no declared type is a string; add types = {{ {untyped} = \"{wanted}\" }} to its table"
                    )
                }
                None => format!("give both sides one type, in `types` or with CAST(… AS {left})"),
            };
            return problem(format!("`{name}` has the type {left}, and the other side {right}"), hint);
        }
        _ => {}
    }
    match untyped.filter(|_| term.is_range()) {
        Some(untyped) => problem(
            format!("`{op}` needs to know the type of `{untyped}`: as text, \"10\" is below \"9\""),
            format!(
                "add types = {{ {untyped} = \"int\" }} to its table, or another type such as \"date\" or \"string\""
            ),
        ),
        None => Ok(term),
    }
}
