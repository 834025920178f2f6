//! Ends the process when one input takes too much CPU time. libFuzzer's own limit is on wall time, which says little on
//! a busy machine.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

const MOST_SECONDS: i64 = 10;

static INPUTS: AtomicU64 = AtomicU64::new(0);

pub fn restart() {
    static START: Once = Once::new();
    INPUTS.fetch_add(1, Relaxed);
    START.call_once(|| drop(thread::spawn(watch)));
}

fn watch() {
    let (mut input, mut since) = (0, 0);
    loop {
        thread::sleep(Duration::from_secs(1));
        if INPUTS.load(Relaxed) != input {
            (input, since) = (INPUTS.load(Relaxed), cpu_seconds());
        }
        assert!(cpu_seconds() - since < MOST_SECONDS, "one input has taken {MOST_SECONDS} s of CPU time");
    }
}

fn cpu_seconds() -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec
}
