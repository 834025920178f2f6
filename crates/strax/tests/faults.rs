//! Fails each write, sync and rename of a rechunk in turn, and shows that nothing is lost.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{fs, io};

use hyperslab_core::commit::{Claim, Probe, Step};
use hyperslab_core::engine::{self, Request};
use hyperslab_core::model::{ArrayNode, DataType, Literal, Selection, Values};
use hyperslab_core::storage::Location;
use hyperslab_core::{Context, Result};
use hyperslab_strax::{Compressor, Settings, Store, rechunk_in_place, stores_in};
use tempfile::TempDir;

const NAME: &str = "1-hits-abcdefghij";
const ROWS: i64 = 30;

fn rows() -> Values {
    let descr = Literal::parse("[('time', '<i8'), ('endtime', '<i8')]").unwrap();
    let bytes: Vec<u8> = (0..ROWS).flat_map(|n| [n * 5000, n * 5000 + 10]).flat_map(i64::to_le_bytes).collect();
    Values::from_bytes(DataType::from_descr(&descr).unwrap().0, vec![ROWS as u64], &bytes).unwrap()
}

fn locate(path: &Path) -> Location {
    Location::local(path, &Context::default()).unwrap()
}

fn open(folder: &Path) -> Store {
    Context::default().wait(Store::open(&locate(folder))).unwrap().unwrap()
}

/// Asserts that the store has all the rows, and returns the number of its chunks.
fn whole(folder: &Path) -> usize {
    let store = open(folder);
    store.verify().unwrap();
    let request = Request {
        array: &store,
        selection: Selection::all(store.info().shape.as_ref().unwrap()),
        path: "",
        is_local: true,
    };
    assert_eq!(*engine::read(&Context::default(), &[request]).unwrap()[0].bytes, *rows().bytes);
    store.chunk_count()
}

/// A store of one chunk, with a note beside its files.
fn new_store() -> (TempDir, PathBuf) {
    let root = tempfile::tempdir().unwrap();
    let store = Store::from_rows(NAME, &rows(), &Context::default()).unwrap();
    let folder = store.rechunk(root.path(), &Settings::default()).unwrap().destination;
    fs::write(folder.join("notes.txt"), "kept").unwrap();
    (root, folder)
}

fn into_three(probe: Probe) -> Settings {
    Settings { target_size: Some(160), compressor: Some(Compressor::Blosc), probe, ..Settings::default() }
}

fn count(folder: &Path) -> usize {
    fs::read_dir(folder).map_or(0, Iterator::count)
}

/// Runs `attempt` with each step failing in turn. A killed run takes no step after that, not even to tidy up.
fn for_each_fault(can_exchange: bool, is_killed: bool, attempt: impl Fn(Probe) -> Result<()>) {
    for failing in 0.. {
        let steps = Arc::new(AtomicUsize::new(0));
        let taken = steps.clone();
        let result = attempt(Probe::new(move |step| match taken.fetch_add(1, SeqCst) {
            n if n == failing || (is_killed && n > failing) => Err(io::ErrorKind::StorageFull.into()),
            _ if step == Step::Exchange && !can_exchange => Err(io::ErrorKind::Unsupported.into()),
            _ => Ok(()),
        }));
        if steps.load(SeqCst) <= failing {
            return assert!(result.is_ok() && failing > 20);
        }
    }
}

#[test]
fn in_place_a_whole_copy_exists_and_the_next_run_finishes() {
    for (can_exchange, is_killed) in [(true, false), (true, true), (false, false), (false, true)] {
        for_each_fault(can_exchange, is_killed, |probe| {
            let (root, folder) = new_store();
            let result = rechunk_in_place(&locate(&folder), &into_three(probe)).map(drop);
            if can_exchange || !is_killed {
                assert!(whole(&folder) == 3 || result.is_err());
            }
            let [found] = &stores_in(&locate(root.path())).unwrap().unwrap()[..] else { panic!("not one store") };
            rechunk_in_place(found, &into_three(Probe::default())).unwrap();
            assert_eq!((whole(&folder), count(&folder), count(root.path())), (3, 5, 1));
            assert_eq!(fs::read(folder.join("notes.txt")).unwrap(), b"kept");
            result
        });
    }
}

#[test]
fn a_failed_copy_leaves_no_store() {
    let (_root, source) = new_store();
    for_each_fault(true, false, |probe| {
        let out = tempfile::tempdir().unwrap();
        let result = open(&source).rechunk(out.path(), &into_three(probe)).map(drop);
        assert_eq!((whole(&source), count(out.path())), (1, usize::from(result.is_ok())));
        result.inspect(|()| assert_eq!(whole(&out.path().join(NAME)), 3))
    });
}

#[test]
fn a_copy_that_does_not_read_back_replaces_nothing() {
    let (root, folder) = new_store();
    let work = root.path().join(format!(".{NAME}.hyperslab-work"));
    // The last byte of this file is a byte of a row, and Blosc has no checksum to notice.
    let probe = Probe::new(move |step| {
        for staged in fs::read_dir(&work).into_iter().flatten().filter(|_| step == Step::Create) {
            let file = staged?.path().join("hits-abcdefghij-000000");
            if let Ok(mut bytes) = fs::read(&file)
                && let Some(last) = bytes.last_chunk_mut::<8>()
            {
                last[0] = 99;
                fs::write(file, bytes)?;
            }
        }
        Ok(())
    });
    let settings = Settings { target_size: Some(64), ..into_three(probe) };
    let error = rechunk_in_place(&locate(&folder), &settings).unwrap_err();
    assert!(error.to_string().contains("the new copy"), "{error}");
    assert_eq!((whole(&folder), count(root.path())), (1, 1));
}

#[test]
fn a_second_run_on_one_store_is_refused() {
    let (_root, folder) = new_store();
    let _first = Claim::new(&folder, Probe::default()).unwrap();
    let error = rechunk_in_place(&locate(&folder), &into_three(Probe::default())).unwrap_err();
    assert!(error.to_string().contains("another run"), "{error}");
    assert_eq!(whole(&folder), 1);
}
