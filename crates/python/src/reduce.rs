//! Reductions, masks and pictures.

use std::path::PathBuf;

use hyperslab::{DataType, Error, Picture, ReduceOptions, Reduction, Result, Statistic, Values};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::array::Array;
use crate::call::call;
use crate::numpy::to_ndarray;

/// An array in native byte order, as its type's code, its shape and its bytes.
#[derive(FromPyObject)]
pub(crate) struct Packed(String, Vec<u64>, PyBackedBytes);

impl Packed {
    fn into_values(self) -> Result<Values> {
        Values::from_bytes(DataType::from_code(&self.0)?.0, self.1, &self.2)
    }
}

/// A reduction as its name, its axes, its `ddof` and its masks.
#[derive(FromPyObject)]
pub(crate) struct Wanted(String, Option<Vec<i64>>, f64, Option<Packed>);

impl Wanted {
    fn into_reduction(self) -> Result<Reduction> {
        let Self(name, axes, ddof, masks) = self;
        let statistic = match (name.as_str(), masks.map(Packed::into_values).transpose()?) {
            ("sum", _) => Statistic::Sum,
            ("mean", _) => Statistic::Mean,
            ("min", _) => Statistic::Min,
            ("max", _) => Statistic::Max,
            ("std", _) => Statistic::Std { ddof },
            ("masks", Some(masks)) => return Ok(Reduction::Masks(masks)),
            ("com", mask) => return Ok(Reduction::CenterOfMass(mask)),
            _ => return Err(Error::invalid(format_args!("there is no reduction {name:?}"))),
        };
        Ok(Reduction::Statistic(statistic, axes))
    }
}

pub(crate) fn parse_pass(
    wanted: Vec<Wanted>,
    region_dark_gain: [Option<Packed>; 3],
    raw: bool,
    simd: Option<String>,
) -> Result<(Vec<Reduction>, ReduceOptions)> {
    let reductions = wanted.into_iter().map(Wanted::into_reduction).collect::<Result<_>>()?;
    let [region, dark, gain] = region_dark_gain.map(|packed| packed.map(Packed::into_values).transpose());
    Ok((reductions, ReduceOptions { region: region?, dark: dark?, gain: gain?, raw, simd }))
}

#[pyfunction]
pub(crate) fn reduce<'py>(
    py: Python<'py>,
    array: &Array,
    wanted: Vec<Wanted>,
    region_dark_gain: [Option<Packed>; 3],
    raw: bool,
    simd: Option<String>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let results = call(py, || {
        let (reductions, options) = parse_pass(wanted, region_dark_gain, raw, simd)?;
        array.0.reduce(&reductions, &options)
    })?;
    results.into_iter().map(|values| to_ndarray(py, values)).collect()
}

#[pyfunction]
pub(crate) fn simd_levels() -> Vec<&'static str> {
    hyperslab::simd_levels()
}

/// A ring, or a disk if it has no inner radius.
#[pyfunction]
pub(crate) fn ring(
    py: Python<'_>,
    shape: [u64; 2],
    center: [f64; 2],
    inner: Option<f64>,
    outer: f64,
) -> PyResult<Bound<'_, PyAny>> {
    let make = || match inner {
        Some(inner) => hyperslab::ring(shape, center, inner, outer),
        None => hyperslab::disk(shape, center, outer),
    };
    to_ndarray(py, call(py, make)?)
}

#[pyfunction]
pub(crate) fn save_png(py: Python<'_>, image: Packed, path: PathBuf, log: bool, colormap: &str) -> PyResult<()> {
    call(py, || hyperslab::save_picture(&image.into_values()?, &path, &Picture { log, colormap: colormap.parse()? }))
}
