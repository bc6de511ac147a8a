//! The statements that apply an output's rows.

use rusqlite::CachedStatement;

use super::{Sqlite, bind, failure};
use crate::error::Result;
use crate::table::Reader;
use crate::table::database::connection::{all_of, list};
use crate::table::database::output::Mode;
use crate::table::database::spellings::for_each_group;
use crate::table::database::target::{Step, Target, TargetColumn};
use crate::value::Datum;

pub(super) fn write(sqlite: &mut Sqlite, target: &Target, rows: &mut dyn Reader) -> Result<()> {
    for_each_group(sqlite, target, rows, |sqlite, steps| {
        let mut statements = Statements::new(sqlite, target);
        steps.iter().try_for_each(|step| {
            statements.apply(target, step).map_err(|error| error.at(format_args!("row {}", step.number)))
        })
    })
}

/// Prepares the statements that the output is sure to need, which fails for a view that lacks the triggers for them.
pub(super) fn check(sqlite: &Sqlite, target: &Target) -> Result<()> {
    let Statements { mut insert, update, mut delete, .. } = Statements::new(sqlite, target);
    if target.mode.inserts() {
        insert.prepared()?;
    }
    if let Some(mut update) = update.filter(|_| target.mode.updates()) {
        update.prepared()?;
    }
    if target.mode == Mode::Delete {
        delete.prepared()?;
    }
    Ok(())
}

struct Statements<'c> {
    find: Statement<'c>,
    insert: Statement<'c>,
    /// There is none if the output has nothing but its key.
    update: Option<Statement<'c>>,
    delete: Statement<'c>,
}

impl<'c> Statements<'c> {
    fn new(sqlite: &'c Sqlite, target: &Target) -> Self {
        let statement = |sql| Statement { sqlite, sql, prepared: None, scratch: Vec::new() };
        let (table, columns) = (&target.table, target.inserted_columns());
        let variables = list(target.terms(TargetColumn::is_inserted, |at, _| format!("?{}", at + 1)));
        let assignments = target.terms(TargetColumn::is_updated, |at, it| format!("{} = ?{}", it.quoted, at + 1));
        let same_key = all_of(target.terms(|it| it.is_key, |at, it| format!("{} IS ?{}", it.quoted, at + 1)));
        let most = if target.needs_unique_key { 2 } else { 1 };
        Self {
            find: statement(format!("SELECT 1 FROM {table} WHERE {same_key} LIMIT {most}")),
            insert: statement(format!("INSERT INTO {table} ({columns}) VALUES ({variables})")),
            update: (!assignments.is_empty())
                .then(|| statement(format!("UPDATE {table} SET {} WHERE {same_key}", list(assignments)))),
            delete: statement(format!("DELETE FROM {table} WHERE {same_key}")),
        }
    }

    fn apply(&mut self, target: &Target, step: &Step<'_>) -> Result<()> {
        if step.mode == Mode::Insert {
            return self.insert.run(step.values).map(drop);
        }
        let mut found = 0;
        for values in step.spellings() {
            // The count of changed rows cannot tell this: it is 0 for a view, and for a row that a trigger skips.
            let rows = self.find.run(values)?;
            found += rows;
            if found > 1 && target.needs_unique_key {
                return Err(target.ambiguity(step));
            } else if rows > 0 {
                let change = if step.mode == Mode::Delete { Some(&mut self.delete) } else { self.update.as_mut() };
                change.map(|change| change.run(values)).transpose()?;
            }
        }
        match target.mode {
            Mode::Upsert if found == 0 => self.insert.run(step.values).map(drop),
            Mode::Changes if found == 0 => Err(target.drift(step)),
            _ => Ok(()),
        }
    }
}

/// A statement that is prepared when it is first needed, because a view may take one kind of change and not another.
struct Statement<'c> {
    sqlite: &'c Sqlite,
    sql: String,
    prepared: Option<CachedStatement<'c>>,
    scratch: Vec<u8>,
}

impl<'c> Statement<'c> {
    fn prepared(&mut self) -> Result<(&mut CachedStatement<'c>, &mut Vec<u8>)> {
        let statement = match &mut self.prepared {
            Some(statement) => statement,
            missing => missing.insert(self.sqlite.prepare(&self.sql)?),
        };
        Ok((statement, &mut self.scratch))
    }

    /// Returns how many rows the statement gave.
    fn run(&mut self, values: &[Datum<'_>]) -> Result<usize> {
        let (statement, scratch) = self.prepared()?;
        bind(statement, values, scratch)?;
        let (mut rows, mut count) = (statement.raw_query(), 0);
        while rows.next().map_err(failure)?.is_some() {
            count += 1;
        }
        Ok(count)
    }
}
