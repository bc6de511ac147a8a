//! Values as PostgreSQL reads and writes them, with or without ODBC.

use super::field::push_cell;
use crate::value::{Datum, text};

/// Types a placeholder. A string takes its type from where it stands, as a quoted literal does.
pub(super) fn cast(value: Datum<'_>) -> &'static str {
    match value {
        Datum::Null | Datum::String(_) => "",
        Datum::Int(value) if i32::try_from(value).is_ok() => "::int4",
        Datum::Int(_) => "::int8",
        Datum::Bool(_) => "::bool",
        Datum::Double(_) => "::float8",
        Datum::Decimal(_) => "::numeric",
        Datum::Date(_) => "::date",
        Datum::Timestamp(_) => "::timestamp",
        Datum::Binary(_) => "::bytea",
    }
}

/// Appends a value that is not NULL as the server reads it.
pub(super) fn write_text(value: Datum<'_>, out: &mut Vec<u8>) {
    if matches!(value, Datum::Binary(_)) {
        out.extend_from_slice(b"\\x");
    }
    text::write(value, out);
}

/// Appends an element of an array literal, and a comma.
pub(super) fn push_element(value: Datum<'_>, out: &mut Vec<u8>) {
    if value.is_null() {
        return out.extend_from_slice(b"NULL,");
    }
    out.push(b'"');
    let start = out.len();
    write_text(value, out);
    let needs_escape = |byte: &u8| matches!(byte, b'"' | b'\\');
    if out[start..].iter().fold(false, |any, byte| any | needs_escape(byte)) {
        for byte in out.split_off(start) {
            out.extend(needs_escape(&byte).then_some(b'\\').into_iter().chain([byte]));
        }
    }
    out.extend_from_slice(b"\",");
}

/// Splits the text of a row, such as `(1,,"a ""b""")`. Nothing is NULL, and within quotes `"` and `\` are doubled.
pub(super) fn split_record(record: &[u8], scratch: &mut Vec<u8>, cells: &mut Vec<u8>) -> Option<()> {
    let mut rest = record.strip_prefix(b"(")?.strip_suffix(b")")?;
    loop {
        if let Some(quoted) = rest.strip_prefix(b"\"") {
            rest = quoted;
            scratch.clear();
            loop {
                let (plain, marked) = rest.split_at(memchr::memchr2(b'"', b'\\', rest)?);
                scratch.extend_from_slice(plain);
                match marked {
                    [b'"', escaped @ b'"', after @ ..] | [b'\\', escaped, after @ ..] => {
                        scratch.push(*escaped);
                        rest = after;
                    }
                    _ => break rest = marked.strip_prefix(b"\"")?,
                }
            }
            push_cell(&[scratch], cells);
        } else {
            let value;
            (value, rest) = rest.split_at(rest.iter().position(|&byte| byte == b',').unwrap_or(rest.len()));
            push_cell((!value.is_empty()).then_some(value).as_slice(), cells);
        }
        if rest.is_empty() {
            return Some(());
        }
        rest = rest.strip_prefix(b",")?;
    }
}
