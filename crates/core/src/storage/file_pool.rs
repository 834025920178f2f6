//! The process's bounded pool of open files.

use std::cell::RefCell;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use lru::LruCache;

use crate::Result;
use crate::context::{PerProcess, lock};

const MOST_DESCRIPTORS: usize = 128;
/// Beside those of the program, this many fit the table that a process starts with.
const FEW_DESCRIPTORS: usize = 48;

static POOL: PerProcess<Pool> = PerProcess::new();

thread_local! {
    /// The pool, key and file of this thread's last loan. Asking for it again then takes no lock, which cores would
    /// pass back and forth.
    static LAST: RefCell<(*const Pool, u64, Weak<File>)> = const { RefCell::new((std::ptr::null(), 0, Weak::new())) };
    /// The key and file that this thread reads without the pool.
    static PASSING: RefCell<Option<(u64, Arc<File>)>> = const { RefCell::new(None) };
}

struct Pool {
    capacity: usize,
    is_full: AtomicBool,
    state: Mutex<State>,
}

struct State {
    open: LruCache<u64, Arc<File>>,
    being_opened: usize,
}

/// How many descriptors one pool, of files or of sockets, may hold. A quarter of the process's limit leaves room for
/// the other pools, for output and for the caller's own files.
pub fn descriptor_share() -> usize {
    #[cfg(unix)]
    let allowed = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let allowed = None::<u64>;
    allowed.map_or(MOST_DESCRIPTORS, |allowed| (allowed / 4).clamp(2, MOST_DESCRIPTORS as u64) as usize)
}

/// Has the system make room for the descriptors of all pools at once.
///
/// Linux doubles a process's table of them from 64 on, and in a process with threads each step takes 10 ms or more.
pub fn make_room_for_descriptors() {
    static IS_DONE: PerProcess<AtomicBool> = PerProcess::new();
    if !IS_DONE.get().swap(true, Relaxed) {
        #[cfg(target_os = "linux")]
        drop(File::open("/").map(|any| rustix::io::fcntl_dupfd_cloexec(any, 4 * descriptor_share() as i32 - 1)));
    }
}

impl Default for Pool {
    fn default() -> Self {
        let capacity = descriptor_share();
        Self {
            capacity,
            is_full: AtomicBool::new(false),
            state: Mutex::new(State { open: LruCache::unbounded(), being_opened: 0 }),
        }
    }
}

/// A key that no other file has.
pub(super) fn new_key() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// Under a low limit, there may be no room for a file for each thread beside the pool.
pub(super) fn has_room_for_threads() -> bool {
    POOL.get().capacity == MOST_DESCRIPTORS
}

/// Opens a file for `work` alone. Only under a low limit does it take a place in the pool.
pub(super) fn use_once(path: &Path, work: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    if has_room_for_threads() {
        return work(&File::open(path)?);
    }
    let key = new_key();
    let result = borrow(key, || Ok(File::open(path)?)).and_then(|file| work(&file));
    close(key);
    result
}

/// Whether files are being closed to make room for others.
pub(super) fn is_full() -> bool {
    POOL.get().is_full.load(Relaxed)
}

/// Has this thread use a descriptor of its own for a file until [`end_passing`], if `open` gives one.
pub(super) fn start_passing(key: u64, open: impl FnOnce() -> Option<File>) {
    let has_it = PASSING.with_borrow(|passing| passing.as_ref().is_some_and(|file| file.0 == key));
    if !has_it && has_room_for_threads() {
        PASSING.set(open().map(|file| (key, Arc::new(file))));
    }
}

/// Closes the file that is known by `key`, if this thread has it for itself.
pub(super) fn end_passing(key: u64) {
    // A thread that is ending has closed it already.
    let _ = PASSING.try_with(|passing| passing.borrow_mut().take_if(|file| file.0 == key));
}

/// The file that is known by `key`, opened by `open` if the pool lacks it. Hold it for one operation only.
pub(super) fn borrow(key: u64, open: impl FnOnce() -> Result<File>) -> Result<Arc<File>> {
    if let Some((_, file)) = PASSING.with_borrow(|passing| passing.clone().filter(|file| file.0 == key)) {
        return Ok(file);
    }
    let pool = POOL.get();
    let again = LAST.with_borrow(|last| (std::ptr::eq(last.0, pool) && last.1 == key).then(|| last.2.upgrade()));
    let remember = |file: &Arc<File>| LAST.set((pool, key, Arc::downgrade(file)));
    again.flatten().map_or_else(|| find_or_open(pool, key, open).inspect(remember), Ok)
}

fn find_or_open(pool: &Pool, key: u64, open: impl FnOnce() -> Result<File>) -> Result<Arc<File>> {
    loop {
        let mut state = lock(&pool.state);
        if let Some(file) = state.open.get(&key) {
            return Ok(file.clone());
        }
        let mut evicted = None;
        if state.open.len() + state.being_opened >= pool.capacity {
            let idle = state.open.iter().rev().find(|(_, file)| Arc::strong_count(file) == 1).map(|(key, _)| *key);
            let Some(idle) = idle else {
                // There are more threads than files allowed, and each gives its file back after one read.
                drop(state);
                std::thread::sleep(Duration::from_micros(100));
                continue;
            };
            evicted = state.open.pop(&idle);
            pool.is_full.store(true, Relaxed);
        }
        state.being_opened += 1;
        // Closing and opening can be slow on a network file system, so other threads must not wait for them.
        let is_filling = state.open.len() >= FEW_DESCRIPTORS;
        drop(state);
        drop(evicted);
        if is_filling {
            make_room_for_descriptors();
        }
        let file = open().map(Arc::new);
        let mut state = lock(&pool.state);
        state.being_opened -= 1;
        return file.inspect(|file| drop(state.open.put(key, file.clone())));
    }
}

/// Closes the file that is known by `key`, if it is open.
pub(super) fn close(key: u64) {
    let pool = POOL.get();
    let file = lock(&pool.state).open.pop(&key);
    if file.is_some() {
        pool.is_full.store(false, Relaxed);
    }
}

/// Closes every file that no thread is reading. They are opened again when they are next needed.
pub fn close_idle_files() {
    // A file that is being read closes when its reader lets go of it.
    let files = std::mem::replace(&mut lock(&POOL.get().state).open, LruCache::unbounded());
    POOL.get().is_full.store(false, Relaxed);
    drop(files);
}
