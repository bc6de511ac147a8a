//! How the rows of a history say when each version held, and which version is open.

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::value::{Arena, Date, Datum, Timestamp, Type, Value, text};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub(crate) const NANOS_PER_DAY: i64 = 86_400 * NANOS_PER_SECOND;

/// The columns that lkp fills in a history. It has a period, a flag, or both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Versioning {
    #[serde(flatten)]
    pub period: Option<Period>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current: Option<Flag>,
    /// The column that numbers the versions of each key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<usize>,
}

/// The columns between which a version holds. Its *end* is the first moment at which it no longer does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Period {
    pub from: usize,
    pub to: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open_end: Option<Constant>,
    /// How many nanoseconds `to` is before the end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub close_before: Option<i64>,
}

/// The column that marks the open version, and its two values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Flag {
    pub column: usize,
    pub open: Constant,
    pub closed: Constant,
}

/// A value in a cache's definition, where it is kept as its type and its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "(Type, Option<String>)", try_from = "(Type, Option<String>)")]
pub(crate) struct Constant {
    pub ty: Type,
    pub value: Value,
}

impl Versioning {
    /// All its columns, which a caller may renumber.
    pub fn columns_mut(&mut self) -> impl Iterator<Item = &mut usize> {
        let bounds = self.period.iter_mut().flat_map(|period| [&mut period.from, &mut period.to]);
        bounds.chain(self.current.iter_mut().map(|flag| &mut flag.column)).chain(&mut self.version)
    }

    /// The column whose value [`Versioning::is_open`] needs.
    #[inline]
    pub fn deciding_column(&self) -> usize {
        match (&self.period, &self.current) {
            (Some(period), _) => period.to,
            (None, flag) => flag.as_ref().map_or(0, |flag| flag.column),
        }
    }

    /// What lkp puts in the deciding column of an open version.
    pub fn open_value(&self) -> Datum<'_> {
        match (&self.period, &self.current) {
            (Some(period), _) => period.open_to(),
            (None, flag) => flag.as_ref().map_or(Datum::Null, |flag| flag.value(true)),
        }
    }

    #[inline]
    pub fn is_open(&self, value: Datum<'_>) -> bool {
        match (&self.period, &self.current) {
            (Some(period), _) => period.is_open(value),
            (None, flag) => flag.as_ref().is_some_and(|flag| flag.says_open(value) == Some(true)),
        }
    }
}

impl Period {
    /// The `to` that lkp gives an open version.
    #[inline]
    pub fn open_to(&self) -> Datum<'_> {
        self.open_end.as_ref().map_or(Datum::Null, |open_end| open_end.value.datum())
    }

    #[inline]
    pub fn is_open(&self, to: Datum<'_>) -> bool {
        to.is_null() || to == self.open_to()
    }

    /// The end of a version that has this `to`. It is NULL for an open version.
    pub fn end<'a>(&self, to: Datum<'a>) -> Datum<'a> {
        // There is no moment after the last day of the year 9999, and none is needed.
        if self.is_open(to) { Datum::Null } else { shift(to, self.close_before.unwrap_or(0)).unwrap_or(to) }
    }

    /// The `to` of a version that ends at this moment. `None` if there is no such value, or if it would mean open.
    pub fn to_for<'a>(&self, end: Datum<'a>) -> Option<Datum<'a>> {
        shift(end, -self.close_before.unwrap_or(0)).filter(|&to| !self.is_open(to))
    }
}

fn shift(moment: Datum<'_>, nanos: i64) -> Option<Datum<'_>> {
    match moment {
        Datum::Date(date) => Date::from_days(i64::from(date.days()) + nanos / NANOS_PER_DAY).map(Datum::Date),
        Datum::Timestamp(moment) => {
            let nanos = i64::from(moment.nanos()) + nanos;
            let (seconds, nanos) = (nanos.div_euclid(NANOS_PER_SECOND), nanos.rem_euclid(NANOS_PER_SECOND));
            Timestamp::new(moment.seconds() + seconds, nanos as u32).map(Datum::Timestamp)
        }
        _ => Some(moment),
    }
}

impl Flag {
    pub fn value(&self, is_open: bool) -> Datum<'_> {
        if is_open { self.open.value.datum() } else { self.closed.value.datum() }
    }

    /// `None` for a value that is neither of its two.
    #[inline]
    pub fn says_open(&self, value: Datum<'_>) -> Option<bool> {
        [true, false].into_iter().find(|&is_open| unpadded(value) == unpadded(self.value(is_open)))
    }
}

/// A `char(n)` column gives its text back with spaces at the end.
#[inline]
fn unpadded(value: Datum<'_>) -> Datum<'_> {
    if let Datum::String(text) = value { Datum::String(text.trim_ascii_end()) } else { value }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.value.datum() == other.value.datum()
    }
}

impl Eq for Constant {}

impl From<Constant> for (Type, Option<String>) {
    fn from(Constant { ty, value }: Constant) -> Self {
        (ty, (!value.datum().is_null()).then(|| value.to_string()))
    }
}

impl TryFrom<(Type, Option<String>)> for Constant {
    type Error = Error;

    fn try_from((ty, written): (Type, Option<String>)) -> Result<Self, Error> {
        let parse = |written: String| text::parse(written.as_bytes(), ty, &Arena::new()).map(Datum::to_value);
        Ok(Self { ty, value: written.map_or(Ok(Value::Null), parse)? })
    }
}
