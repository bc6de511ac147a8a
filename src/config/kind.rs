//! The kinds of value that a key may take, and the JSON Schema of each.

use serde_json::{Map, Value, json};

use super::Described;
use crate::value::TYPE_NAMES;

pub(crate) trait Kind {
    fn schema(&self) -> Value;
}

/// A string.
pub(crate) struct Text;

/// A list of strings.
pub(crate) struct Texts;

/// A string, or a list of at least one.
pub(crate) struct OneOrMoreTexts;

/// True or false.
pub(crate) struct Flag;

/// A value of a column, which may be in quotes or in TOML's own notation.
pub(crate) struct Literal;

/// A list of such values.
pub(crate) struct Literals;

/// A whole number from the first to the second.
pub(crate) struct Whole(pub u64, pub u64);

/// A number from 0 to 1.
pub(crate) struct Share;

/// One of these names, in any letter case.
pub(crate) struct Choice<T: 'static>(pub &'static [(&'static str, T)]);

/// The name of a type.
pub(crate) struct TypeName;

/// A table of the user's own names, with a string for each.
pub(crate) struct Pairs;

/// A table of the user's own names, with a type for each.
pub(crate) struct Types;

/// A table of the user's own names, with a value of this schema for each.
pub(crate) struct Named(pub fn() -> Value);

/// A table of this schema.
pub(crate) struct Table(pub fn() -> Value);

/// A list of tables of this schema.
pub(crate) struct Tables(pub fn() -> Value);

/// A string that its reader checks further. It matches this pattern at least.
pub(crate) struct Matching(pub &'static str);

macro_rules! schemas {
    ($($kind:ty, $this:pat => $schema:expr;)+) => {$(
        impl Kind for $kind {
            fn schema(&self) -> Value {
                let $this = self;
                $schema
            }
        }
    )+};
}

schemas! {
    Text, _ => json!({ "type": "string" });
    Texts, _ => list_of(Text.schema());
    OneOrMoreTexts, _ => json!({ "type": ["string", "array"], "items": Text.schema(), "minItems": 1 });
    Flag, _ => json!({ "type": "boolean" });
    // JSON has no dates, so editors check those of TOML as strings.
    Literal, _ => json!({ "type": ["string", "number", "boolean"] });
    Literals, _ => list_of(Literal.schema());
    Whole, Whole(least, most) => match *most {
        u64::MAX => json!({ "type": "integer", "minimum": least }),
        _ => json!({ "type": "integer", "minimum": least, "maximum": most }),
    };
    Share, _ => json!({ "type": "number", "minimum": 0, "maximum": 1 });
    TypeName, _ => type_name();
    Pairs, _ => Named(|| Text.schema()).schema();
    Types, _ => Named(type_name).schema();
    Named, Named(value) => json!({ "type": "object", "additionalProperties": value() });
    Table, Table(table) => table();
    Tables, Tables(table) => list_of(table());
    Matching, Matching(pattern) => json!({ "type": "string", "pattern": pattern });
}

impl<T> Kind for Choice<T> {
    fn schema(&self) -> Value {
        let names = Vec::from_iter(self.0.iter().map(|(name, _)| *name));
        one_of(&names, names.iter().map(|name| in_any_case(name, "")))
    }
}

/// The schema of a table that has the keys of these groups and no others, with the further keywords of `rules`.
pub(crate) fn table_of(groups: &[&[Described]], mut rules: Value) -> Value {
    let mut properties = Map::new();
    for key in groups.iter().copied().flatten() {
        let mut schema = (key.schema)();
        schema["description"] = key.description.trim().into();
        let earlier = properties.insert(key.name.to_owned(), schema);
        debug_assert!(earlier.is_none(), "a table has the key `{}` twice", key.name);
    }
    rules["type"] = "object".into();
    rules["additionalProperties"] = false.into();
    rules["properties"] = properties.into();
    rules
}

fn list_of(item: Value) -> Value {
    json!({ "type": "array", "items": item })
}

/// An editor offers the `names`, and the `patterns` admit their other spellings.
fn one_of(names: &[&str], patterns: impl Iterator<Item = String>) -> Value {
    let pattern = format!("^({})$", Vec::from_iter(patterns).join("|"));
    json!({ "type": "string", "anyOf": [{ "enum": names }, { "pattern": pattern }] })
}

/// A type's name may have spaces anywhere.
fn type_name() -> Value {
    let names = TYPE_NAMES.map(|(name, _)| name);
    let decimal = in_any_case("decimal", " *") + r"\([ +0-9]+(,[ +0-9]+)?\) *";
    let patterns = names.iter().map(|name| in_any_case(name, " *")).chain([decimal]);
    one_of(&[&names[..], &["decimal(18,2)"]].concat(), patterns.map(|pattern| format!(" *{pattern}")))
}

/// A pattern for a name, with `gap` after each letter. The patterns of JSON Schema have no flag that ignores case.
fn in_any_case(name: &str, gap: &str) -> String {
    let either = |letter: char| match letter.is_ascii_lowercase() {
        true => format!("[{letter}{}]{gap}", letter.to_ascii_uppercase()),
        false => regex::escape(&letter.to_string()),
    };
    name.chars().map(either).collect()
}
