//! The store against `BTreeMap` and against sled.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::error::{ErrorKind, Result};
use crate::store::model::{Op, Rows, Trial, bound, collect, key, keys, value};
use crate::store::sample::open;
use crate::store::{Direction, Layers};
use crate::testing::simulated::Simulated;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// They start with a load, which is often large enough for several segments to lie on it.
fn ops() -> impl Strategy<Value = Vec<Op>> {
    (any::<(u8, u8)>(), vec(any::<[u8; 4]>().prop_map(Op::from), 0..100))
        .prop_map(|((count, value), rest)| [vec![Op::Load { cache: 0, count, value }, Op::Publish], rest].concat())
}

fn budgets() -> impl Strategy<Value = usize> {
    prop::sample::select(vec![0, 4 << 10, 64 << 10, 1 << 20])
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn the_store_agrees_with_a_map_through_faults(ops in ops(), memory in budgets(), seed: u64) {
        let folder = tempfile::tempdir().unwrap();
        fastrand::seed(seed);
        let mut trial = Trial::new(&Simulated::new(seed), folder.path().join("store"), memory);
        for op in ops {
            trial.step(op)?;
        }
        trial.finish()?;
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn the_store_agrees_with_sled(ops in ops(), memory in budgets()) {
        let folder = tempfile::tempdir().unwrap();
        let sled = sled::Config::new().path(folder.path().join("sled")).temporary(true).open()?;
        let mut store = open(&folder.path().join("lkp"), memory);
        for op in ops {
            let id = store.cache("rows");
            match op {
                Op::Put { first, count, value: number, .. } => for key in keys(first, count) {
                    store.put(id, &key, &value(number))?;
                    sled.insert(key, value(number))?;
                },
                Op::Delete { first, count, .. } => for key in keys(first, count) {
                    store.delete(id, &key)?;
                    sled.remove(key)?;
                },
                Op::Load { count, value: number, .. } => {
                    store.load("rows", keys(0, count).map(|key| (key, value(number | 6))))?;
                    sled.clear()?;
                    keys(0, count).try_for_each(|key| sled.insert(key, value(number | 6)).map(drop))?;
                }
                Op::Read { lower, upper, .. } => {
                    let (from, to) = (key(lower).min(key(upper)), key(lower).max(key(upper)));
                    let range = (bound(&from, lower / 4), bound(&to, upper / 4));
                    let theirs = sled.range::<&[u8], _>(range).collect::<sled::Result<Vec<_>>>()?;
                    let theirs = Vec::from_iter(theirs.iter().rev().map(|(key, value)| (&key[..], &value[..])));
                    prop_assert_eq!(store.range(id, range, Direction::Backward)?.collect::<Result<Vec<_>>>()?, theirs);
                }
                Op::Publish | Op::Compact => {
                    store.publish(b"")?;
                    store.compact()?;
                }
                Op::Reopen | Op::CutPower => {
                    store.commit(b"")?;
                    drop(store);
                    store = open(&folder.path().join("lkp"), memory);
                }
                _ => store.commit(b"")?,
            }
        }
        let id = store.cache("rows");
        for key in keys(0, u8::MAX) {
            let theirs = sled.get(&key)?;
            prop_assert_eq!(store.get(id, &key)?, theirs.as_deref());
        }
    }

    #[test]
    fn diffs_and_sweeps_agree_with_a_map(ops in ops(), stride in 1..40usize) {
        let folder = tempfile::tempdir().unwrap();
        let mut store = open(folder.path(), 1 << 20);
        let mut versions: Vec<(Arc<Layers>, Rows)> = Vec::new();
        for op in ops {
            let id = store.cache("rows");
            match op {
                Op::Put { first, count, value: number, .. } => {
                    keys(first, count).try_for_each(|key| store.put(id, &key, &value(number % 4)))?;
                }
                Op::Delete { first, count, .. } => keys(first, count).try_for_each(|key| store.delete(id, &key))?,
                Op::Load { count, .. } => drop(store.load("rows", keys(0, count).map(|key| (key, value(7))))?),
                Op::Commit | Op::Publish => {
                    store.flush(b"")?;
                    versions.push((Arc::clone(store.layers(id)?), collect(store.range(id, .., Direction::Forward)?)?));
                }
                _ => {}
            }
        }
        let mut all = Vec::from_iter((0..=u8::MAX).map(key));
        all.sort();
        for (nth, (layers, rows)) in versions.iter().enumerate() {
            let mut sweeper = layers.sweep()?;
            for key in all.iter().step_by(stride).flat_map(|key| [key, key]) {
                prop_assert_eq!(sweeper.get(key)?, rows.get(key).map(Vec::as_slice));
            }
            let (earlier, earlier_rows) = &versions[nth.saturating_sub(1 + stride % 3)];
            let pairs = all.iter().map(|key| (key.clone(), earlier_rows.get(key).cloned(), rows.get(key).cloned()));
            let mut found = Vec::new();
            let cuts = layers.diff_cuts(earlier, 256 * stride, &|| Ok(()))?;
            for piece in 0..=cuts.len() {
                layers.diff(earlier, crate::store::range_between(&cuts, piece, crate::store::ALL_KEYS), |key, before, after| {
                    found.push((key.to_vec(), before.map(<[u8]>::to_vec), after.map(<[u8]>::to_vec)));
                    Ok(())
                })?;
            }
            prop_assert_eq!(found, Vec::from_iter(pairs.filter(|(_, before, after)| before != after)));
        }
    }
}

#[test]
fn a_load_far_larger_than_the_budget_has_every_key() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(folder.path(), 64 << 10);
    let keys = Vec::from_iter((0..30_000u32).map(|number| number.wrapping_mul(2_654_435_761).to_be_bytes()));
    let id = store.load("rows", keys[..20_000].iter().map(|key| (key, key))).unwrap();
    let expected = keys.iter().enumerate().map(|(nth, key)| (nth < 20_000).then_some(&key[..]));
    assert!(store.get_many(id, &keys).unwrap().into_iter().eq(expected));
}

#[test]
fn a_load_with_a_key_twice_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(folder.path(), 1 << 20);
    let id = store.load("rows", [("a", "old")]).unwrap();
    let error = store.load("rows", [("b", "1"), ("a", "2"), ("b", "3")]).unwrap_err();
    assert_eq!((error.kind(), error.message().contains("`b` twice")), (ErrorKind::Data, true));
    assert_eq!(store.get(id, b"a").unwrap(), Some(&b"old"[..]));
}

#[test]
fn a_savepoint_ends_with_a_commit() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(folder.path(), 1 << 20);
    let savepoint = store.savepoint();
    store.commit(b"").unwrap();
    assert_eq!(store.rollback(savepoint).unwrap_err().kind(), ErrorKind::Job);
}
