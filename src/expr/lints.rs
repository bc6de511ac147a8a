//! Comparisons that are valid, but hardly what their writer means.

use super::ast::{Ast, Comparison, Prefix, Syntax};
use super::{Problem, Scope};
use crate::value::Value;

pub(super) fn warn_of(left: &Ast, op: Comparison, right: &Ast, scope: &mut dyn Scope) {
    let is_null = |ast: &Ast| matches!(*ast.syntax, Syntax::Literal(Value::Null));
    let is_numeral = |ast: &Ast| match &*ast.syntax {
        Syntax::Literal(Value::String(text)) => text.trim().parse::<f64>().is_ok_and(f64::is_finite),
        _ => false,
    };
    let is_untyped = |ast: &Ast| scope.is_untyped(ast);
    let (message, hint) = if is_null(left) || is_null(right) {
        ("a comparison with NULL is never true".to_owned(), "write ISNULL(x) or NOT ISNULL(x)")
    } else if matches!(&*left.syntax, Syntax::Prefix(Prefix::Not, operand) if operand.span.end == left.span.end) {
        // In `(NOT a) = b`, the bracket ends behind the operand.
        (format!("NOT binds tighter than `{op}`, so this is (NOT a) {op} b"), "put the comparison in brackets")
    } else if !matches!(op, Comparison::Eq | Comparison::Ne)
        && (is_untyped(left) && (is_untyped(right) || is_numeral(right)) || is_numeral(left) && is_untyped(right))
    {
        (
            format!("`{op}` compares a column with no declared type as text, where \"10\" is below \"9\""),
            "declare the column's type in `types`; if you do want to compare text, declare it as \"string\"",
        )
    } else {
        return;
    };
    scope.warn(Problem::new(left.span.start..right.span.end, message).with_hint(hint));
}
