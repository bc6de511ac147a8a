//! Checks a job's variables, and decides between which lookups each is computed.

use std::ops::Range;
use std::sync::Arc;

use super::keys::variable;
use super::names::{Field, Names};
use super::{OnMiss, OnMultiple, Plan};
use crate::config::{Located, Report, Section, Text};
use crate::expr::{self, Dialect, Expr, Hoisted, Hoister, Problem, Slot};
use crate::value::{Column, Type, Value};

/// What becomes of a variable's last value when a run has finished.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Persistence {
    Forgotten,
    /// The next run starts with it, unless this one is undone.
    Kept,
    /// The next run starts with it in any case.
    Sequence,
}

/// The keys of a `[[variable]]`.
pub(crate) struct WrittenVariable {
    pub name: Text,
    pub ty: Located<Type>,
    pub initial: Option<Text>,
    pub value: Text,
    pub when: Option<Text>,
    pub persistence: Persistence,
}

impl WrittenVariable {
    pub fn read(section: &mut Section<'_>) -> Option<Self> {
        let (name, ty) =
            (section.required_text(variable::NAME, "\"line_no\""), section.required_type(variable::TYPE, "\"int\""));
        let value = section.required_text(variable::VALUE, "\"line_no + 1\"");
        let (initial, when) = (section.text(variable::INITIAL), section.text(variable::WHEN));
        let persistence = match (section.switch(variable::PERSIST), section.switch(variable::SEQUENCE)) {
            (None, None) => Persistence::Forgotten,
            (Some(_), None) => Persistence::Kept,
            (Some(_), Some(_)) => Persistence::Sequence,
            (None, Some(span)) => {
                section.report().error(&span, "`sequence` has no effect without `persist`", "add persist = true");
                Persistence::Forgotten
            }
        };
        Some(Self { name: name?, ty: ty?, initial, value: value?, when, persistence })
    }

    pub fn is_persistent(&self) -> bool {
        self.persistence != Persistence::Forgotten
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Text> {
        self.initial.iter().chain(&self.when).chain([&self.value])
    }

    /// The value of `initial`. If that has an error, it is in the report.
    pub fn initial_value(&self, parameters: &[super::Parameter], dialect: Dialect, report: &Report) -> Value {
        let hint = "`initial` is a constant expression, so text and dates have quotes of their own: \"'2024-01-31'\"";
        let names = Names::new(report, super::Schema::default(), parameters.to_vec()).in_dialect(dialect);
        self.initial.as_ref().and_then(|text| super::constant(text, self.ty.value, hint, &names)).unwrap_or_default()
    }
}

/// Gives a variable its value for a row.
#[derive(Clone)]
pub(crate) struct Statement {
    pub variable: usize,
    /// The variable's column in a frame.
    pub column: usize,
    pub when: Option<Expr>,
    pub value: Expr,
}

impl Statement {
    fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.when.iter().chain([&self.value])
    }

    pub fn can_fail(&self) -> bool {
        self.expressions().any(Expr::can_fail)
    }

    /// The variables whose values of the previous row it reads.
    fn looks_back_at(&self) -> impl Iterator<Item = usize> {
        let slots = self.expressions().flat_map(Expr::slots);
        slots.filter_map(|slot| if let Slot::Variable(variable) = slot { Some(variable) } else { None })
    }
}

/// Variables that are computed at one point of a job.
pub(crate) struct Group {
    /// The number of the lookup that follows, which is past the last if none does.
    pub before: usize,
    pub variables: Range<usize>,
    /// The variables that do not depend on the previous row. They are computed first, a column at a time.
    pub columnar: Vec<Statement>,
    /// The others, with their independent parts hoisted. These are computed a row at a time.
    pub serial: Vec<Statement>,
    pub hoisted: Vec<Hoisted>,
}

impl Group {
    fn new(before: usize, statements: &[Statement], columns: &[Column]) -> Self {
        let (mut hoister, mut columnar, mut serial) = (Hoister::default(), Vec::new(), Vec::new());
        let mut is_looked_back_at = vec![false; columns.len()];
        for mut statement in statements.iter().cloned() {
            let Statement { variable, column, .. } = statement;
            statement.looks_back_at().for_each(|other| is_looked_back_at[other] = true);
            if statement.when.is_some() || hoister.is_serial(&statement.value) {
                statement.when.iter_mut().for_each(|when| hoister.rewrite(when, false));
                hoister.rewrite(&mut statement.value, statement.when.is_some());
                hoister.serial_columns.insert(column, variable);
                serial.push(statement);
                continue;
            }
            if is_looked_back_at[variable] {
                let value = Expr::slot(Slot::Frame(column), columns[variable].ty);
                serial.push(Statement { variable, column, when: None, value });
            }
            columnar.push(statement);
        }
        let first = statements[0].variable;
        Self { before, variables: first..first + statements.len(), columnar, serial, hoisted: hoister.hoisted }
    }
}

/// The checked variables of a job.
#[derive(Default)]
pub(crate) struct Variables {
    pub columns: Vec<Column>,
    pub groups: Vec<Group>,
    /// Whether a variable needs the previous row's value of one that is computed in a later group. Each row must then
    /// pass all lookups before the next one starts.
    pub rows_go_alone: bool,
    /// For each lookup, the last variable that it reads.
    last_read_by: Vec<Option<usize>>,
}

impl Variables {
    pub fn are_read_by(&self, lookup: usize) -> bool {
        self.last_read_by.get(lookup).is_some_and(Option::is_some)
    }
}

/// Checks each variable as soon as the lookups that it names are in reach.
pub(crate) struct VariablePlanner<'w> {
    written: &'w [WrittenVariable],
    /// For each variable so far, the lookup that follows it, and its statement unless that has an error.
    placed: Vec<(usize, Option<Statement>)>,
    last_read_by: Vec<Option<usize>>,
}

impl<'w> VariablePlanner<'w> {
    pub fn new(written: &'w [WrittenVariable], lookups: usize) -> Self {
        Self { written, placed: Vec::new(), last_read_by: vec![None; lookups] }
    }

    /// Puts the variables that need no more than the earlier lookups in reach, and then checks a connected lookup.
    pub fn before<T>(&mut self, lookup: usize, names: &mut Names<'_>, check: impl FnOnce(&mut Names<'_>) -> T) -> T {
        self.place(lookup, names);
        names.computed.last_variable_read = None;
        let checked = check(names);
        self.last_read_by[lookup] = names.computed.last_variable_read;
        checked
    }

    fn place(&mut self, before: usize, names: &mut Names<'_>) {
        while let Some(written) = self.written.get(self.placed.len()) {
            (names.computed.is_in_variable, names.computed.missed_a_name) = (true, false);
            let when = written.when.as_ref().map(|text| Attempt::new(text, None, names));
            let value = Attempt::new(&written.value, Some(written.ty.value), names);
            names.computed.is_in_variable = false;
            if value.is_too_early || when.as_ref().is_some_and(|when| when.is_too_early) {
                return;
            }
            let (when, value, variable) = (when.and_then(|it| it.noted(names)), value.noted(names), self.placed.len());
            let column = names.column_for(Field::Variable(variable));
            self.placed.push((before, value.map(|value| Statement { variable, column, when, value })));
            names.computed.variables_done += 1;
        }
    }

    /// Checks the remaining variables, now that all lookups are in reach. Errors are in the report.
    pub fn finish(mut self, plans: &[Option<Arc<Plan>>], names: &mut Names<'_>) -> Variables {
        names.computed.has_more_to_come = false;
        self.place(plans.len(), names);
        let (mut places, statements): (Vec<_>, Vec<_>) = std::mem::take(&mut self.placed).into_iter().unzip();
        let Some(statements) = statements.into_iter().collect::<Option<Vec<_>>>() else { return Variables::default() };

        // A variable that looks back at one of a later group waits for that group, if nothing can tell the difference.
        let awaited = |places: &[usize], nth: usize| {
            statements[nth].looks_back_at().map(|other| places[other]).max().filter(|&place| place > places[nth])
        };
        for nth in (0..places.len()).rev() {
            if let Some(awaited) = awaited(&places, nth)
                && self.can_wait(nth, places[nth]..awaited, plans)
            {
                places[nth..].iter_mut().for_each(|place| *place = awaited.max(*place));
            }
        }
        let columns = Vec::from_iter(self.written.iter().map(|it| Column::new(&it.name.value, it.ty.value)));
        let groups = statements.chunk_by(|a, b| places[a.variable] == places[b.variable]);
        Variables {
            groups: groups.map(|group| Group::new(places[group[0].variable], group, &columns)).collect(),
            rows_go_alone: (0..places.len()).any(|nth| awaited(&places, nth).is_some()),
            last_read_by: self.last_read_by,
            columns,
        }
    }

    /// Whether these lookups pass on just the rows that they get, can be undone, and read no variable from `first` on.
    fn can_wait(&self, first: usize, mut lookups: Range<usize>, plans: &[Option<Arc<Plan>>]) -> bool {
        let is_in_the_way =
            |plan: &Plan| plan.on_miss == OnMiss::Drop || plan.on_multiple == OnMultiple::All || plan.synchronizes();
        lookups.all(|lookup| {
            self.last_read_by[lookup] < Some(first) && !plans[lookup].as_deref().is_some_and(is_in_the_way)
        })
    }
}

/// The check of one expression, which counts only if its variable can be computed at this point.
struct Attempt<'t> {
    text: &'t Text,
    checked: Result<Expr, Problem>,
    warnings: Vec<Problem>,
    is_too_early: bool,
}

impl<'t> Attempt<'t> {
    /// Without a type, the expression is a condition.
    fn new(text: &'t Text, ty: Option<Type>, names: &mut Names<'_>) -> Self {
        let checked = expr::parse(&text.value).and_then(|ast| match ty {
            Some(ty) => expr::check_as(&ast, ty, names),
            None => expr::check_predicate(&ast, names),
        });
        let is_too_early = checked.is_err() && names.computed.is_too_early();
        Self { text, checked, warnings: names.warnings.take(), is_too_early }
    }

    fn noted(self, names: &Names<'_>) -> Option<Expr> {
        names.warnings.replace(self.warnings);
        names.noted(self.text, self.checked)
    }
}
