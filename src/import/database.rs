//! A relational source: the table, its filter, or the SQL override.

use std::collections::HashSet;

use super::draft::{Draft, set, set_if_any};
use super::parameters::references;
use super::ports::Port;
use super::select::{self, Item, Order};
use super::sql::{self, Token};
use crate::expr::quote_name;

/// This bounds the work of matching an ORDER BY with a select list.
const ORDER_LIMIT: usize = 64;

/// Fills in the source, and returns the ports that it has a column for.
pub(super) fn translate<'a, 'x>(draft: &mut Draft<'a, 'x>) -> Vec<&'a Port<'x>> {
    connection(draft);
    let [table, filter, query] =
        ["Lookup table name", "Lookup Source Filter", "Lookup Sql Override"].map(|name| draft.properties.take(name));
    if !query.is_empty() {
        if !filter.is_empty() {
            draft.notes.note(format!("The source filter `{filter}` is left out: the SQL override replaces it."));
        }
        if let Some(columns) = tokens("SQL override", query, draft).and_then(|tokens| with_override(&tokens, draft)) {
            return columns;
        }
    }
    if table.is_empty() {
        draft.notes.todo("Name the source's `table`: the export does not.");
    }
    let filter = Some(filter).filter(|filter| !filter.is_empty() && query.is_empty());
    match filter.and_then(|filter| tokens("source filter", filter, draft)).filter(|tokens| !tokens.is_empty()) {
        Some(tokens) => with_filter(table, &tokens, draft),
        None => {
            // `$Name` is a session's parameter, and becomes one of the job.
            let is_session_parameter = table.starts_with('$') && !table.starts_with("$$");
            let table = if is_session_parameter { format!("${table}") } else { table.to_owned() };
            for name in references(&table) {
                draft.parameters.declare(name, &mut draft.notes);
            }
            set(&mut draft.source, "table", table);
        }
    }
    draft.ports.columns().collect()
}

fn connection(draft: &mut Draft<'_, '_>) {
    let own = draft.properties.take("Connection Information");
    if draft.is_in_mapping() {
        return;
    }
    let mut name = draft.properties.connection.unwrap_or(own);
    if name.starts_with('$') {
        let value = draft.used.session_property(&format!("{name} connection value"));
        name = if value.is_empty() { name } else { value };
    }
    let url = draft.parameters.own("connection", None);
    if !name.is_empty() {
        let name = name.trim_start_matches("Relational:");
        draft.notes.note(format!("{url} stands for `{name}`: give it as sqlite:FILE, postgres://… or odbc:…."));
    }
    set(&mut draft.source, "url", url);
}

fn tokens<'s>(what: &str, text: &'s str, draft: &mut Draft<'_, '_>) -> Option<Vec<Token<'s>>> {
    sql::tokens(text).map_err(|why| draft.notes.todo(format!("The {what} is left out, as {why}: {text}"))).ok()
}

/// A whole mapping runs on its own kind of database, and a lookup alone on SQLite or PostgreSQL.
fn translated(tokens: &[Token<'_>], draft: &mut Draft<'_, '_>) -> String {
    let translate = if draft.is_in_mapping() { sql::verbatim } else { sql::portable };
    translate(tokens, &mut draft.parameters, &mut draft.notes)
}

fn with_filter(table: &str, tokens: &[Token<'_>], draft: &mut Draft<'_, '_>) {
    if table.starts_with('$') || table.contains("$$") {
        draft.notes.todo(format!("Write out {table} in the query: lkp does not paste text into SQL."));
    }
    if table.contains('.') && !draft.is_in_mapping() {
        sql::note_schema(table, &mut draft.notes);
    }
    let tokens = &tokens[usize::from(tokens[0].is("WHERE"))..];
    let (filter, order) = select::split_order(tokens);
    let query = format!("SELECT * FROM {} WHERE {}", sql::table_name(table), translated(filter, draft));
    set(&mut draft.source, "query", query);
    order_by(&order, |order| select::column_name(order.key), draft);
}

fn with_override<'a, 'x>(tokens: &[Token<'_>], draft: &mut Draft<'a, 'x>) -> Option<Vec<&'a Port<'x>>> {
    if !tokens.first()?.is_any(&["SELECT", "WITH", "("]) {
        let text: String = tokens.iter().flat_map(|token| [token.space, token.text]).collect();
        draft.notes.todo(format!("The SQL override is left out, as it is not a SELECT: {text}"));
        return None;
    }
    let (query, order) = select::split_order(tokens);
    let query = translated(query, draft);
    set(&mut draft.source, "query", query);
    let items = select::items(tokens);
    order_by(&order, |order| order.column(&items), draft);
    Some(selected(&items, draft))
}

/// The lookup ports that the select list names. PowerCenter lets it leave out those that the mapping does not use.
fn selected<'a, 'x>(items: &[Item<'_>], draft: &mut Draft<'a, 'x>) -> Vec<&'a Port<'x>> {
    let ports = draft.ports;
    if items.is_empty() || items.iter().any(Item::is_star) {
        return ports.columns().collect();
    }
    let places: HashSet<Option<usize>> = items.iter().map(|item| ports.place(item.name.as_ref()?)).collect();
    let (named, others): (Vec<_>, Vec<_>) = ports.columns().partition(|port| places.contains(&ports.place(port.name)));
    if others.is_empty() {
        return named;
    }
    let list = super::ports::names(others).join(", ");
    if places.contains(&None) {
        draft.notes.todo(format!("Name the query's columns after their ports with AS. None is called: {list}."));
        return ports.columns().collect();
    }
    draft.notes.note(format!("These ports are left out, as the SQL override does not select them: {list}."));
    named
}

fn order_by(order: &[Order<'_>], column: impl Fn(&Order<'_>) -> Option<String>, draft: &mut Draft<'_, '_>) {
    let nulls_high = !draft.lookup.contains_key("nulls");
    let mut keys = Vec::new();
    if order.len() > ORDER_LIMIT {
        draft.notes.todo(format!("Complete `order_by`: it has only the first {ORDER_LIMIT} keys of the ORDER BY."));
    }
    for order in order.iter().take(ORDER_LIMIT) {
        let Some(name) = column(order) else {
            draft.notes.todo(format!("Select `{}` as a column of the query, and add it to `order_by`.", order.text()));
            continue;
        };
        if order.nulls_high.is_some_and(|high| high != nulls_high) {
            draft.notes.todo(format!("NULLS FIRST or LAST of `{name}` is left out: `nulls` orders every column."));
        }
        keys.push(format!("{}{}", quote_name(&name), if order.descending { " DESC" } else { "" }));
    }
    set_if_any(&mut draft.lookup, "order_by", keys);
}
