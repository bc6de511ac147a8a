//! Functions of dates and timestamps.

use jiff::civil;

use super::call::Call;
use super::call::Kind::{Int, Text, Time};
use super::{Arguments, Checked, Function};
use crate::error::{Error, Result, excerpt};
use crate::expr::numeral::Rounding;
use crate::value::{Datum, Timestamp, Type};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("ADD_TO_DATE(date, unit, amount)", add),
    Function("DATE_DIFF(date, earlier, unit)", difference),
    Function("DATE_COMPARE(date, other)", |call| {
        call.takes(&[Time])?.gives(Type::Int, |a| Ok(Datum::Int(a.moment(0).cmp(&a.moment(1)) as i64)))
    }),
    Function("GET_DATE_PART(date, unit)", part),
    Function("LAST_DAY(date)", last_day),
    Function("SET_DATE_PART(date, unit, value)", set_part),
    Function("MAKE_DATE_TIME(year, month, day [, hour, minute, second, nanosecond])", |call| {
        call.takes(&[Int])?.may_fail().gives(Type::Timestamp, make)
    }),
    Function("SYSTIMESTAMP([unit])", |mut call| {
        call.arguments.insert(0, (call.dialect.run_start(), 0..0));
        round(call.or_default(1, "US"), Rounding::TowardZero)
    }),
];

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

#[derive(Clone, Copy)]
enum Unit {
    Year,
    Month,
    Day,
    /// A part of a day: its length, and that of the next larger part, in nanoseconds.
    Clock {
        nanos: i128,
        within: i128,
    },
}

impl Unit {
    fn new(name: &str) -> Result<Self> {
        let clock = |nanos, within| Ok(Self::Clock { nanos, within });
        match name.to_ascii_uppercase().as_str() {
            "Y" | "YY" | "YYY" | "YYYY" => Ok(Self::Year),
            "MM" | "MON" | "MONTH" => Ok(Self::Month),
            "D" | "DD" | "DDD" | "DY" | "DAY" => Ok(Self::Day),
            "HH" | "HH12" | "HH24" => clock(3600 * SECOND, DAY),
            "MI" => clock(60 * SECOND, 3600 * SECOND),
            "SS" => clock(SECOND, 60 * SECOND),
            "MS" => clock(1_000_000, SECOND),
            "US" => clock(1000, SECOND),
            "NS" => clock(1, SECOND),
            _ => Err(Error::job(format!("`{}` is not a unit of time", excerpt(name.as_bytes())))
                .with_hint("the units are YYYY MM DD HH MI SS MS US NS")),
        }
    }

    fn add(self, moment: Timestamp, amount: i64) -> Option<Timestamp> {
        match self {
            Self::Year => add_months(moment, amount.checked_mul(12)?),
            Self::Month => add_months(moment, amount),
            Self::Day => from_nanos(moment.total_nanos() + i128::from(amount) * DAY),
            Self::Clock { nanos, .. } => from_nanos(moment.total_nanos() + i128::from(amount) * nanos),
        }
    }

    fn get(self, moment: Timestamp) -> i64 {
        let date = moment.date().civil();
        match self {
            Self::Year => date.year().into(),
            Self::Month => date.month().into(),
            Self::Day => date.day().into(),
            Self::Clock { nanos, within } => (moment.total_nanos().rem_euclid(within) / nanos) as i64,
        }
    }

    /// `None` if the calendar or the clock has no such moment.
    fn set(self, moment: Timestamp, value: i64) -> Option<Timestamp> {
        let parts = moment.civil().with();
        let parts = match self {
            Self::Year => parts.year(value.try_into().ok()?),
            Self::Month => parts.month(value.try_into().ok()?),
            Self::Day => parts.day(value.try_into().ok()?),
            Self::Clock { nanos, within } if (0..within / nanos).contains(&i128::from(value)) => {
                return self.add(moment, value - self.get(moment));
            }
            Self::Clock { .. } => return None,
        };
        Timestamp::from_civil(parts.build().ok()?)
    }

    /// The type of a `ty` that has been changed in this unit, or in one that varies.
    fn result_type(unit: Option<&Self>, ty: Option<Type>) -> Type {
        ty.filter(|_| matches!(unit, Some(Self::Year | Self::Month | Self::Day))).unwrap_or(Type::Timestamp)
    }

    /// The start of the unit that holds `moment`, and whether `moment` is in its second half.
    fn start(self, moment: Timestamp) -> Option<(Timestamp, bool)> {
        let date = moment.date().civil();
        let midnight = |date: civil::Date| Timestamp::from_civil(date.into());
        let nanos = match self {
            Self::Year => return Some((midnight(date.first_of_year())?, date.month() > 6)),
            Self::Month => return Some((midnight(date.first_of_month())?, date.day() > 15)),
            Self::Day => DAY,
            Self::Clock { nanos, .. } => nanos,
        };
        let past = moment.total_nanos().rem_euclid(nanos);
        Some((from_nanos(moment.total_nanos() - past)?, past * 2 >= nanos))
    }
}

fn from_nanos(nanos: i128) -> Option<Timestamp> {
    Timestamp::new(nanos.div_euclid(SECOND).try_into().ok()?, nanos.rem_euclid(SECOND) as u32)
}

/// A day that the new month lacks becomes its last.
fn add_months(moment: Timestamp, months: i64) -> Option<Timestamp> {
    Timestamp::from_civil(moment.civil().checked_add(jiff::Span::new().try_months(months).ok()?).ok()?)
}

/// `moment` as the date or timestamp `ty`.
pub(super) fn result<'a>(moment: Option<Timestamp>, ty: Type) -> Result<Datum<'a>> {
    let moment = moment.ok_or_else(|| Error::data("overflow: the result is outside the years 1 to 9999"))?;
    Ok(if ty == Type::Date { Datum::Date(moment.date()) } else { Datum::Timestamp(moment) })
}

fn add(call: Call) -> Checked {
    let mut call = call.takes(&[Time, Text, Int])?.may_fail();
    let unit = call.compiled(1, Unit::new)?;
    let ty = Unit::result_type(unit.as_constant(), call.ty(0));
    call.gives(ty, move |a| unit.with(a, |unit| result(unit.add(a.moment(0), a.int(2).unwrap_or(0)), ty)))
}

fn set_part(call: Call) -> Checked {
    let mut call = call.takes(&[Time, Text, Int])?.may_fail();
    let unit = call.compiled(1, Unit::new)?;
    let ty = Unit::result_type(unit.as_constant(), call.ty(0));
    call.gives(ty, move |a| match unit.with(a, |unit| Ok(unit.set(a.moment(0), a.int(2).unwrap_or(0))))? {
        None => Err(Error::data(format!("the {} of {} cannot be {}", a.get(1), a.get(0), a.get(2)))),
        moment => result(moment, ty),
    })
}

fn make<'a>(a: Arguments<'_, 'a>) -> Result<Datum<'a>> {
    let made = || {
        let small = |at| i8::try_from(a.int(at).unwrap_or(0)).ok();
        let (year, nanos) = (a.int(0)?.try_into().ok()?, a.int(6).unwrap_or(0).try_into().ok()?);
        let moment = civil::DateTime::new(year, small(1)?, small(2)?, small(3)?, small(4)?, small(5)?, nanos);
        Timestamp::from_civil(moment.ok()?)
    };
    made().map(Datum::Timestamp).ok_or_else(|| {
        let parts = Vec::from_iter(a.values.iter().map(Datum::to_string)).join(", ");
        Error::data(format!("there is no date and time with the parts {parts}"))
    })
}

pub(super) fn round(call: Call, rounding: Rounding) -> Checked {
    let to_nearest = rounding == Rounding::Nearest;
    let mut call = call.or_default(1, "DD").takes(&[Time, Text])?.fails_if(to_nearest);
    let unit = call.compiled(1, Unit::new)?;
    let ty = call.ty(0).unwrap_or(Type::Timestamp);
    call.gives(ty, move |a| {
        unit.with(a, |unit| {
            result(unit.start(a.moment(0)).and_then(|(start, late)| unit.add(start, (to_nearest && late).into())), ty)
        })
    })
}

fn difference(call: Call) -> Checked {
    let mut call = call.takes(&[Time, Time, Text])?;
    let unit = call.compiled(2, Unit::new)?;
    let forward = if call.is_powercenter() { months_as_powercenter } else { months_between };
    // Unlike a negation, a subtraction from zero never gives -0.
    let months = move |to, from| if to < from { 0.0 - forward(from, to) } else { forward(to, from) };
    call.gives(Type::Double, move |a| {
        let (later, earlier) = (a.moment(0), a.moment(1));
        let between = later.total_nanos() - earlier.total_nanos();
        unit.with(a, |unit| {
            Ok(Datum::Double(match *unit {
                Unit::Year => months(later, earlier) / 12.0,
                Unit::Month => months(later, earlier),
                Unit::Day => ratio(between, DAY),
                Unit::Clock { nanos, .. } => ratio(between, nanos),
            }))
        })
    })
}

/// Exact where the result is whole, although a count of nanoseconds is too long for a double.
fn ratio(nanos: i128, unit: i128) -> f64 {
    (nanos / unit) as f64 + (nanos % unit) as f64 / unit as f64
}

fn month_number(moment: Timestamp) -> i64 {
    Unit::Year.get(moment) * 12 + Unit::Month.get(moment)
}

/// The difference of the months, and that of the days and times as a share of the later month.
fn months_as_powercenter(later: Timestamp, earlier: Timestamp) -> f64 {
    let into_month = |moment| i128::from(Unit::Day.get(moment)) * DAY + moment.total_nanos().rem_euclid(DAY);
    let month = i128::from(later.date().civil().days_in_month()) * DAY;
    let months = i128::from(month_number(later) - month_number(earlier));
    // From January 31 to February 1, the days would outweigh the month.
    ratio((months * month + into_month(later) - into_month(earlier)).max(0), month)
}

/// The whole months, and the rest as a share of the month in which it begins.
fn months_between(later: Timestamp, earlier: Timestamp) -> f64 {
    let most = month_number(later) - month_number(earlier);
    let reached = |months| add_months(earlier, months).filter(|&moment| moment <= later).map(|moment| (months, moment));
    let (months, from) = reached(most).or_else(|| reached(most - 1)).unwrap_or((0, earlier));
    let month = i128::from(from.date().civil().days_in_month()) * DAY;
    let length = add_months(earlier, months + 1).map_or(month, |next| next.total_nanos() - from.total_nanos());
    months as f64 + ratio(later.total_nanos() - from.total_nanos(), length)
}

fn part(call: Call) -> Checked {
    let mut call = call.takes(&[Time, Text])?;
    let unit = call.compiled(1, Unit::new)?;
    call.gives(Type::Int, move |a| unit.with(a, |unit| Ok(Datum::Int(unit.get(a.moment(0))))))
}

fn last_day(call: Call) -> Checked {
    let call = call.takes(&[Time])?;
    let ty = call.ty(0).unwrap_or(Type::Timestamp);
    call.gives(ty, move |a| result(Timestamp::from_civil(a.moment(0).civil().last_of_month()), ty))
}
