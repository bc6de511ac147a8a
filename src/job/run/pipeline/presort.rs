//! Presorts the probes of caches that do not fit in memory, a stretch of the input at a time.
//!
//! A second reader goes through the stretch first and gathers its probes. They are sorted, answered in one forward
//! pass over the cache, and sorted back into the order of the input.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::feed::{Cutter, Feed};
use crate::batch::{Reservation, Workspace};
use crate::disk::serial::Activity;
use crate::disk::sort::{Merge, Sorter};
use crate::disk::{Scratch, Workers, in_parallel, lock, record};
use crate::error::{ErrorKind, Result};
use crate::job::Stage;
use crate::job::plan::JobPlan;
use crate::job::run::bookmark::Bookmark;
use crate::job::run::{Context, input_copy};
use crate::lookup::{Chain, Presorted, RowId, SortedProbes};
use crate::store::{Layers, Store};
use crate::table::{Batch, Chunk, Decoder, Files, Reader, Shape, open_files, row_file};
use crate::value::Column;

/// How many bytes a forward pass reads in the time of one probe at a random place.
const RANDOM_READ: u64 = 64 << 10;
/// The bytes of cache for each row of a stretch. For a dynamic cache stretches are short, because a key that comes
/// twice in one is read at random the second time; for a static one only the room for temporary files limits them.
const DYNAMIC_STRETCH: u64 = 1 << 10;
const STATIC_STRETCH: u64 = 32;

/// The lookups whose caches do not fit in memory, given that the smaller ones are there.
pub(super) fn outgrown(context: Context<'_>, chain: &Chain, store: &Store) -> Vec<(usize, Arc<Layers>)> {
    let mut caches: Vec<_> =
        (0..chain.conditions()).filter_map(|lookup| Some((lookup, chain.layers(lookup, store)?))).collect();
    caches.sort_by_key(|(_, layers)| layers.bytes());
    // Conditions that share a cache count it once.
    let (mut total, mut totals) = (0, HashMap::new());
    caches.retain(|(_, layers)| {
        let with_smaller = totals.entry(Arc::as_ptr(layers)).or_insert_with(|| {
            total += layers.bytes();
            total
        });
        *with_smaller > context.resources.page_cache
    });
    caches.iter().for_each(|(_, layers)| layers.expect_random_reads());
    caches
}

/// Tells the caches that are small beside the input to expect many probes. [`outgrown`] takes that back where it must.
pub(super) fn advise_caches(context: Context<'_>, chain: &Chain, store: &Store, plan: &JobPlan) {
    /// With rows of 100 bytes, that is a probe for about as much of the cache as the system reads ahead anyway.
    const CACHE_BYTES_PER_INPUT_BYTE: u64 = 1000;
    let caches = Vec::from_iter((0..chain.conditions()).filter_map(|lookup| chain.layers(lookup, store)));
    if caches.is_empty() || context.job.dry_run {
        return;
    }
    let paths = plan.input.files.iter().flat_map(|files| &files.paths);
    let bytes: u64 = paths.filter_map(|path| Some(context.job.disk.version(path).ok()??.len)).sum();
    caches
        .iter()
        .filter(|layers| layers.bytes() / CACHE_BYTES_PER_INPUT_BYTE < bytes)
        .for_each(|layers| layers.expect_many_probes());
}

/// The answers for a stretch of the input.
pub(super) struct StretchAnswers {
    pub chunks: u64,
    lookups: Vec<LookupAnswers>,
    /// How many bytes of answers one chunk may have from each lookup.
    room: usize,
    _memory: Reservation,
}

struct LookupAnswers {
    lookup: usize,
    /// See [`Layers::age`].
    age: u64,
    merge: Merge,
    /// The first answer of a later chunk.
    held: Option<(Vec<u8>, Vec<u8>)>,
}

/// A [`RowId`] keeps this many bits for the row within its chunk.
const ROW_BITS: u32 = 24;

fn row_id(chunk: u64, row: u32) -> RowId {
    debug_assert!(row < 1 << ROW_BITS);
    (chunk << ROW_BITS | u64::from(row)).to_be_bytes()
}

/// How far the second reader has got in a stretch.
struct Gathering {
    cutter: Cutter,
    chunks: u64,
    rows: u64,
    is_at_end: bool,
    /// The first row whose probe was not gathered.
    first_passed_over: RowId,
}

impl Gathering {
    fn pass_over(&mut self, chunk: u64, row: u32) {
        self.first_passed_over = self.first_passed_over.min(row_id(chunk, row));
    }
}

impl StretchAnswers {
    /// Moves the answers for the rows of a chunk into `presorted`. Chunks must be asked for in order.
    pub fn of_chunk(&mut self, chunk: u64, presorted: &mut Presorted) -> Result<()> {
        for LookupAnswers { lookup, age, merge, held } in &mut self.lookups {
            let answers = presorted.start(*lookup, *age);
            let mut add = |id: &[u8], answer: &[u8]| {
                let id = record::abbreviate(id);
                (id >> ROW_BITS == chunk)
                    .then(|| answers.add(id as usize % (1 << ROW_BITS), answer, self.room))
                    .is_some()
            };
            if held.as_ref().is_some_and(|(id, answer)| !add(id, answer)) {
                continue;
            }
            *held = None;
            while held.is_none()
                && let Some((id, answer)) = merge.next()?
            {
                *held = (!add(id, answer)).then(|| (id.to_vec(), answer.to_vec()));
            }
        }
        Ok(())
    }
}

enum Origin {
    Files(Files, Box<Shape>),
    Copy(PathBuf, Vec<Column>),
}

type Opened = (Box<dyn Reader>, Box<dyn Decoder>);

pub(super) struct Presorter<'a> {
    context: Context<'a>,
    origin: Origin,
    wanted: Vec<bool>,
    /// Each lookup has a second reader of its own, since their probes are gathered one after the other.
    readers: Vec<Option<Opened>>,
    scratch: Scratch,
}

impl<'a> Presorter<'a> {
    pub fn new(context: Context<'a>, store: &Store, plan: &JobPlan, run: &Bookmark) -> Self {
        let origin = match &plan.input.files {
            Some(files) => Origin::Files(files.clone(), Box::new(plan.input.shape.clone())),
            None => Origin::Copy(input_copy::path(store, run), plan.input.reader.columns().to_vec()),
        };
        let readers = plan.lookups.iter().flat_map(|lookup| lookup.plan.conditions()).map(|_| None).collect();
        Self { context, origin, wanted: plan.wanted.clone(), readers, scratch: store.scratch() }
    }

    /// `None` while every cache fits in memory.
    pub fn answer_stretch(&mut self, chain: &Chain, store: &Store, feed: &Feed<'_>) -> Result<Option<StretchAnswers>> {
        let mut caches = outgrown(self.context, chain, store);
        if caches.is_empty() {
            return Ok(None);
        }
        // Standard input cannot be read twice, and a second reader would take a rejects file for the table itself.
        let can_read_ahead = !self.context.file.input.place.is_standard_input() && !self.context.file.is_retry;
        caches.retain(|(lookup, _)| can_read_ahead && chain.can_presort(*lookup));
        let stretch = |(lookup, layers): &(usize, Arc<Layers>)| {
            layers.bytes() / if chain.plan(*lookup).dynamic.is_some() { DYNAMIC_STRETCH } else { STATIC_STRETCH }
        };
        let rows = caches.iter().map(stretch).min().unwrap_or(0);
        let Context { job, resources, .. } = self.context;
        // The second readers need some of the account too.
        let reserved = resources.account.reserve_up_to(resources.stage_memory.min(resources.account.free() / 2));
        // The answers of the other lookups stay in memory while those of one are sorted.
        let memory = reserved.bytes() / (caches.len() + 1);
        let room = resources.room.usual / caches.len().max(1);
        let mut answers = StretchAnswers { chunks: u64::MAX, lookups: Vec::new(), room, _memory: reserved };
        for (lookup, layers) in caches {
            let Some(opened) = self.reader_at(lookup, feed)? else { continue };
            let (keys, gathered) = self.gather(chain, lookup, opened, feed.cutter, rows, memory)?;
            answers.chunks = gathered.chunks;
            if gathered.rows * RANDOM_READ >= layers.bytes() {
                let workers = Workers { threads: resources.threads, go_on: &|| job.go_on() };
                let answered = SortedProbes::new(keys, memory, workers)
                    .and_then(|probes| probes.answer(chain, lookup, &layers, store, gathered.first_passed_over));
                match answered {
                    Ok(merge) => answers.lookups.push(LookupAnswers { lookup, age: layers.age(), merge, held: None }),
                    // The stretch then ends at once, with a checkpoint.
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(Some(answers))
    }

    /// A reader that is where the feed is.
    fn reader_at(&mut self, lookup: usize, feed: &Feed<'_>) -> Result<Option<Opened>> {
        let (disk, position) = (&self.context.job.disk, feed.reader.position());
        if let Some(opened) = self.readers[lookup].take().filter(|(reader, _)| reader.position() == position) {
            return Ok(Some(opened));
        }
        let mut reader = match &self.origin {
            Origin::Files(files, shape) => open_files(disk, files, shape)?,
            Origin::Copy(path, columns) => row_file::open(disk, path, columns.clone())?,
        };
        let is_there = reader.position() == position || reader.resume(&position)?;
        let decoder = reader.decoder(&self.wanted);
        Ok(is_there.then_some((reader, decoder)))
    }

    /// The keys of the next `rows` rows or so, each with its row.
    fn gather(
        &mut self,
        chain: &Chain,
        lookup: usize,
        (mut reader, decoder): Opened,
        cutter: Cutter,
        rows: u64,
        memory: usize,
    ) -> Result<(Vec<Sorter>, Gathering)> {
        let Context { job, resources, .. } = self.context;
        let gathering = Gathering { cutter, chunks: 0, rows: 0, is_at_end: false, first_passed_over: [u8::MAX; 8] };
        let intake = Mutex::new((&mut *reader, gathering));
        let parts = in_parallel(resources.threads, || {
            let mut keys = Sorter::new(&self.scratch, memory / resources.threads);
            let (mut chunk, mut batch) = (Chunk::default(), Batch::default());
            let mut workspace = Workspace::new(resources.room.usual);
            loop {
                decoder.work_ahead();
                let mut guard = lock(&intake);
                let ((reader, gathering), timed) = (&mut *guard, Activity::Reading.begin());
                if gathering.is_at_end || gathering.rows > rows || job.is_interrupted() {
                    break;
                }
                // The run itself reports a bad input, when it gets there.
                gathering.is_at_end = !gathering.cutter.next(*reader, &mut chunk).unwrap_or(false);
                let number = gathering.chunks;
                gathering.chunks += 1;
                gathering.rows += if gathering.is_at_end { break } else { chunk.records as u64 };
                job.report(Stage::Gathering, gathering.rows, reader.progress());
                // The probes of a wide chunk are so few that they can be answered at random.
                if resources.is_wide(&chunk) {
                    gathering.pass_over(number, 0);
                    chunk = Chunk::default();
                    continue;
                }
                drop((timed, guard));
                let push = |row, key: &[u8]| keys.push(key, &row_id(number, row));
                let passed_over = match decoder.decode(&mut chunk, &mut batch) {
                    Ok(()) => chain.gather_probes(lookup, &batch, &mut workspace, push)?,
                    Err(_) => Some(0),
                };
                passed_over.inspect(|&row| lock(&intake).1.pass_over(number, row));
            }
            Ok(keys)
        });
        let (_, gathering) = intake.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.readers[lookup] = Some((reader, decoder));
        Ok((parts.into_iter().collect::<Result<_>>()?, gathering))
    }
}
