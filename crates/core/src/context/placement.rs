//! Starts a call's threads on other cores than the caller's.
//!
//! Linux may queue a new thread behind its parent and move it only at a later tick, which costs a short call
//! milliseconds, or the whole of its second core.

#[cfg(target_os = "linux")]
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// The core on which a call began.
#[derive(Clone, Copy)]
pub(super) struct Home {
    #[cfg(target_os = "linux")]
    core: usize,
}

#[cfg(target_os = "linux")]
impl Home {
    pub(super) fn here() -> Self {
        Self { core: sched_getcpu() }
    }

    /// For the caller: lets the threads that wait behind it run, so that they can leave.
    pub(super) fn give_way(self) {
        std::thread::yield_now();
    }

    /// For a new thread. It stays free to go anywhere that it could before.
    pub(super) fn leave(self) {
        if sched_getcpu() == self.core
            && self.core < CpuSet::MAX_CPU
            && let Ok(allowed) = sched_getaffinity(None)
        {
            let mut others = allowed;
            others.unset(self.core);
            if sched_setaffinity(None, &others).is_ok() {
                let _ = sched_setaffinity(None, &allowed);
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl Home {
    pub(super) fn here() -> Self {
        Self {}
    }

    pub(super) fn give_way(self) {}

    pub(super) fn leave(self) {}
}
