//! Rechunking groups and arrays of any format to Zarr.

use std::ffi::OsStr;

use hyperslab_core::{Error, Result};
use hyperslab_zarr::{Chunks, Compressor, Member, Plan, Report, Settings, Version};

use super::RechunkOptions;
use crate::Node;
use crate::listing::{Item, list};

/// What only Zarr output has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ZarrOptions {
    /// Without it and without a target size, arrays keep their chunks.
    pub chunks: Option<Chunks>,
    /// Without it, each chunk is a file.
    pub shards: Option<Chunks>,
    /// Without it, version 3.
    pub version: Option<Version>,
    /// Paths below the source that are left out. `PATH@NAME` leaves out an attribute.
    pub drop: Vec<String>,
}

impl RechunkOptions {
    /// Whether the options or the destination's name ask for Zarr, so that the source cannot stand for strax stores.
    pub fn asks_for_zarr(&self, destination: Option<&OsStr>) -> bool {
        let is_named_so = |name: &OsStr| name.to_string_lossy().trim_end_matches('/').ends_with(".zarr");
        self.zarr != ZarrOptions::default() || destination.is_some_and(is_named_so)
    }

    /// Plans to write `source` as Zarr. Processes that make the same plan can share the work: see [`Plan::begin`].
    pub fn plan_zarr(&self, source: &Node, destination: impl AsRef<OsStr>) -> Result<Plan> {
        let ZarrOptions { chunks, shards, version, drop } = self.zarr.clone();
        if chunks.is_some() && self.target_size.is_some() {
            return Err(Error::invalid("give chunks or a target size, not both"));
        }
        let settings = Settings {
            chunks: chunks.or(self.target_size.map(Chunks::Size)),
            shards,
            version: version.unwrap_or_default(),
            compressor: self.compressor.as_deref().map(Compressor::parse).transpose()?.unwrap_or_default(),
        };
        let (destination, items) = (self.open.locate(destination)?, list(source, &drop)?);
        Plan::new(source.location(), &items.iter().map(member).collect::<Vec<_>>(), &destination, &settings)
    }

    pub(super) fn write_zarr(&self, source: &Node, destination: &OsStr) -> Result<Report> {
        let plan = self.plan_zarr(source, destination)?;
        if self.dry_run {
            return plan.check_destination(self.overwrite).map(|()| plan.report().clone());
        }
        plan.run(self.overwrite, &Default::default())
    }
}

fn member(item: &Item) -> Member<'_> {
    Member {
        names: &item.names,
        place: item.node.path().trim_end_matches('/'),
        array: item.array().map(|array| array.node.clone()),
        dims: item.dims.as_deref(),
        attributes: item.attributes(),
    }
}
