//! What other processes need in order to take a share of the work on an array.

use hyperslab_core::Result;
use hyperslab_core::model::{Indices, Tiling};
use hyperslab_reduce::{ReduceOptions, Reduction, Shared};

use crate::Array;

impl Array {
    /// Cuts it into blocks of about `bytes` that split no stored chunk or frame. Gives their lengths along each axis.
    pub fn blocks(&self, bytes: u64) -> Result<Vec<Vec<u64>>> {
        let shape = self.extent()?;
        let seams: Vec<Indices> = (0..shape.len()).map(|axis| self.node.seams(axis)).collect();
        let unit: Vec<u64> = seams.iter().zip(shape).map(|(seams, len)| usual_length(seams, *len)).collect();
        let tiling = Tiling::new(shape, &unit).grown_to(bytes / self.dtype()?.size().max(1) as u64);
        Ok((0..shape.len()).map(|k| lengths(&seams[k], shape[k], tiling.tile[k])).collect())
    }

    /// Opens the other files that hold its elements, as those of a virtual dataset, which fixes their versions.
    pub fn open_references(&self) -> Result<()> {
        self.wait(async {
            self.node.open_references().await;
            Ok(())
        })
    }

    /// Runs one step of reductions that are computed in shares.
    pub fn reduce_shared<T>(
        &self,
        reductions: &[Reduction],
        options: &ReduceOptions,
        step: impl FnOnce(&Shared<'_>) -> Result<T>,
    ) -> Result<T> {
        let shared = Shared::new(self.context(), &*self.node, reductions, options);
        shared.and_then(|shared| step(&shared)).map_err(|error| self.blame(error))
    }
}

/// The distance between the seams of an axis of length `len`.
fn usual_length(seams: &Indices, len: u64) -> u64 {
    match (seams.len(), seams.step()) {
        (0, _) => len,
        (1, _) => seams.first().max(len - seams.first()),
        (count, step) => step.map_or(len.div_ceil(count + 1), i64::unsigned_abs),
    }
}

/// Each stretch ends at the last seam within `most` of its start, or else at the first beyond.
fn lengths(seams: &Indices, len: u64, most: u64) -> Vec<u64> {
    let (mut lengths, mut start) = (Vec::new(), 0);
    while len - start > most {
        let n = seams.count_below(start + most + 1).saturating_sub(1).max(seams.count_below(start + 1));
        if n == seams.len() {
            break;
        }
        lengths.push(seams.get(n) - start);
        start = seams.get(n);
    }
    lengths.push(len - start);
    lengths
}

/// The seams of a view that takes these positions from an axis that has `seams`.
pub(crate) fn seams_among(seams: &Indices, positions: &Indices) -> Indices {
    let len = positions.len();
    if len < 2 {
        return Indices::range(0..0);
    }
    match positions.step() {
        Some(step) if step > 0 => {
            let inner = seams.slice(seams.within(positions.first() + 1..positions.last() + 1));
            if step == 1 {
                inner.rebased(positions.first(), 1)
            } else if inner.len() == positions.last() - positions.first() {
                Indices::range(1..len)
            } else {
                let mut found: Vec<u64> = inner.iter().map(|seam| positions.count_below(seam)).collect();
                found.dedup();
                found.into_iter().collect()
            }
        }
        Some(step) if step < 0 => {
            let forwards = seams_among(seams, &Indices::even(positions.last(), -step, len));
            match forwards.step().filter(|_| !forwards.is_empty()) {
                Some(step) => Indices::even(len - forwards.last(), step, forwards.len()),
                None => forwards.iter().rev().map(|seam| len - seam).collect(),
            }
        }
        _ => {
            let chunk = |n: u64| seams.count_below(positions.get(n) + 1);
            (1..len).filter(|n| chunk(n - 1) != chunk(*n)).collect()
        }
    }
}
