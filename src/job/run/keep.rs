//! Keeps what it takes to undo a run, and frees what earlier runs have kept once they are too old.

use std::sync::Arc;

use super::bookmark::Bookmark;
use super::paths::{from_store, locate};
use super::{Context, caches};
use crate::cache::{Definition, FALLBACK_CACHES, changes, stored_name};
use crate::disk::Mode;
use crate::error::{Result, StorageFault};
use crate::job::file::{Refresh, Target};
use crate::job::history::{self, Outcome, Record};
use crate::job::plan::{JobPlan, LookupPlan, Rows, View};
use crate::job::undo::kept::{self, BlockWriter, Kept, KeptCache, KeptTable, Step};
use crate::lookup::Caching;
use crate::store::{ALL_KEYS, CacheId, Published, Store};
use crate::table::database::{Destination, Section, Way, Written};
use crate::table::row_file;
use crate::value::{Datum, row, same_name};

/// An undo restores every hidden cache that the run has changed, apart from those whose names start like these. State
/// that must never go back, as a sequence must not, belongs in `.sequences`.
const NEVER_RESTORED: [&str; 5] = [history::CACHE, kept::PREFIX, caches::AT_START, ".sequences", FALLBACK_CACHES];

/// Adds to a run's record what an undo needs, and the revisions of its caches. All else that the run will publish must
/// be in the store.
pub(super) fn keep(
    context: Context<'_>,
    store: &mut Store,
    plan: &JobPlan,
    run: &Bookmark,
    record: &mut Record,
) -> Result<()> {
    store.spill()?;
    let dynamic = Vec::from_iter(plan.lookups.iter().filter(|lookup| lookup.plan.dynamic.is_some()));
    for name in dynamic.iter().map(|lookup| stored_name(lookup.plan.name())) {
        record.revisions.insert(name.clone(), store.revision(kept::find(store, &name)?));
        record.recached.extend(run.recached.contains(&name).then_some(name));
    }
    // A run that began in format 1, or with `keep_runs = 0`, does not know its caches as they were.
    let is_kept =
        context.file.keep_runs > 0 && dynamic.iter().all(|it| store.find(&caches::at_start(&it.plan)).is_some());
    // An undo cannot get past a run that is not kept, or past a recache.
    let earlier = if is_kept && record.recached.is_empty() { context.file.keep_runs - 1 } else { 0 };
    expire(store, &run.job, earlier)?;
    if is_kept {
        record.kept = Some(Keeper { context, store, plan, run }.keep(&dynamic)?);
    }
    Ok(())
}

/// Keeps no more than the `latest` of a job's runs so far.
fn expire(store: &mut Store, job: &str, latest: u64) -> Result<()> {
    // Damage in the history costs the runs behind it.
    let finished = Record::newest_first(store, job)?.map_while(Result::ok).filter(|it| it.outcome == Outcome::Finished);
    let mut staying = Vec::from_iter(finished.take_while(|record| record.kept.is_some()));
    for record in staying.split_off(staying.len().min(latest.try_into().unwrap_or(usize::MAX))) {
        Record { kept: None, ..record }.save(store)?;
    }
    kept::remove_others(store, job, |run| staying.iter().any(|record| record.run == run));
    Ok(())
}

struct Keeper<'a> {
    context: Context<'a>,
    store: &'a mut Store,
    plan: &'a JobPlan,
    run: &'a Bookmark,
}

impl Keeper<'_> {
    fn keep(&mut self, dynamic: &[&LookupPlan]) -> Result<Kept> {
        let mut kept = Kept::default();
        for lookup in dynamic {
            kept.caches.push(self.dynamic_cache(lookup)?);
        }
        let is_restored = |name: &&str| name.starts_with('.') && !NEVER_RESTORED.iter().any(|it| name.starts_with(it));
        for name in Vec::from_iter(self.store.names().filter(is_restored).map(str::to_owned)) {
            kept.caches.extend(self.hidden_cache(name)?);
        }
        (0..self.plan.outputs.len()).try_for_each(|nth| self.output(nth, &mut kept))?;
        for (lookup, state) in self.context.file.lookups.iter().zip(&self.run.lookups) {
            if lookup.written.dynamic.synchronize.is_some() && state.counts.inserted > 0 {
                kept.synchronized.push(lookup.source.name.clone());
            }
            let is_refreshed = lookup.written.caching == Caching::Dynamic && lookup.refresh != Refresh::Never;
            if let Some(path) = lookup.source.place.file().filter(|_| is_refreshed).map(|it| from_store(self.store, it))
                && self.run.outputs.iter().any(|output| output.rename.as_ref().is_some_and(|(_, own)| *own == path))
            {
                kept.replaced_sources.push((state.name.clone(), path));
            }
        }
        self.retried_file()?;
        Ok(kept)
    }

    fn name(&self, part: impl std::fmt::Display) -> String {
        kept::name(&self.run.job, self.run.number, part)
    }

    fn dynamic_cache(&mut self, lookup: &LookupPlan) -> Result<KeptCache> {
        let name = stored_name(lookup.plan.name());
        let (start, now) = (kept::find(self.store, &caches::at_start(&lookup.plan))?, kept::find(self.store, &name)?);
        let (mut before, after, mut steps) = (self.store.revision(start), self.store.revision(now), Vec::new());
        if before != after {
            let (old, new) = (Arc::clone(self.store.layers(start)?), Arc::clone(self.store.layers(now)?));
            let kept = self.name(format_args!("rows/{name}"));
            // To keep the old files takes no time, and after so large a change they are in proportion to it.
            if old.bytes() <= 3 * new.bytes_since(&old) {
                self.store.alias(start, &kept);
                steps.push(Step::Whole(kept));
            } else {
                self.store.save_difference(&kept, Vec::new(), &new, &old)?;
                steps.push(Step::Changes(kept));
            }
        }
        let was_dynamic = |it: &Published| matches!(Definition::decode(&name, &it.definition), Ok(Some(it)) if it.layout.is_dynamic());
        if let Some(published) = self.store.published(&name).filter(|it| it.revision != before && was_dynamic(it)) {
            let kept = self.name(format_args!("rebuild/{name}"));
            if self.save_way_back(&kept, start, Some(&published))? {
                steps.push(Step::Rebuild(kept));
                before = published.revision;
            }
        }
        let columns = Definition::of(self.store, &name)?.map(|(_, definition)| kept::hash_of_columns(&definition));
        Ok(KeptCache { name, before, after, columns, steps })
    }

    /// Jobs share a hidden cache, so only the keys that this run has changed may go back.
    fn hidden_cache(&mut self, name: String) -> Result<Option<KeptCache>> {
        let (cache, published) = (kept::find(self.store, &name)?, self.store.published(&name));
        let (before, after) = (published.as_ref().map_or(0, |it| it.revision), self.store.revision(cache));
        let kept = self.name(format_args!("rows/{name}"));
        let is_saved = before != after && self.save_way_back(&kept, cache, published.as_ref())?;
        Ok(is_saved.then(|| KeptCache { name, before, after, columns: None, steps: vec![Step::Changes(kept)] }))
    }

    /// Returns false if the published cache is damaged. To build it again is the way out of that, and must not fail.
    fn save_way_back(&mut self, kept: &str, from: CacheId, to: Option<&Published>) -> Result<bool> {
        let (from, definition) = (Arc::clone(self.store.layers(from)?), to.map(|it| it.definition.clone()));
        let saved = (self.store.layers_of(to))
            .and_then(|to| self.store.save_difference(kept, definition.unwrap_or_default(), &from, &to));
        match saved {
            Err(error) if error.storage_fault() == Some(StorageFault::Damaged) => Ok(false),
            saved => saved.map(|()| true),
        }
    }

    fn output(&mut self, nth: usize, kept: &mut Kept) -> Result<()> {
        let (output, planned, state) =
            (&self.context.file.outputs[nth], &self.plan.outputs[nth], &self.run.outputs[nth]);
        let Some(destination) = &planned.destination else {
            kept.files.extend(
                (matches!(output.target, Target::File(_)) && !output.is_standard()).then(|| state.name.clone()),
            );
            return Ok(());
        };
        // Outputs may spell the path of one file in different ways.
        let first = self.plan.destinations().find(|other| other.url == destination.url).unwrap_or(destination);
        let (database, table) = (first.url.to_string(), destination.table.clone());
        if let Rows::Changes(lookup, view) = &planned.rows {
            let cache = self.name(format_args!("output/{}", nth + 1));
            let way = self.changed_rows(&cache, &self.plan.lookups[*lookup], view, destination)?;
            let written = Written { table, rows: state.rows, way };
            kept.tables.push(KeptTable { database, written, cache: Some(cache) });
        } else if let Some(column) = &destination.run_column {
            let way = Way::RunColumn(column.name.clone());
            // Outputs to one table share the value of their column.
            let is_same =
                |it: &&mut KeptTable| (&it.database, &it.written.table, &it.written.way) == (&database, &table, &way);
            match kept.tables.iter_mut().find(is_same) {
                Some(same) => same.written.rows += state.rows,
                None => kept.tables.push(KeptTable {
                    database,
                    written: Written { table, rows: state.rows, way },
                    cache: None,
                }),
            }
        } else {
            kept.other_tables.push(destination.name());
        }
        Ok(())
    }

    /// Keeps the rows of a `changes` output as its `where` and `columns` make them, so that an undo needs neither the
    /// job as it was nor its input.
    fn changed_rows(&mut self, name: &str, lookup: &LookupPlan, view: &View, destination: &Destination) -> Result<Way> {
        let (plan, columns) = (&lookup.plan, destination.data_columns().to_vec());
        // A computed column may depend on the run, as `SYSDATE` does, and then differs once a later run is undone.
        let is_key = |at: usize| destination.key.iter().any(|key| same_name(key, &columns[at].name));
        // A column of `ignore_in_comparison` is often a load time, which a trigger may have set.
        let assignments = || plan.dynamic.iter().flat_map(|rules| &rules.assignments);
        let counts = |column: usize| assignments().all(|assigned| assigned.column != column || assigned.compared);
        let compared = Vec::from_iter(
            (0..columns.len()).filter(|&at| is_key(at) || view.cached_column(at + 1).is_some_and(counts)),
        );
        let all = Vec::from_iter(0..columns.len());

        let layers = |name: &str| self.store.layers(kept::find(self.store, name)?).cloned();
        let (start, now) = (layers(&caches::at_start(plan))?, layers(&stored_name(plan.name()))?);
        let go_on = self.store.go_on_committing();
        let (cache, store) = (self.store.cache(name), &mut *self.store);
        let mut sections = Section::ALL.map(|section| RowWriter::new(BlockWriter::new(cache, section as u8)));
        let mut add = |section: Section, row: &[Datum<'_>]| {
            let columns = if section.is_compared() { &compared } else { &all };
            sections[section as usize].push(store, columns.iter().map(|&at| row[at + 1]))
        };
        let mut viewer = view.viewer(&plan.codec, self.run.started());
        changes(&plan.codec, &start, &now, ALL_KEYS, &mut |old, new| {
            go_on()?;
            let mut is_update = false;
            viewer.pass(old, new, &mut |row| {
                let section = Section::of_change(row[0]);
                is_update = section == Section::UpdatedTo;
                add(section, row)
            })?;
            if is_update { viewer.pass(new, old, &mut |row| add(Section::UpdatedFrom, row)) } else { Ok(()) }
        })?;
        sections.iter_mut().try_for_each(|section| section.end_frame(store))?;
        Ok(Way::Changes { key: destination.key.clone(), columns, compared })
    }

    /// A retry removes the file that it has read, and an undo must give those rows back.
    fn retried_file(&mut self) -> Result<()> {
        let Some(retried) = self.run.retried.as_ref().filter(|retried| retried.is_removed) else { return Ok(()) };
        let mut blocks = BlockWriter::new(self.store.cache(&self.name(kept::RETRIED_FILE)), 0);
        let Some(file) = self.store.disk().open_if_present(&locate(self.store, &retried.path), Mode::Read)? else {
            return Ok(());
        };
        let mut block = vec![0; BlockWriter::BLOCK];
        for offset in (0..file.len()?).step_by(block.len()) {
            let len = file.read_at(&mut block, offset)?;
            blocks.append(self.store, &block[..len])?;
        }
        Ok(())
    }
}

/// Writes the frames of a row file into a hidden cache.
struct RowWriter {
    blocks: BlockWriter,
    body: Vec<u8>,
    rows: usize,
}

impl RowWriter {
    fn new(blocks: BlockWriter) -> Self {
        Self { blocks, body: Vec::new(), rows: 0 }
    }

    fn push<'a>(&mut self, store: &mut Store, values: impl Iterator<Item = Datum<'a>>) -> Result<()> {
        values.for_each(|value| row::write(value, &mut self.body));
        self.rows += 1;
        if self.body.len() >= BlockWriter::BLOCK { self.end_frame(store) } else { Ok(()) }
    }

    fn end_frame(&mut self, store: &mut Store) -> Result<()> {
        let mut frame = Vec::new();
        row_file::frame(std::mem::take(&mut self.rows), &self.body, &mut frame);
        self.body.clear();
        if frame.is_empty() { Ok(()) } else { self.blocks.append(store, &frame) }
    }
}
