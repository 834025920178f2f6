//! A folder that appears whole or not at all.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::claim::STAGED;
use super::syncer::{SyncQueue, Syncer};
use super::{Claim, Probe, Step, inherit};
use crate::context::lock;
use crate::{Error, ErrorKind, Result, ResultExt};

/// A long file is synced this often, so that little is left to wait for at its end.
const SYNC_EVERY: usize = 16 << 20;

/// What to do if the destination is a folder with something in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    /// Fail with [`ErrorKind::AlreadyExists`].
    Refuse,
    /// Replace it, and keep its permissions and group.
    Replace,
}

/// A folder that takes its destination's place on [`Self::commit`]. Threads may write to it side by side.
pub struct StagedFolder {
    syncer: Syncer,
    path: PathBuf,
    subfolders: Mutex<BTreeSet<PathBuf>>,
    replaces: bool,
    file_access: Option<Metadata>,
    is_resumable: bool,
    claim: Claim,
}

impl Claim {
    /// Starts an empty folder, which is deleted unless it is committed.
    pub fn stage(self, existing: Existing) -> Result<StagedFolder> {
        let shown = self.shown.clone();
        StagedFolder::start(self, existing, false).at(shown)
    }

    /// Takes over what an earlier run staged, if anything. It stays for the next run unless it is committed.
    /// After a power cut its files may be incomplete.
    pub fn resume(self, existing: Existing) -> Result<StagedFolder> {
        let shown = self.shown.clone();
        StagedFolder::start(self, existing, true).at(shown)
    }
}

impl StagedFolder {
    fn start(claim: Claim, existing: Existing, is_resumable: bool) -> Result<Self> {
        let taken = |cause| Err(Error::new(ErrorKind::AlreadyExists, cause));
        let replaces = match fs::read_dir(&claim.destination).map(|mut members| members.next().is_some()) {
            Ok(true) if existing == Existing::Refuse => {
                return taken("it exists already; ask to overwrite it, or name another");
            }
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => return taken("a file of this name exists"),
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            has_members => has_members?,
        };
        #[cfg(unix)]
        if replaces {
            rustix::fs::access(&claim.destination, rustix::fs::Access::WRITE_OK).map_err(io::Error::from)?;
        }
        let (path, mut leftovers) = (claim.path(STAGED), claim.found(STAGED)?);
        let resumed = leftovers.pop_if(|_| is_resumable);
        leftovers.iter().try_for_each(|leftover| claim.discard(leftover))?;
        let (syncer, subfolders) = (Syncer::start(&claim.probe)?, Mutex::default());
        let staged = Self { syncer, path, subfolders, replaces, file_access: None, is_resumable, claim };
        match resumed {
            Some(leftover) => staged.claim.probe.rename(&leftover, &staged.path)?,
            None => staged.claim.probe.create_folder(&staged.path)?,
        }
        if let Ok(original) = fs::metadata(&staged.claim.destination) {
            inherit::access(&staged.path, &original)?;
        }
        Ok(staged)
    }

    /// Where the staged files lie, so that they can be read back and checked.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives the files that are created from now on the permissions and group of the file `original`.
    pub fn give_access_of(&mut self, original: &Path) -> Result<()> {
        self.file_access = Some(fs::metadata(original).at(original.display())?);
        Ok(())
    }

    /// Starts the file at a `/`-separated path below the folder, in place of any that is there.
    pub fn create(&self, name: &str) -> Result<OutputFile> {
        let shown: Arc<str> = Path::new(&self.claim.shown).join(name).display().to_string().into();
        let (probe, queue) = (self.claim.probe.clone(), self.syncer.queue.clone());
        let file = Arc::new(self.open(Path::new(name)).at(&shown)?);
        Ok(OutputFile { file, shown, probe, queue, unsynced: 0 })
    }

    fn open(&self, name: &Path) -> Result<File> {
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::invalid("this name leads outside the folder"));
        }
        let mut folder = self.path.clone();
        for part in name.parent().into_iter().flatten() {
            folder.push(part);
            let mut known = lock(&self.subfolders);
            if !known.contains(&folder) {
                self.claim.probe.create_folder(&folder)?;
                known.insert(folder.clone());
            }
        }
        self.claim.probe.ask(Step::Create)?;
        let path = self.path.join(name);
        let file = File::create(&path)?;
        self.file_access.as_ref().map_or(Ok(()), |original| inherit::access(&path, original))?;
        Ok(file)
    }

    /// Writes a whole file.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.create(name)?;
        file.write_all(bytes)?;
        file.finish()
    }

    /// Carries over the members of the destination whose names pass `is_kept`. Call it after the last write.
    pub fn keep_members(&self, is_kept: impl Fn(&str) -> bool) -> Result<()> {
        for entry in fs::read_dir(&self.claim.destination).at(&self.claim.shown)? {
            let entry = entry.at(&self.claim.shown)?;
            if is_kept(&entry.file_name().to_string_lossy()) {
                let (from, to) = (entry.path(), self.path.join(entry.file_name()));
                if to.exists() {
                    let cause = "it is in the way of a new file of the same name; move it, and run again";
                    return Err(Error::new(ErrorKind::AlreadyExists, cause).at(from.display()));
                }
                inherit::member(&from, &to, &self.claim.probe).at(from.display())?;
            }
        }
        Ok(())
    }

    /// Syncs everything, lets `check` read the staged folder, and only then gives it the destination's name.
    pub fn commit(mut self, check: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.syncer.finish()?;
        let (claim, subfolders) = (&self.claim, std::mem::take(&mut *lock(&self.subfolders)));
        subfolders.iter().chain([&self.path]).try_for_each(|folder| claim.probe.sync_folder(folder)).at(&claim.shown)?;
        check(&self.path)?;
        let swapped = claim.swap_in(self.replaces).and_then(|()| claim.sync());
        if swapped.is_err() && !self.replaces && !self.path.exists() {
            // A failed run leaves nothing at a new destination.
            let _ = claim.probe.rename(&claim.destination, &self.path);
        }
        // After a failed swap this puts the original back. After a good one, the next run can finish the tidying.
        let _ = claim.recover();
        swapped.at(&claim.shown)
    }
}

impl Drop for StagedFolder {
    fn drop(&mut self) {
        let _ = self.syncer.finish();
        if !self.is_resumable && self.path.exists() {
            let _ = self.claim.probe.remove_folder(&self.path);
        }
    }
}

/// A file in a [`StagedFolder`]. It is not buffered, its errors name it, and it must be [finished](Self::finish).
pub struct OutputFile {
    file: Arc<File>,
    shown: Arc<str>,
    probe: Probe,
    queue: SyncQueue,
    unsynced: usize,
}

impl OutputFile {
    /// Hands the file over to be synced in the background. The commit waits for that.
    pub fn finish(self) -> Result<()> {
        self.queue.push(&self.file, &self.shown)
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.probe.ask(Step::Write).and_then(|()| self.file.write_all(bytes)).at(&self.shown)?;
        self.unsynced += bytes.len();
        if self.unsynced >= SYNC_EVERY {
            self.unsynced = 0;
            self.queue.push(&self.file, &self.shown)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for OutputFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}
