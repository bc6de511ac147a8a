//! SQLite.

mod dialect;
mod values;
mod write;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use rusqlite::{ErrorCode, OpenFlags, Statement};

use super::connection::{Connection, EachFramedRow, all_of, text};
use super::dialect::insert_target;
use super::field::{Field, push_cell};
use super::output::Mode;
use super::source::Select;
use super::target::{Generated, Target, TargetColumn};
use crate::error::{Error, Result};
use crate::table::Reader;
use crate::value::{Column, Datum};

const MAX_COLUMNS: usize = 2000;

pub(super) struct Sqlite {
    database: rusqlite::Connection,
    /// Whether the file's text is UTF-8, in which the order of bytes is that of code points.
    is_utf8: bool,
}

impl Sqlite {
    pub fn open(path: &Path, create: bool) -> Result<Self> {
        if !create {
            path.metadata().map_err(|cause| Error::io("open", path, &cause))?;
        }
        // Even a reader must be able to roll back what a killed writer left. A protected file opens read-only.
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, create);
        let open = || {
            let mut database = rusqlite::Connection::open_with_flags(path, flags)?;
            database.busy_handler(Some(wait_for_lock))?;
            // Below EXTRA, a power cut can undo a commit that lkp has relied on.
            database.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON")?;
            let is_utf8 = database.query_row("PRAGMA encoding", [], |row| row.get::<_, String>(0))? == "UTF-8";
            Ok(Self { database, is_utf8 })
        };
        open().map_err(failure)
    }

    fn prepare(&self, sql: &str) -> Result<rusqlite::CachedStatement<'_>> {
        self.database.prepare_cached(sql).map_err(failure)
    }

    /// Leaves out the cells of any `fields` that are not read.
    fn stream(&self, sql: &str, values: &[Datum<'_>], fields: &[Field], each: EachFramedRow<'_>) -> Result<()> {
        let mut statement = self.prepare(sql)?;
        bind(&mut statement, values, &mut Vec::new())?;
        let columns = statement.column_count();
        let mut rows = statement.raw_query();
        let mut cells = Vec::new();
        while let Some(row) = rows.next().map_err(failure)? {
            cells.clear();
            for column in 0..columns {
                if fields.get(column).is_some_and(|field| !field.is_read) {
                    push_cell(&[], &mut cells);
                } else {
                    values::push(row.get_ref(column).map_err(failure)?, &mut cells);
                }
            }
            each(&cells)?;
        }
        Ok(())
    }
}

/// Polls for about a minute. SQLite's own handler backs off so far that a busy writer starves all others.
fn wait_for_lock(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_micros(fastrand::u64(500..3500)));
    attempts < 30_000
}

/// Binds as many of `values` as the statement has placeholders for.
fn bind(statement: &mut Statement<'_>, values: &[Datum<'_>], scratch: &mut Vec<u8>) -> Result<()> {
    for (number, &value) in (1..=statement.parameter_count()).zip(values) {
        statement.raw_bind_parameter(number, values::bound(value, scratch)).map_err(failure)?;
    }
    Ok(())
}

fn unqualified(table: &str) -> &str {
    table.strip_prefix("main.").unwrap_or(table)
}

impl Connection for Sqlite {
    fn describe(&mut self, select: &Select) -> Result<Vec<Field>> {
        let statement = self.prepare(&select.sql)?;
        if !statement.readonly() || statement.column_count() == 0 {
            return Err(Error::job("`query` must be a SELECT"));
        }
        if statement.parameter_count() != select.values.len() {
            return Err(
                Error::job("`query` has a placeholder in SQLite's syntax").with_hint("write a parameter as $$name")
            );
        }
        Ok(statement.columns().map(|column| values::field(column.name(), column.decl_type().unwrap_or(""))).collect())
    }

    fn scan(&mut self, select: &Select, fields: &[Field], each: EachFramedRow<'_>) -> Result<()> {
        self.stream(&select.sql, &select.datums(), fields, each)
    }

    fn query(&mut self, sql: &str, values: &[Datum<'_>], each: EachFramedRow<'_>) -> Result<()> {
        self.stream(sql, values, &[], each)
    }

    fn execute(&mut self, sql: &str, values: &[Datum<'_>]) -> Result<u64> {
        let mut statement = self.prepare(sql)?;
        bind(&mut statement, values, &mut Vec::new())?;
        Ok(statement.raw_execute().map_err(failure)? as u64)
    }

    fn insert(&mut self, table: &str, columns: &[&str], values: &[Datum<'_>]) -> Result<()> {
        // Without OR ABORT, a constraint's own ON CONFLICT clause could skip this row or replace another.
        self.execute(&format!("INSERT OR ABORT INTO {}", insert_target(self, table, columns)), values).map(drop)
    }

    fn insert_if_absent(&mut self, table: &str, columns: &[&str], values: &[Datum<'_>]) -> Result<bool> {
        let sql = format!("INSERT OR ABORT INTO {} ON CONFLICT DO NOTHING", insert_target(self, table, columns));
        Ok(self.execute(&sql, values)? > 0)
    }

    fn write(&mut self, target: &Target, rows: &mut dyn Reader) -> Result<()> {
        write::write(self, target, rows)
    }

    fn has_rows(&mut self, target: &Target, rows: &[&[Datum<'_>]]) -> Result<Vec<bool>> {
        let same = |at: usize, column: &TargetColumn| {
            format!("{} IS ?{}{}", column.quoted, at + 1, if column.is_key { "" } else { " COLLATE BINARY" })
        };
        let sql = format!("SELECT 1 FROM {} WHERE {}", target.table, all_of(target.terms(|_| true, same)));
        let connection: &mut dyn Connection = self;
        rows.iter().map(|row| connection.finds_row(&sql, row)).collect()
    }

    fn begin(&mut self) -> Result<()> {
        // A transaction that reads first and writes later is refused at once if another is writing.
        self.execute("BEGIN IMMEDIATE", &[]).map(drop)
    }

    fn lock(&mut self, _: &str) -> Result<()> {
        // `begin` has locked the whole file.
        Ok(())
    }

    fn has_table(&mut self, table: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM sqlite_schema WHERE type IN ('table', 'view') AND name = ?1 COLLATE NOCASE";
        (self as &mut dyn Connection).finds_row(sql, &[text(unqualified(table))])
    }

    fn check_table(&mut self, _: &str, _: Mode) -> Result<()> {
        match self.database.is_readonly(rusqlite::MAIN_DB).map_err(failure)? {
            true => Err(Error::storage("the file is read-only")),
            false => Ok(()),
        }
    }

    fn check_target(&mut self, target: &Target) -> Result<Vec<String>> {
        write::check(self, target).map(|()| vec![])
    }

    fn check_new_columns(&mut self, columns: &[Column]) -> Result<()> {
        match columns.len() > MAX_COLUMNS {
            true => Err(Error::job(format!("a SQLite table can have at most {MAX_COLUMNS} columns"))),
            false => Ok(()),
        }
    }

    fn generated_columns(&mut self, table: &str) -> Result<HashMap<String, Generated>> {
        // These two values stand for VIRTUAL and STORED.
        let mut statement = self.prepare("SELECT name FROM pragma_table_xinfo(?1) WHERE hidden IN (2, 3)")?;
        let columns = statement.query_map([unqualified(table)], |row| Ok((row.get(0)?, Generated::Computed)));
        columns.and_then(Iterator::collect).map_err(failure)
    }

    fn is_unique(&mut self, table: &str, columns: &[&str]) -> Result<bool> {
        // An INTEGER PRIMARY KEY has no index, hence the second part.
        let sql = "SELECT i.name, c.name FROM pragma_index_list(?1) i, pragma_index_info(i.name) c \
                   WHERE i.\"unique\" AND NOT i.partial \
                   UNION ALL SELECT NULL, name FROM pragma_table_info(?1) WHERE pk > 0";
        let mut statement = self.prepare(sql)?;
        let parts = statement.query_map([unqualified(table)], |row| Ok((row.get(0)?, row.get(1)?)));
        let parts: Vec<(Option<String>, Option<String>)> = parts.and_then(Iterator::collect).map_err(failure)?;
        Ok(parts.chunk_by(|a, b| a.0 == b.0).any(|index| {
            let names = || index.iter().map(|(_, name)| name.as_deref());
            names().all(|name| name.is_some_and(|name| columns.contains(&name)))
                && columns.iter().all(|&column| names().any(|name| name == Some(column)))
        }))
    }
}

fn failure(cause: rusqlite::Error) -> Error {
    let (code, message) = match cause {
        rusqlite::Error::SqliteFailure(error, message) => (error.code, message.unwrap_or_else(|| error.to_string())),
        rusqlite::Error::SqlInputError { error, msg, .. } => (error.code, msg),
        other => return Error::job(other.to_string()),
    };
    match code {
        ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch => {
            Error::data(format!("a constraint is violated: {message}"))
        }
        ErrorCode::TooBig => Error::data(message),
        // SQLite's code for an error in a statement.
        ErrorCode::Unknown => Error::job(message),
        ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked => Error::storage(message).with_hint(
            "another program has kept the database locked for a minute; end its transaction and run the same command \
             again",
        ),
        _ => Error::storage(message),
    }
}
