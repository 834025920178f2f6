//! The consumer that reads selections into memory.

use futures::future::try_join_all;

use super::block::{Runs, swap_bytes};
use super::destination::Destination;
use super::{Block, Consumer, Fill, Request, item_size, run};
use crate::model::{Axis, Buffer, Conversion, Pager, Piece, Values, byte_len, c_strides};
use crate::{Context, Error, Result, ResultExt};

/// The most of a result that gets its pages before they are known to be written. Those of zeros never are.
const PREPARED_AHEAD: usize = 256 << 20;
/// Large results gain much from huge pages, so a few slow ones are borne.
const PATIENCE_MICROS: u64 = 16_000;

struct Output<'a> {
    destination: Destination<'a>,
    strides: Vec<u64>,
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
}

struct Reader<'a>(Vec<Output<'a>>);

/// Reads every request in one plan.
pub fn read(context: &Context, requests: &[Request<'_>]) -> Result<Vec<Values>> {
    // Allocating comes first, so that a selection too large to hold is refused before its pieces are listed.
    let allocate = |request: &Request<'_>| {
        let size = item_size(request.array)?;
        Ok::<_, Error>((Buffer::zeroed(byte_len(&request.selection.shape(), size)?)?, size))
    };
    let buffers = requests.iter().map(|request| allocate(request).at(request.path));
    let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
    let pager = &Pager::new(PATIENCE_MICROS);
    let outputs = buffers.iter_mut().zip(requests).map(|((buffer, size), request)| Output {
        destination: Destination::untouched(buffer),
        strides: c_strides(&request.selection.shape(), *size as u64),
        item_size: *size,
        pager,
    });
    run(context, "reading", requests, &Reader(outputs.collect()))?;

    let finished = buffers.into_iter().zip(requests).map(|((bytes, _), request)| (bytes, request));
    let plain = |bytes, request: &Request<'_>| {
        Ok(Values {
            dtype: request.array.info().dtype.clone()?,
            shape: request.selection.shape(),
            bytes,
            heap: Vec::new(),
        })
    };
    if !requests.iter().any(|request| request.array.needs_resolving()) {
        return finished.map(|(bytes, request)| plain(bytes, request)).collect();
    }
    context.wait(try_join_all(finished.map(|(bytes, request)| async move {
        if request.array.needs_resolving() {
            return request.array.resolve(bytes, request.selection.shape()).await.at(request.path);
        }
        plain(bytes, request)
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
        let Output { destination, strides, item_size, .. } = &self.0[request];
        let runs = Runs::new(piece.offset, &piece.axes, *item_size, *item_size, strides);
        if !runs.outer.is_empty() || matches!(piece.conversion, Conversion::Custom(_)) {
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
