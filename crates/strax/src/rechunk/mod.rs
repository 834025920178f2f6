//! Rewrites a store with other chunks or another compressor, as one transaction.

mod ahead;
mod cutter;
mod describe;
mod destination;
mod pipeline;
mod segments;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use hyperslab_core::commit::{Claim, Existing, Probe, is_set_aside};
use hyperslab_core::storage::{Location, close_idle_files};
use hyperslab_core::{Context, Error, ErrorKind, Result, ResultExt};

use crate::files::Files;
use crate::frame::check_blosc_len;
use crate::name::{METADATA, is_store_file};
use crate::{Compressor, Span, Store};
use describe::Labels;
use pipeline::Output;

/// strax cuts only in gaps longer than this many nanoseconds.
pub const DEFAULT_MIN_GAP: u64 = 1000;

/// How a store is rechunked.
#[derive(Clone)]
pub struct Settings {
    /// Threads, memory and progress.
    pub context: Context,
    /// The most uncompressed bytes in a chunk. `None` keeps the boundaries.
    pub target_size: Option<u64>,
    /// `None` keeps the source's.
    pub compressor: Option<Compressor>,
    /// Cuts go only in gaps between rows that are longer than this many nanoseconds.
    pub min_gap: u64,
    /// Whether a store at the destination is replaced.
    pub overwrite: bool,
    /// Whether to read and plan, and write nothing.
    pub dry_run: bool,
    /// Sees, and can fail, each change to the disk.
    pub probe: Probe,
}

impl Default for Settings {
    fn default() -> Self {
        let (context, target_size, compressor, overwrite, dry_run, probe) = Default::default();
        Self { context, target_size, compressor, min_gap: DEFAULT_MIN_GAP, overwrite, dry_run, probe }
    }
}

/// A chunk of a rechunked store.
#[derive(Clone, Debug)]
pub struct NewChunk {
    /// The time that it covers.
    pub span: Span,
    /// The number of its rows.
    pub rows: u64,
    /// Their uncompressed size.
    pub bytes: u64,
    /// The size of its file: zero if it has no rows, and in a dry run.
    pub stored_bytes: u64,
    /// Whether it is over the target, because it has no gap to cut in.
    pub is_oversized: bool,
    /// Its first and last rows.
    ends: Option<(Span, Span)>,
}

/// What was done to a store, or would be.
#[derive(Clone, Debug)]
pub struct Report {
    /// The source, as it was named.
    pub source: String,
    /// The source's compressor.
    pub source_compressor: Compressor,
    /// The number of the source's chunks.
    pub source_chunks: usize,
    /// The size of the source's chunk files.
    pub source_stored_bytes: u64,
    /// The folder of the new store.
    pub destination: PathBuf,
    /// Its compressor.
    pub compressor: Compressor,
    /// Its chunks.
    pub chunks: Vec<NewChunk>,
    /// How long it took.
    pub seconds: f64,
}

impl Report {
    /// The sum of something over the new chunks.
    pub fn total(&self, of: fn(&NewChunk) -> u64) -> u64 {
        self.chunks.iter().map(of).sum()
    }

    /// What to tell the user of stretches that stayed whole although they are over the target.
    pub fn note(&self) -> Option<String> {
        let oversized: Vec<_> = self.chunks.iter().enumerate().filter(|(_, chunk)| chunk.is_oversized).collect();
        let (number, NewChunk { span, bytes, .. }) = oversized.iter().max_by_key(|(_, chunk)| chunk.bytes)?;
        Some(format!(
            "{}: {} of {} chunks stay whole and over the target size, having no gap to cut in; \
             the largest is chunk {number}, of {bytes} bytes, from {span}",
            self.source,
            oversized.len(),
            self.chunks.len(),
        ))
    }
}

/// Replaces the store in a local folder. It first finishes whatever an interrupted run left undone.
pub fn rechunk_in_place(location: &Location, settings: &Settings) -> Result<Report> {
    let in_place = || {
        let is_zipped = |path: &&Path| path.parent().is_some_and(Path::is_file);
        let path = location.local_path().filter(|path| !is_zipped(path));
        let path =
            path.ok_or_else(|| Error::invalid("only a local folder can be rechunked in place; name a destination"))?;
        if !(path.exists() || is_set_aside(path)) {
            return Err(Error::new(ErrorKind::NotFound, "no such folder"));
        }
        // The store is opened only under the lock, so that it is the one that gets replaced.
        let claim = (!settings.dry_run).then(|| Claim::new(path, settings.probe.clone())).transpose()?;
        let store = settings.context.wait(Store::open(location))?;
        let store = store.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "there is no strax store here, and nothing else can be rechunked in place")
        })?;
        let job = Job::prepare(&store, settings, location.to_string().into())?;
        let chunk_files = store.metadata.chunks.iter().map(|chunk| &chunk.file);
        let own: HashSet<&str> = chunk_files.chain([&store.metadata_file]).map(String::as_str).collect();
        job.run(claim, Some(&|name| !own.contains(name)))
    };
    in_place().at(location)
}

impl Store {
    /// Writes the store to `destination` if the last part of that is the store's name, and otherwise to a folder of
    /// that name inside it.
    pub fn rechunk(&self, destination: &Path, settings: &Settings) -> Result<Report> {
        let copy = || {
            let folder = destination::folder_for(self, destination, settings.overwrite)?;
            let job = Job::prepare(self, settings, folder.clone())?;
            let claim = (!settings.dry_run).then(|| Claim::new(&folder, settings.probe.clone())).transpose()?;
            let is_kept = |name: &str| !is_store_file(&job.labels.prefix, name);
            job.run(claim, (settings.overwrite && folder.exists()).then_some(&is_kept))
        };
        copy().at(&self.location)
    }
}

/// A store that has passed every check that needs no decoding.
struct Job<'a> {
    store: &'a Store,
    settings: &'a Settings,
    labels: Labels,
    report: Report,
}

impl<'a> Job<'a> {
    fn prepare(store: &'a Store, settings: &'a Settings, destination: PathBuf) -> Result<Self> {
        if settings.target_size == Some(0) {
            return Err(Error::invalid("the target size must be more than zero"));
        }
        store.check_whole()?;
        let compressor = settings.compressor.unwrap_or(store.compressor());
        if compressor == Compressor::Blosc {
            let longest = store.metadata.chunks.iter().map(|chunk| chunk.len).max().unwrap_or(0);
            check_blosc_len(settings.target_size.map_or(longest, |size| size.min(store.len())))?;
        }
        let report = Report {
            source: store.location.to_string(),
            source_compressor: store.compressor(),
            source_chunks: store.chunk_count(),
            source_stored_bytes: store.open_files(&store.filled())?,
            destination,
            compressor,
            chunks: Vec::new(),
            seconds: 0.0,
        };
        Ok(Self { store, settings, labels: Labels::of(store)?, report })
    }

    /// Without a claim it only plans. `is_kept` is given if a folder is replaced, and picks the members that carry over.
    fn run(&self, claim: Option<Claim>, is_kept: Option<&dyn Fn(&str) -> bool>) -> Result<Report> {
        let Self { store, settings, labels, .. } = self;
        let began = Instant::now();
        let report = |chunks| Report { chunks, seconds: began.elapsed().as_secs_f64(), ..self.report.clone() };
        let Some(claim) = claim else {
            return Ok(report(pipeline::run(store, settings, None, false)?.0));
        };
        let old_metadata = claim.destination().join(&store.metadata_file);
        let mut folder = claim.stage(if is_kept.is_some() { Existing::Replace } else { Existing::Refuse })?;
        if old_metadata.exists() {
            folder.give_access_of(&old_metadata)?;
        }
        let output = Output { folder: &folder, prefix: &labels.prefix };
        let (chunks, digest) = pipeline::run(store, settings, Some(output), is_kept.is_some())?;
        let metadata_file = labels.prefix.clone() + METADATA;
        folder.write(&metadata_file, describe::metadata_text(store, settings, labels, &chunks).as_bytes())?;
        is_kept.map_or(Ok(()), |is_kept| folder.keep_members(is_kept))?;
        folder.commit(|staged| self.check(staged, metadata_file, digest).at("the new copy"))?;
        Ok(report(chunks))
    }

    /// Reads the staged store back: its metadata and file sizes, and every row if it is to replace something.
    fn check(&self, staged: &Path, metadata_file: String, digest: Option<u64>) -> Result<()> {
        let context = &self.settings.context;
        let location = Location::local(staged, context)?;
        let files = Files::Folder(location.clone());
        let text = std::fs::read_to_string(staged.join(&metadata_file))?;
        let copy = Store::new(location, self.store.name.clone(), metadata_file, &text, files)?;
        copy.check_whole().and_then(|()| copy.open_files(&copy.filled()))?;
        if copy.len() != self.store.len() || digest != digest.map(|_| copy.digest(context)).transpose()? {
            return Err(Error::new(ErrorKind::Io, "its rows differ from the source's, so nothing was replaced"));
        }
        // Windows renames no folder with an open file in it, and NFS deletes none.
        close_idle_files();
        context.check_interrupt()
    }
}
