//! What is certain to be on a simulated disk, and what only may be.
//!
//! It promises as little as POSIX does. A file's sync covers its bytes and not its name, a directory's sync covers its
//! names and not their bytes, and a rename is atomic. Of all else, any part may reach the disk in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::medium::Medium;
use crate::disk::directory_of;

pub(super) type Inode = usize;

pub(super) enum Change {
    Write(usize, Vec<u8>),
    SetLen(usize),
}

#[derive(Default)]
struct Content {
    synced: Vec<u8>,
    unsynced: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Node {
    File(Inode),
    Directory,
}

/// Takes a name from a node, gives it one, or both.
struct Move {
    node: Node,
    from: Option<PathBuf>,
    to: Option<PathBuf>,
    synced: bool,
}

#[derive(Default)]
pub(super) struct DurableState {
    contents: Vec<Content>,
    /// The names as programs see them.
    names: BTreeMap<PathBuf, Node>,
    /// How they came about, since the last power cut.
    moves: Vec<Move>,
}

impl DurableState {
    pub fn find(&self, path: &Path) -> Option<Inode> {
        if let Node::File(inode) = self.names.get(path)? { Some(*inode) } else { None }
    }

    /// Takes up a file that was made behind its back.
    pub fn adopt(&mut self, medium: &dyn Medium, path: &Path) -> io::Result<()> {
        if !self.names.contains_key(path) && medium.is_file(path) {
            self.contents.push(Content { synced: medium.read(path)?, unsynced: Vec::new() });
            self.record(Node::File(self.contents.len() - 1), None, Some(path)).synced = true;
        }
        Ok(())
    }

    fn record(&mut self, node: Node, from: Option<&Path>, to: Option<&Path>) -> &mut Move {
        let step = Move { node, from: from.map(Path::to_owned), to: to.map(Path::to_owned), synced: false };
        step.apply(&mut self.names);
        self.moves.push_mut(step)
    }

    pub fn create_file(&mut self, path: &Path, truncate: bool) -> Inode {
        let Some(inode) = self.find(path) else {
            self.contents.push(Content::default());
            self.record(Node::File(self.contents.len() - 1), None, Some(path));
            return self.contents.len() - 1;
        };
        self.contents[inode].unsynced.extend(truncate.then_some(Change::SetLen(0)));
        inode
    }

    pub fn create_directory(&mut self, path: &Path) {
        self.record(Node::Directory, None, Some(path));
    }

    pub fn rename(&mut self, from: &Path, to: &Path) {
        self.find(from).map(|inode| self.record(Node::File(inode), Some(from), Some(to)));
    }

    pub fn remove(&mut self, path: &Path) {
        self.find(path).map(|inode| self.record(Node::File(inode), Some(path), None));
    }

    pub fn sync_directory(&mut self, directory: &Path) {
        for step in &mut self.moves {
            step.synced |= step.to.as_ref().or(step.from.as_ref()).is_some_and(|path| directory_of(path) == directory);
        }
    }

    pub fn change(&mut self, inode: Inode, change: Change) {
        self.contents[inode].unsynced.push(change);
    }

    pub fn sync(&mut self, inode: Inode) {
        let Content { synced, unsynced } = &mut self.contents[inode];
        unsynced.drain(..).for_each(|change| change.apply(synced));
    }

    /// The unsynced bytes stay readable, but no later sync writes them.
    pub fn forget(&mut self, inode: Inode) {
        self.contents[inode].unsynced.retain(|change| matches!(change, Change::SetLen(_)));
    }

    /// Decides what survives, and makes the medium hold that.
    pub fn cut_power(&mut self, medium: &dyn Medium, random: &mut Rng) -> io::Result<()> {
        let touched: BTreeSet<PathBuf> = self.moves.iter().flat_map(|step| step.to.clone()).collect();
        let (mut names, odds) = (BTreeMap::new(), odds(random));
        for step in std::mem::take(&mut self.moves).iter().filter(|step| step.synced || random.f32() < odds) {
            step.apply(&mut names);
        }
        self.contents.iter_mut().for_each(|content| content.cut_power(random));
        let before = std::mem::take(&mut self.names);
        // Parents come before their children.
        for path in touched {
            match names.get(&path).filter(|_| medium.is_directory(directory_of(&path))) {
                Some(&node) => {
                    self.restore(medium, &path, node, before.get(&path) == Some(&node))?;
                    self.record(node, None, Some(&path)).synced = true;
                }
                None if medium.is_directory(&path) => medium.remove_directory(&path)?,
                None if medium.exists(&path) => medium.remove(&path)?,
                None => {}
            }
        }
        Ok(())
    }

    /// A file that lost nothing is left alone, and so keeps its times.
    fn restore(&self, medium: &dyn Medium, path: &Path, node: Node, was_there: bool) -> io::Result<()> {
        match node {
            Node::File(inode) if was_there && medium.read(path)? == self.contents[inode].synced => Ok(()),
            Node::File(inode) => medium.write(path, &self.contents[inode].synced),
            Node::Directory => Ok(()),
        }
    }
}

/// How likely each unsynced step is to survive. The extremes are what finds most faults.
fn odds(random: &mut Rng) -> f32 {
    [0.0, 0.5, 0.5, 1.0][random.usize(..4)]
}

impl Move {
    fn apply(&self, names: &mut BTreeMap<PathBuf, Node>) {
        if let Some(from) = self.from.as_ref().filter(|from| names.get(*from) == Some(&self.node)) {
            names.remove(from);
        }
        names.extend(self.to.clone().map(|to| (to, self.node)));
    }
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::SetLen(len) => file.resize(*len, 0),
            Self::Write(offset, bytes) => {
                file.resize(file.len().max(offset + bytes.len()), 0);
                file[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}

impl Content {
    fn cut_power(&mut self, random: &mut Rng) {
        let odds = odds(random);
        for change in self.unsynced.drain(..) {
            match change {
                _ if random.f32() < odds => change.apply(&mut self.synced),
                Change::Write(offset, bytes) if odds > 0.0 => {
                    if random.bool() {
                        // The length arrived, and shows zeros or whatever the blocks held before.
                        let filler = if random.bool() { 0 } else { random.u8(..) };
                        self.synced.resize(self.synced.len().max(offset + bytes.len()), filler);
                    }
                    let start = if random.bool() { 0 } else { random.usize(..=bytes.len()) };
                    let piece = bytes[start..random.usize(start..=bytes.len())].to_vec();
                    Change::Write(offset + start, piece).apply(&mut self.synced);
                }
                _ => {}
            }
        }
    }
}
