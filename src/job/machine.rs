//! Fits a run to the machine or container that it is on, and divides its `memory`.
//!
//! | share | size | for |
//! |---|---|---|
//! | program | fixed | the program's own data, the plan, and small buffers |
//! | S3 | about a thirty-second, if the job reads objects | the blocks that are downloaded ahead |
//! | threads | at most a quarter | each thread's stack, chunk, workspaces and encoded rows |
//! | wide row | a quarter, and two records | the one row at a time that does not fit in a thread's share |
//! | store | three quarters of the rest, if a lookup is dynamic, or a quarter for variables alone | overlays, flushes and merges |
//! | account | what is left | readers, outputs, decoded caches and presorting, which each reserve from it |
//!
//! Caches are built before any row is loaded, so a build also has the shares of the store and of the wide row.

use super::file::{JobFile, Place};
use crate::batch::{Account, Reservation};
use crate::disk::{self, WriteBehind, s3};
use crate::lookup::{Caching, Room};
use crate::platform::memory_limit;
use crate::table::{Chunk, Format};

/// What tests put in place of the machine's figures.
#[derive(Clone, Copy, Default)]
pub(super) struct Tuning {
    pub chunk_bytes: Option<usize>,
    /// The memory of the store, of builds and of sorts.
    pub budget: Option<usize>,
    /// [`Room::usual`].
    pub room: Option<usize>,
    pub page_cache: Option<u64>,
    /// The memory for the blocks of each output.
    pub write_behind: Option<usize>,
    /// Makes checkpoints by `checkpoint_rows` go on beside the run, as those by the clock do.
    pub overlaps_checkpoints: bool,
}

#[derive(Clone)]
pub(super) struct Resources {
    pub threads: usize,
    pub chunk_bytes: usize,
    pub room: Room,
    pub store_memory: usize,
    pub account: Account,
    /// How much of the account a stage should take if it can work with any amount.
    pub stage_memory: usize,
    /// How many bytes of mapped files can stay in memory.
    pub page_cache: u64,
    /// The shares that are idle while a cache is built.
    idle_in_builds: usize,
    tuning: Tuning,
}

const MIB: usize = 1 << 20;
const PROGRAM: usize = 6 * MIB;
const STACK: usize = 2 * MIB;
const CHUNK_BYTES: usize = 128 << 10;
/// A thread holds this many times [`Room::usual`]: its decoded chunk, a workspace that has grown by doubling, and the
/// rows that it is encoding or that wait to be written.
const ROOMS_PER_THREAD: usize = 5;
/// Less room would make batches too small to be quick, and more would not make them quicker.
const LEAST_ROOM: usize = MIB;
const MOST_ROOM: usize = 4 * MIB;

/// About how much room a batch takes for each value of each row.
const ROOM_PER_VALUE: usize = 24;
/// Each column costs a batch some time of its own, which would outweigh that of fewer rows than this.
const LEAST_ROWS: usize = 32;

impl Resources {
    pub fn new(file: &JobFile, tuning: Tuning) -> Self {
        let limit = memory_limit().unwrap_or(u64::MAX);
        // Past the container's limit the kernel kills, and mapped caches need room too.
        let memory = file.memory.min(usize::try_from(limit / 2).unwrap_or(usize::MAX));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let affordable = memory / 4 / (STACK + ROOMS_PER_THREAD * LEAST_ROOM);
        let threads = file.threads.unwrap_or(cores).min(affordable).max(1);
        let usual = ((memory / 4 / threads).saturating_sub(STACK) / ROOMS_PER_THREAD).clamp(LEAST_ROOM, MOST_ROOM);
        let wide = (memory / 4).max(usual);

        let mut tables = file.lookups.iter().map(|lookup| &lookup.source).chain([&file.input]);
        let blocks = if tables.any(|table| table.place.is_in_s3()) { s3::reading_memory(file.memory) } else { 0 };
        let fixed = PROGRAM + blocks + threads * (STACK + ROOMS_PER_THREAD * usual) + wide + 2 * file.record_limit();
        let rest = memory.saturating_sub(fixed).max(memory / 4);
        let is_dynamic = file.lookups.iter().any(|lookup| lookup.written.caching == Caching::Dynamic);
        let store = if is_dynamic { rest / 4 * 3 } else { usize::from(!file.variables.written.is_empty()) * rest / 4 };
        // A Parquet input has its records in pages, which it reserves from the account.
        let is_parquet = matches!(&file.input.place, Place::Files { files, .. } if files.format == Format::Parquet);
        let pages = if is_parquet { 2 * file.record_limit() } else { 0 };
        Self {
            threads,
            chunk_bytes: tuning.chunk_bytes.unwrap_or(CHUNK_BYTES),
            room: Room { usual: tuning.room.unwrap_or(usual), wide, overlays: store + wide / 2 },
            // A store that no row writes to does its work while the account is not in use.
            store_memory: tuning.budget.unwrap_or(if store > 0 { store } else { rest }),
            account: Account::new(rest - store + pages),
            stage_memory: tuning.budget.unwrap_or((rest - store) / 2),
            page_cache: tuning.page_cache.unwrap_or((limit - memory as u64 / 2) / 10 * 9),
            idle_in_builds: (store + wide / 2).saturating_sub(pages),
            tuning,
        }
    }

    /// For a load in which each row becomes `values` values. With thousands, fewer threads get more room each, and they
    /// borrow from the share of the wide row. A single thread may have all of that, since its batch is always the oldest.
    pub fn for_rows_of(&self, values: usize) -> Self {
        let (wanted, Room { usual, wide, .. }) = (values * ROOM_PER_VALUE * LEAST_ROWS, self.room);
        if wanted <= usual.max(LEAST_ROOM) {
            return self.clone();
        }
        let share = self.threads * (STACK + ROOMS_PER_THREAD * usual);
        let threads = ((share + wide / 2) / (STACK + ROOMS_PER_THREAD * wanted)).clamp(1, self.threads);
        let usual = wanted.min((share + wide) / ROOMS_PER_THREAD).min(wide);
        Self { threads, chunk_bytes: usual / 8, room: Room { usual, ..self.room }, ..self.clone() }
    }

    /// What a build may take, now that its source is open.
    pub fn build_memory(&self) -> usize {
        self.tuning.budget.unwrap_or_else(|| self.account.free() + self.idle_in_builds)
    }

    /// Returns the memory for the blocks of each output, and what pays for all of them and for their threads.
    pub fn reserve_write_behind(&self, outputs: usize) -> (usize, Reservation) {
        /// Smaller blocks would leave the disk idle between two of them.
        const LEAST: usize = MIB;
        let share = (self.account.free() / 12 / outputs.max(1)).saturating_sub(disk::STACK);
        let each = if share < LEAST { 0 } else { share.min(WriteBehind::MOST_MEMORY) };
        let reserved = self.account.reserve_up_to(if each == 0 { 0 } else { outputs * (each + disk::STACK) });
        (self.tuning.write_behind.unwrap_or(each), reserved)
    }

    /// How many records a chunk may have, if each becomes `values` values.
    pub fn chunk_records(&self, values: usize) -> usize {
        ((self.room.usual / ROOM_PER_VALUE).max(64 << 10) / values.max(1)).clamp(1, 4096)
    }

    /// Whether a chunk is too large for a thread's own share, which happens when one record is.
    pub fn is_wide(&self, chunk: &Chunk) -> bool {
        chunk.bytes.len() + chunk.pending_bytes > self.room.usual / 2
    }
}
