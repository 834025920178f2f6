//! Vectorised reductions over any array, computed on each block while it is in cache.
//!
//! A [`Reduction`] becomes one or two tallies, which are arrays of running totals. A thread gathers each batch of blocks
//! into patches of its own, and the patches are merged into the totals in the order of the batches. So no result
//! depends on the number of threads.

mod folds;
mod kernel;
mod masks;
mod packing;
mod pass;
mod patches;
mod physical;
mod region;
mod shares;
mod simd;
mod statistic;
mod stored;
mod tile;

use hyperslab_core::model::{ArrayNode, DataType, Number, Values};
use hyperslab_core::{Context, Error, Result};
pub use masks::{disk, ring};
pub use packing::Packing;
pub use shares::{Shared, Subtotal};
pub use simd::simd_levels;
pub use statistic::Statistic;

use pass::Tally;
use physical::Physical;
use region::Region;

/// Something to compute from an array.
#[derive(Debug)]
pub enum Reduction {
    /// A statistic over some axes, which count from the end if negative, or over all of them.
    Statistic(Statistic, Option<Vec<i64>>),
    /// Masks of shape `(k, *frame)` give `(*scan, k)`: the sum of each frame times each mask.
    Masks(Values),
    /// The centre of mass of each frame, times the mask if there is one: `(*scan, 2)`, row then column.
    CenterOfMass(Option<Values>),
}

/// What the reductions of one pass share.
#[derive(Debug, Default)]
pub struct ReduceOptions {
    /// Booleans over the leading axes. Only what they choose is read.
    pub region: Option<Values>,
    /// Subtracted from each frame. It has the shape of the last axes.
    pub dark: Option<Values>,
    /// Multiplies each frame, after `dark` is subtracted.
    pub gain: Option<Values>,
    /// Whether to take stored values as they are, whatever [`Packing`] the attributes describe.
    pub raw: bool,
    /// One of [`simd_levels`], if the best is not wanted.
    pub simd: Option<String>,
}

/// What a reduction needs to know of the array.
struct Input {
    /// A complex array counts as real, with one more axis of length 2.
    shape: Vec<u64>,
    is_complex: bool,
    is_bool: bool,
    physical: Physical,
    region: Region,
}

/// A reduction that is ready to run.
struct Job<'a> {
    tallies: Vec<Tally<'a>>,
    /// Makes the result from the totals of each tally.
    finish: Box<dyn FnOnce(Vec<Values>) -> Result<Values> + 'a>,
}

/// Computes all the reductions in one pass over the array.
pub fn reduce(
    context: &Context,
    array: &dyn ArrayNode,
    reductions: &[Reduction],
    options: &ReduceOptions,
) -> Result<Vec<Values>> {
    let input = Input::new(context, array, options)?;
    let jobs = input.jobs(reductions)?;
    let tallies = Job::tallies(&jobs);
    pass::run(context, array, &input, &tallies, None)?;
    jobs.into_iter().map(Job::into_result).collect()
}

impl<'a> Job<'a> {
    fn tallies(jobs: &[Self]) -> Vec<&Tally<'a>> {
        jobs.iter().flat_map(|job| &job.tallies).collect()
    }

    fn into_result(self) -> Result<Values> {
        (self.finish)(self.tallies.into_iter().map(Tally::into_totals).collect())
    }
}

impl Input {
    fn jobs<'a>(&'a self, reductions: &'a [Reduction]) -> Result<Vec<Job<'a>>> {
        let jobs = reductions.iter().map(|reduction| match reduction {
            Reduction::Statistic(statistic, axes) => statistic::job(self, *statistic, axes.as_deref()),
            Reduction::Masks(masks) => masks::job(self, masks),
            Reduction::CenterOfMass(mask) => masks::center_of_mass_job(self, mask.as_ref()),
        });
        jobs.collect()
    }

    fn new(context: &Context, array: &dyn ArrayNode, options: &ReduceOptions) -> Result<Self> {
        let dtype = array.info().dtype.as_ref().map_err(Error::clone)?;
        let not_numbers = || Error::invalid(format_args!("only numbers can be reduced, and its elements are {dtype}"));
        let number = dtype.number().ok_or_else(not_numbers)?;
        if array.needs_resolving() {
            return Err(Error::unsupported("reducing a field of a type that also has fields of variable size"));
        }
        let shape = array.info().shape.clone();
        let mut shape = shape.ok_or_else(|| Error::invalid("it has a null dataspace, and so no values"))?;
        let region = Region::new(options.region.as_ref(), &shape)?;
        let attributes = if options.raw { Default::default() } else { context.wait(array.attributes())? };
        let mut packing = Packing::new(dtype, &attributes)?;
        let is_complex = number.kind() == 'c';
        if is_complex {
            if options.dark.is_some() || options.gain.is_some() {
                return Err(Error::unsupported("dark and gain correction of complex numbers"));
            }
            let part = if number == Number::C64 { Number::F32 } else { Number::F64 };
            packing = Packing::new(&part.into(), &[])?;
            shape.push(2);
        }
        let physical = Physical::new(packing, &shape, options)?;
        Ok(Self { shape, is_complex, is_bool: *dtype == DataType::Bool, physical, region })
    }
}
