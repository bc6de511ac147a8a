//! However rows are put into batches, a job gives what it gives when they come one at a time.
//!
//! The jobs mix all that makes rows depend on each other or on their batch: a running count, a synchronized table, an
//! uncached lookup, several matches, values that are far wider than the others, and rows that are rejected late.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use fastrand::Rng;
use rusqlite::Connection;

use super::{Folder, Knobs, for_each_seed, pick};
use crate::error::ErrorKind;
use crate::job::Job;

const COUNTER: &str = "name = 'counter'\ncache = 'dynamic'\nsource.types = { k = 'int', n = 'int' }
condition = 'k = input.product % 2'\ninsert_else_update = true\ndefaults.n = '0'\nassign.n = 'n + 1'";
const SYNCHRONIZED: &str = "name = 'dim'\ncache = 'dynamic'\nsource = { url = 'sqlite:d.db', table = 'dim' }
condition = 'id = input.id'\nsynchronize = true\nsequence = 'sk'\nassign.seen = 'counter.n'";
const UNCACHED: &str = "name = 'live'\ncache = 'none'\nsource = { url = 'sqlite:d.db', table = 'products' }
condition = 'id = input.product'";
const STATIC: &str = "name = 'kept'\nsource = { url = 'sqlite:d.db', table = 'products' }
condition = 'id = input.product'";

fn random_job(random: &mut Rng) -> String {
    let mut lookups = vec![(COUNTER.to_owned(), "counter.n")];
    let mut others =
        [(SYNCHRONIZED, "dim.sk"), (UNCACHED, "LOWER(live.notes) AS a"), (STATIC, "UPPER(kept.notes) AS b")];
    random.shuffle(&mut others);
    for (settings, column) in &others[random.usize(..2)..] {
        let (on_multiple, on_miss) =
            (pick(random, &["first", "last", "all"]), pick(random, &["default", "drop", "reject"]));
        let policies = format!("\non_multiple = '{on_multiple}'\non_miss = '{on_miss}'");
        lookups.push((format!("{settings}{}", if *settings == SYNCHRONIZED { "" } else { &policies }), column));
    }
    let mut columns: Vec<_> = lookups.iter().map(|(_, column)| *column).chain(["input.id"]).collect();
    columns.extend(random.bool().then_some("1 / amount AS share"));
    let tables: String = lookups.iter().map(|(settings, _)| format!("[[lookup]]\n{settings}\n")).collect();
    format!(
        "max_errors = {}\ninput = {{ path = 'in.csv', types = {{ product = 'int', amount = 'int' }} }}\n\
         {tables}[[output]]\npath = 'out.csv'\ncolumns = {columns:?}\n",
        pick(random, &[5, 1000, 1000])
    )
}

/// Runs the job on a new store and a new database, and returns all that it has left.
fn outcome(folder: &mut Folder, products: &[(u8, String)], knobs: Option<Knobs>) -> Vec<String> {
    let path = folder.path.path().to_owned();
    let _ = fs::remove_dir_all(path.join("job.lkp"));
    ["d.db", "out.csv", "job.rejects.csv"].iter().for_each(|name| drop(fs::remove_file(path.join(name))));
    let mut database = Connection::open(path.join("d.db")).unwrap();
    let tables = "PRAGMA synchronous = OFF; CREATE TABLE dim (sk INTEGER PRIMARY KEY, id TEXT UNIQUE, seen BIGINT);
                  CREATE TABLE products (id BIGINT, notes TEXT)";
    database.execute_batch(tables).unwrap();
    let filling = database.transaction().unwrap();
    for (id, notes) in products {
        filling.execute("INSERT INTO products VALUES (?, ?)", (id, notes)).unwrap();
    }
    filling.commit().unwrap();

    let ended = match knobs {
        Some(knobs) => folder.run_once("job.toml", knobs),
        None => folder.run("job.toml"),
    };
    let read = |name| fs::read_to_string(path.join(name)).unwrap_or_default();
    let rows = "SELECT coalesce(group_concat(sk || ' ' || id || ' ' || seen ORDER BY sk), '') FROM dim";
    let counts = ended.map(|summary| Vec::from_iter(summary.lookups.iter().map(|lookup| lookup.counts)));
    let table = database.query_row(rows, [], |row| row.get(0)).unwrap();
    vec![format!("{counts:?}"), table, read("job.rejects.csv"), read("out.csv")]
}

#[test]
fn batches_and_threads_change_no_result() {
    for_each_seed(25, |folder, random| {
        let notes = |random: &mut Rng| random.alphabetic().to_string().repeat(pick(random, &[1, 1, 1, 40, 20_000]));
        let products: Vec<_> = (0..30).map(|_| (random.u8(..12), notes(random))).collect();
        let row = |_| format!("c{},{},{}\n", random.u8(..6), random.u8(..13), random.u8(..10));
        folder.write("in.csv", &format!("id,product,amount\n{}", (0..80).map(row).collect::<String>()));
        folder.write("job.toml", &random_job(random));

        let expected = outcome(folder, &products, Some(Knobs::ROW_AT_A_TIME));
        assert!(expected[0].starts_with("Ok") || expected[0].contains("max_errors"), "{}", expected[0]);
        for _ in 0..2 {
            assert!(outcome(folder, &products, None) == expected);
        }
    });
}

#[test]
fn a_key_that_a_wide_row_has_inserted_is_found_after_a_flush_although_the_probes_were_presorted() {
    for_each_seed(1, |folder, _| {
        let rows = |keys: std::ops::Range<u32>| keys.map(|key| format!("{key},{key:0600}\n")).collect::<String>();
        folder.write("source.csv", &format!("k,v\n{}", rows(0..500)));
        folder.write("in.csv", &format!("k,v\nnew,{}\n{}new,x\n", "x".repeat(5000), rows(500..560)));
        let lookup = "name = 'd', cache = 'dynamic', source.path = 'source.csv', condition = 'k = k'";
        let output = "path = 'out.csv', columns = ['NewLookupRow']";
        folder
            .write("job.toml", &format!("input.path = 'in.csv'\nlookup = [{{ {lookup} }}]\noutput = [{{ {output} }}]"));
        let knobs = Knobs { room: 8 << 10, budget: 12 << 10, page_cache: 0, ..Knobs::ROW_AT_A_TIME };
        folder.run_once("job.toml", knobs).unwrap();
        assert_eq!(folder.rows("out.csv").last().unwrap(), "0");
    });
}

#[test]
fn rejected_rows_are_retried_against_a_cache_that_is_larger_than_memory() {
    for_each_seed(1, |folder, _| {
        folder.write("source.csv", "k,v\n1,one\n");
        folder.write("in.csv", "a,b,c,d,old\n,,,,2\n");
        let input = "path = 'in.csv', rename.old = 'k'";
        let lookup = "name = 's', source.path = 'source.csv', condition = 'k = k', on_miss = 'reject'";
        let output = "path = 'out.csv', columns = ['v']";
        let job =
            format!("max_errors = 1\ninput = {{ {input} }}\nlookup = [{{ {lookup} }}]\noutput = [{{ {output} }}]");
        folder.write("job.toml", &job);
        let job = Job::new(folder.path.path().join("job.toml")).page_cache(0);
        assert_eq!(job.run().unwrap().rows_rejected, 1);
        folder.write("source.csv", "k,v\n1,one\n2,two\n");
        job.retry_rejects(None).run().unwrap();
        assert_eq!(folder.rows("out.retry.csv"), ["two"]);
    });
}

#[test]
fn an_interrupt_ends_a_batch_whose_rows_have_countless_matches() {
    for_each_seed(1, |folder, _| {
        folder.write("in.csv", &format!("k\n{}", "1\n".repeat(2000)));
        let lookup =
            |name| format!("{{ name = '{name}', source.path = 'in.csv', condition = 'k = k', on_multiple = 'all' }}");
        let lookups = ["a", "b", "c", "d"].map(lookup).join(", ");
        let output = "path = 'out.csv', where = 'input.k = a.k || b.k'";
        folder.write("job.toml", &format!("input.path = 'in.csv'\nlookup = [{lookups}]\noutput = [{{ {output} }}]"));
        let flag = Arc::new(AtomicBool::new(false));
        let job = Job::new(folder.path.path().join("job.toml")).interrupt(Arc::clone(&flag));
        std::thread::scope(|scope| {
            let run = scope.spawn(|| job.run());
            // The first row alone would take days, so the test ends only if its batch is given up.
            std::thread::sleep(Duration::from_secs(1));
            flag.store(true, SeqCst);
            assert_eq!(run.join().unwrap().unwrap_err().kind(), ErrorKind::Interrupted);
        });
    });
}
