//! Finds out, before the first row and without writing, what the database would refuse.

use super::catalog::{MYSQL_TABLE, ask, generated_columns, schema_and_name};
use super::product::Product;
use super::write::with_identity_values;
use super::{Odbc, postgres};
use crate::error::{Error, ErrorKind, Result};
use crate::table::database::connection::{Connection, list, text};
use crate::table::database::dialect::Dialect;
use crate::table::database::output::Mode;
use crate::table::database::source::Select;
use crate::table::database::target::{Target, TargetColumn};
use crate::value::{Column, Datum, Type};

pub(super) fn table(odbc: &mut Odbc, table: &str, mode: Mode) -> Result<()> {
    const NEEDED: &str = "lkp needs transactions to apply each row exactly once";
    if !odbc.server.has_transactions {
        return Err(Error::job("the database has no transactions").with_hint(NEEDED));
    }
    if !odbc.has_table(table)? {
        return match may_create(odbc, table)? {
            true => Ok(()),
            false => Err(Error::job("it does not exist, and this user may not create it")
                .with_hint("have it created, or get the privilege to create tables")),
        };
    }
    if odbc.server.product == Product::MySql {
        let sql = format!(
            "SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine) \
             WHERE {MYSQL_TABLE} AND transactions <> 'YES'"
        );
        if let Some([engine]) = ask(odbc, &sql, table)?.pop() {
            return Err(Error::job(format!("its engine, {engine}, has no transactions"))
                .with_hint(format!("{NEEDED}; change it with ALTER TABLE … ENGINE=InnoDB")));
        }
    }
    let quoted = odbc.quote_table(table);
    let statement = match mode {
        Mode::Delete => Some(format!("DELETE FROM {quoted} WHERE 1 = 0")),
        // An identity column, which may take no value, is mostly the first.
        Mode::Insert => {
            let (generated, fields) = (generated_columns(odbc, table)?, odbc.describe(&Select::of_table(table, odbc))?);
            let column = fields.iter().rfind(|field| !generated.contains_key(&field.name));
            column.map(|field| insert_nothing(odbc, &quoted, &odbc.quote(&field.name)))
        }
        _ => None,
    };
    // This asks only for the privilege. MySQL also complains of each column without a default that is left out.
    rehearse(odbc, statement.as_slice())
        .or_else(|error| if error.kind() == ErrorKind::Data { Ok(()) } else { Err(error) })
}

fn may_create(odbc: &mut Odbc, table: &str) -> Result<bool> {
    let (schema, _) = schema_and_name(odbc, table);
    let schema = if schema.is_empty() { Datum::Null } else { text(&schema) };
    match odbc.server.product {
        Product::SqlServer => odbc.holds(
            "SELECT 1 WHERE HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'CREATE TABLE') = 1 \
             AND HAS_PERMS_BY_NAME(QUOTENAME(COALESCE(?, SCHEMA_NAME())), 'SCHEMA', 'ALTER') = 1",
            &[schema],
        ),
        Product::Oracle => {
            odbc.holds("SELECT 1 FROM session_privs WHERE privilege IN ('CREATE TABLE', 'CREATE ANY TABLE')", &[])
        }
        Product::Postgres => odbc.holds(
            "SELECT 1 WHERE has_schema_privilege(COALESCE(CAST(? AS text), current_schema()), 'CREATE')",
            &[schema],
        ),
        // The server checks privileges when it prepares a statement.
        Product::MySql => match odbc.link.describe(&odbc.create_table(table, &[Column::new("n", Type::Int)], &[]), &[])
        {
            Err(error) if error.kind() == ErrorKind::Job => Ok(false),
            prepared => prepared.map(|_| true),
        },
        Product::Plain => Ok(true),
    }
}

/// Returns warnings.
pub(super) fn target(odbc: &mut Odbc, target: &Target) -> Result<Vec<String>> {
    let table = &target.table;
    let assignments = target.terms(TargetColumn::is_updated, |_, it| format!("{0} = {0}", it.quoted));
    let statements = [
        target.mode.inserts().then(|| insert_nothing(odbc, table, &target.inserted_columns())),
        (target.mode.updates() && !assignments.is_empty())
            .then(|| format!("UPDATE {table} SET {} WHERE 1 = 0", list(assignments))),
        (target.mode == Mode::Delete).then(|| format!("DELETE FROM {table} WHERE 1 = 0")),
    ];
    with_identity_values(odbc, target, |odbc| rehearse(odbc, &Vec::from_iter(statements.into_iter().flatten())))?;
    match odbc.server.product {
        Product::Postgres => postgres::sequence_warnings(odbc, target),
        _ => Ok(Vec::new()),
    }
}

fn insert_nothing(odbc: &Odbc, table: &str, columns: &str) -> String {
    let overriding = if odbc.server.product == Product::Postgres { " OVERRIDING SYSTEM VALUE" } else { "" };
    format!("INSERT INTO {table} ({columns}){overriding} SELECT {columns} FROM {table} WHERE 1 = 0")
}

/// Runs statements that touch no row. They are rolled back, because a trigger may fire all the same.
fn rehearse(odbc: &mut Odbc, statements: &[String]) -> Result<()> {
    odbc.begin()?;
    let outcome = statements.iter().try_for_each(|sql| odbc.execute(sql, &[]).map(drop));
    outcome.and(odbc.roll_back())
}

pub(super) fn new_columns(product: Product, columns: &[Column]) -> Result<()> {
    let (most_columns, longest_name) = product.limits();
    if columns.len() > most_columns {
        return Err(Error::job(format!("a table in {} can have at most {most_columns} columns", product.name())));
    }
    let counts_bytes = matches!(product, Product::Oracle | Product::Postgres);
    let (length, unit): (fn(&str) -> usize, _) =
        if counts_bytes { (str::len, "bytes") } else { (|name| name.chars().count(), "characters") };
    match columns.iter().find(|column| length(&column.name) > longest_name) {
        Some(Column { name, .. }) => {
            Err(Error::job(format!("the column name `{name}` is longer than {longest_name} {unit}"))
                .with_hint("rename it in the output's `columns`, with AS"))
        }
        None => Ok(()),
    }
}
