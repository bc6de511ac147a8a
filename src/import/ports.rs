//! A lookup's ports and their types.

use std::collections::HashMap;

use toml::Table;

use super::draft::Notes;
use super::xml::{Node, attribute, children, has_role, name};
use crate::error::{Error, Result};
use crate::value::Type;

const PORT_LIMIT: usize = 4096;

pub(super) struct Port<'x> {
    pub node: Node<'x>,
    pub name: &'x str,
    pub ty: Type,
}

impl<'x> Port<'x> {
    fn is(&self, role: &str) -> bool {
        has_role(self.node, role)
    }

    pub fn is_input(&self) -> bool {
        self.is("INPUT")
    }

    /// Whether it is a column of the source.
    pub fn is_lookup(&self) -> bool {
        self.is("LOOKUP") && !self.is_new_lookup_row()
    }

    pub fn is_output(&self) -> bool {
        self.is("OUTPUT") || self.is_return()
    }

    pub fn is_return(&self) -> bool {
        self.is("RETURN")
    }

    pub fn is_new_lookup_row(&self) -> bool {
        self.is("DYNLOOKUP") || self.name.eq_ignore_ascii_case("NewLookupRow")
    }

    /// The port or expression from which a dynamic cache fills it.
    pub fn associated(&self) -> &'x str {
        let texts = ["REF_FIELD", "EXPRESSION"].map(|key| attribute(self.node, key).trim());
        texts.into_iter().find(|text| !text.is_empty()).unwrap_or_default()
    }

    pub fn is_sequence(&self) -> bool {
        self.associated().eq_ignore_ascii_case("Sequence-Id")
    }

    /// Its default value, unless that is the one which the Designer gives every output port.
    pub fn default(&self) -> Option<&'x str> {
        let text = attribute(self.node, "DEFAULTVALUE").trim();
        (!text.is_empty() && !text.eq_ignore_ascii_case("ERROR('transformation error')")).then_some(text)
    }
}

#[derive(Default)]
pub(super) struct Ports<'x> {
    pub all: Vec<Port<'x>>,
    /// By name in lower case.
    places: HashMap<String, usize>,
}

impl<'x> Ports<'x> {
    pub fn read(lookup: Node<'x>, notes: &mut Notes) -> Result<Self> {
        if children(lookup, "TRANSFORMFIELD").nth(PORT_LIMIT).is_some() {
            return Err(Error::job("the lookup has more than 4,096 ports, the limit for a table's columns")
                .with_hint("delete the ports that it does not use, and export it again"));
        }
        let mut ports = Self::default();
        for node in children(lookup, "TRANSFORMFIELD") {
            let mut port = Port { node, name: name(node), ty: type_of(node, notes) };
            if port.is_sequence() {
                port.ty = Type::Int;
            }
            if port.name.is_empty() || ports.find(port.name).is_some() {
                notes.todo(format!("A port is left out, as its name `{}` is empty or taken.", port.name));
            } else if port.is_input() || port.is_lookup() || port.is_new_lookup_row() {
                ports.places.insert(port.name.to_lowercase(), ports.all.len());
                ports.all.push(port);
            } else {
                notes.note(format!("`{}` is neither an input nor a lookup port, and is left out.", port.name));
            }
        }
        Ok(ports)
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.all.retain(|port| keep(port.name));
        self.places = self.all.iter().enumerate().map(|(place, port)| (port.name.to_lowercase(), place)).collect();
    }

    pub fn place(&self, name: &str) -> Option<usize> {
        self.places.get(&name.to_lowercase()).copied()
    }

    pub fn find(&self, name: &str) -> Option<&Port<'x>> {
        self.place(name).map(|place| &self.all[place])
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Port<'x>> {
        self.all.iter().filter(|port| port.is_input())
    }

    pub fn columns(&self) -> impl Iterator<Item = &Port<'x>> {
        self.all.iter().filter(|port| port.is_lookup())
    }
}

pub(super) fn types<'p>(ports: impl IntoIterator<Item = &'p Port<'p>>) -> Table {
    ports.into_iter().map(|port| (port.name.to_owned(), port.ty.to_string().into())).collect()
}

pub(super) fn names<'p>(ports: impl IntoIterator<Item = &'p Port<'p>>) -> Vec<&'p str> {
    ports.into_iter().map(|port| port.name).collect()
}

/// The type of a port or a mapping parameter.
pub(super) fn type_of(node: Node<'_>, notes: &mut Notes) -> Type {
    let [datatype, precision, scale] = ["DATATYPE", "PRECISION", "SCALE"].map(|key| attribute(node, key).trim());
    let ty = match datatype.to_ascii_lowercase().as_str() {
        "string" | "nstring" | "text" | "ntext" => Some(Type::String),
        "small integer" | "integer" | "bigint" => Some(Type::Int),
        "decimal" => format!("decimal({precision},{})", if scale.is_empty() { "0" } else { scale }).parse().ok(),
        "double" | "real" => Some(Type::Double),
        "date/time" => Some(Type::Timestamp),
        "binary" => Some(Type::Binary),
        _ => None,
    };
    ty.unwrap_or_else(|| {
        let name = name(node);
        notes.note(format!("`{name}` is a string here: lkp has no type `{datatype}` ({precision},{scale})."));
        Type::String
    })
}
