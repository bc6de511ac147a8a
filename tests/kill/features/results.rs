//! What other programs can see of a job's folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::Value;

use crate::lkp;

pub const STORE: &str = "job.lkp";
const DATABASE: &str = "out.db";

/// Each entry is something that must change all at once: an output file, the database, or the job's dynamic cache.
pub type Results = BTreeMap<String, Vec<u8>>;

/// Outputs are the files whose names start with `out.`. What cannot be read yet has no entry.
pub fn results_in(folder: &Path, cache: Option<&str>) -> Results {
    let mut results = Results::new();
    for name in names_in(folder).into_iter().filter(|name| name.starts_with("out.")) {
        let content = match name.as_str() {
            DATABASE => rows_of_tables(folder),
            "out.db-journal" => continue,
            "out.parquet" => rows_of_parquet(&folder.join(&name)),
            _ => fs::read(folder.join(&name)).unwrap(),
        };
        results.insert(name, content);
    }
    if let Some(cache) = cache {
        let scan = lkp(folder, &["scan", STORE, cache]).output().unwrap();
        // Until the first run has finished, there is no such store or no such cache.
        assert!(matches!(scan.status.code(), Some(0 | 2)), "{scan:?}");
        results.insert(format!("cache {cache}"), scan.stdout);
    }
    results.retain(|_, content| !content.is_empty());
    results
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// A resume may cut the row groups elsewhere, so only the rows count.
fn rows_of_parquet(path: &Path) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("print.toml"), "input.path = 'named by --input'").unwrap();
    let printed = lkp(folder.path(), &["run", "print.toml", "--input", path.to_str().unwrap()]).output().unwrap();
    assert!(printed.status.success() && !printed.stdout.is_empty(), "{printed:?}");
    printed.stdout
}

/// It reads a copy, because to open the database would roll back a killed transaction before lkp meets it.
fn rows_of_tables(folder: &Path) -> Vec<u8> {
    let copy = tempfile::tempdir().unwrap();
    for name in names_in(folder).into_iter().filter(|name| name.starts_with(DATABASE)) {
        fs::copy(folder.join(&name), copy.path().join(&name)).unwrap();
    }
    let connection = Connection::open(copy.path().join(DATABASE)).unwrap();
    let select = |sql: &str| -> Vec<Vec<Value>> {
        let mut statement = connection.prepare(sql).unwrap();
        // A run that starts over gets a new number, which is what the `run_column` holds.
        let columns =
            Vec::from_iter((0..statement.column_count()).filter(|&nth| statement.column_name(nth) != Ok("run")));
        let rows = statement.query_map([], |row| columns.iter().map(|&nth| row.get(nth)).collect());
        rows.unwrap().map(Result::unwrap).collect()
    };
    // lkp's own table has the times and the random ids of runs.
    let tables = select("SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'lkp_runs' ORDER BY name");
    let rows = tables.iter().map(|table| match &table[0] {
        Value::Text(name) => format!("{name}: {:?}\n", select(&format!("SELECT * FROM {name} ORDER BY 1"))),
        other => panic!("{other:?} is no name"),
    });
    String::from_iter(rows).into_bytes()
}
