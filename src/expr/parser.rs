//! A precedence-climbing parser.

use std::ops::Range;

use super::Problem;
use super::arithmetic::Arithmetic;
use super::ast::{Ast, Comparison, Infix, Prefix, Syntax};
use super::dialect::START_WORDS;
use super::lexer::{Token, token_at, unquote};
use super::numeral::Numeral;
use crate::error::excerpt;
use crate::value::{Type, Value};

/// Bounds the stack that parsing, checking and evaluating need.
const MAX_NESTING: usize = 256;

const CONSTANTS: [(&str, Value); 7] = [
    ("NULL", Value::Null),
    ("TRUE", Value::Bool(true)),
    ("FALSE", Value::Bool(false)),
    ("DD_INSERT", Value::Int(0)),
    ("DD_UPDATE", Value::Int(1)),
    ("DD_DELETE", Value::Int(2)),
    ("DD_REJECT", Value::Int(3)),
];

/// What to write for the words of SQL that this language lacks.
const SQL_HINTS: [(&str, &str); 6] = [
    ("IS", "write ISNULL(x) or NOT ISNULL(x)"),
    ("IN", "write IN(x, a, b)"),
    ("NOT", "write NOT in front, as in NOT IN(x, a, b)"),
    ("LIKE", "write REG_MATCH(x, 'a.*')"),
    ("BETWEEN", "write x >= low AND x <= high"),
    ("WHEN", "write IIF(condition, a, b) or DECODE(TRUE, condition, a, …)"),
];

pub(crate) fn parse(text: &str) -> Result<Ast, Problem> {
    let mut parser = Parser::new(text);
    let ast = parser.expression(0)?;
    parser.expect(Token::End, "an operator").map(|()| ast)
}

/// `expression [AS name]`.
pub(crate) fn parse_output_column(text: &str) -> Result<(Ast, Option<String>), Problem> {
    let mut parser = Parser::new(text);
    let ast = parser.expression(0)?;
    if !parser.take_word("AS") {
        return parser.expect(Token::End, "an operator or AS").map(|()| (ast, None));
    }
    let name = parser.name()?;
    parser.expect(Token::End, "nothing after the name").map(|()| (ast, Some(name)))
}

/// If the text is `*` or `table.*`, the table that it names, if any.
pub(crate) fn parse_star(text: &str) -> Option<Option<String>> {
    let mut parser = Parser::new(text);
    let table = parser.name().ok();
    let is_star = (table.is_none() || parser.take(Token::Symbol('.')))
        && parser.take(Token::Infix(Infix::Arithmetic(Arithmetic::Multiply)));
    (is_star && parser.token == Token::End).then_some(table)
}

/// `name [ASC | DESC]`: the name, and whether it descends.
pub(crate) fn parse_order(text: &str) -> Result<(String, bool), Problem> {
    let mut parser = Parser::new(text);
    let name = parser.name()?;
    let descending = !parser.take_word("ASC") && parser.take_word("DESC");
    parser.expect(Token::End, "a column and at most ASC or DESC").map(|()| (name, descending))
}

/// Whether this is a word such as `SYSDATE` or `NULL`, which an expression would not take for a name.
pub(crate) fn is_built_in(name: &str) -> bool {
    START_WORDS.into_iter().chain(CONSTANTS.map(|(word, _)| word)).any(|word| word.eq_ignore_ascii_case(name))
}

/// A column's name as it must be written in an expression.
#[cfg(any(test, feature = "cli", all(fuzzing, feature = "import")))]
pub(crate) fn quote_name(name: &str) -> String {
    if parse(name).is_ok_and(|ast| ast.as_column() == Some((None, name))) {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

pub(super) struct Parser<'t> {
    text: &'t str,
    /// The next token and its place.
    pub token: Token<'t>,
    pub span: Range<usize>,
    /// Where the last token that was taken ends.
    pub end: usize,
    /// The open brackets and prefixes.
    open: usize,
    /// The operators that wait for their right side. Counted apart, so that `a + (…)` is one level and not two.
    waiting: usize,
}

impl<'t> Parser<'t> {
    pub fn new(text: &'t str) -> Self {
        let (token, span) = token_at(text, 0);
        Self { text, token, span, end: 0, open: 0, waiting: 0 }
    }

    pub fn advance(&mut self) {
        self.end = self.span.end;
        (self.token, self.span) = token_at(self.text, self.end);
    }

    pub fn take(&mut self, token: Token<'_>) -> bool {
        (self.token == token).then(|| self.advance()).is_some()
    }

    fn take_word(&mut self, word: &str) -> bool {
        self.token.is_word(word).then(|| self.advance()).is_some()
    }

    pub fn expect(&mut self, token: Token<'_>, expected: &str) -> Result<(), Problem> {
        if self.take(token) { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    fn name(&mut self) -> Result<String, Problem> {
        self.token.name().ok_or_else(|| self.unexpected("a name")).inspect(|_| self.advance())
    }

    pub fn unexpected(&self, expected: &str) -> Problem {
        let found = excerpt(self.text[self.span.clone()].as_bytes());
        let message = match self.token {
            Token::Unclosed => "this quote is never closed".to_owned(),
            Token::End => format!("expected {expected}, but the text ends here"),
            _ => format!("expected {expected}, found `{found}`"),
        };
        let hint = match self.token {
            Token::Unclosed => Some("a quote inside quotes is written twice, as in 'it''s'"),
            Token::Infix(Infix::Compare(Comparison::Eq)) => Some("the comparisons are = != < <= > >="),
            Token::Symbol('&' | '!' | '|') => Some("the logical operators are AND, OR and NOT; || joins strings"),
            Token::Symbol('$') => Some("a parameter is written $$name"),
            Token::Word(_) => Some(match SQL_HINTS.iter().find(|(word, _)| self.token.is_word(word)) {
                Some((_, hint)) => hint,
                None => "a name with spaces goes in double quotes, and a string in single quotes",
            }),
            _ => None,
        };
        Problem { span: self.span.clone(), message, hint: hint.map(str::to_owned) }
    }

    /// An operand and every operator after it whose precedence is higher than `above`.
    pub fn expression(&mut self, above: u8) -> Result<Ast, Problem> {
        let first = self.operand()?;
        let mut rest = Vec::new();
        while let Token::Infix(infix) = self.token
            && infix.precedence() > above
        {
            self.advance();
            self.waiting += 1;
            rest.push((infix, self.expression(infix.precedence())?));
            self.waiting -= 1;
        }
        Ok(self.chain(first, rest))
    }

    fn chain(&self, first: Ast, rest: Vec<(Infix, Ast)>) -> Ast {
        let span = first.span.start..self.end;
        if rest.is_empty() { first } else { Ast::new(Syntax::Chain(first, rest), span) }
    }

    fn operand(&mut self) -> Result<Ast, Problem> {
        if self.open.max(self.waiting) > MAX_NESTING {
            return Err(self.too_deep());
        }
        let start = self.span.start;
        self.open += 1;
        let syntax = match self.token {
            Token::Symbol('(') => self.bracketed(),
            Token::Symbol(':') => self.lookup(),
            Token::Infix(Infix::Arithmetic(Arithmetic::Add)) => self.prefixed(Prefix::Plus),
            Token::Infix(Infix::Arithmetic(Arithmetic::Subtract)) => self.prefixed(Prefix::Minus),
            token if token.is_word("NOT") => self.prefixed(Prefix::Not),
            token if token.is_word("CAST") && self.is_call() => self.cast(),
            Token::Word(name) if self.is_call() => self.function(name),
            _ => self.leaf(),
        };
        self.open -= 1;
        syntax.map(|syntax| Ast { syntax, span: start..self.end })
    }

    fn too_deep(&self) -> Problem {
        Problem::new(self.span.clone(), format!("the expression is nested more than {MAX_NESTING} deep"))
            .with_hint("one DECODE(TRUE, condition, result, …) can stand for many nested IIFs")
    }

    fn is_call(&self) -> bool {
        token_at(self.text, self.span.end).0 == Token::Symbol('(')
    }

    fn bracketed(&mut self) -> Result<Box<Syntax>, Problem> {
        self.advance();
        let inner = self.expression(0)?;
        self.expect(Token::Symbol(')'), "an operator or `)`").map(|()| inner.syntax)
    }

    fn prefixed(&mut self, prefix: Prefix) -> Result<Box<Syntax>, Problem> {
        self.advance();
        self.operand().map(|operand| Box::new(Syntax::Prefix(prefix, operand)))
    }

    fn function(&mut self, name: &str) -> Result<Box<Syntax>, Problem> {
        self.advance();
        self.arguments().map(|arguments| Box::new(Syntax::Function(name.to_owned(), arguments)))
    }

    fn lookup(&mut self) -> Result<Box<Syntax>, Problem> {
        self.advance();
        if !(self.take_word("LKP") && self.take(Token::Symbol('.'))) {
            return Err(self.unexpected("a call such as :LKP.name(…)"));
        }
        let name = self.name()?;
        self.arguments().map(|arguments| Box::new(Syntax::Lookup(name, arguments)))
    }

    fn arguments(&mut self) -> Result<Vec<Ast>, Problem> {
        self.expect(Token::Symbol('('), "`(`")?;
        let mut arguments = Vec::new();
        while !self.take(Token::Symbol(')')) {
            if !arguments.is_empty() {
                self.expect(Token::Symbol(','), "an operator, `,` or `)`")?;
            }
            arguments.push(self.expression(0)?);
        }
        Ok(arguments)
    }

    fn cast(&mut self) -> Result<Box<Syntax>, Problem> {
        self.advance();
        self.advance();
        let value = self.expression(0)?;
        self.cast_target().map(|ty| Box::new(Syntax::Cast(value, ty)))
    }

    /// `AS type)`.
    fn cast_target(&mut self) -> Result<Type, Problem> {
        if !self.take_word("AS") {
            return Err(self.unexpected("AS and a type"));
        }
        let start = self.span.start;
        self.name()?;
        if self.take(Token::Symbol('(')) {
            while matches!(self.token, Token::Number(_) | Token::Symbol(',')) {
                self.advance();
            }
            self.expect(Token::Symbol(')'), "`)`")?;
        }
        let ty = self.text[start..self.end].parse().map_err(|error| Problem::from_error(start..self.end, &error))?;
        self.expect(Token::Symbol(')'), "`)`").map(|()| ty)
    }

    fn leaf(&mut self) -> Result<Box<Syntax>, Problem> {
        let token = self.token;
        let syntax = match token {
            Token::String(quoted) => Syntax::Literal(Value::String(unquote(quoted))),
            Token::Number(digits) => Syntax::Literal(Numeral::literal(digits).ok_or_else(|| {
                Problem::new(self.span.clone(), "this number is too long")
                    .with_hint("a decimal has at most 76 digits, and a double must be below 1.8e308")
            })?),
            Token::Parameter(name) => Syntax::Parameter(name.to_owned()),
            _ if START_WORDS.iter().any(|word| token.is_word(word)) => Syntax::RunStart,
            Token::Word(_) | Token::Quoted(_) => match CONSTANTS.into_iter().find(|(word, _)| token.is_word(word)) {
                Some((_, value)) => Syntax::Literal(value),
                None => return self.column().map(Box::new),
            },
            _ => return Err(self.unexpected("a value")),
        };
        self.advance();
        Ok(Box::new(syntax))
    }

    fn column(&mut self) -> Result<Syntax, Problem> {
        let first = self.name()?;
        Ok(if self.take(Token::Symbol('.')) {
            Syntax::Column { qualifier: Some(first), name: self.name()? }
        } else {
            Syntax::Column { qualifier: None, name: first }
        })
    }
}
