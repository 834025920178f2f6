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
        let pid = std::process::id();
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
        if let Some(inherited) = self.first.take().filter(|generation| generation.pid != std::process::id()) {
            let Generation { value, .. } = *inherited;
            std::mem::forget(value);
        }
    }
}

/// Locks a mutex. A panic in another thread has already become that call's error, and must not fail later calls.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
