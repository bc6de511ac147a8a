//! Rows into a table, as arrays of inserts, updates and deletes.
//!
//! An upsert first asks which of its keys the table has. MERGE would save that query, but MySQL has none, and the
//! others refuse a key that comes twice or do not say which rows they have found.

use std::collections::HashSet;

use super::find::{find, same_values};
use super::link::Failure;
use super::product::Product;
use super::{Odbc, postgres};
use crate::error::{Error, ErrorKind, Result};
use crate::table::Reader;
use crate::table::database::connection::{Connection, list};
use crate::table::database::output::Mode;
use crate::table::database::spellings::for_each_group;
use crate::table::database::target::{Generated, Step, Target, TargetColumn};
use crate::value::{Datum, row};

pub(super) fn write(odbc: &mut Odbc, target: &Target, rows: &mut dyn Reader) -> Result<()> {
    if odbc.server.product == Product::Postgres {
        postgres::keep_freed_memory(odbc)?;
    }
    with_identity_values(odbc, target, |odbc| {
        for_each_group(odbc, target, rows, |odbc, steps| apply_group(odbc, target, steps))
    })?;
    if odbc.server.product == Product::Postgres {
        postgres::advance_sequences(odbc, target, None).map(drop)
    } else {
        Ok(())
    }
}

/// SQL Server takes a value for an identity column only while it is told to, and for one table at a time.
pub(super) fn with_identity_values(
    odbc: &mut Odbc,
    target: &Target,
    work: impl FnOnce(&mut Odbc) -> Result<()>,
) -> Result<()> {
    let has_identity = target.columns.iter().any(|column| column.generated == Some(Generated::Identity));
    if odbc.server.product != Product::SqlServer || !has_identity || !target.mode.inserts() {
        return work(odbc);
    }
    odbc.execute(&format!("SET IDENTITY_INSERT {} ON", target.table), &[])?;
    let outcome = work(odbc);
    outcome.and(odbc.execute(&format!("SET IDENTITY_INSERT {} OFF", target.table), &[]).map(drop))
}

/// If the database refuses a row, the group is taken back and applied in halves. That finds the row, and it also
/// applies rows that fail only when they are not taken strictly in order.
fn apply_group(odbc: &mut Odbc, target: &Target, steps: &[Step<'_>]) -> Result<()> {
    let in_rows = |error: Error| match steps {
        [only] => error.at(format_args!("row {}", only.number)),
        [first, .., last] if error.kind() == ErrorKind::Data => {
            error.at(format_args!("rows {} to {}", first.number, last.number))
        }
        _ => error,
    };
    let Some((set, go_back, release)) = odbc.server.product.savepoint().filter(|_| steps.len() > 1) else {
        return apply(odbc, target, steps, false).map_err(in_rows);
    };
    odbc.execute(set, &[])?;
    let is_applied = match apply(odbc, target, steps, true) {
        Ok(()) => true,
        Err(error) if error.kind() == ErrorKind::Data && odbc.execute(go_back, &[]).is_ok() => false,
        Err(error) => return Err(in_rows(error)),
    };
    release.map(|sql| odbc.execute(sql, &[])).transpose()?;
    if is_applied {
        Ok(())
    } else {
        steps.chunks(steps.len().div_ceil(2)).try_for_each(|half| apply_group(odbc, target, half))
    }
}

/// What to do with one spelling of a step's key. The mode is an insert, an update or a delete.
type Action<'a> = (Mode, &'a [Datum<'a>]);

/// If it `may_reorder`, updates go before the inserts of other keys, so that both make long arrays. Nothing passes a
/// delete, which may cascade.
fn apply(odbc: &mut Odbc, target: &Target, mut steps: &[Step<'_>], may_reorder: bool) -> Result<()> {
    let must_ask = matches!(target.mode, Mode::Upsert | Mode::Changes)
        || target.needs_unique_key && target.mode != Mode::Insert
        || target.mode == Mode::Update && target.columns.iter().any(is_fixed);
    while !steps.is_empty() {
        let stretch;
        (stretch, steps) = steps.split_at(if must_ask { distinct_keys(target, steps) } else { steps.len() });
        let mut actions = match must_ask {
            true => decide(odbc, target, stretch)?,
            false => stretch.iter().flat_map(|step| step.spellings().map(|row| (step.mode, row))).collect(),
        };
        if must_ask && may_reorder {
            actions
                .split_mut(|(mode, _)| *mode == Mode::Delete)
                .for_each(|run| run.sort_by_key(|(mode, _)| *mode == Mode::Insert));
        }
        let share_a_statement = |(mode, first): &Action<'_>, (next_mode, second): &Action<'_>| {
            let mut keys = target.columns.iter().enumerate().filter(|(_, column)| column.is_key);
            mode == next_mode
                && (*mode == Mode::Insert || keys.all(|(at, _)| first[at].is_null() == second[at].is_null()))
        };
        for run in actions.chunk_by(share_a_statement) {
            send(odbc, target, run[0].0, &Vec::from_iter(run.iter().map(|(_, row)| *row)))?;
        }
        if may_reorder && target.mode == Mode::Upsert {
            check_inserts_differ(odbc, target, &actions)?;
        }
    }
    Ok(())
}

/// Only the database knows whether its collation takes `René` for `Rene`. If an upsert has inserted both, the error has
/// the group taken back and applied in halves, so that the later row updates the earlier.
fn check_inserts_differ(odbc: &mut Odbc, target: &Target, actions: &[Action<'_>]) -> Result<()> {
    let is_doubtful = |row: &&[Datum<'_>]| {
        let mut keys = row.iter().zip(&target.columns).filter(|(_, column)| column.is_key);
        keys.any(|(value, _)| matches!(value, Datum::String(text) if !text.is_ascii()))
    };
    let inserted = actions.iter().filter(|(mode, _)| *mode == Mode::Insert).map(|(_, row)| *row);
    let (doubtful, mut found) = (Vec::from_iter(inserted.filter(is_doubtful)), 0);
    find(odbc, target, &doubtful, (|column| column.is_key, |_| false), &mut |_, _| found += 1)?;
    if found > doubtful.len() {
        Err(Error::data("the table's collation treats two different keys as the same"))
    } else {
        Ok(())
    }
}

/// Whether an update can only check that the column keeps its value.
fn is_fixed(column: &TargetColumn) -> bool {
    !column.is_key && column.generated == Some(Generated::Identity)
}

/// How many of the first steps have keys that differ, even to a collation that ignores letter case and padding.
fn distinct_keys(target: &Target, steps: &[Step<'_>]) -> usize {
    let folded = |values: &[Datum<'_>]| {
        let mut key = Vec::new();
        for (&value, _) in values.iter().zip(&target.columns).filter(|(_, column)| column.is_key) {
            match value {
                Datum::String(text) => row::write(
                    Datum::String(String::from_utf8_lossy(text).trim_end().to_lowercase().as_bytes()),
                    &mut key,
                ),
                _ => row::write(value, &mut key),
            }
        }
        key
    };
    let mut seen = HashSet::new();
    let repeats = |step: &Step<'_>| {
        let keys = Vec::from_iter(step.spellings().map(folded));
        let is_repeat = keys.iter().any(|key| seen.contains(key));
        seen.extend(keys);
        is_repeat
    };
    steps.iter().position(repeats).unwrap_or(steps.len())
}

/// Asks the table for the keys of the steps, which differ. A count of changed rows cannot tell which are there: it is
/// one sum for an array, and 0 for a view or a row that a trigger skips.
fn decide<'a>(odbc: &mut Odbc, target: &Target, steps: &[Step<'a>]) -> Result<Vec<Action<'a>>> {
    let asked = Vec::from_iter(steps.iter().filter(|step| step.mode != Mode::Insert).flat_map(Step::spellings));
    let mut answers = vec![(0_usize, None); asked.len()];
    let mut note =
        |nth: usize, differing: Option<usize>| answers[nth] = (answers[nth].0 + 1, answers[nth].1.or(differing));
    find(odbc, target, &asked, (|column| column.is_key, is_fixed), &mut note)?;
    let (mut answers, mut actions) = (answers.into_iter(), Vec::new());
    for step in steps {
        let mode = if step.mode == Mode::Delete { Mode::Delete } else { Mode::Update };
        let mut found = 0;
        for (row, (rows, differing)) in step.spellings().filter(|_| step.mode != Mode::Insert).zip(&mut answers) {
            if let Some(at) = differing.filter(|_| mode == Mode::Update) {
                let (name, value) = (&target.columns[at].field.name, row[at]);
                return Err(Error::data(format!(
                    "column `{name}` is an identity, so an update cannot change it to {value}"
                ))
                .with_hint("leave it out of the output's `columns`"));
            }
            found += rows;
            actions.extend((rows > 0).then_some((mode, row)));
        }
        match step.mode {
            _ if found > 1 && target.needs_unique_key => return Err(target.ambiguity(step)),
            _ if found > 0 => {}
            Mode::Insert | Mode::Upsert => actions.push((Mode::Insert, step.values)),
            _ if target.mode == Mode::Changes => return Err(target.drift(step)),
            _ => {}
        }
    }
    Ok(actions)
}

/// Unless they are inserts, the rows have NULL in the same columns of their keys.
fn send(odbc: &mut Odbc, target: &Target, mode: Mode, rows: &[&[Datum<'_>]]) -> Result<()> {
    let (table, mut picked) = (&target.table, Vec::new());
    let mut values = |chosen: fn(&TargetColumn) -> bool| {
        // A NULL that is bound needs a type, which only another value of its column gives.
        let value = |at: usize| match rows.iter().all(|row| row[at].is_null()) {
            true => "NULL",
            false => {
                picked.push(at);
                "?"
            }
        };
        let columns = || target.columns.iter().enumerate().filter(|(_, column)| chosen(column));
        Vec::from_iter(columns().map(|(_, column)| &column.quoted).zip(columns().map(|(at, _)| at).map(value)))
    };
    let mut sql = match mode {
        Mode::Insert if odbc.server.product == Product::Postgres => return postgres::insert(odbc, target, rows),
        Mode::Insert => {
            let values = list(values(TargetColumn::is_inserted).into_iter().map(|(_, value)| value.to_owned()));
            format!("INSERT INTO {table} ({}) VALUES ({values})", target.inserted_columns())
        }
        Mode::Delete => format!("DELETE FROM {table} WHERE "),
        _ if !target.columns.iter().any(TargetColumn::is_updated) => return Ok(()),
        _ => {
            let assignments =
                values(TargetColumn::is_updated).into_iter().map(|(name, value)| format!("{name} = {value}"));
            format!("UPDATE {table} SET {} WHERE ", list(assignments))
        }
    };
    if mode != Mode::Insert {
        sql += &same_values(odbc, target, |column| column.is_key, rows[0], &mut picked);
    }
    odbc.link.execute(&sql, rows, &picked).map(drop).map_err(Failure::error)
}
