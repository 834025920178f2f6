//! The start and the end of writing a store, which one process does.
//!
//! On a disk the store is staged beside the destination and renamed. For an object store, see `prefix`.

use std::path::Path;

use futures::future::try_join_all;
use hyperslab_core::commit::{Claim, Existing, Probe, StagedFolder};
use hyperslab_core::engine::{self, Request};
use hyperslab_core::model::ArrayNode;
use hyperslab_core::{Error, ErrorKind, Result, ResultExt};

use super::area::{Area, Batch, Site, staging_folder};
use super::describe::metadata_files;
use super::guard::Occupant;
use super::journal::{self, Marks, Witness};
use super::lease::Lease;
use super::{JOB_FOLDER, Plan, Report, Ticket};

/// A store that is being written. If this is dropped, what is written stays for the next run.
pub struct Job {
    area: Area,
    hold: Hold,
    is_resumed: bool,
    stages: Vec<Vec<u64>>,
}

/// What keeps other runs away from the destination.
enum Hold {
    Folder(Box<StagedFolder>),
    Prefix(Lease),
}

impl Plan {
    /// Writes the whole store in this process.
    pub fn run(&self, overwrite: bool, probe: &Probe) -> Result<Report> {
        let mut job = self.begin(overwrite, probe)?;
        job.area.is_alone = true;
        if let Err(error) = job.write_all(self) {
            job.tidy_if_empty(self);
            return Err(error);
        }
        job.finish(self)
    }

    /// Claims the destination, and takes over what an interrupted run of this plan wrote from the same source.
    pub fn begin(&self, overwrite: bool, probe: &Probe) -> Result<Job> {
        let mut occupant = self.occupant(overwrite)?;
        let (hold, site) = if let Some(path) = self.destination.local_path() {
            let claim = Claim::new(path, probe.clone())?;
            // Claiming puts back a store that a killed run had moved aside.
            if occupant == Occupant::Nothing {
                occupant = self.occupant(overwrite)?;
            }
            let staged =
                claim.resume(if occupant == Occupant::Store { Existing::Replace } else { Existing::Refuse })?;
            let site = Site::Folder(staged.path().to_owned());
            (Hold::Folder(Box::new(staged)), site)
        } else {
            self.claim_prefix(occupant, overwrite).map(|(lease, site)| (Hold::Prefix(lease), site))?
        };
        let area = Area::new(&self.destination, &site, probe)?;
        let can_resume = journal::has_job(&area, self)?;
        let done = if can_resume { self.still_valid(&area, journal::read(&area, self)?)? } else { Marks::new() };
        if done.is_empty() {
            self.clear(&area)?;
        }
        // The arrays that go directly share one stage. Each temporary copy has a stage that writes it, and one that reads it.
        let mut stages = vec![Vec::new()];
        for pass in &self.passes {
            let pending = pass.numbers.clone().filter(|block| !done.contains_key(block));
            if pass.is_temporary || pass.input.is_none() {
                stages.push(pending.collect());
            } else {
                stages[0].extend(pending);
            }
        }
        stages.retain(|stage| !stage.is_empty());
        Ok(Job { area, hold, is_resumed: !done.is_empty(), stages })
    }

    /// Empties the area, and names this plan in it.
    fn clear(&self, area: &Area) -> Result<()> {
        if let Batch::Disk(batch) = area.batch(true)? {
            batch.remove(&journal::job_file())?;
            area.remove("")?;
            batch.create_folder(JOB_FOLDER)?;
            self.check_case(area)?;
        } else {
            // A job file stays throughout, so that whatever is left at any point is known to be ours.
            let job_file = journal::job_file();
            area.write_texts(&[(job_file.clone(), "none".to_owned())], true)?;
            // No plan may be resumed from a part of its files.
            area.remove_all([staging_folder() + &job_file])?;
            area.remove_all(area.removable("")?.iter().filter(|name| **name != job_file))?;
        }
        journal::start_job(area, self)
    }

    fn check_case(&self, area: &Area) -> Result<()> {
        let ignores_case = |root: &Path| root.join(JOB_FOLDER.to_uppercase()).exists();
        match self.twins().filter(|_| area.root.local_path().is_some_and(ignores_case)) {
            Some((a, b)) => Err(Error::unsupported(format!("{a:?} beside {b:?} on a file system that ignores case"))),
            None => Ok(()),
        }
        .at(&self.destination)
    }

    /// The blocks that need not be written again. There are none if the source has changed anywhere.
    fn still_valid(&self, area: &Area, mut marks: Marks) -> Result<Marks> {
        let context = self.destination.context();
        for (position, pass) in self.passes.iter().enumerate() {
            let marked: Vec<_> = marks.range(pass.numbers.clone()).map(|(block, version)| (*block, *version)).collect();
            if let Some(input) = &pass.input {
                let is_same = async |&(block, version): &(u64, Option<u64>)| {
                    let witness = Witness::new(input.clone());
                    witness.pieces(&pass.selection(block)).await.at(&pass.place).at(&self.source)?;
                    Ok::<_, Error>(witness.version() == version)
                };
                for some in marked.chunks(8) {
                    context.check_interrupt()?;
                    if context.wait(try_join_all(some.iter().map(is_same)))?.contains(&false) {
                        return Ok(Marks::new());
                    }
                }
                marks.retain(|block, version| version.is_some() || !pass.numbers.contains(block));
                continue;
            }
            // These blocks come from a temporary copy, so they are as good as all the blocks of that are.
            let first = &self.passes[position - 1];
            if !marked.is_empty() && !first.numbers.clone().all(|block| marks.contains_key(&block)) {
                return Ok(Marks::new());
            }
            if marked.len() < pass.numbers.clone().count() {
                let copy = self.temporary(area, position - 1)?;
                // It is not synced, and may have been deleted to make room.
                for block in marks.range(first.numbers.clone()).map(|(block, _)| *block).collect::<Vec<_>>() {
                    let request = Request {
                        array: &*copy,
                        selection: first.selection(block),
                        path: "",
                        is_local: area.root.local_path().is_some(),
                    };
                    match engine::read(context, &[request]) {
                        Err(error) if error.kind() == ErrorKind::Corrupt => _ = marks.remove(&block),
                        values => drop(values?),
                    }
                }
            }
        }
        Ok(marks)
    }
}

impl Job {
    /// What other processes need in order to write blocks.
    pub fn ticket(&self) -> Ticket {
        Ticket { site: self.area.site.clone(), is_resumed: self.is_resumed }
    }

    /// The blocks that are still to be written. Those of one stage may be written in any order or at once, and only
    /// after all those of the stage before.
    pub fn stages(&self) -> &[Vec<u64>] {
        &self.stages
    }

    /// Frees the temporary copy that a stage has read, if it has one. Call it once all its blocks are written.
    pub fn end_stage(&self, plan: &Plan, stage: &[u64]) -> Result<()> {
        match stage.first().map(|block| plan.pass_of(*block)).transpose()? {
            Some(n) if plan.passes[n].input.is_none() => self.area.remove(&plan.passes[n - 1].folder),
            _ => Ok(()),
        }
    }

    fn write_all(&self, plan: &Plan) -> Result<()> {
        let progress = plan.progress(&self.stages.concat())?;
        for stage in &self.stages {
            plan.write_in(&self.area, self.is_resumed, stage, &progress)?;
            self.end_stage(plan, stage)?;
        }
        Ok(())
    }

    /// A run that failed with nothing to resume from leaves nothing behind on a disk.
    pub fn tidy_if_empty(&self, plan: &Plan) {
        if let Hold::Folder(staged) = &self.hold
            && journal::read(&self.area, plan).is_ok_and(|marks| marks.is_empty())
        {
            let _ = std::fs::remove_dir_all(staged.path());
        }
    }

    /// Checks that every block is written, and makes the store appear.
    pub fn finish(self, plan: &Plan) -> Result<Report> {
        let Self { area, hold, stages, .. } = self;
        journal::check_job(&area, plan)?;
        let unwritten = plan.report.blocks - journal::read(&area, plan)?.len() as u64;
        if unwritten > 0 {
            let cause = format!("{unwritten} of its {} blocks are not written", plan.report.blocks);
            return Err(Error::new(ErrorKind::Io, cause).at(&plan.destination));
        }
        match hold {
            Hold::Folder(staged) => {
                metadata_files(&plan.documents).iter().try_for_each(|files| area.write_texts(files, true))?;
                staged.commit(|_| area.remove(JOB_FOLDER))?;
            }
            Hold::Prefix(lease) => plan.commit_prefix(&area, &lease.run)?,
        }
        let resumed_blocks = plan.report.blocks - stages.iter().map(|stage| stage.len() as u64).sum::<u64>();
        Ok(Report { resumed_blocks, ..plan.report.clone() })
    }
}
