//! How much of an object to fetch as it is opened.
//!
//! Those first bytes wait in the cache until they are read. When more objects are opened at once than it holds, they
//! would be pushed out and fetched twice, so the later ones bring little more than their size.

use std::sync::Mutex;

use hyperslab_core::Context;
use hyperslab_core::context::{PerProcess, lock};

/// A very small object still comes whole.
const SHORT_LEN: u64 = 16 << 10;

/// The openings that are queued or under way, and the bytes that heads have taken since there were none.
#[derive(Default)]
struct Burst {
    openings: usize,
    bytes: u64,
}

static BURST: PerProcess<Mutex<Burst>> = PerProcess::new();

/// One object's part in a burst.
pub(crate) struct Opening {
    burst: &'static Mutex<Burst>,
    claimed: u64,
}

impl Opening {
    pub fn new() -> Self {
        lock(BURST.get()).openings += 1;
        Self { burst: BURST.get(), claimed: 0 }
    }

    /// The length to ask for, of the `wanted` one.
    pub fn claim(&mut self, wanted: u64, context: &Context) -> u64 {
        let mut burst = lock(self.burst);
        if burst.bytes > context.cache_capacity() / 4 * 3 {
            return SHORT_LEN.min(wanted);
        }
        self.claimed = wanted;
        burst.bytes += self.claimed;
        self.claimed
    }

    /// Ends with an object of `len` bytes. What that does not need of the claim is given back, as all is on a failure.
    pub fn keep(mut self, len: u64) {
        self.claimed = self.claimed.saturating_sub(len);
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        let mut burst = lock(self.burst);
        burst.openings -= 1;
        burst.bytes = if burst.openings == 0 { 0 } else { burst.bytes - self.claimed };
    }
}
