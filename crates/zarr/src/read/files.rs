//! Finds the files of an array's chunks, with few requests and few bytes if they lie on a server.

use std::collections::{BTreeMap, HashMap};

use futures::future::{FutureExt, join_all};
use futures::{StreamExt, TryStreamExt, stream};
use hyperslab_core::Result;
use hyperslab_core::storage::{Location, Object};

use super::documents::open_if_present;

/// Enough to fill every connection.
pub(super) const AT_ONCE: usize = 256;
/// The keys in one answer to a listing.
const PAGE: u64 = 1000;

/// The file of each key below `folder`, or `None` where there is none. `file_len` is the most that one may hold, and
/// `siblings` the most that one subfolder may.
pub(super) async fn open_all(
    folder: &Location,
    keys: &[String],
    file_len: u64,
    siblings: u64,
) -> Result<Vec<Option<Object>>> {
    // Opening a file on a server brings its start. That saves a round trip if it stays in the cache until it is
    // decoded, and doubles the traffic if not. A listing tells as much about a thousand files, and brings no data.
    let brought = file_len.min(Object::HEAD_LEN).saturating_mul(keys.len() as u64);
    let is_too_much = folder.local_path().is_none() && brought > folder.context().memory() / 32;
    let listed = if is_too_much { list_folders_of(folder, keys, siblings).await } else { HashMap::new() };
    let open = |key: &String| {
        let location = listed.get(key).cloned().map_or_else(|| folder.child(key), Ok);
        async move {
            folder.context().check_interrupt()?;
            open_if_present(&location?).await
        }
        .boxed()
    };
    stream::iter(0..keys.len()).map(|n| open(&keys[n])).buffered(AT_ONCE).try_collect().await
}

/// What listings tell of the keys. Some servers do not list, so a key that is not here may still exist.
async fn list_folders_of(folder: &Location, keys: &[String], siblings: u64) -> HashMap<String, Location> {
    let mut wanted = BTreeMap::<String, u64>::new();
    for key in keys {
        *wanted.entry(key[..key.rfind('/').map_or(0, |slash| slash + 1)].to_owned()).or_default() += 1;
    }
    // Pages come one after another, so a few files of very many are quicker to open.
    wanted.retain(|_, count| siblings / PAGE <= *count / 64);
    let list = async |prefix: String| {
        let entries = async { folder.child(&prefix)?.list().await }.await.unwrap_or_default();
        entries.into_iter().map(move |entry| (format!("{prefix}{}", entry.name), entry.location))
    };
    join_all(wanted.into_keys().map(list)).await.into_iter().flatten().collect()
}
