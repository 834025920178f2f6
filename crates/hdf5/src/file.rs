//! An open HDF5 file: its bytes by address, and the cache of what was parsed from them.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use hyperslab_core::context::{PerProcess, lock};
use hyperslab_core::storage::{Location, Object};
use hyperslab_core::{Error, Result, ResultExt};

use crate::cache::{Cache, Weigh};
use crate::cursor::{Cursor, Widths};
use crate::neighbours::{Neighbourhood, Role};
use crate::structure::header::{Header, kind};
use crate::structure::superblock::Superblock;
use crate::{Options, limits};

/// The cache may take this fraction of the memory budget.
const CACHE_SHARE: u64 = 16;

/// Cheap to clone.
#[derive(Clone)]
pub struct File {
    opened: Arc<Opened>,
    family: Arc<Family>,
}

/// The part of a file that can be cached, because it does not own the cache.
pub struct Opened {
    pub location: Location,
    pub object: Object,
    pub superblock: Superblock,
    /// Equal for two openings of one file.
    pub identity: u64,
}

/// What the file that the user opened shares with all the files that it leads to.
struct Family {
    neighbourhood: Neighbourhood,
    allows_incomplete: bool,
    state: PerProcess<State>,
}

#[derive(Default)]
struct State {
    cache: Cache,
    /// A cache key for each name of another file.
    numbers: Mutex<HashMap<String, u64>>,
}

/// Bytes whose signature and checksum were verified.
pub struct Block(pub Bytes);

impl Weigh for Block {
    fn weight(&self) -> usize {
        self.0.len()
    }
}

impl Weigh for Option<Arc<Opened>> {
    fn weight(&self) -> usize {
        1024
    }
}

impl Weigh for Object {
    fn weight(&self) -> usize {
        512
    }
}

impl Opened {
    async fn new(location: &Location, object: &Object) -> Result<Option<Self>> {
        let Some(superblock) = Superblock::find(object).await.at(object)? else { return Ok(None) };
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let real_path = location.local_path().and_then(|path| path.canonicalize().ok());
        let identity = real_path.map_or_else(|| hasher.hash_one(location.to_string()), |path| hasher.hash_one(path));
        Ok(Some(Self { location: location.clone(), object: object.clone(), superblock, identity }))
    }
}

impl Deref for File {
    type Target = Opened;

    fn deref(&self) -> &Opened {
        &self.opened
    }
}

impl File {
    /// `None` if the object is no HDF5 file.
    pub async fn open(location: &Location, object: &Object, options: &Options) -> Result<Option<Self>> {
        let Some(opened) = Opened::new(location, object).await? else { return Ok(None) };
        let neighbourhood = Neighbourhood::new(location, options);
        let family =
            Family { neighbourhood, allows_incomplete: options.allow_incomplete, state: PerProcess::default() };
        Self { opened: Arc::new(opened), family: Arc::new(family) }.checked().await.map(Some)
    }

    async fn checked(self) -> Result<Self> {
        self.check_writer()?;
        if let Some(block) = self.superblock.driver {
            self.superblock.check_whole(&self.read(block.saturating_add(8), 8).await?).at(&self.object)?;
        }
        let Some(extension) = self.superblock.extension else { return Ok(self) };
        let extension = Header::read(&self, extension).await.at(&self.object)?;
        if let Some(len) = extension.find(kind::FILE_SPACE).and_then(|message| self.page_len(&message.body).ok()) {
            self.object.set_page_len(len);
        }
        if let Some(info) = extension.find(kind::DRIVER_INFO) {
            self.superblock.check_whole(info.body.get(1..).unwrap_or_default()).at(&self.object)?;
        }
        // The newest metadata is in that image, and what lies at its addresses is stale.
        if extension.find(kind::CACHE_IMAGE).is_some() {
            return Err(Error::unsupported("a metadata cache image (`h5clear --image` removes it)").at(&self.object));
        }
        Ok(self)
    }

    /// Fails unless the file space info message is of version 1 and names the paged strategy.
    fn page_len(&self, message: &[u8]) -> Result<u64> {
        self.cursor(message, "file space info").signature(&[1, 1])?.skip(1 + self.widths().length)?.length()
    }

    /// The HDF5 file that this one calls `name`, or `None` if there is none.
    pub async fn neighbour(&self, name: &str, role: Role) -> Result<Option<Self>> {
        let relative = |opened| Self { opened, family: self.family.clone() };
        let load = Box::pin(async {
            let Some((location, object)) = self.family.neighbourhood.open(&self.location, name, role).await? else {
                return Ok(None);
            };
            let opened = Opened::new(&location, &object).await?;
            let opened = opened.ok_or_else(|| Error::corrupt("this is not an HDF5 file").at(&object))?;
            Ok(Some(relative(Arc::new(opened)).checked().await?.opened))
        });
        Ok(Option::clone(&*self.cached(self.number_of(name), 0, load).await?).map(relative))
    }

    /// The file of raw data that this one calls `name`.
    pub async fn raw_neighbour(&self, name: &str) -> Result<Object> {
        let load = async {
            let found = self.family.neighbourhood.open(&self.location, name, Role::Storage).await?;
            Ok(found.ok_or_else(|| Role::Storage.missing(name))?.1)
        };
        Ok(Object::clone(&*self.cached(self.number_of(name), 0, load).await?))
    }

    fn number_of(&self, name: &str) -> u64 {
        let state = self.family.state.get();
        let mut numbers = lock(&state.numbers);
        let next = numbers.len() as u64;
        *numbers.entry(name.to_owned()).or_insert(next)
    }

    pub fn allows_incomplete(&self) -> bool {
        self.family.allows_incomplete
    }

    pub fn widths(&self) -> Widths {
        self.superblock.widths
    }

    pub fn cursor<'a>(&self, bytes: &'a [u8], what: &'static str) -> Cursor<'a> {
        Cursor::new(bytes, self.widths(), what)
    }

    /// Where the `len` bytes at `address` lie in the object.
    pub fn range(&self, address: u64, len: u64) -> Result<std::ops::Range<u64>> {
        let start = self.superblock.base.saturating_add(address);
        let range = start..start.saturating_add(len);
        self.object.check_range(&range).map(|()| range)
    }

    pub async fn read(&self, address: u64, len: u64) -> Result<Bytes> {
        let start = self.range(address, len)?.start;
        limits::check("bytes in one structure", len, limits::STRUCTURE_LEN)?;
        self.family.state.get().cache.read(&self.object, start, len).await
    }

    /// Reads a structure whose length is not known yet: `guess` bytes, or as many as there are.
    pub async fn read_up_to(&self, address: u64, guess: u64) -> Result<Bytes> {
        let available = self.object.len() - self.range(address, 1)?.start;
        self.read(address, guess.min(available)).await
    }

    /// The `len` bytes at `address`, for keeping, given the `start` that a guess has brought.
    pub async fn complete(&self, address: u64, start: &[u8], len: u64) -> Result<Bytes> {
        match usize::try_from(len).ok().and_then(|len| start.get(..len)) {
            Some(whole) => Ok(Bytes::copy_from_slice(whole)),
            None => Ok(Bytes::copy_from_slice(&self.read(address, len).await?)),
        }
    }

    /// `len` bytes that begin with `signature` and are followed by their checksum.
    pub async fn block(&self, what: &'static str, signature: &[u8], address: u64, len: u64) -> Result<Bytes> {
        let load = async {
            let bytes = self.read(address, len.saturating_add(4)).await?;
            self.verified(what, signature, &bytes, len).map(Block)
        };
        Ok(self.cached(address, len, load).await?.0.clone())
    }

    /// A copy of the first `len` of `bytes`, if they begin with `signature` and are followed by their checksum.
    pub fn verified(&self, what: &'static str, signature: &[u8], bytes: &[u8], len: u64) -> Result<Bytes> {
        self.cursor(bytes, what).signature(signature)?;
        self.cursor(bytes, what).skip(len as usize)?.checksum()?;
        Ok(Bytes::copy_from_slice(&bytes[..len as usize]))
    }

    /// The structure at `address`, from the cache or else from `load`. `variant` is whatever else `load` depends on.
    pub async fn cached<T: Weigh>(
        &self,
        address: u64,
        variant: u64,
        load: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let (state, key) = (self.family.state.get(), [self.object.id(), address, variant]);
        if let Some(known) = state.cache.get(key) {
            return Ok(known);
        }
        let capacity = usize::try_from(self.object.context().memory() / CACHE_SHARE).unwrap_or(usize::MAX);
        // Boxing keeps the futures of the usual case, a hit, small.
        Box::pin(state.cache.get_or_load(key, capacity, load)).await
    }

    pub fn if_cached<T: Weigh>(&self, address: u64) -> Option<Arc<T>> {
        self.family.state.get().cache.get([self.object.id(), address, 0])
    }
}
