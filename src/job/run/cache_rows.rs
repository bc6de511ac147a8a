//! Ends an output. One that has a whole cache, or its changes, gets its rows only now.

use super::{Run, caches, remote};
use crate::cache::{self, changes, cut_changes, scan};
use crate::disk::{InOrder, Ticket, Workers};
use crate::error::Result;
use crate::job::plan::{Rows, change_key};
use crate::store::{ALL_KEYS, range_between};
use crate::table::Encoded;
use crate::value::Datum;

/// Takes a row of an output.
type Push<'f> = &'f mut dyn FnMut(&[Datum<'_>]) -> Result<()>;

impl Run<'_> {
    /// Writes what an output lacks: its header if it has no rows, and the rows of a cache.
    pub(super) fn end_output(&mut self, nth: usize) -> Result<()> {
        let Self { context, store, plan, bookmark, stages } = self;
        let (context, output, started, scratch) = (*context, &plan.outputs[nth], bookmark.started(), store.scratch());
        let workers = Workers { threads: context.resources.threads, go_on: &|| context.job.go_on() };
        let room = context.resources.room.usual;
        let no_rows = || Encoded::new(&output.encoding, scratch.spool(usize::MAX));
        let staged = InOrder::new((&mut stages.outputs[nth], &mut bookmark.outputs[nth]));

        // Each task encodes the rows that `list` gives it, and writes them after those of the tasks before it.
        let write_task = |ticket: &Ticket<'_>, list: &mut dyn FnMut(Push<'_>) -> Result<()>| {
            let mut encoded = no_rows();
            let write = |encoded: &mut Encoded| {
                encoded.end_loose_rows()?;
                let mut turn = staged.wait(ticket)?;
                let (stage, state) = &mut *turn;
                stage.take(state, encoded).map(|()| turn)
            };
            list(&mut |row| {
                if let Some(scope) = output.scope() {
                    scope.check_row(|column| row[column]).map_err(|error| error.at(&context.file.outputs[nth].name))?;
                }
                encoded.push(row.iter().copied())?;
                if encoded.held() > room { write(&mut encoded).and_then(|_| context.job.go_on()) } else { Ok(()) }
            })?;
            write(&mut encoded).map(|turn| staged.end_turn(ticket, turn))
        };

        match &output.rows {
            Rows::Input { .. } => {}
            Rows::Cache(lookup, view) => {
                let planned = &plan.lookups[*lookup];
                let (codec, layers) = (&planned.plan.codec, remote::layers_of(store, planned)?);
                workers.evaluate_each(1, |ticket| {
                    let mut viewer = view.viewer(codec, started);
                    write_task(ticket, &mut |push| {
                        let rows = cache::Rows::Settled(&layers);
                        scan(codec, rows, &[], &mut |row| viewer.pass(None, Some(row), push).map(|()| true))
                    })
                })?;
            }
            Rows::Changes(lookup, view) => {
                let planned = &plan.lookups[*lookup];
                let (plan, now) = (&planned.plan, remote::layers_of(store, planned)?);
                let start = caches::layers_at_start(store, plan)?.ok_or_else(|| plan.codec.damaged())?;
                let cuts = cut_changes(&plan.codec, &start, &now, room / 8, workers.go_on)?;
                workers.evaluate_each(cuts.len() + 1, |ticket| {
                    let (range, mut viewer) =
                        (range_between(&cuts, ticket.number, ALL_KEYS), view.viewer(&plan.codec, started));
                    write_task(ticket, &mut |push| {
                        changes(&plan.codec, &start, &now, range, &mut |old, new| {
                            viewer.pass(old, new, &mut |row| {
                                if let (Some(destination), Some(update)) = (&output.destination, old.zip(new))
                                    && row[0] == Datum::String(b"update")
                                {
                                    change_key::check_update(destination, plan, view, update)?;
                                }
                                push(row)
                            })
                        })
                    })
                })?;
            }
        }
        let (stage, state) = staged.into_inner();
        // This gives an output that has no rows its header.
        stage.take(state, &mut no_rows())?;
        stage.settle(state)
    }
}
