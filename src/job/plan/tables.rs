//! Opens the input and the sources, as far as their headers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Input, SourceFiles, require};
use crate::batch::Account;
use crate::cache::{Codec, Definition, Kind, Refresh, Stamp, Tally, stored_name};
use crate::config::{Report, Text};
use crate::error::{Error, ErrorKind, Result};
use crate::expr::{Problem, mentioned_names};
use crate::job::Job;
use crate::job::file::{JobFile, Lookup, Place, Table};
use crate::lookup::{Existing, Names, Plan, RowFilter, Schema, condition_text};
use crate::store::{Key, Layers, Snapshot};
use crate::table::{Files, Reader, Shape, Stream, Warnings, database, open_files, open_rejects};
use crate::value::{Column, Type, same_name};

pub(in crate::job) enum SourceRows {
    Table(Box<dyn Reader>),
    /// A cache of another store, and what differs when its content does.
    Cache {
        codec: Box<Codec>,
        layers: Arc<Layers>,
        version: u128,
        /// Says how the run that wrote the cache is not the one that `require` asks for.
        unmet: Option<Error>,
    },
    /// There is nothing to read.
    None,
}

pub(in crate::job) struct Source {
    pub rows: SourceRows,
    /// The columns that `columns` leaves.
    pub schema: Schema,
    /// The place of each in the table, and how many that has.
    pub places: Vec<usize>,
    pub width: usize,
    pub filter: Option<RowFilter>,
    /// A cache that could be read where it is.
    pub existing: Option<Existing>,
    pub files: SourceFiles,
    /// That of its files, from before they were opened.
    pub stamp: Option<Stamp>,
    pub shape: Shape,
    /// The place in the table of the column that `incremental` names.
    pub incremental: Option<usize>,
}

impl Source {
    /// Makes a dynamic lookup compare values as its source table does, so that what the table reformats is no update.
    pub fn with_equalities(&self, mut plan: Plan) -> Plan {
        let columns = self.cached_columns(&plan);
        if let (SourceRows::Table(reader), Some(rules)) = (&self.rows, &mut plan.dynamic) {
            rules.assignments.iter_mut().for_each(|it| it.equality = reader.equality(columns[it.column]));
        }
        plan
    }

    /// Pads what is compared with a `char(n)` column, so that a lookup finds the rows that its database would.
    pub fn with_padded_terms(&self, mut plan: Plan, lookup: &Lookup, report: &Report) -> Plan {
        let (SourceRows::Table(reader), false) = (&self.rows, lookup.written.trim) else { return plan };
        // Such a cache may have keys that were inserted without padding, and those must still be found.
        let keeps_own_keys = plan.dynamic.is_some() && !plan.synchronizes() && lookup.refresh == Refresh::Never;
        let fallbacks = plan.fallbacks.iter_mut().filter_map(Arc::get_mut).flat_map(|fallback| &mut fallback.terms);
        for term in plan.terms.iter_mut().chain(fallbacks).filter(|term| term.closest.is_none()) {
            let column = plan.source_columns[term.column];
            let Column { name, ty } = &self.schema.columns[column];
            let Some(width) = reader.padded_width(self.places[column]).filter(|_| *ty == Type::String) else {
                continue;
            };
            if keeps_own_keys {
                let message =
                    format!("the table pads `{name}` to {width} characters, so a shorter value will not match");
                report.warn(Problem::new(lookup.written.condition.span.clone(), message).with_hint("add trim = true"));
            } else {
                term.value = term.value.clone().padded(width);
            }
        }
        plan
    }

    /// For each of the table's columns, whether the lookup needs it.
    pub fn wanted(&self, plan: &Plan) -> Vec<bool> {
        let mut wanted = vec![false; self.width];
        let filtered = self.filter.iter().flat_map(|filter| filter.columns.iter().copied());
        self.cached_columns(plan)
            .into_iter()
            .chain(filtered)
            .chain(self.incremental)
            .for_each(|column| wanted[column] = true);
        wanted
    }

    /// The place in the table of each of the cache's columns.
    pub fn cached_columns(&self, plan: &Plan) -> Vec<usize> {
        plan.source_columns.iter().map(|&column| self.places[column]).collect()
    }
}

pub(super) struct Opener<'a> {
    pub job: &'a Job,
    pub file: &'a JobFile,
    pub report: &'a Report,
    pub account: &'a Account,
    pub key_search_bytes: u64,
}

impl Opener<'_> {
    /// The value; or `None` for the job's mistake, which is then in the report; or any other error.
    fn noted<T>(&self, table: &Table, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() != ErrorKind::Job => Err(error),
            result => Ok(self.report.at(&table.span, result)),
        }
    }

    fn shape<'t>(&self, table: &'t Table, expressions: impl Iterator<Item = &'t Text>) -> Shape {
        let named = table
            .types
            .iter()
            .map(|(name, _)| name)
            .chain(table.columns.iter().flatten())
            .map(|name| name.value.clone());
        Shape {
            types: table.types.iter().map(|(name, ty)| (name.value.clone(), *ty)).collect(),
            rename: table.rename.clone(),
            mentioned: named
                .chain(expressions.chain(&table.filter).flat_map(|text| mentioned_names(&text.value)))
                .collect(),
            record_limit: self.file.record_limit(),
            account: self.account.clone(),
            key_search_bytes: self.key_search_bytes,
            warnings: Warnings::new(self.job.on_warning.clone()),
            stream: Stream::new(self.file.outputs.iter().any(|output| output.is_standard()), &self.job.interrupt),
            path_columns: table.path_columns.clone(),
        }
    }

    fn conditions(&self) -> Vec<Text> {
        self.file
            .lookups
            .iter()
            .flat_map(|lookup| lookup.written.conditions())
            .map(|condition| condition_text(condition, &self.file.parameters))
            .collect()
    }

    /// The expressions of the outputs, the variables and `[let]`, which may name a column of any table.
    fn output_expressions(&self) -> impl Iterator<Item = &Text> {
        let JobFile { outputs, lets, variables, .. } = self.file;
        (outputs.iter().flat_map(|output| output.columns.iter().flatten().chain(&output.condition)))
            .chain(lets.iter().map(|(_, value)| value))
            .chain(variables.written.iter().flat_map(|variable| variable.when.iter().chain([&variable.value])))
    }

    pub fn input(&self) -> Result<Option<(Input, Schema)>> {
        let (table, conditions) = (&self.file.input, self.conditions());
        let settings = self.file.lookups.iter().flat_map(|Lookup { written, .. }| {
            written.dynamic.assign.iter().map(|(_, value)| value).chain(&written.when).chain(&written.dynamic.row_type)
        });
        let shape = self.shape(table, conditions.iter().chain(settings).chain(self.output_expressions()));
        let is_text =
            matches!(&table.place, Place::Files { files, .. } if files.format != crate::table::Format::Parquet);
        let observer = self.file.is_stateful().then(|| crate::disk::Observer::new(is_text));
        let disk =
            observer.as_ref().map_or_else(|| self.job.disk.clone(), |observer| observer.watching(&self.job.disk));
        let opened = match &table.place {
            Place::Files { files, .. } if let Some(retry) = &self.job.retry => {
                open_rejects(&disk, &retry.path, &retry.forms, &files.text, &shape).map(|it| (it, Some(files.clone())))
            }
            Place::Files { files, .. } => {
                // With `skip_loaded` the files have been chosen already.
                let paths = if files.paths.is_empty() { table.find_files(self.job) } else { Ok(files.paths.clone()) };
                let files = paths.and_then(|paths| files_at(table, files, paths));
                files.and_then(|files| Ok((open_files(&disk, &files, &shape)?, Some(files))))
            }
            Place::Database(source) => database::open(source, &shape).map(|reader| (reader, None)),
            Place::Cache { .. } | Place::Nowhere => Err(Error::job("an input is a file or a database")),
        };
        let Some((reader, files)) = self.noted(table, opened)? else { return Ok(None) };
        let schema = Schema { columns: reader.columns().to_vec(), untyped: reader.untyped() };
        self.check_types(table, &schema);
        let incremental = self.incremental_column(table, &schema);
        Ok(Some((Input { reader, files, shape, observer, incremental }, schema)))
    }

    fn incremental_column(&self, table: &Table, schema: &Schema) -> Option<usize> {
        let name = table.incremental.as_ref()?;
        let column =
            Names::new(self.report, Schema::default(), Vec::new()).column_of(&schema.columns, &table.name, name)?;
        if schema.untyped[column] {
            let message =
                format!("`incremental` needs to know the type of `{}`: as text, \"10\" is below \"9\"", name.value);
            let hint = format!(
                "add types = {{ {} = \"timestamp\" }} to its table, with the type that the column really has",
                name.value
            );
            self.report.error(&name.span, message, hint);
        } else if schema.columns[column].ty == Type::Bool {
            self.report.error(
                &name.span,
                "a bool cannot say which rows are new",
                "name a column with a time, or with a number that rises",
            );
        }
        Some(column)
    }

    fn check_types(&self, table: &Table, schema: &Schema) {
        let names = Names::new(self.report, Schema::default(), Vec::new());
        for (name, _) in &table.types {
            names.column_of(&schema.columns, &table.name, name);
        }
    }

    /// `stored` is a dynamic cache that makes do without its source's file.
    pub fn source(&self, lookup: &Lookup, stored: Option<Definition>) -> Result<Option<Source>> {
        let Lookup { written, source: table, .. } = lookup;
        let conditions = Vec::from_iter(written.conditions().map(|it| condition_text(it, &self.file.parameters)));
        let mut shape = self.shape(table, self.output_expressions().chain(&written.order_by).chain(&conditions));
        let named = written.defaults.iter().chain(&written.dynamic.assign).map(|(name, _)| name);
        shape
            .mentioned
            .extend(named.chain(written.returns.iter().flat_map(|names| &names.value)).map(|name| name.value.clone()));

        let Some(paths) = self.noted(table, table.find_files(self.job))? else { return Ok(None) };
        let found = SourceFiles::new(table, paths, self.file.writes(&table.place));
        let stamp = found.stamp(self.job);
        let declared = || shape.types.iter().map(|(name, ty)| Column::new(name, *ty));
        let of_reader = |reader: Box<dyn Reader>| {
            (Schema { columns: reader.columns().to_vec(), untyped: reader.untyped() }, SourceRows::Table(reader), None)
        };
        let opened = match (&table.place, stored) {
            (Place::Files { .. }, Some(stored))
                if found.paths.iter().all(|path| matches!(self.job.disk.version(path), Ok(None))) =>
            {
                let mut columns = stored.layout.columns;
                for column in declared() {
                    match columns.iter_mut().find(|known| same_name(&known.name, &column.name)) {
                        Some(known) => known.ty = column.ty,
                        None => columns.push(column),
                    }
                }
                Ok((Schema::typed(columns), SourceRows::None, None))
            }
            (Place::Files { files, .. }, _) => files_at(table, files, found.paths.clone())
                .and_then(|files| open_files(&self.job.disk, &files, &shape))
                .map(of_reader),
            (Place::Database(source), _) => database::open(source, &shape).map(of_reader),
            (Place::Cache { store, cache }, _) => self.other_cache(lookup, store, cache, &shape),
            (Place::Nowhere, _) => Ok((Schema::typed(declared().collect()), SourceRows::None, None)),
        };
        let Some((whole, rows, existing)) = self.noted(table, opened)? else { return Ok(None) };
        self.check_types(table, &whole);
        let incremental = self.incremental_column(table, &whole);
        if let Some(query) = &table.fingerprint {
            match database::check_fingerprint(&query.value) {
                Err(error) if error.kind() != ErrorKind::Job => return Err(error),
                checked => self.report.at(&query.span, checked),
            };
        }
        if matches!(&table.place, Place::Database(source) if source.has_order_by()) {
            let name = &written.name.value;
            self.job.warn(&format!(
                "the ORDER BY in the query of lookup `{name}` does not set the order of its matches; use `order_by` \
                 for that"
            ));
        }

        let mut names =
            Names::new(self.report, whole.clone(), self.file.parameters.clone()).in_dialect(self.file.dialect);
        let filter = table
            .filter
            .as_ref()
            .filter(|_| !matches!(rows, SourceRows::None))
            .and_then(|filter| RowFilter::new(filter, &mut names));
        let mut places: Vec<usize> = match &table.columns {
            Some(chosen) => {
                chosen.iter().filter_map(|name| names.column_of(&whole.columns, &table.name, name)).collect()
            }
            None => (0..whole.columns.len()).collect(),
        };
        places.sort_unstable();
        places.dedup();
        let schema = Schema {
            columns: places.iter().map(|&place| whole.columns[place].clone()).collect(),
            untyped: places.iter().map(|&place| whole.untyped[place]).collect(),
        };
        Ok(Some(Source {
            rows,
            schema,
            places,
            width: whole.columns.len(),
            filter,
            existing,
            files: found,
            stamp,
            shape,
            incremental,
        }))
    }

    fn other_cache(
        &self,
        Lookup { source: table, refresh, .. }: &Lookup,
        store: &Path,
        name: &str,
        shape: &Shape,
    ) -> Result<(Schema, SourceRows, Option<Existing>)> {
        let unless_required = |error: Error| match error.kind() {
            ErrorKind::Job if !table.require.is_empty() => {
                require::has_not_run(self.file, table).with_further_hint(error.message())
            }
            ErrorKind::Job if self.file.is_dry_run => error.with_further_hint(require::AFTER_A_DRY_RUN),
            _ => error,
        };
        let snapshot = Snapshot::open_on(&self.job.disk, store).map_err(unless_required)?;
        let cache = snapshot.cache(&stored_name(name)).map_err(unless_required)?;
        let unmet = require::unmet(self.file, table, &snapshot, name)?;
        let definition = Definition::decode(name, snapshot.definition(cache))?;
        let definition = definition.ok_or_else(|| Error::job(format!("{} holds plain bytes, not rows", table.name)))?;
        let codec = Box::new(Codec::new(name, definition.layout.clone())?);
        let layers = Arc::clone(snapshot.layers(cache)?);
        let mut layout = definition.layout;
        let columns = shape.apply(layout.columns.iter().map(|column| (column.name.as_str(), column.ty)))?;
        let is_usable = match layout.kind {
            Kind::Dynamic => !Tally::decode(layers.get(Key::new(Tally::KEY, layers.seed()))?).repeats,
            // Only a copy can stay as it is while the other job's cache changes.
            Kind::Static => *refresh != Refresh::Never,
            _ => false,
        };
        let has_unique_keys = layout.is_dynamic() || definition.has_unique_keys;
        let is_as_stored = is_usable
            && definition.collation_version == codec.collation_version()
            && columns.iter().zip(&layout.columns).all(|(wanted, stored)| wanted.ty == stored.ty)
            && table.filter.is_none()
            && table.columns.is_none();
        layout.columns.clone_from(&columns);
        let rows = SourceRows::Cache { codec, layers, version: snapshot.version_of(cache)?, unmet };
        Ok((Schema::typed(columns), rows, is_as_stored.then_some(Existing { layout, has_unique_keys })))
    }
}

/// The table's files. A glob must have matched one.
fn files_at(table: &Table, files: &Files, paths: Vec<PathBuf>) -> Result<Files> {
    match table.place.glob() {
        Some(glob) if paths.is_empty() => Err(glob.no_match()),
        _ => Ok(Files { paths, ..files.clone() }),
    }
}
