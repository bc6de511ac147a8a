//! Random values. Each is a hash of the run's start, the row and the call, so it does not depend on the order in which
//! rows are computed, and a resumed run draws the same values.

use std::ops::Range;

use twox_hash::XxHash3_128;

use super::call::Kind::{Any, Double};
use super::{Arguments, Function};
use crate::expr::check::Placed;
use crate::expr::tree::{Expr, Node};
use crate::expr::{Problem, Scope};
use crate::value::{Datum, Type, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("RAND([seed])", |call| {
        call.takes(&[Any, Any, Any, Double])?.gives(Type::Double, |a| {
            let steps = 1_u64 << f64::MANTISSA_DIGITS;
            Ok(Datum::Double((draw(a) as u64 % steps) as f64 / steps as f64))
        })
    }),
    Function("UUID4()", |call| {
        call.gives(Type::Binary, |a| {
            let bytes = a.arena.alloc(draw(a).to_le_bytes());
            // RFC 9562 fixes the bits of the version and of the variant.
            (bytes[6], bytes[8]) = (bytes[6] & 0x0F | 0x40, bytes[8] & 0x3F | 0x80);
            Ok(Datum::Binary(bytes))
        })
    }),
];

/// What goes in front of the written arguments: the row's id, the call's number and the run's start.
pub(super) fn hidden_arguments(name: &str, span: &Range<usize>, scope: &mut dyn Scope) -> Result<[Placed; 3], Problem> {
    let (row, call) = scope.random_source().ok_or_else(|| {
        Problem::new(span.clone(), format!("{name} cannot be used here")).with_hint(
            "this function gives a random value for each row of the input, and this expression is not computed for \
             such a row",
        )
    })?;
    let started = Expr::new(Node::RunStart, Some(Type::Timestamp), false);
    Ok([Expr::slot(row, Type::Int), Expr::literal(Value::Int(call)), started].map(|value| (value, span.clone())))
}

/// A seed takes the place of the call and the run.
fn draw(a: Arguments<'_, '_>) -> u128 {
    let (row, call, started) = (a.int(0).unwrap_or(0), a.int(1).unwrap_or(0), a.moment(2));
    let words = match a.get(3) {
        Datum::Double(seed) => [row, -1, seed.to_bits() as i64, 0],
        _ => [row, call, started.seconds(), started.nanos().into()],
    };
    XxHash3_128::oneshot(words.map(i64::to_le_bytes).as_flattened())
}
