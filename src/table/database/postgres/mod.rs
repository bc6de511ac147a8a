//! PostgreSQL.

mod catalog;
mod check;
mod compare;
mod connect;
mod dialect;
mod sequences;
mod tls;
mod values;
mod write;

use std::collections::HashMap;
use std::error::Error as _;
use std::io::{self, BufRead};

use postgres::fallible_iterator::FallibleIterator;
use postgres::types::ToSql;
use postgres::{Client, Statement};

use self::values::{Bound, Raw};
use super::connection::{Connection, EachFramedRow, OwnTable, list, lock_number};
use super::dialect::{Dialect, insert_target, name_parts};
use super::field::{Field, garbled, push_cell};
use super::output::Mode;
use super::source::Select;
use super::target::{Generated, Step, Target};
use super::url::Settings;
use crate::error::{Error, Result};
use crate::table::Reader;
use crate::value::{Column, Datum};

/// The signature, flags and empty extension that start a binary COPY.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const KEPT_STATEMENTS: usize = 32;

pub(super) struct Postgres {
    client: Client,
    statements: HashMap<String, Statement>,
    /// Whether the server's text is UTF-8, in which the order of bytes is that of code points.
    is_utf8: bool,
    warning: Option<String>,
}

impl Postgres {
    pub fn connect(settings: &Settings) -> Result<Self> {
        let (mut client, warning) = connect::connect(settings)?;
        let setup = "SET TIME ZONE 'UTC'; SET DateStyle = ISO; SET standard_conforming_strings = on";
        client.batch_execute(setup).map_err(failure)?;
        let mut postgres = Self { client, statements: HashMap::new(), is_utf8: false, warning };
        postgres.is_utf8 = postgres.holds("SELECT current_setting('server_encoding') = 'UTF8'", &[])?;
        Ok(postgres)
    }

    fn prepare(&mut self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        if self.statements.len() >= KEPT_STATEMENTS {
            self.statements.clear();
        }
        let statement = self.client.prepare(sql).map_err(failure)?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    /// The answer of a query for one boolean, with NULL as false.
    fn holds(&mut self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> Result<bool> {
        let statement = self.prepare(sql)?;
        let answer = self.client.query_one(&statement, values).and_then(|row| row.try_get::<_, Option<bool>>(0));
        Ok(answer.map_err(failure)? == Some(true))
    }

    /// The protocol sends each row of a COPY as a message of its own, and the reader hands out one at a time.
    fn copy_out(&mut self, sql: &str, each: EachFramedRow<'_>) -> Result<()> {
        let mut reader = self.client.copy_out(&format!("COPY ({sql}) TO STDOUT (FORMAT binary)")).map_err(failure)?;
        let mut header = COPY_HEADER;
        loop {
            let message = reader.fill_buf().map_err(io_failure)?;
            let len = message.len();
            match message.strip_prefix(std::mem::take(&mut header)).ok_or_else(garbled)? {
                [] if len == 0 => return Ok(()),
                [] | [0xFF, 0xFF] => {}
                [_, _, cells @ ..] => each(cells)?,
                _ => return Err(garbled()),
            }
            reader.consume(len);
        }
    }
}

/// The schema, if there is one, and the table. Double quotes let either hold a dot.
fn split_table(name: &str) -> (Option<String>, String) {
    let mut parts = name_parts(name, 2).into_iter().rev().map(|(part, _)| part);
    let table = parts.next().unwrap_or_default();
    (parts.next(), table)
}

impl Connection for Postgres {
    fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    fn describe(&mut self, select: &Select) -> Result<Vec<Field>> {
        // Only a SELECT can stand in these parentheses.
        let statement =
            self.client.prepare(&format!("SELECT * FROM ({}) AS lkp_source", select.sql)).map_err(failure)?;
        if statement.params().len() != select.values.len() {
            return Err(
                Error::job("`query` has a placeholder in PostgreSQL's syntax").with_hint("write a parameter as $$name")
            );
        }
        Ok(statement.columns().iter().map(values::field).collect())
    }

    fn scan(&mut self, select: &Select, fields: &[Field], each: EachFramedRow<'_>) -> Result<()> {
        let selected = fields.iter().enumerate().map(|(at, field)| self.selected(field, &format!("c{at}")));
        let sql = format!("{} SELECT {} FROM lkp_source", select.with_clause(fields.len()), list(selected));
        // A scan that joins another one midway would return an unchanged table in another order.
        self.client.batch_execute("BEGIN READ ONLY; SET LOCAL synchronize_seqscans = off").map_err(failure)?;
        if select.values.is_empty() { self.copy_out(&sql, each) } else { self.query(&sql, &select.datums(), each) }?;
        self.client.batch_execute("COMMIT").map_err(failure)
    }

    fn query(&mut self, sql: &str, values: &[Datum<'_>], each: EachFramedRow<'_>) -> Result<()> {
        let statement = self.prepare(sql)?;
        let mut rows = self.client.query_raw(&statement, values.iter().map(|&value| Bound(value))).map_err(failure)?;
        let mut cells = Vec::new();
        while let Some(row) = rows.next().map_err(failure)? {
            cells.clear();
            for column in 0..row.len() {
                let cell = row.try_get::<_, Option<Raw<'_>>>(column).map_err(failure)?;
                push_cell(cell.map(|raw| raw.0).as_slice(), &mut cells);
            }
            each(&cells)?;
        }
        Ok(())
    }

    fn execute(&mut self, sql: &str, values: &[Datum<'_>]) -> Result<u64> {
        let statement = self.prepare(sql)?;
        let mut rows = self.client.query_raw(&statement, values.iter().map(|&value| Bound(value))).map_err(failure)?;
        while rows.next().map_err(failure)?.is_some() {}
        Ok(rows.rows_affected().unwrap_or(0))
    }

    fn insert(&mut self, table: &str, columns: &[&str], values: &[Datum<'_>]) -> Result<()> {
        self.execute(&format!("INSERT INTO {}", insert_target(self, table, columns)), values).map(drop)
    }

    fn insert_if_absent(&mut self, table: &str, columns: &[&str], values: &[Datum<'_>]) -> Result<bool> {
        let sql = format!("INSERT INTO {} ON CONFLICT DO NOTHING", insert_target(self, table, columns));
        Ok(self.execute(&sql, values)? > 0)
    }

    fn write(&mut self, target: &Target, rows: &mut dyn Reader) -> Result<()> {
        write::write(self, target, rows)
    }

    fn advance_sequences(&mut self, target: &Target, row: &[Datum<'_>]) -> Result<bool> {
        let mut sequences = sequences::find(self, target)?;
        for sequence in &mut sequences {
            sequence.note(&[Step { number: 1, mode: Mode::Insert, values: row, respelled: Vec::new() }]);
            sequence.advance(self)?;
        }
        Ok(!sequences.is_empty())
    }

    fn has_rows(&mut self, target: &Target, rows: &[&[Datum<'_>]]) -> Result<Vec<bool>> {
        compare::has_rows(self, target, rows)
    }

    fn begin(&mut self) -> Result<()> {
        // With `synchronous_commit = off`, a crash of the server could undo a commit that lkp has relied on.
        let sql = "BEGIN ISOLATION LEVEL READ COMMITTED; \
                   SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'";
        self.client.batch_execute(sql).map_err(failure)
    }

    fn lock(&mut self, name: &str) -> Result<()> {
        let number = lock_number(name).cast_signed();
        self.execute("SELECT pg_advisory_xact_lock($1)", &[Datum::Int(number)]).map(drop)
    }

    fn has_table(&mut self, table: &str) -> Result<bool> {
        self.holds("SELECT to_regclass($1) IS NOT NULL", &[&self.quote_table(table)])
    }

    fn check_table(&mut self, table: &str, mode: Mode) -> Result<()> {
        check::table(self, table, mode)
    }

    fn check_target(&mut self, target: &Target) -> Result<Vec<String>> {
        check::target(self, target)
    }

    fn check_new_columns(&mut self, columns: &[Column]) -> Result<()> {
        check::new_columns(self, columns)
    }

    fn generated_columns(&mut self, table: &str) -> Result<HashMap<String, Generated>> {
        self.find_generated(table)
    }

    fn own_table(&mut self, name: &str, beside: &str) -> Result<OwnTable> {
        self.place_own_table(name, beside)
    }

    fn own_tables(&mut self, name: &str) -> Result<Vec<OwnTable>> {
        self.find_own_tables(name)
    }

    fn is_unique(&mut self, table: &str, columns: &[&str]) -> Result<bool> {
        let sql = "SELECT bool_or(names @> $2 AND names <@ $2) FROM pg_index, LATERAL ( \
                     SELECT array_agg(attname::text) AS names FROM pg_attribute \
                     WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])) AS key \
                   WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid AND indimmediate \
                     AND indpred IS NULL AND indexprs IS NULL";
        self.holds(sql, &[&self.quote_table(table), &columns])
    }
}

fn explain(cause: &postgres::Error) -> String {
    match (cause.as_db_error(), cause.source()) {
        (Some(error), _) => match error.detail() {
            Some(detail) => format!("{}: {}", error.message(), detail.trim_end_matches('.')),
            None => error.message().to_owned(),
        },
        (None, Some(source)) => format!("{cause}: {source}"),
        (None, None) => cause.to_string(),
    }
}

/// Sorts an error by the class of its SQLSTATE.
fn failure(cause: postgres::Error) -> Error {
    const AGAIN: &str = "run the same command again; nothing is applied twice";
    let message = explain(&cause);
    let Some(reported) = cause.as_db_error() else {
        return Error::storage(format!("the connection was lost: {message}")).with_hint(AGAIN);
    };
    let error = match reported.code().code().get(..2).unwrap_or_default() {
        "23" | "44" => Error::data(format!("a constraint is violated: {message}")),
        "21" | "22" | "P0" => Error::data(message),
        "0A" | "25" | "3F" | "42" | "54" => Error::job(message),
        // A view that cannot be written is reported in this way.
        _ if *reported.code() == postgres::error::SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE => Error::job(message),
        _ => Error::storage(message).with_hint(AGAIN),
    };
    match reported.hint() {
        Some(hint) => error.with_hint(hint),
        None if *reported.code() == postgres::error::SqlState::UNDEFINED_TABLE => error.with_hint(
            "`table` must have the exact letter case of the table's name; name another schema as `schema.table`",
        ),
        None => error,
    }
}

fn io_failure(cause: io::Error) -> Error {
    cause.downcast().map_or_else(|cause| Error::storage(format!("the connection was lost: {cause}")), failure)
}
