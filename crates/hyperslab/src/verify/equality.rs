//! When two elements count as the same.

use hyperslab_core::model::{Cell, DataType, Values};

/// Elements that are compared as bytes at once.
const RUN: usize = 4096;

/// An element, and the array within which it lies.
#[derive(Clone, Copy)]
struct Element<'a> {
    values: &'a Values,
    dtype: &'a DataType,
    bytes: &'a [u8],
}

/// Whether two types differ at most in how they are stored: padding, the kind of text, or an enum's names.
pub(super) fn are_alike(a: &DataType, b: &DataType) -> bool {
    use DataType::{Array, Bytes, Compound, Reference, Text, Unicode, VarSequence, VarText};
    let is_text = |dtype| matches!(dtype, &(Text(_) | Bytes(_) | Unicode(_) | VarText | Reference));
    match (a, b) {
        (Compound { fields: a, .. }, Compound { fields: b, .. }) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.name == b.name && are_alike(&a.dtype, &b.dtype))
        }
        (Array { base: a, shape }, Array { base: b, shape: other }) => shape == other && are_alike(a, b),
        (VarSequence(a), VarSequence(b)) => are_alike(a, b),
        _ => a == b || (is_text(a) && is_text(b)) || (a.number().is_some() && a.number() == b.number()),
    }
}

/// The number of the first element that differs, in arrays of one shape whose types [`are_alike`].
pub(super) fn first_difference(a: &Values, b: &Values) -> Option<usize> {
    let (count, size) = (a.count() as usize, a.dtype.size());
    let is_laid_out_alike = !a.dtype.has_slots() && (a.dtype == b.dtype || a.dtype.number().is_some());
    let runs = (0..count).step_by(RUN).map(|start| start..count.min(start + RUN));
    let suspect = runs.filter(|run| {
        !is_laid_out_alike || a.bytes[run.start * size..run.end * size] != b.bytes[run.start * size..run.end * size]
    });
    suspect.flatten().find(|n| !Element::of(a, *n).equals(Element::of(b, *n)))
}

impl<'a> Element<'a> {
    fn of(values: &'a Values, n: usize) -> Self {
        Self { values, dtype: &values.dtype, bytes: &values.bytes }.part(&values.dtype, n * values.dtype.size())
    }

    fn part(self, dtype: &'a DataType, offset: usize) -> Self {
        Self { dtype, bytes: &self.bytes[offset..][..dtype.size()], ..self }
    }

    fn cell(self) -> Cell<'a> {
        Cell::new(self.values, self.dtype, self.bytes)
    }

    fn equals(self, other: Self) -> bool {
        match (self.dtype, other.dtype) {
            (DataType::Compound { fields: a, .. }, DataType::Compound { fields: b, .. }) => a
                .iter()
                .zip(b.iter())
                .all(|(a, b)| self.part(&a.dtype, a.offset).equals(other.part(&b.dtype, b.offset))),
            (DataType::Array { base: a, .. }, DataType::Array { base: b, .. }) => {
                let count = self.bytes.len() / a.size().max(1);
                (0..count).all(|n| self.part(a, n * a.size()).equals(other.part(b, n * b.size())))
            }
            (DataType::VarSequence(a), DataType::VarSequence(b)) => {
                let sides = [self, other].map(|side| Some(Self { bytes: side.values.content(side.bytes)?, ..side }));
                let [Some(ours), Some(theirs)] = sides else { return false };
                let count = ours.bytes.len() / a.size().max(1);
                theirs.bytes.len() == count * b.size()
                    && (0..count).all(|n| ours.part(a, n * a.size()).equals(theirs.part(b, n * b.size())))
            }
            // The rest of its bytes are padding.
            (DataType::LongDouble, _) => self.bytes[..10] == other.bytes[..10],
            (DataType::Bool, _) | (_, DataType::Bool) => self.bytes == other.bytes,
            _ => match [self, other].map(|side| side.values.text_in(side.dtype, side.bytes)) {
                [Some(a), Some(b)] => a == b,
                _ => are_equal(&self.cell(), &other.cell()),
            },
        }
    }
}

fn are_equal(a: &Cell<'_>, b: &Cell<'_>) -> bool {
    match (a, b) {
        (Cell::Single(a), Cell::Single(b)) if a.is_nan() => b.is_nan(),
        (Cell::Double(a), Cell::Double(b)) if a.is_nan() => b.is_nan(),
        (Cell::Complex(a), Cell::Complex(b)) => are_equal(&a[0], &b[0]) && are_equal(&a[1], &b[1]),
        _ => a == b,
    }
}
