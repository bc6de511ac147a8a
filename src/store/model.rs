//! Runs operations on a store on a simulated disk and on plain maps, and compares them. For tests and the fuzzer.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Direction, Range, Savepoint, Snapshot, Store};
use crate::error::{Error, ErrorKind, Result};
use crate::testing::simulated::{Call, Fault, Simulated};

const NAMES: [&str; 2] = ["first", "second"];

pub(crate) type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

/// A cache is a place in [`NAMES`]; keys and values are the numbers that [`key`] and [`value`] take.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    Put { cache: usize, first: u8, count: u8, value: u8 },
    Delete { cache: usize, first: u8, count: u8 },
    Load { cache: usize, count: u8, value: u8 },
    Read { cache: usize, lower: u8, upper: u8 },
    Drop { cache: usize },
    Savepoint,
    Rollback(u8),
    Commit,
    Publish,
    Abandon,
    Compact,
    Snapshot,
    Reopen,
    CutPower,
    Fail { after: u8, fault: Fault },
}

impl From<[u8; 4]> for Op {
    fn from([kind, a, b, c]: [u8; 4]) -> Self {
        let cache = usize::from(kind >= 192);
        match kind % 32 {
            0..=7 => Self::Put { cache, first: a, count: 1 << (b % 6), value: c },
            8..=11 => Self::Delete { cache, first: a, count: 1 << (b % 6) },
            12 if b % 4 == 3 => Self::Drop { cache },
            12 => Self::Load { cache, count: a, value: c },
            13..=15 => Self::Read { cache, lower: a, upper: b },
            16 | 17 => Self::Savepoint,
            18 | 19 => Self::Rollback(a),
            20..=24 => Self::Commit,
            25 | 26 => Self::Publish,
            27 if a % 2 == 0 => Self::Abandon,
            27 => Self::Compact,
            28 => Self::Snapshot,
            29 => Self::Reopen,
            30 => Self::CutPower,
            _ => Self::Fail { after: a % 64, fault: Fault::ALL[usize::from(b % 4)] },
        }
    }
}

/// Among them are the empty key, keys that differ only in trailing zeros, and long ones with a common front.
pub(crate) fn key(number: u8) -> Vec<u8> {
    match number % 4 {
        0 => vec![0; usize::from(number / 4)],
        1 => vec![number],
        2 => [&b"a common front"[..], &[number]].concat(),
        _ => vec![0xff - number / 64; 1 + usize::from(number % 64) * 3],
    }
}

/// The longest make a load large enough for later segments to pile up on it.
pub(crate) fn value(number: u8) -> Vec<u8> {
    vec![number; [0, 1, 8, 30, 126, 127, 600, 3000][usize::from(number % 8)]]
}

pub(crate) fn keys(first: u8, count: u8) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |nth| key(first.wrapping_add(nth)))
}

pub(crate) fn bound(key: &[u8], kind: u8) -> Bound<&[u8]> {
    [Bound::Included(key), Bound::Excluded(key), Bound::Unbounded][usize::from(kind % 3)]
}

#[derive(Clone, Default, PartialEq)]
struct Version {
    bookmark: Vec<u8>,
    caches: [Arc<Rows>; 2],
}

impl Version {
    fn rows_mut(&mut self, cache: usize) -> &mut Rows {
        Arc::make_mut(&mut self.caches[cache])
    }
}

#[derive(Clone, Default, PartialEq)]
struct Durable {
    committed: Version,
    published: Version,
}

/// An error from any of its calls means that the store broke a promise.
pub(crate) struct Trial {
    disk: Simulated,
    path: PathBuf,
    memory: usize,
    store: Option<Store>,
    now: Version,
    durable: Durable,
    /// What else a crash may leave, while a commit is in doubt.
    doubtful: Vec<Durable>,
    /// Whether a failed sync has left bytes that can be read but are not on the disk.
    unreliable: bool,
    /// An abandon that failed is repeated before anything else, as the job that wanted it would be.
    abandoning: bool,
    savepoints: Vec<(Savepoint, Version)>,
    /// Savepoints that have ended, some of them with an earlier opening of the store.
    ended: Vec<Savepoint>,
    snapshot: Option<(Snapshot, Version)>,
    commits: u32,
}

impl Trial {
    pub fn new(disk: &Simulated, path: PathBuf, memory: usize) -> Self {
        Self {
            disk: disk.clone(),
            path,
            memory,
            store: None,
            now: Version::default(),
            durable: Durable::default(),
            doubtful: Vec::new(),
            unreliable: false,
            abandoning: false,
            savepoints: Vec::new(),
            ended: Vec::new(),
            snapshot: None,
            commits: 0,
        }
    }

    /// False if a fault of the disk stopped it. The store is closed then, and the next operation opens it again.
    pub fn step(&mut self, op: Op) -> Result<bool> {
        match self.apply(op) {
            Ok(()) => Ok(true),
            Err(error) => {
                let struck = self.disk.struck().filter(|&(_, fault)| fault != Fault::ShortWrite);
                let (call, fault) = struck.filter(|_| error.io_kind().is_some()).ok_or(error)?;
                self.unreliable |= call == Call::Sync && fault != Fault::Crash;
                (self.store, self.snapshot) = (None, None);
                self.disk.revive();
                Ok(false)
            }
        }
    }

    /// Cuts the power a last time, and checks all that is left.
    pub fn finish(mut self) -> Result<()> {
        self.disk.revive();
        self.apply(Op::CutPower)?;
        self.recover()?.1.verify().map(drop)
    }

    fn recover(&mut self) -> Result<(Store, Snapshot)> {
        self.end_savepoints(0);
        let mut store = Store::open_on(&self.disk.disk(), &self.path, self.memory)?;
        if self.abandoning {
            store.abandon()?;
        }
        let mut committed = Version { bookmark: store.bookmark()?.to_vec(), ..Version::default() };
        for (name, rows) in NAMES.iter().zip(&mut committed.caches) {
            if let Some(id) = store.find(name) {
                *rows = collect(store.range(id, .., Direction::Forward)?)?.into();
            }
        }
        let snapshot = Snapshot::open_on(&self.disk.disk(), &self.path)?;
        let found = Durable { committed, published: content(&snapshot)? };
        ensure(found == self.durable || self.doubtful.contains(&found), "recovery finds the last commit")?;
        self.now = found.committed.clone();
        self.doubtful.push(std::mem::replace(&mut self.durable, found));
        if !self.unreliable {
            // What a recovery has shown counts as acknowledged.
            self.doubtful.clear();
        }
        self.abandoning = false;
        Ok((store, snapshot))
    }

    fn apply(&mut self, op: Op) -> Result<()> {
        match op {
            Op::Fail { after, fault } => self.disk.plan(after.into(), fault),
            Op::Reopen => self.store = None,
            Op::CutPower => {
                (self.store, self.snapshot, self.unreliable) = (None, None, false);
                self.disk.cut_power().map_err(|cause| Error::job(format!("the simulation failed: {cause}")))?;
            }
            _ => {
                let mut store = self.store.take().map_or_else(|| self.recover().map(|(store, _)| store), Ok)?;
                self.apply_to(&mut store, op)?;
                self.store = Some(store);
            }
        }
        Ok(())
    }

    fn apply_to(&mut self, store: &mut Store, op: Op) -> Result<()> {
        match op {
            Op::Put { cache, first, count, value: number } => {
                let id = store.cache(NAMES[cache]);
                keys(first, count).try_for_each(|key| store.put(id, &key, &value(number)))?;
                self.now.rows_mut(cache).extend(keys(first, count).map(|key| (key, value(number))));
            }
            Op::Delete { cache, first, count } => {
                let id = store.cache(NAMES[cache]);
                keys(first, count).try_for_each(|key| store.delete(id, &key))?;
                keys(first, count).for_each(|key| drop(self.now.rows_mut(cache).remove(&key)));
            }
            Op::Load { cache, count, value: number } => {
                let rows = || keys(number, count).map(|key| (key, value(number | 6)));
                store.load(NAMES[cache], rows())?;
                self.now.caches[cache] = Arc::new(rows().collect());
                self.end_savepoints(0);
            }
            Op::Drop { cache } => {
                if store.drop_cache(NAMES[cache]) {
                    self.end_savepoints(0);
                }
                self.now.caches[cache] = Arc::default();
            }
            Op::Read { cache, lower, upper } => read(store, cache, &self.now.caches[cache], lower, upper)?,
            Op::Savepoint => self.savepoints.push((store.savepoint(), self.now.clone())),
            Op::Rollback(nth) if !self.savepoints.is_empty() => {
                let nth = usize::from(nth) % self.savepoints.len();
                self.end_savepoints(nth + 1);
                store.rollback(self.savepoints[nth].0)?;
                self.now = self.savepoints[nth].1.clone();
            }
            Op::Commit | Op::Publish | Op::Compact | Op::Abandon => self.make_durable(store, op)?,
            Op::Snapshot => {
                if let Some((snapshot, version)) = &self.snapshot {
                    ensure(content(snapshot)? == *version, "a snapshot never changes")?;
                }
                let snapshot = Snapshot::open_on(&self.disk.disk(), &self.path)?;
                ensure(content(&snapshot)? == self.durable.published, "a snapshot has what was published")?;
                self.snapshot = Some((snapshot, self.durable.published.clone()));
            }
            _ => {}
        }
        ensure(self.ended.iter().all(|&ended| store.rollback(ended).is_err()), "an ended savepoint is refused")
    }

    fn end_savepoints(&mut self, kept: usize) {
        self.ended.extend(self.savepoints.drain(kept..).map(|(savepoint, _)| savepoint));
    }

    fn make_durable(&mut self, store: &mut Store, op: Op) -> Result<()> {
        self.end_savepoints(0);
        self.commits += 1;
        self.now.bookmark = self.commits.to_string().into_bytes();
        self.abandoning = matches!(op, Op::Abandon);
        if self.abandoning {
            self.now = self.durable.published.clone();
        }
        let published = if matches!(op, Op::Commit) { &self.durable.published } else { &self.now };
        let next = Durable { committed: self.now.clone(), published: published.clone() };
        self.doubtful.push(next.clone());
        match op {
            Op::Commit => store.commit(&self.now.bookmark)?,
            Op::Abandon => store.abandon()?,
            _ => store.publish(&self.now.bookmark)?,
        }
        (self.durable, self.doubtful, self.unreliable, self.abandoning) = (next, Vec::new(), false, false);
        if matches!(op, Op::Compact) { store.compact() } else { Ok(()) }
    }
}

fn read(store: &mut Store, cache: usize, rows: &Rows, lower: u8, upper: u8) -> Result<()> {
    let (id, asked) = (store.cache(NAMES[cache]), Vec::from_iter(keys(lower, upper)));
    let expected = Vec::from_iter(asked.iter().map(|key| rows.get(key).map(Vec::as_slice)));
    ensure(store.get_many(id, &asked)? == expected, "get_many gives the last values")?;
    ensure(asked.iter().map(|key| store.get(id, key)).collect::<Result<Vec<_>>>()? == expected, "get does so too")?;
    let (from, to) = (key(lower), key(upper));
    let range = (bound(&from, lower / 4), bound(&to, upper / 4));
    let all = rows.iter().map(|(key, value)| (&key[..], &value[..]));
    let mut expected = Vec::from_iter(all.filter(|(key, _)| std::ops::RangeBounds::<[u8]>::contains(&range, *key)));
    for direction in [Direction::Forward, Direction::Backward] {
        ensure(store.range(id, range, direction)?.collect::<Result<Vec<_>>>()? == expected, "a range has its keys")?;
        expected.reverse();
    }
    let prefix = &from[..from.len().min(usize::from(upper % 4))];
    let expected = rows.iter().filter(|(key, _)| key.starts_with(prefix)).map(|(key, value)| (&key[..], &value[..]));
    let found = store.prefix(id, prefix, Direction::Forward)?.collect::<Result<Vec<_>>>()?;
    ensure(found.into_iter().eq(expected), "a prefix has its keys")
}

fn content(snapshot: &Snapshot) -> Result<Version> {
    let mut version = Version { bookmark: snapshot.bookmark().to_vec(), ..Version::default() };
    for (name, rows) in NAMES.iter().zip(&mut version.caches) {
        if let Ok(id) = snapshot.cache(name) {
            *rows = collect(snapshot.range(id, .., Direction::Backward)?)?.into();
        }
    }
    Ok(version)
}

pub(crate) fn collect(range: Range<'_>) -> Result<Rows> {
    range.map(|row| row.map(|(key, value)| (key.to_vec(), value.to_vec()))).collect()
}

fn ensure(holds: bool, promise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(ErrorKind::Data, format!("broken: {promise}"))) }
}
