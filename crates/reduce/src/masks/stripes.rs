//! Masks in the form in which they are applied: for each stripe of a frame, only the vectors that hold a weight.
//!
//! A dense mask keeps all its vectors and a sparse one few, so one kernel serves both. Masks that cover much the same
//! vectors are grouped, so that a pixel is loaded once for all of them.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use hyperslab_core::Result;

use super::Stack;
use super::multiply::Real;
use crate::stored::Line;
use crate::tile::Place;

/// Vectors per stripe. Four frames' stripes fit the first-level cache, 16-bit counts times weights of one add up
/// exactly in single precision, and other sums are off by at most this many roundings.
pub(super) const STRIPE: usize = 128;

/// The weights for a stretch of pixels.
pub(super) struct Stripe {
    /// From the first vector that is used to the last.
    pub pixels: Range<usize>,
    pub groups: Vec<Group>,
}

impl Stripe {
    /// Whether each group should convert the pixels as it loads them, which overlaps with its products. Otherwise
    /// they are converted beforehand: once for many groups, and with room for a last vector that is not full.
    pub(super) fn suits_stored_pixels<F: Real>(&self) -> bool {
        let loads = self.groups.iter().map(|group| group.vectors.len()).sum::<usize>();
        self.pixels.len().is_multiple_of(F::LANES) && loads * F::LANES <= 3 * self.pixels.len()
    }
}

/// Masks that are applied together.
pub(super) struct Group {
    pub masks: Vec<usize>,
    /// The vectors of the stripe that are used.
    pub vectors: Vec<u8>,
    /// For each of those, a vector from each mask.
    pub weights: Vec<Line>,
}

/// The stripes of the masks' pixels at `place`, in groups of at most `most` masks.
pub(super) fn compile<F: Real>(stack: &Stack<'_>, place: &Place, most: usize) -> Result<Vec<Stripe>> {
    let (len, mut runs) = (place.count(), Vec::new());
    place.for_each_run(&stack.frame, |start, len| runs.push(start..start + len))?;
    let mut runs = runs.into_iter().peekable();
    let (mut stripes, mut weights) = (Vec::new(), vec![0.0; STRIPE * F::LANES]);
    for start in (0..len).step_by(weights.len()) {
        let (stripe_len, mut sources, mut filled) = (weights.len().min(len - start), Vec::new(), 0);
        while let Some(run) = runs.peek_mut().filter(|_| filled < stripe_len) {
            let taken = run.len().min(stripe_len - filled);
            sources.push((run.start, filled..filled + taken));
            (run.start, filled) = (run.start + taken, filled + taken);
            runs.next_if(|run| run.is_empty());
        }
        weights[stripe_len..].fill(0.0);
        let masks = (0..stack.count).filter_map(|mask| {
            sources.iter().for_each(|(pixel, part)| stack.load(mask, *pixel, &mut weights[part.clone()]));
            Alone::of::<F>(mask, &weights)
        });
        let groups = grouped(masks, most);
        if let Some(used) = groups.iter().map(|group| group.0).reduce(|a, b| a | b) {
            let (first, end) = (used.trailing_zeros() as usize, STRIPE - used.leading_zeros() as usize);
            let pixels = start + first * F::LANES..len.min(start + end * F::LANES);
            stripes.push(Stripe { pixels, groups: groups.iter().map(|group| Group::new(group, first)).collect() });
        }
    }
    Ok(stripes)
}

/// One mask within one stripe.
struct Alone {
    mask: usize,
    /// A bit for each vector that holds a weight.
    used: u128,
    weights: Vec<Line>,
}

impl Alone {
    fn of<F: Real>(mask: usize, weights: &[f64]) -> Option<Self> {
        let is_used = |vector: &[f64]| vector.iter().fold(false, |any, weight| any | (*weight != 0.0));
        let used = weights.chunks(F::LANES).rfold(0, |used, vector| used << 1 | u128::from(is_used(vector)));
        (used != 0).then(|| {
            let mut lines = vec![Line::ZERO; STRIPE];
            cast_slice_mut(&mut lines).iter_mut().zip(weights).for_each(|(y, x)| *y = F::from_f64(*x));
            Self { mask, used, weights: lines }
        })
    }
}

/// A mask joins the group before it unless that would be more work: loading a vector of pixels costs about as much as
/// multiplying it by one mask.
fn grouped(masks: impl Iterator<Item = Alone>, most: usize) -> Vec<(u128, Vec<Alone>)> {
    let cost = |used: u128, masks: usize| used.count_ones() as usize * (masks + 1);
    let mut groups: Vec<(u128, Vec<Alone>)> = Vec::new();
    for mask in masks {
        match groups.last_mut() {
            Some((used, members))
                if members.len() < most
                    && cost(*used | mask.used, members.len() + 1)
                        <= cost(*used, members.len()) + cost(mask.used, 1) =>
            {
                *used |= mask.used;
                members.push(mask);
            }
            _ => groups.push((mask.used, vec![mask])),
        }
    }
    groups
}

impl Group {
    /// Its vectors are counted from the stripe's `first`.
    fn new((used, members): &(u128, Vec<Alone>), first: usize) -> Self {
        let vectors = (0..STRIPE).filter(|vector| used >> vector & 1 == 1);
        let mut weights = Vec::with_capacity(used.count_ones() as usize * members.len());
        weights.extend(vectors.clone().flat_map(|vector| members.iter().map(move |mask| mask.weights[vector])));
        let masks = members.iter().map(|mask| mask.mask).collect();
        Self { masks, vectors: vectors.map(|vector| (vector - first) as u8).collect(), weights }
    }
}
