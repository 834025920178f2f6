//! One version of one file.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, ready, try_join_all};

use super::blocks;
use crate::model::Buffer;
use crate::{Context, Error, Result, ResultExt};

/// Bytes on their way. Dropping this gives up on them.
pub type Fetch = BoxFuture<'static, Result<Bytes>>;

/// Storage that answers at once, on the thread that asks.
pub trait Disk: Send + Sync {
    /// Fills `buffer` from `offset` on.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;

    /// Fails if the file is no longer the one that was opened. Called after reads, before their bytes are trusted.
    fn check_unchanged(&self) -> Result<()>;

    /// Has the system start on a range that will soon be read, if it can.
    fn announce(&self, _range: Range<u64>) {}

    /// See [`Object::is_current`].
    fn is_current(&self) -> bool {
        false
    }

    /// See [`Object::version`].
    fn version(&self) -> Option<String> {
        None
    }
}

/// Storage that takes a while to answer, and can answer many requests at once.
pub trait Server: Send + Sync {
    /// Starts fetching a range that is in bounds and not empty. The work goes on without the future being polled.
    /// The back end counts its requests and bytes in the context's statistics.
    fn fetch(&self, range: Range<u64>) -> Fetch;

    /// What requests cost.
    fn link(&self) -> Link;

    /// See [`Object::version`].
    fn version(&self) -> Option<String> {
        None
    }
}

/// How requests to a server are best sized.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// The bytes that one connection delivers in the time that it waits for a first byte.
    pub bytes_per_round_trip: u64,
    /// How many requests are served at once.
    pub connections: usize,
    /// How much is worth fetching on the chance that it saves a round trip.
    pub read_ahead: u64,
}

impl Link {
    /// An object store such as S3: about 60 ms to a first byte, and then about 90 MB/s on each connection.
    pub fn to_cloud(connections: usize) -> Self {
        let bytes_per_round_trip = 5_400_000;
        // On a single connection, a guess holds up what is needed.
        Self { bytes_per_round_trip, connections, read_ahead: if connections > 1 { bytes_per_round_trip } else { 0 } }
    }
}

/// The two ways to get at bytes.
pub enum Backend {
    /// Read by the thread that needs them.
    Disk(Box<dyn Disk>),
    /// Requested ahead.
    Server(Box<dyn Server>),
}

/// One version of one file, of known length. Cheap to clone. Its errors name it.
#[derive(Clone)]
pub struct Object(Arc<Inner>);

struct Inner {
    id: u64,
    name: String,
    len: u64,
    backend: Backend,
    context: Context,
    foresight: blocks::Foresight,
}

impl Object {
    /// `name` is shown in errors, so it holds no secret.
    pub fn new(name: String, len: u64, backend: Backend, context: &Context) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, foresight) = (NEXT_ID.fetch_add(1, Relaxed), blocks::Foresight::default());
        Self(Arc::new(Inner { id, name, len, backend, context: context.clone(), foresight }))
    }

    /// A number that no other object in this process has.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// A handle that does not keep it open, and has no strong count left once it is closed.
    pub(crate) fn downgrade(&self) -> Weak<dyn Send + Sync> {
        Arc::<Inner>::downgrade(&self.0)
    }

    /// The length in bytes.
    #[inline]
    pub fn len(&self) -> u64 {
        self.0.len
    }

    /// Whether the length is zero.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The context in which it was opened.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    pub(super) fn foresight(&self) -> &blocks::Foresight {
        &self.0.foresight
    }

    /// What requests cost, or `None` if it is on a disk.
    pub fn link(&self) -> Option<Link> {
        match &self.0.backend {
            Backend::Disk(_) => None,
            Backend::Server(server) => Some(server.link()),
        }
    }

    /// Text that is the same in any process for this content of this file, and for no other. `None` if the storage
    /// gives nothing to go by.
    pub fn version(&self) -> Option<String> {
        match &self.0.backend {
            Backend::Disk(disk) => disk.version(),
            Backend::Server(server) => Some(format!("{self} {} {}", self.len(), server.version()?)),
        }
    }

    /// Whether its address is sure to lead to this version still. Quicker than opening it again, and asks no server.
    pub fn is_current(&self) -> bool {
        matches!(&self.0.backend, Backend::Disk(disk) if disk.is_current())
    }

    /// Fails unless `range` lies within the object.
    pub fn check_range(&self, range: &Range<u64>) -> Result<()> {
        if range.start <= range.end && range.end <= self.len() {
            return Ok(());
        }
        let cause = format_args!("truncated or damaged: bytes {range:?} are needed, but it has only {}", self.len());
        Err(Error::corrupt(cause).at(self))
    }

    /// Reads metadata. From a server it comes in cached blocks, so that what lies nearby costs no further request.
    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check_range(&range)?;
        match &self.0.backend {
            Backend::Server(_) if !range.is_empty() => blocks::read(self, range).await,
            _ => self.read_now(range),
        }
    }

    /// Like [`Self::read`], for the `len` bytes at `offset` or as many of them as there are.
    pub async fn read_up_to(&self, offset: u64, len: u64) -> Result<Bytes> {
        self.read(offset..offset.saturating_add(len).min(self.len()).max(offset)).await
    }

    /// Gets bulk data, which is not kept in the cache. A server starts on it at once, in parts if it is large.
    pub fn fetch(&self, range: Range<u64>) -> Fetch {
        if let Err(error) = self.check_range(&range) {
            return ready(Err(error)).boxed();
        }
        let object = self.clone();
        match &self.0.backend {
            Backend::Server(_) if !range.is_empty() => {
                blocks::cached(self, &range).unwrap_or_else(|| self.request(range))
            }
            _ => async move { object.read_now(range) }.boxed(),
        }
    }

    /// Asks the server, whatever the cache holds.
    pub(super) fn request(&self, range: Range<u64>) -> Fetch {
        let Backend::Server(server) = &self.0.backend else { return self.fetch(range) };
        let len = range.end - range.start;
        let part_len = len.div_ceil(len.div_ceil(server.link().bytes_per_round_trip.max(1)).max(1));
        let starts = range.clone().step_by(part_len.max(1) as usize);
        let parts = try_join_all(starts.map(|start| server.fetch(start..range.end.min(start + part_len))));
        let name = self.0.name.clone();
        async move {
            let bytes = join(parts.await.at(&name)?)?;
            if bytes.len() as u64 != len {
                return Err(Error::corrupt(format_args!("asked for {len} bytes, got {}", bytes.len())).at(name));
            }
            Ok(bytes)
        }
        .boxed()
    }

    fn read_now(&self, range: Range<u64>) -> Result<Bytes> {
        self.context().check_interrupt()?;
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let mut buffer = Buffer::zeroed(range.end - range.start).at(self)?;
        self.read_at(range.start, &mut buffer)?;
        self.check_unchanged()?;
        Ok(Bytes::from_owner(buffer))
    }

    /// Fills `buffer` from `offset` on, and blocks until it is done. Follow with [`Self::check_unchanged`].
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let range = offset..offset.saturating_add(buffer.len() as u64);
        self.check_range(&range)?;
        let stats = self.context().stats();
        stats.fetch_time.time(|| match &self.0.backend {
            Backend::Disk(disk) => {
                stats.requests.add(1);
                stats.bytes_fetched.add(buffer.len() as u64);
                disk.read_at(offset, buffer).at(self)
            }
            Backend::Server(_) => self.context().wait(self.fetch(range)).map(|bytes| buffer.copy_from_slice(&bytes)),
        })
    }

    /// See [`Disk::announce`].
    pub(crate) fn announce(&self, range: Range<u64>) {
        if let Backend::Disk(disk) = &self.0.backend {
            disk.announce(range);
        }
    }

    /// Fails if the file has changed since it was opened. A server checks that with each request instead.
    pub fn check_unchanged(&self) -> Result<()> {
        match &self.0.backend {
            Backend::Disk(disk) => disk.check_unchanged().at(self),
            Backend::Server(_) => Ok(()),
        }
    }
}

/// The parts one after another, copied only if there are several.
pub(super) fn join(mut parts: Vec<Bytes>) -> Result<Bytes> {
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    let mut whole = Buffer::zeroed(parts.iter().map(|part| part.len() as u64).sum())?;
    let mut at = 0;
    for part in parts {
        whole[at..at + part.len()].copy_from_slice(&part);
        at += part.len();
    }
    Ok(Bytes::from_owner(whole))
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}
