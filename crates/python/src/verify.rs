//! Verifying.

use std::ffi::OsString;

use hyperslab::{Node, OpenOptions, Subject, VerifyOptions};
use pyo3::prelude::*;

use crate::array::Array;
use crate::call::call;
use crate::group::Group;
use crate::open::Options;

#[derive(FromPyObject)]
pub(crate) enum Source<'py> {
    Array(Bound<'py, Array>),
    Group(Bound<'py, Group>),
    Path(OsString),
}

impl Source<'_> {
    fn open(self, py: Python<'_>, options: &OpenOptions) -> PyResult<Subject> {
        match self {
            Self::Array(array) => Ok(Subject::Node(Node::Array(array.get().0.clone()))),
            Self::Group(group) => Ok(Subject::Node(Node::Group(group.get().0.clone()))),
            Self::Path(path) => call(py, || options.subject(&path, || options.open(&path))),
        }
    }
}

/// Gives the number of arrays, and their size.
#[pyfunction]
pub(crate) fn verify(
    py: Python<'_>,
    source: Source<'_>,
    other: Option<Source<'_>>,
    drop: Vec<String>,
    max_memory: Option<u64>,
    options: &Options,
) -> PyResult<(u64, u64)> {
    let mut open = options.0.clone();
    if let Some(bytes) = max_memory {
        open.context = open.context.with_memory(bytes);
    }
    let (source, other) = (source.open(py, &open)?, other.map(|other| other.open(py, &open)).transpose()?);
    let verified = call(py, || VerifyOptions { context: open.context, drop }.verify(&source, other.as_ref()))?;
    Ok((verified.arrays, verified.bytes))
}
