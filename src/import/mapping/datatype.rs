//! The types of ports and fields, and the expressions that convert between them as PowerCenter does.

use super::graph::Port;
use crate::expr::{is_number, is_time};
use crate::import::xml::{Node, attribute};
use crate::value::{Decimal, Type};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Datatype {
    pub ty: Type,
    /// The most characters that a string has, if that is known.
    pub width: Option<usize>,
}

/// What a port holds, as an expression of the job that can stand as an operand.
#[derive(Clone)]
pub(super) struct Value {
    pub text: String,
    pub datatype: Datatype,
    /// The string that it is the start of, if it has been cut.
    pub uncut: Option<String>,
}

impl From<Type> for Datatype {
    fn from(ty: Type) -> Self {
        Self { ty, width: None }
    }
}

impl Datatype {
    /// That of a port, or of a field of a source or target of the kind `database`. `None` if lkp has no such type.
    pub fn of(field: Node<'_>, database: &str) -> Option<Self> {
        let [precision, scale] = ["PRECISION", "SCALE"].map(|key| attribute(field, key).trim().parse::<usize>().ok());
        let decimal = || format!("decimal({},{})", precision?, scale.unwrap_or(0)).parse().ok();
        let ty = match attribute(field, "DATATYPE").trim().to_ascii_lowercase().as_str() {
            "string" | "nstring" | "text" | "ntext" | "char" | "nchar" | "varchar" | "nvarchar" | "varchar2"
            | "nvarchar2" | "clob" | "nclob" | "long" | "graphic" | "vargraphic" | "uniqueidentifier" => {
                return Some(Self { ty: Type::String, width: precision.filter(|width| *width > 0) });
            }
            "small integer" | "integer" | "bigint" | "int" | "smallint" | "tinyint" | "byteint" => Type::Int,
            "number" if database == "Oracle" => Type::Double,
            "decimal" | "number" | "number(p,s)" | "numeric" | "money" | "smallmoney" => decimal()?,
            "double" | "real" | "float" | "double precision" => Type::Double,
            // Oracle's dates have a time of day.
            "date" if database != "Oracle" => Type::Date,
            "date/time" | "date" | "datetime" | "datetime2" | "smalldatetime" | "timestamp" => Type::Timestamp,
            "binary" | "varbinary" | "raw" | "blob" | "image" => Type::Binary,
            _ => return None,
        };
        Some(ty.into())
    }
}

/// Whether a field is Oracle's NUMBER with no precision, which the Designer takes for a double.
pub(super) fn is_any_number(field: &Port<'_>) -> bool {
    field.get("DATATYPE") == "number" && field.datatype == Some(Type::Double.into())
}

pub(super) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Value {
    pub fn new(text: String, datatype: impl Into<Datatype>) -> Self {
        Self { text, datatype: datatype.into(), uncut: None }
    }

    pub fn null(ty: Type) -> Self {
        Self::new(format!("CAST(NULL AS {ty})"), Datatype { ty, width: Some(0) })
    }

    pub fn ty(&self) -> Type {
        self.datatype.ty
    }

    /// A string with at most `width` characters.
    pub fn cut(self, width: Option<usize>) -> Self {
        let Some(width) = width.filter(|width| self.datatype.width.is_none_or(|own| own > *width)) else { return self };
        let uncut = self.uncut.unwrap_or(self.text);
        let datatype = Datatype { ty: Type::String, width: Some(width) };
        Self { text: format!("SUBSTR({uncut}, 1, {width})"), datatype, uncut: Some(uncut) }
    }

    /// The expression that gives it a port's type, apart from cutting it. `Ok(None)` if it needs none, and `Err` if
    /// PowerCenter has no such conversion. A number may have more whole digits than its port, as in PowerCenter.
    pub fn conversion(&self, to: Type, date_format: Option<&str>) -> Result<Option<String>, ()> {
        let (text, from) = (&self.text, self.ty());
        let format = date_format.map_or_else(String::new, |format| format!(", {}", literal(format)));
        let counts = is_number(from) || matches!(from, Type::Bool | Type::String);
        Ok(Some(match (from, to) {
            _ if from == to => return Ok(None),
            (Type::Int, Type::Decimal { scale: 0, .. }) | (Type::Decimal { scale: 0, .. }, Type::Int) => {
                return Ok(None);
            }
            (Type::Decimal { scale: own, .. }, Type::Decimal { scale, .. }) if own == scale => return Ok(None),
            // In this dialect, TO_DECIMAL adds no places to a decimal.
            (Type::Decimal { precision, scale: own }, Type::Decimal { scale, .. }) if own < scale => {
                let precision = (precision - own).saturating_add(scale).min(Decimal::MAX_DIGITS);
                format!("CAST({text} AS {})", Type::Decimal { precision, scale })
            }
            (Type::Bool, Type::Decimal { scale: 0, .. }) => format!("TO_INTEGER({text})"),
            (_, Type::Int) if counts => format!("TO_BIGINT({text})"),
            (_, Type::Decimal { scale, .. }) if counts => format!("TO_DECIMAL({text}, {scale})"),
            (_, Type::Double) if counts => format!("TO_FLOAT({text})"),
            (_, Type::String) if counts => format!("TO_CHAR({text})"),
            (_, Type::String) if is_time(from) => format!("TO_CHAR({text}{format})"),
            (Type::String, Type::Timestamp) => format!("TO_DATE({text}{format})"),
            (Type::String, Type::Date) => format!("CAST(TO_DATE({text}{format}) AS date)"),
            _ if is_time(from) && is_time(to) => format!("CAST({text} AS {to})"),
            _ => return Err(()),
        }))
    }
}
