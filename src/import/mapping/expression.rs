//! An expression over an instance's ports, as one over the job's names. lkp's own checker finds its type.

use std::ops::Range;

use super::datatype::{Datatype, Value, literal};
use super::job::Job;
use super::syntax::{arguments, clean, operand};
use crate::error::{Result, excerpt};
use crate::expr::{self, Dialect, Expr, Problem, Scope, Signature, Slot, is_time};
use crate::import::expression::piece_len;
use crate::import::names::plain;
use crate::import::repository::folder_of;
use crate::import::xml::{name, too_large};
use crate::value::{self, Type};

/// Bounds the work for one job, since the expressions of a master side are written into each other.
const WORK_LIMIT: usize = 32 << 20;
const CALL_DEPTH_LIMIT: usize = 32;
const KEYWORDS: [&str; 13] = [
    "WORKFLOWSTARTTIME",
    "AND",
    "OR",
    "NOT",
    "TRUE",
    "FALSE",
    "NULL",
    "SYSDATE",
    "SESSSTARTTIME",
    "DD_INSERT",
    "DD_UPDATE",
    "DD_DELETE",
    "DD_REJECT",
];
/// Functions that give no string longer than the longest of their arguments.
const NEVER_LONGER: [&str; 10] =
    ["IIF", "DECODE", "ISNULL", "IN", "IS_NUMBER", "IS_DATE", "IS_SPACES", "LENGTH", "ERROR", "ABORT"];
/// The same holds for these, unless they turn a number into text.
const SHORTENING: [&str; 3] = ["LTRIM", "RTRIM", "SUBSTR"];

/// What an expression is made of, as far as that bounds the length of its result.
#[derive(Default)]
struct Parts {
    longest: usize,
    is_unbounded: bool,
    shortens: bool,
    has_other_types: bool,
    has_fractions: bool,
}

impl Parts {
    fn add(&mut self, Datatype { ty, width }: Datatype) {
        self.longest = self.longest.max(width.unwrap_or(0));
        self.is_unbounded |= ty == Type::String && width.is_none();
        self.has_other_types |= ty != Type::String;
        self.has_fractions |= matches!(ty, Type::Decimal { scale: 1.., .. });
    }
}

impl Scope for Job<'_, '_> {
    fn column(&mut self, lookup: Option<&str>, name: &str, span: Range<usize>) -> Result<(Slot, Type), Problem> {
        let lookup = lookup.filter(|lookup| *lookup != "input").unwrap_or_default();
        let ty = self.types.get(&(lookup.to_lowercase(), name.to_lowercase()));
        Ok((Slot::Frame(0), *ty.ok_or_else(|| Problem::new(span, format!("there is no port `{name}`")))?))
    }

    fn parameter(&mut self, name: &str, _: Range<usize>) -> Result<(value::Value, Type), Problem> {
        Ok((value::Value::Null, self.parameters.declare(name, &mut self.notes)))
    }

    fn lookup(&mut self, name: &str, span: Range<usize>) -> Result<Signature, Problem> {
        let callable = self.callables.values().find(|callable| callable.name == name);
        callable.map(|it| it.signature()).ok_or_else(|| Problem::new(span, format!("there is no lookup `{name}`")))
    }

    fn dialect(&self) -> Dialect {
        Dialect::PowerCenter
    }
}

impl Job<'_, '_> {
    /// Checks an expression over the job's names.
    pub fn checked(&mut self, text: &str) -> Result<Expr, String> {
        self.work += text.len();
        expr::parse(text).and_then(|ast| expr::check(&ast, self)).map_err(|problem| problem.message)
    }

    /// An expression that the import has put together itself, which gives about a `ty`.
    pub fn typed(&mut self, text: String, ty: Type) -> Value {
        match self.checked(&text) {
            Ok(checked) => Value::new(text, checked.ty().unwrap_or(ty)),
            Err(why) => {
                self.todo(format!("Rewrite `{}`: {why}.", excerpt(text.as_bytes())));
                Value::new(text, ty)
            }
        }
    }

    /// The value as a port of this type holds it. `what` names the port in a report.
    pub fn convert(&mut self, value: Value, to: Datatype, what: &str) -> Value {
        let converted = match value.conversion(to.ty, self.date_format) {
            Ok(None) => value,
            _ if value.text == Value::null(value.ty()).text => Value::null(to.ty),
            Ok(Some(text)) => self.typed(text, to.ty),
            Err(()) => {
                self.todo(format!("Convert the value of `{what}` from {} to {}.", value.ty(), to.ty));
                Value::new(value.text, to)
            }
        };
        if to.ty == Type::String { converted.cut(to.width) } else { converted }
    }

    /// Translates an expression. `ports` has the value of each port that it may name, and `ty` is the type of its
    /// result if it has none itself. The text need not stand as an operand.
    pub fn expression(&mut self, what: &str, text: &str, ports: &[Option<Value>], ty: Type) -> Result<Value> {
        let (text, mut parts) = (clean(text), Parts::default());
        let result = self.rewrite(&text, ports, &mut parts, 0)?.and_then(|it| Ok((self.checked(&it)?.ty(), it)));
        Ok(match result {
            Ok((own, translated)) => {
                let is_bounded = !(parts.is_unbounded || parts.shortens && parts.has_other_types);
                // A number that stands for a string may have any length.
                let width = (is_bounded && own.is_none_or(|own| own == Type::String)).then_some(parts.longest);
                if own == Some(Type::String)
                    && parts.has_fractions
                    && !self.settings.own.is("Enable high precision", "YES")
                {
                    self.notes.note("A decimal that becomes text keeps its scale (2.50), as with high precision.");
                }
                let text = if own.is_none() { format!("CAST({translated} AS {ty})") } else { translated };
                Value::new(text, Datatype { ty: own.unwrap_or(ty), width })
            }
            Err(why) => {
                self.todo(format!("Rewrite {what}, `{text}`: {why}."));
                Value::new(operand(&text), Datatype { ty, width: Some(0) })
            }
        })
    }

    /// The inner error says why the expression cannot be translated.
    fn rewrite(
        &mut self,
        mut text: &str,
        ports: &[Option<Value>],
        parts: &mut Parts,
        depth: usize,
    ) -> Result<Result<String, String>> {
        let mut out = String::new();
        while !text.is_empty() {
            let piece;
            (piece, text) = text.split_at(piece_len(text));
            let is_any = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(piece));
            let is_word = piece.starts_with(|first: char| first.is_alphabetic() || first == '_');
            let before = out.len();
            if piece == ":" {
                let call;
                (call, text) = match self.lookup_call(text, ports, depth)? {
                    Ok(translated) => translated,
                    Err(why) => return Ok(Err(why)),
                };
                parts.add(call.datatype);
                out += &call.text;
            } else if let Some(parameter) = piece.strip_prefix('$') {
                let value = self.parameter_value(parameter);
                parts.add(value.datatype);
                out += &value.text;
            } else if is_any(&KEYWORDS) {
                parts.has_other_types |= is_any(&["SYSDATE", "SESSSTARTTIME", "WORKFLOWSTARTTIME"]);
                out += piece;
            } else if is_word && text.trim_start().starts_with('(') {
                if piece.to_ascii_uppercase().starts_with("SET") && piece.to_ascii_uppercase().ends_with("VARIABLE") {
                    return Ok(Err(format!("{piece} must be the whole expression of a port")));
                }
                if is_any(&["TO_DATE", "IS_DATE", "TO_CHAR"]) && self.uses_default_format(piece, text, ports) {
                    return Ok(Err(format!(
                        "give {piece} the session's format `{}`",
                        self.date_format.unwrap_or_default()
                    )));
                }
                parts.shortens |= is_any(&SHORTENING);
                parts.is_unbounded |= !is_any(&NEVER_LONGER) && !is_any(&SHORTENING);
                out += piece;
                text = text.trim_start();
            } else if is_word || piece == "\"" {
                let value = self.instance().place(piece).and_then(|place| ports.get(place)?.as_ref());
                let Some(value) = value else { return Ok(Err(format!("`{piece}` is not an input or variable port"))) };
                parts.add(value.datatype);
                out += &value.text;
            } else {
                parts.is_unbounded |= piece == "|";
                parts.longest =
                    parts.longest.max(piece.strip_prefix('\'').map_or(0, |it| it.chars().count().saturating_sub(1)));
                out += piece;
            }
            self.work += out.len() - before;
            if self.work > WORK_LIMIT {
                return Err(too_large("the expressions of a pipeline are larger than 32 MiB"));
            }
        }
        Ok(Ok(out))
    }

    /// Whether a call leaves out the format of a date, in a session that has a format of its own.
    fn uses_default_format(&mut self, function: &str, rest: &str, ports: &[Option<Value>]) -> bool {
        if self.date_format.is_none() {
            return false;
        }
        self.work += rest.len();
        let Some([only]) = arguments(rest).and_then(|(list, _)| <[&str; 1]>::try_from(list).ok()) else { return false };
        let port = self.instance().place(only).and_then(|place| ports.get(place)?.as_ref());
        !function.eq_ignore_ascii_case("TO_CHAR") || port.is_none_or(|port| is_time(port.ty()))
    }

    /// Translates the `LKP.name(…)` that `text` starts with, and returns the text behind it.
    fn lookup_call<'t>(
        &mut self,
        text: &'t str,
        ports: &[Option<Value>],
        depth: usize,
    ) -> Result<Result<(Value, &'t str), String>> {
        let (callee, list) = text.split_at(text.find('(').unwrap_or(text.len()));
        let called = callee.split_once('.').filter(|(kind, _)| kind.trim().eq_ignore_ascii_case("LKP"));
        let (Some((_, called)), Some((list, rest))) = (called, arguments(list)) else {
            return Ok(Err(format!("lkp cannot call `:{}`", excerpt(callee.as_bytes()))));
        };
        let Some(callable) = self.callable(called.trim())?.filter(|_| depth < CALL_DEPTH_LIMIT) else {
            return Ok(Err(format!("`{}` is not an unconnected lookup with a return port", called.trim())));
        };
        if self.is_master() || list.len() != callable.inputs.len() {
            return Ok(Err(format!(
                "`{}` takes {} arguments, and cannot be called from the master side of a Joiner",
                callable.name,
                callable.inputs.len()
            )));
        }
        let mut translated = Vec::new();
        for (argument, input) in list.into_iter().zip(&callable.inputs) {
            let port = self.instance().place(argument).and_then(|place| ports.get(place)?.clone());
            let value = match (port, self.rewrite(argument, ports, &mut Parts::default(), depth + 1)?) {
                (Some(port), _) => port,
                (None, Ok(text)) => self.typed(text, input.ty),
                (None, Err(why)) => return Ok(Err(why)),
            };
            translated.push(self.convert(value, *input, argument).text);
        }
        let call = format!(":LKP.{}({})", expr::quote_name(&callable.name), translated.join(", "));
        Ok(Ok((Value::new(call, callable.result).cut(callable.cut), rest)))
    }

    /// The value of `$name`, where the name of a mapping parameter starts with another `$`.
    fn parameter_value(&mut self, written: &str) -> Value {
        let session = self.settings.session;
        let known = match written.to_ascii_lowercase().as_str() {
            "pmmappingname" => Some(name(self.graph.mapping)),
            "pmfoldername" => Some(name(folder_of(self.graph.mapping))),
            "pmsessionname" => session.map(|session| session.name),
            "pmworkflowname" => session.and_then(|session| session.workflow()).map(name),
            _ => None,
        };
        if let Some(text) = known {
            return Value::new(literal(text), Datatype { ty: Type::String, width: Some(text.chars().count()) });
        }
        let parameter = written.strip_prefix('$').map_or_else(|| plain(written), str::to_owned);
        let ty = self.parameters.declare(&parameter, &mut self.notes);
        let is_bare = parameter.chars().all(|it| it.is_alphanumeric() || it == '_');
        Value::new(if is_bare { format!("$${parameter}") } else { format!("$${{{parameter}}}") }, ty)
    }
}
