//! Room between two steps of one codec, kept by each thread.

use std::cell::RefCell;

use crate::Result;
use crate::model::Buffer;

/// Larger buffers are given back at once.
const KEPT_LEN: usize = 4 << 20;

thread_local! {
    static SPARE: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}

/// Lends `work` this many bytes with any content.
pub fn with_scratch<T>(len: usize, work: impl FnOnce(&mut [u8]) -> Result<T>) -> Result<T> {
    let mut buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    let result = work(buffer.scratch(len as u64)?);
    if buffer.len() <= KEPT_LEN {
        SPARE.with_borrow_mut(|spare| spare.push(buffer));
    }
    result
}
