//! Arrays: from a selection to the files and ranges that hold it.

use std::ops::Range;
use std::sync::Mutex;

use futures::future::{BoxFuture, FutureExt, join, ready};
use futures::{StreamExt, TryStreamExt, stream};
use hyperslab_core::context::lock;
use hyperslab_core::limits::check_expansion;
use hyperslab_core::model::{
    ArrayInfo, ArrayNode, Attributes, Buffer, Conversion, Encoded, Indices, Piece, Selection, Source, Tiling, Values,
    for_each_combination,
};
use hyperslab_core::storage::{Location, Object};
use hyperslab_core::{Context, Error, ErrorKind, Result, ResultExt};

use super::files::{AT_ONCE, File, Files};
use super::{documents, text};
use crate::format::metadata::{ArrayMetadata, Document, Storage};
use crate::format::shard::Sharding;
use crate::format::{Version, fill};

/// The pieces of this many chunks take some GB.
const MOST_CHUNKS: u64 = 1 << 24;

pub(crate) struct ZarrArray {
    folder: Location,
    version: Version,
    metadata: ArrayMetadata,
    /// A temporary copy has no metadata files, and a file for every shard.
    is_temporary: bool,
    files: Files,
    /// The metadata file that was last found to say the same.
    confirmed: Mutex<Option<Object>>,
}

/// A box of the array, and the bytes that hold it if any do.
pub(super) struct Found<'a> {
    pub origin: Vec<u64>,
    pub shape: &'a [u64],
    pub stored: Option<(Object, Range<u64>)>,
}

impl ZarrArray {
    pub(super) fn new(folder: Location, document: &Document) -> Result<Self> {
        let (version, metadata, (files, confirmed)) =
            (document.version, ArrayMetadata::parse(document)?, Default::default());
        Ok(Self { folder, version, metadata, is_temporary: false, files, confirmed })
    }

    pub(crate) fn temporary(folder: Location, document: &Document) -> Result<Self> {
        Ok(Self { is_temporary: true, ..Self::new(folder, document)? })
    }

    pub(super) fn context(&self) -> &Context {
        self.folder.context()
    }

    pub(super) fn storage(&self) -> Result<&Storage> {
        self.metadata.storage.as_ref().map_err(Error::clone)
    }

    pub(super) fn shape(&self) -> &[u64] {
        self.metadata.info.shape.as_deref().unwrap_or_default()
    }

    /// Absent files read as the fill value, so an array that was removed or rewritten would give wrong values.
    pub(super) async fn check_unchanged(&self) -> Result<()> {
        let confirmed = lock(&self.confirmed).clone();
        if self.is_temporary || confirmed.as_ref().is_some_and(Object::is_current) {
            return Ok(());
        }
        let name = if self.version == Version::V2 { crate::format::V2_ARRAY } else { crate::format::V3_NODE };
        if let Some(file) = documents::open(&self.folder, name).await? {
            if confirmed.and_then(|then| then.version()).is_some_and(|then| file.version() == Some(then)) {
                return Ok(());
            }
            let now = Document::new(self.version, true, documents::parse(&file).await?, ().into());
            let is_no_shorter =
                |now: &ArrayMetadata| now.info.shape.iter().flatten().zip(self.shape()).all(|(a, b)| a >= b);
            let now = now.and_then(|now| ArrayMetadata::parse(&now));
            if now.is_ok_and(|now| now.is_stored_like(&self.metadata) && is_no_shorter(&now)) {
                *lock(&self.confirmed) = Some(file);
                return Ok(());
            }
        }
        let cause = "the array was removed or rewritten after it was opened or its metadata was consolidated";
        Err(Error::new(ErrorKind::Io, cause))
    }

    /// The chunks that hold a selection. A shard that is absent is one box.
    pub(super) async fn find(&self, selection: &Selection) -> Result<Vec<Found<'_>>> {
        let storage = self.storage()?;
        let (layout, chunks) = (&storage.layout, selection.cells(&storage.layout.chunk.shape));
        if chunks.iter().map(Indices::len).fold(1, u64::saturating_mul) > MOST_CHUNKS {
            return Err(Error::unsupported(format_args!("reading over {MOST_CHUNKS} chunks at once")));
        }
        let (mut places, mut keys) = (Vec::new(), Vec::new());
        for_each_combination(&selection.cells(layout.file_shape()), |place| {
            keys.push(storage.key(place));
            places.push(place.to_vec());
            Ok(())
        })?;
        let files = self.files.open(&self.folder, storage, self.shape(), &keys).await?;
        if self.is_temporary && files.iter().any(Option::is_none) {
            return Err(Error::corrupt("a file of the temporary copy is missing").at(&self.folder));
        }
        let origin_of = |place: Vec<u64>| place.into_iter().zip(layout.file_shape()).map(|(n, len)| n * len).collect();
        let whole = |(place, file): (Vec<u64>, Option<File>)| {
            let stored = file.map(|file| (0..file.object.len(), file.object)).map(|(range, object)| (object, range));
            Found { origin: origin_of(place), shape: layout.file_shape(), stored }
        };
        let Some(sharding) = &layout.sharding else { return Ok(places.into_iter().zip(files).map(whole).collect()) };
        let found = places.into_iter().zip(files).map(|(place, file)| match file {
            Some(file) => self.find_in(sharding, file, place, &chunks).boxed(),
            None => ready(Ok(vec![whole((place, None))])).boxed(),
        });
        stream::iter(found.collect::<Vec<_>>()).buffered(AT_ONCE).try_concat().await
    }

    /// Those of `chunks` that belong to the shard at `place`.
    async fn find_in(
        &self,
        sharding: &Sharding,
        file: File,
        place: Vec<u64>,
        chunks: &[Indices],
    ) -> Result<Vec<Found<'_>>> {
        let (index, shape) = (file.index(sharding).await?, &self.storage()?.layout.chunk.shape);
        let within = |k: usize| {
            let count = sharding.shape[k] / shape[k];
            chunks[k].slice(chunks[k].within(place[k] * count..(place[k] + 1) * count))
        };
        let mut found = Vec::new();
        for_each_combination(&(0..shape.len()).map(within).collect::<Vec<_>>(), |chunk| {
            let stored = sharding.find(&index, chunk).at(&file.object)?.map(|range| (file.object.clone(), range));
            found.push(Found { origin: chunk.iter().zip(shape).map(|(n, len)| n * len).collect(), shape, stored });
            Ok(())
        })?;
        Ok(found)
    }

    async fn stored_pieces(&self, selection: &Selection) -> Result<Vec<Piece>> {
        let Storage { dtype, fill, layout, .. } = self.storage()?;
        let (found, unchanged) = join(self.find(selection), self.check_unchanged()).await;
        unchanged?;
        let (strides, repeated) = (layout.chunk.strides(dtype.size() as u64), layout.chunk.strides(0));
        let decoded_len = layout.chunk.count() * dtype.size() as u64;
        let piece = |Found { origin, shape, stored }| {
            let Some((object, range)) = stored else {
                return Ok(selection.piece(
                    (&origin, shape),
                    &repeated,
                    Source::Memory(fill.clone()),
                    0,
                    Conversion::None,
                ));
            };
            let (source, offset) = match range.end - range.start {
                len if !layout.codecs.is_empty() => {
                    check_expansion(len, decoded_len).at(&object)?;
                    (Source::Encoded(Encoded { object, range, codecs: layout.codecs.clone(), decoded_len }), 0)
                }
                len if len == decoded_len => (Source::Plain(object), range.start),
                len => return Err(Error::corrupt(format!("the chunk has {len} bytes, not {decoded_len}")).at(object)),
            };
            Ok(selection.piece((&origin, shape), &strides, source, offset, layout.conversion.clone()))
        };
        found?.into_iter().filter_map(|found| piece(found).transpose()).collect()
    }
}

impl ArrayNode for ZarrArray {
    fn info(&self) -> &ArrayInfo {
        &self.metadata.info
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        if self.needs_resolving() {
            return ready(text::pieces(self.shape(), selection)).boxed();
        }
        self.stored_pieces(selection).boxed()
    }

    fn open_references(&self) -> BoxFuture<'_, ()> {
        let count = |storage: &Storage| Tiling::new(self.shape(), storage.layout.file_shape()).count();
        self.folder.fix_contents(self.storage().map_or(u64::MAX, count)).boxed()
    }

    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        ready(Ok(self.metadata.attributes.clone())).boxed()
    }

    fn dims(&self) -> BoxFuture<'_, Result<Option<Vec<String>>>> {
        ready(Ok(self.metadata.dims.clone())).boxed()
    }

    fn fill_value(&self) -> BoxFuture<'_, Result<Option<Values>>> {
        let fill = |storage: &Storage| storage.has_fill.then(|| fill::to_values(&storage.dtype, &storage.fill));
        ready(self.storage().and_then(|storage| fill(storage).transpose())).boxed()
    }

    fn unresolved_size(&self) -> usize {
        size_of::<u64>()
    }

    fn resolve(&self, gathered: Buffer, shape: Vec<u64>) -> BoxFuture<'_, Result<Values>> {
        text::resolve(self, gathered, shape).boxed()
    }
}
