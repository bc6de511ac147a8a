//! Real processes, stopped by signals at random moments, end with the same results as one that was left alone.
//!
//! scripts/torture runs the ignored tests too, and makes all of them larger with these variables:
//!
//! | variable | meaning |
//! |---|---|
//! | `LKP_KILLS` | how many SIGKILLs must hit a running process in each test |
//! | `LKP_KILL_ROWS` | the rows of the load in `signals` |
//! | `LKP_BINARY` | the absolute path of the program to test, in place of the one that Cargo has built |
#![cfg(feature = "cli")]
#![allow(clippy::unwrap_used, clippy::panic)]

#[cfg(all(feature = "parquet", feature = "sqlite"))]
mod features;
mod signals;

use std::path::Path;
use std::process::Command;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn lkp(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::var_os("LKP_BINARY").unwrap_or(env!("CARGO_BIN_EXE_lkp").into()));
    command.current_dir(folder).args(arguments);
    command
}
