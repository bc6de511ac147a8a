//! What the parts of a translation share.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use toml::{Table, Value};

use super::discover::Use;
use super::parameters::Parameters;
use super::ports::Ports;
use super::properties::Properties;
use crate::value::Type;

#[derive(Default, Serialize)]
pub(crate) struct Notes {
    /// What must be done by hand before the job can run.
    pub todo: Vec<String>,
    /// What was left out, or behaves differently.
    pub notes: Vec<String>,
    /// Whether the job has SQL that only some databases can run.
    #[serde(skip)]
    pub has_own_sql: bool,
    #[serde(skip)]
    said: HashSet<String>,
}

impl Notes {
    pub(super) fn todo(&mut self, text: impl Into<String>) {
        let text = text.into();
        self.todo.extend(self.said.insert(text.clone()).then_some(text));
    }

    pub(super) fn note(&mut self, text: impl Into<String>) {
        let text = text.into();
        self.notes.extend(self.said.insert(text.clone()).then_some(text));
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.has_own_sql |= other.has_own_sql;
        other.todo.into_iter().for_each(|text| self.todo(text));
        other.notes.into_iter().for_each(|text| self.note(text));
    }
}

/// A job in the making.
pub(super) struct Draft<'a, 'x> {
    /// The lookup's name in the job.
    pub name: String,
    pub used: &'a Use<'x>,
    pub ports: &'a Ports<'x>,
    pub properties: Properties<'x>,
    pub parameters: Parameters<'x>,
    pub notes: Notes,
    /// The bytes of default values written so far. An input port's is written wherever the port is named.
    pub default_bytes: usize,
    /// The keys of `[[lookup]]`.
    pub lookup: Table,
    /// The keys of its `source`.
    pub source: Table,
    /// In a whole mapping, the expression and the type of each linked input port, by its name in lower case.
    pub wired: Option<HashMap<String, (String, Type)>>,
}

impl<'a, 'x> Draft<'a, 'x> {
    /// A draft of a lookup alone, with no keys yet.
    pub fn new(
        name: String,
        used: &'a Use<'x>,
        ports: &'a Ports<'x>,
        properties: Properties<'x>,
        parameters: Parameters<'x>,
        notes: Notes,
    ) -> Self {
        let (lookup, source) = (Table::new(), Table::new());
        Self { name, used, ports, properties, parameters, notes, default_bytes: 0, lookup, source, wired: None }
    }

    pub fn is_in_mapping(&self) -> bool {
        self.wired.is_some()
    }

    pub fn wired_value(&self, port: &str) -> Option<(String, Type)> {
        self.wired.as_ref()?.get(&port.to_lowercase()).cloned()
    }
}

pub(super) fn set(table: &mut Table, key: &str, value: impl Into<Value>) {
    table.insert(key.to_owned(), value.into());
}

/// Sets a list or a table, unless it is empty.
pub(super) fn set_if_any(table: &mut Table, key: &str, value: impl Into<Value>) {
    match value.into() {
        Value::Array(list) if list.is_empty() => {}
        Value::Table(entries) if entries.is_empty() => {}
        value => set(table, key, value),
    }
}
