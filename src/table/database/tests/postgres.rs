//! What only PostgreSQL has. The server's certificate is for 127.0.0.1, and PGSSLROOTCERT names its signer.

use std::path::Path;

use super::{Database, fails, load, read, server};
use crate::error::ErrorKind::{Data, Job, Storage};
use crate::error::Result;
use crate::table::database::{Mode, Url, check, is_applied, open};
use crate::table::samples::{columns, lines, shape, take};

fn is_encrypted(url: Url) -> Result<bool> {
    let database = Database { url, folder: None };
    Ok(read(&database.query("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", &[]), "")? == ["true"])
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_follows_sslmode() {
    for mode in ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] {
        let expected = !["disable", "allow"].contains(&mode);
        assert_eq!(is_encrypted(server(&format!("sslmode={mode}"))).unwrap(), expected, "{mode}");
    }
    assert!(is_encrypted(server("host=localhost&sslmode=verify-ca")).unwrap());
    fails(is_encrypted(server("host=localhost&sslmode=verify-full")), Storage, "not valid for name");
    fails(is_encrypted(server("sslrootcert=system")), Storage, "UnknownIssuer");
    fails(is_encrypted(server("sslmode=always")), Job, "unknown `sslmode`");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn variables_alone_reach_the_server() {
    let url = Url::parse("postgres://", Path::new(".")).unwrap();
    assert_eq!(url, server(""));
    assert!(is_encrypted(url).unwrap());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_wrong_password_is_not_shown() {
    let error = fails(is_encrypted(server("password=s3cret%27")), Storage, "password authentication failed");
    assert!(!format!("{error:?}").contains("s3cret"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn native_types_are_read_or_named() {
    let database = Database::postgres();
    let known = "SELECT 1::int2 a, 0.5::float4 b, 1.50::numeric c, 'x'::char(2) d, '{\"a\": 1}'::jsonb e, \
                 '2024-01-31 10:00+01'::timestamptz f";
    assert_eq!(database.select(known), ["1|0.5|1.50|x |{\"a\": 1}|2024-01-31 09:00:00"]);
    let untyped = open(&database.query(known, &[]), &shape("")).unwrap().untyped();
    assert_eq!(untyped, [false, false, true, false, false, false]);
    let array = database.query("SELECT 1 n, ARRAY[1, 2] list", &[]);
    fails(read(&array, ""), Job, "column `list` has the type int4[]");
    assert_eq!(read(&array, "list string").unwrap(), ["1|{1,2}"]);
    assert_eq!(lines(&take(&mut *open(&array, &shape("")).unwrap(), &[true, false], 9).unwrap()), ["1"]);
    assert!(database.select("SELECT 'infinity'::date d")[0].starts_with("1: column `d`: the value is infinite"));
    fails(read(&database.query("SELECT 1 / (3 - n) FROM generate_series(1, 5) n", &[]), ""), Data, "division by zero");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lost_connection_is_never_a_short_table() {
    let database = Database::postgres();
    let text =
        "SELECT CASE WHEN n = 50000 THEN pg_terminate_backend(pg_backend_pid()) END FROM generate_series(1, 99999) n";
    fails(read(&database.query(text, &[]), ""), Storage, "run the same command again");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_load_that_loses_its_connection_can_be_repeated() {
    let database = Database::postgres();
    database.run("CREATE TABLE t (n int CONSTRAINT cut CHECK (n < 2 OR pg_terminate_backend(pg_backend_pid())))");
    let output = database.destination("t", Mode::Insert, &[], &columns("n int"));
    fails(load("run", &[(&output, &["1", "2"])]), Storage, "run the same command again");
    assert!(!is_applied(&database.url, "run", None).unwrap());
    database.run("ALTER TABLE t DROP CONSTRAINT cut");
    load("run", &[(&output, &["1", "2"])]).unwrap();
    assert_eq!(database.select("SELECT n FROM t"), ["1", "2"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn check_finds_a_read_only_database() {
    let database = Database { url: server("options=-cdefault_transaction_read_only%3Don"), folder: None };
    fails(check(&database.destination("t", Mode::Insert, &[], &columns("n int"))), Job, "read-only");
}
