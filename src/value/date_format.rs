//! Informatica's date formats, such as `DD-MON-YYYY HH24:MI`, for reading and for writing.

use jiff::civil;

use super::{Date, Timestamp};
use crate::error::{Error, Result, excerpt};

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Item {
    Literal(u8),
    Year,
    /// The last digits of a year. They are read as the earliest such year from `first` on.
    ShortYear {
        digits: usize,
        first: u32,
    },
    Quarter,
    Month,
    MonthName {
        short: bool,
    },
    Day,
    DayOfYear,
    /// Weeks count from the first day of the year or the month, whatever its weekday.
    WeekOfYear,
    WeekOfMonth,
    DayOfWeek,
    Weekday {
        short: bool,
    },
    Julian,
    Hour12,
    Hour24,
    Meridian,
    Minute,
    Second,
    SecondOfDay,
    Fraction {
        digits: usize,
    },
}

/// A name comes before the names that it begins with.
const NAMES: [(&str, Item); 30] = [
    ("YYYY", Item::Year),
    ("YYY", Item::ShortYear { digits: 3, first: 2000 }),
    ("YY", Item::ShortYear { digits: 2, first: 2000 }),
    ("Y", Item::ShortYear { digits: 1, first: 2020 }),
    ("RR", Item::ShortYear { digits: 2, first: 1950 }),
    ("Q", Item::Quarter),
    ("MM", Item::Month),
    ("MONTH", Item::MonthName { short: false }),
    ("MON", Item::MonthName { short: true }),
    ("DDD", Item::DayOfYear),
    ("DD", Item::Day),
    ("DAY", Item::Weekday { short: false }),
    ("DY", Item::Weekday { short: true }),
    ("D", Item::DayOfWeek),
    ("WW", Item::WeekOfYear),
    ("W", Item::WeekOfMonth),
    ("J", Item::Julian),
    ("HH24", Item::Hour24),
    ("HH12", Item::Hour12),
    ("HH", Item::Hour12),
    ("AM", Item::Meridian),
    ("PM", Item::Meridian),
    ("A.M.", Item::Meridian),
    ("P.M.", Item::Meridian),
    ("MI", Item::Minute),
    ("SSSSS", Item::SecondOfDay),
    ("SS", Item::Second),
    ("MS", Item::Fraction { digits: 3 }),
    ("US", Item::Fraction { digits: 6 }),
    ("NS", Item::Fraction { digits: 9 }),
];

impl Item {
    fn can_be_read(self) -> bool {
        !matches!(self, Self::Quarter | Self::WeekOfYear | Self::WeekOfMonth | Self::DayOfWeek)
    }

    fn is_clock(self) -> bool {
        matches!(self, Self::Hour12 | Self::Hour24 | Self::Meridian | Self::Minute | Self::Second | Self::SecondOfDay)
    }
}

/// A checked date format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DateFormat(Vec<Item>);

/// What a text has said so far.
#[derive(Default)]
struct Fields {
    year: Option<u32>,
    /// The year that its last digits are read as, and after how many years those digits recur.
    short_year: Option<(u32, u32)>,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    julian: Option<u32>,
    hour: Option<u32>,
    afternoon: Option<bool>,
    minute: Option<u32>,
    second: Option<u32>,
    second_of_day: Option<u32>,
    nanos: Option<u32>,
}

impl DateFormat {
    /// A format for reading and for writing.
    pub fn new(format: &str) -> Result<Self> {
        let checked = Self::for_writing(format)?;
        let Some((name, _)) = NAMES.iter().find(|(_, item)| !item.can_be_read() && checked.0.contains(item)) else {
            return Ok(checked);
        };
        let message = format!("date format `{}` has {name}, which only TO_CHAR takes", excerpt(format.as_bytes()));
        Err(Error::job(message).with_hint("the day of the month is DD, which also reads a single digit"))
    }

    /// A format that may also have parts from which no date can be told, such as the quarter.
    pub fn for_writing(format: &str) -> Result<Self> {
        let wrong = |what: String| Error::job(format!("date format `{}` {what}", excerpt(format.as_bytes())));
        let mut items = Vec::new();
        let mut rest = format.as_bytes();
        while let Some(&first) = rest.first() {
            if let Some((_, item)) = NAMES.iter().find(|(name, _)| take_word(&mut rest, name)) {
                items.push(*item);
            } else if first == b'"' {
                let len = memchr::memchr(b'"', &rest[1..]).ok_or_else(|| wrong("has an unclosed quote".into()))?;
                items.extend(rest[1..=len].iter().map(|&byte| Item::Literal(byte)));
                rest = &rest[len + 2..];
            } else if first.is_ascii_alphabetic() && !matches!(first, b'T' | b'Z') {
                let names = NAMES.map(|(name, _)| name).join(" ");
                return Err(wrong(format!("has an unknown part at `{}`", excerpt(rest)))
                    .with_hint(format!("the parts are {names}; put other letters in double quotes")));
            } else {
                items.push(Item::Literal(first));
                rest = &rest[1..];
            }
        }
        if items.iter().all(|item| matches!(item, Item::Literal(_))) {
            return Err(wrong("has no part of a date".into()).with_hint("write one such as DD/MM/YYYY HH24:MI:SS"));
        }
        if has_month_for_minutes(&items) {
            return Err(wrong("has MM, the month, where the minutes belong; they are MI".into())
                .with_hint("write a time of day as HH24:MI:SS; letter case makes no difference in a format"));
        }
        Ok(Self(items))
    }

    /// The moment that `text` spells. It may leave out the whole time of day, or the fraction, at its end.
    pub fn parse(&self, text: &[u8]) -> Option<Timestamp> {
        self.parse_with(text, false)
    }

    /// With `any_separator`, each punctuation mark or space of the format stands for any other.
    pub fn parse_with(&self, text: &[u8], any_separator: bool) -> Option<Timestamp> {
        let separates = |byte: u8| any_separator && (byte.is_ascii_punctuation() || byte == b' ');
        let mut rest = text.trim_ascii();
        let mut fields = Fields::default();
        for (at, &item) in self.0.iter().enumerate() {
            if rest.is_empty() && self.may_end_before(at) {
                break;
            }
            let item = match (item, rest.first()) {
                (Item::Literal(wanted), Some(&found)) if separates(wanted) && separates(found) => Item::Literal(found),
                _ => item,
            };
            fields.read(item, &mut rest)?;
        }
        if rest.is_empty() { fields.moment() } else { None }
    }

    fn may_end_before(&self, at: usize) -> bool {
        let (done, left) = self.0.split_at(at);
        let no_time_yet = !done.iter().any(|item| item.is_clock());
        let is_optional =
            |item: &Item| matches!(item, Item::Literal(_) | Item::Fraction { .. }) || (no_time_yet && item.is_clock());
        done.iter().any(|item| !matches!(item, Item::Literal(_))) && left.iter().all(is_optional)
    }

    pub fn write(&self, moment: Timestamp, out: &mut Vec<u8>) {
        let civil = moment.civil();
        let name = |name: &'static str, short: bool| &name.as_bytes()[..if short { 3 } else { name.len() }];
        for &item in &self.0 {
            match item {
                Item::Literal(byte) => out.push(byte),
                Item::Year => write_number(civil.year(), 4, out),
                Item::ShortYear { digits, .. } => write_number(civil.year() % 10_i16.pow(digits as u32), digits, out),
                Item::Quarter => write_number((civil.month() + 2) / 3, 1, out),
                Item::Month => write_number(civil.month(), 2, out),
                Item::MonthName { short } => out.extend_from_slice(name(MONTHS[civil.month() as usize - 1], short)),
                Item::Day => write_number(civil.day(), 2, out),
                Item::DayOfYear => write_number(civil.day_of_year(), 3, out),
                Item::WeekOfYear => write_number((civil.day_of_year() + 6) / 7, 2, out),
                Item::WeekOfMonth => write_number((civil.day() + 6) / 7, 1, out),
                Item::DayOfWeek => write_number(civil.weekday().to_sunday_one_offset(), 1, out),
                Item::Weekday { short } => {
                    out.extend_from_slice(name(WEEKDAYS[civil.weekday().to_sunday_zero_offset() as usize], short));
                }
                Item::Julian => write_number(i64::from(moment.date().days()) + JULIAN_DAY_OF_1970, 7, out),
                Item::Hour12 => write_number((civil.hour() + 11) % 12 + 1, 2, out),
                Item::Hour24 => write_number(civil.hour(), 2, out),
                Item::Meridian => out.extend_from_slice(if civil.hour() < 12 { b"AM" } else { b"PM" }),
                Item::Minute => write_number(civil.minute(), 2, out),
                Item::Second => write_number(civil.second(), 2, out),
                Item::SecondOfDay => write_number(moment.seconds() - moment.date().midnight().seconds(), 5, out),
                Item::Fraction { digits } => write_number(moment.nanos() / 10_u32.pow(9 - digits as u32), digits, out),
            }
        }
    }
}

/// Whether an `MM` stands where Java, .NET and Excel write `mm` for the minutes: behind the hour or before the seconds.
fn has_month_for_minutes(items: &[Item]) -> bool {
    let is_part = |item: &&Item| !matches!(item, Item::Literal(_));
    let months = items.iter().filter(|item| matches!(item, Item::Month | Item::MonthName { .. })).count();
    let lacks_minutes = !items.contains(&Item::Minute);
    (0..items.len()).filter(|&at| items[at] == Item::Month).any(|at| {
        let (before, after) = (&items[..at], &items[at + 1..]);
        let follows_hour = matches!(before.iter().rfind(is_part), Some(Item::Hour12 | Item::Hour24));
        let follows_colon = before.last() == Some(&Item::Literal(b':'));
        // In `HH24 MM/DD/YYYY` the month does follow the hour.
        let begins_date = months == 1 && matches!(after.iter().find(is_part), Some(Item::Day | Item::Year));
        let precedes_seconds = after.iter().find(is_part) == Some(&Item::Second);
        (follows_hour && (follows_colon || (lacks_minutes && !begins_date))) || (precedes_seconds && lacks_minutes)
    })
}

/// Records a part. If a format has a part twice, the text must give it the same value both times.
fn set<T: Copy + PartialEq>(part: &mut Option<T>, value: T) -> Option<()> {
    (*part.get_or_insert(value) == value).then_some(())
}

impl Fields {
    fn read(&mut self, item: Item, rest: &mut &[u8]) -> Option<()> {
        let mut number = |most, below| take_number(rest, most).map(|(value, _)| value).filter(|&value| value < below);
        match item {
            Item::Month => set(&mut self.month, number(2, 13)?)?,
            Item::Day => set(&mut self.day, number(2, 32)?)?,
            Item::DayOfYear => set(&mut self.day_of_year, number(3, 367)?)?,
            Item::Julian => set(&mut self.julian, number(7, u32::MAX)?)?,
            Item::Hour12 => set(&mut self.hour, number(2, 13)?)?,
            Item::Hour24 => set(&mut self.hour, number(2, 24)?)?,
            Item::Minute => set(&mut self.minute, number(2, 60)?)?,
            Item::Second => set(&mut self.second, number(2, 60)?)?,
            Item::SecondOfDay => set(&mut self.second_of_day, number(5, 86_400)?)?,
            // `1/2/24` is not in the year 24.
            Item::Year => set(&mut self.year, take_number(rest, 4).filter(|&(_, len)| len == 4)?.0)?,
            Item::ShortYear { digits, first } => {
                let (year, _) = take_number(rest, digits).filter(|&(_, len)| len == digits)?;
                let period = 10_u32.pow(digits as u32);
                set(&mut self.short_year, (first + (year + period - first % period) % period, period))?;
            }
            Item::Quarter | Item::WeekOfYear | Item::WeekOfMonth | Item::DayOfWeek => return None,
            Item::Fraction { digits } => {
                let (value, len) = take_number(rest, digits)?;
                set(&mut self.nanos, value * 10_u32.pow(9 - len as u32))?;
            }
            Item::MonthName { .. } => set(&mut self.month, take_name(rest, &MONTHS)? as u32 + 1)?,
            Item::Weekday { .. } => _ = take_name(rest, &WEEKDAYS)?,
            Item::Meridian => {
                let spelling = ["AM", "A.M.", "PM", "P.M."].iter().position(|word| take_word(rest, word))?;
                set(&mut self.afternoon, spelling > 1)?;
            }
            // Days and hours are often padded with a space.
            Item::Literal(b' ') => *rest = rest.strip_prefix(b" ")?.trim_ascii_start(),
            Item::Literal(byte) => *rest = rest.strip_prefix(&[byte])?,
        }
        Some(())
    }

    fn moment(&self) -> Option<Timestamp> {
        Timestamp::new(self.date()?.midnight().seconds() + i64::from(self.time()?), self.nanos.unwrap_or(0))
    }

    /// `None` if the calendar has no such day, or if the parts name different days.
    fn date(&self) -> Option<Date> {
        let year = self.year.or(self.short_year.map(|(year, _)| year)).unwrap_or(1970) as i16;
        let date = match (self.julian, self.day_of_year) {
            (Some(julian), _) => Date::from_days(i64::from(julian) - JULIAN_DAY_OF_1970)?.civil(),
            (_, Some(day)) => civil::Date::new(year, 1, 1).ok()?.with().day_of_year(day as i16).build().ok()?,
            _ => civil::Date::new(year, self.month.unwrap_or(1) as i8, self.day.unwrap_or(1) as i8).ok()?,
        };
        let agrees = self.year.is_none_or(|year| year == date.year() as u32)
            && self.short_year.is_none_or(|(year, period)| year % period == date.year() as u32 % period)
            && self.month.is_none_or(|month| month == date.month() as u32)
            && self.day.is_none_or(|day| day == date.day() as u32)
            && self.day_of_year.is_none_or(|day| day == date.day_of_year() as u32);
        Date::from_civil(date).filter(|_| agrees)
    }

    /// The seconds since midnight. `None` if the parts name different times.
    fn time(&self) -> Option<u32> {
        let written = self.hour.unwrap_or(0);
        let hour = match self.afternoon {
            None => written,
            Some(true) => written % 12 + 12,
            Some(false) if written > 12 => return None,
            Some(false) => written % 12,
        };
        let Some(total) = self.second_of_day else {
            return Some(hour * 3600 + self.minute.unwrap_or(0) * 60 + self.second.unwrap_or(0));
        };
        let agrees = (self.hour.is_none() || hour == total / 3600)
            && self.afternoon.is_none_or(|afternoon| afternoon == (total >= 12 * 3600))
            && self.minute.is_none_or(|minute| minute == total / 60 % 60)
            && self.second.is_none_or(|second| second == total % 60);
        agrees.then_some(total)
    }
}

pub(super) fn take_word(rest: &mut &[u8], word: &str) -> bool {
    let found = rest.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
    if found {
        *rest = &rest[word.len()..];
    }
    found
}

/// Which of `names` comes next, whole or as its first three letters.
pub(super) fn take_name(rest: &mut &[u8], names: &[&str]) -> Option<usize> {
    names.iter().position(|name| take_word(rest, name) || take_word(rest, &name[..3]))
}

/// From one to `most` digits: their value and their count.
pub(super) fn take_number(rest: &mut &[u8], most: usize) -> Option<(u32, usize)> {
    let len = rest.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
    let value = rest.split_off(..len)?.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
    (len > 0).then_some((value, len))
}

fn write_number(value: impl itoa::Integer, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(format: &str, moment: Timestamp) -> String {
        let mut out = Vec::new();
        DateFormat::new(format).unwrap().write(moment, &mut out);
        String::from_utf8(out).unwrap()
    }

    fn read(format: &str, text: &str) -> Option<String> {
        let moment = DateFormat::new(format).unwrap().parse(text.as_bytes())?;
        Some(written("YYYY-MM-DD HH24:MI:SS.MS", moment))
    }

    #[test]
    fn what_is_written_reads_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        let formats =
            ["YYYYMMDDHH24MISSNS", "Day, Month DD YYYY HH:MI:SS.NS AM", "J SSSSS NS", "DDD/YYYY\"at\"SSSSS.NS"];
        for format in formats {
            for _ in 0..500 {
                let moment = Timestamp::new(rng.i64(-62_135_596_800..253_402_300_800), rng.u32(..1_000_000_000));
                let text = written(format, moment.unwrap());
                assert_eq!(DateFormat::new(format).unwrap().parse(text.as_bytes()), moment, "{text}");
            }
        }
    }

    #[test]
    fn loose_spellings_with_one_reading_are_read() {
        assert_eq!(read("DD/MM/YYYY HH24:MI", "1/2/2024").unwrap(), "2024-02-01 00:00:00.000");
        assert_eq!(read("MON DD RR HH:MIAM", "MARCH  1 50 12:05am").unwrap(), "1950-03-01 00:05:00.000");
        assert_eq!(read("YY-MM-DDTHH24:MI:SS.US", "99-01-02T03:04:05.6").unwrap(), "2099-01-02 03:04:05.600");
    }

    #[test]
    fn the_month_is_refused_where_the_minutes_belong() {
        for format in [
            "dd/MM/yyyy HH:mm",
            "yyyyMMddHHmmss",
            "DD-MON-YYYY HH24.MM",
            "HH24:MM",
            "HH24MM",
            "mm:ss",
            "hh:mm AM DD/MM/YYYY",
            "YYYY-MI-DD HH24:MM",
            "YYYY-MM-DD HH24\"h\"MM",
        ] {
            assert!(DateFormat::new(format).unwrap_err().message().contains("MI"), "{format}");
        }
        for format in ["HH24:MI MM/DD/YYYY", "HH24 MM/DD/YYYY", "YYYY:MM:DD HH24:MI", "YYYY/MM/YYYY-MM-DD HH24"] {
            assert!(DateFormat::new(format).is_ok(), "{format}");
        }
        assert_eq!(read("YYYY MM (MON)", "2024 05 (May)").unwrap(), "2024-05-01 00:00:00.000");
        assert_eq!(read("YYYY MM (MON)", "2024 01 (May)"), None);
    }

    #[test]
    fn parts_that_say_the_same_thing_must_agree() {
        for (format, text, expected) in [
            ("HH24:MI:SS.SS", "10:20:30.45", None),
            ("HH24:MI+HH24:MI", "10:20+05:30", None),
            ("HH24:MI:SS.SSSSS", "10:20:30.12345", None),
            ("HH24:MI:SS SSSSS", "10:20:30 37230", Some("1970-01-01 10:20:30.000")),
            ("YYYY/YYYY-MM-DD", "2023/2024-03-05", None),
            ("YYYY-MM-DD (YY)", "1999-03-05 (99)", Some("1999-03-05 00:00:00.000")),
            ("YYYY-MM-DD (YY)", "1999-03-05 (98)", None),
            ("YYYY-MM-DD DDD", "2024-03-05 065", Some("2024-03-05 00:00:00.000")),
            ("YYYY-MM-DD DDD", "2024-03-05 001", None),
            ("YYYY J", "1999 2451544", Some("1999-12-31 00:00:00.000")),
            ("YYYY J", "2000 2451544", None),
        ] {
            assert_eq!(read(format, text).as_deref(), expected, "{text} as {format}");
        }
    }

    #[test]
    fn impossible_and_cut_dates_are_refused() {
        for text in ["", "30/02/2024", "1/2/24", "1/2", "1/2/2024 10", "1/2/2024 24:00", "1-2-2024", "1/2/0000"] {
            assert_eq!(read("DD/MM/YYYY HH24:MI", text), None, "{text}");
        }
        for format in ["", "%Y-%m-%d", "YYYY\"x", "--", "D/MM/YYYY", "YYYY-WW"] {
            assert!(DateFormat::new(format).is_err(), "{format}");
        }
    }
}
