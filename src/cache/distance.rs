//! How far apart two numbers or two times are, and how far apart `tolerance` lets them be.

use ethnum::I256;

use crate::value::{Arena, Date, Datum, Decimal, Timestamp, Type, key};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// A value as a place on a line, in a form in which no difference overflows.
pub(super) trait Position: Copy + PartialOrd {
    /// `None` for NULL and NaN, which are near nothing.
    fn of(value: Datum<'_>) -> Option<Self>;
    fn distance(self, other: Self) -> Self;
}

/// An int itself, the days of a date, or the nanoseconds of a timestamp.
impl Position for i128 {
    #[inline]
    fn of(value: Datum<'_>) -> Option<Self> {
        match value {
            Datum::Int(value) => Some(value.into()),
            Datum::Date(date) => Some(date.days().into()),
            Datum::Timestamp(time) => Some(time.total_nanos()),
            _ => None,
        }
    }

    #[inline]
    fn distance(self, other: Self) -> Self {
        (self - other).abs()
    }
}

impl Position for f64 {
    #[inline]
    fn of(value: Datum<'_>) -> Option<Self> {
        if let Datum::Double(value) = value { Some(value).filter(|value| !value.is_nan()) } else { None }
    }

    #[inline]
    fn distance(self, other: Self) -> Self {
        // The difference of two infinities is NaN.
        if self == other { 0.0 } else { (self - other).abs() }
    }
}

/// A decimal with 76 digits on each side of the point, so that any two can be subtracted whatever their scales are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FixedPoint {
    /// It is rounded down, so the fraction is never negative.
    whole: I256,
    fraction: I256,
}

impl FixedPoint {
    fn new(value: &Decimal) -> Self {
        let (whole, fraction) = value.unscaled().div_rem_euclid(Decimal::power_of_ten(value.scale()));
        Self { whole, fraction: fraction * Decimal::power_of_ten(Decimal::MAX_DIGITS - value.scale()) }
    }

    fn minus(self, other: Self) -> Self {
        let (whole, fraction) = (self.whole - other.whole, self.fraction - other.fraction);
        match fraction < 0 {
            true => Self { whole: whole - 1, fraction: fraction + Decimal::power_of_ten(Decimal::MAX_DIGITS) },
            false => Self { whole, fraction },
        }
    }

    fn negated(self) -> Self {
        Self { whole: I256::ZERO, fraction: I256::ZERO }.minus(self)
    }

    /// The digits of the greatest number of this scale that is not above it, or of the nearest that has 76 digits.
    fn floor(self, scale: u8) -> I256 {
        let most = Decimal::power_of_ten(Decimal::MAX_DIGITS) - 1;
        let fraction = self.fraction / Decimal::power_of_ten(Decimal::MAX_DIGITS - scale);
        self.whole.saturating_mul(Decimal::power_of_ten(scale)).saturating_add(fraction).clamp(-most, most)
    }
}

impl Position for FixedPoint {
    fn of(value: Datum<'_>) -> Option<Self> {
        if let Datum::Decimal(value) = value { Some(Self::new(value)) } else { None }
    }

    fn distance(self, other: Self) -> Self {
        self.max(other).minus(self.min(other))
    }
}

/// The value whose key is at the front of `bytes`. A decimal may have another scale than `ty`, as that of a probe does.
#[inline]
pub(super) fn value_of<'a>(mut bytes: &'a [u8], ty: Type, arena: &'a Arena) -> Option<Datum<'a>> {
    let ty = match ty {
        Type::Decimal { precision, .. } => Type::Decimal { precision, scale: key::least_scale(bytes)? },
        other => other,
    };
    key::read(&mut bytes, ty, arena)
}

/// The greatest distance at which a row matches, in the [`Position`] of its column's type. It is never negative.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Tolerance {
    Whole(i128),
    Double(f64),
    Decimal(FixedPoint),
}

impl Tolerance {
    /// A number for an int, a date or a decimal. The first two are never a fraction apart.
    pub fn exact(number: &Decimal, ty: Type) -> Self {
        let number = FixedPoint::new(number);
        match ty {
            Type::Decimal { .. } => Self::Decimal(number),
            _ => Self::Whole(number.whole.min(u64::MAX.into()).as_i128()),
        }
    }

    /// Whether two values are near enough to each other.
    pub fn allows(self, a: Datum<'_>, b: Datum<'_>) -> bool {
        fn within<P: Position>(a: Datum<'_>, b: Datum<'_>, most: P) -> bool {
            P::of(a).zip(P::of(b)).is_some_and(|(a, b)| a.distance(b) <= most)
        }
        match self {
            Self::Whole(most) => within(a, b, most),
            Self::Double(most) => within(a, b, most),
            Self::Decimal(most) => within(a, b, most),
        }
    }

    /// The furthest value above or below `value` that matches, in a column of this type. NULL if none does.
    pub fn limit<'a>(self, value: Datum<'_>, is_above: bool, ty: Type, arena: &'a Arena) -> Datum<'a> {
        let limit = match (self, ty) {
            (Self::Whole(most), _) => {
                i128::of(value).and_then(|at| whole(if is_above { at + most } else { at - most }, ty))
            }
            (Self::Double(most), _) => {
                f64::of(value).map(|at| Datum::Double(if is_above { at + most } else { at - most }))
            }
            (Self::Decimal(most), Type::Decimal { scale, .. }) => FixedPoint::of(value).and_then(|at| {
                // Both limits are rounded towards the value.
                let digits =
                    if is_above { at.minus(most.negated()).floor(scale) } else { -most.minus(at).floor(scale) };
                Some(Datum::decimal(Decimal::new(digits, scale)?, arena))
            }),
            (Self::Decimal(_), _) => None,
        };
        limit.unwrap_or_default()
    }
}

/// The value at a position, or else the nearest that the type has.
#[inline]
fn whole(position: i128, ty: Type) -> Option<Datum<'static>> {
    let within = |least: i128, most: i128| position.clamp(least, most);
    Some(match ty {
        Type::Date => Datum::Date(Date::from_days(within(Date::MIN.days().into(), Date::MAX.days().into()) as i64)?),
        Type::Timestamp => {
            let nanos_of = |days: i32| i128::from(days) * i128::from(super::NANOS_PER_DAY);
            let nanos = within(nanos_of(Date::MIN.days()), nanos_of(Date::MAX.days() + 1) - 1);
            let seconds = match i64::try_from(nanos) {
                // A division of 128 bits is many times slower, and only times far from today need it.
                Ok(nanos) => nanos.div_euclid(NANOS_PER_SECOND as i64),
                Err(_) => nanos.div_euclid(NANOS_PER_SECOND) as i64,
            };
            Datum::Timestamp(Timestamp::new(seconds, (nanos - i128::from(seconds) * NANOS_PER_SECOND) as u32)?)
        }
        _ => Datum::Int(within(i64::MIN.into(), i64::MAX.into()) as i64),
    })
}
