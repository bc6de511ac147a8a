//! An output matched to the table that it goes to, and its rows as the steps to take there.

use super::connection::{Connection, list};
use super::field::{Field, Typing};
use super::output::{Destination, Mode};
use super::source::Select;
use crate::error::{Error, Result, excerpt, suggest};
use crate::table::{Batch, Chunk, Decoder, Reader};
use crate::value::{Arena, Column, Datum, Type, same_name};

/// How the database fills a column that is `GENERATED ALWAYS`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Generated {
    /// It computes the column from others, and takes no value for it.
    Computed,
    /// It numbers the rows. An insert may give a number of its own, but an update may not.
    Identity,
}

pub(super) struct Target {
    /// The quoted name.
    pub table: String,
    pub mode: Mode,
    pub columns: Vec<TargetColumn>,
    /// Whether each step is meant for one row, so that it must fail if its key has several.
    pub needs_unique_key: bool,
}

pub(super) struct TargetColumn {
    pub quoted: String,
    pub is_key: bool,
    pub field: Field,
    pub generated: Option<Generated>,
    /// The type of the output's column.
    pub given: Type,
    /// The place of the value in the output's rows.
    from: usize,
}

impl TargetColumn {
    pub fn is_inserted(&self) -> bool {
        self.generated != Some(Generated::Computed)
    }

    pub fn is_updated(&self) -> bool {
        !self.is_key && self.generated.is_none()
    }

    /// The type in which a lookup would compare this column with the output's values.
    pub fn compared_as(&self) -> Type {
        if self.given == Type::String && self.field.typing == Typing::Typed { self.field.stored } else { self.given }
    }
}

impl Target {
    pub fn new(destination: &Destination, connection: &mut dyn Connection) -> Result<Self> {
        let table = connection.quote_table(&destination.table);
        let fields = connection.describe(&Select::new(format!("SELECT * FROM {table}")))?;
        let generated_columns = connection.generated_columns(&destination.table)?;
        let key = destination.key_columns()?;
        let mut columns = Vec::new();
        for (at, Column { name, ty }) in destination.data_columns().iter().enumerate() {
            let is_key = key.contains(&at);
            let exact = fields.iter().find(|field| field.name == *name);
            let field = exact.or_else(|| fields.iter().find(|field| same_name(&field.name, name)));
            let generated = field.and_then(|field| generated_columns.get(&field.name)).copied();
            if !is_key && (destination.mode == Mode::Delete || generated == Some(Generated::Computed)) {
                continue;
            }
            let field = field.ok_or_else(|| {
                Error::job(format!("there is no column `{name}`"))
                    .with_hint(suggest(name, fields.iter().map(|field| field.name.as_str())))
            })?;
            let (quoted, from) = (connection.quote(&field.name), at + destination.first_data_column());
            columns.push(TargetColumn { quoted, is_key, field: field.clone(), generated, given: *ty, from });
        }
        if destination.mode.inserts() && !columns.iter().any(TargetColumn::is_inserted) {
            return Err(Error::job("the database computes every column of this output"));
        }
        Ok(Self { table, mode: destination.mode, columns, needs_unique_key: destination.mode == Mode::Changes })
    }

    /// What `text` makes of each of the `chosen` columns, given its index.
    pub fn terms(
        &self,
        chosen: impl Fn(&TargetColumn) -> bool,
        text: impl Fn(usize, &TargetColumn) -> String,
    ) -> Vec<String> {
        let columns = self.columns.iter().enumerate().filter(|(_, column)| chosen(column));
        columns.map(|(at, column)| text(at, column)).collect()
    }

    pub fn inserted_columns(&self) -> String {
        list(self.terms(TargetColumn::is_inserted, |_, column| column.quoted.clone()))
    }

    pub fn describe_key(&self, step: &Step<'_>) -> String {
        list(self.terms(
            |column| column.is_key,
            |at, column| match step.values[at] {
                Datum::Null => format!("{} = NULL", column.field.name),
                value => format!("{} = {}", column.field.name, excerpt(value.to_string().as_bytes())),
            },
        ))
    }

    /// The error for an update or a delete of a `changes` output that finds no row.
    pub fn drift(&self, step: &Step<'_>) -> Error {
        let action = if step.mode == Mode::Delete { "delete" } else { "update" };
        Error::data(format!("there is no row to {action} for the key {}", self.describe_key(step))).with_hint(
            "the cache has a row that the table lacks. Insert it into the table, or, if the table is the lookup's \
             source, rebuild the cache with --restart --recache NAME. `lkp diff` lists all such rows",
        )
    }

    /// The error for an update or a delete that is meant for one row and finds several.
    pub fn ambiguity(&self, step: &Step<'_>) -> Error {
        let action = if step.mode == Mode::Delete { "delete" } else { "update" };
        Error::data(format!("there is more than one row to {action} for the key {}", self.describe_key(step)))
            .with_hint("the `key` of a `changes` output must identify one row of the table")
    }
}

/// What to do with one row of an output.
pub(super) struct Step<'a> {
    /// The row's number, counted from 1.
    pub number: u64,
    /// This is never [`Mode::Changes`].
    pub mode: Mode,
    /// A value to bind for each of the target's columns.
    pub values: &'a [Datum<'a>],
    /// The same values once more for each other way in which the table may spell the key.
    pub respelled: Vec<&'a [Datum<'a>]>,
}

impl<'a> Step<'a> {
    /// Its values once for each spelling of its key, with its own last.
    pub fn spellings(&self) -> impl Iterator<Item = &'a [Datum<'a>]> {
        self.respelled.iter().copied().chain([self.values])
    }
}

/// Reads an output's rows as steps.
pub(super) struct Steps<'r> {
    target: &'r Target,
    rows: &'r mut dyn Reader,
    decoder: Box<dyn Decoder>,
    chunk: Chunk,
    batch: Batch,
    count: u64,
}

impl<'r> Steps<'r> {
    pub fn new(target: &'r Target, rows: &'r mut dyn Reader) -> Self {
        let decoder = rows.decoder(&vec![true; rows.columns().len()]);
        Self { target, rows, decoder, chunk: Chunk::default(), batch: Batch::default(), count: 0 }
    }

    /// The next steps, which take about `bytes` of memory. There are none at the end of the output.
    pub fn take<'a>(&mut self, bytes: usize, arena: &'a Arena) -> Result<Vec<Step<'a>>> {
        let overhead = size_of::<Step<'_>>() + self.target.columns.len() * size_of::<Datum<'_>>();
        let (mut steps, mut taken) = (Vec::new(), 0);
        while taken < bytes && self.rows.next(&mut self.chunk, 4096, 1 << 20)? {
            taken += self.chunk.bytes.len();
            self.decoder.decode(&mut self.chunk, &mut self.batch)?;
            if let Some((_, error)) = self.batch.faults().first() {
                return Err(error.clone());
            }
            taken += self.batch.len() * overhead;
            for row in 0..self.batch.len() {
                self.count += 1;
                steps.push(self.step(row, arena).map_err(|error| error.at(format_args!("row {}", self.count)))?);
            }
        }
        Ok(steps)
    }

    fn step<'a>(&self, row: usize, arena: &'a Arena) -> Result<Step<'a>> {
        let values = arena.alloc_slice_fill_default(self.target.columns.len());
        for (value, column) in values.iter_mut().zip(&self.target.columns) {
            *value = column.field.bindable(self.batch.get(row, column.from).copy_to(arena), arena)?;
        }
        let mode = if self.target.mode == Mode::Changes { change(self.batch.get(row, 0))? } else { self.target.mode };
        Ok(Step { number: self.count, mode, values, respelled: Vec::new() })
    }
}

fn change(value: Datum<'_>) -> Result<Mode> {
    match value {
        Datum::String(b"insert") => Ok(Mode::Insert),
        Datum::String(b"update") => Ok(Mode::Update),
        Datum::String(b"delete") => Ok(Mode::Delete),
        _ => Err(Error::data(format!("`{}` is not a change", excerpt(value.to_string().as_bytes())))),
    }
}
