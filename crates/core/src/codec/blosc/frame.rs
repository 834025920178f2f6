//! Blosc 2 frames that hold one chunk, as HDF5's filter writes them.
//!
//! The blocks are those of Blosc 1, so only the frame is new. The bindings to the C library would bring CMake, bindgen
//! and a process-wide start-up.

use super::blocks::{BlockFormat, Shuffling};
use super::{BloscHeader, cut_short, damaged};
use crate::codec::{Codec, room_for, with_scratch};
use crate::model::byte_len;
use crate::{Error, Result};

/// A frame's header is MessagePack with numbers of fixed width, so its fields have fixed places.
const MAGIC: &[u8] = b"\xa8b2frame\0";
const HEADER_LEN_AT: usize = 0x0b;
const DECODED_LEN_AT: usize = 0x1e;
const CHUNKS_LEN_AT: usize = 0x27;
const ITEM_SIZE_AT: usize = 0x30;
const LAYERS_AT: usize = 0x5c;

const CHUNK_HEADER_LEN: usize = 32;
/// The flags of both shuffles together announce that longer header.
const EXTENDED: u8 = 0b101;
/// Padding a chunk to whole tiles makes it at most this many times as large, unless it has over eight axes.
const MOST_PADDING: u64 = 256;

/// The numbers of the filters.
const SHUFFLE: u8 = 1;
const BITSHUFFLE: u8 = 2;
const DELTA: u8 = 3;
const TRUNCATION: u8 = 4;

/// The kinds of chunk that are one value throughout.
const ZEROS: u8 = 1;
const NANS: u8 = 2;
const REPEATED: u8 = 3;
const UNWRITTEN: u8 = 4;

/// Blosc 2 with its built-in codecs and filters. It has no checksum.
#[derive(Clone, Copy, Debug)]
pub struct Blosc2Frame;

/// A chunk of several axes whose blocks are tiles of it.
struct Tiles {
    shape: Vec<u64>,
    tile: Vec<u64>,
}

impl Codec for Blosc2Frame {
    fn decode(&self, frame: &[u8], output: &mut [u8]) -> Result<usize> {
        if frame.get(1..=MAGIC.len()) != Some(MAGIC) {
            return Err(damaged());
        }
        let (len, item_size) = (number(frame, DECODED_LEN_AT, 8)?, number(frame, ITEM_SIZE_AT, 4)?);
        let Some(tiles) = Tiles::find(frame)? else {
            return decode_only_chunk(frame, item_size, room_for(output, len)?).map(|()| len);
        };
        let padded: Vec<u64> = tiles.shape.iter().zip(&tiles.tile).map(|(n, tile)| n.next_multiple_of(*tile)).collect();
        let output = room_for(output, usize::try_from(byte_len(&tiles.shape, item_size)?).unwrap_or(usize::MAX))?;
        if len == 0 || byte_len(&padded, item_size)? != len as u64 || len as u64 / MOST_PADDING > output.len() as u64 {
            return Err(damaged());
        }
        if tiles.tile[1..] == tiles.shape[1..] && len == output.len() {
            return decode_only_chunk(frame, item_size, output).map(|()| len);
        }
        with_scratch(len, |tiled| {
            decode_only_chunk(frame, item_size, tiled).map(|()| tiles.assemble(tiled, item_size, output))
        })?;
        Ok(output.len())
    }
}

/// A big-endian number of `width` bytes.
fn number(frame: &[u8], at: usize, width: usize) -> Result<usize> {
    let bytes = frame.get(at..).and_then(|rest| rest.get(..width)).ok_or_else(cut_short)?;
    usize::try_from(bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))).map_err(|_| damaged())
}

/// The index of a frame is itself a chunk, and follows the others. An entry with its top bit set stands for a run.
fn decode_only_chunk(frame: &[u8], item_size: usize, output: &mut [u8]) -> Result<()> {
    let chunks = frame.get(number(frame, HEADER_LEN_AT, 4)?..).ok_or_else(cut_short)?;
    let (chunks, index) = chunks.split_at_checked(number(frame, CHUNKS_LEN_AT, 8)?).ok_or_else(cut_short)?;
    let mut entry = [0; 8];
    decode_chunk(index, &mut entry)?;
    match usize::try_from(i64::from_le_bytes(entry)) {
        Ok(start) => decode_chunk(chunks.get(start..).ok_or_else(cut_short)?, output),
        Err(_) => fill(entry[7] & 0x7f, item_size, &[], output),
    }
}

fn decode_chunk(chunk: &[u8], output: &mut [u8]) -> Result<()> {
    let header = BloscHeader::unchecked(chunk)?;
    let chunk = chunk.get(..header.stored_len as usize).ok_or_else(cut_short)?;
    let (start, content) = chunk.split_first_chunk::<CHUNK_HEADER_LEN>().ok_or_else(cut_short)?;
    let (filters, settings, [.., more_flags, flags]) = (&start[16..22], &start[24..30], *start);
    if header.decoded_len as usize != output.len() || header.flags & EXTENDED != EXTENDED || header.versions[0] < 3 {
        return Err(damaged());
    }
    if header.versions[0] > 6 || flags & 0x8d != 0 || more_flags != 0 {
        return Err(Error::unsupported(
            "Blosc 2 with a dictionary, with blocks of varying length, or of a later version",
        ));
    }
    if let kind @ 1.. = flags >> 4 {
        return fill(kind, header.item_size.into(), content, output);
    }
    if header.flags & BloscHeader::PLAIN != 0 {
        output.copy_from_slice(content.get(..output.len()).ok_or_else(cut_short)?);
        return Ok(());
    }
    let to_undo = filters.iter().zip(settings).filter(|(filter, _)| !matches!(**filter, 0 | TRUNCATION));
    let to_undo: Vec<(u8, u8)> = to_undo.map(|(filter, setting)| (*filter, *setting)).collect();
    let after_delta = to_undo.strip_prefix(&[(DELTA, 0)]);
    let shuffling = match after_delta.unwrap_or(&to_undo) {
        [] => Shuffling::None,
        [(SHUFFLE, 0)] => Shuffling::Bytes,
        [(BITSHUFFLE, _)] => Shuffling::Bits,
        _ => return Err(Error::unsupported(format_args!("Blosc 2 with the filters {filters:?}"))),
    };
    BlockFormat::new(header, shuffling)?.decode_all(chunk, CHUNK_HEADER_LEN, output)?;
    if after_delta.is_some() {
        undo_delta(header, output);
    }
    Ok(())
}

/// `content` is what follows a chunk's header.
fn fill(kind: u8, item_size: usize, content: &[u8], output: &mut [u8]) -> Result<()> {
    let value: &[u8] = match (kind, item_size) {
        (ZEROS | UNWRITTEN, _) => &[0],
        (NANS, 4) => &f32::NAN.to_le_bytes(),
        (NANS, 8) => &f64::NAN.to_le_bytes(),
        (REPEATED, _) if !content.is_empty() && output.len().is_multiple_of(content.len()) => content,
        _ => return Err(damaged()),
    };
    match value {
        [byte] => output.fill(*byte),
        _ => output.iter_mut().zip(value.iter().cycle()).for_each(|(byte, value)| *byte = *value),
    }
    Ok(())
}

/// The first block holds each word's exclusive or with the word before, and the others that with the first block.
fn undo_delta(header: BloscHeader, output: &mut [u8]) {
    let word = match header.item_size {
        size @ (2 | 4) => usize::from(size),
        size if size.is_multiple_of(8) => 8,
        _ => 1,
    };
    let mut blocks = output.chunks_mut(header.block_len as usize);
    let Some(first) = blocks.next() else { return };
    for n in word..first.len() / word * word {
        first[n] ^= first[n - word];
    }
    for block in blocks {
        let whole = block.len() / word * word;
        block[..whole].iter_mut().zip(&*first).for_each(|(byte, reference)| *byte ^= reference);
    }
}

impl Tiles {
    /// The header ends with a map from the names of layers to their places.
    fn find(frame: &[u8]) -> Result<Option<Self>> {
        let mut at = LAYERS_AT + 2;
        for _ in 0..number(frame, LAYERS_AT, 2)? {
            let name_end = at + 1 + number(frame, at, 1)? % 32;
            if matches!(frame.get(at + 1..name_end), Some(b"b2nd" | b"caterva")) {
                let layer = frame.get(number(frame, name_end + 1, 4)?..).and_then(|layer| layer.get(5..));
                return Self::parse(layer.ok_or_else(cut_short)?).map(Some);
            }
            at = name_end + 5;
        }
        Ok(None)
    }

    /// A version, the rank, and the shapes of the array, its chunks and their tiles. A tag precedes each list and length.
    fn parse(layer: &[u8]) -> Result<Self> {
        let (rank, mut at) = (number(layer, 2, 1)?, 3);
        let mut lens = |width: usize| {
            let start = at + 2;
            at += 1 + rank * (1 + width);
            (0..rank).map(|k| Ok(number(layer, start + k * (1 + width), width)? as u64)).collect::<Result<Vec<_>>>()
        };
        let (shape, chunk, tile) = (lens(8)?, lens(4)?, lens(4)?);
        if rank == 0 || shape != chunk || tile.contains(&0) {
            return Err(Error::unsupported("a Blosc 2 array that is not exactly one chunk"));
        }
        Ok(Self { shape, tile })
    }

    /// Copies each row of the array from the tiles that it crosses.
    fn assemble(&self, tiled: &[u8], item_size: usize, output: &mut [u8]) {
        let last = self.shape.len() - 1;
        let (row_len, part_len) = (self.shape[last] as usize * item_size, self.tile[last] as usize * item_size);
        let tile_len = self.tile.iter().product::<u64>() as usize * item_size;
        for (mut rest, row) in output.chunks_mut(row_len).enumerate() {
            let (mut start, mut within_stride, mut tile_stride) = (0, part_len, row_len.div_ceil(part_len) * tile_len);
            for k in (0..last).rev() {
                let (len, tile) = (self.shape[k] as usize, self.tile[k] as usize);
                start += rest % len / tile * tile_stride + rest % len % tile * within_stride;
                (rest, within_stride, tile_stride) =
                    (rest / len, within_stride * tile, tile_stride * len.div_ceil(tile));
            }
            for (n, part) in row.chunks_mut(part_len).enumerate() {
                part.copy_from_slice(&tiled[start + n * tile_len..][..part.len()]);
            }
        }
    }
}
