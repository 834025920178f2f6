//! The shape of a dataset or an attribute.

use hyperslab_core::Result;
use hyperslab_core::model::MAX_RANK;

use crate::cursor::{Cursor, Widths};
use crate::limits;

const SCALAR: u8 = 0;
const SIMPLE: u8 = 1;
const NULL: u8 = 2;

#[derive(Clone, Debug)]
pub struct Dataspace {
    /// `None` for the null dataspace.
    pub shape: Option<Vec<u64>>,
    /// How long each axis may grow. `None` is unlimited.
    pub max_shape: Vec<Option<u64>>,
}

impl Dataspace {
    pub fn parse(bytes: &[u8], widths: Widths) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, widths, "dataspace");
        let (version, rank, flags) = (cursor.version(1..=2)?, cursor.size(1)?, cursor.u8()?);
        limits::check("dimensions", rank as u64, MAX_RANK as u64)?;
        match (cursor.take(if version == 1 { 5 } else { 1 })?, rank) {
            ([NULL], 0) => return Ok(Self { shape: None, max_shape: Vec::new() }),
            ([SCALAR], 0) | ([SIMPLE] | [_, _, ..], _) => {}
            _ => return Err(cursor.damaged("its class does not fit its rank")),
        }
        let shape = cursor.repeat(rank, Cursor::length)?;
        let max_shape = match flags & 1 {
            0 => shape.iter().copied().map(Some).collect(),
            _ => cursor.repeat(rank, |cursor| cursor.optional(widths.length))?,
        };
        if shape.iter().zip(&max_shape).any(|(len, most)| *len > most.unwrap_or(u64::MAX).min(i64::MAX as u64)) {
            return Err(cursor.damaged("an axis is longer than its greatest length"));
        }
        Ok(Self { shape: Some(shape), max_shape })
    }

    /// The length of each axis, of which the null dataspace has none.
    pub fn lens(&self) -> &[u64] {
        self.shape.as_deref().unwrap_or_default()
    }
}
