//! Verifying.

use std::ffi::OsString;

use hyperslab::{OpenOptions, Subject, VerifyOptions};
use pyo3::prelude::*;

use crate::call::call;
use crate::open::{Handle, Options};

#[derive(FromPyObject)]
pub(crate) enum Source<'py> {
    Open(Handle<'py>),
    Path(OsString),
}

impl Source<'_> {
    fn open(self, py: Python<'_>, options: &OpenOptions) -> PyResult<Subject> {
        match self {
            Self::Open(handle) => Ok(Subject::Node(handle.node())),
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
