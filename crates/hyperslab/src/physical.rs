//! Physical values: stored ones with fill values as NaN, and scale and offset applied.

use futures::future::try_join_all;
use hyperslab_core::Result;
use hyperslab_core::model::Values;
use hyperslab_reduce::Packing;

use crate::{Array, Index};

impl Array {
    /// Like [`Self::read_many`], but honours `_FillValue`, `missing_value`, `scale_factor` and `add_offset`.
    pub fn read_physical(parts: &[(&Self, &[Index])]) -> Result<Vec<Values>> {
        Self::read_marking(parts, |_| None)
    }

    /// `marker` gives what stands for missing values in an array of integers that are too large for floats.
    pub(crate) fn read_marking(
        parts: &[(&Self, &[Index])],
        marker: impl Fn(&Self) -> Option<i64>,
    ) -> Result<Vec<Values>> {
        let Some((first, _)) = parts.first() else { return Ok(Vec::new()) };
        let packings = first.context().wait(try_join_all(parts.iter().map(|(array, _)| array.find_packing())))?;
        let unpack = |(((array, _), packing), stored): ((&(&Self, _), Packing), Values)| {
            packing.apply_exactly(stored, marker(array)).map_err(|error| array.blame(error))
        };
        parts.iter().zip(packings).zip(Self::read_many(parts)?).map(unpack).collect()
    }

    pub(crate) async fn find_packing(&self) -> Result<Packing> {
        let attributes = self.node.attributes().await.map_err(|error| self.blame(error))?;
        Packing::new(self.dtype()?, &attributes).map_err(|error| self.blame(error))
    }
}
