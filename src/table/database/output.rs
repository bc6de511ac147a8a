//! Database outputs: all of a run's rows and its marker in one transaction, so that they are applied exactly once.

use super::connection::{Connection, connect};
use super::replace::Scope;
use super::run_column::{self, Filled, RunColumn};
use super::runs;
use super::target::Target;
use super::url::Url;
use crate::disk::directory_of;
use crate::error::{Error, Result, suggest};
use crate::table::Reader;
use crate::value::{Column, Type, find_column};

#[derive(Clone, Debug)]
pub(crate) struct Destination {
    pub url: Url,
    pub table: String,
    pub mode: Mode,
    pub key: Vec<String>,
    pub columns: Vec<Column>,
    /// The rows to delete before any is inserted.
    pub replaces: Option<Scope>,
    /// A column behind `columns`, which the rows do not have.
    pub run_column: Option<RunColumn>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Insert,
    Upsert,
    Update,
    Delete,
    /// The first column says for each row whether it is an `insert`, an `update` or a `delete`.
    Changes,
}

impl Mode {
    pub(super) fn inserts(self) -> bool {
        matches!(self, Self::Insert | Self::Upsert | Self::Changes)
    }

    pub(super) fn updates(self) -> bool {
        matches!(self, Self::Update | Self::Upsert | Self::Changes)
    }
}

/// Finds what would stop [`apply`], without writing anything, and returns warnings. The deletes of a `changes` output
/// are left to [`check_deletes`], because most lookups make none.
pub(crate) fn check(destination: &Destination) -> Result<Vec<String>> {
    let destination = &destination.with_run_column();
    let check = || {
        destination.key_columns()?;
        if let Some(path) = destination.url.missing_file().filter(|_| cfg!(feature = "sqlite")) {
            let folder = directory_of(path);
            return folder.read_dir().map(|_| vec![]).map_err(|cause| Error::io("create a file in", folder, &cause));
        }
        let mut connection = connect(&destination.url, false)?;
        connection.check_table(&destination.table, destination.mode)?;
        let mut warnings = if connection.has_table(&destination.table)? {
            let target = Target::new(destination, &mut *connection)?;
            destination.replaces.iter().try_for_each(|scope| scope.check(destination, &mut *connection))?;
            destination.run_column.iter().try_for_each(|column| run_column::check(&target, &column.name))?;
            connection.check_target(&target)?
        } else {
            connection.check_new_columns(destination.data_columns()).map(|()| vec![])?
        };
        warnings.extend(connection.warning().map(String::from));
        runs::check(&mut *connection, &destination.table)?;
        Ok(warnings.iter().map(|warning| format!("{}: {warning}", destination.name())).collect())
    };
    check().map_err(|error| error.at(destination.name()))
}

/// Finds what would stop the deletes of a `changes` output.
pub(crate) fn check_deletes(destination: &Destination) -> Result<()> {
    let columns = destination.data_columns().to_vec();
    check(&Destination { mode: Mode::Delete, columns, ..destination.clone() }).map(drop)
}

/// How `lkp_runs` lists the transaction for outputs that share the `nth` URL of a job.
pub(crate) fn label_of<'a>(outputs: impl Iterator<Item = &'a Destination>, nth: usize) -> String {
    runs::label(outputs.map(|output| format!("{:?} {}", output.mode, output.table)), nth)
}

/// Applies outputs that share a URL, unless this run has applied them already under that label.
pub(crate) fn apply(run_id: &str, label: &str, outputs: Vec<(&Destination, Box<dyn Reader>)>) -> Result<()> {
    let Some(&(Destination { url, table: first, .. }, _)) = outputs.first() else { return Ok(()) };
    let apply = || {
        let mut connection = connect(url, true)?;
        runs::create(&mut *connection, first)?;
        // Within the run's transaction, such a database would commit the run's record without its rows.
        if connection.creating_commits() {
            for (destination, _) in &outputs {
                let created = connection.transaction(|connection| destination.with_run_column().create(connection));
                created.map_err(|error| error.at(format_args!("table `{}`", destination.table)))?;
            }
        }
        connection.transaction(|connection| {
            if !runs::record(connection, run_id, first, label)? {
                return Ok(());
            }
            // No output may delete the rows of another. Those that refer to a table come after it, so they go first.
            for (destination, _) in outputs.iter().rev() {
                let deleted = destination.replaces.iter().try_for_each(|scope| scope.delete(destination, connection));
                deleted.map_err(|error| error.at(format_args!("table `{}`", destination.table)))?;
            }
            outputs.into_iter().try_for_each(|(destination, mut rows)| {
                let written = destination.with_run_column().write(connection, (run_id, first), &mut *rows);
                written.map_err(|error| error.at(format_args!("table `{}`", destination.table)))
            })
        })
    };
    apply().map_err(|error| error.at(url))
}

/// Whether the database has the run's transaction with this label, or else any of the run's. Waits for an attempt that
/// is still committing.
pub(crate) fn is_applied(url: &Url, run_id: &str, label: Option<&str>) -> Result<bool> {
    if url.missing_file().is_some() {
        return Ok(false);
    }
    let marked = |connection: &mut (dyn Connection + 'static)| runs::is_recorded(connection, run_id, label);
    connect(url, false).and_then(|mut connection| connection.transaction(marked)).map_err(|error| error.at(url))
}

impl Destination {
    /// An output with no key.
    pub fn new(url: Url, table: String, mode: Mode, columns: Vec<Column>) -> Self {
        Self { url, table, mode, key: Vec::new(), columns, replaces: None, run_column: None }
    }

    /// The output as its table sees it.
    fn with_run_column(&self) -> Self {
        let mut whole = self.clone();
        whole.columns.extend(self.run_column.iter().map(|column| Column::new(&column.name, Type::Int)));
        whole
    }

    pub fn name(&self) -> String {
        format!("table `{}` of {}", self.table, self.url)
    }

    /// The table's name in a lock, which jobs must share whether or not they write the schema.
    pub(super) fn unqualified_table(&self) -> &str {
        self.table.rsplit('.').next().unwrap_or_default()
    }

    pub(super) fn first_data_column(&self) -> usize {
        usize::from(self.mode == Mode::Changes)
    }

    pub fn data_columns(&self) -> &[Column] {
        self.columns.get(self.first_data_column()..).unwrap_or_default()
    }

    /// Indexes into the data columns.
    pub(super) fn key_columns(&self) -> Result<Vec<usize>> {
        if self.key.is_empty() && self.mode != Mode::Insert {
            return Err(Error::job("this output needs a `key`").with_hint("name the columns that identify a row"));
        }
        let columns = self.data_columns();
        let find = |name: &String| {
            find_column(columns, name).ok_or_else(|| {
                Error::job(format!("the key `{name}` is not a column of the output"))
                    .with_hint(suggest(name, columns.iter().map(|column| column.name.as_str())))
            })
        };
        self.key.iter().map(find).collect()
    }

    fn create(&self, connection: &mut (dyn Connection + 'static)) -> Result<()> {
        connection.create_if_missing(&self.table, self.data_columns(), &self.key_columns()?)
    }

    /// `run` is the run's id, and the table beside which `lkp_runs` has it.
    fn write(
        &self,
        connection: &mut (dyn Connection + 'static),
        run: (&str, &str),
        rows: &mut dyn Reader,
    ) -> Result<()> {
        if !connection.creating_commits() {
            self.create(connection)?;
        }
        let target = Target::new(self, connection)?;
        let Some(column) = &self.run_column else { return connection.write(&target, rows) };
        let value = run_column::choose(connection, run, self, &target, column)?;
        connection.write(&target, &mut Filled { rows, columns: &self.columns, value })
    }
}
