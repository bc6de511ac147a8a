//! Ends a run whose input is done: deletes missing keys, writes whole caches, and makes every output whole.

use super::bookmark::Phase;
use super::paths::locate;
use super::{Run, caches, checkpoint, guard, history, output, remote, variables};
use crate::cache::{Definition, Tally};
use crate::disk::{Fingerprint, Workers, resolve};
use crate::error::Result;
use crate::job::Stage;
use crate::job::file::{Refresh, Target};
use crate::job::plan::Rows;
use crate::lookup::{MissingKeys, named_keys};
use crate::table::content_hash;

impl Run<'_> {
    pub(super) fn finish(&mut self, files_read: &[Fingerprint], resumed_at_row: u64) -> Result<()> {
        self.context.job.report(Stage::Finishing, self.bookmark.rows_read, None);
        let is_encoded_at_finish = |state: &super::bookmark::OutputState| {
            state.stage.as_ref().is_some_and(|stage| state.rename.as_ref().is_none_or(|(partial, _)| partial != stage))
        };
        let snapshots: Vec<usize> =
            (0..self.plan.lookups.len()).filter(|&lookup| self.plan.lookups[lookup].plan.deletes_missing()).collect();
        // What follows reads segments only, or takes long enough to deserve a checkpoint.
        let needs_checkpoint = !snapshots.is_empty()
            || self.plan.outputs.iter().any(|output| !matches!(output.rows, Rows::Input { .. }))
            || self.plan.outputs.iter().any(|output| output.encoding.is_columnar())
            || self.bookmark.outputs.iter().any(|state| is_encoded_at_finish(state) || state.is_object());
        if !snapshots.is_empty() && !self.is_cut_short() {
            self.delete_missing(&snapshots)?;
        } else if needs_checkpoint {
            checkpoint::flush(&mut self.store, &mut self.stages, &self.bookmark)?;
        }
        if !snapshots.is_empty() && self.is_cut_short() {
            self.context.job.warn("a dry run that stops at its limit leaves out the deletes of `delete_missing`");
        }
        (0..self.plan.outputs.len()).try_for_each(|output| self.end_output(output))?;
        // Rejected rows and the first rows of an input say nothing about how recent the input is.
        if self.bookmark.retried.is_none() && !self.is_cut_short() {
            history::note_latest_times(self.context, &self.store, &self.plan, &mut self.bookmark)?;
        }
        if self.context.job.dry_run {
            return Ok(());
        }
        self.stages.syncer(&self.bookmark)()?;
        output::prepare(self.context, &self.store, &self.plan, &mut self.bookmark)?;
        // Otherwise to stop would lose rows, and be no quicker than to finish.
        if needs_checkpoint {
            self.context.job.go_on()?;
        }

        self.settle_definitions()?;
        self.plan.lookups.iter().for_each(|lookup| self.store.remove(&named_keys(&lookup.plan)));
        variables::finish(self.context, &mut self.store, &self.plan)?;
        guard::record(self.context, &mut self.store, &self.bookmark, files_read)?;
        guard::record_scopes(self.context.file, &mut self.store, &self.plan)?;
        history::add_finished(self.context, &mut self.store, &self.plan, &mut self.bookmark, resumed_at_row)?;
        self.plan.lookups.iter().for_each(|lookup| self.store.remove(&caches::at_start(&lookup.plan)));
        self.stages.may_be_needed = true;
        if self.plan.outputs.iter().any(|output| output.destination.is_some()) {
            self.bookmark.phase = Phase::Applying;
            self.store.flush(&self.bookmark.encode()?)?;
            output::commit_databases(&self.store, &self.plan, &self.bookmark)?;
        }
        output::publish(&mut self.store, &mut self.bookmark)?;
        remote::forget_inserts(self.context, &self.plan, &self.bookmark.id);
        Ok(())
    }

    /// Leaves the store flushed.
    fn delete_missing(&mut self, snapshots: &[usize]) -> Result<()> {
        let Self { context, store, plan, bookmark, stages } = self;
        let (plan_of, memory) = (|lookup: usize| &plan.lookups[lookup].plan, context.resources.build_memory());
        // Small changes wait for the deletes, after which the named keys need not be written at all.
        let can_wait = store.overlay_memory() <= memory / 4
            && snapshots.iter().all(|&lookup| store.find(&caches::at_start(plan_of(lookup))).is_some());
        if !can_wait {
            checkpoint::flush(store, stages, bookmark)?;
        }
        let workers = Workers { threads: context.resources.threads, go_on: &|| context.job.go_on() };
        let memory = (memory - store.overlay_memory()) / snapshots.len();
        let find = |&lookup: &usize| {
            let at_start = caches::layers_at_start(store, plan_of(lookup))?;
            let keys =
                MissingKeys::find(plan_of(lookup), store, at_start.as_deref(), bookmark.started(), memory, workers)?;
            if let Some(keys) = keys.as_ref().filter(|_| bookmark.phase == Phase::Loading) {
                keys.check_share(&bookmark.lookups[lookup].counts)?;
            }
            Ok(keys.map(|keys| (lookup, keys)))
        };
        let missing: Vec<_> = match snapshots.iter().map(find).filter_map(Result::transpose).collect() {
            Ok(missing) => missing,
            // The next attempt should not have to load the rows again.
            Err(error) if can_wait => return checkpoint::flush(store, stages, bookmark).and(Err(error)),
            Err(error) => return Err(error),
        };
        for (lookup, keys) in missing {
            keys.warnings.iter().for_each(|warning| context.job.warn(warning));
            bookmark.phase = Phase::DeletingMissing;
            keys.delete(store, |store, deleted| {
                bookmark.lookups[lookup].counts.deleted += deleted;
                checkpoint::flush(store, stages, bookmark).and_then(|()| context.job.go_on())
            })?;
        }
        Ok(())
    }

    /// Notes how far each sequence has got, and that a source which the run itself replaces is nobody else's change.
    fn settle_definitions(&mut self) -> Result<()> {
        let file = self.context.file;
        for (index, (lookup, planned)) in file
            .lookups
            .iter()
            .zip(&self.plan.lookups)
            .enumerate()
            .filter(|(_, (_, planned))| planned.plan.dynamic.is_some())
        {
            let Some((cache, mut definition)) = Definition::of(&self.store, planned.plan.name())? else { continue };
            definition.sequence_floor = Tally::read(&self.store, cache)?.sequence;
            for ((output, plan), state) in file.outputs.iter().zip(&self.plan.outputs).zip(&self.bookmark.outputs) {
                let (Target::File(target), Some((partial, _))) = (&output.target, &state.rename) else { continue };
                let replaces =
                    target.paths.first().map(|path| resolve(path)) == lookup.source.place.file().map(resolve);
                let is_whole = output.columns.is_none() && output.condition.is_none();
                if replaces
                    && (lookup.refresh == Refresh::Never
                        || matches!(plan.rows, Rows::Cache(cached, _) if cached == index && is_whole))
                {
                    definition.origin.content = Some(content_hash(self.store.disk(), &locate(&self.store, partial))?);
                    definition.origin.stamp = None;
                }
            }
            self.store.set_definition(cache, definition.encode());
        }
        Ok(())
    }
}
