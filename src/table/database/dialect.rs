//! The SQL that lkp writes, as far as it differs between databases. A provided method gives standard SQL.

use std::borrow::Cow;

use super::connection::list;
use super::field::Field;
use super::probe::{Comparison, Test};
use super::source::Select;
use super::url::Syntax;
use crate::value::{Arena, Column, Datum, Type};

/// All names of tables and columns are passed unquoted, unless a method says otherwise.
pub(super) trait Dialect {
    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// How the database spells the name of a column that lkp has created.
    fn created_name(&self, name: &str) -> String {
        name.to_owned()
    }

    /// How its SQL quotes and comments, if the URL cannot tell that.
    fn syntax(&self) -> Option<Syntax> {
        None
    }

    /// Quotes a name that may include a schema.
    fn quote_table(&self, table: &str) -> String;

    /// Stands for the bound value `number`, counted from 1, typed as a literal of `value` would be.
    fn placeholder(&self, number: usize, value: Datum<'_>) -> String;

    /// A placeholder that takes its type from where it stands.
    fn variable(&self, number: usize) -> String {
        self.placeholder(number, Datum::Null)
    }

    /// A placeholder for a value that the column `field` must equal.
    fn key_variable(&self, _field: &Field, number: usize) -> String {
        self.variable(number)
    }

    /// What stands for `text` in a key column of lkp's own tables, where long text may not fit.
    fn key_text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        text.into()
    }

    /// `key` has the indexes of the primary key's columns, if there is one.
    fn create_table(&self, table: &str, columns: &[Column], key: &[usize]) -> String;

    /// Whether creating a table commits the transaction that is open.
    fn creating_commits(&self) -> bool {
        false
    }

    /// Makes a source, whose columns are `fields`, a part of another query.
    fn nest(&self, source: &Select, fields: &[Field]) -> Nested {
        Nested::with_numbered_columns(source, fields.len())
    }

    /// Whether the rows of `source` come in the order that it asks for when it is nested.
    fn keeps_order(&self, _source: &Select) -> bool {
        true
    }

    /// Whether a batch of probes is joined to its source as a VALUES list. Otherwise it becomes a WHERE clause.
    fn joins_probes(&self) -> bool {
        true
    }

    /// Selects the quoted `column` in the form that `field` decodes, or NULL if it is not read.
    fn selected(&self, field: &Field, column: &str) -> String;

    /// A condition that every row passing `test` against `probe`, which is not NULL, is sure to meet.
    fn comparison<'a>(&self, field: &Field, test: Test, probe: Datum<'a>, arena: &'a Arena) -> Comparison<'a>;

    /// Like [`Dialect::comparison`] for [`Test::AtLeast`], where few rows are expected and an index should find them.
    fn since<'a>(&self, field: &Field, least: Datum<'a>, arena: &'a Arena) -> Comparison<'a> {
        self.comparison(field, Test::AtLeast, least, arena)
    }

    /// The condition that the quoted `column` is NULL, in a form that an index can serve after an OR.
    fn is_null(&self, column: &str) -> String {
        format!("{column} IS NULL")
    }

    /// If cells that differ to the database can read as one value of type `ty`, gives SQL to follow the column's name.
    /// That condition holds at least for every cell which is not spelled as lkp would write its value.
    fn unusual_spelling(&self, field: &Field, ty: Type) -> Option<&'static str>;

    /// If blank text in the column reads as NULL, gives SQL to follow its name that holds at least for such cells.
    fn blank_text(&self, field: &Field) -> Option<&'static str> {
        self.unusual_spelling(field, field.ty)
    }

    /// What a column must be for the database to number it, in words for the user.
    fn numbered_column(&self) -> &'static str;
}

/// A source as a part of another query.
pub(super) struct Nested {
    /// What must come before the other query's SELECT.
    pub with: String,
    /// What follows its FROM.
    pub from: String,
    /// How it names each column of the source.
    pub columns: Vec<String>,
}

impl Nested {
    pub fn with_numbered_columns(source: &Select, width: usize) -> Self {
        let columns = (0..width).map(|at| format!("c{at}")).collect();
        Self { with: format!("{} ", source.with_clause(width)), from: "lkp_source".to_owned(), columns }
    }

    pub fn select(&self, selected: &str, condition: &str) -> String {
        format!("{}SELECT {selected} FROM {} WHERE {condition}", self.with, self.from)
    }
}

/// The schemas, if there are any, and the table. Double quotes let a part hold a dot. Each part comes with whether
/// it was in quotes.
pub(super) fn name_parts(name: &str, most: usize) -> Vec<(String, bool)> {
    let mut in_quotes = false;
    let parts = name.splitn(most, |c| {
        in_quotes ^= c == '"';
        c == '.' && !in_quotes
    });
    let unquoted = |part: &str| match part.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => (inner.replace("\"\"", "\""), true),
        None => (part.to_owned(), false),
    };
    parts.map(unquoted).collect()
}

/// The parenthesized part of a CREATE TABLE statement.
pub(super) fn table_elements(
    dialect: &dyn Dialect,
    columns: &[Column],
    key: &[usize],
    type_name: fn(Type) -> String,
) -> String {
    let definitions = columns.iter().map(|column| format!("{} {}", dialect.quote(&column.name), type_name(column.ty)));
    let key_columns = list(key.iter().map(|&at| dialect.quote(&columns[at].name)));
    format!("({})", list(definitions.chain((!key.is_empty()).then(|| format!("PRIMARY KEY ({key_columns})")))))
}

/// What follows the word INTO in an INSERT of one row of bound values.
pub(super) fn insert_target(dialect: &dyn Dialect, table: &str, columns: &[&str]) -> String {
    let names = list(columns.iter().map(|name| dialect.quote(name)));
    let values = list((1..=columns.len()).map(|number| dialect.variable(number)));
    format!("{} ({names}) VALUES ({values})", dialect.quote_table(table))
}
