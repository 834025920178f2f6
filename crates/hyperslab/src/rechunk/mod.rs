//! Rewriting a source with other chunks. The kind of source decides what is written.

mod stores;

use std::ffi::OsStr;

use hyperslab_core::storage::Location;
use hyperslab_core::{Error, Result};
use hyperslab_strax::{DEFAULT_MIN_GAP, Report};

use crate::{Node, OpenOptions};

/// How a source is rechunked.
#[derive(Clone, Debug)]
pub struct RechunkOptions {
    /// How sources and destinations are reached. Its context has the job's threads and memory budget.
    pub open: OpenOptions,
    /// The most uncompressed bytes in a chunk. Without it, a strax store keeps its boundaries.
    pub target_size: Option<u64>,
    /// Without it, a strax store keeps its compressor.
    pub compressor: Option<String>,
    /// A strax store is cut only in gaps between rows that are longer than this many nanoseconds.
    pub min_gap: u64,
    /// Whether a store at the destination is replaced.
    pub overwrite: bool,
    /// Whether to plan, and write nothing.
    pub dry_run: bool,
}

impl Default for RechunkOptions {
    fn default() -> Self {
        let (open, target_size, compressor, overwrite, dry_run) = Default::default();
        Self { open, target_size, compressor, min_gap: DEFAULT_MIN_GAP, overwrite, dry_run }
    }
}

/// What was written, or would be.
#[derive(Clone, Debug)]
pub enum Rechunked {
    /// A strax store.
    Store(Report),
}

impl RechunkOptions {
    /// Writes `source` to `destination`, which appears whole or not at all.
    ///
    /// A strax store goes to `destination` if the last part of that is the store's name, and otherwise to a folder of
    /// that name inside it.
    pub fn rechunk(&self, source: &Node, destination: impl AsRef<OsStr>) -> Result<Rechunked> {
        let destination = self.open.locate(destination)?;
        match source {
            Node::Array(array) if let Some(store) = array.store() => {
                self.copy_store(store, &destination).map(Rechunked::Store)
            }
            _ => Err(Error::invalid("this is not a whole strax store").at(source.location())),
        }
    }

    /// Replaces the strax store in a local folder: stages, syncs and verifies the new one, and only then swaps.
    /// If it is interrupted in any way, a whole copy exists, and calling it again finishes the job.
    pub fn rechunk_in_place(&self, source: &Location) -> Result<Rechunked> {
        hyperslab_strax::rechunk_in_place(source, &self.store_settings()?).map(Rechunked::Store)
    }
}
