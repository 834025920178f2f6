//! Fetches what slots refer to: variable-length data in global heaps, and the paths of objects.

use std::collections::HashMap;
use std::sync::Mutex;

use futures::future::{BoxFuture, FutureExt, TryFutureExt, try_join, try_join_all};
use hyperslab_core::context::lock;
use hyperslab_core::model::{DataType, HeapPage, Values, byte_len};
use hyperslab_core::{Error, Result};

use super::{Element, Slot, Step};
use crate::cursor::{before_nul, damaged, little_endian};
use crate::entity::Entity;
use crate::file::File;
use crate::message::datatype::{Class, Datatype, Reference};
use crate::paths;
use crate::structure::global_heap::Collection;

const WHAT: &str = "variable-length element";
/// Longer contents are made once, however many elements share them.
const SHARED_FROM: u64 = 256;
/// The elements whose contents make one page, which is a thread's task.
const PAGE_ELEMENTS: usize = 8192;

/// The objects that elements were read from, which decide what their addresses mean.
#[derive(Clone, Copy)]
pub enum Origins<'a> {
    One(&'a Entity),
    /// Each element is followed by the number of its origin, as a native `u64`.
    Numbered(&'a [Entity]),
}

/// A slot whose content is still to be fetched.
struct Pending<'a> {
    slot: &'a Slot,
    /// Its number in the page.
    item: usize,
    origin: usize,
    /// Of a collection, or of the object that is referred to. Zero stands for nothing.
    address: u64,
    number: u32,
    count: u32,
}

/// One page of a heap in the making.
struct Resolver<'a> {
    entities: &'a [Entity],
    page: usize,
    item_count: usize,
    pending: Vec<Pending<'a>>,
    /// The items that are made once, by the kind and the place of their content.
    shared: HashMap<(usize, usize, u64, u32, u32), usize>,
}

impl Element {
    /// Converts all the stored elements of an array, with or without slots.
    pub fn values<'a>(
        &'a self,
        origins: Origins<'a>,
        stored: &'a [u8],
        shape: Vec<u64>,
    ) -> BoxFuture<'a, Result<Values>> {
        async move {
            let (entities, size) = match origins {
                Origins::One(entity) => (std::slice::from_ref(entity), self.stored_size),
                Origins::Numbered(entities) => (entities, self.stored_size + size_of::<u64>()),
            };
            let stored = leading(stored, byte_len(&shape, size)?)?;
            let mut values = Values::zeroed(self.dtype.clone(), shape)?;
            let outputs = values.bytes.chunks_mut(PAGE_ELEMENTS.saturating_mul(self.dtype.size()));
            let pages: Vec<_> = stored.chunks(PAGE_ELEMENTS.saturating_mul(size)).zip(outputs).enumerate().collect();
            let start = |page, stored, output: &mut [u8]| Resolver::start(self, entities, page, (stored, size), output);
            // Finding paths takes locks in the cache, which a future that this thread has set aside may hold.
            let has_references = self.dtype.contains(&|part| matches!(part, DataType::Reference));
            values.heap = if pages.len() > 1 && !has_references && !any_is_remote(entities) {
                let (context, pages) =
                    (entities[0].file.object.context(), Vec::from_iter(pages.into_iter().map(Mutex::new)));
                context.map_parallel(&pages, |page| {
                    let (page, (stored, output)) = &mut *lock(page);
                    context.wait(start(*page, stored, output)?.finish())
                })?
            } else {
                let mut resolvers = Vec::new();
                for (page, (stored, output)) in pages {
                    resolvers.push(start(page, stored, output)?.finish());
                }
                try_join_all(resolvers).await?
            };
            Ok(values)
        }
        .boxed()
    }
}

fn any_is_remote(entities: &[Entity]) -> bool {
    entities.iter().any(|entity| entity.file.object.link().is_some())
}

impl<'a> Resolver<'a> {
    /// Converts stored elements that lie `size` bytes apart, and notes their slots.
    fn start(
        element: &'a Element,
        entities: &'a [Entity],
        page: usize,
        (stored, size): (&[u8], usize),
        output: &mut [u8],
    ) -> Result<Self> {
        let mut resolver = Self { entities, page, item_count: 0, pending: Vec::new(), shared: HashMap::new() };
        if size == element.stored_size {
            return resolver.convert(element, 0, stored, output).map(|()| resolver);
        }
        for (stored, output) in stored.chunks_exact(size).zip(output.chunks_exact_mut(element.dtype.size())) {
            let (stored, origin) = stored.split_at(element.stored_size);
            resolver.convert(element, bytemuck::pod_read_unaligned::<u64>(origin) as usize, stored, output)?;
        }
        Ok(resolver)
    }

    fn convert(&mut self, element: &'a Element, origin: usize, stored: &[u8], output: &mut [u8]) -> Result<()> {
        let file = &self.entities[origin].file;
        element.run(stored, output, &mut |slot, stored| {
            let (count, address, number) = match slot {
                Slot::Reference(kind) => (0, referent(file, *kind, stored)?, 0),
                _ => heap_id(file, stored)?,
            };
            let next = Pending { slot, item: self.item_count, origin, address, number, count };
            let mut item = next.item;
            if next.len() >= SHARED_FROM || matches!(slot, Slot::Sequence(base) if base.dtype.has_slots()) {
                item = *self
                    .shared
                    .entry((std::ptr::from_ref(slot).addr(), origin, address, number, count))
                    .or_insert(item);
            }
            if item == next.item {
                self.pending.push(next);
                self.item_count += 1;
            }
            Ok(HeapPage::slot(self.page, item))
        })
    }

    /// Each round fetches what the contents of the round before refer to.
    async fn finish(mut self) -> Result<HeapPage> {
        let (mut page, entities) = (HeapPage::default(), self.entities);
        while !self.pending.is_empty() {
            let mut round = std::mem::take(&mut self.pending);
            round.sort_by_key(Pending::place);
            let places: Vec<_> = round.chunk_by(|a, b| a.place() == b.place()).collect();
            // A server is asked for all at once. From a disk, each collection is used while it is in cache.
            for wave in places.chunks(if any_is_remote(entities) { places.len() } else { 1 }) {
                entities[0].file.object.context().check_interrupt()?;
                let (mut collections, mut paths) = (Vec::new(), Vec::new());
                for sharing in wave {
                    match sharing[0].place() {
                        (.., 0) => sharing.iter().try_for_each(|pending| page.set(pending.item, &[]))?,
                        (origin, true, address) => {
                            paths.push(paths::find(&entities[origin], address).map_ok(move |path| (*sharing, path)));
                        }
                        (origin, false, address) => {
                            let wanted = sharing.iter().fold(0, |sum: u64, pending| sum.saturating_add(pending.len()));
                            let collection = Collection::read_for(&entities[origin].file, address, wanted);
                            collections.push(collection.map_ok(move |collection| (*sharing, collection)));
                        }
                    }
                }
                let (collections, paths) = try_join(try_join_all(collections), try_join_all(paths)).await?;
                for (sharing, collection) in collections {
                    sharing.iter().try_for_each(|pending| self.copy(pending, &collection, &mut page))?;
                }
                for (sharing, path) in paths {
                    sharing.iter().try_for_each(|pending| page.set(pending.item, path.as_bytes()))?;
                }
            }
        }
        Ok(page)
    }

    fn copy(&mut self, pending: &Pending<'a>, collection: &Collection, page: &mut HeapPage) -> Result<()> {
        let content = collection.sized_object(pending.number, pending.len())?;
        match pending.slot {
            Slot::Sequence(base) if matches!(base.step, Step::Copy) => page.set(pending.item, content),
            Slot::Sequence(base) => {
                let output = page.make(pending.item, (pending.count as usize).saturating_mul(base.dtype.size()))?;
                self.convert(base, pending.origin, content, output)
            }
            _ => page.set(pending.item, before_nul(content)),
        }
    }
}

impl Pending<'_> {
    /// The bytes of its content in a collection.
    fn len(&self) -> u64 {
        u64::from(self.count) * if let Slot::Sequence(base) = self.slot { base.stored_size as u64 } else { 1 }
    }

    /// Its origin, whether it is a reference, and its address.
    fn place(&self) -> (usize, bool, u64) {
        (self.origin, matches!(self.slot, Slot::Reference(_)), self.address)
    }
}

/// The number of elements, their collection and their number there. An empty sequence has zeros.
#[inline]
fn heap_id(file: &File, stored: &[u8]) -> Result<(u32, u64, u32)> {
    let mut cursor = file.cursor(stored, WHAT);
    let (count, address, number) = (cursor.u32()?, cursor.optional_address()?, cursor.u32()?);
    match (count, address) {
        (0, _) | (_, Some(0)) => Ok((0, 0, 0)),
        (_, Some(address)) => Ok((count, address, number)),
        (_, None) => Err(cursor.damaged("its address is undefined")),
    }
}

/// The address of the object that a reference names, or zero.
fn referent(file: &File, kind: Reference, stored: &[u8]) -> Result<u64> {
    let mut cursor = file.cursor(stored, "reference");
    if kind == Reference::Object {
        return Ok(cursor.optional(stored.len().min(file.widths().address))?.unwrap_or(0));
    }
    match (cursor.u8()?, cursor.u8()?) {
        (0, _) => Ok(0),
        (2, 0) => cursor.counted(1).map(little_endian),
        _ => Err(Error::unsupported("references to regions, to attributes or into other files")),
    }
}

fn leading(bytes: &[u8], len: u64) -> Result<&[u8]> {
    let part = usize::try_from(len).ok().and_then(|len| bytes.get(..len));
    part.ok_or_else(|| damaged("value", format_args!("it needs {len} bytes, but {} are stored", bytes.len())))
}

/// For sequences of references, the addresses in each, without looking for their paths. `None` for other types.
pub async fn addresses(file: &File, datatype: &Datatype, stored: &[u8], count: usize) -> Result<Option<Vec<Vec<u64>>>> {
    let Class::VarSequence(base) = &datatype.class else { return Ok(None) };
    let Class::Reference(kind @ (Reference::Object | Reference::Tagged)) = base.class else { return Ok(None) };
    let sequences = stored.chunks_exact(datatype.size).take(count).map(|stored| async move {
        let (count, address, number) = heap_id(file, stored)?;
        if count == 0 {
            return Ok(Vec::new());
        }
        let collection = Collection::read(file, address).await?;
        let content = collection.sized_object(number, u64::from(count) * base.size as u64)?;
        content.chunks_exact(base.size).map(|stored| referent(file, kind, stored)).collect()
    });
    try_join_all(sequences).await.map(Some)
}
