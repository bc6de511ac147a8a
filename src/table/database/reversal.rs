//! Takes a run's rows out of a database again, in one transaction, if the tables still hold what the run wrote.

use serde::{Deserialize, Serialize};

use super::connection::{Connection, connect, list};
use super::output::{Destination, Mode};
use super::source::Select;
use super::spellings::for_each_group_of;
use super::target::{Generated, Step, Target};
use super::url::Url;
use super::{run_column, runs};
use crate::error::{Error, Result};
use crate::table::Reader;
use crate::value::{Column, Datum, find_column};

/// What a run wrote to one table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Written {
    pub table: String,
    pub rows: u64,
    pub way: Way,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Way {
    /// A `changes` output, whose rows are kept in [`Section`]s.
    Changes {
        key: Vec<String>,
        columns: Vec<Column>,
        /// The columns, those of the key among them, in which the table must still have the run's values.
        compared: Vec<usize>,
    },
    /// Inserts that have the run's value in this column.
    RunColumn(String),
}

/// The kept rows of a `changes` output. Their numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    Inserted = 0,
    UpdatedTo = 1,
    UpdatedFrom = 2,
    Deleted = 3,
}

impl Section {
    pub const ALL: [Self; 4] = [Self::Inserted, Self::UpdatedTo, Self::UpdatedFrom, Self::Deleted];

    /// Where a row goes that the run gave to the output with this `change`.
    pub fn of_change(change: Datum<'_>) -> Self {
        match change {
            Datum::String(b"insert") => Self::Inserted,
            Datum::String(b"delete") => Self::Deleted,
            _ => Self::UpdatedTo,
        }
    }

    /// Whether its rows are what the table must hold now. They have the `compared` columns only.
    pub fn is_compared(self) -> bool {
        matches!(self, Self::Inserted | Self::UpdatedTo)
    }
}

/// Opens a section of the output with this index, as rows of these columns, unless it has no rows.
type OpenSection<'a> = &'a dyn Fn(usize, Section, Vec<Column>) -> Result<Option<Box<dyn Reader>>>;

pub(crate) struct Reversal<'a> {
    /// The number and the id of the run.
    pub run: u64,
    pub run_id: &'a str,
    /// Under which `lkp_runs` records the reversal, so that it is applied once.
    pub id: &'a str,
    /// The place of its URL among those of the undo.
    pub nth: usize,
    /// In the order in which they are reversed.
    pub outputs: &'a [&'a Written],
    pub rows: OpenSection<'a>,
    /// Whether it may lose values of the table: those that have changed since the run, and those that were not kept.
    pub force: bool,
    /// Is told of each such loss.
    pub warn: &'a dyn Fn(String),
}

/// What to do with the rows of a section.
#[derive(Clone, Copy)]
enum Task {
    CheckPresent,
    CheckAbsent,
    Apply(Mode),
}

impl Reversal<'_> {
    /// Unless it `commits`, it only finds out whether it would fail.
    pub fn apply(&self, url: &Url, commits: bool) -> Result<()> {
        let Some(Written { table: first, .. }) = self.outputs.first() else { return Ok(()) };
        let tables = runs::label(self.outputs.iter().map(|output| format!("Undo {}", output.table)), self.nth);
        let reverse = |connection: &mut (dyn Connection + 'static)| {
            if !runs::record(connection, self.id, first, &tables)? {
                return Ok(());
            }
            self.outputs.iter().enumerate().try_for_each(|(nth, output)| {
                self.reverse(connection, url, nth).map_err(|error| error.at(format_args!("table `{}`", output.table)))
            })
        };
        let apply = || {
            let mut connection = connect(url, true)?;
            runs::create(&mut *connection, first)?;
            if commits {
                return connection.transaction(reverse);
            }
            connection.begin()?;
            reverse(&mut *connection).and_then(|()| connection.roll_back())
        };
        apply().map_err(|error| error.at(url))
    }

    fn reverse(&self, connection: &mut (dyn Connection + 'static), url: &Url, nth: usize) -> Result<()> {
        let Written { table, rows, way } = self.outputs[nth];
        if !connection.has_table(table)? {
            return Err(self.drift("it is gone"));
        }
        let (key, columns, compared) = match way {
            Way::RunColumn(column) => {
                return run_column::delete(connection, self.run_id, table, column, *rows)?
                    .map_err(|it| self.drift(&it));
            }
            Way::Changes { key, columns, compared } => (key, columns, compared),
        };
        // Deletes come first and inserts last, so that a unique index never sees two open versions of a key.
        let tasks = [
            (Section::Inserted, Task::CheckPresent),
            (Section::UpdatedTo, Task::CheckPresent),
            (Section::Inserted, Task::Apply(Mode::Delete)),
            (Section::UpdatedFrom, Task::Apply(Mode::Update)),
            (Section::Deleted, Task::CheckAbsent),
            (Section::Deleted, Task::Apply(Mode::Insert)),
        ];
        for (section, task) in tasks {
            let columns = match section.is_compared() {
                true => compared.iter().filter_map(|&at| columns.get(at)).cloned().collect(),
                false => columns.clone(),
            };
            let open = || (self.rows)(nth, section, columns.clone());
            let Some(mut rows) = open()? else { continue };
            // The target of a delete has only the columns of the key.
            let target = |mode, connection: &mut dyn Connection| {
                let destination = Destination::new(url.clone(), table.clone(), mode, columns.clone());
                let target = Target::new(&Destination { key: key.clone(), ..destination }, connection);
                target.map(|target| Target { needs_unique_key: true, ..target })
            };
            match task {
                Task::CheckPresent => {
                    let (whole, by_key) = (target(Mode::Update, connection)?, target(Mode::Delete, connection)?);
                    let Some(changed) = first_row(connection, &whole, &mut *rows, false)? else { continue };
                    if let Some(mut rows) = open()?
                        && let Some(gone) = first_row(connection, &by_key, &mut *rows, false)?
                    {
                        return Err(self.drift(&format!("the row with {gone} is gone")));
                    }
                    let loss =
                        format!("has lost what was changed after run {}, as in the row with {changed}", self.run);
                    let refusal = self.drift(&format!("the row with {changed} has other values"));
                    self.accept(
                        table,
                        &loss,
                        refusal,
                        "to overwrite those values, which is right if a trigger has set them",
                    )?;
                }
                Task::CheckAbsent => {
                    let by_key = target(Mode::Delete, connection)?;
                    if let Some(key) = first_row(connection, &by_key, &mut *rows, true)? {
                        return Err(self.drift(&format!("it has a row with {key} again")));
                    }
                    self.check_columns(connection, table, &columns)?;
                }
                Task::Apply(mode) => {
                    let target = target(mode, connection)?;
                    connection.write(&target, &mut *rows)?;
                }
            }
        }
        Ok(())
    }

    /// A deleted row is put back from the `kept` columns of its output, and the table may have more.
    fn check_columns(&self, connection: &mut dyn Connection, table: &str, kept: &[Column]) -> Result<()> {
        let all = Select::of_table(table, connection);
        let (fields, generated) = (connection.describe(&all)?, connection.generated_columns(table)?);
        let names = fields.iter().map(|field| &field.name);
        let lost =
            names.filter(|&it| find_column(kept, it).is_none() && generated.get(it) != Some(&Generated::Computed));
        let lost = list(lost.map(|name| format!("`{name}`")));
        if lost.is_empty() {
            return Ok(());
        }
        let message = format!("run {} deleted rows, and its output did not have their values of {lost}", self.run);
        let loss = format!("has the deleted rows again, but not their values of {lost}");
        self.accept(table, &loss, Error::job(message), "to put the rows back with the defaults of those columns")
    }

    /// Goes on after a warning if the undo is forced, and else fails.
    fn accept(&self, table: &str, loss: &str, refusal: Error, purpose: &str) -> Result<()> {
        if !self.force {
            return Err(refusal.with_further_hint_for(|caller| format!("add {} {purpose}", caller.force())));
        }
        (self.warn)(format!("table `{table}` {loss}"));
        Ok(())
    }

    fn drift(&self, how: &str) -> Error {
        Error::data(format!("it no longer holds what run {} wrote: {how}", self.run))
            .with_hint("put the table back as the run left it, or undo the job that has changed it since")
    }
}

/// The key of the first of these rows that the table has, if `is_present`, or else of the first that it lacks.
fn first_row(
    connection: &mut (dyn Connection + 'static),
    target: &Target,
    rows: &mut dyn Reader,
    is_present: bool,
) -> Result<Option<String>> {
    let mut first = None;
    let search = |connection: &mut (dyn Connection + 'static), steps: &[Step<'_>]| {
        if first.is_none() {
            let spellings = Vec::from_iter(steps.iter().flat_map(Step::spellings));
            let mut found = connection.has_rows(target, &spellings)?.into_iter();
            let mut is_found =
                |step: &Step<'_>| found.by_ref().take(step.respelled.len() + 1).filter(|it| *it).count() > 0;
            first = steps.iter().find(|step| is_found(step) == is_present).map(|step| target.describe_key(step));
        }
        Ok(())
    };
    for_each_group_of(connection, |it| it, target, rows, search)?;
    Ok(first)
}
