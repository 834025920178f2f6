//! Memory that several threads fill, and getting its pages from the system cheaply.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use crate::model::HUGE_PAGE;

const UNTOUCHED: u8 = 0;
const UNDER_WAY: u8 = 1;
const POPULATED: u8 = 2;

/// The microseconds that huge pages have lost for one call.
#[derive(Default)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) struct Delay(AtomicU64);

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
    pub(super) fn prepare(&self, range: Range<usize>, delay: &Delay) {
        for n in range.start / HUGE_PAGE..range.end.div_ceil(HUGE_PAGE).min(self.populated.len()) {
            // Writing there now would clear a second page for the same place. The next one is needed soon anyway.
            if !self.try_populate(n, delay) && self.populated[n].load(Relaxed) == UNDER_WAY {
                (n + 1..self.populated.len()).take(4).any(|next| self.try_populate(next, delay));
            }
        }
    }

    /// Gets the pages of the first stretch that has none, if it is among the first `len` bytes.
    pub(super) fn prepare_next(&self, len: usize, delay: &Delay) -> bool {
        (0..self.populated.len().min(len / HUGE_PAGE)).any(|n| self.try_populate(n, delay))
    }

    fn try_populate(&self, n: usize, delay: &Delay) -> bool {
        let state = &self.populated[n];
        if state.load(Relaxed) != UNTOUCHED || state.compare_exchange(UNTOUCHED, UNDER_WAY, Relaxed, Relaxed).is_err() {
            return false;
        }
        self.populate(n * HUGE_PAGE..self.len.min((n + 1) * HUGE_PAGE), delay);
        state.store(POPULATED, Relaxed);
        true
    }

    /// A huge page usually takes 0.1 ms, where its 512 small ones take 0.6 ms in one call and 0.8 ms by faults. But it
    /// takes 4 ms when memory must be compacted first, or when a virtual machine has given its free ones back to the
    /// host. So each is timed, and once they have lost much more than they gained, the call tries one only now and then.
    #[cfg(target_os = "linux")]
    fn populate(&self, range: Range<usize>, Delay(lost): &Delay) {
        const SMALL_MICROS: u64 = 800;
        /// Any longer, and the thread was not running.
        const SLOWEST_MICROS: u64 = 4000;
        const MOST_LOST_MICROS: u64 = 16_000;
        const FORGIVEN_MICROS: u64 = 100;

        // SAFETY: the range lies within the borrowed bytes, and neither advice changes their content. A refusal only
        // leaves the pages to be faulted in as they are written.
        let advise = |advice| unsafe { libc::madvise(self.start.add(range.start).cast(), range.len(), advice) };
        let (is_huge, began) = (lost.load(Relaxed) <= MOST_LOST_MICROS, std::time::Instant::now());
        if !is_huge {
            advise(libc::MADV_NOHUGEPAGE);
        }
        advise(libc::MADV_POPULATE_WRITE);
        let taken = SLOWEST_MICROS.min(began.elapsed().as_micros() as u64);
        let (more, less) = if is_huge { (taken, SMALL_MICROS) } else { (0, FORGIVEN_MICROS) };
        lost.store((lost.load(Relaxed) + more).saturating_sub(less), Relaxed);
    }

    #[cfg(not(target_os = "linux"))]
    fn populate(&self, _range: Range<usize>, _delay: &Delay) {}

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
