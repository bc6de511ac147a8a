//! Job files, and the `lkp` command.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use lkp::Caller;
use lkp::job::{Job, PastRun};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::failure::Result;

const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// The keyword arguments of `lkp.run`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Arguments {
    params: Vec<(String, String)>,
    input: Option<PathBuf>,
    memory: Option<usize>,
    threads: Option<NonZeroUsize>,
    restart: bool,
    recache: Vec<String>,
    force: bool,
    dry_run: bool,
    limit: Option<u64>,
    retries: bool,
    rejects: Option<PathBuf>,
}

fn builder(path: PathBuf, params: Vec<(String, String)>, input: Option<PathBuf>) -> Job {
    let job = params.iter().fold(Job::new(path).caller(Caller::Python), |job, (name, text)| job.param(name, text));
    input.into_iter().fold(job, |job, input| job.input(input))
}

/// Runs the job on a thread of its own, since only the calling one can run Python's signal handlers. Returns JSON.
#[pyfunction]
pub fn run(py: Python<'_>, path: PathBuf, arguments: Arguments, warn: Py<PyAny>) -> Result<String> {
    let Arguments { params, input, memory, threads, restart, recache, force, dry_run, limit, retries, rejects } =
        arguments;
    let stop = Arc::new(AtomicBool::new(false));
    let (warnings, events) = mpsc::channel::<String>();
    let interrupt = Arc::clone(&stop);
    let work = move || {
        let job = builder(path, params, input).restart(restart).force(force).interrupt(interrupt);
        let job = memory.into_iter().fold(job, |job, bytes| job.memory(bytes));
        let job = threads.into_iter().fold(job, Job::threads);
        let job = limit.into_iter().fold(job.dry_run(dry_run), Job::limit);
        let job = if retries { job.retry_rejects(rejects.as_deref()) } else { job };
        let job = recache.iter().fold(job, |job, name| job.recache(name));
        job.on_warning(move |text| drop(warnings.send(text.to_owned()))).run()
    };
    py.detach(move || {
        let worker = std::thread::Builder::new().name("lkp".to_owned()).spawn(work).map_err(PyErr::from)?;
        let mut raised: Option<PyErr> = None;
        loop {
            let handled = match events.recv_timeout(SIGNAL_CHECK) {
                Ok(warning) => Python::attach(|py| warn.call1(py, (warning,)).map(drop)),
                Err(mpsc::RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals()),
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
            };
            raised = raised.or(handled.err());
            stop.store(raised.is_some(), SeqCst);
        }
        match (worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), raised) {
            (done, None) => Ok(done?.to_json()),
            (Err(error), Some(raised)) if is_ctrl_c(&raised) && error.kind() == lkp::ErrorKind::Interrupted => {
                Err(error.into())
            }
            (_, Some(raised)) => Err(raised.into()),
        }
    })
}

fn is_ctrl_c(exception: &PyErr) -> bool {
    Python::attach(|py| exception.is_instance_of::<PyKeyboardInterrupt>(py))
}

#[pyfunction]
pub fn check(py: Python<'_>, path: PathBuf, params: Vec<(String, String)>, input: Option<PathBuf>) -> Result<String> {
    Ok(py.detach(|| builder(path, params, input).check())?)
}

/// Returns JSON for each run.
#[pyfunction]
pub fn history(py: Python<'_>, path: PathBuf, params: Vec<(String, String)>) -> Result<Vec<String>> {
    Ok(py.detach(|| builder(path, params, None).history())?.iter().map(PastRun::to_json).collect())
}

/// Returns JSON. An undo that fails gives its warnings too, because they tell what a database has already lost.
#[pyfunction]
pub fn undo(
    py: Python<'_>,
    path: PathBuf,
    params: Vec<(String, String)>,
    memory: Option<usize>,
    force: bool,
    restart: bool,
    warn: Py<PyAny>,
) -> Result<String> {
    let (warnings, events) = mpsc::channel::<String>();
    let job = memory.into_iter().fold(builder(path, params, None).force(force).restart(restart), Job::memory);
    let job = job.on_warning(move |text| drop(warnings.send(text.to_owned())));
    let undone = py.detach(|| job.undo());
    events.try_iter().try_for_each(|warning| warn.call1(py, (warning,)).map(drop))?;
    Ok(undone?.to_json())
}

#[pyfunction]
pub fn parse_size(text: &str) -> Result<usize> {
    Ok(lkp::job::parse_size(text)?)
}

/// Returns the exit code. A panic gets the code that it has in the binary, since an exception would exit with 1, which
/// blames the data.
#[pyfunction]
pub fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    const PANICKED: u8 = 101;
    py.detach(|| std::panic::catch_unwind(|| lkp::cli::main(arguments)).unwrap_or(PANICKED))
}
