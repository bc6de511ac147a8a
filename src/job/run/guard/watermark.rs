//! An `incremental` input: a run reads the rows at or above the highest value that the job has loaded.
//!
//! More rows may come at that very value, so the store also has a hash of each row that was loaded with it. Equal rows
//! are counted, since a table need not have a key.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::loaded_files::{CACHE, tagged_key};
use crate::batch::Reservation;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::job::file::{JobFile, Place, RowParameter};
use crate::job::plan::JobPlan;
use crate::job::run::Context;
use crate::job::summary::rows;
use crate::store::{Snapshot, Store};
use crate::table::Batch;
use crate::table::database::{self, Relation, Source};
use crate::value::{Arena, Column, Datum, Value, find_column, same_name, text};

const TAG: u8 = b'w';
const HASHES_PER_RECORD: usize = 4096;
/// A hash is held in a list, and then in the store's overlay, which grows by doubling.
const BYTES_PER_HASH: usize = 48;

/// The record of a watermark. The hashes follow it in records of their own.
#[derive(Serialize, Deserialize)]
struct Stored {
    column: String,
    value: String,
    /// The columns whose values are in the hashes. The job may since have come to read others.
    hashed: Vec<String>,
    /// The values that the job's [`RowParameter`]s had.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    parameters: BTreeMap<String, String>,
}

/// What the last finished run has left.
struct Earlier {
    value: Value,
    hashed: Vec<usize>,
    /// In order.
    hashes: Vec<u128>,
    /// At the first of equal hashes, how many rows with that hash this run has met.
    met: Vec<u32>,
}

/// Picks the new rows of an input as they are read, and finds the next watermark.
pub(in crate::job::run) struct Increment<'a> {
    context: Context<'a>,
    key: Vec<u8>,
    columns: Vec<Column>,
    column: usize,
    /// The columns that must be read.
    pub wanted: Vec<bool>,
    hashed: Vec<usize>,
    earlier: Option<Earlier>,
    highest: Value,
    at_highest: Vec<u128>,
    nulls: u64,
    memory: Vec<Reservation>,
    scratch: Vec<u8>,
}

impl<'a> Increment<'a> {
    /// Narrows the plan's reader to the rows that may be new. It is `None` if the input is not incremental.
    pub fn begin(context: Context<'a>, store: &Store, plan: &mut JobPlan) -> Result<Option<Self>> {
        let (Some(column), Place::Database(source)) = (plan.input.incremental, &context.file.input.place) else {
            return Ok(None);
        };
        let mut increment = Self {
            context,
            key: key_of(context.file, source),
            columns: plan.input.reader.columns().to_vec(),
            column,
            wanted: plan.wanted.clone(),
            hashed: (0..plan.wanted.len()).filter(|&column| plan.wanted[column]).collect(),
            earlier: None,
            highest: Value::Null,
            at_highest: Vec::new(),
            nulls: 0,
            memory: Vec::new(),
            scratch: Vec::new(),
        };
        if !context.job.force {
            increment.earlier = increment.read_earlier(store)?;
        }
        if let Some(earlier) = &increment.earlier {
            earlier.hashed.iter().for_each(|&column| increment.wanted[column] = true);
            plan.input.reader = database::open_since(source, &plan.input.shape, column, earlier.value.datum())?;
        }
        Ok(Some(increment))
    }

    fn read_earlier(&mut self, store: &Store) -> Result<Option<Earlier>> {
        let Some(cache) = store.find(CACHE) else { return Ok(None) };
        let Some(stored) = store.get(cache, &self.key)? else { return Ok(None) };
        let (stored, value) = decode(self.context.job, self.context.file, stored, &self.columns[self.column])?;
        let name = &stored.column;
        let hashed: Vec<usize> = stored.hashed.iter().filter_map(|name| find_column(&self.columns, name)).collect();
        if hashed.len() < stored.hashed.len() {
            let warning = format!("the input has lost a column, so its rows with {name} = {value} are loaded again");
            self.context.job.warn(&warning);
        }
        let mut hashes = Vec::new();
        while let Some(record) = store.get(cache, &self.hashes_key(hashes.len() / HASHES_PER_RECORD))? {
            self.reserve_for_a_record()?;
            hashes.extend(record.as_chunks().0.iter().copied().map(u128::from_be_bytes));
            if record.len() < HASHES_PER_RECORD * size_of::<u128>() {
                break;
            }
        }
        hashes.sort_unstable();
        Ok(Some(Earlier { value, hashed, met: vec![0; hashes.len()], hashes }))
    }

    /// Whether the row is to be loaded.
    pub fn takes(&mut self, batch: &Batch, row: usize) -> Result<bool> {
        let value = batch.get(row, self.column);
        if value.is_null() {
            // A value that cannot be read may well be a new one, so its row must be rejected and not overlooked.
            let is_faulty = batch.faults().binary_search_by_key(&(row as u32), |(bad, _)| *bad).is_ok();
            self.nulls += u64::from(!is_faulty);
            return Ok(is_faulty || self.earlier.is_none());
        }
        let order = self.earlier.as_ref().and_then(|earlier| value.compare(earlier.value.datum()));
        if order.is_some_and(|order| order.is_lt()) {
            return Ok(false);
        }
        if self.highest == Value::Null || value.compare(self.highest.datum()).is_some_and(|order| order.is_gt()) {
            self.highest = value.to_value();
            self.at_highest.clear();
        }
        if value.compare(self.highest.datum()).is_some_and(|order| order.is_eq()) {
            if self.at_highest.len() == self.at_highest.capacity() {
                self.reserve_for_a_record()?;
                self.at_highest.reserve_exact(HASHES_PER_RECORD);
            }
            self.at_highest.push(hash_of(batch, row, &self.hashed, &mut self.scratch));
        }
        Ok(match &mut self.earlier {
            Some(earlier) if order.is_some_and(|order| order.is_eq()) => {
                let hash = hash_of(batch, row, &earlier.hashed, &mut self.scratch);
                !earlier.strike_off(hash)
            }
            _ => true,
        })
    }

    /// Puts the new watermark into the store, to be committed with the run's first bookmark and published at its finish.
    pub fn record(self, store: &mut Store) -> Result<()> {
        let name = &self.columns[self.column].name;
        if self.nulls > 0 {
            let (nulls, runs) =
                (rows(self.nulls), if self.earlier.is_some() { "this run does" } else { "later runs will" });
            self.context.job.warn(&format!(
                "`{name}` is NULL in {nulls}, and {runs} not read such rows; a `query` can give them a value with COALESCE"
            ));
        }
        if self.highest == Value::Null {
            return Ok(());
        }
        let hashed = self.hashed.iter().map(|&column| self.columns[column].name.clone()).collect();
        let parameters =
            self.context.file.row_parameters.iter().map(|it| (it.name.clone(), it.value.clone())).collect();
        let stored = Stored { column: name.clone(), value: self.highest.to_string(), hashed, parameters };
        let cache = store.cache(CACHE);
        store.put(cache, &self.key, &serde_json::to_vec(&stored).unwrap_or_default())?;
        let mut records = self.at_highest.chunks(HASHES_PER_RECORD);
        for key in (0..).map(|nth| self.hashes_key(nth)) {
            match records.next() {
                Some(hashes) => {
                    store.put(cache, &key, &Vec::from_iter(hashes.iter().flat_map(|it| it.to_be_bytes())))?
                }
                None if store.get(cache, &key)?.is_some() => store.delete(cache, &key)?,
                None => break,
            }
        }
        Ok(())
    }

    fn hashes_key(&self, nth: usize) -> Vec<u8> {
        [&self.key[..], &(nth as u32).to_be_bytes()].concat()
    }

    fn reserve_for_a_record(&mut self) -> Result<()> {
        let reserved =
            self.context.resources.account.try_reserve(HASHES_PER_RECORD * BYTES_PER_HASH).ok_or_else(|| {
                let name = &self.columns[self.column].name;
                Error::data(format!("too many rows have one value of `{name}` to remember them within `memory`"))
                    .with_hint("raise `memory`, or name a column with more distinct values in `incremental`")
            })?;
        self.memory.push(reserved);
        Ok(())
    }
}

impl Earlier {
    /// Whether a row with this hash was loaded, and has not been met yet in this run.
    fn strike_off(&mut self, hash: u128) -> bool {
        let first = self.hashes.partition_point(|&other| other < hash);
        let is_left = self.met.get(first).is_some_and(|&met| self.hashes.get(first + met as usize) == Some(&hash));
        if is_left {
            self.met[first] += 1;
        }
        is_left
    }
}

/// Whether the input is incremental and an earlier run has left a watermark, so that a run reads only a part of it.
pub(super) fn is_set(file: &JobFile, store: &Store) -> Result<bool> {
    match (&file.input.incremental, &file.input.place, store.find(CACHE)) {
        (Some(_), Place::Database(source), Some(cache)) => Ok(store.get(cache, &key_of(file, source))?.is_some()),
        _ => Ok(false),
    }
}

/// Fails where a run would, because the job's watermark is one of another column or of other parameters.
pub(in crate::job) fn check_watermark(job: &Job, file: &JobFile, plan: &JobPlan, snapshot: &Snapshot) -> Result<()> {
    let (Some(column), Place::Database(source), Ok(cache), false) =
        (plan.input.incremental, &file.input.place, snapshot.cache(CACHE), job.force)
    else {
        return Ok(());
    };
    let stored = snapshot.get(cache, &key_of(file, source))?;
    stored.map_or(Ok(()), |stored| decode(job, file, stored, &plan.input.reader.columns()[column]).map(drop))
}

/// A watermark's record, and its value in the type of `column`.
fn decode(job: &Job, file: &JobFile, record: &[u8], Column { name, ty }: &Column) -> Result<(Stored, Value)> {
    let stored: Stored = serde_json::from_slice(record).map_err(|cause| Error::damaged(&file.store, cause))?;
    match text::convert(Datum::String(stored.value.as_bytes()), *ty, &Arena::new()).map(Datum::to_value) {
        Ok(value) if same_name(name, &stored.column) => check_parameters(job, file, &stored).map(|()| (stored, value)),
        _ => Err(Error::job(format!(
            "the job has loaded up to {} = {}, which says nothing about the {ty} column `{name}` that `incremental` \
             now names",
            stored.column, stored.value
        ))
        .with_hint_for(|caller| format!("undo the change, or add {} to load every row again", caller.force()))),
    }
}

/// With other parameters, the input may have rows below the watermark that no run has loaded.
fn check_parameters(job: &Job, file: &JobFile, stored: &Stored) -> Result<()> {
    for RowParameter { name, value, picks_rows } in &file.row_parameters {
        let Some(earlier) = stored.parameters.get(name).filter(|earlier| *earlier != value) else { continue };
        let message = format!(
            "the job has loaded up to {} = {} with {name} = {earlier}, and would leave out the rows below that \
             watermark for {name} = {value} too",
            stored.column, stored.value
        );
        if *picks_rows {
            return Err(Error::job(message).with_hint_for(|caller| {
                let store = format!("store = \"job-$${name}.lkp\"");
                format!("give each value its own watermark with {store}, or add {} to load every row", caller.force())
            }));
        }
        job.warn(&message);
    }
    Ok(())
}

/// Each table has a watermark of its own. The URL and the text of a query do not count, so that they can be edited.
fn key_of(file: &JobFile, source: &Source) -> Vec<u8> {
    let table = if let Relation::Table(table) = &source.relation { table.as_bytes() } else { &[] };
    tagged_key(file, TAG, XxHash3_128::oneshot(table))
}

/// The values count as their text, which mostly stays the same if the job declares another type.
fn hash_of(batch: &Batch, row: usize, columns: &[usize], scratch: &mut Vec<u8>) -> u128 {
    scratch.clear();
    for value in columns.iter().map(|&column| batch.get(row, column)) {
        text::write(value, scratch);
        // No text has either of these bytes.
        scratch.push(if value.is_null() { 0xFE } else { 0xFF });
    }
    XxHash3_128::oneshot(scratch)
}
