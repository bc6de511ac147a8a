//! Synchronized lookups: insert a key unless someone else has, and remember who did.
//!
//! Each insert is a transaction of its own on one key, so runs cannot wait for each other in a circle. It also notes
//! the run and the key in `lkp_inserts`: a resumed run meets its own rows again, and must still count them as inserts.

use twox_hash::XxHash3_128;

use super::connection::{Connection, all_of, list, text};
use super::field::{Cells, Field};
use super::output::{Destination, Mode};
use super::session::Session;
use super::source::Relation;
use super::target::{Generated, Target};
use crate::error::{Error, Result};
use crate::value::{Arena, Column, Datum, Type, Value, row};

const LOG: &str = "lkp_inserts";
/// Both are text, and together they are the primary key.
const LOG_COLUMNS: [&str; 2] = ["run_id", "key_hash"];

/// The row that the source holds for a key.
#[derive(Debug, PartialEq)]
pub(crate) struct Synced {
    pub row: Vec<Value>,
    /// Whether this run inserted it, now or before it was interrupted.
    pub ours: bool,
}

impl Session {
    pub fn require_unique(&mut self, key: &[usize]) -> Result<()> {
        let table = self.table_name()?;
        let names: Vec<&str> = key.iter().map(|&column| self.table.fields[column].name.as_str()).collect();
        if self.table.connection.is_unique(&table, &names).map_err(|error| error.at(self.source.name()))? {
            return Ok(());
        }
        let connection = &self.table.connection;
        let columns = list(names.iter().map(|name| connection.quote(name)));
        let (index, quoted) = (connection.quote(&format!("{table}_key")), connection.quote_table(&table));
        Err(Error::job(format!("`synchronize` needs a unique constraint on ({columns}) in {}", self.source.name()))
            .with_hint(format!("add one: CREATE UNIQUE INDEX {index} ON {quoted} ({columns})")))
    }

    /// Fails if this user could not insert into the table, or could not note that in the log.
    pub fn require_writable(&mut self) -> Result<()> {
        let table = self.table_name()?;
        let connection = &mut *self.table.connection;
        let mut check = || {
            connection.check_table(&table, Mode::Insert)?;
            let log = connection.own_table(LOG, &table)?.name;
            connection.check_table(&log, Mode::Insert).map_err(|error| error.at(format_args!("lkp's table `{LOG}`")))
        };
        check().map_err(|error| error.at(self.source.name()))
    }

    pub fn fetch(&mut self, key: &[(usize, Datum<'_>)], run_id: &str) -> Result<Option<Synced>> {
        let (table, arena) = (self.table_name()?, Arena::new());
        let mut fetch = || {
            let connection = &mut *self.table.connection;
            let key = Key::new(&table, &self.table.fields, key.iter().copied(), &arena)?;
            let Some(row) = key.find(connection)? else { return Ok(None) };
            if self.insert_log.is_none() {
                self.insert_log = existing_log(connection, &table)?;
            }
            let ours = self.insert_log.as_ref().map_or(Ok(false), |log| key.is_logged(connection, log, run_id))?;
            Ok(Some(Synced { row, ours }))
        };
        fetch().map_err(|error: Error| error.at(self.source.name()))
    }

    /// Inserts `row` unless its key is there, and returns the row that stands. The database fills `generated`.
    pub fn insert(
        &mut self,
        key: &[usize],
        row: &[Datum<'_>],
        generated: Option<usize>,
        run_id: &str,
    ) -> Result<Synced> {
        let (table, arena) = (self.table_name()?, Arena::new());
        let mut insert = || {
            let connection = &mut *self.table.connection;
            let log = match &mut self.insert_log {
                Some(log) => log,
                missing => {
                    let log = connection.own_table(LOG, &table)?.name;
                    let columns = LOG_COLUMNS.map(|name| Column::new(name, Type::String));
                    connection.transaction(|connection| connection.create_if_missing(&log, &columns, &[0, 1]))?;
                    missing.insert(log)
                }
            };
            let computed = match &mut self.computed {
                Some(computed) => computed,
                missing => {
                    let (kinds, fields) = (connection.generated_columns(&table)?, &self.table.fields);
                    let is_computed = |&column: &usize| kinds.get(&fields[column].name) == Some(&Generated::Computed);
                    missing.insert((0..fields.len()).filter(is_computed).collect())
                }
            };
            // This comes first, so that no crash leaves a row with a value that its sequence has yet to give.
            if self.may_fill_serial_columns {
                let is_given = |(column, _): &(usize, _)| Some(*column) != generated && !computed.contains(column);
                let given = self.table.fields.iter().zip(row).enumerate().filter(is_given);
                let (columns, values): (_, Vec<_>) =
                    given.map(|(_, (field, &value))| (Column::new(&field.name, field.ty), value)).unzip();
                let destination = Destination::new(self.source.url.clone(), table.clone(), Mode::Insert, columns);
                let target = Target::new(&destination, connection)?;
                self.may_fill_serial_columns = connection.advance_sequences(&target, &values)?;
            }
            let insert = Insert { row, generated, computed, log, run_id };
            let key = Key::new(&table, &self.table.fields, key.iter().map(|&column| (column, row[column])), &arena)?;
            connection.transaction(|connection| key.insert(connection, insert, &arena))
        };
        insert().map_err(|error| error.at(self.source.name()))
    }

    /// Drops the notes on which keys a run inserted, once it can no longer be resumed.
    pub fn forget(&mut self, run_id: &str) -> Result<()> {
        let table = self.table_name()?;
        let forget = |connection: &mut (dyn Connection + 'static)| {
            if let Some(log) = existing_log(connection, &table)? {
                let (log, run) = (connection.quote_table(&log), connection.quote(&log_columns(connection)[0]));
                let sql = format!("DELETE FROM {log} WHERE {run} = {}", connection.variable(1));
                connection.execute(&sql, &[text(run_id)])?;
            }
            Ok(())
        };
        self.table.connection.transaction(forget).map_err(|error| error.at(self.source.name()))
    }

    fn table_name(&self) -> Result<String> {
        match &self.source.relation {
            Relation::Table(table) => Ok(table.clone()),
            Relation::Query { .. } => Err(Error::job("`synchronize` needs a source with a `table`, not a `query`")),
        }
    }
}

fn log_columns(connection: &dyn Connection) -> [String; 2] {
    LOG_COLUMNS.map(|name| connection.created_name(name))
}

/// The name of the log for inserts into `table`, if that log exists.
fn existing_log(connection: &mut dyn Connection, table: &str) -> Result<Option<String>> {
    let log = connection.own_table(LOG, table)?.name;
    Ok(connection.has_table(&log)?.then_some(log))
}

/// A row to insert, and where to note that it was.
struct Insert<'a> {
    row: &'a [Datum<'a>],
    /// The column of the sequence, which the database must fill.
    generated: Option<usize>,
    /// The columns that the database computes.
    computed: &'a [usize],
    log: &'a str,
    run_id: &'a str,
}

/// One key of one table.
struct Key<'a> {
    table: &'a str,
    fields: &'a [Field],
    columns: Vec<usize>,
    values: Vec<Datum<'a>>,
    /// Stands for the table and the key in the log, where a long key would not fit the index.
    hash: String,
}

impl<'a> Key<'a> {
    fn new(
        table: &'a str,
        fields: &'a [Field],
        parts: impl Iterator<Item = (usize, Datum<'a>)>,
        arena: &'a Arena,
    ) -> Result<Self> {
        let mut parts: Vec<_> = parts.collect();
        parts.sort_by_key(|(column, _)| *column);
        let (mut columns, mut values, mut identity) = (Vec::new(), Vec::new(), Vec::new());
        row::write(text(table), &mut identity);
        for (column, value) in parts {
            let field = &fields[column];
            if value.is_null() {
                return Err(Error::data(format!("column `{}`: a synchronized key cannot be NULL", field.name)));
            }
            let value = crate::value::text::convert(value, field.ty, arena)?;
            row::write(value, &mut identity);
            columns.push(column);
            values.push(field.bindable(value, arena)?);
        }
        Ok(Self { table, fields, columns, values, hash: format!("{:032x}", XxHash3_128::oneshot(&identity)) })
    }

    fn find(&self, connection: &mut (dyn Connection + 'static)) -> Result<Option<Vec<Value>>> {
        let selected = list(self.fields.iter().map(|field| connection.selected(field, &connection.quote(&field.name))));
        let terms = self.columns.iter().zip(1..).map(|(&column, number)| {
            let field = &self.fields[column];
            format!("{} = {}", connection.quote(&field.name), connection.key_variable(field, number))
        });
        let sql = format!("SELECT {selected} FROM {} WHERE {}", connection.quote_table(self.table), all_of(terms));
        let mut found = None;
        connection.query(&sql, &self.values, &mut |row| {
            let arena = Arena::new();
            found = Some(Cells(row).read_row(self.fields, &arena)?.iter().map(|value| value.to_value()).collect());
            Ok(())
        })?;
        Ok(found)
    }

    fn is_logged(&self, connection: &mut (dyn Connection + 'static), log: &str, run_id: &str) -> Result<bool> {
        let (first, second) = (connection.variable(1), connection.variable(2));
        let (log, [run, key]) =
            (connection.quote_table(log), log_columns(connection).map(|name| connection.quote(&name)));
        let sql = format!("SELECT 1 FROM {log} WHERE {run} = {first} AND {key} = {second}");
        connection.finds_row(&sql, &[text(run_id), text(&self.hash)])
    }

    fn insert(
        &self,
        connection: &mut (dyn Connection + 'static),
        Insert { row, generated, computed, log, run_id }: Insert<'a>,
        arena: &'a Arena,
    ) -> Result<Synced> {
        let is_given = |column: usize| Some(column) != generated && !computed.contains(&column);
        let given = || self.fields.iter().zip(row).enumerate().filter(|(column, _)| is_given(*column));
        let values = given().map(|(_, (field, &value))| field.bindable(value, arena)).collect::<Result<Vec<_>>>()?;
        let names: Vec<&str> = given().map(|(_, (field, _))| field.name.as_str()).collect();
        if !connection.insert_if_absent(self.table, &names, &values)? {
            if let Some(row) = self.find(connection)? {
                return Ok(Synced { row, ours: self.is_logged(connection, log, run_id)? });
            }
            // Either the row was deleted just now, or another unique column clashed, which this reports.
            connection.insert(self.table, &names, &values)?;
        }
        let columns = log_columns(connection);
        connection.insert_if_absent(log, &[&columns[0], &columns[1]], &[text(run_id), text(&self.hash)])?;
        let row = self.find(connection)?.ok_or_else(|| {
            Error::data("a row that was just inserted is not found by its key").with_hint(
                "check whether a trigger, or the type of a key column, changes the key when the row is inserted",
            )
        })?;
        match generated.filter(|&column| row[column] == Value::Null) {
            None => Ok(Synced { row, ours: true }),
            Some(column) => Err(Error::job(format!("the database does not fill `{}`", self.fields[column].name))
                .with_hint(format!("make the `sequence` {}", connection.numbered_column()))),
        }
    }
}
