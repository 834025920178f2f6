//! A dataset as an array of pieces.

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt};
use hyperslab_core::model::{
    ArrayInfo, ArrayNode, Attributes, Buffer, Conversion, Convert, Piece, Selection, Source, Values, byte_len,
    c_strides,
};
use hyperslab_core::{Error, Result, ResultExt};

use crate::chunks::Chunks;
use crate::cursor::damaged;
use crate::element::{Dialect, Element, Origins};
use crate::entity::Entity;
use crate::external::ExternalFiles;
use crate::faults::unless_transient;
use crate::filter::Pipeline;
use crate::mapped::{Mapped, Nesting};
use crate::message::dataspace::Dataspace;
use crate::message::datatype::Datatype;
use crate::message::fill::Fill;
use crate::message::layout::Layout;
use crate::netcdf;
use crate::structure::header::kind;

pub struct Dataset {
    pub entity: Entity,
    info: ArrayInfo,
    /// A dataset whose elements cannot be read still has its shape and attributes.
    content: Result<Content>,
}

pub struct Content {
    pub element: Element,
    conversion: Conversion,
    fill: Fill,
    storage: Storage,
}

enum Storage {
    Unwritten,
    Compact(Bytes),
    Contiguous { address: u64, len: Option<u64> },
    Chunked(Box<Chunks>),
    External(ExternalFiles),
    Mapped(Mapped),
}

impl Entity {
    async fn required(&self, kind: u16, what: &str) -> Result<Bytes> {
        let content = self.header.content(&self.file, kind).await?;
        content.ok_or_else(|| damaged("dataset", format_args!("it has no {what}")))
    }

    /// The dataspace with the shape that readers see, which for a virtual dataset depends on its sources.
    pub async fn current_dataspace(&self) -> Result<Dataspace> {
        let mut dataspace = self.dataspace().await?;
        if let Ok(Layout::Virtual { .. }) = self.layout().await {
            dataspace.shape = Box::pin(Dataset::open(self.clone(), Dialect::H5py)).await?.info.shape;
        }
        Ok(dataspace)
    }

    async fn dataspace(&self) -> Result<Dataspace> {
        Dataspace::parse(&self.required(kind::DATASPACE, "dataspace").await?, self.file.widths())
    }

    pub async fn datatype(&self) -> Result<Datatype> {
        Datatype::parse(&self.required(kind::DATATYPE, "datatype").await?, self.file.widths())
    }

    pub async fn layout(&self) -> Result<Layout> {
        Layout::parse(&self.required(kind::LAYOUT, "data layout").await?, self.file.widths())
    }

    async fn fill(&self) -> Result<Fill> {
        if let Some(bytes) = self.header.content(&self.file, kind::FILL).await? {
            return Fill::parse(&bytes);
        }
        let old = self.header.content(&self.file, kind::OLD_FILL).await?;
        old.as_ref().map_or(Ok(Fill::default()), Fill::parse_old)
    }
}

impl Dataset {
    pub async fn open(entity: Entity, dialect: Dialect) -> Result<Self> {
        Self::open_nested(entity, dialect, None).await
    }

    /// `nesting` is given to the sources of a virtual dataset.
    pub async fn open_nested(entity: Entity, dialect: Dialect, nesting: Option<Nesting>) -> Result<Self> {
        let mut dataspace = entity.dataspace().await?;
        let layout = entity.layout().await;
        let chunks = match &layout {
            Ok(Layout::Chunked(chunking)) if chunking.shape.len() == dataspace.lens().len() => {
                Some(chunking.shape.clone())
            }
            _ => None,
        };
        let element = entity.datatype().await.and_then(|datatype| Element::new(&datatype, dialect));
        let is_virtual = matches!(layout, Ok(Layout::Virtual { .. }));
        let mut dtype = element.clone().map(|element| element.dtype).at(&entity.file.object);
        let content = async {
            let element = element?;
            let storage =
                Storage::open(&entity, layout?, &mut dataspace, element.stored_size, dialect, nesting).await?;
            Ok(Content { conversion: element.conversion(), element, fill: entity.fill().await?, storage })
        };
        let content = unless_transient(content.await)?;
        // The stored shape may be stale, and must not pass for an array with no elements.
        if is_virtual && let Err(error) = &content {
            dtype = Err(error.clone().at(&entity.file.object));
        }
        Ok(Self { info: ArrayInfo { dtype, shape: dataspace.shape, chunks }, entity, content })
    }

    pub fn content(&self) -> Result<&Content> {
        self.content.as_ref().map_err(Error::clone)
    }

    pub fn shape(&self) -> &[u64] {
        self.info.shape.as_deref().unwrap_or_default()
    }

    async fn find_pieces(&self, selection: &Selection) -> Result<Vec<Piece>> {
        let (content, file, shape) = (self.content()?, &self.entity.file, self.shape());
        let (size, conversion) = (content.element.stored_size, &content.conversion);
        let whole = |source, offset| {
            let origin = vec![0; shape.len()];
            Vec::from_iter(selection.piece(
                (&origin, shape),
                &c_strides(shape, size as u64),
                source,
                offset,
                conversion.clone(),
            ))
        };
        let unwritten =
            || file.check_unwritten(shape).and_then(|()| content.delivered_fill(!content.fill.is_never_written));
        match &content.storage {
            Storage::Unwritten => Ok(vec![Piece::filled(unwritten()?, Selection::all(&selection.shape()).axes)]),
            Storage::Compact(bytes) => {
                check_stored_len(shape, size, |needed| Some(bytes.len() as u64).filter(|len| *len != needed))?;
                Ok(whole(Source::Memory(bytes.clone()), 0))
            }
            Storage::Contiguous { address, len } => {
                check_stored_len(shape, size, |needed| len.filter(|len| *len < needed))?;
                Ok(whole(Source::Plain(file.object.clone()), file.range(*address, 0)?.start))
            }
            Storage::Chunked(chunks) => chunks.pieces(file, selection, conversion, unwritten).await,
            Storage::External(files) => files.pieces(file, (shape, size), selection, conversion).boxed().await,
            Storage::Mapped(mapped) => {
                mapped.pieces(selection, &content.element, || content.delivered_fill(true)).boxed().await
            }
        }
    }

    /// The pieces of a selection that may reach past the dataset's edges, where `padding` stands.
    pub async fn padded_pieces(
        &self,
        selection: &Selection,
        padding: impl Fn() -> Result<Bytes>,
    ) -> Result<Vec<Piece>> {
        let (mut stored, mut to, mut pieces) = (selection.clone(), Selection::all(&selection.shape()), Vec::new());
        for (k, len) in self.shape().iter().enumerate() {
            let (count, all) = (selection.axes[k].count_below(*len), to.axes[k].clone());
            to.axes[k] = all.slice(count..all.len());
            if !to.is_empty() {
                pieces.push(Piece::filled(padding()?, to.axes.clone()));
            }
            (to.axes[k], stored.axes[k]) = (all.slice(0..count), selection.axes[k].slice(0..count));
        }
        if !stored.is_empty() {
            pieces.extend(self.pieces(&stored).await?);
        }
        Ok(pieces)
    }
}

/// `misfit` gives the stored length if that does not fit the one that is needed.
fn check_stored_len(shape: &[u64], size: usize, misfit: impl Fn(u64) -> Option<u64>) -> Result<()> {
    let needed = byte_len(shape, size)?;
    match misfit(needed) {
        Some(stored) => {
            Err(damaged("dataset", format_args!("its elements need {needed} bytes, but {stored} are stored")))
        }
        None => Ok(()),
    }
}

impl Storage {
    async fn open(
        entity: &Entity,
        layout: Layout,
        dataspace: &mut Dataspace,
        element_len: usize,
        dialect: Dialect,
        nesting: Option<Nesting>,
    ) -> Result<Self> {
        let (file, header) = (&entity.file, &entity.header);
        Ok(match (layout, header.find(kind::EXTERNAL_FILES)) {
            (Layout::Compact(bytes), _) => Self::Compact(bytes),
            (Layout::Contiguous { .. }, Some(files)) => Self::External(ExternalFiles::parse(file, &files.body)?),
            (Layout::Contiguous { address: Some(address), len }, _) => Self::Contiguous { address, len },
            (Layout::Contiguous { .. }, _) => Self::Unwritten,
            (Layout::Chunked(chunking), _) => {
                let filters = header.content(file, kind::FILTERS).await?;
                let filters = filters.as_deref().map(Pipeline::parse).transpose()?.unwrap_or_default();
                Self::Chunked(Box::new(Chunks::new(chunking, dataspace, element_len, filters)?))
            }
            (Layout::Virtual { collection, number }, _) => {
                let list = collection.map(|collection| (collection, number));
                Self::Mapped(Box::pin(Mapped::open(entity, list, dataspace, dialect, nesting)).await?)
            }
        })
    }
}

impl Content {
    pub fn mapped(&self) -> Option<&Mapped> {
        if let Storage::Mapped(mapped) = &self.storage { Some(mapped) } else { None }
    }

    pub fn declares_fill(&self) -> bool {
        self.fill.value.is_some()
    }

    /// The stored form of the declared fill value, or of zero.
    fn stored_fill(&self, is_declared: bool) -> Result<Bytes> {
        match self.fill.value.as_ref().filter(|_| is_declared) {
            Some(value) if value.len() == self.element.stored_size => Ok(value.clone()),
            Some(_) => Err(damaged("fill value", "it is not the size of an element")),
            None => Buffer::zeroed(self.element.stored_size as u64).map(Bytes::from_owner),
        }
    }

    /// The declared fill value, or zero, as pieces deliver it.
    pub fn delivered_fill(&self, is_declared: bool) -> Result<Bytes> {
        let stored = self.stored_fill(is_declared)?;
        if self.element.dtype.has_slots() {
            return Ok(self.mapped().map_or_else(|| stored.clone(), |mapped| mapped.with_own_origin(&stored)));
        }
        let mut converted = Buffer::zeroed(self.element.dtype.size() as u64)?;
        self.element.convert(&stored, &mut converted)?;
        Ok(Bytes::from_owner(converted))
    }
}

impl ArrayNode for Dataset {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        self.find_pieces(selection).boxed()
    }

    fn open_references(&self) -> BoxFuture<'_, ()> {
        async {
            match self.content.as_ref().map(|content| &content.storage) {
                Ok(Storage::External(files)) => files.open_all(&self.entity.file).await,
                Ok(Storage::Mapped(mapped)) => mapped.open_sources().await,
                _ => {}
            }
        }
        .boxed()
    }

    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        netcdf::shown_attributes(&self.entity).boxed()
    }

    fn dims(&self) -> BoxFuture<'_, Result<Option<Vec<String>>>> {
        netcdf::axis_names(&self.entity, self.shape().len()).boxed()
    }

    fn fill_value(&self) -> BoxFuture<'_, Result<Option<Values>>> {
        async {
            let content = self.content()?;
            content.element.values(Origins::One(&self.entity), &content.stored_fill(true)?, Vec::new()).await.map(Some)
        }
        .boxed()
    }

    fn filters(&self) -> &[(u16, Vec<u32>)] {
        match &self.content {
            Ok(Content { storage: Storage::Chunked(chunks), .. }) => &chunks.filters().declared,
            _ => &[],
        }
    }

    fn unresolved_size(&self) -> usize {
        self.content
            .as_ref()
            .map_or(0, |content| content.element.stored_size + content.mapped().map_or(0, |_| size_of::<u64>()))
    }

    fn resolve(&self, gathered: Buffer, shape: Vec<u64>) -> BoxFuture<'_, Result<Values>> {
        async move {
            let content = self.content()?;
            let numbered = content.mapped().map(Mapped::origins);
            let origins = numbered.as_deref().map_or(Origins::One(&self.entity), Origins::Numbered);
            content.element.values(origins, &gathered, shape).await
        }
        .boxed()
    }
}
