//! Rows on their way into a table: as its text, as Parquet, or as a row file for a database.

use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

#[cfg(feature = "parquet")]
use super::parquet::{self, Provenance, RowGroups};
use super::{Batch, Compression, Format, TextEncoder, TextOptions, compress, row_file};
use crate::batch::{Fault, Vector};
use crate::disk::{Backlog, Disk, File, Interrupt, Mode, Spool, unwrap_io};
use crate::error::Result;
use crate::value::{Arena, Column, Datum, row};

/// How many bytes of typed rows make a frame.
const FRAME: usize = 256 << 10;

#[derive(Clone)]
pub(crate) enum Encoding {
    Text(Arc<TextEncoder>),
    /// A row file, for a database.
    Typed,
    #[cfg(feature = "parquet")]
    Parquet(Arc<parquet::Columns>),
}

/// One or more columns of the rows that are being written.
pub(crate) enum Piece<'a> {
    /// Columns of a text input that [copies to](super::Reader::copies_to) the output, so they need not be decoded.
    Copied(&'a Batch, Range<usize>),
    Values(Vector<'a>),
}

impl<'a> Piece<'a> {
    /// How many columns it stands for.
    pub fn width(&self) -> usize {
        match self {
            Self::Copied(_, columns) => columns.len(),
            Self::Values(_) => 1,
        }
    }

    /// About how many bytes its values take for these rows of the input.
    fn size(&self, origins: &[u32]) -> usize {
        match self {
            Self::Copied(batch, columns) => batch.copied_len(columns.clone(), origins),
            Self::Values(values) => values.text_len() + origins.len() * size_of::<u64>(),
        }
    }

    fn values(&self) -> &Vector<'a> {
        match self {
            Self::Copied(..) => unreachable!("text is copied only to a text output"),
            Self::Values(values) => values,
        }
    }
}

impl Encoding {
    pub fn new(format: Format, columns: &[Column], options: &TextOptions) -> Result<Self> {
        match format {
            #[cfg(feature = "parquet")]
            Format::Parquet => Ok(Self::Parquet(Arc::new(parquet::Columns::new(columns)))),
            #[cfg(not(feature = "parquet"))]
            Format::Parquet => Err(super::open::without_parquet()),
            _ => TextEncoder::new(format, columns, options).map(|encoder| Self::Text(Arc::new(encoder))),
        }
    }

    /// Says for each column which column of the input it repeats, so that Parquet pages can be copied.
    #[cfg_attr(not(feature = "parquet"), allow(unused_variables))]
    pub fn repeating(self, inputs: Vec<Option<usize>>) -> Self {
        #[cfg(feature = "parquet")]
        if let Self::Parquet(columns) = &self {
            return Self::Parquet(Arc::new(parquet::Columns { inputs, ..(**columns).clone() }));
        }
        self
    }

    /// Says for each column whether an expression gives it, so that Parquet can store a decimal with fewer digits.
    #[cfg_attr(not(feature = "parquet"), allow(unused_variables))]
    pub fn computing(self, is_computed: impl Iterator<Item = bool>) -> Self {
        #[cfg(feature = "parquet")]
        if let Self::Parquet(columns) = &self {
            let mut columns = (**columns).clone();
            columns.is_computed.iter_mut().zip(is_computed).for_each(|(known, told)| *known = told);
            return Self::Parquet(Arc::new(columns));
        }
        self
    }

    pub fn header(&self) -> Vec<u8> {
        let mut header = Vec::new();
        match self {
            Self::Text(encoder) => encoder.header(&mut header),
            Self::Typed => row_file::header(&mut header),
            #[cfg(feature = "parquet")]
            Self::Parquet(_) => header.extend(parquet::MAGIC),
        }
        header
    }

    /// Whether it gathers rows into row groups.
    pub fn is_columnar(&self) -> bool {
        !matches!(self, Self::Text(_) | Self::Typed)
    }

    /// Whether its bytes are those of the finished file.
    pub fn is_final(&self, compression: Compression) -> bool {
        matches!(self, Self::Text(_)) && compression == Compression::None
    }

    /// Makes a Parquet or a compressed file of the `len` bytes at `stage`, and returns it. That is the stage itself
    /// where it only lacks its end, and else a file that `create` makes. It does not sync.
    #[cfg_attr(not(feature = "parquet"), allow(unused_variables))]
    pub fn finalize(
        &self,
        disk: &Disk,
        (stage, len): (&Path, u64),
        compression: Compression,
        memory: usize,
        interrupt: &Interrupt,
        create: impl FnOnce() -> Result<File>,
    ) -> Result<File> {
        #[cfg(feature = "parquet")]
        if let Self::Parquet(columns) = self {
            let stage = disk.open(stage, Mode::Write)?;
            return Ok(parquet::finish(disk, columns, (&stage, len), memory, interrupt, create)?.unwrap_or(stage));
        }
        let (file, text) = (create()?, interrupt.reading(disk.open(stage, Mode::Read)?.stream(0)));
        let mut out = BufWriter::with_capacity(FRAME, file.stream(0));
        let written =
            compress(compression, text, &mut out).and_then(|()| out.flush()).map_err(crate::platform::pipe_error);
        written.map_err(|cause| unwrap_io("write", file.path(), cause))?;
        Ok(file)
    }
}

/// Rows that are not yet in their file.
pub(crate) struct Encoded {
    encoding: Encoding,
    pub bytes: Spool,
    pub rows: u64,
    #[cfg(feature = "parquet")]
    provenance: Option<Provenance>,
    /// Rows that came one at a time. They are written together when there are enough.
    loose: Batch,
}

/// How far an [`Encoded`] had got.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    bytes: u64,
    rows: u64,
}

impl Encoded {
    pub fn new(encoding: &Encoding, bytes: Spool) -> Self {
        Self {
            encoding: encoding.clone(),
            bytes,
            rows: 0,
            #[cfg(feature = "parquet")]
            provenance: None,
            loose: Batch::default(),
        }
    }

    /// About how many bytes a piece that starts at this column will take. Text is searched for characters that need
    /// an escape only if they could make the piece `large`.
    pub fn size_of(&self, column: usize, piece: &Piece<'_>, origins: &[u32], large: usize) -> usize {
        let size = piece.size(origins);
        match (&self.encoding, piece) {
            (Encoding::Text(encoder), Piece::Values(values)) => size + encoder.growth(column, values, size > large),
            _ => size,
        }
    }

    /// Appends a row for each of `origins`, which are the rows of the input that they come from.
    pub fn write<'a>(&mut self, pieces: &[Piece<'a>], origins: &[u32], arena: &'a Arena) -> Result<(), Fault> {
        if origins.is_empty() {
            return Ok(());
        }
        match &self.encoding {
            Encoding::Text(encoder) => encoder.write_rows(pieces, origins, arena, self.bytes.tail())?,
            Encoding::Typed => write_typed(pieces, origins.len(), arena, self.bytes.tail()),
            #[cfg(feature = "parquet")]
            Encoding::Parquet(columns) => {
                parquet::write_slab(columns, pieces.iter().map(Piece::values), origins.len(), self.bytes.tail())?;
            }
        }
        self.rows += origins.len() as u64;
        Ok(())
    }

    /// Notes that the rows which were just written come from these rows of the input.
    #[cfg_attr(not(feature = "parquet"), allow(unused_variables))]
    pub fn note_origins(&mut self, input: &Batch, origins: &[u32]) {
        #[cfg(feature = "parquet")]
        if self.encoding.is_columnar() {
            let before = self.rows - origins.len() as u64;
            self.provenance = Provenance::join(self.provenance.take(), before, Provenance::of(input, origins));
        }
    }

    /// Appends a row that comes on its own. A value that cannot be written may be reported by a later call.
    pub fn push<'a>(&mut self, values: impl Iterator<Item = Datum<'a>> + Clone) -> Result<()> {
        if self.loose.len() == 0 {
            self.loose.clear(values.clone().count());
        }
        self.loose.push_row(values);
        if self.loose.size() >= FRAME { self.end_loose_rows() } else { Ok(()) }
    }

    /// Makes `rows` count those that [`Encoded::push`] was given.
    pub fn end_loose_rows(&mut self) -> Result<()> {
        if self.loose.len() == 0 {
            return Ok(());
        }
        let loose = std::mem::take(&mut self.loose);
        self.write_batch(&loose)
    }

    /// Appends all columns of all rows of a batch.
    pub fn write_batch(&mut self, rows: &Batch) -> Result<()> {
        rows.faults().first().map_or(Ok(()), |(_, error)| Err(error.clone()))?;
        let arena = Arena::new();
        let pieces: Vec<_> = rows.vectors(&arena).map(Piece::Values).collect();
        self.write(&pieces, &rows.sound_rows(), &arena).map_err(|fault| fault.into_first().1)
    }

    /// Whether it is time for [`Appender::take`]. Loose rows are counted only once they fill a frame.
    #[cfg(feature = "cli")]
    pub fn is_full(&self) -> bool {
        self.rows > 0
    }

    /// How many bytes of its rows are in memory.
    pub fn held(&self) -> usize {
        self.bytes.held()
    }

    /// Moves its rows to a temporary file. It can still go back to a mark.
    pub fn spill(&mut self) -> Result<()> {
        self.bytes.park()
    }

    pub fn mark(&self) -> Mark {
        Mark { bytes: self.bytes.len(), rows: self.rows }
    }

    /// Drops the rows that came after a mark.
    pub fn undo(&mut self, mark: Mark) {
        #[cfg(feature = "parquet")]
        self.provenance.take_if(|_| mark.rows < self.rows);
        self.bytes.truncate(mark.bytes);
        self.rows = mark.rows;
    }
}

fn write_typed<'a>(pieces: &[Piece<'a>], rows: usize, arena: &'a Arena, out: &mut Vec<u8>) {
    let (mut body, mut framed) = (Vec::new(), 0);
    for nth in 0..rows {
        pieces.iter().for_each(|piece| row::write(piece.values().get(nth, arena), &mut body));
        if body.len() >= FRAME || nth + 1 == rows {
            row_file::frame(nth + 1 - std::mem::replace(&mut framed, nth + 1), &body, out);
            body.clear();
        }
    }
}

/// Turns the [`Encoded`] rows of one table, in order, into the bytes of its file. It may hold some back.
pub(crate) enum Appender {
    /// The rows are those bytes already.
    Unchanged,
    #[cfg(feature = "parquet")]
    Parquet(Box<RowGroups>),
}

#[cfg_attr(not(feature = "parquet"), allow(unused_variables, unused_mut))]
impl Appender {
    /// The file has `len` bytes, or else will get its header first. Other threads can help through the `backlog`.
    pub fn new(encoding: &Encoding, len: u64, memory: usize, backlog: &Backlog) -> Self {
        match encoding {
            Encoding::Text(_) | Encoding::Typed => Self::Unchanged,
            #[cfg(feature = "parquet")]
            Encoding::Parquet(columns) => Self::Parquet(Box::new(RowGroups::new(columns, len, memory, backlog))),
        }
    }

    /// Takes all the rows, and returns how many they were.
    pub fn take(&mut self, rows: &mut Encoded, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
        rows.end_loose_rows()?;
        match self {
            Self::Unchanged => rows.bytes.for_each_block(write)?,
            #[cfg(feature = "parquet")]
            Self::Parquet(groups) => groups.take(&mut rows.bytes, rows.provenance.take(), &mut write)?,
        }
        rows.bytes.clear();
        Ok(std::mem::take(&mut rows.rows))
    }

    /// Gives `write` all that was held back.
    pub fn settle(&mut self, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        match self {
            Self::Unchanged => Ok(()),
            #[cfg(feature = "parquet")]
            Self::Parquet(groups) => groups.settle(&mut write),
        }
    }
}

pub(crate) fn write_to_stdout(bytes: &[u8]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    let written = out.write_all(bytes).and_then(|()| out.flush()).map_err(crate::platform::pipe_error);
    written.map_err(|cause| crate::Error::io("write to", Path::new("standard output"), &cause))
}
