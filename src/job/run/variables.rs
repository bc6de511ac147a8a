//! Gives a run's variables their first values, and keeps the last values of those that persist.

use super::Context;
use crate::error::{Error, Result};
use crate::job::plan::JobPlan;
use crate::lookup::LatestValues;
use crate::store::Store;
use crate::value::{Arena, Value};

/// Whether recovery has finished an earlier run, so that the job must be read again to start with that run's values.
pub(super) fn have_moved_on(Context { job, file, .. }: Context<'_>) -> Result<bool> {
    let have_moved_on = file.variables.are_outdated(job, &file.store)?;
    // The plan has consumed the header of standard input.
    if have_moved_on && file.input.place.is_standard_input() {
        return Err(Error::storage("an earlier run was unfinished, and finishing it has changed the job's variables")
            .with_hint("none of this input was loaded: run the same command again"));
    }
    Ok(have_moved_on)
}

pub(super) fn begin(Context { file, .. }: Context<'_>, store: &mut Store) -> Result<()> {
    match &file.variables.starts[..] {
        [] => Ok(()),
        starts => LatestValues::create(store, starts.iter().map(Value::datum)),
    }
}

/// A job without variables also removes their cache, which a dropped run of another job may have left.
pub(super) fn finish(Context { file, .. }: Context<'_>, store: &mut Store, plan: &JobPlan) -> Result<()> {
    if file.variables.are_persistent() {
        let arena = Arena::new();
        let last = LatestValues::read(LatestValues::find(store), store, &plan.variables.columns, &arena)?;
        file.variables.persist(&file.name, &last, store)?;
    }
    LatestValues::remove(store);
    Ok(())
}
