//! Resolves the names of an expression and checks its types.

use std::ops::Range;

use super::arithmetic::{Arithmetic, Digits, truth};
use super::ast::{Ast, Infix, Prefix, Syntax};
use super::coerce::{common_type, is_number, is_time};
use super::functions::Function;
use super::tree::{Expr, Node, Slot, Step, Unary};
use super::{Dialect, Problem, own_scale};
use crate::value::{Decimal, Type, Value};

/// What the names in an expression stand for.
pub(crate) trait Scope {
    fn column(&mut self, qualifier: Option<&str>, name: &str, span: Range<usize>) -> Result<(Slot, Type), Problem>;

    /// The value of a bare name, if that is no column but stands for an expression or a variable.
    fn named(&mut self, _: &str, _: Range<usize>) -> Option<Result<Expr, Problem>> {
        None
    }

    /// Whether a column, a `let` or a variable in reach has this bare name.
    fn has_name(&self, _: &str) -> bool {
        false
    }

    fn parameter(&mut self, name: &str, span: Range<usize>) -> Result<(Value, Type), Problem>;

    fn lookup(&mut self, name: &str, span: Range<usize>) -> Result<Signature, Problem>;

    fn dialect(&self) -> Dialect {
        Dialect::default()
    }

    /// What one more call of `RAND` draws from: the slot of an int that tells the row from the others of the run, and a
    /// number that tells the call from the others of the job. `None` if the rows here have no such int.
    fn random_source(&mut self) -> Option<(Slot, i64)> {
        None
    }

    /// Whether this is a column that is text only because it has no declared type.
    fn is_untyped(&self, _: &Ast) -> bool {
        false
    }

    fn warn(&mut self, _: Problem) {}
}

/// How an unconnected lookup is called.
#[derive(Clone, Debug)]
pub(crate) struct Signature {
    /// The number that [`Calls::call`](super::Calls::call) gets.
    pub lookup: usize,
    pub inputs: Vec<Type>,
    pub result: Type,
    pub can_fail: bool,
}

// The functions on the path of the recursion do little else, which keeps their stack frames small.
pub(crate) fn check(ast: &Ast, scope: &mut dyn Scope) -> Result<Expr, Problem> {
    let checked = match &*ast.syntax {
        Syntax::Literal(value) => Ok(Expr::literal(value.clone())),
        Syntax::RunStart => Ok(scope.dialect().run_start()),
        Syntax::Column { qualifier: None, name } if scope.dialect().reserves(name) && !scope.has_name(name) => {
            Ok(scope.dialect().run_start())
        }
        Syntax::Column { qualifier, name } => column(qualifier.as_deref(), name, ast, scope),
        Syntax::Parameter(name) => parameter(name, ast, scope),
        Syntax::Prefix(prefix, operand) => {
            check(operand, scope).and_then(|value| prefixed(*prefix, value, &operand.span))
        }
        Syntax::Cast(operand, ty) => check(operand, scope).and_then(|value| cast(value, *ty, &ast.span)),
        Syntax::Chain(first, rest) => chain(first, rest, scope),
        Syntax::Function(name, arguments) => function(name, arguments, ast, scope),
        Syntax::Lookup(name, arguments) => lookup(name, arguments, ast, scope),
    };
    checked.map(Expr::folded)
}

/// An expression that gives a bool or NULL.
pub(crate) fn check_predicate(ast: &Ast, scope: &mut dyn Scope) -> Result<Expr, Problem> {
    Ok(condition(check(ast, scope)?, &ast.span)?.coerced(Type::Bool))
}

/// An expression whose value is assigned to a column of the type `ty`.
pub(crate) fn check_as(ast: &Ast, ty: Type, scope: &mut dyn Scope) -> Result<Expr, Problem> {
    check(ast, scope).and_then(|value| assigned(value, ty, &ast.span, scope.dialect()))
}

fn assigned(value: Expr, ty: Type, span: &Range<usize>, dialect: Dialect) -> Result<Expr, Problem> {
    if let Some(fitted) = value.fit_constant(ty) {
        return Ok(fitted);
    }
    let from = value.ty.unwrap_or(ty);
    let hint = match (from, ty) {
        _ if from == ty && own_scale::applies(ty, dialect) => {
            return Ok(value.then(Step::Unary(Unary::Coerce(ty)), Some(ty), false));
        }
        _ if from == ty => return Ok(value.coerced(ty)),
        (Type::Bool, _) if is_number(ty) => return Ok(value.coerced(ty)),
        // Elsewhere this is refused, since a default such as `007` that lacks its quotes would silently lose its zeros.
        (_, Type::String) if dialect == Dialect::PowerCenter && from != Type::Binary => {
            return Ok(value.spelled(dialect));
        }
        (Type::Date, Type::Timestamp) | (Type::Decimal { scale: 0, .. }, Type::Int) => return Ok(value.coerced(ty)),
        (_, Type::Decimal { .. } | Type::Double | Type::Bool) if is_number(from) => return Ok(value.coerced(ty)),
        (_, Type::Int) if is_number(from) => "TO_INTEGER(…) rounds it".to_owned(),
        _ => conversion_hint(from, ty),
    };
    Err(Problem::new(span.clone(), format!("expected the type {ty}, and this has the type {from}")).with_hint(hint))
}

fn column(qualifier: Option<&str>, name: &str, ast: &Ast, scope: &mut dyn Scope) -> Result<Expr, Problem> {
    let named = if qualifier.is_none() { scope.named(name, ast.span()) } else { None };
    named.unwrap_or_else(|| scope.column(qualifier, name, ast.span()).map(|(slot, ty)| Expr::slot(slot, ty)))
}

fn parameter(name: &str, ast: &Ast, scope: &mut dyn Scope) -> Result<Expr, Problem> {
    let (value, ty) = scope.parameter(name, ast.span())?;
    // A decimal may come with another scale than its type has.
    assigned(Expr::literal(value), ty, &ast.span, scope.dialect())
}

fn chain(first: &Ast, rest: &[(Infix, Ast)], scope: &mut dyn Scope) -> Result<Expr, Problem> {
    if let Some((Infix::Compare(op), right)) = rest.first() {
        super::lints::warn_of(first, *op, right, scope);
    }
    let dialect = scope.dialect();
    let mut left = (check(first, scope)?, first.span());
    for (infix, right) in rest {
        let span = first.span.start..right.span.end;
        left = (check(right, scope).and_then(|value| operator(*infix, left, (value, right.span()), dialect))?, span);
    }
    Ok(left.0)
}

fn function(name: &str, arguments: &[Ast], ast: &Ast, scope: &mut dyn Scope) -> Result<Expr, Problem> {
    let function = Function::find(name, arguments.len(), &ast.span)?;
    let mut checked = Vec::with_capacity(arguments.len());
    for argument in arguments {
        checked.push((check(argument, scope)?, argument.span()));
    }
    function.check(checked, &ast.span, scope)
}

fn lookup(name: &str, arguments: &[Ast], ast: &Ast, scope: &mut dyn Scope) -> Result<Expr, Problem> {
    let signature = scope.lookup(name, ast.span())?;
    if arguments.len() != signature.inputs.len() {
        return Err(wrong_inputs(name, &signature, arguments.len(), ast));
    }
    let mut checked = Vec::with_capacity(arguments.len());
    for (argument, ty) in arguments.iter().zip(&signature.inputs) {
        checked.push(check_as(argument, *ty, scope)?);
    }
    Ok(Expr::new(Node::Lookup(signature.lookup, checked), Some(signature.result), signature.can_fail))
}

fn wrong_inputs(name: &str, signature: &Signature, given: usize, ast: &Ast) -> Problem {
    let types: Vec<String> = signature.inputs.iter().map(Type::to_string).collect();
    Problem::new(ast.span(), format!("the lookup `{name}` takes {} arguments, not {given}", types.len()))
        .with_hint(format!("write :LKP.{name}({}), in the order of its `inputs`", types.join(", ")))
}

fn cast(value: Expr, ty: Type, span: &Range<usize>) -> Result<Expr, Problem> {
    let Some(from) = value.ty.filter(|&from| from != ty) else { return Ok(value.coerced(ty)) };
    let counts = |ty| is_number(ty) || ty == Type::Bool;
    let between_times = is_time(from) && is_time(ty);
    if !(from == Type::String || ty == Type::String || between_times || (counts(from) && counts(ty))) {
        return Err(Problem::new(span.clone(), format!("the type {from} cannot be cast to {ty}"))
            .with_hint("go through a string, as in TO_DATE(TO_CHAR(n), 'YYYYMMDD')"));
    }
    Ok(value.then(Step::Unary(Unary::Cast(ty)), Some(ty), ty != Type::String && !between_times))
}

fn prefixed(prefix: Prefix, value: Expr, span: &Range<usize>) -> Result<Expr, Problem> {
    match prefix {
        Prefix::Plus => number(value, span),
        Prefix::Minus => number(value, span).map(|value| {
            let ty = value.ty;
            value.then(Step::Unary(Unary::Negate), ty, ty == Some(Type::Int))
        }),
        Prefix::Not => condition(value, span)
            .map(Expr::negated)
            .map_err(|problem| problem.with_hint("NOT binds tighter than a comparison: write NOT (a = b)")),
    }
}

/// A checked expression and its place.
pub(super) type Placed = (Expr, Range<usize>);

pub(super) fn operator(
    infix: Infix,
    (left, left_span): Placed,
    (right, right_span): Placed,
    dialect: Dialect,
) -> Result<Expr, Problem> {
    let span = left_span.start..right_span.end;
    let (left, step) = match infix {
        Infix::And => (condition(left, &left_span)?, Step::And(condition(right, &right_span)?)),
        Infix::Or => (condition(left, &left_span)?, Step::Or(condition(right, &right_span)?)),
        // The limit on a string's size is one of the ways to fail.
        Infix::Concat => {
            // The step writes each part in lkp's own text form, with no copy between.
            let part = |part: Expr| if dialect == Dialect::Lkp { part } else { part.spelled(dialect) };
            return Ok(part(left).then(Step::Concat(vec![part(right)]), Some(Type::String), true));
        }
        Infix::Arithmetic(op) => {
            return arithmetic(op, number(left, &left_span)?, number(right, &right_span)?, span, dialect);
        }
        Infix::Compare(op) => {
            // A constant that takes the other side's type leaves that side as it is.
            let left = left.folded();
            let right = left.ty.and_then(|ty| right.fit_constant(ty)).unwrap_or(right);
            let left = right.ty.and_then(|ty| left.fit_constant(ty)).unwrap_or(left);
            let ty = match (left.ty, right.ty) {
                (Some(a), Some(b)) => common_type(a, b).ok_or_else(|| mismatch(a, b, span))?,
                (a, b) => a.or(b).unwrap_or(Type::Bool),
            };
            (left.operand_of(ty), Step::Compare(op, right.operand_of(ty)))
        }
    };
    Ok(left.then(step, Some(Type::Bool), false))
}

fn arithmetic(op: Arithmetic, left: Expr, right: Expr, span: Range<usize>, dialect: Dialect) -> Result<Expr, Problem> {
    let (a, b) = (left.ty.unwrap_or(Type::Int), right.ty.unwrap_or(Type::Int));
    let may_be_zero = right.as_constant().is_none_or(|value| truth(value.datum()) == Some(false));
    let (ty, scale, may_overflow) = match (Digits::of(a), Digits::of(b)) {
        _ if (a, b) == (Type::Int, Type::Int) => {
            (if op == Arithmetic::Divide { Type::Double } else { Type::Int }, 0, !op.divides())
        }
        (Some(_), Some(_)) if own_scale::applies(a, dialect) || own_scale::applies(b, dialect) => {
            (own_scale::TYPE, own_scale::SCALE, true)
        }
        (Some(a), Some(b)) => {
            let digits = op.result_digits(a, b);
            (digits.ty(), digits.scale, digits.may_overflow())
        }
        _ => (Type::Double, 0, true),
    };
    if scale > Decimal::MAX_DIGITS && scale != own_scale::SCALE {
        return Err(Problem::new(span, format!("this product has {scale} places, and a decimal can have at most 76"))
            .with_hint("ROUND a factor to fewer places"));
    }
    let step = Step::Arithmetic { op, right: right.operand_of(ty), scale };
    Ok(left.operand_of(ty).then(step, Some(ty), may_overflow || (op.divides() && may_be_zero)))
}

pub(super) fn number(value: Expr, span: &Range<usize>) -> Result<Expr, Problem> {
    let value = value.counted();
    let Some(ty) = value.ty.filter(|&ty| !is_number(ty)) else { return Ok(value) };
    Err(Problem::new(span.clone(), format!("expected a number, and this has the type {ty}")).with_hint(match ty {
        Type::String => "declare the column's type in `types`, or convert it with TO_DECIMAL; || joins strings",
        Type::Date | Type::Timestamp => "ADD_TO_DATE and DATE_DIFF compute with dates",
        _ => "convert it with CAST(… AS string) and TO_DECIMAL",
    }))
}

pub(super) fn condition(value: Expr, span: &Range<usize>) -> Result<Expr, Problem> {
    let Some(ty) = value.ty.filter(|&ty| ty != Type::Bool && !is_number(ty)) else { return Ok(value) };
    Err(Problem::new(span.clone(), format!("expected a condition, and this has the type {ty}"))
        .with_hint("compare it with something, or test it with ISNULL"))
}

pub(super) fn mismatch(a: Type, b: Type, span: Range<usize>) -> Problem {
    let hint = if a == Type::String { conversion_hint(a, b) } else { conversion_hint(b, a) };
    Problem::new(span, format!("the types {a} and {b} do not go together")).with_hint(hint)
}

pub(super) fn conversion_hint(from: Type, to: Type) -> String {
    match from {
        Type::String if is_time(to) => {
            format!("declare the column as {to} in `types`, use TO_DATE, or write a date as '2024-01-31'")
        }
        Type::String => {
            format!("a column with no declared type is a string: declare it in `types`, or write CAST(… AS {to})")
        }
        _ => format!("convert it with CAST(… AS {to})"),
    }
}
