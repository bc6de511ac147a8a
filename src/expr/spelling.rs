//! The text that a value becomes in `||`, in `TO_CHAR` and wherever else a string is wanted.

use std::io::Write;
use std::sync::LazyLock;

use super::numeral::with_text;
use super::tree::{Expr, Step, Unary};
use super::{Dialect, strings};
use crate::error::Result;
use crate::value::date_format::DateFormat;
use crate::value::{Datum, Type, text};

pub(crate) const DEFAULT_DATE_FORMAT: &str = "MM/DD/YYYY HH24:MI:SS.US";
/// How many digits PowerCenter writes of a double.
const DOUBLE_DIGITS: usize = 15;

impl Expr {
    /// Its text form.
    pub(super) fn spelled(self, dialect: Dialect) -> Self {
        match (self.ty, dialect) {
            (None | Some(Type::String), _) => return self.coerced(Type::String),
            (Some(Type::Bool | Type::Double | Type::Date | Type::Timestamp), Dialect::PowerCenter) => {
                self.mapped(Type::String, |a| strings::build(a.arena, |out| write_as_powercenter(a.get(0), out)))
            }
            _ => self.then(Step::Unary(Unary::Cast(Type::String)), Some(Type::String), false),
        }
        .folded()
    }
}

fn write_as_powercenter(value: Datum<'_>, out: &mut Vec<u8>) -> Result<()> {
    static DATES: LazyLock<Result<DateFormat>> = LazyLock::new(|| DateFormat::new(DEFAULT_DATE_FORMAT));
    match value {
        Datum::Bool(value) => out.push(b'0' + u8::from(value)),
        Datum::Double(value) if value.is_finite() => write_rounded(value, out),
        Datum::Date(date) => return write_as_powercenter(Datum::Timestamp(date.midnight()), out),
        Datum::Timestamp(moment) => DATES.as_ref().map_err(Clone::clone)?.write(moment, out),
        _ => text::write(value, out),
    }
    Ok(())
}

/// Writes at most 15 digits, and an exponent of three digits if the number is very large or very small.
fn write_rounded(value: f64, out: &mut Vec<u8>) {
    with_text(format_args!("{:.*e}", DOUBLE_DIGITS - 1, value + 0.0), |scientific| {
        let (digits, exponent) = scientific.split_once('e')?;
        let written = match exponent.parse::<i32>().ok()? {
            // The nearest double to a number of 15 digits prints as those digits.
            -16..15 => write!(out, "{}", scientific.parse::<f64>().ok()?),
            exponent => write!(out, "{}e{exponent:+04}", digits.trim_end_matches('0').trim_end_matches('.')),
        };
        written.ok()
    });
}
