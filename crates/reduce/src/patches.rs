//! The partial results of one batch: dense arrays over just those parts of the result that the batch touches.

use std::collections::HashMap;
use std::ops::Range;

use bytemuck::Pod;
use hyperslab_core::{Error, ErrorKind, Result};

use crate::stored::Line;
use crate::tile::Place;

#[derive(Default)]
pub(crate) struct Patches {
    memory: Vec<Line>,
    /// In the order in which they were made.
    all: Vec<Patch>,
    /// The number of the latest patch over each place.
    latest: HashMap<Place, usize>,
}

struct Patch {
    place: Place,
    lines: Range<usize>,
    /// How many more elements each cell can take.
    room: u64,
}

impl Patches {
    /// Cells over `place`, each of which is to take `count` more elements, and can take `capacity` in all.
    pub(crate) fn cells<T: Pod>(&mut self, place: Place, count: u64, capacity: u64) -> Result<&mut [T]> {
        let len = place.count();
        let number = match self.latest.get(&place) {
            Some(number) if self.all[*number].room >= count => *number,
            _ => {
                let (start, lines) = (self.memory.len(), (len * size_of::<T>()).div_ceil(size_of::<Line>()));
                self.memory.try_reserve(lines).map_err(|error| Error::new(ErrorKind::OutOfMemory, error))?;
                self.memory.resize(start + lines, Line::ZERO);
                self.latest.insert(place.clone(), self.all.len());
                self.all.push(Patch { place, lines: start..start + lines, room: capacity });
                self.all.len() - 1
            }
        };
        let patch = &mut self.all[number];
        patch.room -= count;
        Ok(&mut bytemuck::cast_slice_mut(&mut self.memory[patch.lines.clone()])[..len])
    }

    /// Hands over each patch with its cells, and keeps the memory for the next batch.
    pub(crate) fn drain(&mut self, mut take: impl FnMut(&Place, &[u8]) -> Result<()>) -> Result<()> {
        for patch in self.all.drain(..) {
            take(&patch.place, bytemuck::cast_slice(&self.memory[patch.lines]))?;
        }
        self.memory.clear();
        self.latest.clear();
        Ok(())
    }
}
