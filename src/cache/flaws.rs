//! Finds the rows of a history's source that lkp would misread as open or as closed.

use std::fmt::Write;

use super::build::Builder;
use super::duplicates::LISTED;
use super::history::Versioning;
use super::layout::{Codec, Record};
use crate::error::{Error, Result};
use crate::expr::Comparison;
use crate::value::{Arena, Datum, Type, text};

/// The first day of the year 2999. A table that ends a key's last version so late means that the version is open.
const FAR_FUTURE_DAYS: i32 = 375_835;
const FAR_YEAR: i64 = 2999;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flaw {
    /// The flag has neither of its two values.
    UnknownFlag,
    /// The flag and `to` disagree on whether the version is open.
    Contradiction,
    /// The key's last version ends in the far future, and yet does not count as open.
    FarEnd,
}

impl Flaw {
    /// `is_last` says that the row is the last version of its key.
    pub fn of(
        codec: &Codec,
        history: &Versioning,
        row: Record<'_>,
        is_last: bool,
        arena: &Arena,
    ) -> Result<Option<Self>> {
        let to = history.period.as_ref().map(|period| codec.read_column(row.value, period.to, arena)).transpose()?;
        let is_open = to.map(|to| history.is_open(to));
        if let Some((period, to)) = history.period.as_ref().zip(to).filter(|_| is_last && is_open == Some(false))
            && is_far_future(codec.read_column(row.value, period.from, arena)?, to, arena)
        {
            return Ok(Some(Self::FarEnd));
        }
        let Some(flag) = &history.current else { return Ok(None) };
        let value = codec.read_column(row.value, flag.column, arena)?;
        Ok(match (flag.says_open(value), is_open) {
            (Some(says_open), Some(is_open)) if says_open != is_open => Some(Self::Contradiction),
            (Some(_), _) => None,
            // Some tables leave the flag of a closed version NULL, so that a unique index can include it.
            (None, Some(false)) if value.is_null() => None,
            (None, _) => Some(Self::UnknownFlag),
        })
    }
}

fn is_far_future(from: Datum<'_>, to: Datum<'_>, arena: &Arena) -> bool {
    match to {
        Datum::Date(date) => date.days() >= FAR_FUTURE_DAYS,
        Datum::Timestamp(moment) => moment.date().days() >= FAR_FUTURE_DAYS,
        _ => {
            let whole =
                |value| if let Ok(Datum::Int(it)) = text::convert(value, Type::Int, arena) { Some(it) } else { None };
            // A counter may happen to look like a far date, but its `from` then seldom looks like a near one.
            let counts_days = whole(from).is_none_or(|from| from <= 1 || year_of(from).is_some_and(|it| it < FAR_YEAR));
            counts_days && whole(to).and_then(year_of).is_some_and(|year| year >= FAR_YEAR)
        }
    }
}

/// The year of a number that spells a time as YYYYMMDD or YYYYMMDDHHMISS. All nines count as the year 9999.
fn year_of(number: i64) -> Option<i64> {
    let day = if number >= 10_000_000_000_000 { number / 1_000_000 } else { number };
    let is_day = (1..=12).contains(&(day / 100 % 100)) && (1..=31).contains(&(day % 100)) || day == 99_999_999;
    Some(day / 10_000).filter(|year| is_day && (1..=9999).contains(year))
}

/// The rows that have the first kind of flaw that a build meets.
pub(super) struct FlawedRows {
    flaw: Flaw,
    count: u64,
    listed: String,
    hint: String,
}

impl FlawedRows {
    /// The header of the record is the row's position in the source.
    #[cold]
    pub fn note(found: &mut Option<Self>, builder: &Builder<'_>, flaw: Flaw, record: Record<'_>) -> Result<()> {
        let (Builder { codec, unit, .. }, arena) = (builder, Arena::new());
        let Some(history) = codec.layout().versioning() else { return Ok(()) };
        let rows = found.get_or_insert(Self { flaw, count: 0, listed: String::new(), hint: String::new() });
        rows.count += u64::from(rows.flaw == flaw);
        if rows.flaw != flaw || rows.count > LISTED as u64 {
            return Ok(());
        }
        let row = codec.read_row(record, &arena)?;
        let (to, flag) = (history.period.as_ref().map(|period| period.to), history.current.as_ref());
        let marks = to.into_iter().chain(flag.map(|flag| flag.column));
        let marks = Vec::from_iter(marks.map(|column| codec.describe_term(column, Comparison::Eq, row[column])));
        let _ = write!(
            rows.listed,
            "\n  {}: {unit} {} has {}",
            codec.describe_key(row),
            builder.number(record.header()),
            marks.join(", ")
        );
        rows.hint = match (flaw, to, flag) {
            (Flaw::FarEnd, Some(to), _) => {
                format!("if such a version is open, set open_end = \"{}\" in `history`", row[to])
            }
            (Flaw::UnknownFlag, _, Some(flag)) => format!(
                "lkp expects `{}` in an open version and `{}` in a closed one; if the table uses other values, name \
                 them in `current_values`",
                flag.open.value, flag.closed.value
            ),
            _ => "correct these rows; a version is open if its `to` is NULL or `open_end`".to_owned(),
        };
        Ok(())
    }

    pub fn into_error(self, Builder { codec, source, .. }: &Builder<'_>) -> Error {
        let what = match self.flaw {
            Flaw::UnknownFlag => "whose `current` column says neither open nor closed",
            Flaw::Contradiction => "whose `current` column contradicts `to`",
            Flaw::FarEnd => "whose `to` is in the year 2999 or later and is not `open_end`",
        };
        let (count, name) = (self.count, codec.name());
        let rows = if count == 1 { "row" } else { "rows" };
        Error::data(format!("{source} has {count} {rows} {what}, for the history of lookup `{name}`{}", self.listed))
            .with_hint(self.hint)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_far_future_starts_with_the_year_2999() {
        assert_eq!("2999-01-01".parse::<crate::Date>().unwrap().days(), super::FAR_FUTURE_DAYS);
    }

    #[test]
    fn a_number_is_far_only_if_both_bounds_spell_dates() {
        use super::{Arena, Datum::Int};
        for (from, to, is_far) in [
            (20_240_101, 99_991_231, true),
            (10_101, 29_990_101, true),
            (0, 99_999_999, true),
            (20_240_101_080_000, 47_121_231_235_959, true),
            (20_240_101, 29_981_231, false),
            (12_345_678, 35_120_105, false),
            (35_120_101, 35_120_105, false),
            (1_700_000_000, 1_700_001_231, false),
            (i64::MIN, i64::MAX, false),
        ] {
            assert_eq!(super::is_far_future(Int(from), Int(to), &Arena::new()), is_far, "{from} to {to}");
        }
    }
}
