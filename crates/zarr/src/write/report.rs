//! What a job does, for the user.

use super::Compressor;
use crate::format::Version;

/// A store that was written, or would be.
#[derive(Clone, Debug)]
pub struct Report {
    /// Where it lies.
    pub destination: String,
    /// Its format.
    pub version: Version,
    /// How its chunks are compressed.
    pub compressor: Compressor,
    /// Its arrays.
    pub arrays: Vec<ArrayReport>,
    /// The number of blocks that the work is cut into.
    pub blocks: u64,
    /// How many of those an interrupted run had written already.
    pub resumed_blocks: u64,
    /// What Zarr cannot hold exactly.
    pub notes: Vec<String>,
}

/// An array in a [`Report`].
#[derive(Clone, Debug)]
pub struct ArrayReport {
    /// Its absolute path in the store.
    pub path: String,
    /// Its shape.
    pub shape: Vec<u64>,
    /// The shape of its chunks.
    pub chunks: Vec<u64>,
    /// The shape of its shards, if it has any.
    pub shards: Option<Vec<u64>>,
    /// Its size before compression.
    pub bytes: u64,
    /// The shape of the blocks in which it is written.
    pub block: Vec<u64>,
    /// How often its source is read.
    pub reads: f64,
    /// Whether it goes through a temporary copy.
    pub spills: bool,
}
