//! Columns against plain lists of values.

use super::*;
use crate::table::samples::{every_type, random_value};
use crate::value::{Arena, Value};

fn values(vector: &Vector<'_>) -> Vec<String> {
    let arena = Arena::new();
    (0..vector.len()).map(|row| format!("{:?}", vector.get(row, &arena).to_value())).collect()
}

#[test]
fn buffers_and_vectors_give_back_the_values_of_any_rows() {
    let mut random = fastrand::Rng::with_seed(1);
    for column in every_type() {
        let mut buffer = Buffer::default();
        for _ in 0..40 {
            let (arena, mut text) = (Arena::new(), Vec::new());
            let given: Vec<Value> = (0..random.usize(..9)).map(|_| random_value(column.ty, &mut random)).collect();
            buffer.clear();
            given.iter().for_each(|value| buffer.push(value.datum(), &mut text));
            let shown = |rows: &[u32]| rows.iter().map(|&row| format!("{:?}", given[row as usize])).collect::<Vec<_>>();
            let all: Vec<u32> = (0..given.len() as u32).collect();
            let (some, others): (Vec<u32>, Vec<u32>) = all.iter().partition(|_| random.bool());

            let vector = buffer.vector(&Selection::ascending(&all), &text, &arena);
            assert_eq!(values(&vector), shown(&all));
            assert_eq!(values(&vector.gather(&some, &arena)), shown(&some));
            let part = buffer.vector(&Selection::ascending(&some), &text, &arena);
            let datums: Vec<_> = others.iter().map(|&row| buffer.get(row as usize, &text)).collect();
            let parts = [(&some[..], part), (&others[..], Vector::from_datums(&datums, &arena))];
            assert_eq!(values(&Vector::scatter(given.len(), &parts, &arena)), shown(&all));
        }
    }
}

#[test]
fn an_account_never_gives_more_than_it_has() {
    let account = Account::new(10 << 20);
    let first = account.reserve(6 << 20, "a page").unwrap();
    assert!(account.try_reserve(5 << 20).is_none());
    let refusal = account.reserve(5 << 20, "a page").unwrap_err();
    assert_eq!(refusal.message(), "a page needs 5 MiB, and only 4 MiB of `memory` are left for it");
    let rest = account.reserve_up_to(usize::MAX);
    assert_eq!((rest.bytes(), account.free()), (4 << 20, 0));
    drop((first, rest));
    assert_eq!(account.free(), 10 << 20);
}

#[test]
fn spare_buffers_together_leave_half_of_the_account() {
    let account = Account::new(1 << 30);
    let mut taken = Vec::from_iter(std::iter::from_fn(|| account.try_reserve_spare(100 << 20)));
    assert_eq!((taken.len(), account.free()), (5, 524 << 20));
    taken[0].release(90 << 20);
    assert!(account.try_reserve_spare(100 << 20).is_some());
    drop(taken);
    assert_eq!(account.free(), 1 << 30);
    assert!(Account::new(100 << 20).try_reserve_spare(1).is_none());
}
