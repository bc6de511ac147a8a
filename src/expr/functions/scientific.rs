//! Powers, logarithms and trigonometry. They compute in doubles.

use super::call::Call;
use super::call::Kind::Double;
use super::{Arguments, Checked, Function};
use crate::error::{Error, Result};
use crate::value::{Datum, Type};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("POWER(base, exponent)", power),
    Function("SQRT(number)", |call| call.takes(&[Double])?.may_fail().gives(Type::Double, square_root)),
    Function("EXP(exponent)", |call| unary(call, f64::exp)),
    Function("LN(number)", |call| {
        call.takes(&[Double])?.may_fail().gives(Type::Double, |a| Ok(Datum::Double(positive(a, 0)?.ln())))
    }),
    Function("LOG(base, number)", |call| call.takes(&[Double])?.may_fail().gives(Type::Double, logarithm)),
    Function("SIN(radians)", |call| unary(call, f64::sin)),
    Function("COS(radians)", |call| unary(call, f64::cos)),
    Function("TAN(radians)", |call| unary(call, f64::tan)),
    Function("SINH(number)", |call| unary(call, f64::sinh)),
    Function("COSH(number)", |call| unary(call, f64::cosh)),
    Function("TANH(number)", |call| unary(call, f64::tanh)),
];

fn unary(call: Call, compute: fn(f64) -> f64) -> Checked {
    call.takes(&[Double])?.may_fail().gives(Type::Double, move |a| match compute(a.double(0)) {
        result if result.is_finite() || !a.double(0).is_finite() => Ok(Datum::Double(result)),
        _ => Err(Error::data(format!("overflow for {}", a.get(0))).with_hint("a double must be below 1.8e308")),
    })
}

fn power(call: Call) -> Checked {
    let rounds_exponent = call.is_powercenter();
    call.takes(&[Double])?.may_fail().gives(Type::Double, move |a| {
        let base = a.double(0);
        let exponent = if rounds_exponent && base < 0.0 { a.double(1).round() } else { a.double(1) };
        let what = match base.powf(exponent) {
            result if result.is_finite() || !base.is_finite() || !exponent.is_finite() => {
                return Ok(Datum::Double(result));
            }
            result if result.is_nan() => "no real result",
            _ if base == 0.0 => "division by zero",
            _ => "overflow",
        };
        Err(Error::data(format!("{what} for {} to the power of {}", a.get(0), a.get(1))))
    })
}

fn square_root<'a>(a: Arguments<'_, 'a>) -> Result<Datum<'a>> {
    match a.double(0) {
        value if value < 0.0 => Err(Error::data(format!("{} is negative", a.get(0)))),
        value => Ok(Datum::Double(value.sqrt())),
    }
}

fn positive(a: Arguments<'_, '_>, at: usize) -> Result<f64> {
    match a.double(at) {
        value if value <= 0.0 => Err(Error::data(format!("{} is not above 0", a.get(at)))),
        value => Ok(value),
    }
}

fn logarithm<'a>(a: Arguments<'_, 'a>) -> Result<Datum<'a>> {
    let (base, number) = (positive(a, 0)?, positive(a, 1)?);
    if base == 1.0 {
        return Err(Error::data("the base cannot be 1"));
    }
    // The quotient for 1000 in base 10 is a little below 3, which FLOOR would make 2. Adding zero turns -0 into 0.
    let quotient = number.ln() / base.ln();
    Ok(Datum::Double(if base.powf(quotient.round()) == number { quotient.round() } else { quotient } + 0.0))
}
