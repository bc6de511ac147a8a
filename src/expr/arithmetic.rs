//! `+ - * / %` on ints, decimals and doubles.

use std::fmt;

use ethnum::{I256, U256};

use super::own_scale;
use crate::error::{Error, Result};
use crate::value::{Arena, Datum, Decimal};

/// The places of a decimal quotient, unless the dividend has more or its whole digits need the room.
pub(super) const INEXACT_SCALE: u8 = 18;
const LEAST_QUOTIENT_SCALE: u8 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// The room that a decimal needs before and after the point. It may be more than a decimal has.
#[derive(Clone, Copy)]
pub(super) struct Digits {
    pub whole: u8,
    pub scale: u8,
}

impl Digits {
    pub fn max(self, other: Self) -> Self {
        Self { whole: self.whole.max(other.whole), scale: self.scale.max(other.scale) }
    }

    pub fn may_overflow(self) -> bool {
        self.whole.saturating_add(self.scale) > Decimal::MAX_DIGITS
    }
}

impl Arithmetic {
    pub fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::Remainder)
    }

    pub fn result_digits(self, a: Digits, b: Digits) -> Digits {
        match self {
            Self::Add | Self::Subtract => Digits { whole: a.max(b).whole + 1, ..a.max(b) },
            Self::Multiply => Digits { whole: a.whole + b.whole, scale: a.scale + b.scale },
            Self::Remainder => a.max(b),
            Self::Divide => {
                let whole = a.whole + b.scale;
                let room = Decimal::MAX_DIGITS.saturating_sub(whole);
                Digits { whole, scale: room.clamp(LEAST_QUOTIENT_SCALE, INEXACT_SCALE).max(a.scale) }
            }
        }
    }

    /// The result for two numbers of one type, or NULL. A decimal result has the scale `scale`.
    #[inline]
    pub fn apply<'a>(self, left: Datum<'_>, right: Datum<'_>, scale: u8, arena: &'a Arena) -> Result<Datum<'a>> {
        let result = match (left, right) {
            (Datum::Int(a), Datum::Int(b)) => self.ints(a, b).map(Datum::Int),
            (Datum::Double(a), Datum::Double(b)) => self.doubles(a, b).map(Datum::Double),
            (Datum::Decimal(a), Datum::Decimal(b)) if scale == own_scale::SCALE => {
                own_scale::compute(self, a, b).map(|value| Datum::decimal(value, arena))
            }
            (Datum::Decimal(a), Datum::Decimal(b)) => {
                self.decimals(a, b, scale).map(|value| Datum::decimal(value, arena))
            }
            _ => Some(Datum::Null),
        };
        result.ok_or_else(|| self.failure(left, right))
    }

    #[cold]
    fn failure(self, left: Datum<'_>, right: Datum<'_>) -> Error {
        let (what, hint) = match right {
            _ if self.divides() && truth(right) == Some(false) => ("division by zero", "write IIF(b = 0, NULL, a / b)"),
            Datum::Int(_) => ("overflow", "an int has 64 bits; CAST one side to a decimal"),
            Datum::Decimal(_) => ("overflow", "a decimal has at most 76 digits; ROUND the operands to fewer places"),
            _ => ("overflow", "a double must be below 1.8e308"),
        };
        Error::data(format!("{what} in {left} {self} {right}")).with_hint(hint)
    }

    #[inline]
    pub fn ints(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => a.checked_div(b),
            Self::Remainder => (b != 0).then(|| a.wrapping_rem(b)),
        }
    }

    #[inline]
    pub fn doubles(self, a: f64, b: f64) -> Option<f64> {
        let result = match self {
            Self::Divide | Self::Remainder if b == 0.0 => return None,
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
        };
        // Adding zero turns -0 into 0.
        (result.is_finite() || !a.is_finite() || !b.is_finite()).then_some(result + 0.0)
    }

    pub fn decimals(self, a: &Decimal, b: &Decimal, scale: u8) -> Option<Decimal> {
        let aligned = |value: &Decimal| match scale.checked_sub(value.scale())? {
            0 => Some(value.unscaled()),
            zeros => value.unscaled().checked_mul(Decimal::power_of_ten(zeros)),
        };
        let unscaled = match self {
            Self::Add => aligned(a)?.checked_add(aligned(b)?),
            Self::Subtract => aligned(a)?.checked_sub(aligned(b)?),
            Self::Multiply => a.unscaled().checked_mul(b.unscaled()),
            Self::Divide => quotient(a.unscaled(), b.unscaled(), (scale + b.scale()).checked_sub(a.scale())?),
            Self::Remainder => aligned(a)?.checked_rem(aligned(b)?),
        };
        Decimal::new(unscaled?, scale)
    }
}

/// `a` * 10^`zeros` / `b`, with halves rounded away from zero: long division, by as many digits a step as 256 bits hold.
fn quotient(a: I256, b: I256, mut zeros: u8) -> Option<I256> {
    let divisor = b.unsigned_abs();
    let (mut result, mut rest) = a.unsigned_abs().checked_div_rem(divisor)?;
    let step = (divisor.leading_zeros() * 3 / 10).max(1) as u8;
    while zeros > 0 {
        let unit = Decimal::power_of_ten(step.min(zeros)).as_u256();
        let (digits, left) = (rest * unit).div_rem(divisor);
        (result, rest) = (result.checked_mul(unit)?.checked_add(digits)?, left);
        zeros = zeros.saturating_sub(step);
    }
    let rounded = I256::try_from(result.checked_add(U256::from(rest * 2 >= divisor))?).ok()?;
    Some(if (a < 0) == (b < 0) { rounded } else { -rounded })
}

/// A number is true when it is not 0. `None` for NULL.
#[inline]
pub(super) fn truth(value: Datum<'_>) -> Option<bool> {
    match value {
        Datum::Bool(value) => Some(value),
        Datum::Int(value) => Some(value != 0),
        Datum::Double(value) => Some(value != 0.0),
        Datum::Decimal(value) => Some(value.unscaled() != 0),
        _ => None,
    }
}

pub(super) fn negate<'a>(value: Datum<'a>, arena: &'a Arena) -> Result<Datum<'a>> {
    let decimal_zero = Decimal::from(0);
    let (zero, scale) = match value {
        Datum::Decimal(value) => (Datum::Decimal(&decimal_zero), value.scale()),
        Datum::Double(_) => (Datum::Double(0.0), 0),
        _ => (Datum::Int(0), 0),
    };
    Arithmetic::Subtract.apply(zero, value, scale, arena)
}

impl fmt::Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        })
    }
}
