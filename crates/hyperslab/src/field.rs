//! One field of a compound array as an array of its own.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use hyperslab_core::model::{
    ArrayInfo, ArrayNode, Buffer, Conversion, Convert, DataType, Field, Indices, Piece, Selection, Values,
};
use hyperslab_core::{Error, ErrorKind, Result, did_you_mean};

pub(crate) struct FieldOf {
    whole: Arc<dyn ArrayNode>,
    field: Field,
    whole_size: usize,
    /// Such elements are resolved whole, so the field is taken out only afterwards.
    whole_has_slots: bool,
    info: ArrayInfo,
}

impl FieldOf {
    pub(crate) fn new(whole: Arc<dyn ArrayNode>, name: &str) -> Result<Self> {
        let dtype = whole.info().dtype.clone()?;
        let DataType::Compound { size, fields } = &dtype else {
            return Err(Error::new(ErrorKind::BadIndex, format_args!("{dtype} has no fields, so no field {name:?}")));
        };
        let Some(field) = fields.iter().find(|field| field.name == name).cloned() else {
            let hint = did_you_mean(name, fields.iter().map(|field| field.name.as_str()));
            return Err(Error::new(ErrorKind::NoSuchKey, format_args!("no field {name:?}{hint}")));
        };
        let info = ArrayInfo { dtype: Ok(field.dtype.clone()), ..whole.info().clone() };
        let whole_has_slots = whole.needs_resolving();
        Ok(Self { whole, field, whole_size: *size, whole_has_slots, info })
    }
}

impl ArrayNode for FieldOf {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        async move {
            let mut pieces = self.whole.pieces(selection).await?;
            for piece in pieces.iter_mut().filter(|_| !self.whole_has_slots) {
                match &piece.conversion {
                    Conversion::Custom(whole) => {
                        let (whole, field) = (whole.clone(), self.field.clone());
                        piece.conversion =
                            Conversion::Custom(Arc::new(Extract { whole, size: self.whole_size, field }));
                    }
                    Conversion::None | Conversion::Swap(_) => piece.offset += self.field.offset as u64,
                }
            }
            Ok(pieces)
        }
        .boxed()
    }

    fn seams(&self, axis: usize) -> Indices {
        self.whole.seams(axis)
    }

    fn open_references(&self) -> BoxFuture<'_, ()> {
        self.whole.open_references()
    }

    fn dims(&self) -> BoxFuture<'_, Result<Option<Vec<String>>>> {
        self.whole.dims()
    }

    fn unresolved_size(&self) -> usize {
        self.whole.unresolved_size()
    }

    fn needs_resolving(&self) -> bool {
        self.whole_has_slots
    }

    fn resolve(&self, gathered: Buffer, shape: Vec<u64>) -> BoxFuture<'_, Result<Values>> {
        async move {
            let whole = self.whole.resolve(gathered, shape).await?;
            let bytes = self.field.column(&whole.bytes, self.whole_size)?;
            Ok(Values { dtype: self.field.dtype.clone(), bytes, ..whole })
        }
        .boxed()
    }
}

/// Converts whole elements, and keeps one field of each.
#[derive(Debug)]
struct Extract {
    whole: Arc<dyn Convert>,
    size: usize,
    field: Field,
}

impl Convert for Extract {
    fn stored_size(&self) -> usize {
        self.whole.stored_size()
    }

    fn convert(&self, stored: &[u8], output: &mut [u8]) -> Result<()> {
        let mut elements = vec![0; stored.len() / self.stored_size().max(1) * self.size];
        self.whole.convert(stored, &mut elements)?;
        self.field.copy_column(&elements, self.size, output);
        Ok(())
    }
}
