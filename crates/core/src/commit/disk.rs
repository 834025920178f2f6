//! The steps by which a transaction changes a disk. Each asks the probe first, so tests can fail them in turn.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

/// A kind of change to a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Making a file, folder or link.
    Create,
    /// Writing to a file.
    Write,
    /// Flushing a file or folder to the device.
    Sync,
    /// Renaming.
    Rename,
    /// Swapping two folders at once. [`io::ErrorKind::Unsupported`] leads to two renames instead.
    Exchange,
    /// Deleting.
    Remove,
}

type Ask = dyn Fn(Step) -> io::Result<()> + Send + Sync;

/// Is told of each step before it is taken, and can fail it. The default lets all pass.
#[derive(Clone, Default)]
pub struct Probe(Option<Arc<Ask>>);

impl Probe {
    /// A step fails with the error that `ask` gives.
    pub fn new(ask: impl Fn(Step) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(ask)))
    }

    pub(super) fn ask(&self, step: Step) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |ask| ask(step))
    }

    pub(super) fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.ask(Step::Create)?;
        match fs::create_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
            result => result,
        }
    }

    /// Creates a folder and its parents so that they outlast a power cut.
    pub(super) fn create_parents(&self, path: &Path) -> io::Result<()> {
        let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
        if path.exists() {
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, format!("{} is not a folder", path.display())));
        }
        self.create_parents(parent)?;
        self.create_folder(path)?;
        self.sync_folder(parent)
    }

    pub(super) fn sync(&self, file: &File) -> io::Result<()> {
        self.ask(Step::Sync)?;
        file.sync_all()
    }

    pub(super) fn sync_folder(&self, path: &Path) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
        self.ask(Step::Sync)?;
        match File::open(path).and_then(|folder| folder.sync_all()) {
            // Windows and some network file systems cannot sync a folder.
            Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => Ok(()),
            result => result,
        }
    }

    pub(super) fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.ask(Step::Rename)?;
        fs::rename(from, to)
    }

    /// Swaps two folders, or returns `false` if the file system cannot, as NFS and Lustre cannot.
    pub(super) fn exchange(&self, a: &Path, b: &Path) -> io::Result<bool> {
        match self.ask(Step::Exchange).and_then(|()| exchange(a, b)) {
            Ok(()) => Ok(true),
            Err(error) if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput) => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub(super) fn remove_folder(&self, path: &Path) -> io::Result<()> {
        self.ask(Step::Remove)?;
        fs::remove_dir_all(path)
    }
}

#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    match renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE) {
        Err(rustix::io::Errno::NOTSUP) => Err(io::ErrorKind::Unsupported.into()),
        result => Ok(result?),
    }
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
