//! Zarr stores, versions 2 and 3: reading them as groups and arrays of pieces, and writing any array to one.

mod format;
mod read;
mod write;

pub use format::Version;
pub use read::{check_metadata, is_store, is_zarr_group, open};
pub use write::{ArrayReport, Chunks, Compressor, Job, Member, Plan, Report, Settings, Site, Ticket};
