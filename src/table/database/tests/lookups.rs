use std::cmp::Ordering;

use super::{Database, fails, on_both};
use crate::error::ErrorKind::{Data, Job};
use crate::table::database::{Session, Source, Synced, Test, open};
use crate::table::samples::{every_type, lines, parse, random_rows, read_all, shape};
use crate::value::{Datum, Value};

on_both!(
    candidates_are_the_rows_that_pass,
    collations_and_declared_types_lose_no_candidate,
    blank_text_is_found_as_null,
    a_bad_value_matters_only_in_a_wanted_column,
    concurrent_runs_insert_each_key_once,
    synchronize_refuses_what_it_cannot_do,
);

const TESTS: [Test; 3] = [Test::Equal, Test::AtMost, Test::AtLeast];

fn passes(column: &Value, test: Test, probe: &Value) -> bool {
    match (column.datum().compare(probe.datum()), test) {
        (None, Test::Equal) => column == probe,
        (None, _) => *column == Value::Null,
        (Some(order), Test::Equal) => order == Ordering::Equal,
        (Some(order), Test::AtMost) => order != Ordering::Greater,
        (Some(order), Test::AtLeast) => order != Ordering::Less,
    }
}

/// Compares the candidates with a search through all rows of the source. Each row of `probes` is one probe.
pub(super) fn compare(source: &Source, types: &str, probes: &[Vec<Value>], conditions: &[Vec<(usize, Test)>]) {
    let rows = read_all(&mut *open(source, &shape(types)).unwrap()).unwrap();
    let mut session = Session::open(source, &shape(types)).unwrap();
    let probes: Vec<_> = probes.iter().chain(&rows).collect();
    for terms in conditions {
        let values: Vec<_> = probes.iter().flat_map(|probe| terms.iter().map(|term| probe[term.0].datum())).collect();
        let mut found = vec![Vec::new(); probes.len()];
        let mut note = |probe: usize, row: &[Datum<'_>]| {
            found[probe].push(row.iter().map(|value| value.to_value()).collect());
            Ok(())
        };
        session.candidates(terms, &values, &mut note).unwrap();
        for (probe, found) in probes.iter().zip(found) {
            let matching = rows.iter().filter(|row| terms.iter().all(|&(at, test)| passes(&row[at], test, &probe[at])));
            let (mut found, mut expected) = (lines(&found), lines(&matching.cloned().collect::<Vec<_>>()));
            found.sort();
            expected.sort();
            assert_eq!(found, expected, "{terms:?} {probe:?}");
        }
    }
}

pub(super) fn single_terms(columns: usize) -> Vec<Vec<(usize, Test)>> {
    (0..columns).flat_map(|column| TESTS.map(|test| vec![(column, test)])).collect()
}

fn candidates_are_the_rows_that_pass(database: &Database) {
    let columns = every_type();
    database.insert("t", &columns, &random_rows(&columns, 25, 7)).unwrap();
    let mut random = fastrand::Rng::with_seed(8);
    let mut conditions = single_terms(columns.len());
    conditions
        .extend((0..20).map(|_| (0..3).map(|_| (random.usize(..columns.len()), TESTS[random.usize(..3)])).collect()));
    compare(&database.table("t"), "", &random_rows(&columns, 15, 9), &conditions);
    // More than one statement's worth.
    compare(&database.table("t"), "", &random_rows(&columns, 2500, 10), &[vec![(1, Test::Equal), (8, Test::AtMost)]]);
}

fn collations_and_declared_types_lose_no_candidate(database: &Database) {
    let collation = database.choose("NOCASE", "\"und-x-icu\"");
    database.run(&format!(
        "CREATE TABLE t (s text COLLATE {collation}, c char(3), digits text, n bigint, day text, d numeric, r real); \
         INSERT INTO t VALUES ('a', 'a', '007', 9, '2024/01/31', 1.5, 0.1), ('B', 'b ', '10', 10, '2024-02-01', 10, 2), \
         ('é', 'abc', ' 9', -1, '01-Jan-2025', 0.10, NULL), (NULL, NULL, NULL, NULL, NULL, NULL, -0.0)"
    ));
    let types = "digits int; n string; day date; d decimal(9,3)";
    let columns = crate::table::database::open(&database.table("t"), &shape(types)).unwrap().columns().to_vec();
    let probes = parse(&columns, &["A|a|8|09|2024-06-01|1.499|0.1", "b\0|a  |7|x|2024-01-31|9|NaN"]);
    compare(&database.table("t"), types, &probes, &single_terms(columns.len()));
}

fn blank_text_is_found_as_null(database: &Database) {
    let (int, date) = database.choose(("integer", "date"), ("text", "text"));
    database.run(&format!(
        "CREATE TABLE t (n {int}, day {date}, digits text); \
         INSERT INTO t VALUES ('', '', ''), (' ', ' ', ' '), ('1', '2024-01-31', '1'), (NULL, NULL, NULL)"
    ));
    compare(&database.table("t"), "n int; day date; digits int", &[], &single_terms(3));
}

fn a_bad_value_matters_only_in_a_wanted_column(database: &Database) {
    database.run("CREATE TABLE t (k bigint, day date); INSERT INTO t VALUES (1, 'infinity')");
    let mut session = Session::open(&database.table("t"), &shape("")).unwrap();
    let find = |session: &mut Session| {
        let mut found = Vec::new();
        let mut note = |_, row: &[Datum<'_>]| {
            found.extend(row.iter().map(|value| value.to_value()));
            Ok(())
        };
        session.candidates(&[(0, Test::Equal)], &[Datum::Int(1)], &mut note).map(|()| found)
    };
    fails(find(&mut session), Data, "column `day`");
    session.narrow(&[true, false]);
    assert_eq!(find(&mut session).unwrap(), [Value::Int(1), Value::Null]);
}

fn dimension(database: &Database) -> Session {
    Session::open(&database.table("dim"), &shape("")).unwrap()
}

fn create_dimension(database: &Database) {
    let generated = database.choose("INTEGER PRIMARY KEY", "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY");
    database.run(&format!("CREATE TABLE dim (sk {generated}, code bigint UNIQUE, note text)"));
}

fn concurrent_runs_insert_each_key_once(database: &Database) {
    const KEYS: i64 = 40;
    create_dimension(database);
    let run = |run_id: &str| {
        let mut session = dimension(database);
        session.require_unique(&[1]).unwrap();
        let mut keys: Vec<i64> = (0..KEYS).collect();
        keys.chunks_mut(4).for_each(fastrand::shuffle);
        let mut synchronize = |&key: &i64| {
            let row = [Datum::Null, Datum::Int(key), Datum::String(run_id.as_bytes())];
            let found = session.fetch(&[(1, row[1])], run_id).unwrap();
            (key, found.unwrap_or_else(|| session.insert(&[1], &row, Some(0), run_id).unwrap()))
        };
        keys.iter().map(&mut synchronize).collect::<std::collections::BTreeMap<i64, Synced>>()
    };
    let names = ["a", "b", "c", "d"];
    let runs =
        std::thread::scope(|scope| names.map(|name| scope.spawn(move || run(name))).map(|run| run.join().unwrap()));
    let table = database.select("SELECT * FROM dim ORDER BY code");
    for (name, answers) in names.iter().zip(&runs) {
        assert_eq!(lines(&answers.values().map(|synced| synced.row.clone()).collect::<Vec<_>>()), table);
        assert!(answers.values().all(|synced| synced.ours == (synced.row[2] == (*name).into())));
        assert_eq!(run(name), *answers, "a resumed run is told the same");
        dimension(database).forget(name).unwrap();
    }
    assert!(database.select("SELECT * FROM lkp_inserts").is_empty());
}

fn synchronize_refuses_what_it_cannot_do(database: &Database) {
    create_dimension(database);
    let mut session = dimension(database);
    fails(session.require_unique(&[2]), Job, "CREATE UNIQUE INDEX");
    fails(session.require_unique(&[1, 2]), Job, "needs a unique constraint");
    fails(session.fetch(&[(1, Datum::Null)], "run"), Data, "cannot be NULL");
    fails(session.insert(&[0], &[Datum::Null; 3], None, "run"), Data, "cannot be NULL");
    database.run("CREATE TABLE plain (sk bigint, code bigint UNIQUE)");
    let mut session = Session::open(&database.table("plain"), &shape("")).unwrap();
    fails(session.insert(&[1], &[Datum::Null, Datum::Int(1)], Some(0), "run"), Job, "does not fill `sk`");
    assert!(database.select("SELECT * FROM plain").is_empty());
}
