//! `run_column`: a value that all rows of one run have in a table, and no others, so that an undo can delete them.

use super::connection::Connection;
use super::field::{Cells, Typing};
use super::output::Destination;
use super::runs;
use super::source::Select;
use super::target::Target;
use crate::error::{Error, Result};
use crate::table::{Batch, Chunk, Decoder, Reader};
use crate::value::{Arena, Column, Datum, Type};

#[derive(Clone, Debug)]
pub(crate) struct RunColumn {
    pub name: String,
    /// The number of the run, once that is known.
    pub run: u64,
}

/// Refuses a column whose highest value is not its highest number. It is the last of the target's.
pub(super) fn check(target: &Target, name: &str) -> Result<()> {
    let field = target.columns.last().map(|column| &column.field).filter(|it| crate::value::same_name(&it.name, name));
    match field.map(|field| (field.stored, field.typing)) {
        Some((Type::Int | Type::Decimal { .. }, _) | (_, Typing::Untyped)) => Ok(()),
        _ => Err(Error::job(format!("the `run_column` `{name}` is not a column of whole numbers that lkp can fill"))
            .with_hint("give it a type such as BIGINT")),
    }
}

fn note_id(run_id: &str, table: &str, column: &str) -> String {
    format!("{run_id}/{table}/{column}")
}

/// Within the run's transaction, chooses the value and notes it in `lkp_runs`, which is that beside the table `first`.
pub(super) fn choose(
    connection: &mut (dyn Connection + 'static),
    (run_id, first): (&str, &str),
    destination: &Destination,
    target: &Target,
    column: &RunColumn,
) -> Result<i64> {
    let id = note_id(run_id, &destination.table, &column.name);
    if let Some(value) = runs::noted_number(connection, &id)? {
        return Ok(value);
    }
    // Another job must wait until this one's rows can be seen, whether or not it names the table's schema.
    connection.lock(&format!("run column of {}", destination.unqualified_table()))?;
    let quoted = target.columns.last().map_or("", |column| &column.quoted);
    let highest = select_number(connection, &format!("SELECT MAX({quoted}) FROM {}", target.table), "", &[])?;
    let value = highest.map_or(Some(0), |highest| highest.checked_add(1));
    let value = value.ok_or_else(|| Error::data(format!("column `{}` has no higher value left", column.name)))?;
    let value = value.max(column.run.cast_signed());
    runs::record(connection, &id, first, &value.to_string()).map(|_| value)
}

/// Deletes the run's rows, if there are still as many as it wrote. The inner error says how the table differs.
pub(super) fn delete(
    connection: &mut (dyn Connection + 'static),
    run_id: &str,
    table: &str,
    column: &str,
    rows: u64,
) -> Result<Result<(), String>> {
    let Some(value) = runs::noted_number(connection, &note_id(run_id, table, column))? else {
        return Ok(Err(format!("`lkp_runs` does not list the run's value of `{column}`")));
    };
    let table = connection.quote_table(table);
    let fields = connection.describe(&Select::new(format!("SELECT * FROM {table}")))?;
    let named = |same: fn(&str, &str) -> bool| fields.iter().find(|field| same(&field.name, column));
    let Some(field) = named(|a, b| a == b).or(named(crate::value::same_name)) else {
        return Ok(Err(format!("it has no column `{column}`")));
    };
    let condition = format!(" WHERE {} = {value}", connection.quote(&field.name));
    let count = |connection: &mut (dyn Connection + 'static)| {
        Ok(select_number(connection, &format!("SELECT COUNT(*) FROM {table}"), &condition, &[])?.unwrap_or(0))
    };
    let found: i64 = count(connection)?;
    if found.cast_unsigned() != rows {
        return Ok(Err(format!("{found} of its rows have {column} = {value}, and the run wrote {rows}")));
    }
    // A trigger or a policy may skip a row without an error, and a view may not count the rows that it deletes.
    if connection.execute(&format!("DELETE FROM {table}{condition}"), &[])? != rows && count(connection)? > 0 {
        return Err(Error::job(format!("the database does not let this user delete the rows with {column} = {value}")));
    }
    Ok(Ok(()))
}

/// The value that `select` and then `condition` give, as a number. Only `condition` has bound values.
pub(super) fn select_number(
    connection: &mut (dyn Connection + 'static),
    select: &str,
    condition: &str,
    values: &[Datum<'_>],
) -> Result<Option<i64>> {
    let mut fields = connection.describe(&Select::new(select.to_owned()))?;
    fields.iter_mut().for_each(|field| field.ty = Type::Int);
    let (arena, mut number) = (Arena::new(), None);
    connection.query(&format!("{select}{condition}"), values, &mut |row| {
        if let [Datum::Int(found)] = Cells(row).read_row(&fields, &arena)? {
            number = Some(*found);
        }
        Ok(())
    })?;
    Ok(number)
}

/// The rows of an output, with one more column that has the same value in all.
pub(super) struct Filled<'r> {
    pub rows: &'r mut dyn Reader,
    pub columns: &'r [Column],
    pub value: i64,
}

impl Reader for Filled<'_> {
    fn columns(&self) -> &[Column] {
        self.columns
    }

    fn decoder(&mut self, wanted: &[bool]) -> Box<dyn Decoder> {
        Box::new(FilledDecoder { rows: self.rows.decoder(&wanted[..wanted.len() - 1]), value: self.value })
    }

    fn next(&mut self, chunk: &mut Chunk, records: usize, bytes: usize) -> Result<bool> {
        self.rows.next(chunk, records, bytes)
    }
}

struct FilledDecoder {
    rows: Box<dyn Decoder>,
    value: i64,
}

impl Decoder for FilledDecoder {
    fn decode(&self, chunk: &mut Chunk, batch: &mut Batch) -> Result<()> {
        self.rows.decode(chunk, batch)?;
        batch.columns.push(Default::default());
        (0..batch.len()).for_each(|_| batch.push(batch.columns.len() - 1, Datum::Int(self.value)));
        Ok(())
    }
}
