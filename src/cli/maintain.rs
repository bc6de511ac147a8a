//! `lkp verify` and `lkp compact`.

use std::path::PathBuf;

use clap::Args;
use indicatif::HumanBytes;

use super::print;
use crate::error::Result;
use crate::job::{open_idle_store, parse_size};
use crate::store::Snapshot;

#[derive(Args)]
#[command(after_help = "Example:\n  lkp verify job.lkp")]
pub(super) struct Verify {
    /// The store's directory
    store: PathBuf,
}

impl Verify {
    pub fn execute(self) -> Result<()> {
        let bytes = Snapshot::open(&self.store)?.verify()?;
        print(format_args!("{} is whole: {} checked", self.store.display(), HumanBytes(bytes)))
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  lkp compact job.lkp")]
pub(super) struct Compact {
    /// The store's directory
    store: PathBuf,
    /// The memory budget
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    memory: String,
}

impl Compact {
    pub fn execute(self) -> Result<()> {
        let size = || Snapshot::open(&self.store).map(|snapshot| HumanBytes(snapshot.bytes()));
        let before = size()?;
        open_idle_store(&self.store, parse_size(&self.memory)?)?.compact()?;
        print(format_args!("{} had {before}, and now has {}", self.store.display(), size()?))
    }
}
