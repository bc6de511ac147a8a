//! Reads settings from TOML or from values, and reports every mistake in them with its place.

pub(crate) mod given;
mod key;
pub(crate) mod kind;
mod report;
mod section;

pub(crate) use key::{Described, Key, keys};
pub(crate) use report::{Report, without_passwords};
pub(crate) use section::{Located, Section, Text};
