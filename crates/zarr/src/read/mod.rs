//! A store as groups and arrays.

mod array;
mod documents;
mod files;
mod group;
mod text;

pub(crate) use array::ZarrArray;
pub use documents::is_store;
pub use group::{check_consolidated, is_zarr_group, open};
