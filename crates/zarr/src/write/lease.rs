//! Keeps two runs from writing to one prefix of an object store, which has no locks.
//!
//! A run writes a claim of its own and then lists all claims, so of any two runs at least one sees the other. That
//! needs no conditional request, which some servers ignore. A living run keeps rewriting a second file, its pulse. The
//! claim of a run whose pulse has stopped is deleted, and no two clocks are compared for that.
//!
//! Such a run may only be suspended, and the workers of a run that has ended may go on. So every change is sent on the
//! proviso that the claim was just seen, and a run that finds the work of another first lets those sightings lapse.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use futures::future::{FutureExt, join, ready, try_join_all};
use hyperslab_core::commit::unique_suffix;
use hyperslab_core::storage::{Location, Proviso};
use hyperslab_core::{Context, Error, ErrorKind, Result};

use super::JOB_FOLDER;
use super::journal::read_text;

const PULSE: &str = ".pulse";
const BEAT: Duration = Duration::from_secs(1);
/// A claim states the silence after which its run counts as dead.
const SILENCE: Duration = Duration::from_secs(30);
/// How long a run goes on changing files after it has seen its claim.
const VALIDITY: Duration = Duration::from_secs(2);
/// The time that a change which was sent in time is given to arrive.
const TRANSIT: Duration = Duration::from_secs(1);
const WATCH_EVERY: Duration = Duration::from_millis(200);
/// A claim that cannot be deleted in this time is left to fall silent.
const PARTING: Duration = Duration::from_secs(3);

/// One run's hold on a prefix, until it is dropped.
pub(super) struct Lease {
    pub run: String,
    heart: Option<(Sender<()>, JoinHandle<()>)>,
}

/// Where the claims lie within a destination.
pub(super) fn runs_folder() -> String {
    format!("{JOB_FOLDER}/runs/")
}

pub(super) fn claim_of(destination: &Location, run: &str) -> Result<Location> {
    destination.child(&(runs_folder() + run))
}

/// What the changes of a run depend on.
pub(super) fn proviso(run: &str) -> Proviso {
    let refusal = Error::new(ErrorKind::Io, "this run has ended, or another has taken its place");
    Proviso::new(runs_folder() + run, VALIDITY, refusal)
}

/// Fails unless the run still has its claim.
pub(super) fn check(destination: &Location, proviso: &Proviso) -> Result<()> {
    let asked = SystemTime::now();
    if destination.context().wait(read_text(destination.child(&proviso.path)?))?.is_empty() {
        return Err(proviso.refusal.clone().at(destination));
    }
    proviso.confirm(asked);
    Ok(())
}

/// Returns once the runs whose claims are gone can change nothing more.
pub(super) fn let_others_lapse(context: &Context) -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < VALIDITY + TRANSIT {
        thread::sleep(WATCH_EVERY);
        context.check_interrupt()?;
    }
    Ok(())
}

impl Lease {
    pub fn take(destination: &Location) -> Result<Self> {
        let run = unique_suffix();
        let (claim, pulse) = (claim_of(destination, &run)?, claim_of(destination, &format!("{run}{PULSE}"))?);
        let (stop, stopped) = channel();
        let claimed = claim.put(SILENCE.as_millis().to_string().into());
        let heart = thread::Builder::new().name("hyperslab-pulse".into()).spawn(move || beat(&claim, &pulse, &stopped));
        let lease = Self { run, heart: Some((stop, heart?)) };
        destination.context().wait(claimed)?;
        lease.outlast_others(destination)?;
        Ok(lease)
    }

    /// Returns once no other run has a claim. Fails if one shows a sign of life.
    fn outlast_others(&self, destination: &Location) -> Result<()> {
        let (context, runs) = (destination.context(), destination.child(&runs_folder())?);
        let (first, began) = (context.wait(self.others(&runs))?, Instant::now());
        let claims = first.iter().filter(|(name, _)| !name.ends_with(PULSE)).map(|(name, _)| runs.child(name));
        let claims = claims.collect::<Result<Vec<_>>>()?;
        let stated = context.wait(try_join_all(claims.iter().cloned().map(read_text)))?;
        let silences = stated.iter().map(|text| text.parse().map_or(SILENCE, Duration::from_millis).min(SILENCE));
        let Some(silence) = silences.max() else { return Ok(()) };
        loop {
            thread::sleep(WATCH_EVERY);
            context.check_interrupt()?;
            let is_over = began.elapsed() > silence;
            let now = context.wait(self.others(&runs))?;
            if !now.is_subset(&first) {
                return Err(Error::new(ErrorKind::AlreadyExists, "another run is writing here").at(destination));
            }
            if is_over || now.iter().all(|(name, _)| name.ends_with(PULSE)) {
                let remove = async |(name, _): &(String, _)| runs.child(name)?.delete().await;
                context.wait(try_join_all(now.iter().map(remove)))?;
                return check(destination, &proviso(&self.run));
            }
        }
    }

    /// The name and the version of each claim and pulse but its own.
    async fn others(&self, runs: &Location) -> Result<BTreeSet<(String, Option<String>)>> {
        let mut found = BTreeSet::new();
        for entry in runs.files_below().await?.into_iter().filter(|entry| !entry.name.starts_with(&self.run)) {
            found.insert((entry.name, entry.location.open().await?.version()));
        }
        Ok(found)
    }
}

fn beat(claim: &Location, pulse: &Location, stopped: &Receiver<()>) {
    let (mut under_way, mut count) = (ready(Ok(())).boxed(), 0_u64);
    while stopped.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
        if (&mut under_way).now_or_never().is_some() {
            count += 1;
            under_way = pulse.put(count.to_string().into());
        }
    }
    // This must also work once the call is interrupted, so the context has no part in the waiting.
    let (mut parting, began) = (join(claim.delete(), under_way.then(|_| pulse.delete())).boxed(), Instant::now());
    while (&mut parting).now_or_never().is_none() && began.elapsed() < PARTING {
        thread::sleep(Duration::from_millis(2));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, heart)) = self.heart.take() {
            drop(stop);
            let _ = heart.join();
        }
    }
}
