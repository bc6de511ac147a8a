//! An output finds the rows that a lookup would find.

use super::{Database, fails, load, on_both};
use crate::error::ErrorKind::Data;
use crate::error::Result;
use crate::table::database::{Mode, is_applied};
use crate::table::samples::columns;

on_both!(
    every_spelling_of_a_key_is_found,
    a_large_table_is_searched_for_other_spellings_too,
    a_row_that_a_trigger_skips_is_not_missing,
    a_view_takes_every_mode,
    a_change_without_its_row_fails_and_names_the_key,
    computed_columns_are_left_to_the_database,
);

/// Writes rows with the key `k`, in a run of their own.
pub(super) fn write(database: &Database, table: &str, mode: Mode, list: &str, rows: &[&str]) -> Result<()> {
    let list = if mode == Mode::Changes { format!("change string; {list}") } else { list.to_owned() };
    load(&fastrand::u64(..).to_string(), &[(&database.destination(table, mode, &["k"], &columns(&list)), rows)])
}

fn every_spelling_of_a_key_is_found(database: &Database) {
    let in_both = [
        ("text", "int", "7", "('7'), ('007'), ('+7')", "'70'"),
        ("text", "decimal(5,2)", "1.5", "('1.5'), ('1.50'), ('01.500')", "'15'"),
        ("text", "timestamp", "2024-05-06 08:00:00", "('2024-05-06T08:00:00'), ('2024-05-06 08:00:00.000')", "'soon'"),
        ("text", "bool", "true", "('true'), ('TRUE')", "'false'"),
    ];
    let in_sqlite = [
        (
            "datetime",
            "timestamp",
            "2024-05-06 00:00:00",
            "('2024-05-06'), ('2024-05-06 00:00:00.000000')",
            "'2024-05-07'",
        ),
        ("datetime", "string", "2024-05-06T08:00:00", "('2024-05-06 08:00:00'), ('2024-05-06 08:00:00.0')", "1"),
        ("boolean", "bool", "true", "(1), ('true')", "0"),
        ("", "string", "7", "(7), ('7')", "'07'"),
        ("", "int", "7", "(7), ('7'), (7.0), ('07')", "8"),
        ("blob", "binary", "6162", "(x'6162'), ('6162')", "x'61'"),
    ];
    let in_postgres = [("char(4)", "int", "7", "('7'), ('07')", "'8'"), ("char(4)", "string", "a", "('a')", "'b'")];
    for (native, ty, key, spellings, other) in in_both.iter().chain(database.choose(&in_sqlite[..], &in_postgres)) {
        database.run(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (k {native}, v text); INSERT INTO t (k) VALUES {spellings}; \
             INSERT INTO t VALUES ({other}, 'other')"
        ));
        let list = format!("k {ty}; v string");
        for (mode, change, expected) in [
            (Mode::Update, "", spellings.matches('(').count()),
            (Mode::Upsert, "", spellings.matches('(').count()),
            (Mode::Changes, "update|", spellings.matches('(').count()),
            (Mode::Delete, "", 0),
        ] {
            let written = write(database, "t", mode, &list, &[&format!("{change}{key}|{mode:?}")]);
            if mode == Mode::Changes && expected > 1 {
                fails(written, Data, "more than one row to update");
                continue;
            }
            written.unwrap();
            let mut values = vec![format!("{mode:?}"); expected];
            values.push("other".into());
            assert_eq!(database.select("SELECT v FROM t ORDER BY v"), values, "{mode:?} of {ty} in `{native}`");
        }
    }
}

fn a_large_table_is_searched_for_other_spellings_too(database: &Database) {
    database.run(
        "CREATE TABLE t (k text PRIMARY KEY, v text); \
         WITH RECURSIVE n(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM n WHERE k < 120000) \
         INSERT INTO t (k) SELECT CAST(k AS text) FROM n; INSERT INTO t (k) VALUES ('007')",
    );
    write(database, "t", Mode::Update, "k int; v string", &["7|new"]).unwrap();
    assert_eq!(database.select("SELECT k FROM t WHERE v = 'new' ORDER BY k"), ["007", "7"]);
}

fn a_row_that_a_trigger_skips_is_not_missing(database: &Database) {
    database.run("CREATE TABLE t (k bigint, v text); INSERT INTO t VALUES (1, 'a')");
    database.run(database.choose(
        "CREATE TRIGGER u BEFORE UPDATE ON t BEGIN SELECT RAISE(IGNORE);END; \
         CREATE TRIGGER d BEFORE DELETE ON t BEGIN SELECT RAISE(IGNORE);END",
        "CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL;END'; \
         CREATE TRIGGER s BEFORE UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION skip()",
    ));
    write(database, "t", Mode::Upsert, "k int; v string", &["1|b", "2|b"]).unwrap();
    write(database, "t", Mode::Changes, "k int; v string", &["update|1|c", "delete|2|"]).unwrap();
    assert_eq!(database.select("SELECT * FROM t ORDER BY k"), ["1|a", "2|b"]);
}

/// The triggers report no changed row in either database.
fn a_view_takes_every_mode(database: &Database) {
    database.run("CREATE TABLE t (k bigint, v text); CREATE VIEW w AS SELECT DISTINCT * FROM t");
    for (event, action) in [
        ("INSERT", "INSERT INTO t VALUES (new.k, new.v)"),
        ("UPDATE", "UPDATE t SET v = new.v WHERE k = old.k"),
        ("DELETE", "DELETE FROM t WHERE k = old.k"),
    ] {
        let trigger = format!("CREATE TRIGGER on_{event} INSTEAD OF {event} ON w FOR EACH ROW");
        database.run(&database.choose(
            format!("{trigger} BEGIN {action};END"),
            format!(
                "CREATE FUNCTION on_{event}() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {action};RETURN NULL;END'; \
                 {trigger} EXECUTE FUNCTION on_{event}()"
            ),
        ));
    }
    let step = |mode, rows: &[&str]| write(database, "w", mode, "k int; v string", rows).unwrap();
    step(Mode::Insert, &["1|a", "2|a", "3|a"]);
    step(Mode::Upsert, &["1|b", "4|b"]);
    step(Mode::Changes, &["delete|2|", "update|3|c"]);
    step(Mode::Delete, &["4|"]);
    assert_eq!(database.select("SELECT * FROM t ORDER BY k"), ["1|b", "3|c"]);
}

fn a_change_without_its_row_fails_and_names_the_key(database: &Database) {
    database.run("CREATE TABLE t (k bigint PRIMARY KEY, v text)");
    let output = database.destination("t", Mode::Changes, &["k"], &columns("change string; k int; v string"));
    for change in ["update", "delete"] {
        let result = load("run", &[(&output, &["insert|1|a", &format!("{change}|42|b")])]);
        fails(result, Data, &format!("row 2: there is no row to {change} for the key k = 42"));
        assert!(database.select("SELECT * FROM t").is_empty() && !is_applied(&database.url, "run", None).unwrap());
    }
}

fn computed_columns_are_left_to_the_database(database: &Database) {
    database.run("CREATE TABLE t (k bigint, n bigint, twice bigint GENERATED ALWAYS AS (2 * n) STORED)");
    let step = |mode, rows: &[&str]| write(database, "t", mode, "k int; n int; twice int", rows).unwrap();
    step(Mode::Insert, &["1|1|0"]);
    step(Mode::Upsert, &["1|5|0", "2|7|"]);
    assert_eq!(database.select("SELECT * FROM t ORDER BY k"), ["1|5|10", "2|7|14"]);
}

#[test]
#[cfg(feature = "sqlite")]
fn affinity_rounds_nothing() {
    let database = Database::sqlite();
    for (native, ty, value, stored) in [
        ("numeric", "string", "98765432109876543210.55", None),
        ("numeric", "string", " 0.12345678901234567890 ", None),
        ("numeric", "string", "1e400", None),
        ("integer", "string", "9223372036854775808", None),
        ("integer", "decimal(30,2)", "12345678901234567.25", None),
        ("real", "int", "9007199254740993", None),
        ("real", "string", "9007199254740993", None),
        ("numeric", "string", "9007199254740993.00", Some("9007199254740993")),
        ("numeric", "string", "1.50", Some("1.5")),
        ("numeric", "string", "n/a", Some("n/a")),
        ("text", "double", "0.30000000000000004", Some("0.30000000000000004")),
        ("", "decimal(30,2)", "12345678901234567.25", Some("12345678901234567.25")),
    ] {
        database.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (k {native})"));
        let result = write(&database, "t", Mode::Insert, &format!("k {ty}"), &[value]);
        match stored {
            None => drop(fails(result, Data, "would round")),
            Some(stored) => assert_eq!(result.map(|()| database.select("SELECT * FROM t")).unwrap(), [stored]),
        }
    }
}
