//! What only PostgreSQL's driver has. The tests for PostgreSQL without ODBC run through it too.

use super::Server;
use crate::error::ErrorKind::{Data, Job, Storage};
use crate::table::database::tests::{Database, fails, read};
use crate::table::database::{Mode, open};
use crate::table::samples::{columns, lines, read_all, shape};
use crate::table::{Chunk, Reader};

impl Server {
    /// A schema of its own.
    fn postgres(more: &str) -> Self {
        let schema = format!("test_{}", fastrand::u64(..));
        let server = Self::new(&format!("ConnSettings=SET search_path TO {schema};{more}"));
        server.database.run(&format!("CREATE SCHEMA {schema}"));
        server
    }

    /// A new table with the rows of a query, and a reader that has given the first of them.
    fn after_first_row(&self, query: &str) -> (String, Box<dyn Reader>) {
        let table = self.table("t");
        self.database.run(&format!("CREATE TABLE {table} AS {query}"));
        let mut reader = open(&self.database.table(&table), &shape("")).unwrap();
        assert!(reader.next(&mut Chunk::default(), 1, 1).unwrap());
        (table, reader)
    }

    /// With this protocol, a statement that fails does not take its transaction with it, as the standard says.
    pub(super) fn plain_postgres() -> Self {
        let server = Self::postgres("LKP_DIALECT=plain;BoolsAsChar=0;Protocol=7.4-2");
        server.database.run("CREATE DOMAIN blob AS bytea");
        server
    }
}

impl Database {
    pub fn postgres_through_odbc() -> Self {
        Self { url: Server::postgres("").database.url.clone(), folder: None }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn native_types_are_read_or_named() {
    let database = Database::postgres_through_odbc();
    let known = "SELECT 1::int2 a, 0.1::float4 b, 1.50::numeric c, 'x'::char(2) d, '{\"a\": 1}'::jsonb e, \
                 '2024-01-31 10:00+01'::timestamptz f, 2::numeric(28,6) g";
    assert_eq!(database.select(known), ["1|0.1|1.50|x |{\"a\": 1}|2024-01-31 09:00:00|2.000000"]);
    let untyped = open(&database.query(known, &[]), &shape("")).unwrap().untyped();
    assert_eq!(untyped, [false, false, true, false, false, false, false]);
    let array = database.query("SELECT 1 n, ARRAY[1, 2] list", &[]);
    fails(read(&array, ""), Job, "column `list` has the type integer[]");
    assert_eq!(read(&array, "list string").unwrap(), ["1|{1,2}"]);
    assert!(database.select("SELECT 'infinity'::date d")[0].starts_with("1: column `d`"));
    fails(read(&database.query("SELECT 1 / (3 - n) FROM generate_series(1, 5) n", &[]), ""), Data, "division by zero");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_identity_goes_on_after_the_values_written() {
    let server = Server::postgres("");
    server.database.run("CREATE TABLE t (sk int GENERATED ALWAYS AS IDENTITY, k int, c char(2), b bit(3))");
    server.write("t", Mode::Upsert, &["k"], "sk int; k int; c string; b string", &["7|1|ab|101"]).unwrap();
    fails(server.write("t", Mode::Update, &["k"], "sk int; k int", &["8|1"]), Data, "is an identity");
    fails(server.write("t", Mode::Insert, &[], "c string", &["ab", "abc"]), Data, "row 2: value too long");
    server.database.insert("t", &columns("k int"), &[vec![2.into()]]).unwrap();
    assert_eq!(
        server.database.select("SELECT k, sk > 7, c, CAST(b AS text) FROM t ORDER BY k"),
        ["1|false|ab|101", "2|true||"]
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lost_connection_is_never_a_short_table() {
    let database = Database::postgres_through_odbc();
    let text =
        "SELECT CASE WHEN n = 5000 THEN pg_terminate_backend(pg_backend_pid()) END FROM generate_series(1, 9999) n";
    fails(read(&database.query(text, &[]), ""), Storage, "run the same command again");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_in_packed_ranges_has_the_rows_that_a_cursor_gives() {
    let database = Database::postgres_through_odbc();
    database.run(
        "CREATE TABLE t (n int, gone int, s text COLLATE \"POSIX\", c char(3) COLLATE \"C\", b bool, x numeric, \
                         f float4, at timestamptz, bytes bytea, j jsonb, address inet); \
         ALTER TABLE t DROP COLUMN gone; \
         INSERT INTO t SELECT n, (ARRAY['', NULL, 'é \"(a,b)\" \\', E'a\\nb'])[n % 4 + 1], NULLIF(CAST(n % 50 AS text), '7'), \
           NULLIF(n % 3, 0) = 1, n / 8.0, n / 10.0, to_timestamp(n * 1000.5), decode('00ff01', 'hex'), '[1]', '10.0.0.1' \
           FROM generate_series(1, 30000) n; \
         DELETE FROM t WHERE n BETWEEN 100 AND 9000",
    );
    let assert_same = || {
        let rows = read(&database.table("t"), "address string").unwrap();
        assert!(rows == read(&database.query("SELECT * FROM t", &[]), "address string").unwrap());
        rows.len()
    };
    assert_eq!(assert_same(), 21_099);
    // The first is what lkp puts between two values, and the second for NULL. The server compresses the last.
    for text in ["chr(1)", "chr(2)", "'a' || chr(2)", "repeat('x', 50000)"] {
        database.run(&format!("UPDATE t SET s = {text} WHERE n = 20000"));
        assert_eq!(assert_same(), 21_099);
    }
    database.run("CREATE TABLE heir () INHERITS (t); INSERT INTO heir (n) VALUES (0)");
    assert_eq!(assert_same(), 21_100);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn all_packed_ranges_show_the_table_at_one_moment() {
    let server = Server::postgres("");
    let (table, mut reader) = server.after_first_row("SELECT n, repeat('x', 100) s FROM generate_series(1, 40000) n");
    let database = &server.database;
    let is_packing = format!("SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'SELECT count(*), 0 %{table}%'");
    assert_eq!(database.select(&is_packing), ["1"]);

    database.run(&format!("UPDATE {table} SET n = -n WHERE n % 100 = 0; DELETE FROM {table} WHERE n > 39000"));
    let numbers = lines(&read_all(&mut *reader).unwrap()).into_iter().map(|line| line.replace('x', ""));
    assert!(numbers.eq((2..=40_000).map(|n| format!("{n}|"))));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn compressed_values_are_not_packed() {
    let server = Server::postgres("");
    let (table, _reader) = server.after_first_row("SELECT repeat('x', 50000) s FROM generate_series(1, 500)");
    let statements = format!(
        "SELECT left(query, 5) FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE relation = to_regclass('{table}')"
    );
    assert_eq!(server.database.select(&statements), ["FETCH"]);
}
