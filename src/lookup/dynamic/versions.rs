//! Opens, closes, corrects and splits the versions of one key in a history. Each change returns the value that it wrote.

use super::rules::Updater;
use crate::batch::{Fault, Values, Vector};
use crate::cache::{Cell, Period, Record, Versioning};
use crate::error::{Error, Result};
use crate::lookup::plan::{Assignment, History};
use crate::store::Key;
use crate::value::{Arena, Datum};

/// Where a late row falls among the versions of its key.
#[derive(Clone, Copy)]
pub(super) struct Late<'a> {
    newest: &'a [u8],
    /// How many versions start at or before its time. Only the last of those can be in force.
    started: u64,
}

impl<'a> Updater<'_, 'a> {
    /// The version that the row changes: the open one, or for a late row the one in force at its time.
    ///
    /// `old` must hold the `newest` version. If another one is returned, `old` holds that one instead.
    #[inline]
    pub(super) fn find_version(
        &mut self,
        history: &'a History,
        key: Key<'_>,
        newest: Option<&'a [u8]>,
        inserts: bool,
    ) -> Result<Option<&'a [u8]>> {
        self.late = None;
        let Some(newest) = newest else { return Ok(None) };
        let is_open = history.versioning.is_open(self.old_value(history.versioning.deciding_column())?);
        if history.splits_late_rows
            && let Some(period) = &history.versioning.period
            && is_before(self.time(), self.latest_change(period)?)
            && (is_open || !inserts || !self.is_snapshot())
        {
            return self.find_version_in_force(period, key, newest);
        }
        Ok(is_open.then_some(newest))
    }

    fn find_version_in_force(&mut self, period: &Period, key: Key<'_>, newest: &'a [u8]) -> Result<Option<&'a [u8]>> {
        let (at, mut last_started) = (self.time(), None);
        let (mut started, mut not_started) = (0, Record::earlier_rows(newest) + 1);
        while started < not_started {
            let middle = started.midpoint(not_started);
            let version = self.version(key, newest, middle)?;
            if is_before(at, self.codec.read_column(version, period.from, self.arena)?) {
                not_started = middle;
            } else {
                (started, last_started) = (middle + 1, Some(version));
            }
        }
        self.late = Some(Late { newest, started });
        let Some(version) = last_started else { return Ok(None) };
        if !is_before(at, period.end(self.codec.read_column(version, period.to, self.arena)?)) {
            return Ok(None);
        }
        self.load(Some(version)).map(|()| Some(version))
    }

    /// Adds a version where the key has none. `old` must hold the `newest` version, if the key has any.
    pub(super) fn insert_version(
        &mut self,
        history: &'a History,
        key: Key<'_>,
        newest: Option<&'a [u8]>,
    ) -> Result<&'a [u8], Fault> {
        let (versioning, mut start) = (&history.versioning, self.time());
        if let Some(period) = versioning.period.as_ref().filter(|_| self.late.is_none()) {
            let latest = if newest.is_some() { self.latest_change(period)? } else { Datum::Null };
            // A key that a snapshot has left out by accident comes back with the time that it had before.
            if self.is_snapshot() && is_before(start, latest) {
                start = latest;
            }
            self.check_time(period, start, latest)?;
            start = history.first_from.as_ref().filter(|_| newest.is_none()).map_or(start, |first| first.datum());
        }
        let (number, last) = (self.next_number(versioning, newest)?, self.arena.alloc_slice_copy(&self.old));
        self.load(None)?;
        // With `ignore_null`, a NULL leaves a shared value as it is, and does not reset it to the default.
        self.type1().for_each(|Assignment { column, .. }| self.old[*column] = last[*column]);
        self.assign_with_key()?;
        self.take_sequence()?;
        self.open_new(versioning, start, number);

        let Some(newest) = newest else {
            return Ok(self.arena.alloc_slice_copy(self.writer.add(key, None, &self.new)?));
        };
        if let Some((Late { started, .. }, period)) = self.late.zip(versioning.period.as_ref()) {
            self.type1().for_each(|Assignment { column, .. }| self.new[*column] = last[*column]);
            let next_start = self.codec.read_column(self.version(key, newest, started)?, period.from, self.arena)?;
            let to = self.to_for(versioning, next_start)?;
            mark(versioning, &mut self.new, false, to, &mut self.scratch, self.arena);
            return self.insert_late(key, newest, started);
        }
        let shared = Vec::from_iter(self.type1().map(|Assignment { column, .. }| (*column, self.new[*column])));
        self.old.copy_from_slice(last);
        self.supersede(key, newest, &shared)
    }

    /// Updates the `present` version, which `old` holds, to `new`. `None` if a late row differs only in `type1` columns.
    pub(super) fn update_version(
        &mut self,
        history: &'a History,
        key: Key<'_>,
        present: &'a [u8],
    ) -> Result<Option<&'a [u8]>, Fault> {
        let (mut shared, mut is_new_version) = (Vec::new(), false);
        for assignment @ Assignment { column, .. } in &self.prepared.rules.assignments {
            if !self.codec.same(*column, self.new[*column], self.old[*column], assignment.equality, self.arena)? {
                is_new_version |= assignment.compared && !assignment.is_type1;
                shared.extend(assignment.is_type1.then_some((*column, self.new[*column])));
            }
        }
        if let Some(Late { newest, .. }) = self.late {
            if !is_new_version {
                return Ok(None);
            }
            let newest_cells = self.arena.alloc_slice_copy(&self.old);
            self.codec.split(newest, newest_cells)?;
            self.type1().for_each(|Assignment { column, .. }| self.new[*column] = newest_cells[*column]);
            shared.clear();
        }

        let (versioning, at) = (&history.versioning, self.time());
        let start = versioning.period.as_ref().map_or(Ok(Datum::Null), |period| self.old_value(period.from))?;
        // A change at the very start of a version corrects that version, which would otherwise cover no time.
        if !is_new_version || !at.is_null() && at == start || self.holds(history.overwrite_when.as_ref(), false)? {
            let workspace = self.prepared.pass.workspace;
            self.writer.set_in_earlier(key, Record::earlier_rows(present), &shared, workspace)?;
            return self.replace_version(key, present).map(Some);
        }

        let (number, old_to) = (self.next_number(versioning, Some(present))?, self.old_to(versioning)?);
        self.close_old(versioning)?;
        self.take_sequence()?;
        self.open_new(versioning, at, number);
        let Some(Late { newest, started }) = self.late else { return self.supersede(key, present, &shared).map(Some) };
        mark(versioning, &mut self.new, false, old_to, &mut self.scratch, self.arena);
        if started > Record::earlier_rows(newest) {
            return self.supersede(key, newest, &[]).map(Some);
        }
        self.writer.replace_earlier(key, started - 1, &self.old)?;
        self.insert_late(key, newest, started).map(Some)
    }

    /// Ends the `present` version, which `old` holds, at the row's time.
    pub(super) fn delete_version(
        &mut self,
        history: &'a History,
        key: Key<'_>,
        present: &'a [u8],
    ) -> Result<&'a [u8], Fault> {
        self.close_old(&history.versioning)?;
        self.new.copy_from_slice(&self.old);
        self.replace_version(key, present)
    }

    /// Writes `new` in place of the `present` version.
    fn replace_version(&mut self, key: Key<'_>, present: &[u8]) -> Result<&'a [u8], Fault> {
        let written = match self.late {
            Some(Late { newest, started }) if started <= Record::earlier_rows(newest) => {
                self.writer.replace_earlier(key, started - 1, &self.new)?
            }
            _ => self.writer.replace(key, present, &self.new)?,
        };
        Ok(self.arena.alloc_slice_copy(written))
    }

    /// Writes `old` in place of the `newest` version and `new` behind it, and gives all versions the `shared` values.
    fn supersede(&mut self, key: Key<'_>, newest: &[u8], shared: &[(usize, Cell<'a>)]) -> Result<&'a [u8], Fault> {
        self.writer.set_in_earlier(key, Record::earlier_rows(newest), shared, self.prepared.pass.workspace)?;
        shared.iter().for_each(|&(column, cell)| self.old[column] = cell);
        Ok(self.arena.alloc_slice_copy(self.writer.supersede(key, newest, &self.old, &self.new)?))
    }

    /// Writes `new` behind the first `started` versions.
    fn insert_late(&mut self, key: Key<'_>, newest: &[u8], started: u64) -> Result<&'a [u8], Fault> {
        let written = self.writer.insert_earlier(key, newest, started, &self.new, self.prepared.pass.workspace)?;
        Ok(self.arena.alloc_slice_copy(written))
    }

    fn open_new(&mut self, versioning: &'a Versioning, start: Datum<'_>, number: i64) {
        let mut to = Datum::Null;
        if let Some(period) = &versioning.period {
            (self.new[period.from], to) = (self.cell(start), period.open_to());
        }
        if let Some(column) = versioning.version {
            self.new[column] = self.cell(Datum::Int(number));
        }
        mark(versioning, &mut self.new, true, to, &mut self.scratch, self.arena);
    }

    /// Makes `old` end at the row's time.
    fn close_old(&mut self, versioning: &Versioning) -> Result<(), Fault> {
        if let Some(period) = &versioning.period {
            self.check_time(period, self.time(), self.old_value(period.from)?)?;
        }
        let to = self.to_for(versioning, self.time())?;
        mark(versioning, &mut self.old, false, to, &mut self.scratch, self.arena);
        Ok(())
    }

    /// The `to` of a version that ends at this moment, or NULL in a history without dates.
    fn to_for(&self, versioning: &Versioning, end: Datum<'a>) -> Result<Datum<'a>, Fault> {
        let to = versioning.period.as_ref().map_or(Some(Datum::Null), |period| period.to_for(end));
        to.ok_or_else(|| self.bad_time(&format!("cannot end a version at {end}"), "correct the row's time"))
    }

    /// The number of the version that follows the `newest`, which `old` must hold.
    fn next_number(&self, versioning: &Versioning, newest: Option<&[u8]>) -> Result<i64> {
        let Some((column, newest)) = versioning.version.zip(newest) else { return Ok(1) };
        Ok(match self.old_value(column)? {
            Datum::Int(number) => number.saturating_add(1),
            _ => Record::earlier_rows(newest).cast_signed() + 2,
        })
    }

    /// The version with this number, counting from 0.
    fn version(&self, key: Key<'_>, newest: &'a [u8], nth: u64) -> Result<&'a [u8]> {
        match nth < Record::earlier_rows(newest) {
            true => Ok(self.arena.alloc_slice_copy(self.writer.earlier(key, nth)?)),
            false => Ok(newest),
        }
    }

    fn type1(&self) -> impl Iterator<Item = &'a Assignment> + use<'a> {
        self.prepared.rules.assignments.iter().filter(|assignment| assignment.is_type1)
    }

    fn is_snapshot(&self) -> bool {
        self.prepared.rules.max_delete_share.is_some()
    }

    #[inline]
    fn old_value(&self, column: usize) -> Result<Datum<'a>> {
        self.codec.decode(column, self.old[column], self.arena)
    }

    fn old_to(&self, versioning: &Versioning) -> Result<Datum<'a>> {
        versioning.period.as_ref().map_or(Ok(Datum::Null), |period| self.old_value(period.to))
    }

    /// When the version in `old` ended, or else when it started.
    fn latest_change(&self, period: &Period) -> Result<Datum<'a>> {
        Ok(later(self.old_value(period.from)?, period.end(self.old_value(period.to)?)))
    }

    /// The row's `at`.
    fn time(&self) -> Datum<'a> {
        self.prepared.times.get(self.probe, self.arena)
    }

    /// Rejects a row that has no time, or one before the key's `latest` change.
    fn check_time(&self, period: &Period, at: Datum<'_>, latest: Datum<'_>) -> Result<(), Fault> {
        if at.is_null() {
            Err(self.bad_time(
                "has no time: `at` is NULL",
                "give it a time, or make `at` use a parameter when the row has none",
            ))
        } else if period.is_open(at) {
            Err(self.bad_time(&format!("is at {at}, which is `open_end`"), "correct the row's time"))
        } else if is_before(at, latest) {
            let hint =
                "the changes of a key must come in the order of their times, unless `history` has late = \"split\"";
            Err(self.bad_time(&format!("is at {at}, before the key's latest change at {latest}"), hint))
        } else {
            Ok(())
        }
    }

    #[cold]
    fn bad_time(&self, problem: &str, hint: &str) -> Fault {
        let message =
            format!("the change to {} in the history of lookup `{}` {problem}", self.describe_key(), self.name());
        Fault::reject(self.origin(), Error::data(message).with_hint(hint))
    }
}

/// Gives a version its `to` and its flag, as far as the history has them.
pub(super) fn mark<'a>(
    versioning: &Versioning,
    row: &mut [Cell<'a>],
    is_open: bool,
    to: Datum<'_>,
    scratch: &mut Vec<u8>,
    arena: &'a Arena,
) {
    if let Some(period) = &versioning.period {
        row[period.to] = Cell::new(to, scratch, arena);
    }
    if let Some(flag) = &versioning.current {
        row[flag.column] = Cell::new(flag.value(is_open), scratch, arena);
    }
}

/// This is false if either time is NULL.
#[inline]
pub(super) fn is_before(a: Datum<'_>, b: Datum<'_>) -> bool {
    a.compare(b).is_some_and(|order| order.is_lt())
}

/// This is NULL only if both times are.
#[inline]
pub(super) fn later<'a>(a: Datum<'a>, b: Datum<'a>) -> Datum<'a> {
    if a.is_null() || is_before(a, b) { b } else { a }
}

/// This is NULL only if all times are.
pub(super) fn latest<'a>(times: &Vector<'a>, arena: &'a Arena) -> Datum<'a> {
    match (times.values, times.nulls) {
        (Values::Date(dates), None) => dates.iter().copied().max().map_or(Datum::Null, Datum::Date),
        (Values::Timestamp(moments), None) => moments.iter().copied().max().map_or(Datum::Null, Datum::Timestamp),
        _ => (0..times.len()).map(|row| times.get(row, arena)).fold(Datum::Null, later),
    }
}
