//! Rewriting a source with other chunks. The kind of source decides what is written.

mod arrays;
mod stores;

use std::ffi::OsStr;

use hyperslab_core::Result;
use hyperslab_core::storage::Location;
use hyperslab_strax::{DEFAULT_MIN_GAP, Report};

pub use arrays::ZarrOptions;

use crate::{Node, OpenOptions};

/// How a source is rechunked.
#[derive(Clone, Debug)]
pub struct RechunkOptions {
    /// How sources and destinations are reached. Its context has the job's threads and memory budget.
    pub open: OpenOptions,
    /// The most uncompressed bytes in a chunk. Without it, a strax store keeps its boundaries.
    pub target_size: Option<u64>,
    /// Without it, a strax store keeps its compressor, and Zarr has zstd.
    pub compressor: Option<String>,
    /// A strax store is cut only in gaps between rows that are longer than this many nanoseconds.
    pub min_gap: u64,
    /// Whether a store at the destination is replaced.
    pub overwrite: bool,
    /// Whether to plan, and write nothing.
    pub dry_run: bool,
    /// For any source but a strax store.
    pub zarr: ZarrOptions,
}

impl Default for RechunkOptions {
    fn default() -> Self {
        let (open, target_size, compressor, overwrite, dry_run, zarr) = Default::default();
        Self { open, target_size, compressor, min_gap: DEFAULT_MIN_GAP, overwrite, dry_run, zarr }
    }
}

/// What was written, or would be.
#[derive(Clone, Debug)]
pub enum Rechunked {
    /// A strax store.
    Store(Report),
    /// A Zarr store.
    Zarr(hyperslab_zarr::Report),
}

impl RechunkOptions {
    /// Writes `source` to `destination`, which appears whole or not at all.
    ///
    /// A strax store goes to `destination` if the last part of that is the store's name, and otherwise to a folder of
    /// that name inside it. Any other group or array becomes a Zarr store.
    pub fn rechunk(&self, source: &Node, destination: impl AsRef<OsStr>) -> Result<Rechunked> {
        match source {
            Node::Array(array) if let Some(store) = array.store().filter(|_| !self.becomes_zarr(source)) => {
                self.copy_store(store, &self.open.locate(destination)?).map(Rechunked::Store)
            }
            _ => self.write_zarr(source, destination.as_ref()).map(Rechunked::Zarr),
        }
    }

    /// Whether [`Self::rechunk`] writes Zarr, and not a strax store.
    pub fn becomes_zarr(&self, source: &Node) -> bool {
        source.store_location().is_err() || self.zarr != ZarrOptions::default()
    }

    /// Replaces the strax store in a local folder: stages, syncs and verifies the new one, and only then swaps.
    /// If it is interrupted in any way, a whole copy exists, and calling it again finishes the job.
    pub fn rechunk_in_place(&self, source: &Location) -> Result<Rechunked> {
        hyperslab_strax::rechunk_in_place(source, &self.store_settings()?).map(Rechunked::Store)
    }
}
