//! SQLite's SQL.

use super::{Sqlite, unqualified, values};
use crate::table::database::dialect::{Dialect, table_elements};
use crate::table::database::field::Field;
use crate::table::database::probe::{Comparison, Test};
use crate::value::{Arena, Column, Datum, Type};

impl Dialect for Sqlite {
    fn quote_table(&self, table: &str) -> String {
        self.quote(unqualified(table))
    }

    fn placeholder(&self, number: usize, _: Datum<'_>) -> String {
        format!("?{number}")
    }

    fn create_table(&self, table: &str, columns: &[Column], key: &[usize]) -> String {
        let elements = table_elements(self, columns, key, values::type_name);
        format!("CREATE TABLE IF NOT EXISTS {} {elements}", self.quote_table(table))
    }

    fn selected(&self, field: &Field, column: &str) -> String {
        if field.is_read { column } else { "NULL" }.to_owned()
    }

    fn comparison<'a>(&self, field: &Field, test: Test, probe: Datum<'a>, _: &'a Arena) -> Comparison<'a> {
        values::comparison(field, test, probe, self.is_utf8)
    }

    fn since<'a>(&self, field: &Field, least: Datum<'a>, arena: &'a Arena) -> Comparison<'a> {
        values::since(least)
            .filter(|_| self.is_utf8)
            .unwrap_or_else(|| self.comparison(field, Test::AtLeast, least, arena))
    }

    fn is_null(&self, column: &str) -> String {
        // For a NOT NULL column, SQLite turns `IS NULL` into a constant, and then scans the table for the whole OR.
        format!("{column} IS nullif(0, 0)")
    }

    fn unusual_spelling(&self, field: &Field, ty: Type) -> Option<&'static str> {
        values::unusual_spelling(field, ty)
    }

    fn blank_text(&self, field: &Field) -> Option<&'static str> {
        // All white space sorts below `!`, and an index can serve this range.
        (field.ty != Type::String).then_some("BETWEEN '' AND '!'")
    }

    fn numbered_column(&self) -> &'static str {
        "an INTEGER PRIMARY KEY"
    }
}
