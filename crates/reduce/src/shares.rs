//! Reductions in shares, for other processes to compute. Shares pass on running totals, so nothing is rounded early.

use std::collections::BTreeMap;
use std::ops::Range;

use hyperslab_core::model::{ArrayNode, Buffer, Indices, Values, byte_len};
use hyperslab_core::{Context, Error, Result};

use crate::pass::Tally;
use crate::tile::Place;
use crate::{Input, Job, ReduceOptions, Reduction, pass};

/// Running totals for a box of the cells of one result.
#[derive(Debug)]
pub struct Subtotal {
    /// Which of the arrays of totals it belongs to.
    pub tally: usize,
    /// The box.
    pub cells: Vec<Range<u64>>,
    /// Its totals, in a form that only the same reductions understand.
    pub bytes: Buffer,
}

/// Reductions of an array that are computed a box at a time. Every step can be repeated.
pub struct Shared<'a> {
    context: &'a Context,
    array: &'a dyn ArrayNode,
    reductions: &'a [Reduction],
    input: Input,
}

impl<'a> Shared<'a> {
    /// Every process that takes part gives the same arguments.
    pub fn new(
        context: &'a Context,
        array: &'a dyn ArrayNode,
        reductions: &'a [Reduction],
        options: &ReduceOptions,
    ) -> Result<Self> {
        Ok(Self { context, array, reductions, input: Input::new(context, array, options)? })
    }

    /// Reads one box of the array.
    pub fn compute(&self, share: &[Range<u64>]) -> Result<Vec<Subtotal>> {
        let jobs = self.input.jobs(self.reductions)?;
        let tallies = Job::tallies(&jobs);
        if !is_within(share, self.array.info().shape.as_deref().unwrap_or_default()) {
            return Err(Error::invalid(format_args!("{share:?} is no part of the array")));
        }
        pass::run(self.context, self.array, &self.input, &tallies, Some(share))?;
        let subtotal = |(number, tally): (usize, &&Tally<'_>)| {
            let cells = tally.cells_of(share);
            Ok(Subtotal { tally: number, bytes: tally.copy_of(&place(&cells))?, cells })
        };
        tallies.iter().enumerate().filter(|(_, tally)| !tally.shape.contains(&0)).map(subtotal).collect()
    }

    /// Joins, in their order, those that are for the same cells.
    pub fn combine(&self, subtotals: Vec<Subtotal>) -> Result<Vec<Subtotal>> {
        let jobs = self.input.jobs(self.reductions)?;
        let (tallies, mut combined) = (Job::tallies(&jobs), BTreeMap::<_, Subtotal>::new());
        for subtotal in subtotals {
            let tally = subtotal.owner(&tallies)?;
            let key = (subtotal.tally, Vec::from_iter(subtotal.cells.iter().map(|range| (range.start, range.end))));
            match combined.get_mut(&key) {
                Some(known) => tally.kernel.combine(&mut known.bytes, &subtotal.bytes),
                None => drop(combined.insert(key, subtotal)),
            }
        }
        Ok(combined.into_values().collect())
    }

    /// The results, from the subtotals of shares that hold each element once.
    pub fn finish(&self, subtotals: Vec<Subtotal>) -> Result<Vec<Values>> {
        let jobs = self.input.jobs(self.reductions)?;
        let tallies = Job::tallies(&jobs);
        for subtotal in subtotals {
            subtotal.owner(&tallies)?.combine(&place(&subtotal.cells), &subtotal.bytes)?;
        }
        jobs.into_iter().map(Job::into_result).collect()
    }
}

impl Subtotal {
    fn owner<'t, 'a>(&self, tallies: &[&'t Tally<'a>]) -> Result<&'t Tally<'a>> {
        let fits = |tally: &&Tally<'_>| {
            let len = || byte_len(&Vec::from_iter(place(&self.cells).0.iter().map(Indices::len)), tally.total_size());
            is_within(&self.cells, &tally.shape) && len().is_ok_and(|len| len == self.bytes.len() as u64)
        };
        tallies.get(self.tally).copied().filter(fits).ok_or_else(|| Error::invalid("totals of other reductions"))
    }
}

fn is_within(ranges: &[Range<u64>], shape: &[u64]) -> bool {
    ranges.len() == shape.len() && ranges.iter().zip(shape).all(|(range, len)| !range.is_empty() && range.end <= *len)
}

fn place(cells: &[Range<u64>]) -> Place {
    Place(cells.iter().cloned().map(Indices::range).collect())
}
