//! A lookup whose settings fit its source and its input, and the building of its cache.

use std::fmt;
use std::sync::Arc;

use super::cache::{Cache, Caches};
use super::open::OpenLookup;
use super::settings::Settings;
use crate::cache::{
    Action, Alteration, Builder, Builders, Kind, Layout, Parts, Refresh, Request, Stored, Tally, incompatibility,
};
use crate::error::{Error, Result};
use crate::lookup::{Existing, Field, Names, Plan, Schema};
use crate::store::{Key, Store};
use crate::value::{Column, Type, find_column};

/// A lookup, checked against the columns of its source and of its input. It holds no rows.
#[derive(Clone)]
pub struct Lookup {
    settings: Settings,
    pub(super) source: Vec<Column>,
    pub(super) input: Vec<Column>,
    pub(super) plan: Arc<Plan>,
    /// The slots of its frames: the input's columns that it reads, the returned ones, `Matched`, and then `NewLookupRow`
    /// if it is dynamic or else `MatchedBy`.
    pub(super) fields: Vec<Field>,
    /// The input's columns that it reads.
    pub(super) read: Vec<usize>,
    pub(super) returns: Vec<Column>,
}

/// What [`Lookup::alter`] and [`Job::alter`](crate::job::Job::alter) cannot tell from the settings.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AlterOptions {
    renames: Vec<(String, String)>,
    force: bool,
}

impl AlterOptions {
    /// Gives the values of the cache's column `old` to the lookup's column `new`.
    pub fn rename(mut self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.renames.push((old.into(), new.into()));
        self
    }

    /// Whether to drop the columns that the lookup no longer has.
    pub fn force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }

    pub(crate) fn alteration(&self) -> Alteration<'_> {
        Alteration { renames: &self.renames, may_drop_columns: self.force }
    }
}

impl fmt::Debug for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lookup")
            .field("settings", &self.settings)
            .field("source", &self.source)
            .field("input", &self.input)
            .field("returns", &self.returns)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for OpenLookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenLookup")
            .field("lookup", &self.lookup)
            .field("counts", &self.counts())
            .finish_non_exhaustive()
    }
}

impl Lookup {
    /// Fails with every mistake in the settings. For a cache that exists, [`Cache::columns`] will do as `source`.
    pub fn new(settings: &Settings, source: &[Column], input: &[Column]) -> Result<Self> {
        if let Some(twice) =
            source.iter().enumerate().find(|(nth, column)| find_column(source, &column.name) != Some(*nth))
        {
            let message = format!("the source has more than one column `{}`", twice.1.name);
            return Err(Error::job(message).with_hint("rename one; names ignore letter case"));
        }
        // A caller can write any precision and scale, but a store reads back only those that a job file can have.
        for Column { name, ty } in source.iter().chain(input) {
            ty.to_string().parse::<Type>().map_err(|error| error.at(format_args!("column `{name}`")))?;
        }
        Self::check(settings, source, input, None)
    }

    fn check(settings: &Settings, source: &[Column], input: &[Column], existing: Option<&Existing>) -> Result<Self> {
        let (written, report) = settings.read();
        let mut names = Names::new(&report, Schema::typed(input.to_vec()), Vec::new());
        let schema = Schema::typed(source.to_vec());
        let plan = written.and_then(|written| Plan::new(0, &written, &schema, existing, &mut names));
        report.finish()?;
        let plan = plan.ok_or_else(|| Error::job("the lookup's settings do not fit its source"))?;

        let read = Field::input_columns(&names.fields);
        let answer = plan.returns.iter().map(|&column| Field::Column { lookup: 0, column });
        let detail = if plan.dynamic.is_some() { Field::NewLookupRow(0) } else { Field::MatchedBy(0) };
        names.fields.extend(answer.chain([Field::Matched(0), detail]));
        Ok(Self {
            settings: settings.clone(),
            source: source.to_vec(),
            input: input.to_vec(),
            returns: plan.returns.iter().map(|&column| plan.columns()[column].clone()).collect(),
            plan: Arc::new(plan),
            fields: names.fields,
            read,
        })
    }

    /// The columns of its answers.
    pub fn returns(&self) -> &[Column] {
        &self.returns
    }

    /// Connects it to its cache, which must have been built with the same columns, key and order.
    ///
    /// In a snapshot, a static lookup with the same `=` columns can also read a dynamic cache that has each key once.
    pub fn open<'a>(&self, caches: impl Into<Caches<'a>>) -> Result<OpenLookup> {
        let cache = Cache::open(caches, self.plan.name())?;
        let (layout, layers) = (cache.codec.layout(), cache.layers()?);
        let in_place = self.plan.dynamic.is_none()
            && layout.kind == Kind::Dynamic
            && cache.is_published()
            && !Tally::decode(layers.get(Key::new(Tally::KEY, layers.seed()))?).repeats;
        let lookup = if in_place {
            Self::check(
                &self.settings,
                cache.columns(),
                &self.input,
                Some(&Existing { layout: layout.clone(), has_unique_keys: true }),
            )?
        } else {
            self.clone()
        };
        lookup.require_layout(layout)?;
        OpenLookup::new(lookup, &cache)
    }

    fn require_layout(&self, built: &Layout) -> Result<()> {
        let wanted = self.plan.layout();
        let listed = |layout: &Layout| {
            layout.columns.iter().map(|column| format!("{} {}", column.name, column.ty)).collect::<Vec<_>>().join(", ")
        };
        let difference = match () {
            () if built == wanted => return Ok(()),
            () if built.is_dynamic() != wanted.is_dynamic() => "another value of `cache`".to_owned(),
            () if built.columns != wanted.columns => {
                format!("the columns ({}), not ({})", listed(built), listed(wanted))
            }
            () => "another condition, order, `nulls`, `collation`, `trim` or `history`".to_owned(),
        };
        let hint = match built.is_dynamic() && incompatibility(built, wanted).is_none() {
            true => "call `build` first, which adapts the cache and keeps its rows",
            false if built.is_dynamic() && wanted.is_dynamic() => {
                "use the settings that it was built with, convert it with `alter`, or rebuild it"
            }
            false => "use the settings that it was built with, or rebuild it",
        };
        Err(Error::job(format!("cache `{}` was built with {difference}", self.plan.name())).with_hint(hint))
    }

    fn request(&self, recache: bool) -> Request<'_> {
        let Plan { codec, defaults, dynamic, .. } = &*self.plan;
        // Nothing tells whether the caller's rows have changed, so a static cache is always built again.
        let refresh = if dynamic.is_some() { Refresh::Never } else { Refresh::Always };
        Request { codec, sequence: self.plan.sequence(), defaults, origin: None, refresh, recache }
    }

    /// Adapts the store's cache to this lookup if it keeps its rows. Returns false if it must be built instead.
    pub(super) fn try_keep(&self, store: &mut Store) -> Result<bool> {
        let request = self.request(false);
        match request.decide(&Stored::in_store(store, self.plan.name())?)? {
            Action::Build => Ok(false),
            Action::Keep(kept) => request.keep(store, *kept, &|| Ok(())).map(|()| true),
        }
    }

    /// Converts a dynamic cache to this lookup's columns, types, key and `history`, as `lkp alter` does, and says
    /// whether anything had to change. Like any change it needs a commit.
    ///
    /// Every row, version and sequence value stays. If a value does not fit or two keys would become one, the call
    /// fails and changes nothing.
    pub fn alter(&self, store: &mut Store, options: &AlterOptions) -> Result<bool> {
        self.request(false).alter(store, &options.alteration(), &|| Ok(()))
    }

    /// Replaces the cache by the rows that `fill` pushes.
    pub(super) fn replace<E: From<Error>>(
        &self,
        store: &mut Store,
        fill: impl FnOnce(&mut Parts<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let builder = Builder {
            codec: &self.plan.codec,
            source: "the source",
            unit: "row",
            files: &[],
            grouped: self.plan.sorted,
            sequence: self.plan.sequence(),
            inherited: self.request(true).inherited(store)?,
            memory: store.memory(),
            threads: store.threads(),
        };
        let builders = Builders::new(builder, &self.plan.fallback_codecs());
        let mut part = builders.part(store, 1);
        fill(&mut part)?;
        builders.finish(store, vec![part.finish()], Default::default(), &|| Ok(()))?;
        Ok(())
    }
}
