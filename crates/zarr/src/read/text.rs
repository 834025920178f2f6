//! Text of any length. A chunk is a count, and then each text after its length, so an element has no fixed place.
//! The pieces give each element's number in the array, and resolving reads the chunks that those numbers fall in.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::future::{FutureExt, join};
use futures::{StreamExt, TryStreamExt, stream};
use hyperslab_core::codec::Chain;
use hyperslab_core::model::{
    Buffer, Conversion, DataType, HeapItem, Indices, Piece, Selection, Source, Tiling, Values, byte_len, c_strides,
    for_each_combination,
};
use hyperslab_core::{Error, Result, ResultExt};

use super::ZarrArray;

const LONGEST_CHUNK: u64 = 2 << 30;
const CHUNKS_AT_ONCE: usize = 16;

pub(super) fn pieces(shape: &[u64], selection: &Selection) -> Result<Vec<Piece>> {
    byte_len(shape, 1)?;
    let (selected, strides) = (selection.shape(), c_strides(shape, 1));
    let mut numbers = Buffer::zeroed(byte_len(&selected, size_of::<u64>())?)?;
    let mut slots = numbers.as_chunks_mut().0.iter_mut();
    for_each_combination(&selection.axes, |point| {
        let number: u64 = point.iter().zip(&strides).map(|(position, stride)| position * stride).sum();
        slots.next().into_iter().for_each(|slot| *slot = number.to_ne_bytes());
        Ok(())
    })?;
    let (whole, source) = ((&vec![0; shape.len()][..], &selected[..]), Source::Memory(Bytes::from_owner(numbers)));
    let piece = Selection::all(&selected).piece(whole, &c_strides(&selected, 8), source, 0, Conversion::None);
    Ok(piece.into_iter().collect())
}

pub(super) async fn resolve(array: &ZarrArray, mut slots: Buffer, shape: Vec<u64>) -> Result<Values> {
    let (chunk, elements) = (&array.storage()?.layout.chunk, Tiling::new(array.shape(), &vec![1; array.shape().len()]));
    // By the origin of each chunk: the slots that it fills, each with a position in the chunk.
    let mut wanted = BTreeMap::<Vec<u64>, Vec<(usize, u64)>>::new();
    for (n, slot) in slots.as_chunks().0.iter().enumerate() {
        let point = elements.coordinates(u64::from_ne_bytes(*slot));
        let origin = point.iter().zip(&chunk.shape).map(|(position, len)| position - position % len);
        wanted.entry(origin.collect()).or_default().push((n, chunk.position(&point)));
    }
    let reads: Vec<_> = wanted.into_iter().map(|(origin, wanted)| read_chunk(array, origin, wanted).boxed()).collect();
    let (texts, unchanged) =
        join(stream::iter(reads).buffered(CHUNKS_AT_ONCE).try_concat(), array.check_unchanged()).await;
    let mut heap = Vec::new();
    for (n, text) in unchanged.and(texts)? {
        slots.as_chunks_mut().0[n] = (heap.len() as u64).to_ne_bytes();
        heap.push(HeapItem::Text(text));
    }
    Ok(Values { dtype: DataType::VarText, shape, bytes: slots, heap })
}

async fn read_chunk(array: &ZarrArray, origin: Vec<u64>, wanted: Vec<(usize, u64)>) -> Result<Vec<(usize, Vec<u8>)>> {
    let (storage, corner) = (array.storage()?, Selection { axes: origin.into_iter().map(Indices::single).collect() });
    let Some((file, range)) = array.find(&corner).await?.pop().and_then(|found| found.stored) else {
        return Ok(wanted.into_iter().map(|(n, _)| (n, storage.fill.to_vec())).collect());
    };
    let decoded = decode(&storage.layout.codecs, file.fetch(range).await?).at(&file)?;
    file.context().stats().bytes_decoded.add(decoded.len() as u64);
    let texts = split(&decoded).filter(|texts| texts.len() as u64 == storage.layout.chunk.count());
    let texts = texts.ok_or_else(|| Error::corrupt("the vlen-utf8 data is damaged").at(&file))?;
    Ok(wanted.into_iter().map(|(n, position)| (n, texts[position as usize].to_vec())).collect())
}

/// No metadata gives the decoded length, so each codec gets more room until it has enough. Room that is not written
/// to costs no memory.
fn decode(codecs: &Chain, stored: Bytes) -> Result<Bytes> {
    codecs.iter().try_fold(stored, |input, codec| {
        let mut room = (input.len() as u64 * 8).clamp(64 << 10, LONGEST_CHUNK);
        loop {
            let mut output = Buffer::zeroed(room)?;
            match codec.decode(&input, &mut output) {
                Err(_) if room < LONGEST_CHUNK => room = LONGEST_CHUNK.min(room * 32),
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
