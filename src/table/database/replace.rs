//! `mode = "replace"`: the rows that an output's own take the place of.

use super::connection::Connection;
use super::output::{Destination, Mode};
use super::target::Target;
use crate::error::{Error, Result, excerpt};
use crate::table::{Batch, Chunk, Decoder, Reader};
use crate::value::{Column, Datum, Value};

/// The rows whose columns have these values. With no columns it is the whole table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    /// The place of each column among the output's.
    pub places: Vec<usize>,
    pub columns: Vec<Column>,
    pub values: Vec<Value>,
}

impl Scope {
    /// Refuses a row outside the scope, which each load of its input would insert once more. `value` gives the row's
    /// value in a column of the output.
    pub fn check_row<'a>(&self, value: impl Fn(usize) -> Datum<'a>) -> Result<()> {
        for ((&place, Column { name, .. }), wanted) in self.places.iter().zip(&self.columns).zip(&self.values) {
            let found = value(place);
            if found != wanted.datum() {
                let found = if found.is_null() { "NULL".into() } else { excerpt(found.to_string().as_bytes()) };
                return Err(Error::data(format!("column `{name}` is {found}, but the `scope` has {name} = {wanted}"))
                    .with_hint("a later run would not replace such a row; correct it, or leave it out with `where`"));
            }
        }
        Ok(())
    }

    /// A scope is the key of a delete, and so finds its rows just as a `key` does.
    fn as_delete(&self, destination: &Destination) -> Destination {
        let key = self.columns.iter().map(|column| column.name.clone()).collect();
        Destination {
            key,
            ..Destination::new(destination.url.clone(), destination.table.clone(), Mode::Delete, self.columns.clone())
        }
    }

    /// Finds what would stop [`Scope::delete`] in a table that exists.
    pub(super) fn check(&self, destination: &Destination, connection: &mut dyn Connection) -> Result<()> {
        connection.check_table(&destination.table, Mode::Delete)?;
        if !self.columns.is_empty() {
            let target = Target::new(&self.as_delete(destination), connection)?;
            connection.check_target(&target)?;
        }
        Ok(())
    }

    /// Deletes its rows, within a transaction.
    pub(super) fn delete(&self, destination: &Destination, connection: &mut dyn Connection) -> Result<()> {
        // Two runs that replace the same rows at once would each miss those that the other inserts.
        connection.lock(&format!("replace {}", destination.unqualified_table()))?;
        if !connection.has_table(&destination.table)? {
            Ok(())
        } else if self.columns.is_empty() {
            connection.execute(&format!("DELETE FROM {}", connection.quote_table(&destination.table)), &[]).map(drop)
        } else {
            let target = Target::new(&self.as_delete(destination), connection)?;
            connection.write(&target, &mut OneRow { scope: self.clone(), is_read: false })
        }
    }
}

/// A scope's values as a table.
struct OneRow {
    scope: Scope,
    is_read: bool,
}

impl Reader for OneRow {
    fn columns(&self) -> &[Column] {
        &self.scope.columns
    }

    fn decoder(&mut self, _wanted: &[bool]) -> Box<dyn Decoder> {
        Box::new(self.scope.clone())
    }

    fn next(&mut self, _chunk: &mut Chunk, _records: usize, _bytes: usize) -> Result<bool> {
        Ok(!std::mem::replace(&mut self.is_read, true))
    }
}

impl Decoder for Scope {
    fn decode(&self, _chunk: &mut Chunk, batch: &mut Batch) -> Result<()> {
        batch.clear(self.values.len());
        batch.push_row(self.values.iter().map(Value::datum));
        Ok(())
    }
}
