//! Builds a cache from rows in any order. Each thread gathers a part of them, and then all threads sort the rows and
//! write one segment.

use super::definition::{Definition, Origin, Tally};
use super::gaps::GapWriter;
use super::history::Versioning;
use super::layout::{Codec, KEY_LIMIT};
use super::range_index::IndexWriter;
use super::sorted_rows::RowWriter;
use crate::disk::sort::{Gathered, Sorter};
use crate::disk::{GoOn, Workers};
use crate::error::{Error, Result};
use crate::store::{Allowance, CacheId, Segment, Store};
use crate::value::{Datum, key, varint};

/// The buffers of a larger row are freed, or every thread would soon hold those of the widest.
const KEPT_BUFFERS: usize = 128 << 10;

/// A position has the number of its file above this many bits.
const LINE_BITS: u32 = 40;

/// The position of a line, or a row, of one of a source's files.
pub(crate) fn position_in_file(file: usize, line: u64) -> u64 {
    (file as u64) << LINE_BITS | line
}

/// What a build needs to know.
pub(crate) struct Builder<'a> {
    pub codec: &'a Codec,
    /// The source, for messages.
    pub source: &'a str,
    /// What its positions are called: "line" or "row".
    pub unit: &'static str,
    /// The files of a source that is a glob. Its positions are made by [`position_in_file`].
    pub files: &'a [std::path::PathBuf],
    /// Whether to fail unless the rows of each group come together. They must then be in one part.
    pub grouped: bool,
    pub sequence: Option<usize>,
    /// What carries over from the cache that this one replaces: its sequence, and whether a key may repeat.
    pub inherited: Tally,
    /// All the memory that the build may take, for rows of up to a sixth of it.
    pub memory: usize,
    /// The most threads that [`Builder::finish`] uses. The cache is the same for any number.
    pub threads: usize,
}

/// The rows that one thread has been given.
pub(crate) struct Part<'a> {
    builder: &'a Builder<'a>,
    sorter: Sorter,
    tally: Tally,
    key: Vec<u8>,
    payload: Vec<u8>,
    encoder: GapWriter,
    previous_group: Option<Vec<u8>>,
}

/// A [`Part`] that has all its rows.
pub(crate) struct FinishedPart(Sorter, Tally);

impl Part<'_> {
    /// Adds a row of the cache's columns. Positions are unique, and rise through the source.
    #[inline]
    pub fn push(&mut self, row: &[Datum<'_>], position: u64) -> Result<()> {
        let builder @ &Builder { codec, .. } = self.builder;
        let at_row = |error: Error| error.at(builder.place(position));
        codec.check_network(row).map_err(at_row)?;
        self.key.clear();
        codec.write_group(row, &mut self.key);
        let group_len = self.key.len();
        if group_len > KEY_LIMIT {
            return Err(at_row(codec.key_too_long(group_len)));
        }
        let starts_run = self.builder.grouped && self.previous_group.as_ref() != Some(&self.key);
        if starts_run {
            self.previous_group.get_or_insert_default().clone_from(&self.key);
        }
        if let Some(history) = codec.layout().versioning() {
            write_version_order(history, self.builder.sequence, row, &mut self.key);
        } else {
            self.encoder.write_order(codec, row, &mut self.key);
        }
        key::write_int(position.cast_signed(), &mut self.key);

        self.payload.clear();
        varint::write((group_len as u64) << 1 | u64::from(starts_run), &mut self.payload);
        varint::write(position, &mut self.payload);
        self.encoder.write_body(codec, row, &mut self.key, &mut self.payload);

        self.tally.rows += 1;
        if let Some(Datum::Int(value)) = self.builder.sequence.map(|column| row[column]) {
            self.tally.sequence = self.tally.sequence.max(Some(value));
        }
        self.sorter.push(&self.key, &self.payload)?;
        if self.key.len() + self.payload.len() > KEPT_BUFFERS {
            (self.key, self.payload, self.encoder) = Default::default();
        }
        Ok(())
    }

    pub fn finish(self) -> FinishedPart {
        FinishedPart(self.sorter, self.tally)
    }
}

/// Appends what puts the versions of a key in the order of their times, whatever `nulls` says.
fn write_version_order(history: &Versioning, sequence: Option<usize>, row: &[Datum<'_>], out: &mut Vec<u8>) {
    let mut write = |value, null| key::write(value, null, out);
    match &history.period {
        // A version with no start is the oldest, and one with no end is the newest.
        Some(period) => {
            write(row[period.from], key::NULL_LOW);
            write(period.end(row[period.to]), key::NULL_HIGH);
        }
        None => write(Datum::Bool(history.is_open(row[history.deciding_column()])), key::NULL_LOW),
    }
    // Surrogate keys rise with time unless a version came late, which it can only in a history with dates.
    let numbers = history.version.into_iter().chain(sequence.filter(|_| history.period.is_none()));
    numbers.for_each(|column| write(row[column], key::NULL_LOW));
}

impl Builder<'_> {
    fn file_and_line(&self, position: u64) -> Option<(std::path::Display<'_>, u64)> {
        self.files.get((position >> LINE_BITS) as usize).map(|file| (file.display(), position % (1 << LINE_BITS)))
    }

    /// A position as it stands in front of a message.
    pub fn place(&self, position: u64) -> String {
        match self.file_and_line(position) {
            Some((file, line)) => format!("{file}, {} {line}", self.unit),
            None => format!("{}, {} {position}", self.source, self.unit),
        }
    }

    /// A position as it stands behind the `unit` in a sentence.
    pub(super) fn number(&self, position: u64) -> String {
        self.file_and_line(position).map_or_else(|| position.to_string(), |(file, line)| format!("{line} of {file}"))
    }

    /// One of `parts` parts.
    pub fn part(&self, store: &Store, parts: usize) -> Part<'_> {
        // The rest of the memory is for the rows that are being encoded, and later for writing the segment.
        let memory = self.memory / 5 * 3 / parts;
        Part {
            builder: self,
            sorter: store.sorter(memory),
            tally: Tally::default(),
            key: Vec::new(),
            payload: Vec::new(),
            encoder: GapWriter::default(),
            previous_group: None,
        }
    }

    /// Writes the cache, and makes it the store's working version of its name. `go_on` may stop it.
    pub fn finish(
        &self,
        store: &mut Store,
        parts: Vec<FinishedPart>,
        origin: Origin,
        go_on: GoOn<'_>,
    ) -> Result<CacheId> {
        let (definition, segment) = self.write(store, parts, origin, go_on)?;
        Ok(store.replace(&super::stored_name(self.codec.name()), definition.encode(), segment))
    }

    /// Writes the cache, which the store does not list yet.
    pub(super) fn write(
        &self,
        store: &mut Store,
        parts: Vec<FinishedPart>,
        origin: Origin,
        go_on: GoOn<'_>,
    ) -> Result<(Definition, Segment)> {
        let layout = self.codec.layout();
        let tally = Tally {
            rows: parts.iter().map(|part| part.1.rows).sum(),
            sequence: parts.iter().map(|part| part.1.sequence).fold(self.inherited.sequence, Option::max),
            repeats: self.inherited.repeats,
        };
        let sorters = parts.into_iter().map(|part| part.0).collect();
        let rows = Gathered::new(sorters, self.memory / 4, Workers { threads: self.threads, go_on })?;

        let free = self.memory.saturating_sub(rows.memory());
        let index_memory = if layout.indexed.is_empty() { 0 } else { free / 3 };
        let segment = store.segment_writer(Allowance {
            memory: free - index_memory,
            threads: self.threads,
            extra_per_thread: rows.memory_per_thread(),
            keys: tally.rows + 1,
        })?;
        let index = (!layout.indexed.is_empty()).then(|| IndexWriter::new(store, layout.indexed.len(), index_memory));
        let writer = RowWriter::new(self, &segment, &tally, index);
        rows.for_each_piece(segment.piece_bytes(), segment.workers(go_on), |ticket, piece, buffers| {
            writer.write(ticket, piece, buffers)
        })?;
        let (groups, sections) = writer.finish()?;
        let segment = segment.finish(&sections, go_on)?;

        let mut definition =
            Definition::new(layout.clone(), self.codec.collation_version(), origin, self.sequence, tally);
        definition.has_unique_keys = !layout.is_dynamic() && groups == tally.rows;
        Ok((definition, segment))
    }
}
