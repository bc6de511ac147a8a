//! The database side of an undo.

use std::cell::RefCell;
use std::path::Path;

use super::id_of_undo;
use super::kept::{self, KeptTable};
use crate::error::{Error, ErrorKind, Result};
use crate::job::Job;
use crate::job::file::{self, Home, JobFile, Target};
use crate::job::history::Record;
use crate::job::plan::mistakes;
use crate::job::rejects::with_parameters_of;
use crate::store::Store;
use crate::table::database::{self, Reversal, Section, Url};
use crate::table::row_file;

/// The run's outputs that can be reversed, with their databases. Both are in the reverse of the job's order, so that
/// facts go before the rows that they refer to.
pub(super) struct Tables<'j> {
    job: &'j Job,
    /// Whether the undo is forced, or was when it began.
    force: bool,
    databases: Vec<(Url, Vec<KeptTable>)>,
}

impl<'j> Tables<'j> {
    /// Fails unless each database can be reached.
    pub fn find(job: &'j Job, force: bool, home: &Home, record: &Record) -> Result<Self> {
        let mut databases: Vec<(Url, Vec<KeptTable>)> = Vec::new();
        for table in record.kept.iter().flat_map(|kept| &kept.tables).rev().filter(|table| table.written.rows > 0) {
            match databases.iter_mut().find(|(_, tables)| tables[0].database == table.database) {
                Some((_, tables)) => tables.push(table.clone()),
                None => databases.push((url_of(job, home, record, &table.database)?, vec![table.clone()])),
            }
        }
        Ok(Self { job, force, databases })
    }

    /// Finds what would stop a later database while the first has not committed yet.
    pub fn rehearse(&self, store: &Store, record: &Record) -> Result<()> {
        let rehearsed = (1..self.databases.len()).try_for_each(|nth| self.reverse_in(nth, store, record, false));
        crate::job::run::remove_leftovers(store);
        rehearsed.map_err(|error| error.with_further_hint("nothing was undone"))
    }

    pub fn reverse(&self, store: &Store, record: &Record) -> Result<()> {
        (0..self.databases.len()).try_for_each(|nth| self.reverse_in(nth, store, record, true))
    }

    fn reverse_in(&self, database: usize, store: &Store, record: &Record, commits: bool) -> Result<()> {
        let (url, tables) = &self.databases[database];
        let mut head = Vec::new();
        row_file::header(&mut head);
        let rows = |nth: usize, section: Section, columns| {
            let Some(cache) = &tables[nth].cache else { return Ok(None) };
            let path = store.directory().join(format!("run-{}-undo", record.id));
            let file = kept::copy_out(store, (cache, section as u8), &head, &path)?;
            file.map(|_| row_file::open(store.disk(), &path, columns)).transpose()
        };
        let (outputs, losses) = (Vec::from_iter(tables.iter().map(|table| &table.written)), RefCell::new(Vec::new()));
        let reversal = Reversal {
            run: record.run,
            run_id: &record.id,
            id: &id_of_undo(record),
            nth: database,
            outputs: &outputs,
            rows: &rows,
            force: self.force,
            warn: &|loss| losses.borrow_mut().push(loss),
        };
        reversal.apply(url, commits)?;
        losses.take().iter().filter(|_| commits).for_each(|loss| self.job.warn(loss));
        Ok(())
    }

    /// Whether the undo that has met this error is sure to have changed no database.
    pub fn have_none_committed(&self, record: &Record, error: &Error) -> bool {
        // A full or failing disk is no reason to give up.
        let is_refusal = error.kind() != ErrorKind::Storage || error.io_kind().is_none();
        is_refusal
            && self
                .databases
                .iter()
                .all(|(url, _)| database::is_applied(url, &id_of_undo(record), None).is_ok_and(|it| !it))
    }
}

/// The history has no password, so the URL of a server comes from the job as it is now.
fn url_of(job: &Job, home: &Home, record: &Record, name: &str) -> Result<Url> {
    let folder = job.path.parent().unwrap_or(Path::new(""));
    if let Some(url) = Url::parse(name, folder).ok().filter(|url| url.file().is_some_and(Path::is_file)) {
        return Ok(url);
    }
    let job = &with_parameters_of(job, home, record);
    let report = file::load(job)?;
    let file = JobFile::read(job, &report)?.ok_or_else(|| mistakes(&report))?;
    let urls = file.outputs.into_iter().filter_map(|output| match output.target {
        Target::Database { url, .. } => Some(url),
        Target::File(_) => None,
    });
    let (same, others): (Vec<_>, Vec<_>) = urls.partition(|url| url.to_string() == name);
    if let Some(url) = same.into_iter().find(|url| url.file().is_none()) {
        return database::is_applied(&url, &record.id, None).map(|_| url);
    }
    // A URL that is spelled otherwise now reaches the same database if that has the run's id. With several databases,
    // the id in one must not vouch for another.
    let known = Vec::from_iter(record.kept.iter().flat_map(|kept| &kept.tables).map(|table| &table.database));
    let mut respelled = others.into_iter().filter(|url| !known.contains(&&url.to_string()));
    respelled.find(|url| database::is_applied(url, &record.id, None).is_ok_and(|it| it)).ok_or_else(|| {
        Error::job(format!("run {} wrote to {name}, and no output of the job reaches that database now", record.run))
            .with_hint("restore the database, or set the output's `url` back to what it was")
    })
}
