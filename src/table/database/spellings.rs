//! Finds the rows whose key equals an output's key to a lookup, but not to the database.
//!
//! A lookup reads `2024-05-06T08:00:00.000` as a timestamp and the text `007` as an int, whereas the database compares
//! such cells as text. No index can find them. One pass over the key columns therefore learns the spellings for a
//! large group of steps, and each step is then applied, through the index, once for each spelling of its key.

use std::collections::HashMap;

use super::connection::{Connection, list};
use super::field::Cells;
use super::output::Mode;
use super::target::{Step, Steps, Target, TargetColumn};
use crate::disk::alongside;
use crate::error::Result;
use crate::table::Reader;
use crate::value::{Arena, Datum, Type, key, text};

/// How much memory the steps that share one pass may take. A run's batches are gone by the time it writes.
const BYTES_PER_PASS: usize = 12 << 20;
/// How much memory a group of steps may take where no pass can be needed.
const BYTES_PER_GROUP: usize = 1 << 20;

/// Gives `apply` all steps of an output in order, a group at a time, each with the other spellings of its key.
pub(super) fn for_each_group<C: Connection + 'static>(
    connection: &mut C,
    target: &Target,
    rows: &mut dyn Reader,
    apply: impl FnMut(&mut C, &[Step<'_>]) -> Result<()>,
) -> Result<()> {
    for_each_group_of(connection, |connection| connection, target, rows, apply)
}

/// Like [`for_each_group`], for a connection whose type need not be known.
pub(super) fn for_each_group_of<C: ?Sized>(
    connection: &mut C,
    as_any: fn(&mut C) -> &mut (dyn Connection + 'static),
    target: &Target,
    rows: &mut dyn Reader,
    mut apply: impl FnMut(&mut C, &[Step<'_>]) -> Result<()>,
) -> Result<()> {
    let mut spellings = Spellings::new(as_any(connection), target);
    let mut reader = Steps::new(target, rows);
    while spellings.may_vary() {
        let arena = Arena::new();
        let mut steps = reader.take(BYTES_PER_PASS, &arena)?;
        if steps.is_empty() {
            return Ok(());
        }
        spellings.add_to(&mut steps, as_any(connection), &arena)?;
        apply(connection, &steps)?;
    }
    // The next group is read while the database works on this one, so two arenas take turns.
    let (mut even, mut odd) = (Arena::new(), Arena::new());
    let mut apply = |steps: &[Step<'_>]| apply(connection, steps);
    let mut steps = reader.take(BYTES_PER_GROUP, &even)?;
    while !steps.is_empty() {
        let next = apply_and_read(steps, &mut apply, &mut reader, &mut odd)?;
        steps = apply_and_read(next, &mut apply, &mut reader, &mut even)?;
    }
    Ok(())
}

/// Applies a group, unless it is empty, and returns the next one.
fn apply_and_read<'a>(
    steps: Vec<Step<'_>>,
    apply: &mut impl FnMut(&[Step<'_>]) -> Result<()>,
    reader: &mut Steps<'_>,
    arena: &'a mut Arena,
) -> Result<Vec<Step<'a>>> {
    if steps.is_empty() {
        return Ok(Vec::new());
    }
    let read = move || {
        // A closure that only borrowed the arena could not return what it holds.
        let arena = arena;
        arena.reset();
        reader.take(BYTES_PER_GROUP, arena)
    };
    let (applied, next) = alongside(|| apply(&steps), read);
    applied.and(next)
}

/// A key column in which one value can have several spellings.
struct Loose<'t> {
    /// Its index in the target's columns.
    at: usize,
    column: &'t TargetColumn,
    /// A condition that every cell meets which lkp would have spelled otherwise.
    unusual: String,
}

struct Spellings<'t> {
    target: &'t Target,
    loose: Vec<Loose<'t>>,
    /// Whether the table is known to spell every key as lkp does.
    is_uniform: bool,
}

/// The values of the loose columns.
type Spelling<'a> = &'a [Datum<'a>];

impl<'t> Spellings<'t> {
    fn new(connection: &dyn Connection, target: &'t Target) -> Self {
        let keys = target.columns.iter().enumerate().filter(|(_, column)| column.is_key && target.mode != Mode::Insert);
        let loose = keys.filter_map(|(at, column)| {
            let unusual = connection.unusual_spelling(&column.field, column.compared_as())?;
            Some(Loose { at, column, unusual: format!("{} {unusual}", column.quoted) })
        });
        let loose: Vec<_> = loose.collect();
        Self { target, is_uniform: loose.is_empty(), loose }
    }

    /// Whether the table, or else an output that gives its keys as text, may have a spelling of its own.
    fn may_vary(&self) -> bool {
        !self.is_uniform || self.loose.iter().any(|loose| loose.column.given != loose.column.compared_as())
    }

    fn add_to<'a>(
        &mut self,
        steps: &mut [Step<'a>],
        connection: &mut (dyn Connection + 'static),
        arena: &'a Arena,
    ) -> Result<()> {
        // Each distinct key has an index into `known`, which lists its spellings.
        let (mut keys, mut known) = (HashMap::<&[u8], usize>::new(), Vec::<Vec<Spelling<'a>>>::new());
        let (mut key_of_step, mut identity, mut writes_unusual) = (Vec::new(), Vec::new(), false);
        for step in steps.iter() {
            let own = self.spelling_of(step, arena);
            key_of_step.push(self.usual(own, &mut identity, arena).map(|usual| {
                let key = *keys.entry(arena.alloc_slice_copy(&identity)).or_insert(known.len());
                if key == known.len() {
                    known.push(vec![usual]);
                }
                // A later step must find the row that this one may insert.
                self.note(own, &mut known[key], arena);
                writes_unusual |= !self.are_same(own, usual);
                key
            }));
        }
        if !self.is_uniform && steps.iter().any(|step| step.mode != Mode::Insert) {
            let mut is_uniform = true;
            self.for_each_unusual(connection, &mut |identity, spelling| {
                is_uniform = false;
                if let Some(&key) = keys.get(identity) {
                    self.note(spelling, &mut known[key], arena);
                }
            })?;
            self.is_uniform = is_uniform;
        }
        self.is_uniform &= !writes_unusual;
        for (step, key) in steps.iter_mut().zip(key_of_step).filter(|(step, _)| step.mode != Mode::Insert) {
            let Some(spellings) = key.map(|key| &known[key]).filter(|spellings| spellings.len() > 1) else { continue };
            let own = self.spelling_of(step, arena);
            for spelling in spellings.iter().filter(|spelling| !self.are_same(spelling, own)) {
                let values = arena.alloc_slice_copy(step.values);
                self.loose.iter().zip(*spelling).for_each(|(loose, &value)| values[loose.at] = value);
                step.respelled.push(values);
            }
        }
        Ok(())
    }

    fn spelling_of<'a>(&self, step: &Step<'a>, arena: &'a Arena) -> Spelling<'a> {
        arena.alloc_slice_fill_iter(self.loose.iter().map(|loose| step.values[loose.at]))
    }

    /// How lkp would spell this key, unless no lookup could read it. `identity` gets bytes that all spellings share.
    fn usual<'a>(&self, spelling: Spelling<'a>, identity: &mut Vec<u8>, arena: &'a Arena) -> Option<Spelling<'a>> {
        identity.clear();
        let usual = arena.alloc_slice_copy(spelling);
        for (value, Loose { column, .. }) in usual.iter_mut().zip(&self.loose) {
            let read = text::convert(*value, column.compared_as(), arena).ok()?;
            key::write(read, key::NULL_LOW, identity);
            *value = column.field.bindable(read, arena).ok()?;
        }
        Some(usual)
    }

    /// Whether the database takes two spellings for one, so that applying a step to both would apply it twice.
    fn are_same(&self, first: Spelling<'_>, second: Spelling<'_>) -> bool {
        self.loose.iter().zip(first.iter().zip(second)).all(|(loose, (&first, &second))| match (first, second) {
            (Datum::Int(int), Datum::Double(real)) | (Datum::Double(real), Datum::Int(int)) => int as f64 == real,
            _ => loose.column.field.equality.holds(first, second),
        })
    }

    fn note<'a>(&self, spelling: Spelling<'_>, known: &mut Vec<Spelling<'a>>, arena: &'a Arena) {
        if !known.iter().any(|other| self.are_same(other, spelling)) {
            known.push(arena.alloc_slice_fill_iter(spelling.iter().map(|value| value.copy_to(arena))));
        }
    }

    /// Gives `each` the identity and the spelling of every key in the table that lkp would have spelled otherwise.
    fn for_each_unusual(
        &self,
        connection: &mut dyn Connection,
        each: &mut dyn FnMut(&[u8], Spelling<'_>),
    ) -> Result<()> {
        let selected = self.loose.iter().map(|Loose { column, .. }| connection.selected(&column.field, &column.quoted));
        let conditions: Vec<&str> = self.loose.iter().map(|loose| loose.unusual.as_str()).collect();
        let sql = format!("SELECT {} FROM {} WHERE {}", list(selected), self.target.table, conditions.join(" OR "));
        let (mut arena, mut identity) = (Arena::new(), Vec::new());
        connection.query(&sql, &[], &mut |row| {
            arena.reset();
            let (mut cells, spelling) = (Cells(row), arena.alloc_slice_fill_default(self.loose.len()));
            for (value, loose) in spelling.iter_mut().zip(&self.loose) {
                // Asked for as binary, a cell comes back as it is stored. One that cannot be read matches no key.
                match cells.take()?.map(|cell| (loose.column.field.decode)(cell, Type::Binary, &arena)).transpose() {
                    Ok(stored) => *value = stored.unwrap_or_default(),
                    Err(_) => return Ok(()),
                }
            }
            if self.usual(spelling, &mut identity, &arena).is_some_and(|usual| !self.are_same(usual, spelling)) {
                each(&identity, spelling);
            }
            Ok(())
        })
    }
}
