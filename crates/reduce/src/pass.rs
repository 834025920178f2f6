//! One pass over an array: the engine's consumer, which shows each block to every tally.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use hyperslab_core::context::lock;
use hyperslab_core::engine::{self, Block, Consumer, Request};
use hyperslab_core::model::{ArrayNode, Buffer, DataType, Indices, Selection, Values, byte_len};
use hyperslab_core::{Context, Result};

use crate::Input;
use crate::masks::Waiting;
use crate::patches::Patches;
use crate::stored::Line;
use crate::tile::{Place, Tile};

/// Physical values are made this many at a time, so that they stay in a core's own cache.
const STAGED: u64 = 1 << 14;
/// Merging a cell costs about as much as taking four elements, so a batch should bring each cell this many.
const ELEMENTS_PER_CELL: u64 = 256;
/// Batches grow no further than leaves this many to share among the threads.
const FEWEST_BATCHES: u64 = 32;
/// Frames with more cells than this are taken a band at a time, so that a patch stays in cache and merges are rare.
const MOST_BUSY_CELLS: u64 = 2 << 20;
const BAND_CELLS: u64 = 512 << 10;
/// Weights or cells beyond this many bytes leave a core's own cache between frames.
pub(crate) const CACHED: u64 = 256 << 10;
/// A block of several frames stays in the cache that the cores share, up to about this size.
const LARGEST_BLOCK: u64 = 9 << 20;
/// The most that the engine puts in a batch by itself.
const USUAL_BATCH: u64 = 8 << 20;

/// How elements reach the cells of a tally.
pub(crate) trait Kernel: Sync {
    /// Bytes per cell in a patch, and in the totals.
    fn cell_sizes(&self) -> (usize, usize);

    /// Adds a tile to the patches.
    fn take(&self, tile: &Tile<'_>, workspace: &mut Workspace) -> Result<()>;

    /// Adds consecutive cells of a patch to as many totals.
    fn merge(&self, totals: &mut [u8], partials: &[u8]);

    /// Adds totals to as many others.
    fn combine(&self, totals: &mut [u8], others: &[u8]);

    /// Whether an axis of the array is one of the totals. Those come first there.
    fn keeps(&self, axis: usize) -> bool;

    /// An axis, and the only positions along it that matter.
    fn crop(&self) -> Option<(usize, Range<u64>)> {
        None
    }

    /// What it needs again for each frame, beside its cells.
    fn weights(&self) -> Revisited {
        Revisited::default()
    }

    /// Adds to the patches whatever [`Self::take`] has put off.
    fn flush(&self, _workspace: &mut Workspace) -> Result<()> {
        Ok(())
    }
}

/// Memory that is gone through once for each frame.
#[derive(Clone, Copy, Default)]
pub(crate) struct Revisited {
    pub pixels: u64,
    pub bytes: u64,
}

/// What one tally holds for one batch.
#[derive(Default)]
pub(crate) struct Workspace {
    pub patches: Patches,
    pub scratch: Vec<Line>,
    pub compact: Vec<u8>,
    pub waiting: Waiting,
}

/// An array of running totals.
pub(crate) struct Tally<'a> {
    pub kernel: Box<dyn Kernel + 'a>,
    /// Whether the kernel is given physical values as `f64`, and not stored ones.
    staged: bool,
    pub shape: Vec<u64>,
    /// The cells that a stretch of the array comes back to again and again.
    busy_cells: u64,
    totals: Mutex<Values>,
}

impl<'a> Tally<'a> {
    pub(crate) fn new(kernel: Box<dyn Kernel + 'a>, staged: bool, shape: Vec<u64>, busy_cells: u64) -> Result<Self> {
        let totals = Values::zeroed(DataType::Opaque(kernel.cell_sizes().1), shape.clone())?;
        Ok(Self { kernel, staged, shape, busy_cells, totals: Mutex::new(totals) })
    }

    pub(crate) fn into_totals(self) -> Values {
        self.totals.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn total_size(&self) -> usize {
        self.kernel.cell_sizes().1
    }

    /// The cells that a box of the array falls on.
    pub(crate) fn cells_of(&self, part: &[Range<u64>]) -> Vec<Range<u64>> {
        let mut kept = (0..part.len()).filter(|k| self.kernel.keeps(*k)).map(|k| part[k].clone());
        self.shape.iter().map(|len| kept.next().unwrap_or(0..*len)).collect()
    }

    pub(crate) fn copy_of(&self, place: &Place) -> Result<Buffer> {
        let (size, totals) = (self.total_size(), lock(&self.totals));
        let (mut copy, mut at) = (Buffer::zeroed((place.count() * size) as u64)?, 0);
        place.for_each_run(&self.shape, |start, len| {
            copy[at..][..len * size].copy_from_slice(&totals.bytes[start * size..][..len * size]);
            at += len * size;
        })?;
        Ok(copy)
    }

    /// Adds what [`Self::copy_of`] has given.
    pub(crate) fn combine(&self, place: &Place, mut others: &[u8]) -> Result<()> {
        let (size, mut totals) = (self.total_size(), lock(&self.totals));
        place.for_each_run(&self.shape, |start, len| {
            let run;
            (run, others) = others.split_at(len * size);
            self.kernel.combine(&mut totals.bytes[start * size..][..len * size], run);
        })
    }

    fn merge(&self, patches: &mut Patches) -> Result<()> {
        let ((partial_size, total_size), mut totals) = (self.kernel.cell_sizes(), lock(&self.totals));
        let totals = &mut totals.bytes[..];
        patches.drain(|place, mut cells| {
            place.for_each_run(&self.shape, |start, len| {
                let partials;
                (partials, cells) = cells.split_at(len * partial_size);
                self.kernel.merge(&mut totals[start * total_size..][..len * total_size], partials);
            })
        })
    }
}

/// The part of the array that any of the tallies needs.
fn needed(input: &Input, tallies: &[&Tally<'_>]) -> Selection {
    let mut selection = Selection::all(&input.shape[..input.shape.len() - usize::from(input.is_complex)]);
    let either = |a: Option<(usize, Range<u64>)>, b: Option<(usize, Range<u64>)>| {
        let ((axis, a), (other_axis, b)) = (a?, b?);
        (axis == other_axis).then(|| (axis, a.start.min(b.start)..a.end.max(b.end)))
    };
    if let Some((axis, range)) = tallies.iter().map(|tally| tally.kernel.crop()).reduce(either).flatten() {
        selection.axes[axis] = Indices::range(range);
    }
    selection
}

/// The parts of `whole` that are read one after another. Chunks would be decoded once for each band, so there is one.
fn bands(array: &dyn ArrayNode, input: &Input, whole: Selection, busy_cells: u64) -> Vec<Selection> {
    let shape = whole.shape();
    let cells_from = |k: usize| shape[k..].iter().fold(1, |cells: u64, len| cells.saturating_mul(*len));
    let rows = (input.region.rank().max(1)..shape.len()).find(|k| cells_from(*k) == busy_cells && shape[*k] > 1);
    let pays = |k: &usize| busy_cells > MOST_BUSY_CELLS && cells_from(0) / cells_from(*k) >= 8;
    let Some(k) = rows.filter(pays).filter(|_| array.info().chunks.is_none()) else { return vec![whole] };
    let step = (BAND_CELLS / cells_from(k + 1)).max(1);
    let band = |start: u64| {
        let mut band = whole.clone();
        band.axes[k] = whole.axes[k].slice(start..shape[k].min(start + step));
        band
    };
    (0..shape[k]).step_by(step as usize).map(band).collect()
}

fn within(mut selection: Selection, share: Option<&[Range<u64>]>) -> Option<Selection> {
    for (axis, range) in selection.axes.iter_mut().zip(share.unwrap_or_default()) {
        *axis = axis.slice(axis.within(range.clone()));
    }
    (!selection.is_empty()).then_some(selection)
}

/// The lengths of a block and of the least batch. Where much memory is gone through for each frame, it pays to take
/// several frames at once. Both lengths have room for frame headers.
fn block_and_batch(input: &Input, tallies: &[&Tally<'_>]) -> (u64, u64) {
    let cells = |tally: &Tally<'_>| Revisited {
        pixels: tally.busy_cells,
        bytes: tally.busy_cells.saturating_mul(tally.kernel.cell_sizes().0 as u64),
    };
    let all =
        tallies.iter().flat_map(|tally| [cells(tally), tally.kernel.weights()]).chain([input.physical.revisited()]);
    let (pixels, bytes) = all.fold((0, 0_u64), |sum, part| (part.pixels.max(sum.0), part.bytes.saturating_add(sum.1)));
    let frame = pixels.saturating_mul(input.physical.packing.number.size() as u64);
    let room = |frames: u64| frame.saturating_mul(frames + 1).saturating_sub(1);
    let choices: &[_] = match bytes {
        bytes if bytes > CACHED => &[(16, LARGEST_BLOCK / 2), (8, LARGEST_BLOCK), (4, LARGEST_BLOCK)],
        _ => &[(4, 3 * CACHED)],
    };
    match choices.iter().find(|(frames, most)| (engine::BLOCK_LEN..=*most).contains(&room(*frames))) {
        Some(&(frames, _)) => (room(frames), room(4 * frames)),
        None => (engine::BLOCK_LEN, 0),
    }
}

/// Adds what the region chooses of the array, or of one box of it, to the tallies.
pub(crate) fn run(
    context: &Context,
    array: &dyn ArrayNode,
    input: &Input,
    tallies: &[&Tally<'_>],
    share: Option<&[Range<u64>]>,
) -> Result<()> {
    let Some(busy_cells) = tallies.iter().map(|tally| tally.busy_cells).max() else { return Ok(()) };
    let bands = bands(array, input, needed(input, tallies), busy_cells);
    let (item_size, idle) = (input.physical.packing.number.size(), &Mutex::default());
    let (block_len, whole_blocks) = block_and_batch(input, tallies);
    for (number, band) in (1..).zip(&bands) {
        let selections = input.region.selections(band).into_iter().filter_map(|selection| within(selection, share));
        let requests =
            &selections.map(|selection| Request { array, selection, path: "", is_local: false }).collect::<Vec<_>>();
        let mut lens = requests.iter().map(|request| byte_len(&request.selection.shape(), item_size));
        let len = lens.try_fold(0_u64, |sum, len| len.map(|len| sum.saturating_add(len)))?;
        let repaying = (busy_cells / bands.len() as u64).saturating_mul(ELEMENTS_PER_CELL * item_size as u64);
        let stage = if bands.len() == 1 { "reducing".into() } else { format!("reducing {number}/{}", bands.len()) };
        let batch_len = repaying.max(whole_blocks).min(len / FEWEST_BATCHES.div_ceil(bands.len() as u64).max(8));
        engine::run(context, &stage, requests, &Pass { input, requests, tallies, block_len, batch_len, idle })?;
    }
    Ok(())
}

struct Pass<'a> {
    input: &'a Input,
    requests: &'a [Request<'a>],
    tallies: &'a [&'a Tally<'a>],
    block_len: u64,
    batch_len: u64,
    /// Finished batches, whose memory is mapped already.
    idle: &'a Mutex<Vec<Batch>>,
}

#[derive(Default)]
struct Batch {
    gathered: Vec<Line>,
    staged: Vec<Line>,
    workspaces: Vec<Workspace>,
}

impl Consumer for Pass<'_> {
    type Batch = Batch;

    const IN_ORDER: bool = true;

    fn min_batch_len(&self) -> u64 {
        self.batch_len
    }

    fn block_len(&self) -> u64 {
        self.block_len
    }

    fn batch_memory(&self) -> u64 {
        let elements = self.batch_len.max(USUAL_BATCH) / self.input.physical.packing.number.size() as u64;
        let patches =
            |tally: &&Tally<'_>| tally.shape.iter().product::<u64>().min(elements) * tally.kernel.cell_sizes().0 as u64;
        2 * self.block_len() + self.tallies.iter().map(patches).sum::<u64>()
    }

    fn begin(&self) -> Result<Batch> {
        let mut batch = lock(self.idle).pop().unwrap_or_default();
        batch.workspaces.resize_with(self.tallies.len(), Workspace::default);
        Ok(batch)
    }

    fn take(&self, Batch { gathered, staged, workspaces }: &mut Batch, block: &Block<'_>) -> Result<()> {
        let selected = self.requests[block.request].selection.axes.iter();
        let to = selected.zip(block.axes).map(|(selected, axis)| selected.take(&axis.to)).collect();
        let mut tile = Tile::of(block, to, gathered)?;
        if self.input.is_complex {
            tile.split_complex();
        }
        let mut show = |tile: &Tile<'_>, staged: bool| {
            let mut concerned = self.tallies.iter().zip(workspaces.iter_mut()).filter(|(t, _)| t.staged == staged);
            concerned.try_for_each(|(tally, workspace)| tally.kernel.take(tile, workspace))
        };
        show(&tile, false)?;
        if self.tallies.iter().any(|tally| tally.staged) {
            // The same pixels of several frames are staged together, so they share their cells and their correction.
            let outermost = tile.to.iter().position(|axis| axis.len() > 1).unwrap_or(0);
            tile.split(&|k| k > outermost, STAGED / 8, &mut |band| {
                band.split(&|_| true, STAGED, &mut |part| show(&self.input.physical.stage(part, staged)?, true))
            })?;
        }
        Ok(())
    }

    fn finish(&self, mut batch: Batch) -> Result<()> {
        for (tally, workspace) in self.tallies.iter().zip(&mut batch.workspaces) {
            tally.kernel.flush(workspace)?;
            tally.merge(&mut workspace.patches)?;
        }
        lock(self.idle).push(batch);
        Ok(())
    }
}
