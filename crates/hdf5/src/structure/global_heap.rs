//! Global heap collections, which hold variable-length data and the mappings of virtual datasets.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use hyperslab_core::Result;

use crate::cache::Weigh;
use crate::cursor::damaged;
use crate::file::File;

const WHAT: &str = "global heap";
/// The least size, and the usual one.
const GUESS: u64 = 4096;
/// One part in this many is much of a collection, because short objects are mostly their headers.
const MUCH: u64 = 8;

pub struct Collection {
    bytes: Bytes,
    /// Sorted by number.
    objects: Vec<(u32, Range<usize>)>,
}

impl Weigh for Collection {
    fn weight(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.objects)
    }
}

impl Collection {
    pub async fn read(file: &File, address: u64) -> Result<Arc<Self>> {
        let load = async {
            let (start, len) = Self::start(file, address).await?;
            Self::parse(file, file.complete(address, &start, len).await?)
        };
        file.cached(address, 0, load).await
    }

    /// For a reader that wants this many bytes of its objects. If that is much of it, it is not worth a place in the cache.
    pub async fn read_for(file: &File, address: u64, wanted: u64) -> Result<Arc<Self>> {
        if wanted >= GUESS / MUCH && file.if_cached::<Self>(address).is_none() {
            let (_, len) = Self::start(file, address).await?;
            if wanted >= len / MUCH {
                return Self::parse(file, file.read(address, len).await?).map(Arc::new);
            }
        }
        Self::read(file, address).await
    }

    /// Its first bytes, and its length.
    async fn start(file: &File, address: u64) -> Result<(Bytes, u64)> {
        let start = file.read_up_to(address, GUESS).await?;
        let mut cursor = file.cursor(&start, WHAT);
        cursor.signature(b"GCOL")?.version(1..=1)?;
        let len = cursor.skip(3)?.length()?;
        Ok((start, len))
    }

    fn parse(file: &File, bytes: Bytes) -> Result<Self> {
        let width = file.widths().length;
        let prefix_len = (8 + width).next_multiple_of(8);
        let (mut objects, mut at) = (Vec::new(), prefix_len);
        while at + prefix_len <= bytes.len() {
            let mut cursor = file.cursor(&bytes[at..], WHAT);
            let number = u32::from(cursor.u16()?);
            // Number zero is the free space at the end.
            if number == 0 {
                break;
            }
            let len = cursor.skip(6)?.size(width)?;
            cursor.skip(prefix_len - 8 - width)?.skip(len)?;
            objects.push((number, at + prefix_len..at + prefix_len + len));
            at += prefix_len + len.next_multiple_of(8);
        }
        objects.sort_by_key(|object| object.0);
        Ok(Self { bytes, objects })
    }

    pub fn object(&self, number: u32) -> Result<&[u8]> {
        let usual = self.objects.get(number.wrapping_sub(1) as usize).filter(|object| object.0 == number);
        let search = || self.objects.get(self.objects.binary_search_by_key(&number, |object| object.0).ok()?);
        let object = usual.or_else(search).ok_or_else(|| damaged(WHAT, format_args!("it has no object {number}")))?;
        Ok(&self.bytes[object.1.clone()])
    }

    /// No checksum covers variable-length data, but a wrong count or number mostly shows in the length.
    pub fn sized_object(&self, number: u32, len: u64) -> Result<&[u8]> {
        match self.object(number)? {
            object if object.len() as u64 == len => Ok(object),
            object => Err(damaged("value", format_args!("it needs {len} bytes, but {} are stored", object.len()))),
        }
    }
}
