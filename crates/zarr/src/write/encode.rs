//! From a block in memory to the bytes of one of its chunks.

use std::sync::Arc;

use hyperslab_core::engine::Block;
use hyperslab_core::model::{
    Axis, Buffer, Conversion, Convert, DataType, Indices, Selection, Values, c_strides, for_each_combination,
};
use hyperslab_core::{Error, Result};

use super::plan::Pass;
use crate::format::dtype::storable;
use crate::format::metadata::Storage;

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Scratch {
    elements: Buffer,
    texts: Vec<u8>,
    encoded: Vec<u8>,
}

/// Moves the fields of a compound together.
#[derive(Debug)]
struct Packing {
    stored_size: usize,
    size: usize,
    /// The offset and length of each part in a stored element.
    parts: Vec<(usize, usize)>,
}

impl Convert for Packing {
    fn stored_size(&self) -> usize {
        self.stored_size
    }

    fn convert(&self, stored: &[u8], output: &mut [u8]) -> Result<()> {
        for (element, mut packed) in stored.chunks_exact(self.stored_size).zip(output.chunks_exact_mut(self.size)) {
            for &(offset, len) in &self.parts {
                packed[..len].copy_from_slice(&element[offset..offset + len]);
                packed = &mut packed[len..];
            }
        }
        Ok(())
    }
}

fn parts_of(dtype: &DataType, offset: usize) -> Vec<(usize, usize)> {
    match dtype {
        DataType::Compound { fields, .. } => {
            fields.iter().flat_map(|f| parts_of(&f.dtype, offset + f.offset)).collect()
        }
        _ => vec![(offset, dtype.size())],
    }
}

/// From elements of a type of fixed size to those of its [`storable`] type.
pub(super) fn conversion(dtype: &DataType) -> Conversion {
    let parts = parts_of(dtype, 0);
    let size = parts.iter().map(|part| part.1).sum();
    if size == dtype.size() && parts.is_sorted() {
        return Conversion::None;
    }
    Conversion::Custom(Arc::new(Packing { stored_size: dtype.size(), size, parts }))
}

/// The one element of `values` as it is stored in an array of `dtype`, if it is of that type.
pub(super) fn stored_element(values: &Values, dtype: &DataType) -> Option<Vec<u8>> {
    let text = values.text_in(&values.dtype, &values.bytes);
    match dtype {
        _ if values.count() != 1 => None,
        DataType::VarText => text.map(<[u8]>::to_vec),
        DataType::Bytes(len) => Some([text?, &vec![0; len.checked_sub(text?.len())?]].concat()),
        _ if storable(&values.dtype).ok()? != *dtype => None,
        _ => Some(
            parts_of(&values.dtype, 0).iter().flat_map(|(at, len)| &values.bytes[*at..at + len]).copied().collect(),
        ),
    }
}

impl Scratch {
    /// The stored bytes of the chunk that starts at `origin` within `block`, or `None` if it need not be stored.
    pub fn encode(
        &mut self,
        pass: &Pass,
        block: &Values,
        conversion: &Conversion,
        origin: &[u64],
    ) -> Result<Option<&[u8]>> {
        let storage = &pass.storage;
        if origin.iter().zip(&block.shape).any(|(start, len)| start >= len) {
            return Ok(None);
        }
        let (plain, is_all_fill) = if storage.dtype.has_slots() {
            let is_all_fill = gather_texts(storage, block, origin, &mut self.texts)?;
            (&self.texts[..], is_all_fill)
        } else {
            let plain = self.elements.scratch(storage.layout.chunk.count() * storage.fill.len() as u64)?;
            gather(storage, block, conversion, origin, plain)?;
            let (plain, size) = (&*plain, storage.fill.len());
            (plain, plain[..size] == storage.fill && plain[size..] == plain[..plain.len() - size])
        };
        match &pass.encoder {
            _ if is_all_fill && storage.has_fill => Ok(None),
            Some(encoder) => encoder.encode(plain, &mut self.encoded).map(|()| Some(&self.encoded[..])),
            None => Ok(Some(plain)),
        }
    }
}

fn gather(storage: &Storage, block: &Values, conversion: &Conversion, origin: &[u64], output: &mut [u8]) -> Result<()> {
    let (shape, item_size) = (&storage.layout.chunk.shape, storage.fill.len());
    let strides = c_strides(&block.shape, block.dtype.size() as u64);
    let axis = |k: usize| {
        let len = shape[k].min(block.shape[k] - origin[k]);
        Axis { from: Indices::even(origin[k] * strides[k], strides[k] as i64, len), to: Indices::range(0..len) }
    };
    let axes: Vec<Axis> = (0..shape.len()).map(axis).collect();
    let part =
        Block { request: 0, bytes: &block.bytes, offset: 0, axes: &axes, conversion, item_size, shuffled: false };
    if part.shape() != *shape {
        output[..item_size].copy_from_slice(&storage.fill);
        let mut filled = item_size;
        while filled < output.len() {
            output.copy_within(..filled.min(output.len() - filled), filled);
            filled *= 2;
        }
    }
    part.gather_into_corner(output, shape)
}

/// Returns whether every text is the fill value.
fn gather_texts(storage: &Storage, block: &Values, origin: &[u64], output: &mut Vec<u8>) -> Result<bool> {
    let (chunk, size, mut is_all_fill) = (&storage.layout.chunk, block.dtype.size(), true);
    let length = |len: u64| u32::try_from(len).map(u32::to_le_bytes).map_err(|_| Error::unsupported("4 GiB of text"));
    output.clear();
    output.extend(length(chunk.count())?);
    for_each_combination(&Selection::all(&chunk.shape).axes, |point| {
        let step = |at: u64, k: usize| {
            Some(origin[k] + point[k]).filter(|n| *n < block.shape[k]).map(|n| at * block.shape[k] + n)
        };
        let element = (0..point.len()).try_fold(0, step).map(|at| &block.bytes[at as usize * size..][..size]);
        let text = element.map_or(Some(&storage.fill[..]), |element| block.text_in(&block.dtype, element));
        let text = text.ok_or_else(|| Error::internal("a slot refers to nothing"))?;
        if str::from_utf8(text).is_err() {
            let shown = String::from_utf8_lossy(text);
            return Err(Error::unsupported(format_args!("text that is not UTF-8 in Zarr, such as \"{shown:.60}\"")));
        }
        is_all_fill &= text == storage.fill;
        output.extend(length(text.len() as u64)?);
        output.extend(text);
        Ok(())
    })?;
    Ok(is_all_fill)
}
