//! The lookup condition: `lookup_port OP input_port`, joined by AND.

use super::draft::{Draft, set};
use super::ports::Port;
use crate::expr::{leading_word, quote_name};
use crate::value::Type;

/// Each operator, how lkp writes it, and how with the sides exchanged. One comes before those that it starts with.
const OPERATORS: [(&str, &str, &str); 8] = [
    ("<=", "<=", ">="),
    (">=", ">=", "<="),
    ("<>", "!=", "!="),
    ("!=", "!=", "!="),
    ("^=", "!=", "!="),
    ("=", "=", "="),
    ("<", "<", ">"),
    (">", ">", "<"),
];

pub(super) struct Term<'a, 'x> {
    pub column: &'a Port<'x>,
    pub op: &'static str,
}

/// Sets `condition`, and returns the terms that it understood, each column and operator once.
pub(super) fn translate<'a, 'x>(draft: &mut Draft<'a, 'x>) -> Vec<Term<'a, 'x>> {
    let text = draft.properties.take("Lookup condition");
    if let Some(name) = text.strip_prefix("$$").filter(|name| !name.is_empty() && leading_word(name) == *name) {
        draft.parameters.declare(name, &mut draft.notes);
        set(&mut draft.lookup, "condition", text);
        return Vec::new();
    }
    let (mut terms, mut written) = (Vec::new(), Vec::new());
    for text in split_at_and(text) {
        match term(draft, text) {
            Some((term, value)) => {
                written.push(format!("{} {} {value}", quote_name(term.column.name), term.op));
                terms.push(term);
            }
            None if text.is_empty() => draft.notes.todo("Write the `condition`: the export's is empty or cut off."),
            None => {
                draft.notes.todo(format!("Rewrite the term `{text}`: it does not compare a lookup port with a value."));
                written.push(text.to_owned());
            }
        }
    }
    set(&mut draft.lookup, "condition", written.join(" AND "));
    terms.sort_by_key(|term| (term.column.name, term.op));
    terms.dedup_by_key(|term| (term.column.name, term.op));
    terms
}

pub(super) fn split_at_and(text: &str) -> Vec<&str> {
    let (mut terms, mut start, mut in_string) = (Vec::new(), 0, false);
    for (at, byte) in text.bytes().enumerate() {
        in_string ^= byte == b'\'';
        if let [before, word @ .., after] = text.as_bytes().get(at..at + 5).unwrap_or_default()
            && (!in_string && at >= start && word.eq_ignore_ascii_case(b"AND"))
            && (before.is_ascii_whitespace() && after.is_ascii_whitespace())
        {
            terms.push(text[start..at].trim());
            start = at + 4;
        }
    }
    terms.push(text[start..].trim());
    terms
}

fn term<'a, 'x>(draft: &mut Draft<'a, 'x>, text: &str) -> Option<(Term<'a, 'x>, String)> {
    let (left, rest) = text.split_at(text.find(['<', '>', '=', '!', '^'])?);
    let (symbol, op, mirrored) = OPERATORS.into_iter().find(|(symbol, ..)| rest.starts_with(symbol))?;
    let (left, right) = (left.trim(), rest[symbol.len()..].trim());
    let ports = draft.ports;
    let column = |name| ports.find(name).filter(|port| port.is_lookup());
    let (column, op, value) =
        column(left).map(|it| (it, op, right)).or_else(|| Some((column(right)?, mirrored, left)))?;
    let value = match ports.find(value) {
        Some(port) if port.is_input() => input(draft, column, port),
        Some(_) => return None,
        None => format!("({})", draft.expression("a term of the condition", value, column.ty)),
    };
    Some((Term { column, op }, value))
}

/// The input port's value in a type that lkp compares with the column's.
fn input(draft: &mut Draft<'_, '_>, column: &Port<'_>, input: &Port<'_>) -> String {
    let (value, ty) = draft.wired_value(input.name).unwrap_or_else(|| (draft.input_value(input), input.ty));
    let keeps_every_value = matches!((column.ty, input.ty), (Type::Decimal { .. }, Type::Decimal { .. } | Type::Int));
    if column.ty != input.ty && !keeps_every_value {
        let (name, ty, column) = (input.name, column.ty, column.name);
        draft
            .notes
            .note(format!("`{name}` is cast to {ty} to meet `{column}`; a value that does not fit is a row error."));
    }
    comparable(column.ty, &value, ty)
}

/// A value of the type `own`, in a type that lkp compares with a column's.
pub(super) fn comparable(column: Type, value: &str, own: Type) -> String {
    let ty = match (column, own) {
        _ if column == own => return value.to_owned(),
        (Type::Decimal { precision: ..=18, .. }, Type::Decimal { precision: ..=18, .. }) => return value.to_owned(),
        // An expression of any precision may be compared, so these lose nothing.
        (Type::Decimal { .. }, Type::Decimal { .. }) => own,
        (Type::Decimal { .. }, Type::Int) => Type::Decimal { precision: 19, scale: 0 },
        _ => column,
    };
    format!("CAST({value} AS {ty})")
}
