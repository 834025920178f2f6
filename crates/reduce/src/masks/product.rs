//! Frames times masks, as a kernel of a pass: which part of the masks meets which pixels, and in what form.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::dispatch;
use hyperslab_core::Result;
use hyperslab_core::model::Indices;

use super::multiply::{FRAMES, Real, most_masks, multiply};
use super::stripes::{self, STRIPE, Stripe};
use super::{Stack, add_sums};
use crate::Input;
use crate::pass::{CACHED, Kernel, Revisited, Workspace};
use crate::patches::Patches;
use crate::physical::PerPlace;
use crate::stored::{Line, Run};
use crate::tile::{Place, Tile};

/// Frames that come alone wait until there are this many, as long as they are no larger than this.
const AWAITED: usize = 2 * FRAMES;
const LARGEST_WAITING: u64 = 1 << 20;

/// Copies of frames that came alone, as from a file or a chunk each. Together they share each load of a weight.
#[derive(Default)]
pub(crate) struct Waiting {
    /// Where in the scan each one lies.
    positions: Vec<Vec<Indices>>,
    pixels: Vec<Indices>,
    swapped: bool,
    bytes: Vec<u8>,
}

pub(super) struct Product<'a, F> {
    input: &'a Input,
    stack: Stack<'a>,
    /// The rows of a frame that hold a weight.
    rows: Range<u64>,
    compiled: PerPlace<Vec<Stripe>>,
    precision: PhantomData<F>,
}

impl<'a, F: Real> Product<'a, F> {
    pub(super) fn new(input: &'a Input, stack: Stack<'a>, rows: Range<u64>) -> Self {
        Self { input, stack, rows, compiled: PerPlace::new(), precision: PhantomData }
    }

    fn scan_rank(&self) -> usize {
        self.input.shape.len() - self.stack.frame.len()
    }

    fn stripes(&self, pixels: &[Indices]) -> Result<Arc<Vec<Stripe>>> {
        let most = dispatch!(self.input.physical.level, simd => most_masks(simd));
        self.compiled.get(pixels, |place| stripes::compile::<F>(&self.stack, place, most))
    }

    fn cells<'p>(&self, patches: &'p mut Patches, scan: &[Indices]) -> Result<&'p mut [f64]> {
        patches.cells(Place([scan, &[Indices::range(0..self.stack.count as u64)]].concat()), 0, 0)
    }

    /// Adds to `cells` the products of some frames, each of which is a run of the same `pixels`.
    fn add(&self, runs: &[Run<'_>], pixels: &[Indices], scratch: &mut Vec<Line>, cells: &mut [f64]) -> Result<()> {
        let (physical, size) = (&self.input.physical, runs[0].number.size());
        let (stripes, correction) = (self.stripes(pixels)?, physical.correction(pixels)?);
        let staged = Line::scratch::<Line>(scratch, FRAMES * STRIPE).as_chunks_mut::<STRIPE>().0;
        let in_place = physical.plain().and_then(|number| F::in_place(number, runs[0].swapped));
        for stripe in stripes.iter() {
            let correction = correction.as_deref().map(|correction| (correction, stripe.pixels.start));
            let in_place = in_place.filter(|_| stripe.suits_stored_pixels::<F>());
            for (runs, cells) in runs.chunks(FRAMES).zip(cells.chunks_mut(FRAMES * self.stack.count)) {
                let mut frames: [&[u8]; FRAMES] = Default::default();
                for ((frame, run), lines) in frames.iter_mut().zip(runs).zip(staged.iter_mut()) {
                    *frame = &run.bytes[stripe.pixels.start * size..];
                    if in_place.is_none() {
                        let output = &mut cast_slice_mut(lines)[..stripe.pixels.len()];
                        F::load(physical, Run { bytes: frame, ..*run }, correction, output);
                        *frame = cast_slice(lines);
                    }
                }
                in_place.unwrap_or(multiply::<F, F, false>)(
                    physical.level,
                    &frames[..runs.len()],
                    &stripe.groups,
                    cells,
                );
            }
        }
        Ok(())
    }
}

impl<F: Real> Kernel for Product<'_, F> {
    fn cell_sizes(&self) -> (usize, usize) {
        (size_of::<f64>(), size_of::<f64>())
    }

    fn take(&self, tile: &Tile<'_>, workspace: &mut Workspace) -> Result<()> {
        let (scan, pixels) = tile.to.split_at(self.scan_rank());
        let stripes = self.stripes(pixels)?;
        if stripes.is_empty() {
            return Ok(());
        }
        let len = tile.count(&|_| true) * tile.item_size as u64;
        let weights = stripes.iter().flat_map(|stripe| &stripe.groups).map(|group| size_of_val(&group.weights[..]));
        // A copy costs about as much as loading twice its bytes of weights.
        let waits = scan.iter().all(|axis| axis.len() == 1)
            && len <= LARGEST_WAITING
            && weights.sum::<usize>() as u64 > CACHED.max(4 * len);
        if !waits || workspace.waiting.pixels != pixels || workspace.waiting.swapped != tile.swapped {
            self.flush(workspace)?;
        }
        let Workspace { patches, scratch, compact, waiting } = workspace;
        let (frames, starts) = tile.frames(scan.len(), compact);
        if !waits {
            let runs: Vec<_> = starts.into_iter().map(|start| self.input.physical.run(&frames, start)).collect();
            return self.add(&runs, pixels, scratch, self.cells(patches, scan)?);
        }
        (waiting.pixels, waiting.swapped) = (pixels.to_vec(), tile.swapped);
        waiting.positions.push(scan.to_vec());
        waiting.bytes.extend_from_slice(&frames.bytes[..len as usize]);
        if waiting.positions.len() == AWAITED { self.flush(workspace) } else { Ok(()) }
    }

    fn flush(&self, Workspace { patches, scratch, waiting, .. }: &mut Workspace) -> Result<()> {
        let Some(len) = waiting.bytes.len().checked_div(waiting.positions.len()) else { return Ok(()) };
        let (number, swapped) = (self.input.physical.packing.number, waiting.swapped);
        let runs: Vec<_> = waiting.bytes.chunks(len).map(|bytes| Run { bytes, number, swapped }).collect();
        let mut sums = vec![0.0; runs.len() * self.stack.count];
        self.add(&runs, &waiting.pixels, scratch, &mut sums)?;
        for (position, sums) in waiting.positions.drain(..).zip(sums.chunks(self.stack.count)) {
            self.merge(cast_slice_mut(self.cells(patches, &position)?), cast_slice(sums));
        }
        waiting.bytes.clear();
        Ok(())
    }

    fn merge(&self, totals: &mut [u8], partials: &[u8]) {
        add_sums(cast_slice_mut(totals), cast_slice(partials));
    }

    fn combine(&self, totals: &mut [u8], others: &[u8]) {
        self.merge(totals, others);
    }

    fn keeps(&self, axis: usize) -> bool {
        axis < self.scan_rank()
    }

    fn crop(&self) -> Option<(usize, Range<u64>)> {
        Some((self.scan_rank(), self.rows.clone()))
    }

    fn weights(&self) -> Revisited {
        let row = self.stack.frame[1..].iter().product::<u64>();
        let bytes = (self.rows.end - self.rows.start) * row * (self.stack.count * size_of::<F>()) as u64;
        Revisited { pixels: self.stack.frame[0] * row, bytes }
    }
}
