//! From members and settings to numbered blocks. Nothing is written here.

use std::ops::Range;
use std::sync::Arc;

use futures::future::{join_all, try_join};
use hyperslab_core::codec::Encoder;
use hyperslab_core::engine::{self, Request};
use hyperslab_core::model::{ArrayNode, Attribute, DataType, Indices, Piece, Selection, Tiling, Values, byte_len};
use hyperslab_core::storage::Location;
use hyperslab_core::{Context, Error, ErrorKind, Result, ResultExt};

use super::chunks::Outline;
use super::describe::{Form, shuffled_size};
use super::route::{Problem, Sweep};
use super::{ArrayReport, Chunks, Compressor, JOB_FOLDER, Member, Report, digest};
use crate::format::metadata::{ArrayMetadata, Document, Storage};
use crate::format::{Version, dtype, shard};

/// No file system or bucket does well with more.
const MOST_FILES: u64 = 100_000_000;
/// The memory that an element of text is taken to need, unless a sample has longer ones.
const TEXT_SIZE: u64 = 128;
const TEXT_SAMPLES: u64 = 4;
const TEXTS_IN_SAMPLE: u64 = 16;

/// What the new store is to be like.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Without it, arrays keep their chunks.
    pub chunks: Option<Chunks>,
    /// Without it, each chunk is a file.
    pub shards: Option<Chunks>,
    /// The format.
    pub version: Version,
    /// How chunks are compressed.
    pub compressor: Compressor,
}

/// The work of writing a store, as numbered blocks. It does not depend on the number of threads.
pub struct Plan {
    pub(super) source: Location,
    pub(super) destination: Location,
    pub(super) documents: Vec<(String, Document)>,
    pub(super) passes: Vec<Pass>,
    pub(super) report: Report,
    /// Equal for two plans whose blocks give the same files from the same source.
    pub(super) digest: u64,
}

/// One sweep that writes an array, or a temporary copy of it.
pub(super) struct Pass {
    /// The array's path in the source.
    pub place: String,
    /// `None` if it reads the temporary copy that the pass before it writes.
    pub input: Option<Arc<dyn ArrayNode>>,
    pub folder: String,
    pub document: Document,
    pub storage: Storage,
    pub encoder: Option<Arc<dyn Encoder>>,
    pub is_temporary: bool,
    pub sweep: Sweep,
    pub numbers: Range<u64>,
}

/// What is fetched about an array before it is planned: its fill value, and a piece that shows how it is stored.
type Details = (Option<Values>, Option<Piece>);

impl Plan {
    /// Plans a store of `members`, whose first is the root. The memory limit is that of the destination's context.
    pub fn new(source: &Location, members: &[Member<'_>], destination: &Location, settings: &Settings) -> Result<Self> {
        if settings.version == Version::V2 && settings.shards.is_some() {
            return Err(Error::invalid("Zarr version 2 has no shards"));
        }
        let outlines: Vec<_> =
            members.iter().filter_map(|member| Some(outline(member, member.array.as_ref()?))).collect();
        for (what, wish) in [("chunks", &settings.chunks), ("shards", &settings.shards)] {
            wish.as_ref().map_or(Ok(()), |wish| wish.check(what, &outlines)).at(source)?;
        }
        let context = destination.context();
        let details =
            context.wait(async { Ok(join_all(members.iter().map(|m| details(m, context.memory()))).await) })?;
        let report = Report {
            destination: destination.to_string(),
            version: settings.version,
            compressor: settings.compressor,
            arrays: Vec::new(),
            blocks: 0,
            resumed_blocks: 0,
            notes: members.iter().flat_map(notes).collect(),
        };
        let (source, destination, documents, passes) = (source.clone(), destination.clone(), Vec::new(), Vec::new());
        let mut plan = Self { source, destination, documents, passes, report, digest: 0 };
        for (member, details) in members.iter().zip(details) {
            let added = details.and_then(|details| plan.add(member, &details, settings));
            added.map_err(|error| with_way_out(error, member)).at(member.place).at(&plan.source)?;
        }
        let passes =
            plan.passes.iter().map(|pass| (&pass.folder, pass.document.fields.to_string(), &pass.sweep.blocks));
        let paths: Vec<_> = plan.documents.iter().map(|(path, _)| path).collect();
        plan.digest = digest((env!("CARGO_PKG_VERSION"), paths, passes.collect::<Vec<_>>()));
        Ok(plan)
    }

    /// What the job will do.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The position of the pass that a block belongs to.
    pub(super) fn pass_of(&self, block: u64) -> Result<usize> {
        let position = Some(self.passes.partition_point(|pass| pass.numbers.end <= block));
        position.filter(|n| *n < self.passes.len()).ok_or_else(|| Error::invalid(format!("there is no block {block}")))
    }

    fn add(&mut self, member: &Member<'_>, (fill, sample): &Details, settings: &Settings) -> Result<()> {
        let (path, &Settings { version, compressor, .. }) = (member.path()?, settings);
        let Some(array) = &member.array else {
            self.documents.push((path, member.group_document(version)?));
            return Ok(());
        };
        let (mut outline, source_chunks) = (outline(member, array), array.info().chunks.as_deref());
        let (shape, dtype) = (outline.shape, &dtype::storable(&array.info().dtype.clone()?)?);
        if array.info().dtype.as_ref().is_ok_and(DataType::has_slots) {
            outline.item_size = text_size(self.destination.context(), &**array, shape)?;
        }
        let source_chunks = source_chunks.filter(|chunks| chunks.len() == shape.len());
        let chunks = outline.chunks(settings.chunks.as_ref(), source_chunks);
        let shards = settings
            .shards
            .as_ref()
            .map_or(Ok(None), |wish| outline.shards(wish, settings.chunks.as_ref(), &chunks))?;
        let (files, bytes) = (Tiling::new(shape, shards.as_ref().unwrap_or(&chunks)), byte_len(shape, dtype.size())?);
        if files.count() > MOST_FILES {
            return Err(Error::unsupported(format_args!("{} files; the limit is {MOST_FILES}", files.count())));
        }
        let form = Form { version, shape, dtype, chunks: &chunks, shards: shards.as_deref(), compressor };
        let document = member.array_document(&form, fill.as_ref())?;
        let route = Problem {
            files,
            chunks: &chunks,
            source_chunks,
            sample: sample.as_ref(),
            item_size: outline.item_size,
            can_be_copied: !dtype.has_slots() && !array.needs_resolving(),
            is_source_remote: self.source.local_path().is_none(),
            is_destination_remote: self.destination.local_path().is_none(),
            memory: self.destination.context().memory(),
        }
        .solve()?;

        let (block, mut input) = (route.last.blocks.tile.iter().zip(shape), Some(array.clone()));
        let block = block.map(|(len, whole)| *len.min(whole)).collect();
        let first =
            route.first.filter(|(sweep, chunks)| Tiling::new(&sweep.blocks.tile, chunks).count() <= shard::MOST_CHUNKS);
        if let Some((sweep, chunks)) = first {
            let (shards, compressor) = (sweep.blocks.tile.clone(), Compressor::FASTEST);
            let form = Form { version: Version::V3, chunks: &chunks, shards: Some(&shards), compressor, ..form };
            let folder = format!("{JOB_FOLDER}/copy-{}", self.passes.len());
            self.add_pass(member, input.take(), folder, form.document(None, Default::default()), compressor, sweep)?;
        }
        let spills = input.is_none();
        self.add_pass(member, input, path.clone(), document.clone(), compressor, route.last)?;
        let (shape, reads) = (shape.to_vec(), route.reads);
        self.report.arrays.push(ArrayReport {
            path: format!("/{path}"),
            shape,
            chunks,
            shards,
            bytes,
            block,
            reads,
            spills,
        });
        self.documents.push((path, document));
        Ok(())
    }

    fn add_pass(
        &mut self,
        member: &Member<'_>,
        input: Option<Arc<dyn ArrayNode>>,
        folder: String,
        document: Document,
        compressor: Compressor,
        sweep: Sweep,
    ) -> Result<()> {
        // Chunks are written by what the metadata says, so that the two cannot disagree.
        let storage = ArrayMetadata::parse(&document)?.storage?;
        let (encoder, is_temporary) = (
            compressor.encoder(document.version, shuffled_size(&storage.dtype)),
            folder.starts_with(&format!("{JOB_FOLDER}/")),
        );
        let (place, numbers) = (member.place.to_owned(), self.report.blocks..self.report.blocks + sweep.blocks.count());
        self.report.blocks = numbers.end;
        self.passes.push(Pass { place, input, folder, document, storage, encoder, is_temporary, sweep, numbers });
        Ok(())
    }
}

impl Pass {
    pub fn selection(&self, block: u64) -> Selection {
        self.sweep.blocks.selection(block - self.numbers.start)
    }
}

fn outline<'a>(member: &Member<'a>, array: &'a Arc<dyn ArrayNode>) -> Outline<'a> {
    let item_size = match &array.info().dtype {
        Ok(dtype) if dtype.has_slots() => TEXT_SIZE,
        Ok(DataType::Text(len)) => *len as u64 + 4,
        dtype => dtype.as_ref().map_or(1, DataType::size).max(1) as u64,
    };
    let is_coordinate = matches!(member.dims, Some([dim]) if Some(dim) == member.names.last());
    // HDF5's null dataspace has no elements either.
    Outline { shape: array.info().shape.as_deref().unwrap_or(&[0]), dims: member.dims, item_size, is_coordinate }
}

/// The memory that a text needs, by samples from all over the array. Twice their mean leaves room for longer ones.
fn text_size(context: &Context, array: &dyn ArrayNode, shape: &[u64]) -> Result<u64> {
    let parts = Tiling::new(shape, shape).shrunk_to(TEXTS_IN_SAMPLE);
    let numbers = (0..parts.count()).step_by(parts.count().div_ceil(TEXT_SAMPLES).max(1) as usize);
    let requests: Vec<_> = numbers
        .map(|number| Request { array, selection: parts.selection(number), path: "", is_local: false })
        .collect();
    let (mut count, mut len) = (0, 0);
    for values in engine::read(context, &requests)? {
        let texts =
            values.bytes.chunks_exact(values.dtype.size()).filter_map(|slot| values.text_in(&values.dtype, slot));
        (count, len) = (count + values.count(), len + texts.map(|text| text.len() as u64).sum::<u64>());
    }
    Ok(TEXT_SIZE.max(2 * len / count.max(1)))
}

async fn details(member: &Member<'_>, memory: u64) -> Result<Details> {
    let Some(array) = &member.array else { return Ok((None, None)) };
    let Outline { shape, item_size, .. } = outline(member, array);
    let lens = shape.iter().zip(array.info().chunks.as_deref().unwrap_or(shape)).map(|(len, chunk)| len.max(chunk));
    let is_large = lens.fold(item_size, |len, n| len.saturating_mul(*n)) > memory / 16 && !shape.contains(&0);
    let middle = Selection { axes: shape.iter().map(|len| Indices::single(len / 2)).collect() };
    let sample = async { Ok(if is_large { array.pieces(&middle).await?.pop() } else { None }) };
    try_join(array.fill_value(), sample).await
}

fn notes(member: &Member<'_>) -> Vec<String> {
    let is_garbled = |values: &Values| {
        let texts = values.bytes.chunks_exact(values.dtype.size().max(1));
        texts.filter_map(|element| values.text_in(&values.dtype, element)).any(|text| str::from_utf8(text).is_err())
    };
    let note = |attribute: &&(String, Result<Attribute>)| match attribute {
        (name, Ok(Attribute::Values(values))) if is_garbled(values) => {
            Some(format!("{}@{name} is not UTF-8, which JSON needs; its stray bytes become U+FFFD", member.place))
        }
        _ => None,
    };
    member.attributes.iter().filter_map(note).collect()
}

fn with_way_out(error: Error, member: &Member<'_>) -> Error {
    match error.kind() {
        ErrorKind::Unsupported if !member.names.is_empty() => {
            Error::new(error.kind(), format_args!("{error}; drop it to write the rest"))
        }
        _ => error,
    }
}
