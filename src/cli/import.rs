//! `lkp import`: writes job files for the lookups or the mappings of PowerCenter exports, and reports what differs.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;

use super::print;
use crate::error::{Error, Result};
use crate::import::{Imported, ImportedMappings, MappingJob, Notes, SIZE_LIMIT, import, import_mappings, printable};

/// How many characters of a job's first `todo` the table shows.
const TODO_WIDTH: usize = 80;

#[derive(Args)]
#[command(after_help = "\
Examples:
  lkp import wf_orders.xml -o jobs
  lkp import --mappings wf_orders.xml shared.xml -o jobs")]
pub(super) struct Import {
    /// The XML export of a folder, a workflow, a mapping or a transformation; with --mappings, any number
    #[arg(required = true, value_name = "EXPORT")]
    exports: Vec<PathBuf>,
    /// Write a job for each pipeline of each mapping, and not one for each lookup
    #[arg(long)]
    mappings: bool,
    /// The folder for the job files. A file that is there already is never changed
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

struct JobFile<'j> {
    name: &'j str,
    text: &'j str,
}

impl Import {
    pub fn execute(self) -> Result<()> {
        if !self.mappings && self.exports.len() > 1 {
            return Err(
                Error::job("only --mappings reads several exports").with_hint("add --mappings, or name one export")
            );
        }
        let (mut exports, mut room) = (Vec::new(), SIZE_LIMIT);
        for path in &self.exports {
            let bytes =
                read_at_most(path, room + 1).map_err(|cause| Error::io("read", path, &cause).unless_io_failed())?;
            room = room.checked_sub(bytes.len()).ok_or_else(|| {
                Error::job(format!("with {}, the exports have more than 256 MiB", path.display()))
                    .with_hint("import fewer workflows or mappings at a time")
            })?;
            exports.push((path.display().to_string(), bytes));
        }
        if self.mappings {
            let imported = import_mappings(&exports)?;
            self.write(imported.jobs.iter().map(|job| JobFile { name: &job.file, text: &job.text }))?;
            return self.print(&imported, self.report_mappings(&imported));
        }
        let imported = import(&exports[0].1).map_err(|error| error.at(&exports[0].0))?;
        self.write(imported.jobs.iter().map(|job| JobFile { name: &job.file, text: &job.text }))?;
        self.print(&imported, self.report_lookups(&imported))
    }

    fn print(&self, imported: &impl Serialize, lines: Vec<String>) -> Result<()> {
        match self.json {
            true => print(serde_json::to_string(imported).map_err(|cause| Error::storage(cause.to_string()))?),
            false => print(lines.join("\n")),
        }
    }

    /// Writes nothing if any file is in the way.
    fn write<'j>(&self, jobs: impl Iterator<Item = JobFile<'j>>) -> Result<()> {
        let path = |job: &JobFile<'_>| self.output.join(job.name);
        let (present, new): (Vec<_>, Vec<_>) = jobs.partition(|job| path(job).symlink_metadata().is_ok());
        let is_same = |job: &JobFile<'_>| {
            path(job).is_file()
                && read_at_most(&path(job), job.text.len() + 1).is_ok_and(|it| it == job.text.as_bytes())
        };
        let changed: Vec<_> = present.into_iter().filter(|job| !is_same(job)).collect();
        if let [first, more @ ..] = &changed[..] {
            let more = if more.is_empty() { String::new() } else { format!(", as do {} more", more.len()) };
            return Err(Error::job(format!("{} exists and differs from the import{more}", path(first).display()))
                .with_hint("nothing was written; remove the file, or choose another folder with -o"));
        }
        let failed = |path: &Path, cause| Error::io("write", path, &cause).unless_io_failed();
        fs::create_dir_all(&self.output).map_err(|cause| failed(&self.output, cause))?;
        for job in new {
            let path = path(&job);
            let mut file = File::create_new(&path).map_err(|cause| failed(&path, cause))?;
            file.write_all(job.text.as_bytes()).map_err(|cause| {
                // Half a job would pass for a user's edit at the next try.
                let _ = fs::remove_file(&path);
                failed(&path, cause)
            })?;
        }
        Ok(())
    }

    /// Each job's file with its notes, and then what is missing.
    fn details<'j>(&self, jobs: impl Iterator<Item = (&'j String, &'j Notes)>, missing: &[String]) -> Vec<String> {
        let mut lines = Vec::new();
        for (file, notes) in jobs {
            lines.push(self.output.join(file).display().to_string());
            lines.extend(notes.todo.iter().map(|text| format!("  to do: {}", printable(text))));
            lines.extend(notes.notes.iter().map(|text| format!("  note: {}", printable(text))));
        }
        lines.extend(missing.iter().map(|name| format!("missing: {} is used, and not exported", printable(name))));
        lines
    }

    fn report_lookups(&self, Imported { jobs, missing }: &Imported) -> Vec<String> {
        let mut lines = self.details(jobs.iter().map(|job| (&job.file, &job.notes)), missing);
        lines.push(totals(jobs.iter().map(|job| &job.notes), missing, "Lookup transformation"));
        lines
    }

    fn report_mappings(&self, ImportedMappings { jobs, missing }: &ImportedMappings) -> Vec<String> {
        let mut lines = self.details(jobs.iter().map(|job| (&job.file, &job.notes)), missing);
        lines.push(totals(jobs.iter().map(|job| &job.notes), missing, "mapping"));
        if jobs.is_empty() {
            return lines;
        }
        let heading = ["mapping", "jobs", "runs", "left to do"].map(str::to_owned);
        let rows = Vec::from_iter([heading].into_iter().chain(jobs.chunk_by(|a, b| a.mapping == b.mapping).map(row)));
        let [first, second, third] =
            [0, 1, 2].map(|nth| rows.iter().map(|row| row[nth].chars().count()).max().unwrap_or(0));
        lines.push(String::new());
        lines.extend(rows.iter().map(|[a, b, c, d]| format!("{a:first$}  {b:second$}  {c:third$}  {d}")));
        lines
    }
}

fn totals<'j>(jobs: impl Iterator<Item = &'j Notes> + Clone, missing: &[String], subject: &str) -> String {
    let mut parts = vec![match jobs.clone().count() {
        0 if missing.is_empty() => return format!("no jobs: the export has no {subject}"),
        0 => return "no jobs: export the workflow again, with the objects that it uses".to_owned(),
        1 => "1 job".to_owned(),
        count => format!("{count} jobs"),
    }];
    let unfinished = jobs.clone().filter(|notes| !notes.todo.is_empty()).count();
    let particular = jobs.filter(|notes| notes.todo.is_empty() && notes.has_own_sql).count();
    if unfinished > 0 || particular == 0 && missing.is_empty() {
        parts.push(format!("{unfinished} to finish by hand"));
    }
    parts.extend((particular > 0).then(|| format!("{particular} with SQL that not every database runs")));
    parts.extend((!missing.is_empty()).then(|| format!("{} missing from the export", missing.len())));
    parts.join(", ")
}

/// The table's row for the jobs of one mapping.
fn row(jobs: &[MappingJob]) -> [String; 4] {
    let todo: Vec<_> = jobs.iter().flat_map(|job| &job.notes.todo).collect();
    let (runs, left) = match &todo[..] {
        [] if jobs.iter().any(|job| job.notes.has_own_sql) => {
            ("yes", "nothing, on the database that its SQL is for".into())
        }
        [] => ("yes", "nothing".to_owned()),
        [first, more @ ..] => {
            let mut text = printable(first);
            if let Some((end, _)) = text.char_indices().nth(TODO_WIDTH) {
                text.replace_range(end.., "…");
            }
            ("no", if more.is_empty() { text } else { format!("{text} (and {} more)", more.len()) })
        }
    };
    [printable(&jobs[0].mapping), jobs.len().to_string(), runs.to_owned(), left]
}

fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
