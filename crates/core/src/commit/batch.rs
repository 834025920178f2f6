//! Files that any process adds to a staged folder, so that a job can be shared out and its parts repeated.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::swarm::{SMALL_FILE, Swarm};
use super::syncer::Syncer;
use super::{Probe, Step, unique_suffix};
use crate::context::lock;
use crate::{Error, Result, ResultExt};

/// Shorter parts of a file are gathered, because a call to the system costs as much as copying several kB.
const SHORTEST_WRITE: usize = 128 << 10;

/// Files that take their names in a folder only once they are whole and synced.
pub struct FileBatch {
    root: PathBuf,
    /// What the paths of unnamed files start with. `None` if files have their names from the start.
    unnamed: Option<String>,
    shown: String,
    probe: Probe,
    /// `None` for files that need not outlast a power cut.
    syncer: Option<Syncer>,
    small_files: Swarm,
    created: AtomicU64,
    finished: Mutex<Vec<(PathBuf, String)>>,
    /// The subfolders that its files go into.
    folders: Mutex<BTreeSet<PathBuf>>,
}

/// A file of a [`FileBatch`].
pub struct BatchFile<'a> {
    batch: &'a FileBatch,
    file: File,
    len: u64,
    unwritten: Vec<u8>,
    path: PathBuf,
    name: String,
}

impl FileBatch {
    /// Starts a batch for the folder `root`, which errors call `shown`. Until they are published, its files lie in the
    /// subfolder `scratch`, which the owner of `root` makes and removes.
    pub fn new(root: &Path, scratch: &str, shown: &str, probe: &Probe, is_durable: bool) -> Result<Self> {
        Ok(Self {
            root: root.to_owned(),
            unnamed: Some(format!("{scratch}/part-{}", unique_suffix())),
            shown: shown.to_owned(),
            probe: probe.clone(),
            syncer: is_durable.then(|| Syncer::start(probe)).transpose()?,
            small_files: Swarm::new(probe),
            created: AtomicU64::new(0),
            finished: Mutex::default(),
            folders: Mutex::default(),
        })
    }

    /// The same batch, for files that no other process writes or trusts until it is published. They are written under
    /// their names, which saves a rename for each, and threads do not wait for one folder.
    pub fn alone(self) -> Self {
        Self { unnamed: None, ..self }
    }

    /// Starts the file at a `/`-separated path below the folder.
    pub fn create(&self, name: &str) -> Result<BatchFile<'_>> {
        let mut path = self.path(name)?;
        match &self.unnamed {
            Some(unnamed) => path = self.root.join(format!("{unnamed}-{}", self.created.fetch_add(1, Relaxed))),
            None => self.create_parents(name)?,
        }
        self.probe.ask(Step::Create).at(name).at(&self.shown)?;
        let mut file = File::create(&path);
        // The files that wait to be synced may hold the last descriptors. Other threads may take those that come free.
        for _ in 0..8 {
            if file.is_err() {
                self.small_files.finish().at(&self.shown)?;
                file = File::create(&path);
            }
        }
        let file = file.at(name).at(&self.shown)?;
        Ok(BatchFile { batch: self, file, len: 0, unwritten: Vec::new(), path, name: name.to_owned() })
    }

    /// Makes a subfolder at once.
    pub fn create_folder(&self, name: &str) -> Result<()> {
        self.probe.create_folder(&self.path(name)?).at(name).at(&self.shown)
    }

    /// Deletes a file or a subfolder at once, if it exists.
    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path(name)?;
        let Ok(found) = fs::symlink_metadata(&path) else { return Ok(()) };
        let remove = |()| if found.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
        let folder = path.parent().filter(|_| self.syncer.is_some());
        match self.probe.ask(Step::Remove).and_then(remove) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => folder.map_or(Ok(()), |folder| self.probe.sync_folder(folder)),
        }
        .at(name)
        .at(&self.shown)
    }

    /// Gives each finished file its name, in place of any file that has it.
    pub fn publish(mut self) -> Result<()> {
        self.small_files.finish().at(&self.shown)?;
        self.syncer.as_mut().map_or(Ok(()), Syncer::finish).at(&self.shown)?;
        let finished = std::mem::take(&mut *lock(&self.finished));
        for (path, name) in finished.iter().filter(|_| self.unnamed.is_some()) {
            self.create_parents(name)?;
            self.probe.rename(path, &self.root.join(name)).at(name).at(&self.shown)?;
        }
        let folders = std::mem::take(&mut *lock(&self.folders));
        let mut changed =
            [&self.root].into_iter().chain(&folders).filter(|_| self.syncer.is_some() && !finished.is_empty());
        changed.try_for_each(|folder| self.probe.sync_folder(folder)).at(&self.shown)
    }

    fn create_parents(&self, name: &str) -> Result<()> {
        let mut folder = self.root.clone();
        for part in Path::new(name).parent().into_iter().flatten() {
            folder.push(part);
            if !lock(&self.folders).contains(&folder) {
                self.probe.create_folder(&folder).at(name).at(&self.shown)?;
                lock(&self.folders).insert(folder.clone());
            }
        }
        Ok(())
    }

    fn path(&self, name: &str) -> Result<PathBuf> {
        if name.is_empty() || !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::invalid(format_args!("the name {name:?} leads outside the folder")).at(&self.shown));
        }
        Ok(self.root.join(name))
    }
}

impl BatchFile<'_> {
    /// Adds bytes to its end.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let is_first = self.len == 0;
        self.len += bytes.len() as u64;
        // Most files come in one part, which need not be copied.
        if is_first || bytes.len() >= SHORTEST_WRITE {
            return self.flush().and_then(|()| self.write(bytes));
        }
        self.unwritten.extend_from_slice(bytes);
        if self.unwritten.len() >= SHORTEST_WRITE { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if !self.unwritten.is_empty() {
            self.write(&self.unwritten)?;
            self.unwritten.clear();
        }
        Ok(())
    }

    fn write(&self, bytes: &[u8]) -> Result<()> {
        self.batch
            .probe
            .ask(Step::Write)
            .and_then(|()| (&self.file).write_all(bytes))
            .at(&self.name)
            .at(&self.batch.shown)
    }

    /// Hands it over to be synced, and then published.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        let Self { batch, file, len, path, name, .. } = self;
        match &batch.syncer {
            Some(_) if len <= SMALL_FILE => batch.small_files.push(file, &name),
            Some(syncer) => syncer.queue.push(&Arc::new(file), &name.as_str().into()),
            None => Ok(()),
        }
        .at(&batch.shown)?;
        lock(&batch.finished).push((path, name));
        Ok(())
    }
}
