//! What stands between brackets in Python, as [`Index`] values.

use ::numpy::PyReadonlyArray1;
use hyperslab::{Error, ErrorKind, Index};
use pyo3::exceptions::PyOverflowError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyList, PySlice, PyTuple};

use crate::call::exception;
use crate::numpy::module;

pub(crate) fn to_index(key: &Bound<'_, PyAny>) -> PyResult<Vec<Index>> {
    match key.cast::<PyTuple>() {
        Ok(parts) => parts.iter().map(|part| to_part(&part)).collect(),
        Err(_) => Ok(vec![to_part(key)?]),
    }
}

fn to_part(part: &Bound<'_, PyAny>) -> PyResult<Index> {
    let py = part.py();
    if part.is_instance_of::<PySlice>() {
        let end = |name| {
            let end = part.getattr(name)?;
            if end.is_none() { Ok(None) } else { integer(&end).map(Some).ok_or_else(|| refuse(part)) }
        };
        let (start, stop) = (end(intern!(py, "start"))?, end(intern!(py, "stop"))?);
        return Ok(Index::Slice { start, stop, step: end(intern!(py, "step"))?.unwrap_or(1) });
    }
    if part.is_none() {
        return Ok(Index::NewAxis);
    }
    if part.is_instance_of::<PyEllipsis>() {
        return Ok(Index::Ellipsis);
    }
    if let Some(position) = integer(part).filter(|_| !part.is_instance_of::<PyBool>()) {
        return Ok(Index::At(position));
    }
    let array = module(py)?.call_method1("asarray", (part,)).map_err(|_| refuse(part))?;
    let shape: Vec<u64> = array.getattr("shape")?.extract()?;
    let flat = |code: &str| module(py)?.call_method1("require", (array.call_method0("ravel")?, code, ["C", "A"]));
    match array.getattr("dtype")?.getattr("kind")?.extract()? {
        'b' => {
            // NumPy lets a boolean be any byte, and Rust does not.
            let bytes: PyReadonlyArray1<'_, u8> = flat("?")?.call_method1("view", ("u1",))?.extract()?;
            Ok(Index::Mask { shape, chosen: bytes.as_slice()?.iter().map(|byte| *byte != 0).collect() })
        }
        // An empty list has no integer type, and is an index all the same.
        kind if matches!(kind, 'i' | 'u') || (part.is_instance_of::<PyList>() && shape.contains(&0)) => {
            let mut positions = flat("i8")?.extract::<PyReadonlyArray1<'_, i64>>()?.as_slice()?.to_vec();
            if kind == 'u' {
                // An unsigned position that is too large for `i64` must not count from the end.
                positions.iter_mut().filter(|at| **at < 0).for_each(|at| *at = i64::MAX);
            }
            Ok(Index::List { shape, positions })
        }
        _ => Err(refuse(part)),
    }
}

/// Anything with `__index__`. One that is too large is as far out of bounds as can be said.
fn integer(value: &Bound<'_, PyAny>) -> Option<i64> {
    match value.extract::<i64>() {
        Err(error) if error.is_instance_of::<PyOverflowError>(value.py()) => {
            Some(if value.lt(0).ok()? { i64::MIN } else { i64::MAX })
        }
        result => result.ok(),
    }
}

fn refuse(part: &Bound<'_, PyAny>) -> PyErr {
    let shown: String = part.repr().map(|text| text.to_string()).unwrap_or_default().chars().take(60).collect();
    let cause = format!("{shown} is no index; use integers, slices of them, ..., None, or integer or boolean arrays");
    exception(part.py(), &Error::new(ErrorKind::BadIndex, cause))
}
