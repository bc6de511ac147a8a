//! SQLite's loose types against lkp's strict ones. A column's declared type is a wish: any cell can hold anything.

use rusqlite::types::ValueRef;

use crate::error::{Error, Result};
use crate::table::database::field::{Field, Typing, garbled, push_cell, utf8};
use crate::table::database::probe::{Comparison, Test};
use crate::value::{Arena, Date, Datum, Equality, Numeral, Type, text};

/// The first byte of a cell. None is a digit.
const INTEGER: u8 = b'i';
const REAL: u8 = b'r';
const TEXT: u8 = b't';
const BLOB: u8 = b'b';

/// How many digits always survive in a REAL.
const REAL_DIGITS: u8 = 15;

/// What SQLite converts a column's values to where it can, by its rules on the declared type.
#[derive(Clone, Copy, PartialEq)]
enum Affinity {
    Integer,
    Text,
    None,
    Real,
    Numeric,
}

fn affinity(declared: &str) -> Affinity {
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    match declared {
        _ if has(&["INT"]) => Affinity::Integer,
        _ if has(&["CHAR", "CLOB", "TEXT"]) => Affinity::Text,
        _ if has(&["BLOB"]) || declared.is_empty() => Affinity::None,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Affinity::Real,
        _ => Affinity::Numeric,
    }
}

pub(super) fn field(name: &str, declared: &str) -> Field {
    let native = declared.to_ascii_uppercase();
    let (word, arguments) = native.split_at(native.find('(').unwrap_or(native.len()));
    let ty = match (word.trim(), affinity(&native)) {
        ("BOOL" | "BOOLEAN", _) => Some(Type::Bool),
        ("DATE", _) => Some(Type::Date),
        ("DATETIME" | "TIMESTAMP", _) => Some(Type::Timestamp),
        ("DECIMAL" | "NUMERIC" | "DECIMAL_TEXT", _) => format!("decimal{arguments}").parse().ok(),
        ("", _) | (_, Affinity::Numeric) => None,
        (_, Affinity::Integer) => Some(Type::Int),
        (_, Affinity::Text) => Some(Type::String),
        (_, Affinity::Real) => Some(Type::Double),
        (_, Affinity::None) => Some(Type::Binary),
    };
    let (stored, typing) = ty.map_or((Type::String, Typing::Untyped), |ty| (ty, Typing::Typed));
    Field {
        name: name.to_owned(),
        native,
        stored,
        ty: stored,
        typing,
        padded_width: None,
        is_read: true,
        decode,
        fit,
        equality: Equality::Exact,
        key_cast: "",
        fraction_digits: None,
    }
}

pub(super) fn type_name(ty: Type) -> String {
    match ty {
        Type::String => "TEXT".into(),
        // As a primary key, an INTEGER would turn a NULL into a new number.
        Type::Int => "BIGINT".into(),
        Type::Decimal { precision, scale } if precision <= REAL_DIGITS => format!("DECIMAL({precision},{scale})"),
        // The word TEXT keeps SQLite from rounding it to a REAL.
        Type::Decimal { precision, scale } => format!("DECIMAL_TEXT({precision},{scale})"),
        Type::Double => "REAL".into(),
        Type::Bool => "BOOLEAN".into(),
        Type::Date => "DATE".into(),
        Type::Timestamp => "TIMESTAMP".into(),
        Type::Binary => "BLOB".into(),
    }
}

pub(super) fn push(value: ValueRef<'_>, row: &mut Vec<u8>) {
    match value {
        ValueRef::Null => push_cell(&[], row),
        ValueRef::Integer(value) => push_cell(&[&[INTEGER], &value.to_le_bytes()], row),
        ValueRef::Real(value) => push_cell(&[&[REAL], &value.to_le_bytes()], row),
        ValueRef::Text(bytes) => push_cell(&[&[TEXT], bytes], row),
        ValueRef::Blob(bytes) => push_cell(&[&[BLOB], bytes], row),
    }
}

fn decode<'a>(cell: &'a [u8], ty: Type, _: &'a Arena) -> Result<Datum<'a>> {
    let (&kind, body) = cell.split_first().ok_or_else(garbled)?;
    let number = || body.try_into().map_err(|_| garbled());
    match kind {
        INTEGER => Ok(match (i64::from_le_bytes(number()?), ty) {
            (flag @ (0 | 1), Type::Bool) => Datum::Bool(flag == 1),
            (value, _) => Datum::Int(value),
        }),
        REAL => Ok(Datum::Double(f64::from_le_bytes(number()?))),
        TEXT => utf8(body),
        _ if ty == Type::Binary => Ok(Datum::Binary(body)),
        _ => {
            Err(Error::data(format!("a BLOB is not of type {ty}")).with_hint("declare the column `binary` in `types`"))
        }
    }
}

/// A decimal as the INTEGER or REAL that reads back as the same number, if there is one.
fn as_number<'a>(decimal: Datum<'_>) -> Option<Datum<'a>> {
    let written = decimal.to_string();
    let shortest = if written.contains('.') { written.trim_end_matches('0').trim_end_matches('.') } else { &written };
    let real = || shortest.parse().ok().filter(|real: &f64| real.abs() < 1e15 && real.to_string() == shortest);
    shortest.parse().ok().map(Datum::Int).or_else(|| real().map(Datum::Double))
}

/// Gives the value as the column will store it, so that the column's affinity has nothing left to convert.
fn fit<'a>(field: &Field, value: Datum<'a>, arena: &'a Arena) -> Result<Datum<'a>> {
    let value = match field.stored {
        Type::Decimal { .. } => text::convert(value, field.stored, arena)?,
        _ => value,
    };
    let as_text = || text::convert(value, Type::String, arena);
    let rounded = || {
        let shown = crate::error::excerpt(value.to_string().as_bytes());
        Error::data(format!("SQLite would round {shown} in a column of type {}", field.native))
            .with_hint("declare the column as TEXT or as DECIMAL_TEXT(p,s), or round the value in the job")
    };
    match (value, affinity(&field.native)) {
        (Datum::Binary(_), _) | (Datum::String(_), Affinity::Text | Affinity::None) => Ok(value),
        (Datum::Date(_) | Datum::Timestamp(_), _) | (_, Affinity::Text) => as_text(),
        (Datum::Bool(flag), _) => Ok(Datum::Int(flag.into())),
        (Datum::Double(real), _) if real.is_nan() => Err(Error::data("SQLite would store NaN as NULL")),
        (Datum::Decimal(_), Affinity::None) => as_number(value).map_or_else(as_text, Ok),
        (Datum::Int(int), Affinity::Real) if int as f64 as i128 != i128::from(int) => Err(rounded()),
        (Datum::Decimal(_), Affinity::Real) => as_real(&value.to_string()).ok_or_else(rounded),
        (Datum::Decimal(_), _) => as_number(value).ok_or_else(rounded),
        (Datum::String(bytes), affinity) => {
            // SQLite skips the same white space as C, which has the vertical tab too.
            let is_space = |c: char| c.is_ascii_whitespace() || c == '\x0B';
            let numeral = std::str::from_utf8(bytes).unwrap_or_default().trim_matches(is_space);
            match affinity {
                _ if Numeral::parse(numeral).is_none() => Ok(value),
                Affinity::Real => as_real(numeral).ok_or_else(rounded),
                _ => as_exact_number(numeral).ok_or_else(rounded),
            }
        }
        _ => Ok(value),
    }
}

/// From here on, not every whole number is a REAL.
const SPARSE: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// A number for a floating-point column. Such a column is meant to approximate a fraction, but it must not change the
/// digits before the point.
fn as_real<'a>(numeral: &str) -> Option<Datum<'a>> {
    let real: f64 = numeral.parse().ok()?;
    let is_written_as = |text: String| Numeral::parse(&text) == Numeral::parse(numeral);
    (real.abs() < SPARSE || is_written_as(format!("{real:e}")) || is_written_as(format!("{real:.0}")))
        .then_some(Datum::Double(real))
}

/// The INTEGER or REAL that reads back as the same number from a column of numeric affinity, if there is one.
fn as_exact_number<'a>(numeral: &str) -> Option<Datum<'a>> {
    let whole = numeral.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
    if let Ok(int) = whole.map_or(numeral, |(whole, _)| whole).parse() {
        return Some(Datum::Int(int));
    }
    let real: f64 = numeral.parse().ok()?;
    // Such a column turns a whole REAL into an INTEGER, which then shows all its digits.
    let is_integer = real.fract() == 0.0 && real.abs() < i64::MAX as f64;
    let read_back = if is_integer { format!("{real:.0}") } else { format!("{real:e}") };
    (Numeral::parse(&read_back) == Numeral::parse(numeral)).then_some(Datum::Double(real))
}

/// SQLite orders numbers before text and text before blobs, so an index can serve the conditions that are comparisons.
pub(super) fn unusual_spelling(field: &Field, ty: Type) -> Option<&'static str> {
    match (ty, affinity(&field.native)) {
        (Type::String, Affinity::None) => Some("< ''"),
        // In a STRICT table, this type has no affinity.
        (Type::String, _) if field.native == "ANY" => Some("< ''"),
        // The column has converted its cells just as it converts a key that is compared with them.
        (Type::String, _) | (Type::Int, Affinity::Integer) => None,
        (Type::Date, _) => Some("NOT GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]'"),
        (Type::Timestamp, _) => {
            Some("NOT GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9] [0-9][0-9]:[0-9][0-9]:[0-9][0-9]'")
        }
        (Type::Binary, _) => Some("< x''"),
        _ => Some(">= ''"),
    }
}

pub(super) fn bound<'a>(value: Datum<'a>, scratch: &'a mut Vec<u8>) -> ValueRef<'a> {
    match value {
        Datum::Null => ValueRef::Null,
        Datum::Bool(value) => ValueRef::Integer(value.into()),
        Datum::Int(value) => ValueRef::Integer(value),
        Datum::Double(value) => ValueRef::Real(value),
        Datum::String(bytes) => ValueRef::Text(bytes),
        Datum::Binary(bytes) => ValueRef::Blob(bytes),
        Datum::Decimal(_) if let Some(number) = as_number(value) => bound(number, scratch),
        Datum::Decimal(_) | Datum::Date(_) | Datum::Timestamp(_) => {
            scratch.clear();
            text::write(value, scratch);
            ValueRef::Text(scratch)
        }
    }
}

/// SQLite orders numbers before text and text before blobs, so `>= ''` and `< x''` pick out the cells that lkp has to
/// parse, and an index can still serve both sides of the OR.
pub(super) fn comparison<'a>(field: &Field, test: Test, probe: Datum<'a>, is_utf8: bool) -> Comparison<'a> {
    const PLAIN: &str = "{column} {op} {value}";
    const NUMBER: &str = "{column} {op} {value} OR {column} >= ''";
    let affinity = affinity(&field.native);
    let is_text = affinity == Affinity::Text;
    let template = match probe {
        // Any collation calls identical strings equal.
        Datum::String(_) if is_text && test == Test::Equal => PLAIN,
        Datum::String(_) if is_text && is_utf8 => "{column} {op} {value} COLLATE BINARY",
        Datum::String(bytes) if test == Test::Equal => match std::str::from_utf8(bytes).unwrap_or_default() {
            digits
                if digits.parse::<i32>().is_ok() || affinity == Affinity::Integer && digits.parse::<i64>().is_ok() =>
            {
                "{column} = {value} OR {column} = CAST({value} AS INTEGER)"
            }
            number if number.parse::<f64>().is_ok() => "{column} = {value} OR {column} < ''",
            _ => PLAIN,
        },
        // Only ISO text sorts as the moments that it names.
        Datum::Date(_) => "{column} {op} {value} OR {column} NOT GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]'",
        Datum::Timestamp(_) => {
            "{column} {op} {value} OR {column} NOT GLOB \
             '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9] [0-9][0-9]:[0-9][0-9]:[0-9][0-9]'"
        }
        Datum::Binary(_) => "{column} {op} {value} OR {column} < x''",
        _ if is_text => return Comparison::Unsafe,
        // Blank text reads as NULL, and so must pass a range test.
        Datum::Int(_) if affinity == Affinity::Integer && test == Test::AtMost => NUMBER,
        // Such a column has turned all text that SQLite reads as an integer into one.
        Datum::Int(_) if affinity == Affinity::Integer => PLAIN,
        Datum::Int(value) if value.unsigned_abs() < 1 << 53 => NUMBER,
        Datum::Bool(_) => NUMBER,
        Datum::Double(value) if !value.is_nan() => NUMBER,
        Datum::Decimal(_) if let Some(number) = as_number(probe) => {
            return match number {
                Datum::Int(value) if value.unsigned_abs() >= 1 << 53 => Comparison::Unsafe,
                _ => Comparison::Sql(NUMBER, number),
            };
        }
        _ => return Comparison::Unsafe,
    };
    Comparison::Sql(template, probe)
}

/// For a time in this century, ranges of text that an index can serve and that hold every spelling of it or a later one.
///
/// Below `2000-` are numbers, and texts that start with a day up to the 20th. Later days and the names of months are
/// above the value. The third range has the year followed by a space or a comma. Its lower bound must not look like a
/// number, or a column with numeric affinity would make it one, and every earlier time would lie above it.
pub(super) fn since<'a>(least: Datum<'_>) -> Option<Comparison<'a>> {
    let day = match least {
        Datum::Date(day) => day,
        Datum::Timestamp(moment) => moment.date(),
        _ => return None,
    };
    // An offset from UTC can put a later moment on the day before.
    let day_before = Date::from_civil(day.civil().yesterday().ok().filter(|day| (2000..2100).contains(&day.year()))?)?;
    let template = "{column} >= {value} OR {column} < '2000-' \
                    OR {column} BETWEEN substr({value}, 1, 4) || ' ' || char(1) AND substr({value}, 1, 4) || '-'";
    Some(Comparison::Sql(template, Datum::Date(day_before)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranges_since_a_day_leave_out_earlier_years_whatever_the_affinity() {
        let database = rusqlite::Connection::open_in_memory().unwrap();
        let least = Datum::Date(Date::from_civil(jiff::civil::date(2023, 12, 31)).unwrap());
        let Some(Comparison::Sql(template, day)) = since(least) else { panic!("there are no ranges") };
        let condition = template.replace("{column}", "at").replace("{value}", &format!("'{day}'"));
        for ty in ["TEXT", "TIMESTAMP"] {
            let rows = "('2021-05-01 08:00:00'), ('2023 Dec 31'), ('2024-01-01')";
            database.execute_batch(&format!("CREATE TABLE t{ty} (at {ty}); INSERT INTO t{ty} VALUES {rows}")).unwrap();
            let query = format!("SELECT group_concat(at) FROM t{ty} WHERE {condition}");
            assert_eq!(
                database.query_row(&query, [], |row| row.get::<_, String>(0)).unwrap(),
                "2023 Dec 31,2024-01-01"
            );
        }
    }
}
