//! HDF5 and NetCDF-4 files as groups and arrays of pieces, without libhdf5.
//!
//! `message` parses bytes and does no I/O. `structure` walks the format's trees and heaps a level at a time, so that
//! the number of dependent reads follows their depth. `element` turns stored types into NumPy's, and `chunks`,
//! `external` and `mapped` turn selections into pieces. `netcdf` adds NetCDF's meaning.

mod attributes;
mod cache;
mod chunks;
mod cursor;
mod dataset;
mod element;
mod entity;
mod external;
mod faults;
mod file;
mod filter;
mod group;
mod incomplete;
mod limits;
mod links;
mod mapped;
mod message;
mod neighbours;
mod netcdf;
mod paths;
mod scout;
mod structure;
mod sweep;

use std::sync::Arc;

use hyperslab_core::model::Node;
use hyperslab_core::storage::{Location, Object};
use hyperslab_core::{Result, ResultExt};

/// How a file is opened.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Lets external links, external storage and virtual datasets lead outside the file's own folder or prefix.
    pub allow_outside: bool,
    /// Reads files that are unfinished or lack some of their sources, with fill values for what is missing.
    pub allow_incomplete: bool,
}

/// The codecs that a filter pipeline message names.
#[cfg(fuzzing)]
pub fn codecs_of(message: &[u8]) -> Result<hyperslab_core::codec::Chain> {
    filter::Pipeline::parse(message)?.chain(0, 0, 0)
}

/// The root group of the file `object`, which lies at `location`, or `None` if it has no HDF5 signature.
pub async fn open(location: &Location, object: &Object, options: &Options) -> Result<Option<Node>> {
    let Some(file) = file::File::open(location, object, options).await? else { return Ok(None) };
    let root = entity::Entity::root(&file).await.at(object)?;
    if !root.is_group() {
        return Err(cursor::damaged("root group", "it is no group").at(object));
    }
    Ok(Some(Node::Group(Arc::new(group::Group::root(root)))))
}
