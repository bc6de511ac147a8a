//! Uncached lookups: a batch of probes becomes a VALUES list that is joined to the source, or else a WHERE clause.
//!
//! The database only narrows the rows down, by conditions that cannot miss one. lkp's own comparison decides.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::connection::{all_of, list};
use super::field::{Cells, Described, garbled};
use super::session::Session;
use crate::error::Result;
use crate::value::{Arena, Datum};

/// Keeps a statement well below either database's limit on bound values, and quick to plan.
const VALUES_PER_QUERY: usize = 2000;
/// In a WHERE clause each value is a condition of its own to plan, and each row found is tested against every probe.
const VALUES_PER_FILTER: usize = 200;

/// How a column must compare with a probe's value. Strings compare by code point, untrimmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Test {
    Equal,
    /// The column is at most the value.
    AtMost,
    AtLeast,
}

impl Test {
    fn operator(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::AtMost => "<=",
            Self::AtLeast => ">=",
        }
    }

    fn passes(self, column: Datum<'_>, probe: Datum<'_>) -> bool {
        if column.is_null() || probe.is_null() {
            return column.is_null() && (probe.is_null() || self != Self::Equal);
        }
        let refused = |order| match self {
            Self::Equal => order != Ordering::Equal,
            Self::AtMost => order == Ordering::Greater,
            Self::AtLeast => order == Ordering::Less,
        };
        !column.compare(probe).is_some_and(refused)
    }
}

pub(super) enum Comparison<'a> {
    /// The database cannot be trusted with this test.
    Unsafe,
    /// No value of the column can pass.
    Impossible,
    /// SQL in which `{column}`, `{op}` and `{value}` are to be filled in, and the value.
    Sql(&'static str, Datum<'a>),
}

/// Whether a probe is spelled as a UUID column gives its values.
pub(super) fn is_uuid(text: &[u8]) -> bool {
    let fits =
        |(at, byte): (usize, &u8)| if [8, 13, 18, 23].contains(&at) { *byte == b'-' } else { byte.is_ascii_hexdigit() };
    text.len() == 36 && text.iter().enumerate().all(fits)
}

/// What one term adds to a query.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    Nothing,
    IsNull,
    Sql(&'static str),
}

/// Probes that can share a statement, and the values that they bind, row-major.
#[derive(Default)]
struct Group<'a> {
    probes: Vec<usize>,
    values: Vec<Datum<'a>>,
}

impl Session {
    /// Gives `each` the rows that may match each probe, once for each, in no particular order.
    ///
    /// `probes` holds a value for every term, row-major; with no terms there is one probe, which every row matches.
    /// A NULL value finds NULL columns only, and a NULL column passes any range test.
    pub fn candidates(
        &mut self,
        terms: &[(usize, Test)],
        probes: &[Datum<'_>],
        each: &mut dyn FnMut(usize, &[Datum<'_>]) -> Result<()>,
    ) -> Result<()> {
        let arena = Arena::new();
        let probes: Vec<&[Datum<'_>]> = if terms.is_empty() { vec![&[]] } else { probes.chunks(terms.len()).collect() };
        let mut offer = |probe: usize, row: &[Datum<'_>]| {
            let passes = terms.iter().zip(probes[probe]).all(|(&(at, test), &value)| test.passes(row[at], value));
            if passes { each(probe, row) } else { Ok(()) }
        };
        let joins = self.table.connection.joins_probes();
        let ask = if joins { Described::join } else { Described::filter };
        for (forms, group) in self.table.group(terms, &probes, &arena) {
            let width = group.values.len() / group.probes.len();
            let result = if width == 0 {
                // All these probes ask the same question.
                ask(&mut self.table, terms, &forms, &[&[]], &mut |_, row| {
                    group.probes.iter().try_for_each(|&probe| offer(probe, row))
                })
            } else {
                let step = if joins { VALUES_PER_QUERY } else { VALUES_PER_FILTER }.div_ceil(width);
                let values: Vec<&[Datum<'_>]> = group.values.chunks(width).collect();
                group.probes.chunks(step).zip(values.chunks(step)).try_for_each(|(probes, values)| {
                    ask(&mut self.table, terms, &forms, values, &mut |at, row| {
                        offer(*probes.get(at).ok_or_else(garbled)?, row)
                    })
                })
            };
            result.map_err(|error| error.at(self.source.name()))?;
        }
        Ok(())
    }
}

impl Described {
    fn group<'a>(
        &self,
        terms: &[(usize, Test)],
        probes: &[&[Datum<'a>]],
        arena: &'a Arena,
    ) -> BTreeMap<Vec<Form>, Group<'a>> {
        let mut groups = BTreeMap::<Vec<Form>, Group<'a>>::new();
        let (mut forms, mut values) = (Vec::new(), Vec::new());
        for (number, probe) in probes.iter().enumerate() {
            forms.clear();
            for (&(column, test), &value) in terms.iter().zip(*probe) {
                let comparison = match value {
                    Datum::Null => Comparison::Impossible,
                    _ => self.connection.comparison(&self.fields[column], test, value, arena),
                };
                forms.push(match comparison {
                    Comparison::Unsafe => Form::Nothing,
                    Comparison::Impossible => Form::IsNull,
                    Comparison::Sql(template, value) => {
                        values.push(value);
                        Form::Sql(template)
                    }
                });
            }
            let group = match groups.get_mut(&forms) {
                Some(group) => group,
                None => groups.entry(forms.clone()).or_default(),
            };
            group.probes.push(number);
            group.values.append(&mut values);
        }
        groups
    }

    fn join(
        &mut self,
        terms: &[(usize, Test)],
        forms: &[Form],
        probes: &[&[Datum<'_>]],
        each: &mut dyn FnMut(usize, &[Datum<'_>]) -> Result<()>,
    ) -> Result<()> {
        let mut names = vec!["n".to_owned()];
        let columns = Vec::from_iter((0..self.fields.len()).map(|at| format!("c{at}")));
        let condition = self.condition(terms, forms, &columns, || {
            let value = format!("v{}", names.len());
            names.push(value.clone());
            value
        });
        let mut values = self.select.datums();
        let rows = probes.iter().enumerate().map(|(number, probe)| {
            let placeholders = probe.iter().map(|&value| {
                values.push(value);
                self.connection.placeholder(values.len(), value)
            });
            list(std::iter::once(number.to_string()).chain(placeholders))
        });
        let rows = list(rows.map(|row| format!("({row})")));
        let selected = self.fields.iter().zip(&columns).map(|(field, name)| self.connection.selected(field, name));
        let sql = format!(
            "{}, lkp_probes({}) AS (VALUES {rows}) \
             SELECT CAST(n AS text), {} FROM lkp_probes JOIN lkp_source ON {condition}",
            self.select.with_clause(self.fields.len()),
            list(names),
            list(selected),
        );
        let mut arena = Arena::new();
        self.connection.query(&sql, &values, &mut |row| {
            arena.reset();
            let mut cells = Cells(row);
            // Both databases end a text cell with its characters.
            let digits = cells.take()?.unwrap_or_default().iter().filter(|byte| byte.is_ascii_digit());
            let probe =
                digits.fold(0_usize, |number, digit| number.wrapping_mul(10).wrapping_add((digit - b'0').into()));
            each(probe, cells.read_row(&self.fields, &arena)?)
        })
    }

    /// Asks for the rows that any of the probes may match, and gives `each` every row once for each probe.
    fn filter(
        &mut self,
        terms: &[(usize, Test)],
        forms: &[Form],
        probes: &[&[Datum<'_>]],
        each: &mut dyn FnMut(usize, &[Datum<'_>]) -> Result<()>,
    ) -> Result<()> {
        let (nested, mut values) = (self.connection.nest(&self.select, &self.fields), self.select.datums());
        let conditions = Vec::from_iter(probes.iter().map(|probe| {
            let mut given = probe.iter();
            self.condition(terms, forms, &nested.columns, || {
                let value = given.next().copied().unwrap_or_default();
                values.push(value);
                self.connection.placeholder(values.len(), value)
            })
        }));
        let selected =
            self.fields.iter().zip(&nested.columns).map(|(field, name)| self.connection.selected(field, name));
        let (sql, mut arena) = (nested.select(&list(selected), &conditions.join(" OR ")), Arena::new());
        self.connection.query(&sql, &values, &mut |row| {
            arena.reset();
            let row = Cells(row).read_row(&self.fields, &arena)?;
            (0..probes.len()).try_for_each(|probe| each(probe, row))
        })
    }

    /// The condition for one probe. `next_value` gives the SQL for each value that it binds.
    fn condition(
        &self,
        terms: &[(usize, Test)],
        forms: &[Form],
        columns: &[String],
        mut next_value: impl FnMut() -> String,
    ) -> String {
        all_of(terms.iter().zip(forms).filter_map(|(&(at, test), form)| {
            let column = &columns[at];
            let sql = match form {
                Form::Nothing => return None,
                Form::IsNull => {
                    return Some(match self.connection.blank_text(&self.fields[at]) {
                        Some(is_blank) => format!("({} OR {column} {is_blank})", self.connection.is_null(column)),
                        None => format!("{column} IS NULL"),
                    });
                }
                Form::Sql(template) => fill(template, column, test, &next_value()),
            };
            Some(if test == Test::Equal { format!("({sql})") } else { format!("({sql} OR {column} IS NULL)") })
        }))
    }
}

/// Fills in the template of a [`Comparison`]. The column comes last, because its name may hold any text.
pub(super) fn fill(template: &str, column: &str, test: Test, value: &str) -> String {
    template.replace("{op}", test.operator()).replace("{value}", value).replace("{column}", column)
}
