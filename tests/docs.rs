//! Runs the examples of the manual.
//!
//! Each page has one folder, and its fenced blocks are taken in order. One whose language is followed by a name, as in
//! `csv orders.csv`, is written to that file. In a `console` block each `$` line is run, and must print the lines under
//! it, standard error included; a command that fails ends with a line such as `[exit 2]`. Other blocks are left alone.
#![cfg(feature = "cli")]
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;
use std::process::Command;

use regex::Regex;

fn printed_by(command: &str, folder: &Path) -> String {
    let programs = Path::new(env!("CARGO_BIN_EXE_lkp")).parent().unwrap();
    let ended = Command::new("sh")
        .args(["-c", &format!("exec 2>&1; {command}")])
        .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()))
        .current_dir(folder)
        .output()
        .unwrap();
    let text = String::from_utf8(ended.stdout).unwrap();
    if ended.status.success() { text } else { format!("{text}[exit {}]\n", ended.status.code().unwrap()) }
}

fn run_examples(page: &str) {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page)).unwrap();
    let blocks = Regex::new(r"(?ms)^```(\w*) ?(\S*)\n(.*?)^```$").unwrap();
    // Durations, the time of a run, and sizes on disk.
    let varying = Regex::new(r"in [\d.]+ s|[\d-]+ [\d:]+ UTC|[\d.]+ (Ki)?B\b").unwrap();
    let (folder, mut commands) = (tempfile::tempdir().unwrap(), 0);
    for (_, [language, file, body]) in blocks.captures_iter(&text).map(|block| block.extract()) {
        if !file.is_empty() {
            fs::write(folder.path().join(file), body).unwrap();
        } else if language == "console" {
            let mut session = String::new();
            for command in body.lines().filter_map(|line| line.strip_prefix("$ ")) {
                session += &format!("$ {command}\n{}", printed_by(command, folder.path()));
                commands += 1;
            }
            let is_same = varying.replace_all(&session, "") == varying.replace_all(body, "");
            assert!(is_same, "{page} shows\n{body}\nbut lkp prints\n{session}");
        }
    }
    assert!(commands > 0);
}

#[test]
#[cfg(feature = "sqlite")]
fn tutorial() {
    run_examples("tutorial.md");
}

#[test]
#[cfg(feature = "sqlite")]
fn recipes() {
    run_examples("recipes.md");
}

#[test]
fn job_file() {
    run_examples("job-file.md");
}

#[test]
fn folders() {
    run_examples("folders.md");
}

#[test]
#[cfg(all(feature = "s3", feature = "parquet"))]
#[ignore = "needs an S3 server"]
fn s3() {
    assert!(std::env::var_os("LKP_TEST_S3").is_some(), "LKP_TEST_S3 is not set; use scripts/with-s3");
    run_examples("s3.md");
}

#[test]
fn lookups() {
    run_examples("lookups.md");
}

#[test]
fn conditions() {
    run_examples("conditions.md");
}

#[test]
fn variables() {
    run_examples("variables.md");
}

#[test]
fn dimensions() {
    run_examples("dimensions.md");
}

#[test]
fn type_2_tables() {
    run_examples("type-2-tables.md");
}

#[test]
fn command_line() {
    run_examples("command-line.md");
}

#[test]
fn importing_mappings() {
    run_examples("importing-mappings.md");
}

#[test]
fn recovery() {
    run_examples("recovery.md");
}

#[test]
#[cfg(feature = "sqlite")]
fn trying_a_job() {
    run_examples("trying-a-job.md");
}

#[test]
#[cfg(feature = "sqlite")]
fn incremental() {
    run_examples("incremental.md");
}

#[test]
#[cfg(feature = "sqlite")]
fn operations() {
    run_examples("operations.md");
}

#[test]
fn editors() {
    run_examples("editors.md");
}
