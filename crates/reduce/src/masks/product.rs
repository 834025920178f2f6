//! The kernel that multiplies frames by masks: a few frames by a few masks at a time, with the sums in registers.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{SimdFloatElement, dispatch, f32x16, f64x8, u8x64};
use hyperslab_core::model::{Indices, Number};
use hyperslab_core::{Result, engine};

use super::Stack;
use super::stripes::{self, Group, STRIPE};
use crate::Input;
use crate::pass::{Kernel, Workspace};
use crate::physical::{Correction, PerPlace, Physical};
use crate::stored::{Line, Run};
use crate::tile::{Place, Tile};

/// Frames that share each load of a weight.
const FRAMES: usize = 4;
/// Weights beyond this many bytes leave a core's own cache between blocks, so it pays to read many frames at once.
const CACHED_WEIGHTS: u64 = 256 << 10;
const LARGE_BLOCK: u64 = 2112 << 10;

/// The precision in which products are added up within a stripe.
pub(super) trait Real: Pod + Sync + SimdFloatElement + Into<f64> {
    type Vector<S: Simd>: SimdFloat<S, Element = Self, ByteVector = u8x64<S>>;

    const LANES: usize = size_of::<Line>() / size_of::<Self>();

    fn from_f64(x: f64) -> Self;

    /// The sum of the lanes.
    fn total<S: Simd>(vector: Self::Vector<S>) -> f64;

    /// The physical values of a run, with zero for those that are missing. `correction` comes with the first pixel.
    fn load(physical: &Physical, run: Run<'_>, correction: Option<(&Correction, usize)>, output: &mut [Self]);
}

impl Real for f32 {
    type Vector<S: Simd> = f32x16<S>;

    #[inline(always)]
    fn from_f64(x: f64) -> Self {
        x as Self
    }

    #[inline(always)]
    fn total<S: Simd>(vector: f32x16<S>) -> f64 {
        let (low, high) = vector.widen();
        (low + high).reduce_sum()
    }

    /// Only plain counts of 8 or 16 bits are taken in single precision.
    fn load(physical: &Physical, run: Run<'_>, _: Option<(&Correction, usize)>, output: &mut [Self]) {
        match run.number {
            Number::U8 => run.map(physical.level, output, |y, x: u8| *y = x.into()),
            _ => run.map(physical.level, output, |y, x: u16| *y = x.into()),
        }
    }
}

impl Real for f64 {
    type Vector<S: Simd> = f64x8<S>;

    #[inline(always)]
    fn from_f64(x: f64) -> Self {
        x
    }

    #[inline(always)]
    fn total<S: Simd>(vector: f64x8<S>) -> f64 {
        vector.reduce_sum()
    }

    fn load(physical: &Physical, run: Run<'_>, correction: Option<(&Correction, usize)>, output: &mut [Self]) {
        physical.unpack(run, output);
        if let Some((correction, start)) = correction {
            correction.apply(physical.level, start, output);
        }
        if physical.packing.has_missing {
            dispatch!(physical.level, _ => for x in output {
                *x = if x.is_nan() { 0.0 } else { *x };
            });
        }
    }
}

pub(super) struct Product<'a, F> {
    input: &'a Input,
    stack: Stack<'a>,
    /// The rows of a frame that hold a weight.
    rows: Range<u64>,
    compiled: PerPlace<Vec<stripes::Stripe>>,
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
        for stripe in stripes.iter() {
            let correction = correction.as_deref().map(|correction| (correction, stripe.pixels.start));
            for (starts, cells) in starts.chunks(FRAMES).zip(cells.chunks_mut(FRAMES * count)) {
                for (start, lines) in starts.iter().zip(staged.iter_mut()) {
                    let run = physical.run(&tile, start + stripe.pixels.start * tile.item_size);
                    F::load(physical, run, correction, &mut cast_slice_mut(lines)[..stripe.pixels.len()]);
                }
                dispatch!(physical.level, simd => apply::<_, F>(simd, &staged[..starts.len()], &stripe.groups, cells));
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

/// Sums for several masks fit the registers only where one register holds a whole vector.
const fn has_wide_registers<S: Simd>() -> bool {
    size_of::<S::f32s>() == size_of::<Line>()
}

fn most_masks<S: Simd>(_: S) -> usize {
    if has_wide_registers::<S>() { 4 } else { 1 }
}

/// Adds the products of one stripe of some frames to their cells.
#[inline(always)]
fn apply<S: Simd, F: Real>(simd: S, frames: &[[Line; STRIPE]], groups: &[Group], cells: &mut [f64]) {
    if let Ok(frames) = frames.try_into() {
        return apply_to::<S, F, FRAMES>(simd, frames, groups, cells);
    }
    for (frame, cells) in frames.iter().zip(cells.chunks_mut(cells.len() / frames.len())) {
        apply_to::<S, F, 1>(simd, std::array::from_ref(frame), groups, cells);
    }
}

#[inline(always)]
fn apply_to<S: Simd, F: Real, const N: usize>(
    simd: S,
    frames: &[[Line; STRIPE]; N],
    groups: &[Group],
    cells: &mut [f64],
) {
    for group in groups {
        if const { has_wide_registers::<S>() } {
            match group.masks.len() {
                1 => multiply::<S, F, N, 1>(simd, frames, group, cells),
                2 => multiply::<S, F, N, 2>(simd, frames, group, cells),
                3 => multiply::<S, F, N, 3>(simd, frames, group, cells),
                _ => multiply::<S, F, N, 4>(simd, frames, group, cells),
            }
        } else {
            multiply::<S, F, N, 1>(simd, frames, group, cells);
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "loops of constant length unroll, which keeps the sums in registers")]
fn multiply<S: Simd, F: Real, const N: usize, const MASKS: usize>(
    simd: S,
    frames: &[[Line; STRIPE]; N],
    group: &Group,
    cells: &mut [f64],
) {
    let mut sums = [[load::<S, F>(simd, &Line::ZERO); MASKS]; N];
    for (vector, weights) in group.vectors.iter().zip(group.weights.as_chunks::<MASKS>().0) {
        for frame in 0..N {
            let pixels = load::<S, F>(simd, &frames[frame][usize::from(*vector) % STRIPE]);
            for mask in 0..MASKS {
                sums[frame][mask] = pixels.mul_add(load::<S, F>(simd, &weights[mask]), sums[frame][mask]);
            }
        }
    }
    let mut totals = [[0.0; MASKS]; N];
    for frame in 0..N {
        for mask in 0..MASKS {
            totals[frame][mask] = F::total(sums[frame][mask]);
        }
    }
    let count = cells.len() / N;
    for frame in 0..N {
        for (member, (mask, total)) in group.masks.iter().zip(totals[frame]).enumerate() {
            let total = if total.is_nan() { without_zeros::<F>(&frames[frame], group, member) } else { total };
            cells[frame * count + mask] += total;
        }
    }
}

#[inline(always)]
fn load<S: Simd, F: Real>(simd: S, line: &Line) -> F::Vector<S> {
    Bytes::from_bytes(u8x64::load_array_ref(simd, &line.0))
}

/// A weight of zero hides its pixel even if that is NaN or infinite, as it does where a whole vector is passed over.
#[cold]
fn without_zeros<F: Real>(frame: &[Line; STRIPE], group: &Group, member: usize) -> f64 {
    let lines = group.vectors.iter().zip(group.weights.iter().skip(member).step_by(group.masks.len()));
    let pairs = lines.flat_map(|(vector, weights)| {
        cast_slice::<_, F>(&frame[usize::from(*vector)].0).iter().zip(cast_slice::<_, F>(&weights.0))
    });
    let pairs = pairs.map(|(x, weight)| ((*x).into(), (*weight).into()));
    pairs.filter(|(_, weight): &(f64, f64)| *weight != 0.0).map(|(x, weight)| x * weight).sum()
}
