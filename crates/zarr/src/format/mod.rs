//! What Zarr's metadata means. Nothing here does I/O.

pub(crate) mod attributes;
pub(crate) mod codecs;
mod delta;
pub(crate) mod dtype;
pub(crate) mod fill;
pub(crate) mod json;
pub(crate) mod layout;
pub(crate) mod metadata;
pub(crate) mod shard;

use hyperslab_core::{Error, Result};

pub(crate) const V3_NODE: &str = "zarr.json";
pub(crate) const V2_ARRAY: &str = ".zarray";
pub(crate) const V2_GROUP: &str = ".zgroup";
pub(crate) const V2_ATTRIBUTES: &str = ".zattrs";
pub(crate) const V2_CONSOLIDATED: &str = ".zmetadata";
/// The files that make a folder a store.
pub(crate) const ROOT_FILES: [&str; 4] = [V3_NODE, V2_ARRAY, V2_GROUP, V2_CONSOLIDATED];

/// A version of the Zarr format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Version {
    /// `.zarray`, `.zgroup` and `.zattrs`.
    V2 = 2,
    /// `zarr.json`.
    #[default]
    V3 = 3,
}

impl Version {
    /// Parses `2` or `3`.
    pub fn parse(text: &str) -> Result<Self> {
        match text.trim() {
            "2" => Ok(Self::V2),
            "3" => Ok(Self::V3),
            _ => Err(Error::invalid(format_args!("the Zarr format is 2 or 3, not {text}"))),
        }
    }
}

/// Whether the file at this path describes a group or an array.
pub(crate) fn is_metadata(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| ROOT_FILES.contains(&name) || name == V2_ATTRIBUTES)
}

/// Whether some array could have a chunk at this path within it.
pub(crate) fn is_chunk_key(key: &str) -> bool {
    let numbers = key.strip_prefix("c/").or(key.strip_prefix("c.")).unwrap_or(key);
    key == "c" || numbers.split(['.', '/']).all(|part| part.parse::<u64>().is_ok())
}

/// The key of `name` in the node at `path`. The root's path is empty.
pub(crate) fn key(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}/{name}") }
}
