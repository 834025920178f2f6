//! Zip archives whose folders are stores, as strax's `ZipDirectory` keeps them.
//!
//! The directory is parsed here because the engine needs the byte range of each member, on a server too, and not a
//! reader that seeks.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::future::{BoxFuture, FutureExt, ready};
use hyperslab_core::codec::{self, Codec, Deflate, Stream};
use hyperslab_core::limits::check_expansion;
use hyperslab_core::model::{Attributes, Buffer, GroupNode, Node};
use hyperslab_core::storage::{Location, Object, RangeReader};
use hyperslab_core::{Error, Result, ResultExt};

use crate::Store;
use crate::files::{Files, in_memory};
use crate::name::{METADATA, StoreName};

const END_LEN: usize = 22;
const LOCATOR_LEN: usize = 20;
const ENTRY_LEN: usize = 46;
const LOCAL_HEADER_LEN: u64 = 30;
const MOST_DIRECTORY: u64 = 256 << 20;
const STORED: u64 = 0;
const DEFLATED: u64 = 8;
/// A field of four bytes with this value has its true value in the Zip64 extra field.
const ELSEWHERE: u64 = u32::MAX as u64;

/// A zip archive as a group whose members are its stores.
pub struct Archive {
    location: Location,
    stores: BTreeMap<String, HashMap<String, Member>>,
}

/// A file in an archive.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub archive: Object,
    pub name: String,
    /// Its stored bytes. Until it is [located](Self::located), the range starts at its header instead.
    pub range: Range<u64>,
    pub len: u64,
    crc: u32,
    method: u64,
    is_encrypted: bool,
}

impl Archive {
    /// `None` unless `object` is a zip archive with a store in it.
    pub async fn open(location: &Location, object: &Object) -> Result<Option<Self>> {
        if *object.read_up_to(0, 4).await? != *b"PK\x03\x04" {
            return Ok(None);
        }
        let range = find_directory(object).await?;
        if range.end - range.start > MOST_DIRECTORY {
            return Err(Error::unsupported("a zip directory of more than 256 MiB"));
        }
        let (directory, mut stores) = (object.fetch(range).await?, BTreeMap::<String, HashMap<_, _>>::new());
        let mut entries = &directory[..];
        while !entries.is_empty() {
            let member = Member::parse(&mut entries, object).ok_or_else(damaged)?;
            let mut parts = member.name.rsplit('/');
            // macOS adds a shadow of each file, in a folder of the same name.
            if let (Some(file), Some(store), false) = (parts.next(), parts.next(), member.name.starts_with("__MACOSX/"))
                && StoreName::parse(store).is_some()
                && stores.entry(store.to_owned()).or_default().insert(file.to_owned(), member.clone()).is_some()
            {
                return Err(Error::corrupt(format_args!("the archive holds {store}/{file} twice")));
            }
        }
        stores.retain(|_, files| files.keys().any(|name| name.ends_with(METADATA)));
        Ok((!stores.is_empty()).then(|| Self { location: location.clone(), stores }))
    }

    /// The store of that name, if there is one.
    pub async fn store(&self, name: &str) -> Result<Option<Store>> {
        let Some(members) = self.stores.get(name) else { return Ok(None) };
        Store::among(self.location.child(name)?, Files::Zip(members.clone())).await
    }
}

impl GroupNode for Archive {
    fn names(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        ready(Ok(self.stores.keys().cloned().collect())).boxed()
    }

    fn member<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Node>>> {
        async { Ok(self.store(name).await?.map(|store| Node::Array(Arc::new(store)))) }.boxed()
    }

    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        ready(Ok(Attributes::default())).boxed()
    }
}

fn damaged() -> Error {
    Error::corrupt("the zip archive is truncated or damaged")
}

/// The little-endian number of `len` bytes at `at`.
fn number(bytes: &[u8], at: usize, len: usize) -> Option<u64> {
    bytes.get(at..)?.try_get_uint_le(len).ok()
}

async fn find_directory(object: &Object) -> Result<Range<u64>> {
    let longest_tail = (LOCATOR_LEN + END_LEN) as u64 + u64::from(u16::MAX);
    let tail = object.read(object.len().saturating_sub(longest_tail)..object.len()).await?;
    let at = tail.windows(END_LEN).rposition(|end| end.starts_with(b"PK\x05\x06")).ok_or_else(damaged)?;
    let (len, start) = match tail[..at].last_chunk::<LOCATOR_LEN>().filter(|found| found.starts_with(b"PK\x06\x07")) {
        Some(locator) => {
            let end = object.read_up_to(number(locator, 8, 8).ok_or_else(damaged)?, 56).await?;
            (number(&end, 40, 8), number(&end, 48, 8))
        }
        None => (number(&tail, at + 12, 4), number(&tail, at + 16, 4)),
    };
    start.zip(len).map(|(start, len)| start..start.saturating_add(len)).ok_or_else(damaged)
}

impl Member {
    /// Takes one entry off the front of the directory.
    fn parse(entries: &mut &[u8], archive: &Object) -> Option<Self> {
        let fixed = entries.split_off(..ENTRY_LEN).filter(|fixed| fixed.starts_with(b"PK\x01\x02"))?;
        let [name, extra, comment] = [28, 30, 32].map(|at| entries.split_off(..number(fixed, at, 2)? as usize));
        let (mut extra, mut zip64) = (comment.and(extra)?, &[][..]);
        while let (Some(id), Some(len)) = (number(extra, 0, 2), number(extra, 2, 2)) {
            let field = extra.split_off(..4 + len as usize)?;
            zip64 = if id == 1 { &field[4..] } else { zip64 };
        }
        let [len, stored_len, start] = [24, 20, 42].map(|at| match number(fixed, at, 4)? {
            ELSEWHERE => zip64.try_get_u64_le().ok(),
            value => Some(value),
        });
        Some(Self {
            archive: archive.clone(),
            name: String::from_utf8_lossy(name?).replace('\\', "/"),
            range: start?..start?.checked_add(stored_len?)?,
            len: len?,
            crc: number(fixed, 16, 4)? as u32,
            method: number(fixed, 10, 2)?,
            is_encrypted: number(fixed, 8, 2)? & 1 != 0,
        })
    }

    /// The same member with its range past its header.
    pub(crate) async fn located(&self) -> Result<Self> {
        if self.is_encrypted || !matches!(self.method, STORED | DEFLATED) {
            let feature = "zip members that are encrypted, or compressed with anything but deflate";
            return Err(Error::unsupported(feature).at(&self.name));
        }
        let header = self.archive.read_up_to(self.range.start, LOCAL_HEADER_LEN).await?;
        let lens = number(&header, 26, 2).zip(number(&header, 28, 2)).filter(|_| header.starts_with(b"PK\x03\x04"));
        let skip = lens.map(|(name, extra)| LOCAL_HEADER_LEN + name + extra).ok_or_else(damaged).at(&self.name)?;
        let range = self.range.start + skip..self.range.end.saturating_add(skip);
        self.archive.check_range(&range)?;
        check_expansion(range.end - range.start, self.len).at(&self.name)?;
        Ok(Self { range, ..self.clone() })
    }

    /// Its content, given its stored bytes.
    pub(crate) fn unpack(&self, stored: &[u8]) -> Result<Bytes> {
        let codecs: &[Arc<dyn Codec>] = if self.method == DEFLATED { &[Arc::new(Deflate::Raw)] } else { &[] };
        let mut content = Buffer::zeroed(self.len)?;
        codec::decode(codecs, stored, &mut content, &mut Default::default())?;
        self.check(libdeflater::crc32(&content))?;
        Ok(Bytes::from_owner(content))
    }

    fn check(&self, crc: u32) -> Result<()> {
        if crc == self.crc { Ok(()) } else { Err(Error::corrupt("its zip checksum does not match")) }
    }

    /// The codec for its stored bytes, if `inner` is that for its content.
    pub(crate) fn around(&self, inner: Arc<dyn Codec>) -> Arc<dyn Codec> {
        Arc::new(Zipped { member: self.clone(), inner })
    }
}

#[derive(Debug)]
struct Zipped {
    member: Member,
    inner: Arc<dyn Codec>,
}

impl Zipped {
    /// Reads all the stored bytes once to check them, and returns a reader of the content.
    fn checked_content(&self, mut input: RangeReader) -> Result<RangeReader> {
        let Member { archive, range, name, .. } = &self.member;
        if self.member.method == DEFLATED {
            let mut stored = Buffer::zeroed(range.end - range.start)?;
            input.read_exact(&mut stored)?;
            let content = in_memory(name.clone(), self.member.unpack(&stored)?, archive.context());
            return RangeReader::new(content, 0..self.member.len);
        }
        let mut crc = libdeflater::Crc::new();
        while let part @ [_, ..] = input.fill_buf()? {
            crc.update(part);
            let len = part.len();
            input.consume(len);
        }
        self.member.check(crc.sum())?;
        RangeReader::new(archive.clone(), range.clone())
    }
}

impl Codec for Zipped {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        self.member.unpack(input).and_then(|content| self.inner.decode(&content, output)).at(&self.member.name)
    }

    fn can_stream(&self) -> bool {
        true
    }

    fn stream(&self, input: RangeReader) -> Result<Box<dyn Stream>> {
        self.checked_content(input).and_then(|content| self.inner.stream(content)).at(&self.member.name)
    }
}
