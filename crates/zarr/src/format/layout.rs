//! From an array's list of codecs to where its elements lie in a stored chunk.

use std::sync::Arc;

use bytes::Bytes;
use hyperslab_core::codec::{Chain, Codec};
use hyperslab_core::model::{ByteOrder, Conversion, DataType, byte_len};
use hyperslab_core::{Error, Result};
use serde_json::Value;

use super::codecs::decoder;
use super::delta::Delta;
use super::json::{bad, lengths, named};
use super::shard::{Sharding, WholeShard};

pub(crate) const TEXT_CODEC: &str = "vlen-utf8";

/// How the chunks of an array are stored.
#[derive(Debug)]
pub(crate) struct Layout {
    pub chunk: Arranged,
    pub codecs: Chain,
    pub conversion: Conversion,
    /// If a file holds many chunks.
    pub sharding: Option<Sharding>,
}

/// A box, and the order in which its axes are stored.
#[derive(Clone, Debug)]
pub(crate) struct Arranged {
    pub shape: Vec<u64>,
    /// The axes, outermost first.
    pub order: Vec<usize>,
}

impl Arranged {
    pub fn in_c_order(shape: Vec<u64>) -> Self {
        Self { order: (0..shape.len()).collect(), shape }
    }

    pub fn count(&self) -> u64 {
        self.shape.iter().fold(1, |count, len| count.saturating_mul(*len))
    }

    /// The distance between neighbours along each axis.
    pub fn strides(&self, mut step: u64) -> Vec<u64> {
        let mut strides = vec![0; self.shape.len()];
        for &k in self.order.iter().rev() {
            (strides[k], step) = (step, step.saturating_mul(self.shape[k]));
        }
        strides
    }

    /// How many are stored before the one at `point`, in a space that is tiled with this box.
    pub fn position(&self, point: &[u64]) -> u64 {
        self.order.iter().fold(0, |position, &k| position * self.shape[k] + point[k] % self.shape[k])
    }

    fn transpose(&mut self, settings: &Value) -> Result<()> {
        let order = lengths(settings, "order", 0)?;
        if order.len() != self.order.len() || !(0..order.len() as u64).all(|k| order.contains(&k)) {
            return Err(bad("transpose codec", settings));
        }
        self.order = order.iter().map(|k| self.order[*k as usize]).collect();
        Ok(())
    }
}

impl Layout {
    fn unsharded(chunk: Arranged, applied: Vec<Arc<dyn Codec>>, dtype: &DataType, order: ByteOrder) -> Result<Self> {
        byte_len(&chunk.shape, dtype.size()).map_err(|_| Error::corrupt("its chunks are larger than any file"))?;
        let swaps = |part: &DataType| matches!(Conversion::from_order(part, order), Conversion::Swap(_));
        if dtype.contains(&swaps) && !swaps(dtype) {
            return Err(Error::unsupported("a structured type that is not in this machine's byte order"));
        }
        let (codecs, conversion) = (applied.into_iter().rev().collect(), Conversion::from_order(dtype, order));
        Ok(Self { chunk, codecs, conversion, sharding: None })
    }

    pub fn from_v2(array: &Value, shape: Vec<u64>, dtype: &DataType, order: ByteOrder) -> Result<Self> {
        let mut chunk = Arranged::in_c_order(shape);
        match array["order"].as_str() {
            Some("C") => {}
            Some("F") => chunk.order.reverse(),
            _ => return Err(bad("order", &array["order"])),
        }
        let filters = match &array["filters"] {
            Value::Null => &[][..],
            filters => filters.as_array().ok_or_else(|| bad("filters", filters))?,
        };
        let compressor = array.get("compressor").ok_or_else(|| bad("compressor", &Value::Null))?;
        let (filters, mut applied) = (filters.iter().skip(usize::from(dtype.has_slots())), Vec::new());
        for codec in filters.chain(Some(compressor).filter(|codec| !codec.is_null())) {
            applied.extend(decoder(codec["id"].as_str().ok_or_else(|| bad("codec", codec))?, codec)?);
        }
        Self::unsharded(chunk, applied, dtype, order)
    }

    /// `owner` is the array, or the settings of a sharding codec.
    pub fn from_v3(owner: &Value, mut chunk: Arranged, dtype: &DataType, fill: &Bytes) -> Result<Self> {
        let codecs = owner["codecs"].as_array().ok_or_else(|| bad("codecs", &owner["codecs"]))?;
        let codecs = codecs.iter().map(|codec| named("codec", codec)).collect::<Result<Vec<_>>>()?;
        let (mut codecs, mut deltas) = (codecs.into_iter(), Vec::new());
        let (name, settings) = loop {
            match codecs.next().ok_or_else(|| bad("codecs", &owner["codecs"]))? {
                ("transpose", settings) => chunk.transpose(settings)?,
                ("numcodecs.delta", settings) => deltas.push(settings),
                (name @ ("bytes" | "sharding_indexed" | TEXT_CODEC), settings) => break (name, settings),
                (name, settings) if decoder(name, settings)?.is_none() => {}
                _ => return Err(bad("order of codecs", &owner["codecs"])),
            }
        };
        // The order in which numcodecs takes differences then follows the writer's memory, which is not recorded.
        if !deltas.is_empty() && (name != "bytes" || !chunk.order.is_sorted()) {
            return Err(Error::unsupported("the codec \"numcodecs.delta\" with a transpose, or outside a shard"));
        }
        let later = codecs.filter_map(|(name, settings)| decoder(name, settings).transpose());
        let later = later.collect::<Result<Vec<_>>>()?;
        if name == "sharding_indexed" {
            return Self::sharded(settings, chunk, later, dtype, fill);
        }
        if (name == TEXT_CODEC) != dtype.has_slots() {
            return Err(Error::corrupt(format_args!("the codec {name:?} does not suit elements of {dtype}")));
        }
        let order = byte_order(settings)?;
        let deltas = deltas.into_iter().map(|settings| Ok(Arc::new(Delta::new(settings, Some(order))?) as _));
        Self::unsharded(chunk, deltas.chain(later.into_iter().map(Ok)).collect::<Result<_>>()?, dtype, order)
    }

    fn sharded(
        settings: &Value,
        shard: Arranged,
        later: Vec<Arc<dyn Codec>>,
        dtype: &DataType,
        fill: &Bytes,
    ) -> Result<Self> {
        let (sharding, chunk) = Sharding::new(settings, &shard)?;
        let mut inner = Self::from_v3(settings, chunk, dtype, fill)?;
        if inner.sharding.is_some() {
            inner = inner.into_whole_shards(Vec::new(), dtype, fill)?;
        }
        inner.sharding = Some(sharding);
        if later.is_empty() { Ok(inner) } else { inner.into_whole_shards(later, dtype, fill) }
    }

    /// A shard within a shard, or within another codec, has no ranges to read: it is decoded as one chunk.
    fn into_whole_shards(self, later: Vec<Arc<dyn Codec>>, dtype: &DataType, fill: &Bytes) -> Result<Self> {
        if dtype.has_slots() {
            return Err(Error::unsupported("text in shards that are nested or compressed whole"));
        }
        let chunk = Arranged::in_c_order(self.file_shape().to_vec());
        let whole: Arc<dyn Codec> = Arc::new(WholeShard { layout: self, fill: fill.clone() });
        Self::unsharded(chunk, [whole].into_iter().chain(later).collect(), dtype, ByteOrder::NATIVE)
    }

    /// The part of the array that one file holds.
    pub fn file_shape(&self) -> &[u64] {
        self.sharding.as_ref().map_or(&self.chunk.shape, |sharding| &sharding.shape)
    }
}

/// From the settings of the `bytes` codec.
pub(super) fn byte_order(settings: &Value) -> Result<ByteOrder> {
    match settings["endian"].as_str() {
        None | Some("little") => Ok(ByteOrder::Little),
        Some("big") => Ok(ByteOrder::Big),
        Some(_) => Err(bad("bytes codec", settings)),
    }
}
