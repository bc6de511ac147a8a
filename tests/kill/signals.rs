//! One large load, stopped by each kind of signal, repeats no more than it must.

use std::fmt::Write;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{lkp, setting};

const JOB: &str = include_str!("../fixtures/two-caches.toml");
const RESULTS: [&str; 4] = ["facts.csv", "new.csv", "customers.csv", "products.csv"];

struct Load {
    input: TempDir,
    checkpoint_rows: u64,
}

impl Load {
    fn new(rows: u64) -> Self {
        let (input, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let mut orders = "id,customer_id,item,amount\n".to_owned();
        for id in 0..rows {
            writeln!(orders, "{id},{},item {},{}", random.u64(..rows / 3), random.u32(..5000), random.u8(..)).unwrap();
        }
        fs::write(input.path().join("orders.csv"), orders).unwrap();
        Self { input, checkpoint_rows: rows / 40 }
    }

    fn new_folder(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("job.toml"), format!("checkpoint_rows = {}\n{JOB}", self.checkpoint_rows))
            .unwrap();
        std::os::unix::fs::symlink(self.input.path().join("orders.csv"), folder.path().join("orders.csv")).unwrap();
        folder
    }
}

/// The rows that have reached the first output, but that a resume will do again.
fn rows_to_redo(folder: &Path) -> u64 {
    let mut paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let Some(partial) = paths.find(|path| path.to_str().unwrap().ends_with("-1.partial")) else { return 0 };
    let written = memchr::memchr_iter(b'\n', &fs::read(partial).unwrap()).count().saturating_sub(1) as u64;
    let info = lkp(folder, &["info", "job.lkp", "--json"]).output().unwrap();
    let info: serde_json::Value = serde_json::from_slice(&info.stdout).unwrap();
    written.checked_sub(info["unfinished_run"]["rows_read"].as_u64().unwrap()).unwrap()
}

fn survives(signal: Signal, times: u64) {
    let load = Load::new(setting("LKP_KILL_ROWS", 20_000));
    let (undisturbed, started) = (load.new_folder(), Instant::now());
    assert!(lkp(undisturbed.path(), &["run", "job.toml"]).output().unwrap().status.success());
    let (whole_run, mut random) = (started.elapsed(), fastrand::Rng::with_seed(signal.as_raw() as u64));
    let (mut stops, mut loads, mut most_redone) = (0, 0, 0);
    while stops < times {
        let folder = load.new_folder();
        loop {
            let run = lkp(folder.path(), &["run", "job.toml"]).stderr(Stdio::piped()).spawn().unwrap();
            if stops < times {
                std::thread::sleep(whole_run.mul_f64(random.f64() * 0.6));
                kill_process(Pid::from_child(&run), signal).unwrap();
            }
            let ended = run.wait_with_output().unwrap();
            match (ended.status.code(), ended.status.signal()) {
                (Some(0), _) => break,
                (Some(130), _) => assert_eq!(rows_to_redo(folder.path()), 0),
                // The other signals kill too, until the process has set itself up.
                (_, Some(killer)) if killer == signal.as_raw() => {}
                _ => panic!("{ended:?}"),
            }
            stops += 1;
            most_redone = most_redone.max(rows_to_redo(folder.path()));
        }
        for name in RESULTS {
            let [own, expected] = [&folder, &undisturbed].map(|folder| fs::read(folder.path().join(name)).unwrap());
            assert!(own == expected, "{name} differs");
        }
        // With the job, its input and its store.
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), RESULTS.len() + 3);
        assert!(lkp(folder.path(), &["verify", "job.lkp"]).output().unwrap().status.success());
        loads += 1;
    }
    println!(
        "{stops} stops in {loads} loads; at most {most_redone} rows redone, with a checkpoint every {}",
        load.checkpoint_rows
    );
    assert!(most_redone <= load.checkpoint_rows);
}

#[test]
fn sigkill_loses_and_repeats_nothing() {
    survives(Signal::KILL, setting("LKP_KILLS", 12));
}

#[test]
fn sigint_makes_a_checkpoint() {
    survives(Signal::INT, 3);
}

#[test]
fn sigterm_makes_a_checkpoint() {
    survives(Signal::TERM, 3);
}
