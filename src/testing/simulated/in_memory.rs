//! Files in memory, for the fuzzer, which would otherwise spend its time in the kernel.
//!
//! It serves one store with one writer, so it has no locks, permissions or times. It does not serve whole jobs, because
//! they also look at paths without the [`FileSystem`] trait.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use memmap2::{Mmap, MmapOptions};

use super::medium::Medium;
use crate::disk::{AccessCopy, FileSystem, FileVersion, Handle, Mode, directory_of, lock};
use crate::platform::FileStatus;

/// As on a real disk, an open file outlasts its name.
#[derive(Clone, Default)]
struct Content(Arc<Mutex<Vec<u8>>>);

#[derive(Clone)]
enum Node {
    File(Content),
    Directory,
}

/// A path is known by its text, which is much quicker to compare than its parts.
pub(crate) struct InMemory(Mutex<BTreeMap<OsString, Node>>);

impl InMemory {
    /// It starts with an empty directory at `path`, and with the directories above that.
    pub fn new(path: &Path) -> Self {
        Self(Mutex::new(path.ancestors().map(|path| (path.into(), Node::Directory)).collect()))
    }

    fn node(&self, path: &Path) -> Option<Node> {
        lock(&self.0).get(path.as_os_str()).cloned()
    }

    fn content(&self, path: &Path) -> io::Result<Content> {
        match self.node(path).ok_or(ErrorKind::NotFound)? {
            Node::File(content) => Ok(content),
            Node::Directory => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn check_directory(&self, path: &Path) -> io::Result<()> {
        if self.is_directory(path) { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    fn insert(&self, path: &Path, node: Node) -> io::Result<()> {
        self.check_directory(directory_of(path))?;
        lock(&self.0).insert(path.into(), node);
        Ok(())
    }
}

impl FileSystem for InMemory {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn Handle>> {
        let content = match (mode, self.content(path)) {
            (Mode::Scratch, _) => self.check_directory(path).map(|()| Content::default())?,
            (Mode::Create | Mode::CreatePrivate, Ok(content)) => content.set_len(0).map(|()| content)?,
            (Mode::Create | Mode::CreatePrivate | Mode::Lock, Err(error)) if error.kind() == ErrorKind::NotFound => {
                let content = Content::default();
                self.insert(path, Node::File(content.clone())).map(|()| content)?
            }
            (_, found) => found?,
        };
        Ok(Box::new(content))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.insert(to, Node::File(self.content(from)?))?;
        self.remove(from)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.content(path).map(|_| drop(lock(&self.0).remove(path.as_os_str())))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        self.check_directory(directory)?;
        let names = lock(&self.0);
        let below = names.keys().filter(|path| path.len() > directory.as_os_str().len()).map(Path::new);
        Ok(below.filter(|path| directory_of(path).as_os_str() == directory).map(Path::to_owned).collect())
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        if self.exists(path) { Err(ErrorKind::AlreadyExists.into()) } else { self.insert(path, Node::Directory) }
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.check_directory(path)
    }

    fn set_mode(&self, _path: &Path, _mode: u32) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn copy_access(&self, _from: &Path, _to: &Path, _copy: AccessCopy) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}

impl Medium for InMemory {
    fn is_file(&self, path: &Path) -> bool {
        matches!(self.node(path), Some(Node::File(_)))
    }

    fn is_directory(&self, path: &Path) -> bool {
        matches!(self.node(path), Some(Node::Directory))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        Ok(lock(&self.content(path)?.0).clone())
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.open(path, Mode::Create)?.write_at(bytes, 0).map(drop)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        lock(&self.0).retain(|name, _| !Path::new(name).starts_with(path));
        Ok(())
    }
}

impl Handle for Content {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        io::Read::read(&mut lock(&self.0).get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let (file, start) = (&mut *lock(&self.0), offset as usize);
        file.resize(file.len().max(start), 0);
        let (over, beyond) = bytes.split_at(bytes.len().min(file.len() - start));
        file[start..][..over.len()].copy_from_slice(over);
        file.extend_from_slice(beyond);
        Ok(bytes.len())
    }

    fn version(&self) -> io::Result<FileVersion> {
        let (identity, len) = ((0, Arc::as_ptr(&self.0).addr() as u64), lock(&self.0).len() as u64);
        Ok(FileVersion::of(FileStatus { identity, len, times: [0; 2] }))
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        lock(&self.0).resize(len as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    /// A copy will do, because only finished files are mapped.
    fn map(&self) -> io::Result<Mmap> {
        let file = lock(&self.0);
        let mut map = MmapOptions::new().len(file.len()).populate().map_anon()?;
        map.copy_from_slice(&file);
        map.make_read_only()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::real::Real;
    use crate::store::model::{Op, Trial};
    use crate::testing::simulated::Simulated;

    #[test]
    fn a_store_makes_the_same_calls_and_leaves_the_same_files_as_on_a_real_disk() {
        for seed in 0..8 {
            // The folder exists in both cases, because a store makes other calls if the system says that it does not.
            let folder = tempfile::tempdir().unwrap();
            let store = folder.path();
            let outcome = |medium: Arc<dyn Medium>| {
                fastrand::seed(seed);
                let (disk, mut random) = (Simulated::on(medium.clone(), seed), fastrand::Rng::with_seed(seed));
                let mut trial = Trial::new(&disk, store.to_owned(), 4 << (2 * seed));
                for _ in 0..60 {
                    trial.step(Op::from(random.u32(..).to_le_bytes())).unwrap();
                }
                trial.finish().unwrap();
                let files =
                    medium.list(store).unwrap().into_iter().map(|path| (path.clone(), medium.read(&path).unwrap()));
                (disk.fault_points(), BTreeMap::from_iter(files))
            };
            assert!(outcome(Arc::new(InMemory::new(store))) == outcome(Arc::new(Real)), "seed {seed}");
        }
    }
}
