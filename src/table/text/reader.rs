//! Cuts text files into chunks of whole records.

use std::collections::HashSet;
use std::sync::Arc;

use super::cells::CellDecoder;
use super::delimited::{DelimitedDecoder, is_blank};
use super::faults::{no_record, unit_of};
use super::header::Header;
use super::json::{JsonDecoder, KeySearch};
use super::record_form::RecordForms;
use super::scan::{Record, Stop, Structure};
use super::schema::{Layout, Schema};
use super::source::Source;
use super::trailer::{MAX_TRAILER, Trailer, may_be_in_trailer, without_end_mark};
use super::{Dialect, TextEncoder};
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::table::{Chunk, Decoder, Files, Format, Position, Reader, Shape};
use crate::value::Column;
use crate::value::text::Notation;

/// What the reader hands to the decoder in [`Chunk::extra`].
pub(super) struct Cut {
    pub structure: Structure,
    pub layout: Arc<Layout>,
}

impl Cut {
    pub fn of(chunk: &mut Chunk) -> Result<&mut Self> {
        chunk
            .extra
            .as_mut()
            .and_then(|extra| extra.downcast_mut())
            .ok_or_else(|| Error::job("the chunk is not of a text table"))
    }
}

pub(in crate::table) struct TextReader {
    disk: Disk,
    files: Files,
    shape: Shape,
    schema: Schema,
    notation: Notation,
    /// Of every file, if they share one and have their columns in the table's order.
    common_dialect: Option<Dialect>,
    sizes: Vec<u64>,
    record_forms: RecordForms,
    finished: Vec<(u128, bool)>,
    /// The file behind the finished ones, once it is open.
    current: Option<OpenFile>,
}

struct OpenFile {
    source: Source,
    layout: Arc<Layout>,
    line: u64,
    has_rows: bool,
    /// The mean in the last chunk, so that little more is read than a number of records needs.
    record_len: usize,
}

impl TextReader {
    pub fn open(disk: &Disk, files: &Files, shape: &Shape) -> Result<Self> {
        let mut reader = Self {
            disk: disk.clone(),
            files: files.clone(),
            shape: shape.clone(),
            schema: Schema::default(),
            notation: Notation::new(files.text.date_format.as_deref(), files.text.decimal_mark)?,
            common_dialect: None,
            sizes: Vec::new(),
            record_forms: RecordForms::for_files(files.paths.len()),
            finished: Vec::new(),
            current: None,
        };
        let mut has_header = false;
        for index in 0..reader.file_count() {
            let (mut source, mut header) = reader.read_header(index)?;
            if !has_header {
                if files.format.is_json() && (!header.names.is_empty() || index + 1 == reader.file_count()) {
                    let late = reader.late_keys(&header.names, &mut source)?;
                    header.names.extend(late);
                }
                reader.schema =
                    Schema::new(&header, files.format, shape).map_err(|error| error.at(source.label.path.display()))?;
                (has_header, reader.common_dialect) = (!header.names.is_empty(), Some(header.dialect));
            }
            if reader.schema.columns.is_empty() && index + 1 == reader.file_count() {
                let hint = match files.format {
                    Format::Json | Format::JsonLines => "if it may have no records, declare its columns in `types`",
                    Format::Workbook => "if the table is on another sheet, name that in `sheet`",
                    _ => "a table with no rows still needs its header line",
                };
                let path = source.label.path.display();
                return Err(Error::data(format!("{path} is empty: it names no columns")).with_hint(hint));
            }
            reader.sizes.push(source.size);
            reader.record_forms.add(&source.label.path, &header);
            let file = reader.start(source, &header)?;
            if !file.layout.fields.is_sorted()
                || (!header.names.is_empty() && reader.common_dialect != Some(header.dialect))
            {
                reader.common_dialect = None;
            }
            // A stream cannot be opened again.
            reader.current.get_or_insert(file);
        }
        Ok(reader)
    }

    fn file_count(&self) -> usize {
        self.files.paths.len().max(1)
    }

    fn open_source(&self, index: usize) -> Result<Source> {
        Source::open(&self.disk, &self.files, index, &self.shape)
    }

    fn read_header(&self, index: usize) -> Result<(Source, Header)> {
        let mut source = self.open_source(index)?;
        let header = Header::read(&mut source, &self.files, &self.shape)?;
        Ok((source, header))
    }

    /// The keys that the job names and that only records behind the `first` have, in the order in which they appear.
    fn late_keys(&self, first: &[String], opened: &mut Source) -> Result<Vec<String>> {
        let Shape { mentioned, rename, key_search_bytes, record_limit, .. } = &self.shape;
        let mut sought: HashSet<String> = mentioned.iter().map(|name| name.to_lowercase()).collect();
        // A name in `types` is a column in any case.
        sought.retain(|name| self.shape.declared(name).is_none());
        let renamed = rename.iter().filter(|(_, to)| self.shape.declared(to).is_none());
        sought.extend(renamed.map(|(from, _)| from.to_lowercase()));
        first.iter().for_each(|key| _ = sought.remove(&key.to_lowercase()));
        if sought.is_empty() {
            return Ok(Vec::new());
        }
        let mut keys = KeySearch::new(*key_search_bytes, *record_limit, |key| sought.contains(&key.to_lowercase()));
        if self.files.paths.is_empty() {
            keys.peek(opened)?;
        }
        for index in 0..self.files.paths.len() {
            if !keys.is_over() {
                keys.search(&mut self.open_source(index)?)?;
            }
        }
        Ok(keys.found)
    }

    fn start(&self, source: Source, header: &Header) -> Result<OpenFile> {
        let layout = Arc::new(self.schema.layout(&source.label, header, &self.shape)?);
        Ok(OpenFile { source, layout, line: header.next_line, has_rows: false, record_len: 64 })
    }

    fn open_file(&self, index: usize) -> Result<OpenFile> {
        let (source, header) = self.read_header(index)?;
        self.start(source, &header)
    }

    fn finished_files_match(&self, finished: &[(u128, bool)]) -> Result<bool> {
        for (index, (hash, _)) in finished.iter().enumerate() {
            let mut source = self.open_source(index)?;
            source.skip_to(u64::MAX)?;
            if source.hash() != *hash {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The file that `position` is in, read up to there, if that much of it is as it was.
    fn reopen_at(&self, position: &Position) -> Result<Option<OpenFile>> {
        let mut file = self.open_file(position.finished.len())?;
        let mut chunk = Chunk::default();
        while !file.has_rows && file.source.offset() < position.offset && file.cut(&mut chunk, 1, 1, self)? {}
        file.source.skip_to(position.offset)?;
        file.line = position.line;
        Ok(((file.source.offset(), file.source.hash()) == (position.offset, position.hash)).then_some(file))
    }
}

impl OpenFile {
    /// False at the end of the file. The chunk has no records if it holds only a trailer or the heading of a page.
    fn cut(&mut self, chunk: &mut Chunk, records: usize, bytes: usize, table: &TextReader) -> Result<bool> {
        let (limit, dialect) = (table.shape.record_limit, self.layout.dialect);
        let mut cut: Box<Cut> = (chunk.extra.take().and_then(|extra| extra.downcast().ok()))
            .unwrap_or_else(|| Box::new(Cut { structure: Structure::default(), layout: self.layout.clone() }));
        let structure = &mut cut.structure;
        let len = records.saturating_mul(self.record_len + self.record_len / 8 + 1).min(bytes).min(limit).max(1);
        let is_last = self.source.peek_ready(&mut chunk.bytes, 0, len)?;
        // In the middle of a plain file, nothing below needs the records, so the thread that decodes them lists them.
        let is_counted = !is_last
            && self.has_rows
            && !self.source.is_awaited()
            && !self.layout.form.has_rule
            && structure
                .count(&chunk.bytes, dialect, records)
                .is_some_and(|last| !may_be_in_trailer(&chunk.bytes[last], dialect));
        if !is_counted {
            self.list_records(&mut chunk.bytes, structure, is_last, (records, bytes, len), &table.shape)?;
        }
        self.source.consume(&mut chunk.bytes, structure.len);
        (chunk.records, chunk.first_line) = (structure.record_count(), self.line);
        self.line += u64::from(structure.lines);
        self.record_len = structure.len / chunk.records.max(1);
        let is_row =
            |record| table.files.text.keep_blank_rows || !is_blank(record, &chunk.bytes, &structure.ends, &self.layout);
        self.has_rows = self.has_rows || structure.records.iter().any(is_row);
        cut.layout = self.layout.clone();
        chunk.extra = Some(cut);
        Ok(!chunk.bytes.is_empty())
    }

    /// Lists at least one record of the text, which it makes longer if it must, and leaves out those that are no rows.
    fn list_records(
        &mut self,
        text: &mut Vec<u8>,
        structure: &mut Structure,
        mut is_last: bool,
        (mut records, bytes, mut len): (usize, usize, usize),
        shape: &Shape,
    ) -> Result<()> {
        let (limit, dialect) = (shape.record_limit, self.layout.dialect);
        loop {
            let content = if is_last { without_end_mark(text) } else { &text[..] };
            let stop = structure.scan(content, dialect, is_last, records);
            if structure.len == content.len() && !matches!(content.last(), Some(b'\n' | b'\r')) {
                // The end mark goes with a last line that has no end, so that the whole file is hashed.
                structure.len = text.len();
                break;
            }
            if !structure.records.is_empty() {
                break;
            }
            if is_last || text.len() >= limit || stop == Stop::TooManyFields {
                self.source.consume(text, 0);
                return Err(no_record(stop, is_last, limit).at(self.source.label.at(self.line)));
            }
            let filled = text.len();
            if filled >= bytes {
                records = 1;
            }
            len = len.max(limit.min(filled * 2));
            is_last = self.source.peek_ready(text, filled, len)?;
        }
        if self.source.is_awaited() && !is_last {
            // Only more input can tell whether these lines are a trailer, and the rows above them must not wait for it.
            let is_row = |record: &&Record| !may_be_in_trailer(&text[record.whole(&structure.ends)], dialect);
            if let Some(last_row) = structure.records.iter().rfind(is_row) {
                structure.truncate_at(last_row.start as usize + 1);
            }
        }
        self.leave_out_trailer(text, structure, shape)?;
        if self.layout.form.has_rule {
            self.leave_out_page_headings(text, structure)?;
        }
        Ok(())
    }

    /// Peeks further, until `text` has `len` bytes. False if the file ends before that.
    fn look_ahead(&mut self, text: &mut Vec<u8>, len: usize) -> Result<bool> {
        if text.len() < len {
            self.source.peek_more(text, text.len(), len)?;
        }
        Ok(text.len() >= len)
    }

    /// Ends the chunk before the file's trailer. A chunk that starts with the trailer takes all of it, as no records.
    fn leave_out_trailer(&mut self, text: &mut Vec<u8>, structure: &mut Structure, shape: &Shape) -> Result<()> {
        let Some(last) = structure.records.last() else { return Ok(()) };
        if !may_be_in_trailer(&text[last.whole(&structure.ends)], self.layout.dialect)
            || self.look_ahead(text, structure.len + MAX_TRAILER + 1)?
        {
            return Ok(());
        }
        let Layout { dialect, form, width, first_line, label, .. } = &*self.layout;
        let Some(trailer) = Trailer::find(text, *dialect, form, *width) else { return Ok(()) };
        let first = structure.records.iter().find(|record| record.start as usize >= trailer.earliest_start());
        let Some(line) = first.map(|record| self.line + u64::from(record.line)) else { return Ok(()) };
        let rows = line.saturating_sub(*first_line);
        let Some(start) = trailer.start(rows) else { return Ok(()) };
        if let Some(count) = trailer.count.filter(|_| trailer.misses_rows(rows)) {
            let path = label.path.display().to_string();
            shape.warnings.once(&path, || format!("{path} ends with a count of {count} rows, but has at most {rows}"));
        }
        structure.truncate_at(start);
        if structure.records.is_empty() {
            structure.len = text.len();
        }
        Ok(())
    }

    /// Drops each repetition of the header that has the rule below it.
    fn leave_out_page_headings(&mut self, text: &mut Vec<u8>, structure: &mut Structure) -> Result<()> {
        self.look_ahead(text, structure.len + self.layout.form.page_heading.len())?;
        let heading = &self.layout.form.page_heading;
        let Structure { records, len, lines, .. } = structure;
        let mut heading_end = 0;
        records.retain(|record| {
            let start = record.start as usize;
            if start >= heading_end && text[start..].starts_with(heading) {
                heading_end = start + heading.len();
                (*len, *lines) = (heading_end.max(*len), (record.line + 2).max(*lines));
            }
            start >= heading_end
        });
        Ok(())
    }
}

impl Reader for TextReader {
    fn columns(&self) -> &[Column] {
        &self.schema.columns
    }

    fn untyped(&self) -> Vec<bool> {
        self.schema.untyped.clone()
    }

    fn unit(&self) -> &'static str {
        unit_of(self.files.format)
    }

    fn record_forms(&self) -> Option<&RecordForms> {
        Some(&self.record_forms)
    }

    fn decoder(&mut self, wanted: &[bool]) -> Box<dyn Decoder> {
        let (schema, notation, warnings) = (self.schema.clone(), self.notation.clone(), self.shape.warnings.clone());
        match self.files.format {
            Format::JsonLines | Format::Json => Box::new(JsonDecoder::new(schema, wanted, notation, warnings)),
            Format::Workbook => {
                Box::new(CellDecoder::new(schema.columns, wanted, notation, &self.files.text, &self.shape))
            }
            _ => Box::new(DelimitedDecoder::new(schema.columns, wanted, notation, &self.files.text, warnings)),
        }
    }

    fn copies_to(&self, encoder: &TextEncoder) -> bool {
        self.files.text.null.is_none()
            && self.common_dialect.is_some_and(|dialect| encoder.spells_as(dialect, &self.notation))
    }

    fn next(&mut self, chunk: &mut Chunk, records: usize, bytes: usize) -> Result<bool> {
        // A short record still gets a cell in every column, so the bytes alone do not bound a batch.
        let records = records.min(bytes / self.schema.columns.len()).max(1);
        while self.finished.len() < self.file_count() {
            chunk.file = self.finished.len();
            let mut file = self.current.take().map_or_else(|| self.open_file(chunk.file), Ok)?;
            let found = file.cut(chunk, records, bytes, self);
            // Text added to a last line with no end would change its record, so no position lies behind such a line.
            if matches!(found, Ok(false)) || (found.is_ok() && !matches!(chunk.bytes.last(), Some(b'\n' | b'\r'))) {
                self.finished.push((file.source.hash(), file.has_rows));
            } else {
                self.current = Some(file);
            }
            if found? && chunk.records > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn position(&self) -> Position {
        let (offset, hash, line) =
            self.current.as_ref().map_or((0, 0, 0), |file| (file.source.offset(), file.source.hash(), file.line));
        Position { finished: self.finished.clone(), offset, hash, line }
    }

    /// Where the answer is false, the reader is still at the start.
    fn resume(&mut self, position: &Position) -> Result<bool> {
        let files_begun = position.finished.len() + usize::from(position.offset > 0);
        if self.files.paths.is_empty() || files_begun > self.file_count() {
            return Ok(false);
        }
        // The memory of the first file, which is open, may be needed to open another.
        self.current = None;
        if !self.finished_files_match(&position.finished)? {
            return Ok(false);
        }
        self.current = match position.offset {
            0 => None,
            _ => match self.reopen_at(position)? {
                None => return Ok(false),
                file => file,
            },
        };
        self.finished.clone_from(&position.finished);
        Ok(true)
    }

    fn progress(&self) -> Option<(u64, u64)> {
        let done: u64 = self.sizes[..self.finished.len()].iter().sum();
        let current = self.current.as_ref().map_or(0, |file| file.source.stored_bytes_read());
        // A workbook is read whole before its first row, so its bytes tell nothing.
        (!self.files.paths.is_empty() && self.files.format != Format::Workbook)
            .then(|| (done + current, self.sizes.iter().sum()))
    }
}
