//! Rechunking strax stores, one or many.

use std::ffi::OsStr;
use std::path::PathBuf;

use hyperslab_core::model::Values;
use hyperslab_core::storage::Location;
use hyperslab_core::{Error, ErrorKind, Result};
use hyperslab_strax::{Report, Settings, Store};

use super::{RechunkOptions, Rechunked};
use crate::{Node, OpenOptions};

impl OpenOptions {
    /// The strax stores in a folder or a zip archive, or those that a pattern matches, in order of name.
    /// `None` if `source` is one store, or something else that holds none.
    pub fn stores_in(&self, source: &Location) -> Result<Option<Vec<Location>>> {
        hyperslab_strax::stores_in(source)
    }
}

impl Node {
    /// The folder of the strax store that this is the whole of.
    pub fn store_location(&self) -> Result<&Location> {
        match self {
            Self::Array(array) if let Some(store) = array.store() => Ok(store.location()),
            _ => Err(Error::invalid("this is not a whole strax store").at(self.location())),
        }
    }
}

impl RechunkOptions {
    /// The strax stores that `source` stands for in this job. `None` if it is one source.
    pub fn stores_for(&self, source: &Location, destination: Option<&OsStr>) -> Result<Option<Vec<Location>>> {
        if self.asks_for_zarr(destination) {
            return Ok(None);
        }
        let matches_frames = || destination.is_some() && hyperslab_frames::expand(source).is_ok();
        match self.open.stores_in(source) {
            Err(error) if error.kind() == ErrorKind::NotFound && matches_frames() => Ok(None),
            stores => stores,
        }
    }

    /// Rechunks what lies at `source` to `destination`, or in place if there is none.
    pub fn rechunk_at(&self, source: &Location, destination: Option<&OsStr>) -> Result<Rechunked> {
        match destination {
            Some(destination) => self.rechunk(&self.open.open_location(source.clone())?, destination),
            None => self.rechunk_in_place(source),
        }
    }

    /// Fails if the options do not suit strax stores, or if two of them would go to one place.
    pub fn check_stores(&self, sources: &[Location], destination: Option<&OsStr>) -> Result<()> {
        self.store_settings()?;
        let mut names = std::collections::HashSet::new();
        if let Some(twin) = sources.iter().find(|source| destination.is_some() && !names.insert(source.file_name())) {
            return Err(Error::invalid("another source has the same name, and so the same destination").at(twin));
        }
        Ok(())
    }

    /// Rechunks strax stores in turn, and gives each one's outcome. One that fails does not stop the others.
    pub fn rechunk_stores(&self, sources: &[Location], destination: Option<&OsStr>) -> Result<Vec<Result<Report>>> {
        self.check_stores(sources, destination)?;
        let rechunk = |source: &Location| match destination {
            None => hyperslab_strax::rechunk_in_place(source, &self.store_settings()?),
            Some(destination) => match &self.open.open_location(source.clone())? {
                Node::Array(array) if let Some(store) = array.store() => {
                    self.copy_store(store, &self.open.locate(destination)?)
                }
                _ => {
                    Err(Error::invalid("this is no strax store; other sources are rechunked one at a time").at(source))
                }
            },
        };
        let outcome = |source: &Location| match rechunk(source) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
            outcome => Ok(outcome),
        };
        sources.iter().map(outcome).collect()
    }

    /// Writes `rows`, a 1-D array of a compound type, as a new strax store named `RUN-TYPE-HASH` inside `folder`.
    pub fn create_store(&self, folder: impl AsRef<OsStr>, name: &str, rows: &Values) -> Result<Report> {
        self.copy_store(&Store::from_rows(name, rows, &self.open.context)?, &self.open.locate(folder)?)
    }

    pub(super) fn copy_store(&self, store: &Store, destination: &Location) -> Result<Report> {
        let refused = || Error::invalid("a strax store is written to a local folder").at(destination);
        let absolute = destination.local_path().ok_or_else(refused)?;
        // Messages show the path as it was typed, unless it cannot be shown.
        let typed = PathBuf::from(destination.to_string());
        store.rechunk(if absolute.to_str().is_some() { &typed } else { absolute }, &self.store_settings()?)
    }

    pub(super) fn store_settings(&self) -> Result<Settings> {
        Ok(Settings {
            context: self.open.context.clone(),
            target_size: self.target_size,
            compressor: self.compressor.as_deref().map(str::parse).transpose()?,
            min_gap: self.min_gap,
            overwrite: self.overwrite,
            dry_run: self.dry_run,
            ..Settings::default()
        })
    }
}
