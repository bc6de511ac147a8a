//! Notices a lookup that misses too often, which mostly means a stale source or keys that are spelled differently.

use super::Run;
use crate::error::{Error, Result};
use crate::job::summary::grouped;
use crate::lookup::{Caching, Counts};

/// With fewer probes than this, it may be chance that all of them miss.
const TELLING_PROBES: u64 = 100;

impl Run<'_> {
    /// Fails if a lookup has missed more than its `max_miss_share`, and warns of one without that key that never hit.
    pub(super) fn check_misses(&self) -> Result<()> {
        for (lookup, state) in self.context.file.lookups.iter().zip(&self.bookmark.lookups) {
            let (name, Counts { matched, missed, .. }) = (&state.name, state.counts);
            let probes = matched + missed;
            match lookup.max_miss_share {
                Some(allowed) if probes > 0 && missed as f64 / probes as f64 > allowed => {
                    let (missed, probes) = (grouped(missed), grouped(probes));
                    return Err(Error::data(format!(
                        "lookup `{name}` missed {missed} of its {probes} probes, which is more than \
                         max_miss_share = {allowed} allows"
                    ))
                    .with_hint(
                        "the run was dropped. Check that the source is up to date; `lkp explain JOB --line N` says why \
                         a row misses",
                    ));
                }
                None if matched == 0 && missed >= TELLING_PROBES && lookup.written.caching != Caching::Dynamic => {
                    // `lkp join` has no job file.
                    let advice = match self.context.job.is_temporary {
                        true => "",
                        false => {
                            "; `lkp explain JOB --line N` says why a row misses, and max_miss_share = 1 turns this \
                             warning off"
                        }
                    };
                    self.context
                        .job
                        .warn(&format!("lookup `{name}` missed all of its {} probes{advice}", grouped(probes)));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
