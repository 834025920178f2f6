//! Opening sources.

use std::ffi::OsString;

use hyperslab::{Node, OpenOptions};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::array::Array;
use crate::call::{call, context};
use crate::group::Group;
use crate::storage::Storage;

/// What every way of opening takes.
#[pyclass(frozen, module = "hyperslab._native")]
pub(crate) struct Options(pub OpenOptions);

#[pymethods]
impl Options {
    #[new]
    #[pyo3(signature = (allow_outside, storage = None))]
    fn new(allow_outside: bool, storage: Option<Storage>) -> Self {
        Self(OpenOptions { context: context(), storage: storage.map(Into::into).unwrap_or_default(), allow_outside })
    }

    fn with_threads(&self, threads: usize) -> Self {
        Self(OpenOptions { context: self.0.context.clone().with_threads(threads), ..self.0.clone() })
    }
}

#[pyfunction]
pub(crate) fn open<'py>(py: Python<'py>, source: OsString, options: &Options) -> PyResult<Bound<'py, PyAny>> {
    to_python(py, call(py, || options.0.open(source))?)
}

pub(crate) fn to_python(py: Python<'_>, node: Node) -> PyResult<Bound<'_, PyAny>> {
    match node {
        Node::Group(group) => Group(group).into_bound_py_any(py),
        Node::Array(array) => Array(array).into_bound_py_any(py),
    }
}
