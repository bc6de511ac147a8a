//! What the path of a file says about its rows: the file's name, and the values in Hive's `key=value` folders.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::Glob;
use super::glob::names_in;
use crate::error::{Error, Result};
use crate::value::same_name;

/// The columns that a table gets from the paths of its files. The history keeps it for a retry of rejected rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PathColumns {
    pub(super) file_column: Option<String>,
    hive: bool,
    /// How many parts of a path are the table's own folder, and so the same for all its files.
    depth: usize,
    /// The folders among those that give a column all the same.
    fixed: Vec<Partition>,
}

/// A `key=value` folder. The value still has its escapes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Partition {
    pub key: String,
    pub value: String,
}

impl Partition {
    fn of(folder: std::path::Component<'_>) -> Option<Self> {
        let (key, value) = folder.as_os_str().to_str()?.split_once('=').filter(|(key, _)| !key.is_empty())?;
        let key = percent_encoding::percent_decode_str(key).decode_utf8_lossy().into_owned();
        Some(Self { key, value: value.to_owned() })
    }
}

impl PathColumns {
    /// For the files of a glob. A folder before its first wildcard gives a column only if the job `declares` its key.
    pub fn of_glob(glob: &Glob, file_column: Option<String>, hive: bool, declares: impl Fn(&str) -> bool) -> Self {
        let fixed = names_in(glob.root()).filter_map(Partition::of).filter(|folder| hive && declares(&folder.key));
        Self { file_column, hive, depth: names_in(glob.root()).count(), fixed: fixed.collect() }
    }

    /// For a single file, which gets the `key=value` folders that are directly above it.
    pub fn of_file(path: &Path, file_column: Option<String>, hive: bool) -> Self {
        let folders = Vec::from_iter(names_in(path.parent().unwrap_or(path)));
        let mut fixed = Vec::from_iter(folders.iter().rev().map_while(|&it| Partition::of(it).filter(|_| hive)));
        fixed.reverse();
        Self { file_column, hive, depth: folders.len(), fixed }
    }

    pub fn is_empty(&self) -> bool {
        self.file_column.is_none() && !self.hive
    }

    /// A file's path from the table's folder.
    pub fn name_of(&self, path: &Path) -> PathBuf {
        crate::platform::with_slashes(&PathBuf::from_iter(names_in(path).skip(self.depth))).into_owned()
    }

    fn folders_below<'a>(&self, path: &'a Path) -> impl Iterator<Item = Partition> + use<'a> {
        names_in(path.parent().unwrap_or(path)).skip(self.depth).filter_map(Partition::of)
    }

    /// The folders that give this file's rows a column.
    pub(super) fn partitions(&self, path: &Path) -> Vec<Partition> {
        self.fixed.iter().cloned().chain(self.folders_below(path).filter(|_| self.hive)).collect()
    }

    /// The keys of the folders, which must be the same for all files.
    pub(super) fn keys(&self, paths: &[PathBuf]) -> Result<Vec<String>> {
        let keys_of = |path: &Path| Vec::from_iter(self.partitions(path).into_iter().map(|folder| folder.key));
        let Some((first, others)) = paths.split_first() else { return Ok(Vec::new()) };
        let keys = keys_of(first);
        for path in others {
            let own = keys_of(path);
            if own.len() != keys.len() || !keys.iter().all(|key| own.iter().any(|other| same_name(key, other))) {
                let list = |keys: &[String]| if keys.is_empty() { "none".to_owned() } else { keys.join(", ") };
                return Err(Error::data(format!(
                    "the `key=value` folders of {} ({}) are not those of {} ({})",
                    path.display(),
                    list(&own),
                    first.display(),
                    list(&keys)
                ))
                .with_hint("the files of a table must have the same keys: move the file, or narrow the glob"));
            }
        }
        Ok(keys)
    }

    /// The keys of the first of these files that has `key=value` folders, whether or not they give columns.
    pub fn keys_below(&self, paths: &[PathBuf]) -> Option<Vec<String>> {
        let mut keys = paths.iter().map(|path| Vec::from_iter(self.folders_below(path).map(|folder| folder.key)));
        keys.find(|keys| !keys.is_empty())
    }

    /// The key of the glob's own folder, if the table asks for Hive's columns and this file gets none at all.
    pub fn overlooked_key(&self, glob: &Glob, path: &Path) -> Option<String> {
        let folder = names_in(glob.root()).last().and_then(Partition::of)?;
        (self.hive && self.partitions(path).is_empty()).then_some(folder.key)
    }

    /// Two files with the same bytes have different rows if their folders give different values. So this is combined
    /// with the hash by which a file is known again. It is 0 for a file without such folders.
    pub fn salt(&self, path: &Path) -> u128 {
        let hash =
            |Partition { key, value }| XxHash3_128::oneshot(format!("{}={value}", key.to_lowercase()).as_bytes());
        self.partitions(path).into_iter().map(hash).fold(0, u128::wrapping_add)
    }
}
