//! Reductions of an array. They work on physical values, and read each byte once.

use hyperslab_core::Result;
use hyperslab_core::model::Values;
use hyperslab_reduce::{ReduceOptions, Reduction, Statistic};

use crate::Array;

impl Array {
    /// Computes several reductions in one pass, with a region and corrections if the options give them.
    pub fn reduce(&self, reductions: &[Reduction], options: &ReduceOptions) -> Result<Vec<Values>> {
        hyperslab_reduce::reduce(self.context(), &*self.node, reductions, options).map_err(|error| self.blame(error))
    }

    /// The sum over some axes, or over all. It is exact for integers.
    pub fn sum(&self, axes: Option<&[i64]>) -> Result<Values> {
        self.statistic(Statistic::Sum, axes)
    }

    /// The mean over some axes, or over all.
    pub fn mean(&self, axes: Option<&[i64]>) -> Result<Values> {
        self.statistic(Statistic::Mean, axes)
    }

    /// The least value along some axes, or of all.
    pub fn min(&self, axes: Option<&[i64]>) -> Result<Values> {
        self.statistic(Statistic::Min, axes)
    }

    /// The greatest value along some axes, or of all.
    pub fn max(&self, axes: Option<&[i64]>) -> Result<Values> {
        self.statistic(Statistic::Max, axes)
    }

    /// The standard deviation over some axes, or over all, dividing by the count.
    pub fn std(&self, axes: Option<&[i64]>) -> Result<Values> {
        self.statistic(Statistic::Std { ddof: 0.0 }, axes)
    }

    /// See [`Reduction::Masks`].
    pub fn apply_masks(&self, masks: Values) -> Result<Values> {
        self.reduce_one(Reduction::Masks(masks))
    }

    /// See [`Reduction::CenterOfMass`].
    pub fn center_of_mass(&self, mask: Option<Values>) -> Result<Values> {
        self.reduce_one(Reduction::CenterOfMass(mask))
    }

    fn statistic(&self, statistic: Statistic, axes: Option<&[i64]>) -> Result<Values> {
        self.reduce_one(Reduction::Statistic(statistic, axes.map(Vec::from)))
    }

    fn reduce_one(&self, reduction: Reduction) -> Result<Values> {
        Ok(self.reduce(&[reduction], &ReduceOptions::default())?.remove(0))
    }
}
