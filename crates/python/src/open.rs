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
    fn new(allow_outside: bool, allow_incomplete: bool, storage: Option<Storage>) -> Self {
        let storage = storage.map(Into::into).unwrap_or_default();
        Self(OpenOptions { context: context(), storage, allow_outside, allow_incomplete })
    }

    fn with_threads(&self, threads: usize) -> Self {
        Self(OpenOptions { context: self.0.context.clone().with_threads(threads), ..self.0.clone() })
    }
}

#[pyfunction]
pub(crate) fn open<'py>(py: Python<'py>, source: OsString, options: &Options) -> PyResult<Bound<'py, PyAny>> {
    to_python(py, call(py, || options.0.open(source))?)
}

#[pyfunction]
pub(crate) fn is_zarr(group: &Group) -> bool {
    group.0.is_zarr()
}

/// What [`to_python`] gives.
#[derive(FromPyObject)]
pub(crate) enum Handle<'py> {
    Array(Bound<'py, Array>),
    Group(Bound<'py, Group>),
}

impl Handle<'_> {
    pub(crate) fn node(&self) -> Node {
        match self {
            Self::Array(array) => Node::Array(array.get().0.clone()),
            Self::Group(group) => Node::Group(group.get().0.clone()),
        }
    }
}

pub(crate) fn to_python(py: Python<'_>, node: Node) -> PyResult<Bound<'_, PyAny>> {
    match node {
        Node::Group(group) => Group(group).into_bound_py_any(py),
        Node::Array(array) => Array(array).into_bound_py_any(py),
    }
}
