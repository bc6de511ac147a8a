//! The keys of an `[[output]]`.

use std::ops::Range;

use super::keys::{output, place};
use super::tables::{Role, TableReader};
use crate::config::{Section, Text};
use crate::table::database::{Mode, Url};
use crate::table::{Files, Format, TextOptions};
use crate::value::same_name;

pub(in crate::job) enum Target {
    File(Files),
    Database {
        url: Url,
        table: String,
        mode: Mode,
        key: Vec<String>,
        /// With `mode = "replace"`, the columns and values of the rows to delete before the insert.
        scope: Option<Vec<(Text, Text)>>,
    },
}

pub(in crate::job) enum Content {
    /// The rows that come through the lookups.
    Rows,
    /// The whole cache of the lookup with this name.
    Cache(Text),
    Changes(Text),
}

pub(in crate::job) struct Output {
    /// The path as written, or the table.
    pub name: String,
    pub span: Range<usize>,
    pub target: Target,
    pub content: Content,
    pub columns: Option<Vec<Text>>,
    /// Its `where`.
    pub condition: Option<Text>,
    pub run_column: Option<Text>,
}

impl Output {
    /// What a job has that names no output.
    pub(super) fn standard() -> Self {
        Self {
            name: "-".to_owned(),
            span: 0..0,
            target: Target::File(Files { paths: Vec::new(), format: Format::Csv, text: TextOptions::default() }),
            content: Content::Rows,
            columns: None,
            condition: None,
            run_column: None,
        }
    }

    pub fn is_standard(&self) -> bool {
        matches!(&self.target, Target::File(files) if files.paths.is_empty())
    }

    pub(super) fn read(mut section: Section<'_>, tables: &TableReader<'_>) -> Option<Self> {
        let span = section.span.clone();
        let content = if let Some(lookup) = section.text(output::CACHE) {
            Content::Cache(lookup)
        } else if let Some(lookup) = section.text(output::CHANGES) {
            Content::Changes(lookup)
        } else {
            Content::Rows
        };
        section.refuse(&["changes"], "has no effect on an output of a whole cache");
        let (columns, condition) =
            (section.texts(output::COLUMNS).map(|columns| columns.value), section.text(output::WHERE));
        let target = if section.has("url") {
            database(&mut section, tables, matches!(content, Content::Changes(_)))
        } else {
            section.refuse(&["table", "mode", "key", "scope"], "has no effect without a `url`");
            tables.files(&mut section, Role::Output).map(|(name, files, _)| (name, Target::File(files)))
        };
        let inserts = |target: &Target| matches!(target, Target::Database { mode: Mode::Insert, scope: None, .. });
        if target.as_ref().is_some_and(|(_, target)| !inserts(target)) {
            section.refuse(&["run_column"], "is for a database output with mode = \"insert\" only");
        }
        let run_column = section.text(output::RUN_COLUMN);
        section.refuse(&["path"], "names a second place for this output");
        section.refuse(&["escape_formulas"], "has no effect on a table that is not delimited text");
        section.redirect(&["filter"], "an output picks its rows with `where`");
        tables.finish(section);
        target.map(|(name, target)| Self { name, span, target, content, columns, condition, run_column })
    }
}

fn database(section: &mut Section<'_>, tables: &TableReader<'_>, of_changes: bool) -> Option<(String, Target)> {
    let url = tables.url(section);
    let table = section
        .required_text(place::TABLE, "\"facts\"")
        .and_then(|table| tables.parameters.fill(&table, tables.report));
    if of_changes {
        section.refuse(
            &["mode"],
            "has no effect on `changes`, which applies each change as an insert, an update or a delete",
        );
    }
    let replaces = section.peek_text("mode").is_some_and(|mode| same_name(mode, "replace"));
    if !replaces {
        section.refuse(&["scope"], "has no effect without mode = \"replace\"");
    }
    let scope = replaces.then(|| tables.values(section, output::SCOPE));
    let mode =
        section.choice(output::MODE).map_or(if of_changes { Mode::Changes } else { Mode::Insert }, |mode| mode.value);
    if mode == Mode::Insert {
        section.refuse(
            &["key"],
            &format!("has no effect with mode = \"{}\"", if replaces { "replace" } else { "insert" }),
        );
    }
    let key = section.texts(output::KEY).into_iter().flat_map(|key| key.value).map(|name| name.value).collect();
    let (url, table) = url.zip(table)?;
    Some((table.clone(), Target::Database { url, table, mode, key, scope }))
}
