//! Keeps a store from showing rows to users who cannot read the files that they came from.

use std::path::Path;

use super::Context;
use crate::error::Result;
use crate::job::file::Place;
use crate::job::plan::JobPlan;
use crate::lookup::Caching;
use crate::store::Store;

/// Narrows the permissions of the store's directory. It must be called before any row is written there. `is_new`
/// says that this process has made the store, so that nobody loses access to it.
pub(super) fn protect_store(context: Context<'_>, store: &Store, plan: &JobPlan, is_new: bool) -> Result<()> {
    let Context { job, file, .. } = context;
    let cached = plan.lookups.iter().zip(&file.lookups).filter(|(it, _)| it.plan.caching != Caching::None);
    let copied = cached.filter(|(it, _)| !it.plan.in_place);
    let mut originals: Vec<&Path> = Vec::new();
    for (planned, lookup) in copied {
        originals.extend(file_behind(&lookup.source.place));
        originals.extend(planned.source.files.of_glob().iter().map(|path| path.as_path()));
    }
    // Inputs come and go, often as temporary files, and one of them must not lock out the readers of a store in use.
    // A store that has no cache is not in use, even if an earlier process made it and then died.
    if store.names().next().is_none() && (file.is_stateful() || plan.input.files.is_none()) {
        match &plan.input.files {
            Some(files) => originals.extend(files.paths.iter().map(|path| path.as_path())),
            None => originals.extend(file_behind(&file.input.place)),
        }
    }
    for original in originals {
        let (store, name) = (file.store.display(), original.display());
        match job.disk.make_as_private_as(&file.store, original) {
            Ok(true) if !is_new => {
                job.warn(&format!("the store {store} is now closed to users who cannot read {name}"))
            }
            Ok(_) => {}
            // The store may belong to another user, or be on a file system that has no permissions.
            Err(error) if error.io_kind().is_some_and(is_forbidden) => {
                job.warn(&format!("more users can read the store {store} than {name}: {}", error.message()));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn is_forbidden(kind: std::io::ErrorKind) -> bool {
    matches!(kind, std::io::ErrorKind::PermissionDenied | std::io::ErrorKind::Unsupported)
}

/// The file or folder whose permissions say who may read a table.
fn file_behind(place: &Place) -> Option<&Path> {
    match place {
        Place::Files { .. } => place.file(),
        Place::Database(source) => source.url.file(),
        Place::Cache { store, .. } => Some(store),
        Place::Nowhere => None,
    }
}
