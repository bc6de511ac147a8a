//! Rows into a table. Inserts are one COPY where the table allows it. All other rows are sent a group at a time and
//! applied by a loop on the server. That keeps their order, as constraints and triggers see it, without a round trip for
//! each row, and it needs no privilege beyond those on the table.

use std::io::Write;

use postgres::Client;

use super::catalog::Behaviour;
use super::sequences::{self, Sequence};
use super::{Postgres, failure, io_failure};
use crate::error::Result;
use crate::table::Reader;
use crate::table::database::connection::{Connection, all_of, list};
use crate::table::database::output::Mode;
use crate::table::database::postgres_text::{push_element, write_text};
use crate::table::database::spellings::for_each_group;
use crate::table::database::target::{Generated, Step, Steps, Target, TargetColumn};
use crate::value::{Arena, Datum};

/// About how much is sent to the server at a time.
const SEND_BYTES: usize = 256 << 10;
/// The SQLSTATE with which the loop reports a step of a `changes` output that finds no row. Its message is the step's
/// number.
const NO_ROW: &str = "LK001";
/// The same for a step that finds several rows where it is meant for one.
const SEVERAL_ROWS: &str = "LK002";

pub(super) fn write(postgres: &mut Postgres, target: &Target, rows: &mut dyn Reader) -> Result<()> {
    let behaviour = postgres.behaviour(&target.table)?;
    let mut sequences = sequences::find(postgres, target)?;
    // COPY takes neither a view nor a table with row-level security.
    if target.mode == Mode::Insert && !behaviour.is_view && !behaviour.has_row_security {
        copy_in(&mut postgres.client, target, rows, &mut sequences)?;
    } else {
        let program = format!("DO {}", literal(&program(postgres, target, behaviour)?));
        // The loop is planned once, and a table that is small now may not stay so: insist on its index.
        postgres.client.batch_execute("SET LOCAL enable_seqscan = off; SET LOCAL jit = off").map_err(failure)?;
        for_each_group(postgres, target, rows, |postgres, mut steps| {
            sequences.iter_mut().for_each(|sequence| sequence.note(steps));
            while !steps.is_empty() {
                steps = &steps[apply_some(postgres, &program, target, steps)?..];
            }
            Ok(())
        })?;
    }
    sequences.iter().try_for_each(|sequence| sequence.advance(postgres))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The statements for one row.
pub(super) struct Statements {
    /// The FROM and WHERE clauses for the rows that have its key.
    pub rows: String,
    pub insert: String,
    /// There is none if the output has no column that an update may set.
    pub update: Option<String>,
    pub delete: String,
}

impl Statements {
    /// `value` gives the SQL for the row's value in a column.
    pub fn new(target: &Target, value: &dyn Fn(usize, &TargetColumn) -> String, key_has_null: bool) -> Self {
        let table = format!("{} AS lkp_target", target.table);
        let same_value = |at, column: &TargetColumn| {
            let (name, cast, value) = (&column.quoted, column.field.key_cast, value(at, column));
            let equal = format!("lkp_target.{name}{cast} = {value}{cast}");
            // Unlike IS NOT DISTINCT FROM, this can use an index.
            if key_has_null { format!("({equal} OR lkp_target.{name} IS NULL AND {value} IS NULL)") } else { equal }
        };
        let same_key = all_of(target.terms(|column| column.is_key, same_value));
        let assignments = target.terms(TargetColumn::is_updated, |at, it| format!("{} = {}", it.quoted, value(at, it)));
        let (columns, values) = (target.inserted_columns(), list(target.terms(TargetColumn::is_inserted, value)));
        Self {
            rows: format!("FROM {table} WHERE {same_key}"),
            insert: format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE VALUES ({values})"),
            update: (!assignments.is_empty())
                .then(|| format!("UPDATE {table} SET {} WHERE {same_key}", list(assignments))),
            delete: format!("DELETE FROM {table} WHERE {same_key}"),
        }
    }
}

fn variable(at: usize, _: &TargetColumn) -> String {
    format!("lkp_value_{at}")
}

/// A PL/pgSQL block that applies the rows in the setting `lkp.rows`, since a block takes no parameters. Each row is an
/// array of text: the step's mode, its number, and its values. The other spellings of a step's key come before the step,
/// as rows without a number.
fn program(postgres: &mut Postgres, target: &Target, behaviour: Behaviour) -> Result<String> {
    let types = postgres.column_types(&target.table)?;
    let variables = target.terms(|_| true, |at, it| format!("{} {};", variable(at, it), types[&it.field.name]));
    // An assignment refuses text that is too long for its column, which a cast would cut.
    let assignments = target.terms(|_| true, |at, it| format!("{} := lkp_row[{}];", variable(at, it), at + 3));
    let has_whole_key = all_of(target.terms(|it| it.is_key, |at, it| format!("{} IS NOT NULL", variable(at, it))));
    let [whole, with_null] = [false, true].map(|key_has_null| Statements::new(target, &variable, key_has_null));
    let insert = &whole.insert;
    let when_missing = match target.mode {
        Mode::Upsert => format!("{insert};"),
        Mode::Changes => format!("RAISE USING ERRCODE = '{NO_ROW}', MESSAGE = lkp_row[2];"),
        _ => "NULL;".to_owned(),
    };
    let when_several = match target.needs_unique_key {
        true => format!("RAISE USING ERRCODE = '{SEVERAL_ROWS}', MESSAGE = lkp_row[2];"),
        false => "NULL;".to_owned(),
    };
    let [change, change_with_null] = [&whole, &with_null].map(|statements| {
        let (delete, update) = (delete(statements, behaviour), update(target, statements, behaviour));
        format!("IF lkp_row[1] = '{}' THEN {delete} ELSE {update} END IF;", Mode::Delete as u8)
    });
    // A target of deletes has only its key, and may have nothing that an INSERT could name.
    let insert = if target.mode.inserts() { insert } else { "NULL" };
    Ok(format!(
        "#variable_conflict use_variable
         DECLARE lkp_row text[]; lkp_count bigint; lkp_found bigint := 0; {}
         BEGIN FOREACH lkp_row SLICE 1 IN ARRAY current_setting('lkp.rows')::text[] LOOP
           {}
           IF lkp_row[1] = '{}' THEN {insert}; CONTINUE; END IF;
           IF {has_whole_key} THEN {change} ELSE {change_with_null} END IF;
           CONTINUE WHEN lkp_row[2] IS NULL;
           IF lkp_found = 0 THEN {when_missing} ELSIF lkp_found > 1 THEN {when_several} END IF;
           lkp_found := 0;
         END LOOP; END",
        variables.concat(),
        assignments.concat(),
        Mode::Insert as u8,
    ))
}

/// Runs `change`, and adds the rows that have the key to `lkp_found`. It may stop counting at two.
fn if_found(statements: &Statements, change: &str, counts_its_rows: bool) -> String {
    let count = "GET DIAGNOSTICS lkp_count = ROW_COUNT; lkp_found := lkp_found + lkp_count;";
    match counts_its_rows {
        true => format!("{change} {count}"),
        false => format!("PERFORM {} LIMIT 2; {count} IF lkp_count > 0 THEN {change} END IF;", statements.rows),
    }
}

/// A policy skips a row without an error, even one that the user can see.
fn refused_by_policy(action: &str) -> String {
    format!(
        "IF NOT FOUND THEN RAISE 'row-level security does not let this user {action} the row %', \
         lkp_row[3:] USING ERRCODE = 'insufficient_privilege'; END IF;"
    )
}

fn delete(statements: &Statements, behaviour: Behaviour) -> String {
    let mut change = format!("{};", statements.delete);
    if behaviour.has_row_security && !behaviour.may_hide_deletes {
        change += &refused_by_policy("delete");
    }
    if_found(statements, &change, !behaviour.has_row_security && !behaviour.may_hide_deletes)
}

fn update(target: &Target, statements: &Statements, behaviour: Behaviour) -> String {
    let rows = &statements.rows;
    let keeps_identity = |at, column: &TargetColumn| {
        let (name, value) = (&column.quoted, variable(at, column));
        format!(
            "PERFORM {rows} AND lkp_target.{name} <> {value}; IF FOUND THEN \
             RAISE 'column `%` is GENERATED ALWAYS, so an update cannot change it to %', {}, {value} \
             USING HINT = 'leave it out of the output''s `columns`, or make it GENERATED BY DEFAULT'; END IF;",
            literal(&column.field.name),
        )
    };
    let mut change =
        target.terms(|it| !it.is_key && it.generated == Some(Generated::Identity), keeps_identity).concat();
    let Some(update) = &statements.update else { return if_found(statements, &change, false) };
    change += &format!("{update};");
    if behaviour.has_row_security {
        // If a trigger has skipped the row, and not a policy, then the row can be locked.
        change += &format!("IF NOT FOUND THEN PERFORM {rows} FOR NO KEY UPDATE; END IF;");
        change += &refused_by_policy("update");
    }
    if_found(statements, &change, !behaviour.has_row_security && !behaviour.may_hide_updates)
}

/// Applies as many of the first steps as fit one message, and returns how many those were.
fn apply_some(postgres: &mut Postgres, program: &str, target: &Target, steps: &[Step<'_>]) -> Result<usize> {
    let (mut rows, mut count) = (b"{".to_vec(), 0);
    while let Some(step) = steps.get(count).filter(|_| rows.len() < SEND_BYTES) {
        let respelled = step.respelled.iter().map(|&values| (Datum::Null, values));
        for (number, values) in respelled.chain([(Datum::Int(step.number.cast_signed()), step.values)]) {
            rows.push(b'{');
            for &value in [Datum::Int(step.mode as i64), number].iter().chain(values) {
                push_element(value, &mut rows);
            }
            rows.pop();
            rows.extend_from_slice(b"},");
        }
        count += 1;
    }
    rows.pop();
    rows.push(b'}');
    postgres.execute("SELECT set_config('lkp.rows', $1, true) IS NULL", &[Datum::String(&rows)])?;
    postgres.client.batch_execute(program).map(|()| count).map_err(|cause| {
        let (code, message) = cause.as_db_error().map_or(("", ""), |error| (error.code().code(), error.message()));
        match (code, steps.iter().find(|step| message.parse() == Ok(step.number))) {
            (NO_ROW, Some(step)) => target.drift(step).at(format_args!("row {}", step.number)),
            (SEVERAL_ROWS, Some(step)) => target.ambiguity(step).at(format_args!("row {}", step.number)),
            _ => failure(cause),
        }
    })
}

/// The text format lets the server read a value as whatever type its column has.
fn copy_in(client: &mut Client, target: &Target, rows: &mut dyn Reader, sequences: &mut [Sequence]) -> Result<()> {
    let sql = format!("COPY {} ({}) FROM STDIN", target.table, target.inserted_columns());
    let mut writer = client.copy_in(&sql).map_err(failure)?;
    let (mut reader, mut arena) = (Steps::new(target, rows), Arena::new());
    let (mut buffer, mut scratch) = (Vec::new(), Vec::new());
    loop {
        arena.reset();
        let steps = reader.take(SEND_BYTES, &arena)?;
        if steps.is_empty() {
            return writer.finish().map(drop).map_err(failure);
        }
        sequences.iter_mut().for_each(|sequence| sequence.note(&steps));
        buffer.clear();
        for step in &steps {
            for (&value, _) in step.values.iter().zip(&target.columns).filter(|(_, column)| column.is_inserted()) {
                push_field(value, &mut scratch, &mut buffer);
            }
            buffer.pop();
            buffer.push(b'\n');
        }
        writer.write_all(&buffer).map_err(io_failure)?;
    }
}

fn push_field(value: Datum<'_>, scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
    if value.is_null() {
        return out.extend_from_slice(b"\\N\t");
    }
    scratch.clear();
    write_text(value, scratch);
    for &byte in scratch.iter() {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            _ => out.push(byte),
        }
    }
    out.push(b'\t');
}
