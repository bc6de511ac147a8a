//! The names that a job gives to values of its own: those of `[let]` and of `[[variable]]`.
//!
//! A `let` is checked where it is first used, with the lookups and variables that are in reach there.

use std::collections::HashMap;
use std::ops::Range;

use super::names::{Field, Names};
use super::variables::WrittenVariable;
use crate::config::Text;
use crate::expr::{self, Ast, Expr, Problem, Slot};
use crate::value::{Column, find_column, folded_name};

/// How many levels a `let` may have together with those that it uses. This bounds the stack that checking and
/// evaluating need.
const MOST_LEVELS: usize = 512;

#[derive(Clone, Copy)]
enum Meaning {
    Let(usize),
    Variable(usize),
}

struct Let {
    name: String,
    text: Text,
    state: State,
}

#[derive(Clone)]
enum State {
    Unchecked(Ast),
    /// With the dynamic lookup in whose own settings it was checked, if any.
    Checked(Expr, Option<usize>),
    /// Its error is in the report.
    Invalid,
}

#[derive(Default)]
pub(super) struct Computed {
    meanings: HashMap<String, Meaning>,
    lets: Vec<Let>,
    variables: Vec<Column>,
    /// How many variables have their value for the row at this point of the job.
    pub variables_done: usize,
    /// Whether the expression is that of the next variable, which may read values of the previous row.
    pub is_in_variable: bool,
    /// The last variable that an expression has read since this was cleared.
    pub last_variable_read: Option<usize>,
    /// Whether a lookup or a variable is still to come, so that a name which is unknown now may be known later.
    pub has_more_to_come: bool,
    /// Set by each expression that fails for a name which is not in reach.
    pub missed_a_name: bool,
}

impl Computed {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.lets.iter().map(|it| it.name.as_str()).chain(self.variables.iter().map(|it| it.name.as_str()))
    }

    /// The name as it was declared, if it is that of a `let` or a variable.
    pub fn declared(&self, name: &str) -> Option<&str> {
        Some(match *self.meanings.get(&folded_name(name))? {
            Meaning::Let(nth) => &self.lets[nth].name,
            Meaning::Variable(nth) => &self.variables[nth].name,
        })
    }

    /// Whether the expression that has just failed might not fail at a later point of the job.
    pub fn is_too_early(&self) -> bool {
        self.missed_a_name && self.has_more_to_come
    }
}

impl Names<'_> {
    /// Puts a job's own names in reach, and reports clashes and cycles.
    pub fn declare(&mut self, lets: &[(Text, Text)], variables: &[WrittenVariable]) {
        for (nth, (name, text)) in lets.iter().enumerate() {
            let state = self.noted(text, expr::parse(&text.value)).map_or(State::Invalid, State::Unchecked);
            self.computed.lets.push(Let { name: name.value.clone(), text: text.clone(), state });
            self.declare_name(name, Meaning::Let(nth));
        }
        for (nth, variable) in variables.iter().enumerate() {
            self.computed.variables.push(Column::new(&variable.name.value, variable.ty.value));
            self.declare_name(&variable.name, Meaning::Variable(nth));
        }
        self.computed.has_more_to_come = true;
        self.refuse_cycles();
    }

    fn declare_name(&mut self, name: &Text, meaning: Meaning) {
        let key = folded_name(&name.value);
        let (owner, hint) = match self.computed.meanings.get(&key) {
            Some(Meaning::Let(_)) => ("a `let`", "rename one"),
            Some(Meaning::Variable(_)) => ("an earlier variable", "rename one"),
            None if find_column(&self.input.columns, &name.value).is_some() => {
                ("a column of the input", "choose another name, or give the column one with `rename`")
            }
            None if expr::is_built_in(&name.value) => ("a value that every expression knows", "choose another name"),
            None => {
                self.computed.meanings.insert(key, meaning);
                return;
            }
        };
        self.report.error(&name.span, format!("`{}` is already the name of {owner}", name.value), hint);
    }

    /// Makes invalid each `let` that closes a cycle or has too many levels. The search keeps a stack of its own,
    /// since a job may have any number of them.
    fn refuse_cycles(&mut self) {
        let Computed { meanings, lets, .. } = &mut self.computed;
        let uses_of = |Let { state, .. }: &Let| {
            let State::Unchecked(ast) = state else { return (Vec::new(), 0) };
            let (names, levels) = ast.bare_names();
            let uses = names.into_iter().filter_map(|it| match meanings.get(&folded_name(it.name))? {
                Meaning::Let(used) => Some((*used, it.span, it.level)),
                Meaning::Variable(_) => None,
            });
            (uses.collect(), levels)
        };
        let (uses, mut levels): (Vec<Vec<_>>, Vec<_>) = lets.iter().map(uses_of).unzip();
        let (mut is_seen, mut is_done) = (vec![false; lets.len()], vec![false; lets.len()]);
        for first in 0..lets.len() {
            // Each `let` on the way from the first, and how many of its uses are dealt with.
            let mut path = vec![(first, 0)];
            while let Some((nth, next)) = path.pop() {
                is_seen[nth] = true;
                let Some((used, span, level)) = uses[nth].get(next).filter(|_| !is_done[nth]).cloned() else {
                    is_done[nth] = true;
                    continue;
                };
                let problem = if !is_seen[used] {
                    path.extend([(nth, next), (used, 0)]);
                    continue;
                } else if !is_done[used] {
                    let between = path.iter().map(|(nth, _)| *nth).skip_while(|&nth| nth != used);
                    cycle([nth].into_iter().chain(between).chain([nth]).map(|nth| &*lets[nth].name).collect(), span)
                } else if level + levels[used] > MOST_LEVELS {
                    let name = &lets[nth].name;
                    Problem::new(span, format!("`{name}` and the names that it uses have over {MOST_LEVELS} levels"))
                        .with_hint(
                            "each operator, function and name is a level; to have fewer, turn one `let` into a \
                             [[variable]], which starts the count again",
                        )
                } else {
                    levels[nth] = levels[nth].max(level + levels[used]);
                    path.push((nth, next + 1));
                    continue;
                };
                self.report.add(lets[nth].text.locate(problem));
                (lets[nth].state, levels[nth], is_done[nth]) = (State::Invalid, 0, true);
            }
        }
    }

    /// Checks each `let` that nothing has used. The columns that only those name are not read.
    pub fn check_unused_lets(&mut self) {
        let fields = self.fields.len();
        (0..self.computed.lets.len()).for_each(|nth| drop(self.check_let(nth, 0..0)));
        self.forget_fields_from(fields);
    }

    /// The value of a bare name, if that is a `let` or a variable.
    pub(super) fn computed_value(&mut self, name: &str, span: Range<usize>) -> Option<Result<Expr, Problem>> {
        Some(match *self.computed.meanings.get(&folded_name(name))? {
            Meaning::Let(nth) => self.check_let(nth, span.clone()).and_then(|checked| self.use_let(nth, checked, span)),
            Meaning::Variable(nth) => self.use_variable(nth, span),
        })
    }

    fn use_variable(&mut self, nth: usize, span: Range<usize>) -> Result<Expr, Problem> {
        let ty = self.computed.variables[nth].ty;
        if nth < self.computed.variables_done {
            self.computed.last_variable_read = self.computed.last_variable_read.max(Some(nth));
            return Ok(Expr::slot(self.slot(Field::Variable(nth)), ty));
        } else if self.computed.is_in_variable {
            return Ok(Expr::slot(Slot::Variable(nth), ty));
        }
        self.computed.missed_a_name = true;
        let message = format!("the variable `{}` is not computed yet", self.computed.variables[nth].name);
        Err(Problem::new(span, if self.incomplete { String::new() } else { message }).with_hint(
            "variables are computed after the input's `filter`, in the order written, and each after the lookups that it names",
        ))
    }

    /// `span` is the place where it is used.
    fn check_let(&mut self, nth: usize, span: Range<usize>) -> Result<(Expr, Option<usize>), Problem> {
        if let State::Unchecked(ast) = self.computed.lets[nth].state.clone() {
            let outer_warnings = self.warnings.take();
            self.computed.missed_a_name = false;
            let checked = expr::check(&ast, self);
            let settled = self.settle_let(nth, checked, &span);
            self.warnings.replace(outer_warnings);
            settled?;
        }
        match &self.computed.lets[nth].state {
            State::Checked(value, own) => Ok((value.clone(), *own)),
            _ => Err(Problem::new(span, "")),
        }
    }

    /// Keeps the result of a check, unless it may be another one at a later point of the job.
    #[inline(never)]
    fn settle_let(&mut self, nth: usize, checked: Result<Expr, Problem>, span: &Range<usize>) -> Result<(), Problem> {
        let Let { name, text, .. } = &self.computed.lets[nth];
        let state = match checked {
            Err(problem) if self.computed.is_too_early() => return Err(too_early(name, problem, span.clone())),
            checked => self.noted(text, checked).map(|value| State::Checked(value.named(nth, name), self.own)),
        };
        self.computed.lets[nth].state = state.unwrap_or(State::Invalid);
        Ok(())
    }

    /// Notes what a `let` reads, and refuses a place where that has changed since the `let` was first used.
    #[inline(never)]
    fn use_let(
        &mut self,
        nth: usize,
        (value, own): (Expr, Option<usize>),
        span: Range<usize>,
    ) -> Result<Expr, Problem> {
        let name = self.computed.lets[nth].name.clone();
        let two_values = |what: String, hint: &str| {
            Problem::new(span.clone(), format!("`{name}` would have two values for one row: {what}")).with_hint(hint)
        };
        self.uses_lookups |= value.is_stateful();
        for slot in value.slots() {
            match slot {
                Slot::Frame(column) => {
                    let field = self.fields[column];
                    self.slot(field);
                    let variable = if let Field::Variable(variable) = field { Some(variable) } else { None };
                    self.computed.last_variable_read = self.computed.last_variable_read.max(variable);
                }
                Slot::Cached(_) if own != self.own => {
                    let what = "the settings of a dynamic lookup use it with the row that was cached before".to_owned();
                    return Err(two_values(what, "test the lookup's `NewLookupRow` here, or write a second `let`"));
                }
                Slot::Variable(variable) if variable < self.computed.variables_done => {
                    let variable = &self.computed.variables[variable].name;
                    let what = format!("a variable uses it with the previous row's `{variable}`");
                    return Err(two_values(what, "make it a variable, in the place where it is to be computed"));
                }
                Slot::Variable(variable) => {
                    self.use_variable(variable, span.clone()).map_err(|it| too_early(&name, it, span.clone()))?;
                }
                Slot::Cached(_) | Slot::Hoisted(_) => {}
            }
        }
        Ok(value)
    }
}

fn too_early(name: &str, problem: Problem, span: Range<usize>) -> Problem {
    match problem.message.as_str() {
        "" => Problem { span, ..problem },
        reason => Problem::new(span, format!("`{name}` cannot be used here: {reason}"))
            .with_hint("a `let` can be used only after the lookups and variables that it names"),
    }
}

fn cycle(names: Vec<&str>, span: Range<usize>) -> Problem {
    let message = format!("`{}` depends on itself, in the cycle {}", names[0], names.join(" -> "));
    Problem::new(span, message).with_hint(
        "to read the previous row's value, use a [[variable]]; to read a lookup's column of this name, write \
         lookup.name",
    )
}
