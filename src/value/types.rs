//! Column types and their names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Decimal;
use crate::error::{Error, suggest};

/// The type of a column. It parses from, and prints as, its name in a job file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Type {
    /// Unicode text.
    String,
    /// A signed integer of 64 bits.
    Int,
    /// An exact number.
    Decimal {
        /// How many digits it has in all, from 1 to 76.
        precision: u8,
        /// How many of them follow the point.
        scale: u8,
    },
    /// A floating-point number of 64 bits.
    Double,
    /// True or false.
    Bool,
    /// A day in the years 1 to 9999.
    Date,
    /// A moment in the years 1 to 9999, to the nanosecond, with no time zone.
    Timestamp,
    /// Bytes, written as hexadecimal digits in text.
    Binary,
}

pub(crate) const TYPE_NAMES: [(&str, Type); 7] = [
    ("string", Type::String),
    ("int", Type::Int),
    ("double", Type::Double),
    ("bool", Type::Bool),
    ("date", Type::Date),
    ("timestamp", Type::Timestamp),
    ("binary", Type::Binary),
];

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            _ => f.write_str(TYPE_NAMES.iter().find(|(_, ty)| ty == self).map_or("", |(name, _)| name)),
        }
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.to_ascii_lowercase().replace(' ', "");
        if let Some(arguments) = name.strip_prefix("decimal") {
            return decimal(arguments).ok_or_else(|| {
                Error::job(format!("`{text}` is not a decimal type"))
                    .with_hint("write decimal(p,s) with a precision p from 1 to 76 and a scale s from 0 to p")
            });
        }
        TYPE_NAMES.iter().find(|(known, _)| *known == name).map(|(_, ty)| *ty).ok_or_else(|| {
            let known = TYPE_NAMES.iter().map(|(known, _)| *known).chain(["decimal(p,s)"]);
            Error::job(format!("unknown type `{text}`")).with_hint(suggest(text, known))
        })
    }
}

fn decimal(arguments: &str) -> Option<Type> {
    let inner = arguments.strip_prefix('(')?.strip_suffix(')')?;
    let (precision, scale) = inner.split_once(',').unwrap_or((inner, "0"));
    let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
    ((1..=Decimal::MAX_DIGITS).contains(&precision) && scale <= precision).then_some(Type::Decimal { precision, scale })
}

impl TryFrom<String> for Type {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Type> for String {
    fn from(ty: Type) -> Self {
        ty.to_string()
    }
}

/// A name and a type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// The name as its table spells it. Names compare without regard to letter case.
    pub name: String,
    /// The type of its values.
    pub ty: Type,
}

impl Column {
    /// A column of that name and type.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }
}

/// Whether two names of columns, lookups or parameters are the same name.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// A form of a name that is equal for all that are the [same name](same_name).
pub(crate) fn folded_name(name: &str) -> String {
    name.chars().flat_map(char::to_lowercase).collect()
}

pub(crate) fn find_column(columns: &[Column], name: &str) -> Option<usize> {
    columns.iter().position(|column| same_name(&column.name, name))
}
