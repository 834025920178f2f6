//! Opening detector frames.

use std::ffi::OsString;

use hyperslab::{RawLayout, Scan, Sources};
use pyo3::prelude::*;

use crate::array::Array;
use crate::call::call;
use crate::open::Options;

#[derive(FromPyObject)]
pub(crate) enum Paths {
    One(OsString),
    List(Vec<OsString>),
}

/// The type's code, the frame's shape, and the bytes of file header, frame header, frame footer and file footer.
type Layout = (String, Vec<u64>, [u64; 4]);

/// Opens raw files if a layout is given, and otherwise those of a detector format.
#[pyfunction]
pub(crate) fn open_frames(
    py: Python<'_>,
    paths: Paths,
    layout: Option<Layout>,
    nav_shape: Option<Vec<u64>>,
    sync_offset: i64,
    options: &Options,
) -> PyResult<Array> {
    let sources = match paths {
        Paths::One(path) => Sources::One(path),
        Paths::List(paths) => Sources::List(paths),
    };
    let scan = Scan { nav_shape, sync_offset };
    let open = || match layout {
        None => options.0.open_scan(sources, &scan),
        Some((code, sig_shape, [file_header, frame_header, frame_footer, file_footer])) => {
            let plain = RawLayout::new(&code, &sig_shape)?;
            let layout = RawLayout { file_header, frame_header, frame_footer, file_footer, ..plain };
            options.0.open_raw(sources, &layout, &scan)
        }
    };
    call(py, open).map(Array)
}

#[pyfunction]
pub(crate) fn parse_shape(py: Python<'_>, text: &str) -> PyResult<Vec<u64>> {
    call(py, || hyperslab::parse_shape(text))
}
