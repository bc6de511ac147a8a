//! Dates and timestamps as counts since 1970, which compare and encode without a calendar.

use jiff::civil;

const SECONDS_PER_DAY: i64 = 86_400;
const NANOS_PER_SECOND: u32 = 1_000_000_000;
const EPOCH: civil::Date = civil::date(1970, 1, 1);

/// A day from 0001-01-01 to 9999-12-31.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date(i32);

impl Date {
    pub(crate) const MIN: Self = Self(-719_162);
    pub(crate) const MAX: Self = Self(2_932_896);

    /// The day that is `days` after 1970-01-01, if it is in range.
    #[inline]
    pub fn from_days(days: i64) -> Option<Self> {
        i32::try_from(days).ok().map(Self).filter(|date| (Self::MIN..=Self::MAX).contains(date))
    }

    /// Days since 1970-01-01.
    #[inline]
    pub fn days(self) -> i32 {
        self.0
    }

    /// `None` if the calendar has no such day. Every date that is read from text comes through here, so it takes a few
    /// instructions and no call.
    #[inline(always)]
    pub(crate) fn from_calendar(year: u32, month: u32, day: u32) -> Option<Self> {
        /// The days of a common year before each month, and in all.
        const DAYS_BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
        let (1..=9999, 1..=12) = (year, month) else { return None };
        let is_leap = year.is_multiple_of(4) & (!year.is_multiple_of(100) | year.is_multiple_of(400));
        let days_before = |month: u32| DAYS_BEFORE[month as usize - 1] + u32::from(is_leap & (month > 2));
        let (years, in_year) = (year - 1, days_before(month).saturating_add(day));
        let days = (365 * years + years / 4 - years / 100 + years / 400).wrapping_add(in_year).wrapping_sub(1);
        (day > 0 && in_year <= days_before(month + 1)).then(|| Self(Self::MIN.0 + days.cast_signed()))
    }

    #[inline]
    pub(crate) fn from_civil(date: civil::Date) -> Option<Self> {
        Self::from_days(date.duration_since(EPOCH).as_secs() / SECONDS_PER_DAY)
    }

    #[inline]
    pub(crate) fn civil(self) -> civil::Date {
        EPOCH.saturating_add(jiff::SignedDuration::from_secs(i64::from(self.0) * SECONDS_PER_DAY))
    }

    #[inline]
    pub(crate) fn midnight(self) -> Timestamp {
        Timestamp { seconds: i64::from(self.0) * SECONDS_PER_DAY, nanos: 0 }
    }
}

/// A moment of a [`Date`], to the nanosecond, with no time zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    seconds: i64,
    nanos: u32,
}

impl Timestamp {
    /// The nanoseconds since the start of 1970.
    #[inline]
    pub(crate) fn total_nanos(self) -> i128 {
        i128::from(self.seconds()) * 1_000_000_000 + i128::from(self.nanos())
    }

    /// The moment that is `seconds` and `nanos` after 1970-01-01 00:00:00, if it is in range.
    #[inline]
    pub fn new(seconds: i64, nanos: u32) -> Option<Self> {
        let range = Date::MIN.midnight().seconds..Date::MAX.midnight().seconds + SECONDS_PER_DAY;
        (range.contains(&seconds) && nanos < NANOS_PER_SECOND).then_some(Self { seconds, nanos })
    }

    /// Whole seconds since 1970-01-01 00:00:00, rounded down.
    #[inline]
    pub fn seconds(self) -> i64 {
        self.seconds
    }

    /// Nanoseconds past [`Timestamp::seconds`].
    #[inline]
    pub fn nanos(self) -> u32 {
        self.nanos
    }

    /// Its day.
    #[inline]
    pub fn date(self) -> Date {
        Date(self.seconds.div_euclid(SECONDS_PER_DAY) as i32)
    }

    /// The present moment in UTC.
    pub(crate) fn now() -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { seconds: now.as_secs() as i64, nanos: now.subsec_micros() * 1000 }
    }

    pub(crate) fn from_civil(moment: civil::DateTime) -> Option<Self> {
        let time = moment.time().duration_since(civil::Time::midnight());
        Self::new(Date::from_civil(moment.date())?.midnight().seconds + time.as_secs(), time.subsec_nanos() as u32)
    }

    pub(crate) fn civil(self) -> civil::DateTime {
        let time = jiff::SignedDuration::new(self.seconds.rem_euclid(SECONDS_PER_DAY), self.nanos as i32);
        self.date().civil().to_datetime(civil::Time::midnight().wrapping_add(time))
    }
}
