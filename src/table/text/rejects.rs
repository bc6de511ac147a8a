//! Reads the `record` column of a rejects file as rows of the table that they came from.
//!
//! The file itself is read as any CSV file is. Its records are then put together as a chunk of the original table,
//! which that table's own decoder takes.

use std::path::Path;
use std::sync::Arc;

use super::Dialect;
use super::cells::CellDecoder;
use super::delimited::DelimitedDecoder;
use super::faults::{Label, bad_value, place};
use super::header::Header;
use super::json::JsonDecoder;
use super::raw::{RawRow, State};
use super::reader::{Cut, TextReader};
use super::record_form::{RecordForm, RecordForms, UNREADABLE, ValueColumn};
use super::scan::Structure;
use super::schema::{Layout, Schema};
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::table::{Batch, Chunk, Decoder, Files, Format, Position, Reader, Shape, TextOptions};
use crate::value::text::{self, Notation};
use crate::value::{Arena, Column, Datum, find_column};

/// `options` are those of the table that the rows came from.
pub(crate) fn open_rejects(
    disk: &Disk,
    path: &Path,
    forms: &RecordForms,
    options: &TextOptions,
    shape: &Shape,
) -> Result<Box<dyn Reader>> {
    let names = ["line", "error", "record"];
    let own_shape = Shape {
        types: Vec::new(),
        rename: Vec::new(),
        mentioned: names.map(String::from).into(),
        // Each quote of a record is doubled here.
        record_limit: shape.record_limit * 2 + 4096,
        ..shape.clone()
    };
    let files = Files { paths: vec![path.to_owned()], format: Format::Csv, text: TextOptions::default() };
    let mut file = TextReader::open(disk, &files, &own_shape)?;
    let [Some(line), Some(error), Some(record)] = names.map(|name| find_column(file.columns(), name)) else {
        return Err(Error::job(format!("{} is not a rejects file", path.display()))
            .with_hint("its header must have the columns `line`, `error` and `record`"));
    };
    let path: Arc<Path> = path.into();
    let (schema, layouts) = layouts_of(forms, &path, shape)?;
    Ok(Box::new(RejectsReader {
        file_decoder: file.decoder(&vec![true; file.columns().len()]),
        file,
        file_chunk: Chunk::default(),
        file_rows: Batch::default(),
        places: [line, error, record],
        notation: Notation::new(options.date_format.as_deref(), options.decimal_mark)?,
        options: options.clone(),
        shape: shape.clone(),
        forms: forms.clone(),
        path,
        schema,
        layouts,
    }))
}

/// The columns of the original table, and where each form has them.
fn layouts_of(forms: &RecordForms, path: &Arc<Path>, shape: &Shape) -> Result<(Schema, Vec<Arc<Layout>>)> {
    let header_of = |form: &RecordForm| match form {
        RecordForm::Text(text) => text.header(),
        RecordForm::Values(_) => {
            let dialect = Dialect::new(Format::Csv, &TextOptions::default());
            Header { dialect, names: Vec::new(), next_line: 1, form: Default::default() }
        }
    };
    let schema = match forms.forms.first() {
        Some(RecordForm::Values(columns)) => {
            let mut schema = Schema::default();
            for ValueColumn { column, is_untyped, .. } in columns {
                let declared = shape.declared(&column.name);
                schema.columns.push(Column::new(&column.name, declared.unwrap_or(column.ty)));
                schema.untyped.push(*is_untyped && declared.is_none());
            }
            schema
        }
        Some(text) => {
            let header = header_of(text);
            Schema::new(&header, if header.dialect == Dialect::LINES { Format::JsonLines } else { Format::Csv }, shape)?
        }
        None => return Err(Error::job(format!("the rows of {} came from a table with no header", path.display()))),
    };
    let label = Label { path: path.clone(), unit: "line" };
    let layouts = forms.forms.iter().map(|form| schema.layout(&label, &header_of(form), shape).map(Arc::new));
    let layouts = layouts.collect::<Result<_>>()?;
    Ok((schema, layouts))
}

struct RejectsReader {
    path: Arc<Path>,
    file: TextReader,
    file_decoder: Box<dyn Decoder>,
    file_chunk: Chunk,
    file_rows: Batch,
    /// Those of `line`, `error` and `record` among the file's columns.
    places: [usize; 3],
    forms: RecordForms,
    schema: Schema,
    /// One for each form.
    layouts: Vec<Arc<Layout>>,
    notation: Notation,
    options: TextOptions,
    shape: Shape,
}

/// What the reader hands to the decoder in [`Chunk::extra`].
struct Gathered {
    cut: Cut,
    origins: Vec<Origin>,
}

/// Where a record first came from.
struct Origin {
    /// How many lines of the chunk come before the record.
    offset: u64,
    line: u64,
    file: String,
}

impl RejectsReader {
    fn value_columns(&self) -> Option<&[ValueColumn]> {
        if let [RecordForm::Values(columns)] = &self.forms.forms[..] { Some(columns) } else { None }
    }

    /// Makes a chunk of the records in `file_rows`, which all have one form.
    fn gather(&self, chunk: &mut Chunk) -> Result<()> {
        let rows = &self.file_rows;
        let at = |row: usize| place(&self.path, rows.line(row));
        if let Some((row, fault)) = rows.faults().first() {
            return Err(fault.clone().at(at(*row as usize)));
        }
        let (mut structure, mut origins, mut offset, mut layout) =
            (Structure::default(), Vec::new(), 0, &self.layouts[0]);
        chunk.bytes.clear();
        for row in 0..rows.len() {
            let [line, error, record] = self.places.map(|column| rows.get(row, column).to_string());
            let (file, form) = self.forms.origin_of(&error);
            layout = &self.layouts[form];
            let start = chunk.bytes.len();
            // A mark that the user has left in place must not be loaded as text, so it becomes a bad byte again.
            let has_marks = self.value_columns().is_none() && error.contains("UTF-8");
            for (nth, part) in
                without_line_ends(&record, layout.dialect).split(|it| has_marks && it == UNREADABLE).enumerate()
            {
                chunk.bytes.extend((nth > 0).then_some(0xFF));
                chunk.bytes.extend_from_slice(part.as_bytes());
            }
            chunk.bytes.push(b'\n');
            structure.scan(&chunk.bytes[start..], layout.dialect, true, 1);
            // An escape at the end of a record would join it to the next.
            let first_end = structure.records.first().map(|record| start + record.whole(&structure.ends).end);
            if first_end != Some(chunk.bytes.len() - 1) {
                return Err(Error::data("the `record` is not one row")
                    .with_hint("close its quotes, and give each row a line of its own in the rejects file")
                    .at(at(row)));
            }
            origins.push(Origin { offset, line: line.trim().parse().unwrap_or(0), file: file.to_owned() });
            offset += u64::from(structure.lines);
        }
        structure.scan(&chunk.bytes, layout.dialect, true, usize::MAX);
        (chunk.records, chunk.file, chunk.first_line) = (structure.records.len(), 0, 0);
        chunk.extra = Some(Box::new(Gathered { cut: Cut { structure, layout: Arc::clone(layout) }, origins }));
        Ok(())
    }
}

/// An editor may leave line ends behind a record. One that is escaped belongs to the last value, and stays.
fn without_line_ends(record: &str, dialect: Dialect) -> &str {
    let (bare, rest) = record.split_at(record.trim_end_matches(['\r', '\n']).len());
    let escapes = bare.bytes().rev().take_while(|&byte| Some(byte) == dialect.escape()).count();
    let line_end = if rest.starts_with("\r\n") { 2 } else { rest.len().min(1) };
    &record[..bare.len() + if escapes % 2 == 1 { line_end } else { 0 }]
}

impl Reader for RejectsReader {
    fn columns(&self) -> &[Column] {
        &self.schema.columns
    }

    fn untyped(&self) -> Vec<bool> {
        self.schema.untyped.clone()
    }

    fn unit(&self) -> &'static str {
        "the row from line"
    }

    fn require(&self, wanted: &[bool]) -> Result<()> {
        let columns = self.value_columns().unwrap_or_default().iter().zip(wanted);
        match columns.into_iter().find(|(column, wanted)| **wanted && !column.is_in_record) {
            None => Ok(()),
            Some((ValueColumn { column, .. }, _)) => Err(Error::job(format!(
                "{} lacks the column `{}`, which the job did not read when it rejected the rows",
                self.path.display(),
                column.name
            ))
            .with_hint("retry them with the job as it was")),
        }
    }

    fn record_forms(&self) -> Option<&RecordForms> {
        Some(&self.forms)
    }

    fn decoder(&mut self, wanted: &[bool]) -> Box<dyn Decoder> {
        let (schema, notation, warnings) = (self.schema.clone(), self.notation.clone(), self.shape.warnings.clone());
        Box::new(RejectsDecoder(match self.value_columns() {
            Some(written) => {
                let in_record = (0..written.len()).filter(|&column| written[column].is_in_record).collect();
                Box::new(ValuesDecoder { columns: schema.columns, in_record })
            }
            None if self.layouts[0].dialect == Dialect::LINES => {
                Box::new(JsonDecoder::new(schema, wanted, notation, warnings))
            }
            None if self.layouts[0].dialect == Dialect::CELLS => {
                Box::new(CellDecoder::new(schema.columns, wanted, notation, &self.options, &self.shape))
            }
            None => Box::new(DelimitedDecoder::new(schema.columns, wanted, notation, &self.options, warnings)),
        }))
    }

    fn next(&mut self, chunk: &mut Chunk, records: usize, bytes: usize) -> Result<bool> {
        // A chunk has one layout, and only a record's own `error` says which that is.
        let records = if self.layouts.len() > 1 { 1 } else { records.min(bytes / self.schema.columns.len()).max(1) };
        while self.file.next(&mut self.file_chunk, records, bytes)? {
            self.file_decoder.decode(&mut self.file_chunk, &mut self.file_rows)?;
            if self.file_rows.len() > 0 {
                return self.gather(chunk).map(|()| true);
            }
        }
        Ok(false)
    }

    fn position(&self) -> Position {
        self.file.position()
    }

    fn resume(&mut self, position: &Position) -> Result<bool> {
        self.file.resume(position)
    }

    fn progress(&self) -> Option<(u64, u64)> {
        self.file.progress()
    }
}

/// Decodes as the original table did, and gives each row its original line and file.
struct RejectsDecoder(Box<dyn Decoder>);

impl Decoder for RejectsDecoder {
    fn decode(&self, chunk: &mut Chunk, batch: &mut Batch) -> Result<()> {
        let gathered = chunk.extra.take().and_then(|extra| extra.downcast().ok());
        let Gathered { cut, origins } = *gathered.ok_or_else(|| Error::job("the chunk is not of a rejects file"))?;
        chunk.extra = Some(Box::new(cut));
        self.0.decode(chunk, batch)?;
        for line in &mut batch.lines {
            let origin = &origins[origins.partition_point(|origin| origin.offset < *line)];
            *line = origin.line;
            batch.original_files.push(origin.file.clone());
        }
        Ok(())
    }
}

/// Decodes records of the form [`RecordForm::Values`].
struct ValuesDecoder {
    columns: Vec<Column>,
    /// The column of each field.
    in_record: Vec<usize>,
}

impl Decoder for ValuesDecoder {
    fn decode(&self, chunk: &mut Chunk, batch: &mut Batch) -> Result<()> {
        let cut = batch.adopt(chunk, self.columns.len())?;
        // Values are added to the batch's bytes while these are being read.
        let (text, mut arena) = (batch.bytes.clone(), Arena::new());
        for &record in &cut.structure.records {
            arena.reset();
            let (found, expected) = (record.fields as usize, self.in_record.len().max(1));
            let mut fault = (found != expected)
                .then(|| Error::data(format!("the record has {found} fields, but the job read {expected} columns")));
            for (field, &column) in self.in_record.iter().enumerate() {
                let field = if fault.is_none() { &text[record.field(field, &batch.raw.ends)] } else { &[] };
                let value = read_value(field, &self.columns[column], cut.layout.dialect, &arena);
                batch.push(column, value.map_err(|error| fault = Some(error)).unwrap_or_default());
            }
            batch.faults.extend(fault.map(|fault| (batch.lines.len() as u32, fault)));
            batch.lines.push(record.line.into());
            batch.raw.rows.push(RawRow { record, state: State::Shapeless });
        }
        Ok(())
    }
}

fn read_value<'a>(field: &[u8], Column { name, ty }: &Column, dialect: Dialect, arena: &'a Arena) -> Result<Datum<'a>> {
    let text = match String::from_utf8_lossy(field) {
        text if text.is_empty() => return Ok(Datum::Null),
        text if text.chars().eq([UNREADABLE]) => {
            return Err(Error::data(format!(
                "column `{name}`: `{UNREADABLE}` stands for NULL or a value that lkp could not read"
            ))
            .with_hint("put the value in its place, or nothing for NULL"));
        }
        _ if dialect.is_quoted(field) => String::from_utf8_lossy(Dialect::inside_quotes(field)).replace("\"\"", "\""),
        text => text.into_owned(),
    };
    text::parse(arena.alloc_slice_copy(text.as_bytes()), *ty, arena).map_err(|error| bad_value(error, name, field))
}
