//! What the names in an expression stand for, and where in a frame each value that is read will be.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use super::computed::Computed;
use crate::config::{Report, Text};
use crate::error::suggest;
use crate::expr::{self, Ast, Dialect, Expr, Problem, Scope, Signature, Slot};
use crate::value::{Column, Type, Value, find_column, same_name};

pub(crate) const MATCHED: &str = "Matched";
pub(crate) const MATCHED_BY: &str = "MatchedBy";
pub(crate) const NEW_LOOKUP_ROW: &str = "NewLookupRow";

/// A value of a row. Lookups are numbered in the order of the job, columns as their table or cache has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Field {
    Input(usize),
    /// An int that tells an input row from the others of its run, and is the same after a resume.
    RowId,
    Column {
        lookup: usize,
        column: usize,
    },
    Matched(usize),
    MatchedBy(usize),
    NewLookupRow(usize),
    Variable(usize),
}

impl Field {
    /// The input's columns among some fields.
    pub fn input_columns(fields: &[Self]) -> Vec<usize> {
        fields.iter().filter_map(|field| if let Self::Input(column) = *field { Some(column) } else { None }).collect()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub name: String,
    pub value: Value,
    pub ty: Type,
}

/// The columns of a table.
#[derive(Clone, Default)]
pub(crate) struct Schema {
    pub columns: Vec<Column>,
    /// For each column, whether it is text only because it has no declared type.
    pub untyped: Vec<bool>,
}

impl Schema {
    pub fn typed(columns: Vec<Column>) -> Self {
        Self { untyped: vec![false; columns.len()], columns }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }
}

/// A name that a table offers.
#[derive(Clone)]
pub(crate) struct Offer {
    pub column: Column,
    pub field: Field,
    pub untyped: bool,
    /// Whether a term such as `id = id` pairs it with the input's column, which the bare name then means.
    pub paired: bool,
}

/// The names in reach at one point of a job.
pub(crate) struct Names<'r> {
    pub report: &'r Report,
    pub input: Schema,
    tables: Vec<(String, Vec<Offer>)>,
    pub parameters: Vec<Parameter>,
    pub dialect: Dialect,
    /// How many calls draw random values, if the frames here can have a [`Field::RowId`].
    random_calls: Option<i64>,
    pub callable: Vec<(String, Signature)>,
    /// What each column of a frame holds, and the other way round.
    pub fields: Vec<Field>,
    places: HashMap<Field, usize>,
    /// The lookup whose cached row is in reach.
    pub own: Option<usize>,
    /// Whether a table's columns are unknown because of an earlier mistake, so that a missing name is no news.
    pub incomplete: bool,
    pub(super) computed: Computed,
    /// Set by each expression that reads a lookup or a variable, or calls a lookup.
    pub uses_lookups: bool,
    /// Those of the expression that is being checked, until they get their place in the file.
    pub(super) warnings: RefCell<Vec<Problem>>,
}

impl<'r> Names<'r> {
    pub fn new(report: &'r Report, input: Schema, parameters: Vec<Parameter>) -> Self {
        let offer = |(i, column): (usize, &Column)| Offer {
            column: column.clone(),
            field: Field::Input(i),
            untyped: input.untyped[i],
            paired: false,
        };
        let tables = vec![("input".to_owned(), input.columns.iter().enumerate().map(offer).collect())];
        Self {
            report,
            input,
            tables,
            parameters,
            dialect: Dialect::default(),
            random_calls: None,
            callable: vec![],
            fields: vec![],
            places: HashMap::new(),
            own: None,
            incomplete: false,
            computed: Computed::default(),
            uses_lookups: false,
            warnings: RefCell::default(),
        }
    }

    pub fn in_dialect(self, dialect: Dialect) -> Self {
        Self { dialect, ..self }
    }

    /// Allows random values, which need the rows of a job's input.
    pub fn with_row_ids(self) -> Self {
        Self { random_calls: Some(0), ..self }
    }

    /// Checks an expression that may use parameters and the time of the run, and nothing else.
    pub(super) fn check_without_columns(&self, text: &Text, ty: Type) -> Result<Expr, Problem> {
        let mut scope = Self::new(self.report, Schema::default(), self.parameters.clone()).in_dialect(self.dialect);
        expr::parse(&text.value).and_then(|ast| expr::check_as(&ast, ty, &mut scope))
    }

    /// Names for expressions over another table, with the same parameters and unconnected lookups.
    pub fn over(&self, input: Schema) -> Self {
        Self {
            callable: self.callable.clone(),
            dialect: self.dialect,
            ..Self::new(self.report, input, self.parameters.clone())
        }
    }

    /// Lets the input's columns also be written with this name in front.
    pub fn with_input_named(mut self, name: &str) -> Self {
        let offers = self.tables[0].1.iter().map(|offer| Offer { paired: true, ..offer.clone() }).collect();
        self.add_table(name, offers);
        self
    }

    pub fn add_table(&mut self, name: &str, offers: Vec<Offer>) {
        self.tables.push((name.to_owned(), offers));
    }

    pub fn slot(&mut self, field: Field) -> Slot {
        self.uses_lookups |= !matches!(field, Field::Input(_) | Field::RowId);
        if let Field::Column { lookup, column } = field
            && self.own == Some(lookup)
        {
            return Slot::Cached(column);
        }
        Slot::Frame(self.column_for(field))
    }

    /// The column of a frame that holds a field.
    pub(super) fn column_for(&mut self, field: Field) -> usize {
        *self.places.entry(field).or_insert_with(|| {
            self.fields.push(field);
            self.fields.len() - 1
        })
    }

    /// Takes the columns from `first` on out of the frames. Nothing that will be evaluated may read them.
    pub(super) fn forget_fields_from(&mut self, first: usize) {
        self.fields.truncate(first);
        self.places.retain(|_, place| *place < first);
    }

    /// The name of a `let` or a variable as it was declared, if an expression is no more than that.
    pub fn plain_name(&self, ast: &Ast) -> Option<&str> {
        let (None, name) = ast.as_column()? else { return None };
        self.computed.declared(name)
    }

    pub fn resolve(&self, qualifier: Option<&str>, name: &str, span: Range<usize>) -> Result<&Offer, Problem> {
        let problem = |message: String, hint: String| Problem::new(span.clone(), message).with_hint(hint);
        let unknown = |message, hint| problem(if self.incomplete { String::new() } else { message }, hint);
        let tables = self.tables.iter().filter(|(table, _)| qualifier.is_none_or(|wanted| same_name(table, wanted)));
        if let Some(qualifier) = qualifier.filter(|_| tables.clone().next().is_none()) {
            let known = self.tables.iter().map(|(table, _)| table.as_str());
            return Err(unknown(
                format!("no earlier connected lookup is named `{qualifier}`"),
                suggest(qualifier, known),
            ));
        }
        let offers = tables.flat_map(|(table, offers)| offers.iter().map(move |offer| (table, offer)));
        let fits =
            |(_, offer): &(_, &Offer)| same_name(&offer.column.name, name) && (qualifier.is_some() || !offer.paired);
        match &offers.clone().filter(fits).collect::<Vec<_>>()[..] {
            [(_, offer)] => Ok(offer),
            // A source's own column called `Matched` comes first.
            [(_, offer), ..] if qualifier.is_some() => Ok(offer),
            [] => {
                let computed = self.computed.names().filter(|_| qualifier.is_none());
                let hint = suggest(name, offers.map(|(_, offer)| offer.column.name.as_str()).chain(computed));
                Err(match qualifier {
                    Some(table) if table != "input" => {
                        let hint = format!("{hint} (a static cache lacks what its `returns` leaves out)");
                        unknown(format!("the cache of `{table}` has no column `{name}`"), hint)
                    }
                    // It was written in quotes.
                    None if span.len() > name.len() && !hint.ends_with('?') => unknown(
                        format!("unknown column `{name}`"),
                        format!("for text, write '{name}'; otherwise {hint}"),
                    ),
                    _ => unknown(format!("unknown column `{name}`"), hint),
                })
            }
            several => {
                let choices: Vec<String> = several.iter().map(|(table, _)| format!("`{table}.{name}`")).collect();
                Err(problem(format!("`{name}` fits more than one column"), format!("write {}", choices.join(" or "))))
            }
        }
    }

    /// The column that an expression is, if it is no more than that.
    pub fn plain_column(&self, ast: &Ast) -> Option<&Offer> {
        let (qualifier, name) = ast.as_column().filter(|_| self.plain_name(ast).is_none())?;
        self.resolve(qualifier, name, ast.span()).ok()
    }

    /// The result, or else `None` with the problem noted at its place in `text`.
    pub fn noted<T>(&self, text: &Text, result: Result<T, Problem>) -> Option<T> {
        self.warnings.take().into_iter().for_each(|warning| self.report.warn(text.locate(warning)));
        result.map_err(|problem| self.report.add(text.locate(problem))).ok()
    }

    pub fn predicate(&mut self, text: &Text) -> Option<Expr> {
        let checked = expr::parse(&text.value).and_then(|ast| expr::check_predicate(&ast, self));
        self.noted(text, checked)
    }

    pub fn typed(&mut self, text: &Text, ty: Type) -> Option<Expr> {
        let checked = expr::parse(&text.value).and_then(|ast| expr::check_as(&ast, ty, self));
        self.noted(text, checked)
    }

    /// The place of a column of `table`, which a setting names.
    pub fn column_of(&self, columns: &[Column], table: &str, name: &Text) -> Option<usize> {
        let found = find_column(columns, &name.value);
        if found.is_none() {
            let hint = suggest(&name.value, columns.iter().map(|column| column.name.as_str()));
            self.report.error(&name.span, format!("{table} has no column `{}`", name.value), hint);
        }
        found
    }
}

pub(crate) fn suggest_parameter<'a>(name: &str, known: impl ExactSizeIterator<Item = &'a str>) -> String {
    match known.len() {
        0 => format!("declare it: [params] {name} = \"a default\""),
        _ => suggest(name, known),
    }
}

pub(crate) fn find_parameter<'p>(
    parameters: &'p [Parameter],
    name: &str,
    span: Range<usize>,
) -> Result<&'p Parameter, Problem> {
    parameters.iter().find(|parameter| same_name(&parameter.name, name)).ok_or_else(|| {
        let hint = suggest_parameter(name, parameters.iter().map(|parameter| parameter.name.as_str()));
        Problem::new(span, format!("unknown parameter `$${name}`")).with_hint(hint)
    })
}

impl Scope for Names<'_> {
    fn column(&mut self, qualifier: Option<&str>, name: &str, span: Range<usize>) -> Result<(Slot, Type), Problem> {
        let resolved = self.resolve(qualifier, name, span.clone()).map(|offer| (offer.field, offer.column.ty));
        let (field, ty) = resolved.inspect_err(|_| self.computed.missed_a_name = true)?;
        if matches!(field, Field::Matched(lookup) | Field::NewLookupRow(lookup) if self.own == Some(lookup)) {
            self.computed.missed_a_name = true;
            return Err(Problem::new(span, format!("`{name}` is not known until the lookup has handled the row")));
        }
        Ok((self.slot(field), ty))
    }

    fn named(&mut self, name: &str, span: Range<usize>) -> Option<Result<Expr, Problem>> {
        self.computed_value(name, span)
    }

    fn has_name(&self, name: &str) -> bool {
        let mut offers = self.tables.iter().flat_map(|(_, offers)| offers);
        self.computed.declared(name).is_some() || offers.any(|offer| same_name(&offer.column.name, name))
    }

    fn parameter(&mut self, name: &str, span: Range<usize>) -> Result<(Value, Type), Problem> {
        let found =
            find_parameter(&self.parameters, name, span).map_err(|problem| match self.computed.declared(name) {
                Some(name) => {
                    problem.with_hint(format!("write `{name}`; only a variable with persist = true has `$$`"))
                }
                None => problem,
            });
        found.map(|parameter| (parameter.value.clone(), parameter.ty))
    }

    fn dialect(&self) -> Dialect {
        self.dialect
    }

    fn random_source(&mut self) -> Option<(Slot, i64)> {
        let call = self.random_calls?;
        self.random_calls = Some(call + 1);
        Some((self.slot(Field::RowId), call))
    }

    fn is_untyped(&self, ast: &Ast) -> bool {
        self.plain_column(ast).is_some_and(|offer| offer.untyped)
    }

    fn warn(&mut self, warning: Problem) {
        self.warnings.get_mut().push(warning);
    }

    fn lookup(&mut self, name: &str, span: Range<usize>) -> Result<Signature, Problem> {
        self.uses_lookups = true;
        let known = self.callable.iter().find(|(known, _)| same_name(known, name));
        known.map(|(_, signature)| signature.clone()).ok_or_else(|| {
            let message = if self.incomplete {
                String::new()
            } else {
                format!("no unconnected lookup `{name}` can be called here")
            };
            Problem::new(span, message).with_hint(match &self.callable[..] {
                [] => "to make a lookup unconnected, give it `inputs = { … }`".to_owned(),
                callable => suggest(name, callable.iter().map(|(known, _)| known.as_str())),
            })
        })
    }
}
