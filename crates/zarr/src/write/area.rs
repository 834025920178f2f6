//! Where an unfinished store is written: a staged folder on a disk, or a prefix in an object store.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use futures::future::try_join_all;
use hyperslab_core::Result;
use hyperslab_core::commit::{BatchFile, FileBatch, Probe};
use hyperslab_core::context::lock;
use hyperslab_core::storage::{Change, Location, Proviso};

use super::{JOB_FOLDER, lease};
use crate::format::key;

/// Enough to fill every connection.
const MOST_UPLOADS: usize = 256;

/// What a process needs, beside the plan, to write blocks for a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// Where they go.
    pub site: Site,
    /// Whether files of an earlier run may lie there.
    pub is_resumed: bool,
}

/// Where one run writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Site {
    /// A staged folder on a disk.
    Folder(PathBuf),
    /// The destination, in an object store.
    Prefix {
        /// The name of the run's claim.
        run: String,
        /// Whether the files are kept apart from a store that they are to replace.
        is_staged: bool,
    },
}

pub(super) struct Area {
    pub root: Location,
    pub site: Site,
    /// Whether this process writes all the blocks.
    pub is_alone: bool,
    destination: Location,
    /// Only in an object store.
    proviso: Option<Arc<Proviso>>,
    probe: Probe,
}

/// Where a store is staged within a destination in an object store.
pub(super) fn staging_folder() -> String {
    format!("{JOB_FOLDER}/new/")
}

/// Files that are sure to exist, whole, once the batch is published.
pub(super) enum Batch {
    Disk(FileBatch),
    Server(Uploads),
}

pub(super) struct Uploads {
    root: Location,
    /// Each with its length.
    under_way: Mutex<VecDeque<(Change, u64)>>,
}

pub(super) enum Output<'a> {
    Disk(BatchFile<'a>),
    Server(&'a Uploads, Location, Vec<u8>),
}

impl Area {
    pub fn new(destination: &Location, site: &Site, probe: &Probe) -> Result<Self> {
        let (root, proviso) = match site {
            Site::Folder(path) => (Location::local(path, destination.context())?, None),
            Site::Prefix { run, is_staged } => {
                let proviso = Arc::new(lease::proviso(run));
                let top = destination.provided(&proviso);
                (if *is_staged { top.child(&staging_folder())? } else { top }, Some(proviso))
            }
        };
        let (site, destination, probe) = (site.clone(), destination.clone(), probe.clone());
        Ok(Self { root, site, is_alone: false, destination, proviso, probe })
    }

    /// Fails if another run has taken over. On a disk, that run has renamed the folder, so writing fails by itself.
    pub fn check_claim(&self) -> Result<()> {
        self.proviso.as_ref().map_or(Ok(()), |proviso| lease::check(&self.destination, proviso))
    }

    /// The files of a durable batch outlast a power cut.
    pub fn batch(&self, is_durable: bool) -> Result<Batch> {
        let Site::Folder(root) = &self.site else { return Ok(Batch::Server(self.uploads())) };
        FileBatch::new(root, JOB_FOLDER, &self.destination.to_string(), &self.probe, is_durable).map(Batch::Disk)
    }

    /// A batch for the files of blocks, which count only once they are in the journal.
    pub fn batch_for_blocks(&self, is_durable: bool) -> Result<Batch> {
        Ok(match self.batch(is_durable)? {
            Batch::Disk(batch) if self.is_alone => Batch::Disk(batch.alone()),
            batch => batch,
        })
    }

    pub fn uploads(&self) -> Uploads {
        Uploads { root: self.root.clone(), under_way: Mutex::default() }
    }

    /// The path of every file below a subfolder.
    pub fn files_below(&self, folder: &str) -> Result<Vec<String>> {
        let files = self.root.context().wait(self.root.child(folder)?.files_below())?;
        Ok(files.iter().map(|file| key(folder, &file.name)).collect())
    }

    pub fn write_texts(&self, files: &[(String, String)], is_durable: bool) -> Result<()> {
        let batch = self.batch(is_durable)?;
        files.iter().try_for_each(|(name, text)| batch.write(name, text.as_bytes()))?;
        batch.publish()
    }

    /// Deletes a subfolder, or everything if `folder` is empty.
    pub fn remove(&self, folder: &str) -> Result<()> {
        self.remove_all(self.removable(folder)?)
    }

    /// What must be deleted to that end. The claims of runs stay.
    pub fn removable(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = match &self.site {
            Site::Folder(_) if !folder.is_empty() => vec![folder.to_owned()],
            Site::Folder(_) => {
                self.root.context().wait(self.root.list())?.into_iter().map(|entry| entry.name).collect()
            }
            Site::Prefix { .. } => self.files_below(folder)?,
        };
        let runs = lease::runs_folder();
        names.retain(|name| !name.starts_with(&runs));
        Ok(names)
    }

    pub fn remove_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let batch = self.batch(true)?;
        names.into_iter().try_for_each(|name| batch.remove(name.as_ref()))?;
        batch.publish()
    }
}

impl Batch {
    pub fn create(&self, name: &str) -> Result<Output<'_>> {
        match self {
            Self::Disk(batch) => batch.create(name).map(Output::Disk),
            Self::Server(uploads) => Ok(Output::Server(uploads, uploads.root.child(name)?, Vec::new())),
        }
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut output = self.create(name)?;
        output.append(bytes)?;
        output.finish()
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        match self {
            Self::Disk(batch) => batch.remove(name),
            Self::Server(uploads) => uploads.add(uploads.root.child(name)?.delete(), 0),
        }
    }

    pub fn publish(self) -> Result<()> {
        match self {
            Self::Disk(batch) => batch.publish(),
            Self::Server(Uploads { root, under_way }) => {
                let changes = std::mem::take(&mut *lock(&under_way)).into_iter().map(|(change, _)| change);
                root.context().wait(try_join_all(changes)).map(drop)
            }
        }
    }
}

impl Uploads {
    /// Returns once few enough are under way.
    pub fn add(&self, change: Change, len: u64) -> Result<()> {
        let context = self.root.context();
        let is_full = |all: &VecDeque<(Change, u64)>| {
            all.len() > MOST_UPLOADS || all.iter().map(|(_, len)| len).sum::<u64>() > context.memory() / 12
        };
        let oldest_if_full = || Some(lock(&self.under_way)).filter(|all| is_full(all))?.pop_front();
        lock(&self.under_way).push_back((change, len));
        while let Some((oldest, _)) = oldest_if_full() {
            context.wait(oldest)?;
        }
        Ok(())
    }
}

impl Output<'_> {
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Disk(file) => file.append(bytes)?,
            Self::Server(.., all) => all.extend_from_slice(bytes),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        match self {
            Self::Disk(file) => file.finish(),
            Self::Server(uploads, location, bytes) => {
                let len = bytes.len() as u64;
                uploads.add(location.put(bytes.into()), len)
            }
        }
    }
}
