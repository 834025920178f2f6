//! Starting and ending a job in an object store, which cannot rename.
//!
//! A new store is written in place, and its metadata comes last. One that replaces another is staged within the job's
//! folder, and the old one is touched only once the staged one is whole.

use hyperslab_core::Result;
use hyperslab_core::commit::Probe;

use super::area::{Area, Batch, Site, staging_folder};
use super::describe::metadata_files;
use super::guard::{Occupant, is_in_job_folder};
use super::lease::{Lease, let_others_lapse, runs_folder};
use super::{JOB_FOLDER, Plan, journal};
use crate::format::{ROOT_FILES, is_metadata};

impl Plan {
    /// `occupant` is what lay at the destination before.
    pub(super) fn claim_prefix(&self, mut occupant: Occupant, overwrite: bool) -> Result<(Lease, Site)> {
        let lease = Lease::take(&self.destination)?;
        let site = |is_staged| Site::Prefix { run: lease.run.clone(), is_staged };
        let area = |is_staged| Area::new(&self.destination, &site(is_staged), &Probe::default());
        if journal::has_any_job(&area(false)?)? || journal::has_any_job(&area(true)?)? {
            let_others_lapse(self.destination.context())?;
        }
        // Another run may have finished meanwhile.
        if occupant == Occupant::Nothing {
            occupant = self.occupant(overwrite)?;
        }
        if occupant == Occupant::Store {
            self.check_unseen_from_source(&lease.run)?;
        }
        let site = site(occupant == Occupant::Store || journal::has_job(&area(true)?, self)?);
        Ok((lease, site))
    }

    /// Makes the store appear, all of whose blocks are in `area`. It can be repeated wherever it fails.
    pub(super) fn commit_prefix(&self, area: &Area, run: &str) -> Result<()> {
        let site = Site::Prefix { run: run.to_owned(), is_staged: false };
        let top = Area::new(&self.destination, &site, &Probe::default())?;
        if area.site != site {
            replace(&top, area)?;
        }
        for files in metadata_files(&self.documents) {
            top.check_claim()?;
            top.write_texts(&files, true)?;
        }
        // The store is whole by now, and no reader looks at the job's files. No run may resume from a part of them.
        let _ = area.remove_all([journal::job_file()]).and_then(|()| top.remove(JOB_FOLDER));
        Ok(())
    }
}

/// Puts the chunks of `staged` in the place of all that is in `top`.
fn replace(top: &Area, staged: &Area) -> Result<()> {
    let (from, runs) = (staging_folder(), runs_folder());
    let mut new = staged.files_below("")?;
    new.retain(|name| !is_in_job_folder(name));
    new.sort_unstable();
    let mut old = top.files_below("")?;
    old.retain(|name| !name.starts_with(&from) && !name.starts_with(&runs) && new.binary_search(name).is_err());
    // Readers must see no store, and then no array, before any chunk changes.
    let turn = |name: &String| match name.as_str() {
        name if ROOT_FILES.contains(&name) || is_in_job_folder(name) => 0,
        name if is_metadata(name) => 1,
        _ => 2,
    };
    old.sort_by_key(turn);
    for names in old.chunk_by(|a, b| turn(a) == turn(b)) {
        top.check_claim()?;
        top.remove_all(names)?;
    }
    top.check_claim()?;
    let copies = top.uploads();
    new.iter().try_for_each(|name| copies.add(top.root.copy_within(&format!("{from}{name}"), name), 0))?;
    Batch::Server(copies).publish()
}
