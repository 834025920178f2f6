//! Opening detector frames: raw files whose layout is stated, and scans that are laid out anew.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use hyperslab_core::storage::Location;
use hyperslab_core::{Error, ErrorKind, Result, ResultExt, model};
use hyperslab_frames::{self as frames, Files, RawLayout, Scan};

use crate::{Array, Node, OpenOptions};

/// The files of a scan.
#[derive(Clone, Debug)]
pub enum Sources {
    /// A file, or a folder or a pattern whose files are taken in natural order.
    One(OsString),
    /// These files, in this order.
    List(Vec<OsString>),
}

impl From<&str> for Sources {
    fn from(source: &str) -> Self {
        Self::One(source.into())
    }
}

impl From<&Path> for Sources {
    fn from(source: &Path) -> Self {
        Self::One(source.into())
    }
}

impl From<Vec<PathBuf>> for Sources {
    fn from(files: Vec<PathBuf>) -> Self {
        Self::List(files.into_iter().map(Into::into).collect())
    }
}

/// Opens raw frame files as one array, with the default options.
///
/// ```no_run
/// use hyperslab::{RawLayout, Scan};
///
/// let layout = RawLayout { frame_header: 13, ..RawLayout::new("<u2", &[256, 256])? };
/// let scan = Scan { nav_shape: Some(vec![128, 128]), sync_offset: 0 };
/// let pattern = hyperslab::open_raw("scan/frame_*.raw", &layout, &scan)?.sum(Some(&[0, 1]))?;
/// # Ok::<(), hyperslab::Error>(())
/// ```
pub fn open_raw(sources: impl Into<Sources>, layout: &RawLayout, scan: &Scan) -> Result<Array> {
    OpenOptions::default().open_raw(sources, layout, scan)
}

impl OpenOptions {
    /// Opens raw frame files as one array of shape `nav_shape + sig_shape`.
    pub fn open_raw(&self, sources: impl Into<Sources>, layout: &RawLayout, scan: &Scan) -> Result<Array> {
        self.open_frames(sources.into(), |files| frames::open_raw(files, layout, scan))
    }

    /// Opens files of a detector format. `scan` overrides what they say of the scan.
    pub fn open_scan(&self, sources: impl Into<Sources>, scan: &Scan) -> Result<Array> {
        self.open_frames(sources.into(), |files| match files {
            Files::Listed(files) => frames::open_files(files, scan),
            Files::At(location) => {
                let found = match self.context.wait(location.open_unless_folder()) {
                    Ok(Some(object)) => frames::open_file(location, &object, scan)?,
                    Ok(None) => frames::open_folder(location, scan)?,
                    Err(error) => Some(open_absent(location, &error, scan)?.ok_or(error)?),
                };
                found.ok_or_else(|| {
                    Error::invalid(
                        "a scan shape and a sync offset are for detector files, and this is none that hyperslab \
                         knows; for raw frames give their type and shape too",
                    )
                })
            }
        })
    }

    fn open_frames(&self, sources: Sources, open: impl Fn(Files<'_>) -> Result<model::Node>) -> Result<Array> {
        let (location, root) = match sources {
            Sources::One(source) => {
                let location = self.locate(source)?;
                let root = open(Files::At(&location)).at(&location)?;
                (location, root)
            }
            Sources::List(sources) => {
                let files = self.locate_all(&sources)?;
                let location = match &files[..] {
                    [] => return Err(Error::new(ErrorKind::NotFound, "the list of files is empty")),
                    [only] => only.clone(),
                    // An error about any of the files starts with this name.
                    [first, ..] => first.clone().shown_as(&format!("a list of {} files", files.len())),
                };
                (location, open(Files::Listed(&files))?)
            }
        };
        Node::root(location, root).into_array()
    }
}

/// The scan at an address that failed to open as a file: a pattern, or a prefix in an object store.
pub(crate) fn open_absent(location: &Location, failure: &Error, scan: &Scan) -> Result<Option<model::Node>> {
    let (is_absent, is_local) = (failure.kind() == ErrorKind::NotFound, location.local_path().is_some());
    // Windows refuses a name with a wildcard before it looks for it.
    if (is_absent || cfg!(windows)) && frames::is_pattern(location) {
        return frames::open_pattern(location, scan).map(Some);
    }
    if is_absent && !is_local && location.context().wait(location.list()).is_ok() {
        return frames::open_folder(location, scan);
    }
    Ok(None)
}
