//! A condition on changes to an object store: that one file, such as a writer's claim, is still there.

use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::Error;
use crate::context::lock;

/// Each try at a change is sent only if the file was seen a short while ago. So whoever deletes the file and then waits
/// longer than that meets no further change, even from a process that was suspended with changes in its queue.
pub struct Proviso {
    /// Where the file lies, below the folder that the proviso is put on.
    pub path: String,
    /// What a change fails with once the file is gone.
    pub refusal: Error,
    validity: Duration,
    /// By the calendar, because other clocks stand still while a laptop sleeps.
    seen: Mutex<SystemTime>,
}

impl Proviso {
    /// One whose file has not been seen yet. Each sighting counts for `validity`.
    pub fn new(path: String, validity: Duration, refusal: Error) -> Self {
        Self { path, refusal, validity, seen: Mutex::new(UNIX_EPOCH) }
    }

    /// Tells that a request which began at `asked` has found the file.
    pub fn confirm(&self, asked: SystemTime) {
        let mut seen = lock(&self.seen);
        // A slow answer must not undo a newer one, but the calendar may have been set back.
        if *seen < asked || seen.elapsed().is_err() {
            *seen = asked;
        }
    }

    /// Whether a change may be sent now.
    pub fn holds(&self) -> bool {
        lock(&self.seen).elapsed().is_ok_and(|age| age < self.validity)
    }
}
