//! The SQL of each dialect, recorded without a server.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use super::link::{Failure, Kind, Link, ResultColumn};
use super::product::Product;
use super::{Odbc, Server};
use crate::error::Result;
use crate::table::database::connection::EachFramedRow;
use crate::table::database::connection_string::ConnectionString;
use crate::table::database::field::push_cell;
use crate::table::database::*;
use crate::table::samples::{self, columns, every_type, parse, read_all, shape};
use crate::value::{Datum, Value};

type Statements = Arc<Mutex<BTreeSet<String>>>;

thread_local! {
    static STATEMENTS: Statements = Statements::default();
}

/// The URL `odbc:Driver=recorder;LKP_DIALECT=…` connects to this.
pub(super) fn recorder(attributes: &ConnectionString) -> Result<Odbc> {
    let product = Product::chosen_as(attributes.dialect().unwrap())?;
    let has_upper_case_names = product == Product::Oracle;
    let server = Server { product, is_mariadb: false, quote: '"', has_upper_case_names, has_transactions: true };
    Odbc::new(Box::new(Recorder { statements: STATEMENTS.with(Arc::clone) }), server)
}

/// Every table has these columns, of which `id` is an identity and `k` is unique.
const COLUMNS: [(&str, Kind, usize, i16, &str); 6] = [
    ("id", Kind::Int, 19, 0, "bigint"),
    ("k", Kind::Text, 20, 0, "varchar"),
    ("c", Kind::PaddedText, 3, 0, "char"),
    ("d", Kind::Decimal, 9, 2, "decimal"),
    ("at", Kind::Timestamp, 23, 3, "datetime"),
    ("run", Kind::Int, 19, 0, "bigint"),
];
const LIST: &str = "id int; k string; c string; d decimal(9,2); at timestamp";
const ROWS: [&str; 2] = ["1|1|a|1.5|2024-01-31 10:00:00.003", "2|2|||"];

/// Answers just well enough for lkp to go on to its next statement. Only a table with `new` in its name is missing.
struct Recorder {
    statements: Statements,
}

impl Recorder {
    /// Returns whether the statement is about the missing table.
    fn note(&self, sql: &str, values: &[Datum<'_>]) -> bool {
        // SQL Server has the lowest limit.
        assert!(sql.matches('?').count() == values.len() && values.len() < 2100, "{sql}");
        self.statements.lock().unwrap().insert(sql.to_owned());
        let created =
            self.statements.lock().unwrap().iter().any(|sql| sql.starts_with("CREATE") && sql.contains("KEY"));
        !created && format!("{sql}{}", values.first().copied().unwrap_or_default()).to_lowercase().contains("new")
    }
}

impl Link for Recorder {
    fn describe(&mut self, sql: &str, values: &[Datum<'_>]) -> Result<Vec<ResultColumn>> {
        self.note(sql, values);
        let column = |&(name, kind, size, scale, type_name): &(&str, Kind, usize, i16, &str)| ResultColumn {
            name: name.into(),
            kind,
            size,
            scale,
            type_name: type_name.into(),
        };
        Ok(COLUMNS.iter().take(if sql.contains("SELECT * ") { COLUMNS.len() } else { 1 }).map(column).collect())
    }

    fn query(&mut self, sql: &str, values: &[Datum<'_>], _: &[bool], each: EachFramedRow<'_>) -> Result<()> {
        let (is_missing, has) = (self.note(sql, values), |words: &[&str]| words.iter().any(|word| sql.contains(word)));
        let rows: &[&[&str]] = match () {
            () if is_missing && has(&["OBJECT_ID"]) => &[],
            () if has(&["is_identity"]) => &[&["id", "1"]],
            () if has(&["is_unique", "uniqueness", "non_unique"]) => &[&["PRIMARY", "k"]],
            () if has(&["SELECT 0"]) => &[&["0", "1", "a", "1.5", "2024-01-31 10:00:00.003"]],
            () if has(&["SELECT 1 ", "SELECT GET_LOCK", "COUNT", "MAX", "outputs", "OUTPUTS"]) => &[&["1"]],
            () => &[],
        };
        rows.iter().try_for_each(|cells| {
            let mut row = Vec::new();
            cells.iter().for_each(|cell| push_cell(&[cell.as_bytes()], &mut row));
            each(&row)
        })
    }

    fn execute(&mut self, sql: &str, rows: &[&[Datum<'_>]], picked: &[usize]) -> Result<u64, Failure> {
        match self.note(sql, &Vec::from_iter(picked.iter().map(|&at| rows[0][at]))) && sql.starts_with("SELECT 1 FROM")
        {
            true => Err(Failure { state: "42S02".into(), number: 0, message: String::new() }),
            false => Ok(rows.len() as u64),
        }
    }

    fn begin(&mut self) -> Result<()> {
        Ok(())
    }

    fn end(&mut self, _: bool) -> Result<()> {
        Ok(())
    }

    fn unique_indexes(&mut self, _: Option<&str>, _: &str, _: EachFramedRow<'_>) -> Result<()> {
        Ok(())
    }
}

/// Does all that lkp can do with a database, and returns the distinct statements.
fn statements_of(dialect: &str) -> BTreeSet<String> {
    let url = Url::parse(&format!("odbc:Driver=recorder;LKP_DIALECT={dialect}"), ".".as_ref()).unwrap();
    let destination = |table: &str, mode, key: &[&str], list: Vec<_>| Destination {
        key: key.iter().map(|name| name.to_string()).collect(),
        ..Destination::new(url.clone(), table.into(), mode, list)
    };
    let write = |destination: &Destination, rows: &[&str]| {
        check(destination).unwrap();
        let rows = samples::reader(&destination.columns, &parse(&destination.columns, rows));
        apply("run", &label_of([destination].into_iter(), 0), vec![(destination, rows)]).unwrap();
    };
    let mut all = BTreeSet::new();
    let mut collect = || all.append(&mut STATEMENTS.with(Arc::clone).lock().unwrap());
    let mut connection = connection::connect(&url, false).unwrap();
    connection.check_table("dw.new", Mode::Insert).unwrap();
    collect();
    connection.create("dw.new", &every_type(), &[0, 1, 10]).unwrap();
    collect();
    connection.create("new", &every_type(), &[]).unwrap();

    for mode in [Mode::Insert, Mode::Upsert, Mode::Update, Mode::Delete] {
        for key in [&["k"][..], &["c", "d", "at"]] {
            write(&destination("dw.t", mode, key, columns(LIST)), &ROWS);
        }
    }
    write(
        &destination("t", Mode::Changes, &["k"], columns("change string; k int; c string")),
        &["update|1|a", "insert|2|b"],
    );
    for scope in [Scope::default(), Scope { places: vec![1], columns: columns("k string"), values: vec!["a".into()] }] {
        let run_column = Some(RunColumn { name: "run".into(), run: 1 });
        write(
            &Destination { replaces: Some(scope), run_column, ..destination("t", Mode::Insert, &[], columns(LIST)) },
            &ROWS,
        );
    }
    is_applied(&url, "run", None).unwrap();

    let changes = Way::Changes { key: vec!["k".into()], columns: columns("k string; id int"), compared: vec![0, 1] };
    let [first, second] =
        [changes, Way::RunColumn("run".into())].map(|way| Written { table: "t".into(), rows: 1, way });
    let rows = |_, section, list: Vec<_>| {
        Ok((section != Section::Deleted).then(|| samples::reader(&list, &parse(&list, &["1|1"]))))
    };
    Reversal {
        run: 1,
        run_id: "run",
        id: "undo",
        nth: 0,
        outputs: &[&first, &second],
        rows: &rows,
        force: false,
        warn: &drop,
    }
    .apply(&url, true)
    .unwrap();

    let query = |text: &str| Relation::Query { text: text.into(), parameters: vec![("p".into(), Value::Int(1))] };
    let probe = parse(&columns(LIST), &ROWS[..1]).remove(0);
    let probes = Vec::from_iter(probe.iter().map(Value::datum).cycle().take(1000 * probe.len()));
    for relation in [
        Relation::Table("t".into()),
        query("SELECT * FROM t WHERE id > $$p"),
        query("WITH w AS (SELECT * FROM t) SELECT * FROM w ORDER BY id"),
    ] {
        let source = Source { url: url.clone(), relation };
        read_all(&mut *open(&source, &shape("")).unwrap()).unwrap();
        read_all(&mut *open_since(&source, &shape(""), 4, probes[4]).unwrap()).unwrap();
        let mut session = Session::open(&source, &shape("")).unwrap();
        for test in [Test::Equal, Test::AtMost] {
            let terms = Vec::from_iter((0..probe.len()).map(|at| (at, test)));
            session
                .candidates(
                    &terms,
                    &probes[..if source.is_table() { probes.len() } else { terms.len() }],
                    &mut |_, _| Ok(()),
                )
                .unwrap();
        }
        if source.is_table() {
            assert_eq!(session.require_unique(&[1]).is_ok(), dialect != "plain");
            session.require_writable().and_then(|()| session.forget("run")).unwrap();
            let inserted = session.insert(&[1], &[&probes[..5], &[Datum::Null]].concat(), Some(0), "run");
            assert!(inserted.unwrap_err().message().contains("is not found by its key"));
        }
    }
    collect();
    all
}

#[test]
fn each_dialect_has_its_own_forms() {
    let sql_server = [
        "SET IDENTITY_INSERT [dw].[t] ON",
        "INSERT INTO [dw].[t] ([id], [k], [c], [d], [at]) VALUES (?, ?, ?, ?, ?)",
        "DELETE FROM [dw].[t] WHERE [c] = ? AND [d] = ? AND [at] = CAST(? AS DATETIME)",
        "WITH w AS (SELECT * FROM t) SELECT [id], [k], [c], [d], [at], [run] FROM (SELECT * FROM w ORDER BY id OFFSET 0 ROWS)",
        "SAVE TRANSACTION",
    ];
    let oracle = [
        r#"CREATE TABLE "DW"."NEW" ("S" VARCHAR2(255 CHAR) NOT NULL, "I" NUMBER(19) NOT NULL"#,
        r#"INSERT INTO "LKP_RUNS" ("RUN_ID""#,
    ];
    for (dialect, starts) in [("sqlserver", &sql_server[..]), ("oracle", &oracle)] {
        let statements = statements_of(dialect);
        for start in starts {
            assert!(statements.iter().any(|sql| sql.starts_with(start)), "{dialect} lacks {start}");
        }
    }
}

#[test]
#[ignore = "needs sqlglot"]
fn sqlglot_parses_every_statement() {
    // It lacks much of PostgreSQL's grammar, which the tests with a real server cover.
    for dialect in ["sqlserver", "oracle", "mysql", "plain"] {
        let mut parser = Command::new("scripts/check-sql").arg(dialect).stdin(Stdio::piped()).spawn().unwrap();
        parser.stdin.take().unwrap().write_all(&serde_json::to_vec(&statements_of(dialect)).unwrap()).unwrap();
        assert!(parser.wait().unwrap().success(), "{dialect}");
    }
}
