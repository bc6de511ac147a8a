use super::{Database, fails, load, on_both, read};
use crate::error::ErrorKind::{Data, Job};
use crate::table::database::{Mode, check, is_applied};
use crate::table::samples::{columns, parse};

on_both!(
    modes_apply_in_row_order,
    a_run_is_applied_once,
    a_broken_constraint_undoes_every_output,
    names_are_quoted,
    nothing_is_rounded,
    check_finds_mistakes_and_writes_nothing,
);

fn modes_apply_in_row_order(database: &Database) {
    database.run("CREATE TABLE t (k bigint UNIQUE, v text)");
    let step = |mode, list, rows: &[&str]| {
        let key: &[&str] = if mode == Mode::Insert { &[] } else { &["K"] };
        load(&format!("{mode:?}"), &[(&database.destination("t", mode, key, &columns(list)), rows)]).unwrap();
        database.select("SELECT * FROM t ORDER BY k NULLS LAST")
    };
    let pair = "k int; v string";
    assert_eq!(step(Mode::Insert, pair, &["1|a", "2|b", "|null"]), ["1|a", "2|b", "|null"]);
    assert_eq!(step(Mode::Upsert, pair, &["2|B", "3|c", "3|C", "|NULL"]), ["1|a", "2|B", "3|C", "|NULL"]);
    assert_eq!(step(Mode::Update, "V string; k int", &["x|1", "|1", "y|9"]), ["1|", "2|B", "3|C", "|NULL"]);
    assert_eq!(step(Mode::Delete, "k int; other bool", &["2|true", "|", "9|"]), ["1|", "3|C"]);
    let changes = ["delete|1|", "insert|1|new", "update|3|changed"];
    assert_eq!(step(Mode::Changes, "change string; k int; v string", &changes), ["1|new", "3|changed"]);
}

fn a_run_is_applied_once(database: &Database) {
    let output = database.destination("t", Mode::Insert, &[], &columns("n int"));
    assert!(!is_applied(&database.url, "first", None).unwrap());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| load("first", &[(&output, &["1", "2"])]).unwrap());
        }
    });
    assert!(is_applied(&database.url, "first", None).unwrap() && !is_applied(&database.url, "second", None).unwrap());
    load("second", &[(&output, &["3"])]).unwrap();
    assert_eq!(database.select("SELECT n FROM t ORDER BY n"), ["1", "2", "3"]);
}

fn a_broken_constraint_undoes_every_output(database: &Database) {
    database.run("CREATE TABLE a (n bigint); CREATE TABLE b (n bigint PRIMARY KEY); INSERT INTO b VALUES (2)");
    let [a, b] = ["a", "b"].map(|table| database.destination(table, Mode::Insert, &[], &columns("n int")));
    let attempt = || load("run", &[(&a, &["1"]), (&b, &["1", "2"])]);
    assert!(fails(attempt(), Data, "a constraint is violated").message().contains("table `b`"));
    assert!(database.select("SELECT n FROM a").is_empty() && !is_applied(&database.url, "run", None).unwrap());
    database.run("DELETE FROM b");
    attempt().unwrap();
    assert_eq!(database.select("SELECT n FROM a UNION ALL SELECT n FROM b ORDER BY n"), ["1", "1", "2"]);
}

fn names_are_quoted(database: &Database) {
    let (table, columns) = ("it's \"a\"; --$$ table", columns("select int; \"x\" 'y' \\$1?2 string"));
    load("run", &[(&database.destination(table, Mode::Upsert, &["select"], &columns), &["1|a", "1|b"])]).unwrap();
    assert_eq!(read(&database.table(table), "").unwrap(), ["1|b"]);
}

fn nothing_is_rounded(database: &Database) {
    database.run("CREATE TABLE t (d decimal(5,2), wide decimal(30,2), at timestamp, f double precision)");
    let insert = |column, value| database.insert("t", &columns(column), &parse(&columns(column), &[value]));
    fails(insert("d decimal(6,3)", "1.005"), Data, "row 1: column `d`");
    let (column, value) = database
        .choose(("wide decimal(30,2)", "12345678901234567890.12"), ("at timestamp", "2024-01-31 10:00:00.000000001"));
    fails(insert(column, value), Data, "would round");
    insert("d decimal(6,3)", "1.500").unwrap();
    assert_eq!(database.select("SELECT d FROM t"), ["1.50"]);
}

fn check_finds_mistakes_and_writes_nothing(database: &Database) {
    let check = |table, mode, key: &[&str], list| check(&database.destination(table, mode, key, &columns(list)));
    check("new", Mode::Insert, &[], "n int").unwrap();
    database.run("CREATE TABLE t (name text)");
    fails(check("t", Mode::Insert, &[], "nome string"), Job, "did you mean `name`?");
    fails(check("t", Mode::Update, &[], "name string"), Job, "needs a `key`");
    fails(check("t", Mode::Delete, &["id"], "name string"), Job, "the key `id`");
    check("t", Mode::Upsert, &["name"], "name string").unwrap();
    for table in ["new", "lkp_runs"] {
        fails(read(&database.table(table), ""), Job, table);
    }
}
