//! External storage: a dataset's bytes, one after another, in ranges of other files.

use std::ops::Range;

use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use hyperslab_core::model::{Buffer, Conversion, Piece, Region, Selection, Source, byte_len, c_strides};
use hyperslab_core::storage::Object;
use hyperslab_core::{ErrorKind, Result};

use crate::cursor::{damaged, name_text};
use crate::file::File;
use crate::structure::local_heap::LocalHeap;

const WHAT: &str = "list of external files";

pub struct ExternalFiles {
    names: u64,
    segments: Vec<Segment>,
}

struct Segment {
    name: u64,
    offset: u64,
    /// Which of the dataset's bytes it holds.
    bytes: Range<u64>,
}

/// Some of the dataset's bytes, and where they lie. Past the end of its file, a segment stands for zeros.
struct Stretch {
    bytes: Range<u64>,
    place: Option<(Object, u64)>,
}

impl ExternalFiles {
    pub fn parse(file: &File, bytes: &[u8]) -> Result<Self> {
        let mut cursor = file.cursor(bytes, WHAT);
        cursor.version(1..=1)?;
        let (count, names, mut end) = (cursor.skip(5)?.size(2)?, cursor.address()?, 0_u64);
        let segments = cursor.repeat(count, |cursor| {
            let (name, offset, start) = (cursor.length()?, cursor.length()?, end);
            end = end.saturating_add(cursor.optional(cursor.widths.length)?.unwrap_or(u64::MAX));
            Ok(Segment { name, offset, bytes: start..end })
        })?;
        Ok(Self { names, segments })
    }

    pub async fn open_all(&self, file: &File) {
        if let Ok(names) = LocalHeap::read(file, self.names).await {
            join_all(self.segments.iter().map(|segment| segment.open(file, &names, u64::MAX))).await;
        }
    }

    pub async fn pieces(
        &self,
        file: &File,
        (shape, size): (&[u64], usize),
        selection: &Selection,
        conversion: &Conversion,
    ) -> Result<Vec<Piece>> {
        let (total, size) = (byte_len(shape, size)?, size as u64);
        if self.segments.last().is_none_or(|last| last.bytes.end < total) {
            return Err(damaged(WHAT, "they are shorter than the dataset"));
        }
        let (strides, no_strides) = (c_strides(shape, size), vec![0; shape.len()]);
        let pieces_of = |elements: Range<u64>, strides: &[u64], source: &dyn Fn(u64) -> (Source, u64)| {
            let pieces = Region::of_flat_range(shape, elements).into_iter().filter_map(|(first, region)| {
                let (source, offset) = source(first * size);
                selection.piece((&region.origin, &region.shape), strides, source, offset, conversion.clone())
            });
            pieces.collect::<Vec<_>>()
        };
        let is_touched = |bytes: &Range<u64>| {
            let elements = bytes.start / size..bytes.end.min(total).div_ceil(size);
            !bytes.is_empty() && !pieces_of(elements, &strides, &|_| (Source::Memory(Bytes::new()), 0)).is_empty()
        };
        let names = LocalHeap::read(file, self.names).await?;
        let touched: Vec<_> = self.segments.iter().filter(|segment| is_touched(&segment.bytes)).collect();
        let stretches = try_join_all(touched.into_iter().map(|segment| segment.open(file, &names, total))).await?;
        let stretches: Vec<Stretch> = stretches.into_iter().flatten().filter(|part| !part.bytes.is_empty()).collect();

        if stretches.iter().any(|stretch| stretch.place.is_none() && is_touched(&stretch.bytes)) {
            file.tolerate(ErrorKind::Corrupt, "a file of its external storage ends before these elements")?;
        }

        let (mut pieces, mut split) = (Vec::new(), Vec::new());
        for Stretch { bytes, place } in &stretches {
            let whole = bytes.start.div_ceil(size)..bytes.end / size;
            pieces.extend(match place {
                Some((object, at)) => {
                    pieces_of(whole, &strides, &|byte| (Source::Plain(object.clone()), at + byte - bytes.start))
                }
                None => {
                    let zeros = Bytes::from_owner(Buffer::zeroed(size)?);
                    pieces_of(whole, &no_strides, &|_| (Source::Memory(zeros.clone()), 0))
                }
            });
            if !bytes.end.is_multiple_of(size) && is_touched(&(bytes.end - 1..bytes.end)) {
                split.push(bytes.end / size);
            }
        }
        split.dedup();
        let joined = try_join_all(split.iter().map(|n| join(&stretches, n * size..(n + 1) * size))).await?;
        for (n, element) in split.into_iter().zip(joined) {
            pieces.extend(pieces_of(n..n + 1, &no_strides, &|_| (Source::Memory(element.clone()), 0)));
        }
        Ok(pieces)
    }
}

impl Segment {
    async fn open(&self, file: &File, names: &LocalHeap, total: u64) -> Result<[Stretch; 2]> {
        let object = file.raw_neighbour(&name_text(names.text(self.name)?)).await?;
        let (start, end) = (self.bytes.start, self.bytes.end.min(total));
        let middle = start.saturating_add(object.len().saturating_sub(self.offset)).min(end);
        Ok([
            Stretch { bytes: start..middle, place: Some((object, self.offset)) },
            Stretch { bytes: middle..end, place: None },
        ])
    }
}

/// An element that begins in one stretch and ends in another.
async fn join(stretches: &[Stretch], element: Range<u64>) -> Result<Bytes> {
    let mut joined = Buffer::zeroed(element.end - element.start)?;
    for Stretch { bytes, place } in stretches {
        let (start, end) = (bytes.start.max(element.start), bytes.end.min(element.end));
        if let Some((object, offset)) = place.as_ref().filter(|_| start < end) {
            let part = object.read(offset + (start - bytes.start)..offset + (end - bytes.start)).await?;
            joined[(start - element.start) as usize..][..part.len()].copy_from_slice(&part);
        }
    }
    Ok(Bytes::from_owner(joined))
}
