//! Writing Zarr when the disk fails, and when the blocks are shared out.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, io};

use hyperslab::{Chunks, ErrorKind, Node, RawLayout, RechunkOptions, Scan, Sources, ZarrPlan, ZarrSite, open, verify};
use hyperslab_core::commit::{Probe, Step};

/// In memory where the system has such a folder. Each sync is still a step that can fail, but waits for no disk.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

/// A store of 8 frames of 64 x 64, with one frame in each chunk.
fn frames(folder: &Path, name: &str, seed: u32) -> Node {
    let raw = folder.join(format!("{name}.raw"));
    fs::write(&raw, (0..8 * 64 * 64).flat_map(|n: u32| (n * 7 + seed).to_le_bytes()).collect::<Vec<_>>()).unwrap();
    let (mut options, layout) = (RechunkOptions::default(), RawLayout::new("<u4", &[64, 64]).unwrap());
    options.zarr.chunks = Some(Chunks::parse("1,64,64").unwrap());
    let frames = options.open.open_raw(Sources::One(raw.into()), &layout, &Scan::default()).unwrap();
    options.rechunk(&Node::Array(frames), folder.join(name)).unwrap();
    open(folder.join(name)).unwrap()
}

/// A plan in which the source goes through a temporary copy.
fn plan(source: &Node, destination: &Path) -> ZarrPlan {
    let mut options = RechunkOptions::default();
    options.open.context = options.open.context.with_memory(72_000);
    options.zarr.chunks = Some(Chunks::parse("-1,8,64").unwrap());
    let plan = options.plan_zarr(source, destination).unwrap();
    assert!(plan.report().arrays[0].spills);
    plan
}

fn holds(path: &Path, expected: &Node) -> bool {
    open(path).and_then(|found| verify(&found, Some(expected))).is_ok()
}

fn members(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Fails each step in turn. With `stays_broken` all later ones fail too, as if the process had died there.
fn fail_each_step(overwrite: bool, stays_broken: bool) {
    let folder = scratch();
    let (source, old) = (frames(folder.path(), "source", 1), frames(folder.path(), "old", 2));
    let (mut resumed, mut failures) = (0, 0);
    for failing in 0.. {
        let parent = tempfile::tempdir_in(folder.path()).unwrap();
        let destination = parent.path().join("out.zarr");
        if overwrite {
            RechunkOptions::default().rechunk(&old, &destination).unwrap();
        }
        let steps = Arc::new(AtomicUsize::new(0));
        let counted = steps.clone();
        let probe = Probe::new(move |step| match counted.fetch_add(1, Relaxed) {
            n if n == failing || (stays_broken && n > failing) => Err(io::ErrorKind::StorageFull.into()),
            _ if step == Step::Exchange && stays_broken => Err(io::ErrorKind::Unsupported.into()),
            _ => Ok(()),
        });
        let plan = plan(&source, &destination);
        let outcome = plan.run(overwrite, &probe);
        if steps.load(Relaxed) <= failing {
            assert!(outcome.is_ok() && failures > 50 && resumed > 20, "{outcome:?} {failures} {resumed}");
            return;
        }
        let is_new = holds(&destination, &source);
        assert!(is_new || outcome.is_err(), "step {failing}");
        let is_absent = !destination.exists() && (!overwrite || stays_broken);
        assert!(is_new || is_absent || (overwrite && holds(&destination, &old)), "step {failing}");
        failures += usize::from(outcome.is_err());

        resumed += plan.run(overwrite || is_new, &Probe::default()).unwrap().resumed_blocks.min(1);
        assert!(holds(&destination, &source), "step {failing}");
        assert_eq!(members(&destination).len(), 2, "step {failing}");
        assert_eq!(members(parent.path()), [destination], "step {failing}");
    }
}

#[test]
fn a_new_store_is_whole_or_absent_whichever_step_fails() {
    fail_each_step(false, false);
}

#[test]
fn a_replaced_store_is_all_old_or_all_new_whichever_step_fails() {
    fail_each_step(true, false);
}

#[test]
fn running_again_finishes_the_job_wherever_it_died() {
    fail_each_step(true, true);
}

#[test]
fn blocks_can_be_written_in_any_order_and_twice_by_plans_of_their_own() {
    let folder = scratch();
    let (source, destination) = (frames(folder.path(), "source", 1), folder.path().join("out.zarr"));
    let main = plan(&source, &destination);
    let job = main.begin(false, &Probe::default()).unwrap();
    assert!(main.begin(false, &Probe::default()).is_err_and(|error| error.cause().contains("another run")));
    let ticket = job.ticket();
    for stage in job.stages() {
        std::thread::scope(|scope| {
            for block in stage.iter().rev().chain(stage) {
                let (worker, ticket) = (plan(&open(folder.path().join("source")).unwrap(), &destination), &ticket);
                scope.spawn(move || worker.write(ticket, &[*block]).unwrap());
            }
        });
        job.end_stage(&main, stage).unwrap();
    }
    let other = RechunkOptions::default().plan_zarr(&source, &destination).unwrap();
    assert!(other.write(&ticket, &[0]).unwrap_err().cause().contains("another plan"));
    assert!(!destination.exists());
    job.finish(&main).unwrap();
    assert!(main.write(&ticket, &[0]).is_err());
    assert!(holds(&destination, &source));
}

#[test]
fn a_job_with_a_block_left_does_not_finish_and_a_damaged_copy_is_written_again() {
    let folder = scratch();
    let (source, destination) = (frames(folder.path(), "source", 1), folder.path().join("out.zarr"));
    let plan = plan(&source, &destination);
    let job = plan.begin(false, &Probe::default()).unwrap();
    let (ticket, stages) = (job.ticket(), job.stages().to_vec());
    plan.write(&ticket, &stages[0]).unwrap();
    plan.write(&ticket, &stages[1][1..]).unwrap();
    let ZarrSite::Folder(staged) = ticket.site else { panic!("a disk has a staged folder") };
    let shard = staged.join(".hyperslab-job/copy-0/c/0/0/0");
    fs::write(&shard, vec![0; fs::metadata(&shard).unwrap().len() as usize]).unwrap();
    assert_eq!(job.finish(&plan).unwrap_err().kind(), ErrorKind::Io);
    assert!(!destination.exists());

    let report = plan.run(false, &Probe::default()).unwrap();
    assert_eq!(report.resumed_blocks, report.blocks - 2);
    assert!(holds(&destination, &source));
}
