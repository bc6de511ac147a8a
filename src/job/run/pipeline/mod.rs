//! Moves the input through the lookups and into the outputs.
//!
//! Every thread repeats the same steps: it reads the next chunk from the [`Feed`], has its [`Worker`] decode it, look
//! it up and encode it, and hands the result to the [`OrderedWriter`]. Only the first and the last step are serial.
//!
//! The input is loaded in [`Stretch`]es. There is just one, unless a cache outgrows the machine's memory. The probes of
//! each stretch are then [presorted](presort).

mod feed;
mod ordered_writer;
mod presort;
mod sink;
mod stretch;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use feed::Feed;
use ordered_writer::OrderedWriter;
use presort::Presorter;
use stretch::{End, Stretch};
#[cfg(doc)]
use worker::Worker;

use super::bookmark::Phase;
use super::checkpoint::Checkpointer;
use super::{Context, Run, remote};
use crate::disk::{Backlog, Scratch};
use crate::error::Result;
use crate::job::plan::OutputPlan;
use crate::lookup::{Chain, LatestValues};
use crate::table::{Decoder, Encoding, Stream};

/// What all threads of a load share, from its first row to its last.
struct Pipeline<'p> {
    context: Context<'p>,
    decoder: &'p dyn Decoder,
    wanted: &'p [bool],
    chain: &'p Chain,
    outputs: &'p [OutputPlan],
    rejects: &'p Encoding,
    /// The names of the input's files, and what a place in one is called.
    file_names: Vec<String>,
    unit: &'static str,
    scratch: Scratch,
    stream: Stream,
    /// The row groups that wait to be encoded.
    backlog: Backlog,
    /// How many bytes were computed for each row of the latest batch.
    computed_row_bytes: AtomicUsize,
    /// How many rows were rejected in the batches that are written.
    rows_rejected: AtomicU64,
}

impl Run<'_> {
    pub(super) fn load(&mut self) -> Result<()> {
        if self.bookmark.phase > Phase::Loading {
            return Ok(());
        }
        let Self { context, store, plan, bookmark, stages } = self;
        let values_per_row = plan.wanted.len() + plan.fields.len();
        let context = Context { resources: &context.resources.for_rows_of(values_per_row), ..*context };
        let chain = Chain::new(
            remote::backed_lookups(context, store, plan, bookmark)?,
            plan.fields.clone(),
            plan.filter.clone(),
            plan.outputs.iter().any(OutputPlan::can_fail),
            bookmark.started(),
            context.resources.account.clone(),
        )
        .with_variables(Arc::clone(&plan.variables), LatestValues::find(store))
        .with_threads(context.resources.threads)
        .interrupted_by(store.interrupt().clone())
        .with_trace(context.job.trace.clone());
        presort::advise_caches(context, &chain, store, plan);
        let mut presorter = Presorter::new(context, store, plan, bookmark);
        let decoder = plan.input.reader.decoder(&plan.wanted);
        let paths = plan.input.files.iter().flat_map(|files| &files.paths);
        let pipeline = Pipeline {
            context,
            decoder: &*decoder,
            wanted: &plan.wanted,
            chain: &chain,
            outputs: &plan.outputs,
            rejects: &plan.rejects,
            file_names: paths.map(|path| path.display().to_string()).collect(),
            unit: plan.input.reader.unit(),
            scratch: store.scratch(),
            stream: plan.input.shape.stream.clone(),
            backlog: stages.backlog.clone(),
            computed_row_bytes: AtomicUsize::new(0),
            rows_rejected: AtomicU64::new(bookmark.rejects.rows),
        };
        let checkpointer = Checkpointer::default();
        let mut feed = Feed::new(context, &mut *plan.input.reader, values_per_row, bookmark.resumable, &checkpointer);
        let mut writer = OrderedWriter { context, bookmark, stages, checkpointer };

        let mut end = Ok(End::OfStretch);
        while let Ok(End::OfStretch) = end {
            end = Stretch::run(&pipeline, store, &mut feed, &mut presorter, &mut writer);
        }
        if let (Some(trace), Ok(End::OfInput)) = (&context.job.trace, &end) {
            let name = pipeline.file_names.first().unwrap_or(&context.file.input.name);
            chain.explain(store, &format!("{name}, {} {}", pipeline.unit, trace.line()))?;
        }
        // A run that fails still completes the checkpoint that is under way.
        let checkpointed = writer.checkpointer.wait();
        match end? {
            End::Interrupted => checkpointed.and_then(|()| context.job.go_on()),
            _ => checkpointed.and_then(|()| writer.stages.settle(writer.bookmark)),
        }
    }
}
