//! The record of which blocks are written, and from which version of the source.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures::future::{BoxFuture, FutureExt, try_join_all};
use hyperslab_core::context::lock;
use hyperslab_core::model::{ArrayInfo, ArrayNode, Buffer, Conversion, Indices, Piece, Selection, Source, Values};
use hyperslab_core::storage::Location;
use hyperslab_core::{Error, ErrorKind, Result};

use super::area::Area;
use super::{JOB_FOLDER, Plan, digest};

/// Blocks, each with the version of its source if that can be told.
pub(super) type Marks = BTreeMap<u64, Option<u64>>;

/// An array that notes where the elements that are read from it are stored, and the versions of those files.
///
/// That tells one source from another whatever its format, however many files it has, and through any view.
pub(super) struct Witness {
    array: Arc<dyn ArrayNode>,
    version: Mutex<Option<u64>>,
}

impl Witness {
    pub fn new(array: Arc<dyn ArrayNode>) -> Self {
        Self { array, version: Mutex::default() }
    }

    /// The version of the last selection that was asked for.
    pub fn version(&self) -> Option<u64> {
        *lock(&self.version)
    }
}

fn version_of(pieces: &[Piece]) -> Option<u64> {
    let of_indices = |all: &Indices| match all.step() {
        Some(step) => digest((all.first(), step, all.len())),
        None => digest(all.iter().collect::<Vec<_>>()),
    };
    let of_piece = |Piece { source, offset, axes, conversion }: &Piece| {
        let source = match source {
            Source::Plain(object) => digest(object.version()?),
            Source::Encoded(chunk) => digest((chunk.object.version()?, &chunk.range, format!("{:?}", chunk.codecs))),
            Source::Memory(bytes) => digest(bytes),
        };
        let axes: Vec<_> = axes.iter().map(|axis| (of_indices(&axis.from), of_indices(&axis.to))).collect();
        let conversion = (!matches!(conversion, Conversion::None)).then(|| format!("{conversion:?}"));
        Some(digest((source, offset, axes, conversion)))
    };
    pieces.iter().try_fold(0, |sum: u64, piece| Some(sum.wrapping_add(of_piece(piece)?)))
}

impl ArrayNode for Witness {
    fn info(&self) -> &ArrayInfo {
        self.array.info()
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        async move {
            let pieces = self.array.pieces(selection).await?;
            // The pieces of text only point to where it is stored.
            *lock(&self.version) = if self.needs_resolving() { None } else { version_of(&pieces) };
            Ok(pieces)
        }
        .boxed()
    }

    fn needs_resolving(&self) -> bool {
        self.array.needs_resolving()
    }

    fn unresolved_size(&self) -> usize {
        self.array.unresolved_size()
    }

    fn resolve(&self, gathered: Buffer, shape: Vec<u64>) -> BoxFuture<'_, Result<Values>> {
        self.array.resolve(gathered, shape)
    }
}

/// The file that names the plan whose blocks an area holds.
pub(super) fn job_file() -> String {
    format!("{JOB_FOLDER}/plan")
}

fn marks_folder(plan: &Plan) -> String {
    format!("{JOB_FOLDER}/done-{:016x}", plan.digest)
}

/// The text of a small file, or none if it is absent.
pub(super) async fn read_text(location: Location) -> Result<String> {
    match location.open().await {
        Ok(file) => Ok(String::from_utf8_lossy(&file.read_up_to(0, 1 << 20).await?).into_owned()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(error),
    }
}

pub(super) fn start_job(area: &Area, plan: &Plan) -> Result<()> {
    area.write_texts(&[(job_file(), plan.digest.to_string())], true)
}

fn job_in(area: &Area) -> Result<String> {
    area.root.context().wait(read_text(area.root.child(&job_file())?))
}

pub(super) fn has_any_job(area: &Area) -> Result<bool> {
    Ok(!job_in(area)?.is_empty())
}

pub(super) fn has_job(area: &Area, plan: &Plan) -> Result<bool> {
    Ok(job_in(area)? == plan.digest.to_string())
}

pub(super) fn check_job(area: &Area, plan: &Plan) -> Result<()> {
    let cause = "this job is not under way there: it has ended, or a run with another plan has taken its place";
    if has_job(area, plan)? { Ok(()) } else { Err(Error::new(ErrorKind::Io, cause).at(&plan.destination)) }
}

/// Call it once the blocks are published. A mark that is lost only costs work, so it is not synced.
pub(super) fn record(area: &Area, plan: &Plan, marks: &Marks) -> Result<()> {
    let line = |(block, version): (&u64, &Option<u64>)| match version {
        Some(version) => format!("{block} {version}\n"),
        None => format!("{block} ?\n"),
    };
    let name = format!("{}/{:016x}", marks_folder(plan), digest(marks.keys().collect::<Vec<_>>()));
    area.write_texts(&[(name, marks.iter().map(line).collect())], false)
}

pub(super) fn read(area: &Area, plan: &Plan) -> Result<Marks> {
    let texts = area.root.context().wait(async {
        match area.root.child(&marks_folder(plan))?.list().await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => try_join_all(entries?.into_iter().map(|entry| read_text(entry.location))).await,
        }
    })?;
    let mark = |line: &str| {
        let (block, version) = line.strip_suffix('\n')?.split_once(' ')?;
        Some((block.parse().ok().filter(|block| *block < plan.report.blocks)?, version.parse().ok()))
    };
    Ok(texts.iter().flat_map(|text| text.split_inclusive('\n')).filter_map(mark).collect())
}
