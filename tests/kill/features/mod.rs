//! Small jobs that together use every feature which keeps state or has its own way to resume.

mod results;
mod series;

use fastrand::Rng;
use series::{Series, Step};

/// The rows of each file. They are few, so that many kills fall within commits and the finish.
const ROWS: u32 = 3000;

/// The same day always gets the same lines.
fn lines(day: u32, line: impl Fn(u32, &mut Rng) -> String) -> String {
    let mut random = Rng::with_seed(day.into());
    (day * ROWS..(day + 1) * ROWS).map(|id| line(id, &mut random) + "\n").collect()
}

/// Two loads, an undo of the second, and a load that continues from the first.
fn with_an_undo(files: impl Fn(u32) -> Vec<(&'static str, String)>) -> Vec<Step> {
    vec![Step::Run(files(1)), Step::Run(files(2)), Step::Undo, Step::Run(files(3))]
}

#[test]
#[ignore = "slow; scripts/torture runs it"]
fn a_history_with_late_changes_in_sqlite() {
    let job = r#"
        checkpoint_rows = 300
        input = { path = "in.csv", types = { id = "int", customer_id = "int", day = "date" } }
        output = [
            { url = "sqlite:out.db", table = "customers", changes = "customer", key = ["sk"] },
            { url = "sqlite:out.db", table = "facts", columns = ["id", "customer.sk"], run_column = "run" },
            { path = "out.csv", changes = "customer" },
        ]

        [[lookup]]
        name = "customer"
        source.types = { sk = "int", key = "int", city = "string", email = "string", since = "date", until = "date", live = "string" }
        condition = "key = customer_id"
        cache = "dynamic"
        insert_else_update = true
        sequence = "sk"

        [lookup.history]
        from = "since"
        to = "until"
        at = "day"
        open_end = "9999-12-31"
        current = "live"
        type1 = ["email"]
        late = "split"
    "#;
    // The dates are in no order, so most rows are late.
    let change = |id, random: &mut Rng| {
        let day = format!("{}-{:02}-{:02}", random.u32(2000..2025), random.u32(1..=12), random.u32(1..=28));
        format!("{id},{},city {},{}@example.org,{day}", random.u32(..600), random.u32(..4), random.u32(..2))
    };
    let files = |day| vec![("in.csv", format!("id,customer_id,city,email,day\n{}", lines(day, change)))];
    Series { job, cache: Some("customer"), steps: with_an_undo(files) }.survives_kills();
}

#[test]
#[ignore = "slow; scripts/torture runs it"]
fn fixed_width_snapshots_to_parquet() {
    let job = r#"
        checkpoint_rows = 300
        output = [{ path = "out.parquet", changes = "product" }, { path = "out.csv", cache = "product" }]

        [input]
        path = "in.dat"
        widths = { id = 6, price = 3, day = 2 }
        types = { id = "int", price = "int", day = "int" }
        skip_footer = 1

        [[lookup]]
        name = "product"
        source.types = { sk = "int", key = "int", price = "int", since = "int", until = "int", live = "bool" }
        condition = "key = id"
        cache = "dynamic"
        insert_else_update = true
        sequence = "sk"
        history = { from = "since", to = "until", at = "day", current = "live" }
        delete_missing = true
        max_delete_share = 0.9
    "#;
    // Each row has one of two keys, so many keys are missing from the next snapshot.
    let files = |day| {
        let product =
            |id, random: &mut Rng| format!("{:6}{:3}{day:2}", id % ROWS * 2 + random.u32(..2), random.u32(..3));
        vec![("in.dat", lines(day, product) + "END\n")]
    };
    Series { job, cache: Some("product"), steps: with_an_undo(files) }.survives_kills();
}

#[test]
#[ignore = "slow; scripts/torture runs it"]
fn variables_over_a_landing_folder_of_json() {
    let job = r#"
        checkpoint_rows = 300
        input = { path = "in-*.json", types = { id = "int", amount = "int" }, skip_loaded = true }
        variable = [
            { name = "n", type = "int", initial = "0", value = "n + 1", persist = true, sequence = true },
            { name = "total", type = "int", initial = "0", value = "total + amount", persist = true },
            { name = "digest", type = "string", initial = "''", value = "MD5(digest || TO_CHAR(id))" },
        ]
        output = [
            { path = "out.jsonl", columns = ["id", "n", "total", "digest"] },
            { url = "sqlite:out.db", table = "totals", columns = ["n", "total"], run_column = "run" },
        ]
    "#;
    let array = |day| {
        let objects = lines(day, |id, random| format!(r#"{{ "id": {id}, "amount": {} }},"#, random.u8(..)));
        format!("[\n{}\n]\n", objects.trim_end_matches([',', '\n']))
    };
    // The second day also brings a copy of the first file. The last run must load the undone files again.
    let files = |day| match day {
        1 => vec![("in-b.json", array(1))],
        2 => vec![("in-a.json", array(2)), ("in-c.json", array(1))],
        _ => vec![("in-d.json", array(3))],
    };
    Series { job, cache: None, steps: with_an_undo(files) }.survives_kills();
}

#[test]
#[ignore = "slow; scripts/torture runs it"]
fn fallback_and_closest_conditions_to_parquet() {
    let job = r#"
        checkpoint_rows = 300
        input = { path = "in.csv", types = { id = "int", moment = "int" } }
        output = [{ path = "out.parquet", columns = ["id", "rate.price", "rate.MatchedBy"] }]

        [[lookup]]
        name = "rate"
        source = { path = "rates.csv", types = { price = "int", observed = "int" } }
        condition = ["code = phone", "PREFIX(code, phone)", "CIDR(network, address)", "NEAREST(observed, moment)"]
    "#;
    let rate = |id, random: &mut Rng| {
        format!("{id},{},10.{}.{}.0/24,{}", random.u32(1000..20_000), random.u8(..40), random.u8(..), random.u32(..))
    };
    let call = |id, random: &mut Rng| {
        format!("{id},{},10.{}.{}.7,{}", random.u32(10_000..40_000), random.u8(..40), random.u8(..), random.u32(..))
    };
    // The source changes too, so the second run replaces the caches of all conditions.
    let files = |day| {
        Step::Run(vec![
            ("rates.csv", format!("price,code,network,observed\n{}", lines(day + 10, rate))),
            ("in.csv", format!("id,phone,address,moment\n{}", lines(day, call))),
        ])
    };
    Series { job, cache: None, steps: vec![files(1), files(2)] }.survives_kills();
}

#[test]
#[ignore = "slow; scripts/torture runs it"]
fn an_output_that_is_written_in_background_blocks() {
    // The output has 36 MB. The 12 MB between two checkpoints cover at least one whole block of 4 MiB.
    let job = r#"
        checkpoint_rows = 1000
        input = { path = "in.csv", types = { id = "int", customer_id = "int" } }
        output = [{ path = "out.csv", columns = ["id", "customer.seen", "LPAD(TO_CHAR(id), 12000, MD5(TO_CHAR(id))) AS wide"] }]

        [[lookup]]
        name = "customer"
        source.types = { key = "int", seen = "int" }
        condition = "key = customer_id"
        cache = "dynamic"
        insert_else_update = true
        defaults = { seen = "0" }
        assign = { seen = "seen + 1" }
    "#;
    let order = |id, random: &mut Rng| format!("{id},{}", random.u32(..500));
    let files = |day| Step::Run(vec![("in.csv", format!("id,customer_id\n{}", lines(day, order)))]);
    Series { job, cache: Some("customer"), steps: vec![files(1), files(2)] }.survives_kills();
}
