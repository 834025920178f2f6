//! Settings, the memory budget, caches and threads: all the state that calls share.

mod budget;
mod cache;
mod monitor;
mod placement;
mod process;
mod workers;

use std::sync::{Arc, LazyLock, Weak};

pub use budget::Reservation;
pub(crate) use cache::{Cached, Entries, Key};
pub use monitor::{Counter, Monitor, Progress, Stats};
pub use process::{PerProcess, lock};
pub use workers::catch_panic;

use crate::storage::Versions;
use budget::Budget;
use cache::Cache;

/// The memory budget unless another is set.
pub const DEFAULT_MEMORY: u64 = 1 << 30;

/// How calls run. It is cheap to clone, and clones share their budget, cache and counters.
#[derive(Clone)]
pub struct Context(Arc<Settings>);

#[derive(Clone)]
struct Settings {
    threads: usize,
    memory: u64,
    monitor: Option<Arc<dyn Monitor>>,
    stats: Arc<Stats>,
    state: Arc<PerProcess<State>>,
    /// It holds files, which hold this context.
    versions: Weak<Versions>,
}

#[derive(Default)]
struct State {
    budget: Arc<Budget>,
    cache: Cache,
}

/// The process's shared context: all cores, and [`DEFAULT_MEMORY`].
impl Default for Context {
    fn default() -> Self {
        static SHARED: LazyLock<Context> = LazyLock::new(|| {
            Context(Arc::new(Settings {
                threads: std::thread::available_parallelism().map_or(1, usize::from),
                memory: DEFAULT_MEMORY,
                monitor: None,
                stats: Arc::default(),
                state: Arc::default(),
                versions: Weak::new(),
            }))
        });
        SHARED.clone()
    }
}

impl Context {
    /// The same context with at most this many threads working on a call.
    pub fn with_threads(self, threads: usize) -> Self {
        self.changed(|settings| settings.threads = threads.max(1))
    }

    /// The same context with a budget and a cache of its own, of this many bytes. Results are not counted.
    pub fn with_memory(self, bytes: u64) -> Self {
        self.changed(|settings| (settings.memory, settings.state) = (bytes, Arc::default()))
    }

    /// The same context, reporting to `monitor` and counting from zero.
    pub fn with_monitor(self, monitor: Arc<dyn Monitor>) -> Self {
        let stats = Arc::new(Stats::new(monitor.wants_times()));
        self.changed(|settings| (settings.monitor, settings.stats) = (Some(monitor), stats))
    }

    /// The same context, noting the files that it opens in `versions` for as long as that lives.
    pub fn with_versions(self, versions: &Arc<Versions>) -> Self {
        self.changed(|settings| settings.versions = Arc::downgrade(versions))
    }

    pub(crate) fn versions(&self) -> Option<Arc<Versions>> {
        self.0.versions.upgrade()
    }

    fn changed(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// The most threads that work on a call.
    pub fn threads(&self) -> usize {
        self.0.threads
    }

    /// The memory budget in bytes.
    pub fn memory(&self) -> u64 {
        self.0.memory
    }

    /// What has been done so far.
    pub fn stats(&self) -> &Stats {
        &self.0.stats
    }

    /// The share of the budget that is set aside for the cache.
    pub fn cache_capacity(&self) -> u64 {
        self.memory() / 8
    }

    pub(crate) fn cache(&self) -> std::sync::MutexGuard<'_, Entries> {
        self.0.state.get().cache.lock(self.cache_capacity())
    }

    /// Takes `bytes` from the budget if it has that many left.
    pub fn try_reserve(&self, bytes: u64) -> Option<Reservation> {
        self.0.state.get().budget.take(bytes, self.memory() - self.cache_capacity())
    }

    /// Takes `bytes` from the budget even if that overdraws it: for the least that a call needs to move at all.
    pub fn reserve(&self, bytes: u64) -> Reservation {
        self.0.state.get().budget.overdraw(bytes)
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("threads", &self.threads()).field("memory", &self.memory()).finish()
    }
}
