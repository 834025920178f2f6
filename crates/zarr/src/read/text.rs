//! Text of any length. A chunk is a count, and then each text after its length, so an element has no fixed place.
//! The pieces give each element's number in the array, and resolving reads the chunks that those numbers fall in.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::future::{FutureExt, join, try_join_all};
use hyperslab_core::codec::Chain;
use hyperslab_core::limits::check_expansion;
use hyperslab_core::model::{
    Buffer, Conversion, DataType, HeapPage, Indices, Piece, Selection, Source, Tiling, Values, byte_len, c_strides,
    for_each_combination,
};
use hyperslab_core::storage::Object;
use hyperslab_core::{Error, Result, ResultExt};

use super::ZarrArray;
use crate::format::layout::Arranged;

const LONGEST_CHUNK: u64 = 2 << 30;
const CHUNKS_AT_ONCE: usize = 64;

/// Neighbouring slots that take neighbours along the last axis of one chunk.
struct Run {
    first_slot: usize,
    /// Of the first, in the chunk.
    position: u64,
    len: usize,
}

/// A chunk's number in the grid, and what is wanted of it.
type Wanted = (u64, Vec<Run>);

pub(super) fn pieces(shape: &[u64], selection: &Selection) -> Result<Vec<Piece>> {
    byte_len(shape, 1)?;
    let (selected, strides) = (selection.shape(), c_strides(shape, 1));
    let mut numbers = Buffer::zeroed(byte_len(&selected, size_of::<u64>())?)?;
    let mut slots = numbers.as_chunks_mut().0.iter_mut();
    let only = Indices::single(0);
    let (row, outer) = selection.axes.split_last().unwrap_or((&only, &[]));
    for_each_combination(outer, |point| {
        let start: u64 = point.iter().zip(&strides).map(|(position, stride)| position * stride).sum();
        row.iter().zip(&mut slots).for_each(|(position, slot)| *slot = (start + position).to_ne_bytes());
        Ok(())
    })?;
    let (whole, source) = ((&vec![0; shape.len()][..], &selected[..]), Source::Memory(Bytes::from_owner(numbers)));
    let piece = Selection::all(&selected).piece(whole, &c_strides(&selected, 8), source, 0, Conversion::None);
    Ok(piece.into_iter().collect())
}

pub(super) async fn resolve(array: &ZarrArray, mut slots: Buffer, shape: Vec<u64>) -> Result<Values> {
    let chunk = &array.storage()?.layout.chunk;
    let wanted = runs_of(slots.as_chunks().0, array.shape(), chunk);
    let (heap, unchanged) = join(read_chunks(array, &wanted), array.check_unchanged()).await;
    let (heap, numbers) = (unchanged.and(heap)?, slots.as_chunks_mut().0);
    for (page, (_, runs)) in wanted.iter().enumerate() {
        let filled = runs.iter().flat_map(|run| run.first_slot..run.first_slot + run.len);
        filled.enumerate().for_each(|(item, slot)| numbers[slot] = HeapPage::slot(page, item));
    }
    Ok(Values { dtype: DataType::VarText, shape, bytes: slots, heap })
}

fn runs_of(numbers: &[[u8; 8]], shape: &[u64], chunk: &Arranged) -> Vec<Wanted> {
    let (strides, counts) = (c_strides(shape, 1), Tiling::new(shape, &chunk.shape).counts());
    let (mut wanted, mut point, mut slot) = (BTreeMap::<u64, Vec<Run>>::new(), vec![0; shape.len()], 0);
    while let Some(first) = numbers.get(slot).map(|number| u64::from_ne_bytes(*number)) {
        let (mut cell, mut left_in_row) = (0, 1);
        for k in 0..shape.len() {
            point[k] = first / strides[k] % shape[k];
            cell = cell * counts[k] + point[k] / chunk.shape[k];
            left_in_row = (chunk.shape[k] - point[k] % chunk.shape[k]).min(shape[k] - point[k]);
        }
        let row = numbers[slot..].iter().zip(first..first + left_in_row);
        let len = row.take_while(|(number, next)| u64::from_ne_bytes(**number) == *next).count();
        wanted.entry(cell).or_default().push(Run { first_slot: slot, position: chunk.position(&point), len });
        slot += len;
    }
    wanted.into_iter().collect()
}

/// A page for each chunk, with the texts of its runs in their order.
async fn read_chunks(array: &ZarrArray, wanted: &[Wanted]) -> Result<Vec<HeapPage>> {
    let (grid, mut heap) =
        (Tiling::new(array.shape(), &array.storage()?.layout.chunk.shape), Vec::with_capacity(wanted.len()));
    let fetch = async |(cell, _): &Wanted| {
        let Some((file, range)) = array.find(&grid.selection(*cell)).await?.pop().and_then(|found| found.stored) else {
            return Ok::<_, Error>(None);
        };
        Ok(Some((file.fetch(range).await?, file)))
    };
    for some in wanted.chunks(CHUNKS_AT_ONCE) {
        let stored = try_join_all(some.iter().map(|chunk| fetch(chunk).boxed()).collect::<Vec<_>>()).await?;
        let tasks: Vec<_> = some.iter().zip(stored).collect();
        let texts = array.context().map_parallel(&tasks, |((_, runs), stored)| pick(array, runs, stored.as_ref()))?;
        heap.extend(texts);
    }
    Ok(heap)
}

fn pick(array: &ZarrArray, runs: &[Run], stored: Option<&(Bytes, Object)>) -> Result<HeapPage> {
    let storage = array.storage()?;
    let step = storage.layout.chunk.strides(1).pop().unwrap_or(1) as usize;
    let positions = runs.iter().flat_map(|run| (0..run.len).map(move |n| run.position as usize + n * step));
    let Some((stored, file)) = stored else {
        return HeapPage::of(positions.map(|_| &storage.fill[..]));
    };
    let decoded = decode(&storage.layout.codecs, stored.clone()).at(file)?;
    file.context().stats().bytes_decoded.add(decoded.len() as u64);
    let texts = split(&decoded).filter(|texts| texts.len() as u64 == storage.layout.chunk.count());
    let texts = texts.ok_or_else(|| Error::corrupt("the vlen-utf8 data is damaged").at(file))?;
    HeapPage::of(positions.map(|position| texts[position]))
}

/// No metadata gives the decoded length, so each codec gets more room until it has enough. Room that is not written
/// to costs no memory.
fn decode(codecs: &Chain, stored: Bytes) -> Result<Bytes> {
    codecs.iter().try_fold(stored, |input, codec| {
        let mut room = (input.len() as u64 * 8).clamp(64 << 10, LONGEST_CHUNK);
        loop {
            let (mut output, more) = (Buffer::zeroed(room)?, LONGEST_CHUNK.min(room * 4));
            match codec.decode(&input, &mut output) {
                Err(_) if more > room && check_expansion(input.len() as u64, more).is_ok() => room = more,
                Err(error) if room == LONGEST_CHUNK => {
                    return Err(error.at(format_args!("a chunk of text may have up to {} GiB", LONGEST_CHUNK >> 30)));
                }
                len => return len.map(|len| Bytes::from_owner(output).slice(..len)),
            }
        }
    })
}

fn split(chunk: &[u8]) -> Option<Vec<&[u8]>> {
    let (count, mut rest) = chunk.split_first_chunk()?;
    let mut texts = Vec::new();
    for _ in 0..u32::from_le_bytes(*count) {
        let (len, after) = rest.split_first_chunk()?;
        let (text, after) = after.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        texts.push(text);
        rest = after;
    }
    rest.is_empty().then_some(texts)
}
