//! One TOML table, from which known keys are taken. Whatever is left is a mistake.

use std::ops::{Range, RangeInclusive};

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::{Key, Report, kind};
use crate::error::suggest;
use crate::expr::Problem;
use crate::value::{Type, Value, same_name};

/// A setting and its place in the file.
#[derive(Clone, Debug)]
pub(crate) struct Located<T> {
    pub value: T,
    pub span: Range<usize>,
}

/// A string; where it needed no escapes, its place is that of its characters.
pub(crate) type Text = Located<String>;

impl Text {
    /// Moves a problem from its place in this string to its place in the file.
    pub fn locate(&self, mut problem: Problem) -> Problem {
        let start = self.span.start;
        let verbatim = self.span.len() == self.value.len();
        problem.span = if verbatim { start + problem.span.start..start + problem.span.end } else { self.span.clone() };
        problem
    }
}

pub(crate) struct Section<'r> {
    report: &'r Report,
    pub span: Range<usize>,
    entries: Vec<(Text, Spanned<DeValue<'r>>)>,
    known: Vec<&'static str>,
}

impl<'r> Section<'r> {
    /// The top of a file.
    pub fn parse(report: &'r Report) -> Option<Self> {
        Self::parse_file_at(report, 0)
    }

    /// The top of the report's file that starts at this place.
    pub fn parse_file_at(report: &'r Report, start: usize) -> Option<Self> {
        match DeTable::parse(report.file_at(start).1) {
            Ok(table) => Some(Self::new(report, start..start, moved_table(table.into_inner(), start))),
            Err(error) => {
                let hint = if error.message().contains("duplicate key") {
                    "a key is set once in its table; each lookup starts with [[lookup]], and each output with [[output]]"
                } else if error.message().contains("escape") || error.message().contains("unicode") {
                    "in double quotes a backslash is written twice; in single quotes, as in '\\d+', once"
                } else {
                    "a job file is TOML: text and expressions go in quotes, as in condition = \"id = customer_id\""
                };
                report.error(&moved_span(error.span().unwrap_or(0..0), start), error.message(), hint);
                None
            }
        }
    }

    pub fn new(report: &'r Report, span: Range<usize>, table: DeTable<'r>) -> Self {
        let entry =
            |(key, value): (Spanned<_>, _)| (Text { span: key.span(), value: String::from(key.into_inner()) }, value);
        Self { report, span, entries: table.into_iter().map(entry).collect(), known: Vec::new() }
    }

    pub fn report(&self) -> &'r Report {
        self.report
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|(name, _)| name.value == key)
    }

    /// The text of a key, which stays to be taken.
    pub fn peek_text(&self, key: &str) -> Option<&str> {
        self.entries.iter().find(|(name, _)| name.value == key)?.1.get_ref().as_str()
    }

    /// Takes over the keys of `other` that it lacks.
    pub fn inherit(&mut self, mut other: Self) {
        other.entries.retain(|(name, _)| !self.has(&name.value));
        self.entries.append(&mut other.entries);
    }

    /// The keys that are not taken yet, without their places.
    pub fn to_table(&self) -> toml::Table {
        let plain = |(name, value): &(Text, Spanned<DeValue<'r>>)| {
            Some((name.value.clone(), toml::Value::deserialize(ValueDeserializer::from(value.clone())).ok()?))
        };
        self.entries.iter().filter_map(plain).collect()
    }

    fn take(&mut self, key: &'static str) -> Option<(Text, Spanned<DeValue<'r>>)> {
        self.known.push(key);
        self.remove(key)
    }

    fn remove(&mut self, key: &str) -> Option<(Text, Spanned<DeValue<'r>>)> {
        let index = self.entries.iter().position(|(name, _)| name.value == key)?;
        Some(self.entries.remove(index))
    }

    /// Takes a key whose value `read` understands; `expected` completes "must be …".
    fn get<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        read: impl FnOnce(&Self, Spanned<DeValue<'r>>) -> Option<T>,
    ) -> Option<Located<T>> {
        let (_, value) = self.take(key)?;
        let span = value.span();
        let read = read(self, value);
        if read.is_none() {
            self.report.add(Problem::new(span.clone(), format!("`{key}` must be {expected}")));
        }
        read.map(|value| Located { value, span })
    }

    /// Notes each of `keys` that is present as having no effect, and says why.
    pub fn refuse(&mut self, keys: &[&'static str], why: &str) {
        self.reject(keys, why, "remove it");
    }

    /// Notes each of `keys` that is present as one that belongs elsewhere.
    pub fn redirect(&mut self, keys: &[&'static str], hint: &str) {
        self.reject(keys, "is an unknown key here", hint);
    }

    /// Notes each of `keys` that is present as a mistake. They are never suggested for an unknown key.
    pub fn reject(&mut self, keys: &[&'static str], why: &str, hint: &str) {
        for key in keys {
            if let Some((name, _)) = self.remove(key) {
                self.report.error(&name.span, format!("`{key}` {why}"), hint);
            }
        }
    }

    pub fn as_text(&self, value: Spanned<DeValue<'r>>) -> Option<Text> {
        let span = value.span();
        let DeValue::String(value) = value.into_inner() else { return None };
        let written = self.report.written(&span);
        let inner = written.trim_start_matches(|c| written.starts_with(c)).len().min(written.len().saturating_sub(1));
        let start = written.len() - inner;
        let span = written[start..].find(&*value).map_or(span.clone(), |at| {
            let start = span.start + start + at;
            start..start + value.len()
        });
        Some(Text { value: value.into_owned(), span })
    }

    pub fn as_section(&self, value: Spanned<DeValue<'r>>) -> Option<Self> {
        let span = value.span();
        let DeValue::Table(table) = value.into_inner() else { return None };
        Some(Self::new(self.report, span, table))
    }

    /// A string, number, boolean or date, as its text and the type that TOML gives it.
    pub fn as_scalar(value: &DeValue<'_>) -> Option<(String, Type)> {
        Some(match value {
            DeValue::String(text) => (text.to_string(), Type::String),
            DeValue::Integer(number) => {
                (i64::from_str_radix(number.as_str(), number.radix()).ok()?.to_string(), Type::Int)
            }
            DeValue::Float(number) => (number.as_str().to_owned(), Type::Double),
            DeValue::Boolean(flag) => (Value::Bool(*flag).to_string(), Type::Bool),
            DeValue::Datetime(moment) if moment.time.is_none() => (moment.to_string(), Type::Date),
            DeValue::Datetime(moment) => (moment.date.map(|_| moment.to_string())?, Type::Timestamp),
            DeValue::Array(_) | DeValue::Table(_) => return None,
        })
    }

    pub fn text(&mut self, key: Key<kind::Text>) -> Option<Text> {
        self.any_text(key.name)
    }

    fn any_text(&mut self, key: &'static str) -> Option<Text> {
        self.get(key, "text in quotes", Self::as_text).map(|text| text.value)
    }

    /// A text that the caller checks, with an error of its own.
    pub fn unchecked(&mut self, key: Key<kind::Matching>) -> Option<Text> {
        self.any_text(key.name)
    }

    /// A text that `read` understands; `expected` completes "must be …".
    pub fn matching<T>(
        &mut self,
        key: Key<kind::Matching>,
        expected: &str,
        read: impl FnOnce(String) -> Option<T>,
    ) -> Option<Located<T>> {
        self.get(key.name, expected, |this, value| read(this.as_text(value)?.value))
    }

    pub fn literal(&mut self, key: Key<kind::Literal>) -> Option<Text> {
        self.get(key.name, "a single value, such as \"9999-12-31\"", Self::as_literal).map(|text| text.value)
    }

    pub fn literals(&mut self, key: Key<kind::Literals>) -> Option<Located<Vec<Text>>> {
        let expected = "a list of values, such as [\"a\", \"b\"]";
        self.get(key.name, expected, |this, value| this.list(value, Self::as_literal))
    }

    fn as_literal(&self, value: Spanned<DeValue<'r>>) -> Option<Text> {
        match Self::as_scalar(value.get_ref())? {
            (_, Type::String) => self.as_text(value),
            (text, _) => Some(Text { value: text, span: value.span() }),
        }
    }

    fn require(&self, key: &str, example: &str) {
        if !self.has(key) {
            self.report.error(&self.span, format!("`{key}` is missing"), format!("add {key} = {example}"));
        }
    }

    pub fn required_text(&mut self, key: Key<kind::Text>, example: &str) -> Option<Text> {
        self.require(key.name, example);
        self.text(key)
    }

    pub fn required_type(&mut self, key: Key<kind::TypeName>, example: &str) -> Option<Located<Type>> {
        self.require(key.name, example);
        let Text { value, span } = self.any_text(key.name)?;
        Some(Located { value: self.report.at(&span, value.parse())?, span })
    }

    pub fn required_texts(&mut self, key: Key<kind::OneOrMoreTexts>, example: &str) -> Option<Vec<Text>> {
        self.require(key.name, example);
        let expected = "text in quotes, or a list of such texts";
        let texts = self.get(key.name, expected, |this, value| match value.get_ref() {
            DeValue::Array(_) => this.list(value, Self::as_text).filter(|texts| !texts.is_empty()),
            _ => this.as_text(value).map(|text| vec![text]),
        });
        texts.map(|texts| texts.value)
    }

    pub fn flag(&mut self, key: Key<kind::Flag>) -> Option<Located<bool>> {
        self.get(key.name, "true or false", |_, value| value.get_ref().as_bool())
    }

    /// The place of a flag that is true.
    pub fn switch(&mut self, key: Key<kind::Flag>) -> Option<Range<usize>> {
        self.flag(key).filter(|flag| flag.value).map(|flag| flag.span)
    }

    pub fn whole(&mut self, key: Key<kind::Whole>) -> Option<Located<u64>> {
        let expected = match key.kind {
            kind::Whole(0, u64::MAX) => "a whole number, 0 or more".to_owned(),
            kind::Whole(least, u64::MAX) => format!("a whole number above {}", least - 1),
            kind::Whole(least, most) => format!("a whole number from {least} to {most}"),
        };
        self.number(key.name, &expected, key.kind.0..=key.kind.1)
    }

    pub fn share(&mut self, key: Key<kind::Share>) -> Option<Located<f64>> {
        self.number(key.name, "a number from 0 to 1", 0.0..=1.0)
    }

    fn number<T: std::str::FromStr + PartialOrd>(
        &mut self,
        key: &'static str,
        expected: &str,
        allowed: RangeInclusive<T>,
    ) -> Option<Located<T>> {
        self.get(key, expected, |_, value| {
            let (text, _) =
                Self::as_scalar(value.get_ref()).filter(|(_, ty)| matches!(ty, Type::Int | Type::Double))?;
            text.parse().ok().filter(|number| allowed.contains(number))
        })
    }

    pub fn choice<T: Copy>(&mut self, key: Key<kind::Choice<T>>) -> Option<Located<T>> {
        let Key { name: key, kind: kind::Choice(choices) } = key;
        let Text { value, span } = self.any_text(key)?;
        let chosen = choices.iter().find(|(name, _)| same_name(name, &value));
        if chosen.is_none() {
            let names: Vec<String> = choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
            self.report.error(
                &span,
                format!("`{key}` cannot be \"{value}\""),
                format!("choose from {}", names.join(", ")),
            );
        }
        chosen.map(|(_, value)| Located { value: *value, span })
    }

    fn list<T>(
        &self,
        value: Spanned<DeValue<'r>>,
        item: fn(&Self, Spanned<DeValue<'r>>) -> Option<T>,
    ) -> Option<Vec<T>> {
        let DeValue::Array(items) = value.into_inner() else { return None };
        items.into_iter().map(|value| item(self, value)).collect()
    }

    pub fn texts(&mut self, key: Key<kind::Texts>) -> Option<Located<Vec<Text>>> {
        self.get(key.name, "a list of text, such as [\"a\", \"b\"]", |this, value| this.list(value, Self::as_text))
    }

    pub fn section(&mut self, key: Key<kind::Table>) -> Option<Self> {
        self.any_section(key.name)
    }

    fn any_section(&mut self, key: &'static str) -> Option<Self> {
        self.get(key, "a table, such as { key = \"value\" }", Self::as_section).map(|section| section.value)
    }

    pub fn required_section(&mut self, key: Key<kind::Table>, example: &str) -> Option<Self> {
        self.require(key.name, example);
        self.get(key.name, &format!("a table, such as {example}"), Self::as_section).map(|section| section.value)
    }

    pub fn sections(&mut self, key: Key<kind::Tables>) -> Vec<Self> {
        let expected = format!("a list of tables: write [[{}]] above each", key.name);
        self.get(key.name, &expected, |this, value| this.list(value, Self::as_section))
            .map_or_else(Vec::new, |list| list.value)
    }

    /// The entries of a table whose keys are the user's own names.
    pub fn named(&mut self, key: Key<kind::Named>) -> Vec<(Text, Spanned<DeValue<'r>>)> {
        self.any_named(key.name)
    }

    fn any_named(&mut self, key: &'static str) -> Vec<(Text, Spanned<DeValue<'r>>)> {
        let mut entries: Vec<(Text, _)> = Vec::new();
        for (name, value) in self.any_section(key).map_or_else(Vec::new, |section| section.entries) {
            match entries.iter().any(|(earlier, _)| same_name(&earlier.value, &name.value)) {
                true => self.report.error(
                    &name.span,
                    format!("`{}` is in `{key}` twice", name.value),
                    "names ignore letter case",
                ),
                false => entries.push((name, value)),
            }
        }
        entries
    }

    pub fn pairs(&mut self, key: Key<kind::Pairs>) -> Vec<(Text, Text)> {
        self.any_pairs(key.name)
    }

    fn any_pairs(&mut self, key: &'static str) -> Vec<(Text, Text)> {
        let entries = self.any_named(key);
        let pair = |(name, value): (Text, Spanned<DeValue<'r>>)| {
            let span = value.span();
            let text = self.as_text(value);
            if text.is_none() {
                let hint = format!("write {} = \"{}\"", name.value, self.report.written(&span));
                self.report.error(&span, format!("each value in `{key}` must be text in quotes"), hint);
            }
            Some((name, text?))
        };
        entries.into_iter().filter_map(pair).collect()
    }

    pub fn types(&mut self, key: Key<kind::Types>) -> Vec<(Text, Type)> {
        let report = self.report;
        self.any_pairs(key.name)
            .into_iter()
            .filter_map(|(name, ty)| Some((name, report.at(&ty.span, ty.value.parse())?)))
            .collect()
    }

    /// Notes the keys that nobody took.
    pub fn finish(self) {
        for (key, _) in &self.entries {
            self.report.error(
                &key.span,
                format!("unknown key `{}`", key.value),
                suggest(&key.value, self.known.iter().copied()),
            );
        }
    }
}

fn moved_span(span: Range<usize>, by: usize) -> Range<usize> {
    span.start + by..span.end + by
}

/// The table with all its places moved, from those in its own file to those in the report.
fn moved_table(table: DeTable<'_>, by: usize) -> DeTable<'_> {
    let mut moved = DeTable::new();
    for (key, value) in table {
        moved.insert(Spanned::new(moved_span(key.span(), by), key.into_inner()), moved_value(value, by));
    }
    moved
}

fn moved_value(value: Spanned<DeValue<'_>>, by: usize) -> Spanned<DeValue<'_>> {
    let span = moved_span(value.span(), by);
    let moved = match value.into_inner() {
        DeValue::Table(table) => DeValue::Table(moved_table(table, by)),
        DeValue::Array(items) => DeValue::Array(items.into_iter().map(|item| moved_value(item, by)).collect()),
        other => other,
    };
    Spanned::new(span, moved)
}
