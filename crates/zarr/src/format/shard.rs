//! Shards: files of many chunks, with an index of where each lies.

use std::ops::Range;

use bytes::Bytes;
use hyperslab_core::codec::{self, Chain, Codec, room_for};
use hyperslab_core::engine::Block;
use hyperslab_core::model::{Axis, Buffer, ByteOrder, Indices, Selection, c_strides, for_each_combination};
use hyperslab_core::{Error, Result, ResultExt};
use serde_json::Value;

use super::codecs::decoder;
use super::json::{bad, lengths, named};
use super::layout::{Arranged, Layout, byte_order};

/// An index entry is an offset and a length.
pub(crate) const ENTRY_LEN: u64 = 16;
/// Both halves of the entry of a chunk that is not stored.
pub(crate) const ABSENT: u64 = u64::MAX;
/// The index of this many chunks takes 64 MiB.
pub(crate) const MOST_CHUNKS: u64 = 1 << 22;

#[derive(Debug)]
pub(crate) struct Sharding {
    /// The part of the array that a shard holds.
    pub shape: Vec<u64>,
    /// Its chunks, as the index lists them.
    grid: Arranged,
    checksums: Chain,
    order: ByteOrder,
    pub index_at_start: bool,
}

/// The index of one shard.
pub(crate) struct ShardIndex {
    entries: Buffer,
    shard_len: u64,
}

impl Sharding {
    /// The sharding that `settings` describe, and the box of one of its chunks.
    pub(super) fn new(settings: &Value, shard: &Arranged) -> Result<(Self, Arranged)> {
        let (stored_shape, mut chunk, mut grid) = (lengths(settings, "chunk_shape", 1)?, shard.clone(), shard.clone());
        let divides = |(k, len): (&usize, &u64)| shard.shape[*k].is_multiple_of(*len);
        if stored_shape.len() != shard.shape.len() || !shard.order.iter().zip(&stored_shape).all(divides) {
            return Err(bad("chunk_shape for its shards", &settings["chunk_shape"]));
        }
        for (&k, len) in shard.order.iter().zip(stored_shape) {
            (chunk.shape[k], grid.shape[k]) = (len, shard.shape[k] / len);
        }
        if grid.count() > MOST_CHUNKS {
            return Err(Error::unsupported(format_args!("shards of over {MOST_CHUNKS} chunks")));
        }
        let (mut order, mut checksums) = (ByteOrder::Little, Vec::new());
        for codec in settings["index_codecs"].as_array().ok_or_else(|| bad("index_codecs", &Value::Null))? {
            match named("index codec", codec)? {
                ("bytes", settings) => order = byte_order(settings)?,
                (name @ "crc32c", settings) => checksums.extend(decoder(name, settings)?),
                (name, _) => return Err(Error::unsupported(format_args!("the codec {name:?} on a shard's index"))),
            }
        }
        let index_at_start = match settings["index_location"].as_str() {
            None | Some("end") => false,
            Some("start") => true,
            Some(_) => return Err(bad("index_location", &settings["index_location"])),
        };
        Ok((Self { shape: shard.shape.clone(), grid, checksums: checksums.into(), order, index_at_start }, chunk))
    }

    pub fn index_len(&self) -> u64 {
        self.grid.count() * ENTRY_LEN + 4 * self.checksums.len() as u64
    }

    pub fn index_range(&self, shard_len: u64) -> Result<Range<u64>> {
        let len = self.index_len();
        let rest = shard_len.checked_sub(len).ok_or_else(|| Error::corrupt("the shard is too short for its index"))?;
        Ok(if self.index_at_start { 0..len } else { rest..shard_len })
    }

    /// `stored` is what lies at [`Self::index_range`].
    pub fn index(&self, stored: &[u8], shard_len: u64) -> Result<ShardIndex> {
        let mut entries = Buffer::zeroed(self.grid.count() * ENTRY_LEN)?;
        codec::decode(&self.checksums, stored, &mut entries, &mut Default::default()).at("the shard's index")?;
        Ok(ShardIndex { entries, shard_len })
    }

    /// The bytes of the chunk at these coordinates in the array's grid of chunks, if it is stored.
    pub fn find(&self, index: &ShardIndex, chunk: &[u64]) -> Result<Option<Range<u64>>> {
        let first = 2 * self.grid.position(chunk) as usize;
        let read = if self.order == ByteOrder::Big { u64::from_be_bytes } else { u64::from_le_bytes };
        match [first, first + 1].map(|n| read(index.entries.as_chunks().0[n])) {
            [ABSENT, ABSENT] => Ok(None),
            [start, len] if start <= index.shard_len && len <= index.shard_len - start => Ok(Some(start..start + len)),
            _ => Err(Error::corrupt("the shard's index points past its end")),
        }
    }
}

/// Decodes a whole shard to native elements in C order.
#[derive(Debug)]
pub(super) struct WholeShard {
    pub layout: Layout,
    pub fill: Bytes,
}

impl Codec for WholeShard {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let Layout { chunk, codecs, conversion, sharding: Some(sharding) } = &self.layout else {
            return Err(Error::internal("a shard without an index"));
        };
        let (item_size, bytes) =
            (self.fill.len(), |range: Range<u64>| &input[range.start as usize..range.end as usize]);
        let chunk_len = chunk.count() * item_size as u64;
        let output = room_for(output, (chunk_len * sharding.grid.count()) as usize)?;
        let index = sharding.index(bytes(sharding.index_range(input.len() as u64)?), input.len() as u64)?;
        let (mut decoded, mut between) = (Buffer::zeroed(chunk_len)?, Default::default());
        let strides = c_strides(&sharding.shape, item_size as u64);
        for_each_combination(&Selection::all(&sharding.grid.shape).axes, |place| {
            let (bytes, conversion, step) = match sharding.find(&index, place)? {
                Some(range) => {
                    codec::decode(codecs, bytes(range), &mut decoded, &mut between)?;
                    (&decoded[..], conversion, item_size as u64)
                }
                None => (&self.fill[..], &Default::default(), 0),
            };
            let axis = |(len, stride): (&u64, u64)| Axis {
                from: Indices::even(0, stride as i64, *len),
                to: Indices::range(0..*len),
            };
            let axes: Vec<Axis> = chunk.shape.iter().zip(chunk.strides(step)).map(axis).collect();
            let corner: u64 = (0..place.len()).map(|k| place[k] * chunk.shape[k] * strides[k]).sum();
            let block = Block { request: 0, bytes, offset: 0, axes: &axes, conversion, item_size, shuffled: false };
            block.gather_into_corner(&mut output[corner as usize..], &sharding.shape)
        })?;
        Ok(output.len())
    }

    fn max_encoded_len(&self, decoded_len: u64) -> u64 {
        let (count, index_len) = self.layout.sharding.as_ref().map_or((1, 0), |s| (s.grid.count(), s.index_len()));
        let chunk_len = self.layout.codecs.iter().rfold(decoded_len / count, |len, codec| codec.max_encoded_len(len));
        chunk_len.saturating_mul(count).saturating_add(index_len)
    }
}
