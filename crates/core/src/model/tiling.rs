//! Cuts an array into numbered tiles that fit in memory and split as few stored chunks as possible.

use super::{Indices, Selection};

/// A regular grid of tiles over an array, numbered in C order. Tiles at the far edges are cut short.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    /// The array's shape.
    pub shape: Vec<u64>,
    /// The shape of a tile. No length is zero.
    pub tile: Vec<u64>,
}

impl Tiling {
    /// Tiles of shape `tile` over an array of shape `shape`.
    pub fn new(shape: &[u64], tile: &[u64]) -> Self {
        Self { shape: shape.to_vec(), tile: tile.iter().map(|len| (*len).max(1)).collect() }
    }

    /// The number of tiles along each axis.
    pub fn counts(&self) -> Vec<u64> {
        self.shape.iter().zip(&self.tile).map(|(len, tile)| len.div_ceil(*tile)).collect()
    }

    /// The number of tiles.
    pub fn count(&self) -> u64 {
        self.counts().into_iter().fold(1, u64::saturating_mul)
    }

    /// The elements in the largest tile.
    pub fn tile_len(&self) -> u64 {
        self.shape.iter().zip(&self.tile).map(|(len, tile)| *len.min(tile)).fold(1, u64::saturating_mul)
    }

    /// The place of tile `number` in the grid.
    pub fn coordinates(&self, mut number: u64) -> Vec<u64> {
        let mut coordinates = self.counts();
        for count in coordinates.iter_mut().rev() {
            (*count, number) = (number % *count, number / *count);
        }
        coordinates
    }

    /// The elements of tile `number`.
    pub fn selection(&self, number: u64) -> Selection {
        let axes = self.coordinates(number).into_iter().zip(&self.tile).zip(&self.shape);
        let range = |((n, tile), len): ((u64, &u64), &u64)| n * tile..(n + 1).saturating_mul(*tile).min(*len);
        Selection { axes: axes.map(range).map(Indices::range).collect() }
    }

    /// How often a stored chunk of this shape is read, on average, if each tile is read once.
    pub fn reads_of(&self, chunk: &[u64]) -> f64 {
        let along = |((len, tile), chunk): ((&u64, &u64), &u64)| {
            let last = len.saturating_sub(1);
            let cuts_within_chunks = last / tile - last / least_multiple(*tile, *chunk);
            1.0 + cuts_within_chunks as f64 / (last / chunk + 1) as f64
        };
        self.shape.iter().zip(&self.tile).zip(chunk).map(along).product()
    }

    /// Tiles that are whole numbers of these, of at most `most` elements, and that read stored chunks of shape
    /// `chunk` as seldom as possible. Tiles that are too large already stay as they are.
    pub fn aligned_with(&self, chunk: &[u64], most: u64) -> Self {
        let mut best = self.clone();
        loop {
            let (reads, len) = (best.reads_of(chunk), best.tile_len());
            let steps = (0..chunk.len()).flat_map(|k| {
                let (unit, now) = (self.tile[k], best.tile[k]);
                let whole = self.shape[k].div_ceil(unit).saturating_mul(unit);
                let aligned = least_multiple(unit, chunk[k]).min(whole);
                let longest = (most / (len / now.min(self.shape[k]).max(1)).max(1)) / unit * unit;
                let lens = [now.saturating_mul(2), longest].map(|len| len.min(aligned));
                lens.into_iter().chain([aligned]).filter(move |len| *len > now).map(move |len| (k, len))
            });
            // Each step is the one that saves the most reads for the memory that it takes.
            let worth = |next: &Self| (reads / next.reads_of(chunk)).ln() / (next.tile_len() as f64 / len as f64).ln();
            let next = steps
                .map(|(k, len)| best.with_len(k, len))
                .filter(|next| next.tile_len() <= most && next.reads_of(chunk) < reads)
                .max_by(|a, b| worth(a).total_cmp(&worth(b)));
            let Some(next) = next else { return best };
            best = next;
        }
    }

    /// Tiles that are whole numbers of these, as near to `most` elements as they get. The last axis grows first.
    pub fn grown_to(mut self, most: u64) -> Self {
        for (k, count) in self.counts().into_iter().enumerate().rev() {
            self.tile[k] = self.tile[k].saturating_mul((most / self.tile_len().max(1)).min(count).max(1));
        }
        self
    }

    /// Tiles of at most `most` elements, or of one. The first axis shrinks first.
    pub fn shrunk_to(mut self, most: u64) -> Self {
        for k in 0..self.tile.len() {
            if self.tile_len() > most {
                self.tile[k] = (most / self.with_len(k, 1).tile_len()).max(1);
            }
        }
        self
    }

    fn with_len(&self, axis: usize, len: u64) -> Self {
        let mut changed = self.clone();
        changed.tile[axis] = len;
        changed
    }
}

fn least_multiple(a: u64, b: u64) -> u64 {
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn aligned_tiles_fit_and_read_chunks_as_often_as_they_say(
            axes in prop::collection::vec((1..40_u64, 1..12_u64, 1..12_u64), 0..4),
            most in 1..20_000_u64,
        ) {
            let (shape, unit, chunk): (Vec<_>, Vec<_>, Vec<_>) = axes.into_iter().collect();
            let units = Tiling::new(&shape, &unit);
            let tiling = units.aligned_with(&chunk, most).grown_to(most);
            prop_assert!(tiling.tile_len() <= most.max(units.tile_len()));
            prop_assert!(tiling.tile.iter().zip(&unit).all(|(tile, unit)| tile % unit == 0));

            let touched = |n| tiling.selection(n).cells(&chunk).iter().map(Indices::len).product::<u64>();
            let reads = (0..tiling.count()).map(touched).sum::<u64>() as f64 / Tiling::new(&shape, &chunk).count() as f64;
            prop_assert!((reads - tiling.reads_of(&chunk)).abs() < 1e-9);

            let ideal: Vec<u64> = unit.iter().zip(&chunk).map(|(a, b)| least_multiple(*a, *b)).collect();
            prop_assert!(reads == 1.0 || Tiling::new(&shape, &ideal).tile_len() > most);
        }
    }
}
