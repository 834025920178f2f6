//! The address of a file or folder, on disk or on a server.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, ready, try_join_all};

use super::local::LocalPlace;
use super::{Object, Proviso};
use crate::{Context, Error, ErrorKind, Result, ResultExt};

/// A write or a removal that is under way. It goes on without being polled; dropping it gives up on it.
pub type Change = BoxFuture<'static, Result<()>>;

/// An address in one kind of storage. It displays as the user would type it, without secrets.
pub trait Place: fmt::Display + Send + Sync {
    /// The member of this folder with that name, which is one part of a path.
    fn child(&self, name: &str) -> Arc<dyn Place>;

    /// The folder that holds this.
    fn parent(&self) -> Option<Arc<dyn Place>>;

    /// The last part of the path.
    fn file_name(&self) -> String;

    /// The present version of the file, or `None` if this is a folder. Where folders cannot be told from absent
    /// files, as on S3, both are [`ErrorKind::NotFound`].
    fn open<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Option<Object>>>;

    /// Like [`Self::open`], for a file of which a server should send the first `len` bytes at once.
    fn open_with_head<'a>(&'a self, _len: u64, context: &'a Context) -> BoxFuture<'a, Result<Option<Object>>> {
        self.open(context)
    }

    /// Only on a disk: opens the files at these paths below this folder, and at once reads those of at most `most` bytes
    /// that the system has at hand. Where that did not work out, for whatever reason, there is no result.
    fn open_and_hold(&self, _paths: &[String], _most: u64, _context: &Context) -> Vec<Option<Result<Object>>> {
        Vec::new()
    }

    /// The members of this folder, in any order.
    fn list<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Vec<Entry>>>;

    /// The absolute path, if this is on a local file system.
    fn local_path(&self) -> Option<&Path> {
        None
    }

    /// Only in object stores: creates or replaces the object, whole or not at all.
    fn put(&self, _bytes: Bytes, _context: &Context) -> Change {
        not_an_object_store()
    }

    /// Only in object stores: removes the object. One that is absent is no error.
    fn delete(&self, _context: &Context) -> Change {
        not_an_object_store()
    }

    /// Only in object stores: has the server copy an object from one path below this folder to another.
    fn copy_within(&self, _from: &str, _to: &str, _context: &Context) -> Change {
        not_an_object_store()
    }

    /// Only in object stores: the same folder, in which changes at any depth are made only while `proviso` holds.
    fn provided(&self, _proviso: &Arc<Proviso>) -> Option<Arc<dyn Place>> {
        None
    }

    /// Only in object stores: the files at every depth below this folder, each named by its path from here.
    fn list_deeply(&self, _context: &Context) -> Option<BoxFuture<'static, Result<Vec<Entry>>>> {
        None
    }

    /// Only on servers: opens the file with a request that brings its last `len` bytes. `None` if that cannot be done.
    fn open_at_end(&self, _len: u64, _context: &Context) -> BoxFuture<'static, Result<Option<(Object, Bytes)>>> {
        ready(Ok(None)).boxed()
    }
}

fn not_an_object_store() -> Change {
    ready(Err(Error::unsupported("writing to this kind of address; use a local path or s3://"))).boxed()
}

/// A member of a folder.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The last part of its path.
    pub name: String,
    /// Whether it is a folder, or a link to one.
    pub is_folder: bool,
    /// Its address, which remembers whatever the listing told about it.
    pub location: Location,
}

/// A [`Place`] with the context in which it is read. Cheap to clone. Its errors name it.
#[derive(Clone)]
pub struct Location {
    place: Arc<dyn Place>,
    context: Context,
    /// Shown in place of the address.
    label: Option<Arc<str>>,
}

impl Location {
    /// An address in any kind of storage.
    pub fn new(place: Arc<dyn Place>, context: &Context) -> Self {
        Self { place, context: context.clone(), label: None }
    }

    /// The same address under another name in messages, for a file that stands for several.
    pub fn shown_as(self, label: &str) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// A local path. A relative one is fixed now, so a later change of the current folder does not move it.
    pub fn local(path: impl AsRef<Path>, context: &Context) -> Result<Self> {
        Ok(Self::new(Arc::new(LocalPlace::new(path.as_ref())?), context))
    }

    /// The context in which it is read.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// What lies at a `/`-separated path below this folder. Names come from files, so a path that leaves it is refused.
    pub fn child(&self, path: &str) -> Result<Self> {
        let leaves = |part: &str| part == ".." || (cfg!(windows) && part.contains(['\\', ':']));
        if path.starts_with('/') || path.split('/').any(leaves) {
            let cause = format_args!("the name {path:?} leads outside this folder");
            return Err(Error::new(ErrorKind::PermissionDenied, cause).at(self));
        }
        let is_name = |part: &&str| !matches!(*part, "" | ".");
        // A disk takes many parts in one step, which tells with thousands of chunks.
        if cfg!(unix) && self.local_path().is_some() && path.split('/').all(|part| is_name(&part)) {
            return Ok(Self::new(self.place.child(path), &self.context));
        }
        let parts = path.split('/').filter(is_name);
        Ok(Self::new(parts.fold(self.place.clone(), |place, part| place.child(part)), &self.context))
    }

    /// The folder that holds this.
    pub fn parent(&self) -> Option<Self> {
        Some(Self::new(self.place.parent()?, &self.context))
    }

    /// The last part of the path.
    pub fn file_name(&self) -> String {
        self.place.file_name()
    }

    /// The absolute path, if this is on a local file system.
    pub fn local_path(&self) -> Option<&Path> {
        self.place.local_path()
    }

    /// See [`Place::open`].
    pub async fn open_unless_folder(&self) -> Result<Option<Object>> {
        Ok(self.open_unnoted().await?.inspect(|object| self.note(object)))
    }

    fn note(&self, object: &Object) {
        if let Some(versions) = self.context.versions() {
            versions.note(self, object);
        }
    }

    pub(super) async fn open_unnoted(&self) -> Result<Option<Object>> {
        self.place.open(&self.context).await.at(self)
    }

    /// Like [`Self::open`], for a file that the source refers to. All processes that share the source get one version.
    pub async fn open_referred(&self) -> Result<Object> {
        let found = self.open().await;
        if let Some(versions) = self.context.versions()
            && found.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::NotFound)
        {
            versions.note_referred(self, found.as_ref().ok())?;
        }
        found
    }

    /// The present version of the file. No descriptor is held.
    pub async fn open(&self) -> Result<Object> {
        self.open_with_head(Object::HEAD_LEN).await
    }

    /// See [`Place::open_with_head`].
    pub async fn open_with_head(&self, len: u64) -> Result<Object> {
        let found = self.place.open_with_head(len, &self.context).await.at(self)?.inspect(|object| self.note(object));
        found.ok_or_else(|| Error::invalid("this is a folder, not a file").at(self))
    }

    /// Opens small files below this folder that are all about to be read. See [`Place::open_and_hold`].
    pub async fn open_and_hold(&self, paths: &[String], most: u64) -> Result<Vec<Result<Object>>> {
        let locations = paths.iter().map(|path| self.child(path)).collect::<Result<Vec<_>>>()?;
        let mut held = self.place.open_and_hold(paths, most, &self.context).into_iter();
        let mut opened = Vec::with_capacity(paths.len());
        for location in &locations {
            opened.push(match held.next().flatten() {
                Some(found) => found.at(location).inspect(|object| location.note(object)),
                None => location.open().await,
            });
        }
        Ok(opened)
    }

    /// Opens many files side by side.
    pub fn open_all(locations: &[Self]) -> Result<Vec<Object>> {
        let Some(Self { context, place, .. }) = locations.first() else { return Ok(Vec::new()) };
        let open_together = |group: &&[Self]| context.wait(try_join_all(group.iter().map(Self::open)));
        let group_len = if place.local_path().is_some() { 16 } else { locations.len() };
        Ok(context.map_parallel(&locations.chunks(group_len).collect::<Vec<_>>(), open_together)?.concat())
    }

    /// The members of this folder, in any order.
    pub async fn list(&self) -> Result<Vec<Entry>> {
        self.place.list(&self.context).await.at(self)
    }

    /// See [`Place::put`].
    pub fn put(&self, bytes: Bytes) -> Change {
        self.named(self.place.put(bytes, &self.context))
    }

    /// See [`Place::delete`].
    pub fn delete(&self) -> Change {
        self.named(self.place.delete(&self.context))
    }

    /// See [`Place::copy_within`].
    pub fn copy_within(&self, from: &str, to: &str) -> Change {
        self.named(self.place.copy_within(from, to, &self.context))
    }

    /// See [`Place::provided`].
    pub fn provided(&self, proviso: &Arc<Proviso>) -> Self {
        self.place.provided(proviso).map_or_else(|| self.clone(), |place| Self::new(place, &self.context))
    }

    /// See [`Place::list_deeply`].
    pub(super) async fn list_deeply(&self) -> Option<Result<Vec<Entry>>> {
        Some(self.place.list_deeply(&self.context)?.await.at(self))
    }

    /// See [`Place::open_at_end`].
    pub async fn open_at_end(&self, len: u64) -> Result<Option<(Object, Bytes)>> {
        Ok(self.place.open_at_end(len, &self.context).await.at(self)?.inspect(|(object, _)| self.note(object)))
    }

    fn named(&self, change: Change) -> Change {
        let location = self.clone();
        change.map(|result| result.at(location)).boxed()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.label {
            Some(label) => f.write_str(label),
            None => self.place.fmt(f),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
