//! The three sums of a centre of mass of `f32` frames with no mask. Their weights are a pixel's row and column, so none are loaded.
//!
//! Counts are quicker as three masks.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};
use hyperslab_core::Result;
use hyperslab_core::model::{Indices, Number};

use super::add_sums;
use crate::Input;
use crate::pass::{Kernel, Workspace};
use crate::stored::{Line, Stored};
use crate::tile::{Place, Tile};

const LANES: usize = 8;
/// The vectors of a row that are summed side by side, in registers.
const STRIP: usize = 4;

pub(super) struct Moments<'a> {
    input: &'a Input,
}

impl<'a> Moments<'a> {
    /// `None` unless the pixels are plain `f32`, in rows of at least one strip.
    pub(super) fn new(input: &'a Input) -> Option<Self> {
        (input.physical.plain()? == Number::F32 && *input.shape.last()? >= (STRIP * LANES) as u64)
            .then_some(Self { input })
    }

    fn scan_rank(&self) -> usize {
        self.input.shape.len() - 2
    }
}

impl Kernel for Moments<'_> {
    fn cell_sizes(&self) -> (usize, usize) {
        (size_of::<f64>(), size_of::<f64>())
    }

    fn take(&self, tile: &Tile<'_>, Workspace { patches, scratch, compact, .. }: &mut Workspace) -> Result<()> {
        let (scan, pixels) = tile.to.split_at(self.scan_rank());
        let coordinates = Line::scratch::<f64>(scratch, (pixels[0].len() + pixels[1].len()) as usize);
        coordinates.iter_mut().zip(pixels.iter().flat_map(Indices::iter)).for_each(|(x, at)| *x = at as f64);
        let (rows, columns) = coordinates.split_at(pixels[0].len() as usize);
        let (frames, starts) = tile.frames(scan.len(), compact);
        let cells: &mut [f64] = patches.cells(Place([scan, &[Indices::range(0..3)]].concat()), 0, 0)?;
        for (start, sums) in starts.into_iter().zip(cells.chunks_mut(3)) {
            let add = if frames.swapped { add::<true> } else { add::<false> };
            add(self.input.physical.level, &frames.bytes[start..], [rows, columns], sums);
        }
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
}

/// Adds the mass of a frame, and that by row and by column, given the coordinates of its rows and columns.
fn add<const SWAPPED: bool>(level: Level, bytes: &[u8], [rows, columns]: [&[f64]; 2], sums: &mut [f64]) {
    // A band stays in the first-level cache while its strips are taken.
    const BAND_BYTES: usize = 16 << 10;
    let width = columns.len();
    let pixels: &[[u8; 4]] = cast_slice(&bytes[..rows.len() * width * size_of::<f32>()]);
    let band = (BAND_BYTES / size_of::<f32>() / width).max(16);
    let (strips, rest) = columns.as_chunks::<{ STRIP * LANES }>();
    dispatch!(level, simd => {
        let mut totals = [f64x8::splat(simd, 0.0); 3];
        for (pixels, rows) in pixels.chunks(band * width).zip(rows.chunks(band)) {
            for (n, columns) in strips.iter().enumerate() {
                add_strip::<_, SWAPPED>(simd, &pixels[n * STRIP * LANES..], width, (rows, columns), &mut totals);
            }
            for (n, column) in (width - rest.len()..).zip(rest) {
                let values = pixels[n..].iter().step_by(width).map(|x| f32::decode::<SWAPPED>(*x).into());
                let step = |(mass, by_row): (f64, f64), (x, row): (f64, &f64)| (mass + x, by_row + x * row);
                let (mass, by_row) = values.zip(rows).fold((0.0, 0.0), step);
                add_sums(sums, &[mass, by_row, mass * column]);
            }
        }
        add_sums(sums, &[totals[0].reduce_sum(), totals[1].reduce_sum(), totals[2].reduce_sum()]);
    });
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "loops of constant length unroll, which keeps the sums in registers")]
fn add_strip<S: Simd, const SWAPPED: bool>(
    simd: S,
    pixels: &[[u8; 4]],
    width: usize,
    (rows, columns): (&[f64], &[f64; STRIP * LANES]),
    [mass, by_row, by_column]: &mut [f64x8<S>; 3],
) {
    let zero = f64x8::splat(simd, 0.0);
    let (mut masses, mut moments) = ([zero; STRIP], [zero; STRIP]);
    for (n, row) in rows.iter().enumerate() {
        let (stored, row) = (&pixels[n * width..][..STRIP * LANES], f64x8::splat(simd, *row));
        for k in 0..STRIP {
            let x = f64x8::from_fn(simd, |lane| f32::decode::<SWAPPED>(stored[k * LANES + lane]).into());
            (masses[k], moments[k]) = (masses[k] + x, x.mul_add(row, moments[k]));
        }
    }
    for k in 0..STRIP {
        (*mass, *by_row) = (*mass + masses[k], *by_row + moments[k]);
        *by_column = masses[k].mul_add(f64x8::from_slice(simd, &columns[k * LANES..][..LANES]), *by_column);
    }
}
