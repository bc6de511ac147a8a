//! A database output. Its rows are staged in a file in the store, and committed in one transaction with the run's id.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Folders, Output, Staged};
use crate::disk::Mode;
use crate::error::{Error, ErrorKind, Result};
use crate::job::plan::JobPlan;
use crate::job::run::bookmark::{Bookmark, OutputState, Phase};
use crate::job::run::{Context, paths};
use crate::store::Store;
use crate::table::database::{self, Url};

pub(super) fn new_state(run: &Bookmark, number: usize, url: &Url, plan: &JobPlan) -> OutputState {
    let earlier = plan.destinations().take_while(|it| it.url != *url).map(|it| it.url.to_string());
    let nth = BTreeSet::from_iter(earlier).len();
    OutputState {
        stage: Some(paths::in_store(run, number)),
        database: Some(url.to_string()),
        label: Some(database::label_of(plan.destinations().filter(|it| it.url == *url), nth)),
        ..OutputState::default()
    }
}

pub(super) struct DatabaseOutput<'a> {
    pub store: &'a Store,
    /// The plan has the password, which the bookmark must not hold.
    pub plan: Option<&'a JobPlan>,
    pub run: &'a Bookmark,
    /// Its place among the run's outputs.
    pub nth: usize,
}

impl DatabaseOutput<'_> {
    fn stage_of(&self, nth: usize) -> PathBuf {
        paths::locate(self.store, &paths::in_store(self.run, nth + 1))
    }
}

impl Output for DatabaseOutput<'_> {
    fn stage(&self) -> Result<Staged> {
        let (disk, path, state) = (self.store.disk(), self.stage_of(self.nth), &self.run.outputs[self.nth]);
        match state.len {
            0 => disk.open(&path, Mode::Create).map(Staged::File),
            _ => Staged::reopen(disk, &path, state, self.store.interrupt()),
        }
    }

    fn commit_phase(&self) -> Phase {
        Phase::Applying
    }

    /// The outputs of one database share a transaction, which the first of them commits.
    fn commit(&self, _changed: &mut Folders) -> Result<()> {
        let planned = self.plan.map_or(&[][..], |plan| &plan.outputs);
        let Some(own) = planned.get(self.nth).and_then(|output| output.destination.as_ref()) else {
            unreachable!("only the job that staged a database output commits it")
        };
        let destinations =
            planned.iter().enumerate().filter_map(|(nth, output)| Some((nth, output.destination.clone()?)));
        let mut sharing: Vec<_> = destinations.filter(|(_, destination)| destination.url == own.url).collect();
        if sharing[0].0 != self.nth {
            return Ok(());
        }
        for (nth, destination) in &mut sharing {
            destination.run_column.iter_mut().for_each(|column| column.run = self.run.number);
            destination.replaces.take_if(|_| self.run.outputs[*nth].deletes_nothing);
        }
        let tables = sharing.iter().map(|&(nth, ref destination)| {
            let (len, columns) = (self.run.outputs[nth].len, destination.columns.clone());
            Ok((destination, paths::open_rows(self.store, &self.stage_of(nth), len, columns)?))
        });
        let is_first_database = planned[..self.nth].iter().all(|output| output.destination.is_none());
        let label_of_format_1 = || database::label_of(sharing.iter().map(|(_, destination)| destination), 0);
        let label = self.run.outputs[self.nth].label.clone().unwrap_or_else(label_of_format_1);
        database::apply(&self.run.id, &label, tables.collect::<Result<_>>()?)
            .map_err(|error| with_way_out(error, is_first_database))
    }

    fn abort(&self) {
        let _ = self.store.disk().remove(&self.stage_of(self.nth));
    }
}

/// Says for each database of an unfinished run whether its transaction has committed.
///
/// A URL can be spelled in many ways, so the names in the bookmark prove nothing about the job's present ones. What
/// proves a commit is the run's id with the transaction's label, in any database that may be the one which the run wrote to.
pub(in crate::job::run) fn databases_that_committed(
    context: Context<'_>,
    plan: &JobPlan,
    run: &Bookmark,
) -> Result<Vec<bool>> {
    let has_committed = |name: &str| {
        let output = run.outputs.iter().find(|output| output.database.as_deref() == Some(name));
        for url in urls_that_may_reach(context, plan, run, name) {
            if database::is_applied(&url, &run.id, output.and_then(|output| output.label.as_deref()))? {
                return Ok(true);
            }
        }
        Ok(false)
    };
    databases_of(run).into_iter().map(has_committed).collect()
}

/// Before a run is dropped, names the databases that may have its rows but could not be asked.
pub(in crate::job::run) fn warn_of_unasked_databases(context: Context<'_>, plan: &JobPlan, run: &Bookmark) {
    for name in databases_of(run) {
        if !urls_that_may_reach(context, plan, run, name).iter().any(|url| url.to_string() == name) {
            context.job.warn(&format!(
                "the job no longer names {name}; if its table `lkp_runs` lists {}, that database has the rows of the \
                 dropped run",
                run.id
            ));
        }
    }
}

fn databases_of(run: &Bookmark) -> BTreeSet<&str> {
    run.outputs.iter().filter_map(|output| output.database.as_deref()).collect()
}

fn urls_that_may_reach(context: Context<'_>, plan: &JobPlan, run: &Bookmark, name: &str) -> Vec<Url> {
    let destinations = plan.destinations();
    if let Some(same) = destinations.clone().find(|destination| destination.url.to_string() == name) {
        return vec![same.url.clone()];
    }
    // If the run had several databases, the id in one of them must not vouch for another. The tables tell them apart.
    let known = databases_of(run);
    let was_there = |table: &str| run.outputs.iter().any(|it| it.database.as_deref() == Some(name) && it.name == table);
    let respelled =
        destinations.filter(|it| !known.contains(&*it.url.to_string()) && (known.len() == 1 || was_there(&it.table)));
    // A file can be opened by its old name. A server is not, because it would be sent a password meant for another.
    let folder = context.job.path.parent().unwrap_or(Path::new(""));
    let old_file = Url::parse(name, folder).ok().filter(|url| url.file().is_some());
    respelled.map(|destination| destination.url.clone()).chain(old_file).collect()
}

/// Says how to go on after a database has failed. A retry alone helps only if the database did not refuse the rows.
fn with_way_out(error: Error, is_first_database: bool) -> Error {
    let kind = error.kind();
    error.with_further_hint_for(|caller| match (kind, is_first_database) {
        (ErrorKind::Storage | ErrorKind::Interrupted, _) => {
            "the same command tries again, and applies nothing twice".to_owned()
        }
        (_, true) => format!(
            "nothing was applied. Either correct the table and repeat the command, \
             or correct the input or the job and add {}",
            caller.restart()
        ),
        (_, false) => "nothing was applied to this database, but another one has its rows already, so the run cannot \
                       be dropped. Correct the table, then repeat the command"
            .to_owned(),
    })
}
