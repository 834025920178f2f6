//! Transactions keep a whole copy whichever step fails.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hyperslab_core::commit::{Claim, Existing, Probe, StagedFile, Step};
use hyperslab_core::{Error, ErrorKind, Result};

fn write(destination: &Path, content: &str, existing: Existing, probe: Probe) -> Result<()> {
    let staged = Claim::new(destination, probe)?.stage(existing)?;
    ["a", "b/c"].iter().try_for_each(|name| staged.write(name, content.as_bytes()))?;
    staged.commit(|_| Ok(()))
}

fn content(folder: &Path) -> String {
    let [a, c] = ["a", "b/c"].map(|name| fs::read_to_string(folder.join(name)).unwrap());
    assert_eq!(a, c);
    a
}

fn count(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn each_step_may_fail_or_be_the_last() {
    for (can_exchange, is_killed) in [(true, false), (true, true), (false, false), (false, true)] {
        for failing in 0.. {
            let root = tempfile::tempdir().unwrap();
            let (destination, steps) = (root.path().join("out"), Arc::new(AtomicUsize::new(0)));
            write(&destination, "old", Existing::Refuse, Probe::default()).unwrap();
            let taken = steps.clone();
            let probe = Probe::new(move |step| match taken.fetch_add(1, SeqCst) {
                n if n == failing || (is_killed && n > failing) => Err(io::ErrorKind::StorageFull.into()),
                _ if step == Step::Exchange && !can_exchange => Err(io::ErrorKind::Unsupported.into()),
                _ => Ok(()),
            });
            let result = write(&destination, "new", Existing::Replace, probe);
            if is_killed {
                drop(Claim::new(&destination, Probe::default()).unwrap());
            }
            let found = content(&destination);
            assert!(found == "new" || (found == "old" && result.is_err()), "step {failing}");
            write(&destination, "again", Existing::Replace, Probe::default()).unwrap();
            assert_eq!((content(&destination), count(root.path())), ("again".into(), 1));
            if steps.load(SeqCst) <= failing {
                assert!(result.is_ok() && failing > 10);
                break;
            }
        }
    }
}

#[test]
fn a_claimed_or_taken_destination_is_refused() {
    let root = tempfile::tempdir().unwrap();
    let destination = root.path().join("deep/out");
    let claim = Claim::new(&destination, Probe::default()).unwrap();
    let refusal = |existing| write(&destination, "late", existing, Probe::default()).unwrap_err();
    assert!(refusal(Existing::Replace).to_string().contains("another run"));
    drop(claim);
    write(&destination, "first", Existing::Refuse, Probe::default()).unwrap();
    assert_eq!(refusal(Existing::Refuse).kind(), ErrorKind::AlreadyExists);
    assert_eq!(content(&destination), "first");
}

#[test]
fn a_failed_check_leaves_only_what_can_be_resumed() {
    let root = tempfile::tempdir().unwrap();
    let claim = || Claim::new(&root.path().join("out"), Probe::default()).unwrap();
    assert!(claim().stage(Existing::Refuse).unwrap().commit(|_| Err(Error::corrupt("no"))).is_err());
    assert_eq!(count(root.path()), 0);
    claim().resume(Existing::Refuse).unwrap().write("a", b"kept").unwrap();
    let staged = claim().resume(Existing::Refuse).unwrap();
    staged.write("b/c", b"kept").unwrap();
    staged.commit(|_| Ok(())).unwrap();
    assert_eq!((content(&root.path().join("out")), count(root.path())), ("kept".into(), 1));
}

#[test]
fn a_file_is_replaced_only_on_commit() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("out.npy");
    fs::write(&path, "old").unwrap();
    StagedFile::create(&path).unwrap().write_all(b"dropped").unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"old");
    let mut file = StagedFile::create(&path).unwrap();
    file.write_all(b"new").unwrap();
    file.commit().unwrap();
    assert_eq!((fs::read(&path).unwrap(), count(root.path())), (b"new".into(), 1));
}
