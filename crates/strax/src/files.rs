//! The files of one store, wherever they lie.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use hyperslab_core::model::Encoded;
use hyperslab_core::storage::{Backend, Disk, Location, Object};
use hyperslab_core::{Context, Error, ErrorKind, Result};

use crate::Compressor;
use crate::zip::Member;

/// Enough for half a million chunks.
const MOST_METADATA: u64 = 256 << 20;

pub(crate) enum Files {
    Folder(Location),
    Zip(HashMap<String, Member>),
    /// The one chunk of a store that is not written yet.
    Memory(Object),
}

/// A file that is known to exist.
#[derive(Clone)]
pub(crate) enum File {
    Whole(Object),
    Zipped(Member),
}

impl Files {
    pub(crate) async fn open(&self, name: &str) -> Result<File> {
        let absent = || Error::new(ErrorKind::NotFound, "no such file").at(name);
        match self {
            Self::Folder(folder) => Ok(File::Whole(folder.child(name)?.open().await?)),
            Self::Zip(members) => Ok(File::Zipped(members.get(name).ok_or_else(absent)?.located().await?)),
            Self::Memory(object) => Ok(File::Whole(object.clone())),
        }
    }

    /// Nothing, where folders cannot be listed.
    pub(crate) async fn names(&self) -> Vec<String> {
        match self {
            Self::Folder(folder) => folder.list().await.into_iter().flatten().map(|entry| entry.name).collect(),
            Self::Zip(members) => members.keys().cloned().collect(),
            Self::Memory(_) => Vec::new(),
        }
    }
}

impl File {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Whole(object) => object.len(),
            Self::Zipped(member) => member.len,
        }
    }

    pub(crate) async fn read_text(&self) -> Result<String> {
        let bytes = match self {
            _ if self.len() > MOST_METADATA => Err(Error::unsupported("metadata of more than 256 MiB")),
            Self::Whole(object) => object.fetch(0..object.len()).await,
            Self::Zipped(member) => member.unpack(&member.archive.fetch(member.range.clone()).await?),
        };
        String::from_utf8(bytes?.into()).map_err(Error::corrupt)
    }

    pub(crate) fn to_chunk(&self, compressor: Compressor, decoded_len: u64) -> Encoded {
        let (object, range, codec) = match self {
            Self::Whole(object) => (object.clone(), 0..object.len(), compressor.codec()),
            Self::Zipped(member) => (member.archive.clone(), member.range.clone(), member.around(compressor.codec())),
        };
        Encoded { object, range, codecs: Arc::new([codec]), decoded_len }
    }
}

/// Bytes at hand as an object.
pub(crate) fn in_memory(name: String, bytes: Bytes, context: &Context) -> Object {
    struct InMemory(Bytes);

    impl Disk for InMemory {
        fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
            buffer.copy_from_slice(&self.0[offset as usize..][..buffer.len()]);
            Ok(())
        }

        fn check_unchanged(&self) -> Result<()> {
            Ok(())
        }
    }

    Object::new(name, bytes.len() as u64, Backend::Disk(Box::new(InMemory(bytes))), context)
}
