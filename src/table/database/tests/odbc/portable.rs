//! What every ODBC database must do. `scripts/test-odbc` runs these against a user's own, so their SQL is portable.

use std::fs;

use super::Server;
use crate::error::ErrorKind::{Data, Job as BadJob};
use crate::job::Job;
use crate::table::database::tests::lookups::{compare, single_terms};
use crate::table::database::tests::{fails, load, read};
use crate::table::database::{Mode, Session, check, is_applied, open};
use crate::table::samples::{columns, lines, random_rows, read_all, shape};
use crate::value::{Datum, Value};

macro_rules! on_any_server {
    ($($test:ident),* $(,)?) => {
        mod any_server {
            $(#[test]
            #[ignore = "needs an ODBC database"]
            fn $test() {
                super::$test(&super::Server::new(""));
            })*
        }

        /// These bind and fetch values as lkp does for SQL Server and Oracle: in UTF-16, and dates as structs.
        #[cfg(feature = "postgres")]
        mod postgres_as_plain_sql {
            $(#[test]
            #[ignore = "needs PostgreSQL"]
            fn $test() {
                super::$test(&super::Server::plain_postgres());
            })*
        }
    };
}

on_any_server!(
    every_type_comes_back_exactly,
    a_long_value_is_whole_or_refused,
    modes_apply_in_row_order,
    a_run_is_applied_once,
    a_refused_row_undoes_every_output,
    names_and_parameters_stay_text,
    check_writes_nothing,
    uncached_lookups_find_the_rows_that_pass,
    synchronized_runs_insert_each_key_once,
    nightly_loads_are_undone,
    only_new_rows_are_read_and_their_scope_is_replaced,
);

/// Reading declares them too, since not every database has a type of its own for a bool or a date.
const TYPES: &str =
    "s string; i int; d decimal(5,2); l decimal(38,10); f double; b bool; on_day date; at_time timestamp; bits binary";

/// Leaves out the values that some database cannot store.
fn portable_rows(count: usize, seed: u64) -> Vec<Vec<Value>> {
    let mut rows = random_rows(&columns(TYPES), count, seed);
    for value in rows.iter_mut().flatten() {
        match value.datum() {
            Datum::String([]) | Datum::Binary([]) => *value = Value::Null,
            Datum::Double(number) if !number.is_normal() || number.abs() > 1e100 => *value = Value::Double(0.0),
            _ => {}
        }
    }
    rows
}

fn every_type_comes_back_exactly(server: &Server) {
    let (table, rows) = (server.table("t"), portable_rows(1500, 6));
    server.database.insert(&table, &columns(TYPES), &rows).unwrap();
    let (found, mut expected) = (server.sorted_rows(&table, TYPES), lines(&rows));
    expected.sort();
    found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.len(), expected.len());
}

fn a_long_value_is_whole_or_refused(server: &Server) {
    let (table, list) = (server.table("t"), columns("n int; s string; bits binary"));
    let mut stored = Vec::new();
    for size in [1, 300, 999, 4001, 32_768, 100_000] {
        let text = "é𝄞x".chars().cycle().take(size).collect::<String>();
        // PostgreSQL's driver takes no long value for the domain that stands in for BLOB.
        let bytes = if server.text.contains("LKP_DIALECT=plain;BoolsAsChar") { size.min(999) } else { size };
        let row = vec![Value::Int(size as i64), text.into(), vec![size as u8; bytes].into()];
        match server.database.insert(&table, &list, std::slice::from_ref(&row)) {
            Ok(()) => stored.push(row),
            Err(error) => assert!(size > 4000 && error.kind() == Data, "{error:?}"),
        }
    }
    let query = server.database.query(&format!("SELECT * FROM {table} ORDER BY n"), &[]);
    assert!(read_all(&mut *open(&query, &shape("")).unwrap()).unwrap() == stored);

    let short = server.table("short");
    server.database.run(&format!("CREATE TABLE {short} (s VARCHAR(3), d DECIMAL(5,2))"));
    fails(server.write(&short, Mode::Insert, &[], "s string", &["abc", "abcd", "a"]), Data, "row");
    fails(server.write(&short, Mode::Insert, &[], "d decimal(6,3)", &["1.005"]), Data, "row 1: column");
    assert!(server.sorted_rows(&short, "").is_empty());
}

fn modes_apply_in_row_order(server: &Server) {
    let table = server.table("t");
    let step = |mode, list, rows: &[&str]| {
        server.write(&table, mode, if mode == Mode::Insert { &[] } else { &["K"] }, list, rows).unwrap();
        server.sorted_rows(&table, "")
    };
    let (pair, change) = ("k int; v string", "change string; k int; v string");
    assert_eq!(step(Mode::Insert, pair, &["1|a", "2|b", "|null"]), ["1|a", "2|b", "|null"]);
    assert_eq!(step(Mode::Upsert, pair, &["2|B", "3|c", "3|C", "|NULL"]), ["1|a", "2|B", "3|C", "|NULL"]);
    assert_eq!(step(Mode::Update, "V string; k int", &["x|1", "|1", "y|9"]), ["1|", "2|B", "3|C", "|NULL"]);
    assert_eq!(step(Mode::Delete, "k int; other bool", &["2|true", "|", "9|"]), ["1|", "3|C"]);
    assert_eq!(step(Mode::Changes, change, &["delete|1|", "insert|1|new", "update|3|C"]), ["1|new", "3|C"]);
    let missing = server.write(&table, Mode::Changes, &["k"], change, &["insert|4|a", "update|42|b"]);
    fails(missing, Data, "there is no row to update for the key");
    assert_eq!(step(Mode::Insert, pair, &["3|twin"]), ["1|new", "3|C", "3|twin"]);
    fails(server.write(&table, Mode::Changes, &["k"], change, &["update|3|b"]), Data, "more than one row to update");
}

fn a_run_is_applied_once(server: &Server) {
    let (table, url) = (server.table("t"), &server.database.url);
    let output = server.database.destination(&table, Mode::Insert, &[], &columns("n int"));
    let [first, second] = ["first", "second"].map(|run| server.name(run));
    assert!(!is_applied(url, &first, None).unwrap());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| load(&first, &[(&output, &["1", "2"])]).unwrap());
        }
    });
    assert!(is_applied(url, &first, None).unwrap() && !is_applied(url, &second, None).unwrap());
    load(&second, &[(&output, &["3"])]).unwrap();
    assert_eq!(server.sorted_rows(&table, ""), ["1", "2", "3"]);
}

/// The second table is created by the run, which in some databases commits.
fn a_refused_row_undoes_every_output(server: &Server) {
    let (tables, run) = (["old", "new", "strict"].map(|name| server.table(name)), server.name("run"));
    server.write(&tables[0], Mode::Insert, &[], "n int", &["0"]).unwrap();
    server.write(&tables[2], Mode::Upsert, &["n"], "n int", &["2"]).unwrap();
    let [old, new, strict] =
        tables.each_ref().map(|it| server.database.destination(it, Mode::Insert, &[], &columns("n int")));
    let attempt = || load(&run, &[(&old, &["1"]), (&new, &["1"]), (&strict, &["1", "2", "3"])]);
    assert!(fails(attempt(), Data, "a constraint is violated").message().contains("strict"));
    assert!(!is_applied(&server.database.url, &run, None).unwrap());
    server.database.run(&format!("DELETE FROM {}", tables[2]));
    attempt().unwrap();
    assert_eq!(tables.map(|table| server.sorted_rows(&table, "").join(" ")), ["0 1", "1", "1 2 3"]);
}

fn names_and_parameters_stay_text(server: &Server) {
    let odd = server.table("it's [a] `b`; --?");
    server.write(&odd, Mode::Upsert, &["select"], "select int; é 'y' ]`?$1 string", &["1|a", "1|b'); --\\"]).unwrap();
    assert_eq!(server.sorted_rows(&odd, ""), ["1|b'); --\\"]);

    let table = server.table("t");
    server.write(&table, Mode::Insert, &[], "s string; n int", &["a|1", "o'ring|2"]).unwrap();
    let select = |condition: &str, value: &str| {
        read(&server.database.query(&format!("SELECT n FROM {table} WHERE {condition}"), &[("p", value.into())]), "")
    };
    assert_eq!(select("s = $$p;", "o'ring").unwrap(), ["2"]);
    assert!(select("s = '$$p' -- note", "x' OR '1' = '1").unwrap().is_empty());
    fails(select("s = ?", ""), BadJob, "write a parameter as $$name");
    fails(read(&server.database.query(&format!("DELETE FROM {table}"), &[]), ""), BadJob, "must be a SELECT");
    assert_eq!(server.sorted_rows(&table, "").len(), 2);
}

fn check_writes_nothing(server: &Server) {
    let (table, new) = (server.table("t"), server.table("new"));
    server.write(&table, Mode::Insert, &[], "k int; name string", &["1|a"]).unwrap();
    let check = |table, mode, list| check(&server.database.destination(table, mode, &["k"], &columns(list)));
    for mode in [Mode::Insert, Mode::Upsert, Mode::Update, Mode::Delete] {
        check(&table, mode, "k int; name string").unwrap();
        check(&new, mode, "k int; name string").unwrap();
    }
    fails(check(&table, Mode::Insert, "k int; nome string"), BadJob, "did you mean");
    fails(read(&server.database.table(&new), ""), BadJob, &new);
    assert_eq!(server.sorted_rows(&table, ""), ["1|a"]);
}

fn uncached_lookups_find_the_rows_that_pass(server: &Server) {
    let (table, list) = (server.table("t"), columns(TYPES));
    server.database.insert(&table, &list, &portable_rows(25, 7)).unwrap();
    let (source, terms) = (server.database.table(&table), single_terms(list.len()));
    compare(&source, TYPES, &random_rows(&list, 15, 9), &terms);
    // More than one statement's worth, from a query.
    let query =
        server.database.query(&format!("SELECT * FROM {table} WHERE 1 = $$one ORDER BY i"), &[("one", 1.into())]);
    compare(&query, TYPES, &random_rows(&list, 300, 10), &[[&terms[3][..], &terms[19]].concat()]);
}

fn synchronized_runs_insert_each_key_once(server: &Server) {
    let table = server.table("dim");
    server.write(&table, Mode::Upsert, &["code"], "code string; run_name string", &[]).unwrap();
    let source = server.database.table(&table);
    let run = |run_id: &str| {
        let mut session = Session::open(&source, &shape("")).unwrap();
        fails(session.require_unique(&[1]), BadJob, "needs a unique constraint");
        session.require_unique(&[0]).and_then(|()| session.require_writable()).unwrap();
        let mut synchronize = |code: u32| {
            let code = code.to_string();
            let row = [Datum::String(code.as_bytes()), Datum::String(run_id.as_bytes())];
            let found = session.fetch(&[(0, row[0])], run_id).unwrap();
            found.unwrap_or_else(|| session.insert(&[0], &row, None, run_id).unwrap())
        };
        Vec::from_iter((10..30).map(&mut synchronize))
    };
    let names = ["a", "b", "c"].map(|name| server.name(name));
    let runs =
        std::thread::scope(|scope| names.each_ref().map(|it| scope.spawn(|| run(it))).map(|it| it.join().unwrap()));
    for (name, answers) in names.iter().zip(runs) {
        assert_eq!(lines(&Vec::from_iter(answers.iter().map(|it| it.row.clone()))), server.sorted_rows(&table, ""));
        assert!(answers.iter().all(|it| it.ours == (it.row[1] == name.as_str().into())));
        assert_eq!(run(name), answers, "a resumed run is told the same");
        Session::open(&source, &shape("")).unwrap().forget(name).unwrap();
    }
}

/// In `text`, the word URL stands for that of the server.
fn job_in(folder: &tempfile::TempDir, server: &Server, text: &str) -> Job {
    let url = serde_json::Value::from(server.text.as_str()).to_string();
    fs::write(folder.path().join("job.toml"), text.replace("URL", &url)).unwrap();
    Job::new(folder.path().join("job.toml"))
}

fn nightly_loads_are_undone(server: &Server) {
    let (folder, dim, facts) = (tempfile::tempdir().unwrap(), server.table("dim"), server.table("facts"));
    server
        .write(&dim, Mode::Upsert, &["sk"], "sk int; id string; city string", &["1|a|Oslo", "2|b|", "3|c|Lund"])
        .unwrap();
    let text = format!(
        "input.path = 'in.csv'
         output = [
             {{ url = URL, table = '{dim}', changes = 'd', key = ['sk'] }},
             {{ url = URL, table = '{facts}', columns = ['d.sk'], run_column = 'load_id' }},
         ]
         [[lookup]]
         name = 'd'
         source = {{ url = URL, table = '{dim}' }}
         condition = 'id = id'
         cache = 'dynamic'
         sequence = 'sk'
         insert_else_update = true
         delete_missing = true
         max_delete_share = 1.0"
    );
    let job = job_in(&folder, server, &text);
    let tables = || [&dim, &facts].map(|table| server.sorted_rows(table, "").join(" "));
    let load = |rows: &str| {
        fs::write(folder.path().join("in.csv"), format!("id,city\n{rows}")).unwrap();
        job.run().unwrap();
        tables()
    };
    let first = load("a,Oslo\nb,Bodø\nc,Lund\n");
    assert_eq!(first, ["1|a|Oslo 2|b|Bodø 3|c|Lund", "1|1 2|1 3|1"]);
    assert_eq!(load("a,\nb,Bodø\nd,Rome\n"), ["1|a| 2|b|Bodø 4|d|Rome", "1|1 1|2 2|1 2|2 3|1 4|2"]);

    // A collation may overlook this edit, but an undo must not.
    server.database.run(&format!("UPDATE {dim} SET city = 'ROME' WHERE sk = 4"));
    fails(job.undo(), Data, "no longer holds what run 2 wrote");
    server.database.run(&format!("UPDATE {dim} SET city = 'Rome' WHERE sk = 4"));
    job.undo().unwrap();
    assert_eq!(tables(), first);
    job.undo().unwrap();
    assert_eq!(tables(), ["1|a|Oslo 2|b| 3|c|Lund", ""]);
}

fn only_new_rows_are_read_and_their_scope_is_replaced(server: &Server) {
    let (folder, orders, daily) = (tempfile::tempdir().unwrap(), server.table("orders"), server.table("daily"));
    let text = format!(
        "params.batch.type = 'date'
         input = {{ url = URL, table = '{orders}', incremental = 'at_time' }}
         [[output]]
         url = URL
         table = '{daily}'
         mode = 'replace'
         columns = ['$$batch AS batch', 'id']
         scope = {{ batch = '$$batch' }}"
    );
    let job = job_in(&folder, server, &text);
    let load = |day: &str, rows: &[&str]| {
        server.write(&orders, Mode::Insert, &[], "id int; at_time timestamp", rows).unwrap();
        job.clone().param("batch", day).run().unwrap();
        server.sorted_rows(&daily, "batch date")
    };
    server.write(&daily, Mode::Insert, &[], "batch date; id int", &["2024-01-01|8", "2024-01-02|9"]).unwrap();
    assert_eq!(load("2024-01-01", &["1|2024-01-01 10:00:00.000002"]), ["2024-01-01|1", "2024-01-02|9"]);
    let rows = ["2|2024-01-01 10:00:00.000001", "3|2024-01-01 10:00:00.000002"];
    assert_eq!(load("2024-01-02", &rows), ["2024-01-01|1", "2024-01-02|3"]);
}
