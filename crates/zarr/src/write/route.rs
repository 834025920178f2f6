//! Chooses how an array gets from its chunks to the new ones: directly, or through a temporary copy.

use bytesize::ByteSize;
use hyperslab_core::model::{Piece, Source, Tiling};
use hyperslab_core::{Error, Result};

/// Blocks grow to this size if memory allows. Larger ones are no faster, and make coarser tasks.
pub(super) const BLOCK_SIZE: u64 = 32 << 20;
/// The chunks of a temporary copy stay in a core's cache at this size.
const TEMPORARY_CHUNK_SIZE: u64 = 1 << 20;
/// What is kept about a source chunk or a new file while its block is in work.
const BOOKKEEPING: f64 = 512.0;
/// What a decoder holds that does not need a whole chunk.
const STREAM_MEMORY: u64 = 12 << 20;

/// Costs are times per byte, where decoding a compressed byte takes 1.
struct Costs {
    /// Of getting a stored byte.
    read: f64,
    /// Of writing a byte to a temporary copy and reading it back.
    copy: f64,
    /// The bytes that take as long to get as a request does to start.
    request_len: u64,
}

const DISK: Costs = Costs { read: 0.25, copy: 2.0, request_len: 16 << 10 };
const SERVER: Costs = Costs { read: 2.0, copy: 6.0, request_len: 1 << 20 };

/// What the choice depends on.
pub(super) struct Problem<'a> {
    /// The new files: shards, or chunks if there are none.
    pub files: Tiling,
    pub chunks: &'a [u64],
    pub source_chunks: Option<&'a [u64]>,
    /// A piece of the source, which shows how it is stored. Small arrays need none.
    pub sample: Option<&'a Piece>,
    pub item_size: u64,
    pub can_be_copied: bool,
    pub is_source_remote: bool,
    pub is_destination_remote: bool,
    pub memory: u64,
}

/// One sweep over an array.
pub(super) struct Sweep {
    pub blocks: Tiling,
    /// The memory that an element of a block takes.
    pub weight: f64,
    /// The memory that the blocks in work may take together.
    pub room: u64,
}

pub(super) struct Route {
    /// The sweep that writes a temporary copy, with the shape of that copy's chunks. Each block is a shard.
    pub first: Option<(Sweep, Vec<u64>)>,
    pub last: Sweep,
    /// How often the source is read.
    pub reads: f64,
}

/// The part of the memory that blocks, decoders and encoders share. The rest is for caches and uploads.
pub(super) fn usable(memory: u64) -> u64 {
    memory - memory / 8
}

impl Problem<'_> {
    pub fn solve(&self) -> Result<Route> {
        let costs = |is_remote| if is_remote { SERVER } else { DISK };
        let (source, destination, shape) =
            (costs(self.is_source_remote), costs(self.is_destination_remote), &self.files.shape);
        let is_plain = self.sample.is_some_and(|piece| matches!(piece.source, Source::Plain(_)));
        let read_cost = source.read + if is_plain { 0.0 } else { 0.75 };
        // Elements that lie as they are can be read in any run that repays a request.
        let stored = Tiling::new(shape, self.source_chunks.unwrap_or(shape));
        let in_runs = is_plain || self.source_chunks.is_none();
        let grain = if in_runs { stored.shrunk_to(source.request_len / self.item_size) } else { stored };

        let weight = self.item_size as f64 + BOOKKEEPING / grain.tile_len().min(self.files.tile_len()).max(1) as f64;
        let sweep = |blocks, room| Sweep { blocks, weight, room };
        let elements = |bytes: u64| (bytes as f64 / weight) as u64;
        let room = self.room(weight)?;
        let direct = self.files.aligned_with(&grain.tile, elements(room)).grown_to(elements(room.min(BLOCK_SIZE)));
        let reads = direct.reads_of(&grain.tile);

        if self.can_be_copied && reads > 2.0 {
            // A shard is held whole until it is uploaded.
            let first_room = if self.is_destination_remote { room / 2 } else { room };
            let (most, last) = (elements(first_room), direct.clone().grown_to(elements(room)));
            let first = grain.clone().shrunk_to(most).aligned_with(&last.tile, most);
            let shared: Vec<u64> = (0..shape.len()).map(|k| first.tile[k].min(last.tile[k]).min(shape[k])).collect();
            let shared = Tiling::new(shape, &shared);
            let first = shared.aligned_with(&grain.tile, most).grown_to(elements(first_room.min(BLOCK_SIZE)));
            let chunks = divided(shared, TEMPORARY_CHUNK_SIZE.min(self.memory / 32) / self.item_size);
            let requests = destination.request_len as f64 / (chunks.tile_len() * self.item_size) as f64;
            let copy_cost = destination.copy + destination.read * (last.reads_of(&chunks.tile) - 1.0 + requests);
            let first_reads = first.reads_of(&grain.tile);
            if first_reads * read_cost + copy_cost < reads * read_cost {
                let first = Some((sweep(first, first_room), chunks.tile));
                return Ok(Route { first, last: sweep(last, room), reads: first_reads });
            }
        }
        Ok(Route { first: None, last: sweep(direct, room), reads })
    }

    /// The memory for blocks, once one thread can decode a source chunk and encode a new one.
    fn room(&self, weight: f64) -> Result<u64> {
        let bytes = |shape: &[u64]| shape.iter().fold(self.item_size, |len, n| len.saturating_mul(*n));
        let decoding = match self.sample.map(|piece| &piece.source) {
            Some(Source::Encoded(chunk)) if chunk.can_stream() && chunk.decoded_len > 16 << 20 => STREAM_MEMORY,
            Some(Source::Encoded(chunk)) => chunk.decoded_len.saturating_mul(chunk.codecs.len().min(3) as u64 + 1),
            _ => 0,
        };
        let encoding = bytes(self.chunks).saturating_mul(2 + u64::from(self.is_destination_remote));
        let copies = 1 + u64::from(self.is_destination_remote && self.files.tile != self.chunks);
        let file = ((self.files.tile_len() as f64 * weight).ceil() as u64).saturating_mul(copies);
        let working = decoding.max(encoding);
        if let Some(room) = usable(self.memory).checked_sub(working.max(self.memory / 4)).filter(|room| *room >= file) {
            return Ok(room / copies);
        }
        let needed = (file.saturating_add(working) as f64 * 8.0 / 7.0).max(file as f64 * 1.6) * 1.05;
        let (what, remedy) = match self.files.tile == self.chunks {
            _ if decoding > file.max(encoding) => ("decoding one of its chunks", ""),
            true => ("writing one chunk", ", or ask for smaller chunks"),
            false => ("writing one shard", ", or ask for smaller shards"),
        };
        let (needed, memory) = (ByteSize(needed as u64), ByteSize(self.memory));
        Err(Error::invalid(format_args!(
            "{what} needs {needed} of memory, and the limit is {memory}; raise it{remedy}"
        )))
    }
}

/// Tiles that divide these evenly, and have about `most` elements if the lengths allow it.
fn divided(mut tiling: Tiling, most: u64) -> Tiling {
    for k in 0..tiling.tile.len() {
        let (len, rest) = (tiling.tile[k], tiling.tile_len() / tiling.tile[k]);
        let divisor = (1..=len.min(most / rest).max(1)).rfind(|n| len.is_multiple_of(*n)).unwrap_or(1);
        if divisor * rest >= most / 16 {
            tiling.tile[k] = divisor;
        }
    }
    tiling
}
