//! Appends a run's rows to the stages of its outputs, and keeps the bookmark's lengths and checksums in step.

use std::path::{Path, PathBuf};

use super::{Folders, outputs_of};
use crate::batch::Reservation;
use crate::disk::{Backlog, Disk, File, Interrupt, Mode, WriteBehind, resolve};
use crate::error::{Error, Result};
use crate::job::plan::JobPlan;
use crate::job::run::Context;
use crate::job::run::bookmark::{Bookmark, OutputState};
use crate::store::Store;
use crate::table::{Appender, Encoded, write_to_stdout};

/// How much of each output a dry run keeps.
const FIRST_BYTES: usize = 64 << 10;

/// Where an output's rows are appended.
pub(super) enum Staged {
    File(File),
    StandardOutput,
    /// The file that the bookmark counts on is missing, or does not hold what the run wrote.
    Lost(PathBuf),
}

impl Staged {
    /// Checks a file against the bookmark, and cuts off what was written after the checkpoint.
    pub fn reopen(disk: &Disk, path: &Path, state: &OutputState, interrupt: &Interrupt) -> Result<Self> {
        const BLOCK: u64 = 256 << 10;
        let lost = || Ok(Self::Lost(path.to_owned()));
        let Some(file) = disk.open_if_present(path, Mode::Write)? else { return lost() };
        if file.len()? < state.len {
            return lost();
        }
        let (mut block, mut checksum) = (vec![0; BLOCK as usize], crc32fast::Hasher::new());
        for offset in (0..state.len).step_by(BLOCK as usize) {
            interrupt.check()?;
            let read = file.read_at(&mut block[..(state.len - offset).min(BLOCK) as usize], offset)?;
            checksum.update(&block[..read]);
        }
        if checksum.finalize() != state.checksum {
            return lost();
        }
        file.set_len(state.len)?;
        Ok(Self::File(file))
    }
}

/// Writes the rows of one output to its stage.
pub(in crate::job::run) struct StageWriter {
    rows: Appender,
    bytes: ByteWriter,
}

impl StageWriter {
    /// Takes all the rows, and counts them in `state`. It may hold some back until [`StageWriter::settle`].
    pub fn take(&mut self, state: &mut OutputState, rows: &mut Encoded) -> Result<()> {
        // An output without rows still gets its header.
        self.bytes.append(state, &[])?;
        state.rows += self.rows.take(rows, |bytes| self.bytes.append(state, bytes))?;
        Ok(())
    }

    /// What a dry run has kept.
    pub fn first_bytes(&self) -> &[u8] {
        if let Target::FirstBytes(bytes) = &self.bytes.target { bytes } else { &[] }
    }

    /// Makes the stage hold all the rows that `state` counts.
    pub fn settle(&mut self, state: &mut OutputState) -> Result<()> {
        self.rows.settle(|bytes| self.bytes.append(state, bytes))?;
        if let Target::File(file) = &mut self.bytes.target { file.flush() } else { Ok(()) }
    }
}

struct ByteWriter {
    target: Target,
    /// This goes in front of the first bytes.
    header: Vec<u8>,
}

/// The open form of [`Staged`].
enum Target {
    File(WriteBehind),
    StandardOutput,
    /// A dry run keeps the first bytes, and drops the others.
    FirstBytes(Vec<u8>),
    /// The rejects file of a job that fails at the first bad row.
    Nowhere,
}

impl ByteWriter {
    fn append(&mut self, state: &mut OutputState, bytes: &[u8]) -> Result<()> {
        if state.len == 0 && !self.header.is_empty() {
            let header = std::mem::take(&mut self.header);
            self.append(state, &header)?;
        }
        if bytes.is_empty() {
            return Ok(());
        }
        match &mut self.target {
            Target::File(file) => file.append(bytes)?,
            Target::StandardOutput => return write_to_stdout(bytes),
            Target::FirstBytes(kept) => {
                kept.extend_from_slice(&bytes[..bytes.len().min(FIRST_BYTES - kept.len())]);
                return Ok(());
            }
            Target::Nowhere => unreachable!("rows were given to an output that has no stage"),
        }
        let mut checksum = crc32fast::Hasher::new_with_initial(state.checksum);
        checksum.update(bytes);
        (state.len, state.checksum) = (state.len + bytes.len() as u64, checksum.finalize());
        Ok(())
    }
}

/// The open stages of a run. Each holds one file descriptor.
pub(in crate::job::run) struct Stages {
    disk: Disk,
    pub outputs: Vec<StageWriter>,
    pub rejects: StageWriter,
    /// Whether a checkpoint may count on them, so that a failed run must leave them in place.
    pub may_be_needed: bool,
    /// Work that any thread can do for them.
    pub backlog: Backlog,
    unsynced: Folders,
    /// The memory of the row groups, and of the blocks that wait for the disk.
    _memory: [Reservation; 2],
}

impl Stages {
    /// Opens the stages, and cuts them back to what `run` says that they hold. The inner error says which one is lost.
    pub fn open(context: Context<'_>, store: &Store, plan: &JobPlan, run: &Bookmark) -> Result<Result<Self, String>> {
        assert_eq!(run.outputs.len(), plan.outputs.len(), "the bookmark is of this job");
        let encodings = plan.outputs.iter().map(|output| &output.encoding).chain([&plan.rejects]);
        let columnar = encodings.clone().filter(|encoding| encoding.is_columnar()).count();
        let reserved = context.resources.account.reserve_up_to(columnar.min(1) * context.resources.stage_memory);
        let memory = reserved.bytes() / columnar.max(1);
        let (block_memory, blocks) = context.resources.reserve_write_behind(plan.outputs.len());
        let (mut writers, mut unsynced, backlog) = (Vec::new(), Folders::default(), Backlog::default());
        for ((output, state), encoding) in outputs_of(store, Some(plan), run).iter().zip(run.files()).zip(encodings) {
            let is_rejects = std::ptr::eq(state, &run.rejects);
            let is_unused = is_rejects && context.file.max_errors == 0 && state.len == 0;
            let target = match (!is_unused && !context.job.dry_run).then(|| output.stage()).transpose()? {
                None if is_unused => Target::Nowhere,
                None => Target::FirstBytes(Vec::new()),
                Some(Staged::StandardOutput) => Target::StandardOutput,
                Some(Staged::File(file)) => {
                    unsynced.add_folder_of(file.path());
                    Target::File(WriteBehind::new(file, state.len, if is_rejects { 0 } else { block_memory }))
                }
                Some(Staged::Lost(path)) if run.stateful && path.starts_with(resolve(store.directory())) => {
                    return Err(Error::damaged(&path, "it is missing, or not what the run wrote"));
                }
                Some(Staged::Lost(path)) => {
                    return Ok(Err(format!("its partial output {} is missing or has changed", path.display())));
                }
            };
            let bytes = ByteWriter { target, header: encoding.header() };
            writers.push(StageWriter { rows: Appender::new(encoding, state.len, memory, &backlog), bytes });
        }
        let rejects = writers.remove(run.outputs.len());
        let (disk, may_be_needed) = (store.disk().clone(), run.has_checkpoint());
        Ok(Ok(Self { disk, outputs: writers, rejects, may_be_needed, backlog, unsynced, _memory: [reserved, blocks] }))
    }

    /// See [`StageWriter::settle`]. The rejects file is text, of which nothing is held back.
    pub fn settle(&mut self, run: &mut Bookmark) -> Result<()> {
        self.outputs.iter_mut().zip(&mut run.outputs).try_for_each(|(stage, state)| stage.settle(state))
    }

    /// Returns a function that makes all that was appended so far durable. It can run on another thread.
    pub fn syncer(&mut self, run: &Bookmark) -> impl FnOnce() -> Result<()> + Send + use<> {
        self.may_be_needed |= run.resumable;
        let file_of = |writer: &StageWriter| {
            let Target::File(file) = &writer.bytes.target else { return None };
            assert!(file.is_flushed(), "a stage is settled before it is synced");
            Some(file.file().clone())
        };
        let files: Vec<File> = self.outputs.iter().chain([&self.rejects]).filter_map(file_of).collect();
        let (disk, folders) = (self.disk.clone(), std::mem::take(&mut self.unsynced));
        move || {
            files.iter().try_for_each(|file| file.sync())?;
            folders.sync(&disk)
        }
    }
}
