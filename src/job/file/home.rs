//! Where a job keeps its state. Commands that run nothing need no more of the job file than this.

use std::path::{Path, PathBuf};

use super::keys::top;
use super::parameters::Parameters;
use super::{enough_memory, parse_size};
use crate::config::{Report, Section};
use crate::error::Result;
use crate::job::Job;
use crate::job::plan::mistakes;
use crate::lookup::Parameter;
use crate::store::DEFAULT_MEMORY;

pub(in crate::job) struct Home {
    /// By which the store knows the job.
    pub name: String,
    pub store: PathBuf,
    /// This is `None` if it needs a parameter that has no value.
    pub rejects: Option<PathBuf>,
    pub memory: usize,
    /// The parameters that the job declares. One without a value is NULL.
    pub parameters: Vec<Parameter>,
}

impl Home {
    /// Only the parameters that `store` names must have a value, and errors elsewhere in the job do not matter.
    pub fn read(job: &Job) -> Result<Self> {
        let report: &Report = &super::load(job)?;
        let mut top = Section::parse(report).ok_or_else(|| mistakes(report))?;
        let written_store = top.text(top::STORE);
        report.finish()?;
        let parameters = Parameters::read(&mut top, job)?;
        let folder = job.path.parent().unwrap_or(Path::new(""));
        let own_file = |written: Option<_>, ending| match written {
            Some(path) => parameters.fill(&path, report).map(|path| folder.join(path)),
            None => Some(job.path.with_extension(ending)),
        };
        let memory = top.unchecked(top::MEMORY).and_then(|size| parse_size(&size.value).and_then(enough_memory).ok());
        Ok(Self {
            name: name_of(job),
            store: own_file(written_store, "lkp").ok_or_else(|| mistakes(report))?,
            rejects: own_file(top.text(top::REJECTS), "rejects.csv"),
            memory: job.memory.map(enough_memory).transpose()?.or(memory).unwrap_or(DEFAULT_MEMORY),
            parameters: parameters.values.clone(),
        })
    }
}

pub(super) fn name_of(job: &Job) -> String {
    job.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
