//! Syncs files in the background, so that the device works while the cores compress.

use std::fs::File;
use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::Probe;
use crate::context::lock;
use crate::{Error, Result, ResultExt};

/// Syncs that wait side by side share one commit of the file system's journal.
const THREADS: usize = 4;
/// Each holds a descriptor.
const MOST_WAITING: usize = 8;

/// A file, and its name for errors.
type Job = (Arc<File>, Arc<str>);

/// Where files are handed in.
#[derive(Clone)]
pub(super) struct SyncQueue {
    /// `None` ends a thread.
    jobs: SyncSender<Option<Job>>,
    failure: Arc<Mutex<Option<Error>>>,
}

pub(super) struct Syncer {
    pub queue: SyncQueue,
    threads: Vec<JoinHandle<()>>,
}

impl SyncQueue {
    /// Queues a sync. Fails if an earlier one has failed.
    pub(super) fn push(&self, file: &Arc<File>, name: &Arc<str>) -> Result<()> {
        self.jobs.send(Some((file.clone(), name.clone()))).map_err(|_| Error::internal("a write after its commit"))?;
        self.check()
    }

    fn check(&self) -> Result<()> {
        lock(&self.failure).clone().map_or(Ok(()), Err)
    }
}

impl Syncer {
    pub(super) fn start(probe: &Probe) -> io::Result<Self> {
        let (jobs, waiting) = sync_channel::<Option<Job>>(MOST_WAITING);
        let (waiting, queue) = (Arc::new(Mutex::new(waiting)), SyncQueue { jobs, failure: Arc::default() });
        let mut syncer = Self { queue, threads: Vec::new() };
        for _ in 0..THREADS {
            let (waiting, failure, probe) = (waiting.clone(), syncer.queue.failure.clone(), probe.clone());
            let next = move || lock(&waiting).recv().ok().flatten();
            syncer.threads.push(thread::Builder::new().name("hyperslab-sync".into()).spawn(move || {
                while let Some((file, name)) = next() {
                    if let Err(error) = probe.sync(&file).at(name) {
                        lock(&failure).get_or_insert(error);
                    }
                }
            })?);
        }
        Ok(syncer)
    }

    /// Waits until all that was handed in is synced.
    pub(super) fn finish(&mut self) -> Result<()> {
        for _ in &self.threads {
            let _ = self.queue.jobs.send(None);
        }
        for thread in self.threads.drain(..) {
            thread.join().map_err(|_| Error::internal("a sync panicked"))?;
        }
        self.queue.check()
    }
}

impl Drop for Syncer {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
