//! The keys of `[input]` and of a lookup's `source`, and those that outputs share with them.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::keys::{input, place, reading, source};
use super::parameters::Parameters;
use super::{finish_below_top, text_options};
use crate::config::{Key, Located, Report, Section, Text, kind};
use crate::disk::{resolve, s3};
use crate::platform::is_pipe;
use crate::table::database::{Relation, Source, Url};
use crate::table::{Compression, Files, Format, Glob, PathColumns, check_regular, compression_of, format_of};
use crate::value::Type;

pub(in crate::job) enum Place {
    /// With `glob`, the files are yet to be found.
    Files {
        files: Files,
        glob: Option<Glob>,
    },
    Database(Source),
    Cache {
        store: PathBuf,
        cache: String,
    },
    /// A source of `types` alone.
    Nowhere,
}

impl Place {
    pub fn is_standard_input(&self) -> bool {
        matches!(self, Self::Files { files, glob: None } if files.paths.is_empty())
    }

    pub fn is_in_store(&self, path: &Path) -> bool {
        matches!(self, Self::Cache { store, .. } if resolve(store) == resolve(path))
    }

    /// The file, if it is a single one.
    pub fn file(&self) -> Option<&Path> {
        if let Self::Files { files, .. } = self { files.paths.first().map(PathBuf::as_path) } else { None }
    }
}

pub(in crate::job) struct Table {
    pub place: Place,
    /// For messages and for knowing it again; it does not depend on the current directory.
    pub name: String,
    pub span: Range<usize>,
    pub types: Vec<(Text, Type)>,
    pub rename: Vec<(String, String)>,
    pub filter: Option<Text>,
    pub columns: Option<Vec<Text>>,
    /// For a cache of another store, the parameters that the run which wrote it must have had.
    pub require: Vec<(String, String)>,
    /// The place of `skip_loaded = true`.
    pub skip_loaded: Option<Range<usize>>,
    /// The column whose value rises when a row of a database changes.
    pub incremental: Option<Text>,
    /// The query whose answer changes when a database source does.
    pub fingerprint: Option<Located<Source>>,
    pub path_columns: PathColumns,
    pub(super) has_hive_key: bool,
}

impl Table {
    /// For an input of which a run reads only what is new, the key that says so and its place.
    pub fn partial(&self) -> Option<(&'static str, &Range<usize>)> {
        let incremental = self.incremental.as_ref().map(|column| ("incremental", &column.span));
        incremental.or(self.skip_loaded.as_ref().map(|span| ("skip_loaded", span)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role<'a> {
    /// With the path that replaces the job's own.
    Input(Option<&'a Path>),
    Source,
    Output,
}

pub(super) struct TableReader<'a> {
    pub folder: &'a Path,
    pub parameters: &'a Parameters,
    pub report: &'a Report,
}

impl TableReader<'_> {
    pub fn table(&self, mut section: Section<'_>, role: Role<'_>) -> Option<Table> {
        let span = section.span.clone();
        let has_types = section.has("types");
        let types = section.types(reading::TYPES);
        let rename: Vec<_> =
            section.pairs(reading::RENAME).into_iter().map(|(old, new)| (old.value, new.value)).collect();
        let filter = section.text(reading::FILTER);
        if role != Role::Source {
            section.refuse(&["columns", "store", "cache"], "is for a lookup's source only");
        }
        let columns = section.texts(source::COLUMNS).map(|columns| columns.value);
        if !section.has("store") {
            section.refuse(&["cache", "require"], "has no effect without a `store`");
        }
        let require =
            self.values(&mut section, source::REQUIRE).into_iter().map(|(name, value)| (name.value, value.value));
        let require = require.collect();
        let place = if section.has("url") && !matches!(role, Role::Input(Some(_))) {
            self.database(&mut section).map(|source| (source.name(), Place::Database(source)))
        } else if section.has("store") {
            let store = section.text(source::STORE).and_then(|store| self.parameters.fill(&store, self.report));
            store.zip(section.required_text(source::CACHE, "\"customer\"")).map(|(store, Text { value: cache, .. })| {
                (format!("cache `{cache}` of {store}"), Place::Cache { store: self.folder.join(store), cache })
            })
        } else if role == Role::Source && has_types && !section.has("path") {
            section.refuse(&["filter", "columns"], "has no effect on a source of `types` alone");
            Some((String::new(), Place::Nowhere))
        } else {
            section.refuse(&["url", "table", "query"], "is for a database, and this table is a file");
            self.files(&mut section, role).map(|(name, files, glob)| (name, Place::Files { files, glob }))
        };
        section.refuse(&["path", "url", "store"], "names a second place for this table");
        // A place with an error has none of these keys refused.
        let known_place = place.as_ref().map(|(_, place)| place);
        let is_files = |place: &Place| matches!(place, Place::Files { .. }) && !place.is_standard_input();
        if role == Role::Source || known_place.is_some_and(|place| !is_files(place)) {
            section.refuse(&["skip_loaded"], "is only for an input that is in files");
        }
        if known_place.is_some_and(|place| !matches!(place, Place::Database(_))) {
            section.refuse(&["incremental", "fingerprint"], "is only for a table in a database");
        } else if role != Role::Source {
            section.refuse(&["fingerprint"], "is for a lookup's source only");
        }
        let (path_columns, has_hive_key) = super::folders::path_columns(&mut section, known_place, &types, &rename);
        let (skip_loaded, incremental) = (section.switch(input::SKIP_LOADED), section.text(reading::INCREMENTAL));
        let fingerprint = section.text(source::FINGERPRINT).and_then(|Text { value, span }| match known_place? {
            Place::Database(source) => {
                Some(Located { value: Source { url: source.url.clone(), relation: self.query(value) }, span })
            }
            _ => None,
        });
        section.redirect(&["where"], "an input or a source picks its rows with `filter`");
        if role == Role::Source {
            let keys = ["name", "condition", "returns", "defaults", "on_miss", "on_multiple", "order_by", "when"];
            section.redirect(&keys, "it is a key of the lookup: move it out of `source`, or above [lookup.source]");
        }
        self.finish(section);
        let (name, place) = place?;
        Some(Table {
            place,
            name,
            span,
            types,
            rename,
            filter,
            columns,
            require,
            skip_loaded,
            incremental,
            fingerprint,
            path_columns,
            has_hive_key,
        })
    }

    /// A table of names and values, each as text with the parameters filled in.
    pub fn values(&self, section: &mut Section<'_>, key: Key<kind::Named>) -> Vec<(Text, Text)> {
        let (key, entries) = (key.name, section.named(key));
        let entry = |(name, value): (Text, toml::Spanned<_>)| {
            let span = value.span();
            let Some((scalar, _)) = Section::as_scalar(value.get_ref()) else {
                self.report.error(
                    &span,
                    format!("each value in `{key}` must be a single one"),
                    "write day = \"$$day\"",
                );
                return None;
            };
            let written = section.as_text(value).unwrap_or(Text { value: scalar, span });
            // Text in `defaults` has quotes of its own, so users may well write them here too.
            let is_quoted = written.value.len() > 1 && written.value.starts_with('\'') && written.value.ends_with('\'');
            let filled = self.parameters.fill(&written, self.report)?;
            let value = if is_quoted { filled[1..filled.len() - 1].to_owned() } else { filled };
            Some((name, Text { value, span: written.span }))
        };
        entries.into_iter().filter_map(entry).collect()
    }

    pub fn finish(&self, mut section: Section<'_>) {
        section.refuse(&["format"], "has no effect on a table that is not a file");
        section.refuse(&text_options::keys(), "has no effect on a table that is not delimited text");
        finish_below_top(section);
    }

    pub fn url(&self, section: &mut Section<'_>) -> Option<Url> {
        let url = section.text(place::URL)?;
        let filled = self.parameters.fill_with(&url, self.report, Url::spell_part)?;
        self.report.at(&url.span, Url::parse(&filled, self.folder))
    }

    fn query(&self, text: String) -> Relation {
        let parameters = self.parameters.values.iter().map(|known| (known.name.clone(), known.value.clone())).collect();
        Relation::Query { text, parameters }
    }

    fn database(&self, section: &mut Section<'_>) -> Option<Source> {
        let url = self.url(section);
        let relation = if let Some(query) = section.text(reading::QUERY) {
            section.refuse(&["table"], "has no effect beside `query`");
            self.query(query.value)
        } else {
            Relation::Table(
                self.parameters
                    .fill(&section.required_text(place::TABLE, "\"customers\", or a `query`")?, self.report)?,
            )
        };
        Some(Source { url: url?, relation })
    }

    /// The path as written, the file, and the glob that it may be.
    pub fn files(&self, section: &mut Section<'_>, role: Role<'_>) -> Option<(String, Files, Option<Glob>)> {
        let chosen = section.choice(place::FORMAT);
        let (folder, path, span) = if let Role::Input(Some(path)) = role {
            section.text(place::PATH);
            (Path::new(""), Some(path.to_owned()), section.span.clone())
        } else {
            let path = section.required_text(place::PATH, "\"orders.csv\", or a `url`");
            let filled = path.as_ref().and_then(|path| self.parameters.fill(path, self.report));
            (self.folder, filled.map(PathBuf::from), path.map_or(0..0, |path| path.span))
        };
        let is_standard_output = |path: &Path| {
            role == Role::Output
                && compression_of(path) == Compression::None
                && crate::disk::is_standard_output(&folder.join(path))
        };
        let pipe =
            path.as_ref().map(|path| folder.join(path)).filter(|it| matches!(role, Role::Input(_)) && is_pipe(it));
        let is_stream =
            pipe.is_some() || path.as_deref().is_some_and(|path| path == Path::new("-") || is_standard_output(path));
        let format = chosen.map(|format| format.value).or_else(|| Some(format_of(path.as_ref()?)?.0));
        let format = match format {
            None | Some(Format::Csv | Format::Tsv) if section.has("widths") => Some(Format::FixedWidth),
            _ => format.or(is_stream.then_some(Format::Csv)),
        };
        let mut text = text_options::read(section, format, role);
        // A named pipe on standard input may have lost its writer, and would then never end if it were opened again.
        text.pipe = pipe.filter(|pipe| pipe != Path::new("/dev/stdin"));
        text.sheet = section.text(reading::SHEET).and_then(|sheet| self.parameters.fill(&sheet, self.report));
        if format == Some(Format::FixedWidth) && text.widths.is_empty() {
            return None;
        }
        let path = path?;
        let name = path.display().to_string();
        let folder = if s3::is_object(&path) { Path::new("") } else { folder };
        let whole = folder.join(&path);
        let Some(format) = format else {
            // The name of a pipe, such as /dev/fd/63, is not what is wrong with it.
            if role != Role::Output {
                self.report.at(&span, check_regular(&whole))?;
            }
            let hint = "end it in .csv, .tsv, .txt, .json, .jsonl, .xlsx or .parquet, or add format = \"csv\"";
            // It may be the URL of a database.
            let name = crate::config::without_passwords(&name);
            self.report.error(&span, format!("the name `{name}` does not tell the file's format"), hint);
            return None;
        };
        if is_stream && (role == Role::Source || matches!(format, Format::Parquet | Format::Workbook)) {
            let message = "a source, a workbook or a Parquet table cannot be a standard stream or a pipe";
            self.report.error(&span, message, "name a file");
            return None;
        }
        if format == Format::Parquet && compression_of(&path) != Compression::None {
            self.report.error(
                &span,
                "a Parquet file is compressed internally, and cannot be inside a compressed file",
                "end its name in .parquet",
            );
            return None;
        }
        if format == Format::Workbook && compression_of(&path) != Compression::None {
            self.report.error(&span, "lkp does not read a workbook inside a compressed file", "unpack it first");
            return None;
        }
        let glob = Glob::new(folder, &path).filter(|_| role != Role::Output);
        let paths = if is_stream || glob.is_some() { Vec::new() } else { vec![whole] };
        Some((name.trim_start_matches("./").to_owned(), Files { paths, format, text }, glob))
    }
}
