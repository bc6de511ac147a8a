//! Plays the scripts in `tests/cases/` against the `lkp` binary.
//!
//! A script is a list of steps, each a line `=== verb argument` and the lines under it:
//!
//! | step | does |
//! |---|---|
//! | `case NAME` | starts a case in an empty folder; the lines say what it shows |
//! | `write FILE` | the lines are the file |
//! | `sql FILE` | runs the lines on that SQLite database |
//! | `run COMMAND` | a bash command that must exit 0, with `lkp` on its PATH and `tests/fixtures` in `$FIXTURES` |
//! | `fail N COMMAND` | must exit N; for both, each line must occur in standard error, in any letter case |
//! | `expect FILE` | the file holds exactly the lines; `stdout` is the last command's |
//! | `summary` | the last command's JSON holds these fields |
//!
//! `LKP_CASE=text cargo test --test cases` plays only the cases whose name holds the text. `LKP_TESTS=folder` takes
//! `cases/` and `fixtures/` from that folder, in which `scripts/check-promises` puts those of a release.

#![cfg(all(feature = "cli", feature = "sqlite", feature = "parquet"))]
#![allow(clippy::unwrap_used, clippy::panic)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use serde_json::Value;

type Outcome = Result<(), Box<dyn std::error::Error>>;

struct Case {
    name: String,
    steps: Vec<Step>,
}

struct Step {
    verb: String,
    argument: String,
    body: String,
}

impl Step {
    fn new(verb: &str, argument: &str, body: &str) -> Self {
        Self { verb: verb.into(), argument: argument.into(), body: format!("{}\n", body.trim_end_matches('\n')) }
    }
}

fn tests_folder() -> PathBuf {
    std::env::var_os("LKP_TESTS").unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/tests").into()).into()
}

fn read_script(path: &Path) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for block in format!("\n{}", fs::read_to_string(path).unwrap()).split("\n=== ").skip(1) {
        let (head, body) = block.split_once('\n').unwrap_or((block, ""));
        match head.split_once(' ').unwrap_or((head, "")) {
            ("case", name) => {
                cases.push(Case { name: format!("{}/{name}", path.file_stem().unwrap().display()), steps: Vec::new() });
            }
            (verb, argument) => cases.last_mut().unwrap().steps.push(Step::new(verb, argument, body)),
        }
    }
    cases
}

fn holds(actual: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => {
            fields.iter().all(|(key, wanted)| actual.get(key).is_some_and(|got| holds(got, wanted)))
        }
        _ => actual == wanted,
    }
}

/// Returns the command's standard output.
fn shell(command: &str, code: i32, words: &str, folder: &Path) -> Result<String, String> {
    let binaries = Path::new(env!("CARGO_BIN_EXE_lkp")).parent().unwrap();
    let done = Command::new("bash")
        .args(["-o", "pipefail", "-c", command])
        .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
        .env("FIXTURES", tests_folder().join("fixtures"))
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&done.stderr);
    if done.status.code() != Some(code) {
        return Err(format!("`{command}` ended with {}, not {code}\n{said:.1500}", done.status));
    }
    match words.lines().find(|word| !said.to_lowercase().contains(&word.to_lowercase())) {
        Some(word) => Err(format!("`{command}` did not say {word:?}\n{said:.1500}")),
        None => Ok(String::from_utf8_lossy(&done.stdout).into_owned()),
    }
}

fn play(case: &Case) -> Outcome {
    let folder = tempfile::tempdir()?;
    let mut stdout = String::new();
    for Step { verb, argument, body } in &case.steps {
        let file = folder.path().join(argument);
        match verb.as_str() {
            "write" => {
                fs::create_dir_all(file.parent().unwrap())?;
                fs::write(file, body)?;
            }
            "sql" => rusqlite::Connection::open(file)?.execute_batch(body)?,
            "run" => stdout = shell(argument, 0, body, folder.path())?,
            "fail" => {
                let (code, command) = argument.split_once(' ').ok_or("write `fail CODE COMMAND`")?;
                stdout = shell(command, code.parse()?, body, folder.path())?;
            }
            "expect" => {
                let got = if argument == "stdout" { stdout.clone() } else { fs::read_to_string(file)? };
                if got.trim_end_matches('\n') != body.trim_end_matches('\n') {
                    return Err(format!("{argument} differs\n-- wanted\n{body}-- got\n{got:.1500}").into());
                }
            }
            "summary" if holds(&serde_json::from_str(&stdout)?, &serde_json::from_str(body)?) => {}
            "summary" => return Err(format!("the summary differs\n-- wanted\n{body}-- got\n{stdout}").into()),
            _ => return Err(format!("`{verb}` is no step").into()),
        }
    }
    Ok(())
}

fn play_all(cases: Vec<Case>) {
    assert!(!cases.is_empty(), "there is no case to play");
    let (count, queue, failures) = (cases.len(), Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        // Cases wait for the disk much of the time.
        for _ in 0..2 * std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                for case in std::iter::from_fn(next) {
                    if let Err(problem) = play(case) {
                        failures.lock().unwrap().push(format!("FAIL {}: {problem}", case.name));
                    }
                }
            });
        }
    });
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "\n{}\n{} of {count} cases failed", failures.join("\n"), failures.len());
}

#[test]
fn scripts() {
    let wanted = std::env::var("LKP_CASE").unwrap_or_default();
    let files = fs::read_dir(tests_folder().join("cases")).unwrap().map(|entry| entry.unwrap().path());
    play_all(files.flat_map(|path| read_script(&path)).filter(|case| case.name.contains(&wanted)).collect());
}

#[test]
#[cfg(feature = "s3")]
#[ignore = "needs an S3 server"]
fn s3() {
    assert!(std::env::var_os("LKP_TEST_S3").is_some(), "LKP_TEST_S3 is not set; use scripts/with-s3");
    play_all(read_script(Path::new("tests/s3/s3.cases")));
}
