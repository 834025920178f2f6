//! Tells the faults of one object, which must not hide the others, from those of the disk or the network.

use hyperslab_core::{ErrorKind, Result};

/// `None` if the object is damaged or uses a feature that is not read.
pub fn unless_unreadable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported) => Ok(None),
        result => result.map(Some),
    }
}

/// The result for keeping, unless a second try may give another.
pub fn unless_transient<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::Interrupted) => Err(error),
        result => Ok(result),
    }
}
