//! Reductions in shares, for the tasks of a cluster.

use std::ops::Range;

use hyperslab::{Buffer, ReduceOptions, Reduction, Result, Subtotal};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::array::Array;
use crate::call::call;
use crate::numpy::to_ndarray;
use crate::reduce::{Packed, Wanted, parse_pass};

/// The start and the end along each axis.
type Bounds = Vec<(u64, u64)>;
/// A [`Subtotal`] in a form that pickles.
type Plain<Bytes> = (usize, Bounds, Bytes);

#[pyclass(frozen, module = "hyperslab._native")]
pub(crate) struct SharedReductions {
    array: hyperslab::Array,
    reductions: Vec<Reduction>,
    options: ReduceOptions,
}

#[pymethods]
impl SharedReductions {
    #[new]
    fn new(
        py: Python<'_>,
        array: &Array,
        wanted: Vec<Wanted>,
        region_dark_gain: [Option<Packed>; 3],
        raw: bool,
        simd: Option<String>,
    ) -> PyResult<Self> {
        let (reductions, options) = call(py, || parse_pass(wanted, region_dark_gain, raw, simd))?;
        Ok(Self { array: array.0.clone(), reductions, options })
    }

    fn compute<'py>(&self, py: Python<'py>, share: Bounds) -> PyResult<Vec<Plain<Bound<'py, PyBytes>>>> {
        Ok(to_plain(py, self.step(py, |shared| shared.compute(&ranges(share)))?))
    }

    fn combine<'py>(
        &self,
        py: Python<'py>,
        subtotals: Vec<Plain<PyBackedBytes>>,
    ) -> PyResult<Vec<Plain<Bound<'py, PyBytes>>>> {
        Ok(to_plain(py, self.step(py, |shared| shared.combine(from_plain(subtotals)?))?))
    }

    fn finish<'py>(&self, py: Python<'py>, subtotals: Vec<Plain<PyBackedBytes>>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let results = self.step(py, |shared| shared.finish(from_plain(subtotals)?))?;
        results.into_iter().map(|values| to_ndarray(py, values)).collect()
    }
}

impl SharedReductions {
    fn step<T: Send>(
        &self,
        py: Python<'_>,
        step: impl FnOnce(&hyperslab::SharedReductions<'_>) -> Result<T> + Send,
    ) -> PyResult<T> {
        call(py, || self.array.reduce_shared(&self.reductions, &self.options, step))
    }
}

fn ranges(bounds: Bounds) -> Vec<Range<u64>> {
    bounds.into_iter().map(|(start, end)| start..end).collect()
}

fn from_plain(subtotals: Vec<Plain<PyBackedBytes>>) -> Result<Vec<Subtotal>> {
    let convert = |(tally, cells, bytes): Plain<PyBackedBytes>| {
        Ok(Subtotal { tally, cells: ranges(cells), bytes: Buffer::copy_of(&bytes)? })
    };
    subtotals.into_iter().map(convert).collect()
}

fn to_plain(py: Python<'_>, subtotals: Vec<Subtotal>) -> Vec<Plain<Bound<'_, PyBytes>>> {
    let convert = |Subtotal { tally, cells, bytes }| {
        (tally, cells.into_iter().map(|range| (range.start, range.end)).collect(), PyBytes::new(py, &bytes))
    };
    subtotals.into_iter().map(convert).collect()
}
