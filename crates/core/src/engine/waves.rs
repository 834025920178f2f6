//! Cuts a very large request into waves that are planned one after another, so that plans do not grow with the data.

use std::ops::Range;
use std::sync::Mutex;

use super::Request;
use crate::context::lock;
use crate::model::{Indices, Selection};
use crate::{Context, Result};

/// A plan for this many chunks takes about 15 MB, and is long enough that the pause after it does not show.
const MOST_CHUNKS: u64 = 1 << 15;
const MOST_ELEMENTS: u64 = 1 << 35;
/// Finding and planning a chunk of up to this many elements takes about as long as reading it.
const TINY_CHUNK: u64 = 2048;
/// A plan for this many chunks stays in a core's own cache.
const FEW_CHUNKS: u64 = 1024;

/// Part of a request.
pub(super) struct Part {
    /// The request's number.
    pub request: usize,
    /// Along each axis, which of the request's positions. `None` is all of them.
    pub within: Option<Vec<Range<u64>>>,
}

impl Part {
    pub(super) fn narrow(within: &[Range<u64>], selection: &Selection) -> Selection {
        Selection { axes: selection.axes.iter().zip(within).map(|(axis, part)| axis.slice(part.clone())).collect() }
    }
}

/// Runs one wave.
type Visit<'a> = dyn Fn(&[Part]) -> Result<()> + Sync + 'a;

/// Visits the small requests as one wave, and then each large one in as many as it needs.
///
/// With tiny chunks on a disk, planning is most of the work. So if waves `may_overlap`, each thread takes its own.
pub(super) fn for_each(
    context: &Context,
    requests: &[Request<'_>],
    may_overlap: bool,
    visit: &Visit<'_>,
) -> Result<()> {
    let chunks = |number: usize| requests[number].array.info().chunks.as_deref();
    let is_shared_out = |number: usize| {
        let is_tiny = |lens: &[u64]| lens.iter().copied().fold(1, u64::saturating_mul) <= TINY_CHUNK;
        may_overlap && requests[number].is_local && chunks(number).is_some_and(is_tiny)
    };
    let is_large = |&number: &usize| {
        let most = if is_shared_out(number) { 4 * FEW_CHUNKS } else { MOST_CHUNKS };
        find_cut(&requests[number].selection, chunks(number), most).is_some()
    };
    let whole = |request| Part { request, within: None };
    if requests.len() == 1 && !is_large(&0) {
        return visit(&[whole(0)]);
    }
    let (large, small): (Vec<usize>, Vec<usize>) = (0..requests.len()).partition(is_large);
    visit(&small.into_iter().map(whole).collect::<Vec<_>>())?;
    for request in large {
        let selection = &requests[request].selection;
        let waiting = Mutex::new(vec![selection.axes.iter().map(|axis| 0..axis.len()).collect()]);
        let next = |most_chunks| {
            let within = next_wave(&mut lock(&waiting), selection, chunks(request), most_chunks)?;
            Some([Part { request, within: Some(within) }])
        };
        let run_waves = |most_chunks| std::iter::from_fn(|| next(most_chunks)).try_for_each(|wave| visit(&wave));
        if is_shared_out(request) {
            context.on_threads(usize::MAX, || run_waves(FEW_CHUNKS))?;
        } else {
            run_waves(MOST_CHUNKS)?;
        }
    }
    Ok(())
}

/// Halves the last of the boxes that are `waiting` until it is small enough, and takes it.
fn next_wave(
    waiting: &mut Vec<Vec<Range<u64>>>,
    selection: &Selection,
    chunks: Option<&[u64]>,
    most_chunks: u64,
) -> Option<Vec<Range<u64>>> {
    let mut first = waiting.pop()?;
    while let Some((axis, len)) = find_cut(&Part::narrow(&first, selection), chunks, most_chunks) {
        let mut second = first.clone();
        first[axis].end = first[axis].start + len;
        second[axis].start = first[axis].end;
        waiting.push(second);
    }
    Some(first)
}

/// If the selection is too large: its outermost axis that can be halved between chunks, and the first half's length.
fn find_cut(selection: &Selection, chunks: Option<&[u64]>, most_chunks: u64) -> Option<(usize, u64)> {
    let elements = selection.axes.iter().map(Indices::len).fold(1, u64::saturating_mul);
    if elements <= most_chunks {
        return None;
    }
    let chunk_len = |axis: usize| chunks.map_or(1, |chunks| chunks[axis]);
    // Halving positions that are out of order would decode their chunks twice, so such an axis counts as one chunk.
    let cells = |k: usize| match &selection.axes[k] {
        axis if axis.is_ascending() => (axis.last() / chunk_len(k) - axis.first() / chunk_len(k) + 1).min(axis.len()),
        _ => 1,
    };
    let count = (0..selection.axes.len()).map(cells).fold(1, u64::saturating_mul);
    if elements <= MOST_ELEMENTS && (chunks.is_none() || count <= most_chunks) {
        return None;
    }
    let k = (0..selection.axes.len()).find(|k| cells(*k) > 1)?;
    let (axis, len) = (&selection.axes[k], chunk_len(k));
    let middle = (axis.get(axis.len() / 2) / len).max(axis.first() / len + 1);
    Some((k, axis.count_below(middle * len)))
}
