//! Finds the files that a path with wildcards matches.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use ::glob::{MatchOptions, Pattern};

use super::lake;
use crate::disk::{Disk, resolve, s3};
use crate::error::{Error, Result};
use crate::platform::with_slashes;
use crate::table::Format;
use crate::table::open::{format_of, hint_for_missing};

const WILDCARDS: [char; 3] = ['*', '?', '['];

const RULES: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// The files and folders that Spark, Hadoop and Delta Lake keep beside a table's rows. Some end in a number.
const BOOKKEEPING: [&str; 9] = [
    "_SUCCESS",
    "_started_",
    "_committed_",
    "_temporary",
    "_metadata",
    "_common_metadata",
    "_spark_metadata",
    lake::DELTA_LOG,
    "_change_data",
];

/// While Excel has `prices.xlsx` open, it keeps the name of the user in `~$prices.xlsx`.
const EXCEL_LOCK: &str = "~$";

#[derive(Clone, Debug)]
pub(crate) struct Glob {
    /// The last folder before the first wildcard. It is taken as it is written.
    root: PathBuf,
    /// The pattern below the root.
    rest: String,
}

impl Glob {
    /// `path` starts at `folder`. It is no glob if it has no wildcard, or if a file has exactly that name.
    pub fn new(folder: &Path, path: &Path) -> Option<Self> {
        let (folder, path) = (with_slashes(folder), with_slashes(path));
        let text = path.to_str()?;
        let first_wildcard = text.find(WILDCARDS).filter(|_| !folder.join(&path).exists())?;
        let (fixed, rest) = text.split_at(text[..first_wildcard].rfind('/').map_or(0, |slash| slash + 1));
        Some(Self { root: folder.join(fixed), rest: rest.to_owned() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// On its own, `**` matches only folders.
    fn rest_to_files(&self) -> String {
        if self.rest.rsplit('/').next() == Some("**") { format!("{}/*", self.rest) } else { self.rest.clone() }
    }

    fn is_bookkeeping(&self, path: &Path) -> bool {
        let is_bookkeeping = |name: &str| {
            if name.starts_with(EXCEL_LOCK) && matches!(format_of(Path::new(name)), Some((Format::Workbook, _))) {
                return !self.rest.contains(EXCEL_LOCK);
            }
            let name = name.trim_end_matches(|it: char| it.is_ascii_digit());
            BOOKKEEPING.contains(&name) && !self.rest.contains(name)
        };
        names_in(path).skip(names_in(&self.root).count()).filter_map(|it| it.as_os_str().to_str()).any(is_bookkeeping)
    }

    fn malformed(&self, cause: &::glob::PatternError) -> Error {
        Error::job(format!("`{self}` is not a glob: {}", cause.msg))
    }

    /// Whether it would find a file at this path.
    pub fn matches(&self, path: &Path) -> bool {
        let Ok(pattern) = Pattern::new(&self.rest_to_files()) else { return false };
        let is_below =
            |root: &Path, path: &Path| path.strip_prefix(root).is_ok_and(|it| pattern.matches_path_with(it, RULES));
        is_below(&self.root, path) || is_below(&self.real_root(), &resolve(path))
    }

    fn real_root(&self) -> PathBuf {
        resolve(if self.root.as_os_str().is_empty() { Path::new(".") } else { &self.root })
    }

    /// The files in order of name. It fails or warns if they belong to a Delta or Iceberg table.
    pub fn find(&self, disk: &Disk, warn: &dyn Fn(&str)) -> Result<Vec<PathBuf>> {
        let (mut files, folders) = if s3::is_object(&self.root) { self.find_in_s3(disk) } else { self.find_on_disk() }?;
        files.sort();
        files.dedup();
        if !files.is_empty() {
            let root = self.real_root();
            let above = root.ancestors().take_while(|folder| s3::is_object(folder) == s3::is_object(&root));
            for folder in above.chain(folders.iter().map(PathBuf::as_path)) {
                lake::check(disk, folder, self, warn)?;
            }
        }
        Ok(files)
    }

    /// The files, and the folders between them and the root.
    fn find_on_disk(&self) -> Result<(Vec<PathBuf>, BTreeSet<PathBuf>)> {
        let pattern = Path::new(&Pattern::escape(&self.root.to_string_lossy())).join(self.rest_to_files());
        let found = ::glob::glob_with(&pattern.to_string_lossy(), RULES).map_err(|cause| self.malformed(&cause))?;
        let found = found.map(|path| path.map(|path| with_slashes(&path).into_owned()));
        let mut files =
            found.collect::<Result<Vec<_>, _>>().map_err(|cause| Error::io("list", cause.path(), cause.error()))?;
        files.retain(|path| !path.is_dir() && !self.is_bookkeeping(path));
        let depth = names_in(&self.root).count();
        let folders = files.iter().flat_map(|path| path.ancestors().skip(1));
        let mut folders =
            BTreeSet::from_iter(folders.filter(|folder| names_in(folder).count() > depth).map(Path::to_owned));
        // `**` goes round such a link until the system stops it, and finds the same files each time.
        let loops = Vec::from_iter(folders.iter().filter(|it| self.rest.contains("**") && leads_up(it)).cloned());
        let is_direct = |path: &PathBuf| !loops.iter().any(|link| path.starts_with(link));
        files.retain(is_direct);
        folders.retain(is_direct);
        Ok((files, folders))
    }

    /// The objects, and those folders between them and the root that may be Delta or Iceberg tables.
    fn find_in_s3(&self, disk: &Disk) -> Result<(Vec<PathBuf>, BTreeSet<PathBuf>)> {
        let (pattern, exact) = (Pattern::new(&self.rest_to_files()), self.root.join(&self.rest));
        let (start, mut tables) = (self.rest.split(WILDCARDS).next().unwrap_or_default(), BTreeSet::new());
        let files = disk.s3().list(&self.root, start, self.rest_to_files().contains('/'), &mut |path| {
            let log = path.parent().filter(|it| it.ends_with(lake::DELTA_LOG) || it.ends_with(lake::ICEBERG_METADATA));
            tables.extend(log.and_then(Path::parent).map(Path::to_owned));
            let matches = |(below, pattern): (&Path, &Pattern)| pattern.matches_path_with(below, RULES);
            let is_match = path.strip_prefix(&self.root).ok().zip(pattern.as_ref().ok()).is_some_and(matches);
            path == exact || is_match && !self.is_bookkeeping(path)
        })?;
        let files = if files.contains(&exact) {
            vec![exact]
        } else {
            pattern.map(|_| files).map_err(|it| self.malformed(&it))?
        };
        tables.retain(|table| *table != self.root && files.iter().any(|file| file.starts_with(table)));
        Ok((files, tables))
    }

    /// The error for a table that needs a file, when [`Glob::find`] has found none.
    pub fn no_match(&self) -> Error {
        Error::job(format!("no file matches `{self}`")).with_hint(hint_for_missing(&self.root))
    }
}

impl std::fmt::Display for Glob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.root.join(&self.rest).display().fmt(f)
    }
}

/// Whether it is a link to a folder that it is in.
fn leads_up(folder: &Path) -> bool {
    let own_folder = || Path::new(".").join(folder.parent()?).canonicalize().ok();
    folder.is_symlink() && own_folder().zip(folder.canonicalize().ok()).is_some_and(|(own, to)| own.starts_with(to))
}

/// The parts of a path. A leading `./` is none, because the matches of a pattern may lack it.
pub(super) fn names_in(path: &Path) -> impl Iterator<Item = Component<'_>> {
    path.components().filter(|part| *part != Component::CurDir)
}
