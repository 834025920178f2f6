//! What `rechunk` takes and gives when it writes Zarr.

use hyperslab::{Chunks, Result, ZarrOptions, ZarrReport, ZarrVersion};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// The keywords of `hs.rechunk` that only Zarr has.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct ZarrKeywords {
    chunks: Option<Lengths>,
    shards: Option<Lengths>,
    zarr_format: Option<String>,
    drop: Vec<String>,
}

#[derive(FromPyObject)]
enum Lengths {
    Text(String),
    Shape(Vec<i64>),
    Named(Vec<(String, i64)>),
}

impl Lengths {
    fn parse(self) -> Result<Chunks> {
        match self {
            Self::Text(text) => Chunks::parse(&text),
            Self::Shape(lens) => lens.into_iter().map(Chunks::length).collect::<Result<_>>().map(Chunks::Shape),
            Self::Named(lens) => {
                let lens = lens.into_iter().map(|(name, len)| Ok((name, Chunks::length(len)?)));
                lens.collect::<Result<_>>().map(Chunks::Named)
            }
        }
    }
}

impl ZarrKeywords {
    pub(crate) fn parse(self) -> Result<ZarrOptions> {
        Ok(ZarrOptions {
            chunks: self.chunks.map(Lengths::parse).transpose()?,
            shards: self.shards.map(Lengths::parse).transpose()?,
            version: self.zarr_format.as_deref().map(ZarrVersion::parse).transpose()?,
            drop: self.drop,
        })
    }
}

pub(crate) fn zarr_report(py: Python<'_>, report: ZarrReport) -> PyResult<Bound<'_, PyAny>> {
    let (classes, arrays) = (py.import("hyperslab._reports")?, pyo3::types::PyDict::new(py));
    for array in report.arrays {
        let [shape, chunks, block] = [array.shape, array.chunks, array.block].map(|lens| PyTuple::new(py, lens));
        let shards = array.shards.map(|lens| PyTuple::new(py, lens)).transpose()?;
        let fields = (shape?, chunks?, shards, array.bytes, block?, array.reads, array.spills);
        arrays.set_item(array.path, classes.call_method1("ZarrArray", fields)?)?;
    }
    let ZarrReport { destination, version, compressor, blocks, resumed_blocks, notes, .. } = report;
    let fields = (destination, version as u8, compressor.to_string(), arrays, blocks, resumed_blocks, notes);
    classes.call_method1("ZarrReport", fields)
}
