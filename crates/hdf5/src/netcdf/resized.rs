//! A variable in the shape of its dimensions, where the dataset has another.

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt};
use hyperslab_core::Result;
use hyperslab_core::model::{ArrayInfo, ArrayNode, Attributes, Buffer, DataType, Number, Piece, Selection, Values};

use crate::dataset::Dataset;

pub struct Resized {
    dataset: Dataset,
    info: ArrayInfo,
}

impl Resized {
    pub fn new(dataset: Dataset, shape: Vec<u64>) -> Self {
        Self { info: ArrayInfo { shape: Some(shape), ..dataset.info().clone() }, dataset }
    }

    /// The dataset's fill value if it declares one, and else NetCDF's default for the type.
    fn padding(&self) -> Result<Bytes> {
        let content = self.dataset.content()?;
        let default = match content.element.dtype {
            DataType::Number(number) | DataType::Enum { base: number, .. } if !content.declares_fill() => {
                default_fill(number)
            }
            _ => None,
        };
        default.map_or_else(|| content.delivered_fill(true), |bytes| Ok(bytes.into()))
    }
}

fn default_fill(number: Number) -> Option<Vec<u8>> {
    const FLOAT: f32 = 9.969_21e36;
    Some(match number {
        Number::I8 => (-127_i8).to_ne_bytes().into(),
        Number::I16 => (-32_767_i16).to_ne_bytes().into(),
        Number::I32 => (-2_147_483_647_i32).to_ne_bytes().into(),
        Number::I64 => (i64::MIN + 2).to_ne_bytes().into(),
        Number::U8 | Number::U16 | Number::U32 => vec![u8::MAX; number.size()],
        Number::U64 => (u64::MAX - 1).to_ne_bytes().into(),
        Number::F32 => FLOAT.to_ne_bytes().into(),
        Number::F64 => f64::from(FLOAT).to_ne_bytes().into(),
        Number::F16 | Number::C64 | Number::C128 => return None,
    })
}

impl ArrayNode for Resized {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        async move {
            let (mut stored, mut to, mut pieces) = (selection.clone(), Selection::all(&selection.shape()), Vec::new());
            for (k, len) in self.dataset.shape().iter().enumerate() {
                let (count, all) = (selection.axes[k].count_below(*len), to.axes[k].clone());
                to.axes[k] = all.slice(count..all.len());
                if !to.is_empty() {
                    pieces.push(Piece::filled(self.padding()?, to.axes.clone()));
                }
                (to.axes[k], stored.axes[k]) = (all.slice(0..count), selection.axes[k].slice(0..count));
            }
            if !stored.is_empty() {
                pieces.extend(self.dataset.pieces(&stored).await?);
            }
            Ok(pieces)
        }
        .boxed()
    }

    fn open_references(&self) -> BoxFuture<'_, ()> {
        self.dataset.open_references()
    }

    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        self.dataset.attributes()
    }

    fn dims(&self) -> BoxFuture<'_, Result<Option<Vec<String>>>> {
        self.dataset.dims()
    }

    fn fill_value(&self) -> BoxFuture<'_, Result<Option<Values>>> {
        self.dataset.fill_value()
    }

    fn filters(&self) -> &[(u16, Vec<u32>)] {
        self.dataset.filters()
    }

    fn unresolved_size(&self) -> usize {
        self.dataset.unresolved_size()
    }

    fn resolve(&self, gathered: Buffer, shape: Vec<u64>) -> BoxFuture<'_, Result<Values>> {
        self.dataset.resolve(gathered, shape)
    }
}
