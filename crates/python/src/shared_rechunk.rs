//! Rechunking in steps, for the client and the tasks of a cluster.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use hyperslab::{Error, Location, Result, ZarrJob, ZarrSite, ZarrTicket};
use hyperslab_core::context::lock;
use pyo3::prelude::*;

use crate::call::{OrRaise, call};
use crate::frames::Paths;
use crate::open::{Handle, Options};
use crate::rechunk::Keywords;
use crate::zarr::zarr_report;

/// Where the blocks go, and whether the job is resumed.
type Ticket = (Site, bool);

/// A [`ZarrSite`] in a form that pickles.
#[derive(FromPyObject, IntoPyObject)]
enum Site {
    Folder(PathBuf),
    Prefix(String, bool),
}

/// The address of each strax store, or `None` if `paths` is one source.
#[pyfunction]
pub(crate) fn find_stores(
    py: Python<'_>,
    paths: Paths,
    destination: Option<OsString>,
    keywords: Keywords,
    options: &Options,
) -> PyResult<Option<Vec<OsString>>> {
    let (options, destination) = (keywords.into_options(options).or_raise(py)?, destination.as_deref());
    let (is_one, paths) = match paths {
        Paths::One(path) => (true, vec![path]),
        Paths::List(paths) => (false, paths),
    };
    call(py, || {
        let (mut stores, mut addresses) = (Vec::new(), Vec::new());
        for path in &paths {
            let location = options.open.locate(path)?;
            let held = options.stores_for(&location, destination)?;
            if held.is_none() && is_one {
                return Ok(None);
            }
            for store in held.unwrap_or_else(|| vec![location.clone()]) {
                addresses.push(address_of(&store, &location, &path.to_string_lossy()));
                stores.push(store);
            }
        }
        options.check_stores(&stores, destination).map(|()| Some(addresses))
    })
}

/// The path that a path or a URL names, if it is on a disk.
#[pyfunction]
pub(crate) fn local_path(address: OsString) -> Option<PathBuf> {
    hyperslab::OpenOptions::default().locate(address).ok()?.local_path().map(PathBuf::from)
}

/// A location shows no secrets, so those of a web address are taken from `typed`, which is how `source` was given.
fn address_of(store: &Location, source: &Location, typed: &str) -> OsString {
    let shown = store.to_string();
    match (store.local_path(), shown.strip_prefix(&source.to_string())) {
        (Some(path), _) => path.into(),
        (None, Some(below)) if shown.starts_with("http") => {
            let (url, query) = typed.split_at(typed.find('?').unwrap_or(typed.len()));
            [url, below, query].concat().into()
        }
        _ => shown.into(),
    }
}

#[pyfunction]
pub(crate) fn becomes_zarr(
    py: Python<'_>,
    source: Handle<'_>,
    keywords: Keywords,
    options: &Options,
) -> PyResult<bool> {
    Ok(keywords.into_options(options).or_raise(py)?.becomes_zarr(&source.node()))
}

#[pyclass(frozen, module = "hyperslab._native")]
pub(crate) struct ZarrPlan {
    plan: Arc<hyperslab::ZarrPlan>,
    overwrite: bool,
}

#[pymethods]
impl ZarrPlan {
    #[new]
    fn new(
        py: Python<'_>,
        source: Handle<'_>,
        destination: OsString,
        keywords: Keywords,
        options: &Options,
    ) -> PyResult<Self> {
        let (source, mut options) = (source.node(), keywords.into_options(options).or_raise(py)?);
        // The source's context has a task's threads, and watches the source's versions.
        options.open.context = source.location().context().clone().with_memory(options.open.context.memory());
        Ok(Self { plan: Arc::new(call(py, || options.plan_zarr(&source, destination))?), overwrite: options.overwrite })
    }

    fn report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        zarr_report(py, self.plan.report().clone())
    }

    fn begin(&self, py: Python<'_>) -> PyResult<ZarrClaim> {
        let job = call(py, || self.plan.begin(self.overwrite, &Default::default()))?;
        Ok(ZarrClaim { plan: self.plan.clone(), job: Mutex::new(Some(job)) })
    }

    fn write(&self, py: Python<'_>, ticket: Ticket, blocks: Vec<u64>) -> PyResult<()> {
        let (site, is_resumed) = match ticket {
            (Site::Folder(path), is_resumed) => (ZarrSite::Folder(path), is_resumed),
            (Site::Prefix(run, is_staged), is_resumed) => (ZarrSite::Prefix { run, is_staged }, is_resumed),
        };
        call(py, || self.plan.write(&ZarrTicket { site, is_resumed }, &blocks))
    }
}

/// The client's hold on a destination, until it is finished or released.
#[pyclass(frozen, module = "hyperslab._native")]
pub(crate) struct ZarrClaim {
    plan: Arc<hyperslab::ZarrPlan>,
    job: Mutex<Option<ZarrJob>>,
}

#[pymethods]
impl ZarrClaim {
    fn ticket(&self, py: Python<'_>) -> PyResult<Ticket> {
        let ZarrTicket { site, is_resumed } = self.with_job(py, |job| Ok(job.ticket()))?;
        Ok(match site {
            ZarrSite::Folder(path) => (Site::Folder(path), is_resumed),
            ZarrSite::Prefix { run, is_staged } => (Site::Prefix(run, is_staged), is_resumed),
        })
    }

    fn stages(&self, py: Python<'_>) -> PyResult<Vec<Vec<u64>>> {
        self.with_job(py, |job| Ok(job.stages().to_vec()))
    }

    fn end_stage(&self, py: Python<'_>, number: usize) -> PyResult<()> {
        self.with_job(py, |job| job.end_stage(&self.plan, &job.stages()[number]))
    }

    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        zarr_report(py, call(py, || lock(&self.job).take().ok_or_else(ended)?.finish(&self.plan))?)
    }

    /// What is written stays for the next run.
    fn release(&self, py: Python<'_>) {
        py.detach(|| lock(&self.job).take().into_iter().for_each(|job| job.tidy_if_empty(&self.plan)));
    }
}

impl ZarrClaim {
    fn with_job<T: Send>(&self, py: Python<'_>, step: impl FnOnce(&ZarrJob) -> Result<T> + Send) -> PyResult<T> {
        call(py, || step(lock(&self.job).as_ref().ok_or_else(ended)?))
    }
}

fn ended() -> Error {
    Error::internal("the job has ended")
}
