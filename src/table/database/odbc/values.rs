//! A driver's types against lkp's.

use super::driver::fraction_digits;
use super::link::{Kind, ResultColumn};
use super::product::Product;
use crate::error::{Error, Result};
use crate::table::database::field::{Decode, Field, Fit, Typing, utf8};
use crate::table::database::probe::{Comparison, Test, is_uuid};
use crate::value::{Arena, Datum, Equality, Timestamp, Type, text};

/// The types of SQL Server, Oracle and PostgreSQL that `=` does not take.
const WITHOUT_EQUALITY: [&str; 11] =
    ["ntext", "image", "xml", "json", "clob", "nclob", "blob", "long", "long raw", "xmltype", "bfile"];

pub(super) fn field(column: &ResultColumn, product: Product) -> Field {
    let ResultColumn { name, kind, size, scale, type_name } = column;
    let typed = |ty| (ty, Typing::Typed);
    let (stored, typing) = match (kind, type_name.as_str()) {
        (Kind::Other, "datetimeoffset") | (Kind::Timestamp, _) => typed(Type::Timestamp),
        (Kind::Text | Kind::PaddedText | Kind::Uuid, _) | (Kind::Other, "xml") => typed(Type::String),
        (Kind::Other, _) => (Type::String, Typing::Unsupported),
        (Kind::Bit, _) => typed(Type::Bool),
        (Kind::Int, _) => typed(Type::Int),
        // Oracle has no other type for whole numbers.
        (Kind::Decimal, _) if product == Product::Oracle && *scale == 0 && (1..=19).contains(size) => typed(Type::Int),
        (Kind::Decimal, _) => format!("decimal({size},{scale})").parse().map_or((Type::String, Typing::Untyped), typed),
        (Kind::Single | Kind::Double, _) => typed(Type::Double),
        (Kind::Date, _) => typed(Type::Date),
        (Kind::Binary, _) => typed(Type::Binary),
    };
    let decode: Decode = match stored {
        Type::String => |bytes, _, _| utf8(bytes),
        // An unsigned or wider number may still fit the type that the job declares.
        Type::Int => |bytes, _, arena| match text::plain_int(bytes) {
            Some(value) => Ok(Datum::Int(value)),
            None => parse(bytes, Type::Int, arena).or_else(|_| utf8(bytes)),
        },
        Type::Decimal { .. } => decimal,
        Type::Double => double,
        Type::Bool => |bytes, _, arena| parse(bytes, Type::Bool, arena),
        Type::Date => |bytes, wanted, arena| moment(bytes, Type::Date, wanted, arena),
        Type::Timestamp => |bytes, wanted, arena| moment(bytes, Type::Timestamp, wanted, arena),
        Type::Binary if product == Product::Postgres => |bytes, _, arena| parse(bytes, Type::Binary, arena),
        Type::Binary => |bytes, _, _| Ok(Datum::Binary(bytes)),
    };
    let fit: Fit = match product {
        Product::SqlServer => |field, value, arena| fit(Product::SqlServer, field, value, arena),
        Product::Oracle => |field, value, arena| fit(Product::Oracle, field, value, arena),
        Product::MySql => |field, value, arena| fit(Product::MySql, field, value, arena),
        Product::Postgres => |field, value, arena| fit(Product::Postgres, field, value, arena),
        Product::Plain => |field, value, arena| fit(Product::Plain, field, value, arena),
    };
    let equality = match kind {
        Kind::PaddedText => Equality::Padded,
        Kind::Single => Equality::Single,
        Kind::Uuid => Equality::Uuid,
        _ if typing == Typing::Untyped => Equality::Numeral,
        _ if type_name == "jsonb" => Equality::Json,
        _ => Equality::Exact,
    };
    let is_cast = product == Product::Postgres && WITHOUT_EQUALITY.contains(&type_name.as_str());
    Field {
        name: name.clone(),
        native: type_name.clone(),
        stored,
        ty: stored,
        typing,
        padded_width: Some(*size).filter(|size| *kind == Kind::PaddedText && *size > 0 && product != Product::MySql),
        is_read: true,
        decode,
        fit,
        equality,
        key_cast: if is_cast { "::text" } else { "" },
        fraction_digits: u8::try_from(*scale).ok().filter(|_| stored == Type::Timestamp),
    }
}

#[inline]
fn parse<'a>(bytes: &'a [u8], ty: Type, arena: &'a Arena) -> Result<Datum<'a>> {
    utf8(bytes).and_then(|_| text::parse(bytes, ty, arena))
}

fn decimal<'a>(bytes: &'a [u8], ty: Type, arena: &'a Arena) -> Result<Datum<'a>> {
    match ty {
        Type::Decimal { .. } => parse(bytes, ty, arena),
        _ => Ok(Datum::decimal(String::from_utf8_lossy(bytes).parse()?, arena)),
    }
}

fn double<'a>(bytes: &'a [u8], _: Type, _: &'a Arena) -> Result<Datum<'a>> {
    String::from_utf8_lossy(bytes).parse().map(Datum::Double).or_else(|_| utf8(bytes))
}

/// A value that is no date, such as `infinity` or `0000-00-00`, can only be read as text.
fn moment<'a>(bytes: &'a [u8], stored: Type, wanted: Type, arena: &'a Arena) -> Result<Datum<'a>> {
    parse(bytes, stored, arena).or_else(|error| match wanted {
        Type::String => utf8(bytes),
        _ => Err(error.with_hint("replace such values in a `query`, as with NULLIF")),
    })
}

/// Gives the value in the column's own type. The database would round it, cut it or guess at it; lkp refuses all three.
fn fit<'a>(product: Product, field: &Field, value: Datum<'a>, arena: &'a Arena) -> Result<Datum<'a>> {
    let value = match (value, field.stored) {
        (Datum::String(b"infinity" | b"-infinity"), Type::Date | Type::Timestamp) if product == Product::Postgres => {
            value
        }
        // A floating-point column is meant to approximate.
        (Datum::Decimal(_), Type::Double) => {
            text::convert(text::convert(value, Type::String, arena)?, Type::Double, arena)?
        }
        (Datum::Bool(flag), Type::String) if field.typing == Typing::Untyped => {
            text::convert(Datum::Int(flag.into()), Type::String, arena)?
        }
        (_, ty) => text::convert(value, ty, arena)?,
    };
    match value {
        Datum::Timestamp(moment) if is_rounded(product, field, moment) => {
            let unit = match field.fraction_digits {
                _ if field.native == "smalldatetime" => "MI",
                Some(6..) => "US",
                Some(3..) if product != Product::SqlServer || field.native != "datetime" => "MS",
                _ => "SS",
            };
            Err(Error::data(format!("{} would round {value} in a column of type {}", product.name(), field.native))
                .with_hint(format!("cut it in the output's `columns`, with TRUNC(…, '{unit}')")))
        }
        Datum::Double(number) if !number.is_finite() && matches!(product, Product::MySql | Product::SqlServer) => {
            Err(Error::data(format!("{} cannot store {value}", product.name())))
        }
        // A key must be what the column has made of it.
        Datum::Double(number) if field.equality == Equality::Single && (number as f32).is_normal() => {
            Ok(Datum::Double((number as f32).into()))
        }
        Datum::String(bytes) if product == Product::Postgres && bytes.contains(&0) => {
            Err(Error::data("PostgreSQL's text cannot hold a NUL character"))
        }
        // Oracle stores it as NULL, so as a key it must find NULL.
        Datum::String([]) | Datum::Binary([]) if product == Product::Oracle => Ok(Datum::Null),
        _ => Ok(value),
    }
}

fn is_rounded(product: Product, field: &Field, moment: Timestamp) -> bool {
    field.fraction_digits.is_some_and(|kept| fraction_digits(moment) > kept)
        || product == Product::SqlServer
            && match field.native.as_str() {
                // It counts in steps of 1/300 of a second.
                "datetime" => ![0, 3, 7].contains(&(moment.nanos() / 1_000_000 % 10)),
                "smalldatetime" => moment.seconds() % 60 != 0,
                _ => false,
            }
}

/// Whether a column takes any text, and so any spelling of a number or a date.
pub(super) fn is_free_text(field: &Field) -> bool {
    field.stored == Type::String
        && ["char", "text", "string"].iter().any(|word| field.native.contains(word))
        && field.typing == Typing::Typed
}

pub(super) fn comparison<'a>(
    product: Product,
    field: &Field,
    test: Test,
    probe: Datum<'a>,
    arena: &'a Arena,
) -> Comparison<'a> {
    const PLAIN: &str = "{column} {op} {value}";
    let (is_equality, native) = (test == Test::Equal, field.native.as_str());
    let has_equality = product == Product::MySql
        || !WITHOUT_EQUALITY.contains(&native) && (product, native) != (Product::SqlServer, "text");
    let is_numeral = field.equality == Equality::Numeral;
    let (most_digits, _) = product.decimal_limits();
    let is_comparable = match (probe, field.stored) {
        _ if !has_equality => false,
        // No collation orders text as lkp does, but each calls identical strings equal.
        (Datum::String(bytes), Type::String) if is_equality && !bytes.contains(&0) => {
            let template = match product {
                _ if field.equality == Equality::Uuid && !is_uuid(bytes) => return Comparison::Impossible,
                _ if field.equality == Equality::Uuid => PLAIN,
                Product::Postgres if field.equality == Equality::Padded => PLAIN,
                Product::Postgres => "CAST({column} AS text) = {value}",
                _ if !is_free_text(field) => return Comparison::Unsafe,
                // The server would refuse a character that the column's character set lacks.
                Product::MySql if !bytes.is_ascii() => "{column} = CONVERT({value} USING utf8mb4) COLLATE utf8mb4_bin",
                _ => PLAIN,
            };
            return Comparison::Sql(template, probe);
        }
        (Datum::Int(_), _) if is_numeral => return Comparison::Sql(PLAIN, probe),
        (Datum::Decimal(number), _)
            if is_numeral && number.fit(most_digits, number.scale()).is_some() && number.scale() <= most_digits =>
        {
            return Comparison::Sql(PLAIN, probe);
        }
        // Each value of these has one text form, so the probe can be turned back into one.
        (Datum::String(_), Type::Int | Type::Date)
        | (Datum::Binary(_), Type::Binary)
        | (Datum::Bool(_), Type::Bool | Type::Int) => is_equality,
        (Datum::Int(_) | Datum::Decimal(_), Type::Int | Type::Decimal { .. }) => true,
        (Datum::Date(_) | Datum::Timestamp(_), Type::Date | Type::Timestamp) => true,
        (Datum::Double(number), Type::Double) => number.is_finite() && field.equality != Equality::Single,
        _ => false,
    };
    match is_comparable.then(|| field.bindable(probe, arena)) {
        // SQL Server's `datetime` starts in 1753.
        Some(Ok(Datum::Timestamp(moment))) if (product, native) == (Product::SqlServer, "datetime") => {
            match moment.civil().year() {
                1753.. => Comparison::Sql("{column} {op} CAST({value} AS DATETIME)", Datum::Timestamp(moment)),
                _ => Comparison::Unsafe,
            }
        }
        Some(Ok(value)) if !value.is_null() => Comparison::Sql(PLAIN, value),
        // A value that the column cannot hold is in none of its rows. A declared type may read more than lkp would write.
        Some(Err(_)) if is_equality && field.ty == field.stored => Comparison::Impossible,
        _ => Comparison::Unsafe,
    }
}
