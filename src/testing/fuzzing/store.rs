//! The store's files and its operations. All files are in memory.

use std::path::Path;
use std::sync::Arc;

use crate::error::Result;
use crate::store::Direction;
use crate::store::format::IGNORE_CHECKSUMS;
use crate::store::model::{Op, Trial};
use crate::store::sample::{COMMITS, KEYS, LOG, MANIFEST, OTHER_SEGMENT, SEGMENT, Sample};
use crate::testing::simulated::{InMemory, Simulated};

thread_local! {
    /// The log and the manifest do not grow with the rows, so more of those would only slow their targets.
    static FEW_ROWS: Sample = sample_of(COMMITS + 1);
    static MANY_ROWS: Sample = sample_of(KEYS);
}

fn sample_of(keys: u8) -> Sample {
    fastrand::seed(0);
    Sample::in_memory(keys)
}

/// Edits a log.
pub fn log(input: &[u8]) {
    FEW_ROWS.with(|sample| damage(sample, LOG, input));
}

/// Edits a manifest.
pub fn manifest(input: &[u8]) {
    FEW_ROWS.with(|sample| damage(sample, MANIFEST, input));
}

/// Edits a segment.
pub fn segment(input: &[u8]) {
    MANY_ROWS.with(|sample| damage(sample, SEGMENT, input));
}

/// With checksums, an edited file gives the right answers or an error that names it. Without them it may give any
/// answer, but no panic, no endless loop and no large allocation.
///
/// The first byte chooses one way to read, so that the fuzzer spends its time on the way that still finds new code.
fn damage(sample: &Sample, file: &str, input: &[u8]) {
    let [way, edits @ ..] = input else { return };
    let read = match way % 3 {
        0 => return drop(sample.read_with(file, |bytes| edit(bytes, edits))),
        1 => read_published,
        _ => read_working,
    };
    // A writer removes the files that an edited manifest no longer names.
    let whole = [MANIFEST, SEGMENT, OTHER_SEGMENT, LOG].map(|file| (file, sample.bytes(file)));
    let mut bytes = sample.bytes(file);
    edit(&mut bytes, edits);
    sample.write(file, &bytes);
    IGNORE_CHECKSUMS.set(true);
    let _ = read(sample);
    IGNORE_CHECKSUMS.set(false);
    whole.iter().for_each(|(file, bytes)| sample.write(file, bytes));
}

/// Each edit is a kind and a length, a place counted from either end, and a byte.
fn edit(bytes: &mut Vec<u8>, edits: &[u8]) {
    for &[kind, low, high, byte] in edits.as_chunks().0 {
        let Some(last) = bytes.len().checked_sub(1) else { return };
        let place = i16::from_le_bytes([low, high]);
        let start = isize::from(place).rem_euclid(bytes.len() as isize) as usize;
        let run = start..=last.min(start + usize::from(kind / 8));
        match kind % 8 {
            0 => bytes[run].fill(byte),
            1 => drop(bytes.drain(run)),
            2 => drop(bytes.splice(start..start, run.map(|_| byte))),
            3 => bytes.extend_from_within(start..),
            4 => bytes.truncate(start),
            _ => bytes[start] = byte,
        }
        bytes.truncate(1 << 15);
    }
}

fn read_published(sample: &Sample) -> Result<()> {
    let snapshot = sample.snapshot()?;
    let _ = snapshot.verify();
    let (rows, other) = (snapshot.layers(snapshot.cache("rows")?)?, snapshot.layers(snapshot.cache("other")?)?);
    let _ = rows.diff(other, crate::store::ALL_KEYS, |_, _, _| Ok(()));
    let mut sweeper = rows.sweep()?;
    (0..=sample.keys).step_by(7).try_for_each(|key| sweeper.get(&[key]).map(drop))
}

fn read_working(sample: &Sample) -> Result<()> {
    let mut store = sample.store()?;
    let (id, keys) = (store.cache("rows"), Vec::from_iter((0..=sample.keys).map(|key| [key])));
    for direction in [Direction::Forward, Direction::Backward] {
        let _ = store.range(id, &[1][..]..&[sample.keys - 1][..], direction).map(Iterator::count);
    }
    keys.iter().for_each(|key| drop(store.get(id, key)));
    store.get_many(id, &keys).map(drop)
}

/// Operations, faults and power cuts against a model: a seed, a budget, then four bytes for each operation.
pub fn operations(input: &[u8]) {
    let [seed, budget, ops @ ..] = input else { return };
    let folder = Path::new("/");
    fastrand::seed((*seed).into());
    let disk = Simulated::on(Arc::new(InMemory::new(folder)), (*seed).into());
    let mut trial = Trial::new(&disk, folder.join("store in memory"), 1 << (budget % 22));
    for &op in ops.as_chunks().0 {
        trial.step(Op::from(op)).unwrap();
    }
    trial.finish().unwrap();
}
