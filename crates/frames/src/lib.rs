//! Groups of detector frame files as one array.
//!
//! A file is a header, records of (frame header, pixels, frame footer), and a footer. The frames of all files form one
//! sequence, which is laid over the scan. The user states that layout for raw files; each format that describes
//! itself is a small parser that finds it.

mod array;
mod detect;
mod formats;
mod listing;
mod names;
mod raw;
mod sequence;

pub use detect::{open_file, open_files, open_folder, open_pattern};
pub use listing::{expand, is_pattern};
pub use raw::{Files, RawLayout, open_raw};
pub use sequence::Scan;
