//! The databases that have a dialect of their own, and the plain facts about each.

use crate::error::{Error, Result, suggest};
use crate::table::database::url::Syntax;
use crate::value::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Product {
    SqlServer,
    Oracle,
    /// MySQL or MariaDB.
    MySql,
    Postgres,
    /// Any other, which gets standard SQL.
    Plain,
}

/// How many characters a text column gets if it is part of a primary key that lkp creates.
pub(super) const KEY_CHARACTERS: usize = 255;

impl Product {
    /// From the product name that the driver reports.
    pub fn reported_as(name: &str) -> Self {
        let name = name.to_lowercase();
        let known = [
            ("sql server", Self::SqlServer),
            ("mysql", Self::MySql),
            ("mariadb", Self::MySql),
            ("oracle", Self::Oracle),
            ("postgresql", Self::Postgres),
        ];
        known.into_iter().find(|(word, _)| name.contains(word)).map_or(Self::Plain, |(_, product)| product)
    }

    /// From the value of `LKP_DIALECT`.
    pub fn chosen_as(name: &str) -> Result<Self> {
        let known = [
            ("sqlserver", Self::SqlServer),
            ("oracle", Self::Oracle),
            ("mysql", Self::MySql),
            ("postgresql", Self::Postgres),
            ("plain", Self::Plain),
        ];
        let found = known.into_iter().find(|(word, _)| name.eq_ignore_ascii_case(word)).map(|(_, product)| product);
        found.ok_or_else(|| Error::job("unknown `LKP_DIALECT`").with_hint(suggest(name, known.map(|(word, _)| word))))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::SqlServer => "SQL Server",
            Self::Oracle => "Oracle",
            Self::MySql => "MySQL or MariaDB",
            Self::Postgres => "PostgreSQL",
            Self::Plain => "the database",
        }
    }

    pub fn syntax(self) -> Syntax {
        let none = Syntax::default();
        match self {
            Self::SqlServer => Syntax { has_brackets: true, comments_nest: true, ..none },
            Self::MySql => Syntax { has_backticks: true, has_backslashes: true, has_hash_comments: true, ..none },
            Self::Postgres => Syntax::postgres(),
            Self::Oracle | Self::Plain => none,
        }
    }

    /// What a connection is told first, so that no value is cut, rounded or spelled by the user's locale.
    pub fn session_settings(self) -> &'static [&'static str] {
        match self {
            // Without the first, text that is too long is cut. Without the last, some drivers read only its start.
            Self::SqlServer => &["SET ANSI_WARNINGS ON", "SET XACT_ABORT OFF", "SET TEXTSIZE 2147483647"],
            Self::Oracle => &[
                "ALTER SESSION SET NLS_NUMERIC_CHARACTERS = '.,'",
                "ALTER SESSION SET TIME_ZONE = '+00:00'",
                // Otherwise a character that the database's character set lacks is replaced.
                "ALTER SESSION SET NLS_NCHAR_CONV_EXCP = 'TRUE'",
            ],
            Self::MySql => &[
                "SET SESSION sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO')",
                "SET SESSION time_zone = '+00:00'",
                "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
            ],
            Self::Postgres => &[
                "SELECT set_config('TimeZone', 'UTC', false), set_config('DateStyle', 'ISO', false), \
                 set_config('extra_float_digits', '3', false), set_config('bytea_output', 'hex', false), \
                 set_config('default_transaction_isolation', 'read committed', false)",
                "SET client_encoding TO 'UTF8'",
                "SET standard_conforming_strings TO on",
                // A crash of the server could otherwise undo a commit that lkp has relied on.
                "SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'",
            ],
            Self::Plain => &[],
        }
    }

    /// The statements that set a savepoint, go back to it and release it. Not every plain database has savepoints.
    pub fn savepoint(self) -> Option<(&'static str, &'static str, Option<&'static str>)> {
        let (set, go_back) = ("SAVEPOINT lkp_rows", "ROLLBACK TO SAVEPOINT lkp_rows");
        match self {
            Self::SqlServer => Some(("SAVE TRANSACTION lkp_rows", "ROLLBACK TRANSACTION lkp_rows", None)),
            Self::Oracle | Self::MySql => Some((set, go_back, None)),
            Self::Postgres => Some((set, go_back, Some("RELEASE SAVEPOINT lkp_rows"))),
            Self::Plain => None,
        }
    }

    /// Whether an error says that a unique constraint stands in the way of a row.
    pub fn is_duplicate(self, state: &str, number: i32) -> bool {
        match self {
            Self::SqlServer => [2601, 2627].contains(&number),
            Self::Oracle => number == 1,
            Self::MySql => number == 1062,
            Self::Postgres => state == "23505",
            Self::Plain => ["23505", "23000"].contains(&state),
        }
    }

    /// The most columns of a table, and the most bytes or characters of a name.
    pub fn limits(self) -> (usize, usize) {
        match self {
            Self::SqlServer => (1024, 128),
            Self::Oracle => (1000, 128),
            Self::MySql => (1017, 64),
            Self::Postgres => (1600, 63),
            Self::Plain => (usize::MAX, usize::MAX),
        }
    }

    /// The most digits of a decimal, and the most of them after the point.
    pub fn decimal_limits(self) -> (u8, u8) {
        match self {
            Self::MySql => (65, 30),
            Self::Postgres => (76, 76),
            _ => (38, 38),
        }
    }

    /// The type of a column that lkp creates. A value that a narrower decimal cannot hold fails its run.
    pub fn type_name(self, ty: Type, is_key: bool) -> String {
        let name = match (ty, self) {
            (Type::String, Self::Postgres) => "TEXT",
            (Type::String, Self::SqlServer) if is_key => {
                return format!("NVARCHAR({KEY_CHARACTERS}) COLLATE Latin1_General_100_BIN2");
            }
            (Type::String, Self::SqlServer) => "NVARCHAR(MAX)",
            (Type::String, Self::Oracle) if is_key => return format!("VARCHAR2({KEY_CHARACTERS} CHAR)"),
            (Type::String, Self::Oracle) => "VARCHAR2(4000 CHAR)",
            (Type::String, _) if is_key => return format!("VARCHAR({KEY_CHARACTERS})"),
            (Type::String, Self::MySql) => "LONGTEXT",
            (Type::String, Self::Plain) => "VARCHAR(4000)",
            (Type::Int, Self::Oracle) => "NUMBER(19)",
            (Type::Int, _) => "BIGINT",
            (Type::Decimal { precision, scale }, _) => {
                let (word, (most, most_scale)) =
                    (if self == Self::Oracle { "NUMBER" } else { "DECIMAL" }, self.decimal_limits());
                return format!("{word}({},{})", precision.min(most), scale.min(most_scale));
            }
            (Type::Double, Self::Oracle) => "BINARY_DOUBLE",
            (Type::Double, _) => "DOUBLE PRECISION",
            (Type::Bool, Self::SqlServer) => "BIT",
            (Type::Bool, Self::Oracle) => "NUMBER(1)",
            (Type::Bool, _) => "BOOLEAN",
            (Type::Date, _) => "DATE",
            (Type::Timestamp, Self::SqlServer) => "DATETIME2(7)",
            (Type::Timestamp, Self::Oracle) => "TIMESTAMP(9)",
            (Type::Timestamp, Self::MySql) => "DATETIME(6)",
            (Type::Timestamp, _) => "TIMESTAMP",
            (Type::Binary, Self::Postgres) => "BYTEA",
            (Type::Binary, Self::Oracle) if is_key => "RAW(255)",
            (Type::Binary, _) if is_key => "VARBINARY(255)",
            (Type::Binary, Self::SqlServer) => "VARBINARY(MAX)",
            (Type::Binary, Self::MySql) => "LONGBLOB",
            (Type::Binary, _) => "BLOB",
        };
        name.to_owned()
    }
}
