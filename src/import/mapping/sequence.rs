//! The Sequence Generator, as a variable that counts the rows of each instance that it feeds.

use toml::Table;

use super::datatype::{Value, literal};
use super::flow::Flow;
use super::graph::End;
use super::job::Job;
use crate::expr::quote_name;
use crate::import::draft::set;
use crate::import::names::plain;
use crate::value::Type;

impl Job<'_, '_> {
    /// What NEXTVAL or CURRVAL gives to the instance that is being translated.
    pub fn sequence_value(&mut self, (at, port): End) -> Value {
        let sequence = &self.graph.instances[at];
        let layers = self.settings.of(sequence);
        let mut number = |property, default: i64| match layers.get(property) {
            "" => default,
            text => text.parse().unwrap_or_else(|_| {
                self.todo(format!("Set the {property} of `{}`: `{text}` is not a number.", sequence.name));
                default
            }),
        };
        let [first, step, start, end] =
            [("Current Value", 1), ("Increment By", 1), ("Start Value", 0), ("End Value", i64::MAX)]
                .map(|(property, default)| number(property, default));
        let next_port = sequence.place("NEXTVAL").map(|port| (at, port));
        let takes_next = |user: usize| {
            self.graph.instances[user].ports.iter().any(|port| port.from.is_some() && port.from == next_port)
        };
        if !takes_next(self.at) || step < 1 {
            self.todo(format!(
                "Compute its value of `{}`: it takes no NEXTVAL, or the step is below 1.",
                sequence.name
            ));
            return Value::null(Type::Int);
        }
        let users = self.pipeline.instances.iter().filter(|user| takes_next(**user)).count();

        // Several ports of one instance get the same value.
        let memo = (self.at, usize::MAX - at);
        if !self.values.contains_key(&memo) {
            let (done, previous, total) = self.counters.remove(&at).unwrap_or_else(|| {
                let total = self.claim(&plain(&sequence.name));
                (0, total.clone(), total)
            });
            let is_last = done + 1 == users;
            let name = if is_last { total.clone() } else { self.claim(&format!("{total}_{}", done + 1)) };
            let before = quote_name(&previous);
            let (cycles, resets) = (layers.is("Cycle", "YES"), layers.is("Reset", "YES"));
            let overflow = format!("ABORT({})", literal(&format!("{} has reached its end value", sequence.name)));
            let mut value = match end {
                i64::MAX => format!("{before} + {step}"),
                _ => format!(
                    "IIF({before} + {step} > {end}, {}, {before} + {step})",
                    if cycles { start.to_string() } else { overflow }
                ),
            };
            let mut when = self.flow.variable_test();
            if users > 1 {
                // The variables hand the count on, so each must run for every row.
                value =
                    self.flow.condition.as_ref().map_or(value.clone(), |it| format!("IIF({it}, {value}, {before})"));
                when = Flow { condition: None, ..self.flow.clone() }.variable_test();
                self.notes.note(format!(
                    "`{}` feeds several instances row by row, where PowerCenter gives each a block of values.",
                    sequence.name
                ));
                if self.definitions.iter().any(|it| done > 0 && it.differs_in_rows(&previous, when.as_deref())) {
                    self.todo(format!(
                        "Give it a sequence of its own: `{}` also counts rows before a join.",
                        sequence.name
                    ));
                }
            }
            let mut state = Table::new();
            if is_last {
                set(&mut state, "initial", first.saturating_sub(step).to_string());
            }
            if is_last && !resets {
                set(&mut state, "persist", true);
                state.extend((!cycles || end == i64::MAX).then(|| ("sequence".to_owned(), true.into())));
                self.sequences.push(sequence.definition);
                self.notes.note(format!(
                    "`{}` starts at {first}, its value in the export. If PowerCenter has run since, raise `initial`.",
                    sequence.name
                ));
            }
            let declared = self.declare(&name, Type::Int.into());
            self.add_variable(&name, Type::Int, value, when, state);
            self.values.insert(memo, declared);
            self.counters.insert(at, (done + 1, name, total));
        }
        let next = self.values[&memo].clone();
        if Some((at, port)) == next_port { next } else { Value::new(format!("({} + {step})", next.text), Type::Int) }
    }
}
