//! A sequence of frames as an array: from a selection to pieces, one for each stretch that lies in one file.

use std::ops::Range;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, ready};
use hyperslab_core::Result;
use hyperslab_core::model::{
    ArrayInfo, ArrayNode, Attributes, Axis, Buffer, Conversion, Encoded, Indices, Piece, Selection, Source, c_strides,
};

use crate::sequence::{Member, Sequence};

/// Packed frames are unpacked about this many bytes at a time.
const UNPACKED_LEN: u64 = 512 << 10;

pub(crate) struct FrameArray {
    info: ArrayInfo,
    sequence: Sequence,
    /// The number of the first frame after each member.
    ends: Vec<u64>,
    /// Scan positions between neighbours along each axis of the scan.
    nav_strides: Vec<u64>,
    /// The scan positions that have a frame, and the number of the frame at the first of them.
    shown: Range<u64>,
    first_shown: u64,
    attributes: Attributes,
}

/// Scan positions from some position on that are all blank, or all in one file.
struct Stretch<'a> {
    end: u64,
    /// The file, and the number there of the frame at that position.
    stored: Option<(&'a Member, u64)>,
}

/// The search for the pieces of one selection.
struct Search<'a> {
    array: &'a FrameArray,
    selection: &'a Selection,
    /// The part of each scan axis of the selection that is being looked at.
    parts: Vec<Range<u64>>,
    pixels: Vec<Axis>,
    pieces: Vec<Piece>,
}

impl FrameArray {
    pub(crate) fn new(
        sequence: Sequence,
        nav_shape: Vec<u64>,
        shown: Range<u64>,
        first_shown: u64,
        attributes: Attributes,
    ) -> Self {
        let record = &sequence.record;
        let info = ArrayInfo {
            dtype: Ok(record.dtype.clone()),
            shape: Some([&nav_shape[..], &record.shape].concat()),
            chunks: record.codec.as_ref().map(|_| [&vec![1; nav_shape.len()][..], &record.shape].concat()),
        };
        let ends = sequence.members.iter().scan(0, |end, member| {
            *end += member.count;
            Some(*end)
        });
        Self {
            info,
            ends: ends.collect(),
            sequence,
            nav_strides: c_strides(&nav_shape, 1),
            shown,
            first_shown,
            attributes,
        }
    }

    fn stretch(&self, position: u64) -> Stretch<'_> {
        if !self.shown.contains(&position) {
            return Stretch {
                end: if position < self.shown.start { self.shown.start } else { u64::MAX },
                stored: None,
            };
        }
        let frame = position - self.shown.start + self.first_shown;
        let number = self.ends.partition_point(|end| *end <= frame);
        let (member, left) = (&self.sequence.members[number], self.ends[number] - frame);
        Stretch { end: self.shown.end.min(position + left), stored: Some((member, member.count - left)) }
    }

    /// Bytes per frame, once decoded.
    fn frame_len(&self) -> u64 {
        let record = &self.sequence.record;
        record.shape.iter().product::<u64>() * record.dtype.size() as u64
    }

    fn find(&self, selection: &Selection) -> Result<Vec<Piece>> {
        let (scan, pixels) = selection.axes.split_at(self.nav_strides.len());
        let axis = |(positions, stride): (&Indices, &u64)| Axis {
            from: positions.rebased(0, *stride),
            to: Indices::range(0..positions.len()),
        };
        let mut search = Search {
            array: self,
            selection,
            parts: scan.iter().map(|positions| 0..positions.len()).collect(),
            pixels: pixels.iter().zip(&self.sequence.record.strides).map(axis).collect(),
            pieces: Vec::new(),
        };
        if scan.is_empty() { search.add(0, self.stretch(0)) } else { search.descend(0, 0) }?;
        Ok(search.pieces)
    }
}

impl Search<'_> {
    /// Goes along scan axis `k`, in the slab that starts at scan position `base`. As many selected slices as lie whole
    /// in one stretch make a piece, and a slice that spans several is taken apart along the next axis.
    fn descend(&mut self, k: usize, base: u64) -> Result<()> {
        let (array, whole) = (self.array, self.parts[k].clone());
        let (positions, stride) = (&self.selection.axes[k], array.nav_strides[k]);
        let mut n = 0;
        while n < positions.len() {
            let start = base + positions.get(n) * stride;
            let stretch = array.stretch(start);
            let mut end = positions.count_below((stretch.end - base) / stride);
            if stretch.stored.is_some() && array.sequence.record.codec.is_some() {
                // Packed frames are read only if they are selected, and only a few at once.
                let most = if k + 1 == self.parts.len() { (UNPACKED_LEN / array.frame_len()).max(1) } else { 0 };
                let is_apart = |m: &u64| positions.get(*m) - positions.get(n) != m - n;
                end = end.min(n + most);
                end = (n..end).find(is_apart).unwrap_or(end);
            }
            self.parts[k] = n..end.max(n + 1);
            if end > n { self.add(k, stretch) } else { self.descend(k + 1, start) }?;
            n = end.max(n + 1);
        }
        self.parts[k] = whole;
        Ok(())
    }

    /// Adds the piece for the present parts. The stretch starts at the first slice along axis `k`.
    fn add(&mut self, k: usize, stretch: Stretch<'_>) -> Result<()> {
        let (array, record) = (self.array, &self.array.sequence.record);
        let Some((member, frame)) = stretch.stored else {
            let zero = Bytes::from_owner(Buffer::zeroed(record.dtype.size() as u64)?);
            let to = self.parts.iter().cloned().map(Indices::range).chain(self.pixels.iter().map(|a| a.to.clone()));
            self.pieces.push(Piece::filled(zero, to));
            return Ok(());
        };
        let frame_step = if record.codec.is_some() { array.frame_len() } else { record.len() };
        let scan = self.parts.iter().enumerate().map(|(axis, part)| {
            let positions = self.selection.axes[axis].slice(part.clone());
            let origin = if axis <= k { positions.first() } else { 0 };
            let stride = array.nav_strides[axis].saturating_mul(frame_step);
            Axis { from: positions.rebased(origin, stride), to: Indices::range(part.clone()) }
        });
        let axes: Vec<Axis> = scan.chain(self.pixels.iter().cloned()).collect();
        let (object, start) = (member.object.clone(), member.start + frame * record.len() + record.header);
        let (source, offset) = match record.codec.clone() {
            None => (Source::Plain(object), start),
            Some(codecs) => {
                let frames = self.parts.last().map_or(1, |part| part.end - part.start);
                let range = start..start + (frames - 1) * record.len() + record.pixels;
                (Source::Encoded(Encoded { object, range, codecs, decoded_len: frames * frame_step }), 0)
            }
        };
        self.pieces.push(Piece {
            source,
            offset,
            axes,
            conversion: Conversion::from_order(&record.dtype, record.order),
        });
        Ok(())
    }
}

impl ArrayNode for FrameArray {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        ready(self.find(selection)).boxed()
    }

    fn seams(&self, axis: usize) -> Indices {
        if axis < self.nav_strides.len() { self.info.seams(axis) } else { Indices::range(0..0) }
    }

    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        ready(Ok(self.attributes.clone())).boxed()
    }

    fn notes(&self) -> Vec<String> {
        self.sequence.notes.clone()
    }
}
