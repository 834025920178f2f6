//! Pieces in, decoded blocks out: plan, fetch, decode and deliver, on all threads and within the memory budget.

mod block;
mod destination;
mod execute;
mod gather;
mod item;
mod mask;
mod plan;
mod read;
mod schedule;
mod split;
mod waves;

use futures::future::try_join_all;

pub use block::Block;
pub use gather::pieces_in_any_order;
pub use mask::Mask;
pub use read::{Masking, read, read_masked};

use item::Item;
use waves::Part;

use crate::model::{ArrayNode, Indices, Piece, Selection, byte_len};
use crate::{Context, Error, Result, ResultExt};

/// The most bytes in a block, unless the consumer asks for another size.
pub const BLOCK_LEN: u64 = split::DISK.len;

/// One array's part in a run.
#[derive(Clone)]
pub struct Request<'a> {
    /// The array.
    pub array: &'a dyn ArrayNode,
    /// Positions that are in bounds, in any order.
    pub selection: Selection,
    /// The array's path within its source, for errors.
    pub path: &'a str,
    /// Whether the source is known to lie on a disk, where many small plans cost no round trips.
    pub is_local: bool,
}

/// What is done with decoded blocks.
///
/// If [`Self::IN_ORDER`], the batches of a run do not depend on the number of threads. One thread takes all the blocks
/// of a batch, in a fixed order. Every selected element is in exactly one block.
pub trait Consumer: Sync {
    /// What is gathered over one batch.
    type Batch: Send;

    /// Whether [`Self::finish`] must see the batches one at a time and in order, as repeatable float sums need.
    const IN_ORDER: bool = false;

    /// The fewest bytes that repay a batch's [`Self::begin`] and [`Self::finish`].
    fn min_batch_len(&self) -> u64 {
        0
    }

    /// The memory that one batch holds, which is taken from the budget.
    fn batch_memory(&self) -> u64 {
        0
    }

    /// The most bytes that a block should hold.
    fn block_len(&self) -> u64 {
        BLOCK_LEN
    }

    /// Starts a batch.
    fn begin(&self) -> Result<Self::Batch>;

    /// Takes a block while it is in cache.
    fn take(&self, batch: &mut Self::Batch, block: &Block<'_>) -> Result<()>;

    /// Ends a batch.
    fn finish(&self, batch: Self::Batch) -> Result<()>;

    /// Does a little work ahead of time while a server keeps the thread waiting. `false` if there is none.
    fn use_pause(&self) -> bool {
        false
    }

    /// If the piece's stored bytes can go straight to their final place, has `fill` write them there and returns `true`.
    fn take_directly(&self, _request: usize, _piece: &Piece, _fill: &mut Fill<'_>) -> Result<bool> {
        Ok(false)
    }
}

/// Writes all the bytes of a piece's span.
pub type Fill<'a> = dyn FnMut(&mut [u8]) -> Result<()> + 'a;

/// Gives `consumer` every selected element of every request, from one plan. `stage` labels the progress.
pub fn run<C: Consumer>(context: &Context, stage: &str, requests: &[Request<'_>], consumer: &C) -> Result<()> {
    let total = requests.iter().try_fold(0, |total: u64, Request { array, selection, path, .. }| {
        let len = selection.axes.iter().map(Indices::len).fold(item_size(*array).at(path)? as u64, u64::saturating_mul);
        Ok::<_, Error>(total.saturating_add(len))
    })?;
    let progress = context.progress(stage, total);
    let may_overlap = !C::IN_ORDER && consumer.batch_memory() == 0;
    waves::for_each(context, requests, may_overlap, &|parts| {
        let plan = context.stats().plan_time.time(|| {
            let items = match parts {
                [only] => context.wait(find_items(requests, only))?,
                _ => context
                    .wait(try_join_all(parts.iter().map(|part| find_items(requests, part))))?
                    .into_iter()
                    .flatten()
                    .collect(),
            };
            plan::plan(context, items, consumer.min_batch_len(), C::IN_ORDER)
        })?;
        if let Some(versions) = context.versions() {
            context.wait(versions.confirm())?;
        }
        schedule::run(context, &progress, requests, plan, consumer)
    })
}

/// Bytes per element as pieces deliver them.
fn item_size(array: &dyn ArrayNode) -> Result<usize> {
    let dtype = array.info().dtype.as_ref().map_err(Error::clone)?;
    Ok(if array.needs_resolving() { array.unresolved_size() } else { dtype.size() })
}

async fn find_items(requests: &[Request<'_>], part: &Part) -> Result<Vec<Item>> {
    let Request { array, selection, path, .. } = &requests[part.request];
    let narrowed = part.within.as_ref().map(|within| Part::narrow(within, selection));
    let mut pieces = find_pieces(*array, narrowed.as_ref().unwrap_or(selection)).await.at(path)?;
    for (k, within) in part.within.iter().flatten().enumerate() {
        let whole = Indices::range(within.clone());
        pieces.iter_mut().for_each(|piece| piece.axes[k].to = whole.take(&piece.axes[k].to));
    }
    let size = item_size(*array)?;
    let items: Vec<Item> = pieces.into_iter().map(|piece| Item::new(part.request, piece, size)).collect();
    items.iter().try_for_each(Item::check).at(path)?;
    Ok(items)
}

async fn find_pieces(array: &dyn ArrayNode, selection: &Selection) -> Result<Vec<Piece>> {
    let expected = match selection.axes.iter().map(Indices::len).fold(1, u64::saturating_mul) {
        count if i64::try_from(count).is_ok() => count,
        _ => byte_len(&selection.shape(), 1)?,
    };
    let pieces = pieces_in_any_order(array, selection).await?;
    // A hole would read as zeros, so a format's mistake here must not pass.
    let found = pieces.iter().fold(0, |sum: u64, piece| sum.saturating_add(piece.count()));
    if found != expected || pieces.iter().any(|piece| piece.axes.len() != selection.axes.len()) {
        return Err(Error::corrupt(format_args!("its stored pieces hold {found} of the {expected} selected elements")));
    }
    Ok(pieces)
}
