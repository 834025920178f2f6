//! Physical values: stored ones with fill values as NaN, and scale and offset applied.

use futures::future::try_join_all;
use hyperslab_core::Result;
use hyperslab_core::model::Values;
use hyperslab_reduce::Packing;

use crate::{Array, Index};

impl Array {
    /// Like [`Self::read_many`], but honours `_FillValue`, `missing_value`, `scale_factor` and `add_offset`.
    pub fn read_physical(parts: &[(&Self, &[Index])]) -> Result<Vec<Values>> {
        let Some((first, _)) = parts.first() else { return Ok(Vec::new()) };
        let packings = first.context().wait(try_join_all(parts.iter().map(|(array, _)| array.find_packing())))?;
        packings.iter().zip(Self::read_many(parts)?).map(|(packing, stored)| packing.apply(stored)).collect()
    }

    pub(crate) async fn find_packing(&self) -> Result<Packing> {
        let attributes = self.node.attributes().await.map_err(|error| self.blame(error))?;
        Packing::new(self.dtype()?, &attributes).map_err(|error| self.blame(error))
    }
}
