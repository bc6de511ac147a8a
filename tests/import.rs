//! `lkp import`, and the jobs that it writes, against the tables of fixtures/powercenter/tables.sql.
#![cfg(all(feature = "cli", feature = "sqlite"))]
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

const SALES: &str = include_str!("fixtures/powercenter/sales.xml");
const DYNAMIC: &str = include_str!("fixtures/powercenter/dynamic.xml");
const JOINS: &str = include_str!("fixtures/mappings/joins.xml");
const PARTS: &str = include_str!("fixtures/mappings/parts.xml");
const PRICE: &str = "m_orders.lkp_price.toml";
const COUNTRY: &str = "m_orders.lkp_country.toml";
const TAX: &str = "m_orders.lkp_tax.toml";
const CUSTOMER: &str = "m_customers.lkp_customer.toml";

struct Project(TempDir);

impl Project {
    fn new(export: impl AsRef<[u8]>) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        fs::write(project.path("export.xml"), export).unwrap();
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn lkp(&self, arguments: &[&str]) -> Output {
        Command::new(env!("CARGO_BIN_EXE_lkp")).current_dir(&self.0).args(arguments).output().unwrap()
    }

    fn succeed(&self, arguments: &[&str]) -> String {
        let output = self.lkp(arguments);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn refusal(&self, arguments: &[&str]) -> String {
        let output = self.lkp(arguments);
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    }

    fn import(&self) -> Value {
        serde_json::from_str(&self.succeed(&["import", "export.xml", "-o", "jobs", "--json"])).unwrap()
    }

    fn text(&self, job: &str) -> String {
        fs::read_to_string(self.path("jobs").join(job)).unwrap()
    }

    fn keys(&self, job: &str) -> Value {
        toml::from_str(&self.text(job)).unwrap()
    }

    /// Checks a job and runs it; returns its output.
    fn run(&self, job: &str, input: &str) -> String {
        let _ = fs::remove_file(self.path("jobs/tables.db"));
        let database = rusqlite::Connection::open(self.path("jobs/tables.db")).unwrap();
        database.execute_batch(include_str!("fixtures/powercenter/tables.sql")).unwrap();
        fs::write(self.path("jobs/input.csv"), input).unwrap();
        let path = format!("jobs/{job}");
        let connection = self.keys(job)["params"].get("connection").map(|_| "--param=connection=sqlite:tables.db");
        let arguments = |command| [command, path.as_str()].into_iter().chain(connection).collect::<Vec<_>>();
        self.succeed(&arguments("check"));
        self.succeed(&arguments("run"))
    }
}

fn imported(export: impl AsRef<[u8]>) -> (Project, Value) {
    let project = Project::new(export);
    let report = project.import();
    (project, report)
}

fn edited(export: &str, from: &str, to: &str) -> String {
    assert!(export.contains(from), "{from}");
    export.replace(from, to)
}

fn with_override(sql: &str) -> String {
    let start = SALES.find("SELECT p.PRODUCT").unwrap();
    edited(SALES, SALES[start..].split('"').next().unwrap(), sql)
}

fn files(report: &Value) -> Vec<&str> {
    report["jobs"].as_array().unwrap().iter().map(|job| job["file"].as_str().unwrap()).collect()
}

fn entry<'r>(report: &'r Value, file: &str) -> &'r Value {
    &report["jobs"][files(report).iter().position(|name| *name == file).unwrap()]
}

#[test]
fn an_sql_override_keeps_its_order_parameters_and_defaults() {
    let (project, report) = imported(SALES);
    assert_eq!(files(&report), [PRICE, COUNTRY, TAX]);
    let lookup = &project.keys(PRICE)["lookup"][0];
    assert_eq!(lookup["order_by"], json!(["PRICE DESC", "SINCE"]));
    assert!(!lookup["source"]["query"].as_str().unwrap().contains("ORDER"));
    assert!(lookup.get("inputs").is_none(), "a return port does not make a lookup unconnected");
    assert_eq!(
        project.run(PRICE, "in_PRODUCT#,in_DAY\n1,2024-01-15\n1,2024-06-01\n,2024-06-01\n3,2024-06-01\n"),
        "in_PRODUCT#,in_DAY,PRICE\n1,2024-01-15 00:00:00,5.00\n1,2024-06-01 00:00:00,7.50\n\
         2,2024-06-01 00:00:00,0.00\n3,2024-06-01 00:00:00,-1.00\n"
    );
}

#[test]
fn what_is_left_out_is_in_the_report_and_in_the_job() {
    let (project, report) = imported(SALES);
    let (notes, job) = (entry(&report, PRICE)["notes"].to_string(), project.text(PRICE));
    let comments = job.split("\n\n").next().unwrap();
    let printed = project.succeed(&["import", "export.xml", "-o", "jobs"]);
    for what in ["`Lookup Data Cache Size` = `512MB`", "REMARK", "NVL", "$$YEAR is a mapping variable", "WAREHOUSE"] {
        assert!(notes.contains(what) && comments.contains(what) && printed.contains(what), "{what}");
    }
    assert!(!notes.contains("Tracing Level"));
    assert!(printed.ends_with("3 jobs, 0 to finish by hand\n"));

    let (project, _) = imported(with_override("SELECT * FROM SALES.PRICES"));
    let printed = project.succeed(&["import", "export.xml", "-o", "jobs"]);
    assert!(printed.ends_with("3 jobs, 1 with SQL that not every database runs\n"), "{printed}");
    let (_, report) = imported(with_override("SELECT p.*, EXTRACT(YEAR FROM p.SINCE) FROM SALES.PRICES p"));
    let notes = entry(&report, PRICE)["notes"].to_string();
    assert!(notes.contains("`SALES.PRICES`") && !notes.contains("p.SINCE"), "{notes}");
}

#[test]
fn a_flat_file_is_read_with_the_layout_of_its_session() {
    let (project, _) = imported(SALES);
    let countries = b"code\tname\tvat\tjoined\nAT\t'\xD6ster\treich'\t20,0\t01.02.1995\nat\tAustria\t\t\n";
    fs::write(project.path("jobs/countries.dat"), countries).unwrap();
    assert_eq!(
        project.run(COUNTRY, "in_CODE\naT\nXX\n"),
        "in_CODE,NAME,VAT,JOINED\naT,Austria,,\naT,Öster\treich,20.0,1995-02-01 00:00:00\nXX,unknown,,\n"
    );
    let lookup = &project.keys(COUNTRY)["lookup"][0];
    assert_eq!((&lookup["nulls"], &lookup["sorted"]), (&json!("low"), &json!(true)));
}

#[test]
fn a_called_lookup_is_unconnected() {
    let (project, _) = imported(SALES);
    let lookup = &project.keys(TAX)["lookup"][0];
    assert_eq!((&lookup["inputs"], &lookup["cache"]), (&json!({ "in_STATE": "string" }), &json!("none")));
    assert_eq!(project.run(TAX, "in_STATE\nCA\nNY\n"), "in_STATE,RATE\nCA,0.07\nNY,\n");
}

#[test]
fn reusable_lookups_and_mapplets_get_a_job_for_each_way_they_are_run() {
    let (project, report) = imported(include_str!("fixtures/powercenter/reuse.xml"));
    let [daily, monthly, tax] = ["lkp_customer.s_daily.toml", "lkp_customer.s_monthly.toml", "mplt_tax.lkp_tax.toml"];
    assert_eq!(files(&report), [daily, monthly, tax]);
    assert_eq!(report["missing"], json!(["m_invoices/seller"]));
    assert_eq!(project.run(daily, "in_ID\n1\n2\n"), "in_ID,NAME\n1,Ada\n2,Bo\n");
    assert_eq!(project.run(monthly, "in_ID\n1\n2\n"), "in_ID,NAME\n1,\n2,Bo\n");
    assert_eq!([daily, monthly].map(|job| project.keys(job)["lookup"][0]["refresh"] == "never"), [true, false]);

    assert_eq!(project.run(tax, "in_STATE\nNY\n"), "in_STATE,RATE\nNY,0.05\n");
    assert_eq!(entry(&report, tax)["sessions"], json!(["s_daily", "s_monthly"]));
    assert!(project.text(tax).contains("FINANCE"));
}

#[test]
fn a_dynamic_lookup_inserts_and_updates() {
    let input = "in_ID,in_NAME,in_CITY$\n3,Cy,bern\n1,,rome\n1,Ava,rome\n2,Bob,oslo\n";
    let header = "in_ID,in_NAME,in_CITY$,SK,NAME,CITY,NewLookupRow\n3,Cy,bern,12,Cy,BERN,1\n1,,rome,10,Ada,LUND,0\n";
    let expected = |updated| format!("{header}1,Ava,rome,10,{updated},2\n2,Bob,oslo,11,Bo,OSLO,0\n");
    assert_eq!(imported(DYNAMIC).0.run(CUSTOMER, input), expected("Ava,ROME"));

    let (project, _) = imported(edited(DYNAMIC, r#"VALUE ="NO""#, r#"VALUE ="YES""#));
    assert_eq!(project.keys(CUSTOMER)["lookup"][0]["synchronize"], true);
    assert_eq!(project.run(CUSTOMER, input), expected("Ada,LUND"));
}

#[test]
fn an_order_by_is_matched_with_the_select_list() {
    for (sql, order, stays) in [
        ("SELECT * FROM PRICES p ORDER BY p.SINCE DESC NULLS FIRST;", json!(["SINCE DESC"]), false),
        ("SELECT PRODUCT, SINCE, p.AMOUNT AS PRICE FROM PRICES p order by AMOUNT asc", json!(["PRICE"]), false),
        ("SELECT * FROM PRICES ORDER BY SINCE LIMIT 5", json!(["SINCE"]), true),
        ("SELECT * FROM (SELECT * FROM PRICES ORDER BY 1) WHERE LIST != 'ORDER BY'", Value::Null, true),
    ] {
        let (project, report) = imported(with_override(sql));
        let lookup = &project.keys(PRICE)["lookup"][0];
        assert_eq!((&lookup["order_by"], &entry(&report, PRICE)["todo"]), (&order, &json!([])), "{sql}");
        assert_eq!(lookup["source"]["query"] == sql, stays, "{sql}");
    }
}

#[test]
fn a_job_that_needs_work_says_why_and_is_refused() {
    let filter = |sql| edited(SALES, "TAXES.SINCE &lt;= $$TODAY", sql);
    for (export, job, why) in [
        (with_override("SELECT * FROM a, b WHERE a.x = b.x(+)"), PRICE, "(+)"),
        (with_override("SELECT * FROM $$SCHEMA.PRICES"), PRICE, "$$SCHEMA"),
        (with_override("SELECT PRODUCT, SINCE, MAX(AMOUNT) FROM PRICES"), PRICE, "None is called: PRICE"),
        (with_override("SELECT * FROM PRICES ORDER BY ABS(AMOUNT)"), PRICE, "ABS(AMOUNT)"),
        (with_override("DELETE FROM PRICES"), PRICE, "not a SELECT"),
        (with_override("SELECT TOP 5 * FROM PRICES"), PRICE, "TOP"),
        (filter("SINCE > SYSDATE"), TAX, "SYSDATE"),
        (filter("SINCE > TO_DATE('2024', 'YYYY')"), TAX, "TO_DATE"),
        (filter("ISNULL(RATE, 0) > 0"), TAX, "ISNULL"),
        (filter("STATE IN ($$STATES)"), TAX, "$$STATES"),
        (filter("$$FILTER"), TAX, "$$FILTER"),
        (filter("1 = 1; DROP TABLE TAXES"), TAX, "more than one statement"),
        (filter("1 = 1) UNION (SELECT 1"), TAX, "brackets"),
        (edited(SALES, r#"DELIMITED ="YES""#, r#"DELIMITED ="NO""#), COUNTRY, "fixed-width"),
        (edited(SALES, "Direct", "Indirect"), COUNTRY, "Indirect"),
        (edited(SALES, "&apos;unknown&apos;", "TO_CHAR(SYSDATE)"), COUNTRY, "not a constant"),
        (edited(DYNAMIC, "UPPER", "AES_ENCRYPT"), CUSTOMER, "AES_ENCRYPT"),
    ] {
        let (project, report) = imported(export);
        assert!(entry(&report, job)["todo"].to_string().contains(why), "{why}: {report}");
        assert!(project.text(job).contains(why));
        assert!(project.refusal(&["run", &format!("jobs/{job}")]).contains("`todo`"), "{why}");
    }
}

#[test]
fn names_stay_names() {
    let (project, report) = imported(include_str!("fixtures/powercenter/hostile.xml"));
    let job = "_____._a____output__.toml";
    assert_eq!(files(&report), [job, "input.toml", "INPUT-2.toml", "_.toml"]);
    let count = |folder| fs::read_dir(project.path(folder)).unwrap().count();
    assert_eq!((count("."), count("jobs")), (2, 4));
    assert!(entry(&report, "INPUT-2.toml")["notes"].to_string().contains("Another job"));
    assert_eq!(Vec::from_iter(project.keys(job).as_object().unwrap().keys()), ["params", "input", "lookup", "output"]);
    let printed = project.succeed(&["import", "export.xml", "-o", "jobs"]) + &project.text(job);
    assert!(!printed.contains(|c: char| c.is_control() && c != '\n'));
    assert_eq!(project.run(job, "Matched\n1\n"), "Matched,\"V'''\n]*\"\n1,one\n");

    let (project, _) = imported(edited(SALES, "countries.dat", "../../secret.dat"));
    assert_eq!(project.keys(COUNTRY)["params"]["source"], "secret.dat");
}

#[test]
fn an_export_is_read_in_its_encoding() {
    let declared = |encoding, text| edited(&edited(SALES, "ISO-8859-1", encoding), "unknown", text);
    let narrow = |text: String| encoding_rs::WINDOWS_1252.encode(&text).0.into_owned();
    for (export, text) in [
        (narrow(declared("ISO-8859-1", "okänd")), "'okänd'"),
        (narrow(declared("Windows-1252", "€ – ä")), "'€ – ä'"),
        (declared("UTF-8", "不明").into_bytes(), "'不明'"),
        (format!("\u{FEFF}{}", declared("UTF-8", "不明")).into_bytes(), "'不明'"),
    ] {
        assert_eq!(imported(export).0.keys(COUNTRY)["lookup"][0]["defaults"]["NAME"], text);
    }
    assert!(Project::new(narrow(declared("UTF-8", "ä"))).refusal(&["import", "export.xml"]).contains("not UTF-8"));
}

#[test]
fn entities_and_oversized_exports_are_refused() {
    let inside = |body: String| format!("<POWERMART>{body}</POWERMART>");
    let lookup = |body: String| inside(format!("<TRANSFORMATION TYPE='Lookup Procedure'>{body}</TRANSFORMATION>"));
    let instances = "<INSTANCE TRANSFORMATION_TYPE='Lookup Procedure'/>".repeat(300);
    let sessions = "<SESSION MAPPINGNAME='m'/>".repeat(300);
    for (export, why) in [
        ("<!DOCTYPE POWERMART [<!ENTITY x SYSTEM 'own.dtd'>]><POWERMART>&x;</POWERMART>".to_owned(), "DTD"),
        ("<!DOCTYPE POWERMART SYSTEM 'own.dtd'><POWERMART>&x;</POWERMART>".to_owned(), "unknown entity"),
        (inside("<a>".repeat(100_000)), "nested"),
        (inside(format!("<a {}/>", String::from_iter((0..200).map(|n| format!("a{n}='' "))))), "attributes"),
        (inside(format!("<FOLDER NAME='{}'/>", "n".repeat(2000))), "a name is longer"),
        (lookup("<TRANSFORMFIELD/>".repeat(5000)), "4,096 ports"),
        (inside(format!("<FOLDER><MAPPING NAME='m'>{instances}</MAPPING>{sessions}</FOLDER>")), "50,000 times"),
        (SALES[..SALES.len() / 2].to_owned(), "is cut short"),
        ("<html/>".to_owned(), "<html>"),
    ] {
        let project = Project::new(export);
        fs::write(project.path("own.dtd"), "<!ENTITY x 'loaded'>").unwrap();
        let refusal = project.refusal(&["import", "export.xml", "-o", "jobs"]);
        assert!(refusal.contains(why) && !project.path("jobs").exists(), "{refusal}");
    }
}

#[test]
fn an_edited_job_is_never_overwritten() {
    let (project, report) = imported(SALES);
    assert_eq!(project.import(), report);
    let (mine, jobs) = (project.text(TAX) + "# mine\n", project.path("jobs"));
    fs::write(jobs.join(TAX), &mine).unwrap();
    fs::remove_file(jobs.join(PRICE)).unwrap();
    assert!(project.refusal(&["import", "export.xml", "-o", "jobs"]).contains(TAX));
    assert_eq!((project.text(TAX), jobs.join(PRICE).exists()), (mine, false));

    fs::remove_file(jobs.join(TAX)).unwrap();
    std::os::unix::fs::symlink(project.path("outside"), jobs.join(TAX)).unwrap();
    assert!(project.refusal(&["import", "export.xml", "-o", "jobs"]).contains(TAX));
    assert!(!project.path("outside").exists());
}

fn import_mappings(export: &str) -> (Project, Value) {
    let project = Project::new(export);
    let report = project.succeed(&["import", "--mappings", "export.xml", "-o", "jobs", "--json"]);
    (project, serde_json::from_str(&report).unwrap())
}

#[test]
fn a_workflow_alone_lacks_its_mapping_until_that_is_given_too() {
    let (start, end) = (JOINS.find("<WORKFLOW").unwrap(), JOINS.find("</FOLDER>").unwrap());
    let lookup = r#"<SESSTRANSFORMATIONINST SINSTANCENAME="lkp" TRANSFORMATIONTYPE="Lookup Procedure"/></SESSION>"#;
    let workflows = JOINS[start..end].replacen("</SESSION>", lookup, 1);
    let (project, report) = imported(format!(r#"<POWERMART><FOLDER NAME="SALES">{workflows}</FOLDER></POWERMART>"#));
    assert_eq!(report["missing"], json!(["m_computed_master", "m_two_joins", "m_two_joins/lkp"]));
    assert!(project.succeed(&["import", "export.xml"]).contains("missing: m_two_joins/lkp"));

    fs::write(project.path("mappings.xml"), [&JOINS[..start], &JOINS[end..]].concat()).unwrap();
    let both = project.succeed(&["import", "--mappings", "export.xml", "mappings.xml", "-o", "jobs", "--json"]);
    assert_eq!(serde_json::from_str::<Value>(&both).unwrap(), import_mappings(JOINS).1);
    assert!(project.refusal(&["import", "export.xml", "mappings.xml"]).contains("--mappings"));
}

#[test]
fn a_cut_cyclic_or_inconsistent_export_is_refused_with_the_element() {
    let link = r#"FROMINSTANCE="SQ_ORDERS" FROMFIELD="NO" TOINSTANCE="jnr_buyer""#;
    let relinked = |from, to| edited(JOINS, link, &link.replace(from, to));
    let itself = r#"<INSTANCE NAME="again" TRANSFORMATION_NAME="mplt_tax" TRANSFORMATION_TYPE="Mapplet"/></MAPPLET>"#;
    for (export, why) in [
        (JOINS[..JOINS.find(link).unwrap()].to_owned(), "ends inside <CONNECTOR>"),
        (JOINS[..JOINS.find("</MAPPING>").unwrap()].to_owned(), "ends inside <MAPPING> `m_two_joins`"),
        (relinked("SQ_ORDERS", "exp_total"), "the links form a cycle through"),
        (relinked("SQ_ORDERS", "gone"), "there is no instance `gone`"),
        (relinked(r#""NO""#, r#""NONE""#), "`SQ_ORDERS` has no port `NONE`"),
        (relinked("jnr_buyer", "exp_total"), "the port `NO` of `exp_total` has two links into it"),
        (edited(JOINS, r#"<INSTANCE NAME="jnr_buyer""#, r#"<INSTANCE NAME="exp_total""#), "two instances are named"),
        (edited(PARTS, "</MAPPLET>", itself), "the mapplet `mplt_tax` contains itself"),
    ] {
        let project = Project::new(export);
        let refusal = project.refusal(&["import", "--mappings", "export.xml", "-o", "jobs"]);
        assert!(refusal.contains(why) && refusal.contains("export.xml") && refusal.contains("line"), "{refusal}");
        assert!(!project.path("jobs").exists());
    }
}

#[test]
fn what_a_job_cannot_keep_is_a_todo() {
    let setting = |name: &str, value: &str| format!(r#"<ATTRIBUTE NAME="{name}" VALUE="{value}"/>"#);
    let beside = |export, old: String, name, value| edited(export, &old, &format!("{old}{}", setting(name, value)));
    let (upsert, report) = (setting("Update else Insert", "YES"), setting("Output filename", "report.csv"));
    for (export, job, why) in [
        (edited(JOINS, "Normal Join", "Full Outer Join"), "m_two_joins", "Full Outer Join"),
        (beside(JOINS, report.clone(), "Append if Exists", "YES"), "m_two_joins", "Append"),
        (beside(JOINS, report, "Header Options", "Use header command output"), "m_two_joins", "header"),
        (
            beside(JOINS, setting("Source filename", "orders.csv"), "Source filetype", "Indirect"),
            "m_two_joins",
            "Indirect",
        ),
        (edited(JOINS, "PRICE * QTY", ":SP.total(QTY)"), "m_two_joins", ":SP"),
        (edited(JOINS, r#"<TARGET NAME="FACTS""#, r#"<TARGET NAME="OTHER""#), "m_computed_master", "Export the Target"),
        (beside(PARTS, upsert.clone(), "Post SQL", "DELETE FROM T"), "m_incremental", "Post SQL"),
        (beside(PARTS, upsert, "Update Override", "UPDATE T SET A = 1"), "m_incremental", "Update Override"),
        (edited(PARTS, "PRIMARY KEY", "NOT A KEY"), "m_incremental", "no primary key"),
        (edited(PARTS, "HH24:MI:SS')", "HH12')"), "m_incremental", "'$$LATEST'"),
        (edited(PARTS, "FROM INVOICES WHERE", "FROM SUMS WHERE"), "m_two_pipelines.SUMS", "after the truncate"),
    ] {
        let (project, report) = import_mappings(&export);
        let job = format!("{job}.toml");
        assert!(entry(&report, &job)["todo"].to_string().contains(why), "{why}: {report}");
        assert!(project.keys(&job).get("todo").is_some() && project.keys(&job).get("input").is_some());
    }
}

#[test]
fn the_names_of_a_mapping_stay_names() {
    let odd = "x'] &quot;; DROP TABLE ITEMS --";
    let export = edited(JOINS, r#""fil_cheap""#, r#""a = 1&#10;[output]""#);
    let export = edited(&edited(&export, r#""LABEL""#, &format!(r#""{odd}""#)), "orders.csv", "../../orders.csv");
    let (project, report) = import_mappings(&export);
    assert_eq!(entry(&report, "m_computed_master.toml")["todo"], json!([]));
    let database = rusqlite::Connection::open(project.path("jobs/dw.db")).unwrap();
    database
        .execute_batch("CREATE TABLE ITEMS (CODE TEXT, PRICE DECIMAL(7,2)); INSERT INTO ITEMS VALUES ('a', 1)")
        .unwrap();
    fs::write(project.path("jobs/orders.csv"), "names\n1,7,a,1\n").unwrap();
    project.succeed(&["run", "jobs/m_computed_master.toml", "--param", "DW=sqlite:dw.db"]);
    let query = r#"SELECT "x'] ""; DROP TABLE ITEMS --" FROM FACTS, ITEMS"#;
    assert_eq!(database.query_row(query, [], |row| row.get::<_, String>(0)).unwrap(), "item a");
}
