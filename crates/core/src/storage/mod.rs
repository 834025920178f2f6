//! Where bytes lie. A back end implements [`Place`], and [`Disk`] or [`Server`]; formats see only [`Location`] and
//! [`Object`].

mod blocks;
mod contents;
mod file_pool;
mod local;
mod location;
mod object;
mod pattern;
mod proviso;
mod reader;
mod series;
mod versions;

pub use contents::Contents;
pub use file_pool::{close_idle_files, descriptor_share, make_room_for_descriptors};
pub(crate) use local::uncached_reads;
pub use location::{Change, Entry, Location, Place};
pub use object::{Backend, Disk, Fetch, Link, Object, Server};
pub use pattern::{has_wildcards, name_matcher};
pub use proviso::Proviso;
pub use reader::RangeReader;
pub use series::Series;
pub use versions::Versions;
