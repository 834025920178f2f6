//! The attributes of an object: first as they are stored, and then as values.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use hyperslab_core::model::{Attribute, Attributes};
use hyperslab_core::{Result, ResultExt};

use crate::cache::Weigh;
use crate::cursor::{before_nul, damaged, name_text};
use crate::element::{Dialect, Element, Origins};
use crate::entity::Entity;
use crate::faults::unless_transient;
use crate::file::File;
use crate::links::indexed;
use crate::message::dataspace::Dataspace;
use crate::message::datatype::Datatype;
use crate::message::link::Dense;
use crate::structure::header::{SHARED, kind};
use crate::structure::search::everything;
use crate::structure::shared;

/// In creation order if that is tracked, and else by name.
pub struct StoredAttributes(pub Vec<StoredAttribute>);

pub struct StoredAttribute {
    pub name: String,
    creation_order: u32,
    /// Each of these two with whether it is shared.
    datatype: (Bytes, bool),
    dataspace: (Bytes, bool),
    pub data: Bytes,
}

impl Weigh for StoredAttributes {
    fn weight(&self) -> usize {
        self.0.iter().map(|one| size_of::<StoredAttribute>() + one.datatype.0.len() + one.data.len()).sum()
    }
}

impl StoredAttributes {
    pub async fn read(entity: &Entity) -> Result<Arc<Self>> {
        // Every member of a group is asked for its attributes, and those without any need no place in the cache.
        static NONE: LazyLock<Arc<StoredAttributes>> = LazyLock::new(|| Arc::new(StoredAttributes(Vec::new())));
        if entity.header.find(kind::ATTRIBUTE).is_none() && Self::dense_storage(entity)?.is_none() {
            return Ok(NONE.clone());
        }
        entity.file.cached(entity.address, 0, Self::load(entity)).await
    }

    /// The addresses of their heap and its index, unless they are all in the header.
    pub fn dense_storage(entity: &Entity) -> Result<Option<(u64, u64)>> {
        let Some(info) = entity.header.find(kind::ATTRIBUTE_INFO) else { return Ok(None) };
        Ok(Dense::parse(&info.body, entity.file.widths(), 2)?.storage)
    }

    async fn load(entity: &Entity) -> Result<Self> {
        let file = &entity.file;
        let mut all = if let Some((heap, index)) = Self::dense_storage(entity)? {
            let (heap, records) = indexed(file, heap, index, everything).await?;
            let heap = &heap;
            try_join_all(records.iter().map(|record| async move {
                let mut cursor = file.cursor(record, "index of attributes");
                let (id, flags, creation_order) = (cursor.take(8)?, cursor.u8()?, cursor.u32()?);
                let bytes = match flags & SHARED {
                    0 => heap.object(file, id).await?,
                    _ => Box::pin(shared::from_heap(file, kind::ATTRIBUTE, id)).await?,
                };
                StoredAttribute::parse(file, &bytes, creation_order)
            }))
            .await?
        } else {
            let messages: Vec<_> = entity.header.all(kind::ATTRIBUTE).collect();
            try_join_all(messages.into_iter().map(|message| async move {
                StoredAttribute::parse(file, &message.content(file).await?, message.creation_order.into())
            }))
            .await?
        };
        let by_creation = entity.header.tracks_order;
        all.sort_by(|a, b| if by_creation { a.creation_order.cmp(&b.creation_order) } else { a.name.cmp(&b.name) });
        Ok(Self(all))
    }

    pub fn get(&self, name: &str) -> Option<&StoredAttribute> {
        self.0.iter().find(|attribute| attribute.name == name)
    }

    /// The `value` of each that is `shown` and has one.
    pub async fn values<'a, F: Future<Output = Result<Option<Attribute>>>>(
        &'a self,
        entity: &Entity,
        shown: impl Fn(&StoredAttribute) -> bool,
        value: impl Fn(&'a StoredAttribute) -> F,
    ) -> Result<Attributes> {
        let wanted: Vec<_> = self.0.iter().filter(|attribute| shown(attribute)).collect();
        let values = join_all(wanted.iter().map(|attribute| value(attribute))).await;
        let named = wanted.iter().zip(values).filter_map(|(attribute, value)| {
            let value = value.transpose()?.at(&entity.file.object);
            Some(unless_transient(value).map(|value| (attribute.name.clone(), value)))
        });
        named.collect()
    }
}

impl StoredAttribute {
    fn parse(file: &File, bytes: &Bytes, creation_order: u32) -> Result<Self> {
        let mut cursor = file.cursor(bytes, "attribute");
        let version = cursor.version(1..=3)?;
        let (alignment, flags) = if version == 1 { cursor.skip(1).map(|_| (8, 0))? } else { (1, cursor.flags(0x03)?) };
        let lens = [cursor.size(2)?, cursor.size(2)?, cursor.size(2)?];
        cursor.skip(usize::from(version == 3))?;
        let mut field = |len: usize| cursor.take(len.next_multiple_of(alignment)).map(|field| bytes.slice_ref(field));
        let name = field(lens[0])?;
        let name = before_nul(&name[..lens[0].saturating_sub(1)]);
        if name.len() + 1 != lens[0] {
            return Err(damaged("attribute", "its name is not as long as it says"));
        }
        Ok(Self {
            name: name_text(name),
            creation_order,
            datatype: (field(lens[1])?, flags & 1 != 0),
            dataspace: (field(lens[2])?, flags & 2 != 0),
            data: bytes.slice(cursor.position()..),
        })
    }

    pub async fn datatype(&self, file: &File) -> Result<Datatype> {
        let bytes = shared::content(file, kind::DATATYPE, self.datatype.0.clone(), self.datatype.1).await?;
        Datatype::parse(&bytes, file.widths())
    }

    pub async fn value(&self, entity: &Entity, dialect: Dialect) -> Result<Attribute> {
        let file = &entity.file;
        let element = Element::new(&self.datatype(file).await?, dialect)?;
        let dataspace = shared::content(file, kind::DATASPACE, self.dataspace.0.clone(), self.dataspace.1).await?;
        match Dataspace::parse(&dataspace, file.widths())?.shape {
            Some(shape) => element.values(Origins::One(entity), &self.data, shape).await.map(Attribute::Values),
            None => Ok(Attribute::Empty(element.dtype)),
        }
    }
}
