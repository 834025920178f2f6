//! Counts of ticks since an epoch, as CF stores times, to nanoseconds since 1970.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hyperslab_core::context::lock;
use hyperslab_core::model::{Number, Values};
use hyperslab_core::{Context, Result};

/// NumPy's "not a time".
const NAT: i64 = i64::MIN;
/// Times and distances from the epoch stay a little inside what `i64` holds.
const LIMIT: i64 = 9_200_000_000_000_000_000;
const BAND: usize = 1 << 18;

/// A clock, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// The time of tick zero, since 1970.
    pub epoch: i64,
    /// The length of a tick.
    pub tick: i64,
}

/// A count of ticks: `f64` or `i64`.
pub trait Ticks: Copy + Sync {
    /// Whether it stands for no time.
    fn is_missing(self) -> bool;

    /// Its length, cut towards zero and held at the ends of the range.
    fn nanoseconds(self, tick: i64) -> i64;
}

impl Ticks for f64 {
    fn is_missing(self) -> bool {
        self.is_nan()
    }

    fn nanoseconds(self, tick: i64) -> i64 {
        (self * tick as f64) as i64
    }
}

impl Ticks for i64 {
    fn is_missing(self) -> bool {
        self == NAT
    }

    fn nanoseconds(self, tick: i64) -> i64 {
        self.saturating_mul(tick)
    }
}

impl Clock {
    /// The times as `i64`, rounded as xarray rounds them. `None` if one does not fit.
    pub fn times<T: Ticks>(self, context: &Context, ticks: &[T]) -> Result<Option<Values>> {
        let mut times = Values::zeroed(Number::I64.into(), vec![ticks.len() as u64])?;
        let all_fit = AtomicBool::new(true);
        let bands: Vec<_> =
            ticks.chunks(BAND).zip(times.as_mut_slice::<i64>()?.chunks_mut(BAND).map(Mutex::new)).collect();
        context.map_parallel(&bands, |(ticks, times)| {
            let mut fit = true;
            for (count, time) in ticks.iter().zip(lock(times).iter_mut()) {
                let distance = count.nanoseconds(self.tick);
                let sum = self.epoch.saturating_add(distance);
                fit &= count.is_missing() | (distance.unsigned_abs().max(sum.unsigned_abs()) < LIMIT as u64);
                *time = if count.is_missing() { NAT } else { sum };
            }
            all_fit.fetch_and(fit, Relaxed);
            Ok(())
        })?;
        drop(bands);
        Ok(all_fit.into_inner().then_some(times))
    }
}
