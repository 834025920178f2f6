//! Sums of frames times masks, and the centre of mass, which is three such sums.

mod moments;
mod multiply;
mod product;
mod stripes;

use std::ops::Range;

use fearless_simd::Level;
use hyperslab_core::model::{DataType, Number, Values, shape_text};
use hyperslab_core::{Error, Result};

use crate::pass::{Kernel, Tally};
use crate::stored::Run;
use crate::{Input, Job};
use moments::Moments;
use product::Product;
pub(crate) use product::Waiting;

/// Masks of real numbers, one after another.
struct Stack<'a> {
    bytes: std::borrow::Cow<'a, [u8]>,
    number: Number,
    count: usize,
    frame: Vec<u64>,
}

/// True for the pixels that are at most `radius` from `center`, which is a row and a column.
pub fn disk(shape: [u64; 2], center: [f64; 2], radius: f64) -> Result<Values> {
    within(shape, center, None, radius)
}

/// True for the pixels that are more than `inner` and at most `outer` from `center`, which is a row and a column.
pub fn ring(shape: [u64; 2], center: [f64; 2], inner: f64, outer: f64) -> Result<Values> {
    within(shape, center, Some(inner), outer)
}

fn within(shape: [u64; 2], center: [f64; 2], inner: Option<f64>, outer: f64) -> Result<Values> {
    if let Some(radius) = inner.into_iter().chain([outer]).find(|radius| !(0.0..).contains(radius)) {
        return Err(Error::invalid(format_args!("a radius must be zero or more, not {radius}")));
    }
    if let Some(inner) = inner.filter(|inner| *inner > outer) {
        return Err(Error::invalid(format_args!("the inner radius {inner} is larger than the outer, {outer}")));
    }
    if !center.iter().all(|coordinate| coordinate.is_finite()) {
        return Err(Error::invalid(format_args!("the centre must be finite, not {center:?}")));
    }
    let mut mask = Values::zeroed(DataType::Bool, shape.to_vec())?;
    for (n, pixel) in (0_u64..).zip(mask.bytes.iter_mut()) {
        let squared = ((n / shape[1]) as f64 - center[0]).powi(2) + ((n % shape[1]) as f64 - center[1]).powi(2);
        *pixel = u8::from(squared <= outer * outer && inner.is_none_or(|inner| squared > inner * inner));
    }
    Ok(mask)
}

pub(crate) fn job<'a>(input: &'a Input, masks: &'a Values) -> Result<Job<'a>> {
    let Some((count, frame)) = masks.shape.split_first().filter(|(_, frame)| fits(input, frame)) else {
        return Err(Error::invalid(format_args!(
            "masks of shape {} do not fit an array of shape {}: give their number first, then the shape of a frame",
            shape_text(&masks.shape),
            shape_text(&input.shape)
        )));
    };
    let (bytes, number) = (masks.bytes[..].into(), real_number(masks)?);
    sums(input, Stack { bytes, number, count: *count as usize, frame: frame.to_vec() })
}

pub(crate) fn center_of_mass_job<'a>(input: &'a Input, mask: Option<&Values>) -> Result<Job<'a>> {
    let Some(frame) = input.shape.last_chunk::<2>() else {
        return Err(Error::invalid("a centre of mass needs frames, and so at least two axes"));
    };
    let Job { tallies, finish } = match Moments::new(input).filter(|_| mask.is_none()) {
        Some(moments) => {
            check(input, frame.len())?;
            job_of(input, Box::new(moments), frame.len(), 3)?
        }
        None => sums(input, moment_masks(frame, mask)?)?,
    };
    let finish = move |totals| {
        let sums = finish(totals)?;
        let mut centers = Values::zeroed(Number::F64.into(), [&input.shape[..input.shape.len() - 2], &[2]].concat())?;
        let pairs = centers.as_mut_slice::<f64>()?.as_chunks_mut().0.iter_mut();
        for (center, &[mass, row, column]) in pairs.zip(sums.as_slice::<f64>()?.as_chunks().0) {
            *center = if mass == 0.0 { [f64::NAN; 2] } else { [row / mass, column / mass] };
        }
        Ok(centers)
    };
    Ok(Job { tallies, finish: Box::new(finish) })
}

/// The masks for the mass, and for that by row and by column.
fn moment_masks<'a>(frame: &[u64; 2], mask: Option<&Values>) -> Result<Stack<'a>> {
    let mut moments = Values::zeroed(Number::F64.into(), vec![3, frame[0], frame[1]])?;
    let moments = moments.as_mut_slice::<f64>()?;
    let (weights, rest) = moments.split_at_mut(moments.len() / 3);
    let (by_row, by_column) = rest.split_at_mut(weights.len());
    match mask {
        None => weights.fill(1.0),
        Some(mask) if mask.shape == frame => {
            Run { bytes: &mask.bytes, number: real_number(mask)?, swapped: false }.to_f64(Level::new(), weights);
        }
        Some(mask) => {
            let (mask, frame) = (shape_text(&mask.shape), shape_text(frame));
            return Err(Error::invalid(format_args!("a mask of shape {mask} does not fit frames of shape {frame}")));
        }
    }
    let pixels = (0..frame[0]).flat_map(|row| (0..frame[1]).map(move |column| (row as f64, column as f64)));
    for (n, (row, column)) in pixels.enumerate() {
        (by_row[n], by_column[n]) = (weights[n] * row, weights[n] * column);
    }
    let bytes = bytemuck::cast_slice(moments).to_vec().into();
    Ok(Stack { bytes, number: Number::F64, count: 3, frame: frame.to_vec() })
}

fn add_sums(sums: &mut [f64], others: &[f64]) {
    sums.iter_mut().zip(others).for_each(|(sum, x)| *sum += x);
}

fn fits(input: &Input, frame: &[u64]) -> bool {
    !frame.is_empty() && (input.is_complex || input.shape.ends_with(frame))
}

fn real_number(masks: &Values) -> Result<Number> {
    let number = masks.dtype.number().filter(|number| number.kind() != 'c');
    number.ok_or_else(|| Error::invalid(format_args!("masks hold real numbers, not {}", masks.dtype)))
}

/// Frames span the last `rank` axes.
fn check(input: &Input, rank: usize) -> Result<()> {
    if input.is_complex {
        return Err(Error::unsupported("masks on complex numbers"));
    }
    let (scan, frame) = input.shape.split_at(input.shape.len() - rank);
    if input.region.rank() > scan.len() {
        return Err(Error::invalid(format_args!("the region (`where`) must span only the scan, {}", shape_text(scan))));
    }
    if input.physical.correction_rank() > rank {
        return Err(Error::invalid(format_args!("dark and gain must span only a frame, {}", shape_text(frame))));
    }
    Ok(())
}

fn sums<'a>(input: &'a Input, stack: Stack<'a>) -> Result<Job<'a>> {
    check(input, stack.frame.len())?;
    let (rank, count, (rows, suits_single)) = (stack.frame.len(), stack.count, stack.survey());
    // Single precision is twice as fast, and its error is below 1e-5 as long as no terms cancel.
    if suits_single && matches!(input.physical.plain(), Some(Number::U8 | Number::U16)) {
        job_of(input, Box::new(Product::<f32>::new(input, stack, rows)), rank, count)
    } else {
        job_of(input, Box::new(Product::<f64>::new(input, stack, rows)), rank, count)
    }
}

/// For a kernel that gives `count` sums for each frame of `rank` axes.
fn job_of<'a>(input: &'a Input, kernel: Box<dyn Kernel + 'a>, rank: usize, count: usize) -> Result<Job<'a>> {
    let tally = Tally::new(kernel, false, [&input.shape[..input.shape.len() - rank], &[count as u64]].concat(), 1);
    let finish = move |mut totals: Vec<Values>| {
        let mut sums = Values { dtype: Number::F64.into(), ..totals.remove(0) };
        input.region.blank(&vec![true; input.region.rank()], sums.as_mut_slice()?);
        Ok(sums)
    };
    Ok(Job { tallies: vec![tally?], finish: Box::new(finish) })
}

impl Stack<'_> {
    /// The weights of one mask from pixel `start` on.
    fn load(&self, mask: usize, start: usize, weights: &mut [f64]) {
        let start = (mask * self.frame.iter().product::<u64>() as usize + start) * self.number.size();
        Run { bytes: &self.bytes[start..], number: self.number, swapped: false }.to_f64(Level::new(), weights);
    }

    /// The rows in which any weight is not zero, and whether all such weights are positive and of moderate size.
    fn survey(&self) -> (Range<u64>, bool) {
        let mut weights = vec![0.0; self.frame[1..].iter().product::<u64>() as usize];
        let (mut rows, mut suits_single) = (None::<Range<u64>>, true);
        for (mask, row) in (0..self.count).flat_map(|mask| (0..self.frame[0]).map(move |row| (mask, row))) {
            self.load(mask, row as usize * weights.len(), &mut weights);
            if weights.iter().any(|weight| *weight != 0.0) {
                rows = Some(rows.map_or(row..row + 1, |rows| rows.start.min(row)..rows.end.max(row + 1)));
                suits_single &= weights.iter().fold(true, |all, w| all & ((*w == 0.0) | ((*w > 1e-30) & (*w < 1e30))));
            }
        }
        (rows.unwrap_or(0..0), suits_single)
    }
}
