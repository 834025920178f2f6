//! Running a call on several threads, and waiting in a way that can be interrupted.
//!
//! Threads are scoped to the call. They cost some tens of microseconds each, and in return there is no pool to
//! rebuild after `fork`, and one call that waits for the network never holds up another.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{self, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures::FutureExt;

use super::placement::Home;
use super::{Context, lock};
use crate::{Error, ErrorKind, Result};

/// How long a thread goes without looking for an interruption.
const PATIENCE: Duration = Duration::from_millis(50);

/// A thread's part in a parallel call.
#[derive(Clone)]
struct Membership {
    stop: Arc<AtomicBool>,
    is_caller: bool,
}

thread_local! {
    static MEMBERSHIP: RefCell<Option<Membership>> = const { RefCell::new(None) };
    static WAKER: Waker = Arc::new(Unpark(thread::current())).into();
    static LAST_ASKED: Cell<Option<Instant>> = const { Cell::new(None) };
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Turns a panic into an [`ErrorKind::Internal`] error.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::internal(text.unwrap_or("panic")))
    })
}

impl Context {
    /// Fails if the user has stopped the call, or another of its threads has failed. Long loops call this.
    pub fn check_interrupt(&self) -> Result<()> {
        let (stopped, is_caller) = MEMBERSHIP
            .with_borrow(|member| member.as_ref().map_or((false, true), |m| (m.stop.load(Relaxed), m.is_caller)));
        if stopped {
            return Err(Error::interrupted());
        }
        if let Some(monitor) = self.0.monitor.as_ref().filter(|_| is_caller)
            && LAST_ASKED.get().is_none_or(|asked| asked.elapsed() >= PATIENCE)
        {
            LAST_ASKED.set(Some(Instant::now()));
            if monitor.interrupted() {
                return Err(Error::interrupted());
            }
        }
        Ok(())
    }

    /// Runs a future on this thread until it is done or the call is interrupted.
    pub fn wait<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        let mut future = pin!(future);
        let waker = WAKER.with(Waker::clone);
        loop {
            if let Poll::Ready(result) = future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
                return result;
            }
            thread::park_timeout(PATIENCE);
            self.check_interrupt()?;
        }
    }

    /// Runs `work` once on each of up to `wanted` threads, this one among them, and returns the first error.
    ///
    /// There may be only one: `work` should take tasks until none is left. A call within `work` gets no more threads.
    pub fn on_threads(&self, wanted: usize, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
        let helpers = wanted.min(self.threads()).saturating_sub(1);
        if helpers == 0 || MEMBERSHIP.with_borrow(Option::is_some) {
            return work();
        }
        let (stop, failure) = (Arc::new(AtomicBool::new(false)), Mutex::new(None::<Error>));
        let note = |result: Result<()>| {
            if let Err(error) = result {
                let mut failure = lock(&failure);
                if failure.as_ref().is_none_or(|known| known.kind() == ErrorKind::Interrupted) {
                    *failure = Some(error);
                }
                stop.store(true, Relaxed);
            }
        };
        let take_part = |is_caller| {
            MEMBERSHIP.set(Some(Membership { stop: stop.clone(), is_caller }));
            note(catch_panic(&work));
        };
        thread::scope(|scope| {
            let (running, all_done) = futures::channel::oneshot::channel::<()>();
            let (running, home) = (Arc::new(running), Home::here());
            for _ in 0..helpers {
                let (running, take_part) = (running.clone(), &take_part);
                // If the system has no thread to give, the others do its share.
                let _ = thread::Builder::new().name("hyperslab".into()).spawn_scoped(scope, move || {
                    home.leave();
                    take_part(false);
                    drop(running);
                });
            }
            drop(running);
            home.give_way();
            take_part(true);
            note(self.wait(all_done.map(|_| Ok(()))));
        });
        MEMBERSHIP.set(None);
        lock(&failure).take().map_or(Ok(()), Err)
    }

    /// `work` of every item, in order, computed on all threads.
    pub fn map_parallel<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
        let (next, all) = (AtomicUsize::new(0), Mutex::new(Vec::with_capacity(items.len())));
        self.on_threads(items.len(), || {
            let mut done = Vec::new();
            while let Some((n, item)) = Some(next.fetch_add(1, Relaxed)).and_then(|n| Some((n, items.get(n)?))) {
                self.check_interrupt()?;
                done.push((n, work(item)?));
            }
            lock(&all).append(&mut done);
            Ok(())
        })?;
        let mut all = std::mem::take(&mut *lock(&all));
        all.sort_by_key(|(n, _)| *n);
        Ok(all.into_iter().map(|(_, result)| result).collect())
    }
}
