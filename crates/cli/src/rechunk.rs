//! `hyperslab rechunk`.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::Args;
use hyperslab::{DEFAULT_MIN_GAP, Location, OpenOptions, RechunkOptions, Rechunked, Result, parse_size};

use crate::Session;
use crate::rechunker_flags::RechunkerFlags;
use crate::source::{HowToOpen, member};
use crate::store_report::{show_store, show_stores};
use crate::zarr::{ZarrFlags, show_zarr};

/// Rewrite with other chunks or another compressor: a strax store as a strax store, and all else as Zarr
#[derive(Args)]
#[command(
    override_usage = "hyperslab rechunk [OPTIONS] <SOURCE>... <DEST>\n       hyperslab rechunk [OPTIONS] <SOURCE>... --in-place",
    after_help = "Examples:
  hyperslab rechunk data/012882-raw_records-z7q2d2ye2t new_data --target-size 20MB
  hyperslab rechunk 'data/*-peaks-*' --in-place --target-size 200MB --compressor zstd
  hyperslab rechunk sst.nc sst.zarr --chunks time=-1,lat=32,lon=32 --max-memory 512MiB"
)]
pub(crate) struct Rechunk {
    /// Sources, then the destination. A folder, a zip archive or a pattern stands for the strax stores in it
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
    /// Replace each strax store, once its new copy is synced and verified
    #[arg(long, conflicts_with_all = ["dest", "overwrite"])]
    in_place: bool,
    /// The most uncompressed bytes in a chunk, such as 20MB [default: a strax store keeps its boundaries]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, conflicts_with = "target_size_mb")]
    target_size: Option<u64>,
    /// zstd, lz4, blosc or bz2; for Zarr also gzip, none, or a level as in zstd:9 [default: a strax store's own, or zstd]
    #[arg(long, value_name = "NAME")]
    compressor: Option<String>,
    /// Cut a strax store only in gaps longer than this
    #[arg(long, value_name = "NS", default_value_t = DEFAULT_MIN_GAP)]
    min_gap: u64,
    /// The memory budget of the whole job
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "1GiB")]
    max_memory: u64,
    /// Replace a store at the destination
    #[arg(long)]
    overwrite: bool,
    /// Print the plan, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    zarr: ZarrFlags,
    #[command(flatten)]
    how: HowToOpen,
    #[command(flatten)]
    flags: RechunkerFlags,
}

impl Rechunk {
    /// The sources, and the destination unless they are replaced. The error is about wrong usage.
    pub(crate) fn places(&self) -> Result<(Vec<&OsStr>, Option<&OsStr>), &'static str> {
        let mut sources: Vec<&OsStr> = self.flags.source.iter().chain(&self.paths).map(OsString::as_os_str).collect();
        let destination = self.flags.dest.as_deref().or_else(|| sources.pop_if(|_| !self.in_place));
        match sources.len() {
            0 if destination.is_some() && self.flags.dest.is_none() => {
                Err("name a destination, or give --in-place to replace the source")
            }
            0 => Err("name a source"),
            // Otherwise a folder that was meant as the destination would have its stores rewritten.
            2.. if self.in_place && !sources.iter().copied().all(is_one_store) => {
                Err("--in-place takes no destination; give one folder or quoted pattern, or only stores")
            }
            _ => Ok((sources, destination)),
        }
    }

    pub(crate) fn run(self, session: &Session) -> Result<()> {
        let (sources, destination) = self.places().map_err(hyperslab::Error::invalid)?;
        let mut open = self.how.options(session);
        open.context = self.flags.limit_threads(open.context).with_memory(self.max_memory);
        let options = RechunkOptions {
            open,
            target_size: self.flags.target_size(self.target_size),
            compressor: self.compressor.clone(),
            min_gap: self.min_gap,
            overwrite: self.overwrite,
            dry_run: self.dry_run,
            zarr: self.zarr.options(),
        };
        if let Some(destination) = destination
            && (options.asks_for_zarr(Some(destination)) || self.zarr.path.is_some() || self.how.names_frames())
        {
            let [source] = sources[..] else {
                return Err(hyperslab::Error::invalid("Zarr is written from one source; put a pattern in quotes"));
            };
            let limited = session.with_context(options.open.context.clone());
            let source = member(self.how.open(&source.into(), &limited)?, self.zarr.path.as_deref())?;
            return self.show(session, options.rechunk(&source, destination)?);
        }
        let (mut locations, mut is_many) = (Vec::<Location>::new(), sources.len() > 1);
        for source in sources {
            let source = options.open.locate(source)?;
            let stores = options.stores_for(&source, destination)?;
            is_many |= stores.is_some();
            locations.extend(stores.unwrap_or_else(|| vec![source]));
        }
        if is_many {
            let outcomes = options.rechunk_stores(&locations, destination)?;
            let shown = show_stores(session, &locations, &outcomes, self.dry_run);
            return self.flags.finish(session, &outcomes.iter().flatten().collect::<Vec<_>>(), self.dry_run).and(shown);
        }
        self.show(session, options.rechunk_at(&locations[0], destination)?)
    }

    fn show(&self, session: &Session, rechunked: Rechunked) -> Result<()> {
        match rechunked {
            Rechunked::Zarr(report) => show_zarr(session, &report, self.dry_run),
            Rechunked::Store(report) => {
                show_store(session, &report, self.dry_run)?;
                self.flags.finish(session, &[&report], self.dry_run)
            }
        }
    }
}

/// A folder of stores can have a name like a store's, as a date has.
fn is_one_store(path: &OsStr) -> bool {
    let (name, options) = (Path::new(path).file_name().unwrap_or_default(), OpenOptions::default());
    let holds_no_stores = || matches!(options.locate(path).and_then(|folder| options.stores_in(&folder)), Ok(None));
    name.to_string_lossy().split('-').count() == 3 && Path::new(path).is_dir() && holds_no_stores()
}
