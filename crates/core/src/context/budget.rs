//! Counts the bytes that work in progress holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub(super) struct Budget {
    used: AtomicU64,
}

/// Bytes of the memory budget, which return to it when this is dropped.
pub struct Reservation {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Budget {
    pub(super) fn take(self: &Arc<Self>, bytes: u64, limit: u64) -> Option<Reservation> {
        self.used.fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|sum| *sum <= limit)).ok()?;
        Some(Reservation { budget: self.clone(), bytes })
    }

    pub(super) fn overdraw(self: &Arc<Self>, bytes: u64) -> Reservation {
        self.used.fetch_add(bytes, Relaxed);
        Reservation { budget: self.clone(), bytes }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}
