//! A Source Qualifier and its sources, as the job's input or as the source of a Joiner's lookup.

use std::collections::{BTreeSet, HashSet};

use toml::Table;

use super::datatype::{Datatype, Value, is_any_number};
use super::graph::{Class, Instance, Kind, Port};
use super::job::Job;
use super::settings::Layers;
use crate::error::Result;
use crate::expr::{is_number, quote_name};
use crate::import::draft::set;
use crate::import::names::plain;
use crate::import::select::{self, Item};
use crate::import::sql::{self, Token};
use crate::import::xml::{attribute, children, name};
use crate::value::Type;

/// A column that is read, for the port at this place.
struct Column {
    place: usize,
    name: String,
    datatype: Datatype,
}

impl<'a, 'x> Job<'a, 'x> {
    pub fn qualifier(&mut self) -> Result<()> {
        let instance = self.instance();
        let master_of = self.pipeline.masters.get(&self.at).copied();
        let mut sources: BTreeSet<usize> = instance.feeders().collect();
        let associated = children(instance.node, "ASSOCIATED_SOURCE_INSTANCE");
        sources.extend(associated.filter_map(|source| self.graph.find(Class::Source, &instance.sibling(name(source)))));
        let sources: Vec<_> = sources.into_iter().map(|at| &self.graph.instances[at]).collect();
        let medium = sources.first().map_or("", |source| self.settings.of(source).medium());
        let is_readable = sources.iter().all(|source| source.kind == Kind::Source)
            && (medium == "Relational" || medium == "File" && sources.len() == 1);
        if !is_readable || master_of.is_none() && self.pipeline.input != Some(self.at) {
            self.todo(match is_readable {
                true => "Bring its rows into the job's input or a lookup: a job has one input.".to_owned(),
                false => {
                    format!("Describe its source by hand: it is not exported, or the import cannot read `{medium}`.")
                }
            });
            return self.stand_in();
        }
        if let Some(joiner) = master_of {
            let name = self.claim_lookup(&self.graph.instances[joiner].name);
            self.joins.insert(joiner, (name, Table::new()));
        }
        self.refuse(instance, &["Pre SQL", "Post SQL"]);
        let mut keys = Table::new();
        let values = if medium == "File" {
            self.read_file(sources[0], &mut keys)
        } else {
            self.read_tables(&sources, &mut keys)
        };
        for (place, value) in values {
            let port = &instance.ports[place];
            let datatype = self.datatype(port);
            let value = self.convert(value, datatype, port.name);
            let value = self.with_default(port, value)?;
            self.values.insert((self.at, place), value);
        }
        match master_of.and_then(|joiner| self.joins.get_mut(&joiner)) {
            Some((_, source)) => *source = keys,
            None => self.input = keys,
        }
        Ok(())
    }

    /// Declares a column of what is being read in `keys`, and puts it in reach.
    pub fn read_column(&mut self, name: &str, datatype: Datatype, keys: &mut Table) -> Value {
        if let Some(types) = keys.entry("types").or_insert(Table::new().into()).as_table_mut() {
            set(types, name, datatype.ty.to_string());
        }
        if let Some((lookup, _)) = self.pipeline.masters.get(&self.at).and_then(|joiner| self.joins.get(joiner)) {
            return Value::new(self.lookup_column(&lookup.clone(), name, datatype.ty), datatype);
        }
        self.row_names.insert(name.to_lowercase());
        let value = self.declare(name, datatype);
        match self.lookup_columns.contains(&name.to_lowercase()) {
            true => Value::new(format!("input.{}", quote_name(name)), datatype),
            false => value,
        }
    }

    /// Keeps `let` and the variables from the names of columns that are read and perhaps not used.
    pub fn reserve<'n>(&mut self, columns: impl Iterator<Item = &'n str>) {
        if !self.is_master() {
            self.row_names.extend(columns.map(str::to_lowercase));
        }
    }

    /// The ports that feed the mapping, with their places. Only these are read.
    pub fn read_ports(&self) -> Vec<(usize, &'a Port<'x>)> {
        self.instance().ports.iter().enumerate().filter(|(_, port)| port.is_linked).collect()
    }

    pub fn note_dialect(&mut self) {
        let definitions = self.graph.instances.iter().map(|instance| attribute(instance.definition, "DATABASETYPE"));
        let kinds: BTreeSet<_> =
            definitions.filter(|kind| !["", "Flat File", "VSAM"].contains(kind) && !kind.starts_with("PWX")).collect();
        let kinds = if kinds.is_empty() { "its database".to_owned() } else { Vec::from_iter(kinds).join(" or ") };
        self.notes.has_own_sql = true;
        self.notes.note(format!("The SQL is as it was written for {kinds}. Rewrite it to run on another database."));
    }

    /// The name of a source's or target's table as a job has it, where `$name` is a parameter too.
    pub fn table_name(&mut self, instance: &Instance<'x>, [own, owner]: [&str; 2]) -> String {
        let layers = self.settings.of(instance);
        let table = Some(layers.get(own)).filter(|it| !it.is_empty()).unwrap_or(name(instance.definition));
        let parts = [layers.get(owner), table].into_iter().filter(|part| !part.is_empty());
        parts
            .map(|part| self.parameters.fill(part.trim_end_matches('.'), &mut self.notes))
            .collect::<Vec<_>>()
            .join(".")
    }

    fn read_tables(&mut self, sources: &[&'a Instance<'x>], keys: &mut Table) -> Vec<(usize, Value)> {
        let layers = self.settings.of(self.instance());
        set(keys, "url", self.connection(layers.connection(), "$Source"));
        let columns = match self.sql("query", layers.get("Sql Query")) {
            tokens if tokens.is_empty() => self.default_query(sources, &layers, keys),
            tokens => self.query_override(sources, &tokens, keys),
        };
        self.note_read_tables(keys, false);
        sources.iter().for_each(|source| self.reserve(source.ports.iter().map(|field| field.name)));
        let mut values = Vec::new();
        for Column { place, name, datatype } in columns {
            let value = self.read_column(&name, datatype, keys);
            let mut fields = sources.iter().filter_map(|source| source.ports.get(source.place(&name)?));
            if datatype.ty == Type::Timestamp && fields.next().is_some_and(|field| field.get("SCALE") == "0") {
                self.whole_seconds.insert(value.text.clone());
            }
            values.push((place, value));
        }
        values
    }

    fn sql(&mut self, what: &str, text: &'x str) -> Vec<Token<'x>> {
        let tokens = sql::tokens(text).map_err(|why| self.todo(format!("Its {what} is left out, as {why}: {text}")));
        let tokens = tokens.unwrap_or_default();
        if !tokens.is_empty() {
            self.note_dialect();
        }
        tokens
    }

    /// The query that PowerCenter writes from the links, the join, the filter and the number of sorted ports.
    fn default_query(&mut self, sources: &[&'a Instance<'x>], layers: &Layers<'x>, keys: &mut Table) -> Vec<Column> {
        let tables: Vec<_> =
            sources.iter().map(|it| self.table_name(it, ["Source Table Name", "Owner Name"])).collect();
        let qualifier = |table: &str| sql::table_name(table.rsplit('.').next().unwrap_or_default());
        let (mut columns, mut items, mut fields, mut taken) = (Vec::new(), Vec::new(), Vec::new(), HashSet::new());
        for (place, port) in self.read_ports() {
            let linked = port.from.map(|(at, field)| (&self.graph.instances[at], field));
            let found = linked.and_then(|(source, field)| {
                Some((sources.iter().position(|it| it.node == source.node)?, &source.ports[field]))
            });
            let Some((nth, field)) = found else {
                self.todo(format!("Select a column for `{}`: no field of a source is linked to it.", port.name));
                continue;
            };
            let column = sql::column_name(field.name);
            let column = if sources.len() > 1 { format!("{}.{column}", qualifier(&tables[nth])) } else { column };
            let name = unique(&mut taken, &[field.name, port.name]);
            items.push(if name == field.name { column.clone() } else { format!("{column} AS {name}") });
            fields.push(column);
            // A field with more places than its port is read as it is, and then rounded.
            let datatype = match (field.datatype, self.datatype(port)) {
                (Some(own), wanted) if own.ty == Type::Date && wanted.ty == Type::Timestamp => wanted,
                // Oracle's NUMBER with no precision has more digits than a double.
                (_, wanted) if is_any_number(field) && matches!(wanted.ty, Type::Int | Type::Decimal { .. }) => {
                    if self.is_master() { wanted } else { Type::String.into() }
                }
                _ => self.datatype(field),
            };
            columns.push(Column { place, name, datatype });
        }

        let (mut from, mut conditions) = (Vec::from_iter(tables.iter().map(|it| sql::table_name(it))), Vec::new());
        let mut join = self.sql("join", layers.get("User Defined Join"));
        if let (Some(0), Some(close)) = (join.iter().position(|it| it.is("{")), join.iter().position(|it| it.is("}"))) {
            // PowerCenter's own syntax for outer joins is that of a FROM clause.
            let inner = &join[1 + usize::from(join[1].is("oj"))..close];
            from.retain(|table| !inner.iter().any(|token| token.is(&qualifier(table))));
            from.insert(0, sql::verbatim(inner, &mut self.parameters, &mut self.notes));
            join.drain(..=close + usize::from(join.get(close + 1).is_some_and(|it| it.is("AND"))));
        } else if join.is_empty() && sources.len() > 1 {
            conditions = key_joins(sources, &tables.iter().map(|it| qualifier(it)).collect::<Vec<_>>());
        }
        let filter = self.sql("source filter", layers.get("Source Filter"));
        let (filter, order) = filter.split_at(select::order_start(&filter).unwrap_or(filter.len()));
        let clauses =
            [&join[..], filter].map(|it| &it[usize::from(it.first().is_some_and(|first| first.is("WHERE")))..]);
        // PowerCenter pastes them with AND between, and adds no brackets.
        conditions.extend(
            clauses
                .iter()
                .filter(|it| !it.is_empty())
                .map(|it| sql::verbatim(it, &mut self.parameters, &mut self.notes)),
        );
        if conditions.is_empty() && from.len() > 1 {
            self.todo("Add a WHERE that joins its tables: the export has no join and no foreign key.");
        }
        let sorted = layers.get("Number Of Sorted Ports").parse().unwrap_or(0).min(fields.len());
        let distinct = if layers.is("Select Distinct", "YES") { "DISTINCT " } else { "" };
        let mut tail =
            if conditions.is_empty() { String::new() } else { format!("\nWHERE {}", conditions.join("\n  AND ")) };
        if !order.is_empty() {
            tail += &format!("\n{}", sql::verbatim(order, &mut self.parameters, &mut self.notes));
        } else if sorted > 0 {
            tail += &format!("\nORDER BY {}", fields[..sorted].join(", "));
        }
        if tables.len() == 1 && tail.is_empty() && distinct.is_empty() && items == fields {
            set(keys, "table", tables[0].as_str());
            return columns;
        }
        if let Some(table) = tables.iter().find(|table| table.contains("$$")) {
            self.todo(format!("Write out {table} in the query: lkp does not paste text into SQL."));
        }
        set(keys, "query", format!("SELECT {distinct}{}\nFROM {}{tail}", items.join(", "), from.join(", ")));
        columns
    }

    /// PowerCenter gives the columns of an override to the linked ports by position, whatever they are called.
    fn query_override(&mut self, sources: &[&'a Instance<'x>], tokens: &[Token<'x>], keys: &mut Table) -> Vec<Column> {
        let (items, ports) = (select::items(tokens), self.read_ports());
        self.reserve(items.iter().filter_map(|item| item.name.as_deref()));
        let (mut columns, mut aliases, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
        let is_one_table =
            |source: &Instance<'_>| select::only_table(tokens).is_some_and(|it| it.is(name(source.definition)));
        if let ([star], [source]) = (&items[..], sources)
            && star.is_star()
            && is_one_table(source)
            && source.ports.len() >= ports.len()
        {
            for ((place, port), field) in ports.into_iter().zip(&source.ports) {
                let datatype = Datatype { width: field.datatype.and_then(|it| it.width), ..self.datatype(port) };
                columns.push(Column { place, name: field.name.to_owned(), datatype });
            }
        } else if items.len() < ports.len() || items.iter().any(Item::is_star) || !tokens[0].is_any(&["SELECT", "WITH"])
        {
            self.todo(format!(
                "Make its query a SELECT that lists a column for each of the {} linked ports.",
                ports.len()
            ));
        } else {
            let own_names: Vec<_> =
                items.iter().map(|it| it.name.as_ref().filter(|name| taken.insert(name.to_lowercase()))).collect();
            for (((place, port), item), own) in ports.into_iter().zip(&items).zip(own_names) {
                let name = match (own, item.alias) {
                    (Some(own), _) => own.clone(),
                    (None, None) => {
                        if item.is_assignment() {
                            self.todo(format!(
                                "Remove the `name =` before the column for `{}` in the query.",
                                port.name
                            ));
                        }
                        let name = unique(&mut taken, &[port.name]);
                        aliases.extend(item.end().map(|end| (end, format!(" AS {name}"))));
                        name
                    }
                    (None, Some(alias)) => {
                        let name = unique(&mut taken, &[alias.text]);
                        match name.strip_prefix(alias.text) {
                            Some(number) => aliases.push((alias.place, number.to_owned())),
                            None => self
                                .todo(format!("Give the column for `{}` a name of its own in the query.", port.name)),
                        }
                        name
                    }
                };
                // Nothing says how long or how exact the database's values are, unless they are a source's field.
                let mut fields = sources.iter().filter_map(|it| it.ports[it.place(&item.column()?)?].datatype);
                let datatype = match (fields.next(), self.datatype(port).ty) {
                    (Some(field), Type::Decimal { .. }) if is_number(field.ty) => field,
                    (Some(field), Type::String) if field.ty == Type::String => field,
                    (None, Type::Decimal { .. } | Type::Int) if item.column().is_none() && !self.is_master() => {
                        Type::String.into()
                    }
                    (_, ty) => ty.into(),
                };
                columns.push(Column { place, name, datatype });
            }
        }
        set(keys, "query", sql::verbatim_with(tokens, &aliases, &mut self.parameters, &mut self.notes));
        columns
    }
}

/// The first of these names that is free. Any but the first is made plain, since it is written into SQL.
fn unique(taken: &mut HashSet<String>, wanted: &[&str]) -> String {
    let last = format!(
        "{}{}",
        if wanted[wanted.len() - 1].starts_with(char::is_alphabetic) { "" } else { "c" },
        plain(wanted[wanted.len() - 1])
    );
    let numbered = (taken.len()..).map(|number| format!("{last}_{number}"));
    let mut names = wanted[..wanted.len() - 1].iter().map(|it| (*it).to_owned()).chain([last.clone()]).chain(numbered);
    names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default()
}

/// The terms that join each foreign key to the primary key of another of the sources.
fn key_joins(sources: &[&Instance<'_>], tables: &[String]) -> Vec<String> {
    let mut terms = Vec::new();
    for (source, table) in sources.iter().zip(tables) {
        for field in &source.ports {
            let is_referenced = |other: &&Instance<'_>| {
                other.node != source.node && name(other.definition) == field.get("REFERENCEDTABLE")
            };
            if let Some(nth) = sources.iter().position(is_referenced) {
                let [own, other] = [field.name, field.get("REFERENCEDFIELD")].map(sql::column_name);
                terms.push(format!("{}.{other} = {table}.{own}", tables[nth]));
            }
        }
    }
    terms
}
