//! A target, as one output for each thing that its rows do to a table, or as one file.

use toml::Table;

use super::datatype::{Datatype, Value, is_any_number};
use super::flow::{DELETE, INSERT, UPDATE};
use super::graph::Port;
use super::job::Job;
use super::settings::Layers;
use super::syntax::is_name;
use crate::error::Result;
use crate::expr::{is_number, quote_name};
use crate::import::condition::comparable;
use crate::import::draft::{set, set_if_any};
use crate::value::Type;

pub(super) struct Output {
    /// The target.
    pub at: usize,
    pub keys: Table,
    /// How many of the lookups that multiply rows lie before it.
    multipliers: usize,
    /// The table and its primary key, in upper case, unless the output is a file.
    table: Option<(String, Vec<String>)>,
}

impl Output {
    fn mode(&self) -> &str {
        self.keys.get("mode").and_then(toml::Value::as_str).unwrap_or("insert")
    }

    fn inserts(&self) -> bool {
        matches!(self.mode(), "insert" | "replace")
    }
}

/// An entry of `columns`.
pub(super) fn column(value: &str, name: &str) -> String {
    let name = quote_name(name);
    let has_that_name = value == name || value.ends_with(&format!(".{name}")) && is_name(value);
    if has_that_name { value.to_owned() } else { format!("{value} AS {name}") }
}

fn identity(table: &str, key: &[&str]) -> (String, Vec<String>) {
    (table.to_uppercase(), key.iter().map(|name| name.to_uppercase()).collect())
}

fn is_key(field: &Port<'_>) -> bool {
    field.get("KEYTYPE").contains("PRIMARY")
}

impl<'x> Job<'_, 'x> {
    pub fn target(&mut self) -> Result<()> {
        let instance = self.instance();
        let layers = self.settings.of(instance);
        let values: Vec<_> = instance.ports.iter().map(|field| self.field_value(field)).collect();
        match layers.medium() {
            "Relational" => self.write_table(&layers, &values),
            medium => {
                if medium != "File" {
                    self.todo(format!("Give its output a place and a format: the import cannot write `{medium}`."));
                } else if self.flow.row_type.test(&[UPDATE, DELETE]).is_some() {
                    self.todo("Decide which rows the file gets: some are marked for update or delete.");
                }
                let (keys, columns) = self.write_file(&layers, values);
                let test = self.flow.row_type.test(&[INSERT, UPDATE, DELETE]).unwrap_or_else(|| "FALSE".to_owned());
                self.add_output(keys, &test, columns, None);
            }
        }
        Ok(())
    }

    /// The value that a link brings to a field, in the field's type. A number with too many digits rejects its row.
    fn field_value(&mut self, field: &Port<'x>) -> Option<Value> {
        let value = self.linked_value(field)?;
        // The report on the target covers the types of a writer that lkp does not have.
        let is_known = matches!(self.settings.of(self.instance()).medium(), "Relational" | "File");
        let datatype = if is_known { self.datatype(field) } else { field.datatype.unwrap_or(value.datatype) };
        if is_any_number(field) && is_number(value.ty()) {
            return Some(value);
        }
        let value = self.convert(value, datatype, field.name);
        Some(match (value.ty(), datatype.ty) {
            (Type::Decimal { precision: own, .. }, Type::Decimal { precision, .. }) if own <= precision => value,
            (own, ty) if own != ty && is_number(ty) => Value::new(format!("CAST({} AS {ty})", value.text), ty),
            _ => value,
        })
    }

    fn write_table(&mut self, layers: &Layers<'x>, values: &[Option<Value>]) {
        let instance = self.instance();
        self.refuse(instance, &["Pre SQL", "Post SQL"]);
        let mut place = Table::new();
        set(&mut place, "url", self.connection(layers.connection(), "$Target"));
        let table = self.table_name(instance, ["Target Table Name", "Table Name Prefix"]);
        set(&mut place, "table", table.as_str());
        let key: Vec<_> = instance.ports.iter().filter(|field| is_key(field)).map(|field| field.name).collect();
        let fields = || instance.ports.iter().zip(values).filter_map(|(field, value)| Some((field, value.as_ref()?)));

        let modes = self.modes(layers);
        let has = |wanted: &[&str]| modes.iter().any(|(mode, test)| wanted.contains(mode) && test != "FALSE");
        if has(&["update", "upsert"]) {
            self.refuse(instance, &["Update Override"]);
        }
        let has_key = !key.is_empty() && fields().filter(|(field, _)| is_key(field)).count() == key.len();
        if has(&["update", "upsert", "delete"]) && !has_key {
            self.todo("Set the `key` that finds its rows: the definition has no primary key, or no link to it.");
        } else if has(&["replace"]) && has(&["delete"]) {
            self.todo("Empty its table before the job, and import it without the truncate: it inserts and deletes.");
        } else if has(&["insert", "upsert"]) && has(&["delete"]) {
            return self.write_changes(place, &modes, &Vec::from_iter(fields()));
        } else if has(&["insert", "replace"]) && has(&["update", "upsert"]) {
            self.note("Its updates are applied after all of its inserts.");
        }
        for (mode, test) in modes {
            let mut keys = place.clone();
            keys.extend((mode != "insert").then(|| ("mode".to_owned(), mode.into())));
            if !matches!(mode, "insert" | "replace") {
                set(&mut keys, "key", key.clone());
            }
            let written = fields().filter(|(field, _)| mode != "delete" || is_key(field));
            let columns = written.map(|(field, value)| column(&self.stored(field, value), field.name)).collect();
            self.add_output(keys, &test, columns, Some(identity(&table, &key)));
        }
    }

    /// Outputs are applied one after the other, which is wrong for a key that is deleted and then inserted again. So a
    /// target that does both becomes a dynamic cache of its table, which takes the rows in their order.
    fn write_changes(&mut self, place: Table, modes: &[(&str, String)], fields: &[(&Port<'x>, &Value)]) {
        let (name, mut lookup) = (self.claim_lookup(&self.instance().name), Table::new());
        let (mut types, mut assign, mut key, mut terms) = (Table::new(), Table::new(), Vec::new(), Vec::new());
        for (field, value) in fields {
            let (ty, stored) = (self.datatype(field).ty, self.stored(field, value));
            set(&mut types, field.name, ty.to_string());
            if is_key(field) {
                key.push(field.name);
                terms.push(format!("{} = {}", quote_name(field.name), comparable(ty, &stored, value.ty())));
            } else {
                set(&mut assign, field.name, stored);
            }
        }
        let marks =
            modes.iter().map(|(mode, test)| format!("{test}, DD_{}", mode.replace("upsert", "update").to_uppercase()));
        let any = Vec::from_iter(modes.iter().map(|(_, test)| test.as_str())).join(" OR ");
        set(&mut lookup, "name", name.as_str());
        set(&mut lookup, "condition", terms.join(" AND "));
        set(&mut lookup, "cache", "dynamic");
        set(&mut lookup, "refresh", "always");
        lookup.extend(self.flow.narrowed(&any).condition.map(|when| ("when".to_owned(), when.into())));
        set(&mut lookup, "row_type", format!("DECODE(TRUE, {})", Vec::from_iter(marks).join(", ")));
        lookup
            .extend(modes.iter().filter(|it| it.0 == "upsert").map(|_| ("update_else_insert".to_owned(), true.into())));
        set_if_any(&mut lookup, "assign", assign);
        let (mut source, mut keys) = (place.clone(), place);
        set(&mut source, "columns", Vec::from_iter(types.keys().cloned()));
        set(&mut source, "types", types);
        set(&mut lookup, "source", source);
        self.lookups.push(lookup);
        self.note("It inserts and deletes, so a dynamic cache of its table keeps the order of the rows.");

        let table = keys.get("table").and_then(toml::Value::as_str).map(|table| identity(table, &key));
        set(&mut keys, "changes", name);
        set(&mut keys, "key", key);
        self.outputs.push(Output { at: self.at, keys, multipliers: self.flow.multipliers.len(), table });
    }

    /// Each mode that the session's settings leave to the target, and the test for its rows.
    fn modes(&mut self, layers: &Layers<'x>) -> Vec<(&'static str, String)> {
        let may_insert = !layers.is("Insert", "NO");
        let update = match ["Update else Insert", "Update as Insert"].map(|option| layers.is(option, "YES")) {
            [true, _] => may_insert.then_some("upsert"),
            [_, true] => may_insert.then_some("insert"),
            _ => (!layers.is("Update as Update", "NO")).then_some("update"),
        };
        let effects = [
            (INSERT, may_insert.then_some("insert")),
            (UPDATE, update),
            (DELETE, (!layers.is("Delete", "NO")).then_some("delete")),
        ];
        let row_type = self.flow.row_type.clone();
        let test_for = |mode| {
            row_type.test(&Vec::from_iter(effects.iter().filter(|(_, effect)| *effect == mode).map(|(kind, _)| *kind)))
        };
        if test_for(None).is_some() {
            self.note(
                "Some of its rows are marked for an operation that the session does not allow. Those rows are left \
                 out.",
            );
        }
        let first = match layers.is("Truncate target table option", "YES") {
            true => Some(("replace", test_for(Some("insert")).unwrap_or_else(|| "FALSE".to_owned()))),
            false => test_for(Some("insert")).map(|test| ("insert", test)),
        };
        let others = ["upsert", "update", "delete"].into_iter().filter_map(|mode| Some((mode, test_for(Some(mode))?)));
        let modes: Vec<_> = first.into_iter().chain(others).collect();
        // A job with no output would print its rows.
        if modes.is_empty() { vec![("insert", "FALSE".to_owned())] } else { modes }
    }

    /// PowerCenter drops the fraction of a second that a column has no room for.
    fn stored(&self, field: &Port<'x>, value: &Value) -> String {
        let has_no_room = field.datatype == Some(Datatype::from(Type::Timestamp)) && field.get("SCALE") == "0";
        match has_no_room && !self.whole_seconds.contains(&value.text) {
            true => format!("TRUNC({}, 'SS')", value.text),
            false => value.text.clone(),
        }
    }

    fn add_output(&mut self, mut keys: Table, test: &str, columns: Vec<String>, table: Option<(String, Vec<String>)>) {
        keys.extend(self.flow.narrowed(test).condition.map(|test| ("where".to_owned(), test.into())));
        set(&mut keys, "columns", columns);
        if table.is_none()
            && (keys.contains_key("widths") || keys.get("quote") == Some(&"".into()))
            && self.makes_line_ends(&keys)
        {
            self.todo(
                "Keep line ends out of its values, or give the file quotes: lkp rejects a row that would be two lines.",
            );
        }
        self.outputs.push(Output { at: self.at, keys, multipliers: self.flow.multipliers.len(), table });
    }

    /// Puts the outputs in the order in which lkp must apply them, and returns the tables that they write.
    ///
    /// A change to a table comes after the inserts, since it may be meant for a new row. If it finds its rows by
    /// another key than the inserts have, it closes old versions, and comes before them.
    pub fn order_outputs(&mut self) -> Vec<String> {
        let mut outputs = std::mem::take(&mut self.outputs);
        let inserted: Vec<_> = outputs.iter().filter(|it| it.inserts()).filter_map(|it| it.table.clone()).collect();
        outputs.sort_by_cached_key(|output| {
            let has_other_key = |(table, key): &(_, _)| inserted.iter().any(|it| it.0 == *table && it.1 != *key);
            let stage = match output.mode() {
                _ if output.inserts() => 1,
                _ if output.table.as_ref().is_some_and(has_other_key) => 0,
                "delete" => 3,
                _ => 2,
            };
            (stage, self.pipeline.targets.iter().position(|target| *target == output.at))
        });
        for output in &outputs {
            self.report_conflicts(output);
            self.report_unknown_order(output, &outputs);
        }
        let mut tables: Vec<_> = outputs.iter().filter_map(|output| Some(output.table.clone()?.0)).collect();
        tables.sort();
        tables.dedup();
        self.outputs = outputs;
        tables
    }

    /// Some targets of one table give other rows in each order, and the export does not say which is meant.
    fn report_unknown_order(&mut self, output: &Output, outputs: &[Output]) {
        let Some((table, key)) = &output.table else { return };
        let others = outputs.iter().filter(|it| it.at != output.at && (it.inserts() || it.mode() == "upsert"));
        for (_, their_key) in others.filter_map(|it| it.table.as_ref()).filter(|(theirs, _)| theirs == table) {
            if output.mode() == "delete" && their_key == key {
                self.todo("Order its deletes and the inserts of another target: lkp would delete new rows too.");
            } else if !output.inserts() && their_key.is_empty() {
                self.todo("Order its changes and the inserts of another target, which has no primary key.");
            }
        }
    }

    fn report_conflicts(&mut self, output: &Output) {
        self.at = output.at;
        if output.multipliers < self.multipliers.len() {
            self.todo("Load it with a job of its own: a join in another branch would drop or repeat its rows too.");
        }
        let Some((table, _)) = &output.table else { return };
        let Some(&is_uncached) = self.read_tables.get(table.rsplit('.').next().unwrap_or_default()) else { return };
        if output.mode() == "replace" {
            self.todo(
                "Empty its table before the job: PowerCenter reads it after the truncate, and lkp reads it before.",
            );
        } else if is_uncached {
            self.note("A lookup with no cache reads its table, and sees none of the rows that this run writes.");
        }
    }
}
