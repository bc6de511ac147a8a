//! Whole jobs on a simulated disk, with a fault at every call in turn and another in the recovery.

mod alter;
mod changed_retries;
mod changing_input;
mod damage;
mod outcome;
mod permissions;
#[cfg(feature = "s3")]
mod s3;
mod scenarios;
mod trial;
mod undo;

use std::collections::BTreeMap;

use scenarios::Scenario;
use trial::Subject;

use crate::job::Stage;
use crate::testing::simulated::{Fault, Simulated};

/// Tries every `step`th fault point. `LKP_CRASH_ROUNDS` tries them all, that many times, with other seeds each time
/// and so with other losses and other second faults.
fn survives_faults(scenario: Scenario, step: usize) {
    let (rounds, step) = std::env::var("LKP_CRASH_ROUNDS").map_or((1, step), |rounds| (rounds.parse().unwrap(), 1));
    let subject = Subject::new(scenario);
    let points = subject.undisturbed.fault_points();
    let (mut trials, mut resumes) = (0, 0);
    for (&point, seed) in points.iter().cycle().take(rounds * points.len()).step_by(step).zip(0..) {
        let resumed =
            subject.trial(point, seed, None).unwrap_or_else(|broken| panic!("{point:?}, seed {seed}: {broken}"));
        (trials, resumes) = (trials + 1, resumes + u32::from(resumed));
    }
    println!("{} fault points, {trials} trials, {resumes} resumed in the middle", points.len());
    assert!(resumes > 0 || subject.restarts());
}

fn survives_every_fault(scenario: Scenario) {
    survives_faults(scenario, 1);
}

/// For jobs that share most of their calls with those that get every fault.
fn survives_a_sample_of_faults(scenario: Scenario) {
    survives_faults(scenario, 5);
}

#[test]
fn a_load_with_two_dynamic_caches() {
    survives_every_fault(scenarios::two_dynamic_caches());
}

#[test]
fn a_snapshot_into_a_history() {
    survives_every_fault(scenarios::history());
}

#[test]
fn late_changes_that_split_versions() {
    survives_every_fault(scenarios::late_changes());
}

#[test]
fn a_rebuild_of_the_caches_of_fallback_conditions() {
    survives_every_fault(scenarios::fallback_conditions());
}

#[test]
fn an_output_that_replaces_its_source() {
    survives_a_sample_of_faults(scenarios::replaced_source());
}

#[test]
fn a_run_with_persistent_variables() {
    survives_a_sample_of_faults(scenarios::persistent_variables());
}

#[test]
fn a_stateless_run_with_variables() {
    survives_a_sample_of_faults(scenarios::variables_of_a_stateless_job());
}

#[test]
fn a_restart() {
    survives_a_sample_of_faults(scenarios::restart());
}

#[test]
fn a_recache() {
    survives_a_sample_of_faults(scenarios::recache());
}

#[test]
fn a_retry_of_rejected_rows() {
    survives_a_sample_of_faults(scenarios::retry());
}

#[test]
fn a_run_that_finds_an_earlier_rejects_file() {
    survives_a_sample_of_faults(scenarios::earlier_rejects());
}

#[test]
#[cfg(feature = "sqlite")]
fn a_run_that_keeps_its_changes_to_tables() {
    survives_a_sample_of_faults(scenarios::reversible_tables());
}

#[test]
fn a_static_job_from_gzip_to_json_lines() {
    survives_a_sample_of_faults(scenarios::stateless("orders.csv.gz", "facts.jsonl"));
}

#[test]
fn an_output_whose_blocks_are_written_in_the_background() {
    let scenario = scenarios::stateless("orders.jsonl", "facts.csv");
    survives_every_fault(Scenario { options: |job| job.write_behind(64), ..scenario });
}

#[test]
fn json_lines_to_gzip() {
    survives_a_sample_of_faults(scenarios::formats("orders.jsonl", "facts.csv.gz"));
}

#[test]
fn fixed_width_to_a_long_separator() {
    survives_a_sample_of_faults(scenarios::fixed_width());
}

#[test]
fn a_json_array_to_fixed_width() {
    survives_a_sample_of_faults(scenarios::json_array());
}

#[test]
#[cfg(feature = "excel")]
fn a_workbook_to_csv() {
    survives_a_sample_of_faults(scenarios::workbook());
}

#[test]
fn zstd_to_zstd() {
    survives_a_sample_of_faults(scenarios::formats("orders.csv.zst", "facts.jsonl.zst"));
}

#[test]
fn an_input_in_hive_folders() {
    survives_a_sample_of_faults(scenarios::hive_folders());
}

#[test]
fn a_glob_to_tab_separated_text() {
    survives_a_sample_of_faults(scenarios::glob());
}

#[test]
fn caches_larger_than_memory() {
    let (scenario, (sender, stages)) = (scenarios::out_of_core(), std::sync::mpsc::channel());
    let job = (scenario.options)(scenarios::job(scenario.folder.path(), &Simulated::new(0)));
    job.on_progress(move |progress| sender.send(progress.stage.clone()).unwrap()).run().unwrap();
    assert!(stages.try_iter().any(|stage| stage == Stage::Gathering));
    survives_a_sample_of_faults(scenarios::out_of_core());
}

#[test]
#[cfg(feature = "parquet")]
fn parquet_to_parquet() {
    survives_a_sample_of_faults(scenarios::formats("orders.parquet", "facts.parquet"));
}

#[test]
#[cfg(feature = "parquet")]
fn parquet_that_is_written_once() {
    survives_a_sample_of_faults(scenarios::full_row_groups());
}

#[test]
#[cfg(feature = "sqlite")]
fn sqlite_to_sqlite() {
    survives_a_sample_of_faults(scenarios::sqlite());
}

#[test]
fn a_landing_folder() {
    survives_a_sample_of_faults(scenarios::landing_folder());
}

#[test]
#[cfg(feature = "sqlite")]
fn an_incremental_input() {
    survives_a_sample_of_faults(scenarios::incremental_input());
}

#[test]
#[cfg(feature = "sqlite")]
fn an_incremental_source_and_a_replace() {
    survives_a_sample_of_faults(scenarios::incremental_source_and_replace());
}

#[test]
fn an_interrupt_at_any_moment_keeps_every_row_that_was_done() {
    for subject in [scenarios::two_dynamic_caches(), scenarios::history(), scenarios::out_of_core()].map(Subject::new) {
        let stops = |&nth: &u64| subject.interrupted(nth).unwrap_or_else(|broken| panic!("report {nth}: {broken}"));
        assert!((0..).take_while(stops).count() >= 10);
    }
}

/// The store's own syncs have a test of their own.
#[test]
fn every_sync_of_a_run_is_needed() {
    let subjects = [
        scenarios::formats("orders.jsonl", "facts.csv.gz"),
        scenarios::restart(),
        #[cfg(feature = "sqlite")]
        scenarios::sqlite(),
    ]
    .map(Subject::new);
    let mut users: BTreeMap<_, Vec<&Subject>> = BTreeMap::new();
    for subject in &subjects {
        for site in subject.undisturbed.sync_sites().into_iter().filter(|site| site.file().contains("job")) {
            users.entry(site).or_default().push(subject);
        }
    }
    assert!(!users.is_empty());
    for (site, subjects) in users {
        let crashes = subjects.iter().flat_map(|subject| {
            let points = subject.undisturbed.fault_points().into_iter().rev();
            points.filter(|(_, fault)| *fault == Fault::Crash).map(move |point| (subject, point))
        });
        let mut trials = crashes.cycle().zip(0..3000);
        let failure = trials.find(|&((subject, point), seed)| subject.trial(point, seed, Some(site)).is_err());
        let ((subject, point), seed) = failure.unwrap_or_else(|| panic!("no trial needs the sync at {site}"));
        println!("without the sync at {site}, trial {seed} fails");
        subject.trial(point, seed, None).unwrap();
    }
}
