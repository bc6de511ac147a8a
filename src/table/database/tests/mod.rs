//! Each test here runs against SQLite and, under `scripts/with-postgres`, against PostgreSQL with and without ODBC.

mod keys;
mod lookups;
#[cfg(feature = "odbc")]
mod odbc;
mod outputs;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_privileges;
mod reading;

use std::path::Path;

use super::connection::connect;
use super::{Destination, Mode, Relation, Source, Url, apply, label_of, open};
use crate::error::{Error, ErrorKind, Result};
use crate::table::samples::{self, lines, read_all, shape};
use crate::value::{Column, Value};

/// Makes a test for each database out of a function that takes one.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        #[cfg(feature = "sqlite")]
        mod sqlite {
            $(#[test]
            fn $test() {
                super::$test(&super::Database::sqlite());
            })*
        }

        #[cfg(feature = "postgres")]
        mod postgres {
            $(#[test]
            #[ignore = "needs PostgreSQL"]
            fn $test() {
                super::$test(&super::Database::postgres());
            })*
        }

        #[cfg(all(feature = "postgres", feature = "odbc"))]
        mod postgres_through_odbc {
            $(#[test]
            #[ignore = "needs PostgreSQL"]
            fn $test() {
                super::$test(&super::Database::postgres_through_odbc());
            })*
        }
    };
}
use on_both;

/// An empty database of one test's own.
struct Database {
    url: Url,
    /// Holds the file, if it is SQLite.
    folder: Option<tempfile::TempDir>,
}

/// The server's URL, with one more setting.
#[cfg(feature = "postgres")]
fn server(settings: &str) -> Url {
    let url = std::env::var("LKP_TEST_POSTGRES").expect("LKP_TEST_POSTGRES is not set; use scripts/with-postgres");
    Url::parse(&format!("{url}{}{settings}", if url.contains('?') { '&' } else { '?' }), Path::new(".")).unwrap()
}

impl Database {
    #[cfg(feature = "sqlite")]
    fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { url: Url::parse("sqlite:test.db", Path::new(folder.path())).unwrap(), folder: Some(folder) }
    }

    #[cfg(feature = "postgres")]
    fn postgres() -> Self {
        let schema = format!("test_{}", fastrand::u64(..));
        let database = Self { url: server(&format!("options=-csearch_path%3D{schema}")), folder: None };
        database.run(&format!("CREATE SCHEMA {schema}"));
        database
    }

    fn choose<T>(&self, sqlite: T, postgres: T) -> T {
        if self.folder.is_some() { sqlite } else { postgres }
    }

    /// Statements with `; ` between them.
    fn run(&self, statements: &str) {
        let mut connection = connect(&self.url, true).unwrap();
        for statement in statements.split("; ") {
            connection.execute(statement, &[]).unwrap();
        }
    }

    fn table(&self, name: &str) -> Source {
        Source { url: self.url.clone(), relation: Relation::Table(name.into()) }
    }

    fn query(&self, text: &str, parameters: &[(&str, Value)]) -> Source {
        let parameters = parameters.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        Source { url: self.url.clone(), relation: Relation::Query { text: text.into(), parameters } }
    }

    fn select(&self, text: &str) -> Vec<String> {
        read(&self.query(text, &[]), "").unwrap()
    }

    fn destination(&self, table: &str, mode: Mode, key: &[&str], columns: &[Column]) -> Destination {
        let key = key.iter().map(|name| name.to_string()).collect();
        Destination { key, ..Destination::new(self.url.clone(), table.into(), mode, columns.to_vec()) }
    }

    /// Inserts in a run of its own.
    fn insert(&self, table: &str, columns: &[Column], rows: &[Vec<Value>]) -> Result<()> {
        let destination = self.destination(table, Mode::Insert, &[], columns);
        apply(&fastrand::u64(..).to_string(), table, vec![(&destination, samples::reader(columns, rows))])
    }
}

fn read(source: &Source, types: &str) -> Result<Vec<String>> {
    Ok(lines(&read_all(&mut *open(source, &shape(types))?)?))
}

fn load(run_id: &str, outputs: &[(&Destination, &[&str])]) -> Result<()> {
    let rows = |columns: &[Column], lines| samples::reader(columns, &samples::parse(columns, lines));
    apply(
        run_id,
        &label_of(outputs.iter().map(|(destination, _)| *destination), 0),
        outputs.iter().map(|&(destination, lines)| (destination, rows(&destination.columns, lines))).collect(),
    )
}

#[track_caller]
fn fails<T>(result: Result<T>, kind: ErrorKind, part: &str) -> Error {
    let error = result.err().expect("it succeeded");
    assert!(error.kind() == kind && error.to_string().contains(part), "{error:?}");
    error
}
