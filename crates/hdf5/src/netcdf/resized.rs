//! A variable in the shape of its dimensions, where the dataset has another.

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt};
use hyperslab_core::Result;
use hyperslab_core::model::{ArrayInfo, ArrayNode, Attributes, Buffer, DataType, Piece, Selection, Values};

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
                number.netcdf_fill()
            }
            _ => None,
        };
        default.map_or_else(|| content.delivered_fill(true), |bytes| Ok(bytes.into()))
    }
}

impl ArrayNode for Resized {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        self.dataset.padded_pieces(selection, || self.padding()).boxed()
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
