//! Which rows reach an instance and what they are marked for: the Filter, the Router and the Update Strategy.

use std::collections::BTreeSet;

use super::datatype::Value;
use super::graph::Kind;
use super::job::Job;
use super::syntax::{as_call, clean, operand};
use crate::error::Result;
use crate::expr::{is_number, quote_name};
use crate::import::names::plain;
use crate::import::xml::{attribute, children, name};
use crate::value::Type;

pub(super) const INSERT: u8 = 0;
pub(super) const UPDATE: u8 = 1;
pub(super) const DELETE: u8 = 2;
pub(super) const REJECT: u8 = 3;
pub(super) const ROW_TYPES: [&str; 4] = ["DD_INSERT", "DD_UPDATE", "DD_DELETE", "DD_REJECT"];
/// Stands for a NULL among the results of an expression. It marks an insert.
const UNMARKED: u8 = 4;
const CHOICE_DEPTH_LIMIT: usize = 32;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Flow {
    /// True for the rows of the input that are in it, if not all are.
    pub condition: Option<String>,
    pub row_type: RowType,
    /// The lookups before it that may turn a row into several.
    pub multipliers: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct RowType {
    /// The marks that a row may have.
    pub possible: BTreeSet<u8>,
    /// The expression that gives a row's mark, if several are possible.
    pub value: String,
}

impl Default for RowType {
    fn default() -> Self {
        Self::constant(INSERT)
    }
}

impl RowType {
    fn constant(kind: u8) -> Self {
        Self { possible: BTreeSet::from([kind]), value: ROW_TYPES[usize::from(kind)].to_owned() }
    }

    /// A condition for the rows with one of these marks. `None` if there can be no such row.
    pub fn test(&self, kinds: &[u8]) -> Option<String> {
        let possible = kinds.iter().filter(|kind| self.possible.contains(kind));
        match &possible.map(|kind| ROW_TYPES[usize::from(*kind)]).collect::<Vec<_>>()[..] {
            [] => None,
            all if all.len() == self.possible.len() => Some("TRUE".to_owned()),
            [only] => Some(format!("{} = {only}", self.value)),
            several => Some(format!("IN({}, {})", self.value, several.join(", "))),
        }
    }
}

impl Flow {
    /// Those of its rows that pass a test, which no other row is put to.
    pub fn narrowed(&self, test: &str) -> Self {
        let condition = match &self.condition {
            _ if test.eq_ignore_ascii_case("TRUE") => self.condition.clone(),
            // AND would go on to the test where the earlier condition is NULL.
            Some(earlier) => Some(format!("IIF({earlier}, {test}, FALSE)")),
            None => Some(test.to_owned()),
        };
        Self { condition, ..self.clone() }
    }

    /// The `when` of a variable. It names the last lookup that multiplies rows, so that each of them counts.
    pub fn variable_test(&self) -> Option<String> {
        let Some(lookup) = self.multipliers.last() else { return self.condition.clone() };
        let has_answered = format!("NOT ISNULL({}.Matched)", quote_name(lookup));
        Some(
            self.condition
                .as_ref()
                .map_or_else(|| has_answered.clone(), |it| format!("{has_answered} AND {}", operand(it))),
        )
    }
}

impl Job<'_, '_> {
    /// The rows that the links bring to the instance's master ports, or to its others.
    pub fn flow_into(&mut self, of_master: bool) -> Option<Flow> {
        let instance = self.instance();
        let feeders =
            instance.ports.iter().filter(|port| port.has_role("MASTER") == of_master).filter_map(|it| it.from);
        let mut flows = feeders.filter_map(|(at, port)| {
            let feeder = &self.graph.instances[at];
            self.flows.get(&(at, if feeder.kind == Kind::Router { feeder.ports[port].get("GROUP") } else { "" }))
        });
        let first = flows.next()?.clone();
        if flows.any(|other| *other != first) && !matches!(instance.kind, Kind::Other | Kind::Missing) {
            self.todo("Decide which rows it gets: its links come from branches that have different rows.");
        }
        Some(first)
    }

    pub fn incoming_flow(&mut self) -> Flow {
        self.flow_into(false).unwrap_or_else(|| {
            let kind = match self.settings.own.get("Treat source rows as").to_ascii_lowercase().as_str() {
                "update" => UPDATE,
                "delete" => DELETE,
                _ => INSERT,
            };
            Flow { row_type: RowType::constant(kind), ..Flow::default() }
        })
    }

    /// An empty condition is true.
    fn test(&mut self, what: &str, text: &str, inputs: &[Option<Value>]) -> Result<String> {
        if clean(text).is_empty() {
            return Ok("TRUE".to_owned());
        }
        let test = self.expression(what, text, inputs, Type::Bool)?;
        if test.ty() != Type::Bool && !is_number(test.ty()) {
            self.todo(format!("Rewrite {what}, `{}`: it gives a {}.", clean(text), test.ty()));
        }
        Ok(if is_number(test.ty()) { format!("{} != 0", operand(&test.text)) } else { test.text })
    }

    /// The present rows that pass a test, with a name for the condition.
    fn branch(&mut self, wanted: &str, test: &str) -> Flow {
        let mut flow = self.flow.narrowed(test);
        if flow != self.flow {
            // As a variable with a `when`, it would keep its last value for the rows that never get here.
            let earlier = self.flow.condition.take();
            flow.condition = flow.condition.map(|text| self.define(wanted, Value::new(text, Type::Bool)).text);
            self.flow.condition = earlier;
        }
        flow
    }

    pub fn filter(&mut self) -> Result<()> {
        let (instance, inputs) = (self.instance(), self.inputs()?);
        let test = self.test("its condition", self.settings.of(instance).get("Filter Condition"), &inputs)?;
        self.flow = self.branch(&plain(&instance.name), &test);
        self.publish(&inputs);
        Ok(())
    }

    /// A row goes to every group whose condition it meets, and to the default group if it meets none.
    pub fn router(&mut self) -> Result<()> {
        let (instance, inputs) = (self.instance(), self.inputs()?);
        let groups = |kind| children(instance.definition, "GROUP").filter(move |it| attribute(*it, "TYPE") == kind);
        let mut tests = Vec::new();
        for group in groups("OUTPUT") {
            let test = self.test(&format!("the group `{}`", name(group)), attribute(group, "EXPRESSION"), &inputs)?;
            let flow = self.branch(name(group), &test);
            tests.push(flow.condition.clone().unwrap_or_else(|| "TRUE".to_owned()));
            self.flows.insert((self.at, name(group)), flow);
        }
        for group in groups("OUTPUT/DEFAULT") {
            let test =
                if tests.is_empty() { "TRUE".into() } else { format!("IIF({}, FALSE, TRUE)", tests.join(" OR ")) };
            let flow = self.branch(name(group), &test);
            self.flows.insert((self.at, name(group)), flow);
        }
        for (place, port) in instance.ports.iter().enumerate().filter(|(_, port)| port.is_linked) {
            let value = instance.place(port.get("REF_FIELD")).and_then(|input| inputs[input].clone());
            let Some(value) = value.filter(|_| self.flows.contains_key(&(self.at, port.get("GROUP")))) else {
                let what = format!("the port `{}` of `{}` has no group or no input port", port.name, instance.name);
                return Err(super::graph::inconsistent(port.node, what));
            };
            self.values.insert((self.at, place), value);
        }
        Ok(())
    }

    pub fn update_strategy(&mut self) -> Result<()> {
        let (instance, inputs) = (self.instance(), self.inputs()?);
        self.publish(&inputs);
        let treatment = self.settings.own.get("Treat source rows as");
        if !treatment.is_empty() && !treatment.eq_ignore_ascii_case("Data driven") {
            self.note(format!("It has no effect, since the session treats every row as `{treatment}`."));
            return Ok(());
        }
        let layers = self.settings.of(instance);
        let text = clean(layers.get("Update Strategy Expression"));
        let known = results(&text, 0);
        self.flow.row_type = match &known {
            Some(only) if only.len() == 1 && as_call(&text).is_none() => RowType::constant(only.iter().sum()),
            _ => {
                let value = self.expression("its expression", &text, &inputs, Type::Int)?;
                let mut value = self.convert(value, Type::Int.into(), "its expression");
                if known.as_ref().is_none_or(|marks| marks.contains(&UNMARKED)) {
                    // Any other value marks an insert.
                    value.text = format!("DECODE({}, 1, DD_UPDATE, 2, DD_DELETE, 3, DD_REJECT, DD_INSERT)", value.text);
                }
                let marks = known.unwrap_or_else(|| (INSERT..=REJECT).collect());
                let possible = marks.into_iter().map(|mark| if mark == UNMARKED { INSERT } else { mark }).collect();
                RowType { possible, value: self.define(&plain(&instance.name), value).text }
            }
        };
        if self.flow.row_type.possible.contains(&REJECT) {
            self.note("The rows that it marks DD_REJECT reach no target, and no file lists them.");
            if layers.is("Forward Rejected Rows", "NO") {
                let test = self.flow.row_type.test(&[INSERT, UPDATE, DELETE]).unwrap_or_else(|| "FALSE".to_owned());
                self.flow = self.branch(&format!("{}_kept", plain(&instance.name)), &test);
            }
        }
        Ok(())
    }
}

pub(super) fn may_delete(strategy: &str) -> bool {
    results(&clean(strategy), 0).is_none_or(|marks| marks.contains(&DELETE))
}

/// The marks that an expression can give, if it only chooses among them.
fn results(text: &str, depth: usize) -> Option<BTreeSet<u8>> {
    let is_it = |kind: &u8| text.eq_ignore_ascii_case(ROW_TYPES[usize::from(*kind)]) || text == kind.to_string();
    if let Some(kind) = (INSERT..=REJECT).find(is_it).or(text.is_empty().then_some(INSERT)) {
        return Some(BTreeSet::from([kind]));
    }
    if depth > 0 && text.eq_ignore_ascii_case("NULL") {
        return Some(BTreeSet::from([UNMARKED]));
    }
    let (function, arguments) = as_call(text).filter(|_| depth < CHOICE_DEPTH_LIMIT)?;
    let branches = match (function.as_str(), &arguments[..]) {
        ("IIF", [_, then]) => vec![*then, "0"],
        ("IIF", [_, then, otherwise]) => vec![*then, *otherwise],
        ("DECODE", [_, pairs @ .., default]) if pairs.len() % 2 == 0 => {
            pairs.iter().skip(1).step_by(2).chain([default]).copied().collect()
        }
        ("DECODE", [_, pairs @ ..]) => pairs.iter().skip(1).step_by(2).copied().chain(["NULL"]).collect(),
        _ => return None,
    };
    let all = branches.into_iter().map(|branch| results(branch, depth + 1)).collect::<Option<Vec<_>>>()?;
    Some(all.into_iter().flatten().collect())
}
