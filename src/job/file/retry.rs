//! A job as it is while it retries a rejects file.

use twox_hash::XxHash3_128;

use super::{JobFile, Place};
use crate::config::Report;
use crate::job::rejects::Retry;
use crate::table::{Files, Format, TextOptions};

impl JobFile {
    /// Puts the rejects file in the place of the input, whose `types`, `rename`, `filter` and notation still apply.
    pub(super) fn retry(&mut self, retry: &Retry, report: &Report) {
        let text = match &self.input.place {
            Place::Files { files, .. } => files.text.clone(),
            _ => TextOptions::default(),
        };
        let files = Files { paths: vec![retry.path.clone()], format: Format::Csv, text };
        (self.input.place, self.input.name) = (Place::Files { files, glob: None }, retry.path.display().to_string());
        self.input.path_columns = Default::default();
        (self.input.skip_loaded, self.input.incremental) = (None, None);
        // The run that rejected the rows has met `require`, and the other job may have gone on since.
        self.lookups.iter_mut().for_each(|lookup| lookup.source.require.clear());
        self.is_retry = true;

        // Two runs may reject the very same rows, and the rows of both must load.
        for hash in [&mut self.identity, &mut self.arguments] {
            *hash = XxHash3_128::oneshot_with_seed(retry.run, &hash.to_le_bytes());
        }
        self.settings.add(format!("the retry of the rows that run {} rejected", retry.run), 0, None);

        for snapshot in self.lookups.iter().filter_map(|lookup| lookup.written.dynamic.max_delete_share.as_ref()) {
            let hint = "every key that is not in the rejects file would be deleted; load the whole snapshot again";
            report.error(&snapshot.span, "a job with `delete_missing` cannot retry rejected rows", hint);
        }
    }
}
