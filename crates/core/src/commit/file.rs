//! One file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::{Probe, inherit, resolve, unique_suffix};
use crate::{Error, Result, ResultExt};

/// A file that replaces its destination on [`Self::commit`], and is deleted if dropped before. It is not buffered.
pub struct StagedFile {
    file: File,
    staged: PathBuf,
    destination: PathBuf,
    shown: String,
}

impl StagedFile {
    /// Starts a file beside `destination`, whose parents are created. A link there stays, and its target is replaced.
    pub fn create(destination: &Path) -> Result<Self> {
        let (shown, destination) = (destination.display().to_string(), resolve(destination)?);
        let old = fs::metadata(&destination).ok();
        let Some(folder) = destination.parent().filter(|_| old.as_ref().is_none_or(fs::Metadata::is_file)) else {
            return Err(Error::invalid("this is a folder, a pipe or a device; name a file to write").at(shown));
        };
        Probe::default().create_parents(folder).at(&shown)?;
        let staged = folder.join(format!(".hyperslab-{}", unique_suffix()));
        let new = Self { file: File::create_new(&staged).at(&shown)?, staged, destination, shown };
        old.map_or(Ok(()), |old| inherit::access(&new.staged, &old)).at(&new.shown)?;
        Ok(new)
    }

    /// Syncs the file and gives it the destination's name.
    pub fn commit(self) -> Result<()> {
        let probe = Probe::default();
        probe.sync(&self.file).and_then(|()| probe.rename(&self.staged, &self.destination)).at(&self.shown)?;
        self.destination.parent().map_or(Ok(()), |folder| probe.sync_folder(folder)).at(&self.shown)
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(self.file.write_all(bytes).map(|()| bytes.len()).at(&self.shown)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for StagedFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        // After a commit there is nothing of this name.
        let _ = fs::remove_file(&self.staged);
    }
}
