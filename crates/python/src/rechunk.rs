//! Rechunking.

use std::ffi::OsString;

use hyperslab::{Location, Node, RechunkOptions, Rechunked, StoreReport};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::call::{OrRaise, call, exception};
use crate::ndarray::Any;
use crate::open::{Handle, Options};
use crate::zarr::{ZarrKeywords, zarr_report};

/// The keywords of `hs.rechunk`, with sizes in bytes.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Keywords {
    target_size: Option<u64>,
    compressor: Option<String>,
    min_gap: u64,
    max_memory: Option<u64>,
    overwrite: bool,
    dry_run: bool,
    zarr: ZarrKeywords,
}

impl Keywords {
    pub(crate) fn into_options(self, options: &Options) -> hyperslab::Result<RechunkOptions> {
        let Self { target_size, compressor, min_gap, max_memory, overwrite, dry_run, zarr } = self;
        let mut open = options.0.clone();
        if let Some(bytes) = max_memory {
            open.context = open.context.with_memory(bytes);
        }
        Ok(RechunkOptions { open, target_size, compressor, min_gap, overwrite, dry_run, zarr: zarr.parse()? })
    }
}

#[derive(FromPyObject)]
pub(crate) enum Source<'py> {
    Open(Handle<'py>),
    Path(OsString),
    Paths(Vec<OsString>),
}

#[pyfunction]
pub(crate) fn parse_size(py: Python<'_>, text: &str) -> PyResult<u64> {
    hyperslab::parse_size(text).or_raise(py)
}

/// Gives a report, or for many strax stores a list with a report or an exception for each.
#[pyfunction]
pub(crate) fn rechunk<'py>(
    py: Python<'py>,
    source: Source<'py>,
    destination: Option<OsString>,
    keywords: Keywords,
    options: &Options,
) -> PyResult<Any<'py>> {
    let options = keywords.into_options(options).or_raise(py)?;
    let destination = destination.as_deref();
    let of_node = |node: Node| match destination {
        Some(destination) => call(py, || options.rechunk(&node, destination)),
        None => call(py, || options.rechunk_in_place(node.store_location()?)),
    };
    let of_many = |stores: Vec<Location>| {
        let outcomes = call(py, || options.rechunk_stores(&stores, destination))?.into_iter();
        let convert = |outcome| match outcome {
            Ok(report) => store_report(py, report),
            Err(error) => exception(py, &error).into_bound_py_any(py),
        };
        outcomes.map(convert).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
    };
    let find = |path: &OsString| {
        let location = options.open.locate(path).or_raise(py)?;
        call(py, || options.stores_for(&location, destination)).map(|stores| (location, stores))
    };
    let rechunked = match source {
        Source::Open(handle) => of_node(handle.node())?,
        Source::Path(path) => match find(&path)? {
            (_, Some(stores)) => return of_many(stores),
            (location, None) => call(py, || options.rechunk_at(&location, destination))?,
        },
        Source::Paths(paths) => {
            let found = paths.iter().map(find).collect::<PyResult<Vec<_>>>()?.into_iter();
            return of_many(found.flat_map(|(location, stores)| stores.unwrap_or_else(|| vec![location])).collect());
        }
    };
    match rechunked {
        Rechunked::Store(report) => store_report(py, report),
        Rechunked::Zarr(report) => zarr_report(py, report),
    }
}

fn store_report(py: Python<'_>, report: StoreReport) -> PyResult<Any<'_>> {
    let classes = py.import("hyperslab._reports")?;
    let chunks = report.chunks.iter().map(|chunk| {
        let fields =
            (chunk.span.start, chunk.span.end, chunk.rows, chunk.bytes, chunk.stored_bytes, chunk.is_oversized);
        classes.call_method1("StoreChunk", fields)
    });
    let chunks = chunks.collect::<PyResult<Vec<_>>>()?;
    let (note, compressor) = (report.note(), report.compressor.name());
    classes.call_method1("StoreReport", (report.source, report.destination, compressor, chunks, note))
}
