//! Cuts a very large request into waves that are planned one after another, so that plans do not grow with the data.

use std::ops::Range;

use super::Request;
use crate::Result;
use crate::model::{Indices, Selection};

/// A plan for this many chunks takes about 15 MB, and is long enough that the pause after it does not show.
const MOST_CHUNKS: u64 = 1 << 15;
const MOST_ELEMENTS: u64 = 1 << 35;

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

/// Visits the small requests as one wave, and then each large one in as many as it needs.
pub(super) fn for_each(requests: &[Request<'_>], visit: &mut dyn FnMut(&[Part]) -> Result<()>) -> Result<()> {
    let cut = |number: &usize| find_cut(&requests[*number].selection, requests[*number].array.info().chunks.as_deref());
    let (large, small): (Vec<usize>, Vec<usize>) = (0..requests.len()).partition(|number| cut(number).is_some());
    visit(&small.into_iter().map(|request| Part { request, within: None }).collect::<Vec<_>>())?;
    for request in large {
        let Request { array, selection, .. } = &requests[request];
        let mut waiting = vec![selection.axes.iter().map(|axis| 0..axis.len()).collect::<Vec<_>>()];
        while let Some(mut first) = waiting.pop() {
            match find_cut(&Part::narrow(&first, selection), array.info().chunks.as_deref()) {
                None => visit(&[Part { request, within: Some(first) }])?,
                Some((axis, len)) => {
                    let mut second = first.clone();
                    first[axis].end = first[axis].start + len;
                    second[axis].start = first[axis].end;
                    waiting.extend([second, first]);
                }
            }
        }
    }
    Ok(())
}

/// If the selection is too large: its outermost axis that can be halved between chunks, and the first half's length.
fn find_cut(selection: &Selection, chunks: Option<&[u64]>) -> Option<(usize, u64)> {
    let elements = selection.axes.iter().map(Indices::len).fold(1, u64::saturating_mul);
    if elements <= MOST_CHUNKS {
        return None;
    }
    let chunk_len = |axis: usize| chunks.map_or(1, |chunks| chunks[axis]);
    // Halving positions that are out of order would decode their chunks twice, so such an axis counts as one chunk.
    let cells = |k: usize| match &selection.axes[k] {
        axis if axis.is_ascending() => (axis.last() / chunk_len(k) - axis.first() / chunk_len(k) + 1).min(axis.len()),
        _ => 1,
    };
    let count = (0..selection.axes.len()).map(cells).fold(1, u64::saturating_mul);
    if elements <= MOST_ELEMENTS && (chunks.is_none() || count <= MOST_CHUNKS) {
        return None;
    }
    let k = (0..selection.axes.len()).find(|k| cells(*k) > 1)?;
    let (axis, len) = (&selection.axes[k], chunk_len(k));
    let middle = (axis.get(axis.len() / 2) / len).max(axis.first() / len + 1);
    Some((k, axis.count_below(middle * len)))
}
