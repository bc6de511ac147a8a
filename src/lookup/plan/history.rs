//! Reads the keys of a lookup's `history`, and checks them against each other and against the cache's columns.

use super::keys::history;
use super::names::Names;
use crate::cache::{Constant, Flag, NANOS_PER_DAY, Period, Versioning};
use crate::config::{Located, Section, Text};
use crate::expr::{self, Expr};
use crate::value::{Arena, Column, Type, Value, text};

pub(crate) struct WrittenHistory {
    /// `None` if the history has no dates, or if an error has been noted for them.
    dates: Option<WrittenDates>,
    current: Option<Text>,
    current_values: Option<Located<Vec<Text>>>,
    version: Option<Text>,
    pub type1: Vec<Text>,
    pub overwrite_when: Option<Text>,
}

struct WrittenDates {
    from: Text,
    to: Text,
    at: Text,
    open_end: Option<Text>,
    first_from: Option<Text>,
    close_before: Option<Located<i64>>,
    deleted_at: Option<Text>,
    splits_late_rows: bool,
}

pub(crate) struct History {
    pub versioning: Versioning,
    /// The time of each change. A history without dates has none.
    pub at: Option<Expr>,
    pub overwrite_when: Option<Expr>,
    pub first_from: Option<Value>,
    /// When `delete_missing` closes a version, unless that depends on the rows. It reads no column.
    pub deleted_at: Option<Expr>,
    pub splits_late_rows: bool,
}

/// Takes a column for a role, so that it gets no other role and no assigned value.
type Reserve<'f> = &'f mut dyn FnMut(&Text, &'static str, &Names<'_>) -> Option<usize>;

impl WrittenHistory {
    pub(super) fn read(mut section: Section<'_>, deletes_missing: bool) -> Self {
        let has_dates = !section.has("current") || ["from", "to", "at"].iter().any(|key| section.has(key));
        if !section.has("current") {
            section.refuse(&["current_values"], "has no effect without `current`");
        }
        if !has_dates {
            let keys = ["open_end", "first_from", "close_before", "deleted_at", "late"];
            section.refuse(&keys, "has no effect without `from`, `to` and `at`");
        }
        if !deletes_missing {
            section.refuse(&["deleted_at"], "has no effect without delete_missing = true");
        }
        let history = Self {
            dates: has_dates.then(|| WrittenDates::read(&mut section)).flatten(),
            current: section.text(history::CURRENT),
            current_values: section.literals(history::CURRENT_VALUES),
            version: section.text(history::VERSION),
            type1: section.texts(history::TYPE1).map_or_else(Vec::new, |names| names.value),
            overwrite_when: section.text(history::OVERWRITE_WHEN),
        };
        section.finish();
        history
    }
}

impl WrittenDates {
    fn read(section: &mut Section<'_>) -> Option<Self> {
        let from = section.required_text(history::FROM, "\"valid_from\"");
        let to = section.required_text(history::TO, "\"valid_to\"");
        let at = section.required_text(history::AT, "\"changed_at\"");
        let split = section.choice(history::LATE).filter(|late| late.value);
        if let Some(split) = split.as_ref().filter(|_| section.has("version")) {
            let message = "late = \"split\" cannot be combined with `version`, because it would renumber versions";
            section.report().error(&split.span, message, "remove one of the two");
        }
        Some(Self {
            open_end: section.literal(history::OPEN_END),
            first_from: section.literal(history::FIRST_FROM),
            close_before: section.choice(history::CLOSE_BEFORE),
            deleted_at: section.text(history::DELETED_AT),
            splits_late_rows: split.is_some(),
            from: from?,
            to: to?,
            at: at?,
        })
    }
}

impl History {
    /// Leaves out `overwrite_when`, which can be checked only when the cached row is in reach.
    pub(super) fn new(
        written: &WrittenHistory,
        columns: &[Column],
        reserve: Reserve<'_>,
        names: &mut Names<'_>,
    ) -> Option<Self> {
        let dates = written.dates.as_ref();
        let period = dates.and_then(|dates| period(dates, columns, reserve, names));
        let current = written.current.as_ref().and_then(|name| {
            let column = reserve(name, "the flag of the open version", names)?;
            flag(column, columns[column].ty, name, written.current_values.as_ref(), names)
        });
        let version = written.version.as_ref().and_then(|name| {
            let column = reserve(name, "the number of a version", names)?;
            if columns[column].ty != Type::Int {
                let message = format!("`version` needs an int column, and this one is a {}", columns[column].ty);
                names.report.error(
                    &name.span,
                    message,
                    format!("add types = {{ {} = \"int\" }} to the source", name.value),
                );
            }
            Some(column)
        });
        let mut history = Self {
            versioning: Versioning { period, current, version },
            at: None,
            overwrite_when: None,
            first_from: None,
            deleted_at: None,
            splits_late_rows: dates.is_some_and(|dates| dates.splits_late_rows),
        };
        let Some((dates, period)) = dates.zip(history.versioning.period.as_ref()) else {
            return history.versioning.current.is_some().then_some(history);
        };
        let ty = columns[period.from].ty;
        history.at = names.typed(&dates.at, ty);
        history.first_from = dates.first_from.as_ref().and_then(|text| bound(text, "first_from", ty, names));
        if let Some((text, first_from)) = dates.first_from.as_ref().zip(history.first_from.as_ref())
            && first_from.datum() == period.open_to()
        {
            names.report.error(
                &text.span,
                "`first_from` is the same as `open_end`",
                "choose a time before all changes",
            );
        }
        if let Some(text) = dates.first_from.as_ref().filter(|_| dates.splits_late_rows) {
            let message = "with `first_from`, a row that is older than a key's first version does not count as late";
            let hint = "such a row ends that version and takes its place; remove `first_from` if rows can be that late";
            names.report.warn(expr::Problem::new(text.span.clone(), message.to_owned()).with_hint(hint));
        }
        history.deleted_at = match &dates.deleted_at {
            Some(text) => deleted_at(text, ty, names),
            None => names.check_without_columns(&dates.at, ty).ok(),
        };
        Some(history)
    }
}

fn period(dates: &WrittenDates, columns: &[Column], reserve: Reserve<'_>, names: &Names<'_>) -> Option<Period> {
    let from = reserve(&dates.from, "the start of a version", names);
    let to = reserve(&dates.to, "the end of a version", names);
    let (from, to) = from.zip(to)?;
    let (ty, other) = (columns[from].ty, columns[to].ty);
    if ty != other || matches!(ty, Type::String | Type::Binary | Type::Bool) {
        let message = format!("`from` has the type {ty} and `to` {other}, and they need one type of date or number");
        let hint = "declare both in the source's `types`, as \"date\" or \"timestamp\"";
        names.report.error(&dates.from.span, message, hint);
        return None;
    }
    if let Some(step) = &dates.close_before
        && !(ty == Type::Timestamp || ty == Type::Date && step.value == NANOS_PER_DAY)
    {
        let message = format!("this `close_before` does not fit `{}`, which has the type {ty}", dates.to.value);
        names.report.error(
            &step.span,
            message,
            "use \"1 day\" for a date, and any step for a timestamp; remove `close_before` for a number",
        );
    }
    let open_end = dates.open_end.as_ref().and_then(|text| bound(text, "open_end", ty, names));
    let close_before = dates.close_before.as_ref().map(|step| step.value);
    Some(Period { from, to, open_end: open_end.map(|value| Constant { ty, value }), close_before })
}

fn flag(column: usize, ty: Type, name: &Text, given: Option<&Located<Vec<Text>>>, names: &Names<'_>) -> Option<Flag> {
    let usual = |texts: [&str; 2]| texts.map(|text| Text { value: text.to_owned(), span: name.span.clone() }).to_vec();
    let texts = match (given, ty) {
        (Some(given), _) => given.value.clone(),
        (None, Type::String) => usual(["Y", "N"]),
        (None, Type::Bool | Type::Int | Type::Decimal { .. }) => usual(["1", "0"]),
        (None, _) => {
            let message = format!("`current` needs a bool, an int or a string column, and this one is a {ty}");
            names.report.error(&name.span, message, "name another column, or give its two values in `current_values`");
            return None;
        }
    };
    let values = Vec::from_iter(texts.iter().map(|text| literal(text, ty, names).map(|value| Constant { ty, value })));
    match <[Constant; 2]>::try_from(values.into_iter().collect::<Option<Vec<_>>>()?) {
        Ok([open, closed]) if open != closed && open.value != Value::Null => Some(Flag { column, open, closed }),
        _ => {
            let hint =
                "the first marks the open version, as in [\"active\", \"expired\"]; only the second may be empty";
            names.report.error(&given?.span, "`current_values` needs two values that differ", hint);
            None
        }
    }
}

/// A value as a file would have it, so that empty text is NULL. It may also be a parameter.
fn literal(written: &Text, ty: Type, names: &Names<'_>) -> Option<Value> {
    match written.value.as_str() {
        "" => Some(Value::Null),
        parameter if parameter.starts_with("$$") => {
            let value = names.noted(written, names.check_without_columns(written, ty))?.as_constant().cloned();
            if value.is_none() {
                names.report.error(
                    &written.span,
                    format!("this is not a constant {ty}"),
                    "write a value, or one parameter",
                );
            }
            value
        }
        text => names.report.at(&written.span, text::parse(text.as_bytes(), ty, &Arena::new()).map(|it| it.to_value())),
    }
}

/// A [`literal`] for `from` or `to`.
fn bound(written: &Text, key: &str, ty: Type, names: &Names<'_>) -> Option<Value> {
    if matches!(ty, Type::Date | Type::Timestamp) && key == "open_end" && written.value == "infinity" {
        let hint = "leave it out, read the column with NULLIF(…, 'infinity') in a `query`, and write it as \
                    IIF(ISNULL(…), 'infinity', CAST(… AS string)) in the output's `columns`";
        names.report.error(&written.span, format!("`open_end` cannot be `infinity`, which is not a {ty}"), hint);
        return None;
    }
    let value = literal(written, ty, names)?;
    if value == Value::Null {
        names.report.error(&written.span, format!("`{key}` is empty"), format!("give it a {ty}, or remove it"));
    }
    Some(value)
}

fn deleted_at(text: &Text, ty: Type, names: &Names<'_>) -> Option<Expr> {
    let hint = "`deleted_at` is a constant expression, such as $$day, because a deleted key has no row in the input";
    let time = names.noted(text, names.check_without_columns(text, ty).map_err(|problem| problem.with_hint(hint)))?;
    if time.as_constant() == Some(&Value::Null) {
        names.report.error(&text.span, "`deleted_at` is NULL", hint);
    }
    Some(time)
}
