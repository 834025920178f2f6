//! What both kinds of B-tree ask in order to pass over the nodes that hold nothing wanted.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::ops::Range;

use hyperslab_core::Result;

use crate::cursor::damaged;

pub trait Search: Sync {
    /// Whether a key comes before all that is wanted, after it, or in its midst.
    fn place(&self, key: &[u8]) -> Ordering;

    /// Whether something wanted may lie from `low` to just before `high`.
    fn may_lie_between(&self, _low: &[u8], _high: &[u8]) -> bool {
        true
    }
}

impl<F: Fn(&[u8]) -> Ordering + Sync> Search for F {
    fn place(&self, key: &[u8]) -> Ordering {
        self(key)
    }
}

/// The search for every entry.
pub fn everything(_key: &[u8]) -> Ordering {
    Ordering::Equal
}

/// The numbers of those of `count` sorted keys that lie in the midst of what is wanted.
pub fn midst<'a>(search: &impl Search, count: usize, key: impl Fn(usize) -> &'a [u8]) -> Range<usize> {
    let count_before = |mut low: usize, place: Ordering| {
        let mut high = count;
        while low < high {
            let middle = low.midpoint(high);
            if search.place(key(middle)) < place { low = middle + 1 } else { high = middle }
        }
        low
    };
    let start = count_before(0, Ordering::Equal);
    start..count_before(start, Ordering::Greater)
}

/// A node with two parents would multiply the work at each level.
pub fn check_distinct(mut addresses: impl ExactSizeIterator<Item = u64>) -> Result<()> {
    let mut seen = HashSet::new();
    if addresses.len() > 1 && !addresses.all(|address| seen.insert(address)) {
        return Err(damaged("B-tree", "a node is reached twice"));
    }
    Ok(())
}
