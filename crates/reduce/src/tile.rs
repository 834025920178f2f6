//! A block in the form that kernels take: evenly spaced along each axis.

use std::hash::{Hash, Hasher};

use hyperslab_core::Result;
use hyperslab_core::engine::Block;
use hyperslab_core::model::{Conversion, Indices, c_strides, for_each_combination};

use crate::stored::Line;

/// Some elements of the array.
#[derive(Clone)]
pub(crate) struct Tile<'a> {
    /// From the first element on.
    pub bytes: &'a [u8],
    pub item_size: usize,
    pub swapped: bool,
    /// Bytes between neighbours along each axis.
    pub strides: Vec<u64>,
    /// The positions in the array along each axis.
    pub to: Vec<Indices>,
}

/// A loop over a tile and over cells, with the distance between neighbours in each.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub len: usize,
    pub bytes: usize,
    pub cells: usize,
}

/// A tile's axes, joined into as few loops as they allow.
pub(crate) struct Walk {
    /// Over consecutive elements.
    pub run: Step,
    /// Over the runs of a sheet.
    pub rows: Step,
    pub sheets: Offsets,
}

/// The offsets in bytes and in cells that nested loops visit.
pub(crate) struct Offsets {
    /// Innermost first, each with its counter.
    loops: Vec<(Step, usize)>,
    next: Option<(usize, usize)>,
}

impl<'a> Tile<'a> {
    /// The block where it lies if it can be walked there, and otherwise a copy of it in `scratch`.
    pub(crate) fn of(block: &Block<'a>, to: Vec<Indices>, scratch: &'a mut Vec<Line>) -> Result<Self> {
        let (item_size, shape) = (block.item_size, block.shape());
        let step = |from: &Indices| from.step().or_else(|| from.iter().collect::<Indices>().step());
        let strides: Option<Vec<u64>> = block.axes.iter().map(|axis| Some(step(&axis.from)? as u64)).collect();
        let innermost = shape.iter().rposition(|len| *len > 1);
        if let Some(strides) = strides.filter(|strides| innermost.is_none_or(|k| strides[k] == item_size as u64))
            && !block.shuffled
            && !matches!(block.conversion, Conversion::Custom(_))
        {
            let start = block.axes.iter().fold(block.offset, |at, axis| at.wrapping_add(axis.from.first()));
            let swapped = matches!(block.conversion, Conversion::Swap(_));
            return Ok(Self { bytes: &block.bytes[start as usize..], item_size, swapped, strides, to });
        }
        let bytes = Line::scratch(scratch, shape.iter().product::<u64>() as usize * item_size);
        if block.axes.iter().all(|axis| axis.from.first() == axis.from.last()) {
            // One element stands for all, as where nothing is stored.
            let first: Vec<_> = block.axes.iter().map(|axis| axis.slice(0..1)).collect();
            Block { axes: &first, ..*block }.gather(&mut bytes[..item_size])?;
            let mut filled = item_size;
            while filled < bytes.len() {
                bytes.copy_within(..filled.min(bytes.len() - filled), filled);
                filled *= 2;
            }
        } else {
            block.gather(bytes)?;
        }
        Ok(Self::dense(bytes, item_size, to))
    }

    /// Native elements in C order.
    pub(crate) fn dense(bytes: &'a [u8], item_size: usize, to: Vec<Indices>) -> Self {
        let shape: Vec<u64> = to.iter().map(Indices::len).collect();
        Self { bytes, item_size, swapped: false, strides: c_strides(&shape, item_size as u64), to }
    }

    /// Each complex number as two real ones, along a new last axis.
    pub(crate) fn split_complex(&mut self) {
        self.item_size /= 2;
        self.strides.push(self.item_size as u64);
        self.to.push(Indices::range(0..2));
    }

    /// The product of the lengths of the axes that `counts` chooses.
    pub(crate) fn count(&self, counts: &dyn Fn(usize) -> bool) -> u64 {
        (0..self.to.len()).filter(|k| counts(*k)).map(|k| self.to[k].len()).product()
    }

    /// Visits parts whose [`Self::count`] is at most `most`.
    pub(crate) fn split(
        &self,
        counts: &dyn Fn(usize) -> bool,
        most: u64,
        visit: &mut dyn FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        let count = self.count(counts);
        let outermost = (0..self.to.len()).find(|k| counts(*k) && self.to[*k].len() > 1);
        let Some(k) = outermost.filter(|_| count > most) else { return visit(self) };
        let (len, mut part) = (self.to[k].len(), self.clone());
        let rows = (most / (count / len)).max(1);
        for start in (0..len).step_by(rows as usize) {
            part.bytes = &self.bytes[(start * self.strides[k]) as usize..];
            part.to[k] = self.to[k].slice(start..len.min(start + rows));
            part.split(counts, most, visit)?;
        }
        Ok(())
    }

    /// A tile in which the pixels of each frame follow each other, copied to `scratch` if need be, and the byte at
    /// which each frame starts. Frames span all but the first `scan_rank` axes.
    pub(crate) fn frames(&self, scan_rank: usize, scratch: &'a mut Vec<u8>) -> (Self, Vec<usize>) {
        let (pixels, walk) = (self.count(&|k| k >= scan_rank) as usize, self.walk(&|_| true));
        let (len, size) = (walk.run.len, self.item_size);
        let starts = |from: usize, len: usize| (from..from + len * size).step_by(pixels * size);
        if len.is_multiple_of(pixels) {
            return (self.clone(), walk.runs().flat_map(|(from, _)| starts(from, len)).collect());
        }
        scratch.clear();
        walk.runs().for_each(|(from, _)| scratch.extend_from_slice(&self.bytes[from..from + len * size]));
        let compact = Self { swapped: self.swapped, ..Self::dense(scratch, size, self.to.clone()) };
        (compact, starts(0, scratch.len() / size).collect())
    }

    /// The loops that take each element to its cell, in an array in C order of the axes that `keeps` chooses.
    pub(crate) fn walk(&self, keeps: &dyn Fn(usize) -> bool) -> Walk {
        let one = Step { len: 1, bytes: self.item_size, cells: 1 };
        let (mut steps, mut cells) = (Vec::<Step>::new(), 1);
        for k in (0..self.to.len()).rev().filter(|k| self.to[*k].len() > 1) {
            let (len, bytes) = (self.to[k].len() as usize, self.strides[k] as usize);
            let step = Step { len, bytes, cells: if keeps(k) { cells } else { 0 } };
            cells *= if keeps(k) { len } else { 1 };
            match steps.last_mut() {
                Some(inner) if (bytes, step.cells) == (inner.bytes * inner.len, inner.cells * inner.len) => {
                    inner.len *= len;
                }
                None if bytes != self.item_size => steps.extend([one, step]),
                _ => steps.push(step),
            }
        }
        let mut steps = steps.into_iter();
        let (run, rows) = (steps.next().unwrap_or(one), steps.next().unwrap_or(one));
        Walk { run, rows, sheets: Offsets { loops: steps.map(|step| (step, 0)).collect(), next: Some((0, 0)) } }
    }
}

impl Walk {
    /// The offsets of every run.
    pub(crate) fn runs(mut self) -> Offsets {
        self.sheets.loops.insert(0, (self.rows, 0));
        self.sheets
    }
}

impl Iterator for Offsets {
    type Item = (usize, usize);

    #[inline]
    fn next(&mut self) -> Option<(usize, usize)> {
        let current = self.next.take()?;
        let (mut bytes, mut cells) = current;
        for (step, counter) in &mut self.loops {
            if *counter + 1 < step.len {
                *counter += 1;
                self.next = Some((bytes + step.bytes, cells + step.cells));
                break;
            }
            (bytes, cells, *counter) = (bytes - *counter * step.bytes, cells - *counter * step.cells, 0);
        }
        Some(current)
    }
}

/// Every combination of some positions along each axis of an array.
#[derive(Clone, PartialEq)]
pub(crate) struct Place(pub Vec<Indices>);

impl Place {
    pub(crate) fn count(&self) -> usize {
        self.0.iter().map(Indices::len).product::<u64>() as usize
    }

    /// Calls `visit` with the flat index and the length of each run of consecutive elements, in an array of `shape`.
    pub(crate) fn for_each_run(&self, shape: &[u64], mut visit: impl FnMut(usize, usize)) -> Result<()> {
        let strides = c_strides(shape, 1);
        let (mut outer, mut start, mut len) = (&self.0[..], 0, 1);
        while let [rest @ .., last] = outer
            && (last.len() == 1 || (last.step() == Some(1) && strides[rest.len()] == len))
        {
            (outer, start, len) = (rest, start + last.first() * strides[rest.len()], len * last.len());
        }
        for_each_combination(outer, |point| {
            visit(point.iter().zip(&strides).fold(start, |at, (n, stride)| at + n * stride) as usize, len as usize);
            Ok(())
        })
    }
}

impl Eq for Place {}

impl Hash for Place {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|axis| (axis.first(), axis.last()).hash(state));
    }
}
