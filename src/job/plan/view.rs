//! The `where` and `columns` of an output of a whole cache or of its changes.

use super::outputs::{Origin, listed_columns};
use super::stars::Stars;
use crate::batch::{Frame, Vector, Workspace};
use crate::cache::Codec;
use crate::config::{Report, Text};
use crate::error::Result;
use crate::expr::Evaluator;
use crate::job::file::{Content, JobFile, Output, Target};
use crate::lookup::{Field, Names, RowFilter, Schema};
use crate::value::{Column, Datum, Timestamp, Type, find_column, same_name};

pub(super) const CHANGE: &str = "change";

/// What an output makes of a cache's rows. Its expressions see the `visible` columns, and then `change`.
pub(in crate::job) struct View {
    pub columns: Vec<Column>,
    visible: Vec<usize>,
    filter: Option<RowFilter>,
    values: Vec<Origin>,
    /// The columns that `values` read, in the order of their frames.
    read: Vec<usize>,
    /// The cache's sequence, if a table knows its rows by that. A row with another number is then another row.
    pub(super) identity: Option<usize>,
}

/// Takes a row of the output.
type Each<'f> = &'f mut dyn FnMut(&[Datum<'_>]) -> Result<()>;

impl View {
    /// `visible` are the places of the cache's columns that the job can see.
    pub(super) fn new(
        output: &Output,
        name: &Text,
        codec: &Codec,
        visible: &[usize],
        file: &JobFile,
        report: &Report,
    ) -> Option<Self> {
        let mut view = Self::whole(codec, visible);
        let (mut seen, is_of_changes) = (view.columns.clone(), matches!(output.content, Content::Changes(_)));
        if is_of_changes {
            if find_column(&seen, CHANGE).is_some() {
                report.error(
                    &name.span,
                    "the cache has a column `change` already",
                    "give it another name with `rename`",
                );
                return None;
            }
            seen.push(Column::new(CHANGE, Type::String));
        }
        let names = || {
            Names::new(report, Schema::typed(seen.clone()), file.parameters.clone())
                .in_dialect(file.dialect)
                .with_input_named(&name.value)
        };
        view.filter = output.condition.as_ref().and_then(|text| RowFilter::new(text, &mut names()));
        let change = Field::Input(visible.len());
        let is_in_database = matches!(output.target, Target::Database { .. });
        if let Some(texts) = &output.columns {
            let mut names = names();
            let mut stars = Stars::of_table(&name.value, &view.columns);
            if is_of_changes {
                stars.prepend(Column::new(CHANGE, Type::String), change);
            }
            let mut listed = listed_columns(texts, &stars, &mut names)?;
            // A database applies the change, and has no column for it.
            listed.retain(|(column, origin)| {
                !(is_in_database
                    && matches!(origin, Origin::Field(it) if *it == change)
                    && same_name(&column.name, CHANGE))
            });
            (view.columns, view.values) = listed.into_iter().unzip();
            view.read = Field::input_columns(&names.fields);
        }
        if is_of_changes && (is_in_database || output.columns.is_none()) {
            view.columns.insert(0, Column::new(CHANGE, Type::String));
            view.values.insert(0, Origin::Field(change));
        }
        Some(view)
    }

    /// Every row, with every visible column.
    pub(super) fn whole(codec: &Codec, visible: &[usize]) -> Self {
        Self {
            columns: visible.iter().map(|&column| codec.layout().columns[column].clone()).collect(),
            values: (0..visible.len()).map(|nth| Origin::Field(Field::Input(nth))).collect(),
            visible: visible.to_vec(),
            filter: None,
            read: Vec::new(),
            identity: None,
        }
    }

    /// The column of the cache that one of its columns is, if it is no more than that.
    pub fn cached_column(&self, column: usize) -> Option<usize> {
        if let Origin::Field(Field::Input(nth)) = self.values[column] { self.visible.get(nth).copied() } else { None }
    }

    /// Whether its `where` reads this column of the cache.
    pub fn filters_on(&self, column: usize) -> bool {
        self.filter.iter().flat_map(|filter| &filter.columns).any(|&nth| self.visible.get(nth) == Some(&column))
    }

    pub fn viewer<'v>(&'v self, codec: &'v Codec, started: Timestamp) -> Viewer<'v> {
        Viewer { view: self, codec, started, for_filter: Workspace::unlimited(), workspace: Workspace::unlimited() }
    }
}

/// Passes rows through a [`View`].
pub(in crate::job) struct Viewer<'v> {
    view: &'v View,
    codec: &'v Codec,
    started: Timestamp,
    for_filter: Workspace,
    workspace: Workspace,
}

impl Viewer<'_> {
    /// Gives `each` the output's rows for a change from `old` to `new`. A row of a whole cache is an insert.
    pub fn pass(&mut self, old: Option<&[Datum<'_>]>, new: Option<&[Datum<'_>]>, each: Each<'_>) -> Result<()> {
        // A key that is deleted and inserted again in one run gets a new number.
        if let Some(((was, is), column)) = old.zip(new).zip(self.view.identity)
            && was[column] != is[column]
        {
            return self.pass(old, None, each).and_then(|()| self.pass(None, new, each));
        }
        let change = change_of(old, new);
        let (old, new) = (self.filtered(old, change)?, self.filtered(new, change)?);
        // So an update that enters the filter is an insert, and one that leaves it deletes the row as it was.
        let (Some(row), change) = (new.or(old), change_of(old, new)) else { return Ok(()) };
        self.workspace.reset(usize::MAX);
        let (View { visible, values, columns, read, .. }, arena) = (self.view, &self.workspace.arena);
        let seen = |nth: usize| visible.get(nth).map_or(change, |&column| row[column]);
        let frame = Frame::new(read.iter().map(|&nth| Vector::repeat(seen(nth), 1, arena)).collect(), &[0]);
        let out = arena.alloc_slice_fill_copy(values.len(), Datum::Null);
        for ((out, origin), Column { name, .. }) in out.iter_mut().zip(values).zip(columns) {
            *out = match origin {
                Origin::Field(Field::Input(nth)) => seen(*nth),
                Origin::Field(field) => unreachable!("a cache has no {field:?}"),
                Origin::Computed(value) => {
                    let computed = Evaluator::new(&frame, self.started, &self.workspace).evaluate(value, &frame.all());
                    let place = || format!("{}: output column `{name}`", self.describe(row));
                    computed.map_err(|fault| fault.into_first().1.at(place()))?.get(0, arena)
                }
            };
        }
        each(out)
    }

    fn filtered<'r, 'd>(&mut self, row: Option<&'r [Datum<'d>]>, change: Datum<'_>) -> Result<Option<&'r [Datum<'d>]>> {
        let Some((filter, row)) = self.view.filter.as_ref().zip(row) else { return Ok(row) };
        let seen = Vec::from_iter(self.view.visible.iter().map(|&column| row[column]).chain([change]));
        let passes = filter.passes(&seen, self.started, &mut self.for_filter);
        Ok(passes.map_err(|error| error.at(format_args!("{}: `where`", self.describe(row))))?.then_some(row))
    }

    fn describe(&self, row: &[Datum<'_>]) -> String {
        format!("cache `{}`, {}", self.codec.name(), self.codec.describe_key(row))
    }
}

fn change_of(old: Option<&[Datum<'_>]>, new: Option<&[Datum<'_>]>) -> Datum<'static> {
    Datum::String(match (old, new) {
        (None, _) => b"insert",
        (_, None) => b"delete",
        _ => b"update",
    })
}
