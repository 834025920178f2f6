//! Zarr stores, versions 2 and 3: reading them as groups and arrays of pieces, and writing any array to one.

mod format;
mod read;

pub use format::Version;
pub use read::{check_consolidated, is_store, open};
