//! What the fuzz targets share: a folder in memory, a tour of everything in a source, and the rules for passing.
//!
//! An input fails if it leads to a panic, an internal error, a failed allocation, ten seconds of CPU time, or two ways
//! of reading that disagree.

mod fenced;
mod folder;
mod mutator;
mod tour;
mod watchdog;

use hyperslab::{Context, ErrorKind, OpenOptions, Result};

pub use fenced::Fenced;
pub use folder::{Folder, object};
pub use tour::tour;

/// Starts the clock for one input, and gives it a cache of its own.
pub fn begin() -> OpenOptions {
    watchdog::restart();
    OpenOptions { context: Context::default().with_threads(1).with_memory(64 << 20), ..OpenOptions::default() }
}

/// The result, or `None` for a refusal. Any other failure is a finding.
#[track_caller]
pub fn accepted<T>(result: Result<T>) -> Option<T> {
    if let Err(error) = &result {
        let was_refused_memory = error.kind() == ErrorKind::OutOfMemory && error.cause().starts_with("cannot allocate");
        assert!(error.kind() != ErrorKind::Internal && !was_refused_memory, "{error}");
    }
    result.ok()
}

/// Opens the source that a [`Folder`] names, and reads all of it.
pub fn open_and_tour(input: &[u8]) -> Option<hyperslab::Node> {
    let options = OpenOptions { allow_incomplete: input.len().is_multiple_of(2), ..begin() };
    let root = accepted(options.open_location(Folder::unpack(input, &options.context)?))?;
    tour(&root);
    Some(root)
}
