//! The sole right to replace a folder, and recovery from a run that was killed.
//!
//! All that a run keeps beside `NAME` lies in the folder `.NAME.hyperslab-work`: a lock file, and folders named
//! `ROLE-RUN`. A folder changes its role by one rename, so the names alone tell the next run what to do.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::{Probe, resolve, unique_suffix};
use crate::{Error, ErrorKind, Result, ResultExt};

/// Its hyphen keeps strax, whose folder names have three parts, from taking the work folder for a store.
const WORK_SUFFIX: &str = ".hyperslab-work";
const LOCK: &str = "lock";

/// Being written.
pub(super) const STAGED: &str = "staged";
/// The new content about to go in, or the old that was exchanged for it.
const SPARE: &str = "spare";
/// The old content, moved out to make room.
const ASIDE: &str = "aside";
/// Being deleted.
const TRASH: &str = "trash";

/// While this lives, no other run writes to the destination.
pub struct Claim {
    pub(super) destination: PathBuf,
    pub(super) shown: String,
    pub(super) probe: Probe,
    work: PathBuf,
    run: String,
    lock: Option<File>,
}

/// The names of the members of `folder` that a killed run has moved aside. A [`Claim`] puts such a member back.
pub fn set_aside_in(folder: &Path) -> Vec<String> {
    let set_aside = |entry: fs::DirEntry| {
        let name = entry.file_name().to_str()?.strip_prefix('.')?.strip_suffix(WORK_SUFFIX)?.to_owned();
        found(&entry.path(), ASIDE).ok()?.first().map(|_| name)
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(set_aside).collect()
}

fn found(work: &Path, role: &str) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(work)?.collect::<io::Result<Vec<_>>>()?;
    let has_role = |entry: &&fs::DirEntry| entry.file_name().to_string_lossy().starts_with(role);
    Ok(entries.iter().filter(has_role).map(fs::DirEntry::path).collect())
}

impl Claim {
    /// Claims the folder `destination`, creates its parents, and undoes a swap that a killed run left half done.
    /// A link there stays, and its target is replaced.
    pub fn new(destination: &Path, probe: Probe) -> Result<Self> {
        let (shown, destination) = (destination.display().to_string(), resolve(destination)?);
        let (Some(parent), Some(name)) = (destination.parent(), destination.file_name()) else {
            return Err(Error::invalid("the root folder cannot be replaced").at(shown));
        };
        let work = parent.join([".".as_ref(), name, WORK_SUFFIX.as_ref()].into_iter().collect::<OsString>());
        probe.create_parents(parent).at(&shown)?;
        let lock = Some(take_lock(&work, &probe).at(&shown)?);
        let claim = Self { destination, shown, probe, work, run: unique_suffix(), lock };
        claim.recover().at(&claim.shown)?;
        Ok(claim)
    }

    /// The destination with its links followed.
    pub fn destination(&self) -> &Path {
        &self.destination
    }

    /// This run's folder in that role.
    pub(super) fn path(&self, role: &str) -> PathBuf {
        self.work.join(format!("{role}-{}", self.run))
    }

    /// The folders of any run in that role.
    pub(super) fn found(&self, role: &str) -> io::Result<Vec<PathBuf>> {
        found(&self.work, role)
    }

    /// Deletes a folder so that no half of it is ever taken for the whole.
    pub(super) fn discard(&self, path: &Path) -> io::Result<()> {
        let trash = self.work.join(format!("{TRASH}-{}", unique_suffix()));
        self.probe.rename(path, &trash).and_then(|()| self.probe.remove_folder(&trash))
    }

    /// Puts the staged folder in the destination's place. What was there is left for [`Self::recover`] to delete.
    pub(super) fn swap_in(&self, replace: bool) -> io::Result<()> {
        let (spare, probe) = (self.path(SPARE), &self.probe);
        if !replace {
            // This takes the place of an empty folder, and fails for any other. Only Windows needs it removed first.
            if cfg!(windows) {
                let _ = fs::remove_dir(&self.destination);
            }
            return probe.rename(&self.path(STAGED), &self.destination);
        }
        probe.rename(&self.path(STAGED), &spare)?;
        probe.sync_folder(&self.work)?;
        if !probe.exchange(&spare, &self.destination)? {
            probe.rename(&self.destination, &self.path(ASIDE))?;
            probe.rename(&spare, &self.destination)?;
        }
        Ok(())
    }

    /// Makes renames into and out of the work folder last.
    pub(super) fn sync(&self) -> io::Result<()> {
        self.work.ancestors().take(2).try_for_each(|folder| self.probe.sync_folder(folder))
    }

    /// Leaves a whole folder at the destination if there ever was one, and then deletes all but staged folders.
    pub(super) fn recover(&self) -> Result<()> {
        let (spares, mut asides) = (self.found(SPARE)?, self.found(ASIDE)?);
        if let Some(aside) = asides.last() {
            if !self.destination.try_exists()? {
                self.probe.rename(aside, &self.destination)?;
                asides.pop();
            } else if !spares.is_empty() {
                let cause = format!(
                    "an interrupted run moved the original to {}, and something else has taken its place; \
                     remove the one that you do not want",
                    aside.display()
                );
                return Err(Error::new(ErrorKind::AlreadyExists, cause));
            }
        }
        // What cannot be deleted, such as another user's files, harms nothing where it is.
        for trash in self.found(TRASH)? {
            let _ = self.probe.remove_folder(&trash);
        }
        if !(spares.is_empty() && asides.is_empty()) {
            self.sync()?;
        }
        Ok(asides.iter().chain(&spares).try_for_each(|path| self.discard(path))?)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.work.join(LOCK));
        // NFS keeps a deleted file in its folder until it is closed.
        self.lock = None;
        let _ = fs::remove_dir(&self.work);
    }
}

/// The system releases the lock when its process ends, however that happens.
fn take_lock(work: &Path, probe: &Probe) -> Result<File> {
    let busy = |advice: &str| Error::new(ErrorKind::AlreadyExists, format!("another run is writing to it{advice}"));
    let path = work.join(LOCK);
    // A run that ends deletes its lock file and work folder, perhaps just as this one opens them.
    for _ in 0..100 {
        probe.create_folder(work)?;
        let opened = File::create_new(&path).map(|file| (file, true)).or_else(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => Ok((File::options().write(true).open(&path)?, false)),
            _ => Err(error),
        });
        let (file, is_new) = match opened {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            opened => opened?,
        };
        match file.try_lock() {
            Ok(()) if is_still_at(&file, &path) => return Ok(file),
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => break,
            // Where there are no locks, as on some Lustre mounts, having made the file is the lock.
            Err(TryLockError::Error(_)) if is_new => return Ok(file),
            Err(TryLockError::Error(_)) => return Err(busy(&format!("; if not, delete {}", path.display()))),
        }
    }
    Err(busy(""))
}

#[cfg(unix)]
fn is_still_at(file: &File, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    matches!((file.metadata(), fs::metadata(path)), (Ok(held), Ok(named)) if held.ino() == named.ino())
}

#[cfg(not(unix))]
fn is_still_at(_: &File, path: &Path) -> bool {
    path.exists()
}
