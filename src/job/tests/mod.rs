//! Random jobs against plain models, under random settings that must not change a result.
//!
//! `LKP_SEEDS=5000` tries that many seeds, and `LKP_SEEDS=17..18` repeats one.

#[cfg(feature = "sqlite")]
mod batches;
mod closest;
mod conditions;
mod dynamic;
mod history;
mod snapshots;
mod static_lookups;
mod variables;
mod versions;

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use crate::error::{ErrorKind, Result};
use crate::job::{Job, Stage, Summary};
use crate::testing::simulated::Simulated;

/// Gives `test` a folder and a generator for each seed.
fn for_each_seed(usual: u64, test: impl Fn(&mut Folder, &mut Rng)) {
    let wanted = std::env::var("LKP_SEEDS").unwrap_or(usual.to_string());
    let (first, end) = wanted.split_once("..").unwrap_or(("0", &wanted));
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut random = Rng::with_seed(seed);
        let mut folder = Folder {
            path: tempfile::tempdir().unwrap(),
            seed,
            random: random.fork(),
            runs: Vec::new(),
            warnings: Arc::default(),
        };
        test(&mut folder, &mut random);
    }
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

#[derive(Clone, Copy, Debug)]
struct Knobs {
    threads: usize,
    chunk_bytes: usize,
    room: usize,
    budget: usize,
    page_cache: u64,
    interrupt_at_row: u64,
}

impl Knobs {
    #[cfg(feature = "sqlite")]
    const ROW_AT_A_TIME: Self = Self {
        threads: 1,
        chunk_bytes: 1,
        room: 4 << 20,
        budget: 64 << 20,
        page_cache: u64::MAX,
        interrupt_at_row: u64::MAX,
    };
}

/// The files of one case. They are kept if it fails.
struct Folder {
    path: tempfile::TempDir,
    seed: u64,
    random: Rng,
    runs: Vec<Knobs>,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Folder {
    fn write(&self, name: &str, text: &str) {
        fs::write(self.path.path().join(name), text).unwrap();
    }

    /// The lines under the header.
    fn rows(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.path.path().join(name)).unwrap().lines().skip(1).map(String::from).collect()
    }

    #[track_caller]
    fn expect(&self, name: &str, wanted: &[String]) {
        let rows = self.rows(name);
        for nth in 0..rows.len().max(wanted.len()) {
            assert_eq!(rows.get(nth), wanted.get(nth), "{name}, line {}: lkp on the left", nth + 2);
        }
    }

    /// Runs a job to its end. It may be interrupted on the way, and then resumes with other knobs.
    fn run(&mut self, name: &str) -> Result<Summary> {
        loop {
            let random = &mut self.random;
            let knobs = Knobs {
                threads: pick(random, &[1, 2, 3, 16]),
                room: pick(random, &[2 << 10, 50 << 10, 4 << 20, 4 << 20]),
                chunk_bytes: pick(random, &[1, 100, 1000, 128 << 10]),
                budget: pick(random, &[12 << 10, 64 << 10, 64 << 20]),
                page_cache: pick(random, &[0, 0, 4 << 10, u64::MAX, u64::MAX]),
                interrupt_at_row: if random.u8(..4) == 0 { random.u64(..100) } else { u64::MAX },
            };
            match self.run_once(name, knobs) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                ended => return ended,
            }
        }
    }

    fn run_once(&mut self, name: &str, knobs: Knobs) -> Result<Summary> {
        self.runs.push(knobs);
        let (flag, warnings) = (Arc::new(AtomicBool::new(false)), Arc::clone(&self.warnings));
        // The simulated disk spares the syncs.
        Job::new(self.path.path().join(name))
            .disk(Simulated::new(0).disk())
            .threads(knobs.threads.try_into().unwrap())
            .room(knobs.room)
            .chunk_bytes(knobs.chunk_bytes)
            .budget(knobs.budget)
            .write_behind(knobs.chunk_bytes)
            .page_cache(knobs.page_cache)
            .interrupt(Arc::clone(&flag))
            .on_warning(move |warning| warnings.lock().unwrap().push(warning.to_owned()))
            .on_progress(move |progress| {
                let reads_input = matches!(progress.stage, Stage::Gathering | Stage::Loading);
                flag.fetch_or(reads_input && progress.rows >= knobs.interrupt_at_row, SeqCst);
            })
            .run()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.path.disable_cleanup(true);
            eprintln!("seed {}, in {}, after these runs: {:?}", self.seed, self.path.path().display(), self.runs);
        }
    }
}
