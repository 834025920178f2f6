//! A store as groups and arrays.

mod array;
mod check;
mod documents;
mod files;
mod group;
mod text;

pub(crate) use array::ZarrArray;
pub use check::check_metadata;
pub use documents::is_store;
pub use group::{is_zarr_group, open};
