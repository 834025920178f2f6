//! A sequence of positions along one axis.

use std::ops::Range;
use std::sync::Arc;

/// Positions along one axis, kept as arithmetic whenever they are evenly spaced. Cheap to clone and to slice.
#[derive(Clone, Debug)]
pub struct Indices {
    len: u64,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    Even { start: u64, step: i64 },
    Listed { all: Arc<[u64]>, skip: usize },
}

impl Indices {
    /// `len` positions from `start`, `step` apart.
    pub fn even(start: u64, step: i64, len: u64) -> Self {
        Self { len, form: Form::Even { start, step: if len > 1 { step } else { 1 } } }
    }

    /// Every position of a range.
    pub fn range(range: Range<u64>) -> Self {
        Self::even(range.start, 1, range.end.saturating_sub(range.start))
    }

    /// One position.
    pub fn single(position: u64) -> Self {
        Self::even(position, 1, 1)
    }

    /// How many there are.
    #[inline]
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The `n`-th position. `n` must be less than the length.
    #[inline(always)]
    pub fn get(&self, n: u64) -> u64 {
        match &self.form {
            Form::Even { start, step } => start.wrapping_add((*step as u64).wrapping_mul(n)),
            Form::Listed { all, skip } => all[skip + n as usize],
        }
    }

    /// The first position. There must be one.
    pub fn first(&self) -> u64 {
        self.get(0)
    }

    /// The last position. There must be one.
    pub fn last(&self) -> u64 {
        self.get(self.len - 1)
    }

    /// The distance between neighbours, if it is known to be constant. It is 1 for fewer than two positions.
    #[inline]
    pub fn step(&self) -> Option<i64> {
        match self.form {
            Form::Even { step, .. } => Some(step),
            Form::Listed { .. } => None,
        }
    }

    /// The positions in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> + Clone + '_ {
        (0..self.len).map(|n| self.get(n))
    }

    /// Whether each position is greater than the one before.
    pub fn is_ascending(&self) -> bool {
        self.step().map_or_else(|| self.iter().is_sorted_by(|a, b| a < b), |step| step > 0)
    }

    /// The `n`-th positions for `n` in `part`.
    pub fn slice(&self, part: Range<u64>) -> Self {
        let len = part.end - part.start;
        match &self.form {
            _ if len == 0 => Self::range(0..0),
            Form::Even { step, .. } => Self::even(self.get(part.start), *step, len),
            Form::Listed { .. } if len == 1 => Self::single(self.get(part.start)),
            Form::Listed { all, skip } => {
                Self { len, form: Form::Listed { all: all.clone(), skip: skip + part.start as usize } }
            }
        }
    }

    /// The `n`-th positions for `n` in `picks`.
    pub fn take(&self, picks: &Self) -> Self {
        match (self.step(), picks.step()) {
            _ if picks.is_empty() => Self::range(0..0),
            (Some(outer), Some(inner)) => Self::even(self.get(picks.first()), outer.wrapping_mul(inner), picks.len),
            (None, Some(1)) => self.slice(picks.first()..picks.last() + 1),
            _ => picks.iter().map(|n| self.get(n)).collect(),
        }
    }

    /// Each position as `(position - origin) * scale`.
    pub fn rebased(&self, origin: u64, scale: u64) -> Self {
        let moved = |position: u64| position.wrapping_sub(origin).wrapping_mul(scale);
        match &self.form {
            Form::Even { start, step } => Self::even(moved(*start), step.wrapping_mul(scale as i64), self.len),
            Form::Listed { .. } => self.iter().map(moved).collect(),
        }
    }

    /// How many positions are less than `position`. They must not descend.
    pub fn count_below(&self, position: u64) -> u64 {
        match &self.form {
            Form::Even { start, .. } if position <= *start => 0,
            Form::Even { step: 0, .. } => self.len,
            Form::Even { start, step } => (position - start).div_ceil(*step as u64).min(self.len),
            Form::Listed { all, skip } => all[*skip..][..self.len as usize].partition_point(|p| *p < position) as u64,
        }
    }

    /// The part of the sequence that lies in `range`, ready for [`Self::slice`]. The positions must not descend.
    pub fn within(&self, range: Range<u64>) -> Range<u64> {
        self.count_below(range.start)..self.count_below(range.end)
    }

    /// The numbers of the cells of length `cell_len` that hold a position. The positions must ascend.
    pub fn cells(&self, cell_len: u64) -> Self {
        if self.is_empty() {
            return self.clone();
        }
        if self.step().is_some_and(|step| step as u64 <= cell_len) {
            return Self::range(self.first() / cell_len..self.last() / cell_len + 1);
        }
        let after = |cell: &u64| self.count_below((cell + 1).saturating_mul(cell_len));
        let next = |cell: &u64| Some(after(cell)).filter(|n| *n < self.len).map(|n| self.get(n) / cell_len);
        std::iter::successors(Some(self.first() / cell_len), next).collect()
    }
}

impl FromIterator<u64> for Indices {
    fn from_iter<I: IntoIterator<Item = u64>>(positions: I) -> Self {
        let all: Vec<u64> = positions.into_iter().collect();
        let len = all.len() as u64;
        let mut steps = all.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) as i64);
        let step = steps.next().unwrap_or(1);
        if steps.all(|other| other == step) {
            return Self::even(all.first().copied().unwrap_or(0), step, len);
        }
        Self { len, form: Form::Listed { all: all.into(), skip: 0 } }
    }
}

impl PartialEq for Indices {
    fn eq(&self, other: &Self) -> bool {
        match (self.step(), other.step()) {
            _ if self.len != other.len => false,
            (Some(ours), Some(theirs)) => self.is_empty() || (ours == theirs && self.first() == other.first()),
            _ => self.iter().eq(other.iter()),
        }
    }
}
