//! Statistics over any axes: which folds each one takes, and how its result follows from their totals.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::Level;
use hyperslab_core::model::{DataType, Number, Values};
use hyperslab_core::{Error, ErrorKind, Result};

use crate::folds::{Extreme, Moments, PresentCount, PresentSum, Squares, Sum};
use crate::kernel::{Along, Fold};
use crate::pass::Tally;
use crate::stored::Run;
use crate::{Input, Job};

/// One number that stands for many, with NumPy's meaning.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    /// Exact for integers, in 64 bits.
    Sum,
    /// The sum divided by the count.
    Mean,
    /// The least value.
    Min,
    /// The greatest value.
    Max,
    /// The standard deviation.
    Std {
        /// The variance divides by the count less this.
        ddof: f64,
    },
}

/// A statistic's view of the array.
#[derive(Clone)]
struct Axes<'a> {
    input: &'a Input,
    kept: Vec<bool>,
    /// How many elements fall on the cells of the result, which are as many equal stretches.
    counts: Vec<u64>,
}

pub(crate) fn job<'a>(input: &'a Input, statistic: Statistic, axes: Option<&[i64]>) -> Result<Job<'a>> {
    if input.is_complex && !matches!(statistic, Statistic::Sum | Statistic::Mean) {
        return Err(Error::unsupported("reductions of complex numbers other than sum and mean"));
    }
    let axes = Axes::new(input, axes)?;
    let Job { tallies, finish } = match statistic {
        Statistic::Sum => axes.sum()?,
        Statistic::Mean => axes.mean()?,
        Statistic::Min | Statistic::Max => axes.extreme(statistic == Statistic::Min)?,
        Statistic::Std { ddof } => axes.std(ddof)?,
    };
    Ok(Job { tallies, finish: Box::new(move |totals| axes.conclude(finish(totals)?, statistic)) })
}

impl<'a> Axes<'a> {
    fn new(input: &'a Input, axes: Option<&[i64]>) -> Result<Self> {
        let rank = input.shape.len() - usize::from(input.is_complex);
        let mut kept = vec![axes.is_some(); rank];
        for axis in axes.unwrap_or_default() {
            let k = usize::try_from(if *axis < 0 { axis + rank as i64 } else { *axis }).ok().filter(|k| *k < rank);
            let outside = || format!("axis {axis} is out of bounds for an array of {rank} dimensions");
            let k = k.ok_or_else(|| Error::new(ErrorKind::BadIndex, outside()))?;
            if !std::mem::take(&mut kept[k]) {
                return Err(Error::invalid(format_args!("axis {k} is given twice")));
            }
        }
        kept.resize(input.shape.len(), true);
        let beyond_region = input.shape.iter().zip(&kept).skip(input.region.rank()).filter(|(_, kept)| !**kept);
        let each = beyond_region.fold(1_u64, |count, (len, _)| count.saturating_mul(*len));
        let counts = input.region.counts(&kept).into_iter().map(|count| count.saturating_mul(each)).collect();
        Ok(Self { input, kept, counts })
    }

    fn tally(&self, fold: impl Fold + 'a, staged: bool) -> Result<Tally<'a>> {
        let axes = || self.input.shape.iter().copied().zip(&self.kept);
        let shape = axes().filter(|(_, kept)| **kept).map(|(len, _)| len).collect();
        let inner = axes().skip_while(|(len, kept)| **kept || *len == 1).filter(|(_, kept)| **kept);
        let kernel = Along { fold, kept: self.kept.clone(), level: self.input.physical.level };
        Tally::new(Box::new(kernel), staged, shape, inner.fold(1, |cells: u64, (len, _)| cells.saturating_mul(len)))
    }

    fn skips_nan(&self) -> bool {
        self.input.physical.packing.has_missing
    }

    /// Whether the result has an axis of the region, and so cells that the region may leave out.
    fn keeps_region(&self) -> bool {
        self.kept[..self.input.region.rank()].contains(&true)
    }

    /// The sum of `stored` elements, or else of physical values, and the type of its totals.
    fn sum_tally(&self, stored: Option<Number>) -> Result<(Tally<'a>, Number)> {
        let (tally, number) = match stored {
            Some(Number::U8) if self.input.is_bool => (self.tally(Sum::<u8>::default(), false), Number::I64),
            Some(Number::U8) => (self.tally(Sum::<u8>::default(), false), Number::U64),
            Some(Number::I8) => (self.tally(Sum::<i8>::default(), false), Number::I64),
            Some(Number::U16) => (self.tally(Sum::<u16>::default(), false), Number::U64),
            Some(Number::I16) => (self.tally(Sum::<i16>::default(), false), Number::I64),
            Some(Number::U32) => (self.tally(Sum::<u32>::default(), false), Number::U64),
            Some(Number::I32) => (self.tally(Sum::<i32>::default(), false), Number::I64),
            Some(number @ (Number::U64 | Number::I64)) => (self.tally(Sum::<u64>::default(), false), number),
            Some(Number::F32) => (self.tally(Sum::<f32>::default(), false), Number::F64),
            _ if self.skips_nan() => (self.tally(PresentSum, true), Number::F64),
            _ => (self.tally(Sum::<f64>::default(), stored != Some(Number::F64)), Number::F64),
        };
        Ok((tally?, number))
    }

    fn sum(&self) -> Result<Job<'a>> {
        let (tally, number) = self.sum_tally(self.input.physical.plain())?;
        Ok(Job { tallies: vec![tally], finish: Box::new(move |mut totals| Ok(typed(totals.remove(0), number))) })
    }

    fn mean(&self) -> Result<Job<'a>> {
        let most = self.counts.iter().max().copied().unwrap_or(0);
        let cannot_wrap = |n: &Number| n.kind() == 'f' || u128::from(most) << (8 * n.size()) < 1 << 63;
        let (tally, number) = self.sum_tally(self.input.physical.plain().filter(cannot_wrap))?;
        let (mut tallies, axes) = (vec![tally], self.clone());
        if self.skips_nan() {
            tallies.push(self.tally(PresentCount, true)?);
        }
        let finish = move |mut totals: Vec<Values>| {
            let mut means = widened(typed(totals.remove(0), number))?;
            let cells = means.as_mut_slice::<f64>()?;
            match totals.first() {
                Some(counts) => {
                    cells.iter_mut().zip(cast_slice::<_, u64>(&counts.bytes)).for_each(|(x, n)| *x /= *n as f64)
                }
                None => axes.each_cell(cells, |_, mean, count| *mean /= count as f64),
            }
            Ok(means)
        };
        Ok(Job { tallies, finish: Box::new(finish) })
    }

    fn extreme(&self, least: bool) -> Result<Job<'a>> {
        let no_elements = self.input.shape.iter().zip(&self.kept).any(|(len, kept)| *len == 0 && !kept);
        if no_elements || (!self.keeps_region() && self.counts.contains(&0)) {
            let which = if least { "least" } else { "greatest" };
            return Err(Error::invalid(format_args!("no element is selected, so none is the {which}")));
        }
        let (plain, is_bool) = (self.input.physical.plain(), self.input.is_bool);
        let number = plain.unwrap_or(Number::F64);
        macro_rules! job {
            ($word:ty) => {{
                let fold = Extreme::<$word>::new(number, least, self.skips_nan());
                let finish = move |mut totals: Vec<Values>| {
                    let dtype = if is_bool && plain.is_some() { DataType::Bool } else { number.into() };
                    let mut keys = Values { dtype, ..totals.remove(0) };
                    cast_slice_mut(&mut keys.bytes).iter_mut().for_each(|key| *key = fold.value(*key));
                    Ok(keys)
                };
                Job { tallies: vec![self.tally(fold, plain.is_none())?], finish: Box::new(finish) }
            }};
        }
        Ok(match number.size() {
            1 => job!(u8),
            2 => job!(u16),
            4 => job!(u32),
            _ => job!(u64),
        })
    }

    fn std(&self, ddof: f64) -> Result<Job<'a>> {
        let deviation = move |(count, spread): (f64, f64)| (spread / (count - ddof).max(0.0)).sqrt();
        let stored = self.input.physical.plain();
        let squares = match stored {
            Some(Number::U8) => self.tally(Squares::<u8>::default(), false)?,
            Some(Number::I8) => self.tally(Squares::<i8>::default(), false)?,
            Some(Number::U16) => self.tally(Squares::<u16>::default(), false)?,
            Some(Number::I16) => self.tally(Squares::<i16>::default(), false)?,
            _ => {
                let tallies = vec![match stored {
                    Some(Number::F32) => self.tally(Moments::<f32>::new(false), false),
                    _ => self.tally(Moments::<f64>::new(self.skips_nan()), stored != Some(Number::F64)),
                }?];
                let finish =
                    move |totals: Vec<Values>| mapped(&totals[0], |cell| deviation(Moments::<f64>::spread(cell)));
                return Ok(Job { tallies, finish: Box::new(finish) });
            }
        };
        let axes = self.clone();
        let finish = move |totals: Vec<Values>| {
            let (sums, squares) = (cast_slice::<_, i64>(&totals[0].bytes), cast_slice::<_, u128>(&totals[1].bytes));
            let mut result = Values::zeroed(Number::F64.into(), totals[0].shape.clone())?;
            axes.each_cell(result.as_mut_slice()?, |n, cell, count| {
                let spread_times_count = u128::from(count) * squares[n] - u128::from(sums[n].unsigned_abs()).pow(2);
                *cell = deviation((count as f64, spread_times_count as f64 / count as f64));
            });
            Ok(result)
        };
        Ok(Job { tallies: vec![self.sum_tally(stored)?.0, squares], finish: Box::new(finish) })
    }

    /// Calls `visit` with each cell's number, the cell, and the count of its elements.
    fn each_cell(&self, cells: &mut [f64], mut visit: impl FnMut(usize, &mut f64, u64)) {
        let stretch = (cells.len() / self.counts.len().max(1)).max(1);
        for (n, (cells, count)) in cells.chunks_mut(stretch).zip(&self.counts).enumerate() {
            (n * stretch..).zip(cells).for_each(|(n, cell)| visit(n, cell, *count));
        }
    }

    /// Marks what the region leaves out, and gives floats their final type.
    fn conclude(&self, mut result: Values, statistic: Statistic) -> Result<Values> {
        if self.keeps_region() {
            result = widened(result)?;
            self.input.region.blank(&self.kept, result.as_mut_slice()?);
        }
        let packing = &self.input.physical.packing;
        let is_single = match (statistic, packing.float()) {
            (Statistic::Min | Statistic::Max, Some(float)) => float == Number::F32,
            _ => matches!(packing.number, Number::F16 | Number::F32),
        };
        if is_single && result.dtype == Number::F64.into() {
            let mut single = Values::zeroed(Number::F32.into(), result.shape.clone())?;
            single.as_mut_slice::<f32>()?.iter_mut().zip(result.as_slice::<f64>()?).for_each(|(y, x)| *y = *x as f32);
            result = single;
        }
        if self.input.is_complex {
            result.shape.pop();
            result.dtype = if is_single { Number::C64 } else { Number::C128 }.into();
        }
        Ok(result)
    }
}

fn typed(totals: Values, number: Number) -> Values {
    Values { dtype: number.into(), ..totals }
}

/// Real numbers as `f64`.
fn widened(values: Values) -> Result<Values> {
    let Some(number) = values.dtype.number().filter(|number| *number != Number::F64) else { return Ok(values) };
    let mut wide = Values::zeroed(Number::F64.into(), values.shape.clone())?;
    Run { bytes: &values.bytes, number, swapped: false }.to_f64(Level::new(), wide.as_mut_slice()?);
    Ok(wide)
}

fn mapped<T: Pod>(totals: &Values, value: impl Fn(T) -> f64) -> Result<Values> {
    let mut result = Values::zeroed(Number::F64.into(), totals.shape.clone())?;
    result.as_mut_slice()?.iter_mut().zip(cast_slice(&totals.bytes)).for_each(|(y, total)| *y = value(*total));
    Ok(result)
}
