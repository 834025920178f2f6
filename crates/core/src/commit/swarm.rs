//! Syncs small files many at a time.
//!
//! New files share the blocks that describe them. Synced one by one, each writes those blocks again, and holds up the
//! making of the next file meanwhile.

use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread;

use super::Probe;
use crate::context::lock;
use crate::storage::{descriptor_share, make_room_for_descriptors};
use crate::{Error, Result, ResultExt};

/// The data of a longer file takes more time than its description, and is better synced while the cores work.
pub(super) const SMALL_FILE: u64 = 128 << 10;
/// Syncs that wait side by side share one flush of the device.
const THREADS: usize = 16;

/// The files that wait in all the swarms of this process. They stay open, so that no error in writing them is missed.
static WAITING: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Swarm {
    /// Each with its name for errors.
    files: Mutex<Vec<(File, String)>>,
    most_waiting: usize,
    probe: Probe,
    failure: OnceLock<Error>,
}

impl Swarm {
    pub(super) fn new(probe: &Probe) -> Self {
        // Under a low limit, readers and sockets need the descriptors more.
        let most_waiting = Some(descriptor_share()).filter(|share| *share >= 128).unwrap_or(4);
        Self { files: Mutex::default(), most_waiting, probe: probe.clone(), failure: OnceLock::new() }
    }

    /// Other writers wait while the swarm is synced.
    pub(super) fn push(&self, file: File, name: &str) -> Result<()> {
        let mut files = lock(&self.files);
        if files.len() == THREADS {
            make_room_for_descriptors();
        }
        files.push((file, name.to_owned()));
        if WAITING.fetch_add(1, Relaxed) + 1 < self.most_waiting { Ok(()) } else { self.sync(&mut files) }
    }

    /// Syncs all that waits.
    pub(super) fn finish(&self) -> Result<()> {
        self.sync(&mut lock(&self.files))
    }

    fn sync(&self, files: &mut Vec<(File, String)>) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)?;
        let next = AtomicUsize::new(0);
        let sync_some = || {
            let mut own = std::iter::from_fn(|| files.get(next.fetch_add(1, Relaxed)));
            own.try_for_each(|(file, name)| self.probe.sync(file).at(name))
        };
        let synced = thread::scope(|scope| {
            // If the system has no thread to give, the others do its share.
            let start = |_| thread::Builder::new().name("hyperslab-sync".into()).spawn_scoped(scope, sync_some).ok();
            let helpers: Vec<_> = (1..THREADS.min(files.len())).filter_map(start).collect();
            let own = sync_some();
            let others =
                helpers.into_iter().map(|helper| helper.join().map_err(|_| Error::internal("a sync panicked"))?);
            others.fold(own, Result::and)
        });
        release(files);
        // A second try could pass although the data is lost, so a failure is final.
        synced.inspect_err(|error| drop(self.failure.set(error.clone())))
    }
}

fn release(files: &mut Vec<(File, String)>) {
    WAITING.fetch_sub(files.drain(..).count(), Relaxed);
}

impl Drop for Swarm {
    fn drop(&mut self) {
        release(&mut lock(&self.files));
    }
}
