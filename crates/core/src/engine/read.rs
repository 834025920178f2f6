//! The consumer that reads selections into memory.

use std::ops::Range;

use futures::future::try_join_all;

use super::block::{Runs, swap_bytes};
use super::destination::Destination;
use super::{Block, Consumer, Fill, Mask, Request, item_size, run};
use crate::codec::with_scratch;
use crate::model::{Axis, Buffer, Conversion, Indices, Pager, Piece, Values, byte_len, c_strides};
use crate::{Context, Error, Result, ResultExt};

/// The most of a result that gets its pages before they are known to be written. Those of zeros never are.
const PREPARED_AHEAD: usize = 256 << 20;
/// Large results gain much from huge pages, so a few slow ones are borne.
const PATIENCE_MICROS: u64 = 16_000;

/// Keeps only some cells of a selection. In the result, one axis stands for those that the mask spans.
#[derive(Clone)]
pub struct Masking<'a> {
    /// The cells to keep.
    pub mask: &'a Mask,
    /// The axes of the selection that its box spans.
    pub axes: Range<usize>,
}

struct Output<'a> {
    destination: Destination<'a>,
    /// Those of the whole selection, masked or not.
    strides: Vec<u64>,
    masking: Option<&'a Masking<'a>>,
    item_size: usize,
    pager: &'a Pager,
}

impl Output<'_> {
    /// Gets the pages between a part's first and last element, which are nearly always its lowest and highest.
    fn prepare(&self, axes: &[Axis]) {
        let ends = |pick: fn(u64, u64) -> u64| {
            axes.iter().zip(&self.strides).map(|(a, stride)| pick(a.to.first(), a.to.last()) * stride).sum::<u64>()
        };
        self.destination.prepare(ends(u64::min) as usize..ends(u64::max) as usize + self.item_size, self.pager);
    }

    /// Copies the chosen cells of a block, by way of scratch space that stays in cache.
    ///
    /// # Safety
    /// No other thread may have a block with any of its positions.
    unsafe fn take_chosen(&self, block: &Block<'_>, Masking { mask, axes }: &Masking<'_>) -> Result<()> {
        let (shape, size, cell_len) = (block.shape(), self.item_size, self.strides[axes.end - 1]);
        let gathered = |(axis, stride): (&Axis, u64)| Axis {
            from: Indices::even(0, stride as i64, axis.to.len()),
            to: axis.to.clone(),
        };
        let axes: Vec<Axis> = block.axes.iter().zip(c_strides(&shape, size as u64)).map(gathered).collect();
        let (runs, count) = (Runs::new(0, &axes, size, size, &self.strides), mask.count());
        let output = |at: u64, len: u64| {
            self.destination.prepare(at as usize..(at + len) as usize, self.pager);
            // SAFETY: each position of the selection has at most one place in the result, and these are the block's.
            unsafe { self.destination.part(at as usize, len as usize) }
        };
        with_scratch(byte_len(&shape, size)? as usize, |gathered| {
            block.gather(gathered)?;
            runs.for_each(|from, to| {
                let (mut rest, mut at) = (&gathered[from..from + runs.len * size], to as u64);
                while !rest.is_empty() {
                    let (number, skipped) = (at / cell_len, at % cell_len);
                    let (earlier, first) = (number / mask.cells() * count, number % mask.cells());
                    // A run may begin or end within a cell, and go on into the next box.
                    let whole = if skipped == 0 { (rest.len() as u64 / cell_len).min(mask.cells() - first) } else { 0 };
                    let (cells, len) = match whole {
                        0 => (first..first + 1, (cell_len - skipped).min(rest.len() as u64)),
                        _ => (first..first + whole, cell_len),
                    };
                    let (places, taken) = (mask.places(cells.clone()), whole.max(1) * len);
                    if !places.is_empty() {
                        let output =
                            output((earlier + places.start) * cell_len + skipped, (places.end - places.start) * len);
                        mask.copy(cells, &rest[..taken as usize], len as usize, output);
                    }
                    (rest, at) = (&rest[taken as usize..], at + taken);
                }
            });
            Ok(())
        })
    }
}

struct Reader<'a>(Vec<Output<'a>>);

/// Reads every request in one plan.
pub fn read(context: &Context, requests: &[Request<'_>]) -> Result<Vec<Values>> {
    read_masked(context, requests, &[])
}

/// Like [`read`], with a masking for some of the requests, by their numbers.
pub fn read_masked(
    context: &Context,
    requests: &[Request<'_>],
    maskings: &[Option<Masking<'_>>],
) -> Result<Vec<Values>> {
    let masking_of = |number: usize| maskings.get(number).and_then(Option::as_ref);
    // Allocating comes first, so that a selection too large to hold is refused before its pieces are listed.
    let allocate = |number: usize, request: &Request<'_>| {
        let (size, mut shape) = (item_size(request.array)?, request.selection.shape());
        if let Some(Masking { mask, axes }) = masking_of(number) {
            byte_len(&shape, size)?;
            if shape.splice(axes.clone(), [mask.count()]).product::<u64>() != mask.cells() {
                return Err(Error::internal("a mask does not fit its axes"));
            }
        }
        Ok((Buffer::zeroed(byte_len(&shape, size)?)?, size, shape))
    };
    let buffers = requests.iter().enumerate().map(|(number, request)| allocate(number, request).at(request.path));
    let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
    let pager = &Pager::new(PATIENCE_MICROS);
    let outputs = buffers.iter_mut().zip(requests).zip(0..).map(|(((buffer, size, _), request), number)| Output {
        destination: Destination::untouched(buffer),
        strides: c_strides(&request.selection.shape(), *size as u64),
        masking: masking_of(number),
        item_size: *size,
        pager,
    });
    run(context, "reading", requests, &Reader(outputs.collect()))?;

    let finished = buffers.into_iter().zip(requests);
    let plain = |bytes, shape, request: &Request<'_>| {
        Ok(Values { dtype: request.array.info().dtype.clone()?, shape, bytes, heap: Vec::new() })
    };
    if !requests.iter().any(|request| request.array.needs_resolving()) {
        return finished.map(|((bytes, _, shape), request)| plain(bytes, shape, request)).collect();
    }
    context.wait(try_join_all(finished.map(|((bytes, _, shape), request)| async move {
        if request.array.needs_resolving() {
            return request.array.resolve(bytes, shape).await.at(request.path);
        }
        plain(bytes, shape, request)
    })))
}

impl Consumer for Reader<'_> {
    type Batch = ();

    fn begin(&self) -> Result<()> {
        Ok(())
    }

    fn take(&self, (): &mut (), block: &Block<'_>) -> Result<()> {
        // The result starts as zeros, and pages that are never written cost no memory.
        let is_one_element = block.bytes.len() == block.item_size && !matches!(block.conversion, Conversion::Custom(_));
        if is_one_element && block.bytes.iter().all(|byte| *byte == 0) {
            return Ok(());
        }
        let output = &self.0[block.request];
        if let Some(masking) = output.masking {
            // SAFETY: as below.
            return unsafe { output.take_chosen(block, masking) };
        }
        output.prepare(block.axes);
        // SAFETY: pieces hold each position once, and each part of a piece goes to one thread.
        unsafe { block.scatter(&output.destination, &output.strides) }
    }

    fn finish(&self, (): ()) -> Result<()> {
        Ok(())
    }

    fn use_pause(&self) -> bool {
        self.0.iter().any(|output| output.destination.prepare_next(PREPARED_AHEAD, output.pager))
    }

    fn take_directly(&self, request: usize, piece: &Piece, fill: &mut Fill<'_>) -> Result<bool> {
        let Output { destination, strides, item_size, masking, .. } = &self.0[request];
        let runs = Runs::new(piece.offset, &piece.axes, *item_size, *item_size, strides);
        if masking.is_some() || !runs.outer.is_empty() || matches!(piece.conversion, Conversion::Custom(_)) {
            return Ok(false);
        }
        self.0[request].prepare(&piece.axes);
        // SAFETY: as in `take`; the one run is exactly this piece's positions.
        let output = unsafe { destination.part(runs.to as usize, runs.len * item_size) };
        fill(output)?;
        if let Conversion::Swap(word) = piece.conversion {
            swap_bytes(output, word);
        }
        Ok(true)
    }
}
