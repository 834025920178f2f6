//! Frames times masks, as a kernel of a pass: which part of the masks meets which pixels, and in what form.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::dispatch;
use hyperslab_core::model::Indices;
use hyperslab_core::{Result, engine};

use super::Stack;
use super::multiply::{FRAMES, Real, most_masks, multiply};
use super::stripes::{self, STRIPE, Stripe};
use crate::Input;
use crate::pass::{Kernel, Workspace};
use crate::physical::PerPlace;
use crate::stored::Line;
use crate::tile::{Place, Tile};

/// Weights beyond this many bytes leave a core's own cache between blocks, so it pays to read many frames at once.
const CACHED_WEIGHTS: u64 = 256 << 10;
const LARGE_BLOCK: u64 = 2112 << 10;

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
}

impl<F: Real> Kernel for Product<'_, F> {
    fn cell_sizes(&self) -> (usize, usize) {
        (size_of::<f64>(), size_of::<f64>())
    }

    fn take(&self, tile: &Tile<'_>, Workspace { patches, scratch, compact }: &mut Workspace) -> Result<()> {
        let (physical, count) = (&self.input.physical, self.stack.count);
        let (scan, pixels) = tile.to.split_at(self.scan_rank());
        let most = dispatch!(physical.level, simd => most_masks(simd));
        let stripes = self.compiled.get(pixels, |place| stripes::compile::<F>(&self.stack, place, most))?;
        if stripes.is_empty() {
            return Ok(());
        }
        let correction = physical.correction(pixels)?;
        let cells = patches.cells::<f64>(Place([scan, &[Indices::range(0..count as u64)]].concat()), 0, 0)?;
        let (tile, starts) = tile.frames(scan.len(), compact);
        let staged = Line::scratch::<Line>(scratch, FRAMES * STRIPE).as_chunks_mut::<STRIPE>().0;
        let in_place = physical.plain().and_then(|number| F::in_place(number, tile.swapped));
        for stripe in stripes.iter() {
            let correction = correction.as_deref().map(|correction| (correction, stripe.pixels.start));
            for (starts, cells) in starts.chunks(FRAMES).zip(cells.chunks_mut(FRAMES * count)) {
                let runs = starts.iter().map(|start| physical.run(&tile, start + stripe.pixels.start * tile.item_size));
                let mut frames: [&[u8]; FRAMES] = Default::default();
                let multiply = if let Some(multiply) = in_place.filter(|_| stripe.suits_stored_pixels::<F>()) {
                    frames.iter_mut().zip(runs).for_each(|(frame, run)| *frame = run.bytes);
                    multiply
                } else {
                    for ((frame, run), lines) in frames.iter_mut().zip(runs).zip(staged.iter_mut()) {
                        F::load(physical, run, correction, &mut cast_slice_mut(lines)[..stripe.pixels.len()]);
                        *frame = cast_slice(lines);
                    }
                    multiply::<F, F, false>
                };
                multiply(physical.level, &frames[..starts.len()], &stripe.groups, cells);
            }
        }
        Ok(())
    }

    fn merge(&self, totals: &mut [u8], partials: &[u8]) {
        cast_slice_mut::<_, f64>(totals).iter_mut().zip(cast_slice::<_, f64>(partials)).for_each(|(sum, x)| *sum += x);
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

    fn block_len(&self) -> u64 {
        let pixels = (self.rows.end - self.rows.start) * self.stack.frame[1..].iter().product::<u64>();
        if pixels * (self.stack.count * size_of::<F>()) as u64 > CACHED_WEIGHTS {
            LARGE_BLOCK
        } else {
            engine::BLOCK_LEN
        }
    }
}
