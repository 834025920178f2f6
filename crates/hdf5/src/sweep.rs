//! Looks at many small structures in a file on a disk, on all threads and past the cache.

use hyperslab_core::Result;
use hyperslab_core::codec::with_scratch;

use crate::file::File;

/// Copying more unwanted bytes than this takes longer than another call to the system.
const LONGEST_GAP: u64 = 2 << 10;
/// What is read at once stays in a core's own cache.
const MOST_AT_ONCE: usize = 64;
/// This many repay starting a thread. The files of a fuzzer are small.
const PER_TASK: usize = if cfg!(fuzzing) { 4 } else { 128 };

/// Whether a sweep is quicker than reading `count` structures in turn.
pub fn pays(file: &File, count: usize) -> bool {
    count > PER_TASK && file.object.link().is_none()
}

/// `look` at the number of each address, and at the `len` bytes from there on or as many as the file has.
pub fn sweep<R: Send + Default>(
    file: &File,
    addresses: impl Iterator<Item = u64>,
    len: u64,
    look: impl Fn(usize, &[u8]) -> R + Sync,
) -> Result<Vec<R>> {
    let start_of = |address| file.range(address, 0).map_or(file.object.len(), |range| range.start);
    let end_of = |start: u64| file.object.len().min(start.saturating_add(len));
    let mut places: Vec<(u64, usize)> = addresses.map(start_of).zip(0..).collect();
    places.sort();
    let look_at_some = |places: &&[(u64, usize)]| {
        let mut seen = Vec::with_capacity(places.len());
        for near in places.chunk_by(|a, b| b.0 - a.0 <= len + LONGEST_GAP).flat_map(|run| run.chunks(MOST_AT_ONCE)) {
            let first = near[0].0;
            with_scratch((end_of(near[near.len() - 1].0) - first) as usize, |bytes| {
                file.object.read_at(first, bytes)?;
                let within = |start: u64| &bytes[(start - first) as usize..(end_of(start) - first) as usize];
                seen.extend(near.iter().map(|(start, n)| look(*n, within(*start))));
                Ok(())
            })?;
        }
        file.object.check_unchanged().map(|()| seen)
    };
    let seen = file.object.context().map_parallel(&places.chunks(PER_TASK).collect::<Vec<_>>(), look_at_some)?;
    let mut results: Vec<R> = places.iter().map(|_| R::default()).collect();
    places.iter().zip(seen.into_iter().flatten()).for_each(|((_, n), result)| results[*n] = result);
    Ok(results)
}
