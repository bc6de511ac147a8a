//! `[params]`, and their values in text.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use toml::Spanned;
use toml::de::DeValue;

use super::keys::{parameter, top};
use super::secrets::is_name_of_secret;
use crate::config::{Report, Section, Text};
use crate::error::{Error, Result};
use crate::expr::Problem;
use crate::job::Job;
use crate::lookup::{Parameter, find_parameter, suggest_parameter};
use crate::value::date_format::DateFormat;
use crate::value::{Arena, Type, Value, same_name, text};

static REFERENCE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\$\$(?:\{([^}]*)\}|([^[:^word:]&&[:ascii:]]+))").ok());

fn name_in<'t>(reference: &Captures<'t>) -> &'t str {
    reference.get(1).or(reference.get(2)).map_or("", |name| name.as_str())
}

pub(super) struct Parameters {
    pub values: Vec<Parameter>,
    /// The names of those values that nobody gives, because a persistent variable starts with them.
    pub starts: Vec<String>,
}

impl Parameters {
    pub fn read(top: &mut Section<'_>, job: &Job) -> Result<Self> {
        let (report, given, caller) = (top.report(), &job.parameters, job.caller);
        let declared = top.named(top::PARAMS);
        if let Some((name, _)) =
            given.iter().find(|(name, _)| !declared.iter().any(|(known, _)| same_name(&known.value, name)))
        {
            let known = declared.iter().map(|(name, _)| name.value.as_str());
            return Err(
                Error::job(format!("the job has no parameter `{name}`")).with_hint(suggest_parameter(name, known))
            );
        }
        let mut values = Vec::new();
        for (name, declaration) in declared {
            if is_name_of_secret(&name.value) {
                let default =
                    declaration.get_ref().as_table().map_or(Some(&declaration), |it| it.get(parameter::DEFAULT.name));
                default.into_iter().for_each(|default| report.hide(default.span()));
            }
            let Some((default, ty)) = default_and_type(top, declaration) else { continue };
            let variable = format!("LKP_PARAM_{}", name.value.to_uppercase());
            let from_caller =
                given.iter().rfind(|(given, _)| same_name(given, &name.value)).map(|(_, value)| value.clone());
            let offered = job.offered.iter().find(|(offered, _)| same_name(offered, &name.value));
            let otherwise = match offered.map(|(_, value)| value) {
                // An empty value in a parameter file leaves the default in force.
                Some(value) if value.is_empty() => default.or_else(|| (ty == Type::String).then(String::new)),
                Some(value) => Some(with_iso_date(value, ty)),
                None => default,
            };
            let chosen = from_caller.or_else(|| std::env::var(&variable).ok()).or(otherwise).ok_or_else(|| {
                Error::job(format!("the parameter `{}` has no value", name.value))
                    .with_hint(format!("give it with {}, or set {variable}", caller.param(&name.value)))
            });
            let value = chosen.and_then(|chosen| match ty {
                Type::String => Ok(Value::String(chosen)),
                _ => text::parse(chosen.as_bytes(), ty, &Arena::new()).map(|value| value.to_value()).map_err(|error| {
                    error.at(format_args!("parameter `{}`", name.value)).with_hint(format!("its type is {ty}"))
                }),
            });
            values.push(Parameter { value: report.at(&name.span, value).unwrap_or_default(), name: name.value, ty });
        }
        Ok(Self { values, starts: Vec::new() })
    }

    pub fn is_start(&self, name: &str) -> bool {
        self.starts.iter().any(|start| start == name)
    }

    /// The text with each parameter's value in its place.
    pub fn fill(&self, text: &Text, report: &Report) -> Option<String> {
        self.fill_with(text, report, |_, value| value)
    }

    /// Like [`Parameters::fill`]. `spell` gets the text in front of a parameter, and its value.
    pub fn fill_with(&self, text: &Text, report: &Report, spell: impl Fn(&str, String) -> String) -> Option<String> {
        if !text.value.contains("$$") {
            return Some(text.value.clone());
        }
        let mut whole = true;
        let filled = REFERENCE.as_ref()?.replace_all(&text.value, |reference: &Captures<'_>| {
            let span = reference.get_match().range();
            let found = find_parameter(&self.values, name_in(reference), span.clone());
            if let Some(found) = found.as_ref().ok().filter(|it| it.value == Value::Null && self.is_start(&it.name)) {
                let problem = Problem::new(
                    span.clone(),
                    format!("the variable `{}` is NULL, so it cannot be put into this text", found.name),
                );
                report.add(text.locate(problem.with_hint("give it an `initial`, and a `value` that is never NULL")));
            }
            let value = found
                .map_err(|problem| report.add(text.locate(problem)))
                .map_or(Value::Null, |found| found.value.clone());
            whole &= value != Value::Null;
            spell(&text.value[..span.start], value.to_string())
        });
        whole.then(|| filled.into_owned())
    }

    /// The offsets at which a text names a parameter.
    pub fn places_in(text: &str, parameter: &Parameter) -> Vec<usize> {
        let pattern = text.contains("$$").then(|| REFERENCE.as_ref()).flatten();
        let references = pattern.into_iter().flat_map(|pattern| pattern.captures_iter(text));
        references.filter(|found| same_name(name_in(found), &parameter.name)).map(|it| it.get_match().start()).collect()
    }

    /// The parameters that a text names.
    pub fn named_in(&self, text: &str) -> Vec<&Parameter> {
        let pattern = text.contains("$$").then(|| REFERENCE.as_ref()).flatten();
        let names: Vec<&str> =
            pattern.iter().flat_map(|pattern| pattern.captures_iter(text)).map(|found| name_in(&found)).collect();
        self.values.iter().filter(|parameter| names.iter().any(|name| same_name(name, &parameter.name))).collect()
    }
}

/// A parameter file writes a date with its month first.
fn with_iso_date(value: &str, ty: Type) -> String {
    let year = value.split(['/', ' ']).filter(|part| !part.is_empty()).nth(2).unwrap_or_default();
    let day = if year.len() == 2 { "MM/DD/RR" } else { "MM/DD/YYYY" };
    let read = |time| DateFormat::new(&format!("{day} {time}")).ok()?.parse(value.trim().as_bytes());
    let times = ["HH24:MI", "HH24:MI:SS", "HH24:MI:SS.NS"].into_iter();
    let moment = times.filter(|_| matches!(ty, Type::Date | Type::Timestamp)).find_map(read);
    moment.map_or_else(|| value.to_owned(), |moment| Value::Timestamp(moment).to_string())
}

fn default_and_type<'r>(top: &Section<'r>, declaration: Spanned<DeValue<'r>>) -> Option<(Option<String>, Type)> {
    if let Some((default, ty)) = Section::as_scalar(declaration.get_ref()) {
        return Some((Some(default), ty));
    }
    let (report, span) = (top.report(), declaration.span());
    let Some(mut section) = top.as_section(declaration) else {
        report.error(
            &span,
            "this cannot be a parameter",
            "write a value, or { type = \"date\" } for one that must be given",
        );
        return None;
    };
    let ty = section.required_type(parameter::TYPE, "\"date\"");
    let default = section.literal(parameter::DEFAULT);
    section.finish();
    Some((default.map(|default| default.value), ty?.value))
}
