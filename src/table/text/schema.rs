//! From the names in a header to the columns of a table, and from those to the fields of each of its files.

use std::collections::{HashMap, HashSet};

use super::faults::{Label, too_wide};
use super::form::Form;
use super::header::Header;
use super::{Dialect, MAX_COLUMNS};
use crate::error::{Error, Result};
use crate::table::{Format, Shape};
use crate::value::{Column, Type, same_name};

#[derive(Clone, Default)]
pub(super) struct Schema {
    pub columns: Vec<Column>,
    pub untyped: Vec<bool>,
    /// The index of each column by its name in lower case.
    by_name: HashMap<String, usize>,
    /// The job's name for each of the table's in lower case.
    renamed: HashMap<String, String>,
}

/// Where one file keeps the table's columns.
pub(super) struct Layout {
    pub label: Label,
    pub dialect: Dialect,
    /// For each column, its field.
    pub fields: Vec<usize>,
    /// The fields of the header, with the nameless ones that a spreadsheet leaves at its end.
    pub width: usize,
    pub form: Form,
    /// The line of the first record.
    pub first_line: u64,
}

impl Schema {
    pub fn new(Header { names, form, .. }: &Header, format: Format, shape: &Shape) -> Result<Self> {
        let renamed = shape.rename.iter().map(|(from, to)| (from.to_lowercase(), to.clone())).collect();
        let mut schema = Self { renamed, ..Self::default() };
        let types: HashMap<_, _> = shape.types.iter().map(|(name, ty)| (name.to_lowercase(), *ty)).collect();
        let (names, declared) = match format {
            // A record may leave a key out, the first one too.
            Format::JsonLines | Format::Json => {
                (names.iter().map(|key| schema.job_name(key).to_owned()).collect(), &shape.types[..])
            }
            _ => (schema.column_names(names, shape)?, &[][..]),
        };
        for name in names.iter().chain(declared.iter().map(|(name, _)| name)) {
            let (lower, index) = (name.to_lowercase(), schema.columns.len());
            let ty = types.get(&lower).copied().or_else(|| *form.sheet.as_ref()?.types.get(index)?);
            if *schema.by_name.entry(lower).or_insert(index) == index {
                schema.columns.push(Column::new(name, ty.unwrap_or(Type::String)));
                schema.untyped.push(ty.is_none());
            }
        }
        if schema.columns.len() > MAX_COLUMNS { Err(too_wide()) } else { Ok(schema) }
    }

    fn job_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.renamed.get(&name.to_lowercase()).map_or(name, String::as_str)
    }

    /// The keys with a point in them that stand for a column with a declared type, each with that column.
    pub fn dotted_keys(&self) -> Vec<(String, usize)> {
        let names = self.renamed.keys().chain(self.by_name.keys()).filter(|name| name.contains('.'));
        let keys = names.filter_map(|name| Some((name.clone(), self.find(name)?)));
        let mut keys: Vec<_> = keys.filter(|(_, column)| !self.untyped[*column]).collect();
        keys.sort();
        keys.dedup();
        keys
    }

    /// The column that a file calls `name`.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(&self.job_name(name).to_lowercase()).copied()
    }

    /// A distinct name for each field of a header. Two fields may share a name only if the job does not use it.
    fn column_names(&self, header: &[String], shape: &Shape) -> Result<Vec<String>> {
        let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let mut taken: HashSet<String> = header.iter().map(|name| self.job_name(name).to_lowercase()).collect();
        let mut seen = HashSet::new();
        let mut names = Vec::new();
        for (index, name) in header[..named].iter().map(|name| self.job_name(name)).enumerate() {
            if !name.is_empty() && seen.insert(name.to_lowercase()) {
                names.push(name.to_owned());
                continue;
            }
            if shape.mentioned.iter().chain(shape.types.iter().map(|(name, _)| name)).any(|used| same_name(used, name))
            {
                return Err(Error::job(format!("two columns are named `{name}`")).with_hint(
                    "give them different names in the file, or with `skip_lines = 1` and `header = [...]`",
                ));
            }
            let mut distinct = format!("{}_{}", if name.is_empty() { "column" } else { name }, index + 1);
            while !taken.insert(distinct.to_lowercase()) {
                distinct.push('_');
            }
            names.push(distinct);
        }
        Ok(names)
    }

    /// Matches the columns of a file by name.
    pub fn layout(&self, label: &Label, header: &Header, shape: &Shape) -> Result<Layout> {
        let path = &label.path;
        let mut layout = Layout {
            label: label.clone(),
            dialect: header.dialect,
            fields: Vec::new(),
            width: header.names.len(),
            form: header.form.clone(),
            first_line: header.next_line,
        };
        if header.dialect == Dialect::LINES || header.names.is_empty() {
            return Ok(layout);
        }
        let differs = |what: String| {
            Error::data(format!("{} {what}", path.display()))
                .with_hint("the files of a table must have the same columns, in any order")
        };
        let mut fields = vec![None; self.columns.len()];
        for (field, name) in
            self.column_names(&header.names, shape).map_err(|error| error.at(path.display()))?.iter().enumerate()
        {
            let column = self.by_name.get(&name.to_lowercase());
            fields[*column.ok_or_else(|| differs(format!("has a column `{name}` that the first file lacks")))?] =
                Some(field);
        }
        for (field, column) in fields.into_iter().zip(&self.columns) {
            layout.fields.push(field.ok_or_else(|| differs(format!("has no column `{}`", column.name)))?);
        }
        Ok(layout)
    }
}
