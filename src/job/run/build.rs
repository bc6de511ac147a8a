//! Feeds the rows of a source to the builder of a cache, on every core.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::refresh::{self, Highest};
use super::{Context, in_parallel, lock};
use crate::batch::Workspace;
use crate::cache::{Builder, Builders, Codec, FinishedPart, Origin, Parts, Rows, Tally, position_in_file, scan};
use crate::disk::Shelf;
use crate::disk::serial::Activity;
use crate::error::{Error, Result};
use crate::job::Stage;
use crate::job::file::Table;
use crate::job::plan::{LookupPlan, SourceRows};
use crate::lookup::RowFilter;
use crate::store::{Layers, Store};
use crate::table::{Batch, Chunk, Decoder, Reader, Shape};
use crate::value::{Arena, Datum, Timestamp, Value, text};

pub(super) fn from_source(
    context: Context<'_>,
    store: &mut Store,
    table: &Table,
    planned: &mut LookupPlan,
    inherited: Tally,
    origin: Origin,
    started: Timestamp,
) -> Result<()> {
    let mut rows = std::mem::replace(&mut planned.source.rows, SourceRows::None);
    let LookupPlan { plan, source } = &*planned;
    let unit = if let SourceRows::Table(reader) = &rows { reader.unit() } else { "row" };
    // A reader reserves its memory when it makes its decoder, and the builder takes what is left.
    let wanted = source.wanted(plan);
    let decoder = if let SourceRows::Table(reader) = &mut rows { Some(reader.decoder(&wanted)) } else { None };
    let builder = Builder {
        codec: &plan.codec,
        source: &table.name,
        unit,
        files: source.files.of_glob(),
        grouped: plan.sorted,
        sequence: plan.sequence(),
        inherited,
        memory: context.resources.build_memory(),
        threads: store.threads(),
    };
    let builders = Builders::new(builder, &plan.fallback_codecs());
    let feeder = Feeder {
        context,
        builders: &builders,
        filter: source.filter.as_ref(),
        shape: &source.shape,
        columns: source.cached_columns(plan),
        highest: source.incremental.map(|column| Highest::new(column, Value::Null)),
        started,
    };
    let parts = match (&mut rows, decoder) {
        (SourceRows::Table(reader), Some(decoder)) => feeder.read_table(store, &mut **reader, &*decoder, &wanted)?,
        (SourceRows::Cache { codec, layers, .. }, _) => vec![feeder.read_cache(store, codec, layers)?],
        _ => Vec::new(),
    };
    drop(rows);
    builders.finish(store, parts, origin, &|| context.job.go_on())?;
    feeder.highest.map_or(Ok(()), |highest| refresh::begin(store, table, planned, highest))
}

struct Feeder<'a> {
    context: Context<'a>,
    builders: &'a Builders<'a>,
    filter: Option<&'a RowFilter>,
    shape: &'a Shape,
    /// The place in the table of each of the cache's columns.
    columns: Vec<usize>,
    /// This finds the watermark of an `incremental` source.
    highest: Option<Highest>,
    started: Timestamp,
}

impl Feeder<'_> {
    fn at(&self, position: u64, error: Error) -> Error {
        error.at(self.builders.own().place(position))
    }

    /// Adds the rows of a batch that pass the filter.
    fn push(&self, part: &mut Parts<'_>, batch: &Batch, workspace: &mut Workspace) -> Result<()> {
        let position = |row: u32| position_in_file(batch.file, batch.line(row as usize));
        if let Some((row, error)) = batch.faults().first() {
            return Err(self.at(position(*row), error.clone()));
        }
        self.highest.iter().for_each(|highest| highest.add(batch));
        let mut rows = batch.sound_rows();
        if let Some(filter) = self.filter {
            let selected = filter.select(batch, &rows, self.started, workspace);
            rows = selected.map_err(|(row, error)| self.at(position(row), error))?;
        }
        let mut values = vec![Datum::Null; self.columns.len()];
        rows.into_iter().try_for_each(|row| {
            values.iter_mut().zip(&self.columns).for_each(|(value, &column)| *value = batch.get(row as usize, column));
            part.push(&values, position(row))
        })
    }

    fn read_table(
        &self,
        store: &Store,
        reader: &mut dyn Reader,
        decoder: &dyn Decoder,
        wanted: &[bool],
    ) -> Result<Vec<Vec<FinishedPart>>> {
        let Context { job, resources, .. } = self.context;
        let threads = if self.builders.own().grouped { 1 } else { resources.threads };
        let failed = AtomicBool::new(false);
        let reader = Mutex::new((reader, 0));
        // If each thread kept its own part, one would get most rows of a slow source, and spill early.
        let parts = Shelf::from_iter((0..threads).map(|_| self.builders.part(store, threads)));
        // An error comes with the rows before its chunk, so that the first is reported whichever thread finds it.
        let work = || -> Result<(), (u64, Error)> {
            let mut before = 0;
            let (mut chunk, mut batch) = (Chunk::default(), Batch::default());
            let mut workspace = Workspace::new(resources.room.usual);
            let mut step = |before: &mut u64| {
                decoder.work_ahead();
                let mut guard = lock(&reader);
                let ((reader, rows), timed) = (&mut *guard, Activity::Reading.begin());
                *before = *rows;
                job.go_on()?;
                if failed.load(Relaxed)
                    || !reader.next(&mut chunk, resources.chunk_records(wanted.len()), resources.chunk_bytes)?
                {
                    return Ok(false);
                }
                *rows += chunk.records as u64;
                job.report(Stage::Building(self.builders.own().codec.name().to_owned()), *rows, reader.progress());
                drop(timed);
                // There is memory for only one wide chunk, so no other is read until this one is done.
                let closed_reader = Some(guard).filter(|_| resources.is_wide(&chunk));
                decoder.decode(&mut chunk, &mut batch)?;
                parts.borrow(|part| self.push(part, &batch, &mut workspace))?;
                if closed_reader.is_some() {
                    (chunk, batch) = Default::default();
                }
                Ok(true)
            };
            while step(&mut before).inspect_err(|_| failed.store(true, Relaxed)).map_err(|error| (before, error))? {}
            Ok(())
        };
        let first_error =
            in_parallel(threads, work).into_iter().filter_map(Result::err).min_by_key(|(before, _)| *before);
        first_error.map_or(Ok(()), |(_, error)| Err(error))?;
        Ok(parts.into_items().map(Parts::finish).collect())
    }

    fn read_cache(&self, store: &Store, codec: &Codec, layers: &Layers) -> Result<Vec<FinishedPart>> {
        let columns =
            self.shape.apply(codec.layout().columns.iter().map(|column| (column.name.as_str(), column.ty)))?;
        let (mut part, mut position, mut arena) = (self.builders.part(store, 1), 0, Arena::new());
        let mut workspace = Workspace::unlimited();
        scan(codec, Rows::Settled(layers), &[], &mut |stored| {
            arena.reset();
            position += 1;
            let converted = arena.alloc_slice_copy(stored);
            for (value, column) in converted.iter_mut().zip(&columns) {
                *value = text::convert(*value, column.ty, &arena)
                    .map_err(|error| self.at(position, error.at(format_args!("column `{}`", column.name))))?;
            }
            let passes = self.filter.map_or(Ok(true), |filter| filter.passes(converted, self.started, &mut workspace));
            if passes.map_err(|error| self.at(position, error))? {
                part.push(arena.alloc_slice_fill_iter(self.columns.iter().map(|&column| converted[column])), position)?;
            }
            self.context.job.go_on().map(|()| true)
        })?;
        Ok(part.finish())
    }
}
