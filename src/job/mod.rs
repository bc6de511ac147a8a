//! Whole loads from a job file: what `lkp run` and `lkp check` do.
//!
//! ```
//! use lkp::job::Job;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("job.toml");
//! # std::fs::write(folder.path().join("orders.csv"), "customer_id\n7\n8\n").unwrap();
//! # std::fs::write(folder.path().join("customers.csv"), "id,name\n7,Ada\n").unwrap();
//! std::fs::write(&path, r#"
//!     params = { orders = { type = "string" } }
//!     input = { path = "$$orders" }
//!     lookup = [{ name = "customer", source = { path = "customers.csv" }, condition = "id = customer_id" }]
//!     output = [{ path = "facts.csv" }]
//! "#).unwrap();
//!
//! let summary = Job::new(&path).param("orders", "orders.csv").run()?;
//! assert_eq!(summary.rows_read, 2);
//! assert_eq!(summary.lookups[0].counts.missed, 1);
//! # Ok::<(), lkp::Error>(())
//! ```

mod alter;
#[cfg(feature = "cli")]
mod diff;
mod file;
mod history;
mod machine;
mod plan;
mod rejects;
mod run;
#[cfg(feature = "cli")]
mod several;
mod summary;
#[cfg(test)]
mod tests;
mod undo;

use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

#[cfg(feature = "cli")]
pub(crate) use file::keys::json_schema;
#[doc(hidden)]
pub use file::parse_size;
pub use history::PastRun;
#[cfg(feature = "cli")]
pub(crate) use run::{Bookmark, Unreported, open_idle_store};
#[cfg(feature = "cli")]
pub(crate) use several::in_order;
pub use summary::{FirstRows, LookupSummary, OutputSummary, Progress, Stage, Status, Summary};
#[cfg(feature = "cli")]
pub(crate) use summary::{Skip, rows};
pub use undo::UndoSummary;
#[cfg(feature = "cli")]
pub(crate) use undo::{Pending as PendingUndo, rewind};

use crate::caller::Caller;
use crate::disk::{Disk, Interrupt, s3};
use crate::error::{Error, Result};
use crate::lookup::{AlterOptions, Trace};
use crate::store::Store;

type Callback<T> = Option<Arc<dyn Fn(&T) + Send + Sync>>;

/// A job file, with the options of one run of it.
#[derive(Clone)]
#[must_use]
pub struct Job {
    path: PathBuf,
    /// Stands in for the file's content.
    text: Option<String>,
    parameters: Vec<(String, String)>,
    /// The values of a parameter file, of which the job takes those that it declares.
    offered: Vec<(String, String)>,
    input: Option<PathBuf>,
    memory: Option<usize>,
    threads: Option<NonZeroUsize>,
    restart: bool,
    recache: Vec<String>,
    force: bool,
    /// Whether the caller asks for a retry, and of which file if not of the latest.
    retry_rejects: Option<Option<PathBuf>>,
    /// That file, once it is found.
    retry: Option<Arc<rejects::Retry>>,
    dry_run: bool,
    limit: Option<u64>,
    /// The row that a dry run follows through the lookups, and at which it ends.
    trace: Option<Arc<Trace>>,
    /// Whether the caller needs standard output for itself.
    stdout_taken: bool,
    /// Whether its store goes when it ends, so that it will never be resumed.
    is_temporary: bool,
    writes_to_terminal: bool,
    caller: Caller,
    interrupt: Arc<AtomicBool>,
    on_progress: Callback<Progress>,
    on_warning: Callback<str>,
    disk: Disk,
    tuning: machine::Tuning,
}

/// Shows the names of the parameters but not their values, since a value may be a password.
impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("path", &self.path)
            .field("params", &Vec::from_iter(self.parameters.iter().map(|(name, _)| name)))
            .field("input", &self.input)
            .field("memory", &self.memory)
            .field("threads", &self.threads)
            .field("restart", &self.restart)
            .field("recache", &self.recache)
            .field("force", &self.force)
            .field("retry_rejects", &self.retry_rejects)
            .field("dry_run", &self.dry_run)
            .field("limit", &self.limit)
            .finish_non_exhaustive()
    }
}

impl Job {
    /// The job in a file, which is read when it is run or checked.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            text: None,
            parameters: Vec::new(),
            offered: Vec::new(),
            input: None,
            memory: None,
            threads: None,
            restart: false,
            recache: Vec::new(),
            force: false,
            retry_rejects: None,
            retry: None,
            dry_run: false,
            limit: None,
            trace: None,
            stdout_taken: false,
            is_temporary: false,
            writes_to_terminal: false,
            caller: Caller::default(),
            interrupt: Arc::default(),
            on_progress: None,
            on_warning: None,
            disk: Disk::real(),
            tuning: machine::Tuning::default(),
        }
    }

    /// Gives `$$name` a value, which is read as the type that the job declares.
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.parameters.push((name.into(), value.into()));
        self
    }

    #[cfg(feature = "cli")]
    pub(crate) fn offer_parameters(mut self, values: Vec<(String, String)>) -> Self {
        self.offered = values;
        self
    }

    /// Reads this file, or glob, in place of the job's input. A relative path starts at the current directory.
    pub fn input(mut self, path: impl AsRef<Path>) -> Self {
        self.input = Some(path.as_ref().to_owned());
        self
    }

    /// The memory budget in bytes, in place of the job's; 64 MiB at least.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// The most threads that work on rows, in place of the job's. The result does not depend on it.
    pub fn threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Whether to drop an unfinished run, and put every cache back as it was before it.
    pub fn restart(mut self, restart: bool) -> Self {
        self.restart = restart;
        self
    }

    /// Rebuilds this lookup's cache from its source.
    pub fn recache(mut self, lookup: impl Into<String>) -> Self {
        self.recache.push(lookup.into());
        self
    }

    /// Whether to load a file that was already loaded, and to let `recache` empty a cache that has no source.
    pub fn force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }

    /// Makes [`Job::run`] load the rows of a rejects file in place of the input: of `file`, or else of the latest.
    /// The run has the parameters of the one that rejected the rows.
    pub fn retry_rejects(mut self, file: Option<&Path>) -> Self {
        self.retry_rejects = Some(file.map(Path::to_owned));
        self
    }

    /// Whether [`Job::run`] does the load without changing any store, file or database. Its summary then has the
    /// [first rows](Summary::first_rows) of each output.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Makes a dry run read no more than this many rows. Any other run refuses a limit.
    pub fn limit(mut self, rows: u64) -> Self {
        self.limit = Some(rows);
        self
    }

    /// Once this flag is set, the run makes a checkpoint and fails with [`ErrorKind::Interrupted`](crate::ErrorKind).
    pub fn interrupt(mut self, flag: Arc<AtomicBool>) -> Self {
        self.interrupt = flag;
        self
    }

    /// Is called often, from any thread, with how far the run has got.
    pub fn on_progress(mut self, callback: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.on_progress = Some(Arc::new(callback));
        self
    }

    /// Is called with each warning.
    pub fn on_warning(mut self, callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_warning = Some(Arc::new(callback));
        self
    }

    /// Makes messages name options as this caller writes them.
    #[doc(hidden)]
    pub fn caller(mut self, caller: Caller) -> Self {
        self.caller = caller;
        self
    }

    /// Runs the load, or resumes it if an earlier run did not finish.
    pub fn run(&self) -> Result<Summary> {
        let (summary, unreported) = self.run_unreported()?;
        unreported.after(Ok(())).map(|()| summary)
    }

    /// Like [`Job::run`]. Until the caller has removed the markers, the store expects a retry of the command.
    pub(crate) fn run_unreported(&self) -> Result<(Summary, run::Unreported)> {
        let _span = tracing::info_span!("run", job = %self.path.display()).entered();
        let (summary, unreported) = run::run(self).map_err(|error| error.for_caller(self.caller))?;
        let Summary { status, rows_read, rows_rejected, resumed_at_row, .. } = summary;
        tracing::info!(?status, rows_read, rows_rejected, resumed_at_row, "the run ended");
        Ok((summary, unreported))
    }

    /// Takes back the job's latest finished run, in its caches and its databases. Its output files stay.
    ///
    /// With [`Job::force`], a table that cannot be put back exactly as it was does not make it fail. With
    /// [`Job::restart`], an unfinished run is dropped first. After a failure, the same call goes on, and takes back no
    /// second run.
    pub fn undo(&self) -> Result<UndoSummary> {
        self.undo_and_report(|_| Ok(()))
    }

    /// Like [`Job::undo`]. If the process dies before `report` has returned, the store expects a retry of the command.
    pub(crate) fn undo_and_report(&self, report: impl FnOnce(&UndoSummary) -> Result<()>) -> Result<UndoSummary> {
        let _span = tracing::info_span!("undo", job = %self.path.display()).entered();
        let (summary, unreported) = undo::undo(self).map_err(|error| error.for_caller(self.caller))?;
        tracing::info!(run = summary.run, "undid a run");
        unreported.after(report(&summary)).map(|()| summary)
    }

    /// Says how each lookup will be answered, or fails with every mistake in the job. It writes nothing.
    pub fn check(&self) -> Result<String> {
        plan::check(self).map_err(|error| error.for_caller(self.caller))
    }

    /// Says what each lookup does with the row that starts at this line of the input, and why it misses if it does.
    /// In Parquet or a database, `line` is the row's number. It changes nothing.
    pub fn explain(&self, line: u64) -> Result<String> {
        // Each row has a line of its own, so the one that is wanted is among the first `line` rows.
        let trace = Arc::new(Trace::new(line));
        Self { trace: Some(Arc::clone(&trace)), ..self.clone() }.dry_run(true).limit(line).run()?;
        trace.take_explanation().ok_or_else(|| {
            Error::job(format!("no row of the input starts at line {line}"))
                .with_hint("lines count from 1, the header included, as they do in the rejects file")
        })
    }

    /// The job's latest 1,000 runs, oldest first. It writes nothing, and may be called during a run.
    pub fn history(&self) -> Result<Vec<PastRun>> {
        history::list(self).map_err(|error| error.for_caller(self.caller))
    }

    /// Converts a lookup's dynamic cache to the columns, types, key and `history` that the job now has, and says
    /// whether anything had to change. If a value does not fit or two keys would become one, it changes nothing.
    pub fn alter(&self, lookup: &str, options: &AlterOptions) -> Result<bool> {
        alter::alter(self, lookup, &options.alteration()).map_err(|error| error.for_caller(self.caller))
    }

    /// Reads a lookup's dynamic cache and the table that it should equal.
    #[cfg(feature = "cli")]
    pub(crate) fn diff(&self, lookup: &str) -> Result<diff::Diff> {
        diff::Diff::new(self, lookup)
    }

    #[cfg(any(feature = "cli", fuzzing))]
    pub(crate) fn text(mut self, text: String) -> Self {
        self.text = Some(text);
        self
    }

    #[cfg(feature = "cli")]
    pub(crate) fn stdout_taken(mut self, taken: bool) -> Self {
        self.stdout_taken = taken;
        self
    }

    #[cfg(feature = "cli")]
    pub(crate) fn temporary(mut self) -> Self {
        self.is_temporary = true;
        self
    }

    /// The job for one command, which must not take an object to be as an earlier command saw it.
    fn with_s3_for(&self, file: &file::JobFile) -> Self {
        let (interrupt, scratch) = (Interrupt(self.interrupt.clone()), (!self.dry_run).then(|| file.store.clone()));
        Self { disk: self.disk.with_s3(s3::Options { interrupt, memory: file.memory, scratch }), ..self.clone() }
    }

    /// Opens the job's store for writing. A merge that fails in it becomes a warning of the job.
    fn open_store(&self, path: &Path, memory: usize) -> Result<Store> {
        let open = if self.dry_run { Store::scratch_copy } else { Store::open_on };
        let mut store = open(&self.disk, path, memory)?;
        let job = self.clone();
        store.on_merge_failure(move |error| job.warn(&error.clone().for_caller(job.caller).to_string()));
        Ok(store)
    }

    fn warn(&self, warning: &str) {
        tracing::warn!("{warning}");
        self.on_warning.iter().for_each(|callback| callback(warning));
    }

    fn report(&self, stage: Stage, rows: u64, done: Option<(u64, u64)>) {
        if let Some(callback) = &self.on_progress {
            callback(&Progress {
                stage,
                rows,
                writes_to_terminal: self.writes_to_terminal,
                fraction: done.map(|(done, all)| (done as f64 / all.max(1) as f64).min(1.0)),
            });
        }
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// Fails if the run was asked to stop.
    fn go_on(&self) -> Result<()> {
        if self.is_interrupted() { Err(Interrupt::error()) } else { Ok(()) }
    }
}

/// Settings that must not change a result, which tests vary to show it.
#[cfg(test)]
impl Job {
    pub(crate) fn disk(mut self, disk: Disk) -> Self {
        self.disk = disk;
        self
    }

    /// How many bytes the values of the rows that go together may take.
    pub(crate) fn room(mut self, bytes: usize) -> Self {
        self.tuning.room = Some(bytes);
        self
    }

    pub(crate) fn retries(&self) -> bool {
        self.retry_rejects.is_some()
    }

    pub(crate) fn restarts(&self) -> bool {
        self.restart
    }

    pub(crate) fn chunk_bytes(mut self, bytes: usize) -> Self {
        self.tuning.chunk_bytes = Some(bytes);
        self
    }

    /// A memory budget below the least that users may set.
    pub(crate) fn budget(mut self, bytes: usize) -> Self {
        self.tuning.budget = Some(bytes);
        self
    }

    /// The memory for the blocks of each output, which may be far less than a real one gets.
    pub(crate) fn write_behind(mut self, bytes: usize) -> Self {
        self.tuning.write_behind = Some(bytes);
        self
    }

    pub(crate) fn overlapping_checkpoints(mut self) -> Self {
        self.tuning.overlaps_checkpoints = true;
        self
    }

    /// How many bytes of caches the machine is taken to hold in memory.
    pub(crate) fn page_cache(mut self, bytes: u64) -> Self {
        self.tuning.page_cache = Some(bytes);
        self
    }
}
