//! An open store or snapshot, which Python's threads take turns at.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

use arrow_pyarrow::PyArrowType;
use arrow_schema::Schema;
use lkp::Value;
use lkp::lookup::{AlterOptions, ArrowOptions, Cache, Caches, Lookup, OpenLookup};
use lkp::store::{Snapshot, Store};
use pyo3::prelude::*;

use crate::arrow::{Stream, Table, check_signals, interruptible};
use crate::failure::{Failure, Result};
use crate::lookup::{Described, options};

enum State {
    Store(Box<Store>),
    Snapshot(Box<Snapshot>),
    Closed,
}

impl State {
    fn caches(&self) -> Result<Caches<'_>> {
        match self {
            Self::Store(store) => Ok(Caches::Store(store)),
            Self::Snapshot(snapshot) => Ok(Caches::Snapshot(snapshot)),
            Self::Closed => Err(Failure::job("the store is closed")),
        }
    }

    fn store(&mut self) -> Result<&mut Store> {
        match self {
            Self::Store(store) => Ok(store),
            Self::Snapshot(_) => Err(Failure::job("a snapshot cannot be changed")),
            Self::Closed => Err(Failure::job("the store is closed")),
        }
    }

    fn open(&self, lookup: &Described, input: &Schema) -> Result<OpenLookup> {
        let source = Cache::open(self.caches()?, &lookup.name)?.schema(&ArrowOptions::default());
        Ok(Lookup::with_schemas(&lookup.settings, &source, input)?.open(self.caches()?)?)
    }
}

/// A value of a key. Python has turned other types into text.
#[derive(FromPyObject)]
enum Key {
    Bool(bool),
    Double(f64),
    Text(String),
    Binary(Vec<u8>),
}

impl From<Key> for Value {
    fn from(key: Key) -> Self {
        match key {
            Key::Bool(value) => value.into(),
            Key::Double(value) => value.into(),
            Key::Text(value) => value.into(),
            Key::Binary(value) => value.into(),
        }
    }
}

#[pyclass(frozen, module = "lkp._lkp")]
pub struct Handle {
    state: Mutex<State>,
    /// The thread that has `state`. A generator or a signal handler that it runs must not wait for itself.
    user: Mutex<Option<ThreadId>>,
    nanoseconds: bool,
}

/// Frees the handle for its thread's next call, even after a panic.
struct InUse<'a>(&'a Mutex<Option<ThreadId>>);

impl Drop for InUse<'_> {
    fn drop(&mut self) {
        *lock(self.0) = None;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Handle {
    fn new(state: State, nanoseconds: bool) -> Self {
        Self { state: Mutex::new(state), user: Mutex::new(None), nanoseconds }
    }

    /// Waits and works without the GIL, which the thread whose turn it is may need.
    fn with<T: Send>(&self, py: Python<'_>, work: impl FnOnce(&mut State) -> Result<T> + Send) -> Result<T> {
        py.detach(|| {
            let thread = Some(std::thread::current().id());
            if *lock(&self.user) == thread {
                return Err(Failure::job(
                    "the store is busy with another call, and cannot be used from inside that call",
                ));
            }
            let mut state = lock(&self.state);
            *lock(&self.user) = thread;
            let _in_use = InUse(&self.user);
            work(&mut state)
        })
    }
}

#[pymethods]
impl Handle {
    #[staticmethod]
    fn store(py: Python<'_>, path: PathBuf, memory: Option<usize>, nanoseconds: bool) -> Result<Self> {
        let store = py.detach(|| memory.into_iter().fold(Store::builder(), lkp::store::Builder::memory).open(path))?;
        Ok(Self::new(State::Store(Box::new(store)), nanoseconds))
    }

    #[staticmethod]
    fn snapshot(py: Python<'_>, path: PathBuf, nanoseconds: bool) -> Result<Self> {
        Ok(Self::new(State::Snapshot(Box::new(py.detach(|| Snapshot::open(path))?)), nanoseconds))
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.with(py, |state| {
            *state = State::Closed;
            Ok(())
        })
    }

    fn build(
        &self,
        py: Python<'_>,
        lookup: Described,
        source: Stream,
        input: PyArrowType<Schema>,
        recache: bool,
    ) -> Result<bool> {
        let lookup = Lookup::with_schemas(&lookup.settings, &source.schema, &input.0)?;
        self.with(py, |state| {
            let (store, batches) = (state.store()?, interruptible(source.batches()));
            if recache {
                lookup.recache_arrow(store, batches).map(|()| true)
            } else {
                lookup.build_arrow(store, batches)
            }
        })
    }

    fn alter(
        &self,
        py: Python<'_>,
        lookup: Described,
        source: PyArrowType<Schema>,
        input: PyArrowType<Schema>,
        rename: Vec<(String, String)>,
        force: bool,
    ) -> Result<bool> {
        let lookup = Lookup::with_schemas(&lookup.settings, &source.0, &input.0)?;
        let options = AlterOptions::default().force(force);
        let options = rename.into_iter().fold(options, |options, (old, new)| options.rename(old, new));
        self.with(py, |state| Ok(lookup.alter(state.store()?, &options)?))
    }

    fn raise_sequence(
        &self,
        py: Python<'_>,
        lookup: Described,
        input: PyArrowType<Schema>,
        highest: i64,
    ) -> Result<()> {
        self.with(py, |state| Ok(state.open(&lookup, &input.0)?.raise_sequence(state.store()?, highest)?))
    }

    /// Also returns how many rows had several matches.
    fn find(
        &self,
        py: Python<'_>,
        lookup: Described,
        table: Stream,
        matched: Option<String>,
        threads: Option<NonZeroUsize>,
    ) -> Result<(Table, u64)> {
        let options = threads.into_iter().fold(options(matched, self.nanoseconds), ArrowOptions::threads);
        let lookup = self.with(py, |state| state.open(&lookup, &table.schema))?;
        let schema = lookup.result_schema(&table.schema, &options)?;
        let batches = py.detach(|| lookup.find_arrow(interruptible(table.batches()), &options))?;
        Ok((Table(schema, batches), lookup.counts().multiple))
    }

    fn apply(&self, py: Python<'_>, lookup: Described, table: Stream, matched: Option<String>) -> Result<Table> {
        let options = options(matched, self.nanoseconds);
        // The result holds the input anyway, and a generator of it may use the store.
        let input = py.detach(|| interruptible(table.batches()).collect::<Result<Vec<_>>>())?;
        self.with(py, |state| {
            let lookup = state.open(&lookup, &table.schema)?;
            let schema = lookup.result_schema(&table.schema, &options)?;
            Ok(Table(schema, lookup.apply_arrow(state.store()?, interruptible(input.into_iter().map(Ok)), &options)?))
        })
    }

    fn get(&self, py: Python<'_>, cache: &str, key: Vec<Option<Key>>) -> Result<Table> {
        let (key, options): (Vec<Value>, _) =
            (key.into_iter().map(Value::from).collect(), options(None, self.nanoseconds));
        self.with(py, |state| {
            let cache = Cache::open(state.caches()?, cache)?;
            Ok(Table(cache.schema(&options), cache.get_arrow(&key, &options)?))
        })
    }

    fn scan(&self, py: Python<'_>, cache: &str, filter: Option<&str>) -> Result<Table> {
        let options = options(None, self.nanoseconds);
        self.with(py, |state| {
            let cache = Cache::open(state.caches()?, cache)?;
            let (mut batches, mut signal) = (Vec::new(), Ok(()));
            cache.scan_arrow(filter, &options, |batch| {
                batches.push(batch);
                signal = check_signals();
                if signal.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
            signal.map(|()| Table(cache.schema(&options), batches))
        })
    }

    fn schema(&self, py: Python<'_>, cache: &str) -> Result<PyArrowType<Schema>> {
        let options = options(None, self.nanoseconds);
        self.with(py, |state| Ok(PyArrowType(Schema::clone(&Cache::open(state.caches()?, cache)?.schema(&options)))))
    }

    fn bookmark(&self, py: Python<'_>) -> Result<Vec<u8>> {
        self.with(py, |state| match state {
            State::Snapshot(snapshot) => Ok(snapshot.bookmark().to_vec()),
            _ => Ok(state.store()?.bookmark()?.to_vec()),
        })
    }

    fn commit(&self, py: Python<'_>, bookmark: &str) -> Result<()> {
        self.with(py, |state| Ok(state.store()?.commit(bookmark.as_bytes())?))
    }

    fn publish(&self, py: Python<'_>, bookmark: Option<String>) -> Result<()> {
        self.with(py, |state| {
            let store = state.store()?;
            let bookmark =
                bookmark.map_or_else(|| store.bookmark().map(<[u8]>::to_vec), |text| Ok(text.into_bytes()))?;
            Ok(store.publish(&bookmark)?)
        })
    }

    fn abandon(&self, py: Python<'_>) -> Result<()> {
        self.with(py, |state| Ok(state.store()?.abandon()?))
    }
}
