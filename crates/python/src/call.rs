//! The way from Python into the engine: without the interpreter lock, answering Ctrl-C, and raising our exceptions.

use std::cell::Cell;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use hyperslab::{Context, Error, ErrorKind, Monitor, Result, Stats, catch_panic};
use pyo3::prelude::*;

static CONTEXT: LazyLock<Mutex<Context>> =
    LazyLock::new(|| Mutex::new(Context::default().with_monitor(Arc::new(Signals))));

thread_local! {
    /// What a signal handler raised during this thread's call.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

struct Signals;

impl Monitor for Signals {
    fn interrupted(&self) -> bool {
        let raised = RAISED.take().or_else(|| Python::try_attach(|py| py.check_signals().err()).flatten());
        let interrupted = raised.is_some();
        RAISED.set(raised);
        interrupted
    }

    fn wants_times(&self) -> bool {
        false
    }
}

/// The context for sources that are opened now.
pub(crate) fn context() -> Context {
    CONTEXT.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Sets the threads and the memory budget of sources that are opened from now on, and returns both.
#[pyfunction]
pub(crate) fn configure(threads: Option<usize>, memory: Option<u64>) -> (usize, u64) {
    let mut context = CONTEXT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(threads) = threads {
        *context = context.clone().with_threads(threads);
    }
    if let Some(memory) = memory {
        *context = context.clone().with_memory(memory);
    }
    (context.threads(), context.memory())
}

#[pyfunction]
pub(crate) fn stats() -> [(&'static str, u64); 3] {
    let context = context();
    let Stats { requests, bytes_fetched, bytes_decoded, .. } = context.stats();
    [("requests", requests.get()), ("bytes_fetched", bytes_fetched.get()), ("bytes_decoded", bytes_decoded.get())]
}

#[pyfunction]
pub(crate) fn close_idle_files() {
    hyperslab::close_idle_files();
}

/// Runs `work` while other Python threads go on.
pub(crate) fn call<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let result = py.detach(|| catch_panic(work));
    RAISED.take().map_or_else(|| result.or_raise(py), Err)
}

/// The instance of our exception class for an error.
pub(crate) fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::PermissionDenied => "AccessError",
        ErrorKind::AlreadyExists => "ExistsError",
        ErrorKind::NoSuchKey => "NoSuchKeyError",
        ErrorKind::BadIndex => "BadIndexError",
        ErrorKind::InvalidArgument => "ArgumentError",
        ErrorKind::Corrupt => "CorruptError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Mismatch => "MismatchError",
        ErrorKind::OutOfMemory => "OutOfMemoryError",
        ErrorKind::Io => "StorageError",
        _ => "Error",
    };
    let instance = py.import("hyperslab._errors").and_then(|errors| errors.call_method1(class, (error.to_string(),)));
    instance.map_or_else(|failure| failure, PyErr::from_value)
}

/// Turns our errors into our exceptions, for work that is too short to release the lock.
pub(crate) trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| exception(py, &error))
    }
}
