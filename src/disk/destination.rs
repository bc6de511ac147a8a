//! Where a path leads, and whether a new file can be renamed to it.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use super::directory_of;
use crate::error::{Error, Result};
use crate::platform::{self, Obstacle};

/// Linux gives up after this many links too.
const MOST_LINKS: usize = 40;

/// A path without links, so that two names of one file are equal. The file need not exist, even behind a link.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    if super::s3::is_object(path) { path.to_owned() } else { resolve_within(path, MOST_LINKS) }
}

fn resolve_within(path: &Path, links_left: usize) -> PathBuf {
    platform::canonicalize(path).unwrap_or_else(|_| match (path.read_link(), path.file_name()) {
        (Ok(target), _) if links_left > 0 => resolve_within(&directory_of(path).join(target), links_left - 1),
        (_, Some(name)) => resolve_within(directory_of(path), links_left).join(name),
        (_, None) => path.to_owned(),
    })
}

/// If the path leads through the name of an open descriptor, as `/dev/stdout` does, returns that name.
fn descriptor_behind(path: &Path) -> Option<PathBuf> {
    let follow = |link: &PathBuf| Some(directory_of(link).join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS).find_map(|step| {
        let folder = directory_of(&step).canonicalize().ok()?;
        platform::lists_descriptors(&folder).then_some(folder.join(step.file_name()?))
    })
}

/// Whether the path is a name for this process's standard output.
pub(crate) fn is_standard_output(path: &Path) -> bool {
    descriptor_behind(path).is_some_and(|name| platform::names_standard_output(&name))
}

/// Fails unless a new file can be renamed to where `path` leads.
pub(crate) fn check_replaceable(path: &Path) -> Result<()> {
    let refuse = |reason: &str, hint: &str| Err(Error::job(reason).with_hint(hint));
    // To replace the file behind a descriptor would destroy what the shell has redirected there.
    if descriptor_behind(path).is_some() {
        return refuse("it names an open stream, not a file", "name a file, or `-` for standard output");
    }
    let old = match path.metadata() {
        Ok(old) if !old.is_file() => {
            return refuse("it is not a regular file", "name a file, or `-` for standard output");
        }
        Ok(old) => Some(old),
        Err(cause) if cause.kind() == NotFound => None,
        Err(cause) => return Err(Error::io("reach", path, &cause)),
    };
    let path = resolve(path);
    let folder = directory_of(&path);
    let Some(about_folder) = folder.metadata().ok().filter(std::fs::Metadata::is_dir) else {
        return refuse("its folder does not exist", &format!("create {}", folder.display()));
    };
    platform::check_folder_access(folder).map_err(|(action, cause)| Error::io(action, folder, &cause))?;
    match platform::obstacle_to_replacing(&path, old.as_ref(), (folder, &about_folder)) {
        Some(Obstacle { reason, hint }) => refuse(&format!("{reason}, so it cannot be replaced"), hint),
        None => Ok(()),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn standard_output_is_known_by_each_of_its_names() {
        assert!(["/dev/stdout", "/dev/fd/1"].iter().all(|name| is_standard_output(Path::new(name))));
        assert!(!["/dev/stderr", "/dev/null", "fd/1"].iter().any(|name| is_standard_output(Path::new(name))));
    }
}
