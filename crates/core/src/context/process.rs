//! State that a child process must not inherit.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// A value that is made anew after `fork`, where the old one's threads are gone and its locks may be held for ever.
///
/// Each generation of processes adds a link to a chain, so no lock is needed to find the present value.
pub struct PerProcess<T> {
    first: OnceLock<Box<Generation<T>>>,
}

struct Generation<T> {
    pid: u32,
    value: T,
    next: PerProcess<T>,
}

impl<T> PerProcess<T> {
    /// One that holds nothing yet.
    pub const fn new() -> Self {
        Self { first: OnceLock::new() }
    }

    /// This process's value, made by `make` on first use.
    pub fn get_or_init(&self, make: impl Fn() -> T) -> &T {
        let pid = process_id();
        let mut link = self;
        loop {
            let generation = link.first.get_or_init(|| Box::new(Generation { pid, value: make(), next: Self::new() }));
            if generation.pid == pid {
                return &generation.value;
            }
            link = &generation.next;
        }
    }
}

impl<T: Default> PerProcess<T> {
    /// This process's value.
    pub fn get(&self) -> &T {
        self.get_or_init(T::default)
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        // Dropping an ancestor's value could wait for threads that this process does not have.
        if let Some(inherited) = self.first.take().filter(|generation| generation.pid != process_id()) {
            let Generation { value, .. } = *inherited;
            std::mem::forget(value);
        }
    }
}

/// Asking the system each time took a sixth of a small read, so the answer is kept until the next `fork`.
#[cfg(unix)]
fn process_id() -> u32 {
    use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

    static KNOWN: AtomicU32 = AtomicU32::new(0);
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn forget() {
        KNOWN.store(0, Relaxed);
    }
    match KNOWN.load(Relaxed) {
        0 => {
            // SAFETY: the handler only stores to an atomic, which a child may do, and it is never unloaded.
            if IS_WATCHING.load(Relaxed) || unsafe { libc::pthread_atfork(None, None, Some(forget)) } == 0 {
                IS_WATCHING.store(true, Relaxed);
                KNOWN.store(std::process::id(), Relaxed);
            }
            std::process::id()
        }
        known => known,
    }
}

#[cfg(not(unix))]
fn process_id() -> u32 {
    0
}

/// Locks a mutex. A panic in another thread has already become that call's error, and must not fail later calls.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
