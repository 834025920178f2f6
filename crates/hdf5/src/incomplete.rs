//! Refuses to put fill values or stale bytes in the place of data that may exist, unless the user allows it.

use std::env;
use std::fmt::Display;
use std::fs::{self, TryLockError};
use std::path::Path;

use hyperslab_core::{Error, ErrorKind, Result, ResultExt};

use crate::file::File;
use crate::structure::superblock::Writer;

impl File {
    /// Fails unless what is incomplete may be read.
    pub fn tolerate(&self, kind: ErrorKind, cause: impl Display) -> Result<()> {
        if self.allows_incomplete() {
            return Ok(());
        }
        let remedy = "to read it as it is, open it with allow_incomplete=True (--allow-incomplete on the command line)";
        Err(Error::new(kind, format_args!("{cause}; {remedy}")))
    }

    /// Between two flushes, libhdf5 writes in no fixed order, and reuses space that the stored indexes still point to.
    pub fn check_writer(&self) -> Result<()> {
        let is_in_doubt = match self.superblock.writer {
            Writer::Closed | Writer::Ordered => false,
            Writer::Flushed => !self.allows_incomplete() && self.location.local_path().is_some_and(is_locked),
            Writer::Unflushed => true,
        };
        if !is_in_doubt {
            return Ok(());
        }
        let cause = "a program has it open for writing or ended without closing it, so its values may be wrong";
        self.tolerate(ErrorKind::Corrupt, cause).at(&self.object)
    }

    /// Before a part without storage is read as the fill value. A writer may have had it in its cache. But a scalar
    /// without storage is there for its attributes, as the grid mapping of a NetCDF file is.
    pub fn check_unwritten(&self, shape: &[u64]) -> Result<()> {
        if self.superblock.writer == Writer::Closed || shape.is_empty() {
            return Ok(());
        }
        self.tolerate(ErrorKind::Corrupt, "the file's writer has not closed it, and has not stored this part")
    }
}

/// Whether a writer holds libhdf5's lock. Where there are no locks, none does.
///
/// Asking takes a shared lock for a moment. On Windows that would fail the writes of a program that takes none, and
/// libhdf5's switch is set where locks hang or do harm.
fn is_locked(path: &Path) -> bool {
    if cfg!(windows) || env::var("HDF5_USE_FILE_LOCKING").is_ok_and(|value| matches!(&*value, "FALSE" | "0")) {
        return false;
    }
    // Closing alone would leave the lock with a child that another thread has just forked.
    let probe = |file: fs::File| file.try_lock_shared().map(|()| file.unlock());
    matches!(fs::File::open(path).map(probe), Ok(Err(TryLockError::WouldBlock)))
}
