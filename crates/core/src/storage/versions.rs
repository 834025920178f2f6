//! Which versions of which files a source was opened from, so that another process reads the same ones or none.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use futures::future::try_join_all;

use super::{Location, Object};
use crate::context::lock;
use crate::{Error, ErrorKind, Result};

/// A store is described by at most this many files, which are the first to be opened.
const METADATA_FILES: usize = 4;

/// The files of one source. A [`crate::Context`] fills it in.
#[derive(Default)]
pub struct Versions {
    /// Whether another process opened the source first, and so decides which versions are right.
    is_follower: bool,
    /// The files that opening the source took.
    first: Mutex<Vec<(Location, Object)>>,
    is_open: AtomicBool,
    digest: OnceLock<(u64, bool)>,
    /// Hashes of the address and of the version of each file that the source refers to.
    referred: Mutex<BTreeMap<u64, u64>>,
    /// How many other files, such as chunks, have been opened since, and how many of those are confirmed.
    later: AtomicU64,
    confirmed: AtomicU64,
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

fn version_of(object: &Object) -> u64 {
    hash((object.len(), object.version()))
}

fn replaced() -> Error {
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

    /// A hash of the files that opening took, and whether their storage gave more to go by than a length.
    pub fn digest(&self) -> (u64, bool) {
        *self.digest.get_or_init(|| {
            let first = lock(&self.first);
            let all: BTreeSet<u64> = first.iter().map(|(_, object)| version_of(object)).collect();
            (hash(all), first.iter().all(|(_, object)| object.version().is_some()))
        })
    }

    /// The files that the source refers to, as far as they have been opened.
    pub fn referred(&self) -> BTreeMap<u64, u64> {
        lock(&self.referred).clone()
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

    /// `object` is `None` if the file is absent.
    pub(super) fn note_referred(&self, location: &Location, object: Option<&Object>) -> Result<()> {
        let address = location.local_path().map_or_else(|| hash(location.to_string()), hash);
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
