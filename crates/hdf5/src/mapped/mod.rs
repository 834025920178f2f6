//! Virtual datasets: their pieces are those of their sources, moved into place.

mod cast;
mod cover;
mod mappings;
mod pairing;
mod slab;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, join_all, try_join_all};
use hyperslab_core::context::lock;
use hyperslab_core::model::{ArrayNode, Piece, Selection};
use hyperslab_core::{Error, ErrorKind, Result, ResultExt};

use crate::cursor::damaged;
use crate::dataset::Dataset;
use crate::element::{Dialect, Element};
use crate::entity::Entity;
use crate::limits;
use crate::message::dataspace::Dataspace;
use crate::neighbours::Role;
use crate::structure::global_heap::Collection;
use cast::Cast;
use cover::{Cover, Part};
use mappings::Mapping;
use pairing::{Pairing, Request, TOO_SMALL};
use slab::{Product, Slab, WHAT};

pub struct Mapped {
    sources: Sources,
    entries: Vec<Entry>,
    /// The mappings without end, each as far as the longest reaches. Their sources are never opened.
    promised: Vec<Entry>,
}

struct Entry {
    mapping: Mapping,
    targets: Vec<Product>,
    /// Opened on first use. `None` if it does not exist.
    dataset: OnceLock<Option<Arc<Dataset>>>,
}

/// Sources by their depth and identity. Each is opened once, or their number would multiply at each level.
type Opened = Mutex<HashMap<(u64, (u64, u64)), Arc<Dataset>>>;

/// What a virtual dataset hands down to the sources that it opens.
#[derive(Clone, Default)]
pub struct Nesting {
    depth: u64,
    opened: Weak<Opened>,
    /// An object in each file whose heaps the slots of delivered elements can refer to.
    origins: Arc<Mutex<Vec<Entity>>>,
}

struct Sources {
    owner: Entity,
    dialect: Dialect,
    nesting: Nesting,
    /// Only the outermost virtual dataset owns these, because its sources are among them.
    opened: Option<Arc<Opened>>,
}

impl Sources {
    fn are_remote(&self) -> bool {
        self.owner.file.object.link().is_some()
    }

    fn tolerate_missing(&self, Mapping { file, dataset, .. }: &Mapping) -> Result<()> {
        self.owner.file.tolerate(ErrorKind::NotFound, format_args!("its source {file}:{dataset} does not exist"))
    }

    async fn find(&self, mapping: &Mapping) -> Result<Option<Entity>> {
        let root = match &*mapping.file {
            "." => self.owner.file_root().clone(),
            name => match self.owner.file.neighbour(name, Role::Source).await? {
                Some(file) => Entity::root(&file).await.at(&file.object)?,
                None => return Ok(None),
            },
        };
        match root.at_path(&mapping.dataset).await.at(&root.file.object)? {
            Some(entity) if !entity.is_dataset() => {
                Err(damaged(WHAT, format_args!("its source {}:{} is no dataset", mapping.file, mapping.dataset)))
            }
            found => Ok(found),
        }
    }

    fn open<'a>(&'a self, mapping: &'a Mapping) -> BoxFuture<'a, Result<Option<Arc<Dataset>>>> {
        async move {
            let nesting = Nesting { depth: self.nesting.depth + 1, ..self.nesting.clone() };
            limits::check("levels of virtual datasets, or a circle of them", nesting.depth, limits::VIRTUAL_DEPTH)?;
            let Some(entity) = self.find(mapping).await? else { return Ok(None) };
            let opened = nesting.opened.upgrade().ok_or_else(|| Error::internal("a source outlives its dataset"))?;
            let key = (nesting.depth, entity.identity());
            if let Some(known) = lock(&opened).get(&key) {
                return Ok(Some(known.clone()));
            }
            let dataset = Arc::new(Dataset::open_nested(entity, self.dialect, Some(nesting)).await?);
            Ok(Some(lock(&opened).entry(key).or_insert(dataset).clone()))
        }
        .boxed()
    }

    fn origin_of(&self, entity: &Entity) -> u64 {
        let mut origins = lock(&self.nesting.origins);
        let number =
            origins.iter().position(|known| known.file.identity == entity.file.identity).unwrap_or(origins.len());
        if number == origins.len() {
            origins.push(entity.clone());
        }
        number as u64
    }
}

impl Mapped {
    /// `list` is the collection and the number of the list of mappings. Unlimited mappings change `dataspace`.
    pub async fn open(
        owner: &Entity,
        list: Option<(u64, u32)>,
        dataspace: &mut Dataspace,
        dialect: Dialect,
        nesting: Option<Nesting>,
    ) -> Result<Self> {
        let opened = nesting.is_none().then(Arc::default);
        let outermost =
            || Nesting { opened: opened.as_ref().map(Arc::downgrade).unwrap_or_default(), ..Nesting::default() };
        let nesting = nesting.unwrap_or_else(outermost);
        let sources = Sources { owner: owner.clone(), dialect, nesting, opened };
        let stored = match list {
            Some((at, number)) => {
                mappings::parse(owner.file.cursor(Collection::read(&owner.file, at).await?.object(number)?, WHAT))?
            }
            None => Vec::new(),
        };
        let settled = mappings::settle(&stored, dataspace, &sources).await?;
        let entry = |mapping: Mapping| {
            Ok(Entry { targets: mapping.target.products(dataspace.lens())?, mapping, dataset: OnceLock::new() })
        };
        let promised = stored.iter().filter_map(|mapping| mapping.promise(dataspace.lens())).map(entry);
        let entries = settled.into_iter().map(entry).collect::<Result<_>>()?;
        Ok(Self { sources, entries, promised: promised.collect::<Result<_>>()? })
    }

    /// What the numbers after elements with slots stand for.
    pub fn origins(&self) -> Vec<Entity> {
        lock(&self.sources.nesting.origins).clone()
    }

    /// An element with slots in the virtual dataset's own file, as it is delivered.
    pub fn with_own_origin(&self, stored: &[u8]) -> Bytes {
        [stored, &self.sources.origin_of(&self.sources.owner).to_ne_bytes()].concat().into()
    }

    /// As in libhdf5, a later mapping wins over an earlier one, and where nothing is mapped `fill` stands.
    pub async fn pieces(
        &self,
        selection: &Selection,
        element: &Element,
        fill: impl Fn() -> Result<Bytes>,
    ) -> Result<Vec<Piece>> {
        let is_near = |entry: &&Entry| entry.targets.iter().any(|product| cover::bounds(selection, product).is_some());
        let near: Vec<&Entry> = self.entries.iter().rev().filter(is_near).collect();
        let datasets = try_join_all(near.iter().map(|entry| self.source_of(entry))).await?;
        let (mut cover, mut reads) = (Cover::new(selection), Vec::new());
        let file = &self.sources.owner.file;
        for (entry, dataset) in near.into_iter().zip(datasets) {
            file.object.context().check_interrupt()?;
            let Some(dataset) = dataset else {
                if cover.is_left_in(&entry.targets) {
                    self.sources.tolerate_missing(&entry.mapping)?;
                }
                continue;
            };
            let parts: Vec<Vec<Part>> = entry.targets.iter().map(|product| cover.take(product)).collect();
            if parts.iter().any(|parts| !parts.is_empty()) {
                reads.push(async move {
                    let pieces = self.source_pieces(entry, dataset, selection, &parts, element).await;
                    pieces.at(format_args!("source {}:{}", entry.mapping.file, entry.mapping.dataset))
                });
            }
        }
        if let Some(Entry { mapping, .. }) = self.promised.iter().find(|entry| cover.is_left_in(&entry.targets)) {
            let (name, dataset) = (&mapping.file, &mapping.dataset);
            let cause = format!("its source {name}:{dataset} does not exist, or ends before the others");
            file.tolerate(ErrorKind::NotFound, cause)?;
        }
        let mut pieces: Vec<Piece> = try_join_all(reads).await?.into_iter().flatten().collect();
        if !cover.left.is_empty() {
            let fill = fill()?;
            pieces.extend(cover.left.into_iter().map(|to| Piece::filled(fill.clone(), to)));
        }
        Ok(pieces)
    }

    pub async fn open_sources(&self) {
        join_all(self.entries.iter().map(|entry| self.source_of(entry))).await;
        let Some(opened) = &self.sources.opened else { return };
        for depth in 1..=limits::VIRTUAL_DEPTH {
            let level: Vec<_> =
                lock(opened).iter().filter(|(key, _)| key.0 == depth).map(|(_, one)| one.clone()).collect();
            join_all(Vec::from_iter(level.iter().map(|source| source.open_references()))).await;
        }
    }

    async fn source_of<'a>(&self, entry: &'a Entry) -> Result<Option<&'a Dataset>> {
        if let Some(known) = entry.dataset.get() {
            return Ok(known.as_deref());
        }
        let dataset = self.sources.open(&entry.mapping).await?;
        Ok(entry.dataset.get_or_init(|| dataset).as_deref())
    }

    /// `parts` has what is taken from each of the mapping's products.
    async fn source_pieces(
        &self,
        entry: &Entry,
        dataset: &Dataset,
        selection: &Selection,
        parts: &[Vec<Part>],
        element: &Element,
    ) -> Result<Vec<Piece>> {
        let cast = self.cast(dataset, element)?;
        let sources = entry.mapping.source.products(dataset.shape())?;
        let pairing = Pairing::new(&entry.targets, sources, matches!(entry.mapping.source, Slab::All))?;
        let mut requests = Vec::new();
        for (number, parts) in parts.iter().enumerate() {
            for part in parts {
                requests.extend(pairing.requests(number, selection, part)?);
            }
        }
        if dataset.info().shape.is_none() {
            return Err(damaged(WHAT, TOO_SMALL));
        }
        let padding = || {
            self.sources.owner.file.tolerate(ErrorKind::Corrupt, TOO_SMALL)?;
            dataset.content()?.delivered_fill(true)
        };
        let fits =
            |selection: &Selection| selection.axes.iter().zip(dataset.shape()).all(|(axis, len)| axis.last() < *len);
        let found = try_join_all(requests.iter().map(|Request { selection, .. }| {
            if fits(selection) { dataset.pieces(selection) } else { dataset.padded_pieces(selection, &padding).boxed() }
        }))
        .await?;
        let placed = requests
            .iter()
            .zip(found)
            .flat_map(|(request, pieces)| pieces.into_iter().map(|piece| request.place(piece)));
        let mut pieces: Vec<Piece> = placed.collect();
        if let Some(cast) = cast {
            pieces.iter_mut().for_each(|piece| cast.apply(piece));
        }
        Ok(pieces)
    }

    fn cast(&self, source: &Dataset, element: &Element) -> Result<Option<Cast>> {
        let content = source.content()?;
        if !element.dtype.has_slots() {
            return Cast::between(&content.element.dtype, &element.dtype);
        }
        // These elements are converted only after they are gathered, and then all in one way.
        if content.element != *element {
            return Err(Error::unsupported("a virtual dataset of variable-length data whose source has another type"));
        }
        let add_origin = || Cast::adding_origin(element.stored_size, self.sources.origin_of(&source.entity));
        Ok(content.mapped().is_none().then(add_origin))
    }
}
