//! What is refused, however the file got that way. `docs/limits.md` lists these.

pub use hyperslab_core::limits::{check, check_expansion};

/// Types within types.
pub const TYPE_DEPTH: u64 = 32;
/// Groups within groups.
pub const GROUP_DEPTH: u64 = 256;
/// Soft and external links followed for one name, as in libhdf5.
pub const LINKS: u64 = 16;
/// Bytes of one element.
pub const ELEMENT_LEN: u64 = 1 << 30;
/// Bytes of one header block, index node or heap.
pub const STRUCTURE_LEN: u64 = 1 << 31;
/// Bytes of one decoded chunk.
pub const CHUNK_LEN: u64 = 16 << 30;
/// Chunks looked up for one selection.
pub const CHUNKS: u64 = 1 << 25;
/// Virtual datasets whose sources are virtual.
pub const VIRTUAL_DEPTH: u64 = 8;
/// Mappings of one virtual dataset, and parts of one mapping.
pub const MAPPINGS: u64 = 1 << 22;
/// Bytes of the file name and the path of a source.
pub const NAME_LEN: u64 = 8192;
/// Paths to groups that are followed to find NetCDF's dimensions. netCDF-C itself opens half as many.
pub const NETCDF_GROUPS: u64 = 1 << 16;
