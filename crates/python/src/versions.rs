//! The versions of a source's files, which pickles carry.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use hyperslab::{OpenOptions, ResultExt};
use hyperslab_core::storage;
use pyo3::prelude::*;

use crate::call::OrRaise;
use crate::open::Options;

#[pyclass(frozen, module = "hyperslab._native")]
pub(crate) struct Versions(Arc<storage::Versions>);

#[pymethods]
impl Versions {
    #[new]
    fn new(is_follower: bool) -> Self {
        Self(Arc::new(storage::Versions::new(is_follower)))
    }

    /// The same options, noting here the files that they open.
    fn watching(&self, options: &Options) -> Options {
        Options(OpenOptions { context: options.0.context.clone().with_versions(&self.0), ..options.0.clone() })
    }

    fn end_opening(&self) {
        self.0.end_opening();
    }

    fn digest(&self) -> (u64, bool) {
        self.0.digest()
    }

    fn referred(&self) -> BTreeMap<u64, u64> {
        self.0.referred()
    }

    fn referred_paths(&self) -> Vec<PathBuf> {
        self.0.referred_paths()
    }

    fn require(&self, py: Python<'_>, digest: u64, referred: BTreeMap<u64, u64>, source: &str) -> PyResult<()> {
        self.0.require(digest, &referred).at(source).or_raise(py)
    }
}
