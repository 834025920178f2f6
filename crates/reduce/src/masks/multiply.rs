//! The inner loop of masks: a few frames by a few masks at a time, with the sums in registers.

use bytemuck::cast_slice;
use fearless_simd::prelude::*;
use fearless_simd::{Level, SimdFloatElement, dispatch, f32x16, f64x8, u8x64};
use hyperslab_core::model::Number;

use super::stripes::Group;
use crate::physical::{Correction, Physical};
use crate::stored::{Line, Run, Stored};

/// Frames that share each load of a weight.
pub(super) const FRAMES: usize = 4;

pub(super) type Multiply = fn(Level, &[&[u8]], &[Group], &mut [f64]);

/// The precision in which products are added up within a stripe.
pub(super) trait Real: Stored + SimdFloatElement + Into<f64> {
    type Vector<S: Simd>: SimdFloat<S, Element = Self, ByteVector = u8x64<S>>;

    const LANES: usize = size_of::<Line>() / size_of::<Self>();

    fn from_f64(x: f64) -> Self;

    /// [`multiply`] for pixels as they are stored, if they are of a kind that detectors give.
    fn in_place(number: Number, swapped: bool) -> Option<Multiply>;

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

    fn in_place(number: Number, swapped: bool) -> Option<Multiply> {
        for_counts::<Self>(number, swapped)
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

    fn in_place(number: Number, swapped: bool) -> Option<Multiply> {
        match (number, swapped) {
            (Number::F32, false) => Some(multiply::<Self, f32, false>),
            _ => for_counts::<Self>(number, swapped),
        }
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

fn for_counts<F: Real + From<u16>>(number: Number, swapped: bool) -> Option<Multiply> {
    match (number, swapped) {
        (Number::U8, _) => Some(multiply::<F, u8, false>),
        (Number::U16, false) => Some(multiply::<F, u16, false>),
        (Number::U16, true) => Some(multiply::<F, u16, true>),
        _ => None,
    }
}

/// Sums for several masks fit the registers only where one register holds a whole vector.
const fn has_wide_registers<S: Simd>() -> bool {
    size_of::<S::f32s>() == size_of::<Line>()
}

pub(super) fn most_masks<S: Simd>(_: S) -> usize {
    if has_wide_registers::<S>() { 4 } else { 1 }
}

/// Adds the products of one stripe of up to [`FRAMES`] frames, whose pixels are of type `T`, to their cells.
pub(super) fn multiply<F: Real + From<T>, T: Stored, const SWAPPED: bool>(
    level: Level,
    frames: &[&[u8]],
    groups: &[Group],
    cells: &mut [f64],
) {
    let count = cells.len() / frames.len();
    if let [frame] = *frames {
        return dispatch!(level, simd => by_groups::<_, F, T, SWAPPED, 1>(simd, [frame], groups, cells, count));
    }
    // The last frame stands in for those that are lacking, which costs less than loading the weights for each.
    let frames = std::array::from_fn(|n| frames[n.min(frames.len() - 1)]);
    dispatch!(level, simd => by_groups::<_, F, T, SWAPPED, FRAMES>(simd, frames, groups, cells, count));
}

#[inline(always)]
fn by_groups<S: Simd, F: Real + From<T>, T: Stored, const SWAPPED: bool, const N: usize>(
    simd: S,
    frames: [&[u8]; N],
    groups: &[Group],
    cells: &mut [f64],
    count: usize,
) {
    for group in groups {
        if const { has_wide_registers::<S>() } {
            match group.masks.len() {
                1 => by_group::<S, F, T, SWAPPED, N, 1>(simd, frames, group, cells, count),
                2 => by_group::<S, F, T, SWAPPED, N, 2>(simd, frames, group, cells, count),
                3 => by_group::<S, F, T, SWAPPED, N, 3>(simd, frames, group, cells, count),
                _ => by_group::<S, F, T, SWAPPED, N, 4>(simd, frames, group, cells, count),
            }
        } else {
            by_group::<S, F, T, SWAPPED, N, 1>(simd, frames, group, cells, count);
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "loops of constant length unroll, which keeps the sums in registers")]
fn by_group<S: Simd, F: Real + From<T>, T: Stored, const SWAPPED: bool, const N: usize, const MASKS: usize>(
    simd: S,
    mut frames: [&[u8]; N],
    group: &Group,
    cells: &mut [f64],
    count: usize,
) {
    // With one length for all frames, one test of the bounds serves them all.
    let len = group.vectors.last().map_or(0, |last| (usize::from(*last) + 1) * F::LANES * size_of::<T>());
    for frame in 0..N {
        frames[frame] = &frames[frame][..len];
    }
    let mut sums = [[load::<S, F>(simd, &Line::ZERO); MASKS]; N];
    for (vector, weights) in group.vectors.iter().zip(group.weights.as_chunks::<MASKS>().0) {
        for frame in 0..N {
            let stored = pixels_at::<F, T>(frames[frame], *vector);
            let pixels = F::Vector::<S>::from_fn(simd, |lane| T::decode::<SWAPPED>(stored[lane]).into());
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
    for (frame, cells) in (0..N).zip(cells.chunks_mut(count)) {
        for (member, (mask, total)) in group.masks.iter().zip(totals[frame]).enumerate() {
            let total =
                if total.is_nan() { without_zeros::<F, T, SWAPPED>(frames[frame], group, member) } else { total };
            cells[*mask] += total;
        }
    }
}

#[inline(always)]
fn pixels_at<F: Real, T: Stored>(frame: &[u8], vector: u8) -> &[T::Bytes] {
    let len = F::LANES * size_of::<T>();
    cast_slice(&frame[usize::from(vector) * len..(usize::from(vector) + 1) * len])
}

#[inline(always)]
fn load<S: Simd, F: Real>(simd: S, line: &Line) -> F::Vector<S> {
    Bytes::from_bytes(u8x64::load_array_ref(simd, &line.0))
}

/// A weight of zero hides its pixel even if that is NaN or infinite, as it does where a whole vector is passed over.
#[cold]
fn without_zeros<F: Real, T: Stored, const SWAPPED: bool>(frame: &[u8], group: &Group, member: usize) -> f64 {
    let lines = group.vectors.iter().zip(group.weights.iter().skip(member).step_by(group.masks.len()));
    let pairs = lines
        .flat_map(|(vector, weights)| pixels_at::<F, T>(frame, *vector).iter().zip(cast_slice::<_, F>(&weights.0)));
    let pairs = pairs.map(|(x, weight)| (T::decode::<SWAPPED>(*x).to_f64(), (*weight).into()));
    pairs.filter(|(_, weight): &(f64, f64)| *weight != 0.0).map(|(x, weight)| x * weight).sum()
}
