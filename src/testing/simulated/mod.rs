//! A disk that fails, stops and loses power on request.
//!
//! Calls pass through to a [`Medium`], which plays the page cache. That is usually a real directory, so that maps and
//! plain path checks work. Nothing is really synced: a [`DurableState`] keeps track of what would outlast a power cut.

mod durable_state;
mod in_memory;
mod medium;

use std::collections::BTreeSet;
use std::io;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use durable_state::{Change, DurableState, Inode};
#[cfg(fuzzing)]
pub(crate) use in_memory::InMemory;
pub(crate) use medium::Medium;
use memmap2::Mmap;

use crate::disk::real::Real;
use crate::disk::{AccessCopy, Disk, FileSystem, FileVersion, Handle, Mode};

/// A place in the code that syncs.
pub(crate) type Site = &'static Location<'static>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    /// Changes nothing.
    Read,
    Write,
    /// Makes a name, moves one, or changes who may use it.
    Create,
    /// Removes a file, or cuts one short.
    Free,
    Sync,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The process dies within the call: no later one has any effect.
    Crash,
    /// `EIO`, once. A file's sync also forgets the data that it was to write, as Linux does.
    Io,
    /// `ENOSPC`, until a file is removed.
    Full,
    /// The write takes only a part of its bytes, which is no error.
    ShortWrite,
}

impl Fault {
    pub const ALL: [Self; 4] = [Self::Crash, Self::Io, Self::Full, Self::ShortWrite];

    /// A crash in a read is left out, since it is the same as one in the next call that changes something.
    pub fn applies_to(self, call: Call) -> bool {
        match self {
            Self::Crash => call != Call::Read,
            Self::Io => true,
            Self::Full => matches!(call, Call::Write | Call::Create | Call::Sync),
            Self::ShortWrite => call == Call::Write,
        }
    }
}

#[derive(Default)]
struct State {
    durable: DurableState,
    random: fastrand::Rng,
    calls: Vec<Call>,
    planned: Option<(usize, Fault)>,
    struck: Option<(Call, Fault)>,
    dead: bool,
    full: bool,
    sites: BTreeSet<Site>,
    ignored: Option<Site>,
}

impl State {
    /// Counts a call, and gives the fault that strikes it.
    fn enter(&mut self, call: Call) -> io::Result<Option<Fault>> {
        if self.dead {
            return Err(io::Error::other("the simulated process is dead"));
        }
        if self.full && matches!(call, Call::Write | Call::Create) {
            return Err(error_of(Fault::Full));
        }
        let due = self.planned.take_if(|(nth, fault)| *nth <= self.calls.len() && fault.applies_to(call));
        self.calls.push(call);
        let Some((_, fault)) = due else { return Ok(None) };
        (self.struck, self.dead, self.full) = (Some((call, fault)), fault == Fault::Crash, fault == Fault::Full);
        Ok(Some(fault))
    }

    /// Like [`State::enter`], for a call that a fault stops altogether.
    fn pass(&mut self, call: Call) -> io::Result<()> {
        self.enter(call)?.map_or(Ok(()), |fault| Err(error_of(fault)))
    }

    fn heeds(&mut self, site: Site) -> bool {
        self.sites.insert(site);
        self.ignored != Some(site)
    }
}

fn error_of(fault: Fault) -> io::Error {
    if fault == Fault::Full { io::ErrorKind::StorageFull.into() } else { io::Error::other("Input/output error") }
}

/// Files that were made behind its back count as synced.
#[derive(Clone)]
pub(crate) struct Simulated {
    state: Arc<Mutex<State>>,
    medium: Arc<dyn Medium>,
}

impl Simulated {
    pub fn new(seed: u64) -> Self {
        Self::on(Arc::new(Real), seed)
    }

    pub fn on(medium: Arc<dyn Medium>, seed: u64) -> Self {
        let state = State { random: fastrand::Rng::with_seed(seed), ..State::default() };
        Self { state: Arc::new(Mutex::new(state)), medium }
    }

    pub fn disk(&self) -> Disk {
        Disk::new(Arc::new(self.clone()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets `calls` more calls pass, and strikes the first after them that the fault applies to.
    pub fn plan(&self, calls: usize, fault: Fault) {
        let mut state = self.state();
        state.planned = Some((state.calls.len() + calls, fault));
        // A fault that lasts is still the cause of the next error, even if it struck a call whose failure was ignored.
        if !state.dead && !state.full {
            state.struck = None;
        }
    }

    /// The planned fault and its call, once it has struck.
    pub fn struck(&self) -> Option<(Call, Fault)> {
        self.state().struck
    }

    /// Makes the disk work again for a new process. As after a kill, nothing is lost and nothing is synced.
    pub fn revive(&self) {
        let mut state = self.state();
        (state.planned, state.dead, state.full) = (None, false, false);
    }

    /// Loses, tears and reorders what was not synced. No file may be open.
    pub fn cut_power(&self) -> io::Result<()> {
        let state = &mut *self.state();
        state.durable.cut_power(&*self.medium, &mut state.random)
    }
}

#[cfg(test)]
impl Simulated {
    /// Each fault with the number of each call so far that it applies to.
    pub fn fault_points(&self) -> Vec<(usize, Fault)> {
        let calls = self.state().calls.clone().into_iter().enumerate();
        let faults = |call| Fault::ALL.into_iter().filter(move |fault| fault.applies_to(call));
        calls.flat_map(|(nth, call)| faults(call).map(move |fault| (nth, fault))).collect()
    }

    /// The places that have synced so far.
    pub fn sync_sites(&self) -> BTreeSet<Site> {
        self.state().sites.clone()
    }

    /// Makes the syncs from one place do nothing.
    pub fn ignoring(self, site: Option<Site>) -> Self {
        self.state().ignored = site;
        self
    }
}

impl FileSystem for Simulated {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn Handle>> {
        let mut state = self.state();
        let creates = matches!(mode, Mode::Create | Mode::CreatePrivate | Mode::Scratch)
            || mode == Mode::Lock && !self.medium.exists(path);
        state.pass(if creates { Call::Create } else { Call::Read })?;
        if !matches!(mode, Mode::Read | Mode::Scratch) {
            state.durable.adopt(&*self.medium, path)?;
        }
        let handle = self.medium.open(path, mode)?;
        let inode = match mode {
            Mode::Scratch => None,
            Mode::Read | Mode::Write => state.durable.find(path),
            Mode::Create | Mode::CreatePrivate | Mode::Lock => {
                Some(state.durable.create_file(path, mode != Mode::Lock))
            }
        };
        Ok(Box::new(OpenFile { disk: self.clone(), handle, inode }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.pass(Call::Create)?;
        state.durable.adopt(&*self.medium, from)?;
        state.durable.adopt(&*self.medium, to)?;
        self.medium.rename(from, to).map(|()| state.durable.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.pass(Call::Free)?;
        state.durable.adopt(&*self.medium, path)?;
        self.medium.remove(path)?;
        state.durable.remove(path);
        state.full = false;
        Ok(())
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        self.state().pass(Call::Read)?;
        // In an order that does not depend on the real file system.
        Ok(BTreeSet::from_iter(self.medium.list(directory)?).into_iter().collect())
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.pass(if self.medium.exists(path) { Call::Read } else { Call::Create })?;
        self.medium.create_directory(path).map(|()| state.durable.create_directory(path))
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.pass(Call::Sync)?;
        if !self.medium.exists(path) {
            return Err(io::ErrorKind::NotFound.into());
        }
        if state.heeds(Location::caller()) {
            state.durable.sync_directory(path);
        }
        Ok(())
    }

    fn set_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        self.state().pass(Call::Create)?;
        self.medium.set_mode(path, mode)
    }

    /// A power cut does not model permissions, so the real sync of a final copy is of no use here.
    fn copy_access(&self, from: &Path, to: &Path, _copy: AccessCopy) -> io::Result<()> {
        self.state().pass(Call::Create)?;
        self.medium.copy_access(from, to, AccessCopy::Writable)
    }
}

struct OpenFile {
    disk: Simulated,
    handle: Box<dyn Handle>,
    /// `None` for a file that a power cut cannot change.
    inode: Option<Inode>,
}

impl Handle for OpenFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.disk.state().pass(Call::Read)?;
        self.handle.read_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let mut state = self.disk.state();
        let fault = state.enter(Call::Write)?;
        let len =
            if fault.is_some() { state.random.usize(..=bytes.len()).max(1).min(bytes.len()) } else { bytes.len() };
        let written = self.handle.write_at(&bytes[..len], offset)?;
        if let Some(inode) = self.inode {
            state.durable.change(inode, Change::Write(offset as usize, bytes[..written].to_vec()));
        }
        fault.filter(|&fault| fault != Fault::ShortWrite).map_or(Ok(written), |fault| Err(error_of(fault)))
    }

    fn version(&self) -> io::Result<FileVersion> {
        self.disk.state().pass(Call::Read)?;
        self.handle.version()
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let mut state = self.disk.state();
        state.pass(Call::Free)?;
        self.handle.set_len(len)?;
        self.inode.inspect(|&inode| state.durable.change(inode, Change::SetLen(len as usize)));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.state();
        let fault = state.enter(Call::Sync)?;
        match (self.inode, fault) {
            (Some(inode), None) if state.heeds(Location::caller()) => state.durable.sync(inode),
            (Some(inode), Some(Fault::Io | Fault::Full)) => state.durable.forget(inode),
            _ => {}
        }
        fault.map_or(Ok(()), |fault| Err(error_of(fault)))
    }

    fn map(&self) -> io::Result<Mmap> {
        self.disk.state().pass(Call::Read)?;
        self.handle.map()
    }
}
