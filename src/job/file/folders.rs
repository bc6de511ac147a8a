//! The keys `hive` and `file_column`, and the files that a table's `path` names.

use std::path::{Path, PathBuf};

use twox_hash::XxHash3_128;

use super::keys::from_path;
use super::{JobFile, Place, Table, Target};
use crate::config::{Section, Text};
use crate::disk::{resolve, s3};
use crate::error::Result;
use crate::job::Job;
use crate::table::{Format, Glob, PathColumns};
use crate::value::{Type, same_name};

/// Also returns whether the table has the key `hive`, be it true or false.
pub(super) fn path_columns(
    section: &mut Section<'_>,
    place: Option<&Place>,
    types: &[(Text, Type)],
    rename: &[(String, String)],
) -> (PathColumns, bool) {
    if place.is_some_and(|place| !matches!(place, Place::Files { .. })) {
        section.refuse(from_path::NAMES, "has no effect on a table that is not a file");
    }
    let read = |name: String| (!name.is_empty()).then_some(name);
    let file_column = section.matching(from_path::FILE_COLUMN, "the name of a column", read).map(|name| name.value);
    let hive = section.flag(from_path::HIVE).map(|flag| flag.value);
    let declares = |key: &str| {
        let name = rename.iter().find(|(old, _)| same_name(old, key)).map_or(key, |(_, new)| new);
        types.iter().any(|(declared, _)| same_name(&declared.value, name))
    };
    let columns = match (place.and_then(Place::glob), place.and_then(Place::file)) {
        (Some(glob), _) => PathColumns::of_glob(glob, file_column, hive == Some(true), declares),
        (None, file) => PathColumns::of_file(file.unwrap_or(Path::new("-")), file_column, hive == Some(true)),
    };
    (columns, hive.is_some())
}

impl Place {
    pub fn glob(&self) -> Option<&Glob> {
        if let Self::Files { glob, .. } = self { glob.as_ref() } else { None }
    }

    pub fn is_in_s3(&self) -> bool {
        self.glob().map(Glob::root).or(self.file()).is_some_and(s3::is_object)
    }

    /// Whether a file at this path is, or would be, one of the table's.
    pub fn includes(&self, path: &Path) -> bool {
        match self.glob() {
            Some(glob) => glob.matches(path),
            None => self.file().is_some_and(|file| resolve(file) == resolve(path)),
        }
    }
}

impl JobFile {
    /// Whether an output is one of a table's files.
    pub fn writes(&self, place: &Place) -> bool {
        let mut targets = self.outputs.iter().map(|output| &output.target);
        targets.any(|target| matches!(target, Target::File(files) if files.paths.iter().any(|it| place.includes(it))))
    }
}

impl Table {
    /// What decides a file's rows besides its bytes. It is combined with the hash by which the file is known again.
    pub fn salt(&self, path: &Path) -> u128 {
        self.path_columns.salt(path) ^ self.sheet_salt()
    }

    /// It is 0 unless the table names a sheet.
    pub fn sheet_salt(&self) -> u128 {
        let Place::Files { files, .. } = &self.place else { return 0 };
        let sheet = files.text.sheet.as_ref().filter(|_| files.format == Format::Workbook);
        sheet.map_or(0, |sheet| XxHash3_128::oneshot(sheet.to_lowercase().as_bytes()))
    }

    /// The file that it names, or those that its glob matches, which may be none.
    pub fn find_files(&self, job: &Job) -> Result<Vec<PathBuf>> {
        let Some(glob) = self.place.glob() else { return Ok(Vec::from_iter(self.place.file().map(Path::to_owned))) };
        let paths = glob.find(&job.disk, &|warning| job.warn(warning))?;
        if let Some(keys) = self.path_columns.keys_below(&paths).filter(|_| !self.has_hive_key) {
            let switch = if job.is_temporary { "--hive" } else { "`hive = true`" };
            let silence = if job.is_temporary { "" } else { ", and `hive = false` turns this warning off" };
            job.warn(&format!(
                "the files of {} are in `{}=` folders, which give no columns; {switch} reads them as columns{silence}",
                self.name,
                keys.join("=`, `"),
            ));
        }
        if let Some(key) = paths.first().and_then(|first| self.path_columns.overlooked_key(glob, first)) {
            let setting = if job.is_temporary { "--type" } else { "`types`" };
            job.warn(&format!(
                "the folder `{key}=` of {} comes before the first wildcard, so it gives no column unless {setting} \
                 names `{key}`",
                self.name
            ));
        }
        Ok(paths)
    }
}
