//! `lkp get` and `lkp scan`.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::cache::EachRow;
use crate::disk::{
    Backlog, Disk, Mode, Scratch, check_replaceable, directory_of, is_standard_output, private_folder_in, resolve, s3,
};
use crate::error::Result;
use crate::job::rewind;
use crate::lookup::Cache;
use crate::store::Snapshot;
use crate::table::{Appender, Compression, Encoded, Encoding, Format, TextOptions, format_of, write_to_stdout};
use crate::value::Value;

/// Which version of a cache to read.
#[derive(Args)]
struct AsOf {
    /// Read a dynamic cache as this run left it
    #[arg(long, value_name = "N")]
    run: Option<u64>,
    /// The job that the run belongs to, if several jobs share the store
    #[arg(long, value_name = "JOB", requires = "run")]
    job: Option<PathBuf>,
}

impl AsOf {
    fn open(&self, store: &Path, cache: &str) -> Result<Snapshot> {
        let mut snapshot = Snapshot::open(store)?;
        self.run.into_iter().try_for_each(|run| rewind(&mut snapshot, cache, run, self.job.as_deref()))?;
        Ok(snapshot)
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  lkp get job.lkp customer 1042")]
pub(super) struct Get {
    /// The store's directory
    store: PathBuf,
    /// The lookup's name
    cache: String,
    /// A value for each `=` column, or for the first few; '' is NULL
    #[arg(required = true, allow_negative_numbers = true)]
    key: Vec<String>,
    #[command(flatten)]
    as_of: AsOf,
}

impl Get {
    pub fn execute(self) -> Result<()> {
        let snapshot = self.as_of.open(&self.store, &self.cache)?;
        let cache = Cache::open(&snapshot, &self.cache)?;
        let key: Vec<Value> =
            self.key.into_iter().map(|part| Some(part).filter(|part| !part.is_empty()).into()).collect();
        let encoding = Encoding::new(Format::Csv, cache.columns(), &TextOptions::default())?;
        encode(&encoding, |each| cache.each_with_key(&key, each), write_to_stdout)
    }
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  lkp scan job.lkp customer --where \"id >= 1000 AND city = 'Oslo'\"\n  lkp scan job.lkp customer -o customers.parquet"
)]
pub(super) struct Scan {
    /// The store's directory
    store: PathBuf,
    /// The lookup's name
    cache: String,
    /// Only the rows for which this expression is true
    #[arg(long = "where", value_name = "EXPR")]
    filter: Option<String>,
    /// Write to this file, in the format that its extension names
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    as_of: AsOf,
}

impl Scan {
    pub fn execute(self) -> Result<()> {
        let snapshot = self.as_of.open(&self.store, &self.cache)?;
        let cache = Cache::open(&snapshot, &self.cache)?;
        let rows = |each: EachRow<'_>| cache.each_where(self.filter.as_deref(), each);
        let path = self.output.as_deref().filter(|path| *path != Path::new("-"));
        let (format, compression) = match path {
            Some(path) if format_of(path).is_some() || !is_standard_output(path) => super::format_named(path)?,
            _ => (Format::Csv, Compression::None),
        };
        let encoding = Encoding::new(format, cache.columns(), &TextOptions::default())?;
        let Some(path) = path.filter(|path| !(encoding.is_final(compression) && is_standard_output(path))) else {
            return encode(&encoding, rows, write_to_stdout);
        };

        let is_object = s3::is_object(path);
        if !is_object {
            check_replaceable(path).map_err(|error| error.at(path.display()))?;
        }
        let (disk, path, temporary) = (Disk::real(), &resolve(path), std::env::temp_dir());
        let folder = private_folder_in(if is_object { &temporary } else { directory_of(path) })?;
        let mut file = disk.open(&folder.path().join("rows"), Mode::Create)?;
        let mut len = 0;
        encode(&encoding, rows, |bytes| file.write_at(bytes, len).map(|()| len += bytes.len() as u64))?;
        if !encoding.is_final(compression) {
            let create = || disk.open(&folder.path().join("encoded"), Mode::Create);
            file = encoding.finalize(&disk, (file.path(), len), compression, MEMORY, &Default::default(), create)?;
        }
        if is_object {
            return disk.s3().put(path, &file);
        }
        file.sync()?;
        disk.replace(file.path(), path)?;
        disk.sync_directory(directory_of(path))
    }
}

const MEMORY: usize = 128 << 20;

/// Nothing is written before the first rows are known, so that a mistake in the command prints no header.
pub(super) fn encode(
    encoding: &Encoding,
    rows: impl FnOnce(EachRow<'_>) -> Result<()>,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut encoded = Encoded::new(encoding, Scratch::new(&Disk::real(), &std::env::temp_dir()).spool(usize::MAX));
    let (mut appender, mut header) = (Appender::new(encoding, 0, MEMORY, &Backlog::default()), Some(encoding.header()));
    let mut write = |bytes: &[u8]| header.take().map_or(Ok(()), |header| write(&header)).and_then(|()| write(bytes));
    rows(&mut |row| {
        encoded.push(row.iter().copied())?;
        if encoded.is_full() { appender.take(&mut encoded, &mut write).map(|_| true) } else { Ok(true) }
    })?;
    appender.take(&mut encoded, &mut write)?;
    appender.settle(&mut write)?;
    // A table without rows still gets its header.
    write(&[])
}
