//! Which versions of which files a source was opened from, so that another process reads the same ones or none.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use futures::future::{BoxFuture, FutureExt, Shared, try_join_all};

use super::{Contents, Location, Object};
use crate::context::lock;
use crate::{Error, ErrorKind, Result};

/// A store is described by at most this many files, which are the first to be opened.
const METADATA_FILES: usize = 4;
/// Every process lists a store whose chunks are fixed. This many take a server about five seconds.
const MOST_FIXED_FILES: u64 = 50_000;

type Listing = Shared<BoxFuture<'static, Result<Arc<Contents>>>>;

/// The files of one source. A [`crate::Context`] fills it in.
#[derive(Default)]
pub struct Versions {
    /// Whether another process opened the source first, and so decides which versions are right.
    is_follower: bool,
    /// The files that opening the source took.
    first: Mutex<Vec<(Location, Object)>>,
    series: Mutex<Vec<Object>>,
    is_open: AtomicBool,
    digest: OnceLock<(u64, bool)>,
    /// Hashes of the address and of the version of each file or folder of chunks that the source refers to.
    referred: Mutex<BTreeMap<u64, u64>>,
    /// The paths of those files, where they lie on a disk.
    referred_paths: Mutex<BTreeSet<PathBuf>>,
    /// What a follower has found in those folders.
    listings: Mutex<BTreeMap<u64, Listing>>,
    has_unfixed_folder: AtomicBool,
    /// How many other files, such as chunks, have been opened since, and how many of those are confirmed.
    later: AtomicU64,
    confirmed: AtomicU64,
}

pub(super) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

pub(super) fn version_of(object: &Object) -> u64 {
    hash((object.len(), object.version()))
}

fn address_of(location: &Location) -> u64 {
    location.local_path().map_or_else(|| hash(location.to_string()), hash)
}

pub(super) fn replaced() -> Error {
    let cause = "this process finds another version than the one that was opened: \
                 it has changed since, or is not the same file on this machine; open it again";
    Error::new(ErrorKind::Io, cause)
}

impl Versions {
    /// For a source that is about to be opened. A follower repeats what another process has done.
    pub fn new(is_follower: bool) -> Self {
        Self { is_follower, ..Self::default() }
    }

    /// Call it once the source is open.
    pub fn end_opening(&self) {
        self.is_open.store(true, Relaxed);
    }

    /// A hash of the files that opening took, and whether the hashes tell this version of the source from any other.
    pub fn digest(&self) -> (u64, bool) {
        let (digest, is_certain) = *self.digest.get_or_init(|| {
            let (first, series) = (lock(&self.first), lock(&self.series));
            let objects = || first.iter().map(|(_, object)| object).chain(series.iter());
            let all: BTreeSet<u64> = objects().map(version_of).collect();
            (hash(all), objects().all(|object| object.version().is_some()))
        });
        (digest, is_certain && !self.has_unfixed_folder.load(Relaxed))
    }

    /// The files that the source refers to, as far as they have been opened.
    pub fn referred(&self) -> BTreeMap<u64, u64> {
        lock(&self.referred).clone()
    }

    /// Those of them that lie on a disk.
    pub fn referred_paths(&self) -> Vec<PathBuf> {
        lock(&self.referred_paths).iter().cloned().collect()
    }

    /// Fails unless this is what another process saw. Files that are still to be opened are held to that as well.
    pub fn require(&self, digest: u64, referred: &BTreeMap<u64, u64>) -> Result<()> {
        let mut own = lock(&self.referred);
        let agrees = |(address, version): (&u64, &u64)| own.entry(*address).or_insert(*version) == version;
        if self.digest().0 == digest && referred.iter().all(agrees) { Ok(()) } else { Err(replaced()) }
    }

    pub(super) fn note(&self, location: &Location, object: &Object) {
        if self.is_open.load(Relaxed) {
            self.later.fetch_add(1, Relaxed);
        } else {
            lock(&self.first).push((location.clone(), object.clone()));
        }
    }

    pub(super) fn note_series(&self, object: &Object) {
        lock(&self.series).push(object.clone());
    }

    /// `object` is `None` if the file is absent.
    pub(super) fn note_referred(&self, location: &Location, object: Option<&Object>) -> Result<()> {
        lock(&self.referred_paths).extend(object.and(location.local_path()).map(PathBuf::from));
        let address = address_of(location);
        let (found, mut referred) = (object.map(version_of), lock(&self.referred));
        let known = referred.get(&address).copied();
        if let (None, Some(version)) = (known, found) {
            referred.insert(address, version);
        }
        if self.is_follower && known.is_some() && known != found { Err(replaced().at(location)) } else { Ok(()) }
    }

    /// A store's chunks are opened when they are needed. They are its own if its metadata is still the same afterwards.
    pub(crate) async fn confirm(&self) -> Result<()> {
        let later = self.later.load(Relaxed);
        if !self.is_follower || later <= self.confirmed.load(Relaxed) {
            return Ok(());
        }
        let metadata: Vec<_> = lock(&self.first).iter().take(METADATA_FILES).cloned().collect();
        let now = try_join_all(metadata.iter().map(|(location, _)| location.open_unnoted())).await?;
        if now.iter().zip(&metadata).any(|(now, (_, then))| now.as_ref().map(version_of) != Some(version_of(then))) {
            return Err(replaced());
        }
        self.confirmed.fetch_max(later, Relaxed);
        Ok(())
    }
}

impl Location {
    /// Holds the processes that share the source to the present versions of this folder's files, of which there may
    /// be `most_files`. A folder that is too large, or cannot be listed, leaves the source's version uncertain.
    pub async fn fix_contents(&self, most_files: u64) {
        let is_new = |versions: &Arc<Versions>| !lock(&versions.referred).contains_key(&address_of(self));
        let Some(versions) = self.context().versions().filter(is_new) else { return };
        if most_files <= MOST_FIXED_FILES
            && let Ok(contents) = Contents::of(self).await
        {
            lock(&versions.referred).entry(address_of(self)).or_insert(contents.digest());
        } else {
            versions.has_unfixed_folder.store(true, Relaxed);
        }
    }

    /// The versions that another process has fixed for this folder, if one has. Fails if they are no longer there.
    pub async fn fixed_contents(&self) -> Result<Option<Arc<Contents>>> {
        let Some(versions) = self.context().versions().filter(|versions| versions.is_follower) else { return Ok(None) };
        let address = address_of(self);
        let Some(digest) = lock(&versions.referred).get(&address).copied() else { return Ok(None) };
        let list = || {
            let folder = self.clone();
            async move {
                let contents = Contents::of(&folder).await?;
                if contents.digest() == digest { Ok(Arc::new(contents)) } else { Err(replaced().at(folder)) }
            }
        };
        let listing = lock(&versions.listings).entry(address).or_insert_with(|| list().boxed().shared()).clone();
        listing.await.map(Some).inspect_err(|_| drop(lock(&versions.listings).remove(&address)))
    }
}
