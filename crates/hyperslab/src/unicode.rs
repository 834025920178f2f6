//! Fixed-length text as NumPy's `U`, widened while each block is in cache.

use std::borrow::Cow;
use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use hyperslab_core::Result;
use hyperslab_core::model::{ArrayInfo, ArrayNode, Conversion, Convert, DataType, Indices, Piece, Selection};

use crate::Array;

impl Array {
    /// The same elements, with [`DataType::Text`] as [`DataType::Unicode`] if they are that and no more. It is only for
    /// reading values: it may have no attributes.
    pub fn widened(&self) -> Cow<'_, Self> {
        match self.node.info().dtype {
            Ok(DataType::Text(len @ 1..)) if !self.node.needs_resolving() => {
                let info = ArrayInfo { dtype: Ok(DataType::Unicode(len)), ..self.node.info().clone() };
                Cow::Owned(self.with_node(Arc::new(Widened { texts: self.node.clone(), len, info })))
            }
            _ => Cow::Borrowed(self),
        }
    }
}

/// Makes native UTF-32 texts of `len` characters from UTF-8 texts of `len` bytes. A byte that is not UTF-8 becomes a
/// surrogate, as in Python.
pub fn widen(texts: &[u8], len: usize, output: &mut [u8]) {
    let letters = output.as_chunks_mut().0;
    letters.iter_mut().zip(texts).for_each(|(letter, byte)| *letter = u32::from(*byte).to_ne_bytes());
    if texts.is_ascii() {
        return;
    }
    let pairs = texts.chunks_exact(len).zip(letters.chunks_exact_mut(len));
    for (text, letters) in pairs.filter(|(text, _)| !text.is_ascii()) {
        let decoded = text.utf8_chunks().flat_map(|part| {
            part.valid().chars().map(u32::from).chain(part.invalid().iter().map(|byte| 0xdc00 + u32::from(*byte)))
        });
        let padded = decoded.chain(std::iter::repeat(0));
        letters.iter_mut().zip(padded).for_each(|(letter, code)| *letter = code.to_ne_bytes());
    }
}

struct Widened {
    texts: Arc<dyn ArrayNode>,
    len: usize,
    info: ArrayInfo,
}

impl ArrayNode for Widened {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        async move {
            let mut pieces = self.texts.pieces(selection).await?;
            for piece in &mut pieces {
                let first = std::mem::take(&mut piece.conversion);
                piece.conversion = Conversion::Custom(Arc::new(Widen { first, len: self.len }));
            }
            Ok(pieces)
        }
        .boxed()
    }

    fn seams(&self, axis: usize) -> Indices {
        self.texts.seams(axis)
    }
}

#[derive(Debug)]
struct Widen {
    /// From stored elements to UTF-8.
    first: Conversion,
    len: usize,
}

impl Convert for Widen {
    fn stored_size(&self) -> usize {
        self.first.stored_size(self.len)
    }

    fn convert(&self, stored: &[u8], output: &mut [u8]) -> Result<()> {
        if let Conversion::Custom(first) = &self.first {
            let mut texts = vec![0; output.len() / size_of::<u32>()];
            first.convert(stored, &mut texts)?;
            widen(&texts, self.len, output);
        } else {
            widen(stored, self.len, output);
        }
        Ok(())
    }
}
