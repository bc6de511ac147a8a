//! The table `lkp_runs`, in which a run's transaction records that the run is applied.

use super::connection::{Connection, OwnTable, list, text};
use super::output::Mode;
use super::run_column::select_number;
use crate::error::{Error, Result};
use crate::value::{Column, Datum, Timestamp, Type};

pub(super) const RUNS: &str = "lkp_runs";
const COLUMNS: [(&str, Type); 3] =
    [("run_id", Type::String), ("outputs", Type::String), ("applied_at", Type::Timestamp)];
/// `outputs` is in the key for a job that reaches one database by two URLs, and so in two transactions.
const KEY: [usize; 2] = [0, 1];

/// The `outputs` of the transaction through a job's `nth` URL. Two URLs may reach one database, and name the same tables.
pub(super) fn label(tables: impl Iterator<Item = String>, nth: usize) -> String {
    if nth == 0 { list(tables) } else { format!("{} (URL {})", list(tables), nth + 1) }
}

/// Fails unless a run that writes to the table `output` can be recorded.
pub(super) fn check(connection: &mut dyn Connection, output: &str) -> Result<()> {
    let runs = connection.own_table(RUNS, output)?;
    connection.check_table(&runs.name, Mode::Insert).map_err(|error| error.at(format_args!("lkp's table `{RUNS}`")))
}

/// This is a transaction of its own, so that a first, long load does not hold up every other run.
pub(super) fn create(connection: &mut (dyn Connection + 'static), output: &str) -> Result<()> {
    connection.transaction(|connection| {
        let runs = connection.own_table(RUNS, output)?;
        connection.create_if_missing(&runs.name, &COLUMNS.map(|(name, ty)| Column::new(name, ty)), &KEY)
    })
}

/// Within a transaction, records that a run applies these `outputs`, of which `first` is the first table. Returns false
/// if that is recorded already.
pub(super) fn record(
    connection: &mut (dyn Connection + 'static),
    run_id: &str,
    first: &str,
    outputs: &str,
) -> Result<bool> {
    connection.lock(run_id)?;
    let runs = connection.own_table(RUNS, first)?;
    // An earlier attempt chose another table if the user's privileges have changed since.
    for other in connection.own_tables(RUNS)?.iter().filter(|other| other.name != runs.name) {
        if is_in(connection, other, run_id, Some(outputs))? {
            return Ok(false);
        }
    }
    if insert(connection, &runs, run_id, outputs)? {
        return Ok(true);
    }
    // To mistake another obstacle for the record would lose the run's rows.
    match is_in(connection, &runs, run_id, Some(outputs))? {
        true => Ok(false),
        false => Err(Error::job(format!("lkp's table `{RUNS}` refuses a new row"))
            .with_hint("its only unique key must be (run_id, outputs)")),
    }
}

/// Returns false if the table has such a row.
pub(super) fn insert(connection: &mut dyn Connection, runs: &OwnTable, run_id: &str, outputs: &str) -> Result<bool> {
    let (id, names) = (stored_id(connection, runs, run_id), COLUMNS.map(|(name, _)| connection.created_name(name)));
    let outputs = connection.key_text(outputs);
    let values = [text(&id), text(&outputs), Datum::Timestamp(Timestamp::now())];
    connection.insert_if_absent(&runs.name, &names.each_ref().map(String::as_str), &values)
}

/// Takes back an [`insert`].
pub(super) fn delete(connection: &mut dyn Connection, runs: &OwnTable, run_id: &str) -> Result<()> {
    let (table, [run_column, ..]) = (connection.quote_table(&runs.name), quoted_columns(connection));
    let sql = format!("DELETE FROM {table} WHERE {run_column} = {}", connection.variable(1));
    let id = stored_id(connection, runs, run_id);
    connection.execute(&sql, &[text(&id)]).map(drop)
}

fn stored_id(connection: &dyn Connection, runs: &OwnTable, run_id: &str) -> String {
    connection.key_text(&format!("{run_id}{}", runs.scope)).into_owned()
}

fn quoted_columns(connection: &dyn Connection) -> [String; 3] {
    COLUMNS.map(|(name, _)| connection.quote(&connection.created_name(name)))
}

/// Within a transaction, tells whether a run is recorded. It waits for an attempt that is still committing.
pub(super) fn is_recorded(
    connection: &mut (dyn Connection + 'static),
    run_id: &str,
    outputs: Option<&str>,
) -> Result<bool> {
    connection.lock(run_id)?;
    for runs in connection.own_tables(RUNS)? {
        if is_in(connection, &runs, run_id, outputs)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The number that was [recorded](record) in place of the outputs of `id`.
pub(super) fn noted_number(connection: &mut (dyn Connection + 'static), id: &str) -> Result<Option<i64>> {
    let [run_column, outputs_column, _] = quoted_columns(connection);
    let condition = format!(" WHERE {run_column} = {}", connection.variable(1));
    for runs in connection.own_tables(RUNS)? {
        let select = format!("SELECT {outputs_column} FROM {}", connection.quote_table(&runs.name));
        let id = stored_id(connection, &runs, id);
        if let Some(number) = select_number(connection, &select, &condition, &[text(&id)])? {
            return Ok(Some(number));
        }
    }
    Ok(None)
}

fn is_in(
    connection: &mut (dyn Connection + 'static),
    runs: &OwnTable,
    run_id: &str,
    outputs: Option<&str>,
) -> Result<bool> {
    let (table, id) = (connection.quote_table(&runs.name), stored_id(connection, runs, run_id));
    let [run_column, outputs_column, _] = quoted_columns(connection);
    let (first, second) = (connection.variable(1), connection.variable(2));
    let sql = format!("SELECT 1 FROM {table} WHERE {run_column} = {first}");
    match outputs.map(|outputs| connection.key_text(outputs)) {
        Some(outputs) => {
            connection.finds_row(&format!("{sql} AND {outputs_column} = {second}"), &[text(&id), text(&outputs)])
        }
        None => connection.finds_row(&sql, &[text(&id)]),
    }
}
