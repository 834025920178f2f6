//! Fetches what slots refer to: variable-length data in global heaps, and the paths of objects.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt, try_join_all};
use hyperslab_core::model::{Convert, HeapItem, Values, byte_len};
use hyperslab_core::{Error, Result};

use super::{Element, Slot};
use crate::cursor::{before_nul, damaged, little_endian};
use crate::entity::Entity;
use crate::file::File;
use crate::message::datatype::{Class, Datatype, Reference};
use crate::paths;
use crate::structure::global_heap::Collection;

const WHAT: &str = "variable-length element";
/// Longer contents are made once, however many elements share them.
const SHARED_FROM: u64 = 256;

/// The objects that elements were read from, which decide what their addresses mean.
#[derive(Clone, Copy)]
pub enum Origins<'a> {
    One(&'a Entity),
    /// Each element is followed by the number of its origin, as a native `u64`.
    Numbered(&'a [Entity]),
}

/// A slot whose content is still to be fetched.
#[derive(Clone, Copy)]
struct Pending<'a> {
    slot: &'a Slot,
    origin: usize,
    /// Of a collection, or of the object that is referred to. Zero stands for nothing.
    address: u64,
    number: u32,
    count: u64,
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
            let (entities, suffix_len) = match origins {
                Origins::One(entity) => (std::slice::from_ref(entity), 0),
                Origins::Numbered(entities) => (entities, 8),
            };
            let stored = leading(stored, byte_len(&shape, self.stored_size + suffix_len)?)?;
            let mut values = Values::zeroed(self.dtype.clone(), shape)?;
            let (mut pending, mut shared) = (Vec::new(), HashMap::new());
            let outputs = values.bytes.chunks_exact_mut(self.dtype.size());
            for (stored, output) in stored.chunks_exact(self.stored_size + suffix_len).zip(outputs) {
                let (stored, suffix) = stored.split_at(self.stored_size);
                let origin = suffix.first_chunk().map_or(0, |number| u64::from_ne_bytes(*number) as usize);
                self.run(stored, output, &mut |slot, stored| {
                    let next = Pending::parse(&entities[origin].file, slot, origin, stored)?;
                    let mut index = pending.len();
                    if next.len() >= SHARED_FROM {
                        let key = (std::ptr::from_ref(slot).addr(), origin, next.address, next.number, next.count);
                        index = *shared.entry(key).or_insert(index);
                    }
                    if index == pending.len() {
                        pending.push(next);
                    }
                    Ok(index as u64)
                })?;
            }
            values.heap = fetch(entities, &pending).await?;
            Ok(values)
        }
        .boxed()
    }
}

impl<'a> Pending<'a> {
    fn parse(file: &File, slot: &'a Slot, origin: usize, stored: &[u8]) -> Result<Self> {
        let (count, address, number) = match slot {
            Slot::Reference(kind) => (0, referent(file, *kind, stored)?, 0),
            _ => heap_id(file, stored)?,
        };
        Ok(Self { slot, origin, address, number, count })
    }

    /// The bytes of its content in a collection.
    fn len(&self) -> u64 {
        if let Slot::Sequence(base) = self.slot { self.count * base.stored_size as u64 } else { self.count }
    }
}

/// The number of elements, their collection and their number there. An empty sequence has zeros.
fn heap_id(file: &File, stored: &[u8]) -> Result<(u64, u64, u32)> {
    let mut cursor = file.cursor(stored, WHAT);
    let (count, address, number) = (cursor.uint(4)?, cursor.optional_address()?.unwrap_or(0), cursor.u32()?);
    Ok(if count == 0 || address == 0 { (0, 0, 0) } else { (count, address, number) })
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

/// Reads all the collections together, and then all that their contents refer to.
async fn fetch(entities: &[Entity], pending: &[Pending<'_>]) -> Result<Vec<HeapItem>> {
    let distinct = |references: bool| {
        let wanted = pending.iter().filter(|p| p.address != 0 && matches!(p.slot, Slot::Reference(_)) == references);
        let mut places = Vec::new();
        for place in wanted.map(|pending| (pending.origin, pending.address)) {
            if places.last() != Some(&place) {
                places.push(place);
            }
        }
        places.sort_unstable();
        places.dedup();
        places
    };
    let (heaps, objects) = (distinct(false), distinct(true));
    let collections: Vec<Arc<Collection>> =
        try_join_all(heaps.iter().map(|(origin, address)| Collection::read(&entities[*origin].file, *address))).await?;
    let paths = try_join_all(objects.iter().map(|(origin, address)| paths::find(&entities[*origin], *address))).await?;

    let (mut items, mut nested) = (Vec::with_capacity(pending.len()), Vec::new());
    for pending in pending {
        let (place, origin) = ((pending.origin, pending.address), &entities[pending.origin]);
        if items.len().is_multiple_of(1024) {
            origin.file.object.context().check_interrupt()?;
        }
        let content = match heaps.binary_search(&place) {
            Ok(n) if pending.count > 0 => leading(collections[n].object(pending.number)?, pending.len())?,
            _ => &[],
        };
        items.push(match pending.slot {
            Slot::Text => HeapItem::Text(before_nul(content).to_vec()),
            Slot::Reference(_) => {
                HeapItem::Text(objects.binary_search(&place).map_or_else(|_| Vec::new(), |n| paths[n].clone().into()))
            }
            Slot::Sequence(base) if base.dtype.has_slots() => {
                nested.push((items.len(), base.values(Origins::One(origin), content, vec![pending.count])));
                HeapItem::Text(Vec::new())
            }
            Slot::Sequence(base) => {
                let mut values = Values::zeroed(base.dtype.clone(), vec![pending.count])?;
                base.convert(content, &mut values.bytes)?;
                HeapItem::Sequence(Box::new(values))
            }
        });
    }
    let (indices, nested): (Vec<_>, Vec<_>) = nested.into_iter().unzip();
    for (index, values) in indices.into_iter().zip(try_join_all(nested).await?) {
        items[index] = HeapItem::Sequence(Box::new(values));
    }
    Ok(items)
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
        let content = leading(collection.object(number)?, count * base.size as u64)?;
        content.chunks_exact(base.size).map(|stored| referent(file, kind, stored)).collect()
    });
    try_join_all(sequences).await.map(Some)
}
