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
mod file;
mod filter;
mod group;
mod limits;
mod links;
mod message;
mod neighbours;
mod netcdf;
mod paths;
mod structure;

use hyperslab_core::model::Node;
use hyperslab_core::storage::{Location, Object};
use hyperslab_core::{Result, ResultExt};

/// How a file is opened.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Lets external links, external storage and virtual datasets lead outside the file's own folder or prefix.
    pub allow_outside: bool,
}

/// The root group of the file `object`, which lies at `location`, or `None` if it has no HDF5 signature.
pub async fn open(location: &Location, object: &Object, options: &Options) -> Result<Option<Node>> {
    let Some(file) = file::File::open(location, object, options).await? else { return Ok(None) };
    let root = async { group::node_of(entity::Entity::root(&file).await?).await }.await.at(object)?;
    root.map(Some).ok_or_else(|| cursor::damaged("root group", "it is no group").at(object))
}
