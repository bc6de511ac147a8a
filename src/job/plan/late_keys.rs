//! Finds the keys that a job names and that a JSON Lines file leaves out of its first records.
//!
//! A name that no table has is either such a key or a typing error, and only the rest of the file can tell. So a job
//! that fails to plan is planned again with a longer search, and a job that plans at once reads nothing twice.

use super::JobPlan;
use crate::config::Report;
use crate::error::{Error, ErrorKind, Result};
use crate::job::file::{JobFile, Place};
use crate::table::Shape;

const LONGER_SEARCHES: [u64; 2] = [16 << 20, u64::MAX];

/// `plan` is given the number of bytes to search.
pub(super) fn plan_with_search(
    file: &JobFile,
    report: &Report,
    plan: impl Fn(u64) -> Result<JobPlan>,
) -> Result<JobPlan> {
    let mut places = file.lookups.iter().map(|lookup| &lookup.source.place).chain([&file.input.place]);
    let has_json = places.any(|place| matches!(place, Place::Files { files, .. } if files.format.is_json()));
    if !has_json {
        return plan(Shape::FIRST_KEY_SEARCH);
    }
    // Standard input cannot be opened a second time.
    let longer_searches = if file.input.place.is_standard_input() { &[][..] } else { &LONGER_SEARCHES };
    let before = report.clone();
    let mut outcome = plan(Shape::FIRST_KEY_SEARCH);
    for &bytes in longer_searches {
        if !outcome.as_ref().is_err_and(names_a_missing_column) {
            break;
        }
        report.go_back_to(&before);
        outcome = plan(bytes);
    }
    outcome.map_err(|error| match names_a_missing_column(&error) {
        true => error.with_further_hint(
            "if a JSON file may lack this key or be empty, declare the key in `types`; also declare a nested field \
             such as \"a.b\" there",
        ),
        false => error,
    })
}

fn names_a_missing_column(error: &Error) -> bool {
    error.kind() == ErrorKind::Job && ["unknown column", "has no column"].iter().any(|it| error.message().contains(it))
}
