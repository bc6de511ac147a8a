//! The expression language. Text is parsed to an [`Ast`], checked against a [`Scope`] to an [`Expr`], and evaluated
//! for the rows of a frame by an [`Evaluator`].

mod arithmetic;
mod ast;
mod check;
mod coerce;
mod condition;
mod dialect;
mod eval;
mod functions;
mod hoist;
mod kernels;
mod lexer;
mod lints;
mod named;
mod numeral;
mod own_scale;
mod padding;
mod parser;
mod row_eval;
#[cfg(any(test, fuzzing))]
pub(crate) mod sample;
mod scalar;
mod spelling;
mod strings;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::Range;

pub(crate) use ast::{Ast, Comparison};
pub(crate) use check::{Scope, Signature, check, check_as, check_predicate};
pub(crate) use condition::{Term, parse_condition};
pub(crate) use dialect::{Dialect, depends_on_the_run};
pub(crate) use eval::{Calls, Evaluator};
pub(crate) use hoist::{Hoisted, Hoister};
pub(crate) use lexer::mentioned_names;
#[cfg(any(test, feature = "cli", all(fuzzing, feature = "import")))]
pub(crate) use parser::quote_name;
pub(crate) use parser::{is_built_in, parse, parse_order, parse_output_column, parse_star};
pub(crate) use row_eval::RowEvaluator;
pub(crate) use tree::{Expr, Slot};
// Outside this module, only the import needs these.
#[cfg(any(feature = "cli", all(fuzzing, feature = "import")))]
pub(crate) use {
    coerce::{is_number, is_time},
    lexer::{leading_word, quoted_len},
    spelling::DEFAULT_DATE_FORMAT,
};

use crate::error::Error;

/// A mistake at a place in a text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    /// Byte offsets.
    pub span: Range<usize>,
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), hint: None }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn from_error(span: Range<usize>, error: &Error) -> Self {
        Self { span, message: error.message().to_owned(), hint: error.hint().map(str::to_owned) }
    }
}
