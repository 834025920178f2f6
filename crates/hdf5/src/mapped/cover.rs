//! Shares out the elements of a selection among mappings that may overlap and may leave gaps.

use std::ops::Range;

use hyperslab_core::model::{Indices, Selection};

use super::slab::{Positions, Product};

/// Every combination of one position in the result from each axis. None is empty.
pub type Part = Vec<Indices>;

pub struct Cover<'a> {
    selection: &'a Selection,
    /// What no mapping has taken yet.
    pub left: Vec<Part>,
}

/// Along each axis, the positions in the result that lie within a product's bounds. `None` if there are none.
pub fn bounds(selection: &Selection, product: &[Positions]) -> Option<Vec<Range<u64>>> {
    let within = |(wanted, axis): (&Indices, &Positions)| {
        Some(axis)
            .filter(|axis| axis.len() > 0)
            .map(|axis| wanted.within(axis.nth(0)..axis.end()))
            .filter(|part| !part.is_empty())
    };
    selection.axes.iter().zip(product).map(within).collect()
}

impl<'a> Cover<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        Self { selection, left: vec![Selection::all(&selection.shape()).axes] }
    }

    /// Whether anything is left of these products.
    pub fn is_left_in(&self, products: &[Product]) -> bool {
        products.iter().any(|product| {
            let Some(bounds) = bounds(self.selection, product) else { return false };
            let meets = |part: &Part, k: usize| {
                let near = part[k].slice(part[k].within(bounds[k].clone()));
                near.iter().any(|n| product[k].contains(self.selection.axes[k].get(n)))
            };
            self.left.iter().any(|part| (0..part.len()).all(|k| meets(part, k)))
        })
    }

    /// Takes all that is left of a product.
    pub fn take(&mut self, product: &[Positions]) -> Vec<Part> {
        let Some(bounds) = bounds(self.selection, product) else { return Vec::new() };
        let is_near =
            |part: &mut Part| part.iter().zip(&bounds).all(|(axis, bounds)| !axis.within(bounds.clone()).is_empty());
        let near: Vec<Part> = self.left.extract_if(.., is_near).collect();
        let mut taken = Vec::new();
        for mut part in near {
            let splits: Vec<_> =
                (0..part.len()).map(|k| split(&part[k], &self.selection.axes[k], &product[k], &bounds[k])).collect();
            if splits.iter().any(|(inside, _)| inside.is_empty()) {
                self.left.push(part);
                continue;
            }
            for (k, (inside, outside)) in splits.into_iter().enumerate() {
                for axis in outside.into_iter().filter(|axis| !axis.is_empty()) {
                    part[k] = axis;
                    self.left.push(part.clone());
                }
                part[k] = inside;
            }
            taken.push(part);
        }
        taken
    }
}

/// Those of `to` whose coordinates in `wanted` are among `positions`; and those before, between and after them.
fn split(to: &Indices, wanted: &Indices, positions: &Positions, bounds: &Range<u64>) -> (Indices, [Indices; 3]) {
    let near = to.within(bounds.clone());
    let (before, middle, after) = (to.slice(0..near.start), to.slice(near.clone()), to.slice(near.end..to.len()));
    if positions.is_solid() {
        return (middle, [before, Indices::range(0..0), after]);
    }
    let those = |inside: bool| middle.iter().filter(|n| positions.contains(wanted.get(*n)) == inside).collect();
    (those(true), [before, those(false), after])
}
