//! The values of an instance's ports, and the Expression transformation.
//!
//! PowerCenter computes the input ports, then the variable ports from top to bottom, then the output ports.

use std::collections::HashSet;

use toml::Table;

use super::datatype::{Datatype, Value, literal};
use super::definitions::may_fail;
use super::flow::{DELETE, INSERT, UPDATE};
use super::graph::{Instance, Kind, Port};
use super::job::Job;
use super::syntax::{as_call, clean, mentions, operand, pieces};
use crate::error::Result;
use crate::expr::{is_number, quote_name};
use crate::import::draft::set;
use crate::import::parameters::Origin;
use crate::import::xml::attribute;
use crate::value::Type;

/// A longer conversion gets a name, so that a chain of them stays readable.
const INLINE_LIMIT: usize = 100;
const SETTERS: [&str; 4] = ["SETVARIABLE", "SETMAXVARIABLE", "SETMINVARIABLE", "SETCOUNTVARIABLE"];

fn is_variable(port: &Port<'_>) -> bool {
    port.has_role("LOCAL VARIABLE") || port.has_role("VARIABLE")
}

/// Whether PowerCenter computes it. It skips an output port that feeds nothing.
fn is_computed(port: &Port<'_>) -> bool {
    is_variable(port) || port.is_output && !port.is_input && port.is_linked
}

/// The mapping variables that the ports of an instance set, in lower case.
fn variables_set_by(instance: &Instance<'_>) -> Vec<String> {
    let ports = instance.ports.iter().filter(|port| instance.kind == Kind::Expression && is_computed(port));
    let variable = |text: String| {
        let (_, arguments) = as_call(&text).filter(|(function, _)| SETTERS.contains(&function.as_str()))?;
        Some(arguments.first()?.strip_prefix("$$")?.to_lowercase())
    };
    ports.filter_map(|port| variable(clean(port.get("EXPRESSION")))).collect()
}

/// The type of a variable for a port. PowerCenter does not hold a port to its number of whole digits.
fn roomy(datatype: Datatype) -> Datatype {
    match datatype.ty {
        Type::Decimal { precision, scale } => Type::Decimal { precision: precision.max(38), scale }.into(),
        _ => datatype,
    }
}

impl Job<'_, '_> {
    pub fn datatype(&mut self, port: &Port<'_>) -> Datatype {
        port.datatype.unwrap_or_else(|| {
            if port.is_linked || port.from.is_some() {
                self.todo(format!("Choose a type for `{}`: lkp has no `{}`.", port.name, port.get("DATATYPE")));
            }
            Type::String.into()
        })
    }

    /// The value that the link into a port brings, before any conversion.
    pub fn linked_value(&mut self, port: &Port<'_>) -> Option<Value> {
        let from = port.from?;
        if self.graph.instances[from.0].kind == Kind::Sequence {
            return Some(self.sequence_value(from));
        }
        self.values.get(&from).cloned()
    }

    /// The value of each input port, in the port's type and with its default in place of NULL.
    pub fn inputs(&mut self) -> Result<Vec<Option<Value>>> {
        let ports = self.instance().ports.iter();
        ports.map(|port| port.is_input.then(|| self.input(port)).transpose()).collect()
    }

    fn input(&mut self, port: &Port<'_>) -> Result<Value> {
        let datatype = self.datatype(port);
        let Some(linked) = self.linked_value(port) else { return self.with_default(port, Value::null(datatype.ty)) };
        let is_new_date = linked.ty() == Type::String && datatype.ty == Type::Timestamp;
        let value = self.convert(linked, datatype, port.name);
        let value = self.with_default(port, value)?;
        Ok(if is_new_date || value.text.len() > INLINE_LIMIT { self.define(port.name, value) } else { value })
    }

    pub fn with_default(&mut self, port: &Port<'_>, value: Value) -> Result<Value> {
        self.with_default_where(port, &format!("ISNULL({})", value.text), value)
    }

    /// The value, or the port's default in the rows for which `test` is true.
    pub fn with_default_where(&mut self, port: &Port<'_>, test: &str, value: Value) -> Result<Value> {
        let (text, datatype) = (clean(port.get("DEFAULTVALUE")), self.datatype(port));
        if text.is_empty() || port.is_output && text.eq_ignore_ascii_case("ERROR('transformation error')") {
            return Ok(value);
        }
        let default = self.expression(&format!("the default of `{}`", port.name), &text, &[], datatype.ty)?;
        let default = self.convert(default, datatype, port.name);
        let mut filled = self.typed(format!("IIF({test}, {}, {})", default.text, value.text), datatype.ty);
        filled.datatype.width = datatype.width;
        Ok(self.define(port.name, filled))
    }

    /// Hands on the value of each port that is both an input and an output.
    pub fn publish(&mut self, inputs: &[Option<Value>]) {
        let values = inputs.iter().enumerate().filter_map(|(place, value)| Some(((self.at, place), value.clone()?)));
        self.values.extend(Vec::from_iter(values));
    }

    pub fn pass_ports(&mut self) -> Result<()> {
        let inputs = self.inputs()?;
        self.publish(&inputs);
        Ok(())
    }

    /// Keeps the rest of the job whole around an instance that has a `todo`. Its own results are NULL.
    pub fn stand_in(&mut self) -> Result<()> {
        for (place, port) in self.instance().ports.iter().enumerate().filter(|(_, port)| port.is_linked) {
            let ty = port.datatype.map_or(Type::String, |datatype| datatype.ty);
            let value = self.linked_value(port).unwrap_or_else(|| {
                let unknown = Value { datatype: port.datatype.unwrap_or(ty.into()), ..Value::null(ty) };
                self.define(port.name, unknown)
            });
            self.values.insert((self.at, place), value);
        }
        Ok(())
    }

    pub fn expression_ports(&mut self) -> Result<()> {
        let instance = self.instance();
        let mut values = self.inputs()?;
        self.publish(&values);
        let variables = || instance.ports.iter().enumerate().filter(|(_, port)| is_variable(port));

        // A port that names itself or a later one reads the previous row. Both ends of that must be variables.
        let mut carried = HashSet::new();
        for (place, port) in variables() {
            let named = pieces(port.get("EXPRESSION")).filter_map(|piece| instance.place(piece));
            carried.extend(
                named.filter(|it| *it >= place && is_variable(&instance.ports[*it])).flat_map(|it| [it, place]),
            );
        }
        let mut names = vec![None; values.len()];
        for (place, port) in variables().filter(|(place, _)| carried.contains(place)) {
            let (name, datatype) = (self.claim(port.name), roomy(self.datatype(port)));
            values[place] = Some(self.declare(&name, datatype));
            names[place] = Some(name);
        }
        for (place, port) in variables() {
            let (value, is_plain) = self.computed(port, &values)?;
            let Some(name) = &names[place] else {
                values[place] = Some(if is_plain { value } else { self.define(port.name, value) });
                continue;
            };
            let ty = roomy(self.datatype(port)).ty;
            let initial = match ty {
                Type::String => "''",
                Type::Timestamp => "'0001-01-01'",
                _ if is_number(ty) => "0",
                _ => "NULL",
            };
            let state = Table::from_iter([("initial".to_owned(), initial.into())]);
            self.add_variable(name, ty, value.text, self.flow.variable_test(), state);
        }
        for (place, port) in instance.ports.iter().enumerate().filter(|(_, it)| is_computed(it) && !is_variable(it)) {
            let (value, is_plain) = self.computed(port, &values)?;
            let default = clean(port.get("DEFAULTVALUE"));
            let rejects = default.is_empty() || as_call(&default).is_some_and(|(function, _)| function == "ERROR");
            if !rejects && (may_fail(&value.text) || mentions(&value.text, &["ERROR"])) {
                self.todo(format!(
                    "Test `{}` for errors with IIF: lkp cannot put `{default}` in their place.",
                    port.name
                ));
            }
            let value = if is_plain { value } else { self.define(port.name, value) };
            self.values.insert((self.at, place), value);
        }
        Ok(())
    }

    /// The value of a port's expression, and whether that is only another value under a new name.
    fn computed(&mut self, port: &Port<'_>, values: &[Option<Value>]) -> Result<(Value, bool)> {
        let (text, datatype) = (clean(port.get("EXPRESSION")), self.datatype(port));
        let known = match as_call(&text) {
            Some((function, arguments)) if SETTERS.contains(&function.as_str()) => {
                Some(self.set_variable(&function, &arguments, values)?)
            }
            _ if text.is_empty() => Some(Value::null(datatype.ty)),
            _ => self.instance().place(&text).and_then(|place| values[place].clone()),
        };
        let before = known.as_ref().map(|value| value.text.clone());
        let value = match known {
            Some(value) => value,
            None => self.expression(&format!("`{}`", port.name), &text, values, datatype.ty)?,
        };
        let value = self.convert(value, datatype, port.name);
        let is_plain = before.as_ref() == Some(&value.text);
        Ok((value, is_plain))
    }

    /// Settles where each mapping variable gets the value that it starts with.
    pub fn find_variable_origins(&mut self) {
        let assignments = self.settings.components().filter(|it| attribute(*it, "TYPE").starts_with("Pre-session var"));
        for pair in assignments.flat_map(|it| it.descendants()).filter(|it| it.has_tag_name("VALUEPAIR")) {
            self.parameters.set_origin(attribute(pair, "NAME").trim_start_matches('$'), Origin::Assigned);
        }
        for at in &self.pipeline.instances {
            for variable in variables_set_by(&self.graph.instances[*at]) {
                self.parameters.set_origin(&variable, Origin::Saved);
                self.row_names.insert(variable);
            }
        }
        for variable in self.graph.instances.iter().flat_map(variables_set_by) {
            self.parameters.set_origin(&variable, Origin::Elsewhere);
        }
    }

    /// The keys that say what a mapping variable starts with.
    fn variable_start(&mut self, name: &str, ty: Type) -> Table {
        let mut state = Table::new();
        if self.parameters.origin(name) != Some(Origin::Saved) {
            self.parameters.declare(name, &mut self.notes);
            set(&mut state, "initial", format!("$${name}"));
            return state;
        }
        match self.parameters.initial(name, ty, true) {
            Ok(value) => set(&mut state, "initial", if is_number(ty) { value } else { literal(&value) }),
            Err(why) => self.todo(format!("Give the variable `{name}` an `initial`: {why}.")),
        }
        set(&mut state, "persist", true);
        self.notes.note(format!("$${name} starts at `initial`: the value that PowerCenter has saved is not exported."));
        state
    }

    /// Translates a call of `SETVARIABLE` or its kin, and returns its result.
    fn set_variable(&mut self, function: &str, arguments: &[&str], values: &[Option<Value>]) -> Result<Value> {
        let name = arguments.first().and_then(|first| first.strip_prefix("$$")).unwrap_or_default();
        let is_new = !self.types.contains_key(&(String::new(), name.to_lowercase()));
        let is_whole = arguments.len() == if function == "SETCOUNTVARIABLE" { 1 } else { 2 };
        let declared = self.parameters.variable(name).filter(|_| is_new && is_whole && name == quote_name(name));
        let Some((node, datatype)) = declared.and_then(|node| Some((node, Datatype::of(node, "")?))) else {
            self.todo(format!(
                "Rewrite {function}({}): it must set a mapping variable, once, whose name no column has.",
                arguments.join(", ")
            ));
            return Ok(Value::null(Type::String));
        };
        let (ty, saved) = (datatype.ty, self.declare(name, datatype));
        let state = self.variable_start(name, ty);
        let own = &saved.text;
        if function == "SETCOUNTVARIABLE" {
            let [adds, takes] = [INSERT, DELETE].map(|kind| self.flow.row_type.test(&[kind]));
            let step = match (adds.as_deref(), takes.as_deref()) {
                (Some("TRUE"), _) => "1".to_owned(),
                (adds, takes) => {
                    format!("DECODE(TRUE, {}, 1, {}, -1, 0)", adds.unwrap_or("FALSE"), takes.unwrap_or("FALSE"))
                }
            };
            self.add_variable(name, ty, format!("{own} + {step}"), self.flow.variable_test(), state);
            return Ok(saved);
        }
        let given = match self.instance().place(arguments[1]).and_then(|place| values[place].clone()) {
            Some(port) => port,
            None => self.expression(&format!("the value of $${name}"), arguments[1], values, ty)?,
        };
        let given = operand(&self.convert(given, datatype, name).text);
        let kinds: &[u8] = if function == "SETVARIABLE" { &[INSERT, UPDATE] } else { &[INSERT] };
        let test = self.flow.row_type.test(kinds).unwrap_or_else(|| "FALSE".to_owned());
        let when = self.flow.narrowed(&test).variable_test();
        if function != "SETVARIABLE" {
            let extreme = if function == "SETMAXVARIABLE" { "GREATEST" } else { "LEAST" };
            self.add_variable(name, ty, format!("{extreme}({own}, COALESCE({given}, {own}))"), when, state);
            return Ok(saved);
        }
        // The last value that was set is compared with the run's first, and the higher or lower one is saved.
        let latest_name = self.claim(&format!("{name}_latest"));
        let latest = self.declare(&latest_name, datatype).text;
        self.add_variable(&latest_name, ty, format!("COALESCE({given}, {latest})"), when.clone(), Table::new());
        let current = self.typed(format!("COALESCE({latest}, $${name})"), ty);
        let extreme = if attribute(node, "AGGFUNCTION").eq_ignore_ascii_case("MIN") { "LEAST" } else { "GREATEST" };
        self.add_variable(name, ty, format!("{extreme}($${name}, {})", current.text), when, state);
        Ok(current)
    }
}
