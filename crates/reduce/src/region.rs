//! A region of interest: booleans over the leading axes.

use hyperslab_core::model::{DataType, Indices, Selection, Values, c_strides, shape_text};
use hyperslab_core::{Error, Result};

/// With no region given, this has no axes and chooses everything.
pub(crate) struct Region {
    shape: Vec<u64>,
    chosen: Vec<bool>,
}

impl Region {
    pub(crate) fn new(region: Option<&Values>, shape: &[u64]) -> Result<Self> {
        let Some(region) = region else { return Ok(Self { shape: Vec::new(), chosen: vec![true] }) };
        if region.dtype != DataType::Bool {
            return Err(Error::invalid(format_args!("a region (`where`) holds booleans, not {}", region.dtype)));
        }
        if !shape.starts_with(&region.shape) {
            return Err(Error::invalid(format_args!(
                "a region (`where`) of shape {} does not match the leading axes of {}",
                shape_text(&region.shape),
                shape_text(shape)
            )));
        }
        Ok(Self { shape: region.shape.clone(), chosen: region.bytes.iter().map(|byte| *byte != 0).collect() })
    }

    pub(crate) fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Selections that together are the chosen part of `whole`, which must span the region's axes.
    pub(crate) fn selections(&self, whole: &Selection) -> Vec<Selection> {
        let mut selections = Vec::new();
        if !whole.is_empty() {
            self.cover(0, &self.chosen, &mut whole.clone(), &mut selections);
        }
        selections
    }

    /// Neighbouring slices along axis `k` that choose the same are taken together, so a box is one selection.
    fn cover(&self, k: usize, chosen: &[bool], selection: &mut Selection, found: &mut Vec<Selection>) {
        if !chosen.contains(&true) {
            return;
        }
        if k + 1 >= self.rank() {
            if k < self.rank() {
                selection.axes[k] = (0..).zip(chosen).filter(|(_, chosen)| **chosen).map(|(n, _)| n).collect();
            }
            return found.push(selection.clone());
        }
        let slices: Vec<&[bool]> = chosen.chunks(chosen.len() / self.shape[k] as usize).collect();
        let mut start = 0;
        for alike in slices.chunk_by(|a, b| a == b) {
            selection.axes[k] = Indices::range(start..start + alike.len() as u64);
            self.cover(k + 1, alike[0], selection, found);
            start += alike.len() as u64;
        }
    }

    /// For each position along those of its axes that are kept, in C order, how many chosen positions fall there.
    pub(crate) fn counts(&self, kept: &[bool]) -> Vec<u64> {
        let lens: Vec<u64> = self.shape.iter().zip(kept).map(|(len, kept)| if *kept { *len } else { 1 }).collect();
        let (strides, cell_strides) = (c_strides(&self.shape, 1), c_strides(&lens, 1));
        let mut counts = vec![0; lens.iter().product::<u64>() as usize];
        for (flat, _) in (0..).zip(&self.chosen).filter(|(_, chosen)| **chosen) {
            let kept_axes = (0..self.rank()).filter(|k| kept[*k]);
            counts[kept_axes.map(|k| flat / strides[k] % lens[k] * cell_strides[k]).sum::<u64>() as usize] += 1;
        }
        counts
    }

    /// Sets the cells of a result that no chosen position falls on to NaN.
    pub(crate) fn blank(&self, kept: &[bool], cells: &mut [f64]) {
        if !cells.is_empty() {
            let counts = self.counts(kept);
            let parts = cells.chunks_mut(cells.len() / counts.len()).zip(counts);
            parts.filter(|(_, count)| *count == 0).for_each(|(cells, _)| cells.fill(f64::NAN));
        }
    }
}
