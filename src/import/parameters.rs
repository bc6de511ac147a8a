//! The job's `[params]`: the mapping's parameters that the lookup names, and the importer's own.

use std::collections::{HashMap, HashSet};

use toml::Table;

use super::draft::{Notes, set};
use super::ports::type_of;
use super::xml::{Node, attribute, children, is_yes, name};
use crate::expr::leading_word;
use crate::value::date_format::DateFormat;
use crate::value::{Arena, Type, Value, text};

/// How PowerCenter reads a date when nothing says otherwise.
pub(super) const DATE_FORMAT: &str = "MM/DD/YYYY HH24:MI:SS";

/// The name of each `$$name` in a text.
pub(super) fn references(text: &str) -> impl Iterator<Item = &str> {
    text.split("$$").skip(1).map(leading_word).filter(|name| !name.is_empty())
}

/// Where a parameter of a whole mapping gets its value, if not from its declaration alone.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// The job has a persistent variable of that name.
    Saved,
    /// The workflow assigns it before the session.
    Assigned,
    /// Another pipeline sets it, or a mapplet has a parameter of the same name.
    Elsewhere,
}

/// Names are held in lower case.
#[derive(Default)]
pub(super) struct Parameters<'x> {
    variables: HashMap<String, Node<'x>>,
    /// The names that the importer's own parameters must avoid.
    mentioned: HashSet<String>,
    types: HashMap<String, Type>,
    /// Only a whole mapping has this.
    origins: Option<HashMap<String, Origin>>,
    /// Whether nothing gives a parameter another value than its declaration.
    are_initial: bool,
    pub table: Table,
}

fn declarations<'x>(container: Node<'x>) -> impl Iterator<Item = (String, Node<'x>)> {
    children(container, "MAPPINGVARIABLE").map(|node| (name(node).trim_start_matches('$').to_lowercase(), node))
}

impl<'x> Parameters<'x> {
    pub fn new(container: Option<Node<'x>>, texts: impl Iterator<Item = &'x str>) -> Self {
        let variables = container.into_iter().flat_map(declarations).collect();
        Self { variables, mentioned: texts.flat_map(references).map(str::to_lowercase).collect(), ..Self::default() }
    }

    /// `containers` are a mapping and its mapplets. With `are_initial`, its session is known to have no parameter file.
    pub fn of_mapping(containers: &[Node<'x>], are_initial: bool) -> Self {
        let (mut variables, mut origins) = (HashMap::new(), HashMap::new());
        for (name, node) in containers.iter().copied().flat_map(declarations) {
            if variables.insert(name.clone(), node).is_some_and(|other| other != node) {
                origins.insert(name, Origin::Elsewhere);
            }
        }
        let mentioned = variables.keys().cloned().collect();
        Self { variables, mentioned, origins: Some(origins), are_initial, ..Self::default() }
    }

    pub fn set_origin(&mut self, name: &str, origin: Origin) {
        self.origins.get_or_insert_default().entry(name.to_lowercase()).or_insert(origin);
    }

    pub fn origin(&self, name: &str) -> Option<Origin> {
        self.origins.as_ref()?.get(&name.to_lowercase()).copied()
    }

    /// The mapping's declaration of a parameter or variable.
    pub fn variable(&self, name: &str) -> Option<Node<'x>> {
        self.variables.get(&name.to_lowercase()).copied()
    }

    /// Declares a parameter of the importer's own, and returns the reference to it.
    pub fn own(&mut self, name: &str, default: Option<&str>) -> String {
        let mut name = name.to_owned();
        while self.types.contains_key(&name.to_lowercase()) || !self.mentioned.insert(name.to_lowercase()) {
            name.push('_');
        }
        self.add(&name, Type::String, default);
        format!("$${name}")
    }

    /// The name of a file or a table, in which each `$name` and `$$name` has become a parameter of the job.
    pub fn fill(&mut self, text: &str, notes: &mut Notes) -> String {
        let mut parts = text.split('$');
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts.filter(|part| !part.is_empty()) {
            let name = leading_word(part);
            if !name.is_empty() && self.declare(name, notes) == Type::Timestamp {
                notes.todo(format!("Check the name `{text}`: lkp writes the date $${name} as YYYY-MM-DD."));
            }
            filled += if name.is_empty() { "_" } else { "$$" };
            filled += part;
        }
        filled
    }

    /// Declares a parameter of the mapping.
    pub fn declare(&mut self, name: &str, notes: &mut Notes) -> Type {
        if let Some(ty) = self.types.get(&name.to_lowercase()) {
            return *ty;
        }
        let (variable, origin) = (self.variable(name), self.origin(name));
        let ty = variable.map_or(Type::String, |node| type_of(node, notes));
        if origin == Some(Origin::Saved) {
            return ty;
        }
        let default = match origin {
            Some(Origin::Assigned) => Err("the workflow assigns it before the session".to_owned()),
            _ => self.initial(name, ty, self.are_initial),
        };
        if let Err(why) = &default {
            notes.note(format!("$${name} must be given with --param: {why}."));
        }
        if origin == Some(Origin::Elsewhere) {
            notes.todo(format!("Give $${name} its value: another pipeline sets it, or a mapplet has its own."));
        } else if self.origins.is_none() && variable.is_some_and(|node| !is_yes(node, "ISPARAM")) {
            notes.note(format!("$${name} is a mapping variable. lkp keeps no value for it from one run to the next."));
        }
        if variable.is_some_and(|node| is_yes(node, "ISEXPRESSIONVARIABLE")) && self.origins.is_some() {
            notes.todo(format!("Write out the expression that $${name} holds: in lkp a parameter is a value."));
        }
        self.add(name, ty, default.ok().as_deref());
        ty
    }

    /// The initial value as lkp writes it, or why there is none. With `or_default`, that of the type stands in.
    pub fn initial(&self, name: &str, ty: Type, or_default: bool) -> Result<String, String> {
        match self.variable(name).map(|node| attribute(node, "DEFAULTVALUE")) {
            Some("") if or_default => Ok(match ty {
                Type::String => String::new(),
                Type::Timestamp => "1753-01-01".to_owned(),
                _ => "0".to_owned(),
            }),
            None | Some("") => Err("it has no initial value".to_owned()),
            Some(text) => {
                in_lkp_notation(text, ty).ok_or_else(|| format!("its initial value `{text}` is not a valid {ty}"))
            }
        }
    }

    fn add(&mut self, name: &str, ty: Type, default: Option<&str>) {
        self.types.insert(name.to_lowercase(), ty);
        match (ty, default) {
            (Type::String, Some(default)) => set(&mut self.table, name, default),
            _ => {
                let mut declaration = Table::new();
                set(&mut declaration, "type", ty.to_string());
                declaration.extend(default.map(|default| ("default".to_owned(), default.into())));
                set(&mut self.table, name, declaration);
            }
        }
    }
}

fn in_lkp_notation(value: &str, ty: Type) -> Option<String> {
    let as_date = || DateFormat::new(DATE_FORMAT).ok()?.parse(value.as_bytes()).filter(|_| ty == Type::Timestamp);
    match text::parse(value.as_bytes(), ty, &Arena::new()) {
        Ok(_) => Some(value.to_owned()),
        Err(_) => as_date().map(|moment| Value::Timestamp(moment).to_string()),
    }
}
