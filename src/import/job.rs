//! One use of a lookup as the keys of a job.

use toml::Table;

use super::condition::{self, Term};
use super::discover::{Lookup, Use};
use super::draft::{Draft, Notes, set, set_if_any};
use super::parameters::Parameters;
use super::ports::{self, Port, Ports};
use super::properties::Properties;
use super::xml::attribute;
use super::{database, dynamic, flat_file, names};
use crate::error::Result;
use crate::expr::quote_name;
use crate::value::Type;

const POLICIES: [(&str, &str); 6] = [
    ("", "any"),
    ("Use Any Value", "any"),
    ("Use First Value", "first"),
    ("Use Last Value", "last"),
    ("Use All Values", "all"),
    ("Report Error", "error"),
];

pub(super) fn translate<'x>(lookup: &Lookup<'x>, used: &Use<'x>) -> Result<(Table, Notes)> {
    let mut notes = Notes::default();
    let ports = Ports::read(lookup.node, &mut notes)?;
    let properties = Properties::new(lookup.node, &used.overrides(), &mut notes);
    let port_texts = ports.all.iter().flat_map(|port| [port.associated(), port.default().unwrap_or_default()]);
    let parameters = Parameters::new(used.container, properties.texts().chain(port_texts));
    let mut name = names::plain(lookup.name());
    if name.eq_ignore_ascii_case("input") {
        name.push('_');
    }
    let mut draft = Draft::new(name, used, &ports, properties, parameters, notes);

    let (mut input, mut output) = (Table::new(), Table::new());
    set(&mut input, "path", draft.parameters.own("input", Some("input.csv")));
    set_if_any(&mut input, "types", ports::types(ports.inputs()));
    set(&mut output, "path", draft.parameters.own("output", Some("-")));
    set_if_any(&mut output, "columns", settings(&mut draft));
    draft.properties.report_rest(&mut draft.notes);

    set(&mut draft.lookup, "source", draft.source);
    let mut job = super::writer::todo_key(&draft.notes);
    set(&mut job, "params", draft.parameters.table);
    set(&mut job, "input", input);
    set(&mut job, "lookup", vec![draft.lookup]);
    set(&mut job, "output", vec![output]);
    Ok((job, draft.notes))
}

/// What a lookup has turned out to be.
pub(super) struct Outline<'a, 'x> {
    pub is_file: bool,
    is_dynamic: bool,
    /// The ports that the source has a column for.
    columns: Vec<&'a Port<'x>>,
}

/// Fills in what is looked up where, and how it is cached.
pub(super) fn source_and_condition<'a, 'x>(draft: &mut Draft<'a, 'x>) -> Outline<'a, 'x> {
    set(&mut draft.lookup, "name", &*draft.name);
    let terms = condition::translate(draft);
    let kind = draft.properties.take("Source Type");
    let is_file = draft.properties.flat_file.is_some() || kind.eq_ignore_ascii_case("Flat File");
    if !is_file && !kind.is_empty() && !kind.eq_ignore_ascii_case("Database") {
        draft.notes.todo(format!("Point `source` at a file or a table with the rows of the `{kind}` source."));
    }
    let is_dynamic = caching(is_file, draft);
    comparison(is_file, &terms, draft);
    multiple_matches(is_dynamic, draft);
    let columns = if is_file { flat_file::translate(draft) } else { database::translate(draft) };
    let is_selected = |port: &Port<'_>| columns.iter().any(|column| column.node == port.node);
    for Term { column, .. } in terms.iter().filter(|term| !is_selected(term.column)) {
        draft.notes.todo(format!("Select `{}` in the query: the condition needs it.", column.name));
    }
    if is_dynamic {
        dynamic::translate(&terms, &columns, draft);
    }
    set_if_any(&mut draft.source, "types", ports::types(columns.iter().copied()));
    Outline { is_file, is_dynamic, columns }
}

/// Fills in the lookup and its source, and returns the output's columns.
fn settings(draft: &mut Draft<'_, '_>) -> Vec<String> {
    let Outline { is_dynamic, columns, .. } = source_and_condition(draft);
    match (draft.used.is_wired(), draft.used.is_called()) {
        (false, true) if !is_dynamic => return unconnected(&columns, draft),
        (_, true) => draft.notes.note("The job uses the lookup as a connected one, though :LKP calls it."),
        (false, false) => {
            draft.notes.note("Nothing in the export uses the lookup; the job uses it as a connected one.")
        }
        (true, false) => {}
    }
    connected(&columns, is_dynamic, draft)
}

/// Returns whether the cache is dynamic.
fn caching(is_file: bool, draft: &mut Draft<'_, '_>) -> bool {
    let is_dynamic = draft.properties.take_yes("Dynamic Lookup Cache");
    if draft.properties.take_switch("Lookup caching enabled") == Some(false) && !is_file && !is_dynamic {
        set(&mut draft.lookup, "cache", "none");
        return false;
    }
    if is_dynamic {
        set(&mut draft.lookup, "cache", "dynamic");
    }
    let is_persistent = draft.properties.take_yes("Lookup cache persistent");
    let recache = ["Re-cache from lookup source", "Lookup cache initialize"].map(|it| draft.properties.take_yes(it));
    if is_persistent && !recache.contains(&true) {
        set(&mut draft.lookup, "refresh", "never");
        draft.notes.note("PowerCenter's cache files are not read: the first run builds the cache from the source.");
    } else if is_dynamic {
        set(&mut draft.lookup, "refresh", "always");
    }
    is_dynamic
}

/// PowerCenter leaves letter case to the database, whatever a relational lookup's property says.
fn comparison(is_file: bool, terms: &[Term<'_, '_>], draft: &mut Draft<'_, '_>) {
    let compares_strings = terms.is_empty() || terms.iter().any(|term| term.column.ty == Type::String);
    let is_cached = draft.lookup.get("cache").is_none_or(|cache| cache.as_str() != Some("none"));
    let is_case_sensitive = draft.properties.take_switch("Case Sensitive String Comparison");
    if is_file && is_case_sensitive == Some(false) {
        set(&mut draft.lookup, "collation", "nocase");
    } else if !is_file && compares_strings && !(draft.is_in_mapping() && is_cached) {
        draft.notes.note("Strings match exactly. If the database ignored case or padding, set `collation` or `trim`.");
    }
    let sort_order = draft.used.session.as_ref().map_or("", |session| attribute(session.node, "SORTORDER"));
    if !["", "Binary"].contains(&sort_order) {
        draft.notes.note(format!("The session's sort order `{sort_order}` is left out; `collation` takes a locale."));
    }
    if draft.properties.take("Null ordering").to_ascii_lowercase().contains("lowest") {
        set(&mut draft.lookup, "nulls", "low");
    }
    if is_file && draft.properties.take_yes("Sorted Input") {
        set(&mut draft.lookup, "sorted", true);
        draft.notes.note("With `sorted`, a source that is not grouped by the `=` columns fails the run.");
    }
}

fn multiple_matches(is_dynamic: bool, draft: &mut Draft<'_, '_>) {
    let policy = draft.properties.take("Lookup policy on multiple match");
    match POLICIES.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(policy)) {
        Some(("" | "Report Error", _)) if is_dynamic => {}
        _ if is_dynamic => draft.notes.note(format!("`{policy}` is left out: a duplicate key fails a dynamic lookup.")),
        Some((_, on_multiple)) => set(&mut draft.lookup, "on_multiple", on_multiple),
        None => draft.notes.todo(format!("Set `on_multiple`: the export has the unknown policy `{policy}`.")),
    }
}

fn connected(columns: &[&Port<'_>], is_dynamic: bool, draft: &mut Draft<'_, '_>) -> Vec<String> {
    let returned: Vec<_> = columns.iter().copied().filter(|port| port.is_output()).collect();
    set(&mut draft.lookup, "returns", ports::names(returned.iter().copied()));
    let defaults = returned.iter().filter_map(|port| Some((port.name.to_owned(), draft.default_of(port)?.into())));
    let defaults: Table = defaults.collect();
    set_if_any(&mut draft.lookup, "defaults", defaults);

    let mut output = passed_on(draft);
    output.extend(returned.iter().filter(|port| !port.is_input()).map(|port| draft.cached_value(port)));
    output.extend(is_dynamic.then(|| format!("{}.NewLookupRow", quote_name(&draft.name))));
    output
}

fn unconnected(columns: &[&Port<'_>], draft: &mut Draft<'_, '_>) -> Vec<String> {
    set(&mut draft.lookup, "inputs", ports::types(draft.ports.inputs()));
    let mut output: Vec<String> = draft.ports.inputs().map(|port| quote_name(port.name)).collect();
    let Some(port) = columns.iter().find(|port| port.is_return()) else {
        draft.notes.todo("Name one column in `returns`, and call the lookup in the output: it has no return port.");
        return output;
    };
    set(&mut draft.lookup, "returns", vec![port.name]);
    if let Some(default) = port.default() {
        draft.notes.note(format!("The default `{default}` is left out: an unconnected lookup gives NULL on a miss."));
    }
    draft.notes.note("The job calls the lookup once for each row. The mapping's :LKP expressions are not imported.");
    output.push(format!(":LKP.{}({}) AS {}", quote_name(&draft.name), output.join(", "), quote_name(port.name)));
    output
}

/// Every input port goes to the output, so that a result can be told by its row.
fn passed_on(draft: &mut Draft<'_, '_>) -> Vec<String> {
    let ports = draft.ports;
    let column = |port: &Port<'_>| match (draft.input_value(port), quote_name(port.name)) {
        (value, name) if value == name => name,
        (value, name) => format!("{value} AS {name}"),
    };
    ports.inputs().map(column).collect()
}
