//! Memory that several threads fill, and that gets its pages just before they are written.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::model::{HUGE_PAGE, Pager};

const UNTOUCHED: u8 = 0;
const UNDER_WAY: u8 = 1;
const POPULATED: u8 = 2;

/// Memory that several threads fill, each its own parts.
pub(super) struct Destination<'a> {
    start: *mut u8,
    len: usize,
    /// Whether each stretch of [`HUGE_PAGE`] bytes has its pages. Empty if that is not our concern.
    populated: Vec<AtomicU8>,
    borrowed: PhantomData<&'a mut [u8]>,
}

// SAFETY: the only access is through `part`, whose callers promise that parts in use do not overlap.
unsafe impl Sync for Destination<'_> {}

impl<'a> Destination<'a> {
    pub(super) fn new(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), populated: Vec::new(), borrowed: PhantomData }
    }

    /// For a new buffer, which has no pages yet if it is large.
    pub(super) fn untouched(bytes: &'a mut [u8]) -> Self {
        let stretches = if bytes.len() >= HUGE_PAGE { bytes.len().div_ceil(HUGE_PAGE) } else { 0 };
        Self { populated: (0..stretches).map(|_| AtomicU8::new(UNTOUCHED)).collect(), ..Self::new(bytes) }
    }

    /// Gets the pages of a range that is about to be written.
    pub(super) fn prepare(&self, range: Range<usize>, pager: &Pager) {
        for n in range.start / HUGE_PAGE..range.end.div_ceil(HUGE_PAGE).min(self.populated.len()) {
            // Writing there now would clear a second page for the same place. The next one is needed soon anyway.
            if !self.try_populate(n, pager) && self.populated[n].load(Relaxed) == UNDER_WAY {
                (n + 1..self.populated.len()).take(4).any(|next| self.try_populate(next, pager));
            }
        }
    }

    /// Gets the pages of the first stretch that has none, if it is among the first `len` bytes.
    pub(super) fn prepare_next(&self, len: usize, pager: &Pager) -> bool {
        (0..self.populated.len().min(len / HUGE_PAGE)).any(|n| self.try_populate(n, pager))
    }

    fn try_populate(&self, n: usize, pager: &Pager) -> bool {
        let state = &self.populated[n];
        if state.load(Relaxed) != UNTOUCHED || state.compare_exchange(UNTOUCHED, UNDER_WAY, Relaxed, Relaxed).is_err() {
            return false;
        }
        let start = self.start.addr();
        pager.populate(start + n * HUGE_PAGE..start + self.len.min((n + 1) * HUGE_PAGE));
        state.store(POPULATED, Relaxed);
        true
    }

    /// # Safety
    /// Nothing else may use these bytes while the result lives.
    #[inline(always)]
    #[allow(clippy::mut_from_ref, reason = "threads share the whole and own the parts")]
    pub(super) unsafe fn part(&self, at: usize, len: usize) -> &mut [u8] {
        assert!(len <= self.len && at <= self.len - len, "a piece lies outside the result");
        // SAFETY: the range was just checked against the borrowed slice, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(at), len) }
    }
}
