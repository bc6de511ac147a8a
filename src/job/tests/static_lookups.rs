//! Whatever index answers a condition, the result is that of filtering and sorting all rows.

use super::conditions::{Case, difference};
use super::for_each_seed;
use crate::error::ErrorKind;

#[test]
fn random_conditions_equal_filter_and_sort() {
    for_each_seed(150, |folder, random| {
        let case = Case::random(random, true);
        folder.write("source.csv", &case.source_csv());
        folder.write("in.csv", &case.input_csv());
        folder.write("job.toml", &case.job(&case.source_file()));
        let Some(expected) = case.expected() else {
            return assert_eq!(folder.run("job.toml").unwrap_err().kind(), ErrorKind::Data);
        };
        folder.run("job.toml").unwrap();
        assert_eq!(difference(&folder.rows("out.csv"), &expected), None);

        // The same again from the stored cache, `any` included.
        let first = folder.rows("out.csv");
        assert!(!folder.run("job.toml").unwrap().lookups[0].built);
        folder.expect("out.csv", &first);
    });
}
