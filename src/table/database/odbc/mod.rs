//! Any database that has an ODBC driver.
//!
//! [`link::Link`] runs SQL through the driver. Everything else here writes that SQL, in the dialect of the
//! [`Product`] that has answered.

mod catalog;
mod check;
mod connect;
mod dialect;
mod driver;
mod find;
mod link;
mod locks;
mod packed;
mod postgres;
mod product;
mod scan;
#[cfg(test)]
mod tests;
mod values;
mod write;

use std::collections::HashMap;

pub(super) use self::connect::connect;
use self::link::{Failure, Link};
use self::product::Product;
use super::connection::{Connection, EachFramedRow, list};
use super::dialect::Dialect;
use super::field::{Cells, Field};
use super::output::Mode;
use super::source::{Outline, Select};
use super::target::{Generated, Target};
use crate::error::{Error, Result};
use crate::table::Reader;
use crate::value::{Column, Datum};

/// What the driver says about its database.
struct Server {
    product: Product,
    /// MariaDB and MySQL have different names for the collation that compares bytes.
    is_mariadb: bool,
    /// What a plain database puts around a name.
    quote: char,
    /// Whether a name without quotes stands for its upper case.
    has_upper_case_names: bool,
    has_transactions: bool,
}

pub(super) struct Odbc {
    link: Box<dyn Link>,
    server: Server,
    /// The locks that belong to the connection, and so must be released when the transaction ends.
    locks: Vec<String>,
}

impl Odbc {
    fn new(link: Box<dyn Link>, server: Server) -> Result<Self> {
        let mut odbc = Self { link, server, locks: Vec::new() };
        for sql in odbc.server.product.session_settings() {
            odbc.execute(sql, &[])?;
        }
        Ok(odbc)
    }

    /// Like [`Connection::execute`], for a caller that must tell failures apart.
    fn run(&mut self, sql: &str, values: &[Datum<'_>]) -> Result<u64, Failure> {
        self.link.execute(sql, &[values], &Vec::from_iter(0..values.len()))
    }

    /// The rows of a small answer, with empty text for NULL.
    fn texts<const N: usize>(&mut self, sql: &str, values: &[Datum<'_>]) -> Result<Vec<[String; N]>> {
        let mut rows = Vec::new();
        self.link.query(sql, values, &[], &mut |row| first_texts(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// Whether a query answers with the number 1.
    fn holds(&mut self, sql: &str, values: &[Datum<'_>]) -> Result<bool> {
        Ok(self.texts(sql, values)?.iter().any(|[answer]| answer == "1"))
    }

    /// `ending` follows the INSERT.
    fn insert_row(
        &mut self,
        table: &str,
        columns: &[&str],
        values: &[Datum<'_>],
        ending: &str,
    ) -> Result<u64, Failure> {
        // A NULL that is bound needs a type, and SQL Server refuses some.
        let variables = list(values.iter().map(|value| if value.is_null() { "NULL" } else { "?" }.to_owned()));
        let (table, names) = (self.quote_table(table), list(columns.iter().map(|name| self.quote(name))));
        let bound = Vec::from_iter(values.iter().copied().filter(|value| !value.is_null()));
        self.run(&format!("INSERT INTO {table} ({names}) VALUES ({variables}){ending}"), &bound)
    }
}

fn first_texts<const N: usize>(row: &[u8]) -> Result<[String; N]> {
    let (mut cells, mut texts) = (Cells(row), [const { String::new() }; N]);
    for text in &mut texts {
        *text = String::from_utf8_lossy(cells.take()?.unwrap_or_default()).into_owned();
    }
    Ok(texts)
}

impl Connection for Odbc {
    fn describe(&mut self, select: &Select) -> Result<Vec<Field>> {
        let product = self.server.product;
        if Outline::of(&select.sql, product.syntax()).select.is_none() {
            return Err(Error::job("`query` must be a SELECT"));
        }
        let mut columns = self.link.describe(&select.sql, &select.datums())?;
        if product == Product::Postgres {
            postgres::name_types(self, select, &mut columns)?;
        }
        Ok(columns.iter().map(|column| values::field(column, product)).collect())
    }

    fn scan(&mut self, select: &Select, fields: &[Field], each: EachFramedRow<'_>) -> Result<()> {
        scan::scan(self, select, fields, each)
    }

    fn query(&mut self, sql: &str, values: &[Datum<'_>], each: EachFramedRow<'_>) -> Result<()> {
        self.link.query(sql, values, &[], each)
    }

    fn execute(&mut self, sql: &str, values: &[Datum<'_>]) -> Result<u64> {
        self.run(sql, values).map_err(Failure::error)
    }

    fn insert(&mut self, table: &str, columns: &[&str], values: &[Datum<'_>]) -> Result<()> {
        self.insert_row(table, columns, values, "").map(drop).map_err(Failure::error)
    }

    fn insert_if_absent(&mut self, table: &str, columns: &[&str], values: &[Datum<'_>]) -> Result<bool> {
        // Only in PostgreSQL does a statement that fails take its transaction with it.
        if self.server.product == Product::Postgres {
            return Ok(self.insert_row(table, columns, values, " ON CONFLICT DO NOTHING").map_err(Failure::error)? > 0);
        }
        match self.insert_row(table, columns, values, "") {
            Err(failure) if self.server.product.is_duplicate(&failure.state, failure.number) => Ok(false),
            inserted => inserted.map(|_| true).map_err(Failure::error),
        }
    }

    fn write(&mut self, target: &Target, rows: &mut dyn Reader) -> Result<()> {
        write::write(self, target, rows)
    }

    fn advance_sequences(&mut self, target: &Target, row: &[Datum<'_>]) -> Result<bool> {
        Ok(self.server.product == Product::Postgres && postgres::advance_sequences(self, target, Some(row))?)
    }

    fn has_rows(&mut self, target: &Target, rows: &[&[Datum<'_>]]) -> Result<Vec<bool>> {
        find::has_rows(self, target, rows)
    }

    fn begin(&mut self) -> Result<()> {
        self.link.begin()
    }

    fn commit(&mut self) -> Result<()> {
        self.link.end(true).and_then(|()| locks::release(self))
    }

    fn roll_back(&mut self) -> Result<()> {
        self.link.end(false).and_then(|()| locks::release(self))
    }

    fn lock(&mut self, name: &str) -> Result<()> {
        locks::take(self, name)
    }

    fn has_table(&mut self, table: &str) -> Result<bool> {
        catalog::has_table(self, table)
    }

    fn create(&mut self, table: &str, columns: &[Column], key: &[usize]) -> Result<()> {
        if self.has_table(table)? {
            return Ok(());
        }
        match self.execute(&self.create_table(table, columns, key), &[]) {
            // Where creating a table commits, it also ends the lock, and another process may have come first.
            Err(_) if self.creating_commits() && self.has_table(table)? => Ok(()),
            created => created.map(drop),
        }
    }

    fn check_table(&mut self, table: &str, mode: Mode) -> Result<()> {
        check::table(self, table, mode)
    }

    fn check_target(&mut self, target: &Target) -> Result<Vec<String>> {
        check::target(self, target)
    }

    fn check_new_columns(&mut self, columns: &[Column]) -> Result<()> {
        check::new_columns(self.server.product, columns)
    }

    fn generated_columns(&mut self, table: &str) -> Result<HashMap<String, Generated>> {
        catalog::generated_columns(self, table)
    }

    fn is_unique(&mut self, table: &str, columns: &[&str]) -> Result<bool> {
        let is_on_columns = |index: &Vec<String>| {
            index.iter().all(|name| columns.contains(&name.as_str()))
                && columns.iter().all(|name| index.iter().any(|it| it == name))
        };
        Ok(catalog::unique_indexes(self, table)?.values().any(is_on_columns))
    }
}
