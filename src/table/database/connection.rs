//! What lkp asks of a database.

use std::collections::HashMap;

use twox_hash::XxHash3_64;

use super::dialect::Dialect;
use super::field::Field;
use super::output::Mode;
use super::source::Select;
use super::target::{Generated, Target};
use super::url::{Place, Url};
use crate::error::Result;
use crate::table::Reader;
use crate::value::{Column, Datum};

/// Takes rows one at a time, framed as [`super::field::Cells`] reads them.
pub(super) type EachFramedRow<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// A table in which lkp keeps notes of its own.
pub(super) struct OwnTable {
    /// This is not yet quoted.
    pub name: String,
    /// What is appended to a run's id there. URLs that mean different tables by one name may share the table, and must
    /// not take each other's notes for their own.
    pub scope: String,
}

impl OwnTable {
    /// The table that its bare name finds.
    pub fn usual(name: &str) -> Self {
        Self { name: name.to_owned(), scope: String::new() }
    }
}

pub(super) trait Connection: Dialect + Send {
    /// What the user must be told about the way in which the connection was made.
    fn warning(&self) -> Option<&str> {
        None
    }

    /// The columns of a SELECT, which is not run.
    fn describe(&mut self, select: &Select) -> Result<Vec<Field>>;
    /// Streams all its rows. Fields that are not read are NULL.
    fn scan(&mut self, select: &Select, fields: &[Field], each: EachFramedRow<'_>) -> Result<()>;
    fn query(&mut self, sql: &str, values: &[Datum<'_>], each: EachFramedRow<'_>) -> Result<()>;
    /// Returns the number of rows that changed. Views and triggers can make that 0 although the rows are there.
    fn execute(&mut self, sql: &str, values: &[Datum<'_>]) -> Result<u64>;
    /// Inserts one row, and fails if that violates a constraint.
    fn insert(&mut self, table: &str, columns: &[&str], values: &[Datum<'_>]) -> Result<()>;
    /// Inserts one row, but returns false if a unique constraint stands in its way.
    fn insert_if_absent(&mut self, table: &str, columns: &[&str], values: &[Datum<'_>]) -> Result<bool>;
    /// Applies the rows of an output, in order.
    fn write(&mut self, target: &Target, rows: &mut dyn Reader) -> Result<()>;
    /// Advances the sequences of the target's columns past the values of a row that is not given to
    /// [`Connection::write`]. Returns whether there are any such sequences.
    fn advance_sequences(&mut self, _target: &Target, _row: &[Datum<'_>]) -> Result<bool> {
        Ok(false)
    }
    /// Says for each of `rows` whether the table has a row with those values in all of the target's columns. Outside
    /// the key, no collation may overlook a difference.
    fn has_rows(&mut self, target: &Target, rows: &[&[Datum<'_>]]) -> Result<Vec<bool>>;

    /// Starts a transaction that will write, and in which each statement sees all that was committed before it.
    fn begin(&mut self) -> Result<()>;
    fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT", &[]).map(drop)
    }
    fn roll_back(&mut self) -> Result<()> {
        self.execute("ROLLBACK", &[]).map(drop)
    }
    /// Waits for any other transaction that has locked `name`, and holds the lock until this one ends.
    fn lock(&mut self, name: &str) -> Result<()>;
    fn has_table(&mut self, table: &str) -> Result<bool>;
    /// Creates a table unless it exists. `key` has the indexes of the primary key's columns, if there is one.
    fn create(&mut self, table: &str, columns: &[Column], key: &[usize]) -> Result<()> {
        self.execute(&self.create_table(table, columns, key), &[]).map(drop)
    }
    /// Refuses a table that this user could not write in that way, or could not create.
    fn check_table(&mut self, table: &str, mode: Mode) -> Result<()>;
    /// Refuses an output whose statements the database would not run. Returns warnings.
    fn check_target(&mut self, target: &Target) -> Result<Vec<String>>;
    /// Refuses columns that a new table cannot have.
    fn check_new_columns(&mut self, columns: &[Column]) -> Result<()>;
    /// The columns that are `GENERATED ALWAYS`, by name.
    fn generated_columns(&mut self, table: &str) -> Result<HashMap<String, Generated>>;
    /// Where lkp's table `name` is or is to be created, for a run that writes to the table `beside`.
    fn own_table(&mut self, name: &str, _beside: &str) -> Result<OwnTable> {
        Ok(OwnTable::usual(name))
    }
    /// Every existing table that `own_table` may have chosen for this user.
    fn own_tables(&mut self, name: &str) -> Result<Vec<OwnTable>> {
        Ok(self.has_table(name)?.then(|| OwnTable::usual(name)).into_iter().collect())
    }
    /// Whether a constraint makes exactly these columns unique, in all rows and at once.
    fn is_unique(&mut self, table: &str, columns: &[&str]) -> Result<bool>;
}

/// `create` lets a missing SQLite file be created.
pub(super) fn connect(url: &Url, create: bool) -> Result<Box<dyn Connection>> {
    match &url.place {
        #[cfg(feature = "sqlite")]
        Place::Sqlite(path) => Ok(Box::new(super::sqlite::Sqlite::open(path, create)?)),
        #[cfg(feature = "postgres")]
        Place::Postgres(settings) => Ok(Box::new(super::postgres::Postgres::connect(settings)?)),
        #[cfg(feature = "odbc")]
        Place::Odbc(attributes) => Ok(Box::new(super::odbc::connect(attributes)?)),
        #[cfg(not(all(feature = "sqlite", feature = "postgres", feature = "odbc")))]
        place => {
            let _ = create;
            let feature = match place {
                Place::Sqlite(_) => "sqlite",
                Place::Postgres(_) => "postgres",
                Place::Odbc(_) => "odbc",
            };
            Err(crate::Error::job(format!("lkp was built without the `{feature}` feature"))
                .with_hint(format!("build it with `--features {feature}`")))
        }
    }
}

impl dyn Connection {
    pub fn transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.begin()?;
        let result = work(self).and_then(|value| self.commit().map(|()| value));
        if result.is_err() {
            // Fails only where the transaction or the connection is gone already.
            let _ = self.roll_back();
        }
        result
    }

    /// Within a transaction, creates `table` unless it is there or another process is just creating it.
    pub fn create_if_missing(&mut self, table: &str, columns: &[Column], key: &[usize]) -> Result<()> {
        // Asked first, since `IF NOT EXISTS` needs the right to create tables even if the table exists.
        if !self.has_table(table)? {
            self.lock("create table")?;
            self.create(table, columns, key)?;
        }
        Ok(())
    }

    pub fn finds_row(&mut self, sql: &str, values: &[Datum<'_>]) -> Result<bool> {
        let mut found = false;
        self.query(sql, values, &mut |_| {
            found = true;
            Ok(())
        })?;
        Ok(found)
    }
}

/// The number that stands for a named lock. Runs with and without ODBC wait for each other, so they must agree on it.
pub(super) fn lock_number(name: &str) -> u64 {
    XxHash3_64::oneshot(format!("lkp {name}").as_bytes())
}

pub(super) fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

pub(super) fn all_of(conditions: impl IntoIterator<Item = String>) -> String {
    conditions.into_iter().reduce(|all, next| format!("{all} AND {next}")).unwrap_or_else(|| "1 = 1".into())
}

pub(super) fn text(value: &str) -> Datum<'_> {
    Datum::String(value.as_bytes())
}
