//! Turns whole mappings into jobs. `graph` parses a mapping, `check` tests it and orders it, `pipeline` divides it, and
//! `job` translates each pipeline, with a file for each kind of transformation.

mod check;
mod datatype;
mod definitions;
mod expression;
mod file;
mod flow;
mod graph;
mod job;
mod joiner;
mod layout;
mod lookup;
mod pipeline;
mod ports;
mod qualifier;
mod sequence;
mod settings;
mod syntax;
mod target;

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Serialize;
use toml::Table;

use super::draft::Notes;
use super::names::FileNames;
use super::repository::{Repository, folder_of};
use super::xml::{self, Node, attribute, name};
use super::{OUTPUT_LIMIT, WORK_LIMIT, printable, writer};
use crate::error::Result;
use file::FileUse;
use graph::Graph;
use job::Translation;
use settings::Settings;

/// The size of the largest job file that lkp reads.
const JOB_LIMIT: usize = 4 << 20;

#[derive(Serialize)]
pub(crate) struct ImportedMappings {
    pub jobs: Vec<MappingJob>,
    pub missing: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct MappingJob {
    /// A name with no folder in it, which no other job of the import has.
    pub file: String,
    pub mapping: String,
    /// The sessions that run the pipeline as this job has it.
    pub sessions: Vec<String>,
    #[serde(flatten)]
    pub notes: Notes,
    #[serde(skip)]
    pub text: String,
}

/// A job whose text waits for what the other jobs may add to its notes.
struct Pending<'x> {
    job: MappingJob,
    mapping: Node<'x>,
    keys: String,
    sequences: Vec<Node<'x>>,
    tables: Vec<String>,
    files: HashMap<String, FileUse<'x>>,
}

/// `exports` are each file's name and content.
pub(crate) fn import_mappings(exports: &[(String, Vec<u8>)]) -> Result<ImportedMappings> {
    let texts = exports.iter().map(|(file, bytes)| xml::decode(bytes).map_err(|error| error.at(file)));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let documents = texts.iter().zip(exports).map(|(text, (file, _))| xml::parse(text).map_err(|it| it.at(file)));
    let documents = documents.collect::<Result<Vec<_>>>()?;
    let roots: Vec<_> = documents.iter().map(|document| document.root_element()).collect();
    let repository = Repository::new(&roots);

    let mut import =
        Import { repository: &repository, jobs: Vec::new(), files: FileNames::default(), work: 0, size: 0 };
    for mapping in repository.all("MAPPING") {
        import.add(mapping).map_err(|error| {
            let export = roots.iter().position(|root| mapping.ancestors().any(|node| node == *root));
            let error = error.at(format_args!("mapping `{}`", printable(name(mapping))));
            error.at(export.map_or("", |nth| &exports[nth].0))
        })?;
    }
    let mut jobs = import.jobs;
    report_shared_sequences(&mut jobs);
    report_shared_file_names(&mut jobs);
    Ok(ImportedMappings { jobs: jobs.into_iter().map(Pending::finish).collect(), missing: repository.missing() })
}

struct Import<'a, 'x> {
    repository: &'a Repository<'x>,
    jobs: Vec<Pending<'x>>,
    files: FileNames,
    /// The bytes of XML that have been translated, and the bytes of the translations.
    work: usize,
    size: usize,
}

impl<'x> Import<'_, 'x> {
    fn add(&mut self, mapping: Node<'x>) -> Result<()> {
        let graph = check::check(Graph::parse(self.repository, mapping)?)?;
        let pipelines = pipeline::divide(&graph);
        let mut sessions: Vec<_> = self.repository.sessions(mapping).iter().map(Some).collect();
        if sessions.is_empty() {
            sessions.push(None);
        }
        // Every translation also skims the whole mapping.
        self.work += sessions.len() * (graph.size + pipelines.len() * graph.size / 16);
        if self.work > WORK_LIMIT {
            return Err(xml::too_large("its mappings, counted once for each session, are larger than 1 GiB"));
        }
        let settings: Vec<_> = sessions.iter().map(|it| Settings::new(self.repository, *it)).collect();
        let text_of = |node: &Node<'x>| &node.document().input_text()[node.range()];
        let has_rival = self.repository.copies(mapping).iter().any(|copy| text_of(copy) != text_of(&mapping));

        let mut previous: Option<String> = None;
        for pipeline in &pipelines {
            let mut variants: Vec<Pending<'x>> = Vec::new();
            let mut places = HashMap::new();
            for settings in &settings {
                let Translation { keys, notes, sequences, tables, files } = job::translate(&graph, pipeline, settings)?;
                let keys = self.written(&keys, &notes)?;
                let place = *places.entry((keys.clone(), notes.todo.clone())).or_insert(variants.len());
                if place == variants.len() {
                    let (file, text, mapping_name) = (String::new(), String::new(), name(mapping).to_owned());
                    let job =
                        MappingJob { file, mapping: mapping_name, sessions: vec![], notes: Notes::default(), text };
                    variants.push(Pending { job, mapping, keys, sequences, tables, files });
                }
                variants[place].job.notes.merge(notes);
                variants[place].job.sessions.extend(settings.session.map(|session| session.name.to_owned()));
            }
            let has_variants = variants.len() > 1;
            for Pending { job, .. } in &mut variants {
                job.sessions.sort();
                job.sessions.dedup();
                let target = pipeline.targets.first().filter(|_| pipelines.len() > 1);
                let parts = [name(mapping)].into_iter().chain(target.map(|at| graph.instances[*at].name.as_str()));
                let session = job.sessions.first().filter(|_| has_variants).map(String::as_str);
                job.file = self.files.take(parts.chain(session), &mut job.notes);
                if let Some(previous) = &previous {
                    job.notes.note(format!("Run it after {previous}, whose pipeline the mapping loads first."));
                }
                if has_rival {
                    job.notes.note("The exports have different versions of the mapping. This is the first.");
                }
            }
            previous = variants.first().map(|first| first.job.file.clone());
            self.jobs.extend(variants);
        }
        Ok(())
    }

    fn written(&mut self, keys: &Table, notes: &Notes) -> Result<String> {
        let text = layout::write(keys);
        self.size += text.len() + notes.todo.iter().chain(&notes.notes).map(String::len).sum::<usize>();
        if self.size > OUTPUT_LIMIT {
            return Err(xml::too_large("its jobs are larger than 128 MiB"));
        }
        Ok(text)
    }
}

/// Each job counts for itself, so two that fill one table from one Sequence Generator would repeat keys.
fn report_shared_sequences(jobs: &mut [Pending<'_>]) {
    let (mut users, mut writers) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    for Pending { sequences, tables, .. } in jobs.iter() {
        for sequence in sequences {
            let sequence = sequence_name(*sequence);
            tables.iter().for_each(|table| *writers.entry((sequence, table.clone())).or_default() += 1);
            *users.entry(sequence).or_default() += 1;
        }
    }
    for Pending { job, sequences, tables, .. } in jobs {
        for sequence in sequences.iter().map(|node| sequence_name(*node)).filter(|it| users[it] > 1) {
            let (.., own) = sequence;
            match tables.iter().find(|table| writers[&(sequence, (*table).clone())] > 1) {
                Some(table) => job.notes.todo(format!(
                    "Give the sequence `{own}` a range of its own: another job or variable fills `{table}` from it too."
                )),
                None => job
                    .notes
                    .note(format!("Other jobs use the sequence `{own}` too, and each job has its own counter.")),
            }
        }
    }
}

/// The jobs keep their files in one folder, where a job could replace what was another file in PowerCenter.
fn report_shared_file_names(jobs: &mut [Pending<'_>]) {
    let mut folders = HashMap::<_, HashSet<_>>::new();
    for (name, used) in jobs.iter().flat_map(|job| &job.files) {
        let folder = used.folder.trim_end_matches(['/', '\\']).to_lowercase();
        folders.entry(name.clone()).or_default().insert(folder);
    }
    for Pending { job, files, .. } in jobs {
        let is_shared = |name: &&String| files[*name].is_written && folders[*name].len() > 1;
        for name in BTreeSet::from_iter(files.keys().filter(is_shared)) {
            job.notes.todo(format!("Give the file `{name}` a folder: another job has that name for another file."));
        }
    }
}

/// What identifies a Sequence Generator in every export that has a copy of it.
fn sequence_name(node: Node<'_>) -> (&str, &str, &str) {
    (name(folder_of(node)), node.parent().map_or("", name), name(node))
}

impl Pending<'_> {
    fn finish(self) -> MappingJob {
        let Self { mut job, mapping, keys, .. } = self;
        if keys.len() > JOB_LIMIT / 2 {
            job.notes.todo("Split the job: it is close to the 4 MiB that lkp reads.");
        }
        let todo = layout::write(&writer::todo_key(&job.notes));
        let subject = format!("mapping {} of {}", job.mapping, name(folder_of(mapping)));
        job.text =
            writer::job_file(&subject, &job.sessions, attribute(mapping, "DESCRIPTION"), &job.notes, &(todo + &keys));
        job
    }
}
