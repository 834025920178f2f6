//! Finds the files of an array's chunks, with few requests and few bytes if they lie on a server.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use futures::future::{FutureExt, join_all, try_join};
use futures::{StreamExt, TryStreamExt, stream};
use hyperslab_core::context::lock;
use hyperslab_core::model::Tiling;
use hyperslab_core::storage::{Location, Object};
use hyperslab_core::{Result, ResultExt};
use lru::LruCache;

use super::documents::unless_absent;
use crate::format::metadata::Storage;
use crate::format::shard::{ShardIndex, Sharding};

/// Enough to fill every connection.
pub(super) const AT_ONCE: usize = 256;
/// The keys in one answer to a listing.
const PAGE: u64 = 1000;
/// Looking up this many files on a disk repays starting a thread.
const FILES_PER_TASK: usize = 64;
/// One connection brings this much in less than a round trip.
const LONGEST_HEAD: u64 = 4 << 20;
/// Up to this length, a file on a disk is found in more time than it is read.
const LONGEST_HELD: u64 = 20 << 10;
const MOST_REMEMBERED: u64 = 4096;

/// One version of a chunk's or a shard's file.
#[derive(Clone)]
pub(super) struct File {
    pub object: Object,
    /// Only for a shard.
    index: Option<Arc<OnceLock<Arc<ShardIndex>>>>,
}

/// The files that an array's small reads have met, with their versions. Every read checks its files anew, and takes
/// these while they are the same: the engine's cache knows them, and a shard's index is read once.
pub(super) struct Files(Mutex<LruCache<String, (String, File)>>);

impl Default for Files {
    fn default() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }
}

impl File {
    pub async fn index(&self, sharding: &Sharding) -> Result<Arc<ShardIndex>> {
        if let Some(index) = self.index.as_ref().and_then(|index| index.get()) {
            return Ok(index.clone());
        }
        self.keep_index(sharding, &self.object.fetch(sharding.index_range(self.object.len()).at(&self.object)?).await?)
    }

    fn keep_index(&self, sharding: &Sharding, stored: &[u8]) -> Result<Arc<ShardIndex>> {
        let index = Arc::new(sharding.index(stored, self.object.len()).at(&self.object)?);
        Ok(self.index.as_ref().map_or(&index, |kept| kept.get_or_init(|| index.clone())).clone())
    }
}

impl Files {
    /// The file of each key below `folder`, or `None` where there is none. `shape` is the array's.
    pub async fn open(
        &self,
        folder: &Location,
        storage: &Storage,
        shape: &[u64],
        keys: &[String],
    ) -> Result<Vec<Option<File>>> {
        let (files, fixed) = try_join(self.find(folder, storage, shape, keys), folder.fixed_contents()).await?;
        if let Some(contents) = fixed {
            keys.iter()
                .zip(&files)
                .try_for_each(|(key, file)| contents.check(key, file.as_ref().map(|f| &f.object)))?;
        }
        Ok(files)
    }

    async fn find(
        &self,
        folder: &Location,
        storage: &Storage,
        shape: &[u64],
        keys: &[String],
    ) -> Result<Vec<Option<File>>> {
        let current = |key: &String| {
            let known = lock(&self.0).get(key).map(|(_, file)| file.clone());
            known.filter(|file| file.object.is_current()).map(Some)
        };
        if keys.len() <= FILES_PER_TASK
            && let Some(files) = keys.iter().map(current).collect()
        {
            return Ok(files);
        }
        let mut files = look_up(folder, storage, shape, keys).await?;
        let index_len = storage.layout.sharding.as_ref().map_or(1, Sharding::index_len);
        let room = (folder.context().cache_capacity() / 8 / index_len).min(MOST_REMEMBERED) as usize;
        if keys.len() <= room.min(AT_ONCE) {
            let found = keys.iter().zip(&mut files).filter_map(|(key, file)| Some((key, file.as_mut()?)));
            found.for_each(|(key, file)| self.recognise(key, file, room));
        }
        Ok(files)
    }

    fn recognise(&self, key: &String, file: &mut File, room: usize) {
        let Some(version) = file.object.version() else { return };
        let mut known = lock(&self.0);
        match known.get(key) {
            Some((then, same)) if *then == version => *file = same.clone(),
            _ => drop(known.put(key.clone(), (version, file.clone()))),
        }
        if known.len() > room {
            known.pop_lru();
        }
    }
}

async fn look_up(folder: &Location, storage: &Storage, shape: &[u64], keys: &[String]) -> Result<Vec<Option<File>>> {
    let (context, layout) = (folder.context(), &storage.layout);
    let file = |object| File { object, index: layout.sharding.as_ref().map(|_| Arc::default()) };
    let file_len = layout.file_shape().iter().fold(storage.dtype.size() as u64, |len, n| len.saturating_mul(*n));
    // Compressing can add a little, and text is longer than its slots.
    let is_plain = layout.sharding.is_none() && !storage.dtype.has_slots();
    let head_len = if is_plain { (file_len.min(LONGEST_HEAD) * 65 / 64) + 1024 } else { Object::HEAD_LEN };
    let open =
        async |location: Result<Location>| Ok(unless_absent(location?.open_with_head(head_len).await)?.map(file));
    if folder.local_path().is_some() {
        // The files of smaller reads are remembered, and the engine's cache may have their chunks.
        let holds = is_plain
            && keys.len() > AT_ONCE
            && head_len <= LONGEST_HELD
            && head_len * keys.len() as u64 <= context.memory() / 32;
        let open_some = async |keys: &[String]| {
            if !holds {
                return open_in_turn(keys.iter().map(|key| open(folder.child(key)))).await;
            }
            let opened = folder.open_and_hold(keys, head_len).await?;
            opened.into_iter().map(|object| Ok(unless_absent(object)?.map(file))).collect()
        };
        let tasks: Vec<_> = keys.chunks(FILES_PER_TASK).collect();
        return Ok(context.map_parallel(&tasks, |keys| context.wait(open_some(keys)))?.into_iter().flatten().collect());
    }
    // A small shard comes whole as it is opened. Of a large one, the index is needed first.
    let ending =
        layout.sharding.as_ref().filter(|sharding| !sharding.index_at_start && file_len > 2 * Object::HEAD_LEN);
    // Opening a file on a server brings its start. That saves a round trip if it stays in the cache until it is
    // decoded, and doubles the traffic if not. A listing tells as much about a thousand files, and brings no data.
    let brought = file_len.min(head_len).saturating_mul(keys.len() as u64);
    let is_too_much = ending.is_none() && brought > context.memory() / 32;
    let grid = Tiling::new(shape, layout.file_shape());
    let listed = if is_too_much { list_folders_of(folder, keys, &grid).await } else { HashMap::new() };
    let open_remote = async |key: &String| {
        context.check_interrupt()?;
        let location = listed.get(key).cloned().map_or_else(|| folder.child(key), Ok)?;
        let Some(sharding) = ending else { return open(Ok(location)).await };
        match unless_absent(location.open_at_end(sharding.index_len()).await)? {
            Some(Some((object, end))) => {
                sharding.index_range(object.len()).at(&object)?;
                let shard = file(object);
                shard.keep_index(sharding, &end).map(|_| Some(shard))
            }
            Some(None) => open(Ok(location)).await,
            None => Ok(None),
        }
    };
    stream::iter(0..keys.len()).map(|n| open_remote(&keys[n]).boxed()).buffered(AT_ONCE).try_collect().await
}

/// A disk answers at once, so nothing is gained by joining.
async fn open_in_turn<T>(openings: impl Iterator<Item = impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let mut opened = Vec::with_capacity(openings.size_hint().0);
    for opening in openings {
        opened.push(opening.await?);
    }
    Ok(opened)
}

/// What listings tell of the keys. Some servers do not list, so a key that is not here may still exist.
async fn list_folders_of(folder: &Location, keys: &[String], grid: &Tiling) -> HashMap<String, Location> {
    let mut wanted = BTreeMap::<String, u64>::new();
    for key in keys {
        *wanted.entry(key[..key.rfind('/').map_or(0, |slash| slash + 1)].to_owned()).or_default() += 1;
    }
    let in_subfolders = keys.first().is_some_and(|key| key.contains('/'));
    let siblings = grid.counts().last().copied().filter(|_| in_subfolders).unwrap_or(grid.count());
    // Pages come one after another, so a few files of very many are quicker to open.
    wanted.retain(|_, count| siblings / PAGE <= *count / 64);
    let list = async |prefix: String| {
        let entries = async { folder.child(&prefix)?.list().await }.await.unwrap_or_default();
        entries.into_iter().map(move |entry| (format!("{prefix}{}", entry.name), entry.location))
    };
    join_all(wanted.into_keys().map(list)).await.into_iter().flatten().collect()
}
