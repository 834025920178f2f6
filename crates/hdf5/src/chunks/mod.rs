//! Chunked storage: looks up the chunks that a selection touches, and makes pieces of them and of the gaps.

mod arrays;
mod grid;
mod trees;

use std::collections::HashMap;
use std::sync::Mutex;

use bytes::Bytes;
use hyperslab_core::Result;
use hyperslab_core::model::{Conversion, Encoded, Piece, Selection, Source, byte_len, c_strides};

use crate::cursor::damaged;
use crate::file::File;
use crate::filter::Pipeline;
use crate::limits;
use crate::message::dataspace::Dataspace;
use crate::message::layout::{Chunking, Index};
use grid::Wanted;

const WHAT: &str = "chunk index";
/// How many look-ups of single chunks a dataset remembers.
const REMEMBERED: usize = 1024;

pub struct Chunks {
    layout: Chunking,
    dataspace: Dataspace,
    filters: Pipeline,
    strides: Vec<u64>,
    /// Bytes of a decoded chunk.
    len: u64,
    is_unfiltered: bool,
    /// By their number in the grid. Small reads come in long series, and a search would take a third of each.
    /// It is never waited for, so a lock that `fork` left held does no harm.
    remembered: Mutex<HashMap<u64, Option<Found>>>,
}

/// A chunk that was written.
#[derive(Clone, Copy)]
struct Found {
    /// Its place among the wanted chunks, in C order.
    ordinal: u64,
    address: u64,
    /// Its stored length and its mask of skipped filters, if the index has them.
    filtered: Option<(u64, u32)>,
}

impl Chunks {
    pub fn new(layout: Chunking, dataspace: &Dataspace, element_len: usize, filters: Pipeline) -> Result<Self> {
        if layout.shape.len() != dataspace.lens().len() || layout.element_len != element_len as u64 {
            return Err(damaged("data layout", "its chunks do not match the dataset's rank and type"));
        }
        let len = byte_len(&layout.shape, element_len).unwrap_or(u64::MAX);
        limits::check("bytes in one chunk", len, limits::CHUNK_LEN)?;
        let strides = c_strides(&layout.shape, element_len as u64);
        let is_unfiltered = filters.chain(0, len, len).is_ok_and(|codecs| codecs.is_empty());
        let remembered = Mutex::default();
        Ok(Self { layout, dataspace: dataspace.clone(), filters, strides, len, is_unfiltered, remembered })
    }

    pub fn filters(&self) -> &Pipeline {
        &self.filters
    }

    /// `fill` gives the converted element for chunks that were never written.
    pub async fn pieces(
        &self,
        file: &File,
        selection: &Selection,
        conversion: &Conversion,
        fill: impl Fn() -> Result<Bytes>,
    ) -> Result<Vec<Piece>> {
        let wanted = Wanted::new(selection, &self.layout.shape);
        let number = wanted.number_of_only(self.dataspace.lens());
        let found = match number.and_then(|number| self.remembered.try_lock().ok()?.get(&number).copied()) {
            Some(known) => Vec::from_iter(known),
            // Boxing keeps the future of the usual small read small.
            None => Box::pin(self.find(file, &wanted, number)).await?,
        };
        let (mut pieces, mut origin) = (Vec::with_capacity(found.len()), vec![0; self.strides.len()]);
        for chunk in &found {
            wanted.origin(chunk.ordinal, &mut origin);
            let (source, offset) = self.source(file, chunk, &origin)?;
            pieces.extend(selection.piece(
                (&origin, &self.layout.shape),
                &self.strides,
                source,
                offset,
                conversion.clone(),
            ));
        }
        if (found.len() as u64) < wanted.count() {
            let (fill, mut next) = (fill()?, 0);
            for ordinal in found.iter().map(|chunk| chunk.ordinal).chain([wanted.count()]) {
                pieces.extend(wanted.positions(next..ordinal).map(|to| Piece::filled(fill.clone(), to)));
                next = ordinal + 1;
            }
        }
        Ok(pieces)
    }

    /// The wanted chunks that were written, in order. `number` is that of the only one that is wanted.
    async fn find(&self, file: &File, wanted: &Wanted<'_>, number: Option<u64>) -> Result<Vec<Found>> {
        let Some(address) = self.layout.address else { return Ok(Vec::new()) };
        let mut found = self.search(file, address, wanted).await?;
        found.sort_unstable_by_key(|chunk| chunk.ordinal);
        if !found.is_sorted_by(|a, b| a.ordinal < b.ordinal) {
            return Err(damaged(WHAT, "it lists a chunk twice"));
        }
        if let Some(number) = number
            && let Ok(mut remembered) = self.remembered.try_lock()
        {
            if remembered.len() == REMEMBERED {
                remembered.clear();
            }
            remembered.insert(number, found.first().copied());
        }
        Ok(found)
    }

    async fn search(&self, file: &File, address: u64, wanted: &Wanted<'_>) -> Result<Vec<Found>> {
        let numbered = |slowest| wanted.numbered(&self.dataspace, slowest);
        match self.layout.index {
            Index::BTree1 => trees::search_old(file, address, wanted).await,
            Index::BTree2 => trees::search_new(file, address, wanted).await,
            Index::Single(filtered) if self.dataspace.lens().iter().zip(&self.layout.shape).all(|(a, b)| a <= b) => {
                Ok(vec![Found { ordinal: 0, address, filtered }])
            }
            Index::Single(_) => Err(damaged(WHAT, "the only chunk is smaller than the dataset")),
            Index::Implicit => {
                let place = |number: u64| address.saturating_add(number.saturating_mul(self.len));
                let found = |(number, ordinal)| Found { ordinal, address: place(number), filtered: None };
                Ok(numbered(0)?.into_iter().map(found).collect())
            }
            Index::FixedArray => arrays::search_fixed(file, address, &numbered(0)?).await,
            Index::ExtensibleArray => {
                let unlimited = self.dataspace.max_shape.iter().position(Option::is_none).unwrap_or(0);
                arrays::search_extensible(file, address, &numbered(unlimited)?).await
            }
        }
    }

    fn source(&self, file: &File, chunk: &Found, origin: &[u64]) -> Result<(Source, u64)> {
        let (stored_len, mut mask) = chunk.filtered.unwrap_or((self.len, 0));
        let mut ends = origin.iter().zip(&self.layout.shape).map(|(start, len)| start + len).zip(self.dataspace.lens());
        if self.layout.edges_are_plain && ends.any(|(end, len)| end > *len) {
            mask = u32::MAX;
        }
        let range = file.range(chunk.address, stored_len)?;
        if !self.is_unfiltered
            && let codecs = self.filters.chain(mask, stored_len, self.len)?
            && !codecs.is_empty()
        {
            return Ok((
                Source::Encoded(Encoded { object: file.object.clone(), range, codecs, decoded_len: self.len }),
                0,
            ));
        }
        if stored_len != self.len {
            return Err(damaged(WHAT, format_args!("a chunk of {} bytes is stored in {stored_len}", self.len)));
        }
        Ok((Source::Plain(file.object.clone()), range.start))
    }
}

impl Found {
    /// An entry of the newer indexes: an address and, if there are filters, a length and a mask.
    fn parse(file: &File, entry: &[u8], ordinal: u64) -> Result<Option<Self>> {
        let mut cursor = file.cursor(entry, WHAT);
        let Some(address) = cursor.optional_address()? else { return Ok(None) };
        let filtered = match cursor.rest().len() {
            0 => None,
            len => Some((cursor.uint(len.saturating_sub(4))?, cursor.u32()?)),
        };
        Ok(Some(Self { ordinal, address, filtered }))
    }
}
