//! What a store remembers of an unfinished run. It commits together with the caches.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::job::Summary;
use crate::job::file::{JobFile, SettingsRecord};
use crate::job::history::{Given, Outcome, Record};
use crate::job::rejects::Retried;
use crate::job::undo::Pending;
use crate::lookup::Counts;
use crate::table::Position;
use crate::value::Timestamp;

/// Counts the changes to [`Bookmark`], apart from added optional fields, and to how a job's identity is computed. Since
/// version 2, a Parquet output is staged in its partial file.
const FORMAT_VERSION: u32 = 2;

/// From `Applying` on, a run only rolls forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Phase {
    Loading,
    /// The input is done, and missing keys may have been deleted.
    #[serde(rename = "Sweeping")]
    DeletingMissing,
    /// All outputs are whole, and the databases may have theirs.
    Applying,
    /// The caches are published, and outputs may have their names.
    Renaming,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LookupState {
    pub name: String,
    pub built: bool,
    pub counts: Counts,
    /// The content of its source, if a resume needs that unchanged.
    pub source: Option<u128>,
}

/// An output, or the rejects file. Paths start at the store, so the two can move together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct OutputState {
    pub name: String,
    /// The file that rows are appended to; none for standard output.
    pub stage: Option<PathBuf>,
    pub len: u64,
    pub checksum: u32,
    pub rows: u64,
    /// The finished file under its hidden name, which may be the stage, and its own name.
    pub rename: Option<(PathBuf, PathBuf)>,
    /// The length of the finished file, where that is more than the stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoded_len: Option<u64>,
    /// The database that it goes to.
    pub database: Option<String>,
    /// How `lkp_runs` lists its transaction. A run that began in format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Whether it only inserts in this run, even with `mode = "replace"`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deletes_nothing: bool,
}

impl OutputState {
    pub fn is_object(&self) -> bool {
        self.rename.as_ref().is_some_and(|(_, destination)| crate::disk::s3::is_object(destination))
    }
}

/// Kept as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    lkp_run: u32,
    pub job: String,
    pub(super) identity: u128,
    #[serde(default)]
    pub(super) settings: SettingsRecord,
    pub(in crate::job) id: String,
    /// Its number among the job's runs. A run that began in format 1 has 0 until it is resumed.
    #[serde(default)]
    pub(in crate::job) number: u64,
    #[serde(default)]
    pub(super) given: Given,
    started: (i64, u32),
    pub phase: Phase,
    pub(super) stateful: bool,
    pub(super) resumable: bool,
    pub(super) recached: Vec<String>,
    /// Whether the run must not load what an earlier one has loaded. A resume need not repeat `--force`.
    #[serde(default)]
    pub(super) is_guarded: bool,
    /// For a stateful job, the hash of each input file. It is known once all of them have been read.
    pub(super) inputs: Vec<u128>,
    /// For a stateful job, the hash of the rows of a database input or of standard input, once they have been read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) stream_hash: Option<u128>,
    /// With `skip_loaded`, a hash of the name of each input file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) file_names: Vec<u64>,
    /// The length of the copy of a database input.
    pub(super) copied: u64,
    pub(super) position: Position,
    pub rows_read: u64,
    pub(super) rows_skipped: u64,
    pub(super) lookups: Vec<LookupState>,
    /// The highest `at` of each history, by the cache's name. It is known once all rows have been read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) latest_times: BTreeMap<String, String>,
    pub(super) outputs: Vec<OutputState>,
    pub(super) rejects: OutputState,
    /// The run that wrote the rejects file which is there now, or 0 if that is not known.
    #[serde(default)]
    pub(super) earlier_rejects: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) retried: Option<Retried>,
}

impl Bookmark {
    pub(super) fn new(file: &JobFile, recached: Vec<String>, is_guarded: bool) -> Self {
        let now = Timestamp::now();
        Self {
            lkp_run: FORMAT_VERSION,
            job: file.name.clone(),
            identity: file.identity,
            settings: file.settings.clone(),
            id: format!(
                "{:032x}",
                fastrand::u128(..) ^ u128::from(now.nanos()) << 64 ^ u128::from(now.seconds().cast_unsigned())
            ),
            number: 0,
            given: Given::default(),
            started: (now.seconds(), now.nanos()),
            phase: Phase::Loading,
            stateful: file.is_stateful(),
            resumable: !file.uses_standard_streams() && !file.is_dry_run,
            recached,
            is_guarded,
            inputs: Vec::new(),
            stream_hash: None,
            file_names: Vec::new(),
            copied: 0,
            position: Position::default(),
            rows_read: 0,
            rows_skipped: 0,
            lookups: Vec::new(),
            latest_times: BTreeMap::new(),
            outputs: Vec::new(),
            rejects: OutputState::default(),
            earlier_rejects: 0,
            retried: None,
        }
    }

    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(|cause| {
            Error::job(format!("cannot record the run: {cause}")).with_hint("rename the file or folder")
        })
    }

    /// `None` if no run is unfinished.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            lkp_run: u32,
        }
        let foreign = |_| {
            Error::storage("the store has a bookmark that no job made, so another program writes to it")
                .with_hint("give the job a store of its own")
        };
        match bytes {
            [] => Ok(None),
            _ if let Some(undo) = Pending::decode(bytes) => Err(undo.refusal()),
            _ if serde_json::from_slice::<Versioned>(bytes).map_err(foreign)?.lkp_run > FORMAT_VERSION => {
                Err(Error::storage("the store's unfinished run is of a newer format version").with_hint("upgrade lkp"))
            }
            _ => serde_json::from_slice(bytes).map(Some).map_err(foreign),
        }
    }

    pub fn started(&self) -> Timestamp {
        Timestamp::new(self.started.0, self.started.1).unwrap_or_else(Timestamp::now)
    }

    /// Whether there is anything that starting over would lose.
    pub(super) fn has_checkpoint(&self) -> bool {
        self.resumable && self.rows_read > 0
    }

    /// Whether it is sure to have had no effect on a database or on readers.
    pub(in crate::job) fn can_be_dropped(&self) -> bool {
        self.phase < Phase::Applying
    }

    /// The outputs, then the rejects file.
    pub(super) fn files(&self) -> impl Iterator<Item = &OutputState> {
        self.outputs.iter().chain([&self.rejects])
    }

    /// The run as a history has it, apart from its duration.
    pub(in crate::job) fn record(&self, outcome: Outcome, resumed_at_row: u64) -> Record {
        Record {
            job: self.job.clone(),
            run: self.number,
            id: self.id.clone(),
            outcome,
            started: self.started,
            milliseconds: None,
            given: self.given.clone(),
            rows_read: self.rows_read,
            rows_skipped: self.rows_skipped,
            rows_rejected: self.rejects.rows,
            resumed_at_row,
            lookups: self.lookups.iter().map(|state| (state.name.clone(), state.built, state.counts)).collect(),
            outputs: self.outputs.iter().map(|state| (state.name.clone(), state.rows)).collect(),
            latest_times: self.latest_times.clone(),
            read_elsewhere: Vec::new(),
            skips_loaded_files: false,
            error: None,
            rejects: None,
            revisions: BTreeMap::new(),
            recached: Vec::new(),
            kept: None,
            retried: self.retried.clone(),
        }
    }

    pub(super) fn summary(&self, resumed_at_row: u64) -> Summary {
        self.record(Outcome::Finished, resumed_at_row).summary()
    }
}
