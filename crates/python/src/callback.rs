//! The way from the engine's threads into Python code.

use std::sync::mpsc;

use hyperslab::{Error, ErrorKind, Result};
use pyo3::exceptions::{PyBaseException, PyFileNotFoundError, PyPermissionError};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyTuple};

/// Calls `function`, which words its own exceptions, and waits for what `convert` makes of its result.
///
/// The call runs on a thread that Python starts. An interpreter that exits ends such a thread quietly, even in the
/// midst of a long call, whereas one of ours would abort the process.
pub(crate) fn call_back<T: Send + 'static>(
    function: &Py<PyAny>,
    arguments: &[u64],
    convert: fn(&Bound<'_, PyAny>) -> PyResult<T>,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let start = |py: Python<'_>| {
        let reply = PyCFunction::new_closure(py, None, None, move |given, _| {
            let outcome = given.get_item(0)?;
            let result = match outcome.is_instance_of::<PyBaseException>() {
                true => Err(to_error(&outcome)),
                false => convert(&outcome).map_err(Error::internal),
            };
            let _ = sender.send(result);
            PyResult::Ok(())
        })?;
        let run = py.import("hyperslab._callback")?.getattr("run")?;
        py.import("_thread")?
            .call_method1("start_new_thread", (run, (function, PyTuple::new(py, arguments)?, reply)))?;
        PyResult::Ok(())
    };
    Python::try_attach(|py| start(py).map_err(|error| to_error(error.value(py)))).ok_or_else(Error::interrupted)??;
    receiver.recv().map_err(Error::internal)?
}

fn to_error(exception: &Bound<'_, PyAny>) -> Error {
    let kind = match exception {
        _ if exception.is_instance_of::<PyPermissionError>() => ErrorKind::PermissionDenied,
        _ if exception.is_instance_of::<PyFileNotFoundError>() => ErrorKind::NotFound,
        _ => ErrorKind::Io,
    };
    Error::new(kind, exception)
}
