//! Inserts, updates and deletes the row of one key, and makes its new values. Each returns the value that it wrote.

use super::Assigned;
use super::rules::Updater;
use crate::batch::Fault;
use crate::cache::Cell;
use crate::error::Error;
use crate::store::Key;
use crate::value::{Datum, Type, text};

impl<'a> Updater<'_, 'a> {
    /// `newest` is the record that the key has already: a version, or a row that is allowed a duplicate.
    #[inline]
    pub(super) fn insert(&mut self, key: Key<'_>, newest: Option<&'a [u8]>) -> Result<&'a [u8], Fault> {
        if let Some(history) = &self.prepared.rules.history {
            return self.insert_version(history, key, newest);
        }
        self.assign_new()?;
        self.take_sequence()?;
        Ok(self.arena.alloc_slice_copy(self.writer.add(key, newest, &self.new)?))
    }

    /// `None` if no compared column changes, so that nothing is written.
    #[inline]
    pub(super) fn update(&mut self, key: Key<'_>, present: &'a [u8]) -> Result<Option<&'a [u8]>, Fault> {
        match (self.assign()?, &self.prepared.rules.history) {
            (false, _) => Ok(None),
            (true, Some(history)) => self.update_version(history, key, present),
            (true, None) => Ok(Some(self.arena.alloc_slice_copy(self.writer.replace(key, present, &self.new)?))),
        }
    }

    /// Without history the row is gone, and its last value is returned. With history its version is closed.
    pub(super) fn delete(&mut self, key: Key<'_>, present: &'a [u8]) -> Result<&'a [u8], Fault> {
        match &self.prepared.rules.history {
            Some(history) => self.delete_version(history, key, present),
            None => Ok(self.writer.remove(key, present).map(|()| present)?),
        }
    }

    /// Makes `new` of `old` and the assignments, and says whether a compared column differs.
    #[inline]
    fn assign(&mut self) -> Result<bool, Fault> {
        let prepared = self.prepared;
        self.new.copy_from_slice(&self.old);
        let mut differs = false;
        for (assignment, in_advance) in prepared.rules.assignments.iter().zip(&prepared.assigned) {
            let column = assignment.column;
            let cell = match in_advance {
                Some(Assigned { cells, .. }) if let Some(cell) = cells[self.probe] => cell,
                Some(Assigned { values, .. }) => self.cell(values.get(self.probe, self.arena)),
                None => {
                    let value = self.evaluate(&assignment.value).map_err(|fault| self.in_column(column, fault))?;
                    self.cell(value)
                }
            };
            if !(assignment.ignore_null && cell.is_null()) {
                differs |= assignment.compared
                    && !self.codec.same(column, cell, self.old[column], assignment.equality, self.arena)?;
                self.new[column] = cell;
            }
        }
        Ok(differs)
    }

    /// Makes `new` the row of a key that is not present.
    #[inline]
    pub(super) fn assign_new(&mut self) -> Result<(), Fault> {
        self.load(None)?;
        self.assign_with_key()
    }

    /// Makes `new` of `old`, the assignments and the probe's key.
    #[inline]
    pub(super) fn assign_with_key(&mut self) -> Result<(), Fault> {
        self.assign()?;
        for (term, &column) in self.codec.layout().key.iter().enumerate() {
            // Only these need more than the encoded key has: a check that they fit, or a cell of their own.
            if matches!(self.codec.layout().columns[column].ty, Type::Decimal { .. }) || self.codec.is_folded(column) {
                self.new[column] = self.key_value(term).map(|value| self.cell(value))?;
            }
        }
        Ok(())
    }

    /// The value of an `=` term in the type of its column. A probe may have more digits than that allows.
    pub(super) fn key_value(&self, term: usize) -> Result<Datum<'a>, Fault> {
        let (column, given) = (self.codec.layout().key[term], self.prepared.probes.operands[term]);
        text::convert(given.get(self.probe, self.arena), self.codec.layout().columns[column].ty, self.arena)
            .map_err(|error| self.in_column(column, Fault::reject(self.origin(), error)))
    }

    #[inline]
    pub(super) fn take_sequence(&mut self) -> Result<(), Fault> {
        if let Some(column) = self.prepared.rules.sequence {
            let Some(next) = self.writer.tally.sequence.map_or(Some(1), |highest| highest.checked_add(1)) else {
                let error = Error::data(format!("the sequence of lookup `{}` has run out", self.name()));
                return Err(Fault::fatal(self.origin(), error));
            };
            (self.writer.tally.sequence, self.new[column]) = (Some(next), self.cell(Datum::Int(next)));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn cell(&mut self, value: Datum<'_>) -> Cell<'a> {
        Cell::new(value, &mut self.scratch, self.arena)
    }

    #[cold]
    fn in_column(&self, column: usize, fault: Fault) -> Fault {
        fault.at(format_args!("{}.{}", self.name(), self.codec.layout().columns[column].name))
    }
}
