//! Which types turn into which without being asked, and how their values do.

use super::arithmetic::Digits;
use super::numeral::{self, Numeral, Rounding};
use super::tree::{Expr, Step, Unary};
use crate::error::{Error, Result, excerpt};
use crate::value::{Arena, Datum, Decimal, Type, Value, text};

const INT_DIGITS: Digits = Digits { whole: 19, scale: 0 };

pub(crate) fn is_number(ty: Type) -> bool {
    matches!(ty, Type::Int | Type::Decimal { .. } | Type::Double)
}

pub(crate) fn is_time(ty: Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp)
}

impl Digits {
    /// `None` for what is neither an int nor a decimal.
    pub fn of(ty: Type) -> Option<Self> {
        match ty {
            Type::Int => Some(INT_DIGITS),
            Type::Decimal { precision, scale } => Some(Self { whole: precision.saturating_sub(scale), scale }),
            _ => None,
        }
    }

    /// The decimal type with this scale and as much of this room as there can be.
    pub fn ty(self) -> Type {
        Type::Decimal {
            precision: self.whole.saturating_add(self.scale).clamp(1, Decimal::MAX_DIGITS),
            scale: self.scale,
        }
    }
}

/// The type that both widen to.
pub(super) fn common_type(a: Type, b: Type) -> Option<Type> {
    match (Digits::of(a), Digits::of(b)) {
        _ if a == b => Some(a),
        _ if a == Type::Bool => common_type(Type::Int, b),
        _ if b == Type::Bool => common_type(a, Type::Int),
        (Some(a), Some(b)) => Some(a.max(b).ty()),
        _ if is_number(a) && is_number(b) => Some(Type::Double),
        _ => (is_time(a) && is_time(b)).then_some(Type::Timestamp),
    }
}

impl Expr {
    /// The same constant as a `ty`, if it fits exactly. A string fits a date or a timestamp that it spells.
    pub fn fit_constant(&self, ty: Type) -> Option<Self> {
        let (value, arena) = (self.as_constant()?, Arena::new());
        let from = self.ty.unwrap_or(ty);
        let fitted = match value {
            Value::Null if from == ty => Datum::Null,
            Value::String(spelling) if is_time(ty) => text::parse(spelling.as_bytes(), ty, &arena).ok()?,
            Value::Int(flag @ (0 | 1)) if ty == Type::Bool => Datum::Bool(*flag == 1),
            _ => common_type(from, ty).and_then(|_| text::convert(value.datum(), ty, &arena).ok())?,
        };
        Some(Self::constant(fitted.to_value(), Some(ty)))
    }

    /// As a `ty`, which is a wider type than its own, or any number or a bool if it is one of these.
    pub(super) fn coerced(self, ty: Type) -> Self {
        let Some(from) = self.ty.filter(|&from| from != ty) else { return Self { ty: Some(ty), ..self } };
        match (from, ty) {
            (Type::Bool, _) => return self.counted().coerced(ty),
            (_, Type::Bool) => return self.negated().negated().folded(),
            _ => {}
        }
        let can_fail = match (Digits::of(from), Digits::of(ty)) {
            (_, None) => false,
            (Some(from), Some(to)) if ty != Type::Int => from.whole + u8::from(from.scale > to.scale) > to.whole,
            _ => true,
        };
        self.then(Step::Unary(Unary::Coerce(ty)), Some(ty), can_fail).folded()
    }

    /// As something that compares and computes with a `ty`. Decimals do so at any scale.
    pub(super) fn operand_of(self, ty: Type) -> Self {
        match (self.ty, ty) {
            (Some(Type::Decimal { .. }), Type::Decimal { .. }) => self,
            (Some(Type::Int | Type::Bool), Type::Decimal { .. }) => self.coerced(INT_DIGITS.ty()),
            _ => self.coerced(ty),
        }
    }

    /// A bool as the int 1 or 0, and anything else as it is.
    pub(super) fn counted(self) -> Self {
        if self.ty != Some(Type::Bool) {
            return self;
        }
        self.then(Step::Unary(Unary::Cast(Type::Int)), Some(Type::Int), false).folded()
    }

    pub(super) fn negated(self) -> Self {
        self.then(Step::Unary(Unary::Not), Some(Type::Bool), false)
    }
}

/// Does a [`Unary::Coerce`].
#[inline]
pub(super) fn coerce<'a>(value: Datum<'a>, ty: Type, arena: &'a Arena) -> Result<Datum<'a>> {
    match (value, ty) {
        (Datum::Null, _) => Ok(value),
        (Datum::Date(date), _) => Ok(Datum::Timestamp(date.midnight())),
        (Datum::Int(value), Type::Double) => Ok(Datum::Double(value as f64)),
        (Datum::Decimal(value), Type::Double) => {
            Ok(numeral::to_double(value.unscaled(), value.scale().into()).map_or(Datum::Null, Datum::Double))
        }
        _ => round_to(value, ty, Rounding::Nearest, arena),
    }
}

/// A number, a bool, or the number that a string begins with, rounded to an int or a decimal.
pub(super) fn round_to<'a>(value: Datum<'_>, ty: Type, rounding: Rounding, arena: &'a Arena) -> Result<Datum<'a>> {
    let scale = Digits::of(ty).map_or(0, |digits| digits.scale);
    let at_scale = |unscaled| Decimal::new(unscaled, scale);
    let rounded = match value {
        Datum::Bool(value) => Decimal::from(i64::from(value)).with_scale(scale),
        Datum::Int(value) => Decimal::from(value).with_scale(scale),
        Datum::Decimal(value) => rounding.decimal(value, scale.into(), scale),
        Datum::Double(value) => numeral::unscaled_double(value, scale.into(), rounding).and_then(at_scale),
        Datum::String(text) => {
            let (numeral, _) = Numeral::read(text.trim_ascii_start()).unwrap_or_default();
            numeral.unscaled(scale.into(), rounding).and_then(at_scale)
        }
        _ => None,
    };
    rounded.and_then(|rounded| exact_number(rounded, ty, arena)).ok_or_else(|| overflow(value, ty))
}

/// `value`, which has the scale of `ty`, as that int or decimal.
pub(super) fn exact_number(value: Decimal, ty: Type, arena: &Arena) -> Option<Datum<'_>> {
    match ty {
        Type::Decimal { precision, scale } => value.fit(precision, scale).map(|value| Datum::decimal(value, arena)),
        _ => i64::try_from(value.unscaled()).ok().map(Datum::Int),
    }
}

#[cold]
pub(super) fn overflow(value: Datum<'_>, ty: Type) -> Error {
    Error::data(format!("overflow: {} does not fit the type {ty}", excerpt(value.to_string().as_bytes())))
}
