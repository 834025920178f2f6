//! Where an unfinished store is written: a staged folder on a disk, or the destination itself in an object store.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Mutex;

use futures::future::try_join_all;
use hyperslab_core::Result;
use hyperslab_core::commit::{BatchFile, FileBatch, Probe};
use hyperslab_core::context::lock;
use hyperslab_core::storage::{Change, Location};

use super::JOB_FOLDER;
use super::guard::files_below;

/// Enough to fill every connection.
const MOST_UPLOADS: usize = 256;

/// What a process needs, beside the plan, to write blocks for a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// The staged folder, if the destination is on a disk.
    pub staged: Option<PathBuf>,
    /// Whether files of an earlier run may lie there.
    pub is_resumed: bool,
}

pub(super) struct Area {
    pub root: Location,
    shown: String,
    probe: Probe,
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
    pub fn new(destination: &Location, staged: Option<&PathBuf>, probe: &Probe) -> Result<Self> {
        let root =
            staged.map_or_else(|| Ok(destination.clone()), |path| Location::local(path, destination.context()))?;
        Ok(Self { root, shown: destination.to_string(), probe: probe.clone() })
    }

    /// The files of a durable batch outlast a power cut.
    pub fn batch(&self, is_durable: bool) -> Result<Batch> {
        match self.root.local_path() {
            Some(root) => FileBatch::new(root, JOB_FOLDER, &self.shown, &self.probe, is_durable).map(Batch::Disk),
            None => Ok(Batch::Server(Uploads { root: self.root.clone(), under_way: Mutex::default() })),
        }
    }

    pub fn write_texts(&self, files: &[(String, String)], is_durable: bool) -> Result<()> {
        let batch = self.batch(is_durable)?;
        files.iter().try_for_each(|(name, text)| batch.write(name, text.as_bytes()))?;
        batch.publish()
    }

    /// Deletes a subfolder, or everything if `folder` is empty, but for the files that pass `is_kept`.
    pub fn remove(&self, folder: &str, is_kept: impl Fn(&str) -> bool) -> Result<()> {
        let (batch, context) = (self.batch(true)?, self.root.context());
        let names = match &batch {
            Batch::Disk(_) if !folder.is_empty() => vec![folder.to_owned()],
            Batch::Disk(_) => context.wait(self.root.list())?.into_iter().map(|entry| entry.name).collect(),
            Batch::Server(_) => files_below(&self.root, folder)?,
        };
        names.iter().filter(|name| !is_kept(name)).try_for_each(|name| batch.remove(name))?;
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
    fn add(&self, change: Change, len: u64) -> Result<()> {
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
