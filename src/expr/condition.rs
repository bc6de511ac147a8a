//! The grammar of a lookup's condition: terms joined by `AND`.

use std::ops::Range;

use super::Problem;
use super::ast::{Ast, Comparison, Infix, Syntax};
use super::lexer::Token;
use super::parser::Parser;
use crate::value::Value;

#[derive(Clone, Debug)]
pub(crate) enum Term {
    /// `column op value`.
    Compare { column: String, column_span: Range<usize>, op: Comparison, value: Ast },
    /// `PORTS('columns') op PORTS('values')`.
    Ports { columns: String, op: Comparison, values: String, span: Range<usize> },
    /// `NAME(column, value)`, with one of [`CLOSEST`] as the name.
    Closest { name: &'static str, column: String, column_span: Range<usize>, value: Ast, span: Range<usize> },
}

/// The terms that are written like a call, each with an example.
const CLOSEST: [(&str, &str); 3] =
    [("NEAREST", "NEAREST(observed, departed)"), ("PREFIX", "PREFIX(code, phone)"), ("CIDR", "CIDR(network, address)")];

pub(crate) fn parse_condition(text: &str) -> Result<Vec<Term>, Problem> {
    let mut parser = Parser::new(text);
    let mut terms = Vec::new();
    // With AND alone, brackets around terms change nothing and only have to pair up.
    let mut open = 0_usize;
    loop {
        while parser.take(Token::Symbol('(')) {
            open += 1;
        }
        terms.push(term(&mut parser)?);
        while open > 0 && parser.take(Token::Symbol(')')) {
            open -= 1;
        }
        match parser.token {
            Token::Infix(Infix::And) => parser.advance(),
            Token::Infix(Infix::Or) => {
                return Err(Problem::new(parser.span, "a condition joins its terms with AND, never with OR")
                    .with_hint("list the alternatives, as in condition = [\"id = customer_id\", \"email = email\"]"));
            }
            Token::End if open == 0 => return Ok(terms),
            _ => return Err(parser.unexpected(if open == 0 { "AND" } else { "AND or `)`" })),
        }
    }
}

fn term(parser: &mut Parser<'_>) -> Result<Term, Problem> {
    let left = parser.expression(Infix::Compare(Comparison::Lt).precedence())?;
    if let Some(term) = closest(&left) {
        return term;
    }
    if let (Syntax::Function(name, _), Token::End | Token::Infix(Infix::And)) = (&*left.syntax, parser.token) {
        let message = format!("`{name}(…)` is not a term by itself");
        return Err(Problem::new(left.span(), message).with_hint(format!(
            "a term compares a column of the source, as in `id = customer_id`, or is one of {}",
            CLOSEST.map(|(_, example)| example).join(", ")
        )));
    }
    let op = comparison(parser)?;
    let value = parser.expression(Infix::Compare(op).precedence())?;
    let span = left.span.start..value.span.end;
    match (left.as_column(), ports(&left), ports(&value)) {
        (_, Some(columns), Some(values)) => Ok(Term::Ports { columns, op, values, span }),
        (_, Some(_), None) | (_, None, Some(_)) => {
            Err(Problem::new(span, "PORTS goes on both sides of a term")
                .with_hint("write PORTS('key_*') = PORTS('in_*')"))
        }
        (Some((None, column)), ..) => {
            Ok(Term::Compare { column: column.to_owned(), column_span: left.span(), op, value })
        }
        (Some((Some(_), _)), ..) => {
            Err(Problem::new(left.span, "the left side of a term is a bare column of the source").with_hint(
                "write the source's column on the left, with no table name before it, and the row's value on the right",
            ))
        }
        (None, ..) => Err(Problem::new(
            left.span,
            "the left side of a term is a column of the source, not an expression",
        )
        .with_hint(
            "move the expression to the right; `trim = true` and `collation = \"nocase\"` ignore spaces and case",
        )),
    }
}

/// `None` if this is no call of one of [`CLOSEST`].
fn closest(call: &Ast) -> Option<Result<Term, Problem>> {
    let Syntax::Function(written, arguments) = &*call.syntax else { return None };
    let (name, example) = CLOSEST.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(written))?;
    let problem = |span, message: String| {
        Problem::new(span, message).with_hint(format!("write the source's column and then the row's value: {example}"))
    };
    Some(match &arguments[..] {
        [first, value] => match first.as_column() {
            Some((None, column)) => {
                let (column, value) = (column.to_owned(), value.clone());
                Ok(Term::Closest { name, column, column_span: first.span(), value, span: call.span() })
            }
            _ => Err(problem(first.span(), format!("the first argument of {name} is a bare column of the source"))),
        },
        _ => Err(problem(call.span(), format!("{name} takes 2 arguments, and this has {}", arguments.len()))),
    })
}

fn comparison(parser: &mut Parser<'_>) -> Result<Comparison, Problem> {
    if let Token::Infix(Infix::Compare(op)) = parser.token {
        parser.advance();
        return Ok(op);
    }
    let problem = parser.unexpected("one of = != < <= > >=");
    Err(problem.with_hint(match parser.token {
        token if token.is_word("BETWEEN") => {
            "write two terms with the source's columns on the left: low <= x AND high >= x"
        }
        token if token.is_word("IS") => "write `column = NULL`: in a condition NULL equals NULL",
        _ => "a term is `source_column = expression`; a name with spaces goes in double quotes",
    }))
}

/// The pattern of `PORTS('pattern')`.
fn ports(ast: &Ast) -> Option<String> {
    let Syntax::Function(name, arguments) = &*ast.syntax else { return None };
    let [only] = &arguments[..] else { return None };
    match &*only.syntax {
        Syntax::Literal(Value::String(pattern)) if name.eq_ignore_ascii_case("PORTS") => Some(pattern.clone()),
        _ => None,
    }
}
