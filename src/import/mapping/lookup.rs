//! A Lookup transformation inside a mapping. Its source, condition and cache are translated as for a lookup alone.

use std::collections::{HashMap, HashSet};

use toml::Table;

use super::datatype::{Datatype, Value, literal};
use super::flow::{DELETE, INSERT, REJECT, UPDATE};
use super::graph::{Class, Kind, Port};
use super::job::Job;
use super::syntax::pieces;
use crate::error::Result;
use crate::expr::{Signature, quote_name};
use crate::import::discover::Use;
use crate::import::draft::{Draft, Notes, set};
use crate::import::ports::Ports;
use crate::import::properties::Properties;
use crate::import::repository::folder_of;
use crate::value::Type;

/// An unconnected lookup.
#[derive(Clone)]
pub(super) struct Callable {
    pub name: String,
    pub inputs: Vec<Datatype>,
    pub result: Datatype,
    /// The width of the return port, if the source may have longer strings.
    pub cut: Option<usize>,
}

impl Callable {
    pub fn signature(&self) -> Signature {
        Signature {
            lookup: 0,
            inputs: self.inputs.iter().map(|it| it.ty).collect(),
            result: self.result.ty,
            can_fail: true,
        }
    }
}

/// A filter for a source whose key PowerCenter would cut. lkp cannot, so such a key fails the run.
pub(super) fn length_guard(column: &str, width: usize) -> String {
    let message = literal(&format!("a value of {column} has more than the {width} characters of its port"));
    format!("IIF(LENGTH({column}) > {width}, ABORT({message}), TRUE)")
}

impl<'x> Job<'_, 'x> {
    /// The type of a column of the lookup, which the keys declare. Only a table's definition bounds its strings.
    fn column_type(&self, keys: &Table, port: &Port<'_>) -> Option<Datatype> {
        let (instance, source) = (self.instance(), keys.get("source")?);
        let ty = source.get("types")?.get(port.name)?.as_str()?.parse().ok()?;
        let layers = self.settings.of(instance);
        let is_table =
            ty == Type::String && source.get("url").is_some() && layers.get("Lookup Sql Override").is_empty();
        let (folder, table) = (folder_of(instance.definition), layers.get("Lookup table name"));
        let width = is_table.then(|| self.settings.repository.column_width(folder, table, port.name));
        Some(Datatype { ty, width: width.flatten() })
    }

    pub fn connected_lookup(&mut self) -> Result<()> {
        let (instance, inputs) = (self.instance(), self.inputs()?);
        self.publish(&inputs);
        let wired = instance.ports.iter().zip(&inputs).filter_map(|(port, value)| {
            Some((port.name.to_lowercase(), (value.as_ref()?.text.clone(), value.as_ref()?.ty())))
        });
        let name = self.claim_lookup(&instance.name);
        let mut keys = self.lookup_keys(&name, wired.collect())?;
        keys.extend(self.flow.condition.clone().map(|when| ("when".to_owned(), when.into())));

        let is_dynamic = keys.get("cache").and_then(toml::Value::as_str) == Some("dynamic");
        let mut columns = Vec::new();
        for (place, port) in instance.ports.iter().enumerate() {
            if port.has_role("DYNLOOKUP") || port.name.eq_ignore_ascii_case("NewLookupRow") {
                let flag = self.lookup_column(&name, "NewLookupRow", Type::Int);
                if port.is_linked && !is_dynamic {
                    self.todo("Remove NewLookupRow, or make the cache dynamic.");
                }
                self.values.insert((self.at, place), Value::new(flag, Type::Int));
            } else if let Some(datatype) = self.column_type(&keys, port) {
                let column = Value::new(self.lookup_column(&name, port.name, datatype.ty), datatype);
                columns.extend((port.is_linked && !port.is_input).then_some((place, port, column)));
            } else if port.is_linked && !port.is_input {
                self.todo(format!("Select `{}` in its query: the mapping uses it.", port.name));
            }
        }
        set(&mut keys, "returns", Vec::from_iter(columns.iter().map(|(_, port, _)| port.name)));
        // A dynamic lookup gives a row even where it has had no match.
        let missed = (!is_dynamic).then(|| format!("NOT {}", self.lookup_column(&name, "Matched", Type::Bool)));
        if is_dynamic {
            self.dynamic_keys(&mut keys);
        }
        if keys.get("on_multiple").and_then(toml::Value::as_str) == Some("all") {
            self.flow.multipliers.push(name.clone());
            self.multipliers.push(name);
        }
        self.lookups.push(with_source_last(keys));
        for (place, port, column) in columns {
            let value = column.cut(port.datatype.and_then(|it| it.width));
            let test = missed.clone().unwrap_or_else(|| format!("ISNULL({})", value.text));
            let value = self.with_default_where(port, &test, value)?;
            self.values.insert((self.at, place), value);
        }
        Ok(())
    }

    /// The unconnected lookup that an expression of the present instance knows by this name.
    pub fn callable(&mut self, called: &str) -> Result<Option<Callable>> {
        let found = self.graph.find(Class::Transformation, &self.instance().sibling(called));
        let Some(at) = found.filter(|at| self.graph.instances[*at].kind == Kind::Lookup) else { return Ok(None) };
        if !self.callables.contains_key(&at) {
            let caller = std::mem::replace(&mut self.at, at);
            let callable = self.unconnected_lookup();
            self.at = caller;
            self.callables.extend(callable?.map(|callable| (at, callable)));
        }
        Ok(self.callables.get(&at).cloned())
    }

    fn unconnected_lookup(&mut self) -> Result<Option<Callable>> {
        let instance = self.instance();
        let layers = self.settings.of(instance);
        let gives_one_value = !layers.is("Dynamic Lookup Cache", "YES")
            && !layers.is("Lookup policy on multiple match", "Use All Values");
        let returned = instance.ports.iter().find(|port| port.has_role("RETURN") && gives_one_value);
        let Some(returned) = returned else { return Ok(None) };
        let name = self.claim_lookup(&instance.name);
        let mut keys = self.lookup_keys(&name, HashMap::new())?;
        let ports = || instance.ports.iter().filter(|port| port.is_input);
        let inputs: Vec<_> = ports().map(|port| self.datatype(port)).collect();
        set(
            &mut keys,
            "inputs",
            Table::from_iter(ports().zip(&inputs).map(|(port, it)| (port.name.to_owned(), it.ty.to_string().into()))),
        );
        set(&mut keys, "returns", vec![returned.name]);
        let result = self.column_type(&keys, returned).unwrap_or_else(|| {
            self.todo(format!("Select `{}` in its query: it is the return port.", returned.name));
            self.datatype(returned)
        });
        self.unconnected.push(with_source_last(keys));
        Ok(Some(Callable { name, inputs, result, cut: returned.datatype.and_then(|it| it.width) }))
    }

    /// The keys that say what is looked up where. `wired` has the value and the type of each input port.
    fn lookup_keys(&mut self, name: &str, wired: HashMap<String, (String, Type)>) -> Result<Table> {
        let (instance, mut notes) = (self.instance(), Notes::default());
        let layers = self.settings.of(instance);
        let compared: HashSet<_> = pieces(layers.get("Lookup condition")).map(str::to_lowercase).collect();
        let mut ports = Ports::read(instance.definition, &mut notes)?;
        if layers.element("FLATFILE").is_none() && !layers.is("Dynamic Lookup Cache", "YES") {
            // PowerCenter asks the database only for these, so the table need not have the others.
            let is_used =
                |port: &Port<'_>| port.is_input || port.is_linked || port.has_role("RETURN") && wired.is_empty();
            ports.retain(|it| {
                compared.contains(&it.to_lowercase())
                    || instance.place(it).is_some_and(|at| is_used(&instance.ports[at]))
            });
        }
        let used = Use { session: self.settings.session.cloned(), ..Use::default() };
        let properties = Properties::new(instance.definition, &self.settings.overrides(instance), &mut notes);
        let parameters = std::mem::take(&mut self.parameters);
        let mut draft = Draft::new(name.to_owned(), &used, &ports, properties, parameters, notes);
        draft.wired = Some(wired);
        let is_file = crate::import::job::source_and_condition(&mut draft).is_file;
        draft.properties.report_rest(&mut draft.notes);
        let Draft { parameters, notes, lookup: mut keys, mut source, .. } = draft;
        self.parameters = parameters;
        self.adopt(notes);
        if layers.get("Lookup condition").starts_with('$') {
            self.todo("Write out its condition: the names of the ports are not those of the job.");
        }

        let place = if is_file {
            let keys =
                instance.ports.iter().filter(|it| it.has_role("LOOKUP") && compared.contains(&it.name.to_lowercase()));
            let guards: Vec<_> =
                keys.filter_map(|it| Some(length_guard(&quote_name(it.name), it.datatype?.width?))).collect();
            source.extend((!guards.is_empty()).then(|| ("filter".to_owned(), guards.join(" AND ").into())));
            ("path", self.file(instance, ["Lookup source file directory", "Lookup source filename"]))
        } else {
            self.note_read_tables(&source, keys.get("cache").and_then(toml::Value::as_str) == Some("none"));
            let named =
                Some(layers.connection()).filter(|it| !it.is_empty()).unwrap_or(layers.get("Connection Information"));
            if source.contains_key("query") {
                self.note_dialect();
            }
            ("url", self.connection(named, "$Target"))
        };
        set(&mut keys, "source", Table::from_iter([(place.0.to_owned(), place.1.into())].into_iter().chain(source)));
        Ok(keys)
    }

    fn dynamic_keys(&mut self, keys: &mut Table) {
        let row_type = self.flow.row_type.clone();
        if row_type.test(&[DELETE, REJECT]).is_some() {
            self.todo("Set `row_type` and `when`: in lkp a row that is marked for delete leaves the cache.");
        } else if row_type.test(&[INSERT]).as_deref() != Some("TRUE") && row_type.test(&[UPDATE]).is_some() {
            set(keys, "row_type", row_type.value);
        }
        if let Some(condition) = keys.get("update_condition").and_then(toml::Value::as_str) {
            self.typed(condition.to_owned(), Type::Bool);
        }
        let instance = self.instance();
        for (column, text) in keys.get_mut("assign").and_then(toml::Value::as_table_mut).into_iter().flatten() {
            let Some(port) = instance.place(column).map(|place| &instance.ports[place]) else { continue };
            let (datatype, written) = (self.datatype(port), text.as_str().unwrap_or_default());
            let mut inputs = (0..instance.ports.len()).filter_map(|place| self.values.get(&(self.at, place)));
            let known = inputs.find(|value| value.text == written).cloned();
            let value = known.unwrap_or_else(|| self.typed(written.to_owned(), datatype.ty));
            *text = self.convert(value, datatype, column).text.into();
        }
    }
}

fn with_source_last(keys: Table) -> Table {
    let (source, others): (Vec<_>, Vec<_>) = keys.into_iter().partition(|(key, _)| key == "source");
    others.into_iter().chain(source).collect()
}
