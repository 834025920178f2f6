//! strax stores: reading by row and by time, verifying, and rechunking.
//!
//! A store is a folder `RUN-TYPE-HASH` with one JSON file of metadata, and one compressed file for each chunk of rows.
//! The chunks follow each other in time, and the rows are sorted by time.

mod between;
mod collection;
mod compressor;
mod create;
mod files;
mod frame;
mod json;
mod metadata;
mod name;
mod reader;
mod rechunk;
mod store;
mod subruns;
mod time;
mod zip;

pub use between::TimeMode;
pub use collection::stores_in;
pub use compressor::Compressor;
pub use name::is_store_name;
pub use rechunk::{DEFAULT_MIN_GAP, NewChunk, Report, Settings, rechunk_in_place};
pub use store::Store;
pub use time::Span;
pub use zip::Archive;
