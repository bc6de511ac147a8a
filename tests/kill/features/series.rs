//! Gives a job a series of commands, and kills each of them again and again until it succeeds.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tempfile::TempDir;

use super::results::{Results, STORE, names_in, results_in};
use crate::{lkp, setting};

pub enum Step {
    /// Writes these files, and runs the job.
    Run(Vec<(&'static str, String)>),
    Undo,
}

pub struct Series {
    pub job: &'static str,
    /// The job's dynamic lookup.
    pub cache: Option<&'static str>,
    /// A later step shows whether an earlier one has left the right hidden state, such as variables and kept runs.
    pub steps: Vec<Step>,
}

/// How a step went when it was left alone.
struct Expected {
    before: Results,
    after: Results,
    names: Vec<String>,
    /// The longest wait before a kill. It adapts, so that kills reach every stage however busy the machine is.
    patience: Duration,
}

/// Only a signal that has ended a process counts as a kill.
#[derive(Debug, Default)]
struct Counts {
    kills: u64,
    in_undos: u64,
    /// Kills that left an unfinished run with a checkpoint.
    after_a_checkpoint: u64,
    /// Kills after which some of the step's results could be seen already.
    after_a_result: u64,
    finished_commands: u64,
}

impl Step {
    fn prepare(&self, folder: &Path) {
        if let Self::Run(files) = self {
            files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
        }
    }

    fn arguments(&self) -> [&'static str; 3] {
        [if matches!(self, Self::Undo) { "undo" } else { "run" }, "job.toml", "--json"]
    }
}

impl Series {
    pub fn survives_kills(&self) {
        let (mut expected, mut counts) = (self.undisturbed(), Counts::default());
        let mut random = fastrand::Rng::with_seed(1);
        while counts.kills < setting("LKP_KILLS", 12) || counts.after_a_checkpoint == 0 {
            assert!(counts.after_a_checkpoint > 0 || counts.finished_commands < 100, "no kill hits a load: {counts:?}");
            let folder = self.new_folder();
            for (step, expected) in self.steps.iter().zip(&mut expected) {
                self.disturb(step, folder.path(), expected, &mut counts, &mut random);
            }
        }
        println!("{counts:?}");
    }

    fn new_folder(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("job.toml"), self.job).unwrap();
        folder
    }

    fn undisturbed(&self) -> Vec<Expected> {
        let folder = self.new_folder();
        let folder = folder.path();
        let take = |step: &Step| {
            step.prepare(folder);
            let (before, started) = (results_in(folder, self.cache), Instant::now());
            let ended = lkp(folder, &step.arguments()).output().unwrap();
            let (patience, after) = (started.elapsed(), results_in(folder, self.cache));
            assert!(ended.status.success(), "{ended:?}");
            assert!(after != before, "the step changes nothing: {ended:?}");
            Expected { before, after, names: names_in(folder), patience }
        };
        self.steps.iter().map(take).collect()
    }

    fn disturb(
        &self,
        step: &Step,
        folder: &Path,
        expected: &mut Expected,
        counts: &mut Counts,
        random: &mut fastrand::Rng,
    ) {
        step.prepare(folder);
        loop {
            let run = lkp(folder, &step.arguments()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            let ended = kill_after(run, expected.patience.mul_f64(random.f64()));
            if ended.status.success() {
                // The two factors balance at about four kills for each command.
                expected.patience = expected.patience.mul_f64(0.8);
                break;
            }
            assert_eq!(ended.status.signal(), Some(Signal::KILL.as_raw()), "{ended:?}");
            expected.patience = expected.patience.mul_f64(1.06);

            let now = results_in(folder, self.cache);
            for name in now.keys().chain(expected.before.keys()) {
                let is_whole = [&expected.before, &expected.after].iter().any(|whole| whole.get(name) == now.get(name));
                assert!(is_whole, "after a kill, {name} is neither the old one nor the new one");
            }
            counts.kills += 1;
            counts.in_undos += u64::from(matches!(step, Step::Undo));
            counts.after_a_checkpoint += u64::from(has_checkpoint(folder));
            counts.after_a_result += u64::from(now != expected.before);
            if matches!(step, Step::Undo) && has_recorded_its_success(folder, &ended) {
                break;
            }
        }
        let now = results_in(folder, self.cache);
        for name in now.keys().chain(expected.after.keys()) {
            assert!(now.get(name) == expected.after.get(name), "{name} differs after {:?}", step.arguments());
        }
        assert_eq!(names_in(folder), expected.names);
        let verified = lkp(folder, &["verify", STORE]).output().unwrap();
        assert!(verified.status.success(), "{verified:?}");
        counts.finished_commands += 1;
    }
}

/// Returns at once if the process ends by itself.
fn kill_after(mut run: Child, wait: Duration) -> Output {
    let started = Instant::now();
    while let (None, Some(left)) = (run.try_wait().unwrap(), wait.checked_sub(started.elapsed())) {
        std::thread::sleep(left.min(Duration::from_millis(20)));
    }
    run.kill().unwrap();
    run.wait_with_output().unwrap()
}

fn has_checkpoint(folder: &Path) -> bool {
    if !folder.join(STORE).join("manifest").exists() {
        return false;
    }
    let info = lkp(folder, &["info", STORE, "--json"]).output().unwrap();
    let info: serde_json::Value = serde_json::from_slice(&info.stdout).unwrap();
    info["unfinished_run"]["rows_read"].as_u64().is_some_and(|rows| rows > 0)
}

/// An undo prints its summary, removes its marker and exits. If a kill falls between the last two, the same command
/// would take back a second run, as docs/recovery.md says. Any earlier kill is followed by that command.
fn has_recorded_its_success(folder: &Path, ended: &Output) -> bool {
    !ended.stdout.is_empty() && !names_in(&folder.join(STORE)).iter().any(|name| name.starts_with("unreported-"))
}
