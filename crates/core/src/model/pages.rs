//! Gets the pages of new memory from the system, huge ones for as long as they pay.
//!
//! A huge page usually takes 0.1 ms, where its 512 small ones take 0.6 ms in one call and 0.8 ms by faults. But it takes
//! 4 ms when memory must be compacted first, or when a virtual machine has given its free ones back to the host. So each
//! is timed, and once they have lost more than they gained, one is tried only now and then.

use std::ops::Range;
use std::sync::atomic::AtomicU64;

/// From this size on, a buffer is a mapping of its own and asks for huge pages.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) struct Pager {
    lost_micros: AtomicU64,
    patience_micros: u64,
}

impl Pager {
    /// Huge pages may lose this long before small ones are taken.
    pub(crate) fn new(patience_micros: u64) -> Self {
        Self { lost_micros: AtomicU64::new(0), patience_micros }
    }

    /// `addresses` are those of up to one huge page, in memory of the caller's that has asked for huge pages.
    #[cfg(target_os = "linux")]
    pub(crate) fn populate(&self, addresses: Range<usize>) {
        use std::sync::atomic::Ordering::Relaxed;

        const SMALL_MICROS: u64 = 800;
        /// Any longer, and the thread was not running.
        const SLOWEST_MICROS: u64 = 4000;
        const FORGIVEN_MICROS: u64 = 100;

        let start = std::ptr::without_provenance_mut(addresses.start);
        // SAFETY: neither advice changes the content of any memory. A refusal only leaves the pages to be faulted in as
        // they are written.
        let advise = |advice| unsafe { libc::madvise(start, addresses.len(), advice) };
        let (is_huge, began) = (self.lost_micros.load(Relaxed) <= self.patience_micros, std::time::Instant::now());
        if !is_huge {
            advise(libc::MADV_NOHUGEPAGE);
        }
        advise(libc::MADV_POPULATE_WRITE);
        let taken = SLOWEST_MICROS.min(began.elapsed().as_micros() as u64);
        let (more, less) = if is_huge { (taken, SMALL_MICROS) } else { (0, FORGIVEN_MICROS) };
        self.lost_micros.store((self.lost_micros.load(Relaxed) + more).saturating_sub(less), Relaxed);
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn populate(&self, _addresses: Range<usize>) {}
}
