//! One pipeline, as one session runs it, as the keys of a job.

use std::collections::{HashMap, HashSet};

use toml::Table;

use super::datatype::Value;
use super::definitions::Definition;
use super::file::FileUse;
use super::flow::{Flow, may_delete};
use super::graph::{End, Graph, Instance, Kind};
use super::lookup::Callable;
use super::pipeline::Pipeline;
use super::settings::Settings;
use super::target::Output;
use crate::error::Result;
use crate::expr::{DEFAULT_DATE_FORMAT, is_built_in, quote_name};
use crate::import::draft::{Notes, set, set_if_any};
use crate::import::names::plain;
use crate::import::parameters::Parameters;
use crate::import::xml::{Node, attribute, children, name};
use crate::value::Type;

/// Stands for PowerCenter's default, which is never to stop for bad rows.
const NO_ERROR_LIMIT: i64 = 1_000_000_000;

pub(super) struct Translation<'x> {
    pub keys: Table,
    pub notes: Notes,
    /// The Sequence Generators whose values last from run to run.
    pub sequences: Vec<Node<'x>>,
    /// The tables that it writes, in upper case.
    pub tables: Vec<String>,
    pub files: HashMap<String, FileUse<'x>>,
}

/// A job in the making.
pub(super) struct Job<'a, 'x> {
    pub graph: &'a Graph<'x>,
    pub pipeline: &'a Pipeline,
    pub settings: &'a Settings<'a, 'x>,
    pub notes: Notes,
    pub parameters: Parameters<'x>,
    /// The parameter of each connection, by the connection's name.
    pub connections: HashMap<String, String>,
    /// The default names of the files that are read or written, in lower case.
    pub files: HashMap<String, FileUse<'x>>,
    /// The session's format for dates as text, unless it is the usual one.
    pub date_format: Option<&'x str>,

    /// The type of each name in reach, by lookup and name in lower case. The lookup is empty for a name of the row.
    pub types: HashMap<(String, String), Type>,
    /// The names that the row has, and those that its lookups have, in lower case.
    pub row_names: HashSet<String>,
    pub lookup_columns: HashSet<String>,
    lookup_names: HashSet<String>,
    /// The name that each Joiner has as a lookup, and the source that its master side has made.
    pub joins: HashMap<usize, (String, Table)>,
    pub callables: HashMap<usize, Callable>,
    /// How many instances have taken a value from each Sequence Generator, and the variables of the last and of all.
    pub counters: HashMap<usize, (usize, String, String)>,
    pub sequences: Vec<Node<'x>>,
    /// The lookups that may turn a row into several.
    pub multipliers: Vec<String>,
    /// The words in the tables' names and the queries that are read, in upper case, and whether a lookup with no cache
    /// has each.
    pub read_tables: HashMap<String, bool>,
    /// The timestamps of the input that have no fraction of a second.
    pub whole_seconds: HashSet<String>,

    pub values: HashMap<End, Value>,
    /// The rows that leave each instance, by the Router's group if it is one.
    pub flows: HashMap<(usize, &'x str), Flow>,
    /// The instance that is being translated, and the rows that reach it.
    pub at: usize,
    pub flow: Flow,
    /// The bytes of expressions that have been made.
    pub work: usize,

    pub input: Table,
    pub definitions: Vec<Definition>,
    pub unconnected: Vec<Table>,
    pub lookups: Vec<Table>,
    pub outputs: Vec<Output>,
}

pub(super) fn translate<'x>(
    graph: &Graph<'x>,
    pipeline: &Pipeline,
    settings: &Settings<'_, 'x>,
) -> Result<Translation<'x>> {
    let mut job = Job::new(graph, pipeline, settings);
    job.find_variable_origins();
    // The input's columns keep their names, so they come first.
    let others = pipeline.instances.iter().copied().filter(|at| Some(*at) != pipeline.input);
    for at in pipeline.input.into_iter().chain(others) {
        job.at = at;
        job.translate_instance()?;
    }
    Ok(job.finish())
}

impl<'a, 'x> Job<'a, 'x> {
    fn new(graph: &'a Graph<'x>, pipeline: &'a Pipeline, settings: &'a Settings<'a, 'x>) -> Self {
        let mut lookup_columns = HashSet::from(["matched", "matchedby", "newlookuprow"].map(str::to_owned));
        let instances = || pipeline.instances.iter().map(|at| (at, &graph.instances[*at]));
        let deletes = instances().any(|(_, it)| may_delete(settings.of(it).get("Update Strategy Expression")));
        for (at, instance) in instances() {
            let ports = instance.ports.iter();
            if instance.kind == Kind::Lookup {
                lookup_columns.extend(ports.filter(|port| port.has_role("LOOKUP")).map(|it| it.name.to_lowercase()));
            } else if instance.kind == Kind::Target && deletes {
                // It may become a dynamic lookup.
                lookup_columns.extend(ports.map(|field| field.name.to_lowercase()));
            } else if instance.kind == Kind::Qualifier && pipeline.masters.contains_key(at) {
                // Its columns are named after its ports, its sources' fields or the items of its query.
                let fields =
                    instance.feeders().collect::<HashSet<_>>().into_iter().flat_map(|it| &graph.instances[it].ports);
                lookup_columns.extend(ports.chain(fields).map(|port| port.name.to_lowercase()));
                let query = settings.of(instance).get("Sql Query");
                lookup_columns.extend(super::syntax::pieces(query).map(str::to_lowercase));
            }
        }
        let date_format = settings.own.get("DateTime Format String");
        Self {
            graph,
            pipeline,
            settings,
            notes: Notes::default(),
            parameters: Parameters::of_mapping(
                &graph.containers,
                settings.session.is_some_and(|it| it.workflow().is_some()) && settings.parameter_files().is_empty(),
            ),
            connections: HashMap::new(),
            files: HashMap::new(),
            date_format: Some(date_format).filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case(DEFAULT_DATE_FORMAT)),
            types: HashMap::new(),
            row_names: HashSet::new(),
            lookup_columns,
            lookup_names: HashSet::from(["input".to_owned()]),
            joins: HashMap::new(),
            callables: HashMap::new(),
            counters: HashMap::new(),
            sequences: Vec::new(),
            multipliers: Vec::new(),
            read_tables: HashMap::new(),
            whole_seconds: HashSet::new(),
            values: HashMap::new(),
            flows: HashMap::new(),
            at: 0,
            flow: Flow::default(),
            work: 0,
            input: Table::new(),
            definitions: Vec::new(),
            unconnected: Vec::new(),
            lookups: Vec::new(),
            outputs: Vec::new(),
        }
    }

    pub fn instance(&self) -> &'a Instance<'x> {
        &self.graph.instances[self.at]
    }

    /// Whether the instance is on a master side, which is a lookup's source and so has no `let` or variable.
    pub fn is_master(&self) -> bool {
        self.pipeline.masters.contains_key(&self.at)
    }

    /// Reports something about the instance that is being translated.
    pub fn todo(&mut self, text: impl AsRef<str>) {
        self.notes.todo(format!("`{}`: {}", self.instance().name, text.as_ref()));
    }

    pub fn note(&mut self, text: impl AsRef<str>) {
        self.notes.note(format!("`{}`: {}", self.instance().name, text.as_ref()));
    }

    /// A name for a `let` or a variable: the wanted one if it is free, or else with the instance's name before it.
    pub fn claim(&mut self, wanted: &str) -> String {
        let longer = format!("{}_{wanted}", plain(&self.instance().name));
        let numbered = (self.row_names.len()..).map(|number| format!("{longer}_{number}"));
        let is_free = |name: &String| {
            let folded = name.to_lowercase();
            !name.is_empty()
                && !is_built_in(name)
                && !self.row_names.contains(&folded)
                && !self.lookup_columns.contains(&folded)
        };
        let name = [wanted.to_owned(), longer.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
        self.row_names.insert(name.to_lowercase());
        name
    }

    pub fn claim_lookup(&mut self, wanted: &str) -> String {
        let mut name = plain(wanted);
        if !self.lookup_names.insert(name.to_lowercase()) {
            name = format!("{name}_{}", self.lookup_names.len());
            while !self.lookup_names.insert(name.to_lowercase()) {
                name.push('_');
            }
        }
        name
    }

    /// Puts a column of a lookup in reach, and returns how it is written.
    pub fn lookup_column(&mut self, lookup: &str, column: &str, ty: Type) -> String {
        self.types.insert((lookup.to_lowercase(), column.to_lowercase()), ty);
        format!("{}.{}", quote_name(lookup), quote_name(column))
    }

    /// The reference to the parameter that stands for a connection. `role` is `$Source` or `$Target`.
    pub fn connection(&mut self, named: &'x str, role: &'x str) -> String {
        let mut connection = if named.is_empty() { role } else { named };
        for (variable, kind) in [("$Source", Kind::Qualifier), ("$Target", Kind::Target)] {
            if connection.eq_ignore_ascii_case(variable) {
                let users = self.graph.instances.iter().filter(|instance| instance.kind == kind);
                let used = users.map(|instance| self.settings.of(instance).connection());
                let chosen = self.settings.own.get(&format!("{variable} connection value"));
                connection = [chosen].into_iter().chain(used).find(|name| !name.is_empty()).unwrap_or(variable);
                break;
            }
        }
        let connection = connection.trim_start_matches("Relational:");
        if let Some(reference) = self.connections.get(&connection.to_lowercase()) {
            return reference.clone();
        }
        let reference = self.parameters.own(&plain(connection.trim_start_matches('$')), None);
        self.notes.note(format!("{reference} stands for the connection `{connection}`: give its URL with --param."));
        self.connections.insert(connection.to_lowercase(), reference.clone());
        reference
    }

    /// Remembers which tables an input or a source may read.
    pub fn note_read_tables(&mut self, keys: &Table, is_uncached: bool) {
        let texts = ["table", "query"].into_iter().filter_map(|key| keys.get(key)?.as_str());
        for word in texts.flat_map(super::syntax::pieces) {
            *self.read_tables.entry(word.to_uppercase()).or_default() |= is_uncached;
        }
    }

    /// Reports what a part of the import that knows no instances has found.
    pub fn adopt(&mut self, notes: Notes) {
        notes.todo.iter().for_each(|text| self.todo(text));
        notes.notes.iter().for_each(|text| self.note(text));
    }

    /// Reports each of these properties that is set.
    pub fn refuse(&mut self, instance: &Instance<'x>, properties: &[&str]) {
        let layers = self.settings.of(instance);
        for (property, value) in properties.iter().map(|it| (it, layers.get(it))).filter(|(_, it)| !it.is_empty()) {
            self.todo(format!("Do the work of its {property} outside the job: `{value}`."));
        }
    }

    fn translate_instance(&mut self) -> Result<()> {
        let instance = self.instance();
        self.flow = self.incoming_flow();
        match instance.kind {
            Kind::Qualifier => self.qualifier()?,
            Kind::Expression => self.expression_ports()?,
            Kind::Filter => self.filter()?,
            Kind::Router => self.router()?,
            Kind::UpdateStrategy => self.update_strategy()?,
            Kind::Joiner => self.joiner()?,
            Kind::Lookup => self.connected_lookup()?,
            Kind::Boundary => self.pass_ports()?,
            Kind::Target => self.target()?,
            Kind::Missing => {
                let wanted = attribute(instance.node, "TRANSFORMATION_NAME");
                self.todo(format!("Export the {} `{wanted}` too, and import again.", instance.type_name()));
                self.stand_in()?;
            }
            Kind::Other | Kind::Source | Kind::Sequence => {
                self.todo(format!("lkp has no {}. Do its work in SQL, before or after the job.", instance.type_name()));
                self.stand_in()?;
            }
        }
        self.flows.insert((self.at, ""), self.flow.clone());
        Ok(())
    }

    fn finish(mut self) -> Translation<'x> {
        if self.pipeline.targets.is_empty() {
            self.notes.todo("Add an output: no link of the mapping leads to a target.");
        }
        if self.input.is_empty() {
            self.notes.todo("Describe the input: the pipeline starts with no Source Qualifier that lkp can read.");
            set(&mut self.input, "path", self.parameters.own("input", None));
        }
        self.report_session();
        let tables = self.order_outputs();
        let (lets, variables) = self.place_definitions();

        let mut keys = Table::new();
        set(&mut keys, "dialect", "powercenter");
        let stop_at = self.settings.own.get("Stop on errors").parse::<i64>().ok().filter(|count| *count > 0);
        set(&mut keys, "max_errors", stop_at.map_or(NO_ERROR_LIMIT, |count| count - 1));
        set_if_any(&mut keys, "params", self.parameters.table);
        set(&mut keys, "input", self.input);
        set_if_any(&mut keys, "let", lets);
        set_if_any(&mut keys, "variable", variables);
        set_if_any(&mut keys, "lookup", [self.unconnected, self.lookups].concat());
        set_if_any(&mut keys, "output", Vec::from_iter(self.outputs.into_iter().map(|output| output.keys)));
        Translation { keys, notes: self.notes, sequences: self.sequences, tables, files: self.files }
    }

    fn report_session(&mut self) {
        let Some(session) = self.settings.session else {
            self.notes.note("No session of the mapping is exported, so files and targets have their default settings.");
            return;
        };
        let own = &self.settings.own;
        if own.is("Enable Test Load", "YES") {
            self.notes.todo("The session is a test load, which writes nothing. `lkp run --dry-run` does the same.");
        }
        let partitions = session.layers().flat_map(|it| it.descendants()).filter(|it| it.has_tag_name("PARTITION"));
        let mut overrides = partitions.flat_map(|partition| children(partition, "ATTRIBUTE"));
        if let Some(property) = overrides.find(|property| !attribute(*property, "VALUE").is_empty()) {
            self.notes.todo(format!("Merge the session's partitions by hand: each has its own {}.", name(property)));
        }
        let sort_order = attribute(session.node, "SORTORDER");
        if !["", "Binary"].contains(&sort_order) {
            self.notes.todo(format!("Check each `<` and `>` on strings: the session's sort order is `{sort_order}`."));
        }
        for file in self.settings.parameter_files() {
            self.notes.note(format!("The session reads the parameter file `{file}`: give it with --param-file."));
        }
        for component in self.settings.components() {
            let (kind, pairs) = (attribute(component, "TYPE"), component.descendants());
            let pairs: Vec<_> = pairs.filter(|node| node.has_tag_name("VALUEPAIR")).collect();
            if kind.ends_with("variable assignment") {
                for pair in pairs {
                    let (to, from) = (name(pair), attribute(pair, "VALUE"));
                    self.notes.note(format!("The workflow's `{to} = {from}` is left out ({kind})."));
                }
            } else {
                self.notes.note(format!("The {kind} `{}` is left out.", attribute(component, "REFOBJECTNAME")));
            }
        }
    }
}
