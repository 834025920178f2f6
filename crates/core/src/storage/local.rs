//! Files on a local file system. They are read by position and never mapped, so a file that shrinks is an error and
//! not a signal.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;
use std::{fmt, io};

use futures::future::{BoxFuture, FutureExt};

use super::{Backend, Disk, Entry, Location, Object, Place, file_pool};
use crate::{Context, Error, ErrorKind, Result};

/// Within a longer range, the system reads ahead by itself.
const LONG_READ: u64 = 1 << 20;

#[derive(Clone)]
pub(super) struct LocalPlace {
    /// As the user gave it, for messages.
    shown: PathBuf,
    absolute: PathBuf,
}

impl LocalPlace {
    pub(super) fn new(path: &Path) -> Result<Self> {
        if path.as_os_str().is_empty() {
            return Err(Error::new(ErrorKind::NotFound, "the path is empty"));
        }
        Ok(Self { shown: path.to_owned(), absolute: std::path::absolute(path)? })
    }

    fn join(&self, name: &OsStr) -> Self {
        let shown = if self.shown == Path::new(".") { name.into() } else { joined(&self.shown, name) };
        Self { shown, absolute: joined(&self.absolute, name) }
    }

    fn open_now(&self, context: &Context) -> Result<Option<Object>> {
        let metadata = fs::metadata(&self.absolute)?;
        if metadata.is_dir() {
            return Ok(None);
        }
        if !metadata.is_file() {
            return Err(Error::invalid("this is a pipe or a device, not a regular file"));
        }
        self.clone().into_object(&metadata, None, context).map(Some)
    }

    fn into_object(self, metadata: &Metadata, held: Option<Vec<u8>>, context: &Context) -> Result<Object> {
        context.announce_file(&self.absolute, metadata.len())?;
        let (key, path) = (file_pool::new_key(), self.absolute);
        let file = LocalFile { key, path, stamp: Stamp::of(metadata), held, was_pooled: AtomicBool::new(false) };
        let name = self.shown.into_os_string().into_string().unwrap_or_else(|name| name.display().to_string());
        Ok(Object::new(name, metadata.len(), Backend::Disk(Box::new(file)), context))
    }

    fn list_now(&self, context: &Context) -> Result<Vec<Entry>> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            let (kind, name) = (entry.file_type()?, entry.file_name());
            Ok(Entry {
                is_folder: kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()),
                location: Location::new(Arc::new(self.join(&name)), context),
                name: name.to_string_lossy().into_owned(),
            })
        };
        fs::read_dir(&self.absolute)?.map(describe).collect()
    }
}

/// [`Path::join`] with one allocation.
fn joined(folder: &Path, name: &OsStr) -> PathBuf {
    let mut path = PathBuf::with_capacity(folder.as_os_str().len() + 1 + name.len());
    path.extend([folder.as_os_str(), name]);
    path
}

impl Place for LocalPlace {
    fn child(&self, name: &str) -> Arc<dyn Place> {
        Arc::new(self.join(name.as_ref()))
    }

    fn parent(&self) -> Option<Arc<dyn Place>> {
        if self.absolute.components().next_back() == Some(Component::ParentDir) {
            return Some(self.child(".."));
        }
        let absolute = self.absolute.parent()?.to_owned();
        let shown = match self.shown.parent().filter(|_| self.shown.file_name().is_some()) {
            Some(parent) if parent.as_os_str().is_empty() => PathBuf::from("."),
            Some(parent) => parent.to_owned(),
            None => absolute.clone(),
        };
        Some(Arc::new(Self { shown, absolute }))
    }

    fn file_name(&self) -> String {
        let resolved = || fs::canonicalize(&self.absolute).ok()?.file_name().map(OsStr::to_owned);
        let name = self.absolute.file_name().map(OsStr::to_owned).or_else(resolved);
        name.unwrap_or_default().to_string_lossy().into_owned()
    }

    fn open<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Option<Object>>> {
        async { self.open_now(context) }.boxed()
    }

    /// Following a long path takes more time than reading a few kB. This way each file is found once, and from nearby.
    #[cfg(target_os = "linux")]
    fn open_and_hold(&self, paths: &[String], most: u64, context: &Context) -> Vec<Option<Result<Object>>> {
        use rustix::fs::{Mode, OFlags, open, openat};
        use rustix::io::{ReadWriteFlags, preadv2};

        let open_folder = || open(&self.absolute, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
        let Some(folder) = file_pool::has_room_for_threads().then(open_folder).flatten() else { return Vec::new() };
        let hold = |file: &File, metadata: &Metadata| {
            let mut bytes = vec![0; Some(metadata.len()).filter(|len| *len <= most)? as usize];
            // What is not in the page cache is left to the engine, which has the disk work on many files at once.
            let len = preadv2(file, &mut [io::IoSliceMut::new(&mut bytes)], 0, ReadWriteFlags::NOWAIT).ok()?;
            (len == bytes.len() && Stamp::of(metadata).check(file).is_ok()).then_some(bytes)
        };
        let open_one = |path: &String| {
            // A pipe in the file's place must not block.
            let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
            let file = File::from(openat(&folder, path, flags, Mode::empty()).ok()?);
            let metadata = file.metadata().ok().filter(Metadata::is_file)?;
            Some(self.join(path.as_ref()).into_object(&metadata, hold(&file, &metadata), context))
        };
        paths.iter().map(open_one).collect()
    }

    fn list<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Vec<Entry>>> {
        async { self.list_now(context) }.boxed()
    }

    fn local_path(&self) -> Option<&Path> {
        Some(&self.absolute)
    }
}

impl fmt::Display for LocalPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.display().fmt(f)
    }
}

/// What tells one version of a file from another.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Stamp {
    version: Version,
    changed: (i64, i64),
}

impl Stamp {
    pub(super) fn of(metadata: &Metadata) -> Self {
        Self { version: Version::of(metadata), changed: changed(metadata) }
    }

    pub(super) fn len(&self) -> u64 {
        self.version.len
    }

    pub(super) fn check(&self, file: &File) -> Result<()> {
        let now = Version::of(&file.metadata()?);
        if now == self.version {
            return Ok(());
        }
        let (before, after) = (self.version.len, now.len);
        let cause = format!("the file changed after it was opened ({before} bytes then, {after} now); open it again");
        Err(Error::new(ErrorKind::Io, cause))
    }

    /// See [`Object::version`].
    pub(super) fn describe(&self, path: &Path) -> Option<String> {
        self.version.modified.map(|_| format!("{:?} {:?} {:?}", path.file_name(), self.version, self.changed))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Version {
    len: u64,
    modified: Option<SystemTime>,
    #[cfg(unix)]
    inode: u64,
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        Self {
            len: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: std::os::unix::fs::MetadataExt::ino(metadata),
        }
    }
}

/// When the file or its properties last changed. Unlike the modification time, `cp -p` cannot set this back.
#[cfg(unix)]
fn changed(metadata: &Metadata) -> (i64, i64) {
    use std::os::unix::fs::MetadataExt;
    (metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(not(unix))]
fn changed(_: &Metadata) -> (i64, i64) {
    (0, 0)
}

struct LocalFile {
    key: u64,
    path: PathBuf,
    stamp: Stamp,
    /// All its bytes, if they were read as it was opened.
    held: Option<Vec<u8>>,
    was_pooled: AtomicBool,
}

impl LocalFile {
    fn borrow(&self) -> Result<Arc<File>> {
        file_pool::borrow(self.key, || {
            let file = File::open(&self.path)?;
            self.stamp.check(&file)?;
            self.was_pooled.store(true, Relaxed);
            Ok(file)
        })
    }
}

impl Disk for LocalFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        if let Some(held) = &self.held {
            buffer.copy_from_slice(&held[offset as usize..][..buffer.len()]);
            return Ok(());
        }
        let (len, open) = (buffer.len() as u64, || File::open(&self.path).ok());
        if len >= LONG_READ {
            // The system follows one stream for each descriptor, so threads that share one lose their read-ahead.
            file_pool::start_passing(self.key, || open().filter(|file| self.stamp.check(file).is_ok()));
        } else if len > self.stamp.len() / 2 && !self.was_pooled.load(Relaxed) && file_pool::is_full() {
            // Among thousands of files that are read once, the pool would only close each one later, on another core.
            file_pool::start_passing(self.key, open);
        }
        let read = read_exact_at(&*self.borrow()?, offset, buffer);
        read.or_else(|error| self.check_unchanged().and(Err(error.into())))
    }

    fn check_unchanged(&self) -> Result<()> {
        if self.held.is_some() {
            return Ok(());
        }
        let file = self.borrow()?;
        file_pool::end_passing(self.key);
        self.stamp.check(&file)
    }

    fn announce(&self, range: Range<u64>) {
        // Whatever fails here is reported by the read itself.
        if range.end - range.start < LONG_READ
            && self.held.is_none()
            && let Ok(file) = self.borrow()
        {
            announce(&file, range);
        }
    }

    fn is_current(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|now| self.stamp.version.modified.is_some() && Stamp::of(&now) == self.stamp)
    }

    fn version(&self) -> Option<String> {
        self.stamp.describe(&self.path)
    }
}

impl Drop for LocalFile {
    fn drop(&mut self) {
        file_pool::end_passing(self.key);
        if *self.was_pooled.get_mut() {
            file_pool::close(self.key);
        }
    }
}

/// See [`Disk::announce`].
#[cfg(target_os = "linux")]
pub(super) fn announce(file: &File, range: Range<u64>) {
    if let len @ Some(_) = std::num::NonZero::new(range.end - range.start) {
        let _ = rustix::fs::fadvise(file, range.start, len, rustix::fs::Advice::WillNeed);
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn announce(_: &File, _: Range<u64>) {}

/// A count that grows when this thread reads what the system does not have in its cache.
#[cfg(target_os = "linux")]
pub(crate) fn uncached_reads() -> u64 {
    // SAFETY: `rusage` is plain numbers, and the call writes only to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage
    };
    usage.ru_inblock as u64
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn uncached_reads() -> u64 {
    0
}

#[cfg(unix)]
pub(super) fn read_exact_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
pub(super) fn read_exact_at(file: &File, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
    while !buffer.is_empty() {
        match std::os::windows::fs::FileExt::seek_read(file, buffer, offset)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            len => (offset, buffer) = (offset + len as u64, &mut buffer[len..]),
        }
    }
    Ok(())
}
