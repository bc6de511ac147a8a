//! Checks `tolerance` against the column whose distance it limits.

use jiff::{Span, SpanRelativeTo};

use super::condition::Term;
use crate::cache::{Closest, NANOS_PER_DAY, Tolerance};
use crate::config::Text;
use crate::error::excerpt;
use crate::expr::Problem;
use crate::value::{Arena, Column, Datum, Decimal, Type, text};

/// A checked `tolerance`.
#[derive(Clone)]
pub(crate) struct Limit {
    pub tolerance: Tolerance,
    /// As the user wrote it.
    pub text: String,
}

/// Limits the `NEAREST` or the only range term of each condition that has one.
pub(super) fn apply(written: &Text, conditions: &mut [Vec<Term>], columns: &[Column]) -> Result<(), Problem> {
    let problem = |message: &str, hint: &str| Err(Problem::new(written.span.clone(), message).with_hint(hint));
    for terms in &mut *conditions {
        let mut measured = terms.iter_mut().filter(|term| term.is_range() || term.closest == Some(Closest::Nearest));
        match (measured.next(), measured.next()) {
            (None, _) => {}
            (Some(term), None) => term.limit = Some(check(written, &columns[term.column])?),
            _ => {
                return problem(
                    "`tolerance` cannot be combined with several range terms",
                    "`tolerance` limits the distance of one term only; write the limit as a term of its own",
                );
            }
        }
    }
    match conditions.iter().flatten().any(|term| term.limit.is_some()) {
        true => Ok(()),
        false => problem("`tolerance` has no effect without NEAREST or one of < <= > >=", "remove it"),
    }
}

fn check(written: &Text, Column { name, ty }: &Column) -> Result<Limit, Problem> {
    let given = written.value.trim();
    let duration = "a time such as \"90 minutes\", \"1 hour 30 minutes\" or \"2 days\"";
    let (tolerance, wanted) = match ty {
        Type::Int | Type::Decimal { .. } => (exact(given, *ty), "a number that is not negative".to_owned()),
        Type::Double => {
            let number = given.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
            (number.map(Tolerance::Double), "a number that is not negative".to_owned())
        }
        Type::Date => {
            let days = nanoseconds(given).map(|nanos| Tolerance::Whole(nanos / i128::from(NANOS_PER_DAY)));
            (days.or_else(|| exact(given, *ty)), "a number of days, or a time such as \"2 weeks\"".to_owned())
        }
        Type::Timestamp => {
            (nanoseconds(given).map(Tolerance::Whole), format!("{duration}; months and years have no fixed length"))
        }
        _ => {
            let message = format!("`tolerance` needs a number or a time, and `{name}` has the type {ty}");
            return Err(Problem::new(written.span.clone(), message).with_hint("remove it, or declare another type"));
        }
    };
    tolerance.map(|tolerance| Limit { tolerance, text: given.to_owned() }).ok_or_else(|| {
        let message =
            format!("`{}` is not a valid `tolerance` for `{name}`, which has the type {ty}", excerpt(given.as_bytes()));
        Problem::new(written.span.clone(), message).with_hint(format!("write {wanted}"))
    })
}

fn exact(given: &str, ty: Type) -> Option<Tolerance> {
    let arena = Arena::new();
    // The least scale that loses no digit leaves the most room in front of the point.
    let number = (0..=Decimal::MAX_DIGITS).find_map(|scale| {
        text::parse(given.as_bytes(), Type::Decimal { precision: Decimal::MAX_DIGITS, scale }, &arena).ok()
    });
    match number? {
        Datum::Decimal(number) if number.unscaled() >= 0 => Some(Tolerance::exact(number, ty)),
        _ => None,
    }
}

fn nanoseconds(given: &str) -> Option<i128> {
    let duration = given.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    Some(duration.as_nanos()).filter(|nanos| *nanos >= 0)
}
