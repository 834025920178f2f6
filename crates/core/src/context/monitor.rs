//! How a front end watches a call: progress, counters, and a way to stop it.

use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use super::Context;
use crate::Result;

/// What a front end implements to show progress and to stop calls.
pub trait Monitor: Send + Sync {
    /// Asked on the calling thread, a few times a second. `true` ends the call with an error.
    fn interrupted(&self) -> bool {
        false
    }

    /// Whether the times in [`Stats`] are kept. Reading the clock takes a tenth of a small call.
    fn wants_times(&self) -> bool {
        true
    }

    /// A local file of `len` bytes is about to be opened. An error refuses it.
    fn opens(&self, _path: &Path, _len: u64) -> Result<()> {
        Ok(())
    }

    /// A stage of `total` bytes begins. The function is told of bytes done, and is dropped when the stage ends.
    fn start(&self, _stage: &str, _total: u64) -> Option<Box<dyn Fn(u64) + Send + Sync>> {
        None
    }
}

/// A stage that is under way.
pub struct Progress(Option<Box<dyn Fn(u64) + Send + Sync>>);

impl Progress {
    /// Reports that `bytes` more are done.
    pub fn advance(&self, bytes: u64) {
        if let Some(report) = &self.0 {
            report(bytes);
        }
    }
}

impl Context {
    pub(crate) fn announce_file(&self, path: &Path, len: u64) -> Result<()> {
        self.0.monitor.as_ref().map_or(Ok(()), |monitor| monitor.opens(path, len))
    }

    /// Begins a stage of `total` bytes.
    pub fn progress(&self, stage: &str, total: u64) -> Progress {
        Progress(self.0.monitor.as_ref().and_then(|monitor| monitor.start(stage, total)))
    }
}

/// Threads that add to one cache line wait for each other, so each takes one of this many.
const STRIPES: usize = 8;

#[derive(Debug, Default)]
#[repr(align(64))]
struct Stripe(AtomicU64);

/// A sum that threads add to.
#[derive(Debug, Default)]
pub struct Counter {
    stripes: [Stripe; STRIPES],
    is_untimed: bool,
}

impl Counter {
    /// Adds to the sum.
    pub fn add(&self, amount: u64) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local! {
            static OWN: usize = THREADS.fetch_add(1, Relaxed) % STRIPES;
        }
        self.stripes[OWN.with(|own| *own)].0.fetch_add(amount, Relaxed);
    }

    /// The sum.
    pub fn get(&self) -> u64 {
        self.stripes.iter().map(|stripe| stripe.0.load(Relaxed)).fold(0, u64::wrapping_add)
    }

    /// Runs `work` and adds the nanoseconds that it took.
    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = (!self.is_untimed).then(Instant::now);
        let result = work();
        if let Some(start) = start {
            self.add(start.elapsed().as_nanos() as u64);
        }
        result
    }
}

/// What a context has done. Times are nanoseconds, summed over threads.
#[derive(Debug, Default)]
pub struct Stats {
    /// Reads from files, and requests to servers.
    pub requests: Counter,
    /// The bytes that those returned.
    pub bytes_fetched: Counter,
    /// The bytes that codecs produced.
    pub bytes_decoded: Counter,
    /// Finding pieces and planning.
    pub plan_time: Counter,
    /// Reading from files, and waiting for servers.
    pub fetch_time: Counter,
    /// Running codecs.
    pub decode_time: Counter,
    /// Copying, reducing or encoding what was decoded.
    pub deliver_time: Counter,
}

impl Stats {
    pub(super) fn new(is_timed: bool) -> Self {
        let [plan_time, fetch_time, decode_time, deliver_time] =
            std::array::from_fn(|_| Counter { is_untimed: !is_timed, ..Counter::default() });
        Self { plan_time, fetch_time, decode_time, deliver_time, ..Self::default() }
    }
}
