//! `lkp diff`: the rows in which a dynamic cache and its table differ.
//!
//! The rows of both are sorted together, by what identifies a row and then by all its values. Equal rows of the two
//! sides cancel out. Of those that are left, two neighbours with one identity are a pair.

use super::Job;
use super::file::{self, Home, JobFile};
use super::history::{Outcome, Record};
use super::machine::Resources;
use super::plan::{ComparedColumn, Comparison, Source, SourceRows, mistakes};
use crate::batch::Workspace;
use crate::cache::{Codec, EachRow, Rows, scan};
use crate::disk::Scratch;
use crate::disk::sort::{Merge, Sorter};
use crate::error::{Error, Result};
use crate::store::Snapshot;
use crate::table::{Batch, Chunk};
use crate::value::{Arena, Column, Datum, Equality, Timestamp, Type, Value, key, same_name, text, varint};

/// The sorted rows of a cache and of its table.
pub(crate) struct Diff {
    /// The table, for messages.
    pub table_name: String,
    columns: Vec<ComparedColumn>,
    /// Each key is a row's identity and then its values. Each value is the row's side and the length of its identity.
    rows: Merge,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Cache,
    Table,
}

/// A row that the other side does not have.
#[derive(Clone)]
struct Unmatched {
    side: Side,
    bytes: Vec<u8>,
    identity_len: usize,
}

impl Diff {
    pub(super) fn new(job: &Job, lookup: &str) -> Result<Self> {
        let (job, lacks_a_value) = &with_latest_parameters(job)?;
        let report = file::load(job)?;
        let file = JobFile::read(job, &report)?;
        if *lacks_a_value {
            return Err(mistakes(&report).with_further_hint(
                "`lkp diff` reads the whole job, so it needs every parameter. It would use the value from the \
                 latest finished run, but no such value is on record",
            ));
        }
        let file = file.ok_or_else(|| mistakes(&report))?;
        let job = &job.with_s3_for(&file);
        let (resources, started) = (Resources::new(&file, job.tuning), Timestamp::now());
        let Comparison { codec, layers, view, mut table, table_name, columns, identity } =
            Comparison::new(job, &file, &report, &resources.account, lookup)?;
        let memory = resources.build_memory();
        let sorter = Sorter::new(&Scratch::new(&job.disk, &file.store), memory / 4 * 3);
        let mut sides =
            Sides { codec: &codec, columns: &columns, identity, sorter, key: Vec::new(), arena: Arena::new() };

        let wanted = Vec::from_iter(columns.iter().map(|column| column.in_table));
        read_table(&mut table, &table_name, &wanted, started, &resources, &mut |row| sides.push(Side::Table, row))?;
        let mut viewer = view.viewer(&codec, started);
        scan(&codec, Rows::Settled(&layers), &[], &mut |row| {
            viewer.pass(None, Some(row), &mut |row| sides.push(Side::Cache, row)).map(|()| true)
        })?;
        let rows = Merge::new(vec![sides.sorter.finish()?], memory / 4)?;
        Ok(Self { table_name, columns, rows })
    }

    pub fn columns(&self) -> Vec<Column> {
        let compared = self.columns.iter().map(|compared| compared.column.clone());
        [Column::new("diff", Type::String)].into_iter().chain(compared).collect()
    }

    /// Gives `each` the rows that differ, and counts them in `differences`. A pair counts once.
    pub fn for_each(&mut self, differences: &mut u64, each: EachRow<'_>) -> Result<()> {
        let mut pairing = Pairing { columns: &self.columns, waiting: None, differences, each };
        let mut row = Unmatched { side: Side::Cache, bytes: Vec::new(), identity_len: 0 };
        // How many more times `row.side` has the row than the other side has.
        let mut surplus = 0_u64;
        while let Some((key, mut value)) = self.rows.next()? {
            let (side, identity_len) = (varint::read(&mut value), varint::read(&mut value));
            let side = if side == Some(Side::Cache as u64) { Side::Cache } else { Side::Table };
            if key != row.bytes {
                (0..std::mem::take(&mut surplus)).try_for_each(|_| pairing.add(row.clone()))?;
                key.clone_into(&mut row.bytes);
                row.identity_len = identity_len.unwrap_or(0) as usize;
            }
            match surplus == 0 || side == row.side {
                true => (row.side, surplus) = (side, surplus + 1),
                false => surplus -= 1,
            }
        }
        (0..surplus).try_for_each(|_| pairing.add(row.clone()))?;
        pairing.waiting.take().map_or(Ok(()), |last| pairing.report_alone(&last))
    }
}

/// Gives each parameter that has no value the one that it had in the job's latest finished run. Also returns whether a
/// parameter is still without one, because no such run is on record or because the value may be a password.
fn with_latest_parameters(job: &Job) -> Result<(Job, bool)> {
    let Home { name, store, mut parameters, .. } = Home::read(job)?;
    let is_given = |name: &str| job.parameters.iter().any(|(given, _)| same_name(given, name));
    parameters.retain(|parameter| parameter.value == Value::Null && !is_given(&parameter.name));
    if parameters.is_empty() {
        return Ok((job.clone(), false));
    }
    let snapshot = Snapshot::open_if_present(&job.disk, &store)?;
    let runs = snapshot.map(|snapshot| Record::published(&snapshot, Some(&name))).transpose()?.unwrap_or_default();
    // A retry has the parameters of an earlier run.
    let latest = runs.iter().rfind(|run| run.outcome == Outcome::Finished && run.retried.is_none());
    let offered = Vec::from_iter(parameters.iter().filter_map(|parameter| {
        let (name, value) = latest?.given.parameters.iter().find(|(name, _)| same_name(name, &parameter.name))?;
        Some((name.clone(), value.clone()?))
    }));
    let lacks_a_value = offered.len() < parameters.len();
    Ok((Job { offered, ..job.clone() }, lacks_a_value))
}

/// Encodes the rows of both sides for the sort.
struct Sides<'a> {
    codec: &'a Codec,
    columns: &'a [ComparedColumn],
    identity: Vec<usize>,
    sorter: Sorter,
    key: Vec<u8>,
    arena: Arena,
}

impl Sides<'_> {
    /// A row of the cache has the columns of the view, and one of the table has the table's.
    fn push(&mut self, side: Side, row: &[Datum<'_>]) -> Result<()> {
        self.arena.reset();
        let values = self.arena.alloc_slice_fill_copy(self.columns.len(), Datum::Null);
        for (value, ComparedColumn { column, in_view, in_table, .. }) in values.iter_mut().zip(self.columns) {
            let converted =
                text::convert(row[if side == Side::Cache { *in_view } else { *in_table }], column.ty, &self.arena);
            *value = converted.map_err(|error| error.at(format_args!("column `{}`", column.name)))?;
        }
        self.key.clear();
        for &at in &self.identity {
            let value = match (values[at], self.columns[at].equality) {
                (Datum::String(text), Equality::Padded) => Datum::String(text.trim_ascii_end()),
                (value, _) => value,
            };
            match self.columns[at].in_cache {
                Some(column) => self.codec.write_part(column, value, &mut self.key),
                None => key::write(value, key::NULL_HIGH, &mut self.key),
            }
        }
        let identity_len = self.key.len();
        values.iter().for_each(|&value| key::write(value, key::NULL_HIGH, &mut self.key));
        let key_len = self.key.len();
        [side as u64, identity_len as u64].into_iter().for_each(|number| varint::write(number, &mut self.key));
        self.sorter.push(&self.key[..key_len], &self.key[key_len..])
    }
}

/// Gives `each` the rows that pass the table's filter. Only the `wanted` columns are sure to have their values.
fn read_table(
    table: &mut Source,
    name: &str,
    wanted: &[usize],
    started: Timestamp,
    resources: &Resources,
    each: &mut dyn FnMut(&[Datum<'_>]) -> Result<()>,
) -> Result<()> {
    let (filter, mut workspace) = (table.filter.as_ref(), Workspace::unlimited());
    let mut offer = |row: &[Datum<'_>]| match filter.map_or(Ok(true), |it| it.passes(row, started, &mut workspace))? {
        true => each(row),
        false => Ok(()),
    };
    let mut is_wanted = vec![false; table.width];
    wanted.iter().chain(filter.iter().flat_map(|filter| &filter.columns)).for_each(|&column| is_wanted[column] = true);
    match &mut table.rows {
        SourceRows::None => Ok(()),
        SourceRows::Cache { codec, layers, .. } => {
            let (columns, mut arena) =
                (table.shape.apply(codec.layout().columns.iter().map(|it| (&*it.name, it.ty)))?, Arena::new());
            scan(codec, Rows::Settled(layers), &[], &mut |row| {
                arena.reset();
                let converted =
                    row.iter().zip(&columns).map(|(&value, column)| text::convert(value, column.ty, &arena));
                let offered = converted.collect::<Result<Vec<_>>>().and_then(|row| offer(&row));
                offered.map(|()| true).map_err(|error| error.at(format_args!("{name}, {}", codec.describe_key(row))))
            })
        }
        SourceRows::Table(reader) => {
            reader.require(&is_wanted)?;
            let (decoder, unit) = (reader.decoder(&is_wanted), reader.unit());
            let (mut chunk, mut batch) = (Chunk::default(), Batch::default());
            while reader.next(&mut chunk, resources.chunk_records(is_wanted.len()), resources.chunk_bytes)? {
                decoder.decode(&mut chunk, &mut batch)?;
                let file = table.files.of_glob().get(batch.file);
                let name = file.map_or(name.into(), |file| file.to_string_lossy());
                let at = |row: usize, error: Error| error.at(format_args!("{name}, {unit} {}", batch.line(row)));
                if let Some((row, error)) = batch.faults().first() {
                    return Err(at(*row as usize, error.clone()));
                }
                let mut values = vec![Datum::Null; is_wanted.len()];
                for row in 0..batch.len() {
                    (0..values.len()).filter(|&at| is_wanted[at]).for_each(|at| values[at] = batch.get(row, at));
                    offer(&values).map_err(|error| at(row, error))?;
                }
            }
            Ok(())
        }
    }
}

/// Takes the unmatched rows in order, and reports each alone or with the other side's row of the same identity.
struct Pairing<'a> {
    columns: &'a [ComparedColumn],
    waiting: Option<Unmatched>,
    differences: &'a mut u64,
    each: EachRow<'a>,
}

impl Pairing<'_> {
    fn add(&mut self, row: Unmatched) -> Result<()> {
        match self.waiting.take() {
            Some(other) if other.side != row.side && other.bytes.starts_with(&row.bytes[..row.identity_len]) => {
                if row.side == Side::Cache { self.report_pair(&row, &other) } else { self.report_pair(&other, &row) }
            }
            earlier => {
                self.waiting = Some(row);
                earlier.map_or(Ok(()), |earlier| self.report_alone(&earlier))
            }
        }
    }

    fn report_alone(&mut self, row: &Unmatched) -> Result<()> {
        *self.differences += 1;
        let (label, arena) = (if row.side == Side::Cache { "only_in_cache" } else { "only_in_table" }, Arena::new());
        let values = self.decode(label, row, &arena)?;
        (self.each)(&values).map(drop)
    }

    fn report_pair(&mut self, cached: &Unmatched, stored: &Unmatched) -> Result<()> {
        let arena = Arena::new();
        let rows = [self.decode("in_cache", cached, &arena)?, self.decode("in_table", stored, &arena)?];
        // Some column types change a value on its way in, as `char(n)` does.
        if self.columns.iter().zip(1..).all(|(column, at)| column.equality.holds(rows[0][at], rows[1][at])) {
            return Ok(());
        }
        *self.differences += 1;
        rows.iter().try_for_each(|row| (self.each)(row).map(drop))
    }

    fn decode<'r>(&self, label: &'static str, row: &'r Unmatched, arena: &'r Arena) -> Result<Vec<Datum<'r>>> {
        let mut bytes = row.bytes.get(row.identity_len..).unwrap_or_default();
        let values = self.columns.iter().map(|compared| key::read(&mut bytes, compared.column.ty, arena));
        let row = [Some(Datum::String(label.as_bytes()))].into_iter().chain(values).collect::<Option<_>>();
        row.ok_or_else(|| Error::storage("a temporary file of the comparison is damaged"))
    }
}
