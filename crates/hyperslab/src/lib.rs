//! Slice, reduce and rechunk instrument data where it lies: HDF5 and NetCDF files, groups of detector frame files and
//! strax stores, on disk, on S3 or behind HTTP.
//!
//! ```no_run
//! use hyperslab::Index;
//!
//! let granule = hyperslab::open("ATL03.h5")?.into_group()?;
//! let heights = granule.array("gt1l/heights/h_ph")?;
//! let first = heights.read(&[Index::from(..1000)])?;
//! println!("{:?}", first.as_slice::<f32>()?);
//! # Ok::<(), hyperslab::Error>(())
//! ```

mod array;
mod between;
mod dense;
mod field;
mod frames;
mod group;
mod index;
mod listing;
mod netcdf;
mod open;
mod output;
mod physical;
mod reading;
mod rechunk;
mod reduce;
mod shares;
mod slabs;
mod table;
mod times;
mod unicode;
mod verify;
mod view;
mod walk;
mod zarr;

pub use array::Array;
pub use frames::{Sources, open_raw};
pub use group::{Group, Node};
pub use hyperslab_core::context::{Monitor, Stats, catch_panic};
pub use hyperslab_core::model::{
    Attribute, Attributes, Buffer, DataType, Dimension, Element, Field, HeapPage, NetcdfView, Number, Values, Variable,
    shape_text,
};
pub use hyperslab_core::storage::Location;
pub use hyperslab_core::storage::close_idle_files;
pub use hyperslab_core::text::printable;
pub use hyperslab_core::{Context, Error, ErrorKind, Result, ResultExt};
pub use hyperslab_core::{parse_shape, parse_size};
pub use hyperslab_frames::{RawLayout, Scan};
pub use hyperslab_reduce::{
    ReduceOptions, Reduction, Shared as SharedReductions, Statistic, Subtotal, disk, ring, simd_levels,
};
pub use hyperslab_remote::{Keys, Renew, Secret, StorageOptions, Trust, without_secrets};
pub use hyperslab_strax::{Compressor, DEFAULT_MIN_GAP, NewChunk, Report as StoreReport, Span, TimeMode};
pub use hyperslab_zarr::{
    ArrayReport as ZarrArrayReport, Chunks, Job as ZarrJob, Plan as ZarrPlan, Report as ZarrReport, Site as ZarrSite,
    Ticket as ZarrTicket, Version as ZarrVersion,
};
pub use index::Index;
pub use open::{OpenOptions, open};
pub use output::log_stores;
pub use output::{
    Cell, Colormap, Format, Picture, save_array, save_array_picture, save_picture, save_table, save_values,
};
pub use rechunk::{RechunkOptions, Rechunked, ZarrOptions};
pub use table::{Decoding, Filter, Limit};
pub use times::{Clock, Ticks};
pub use unicode::widen;
pub use verify::{Subject, Verified, VerifyOptions, verify};
