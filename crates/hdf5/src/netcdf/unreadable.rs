//! A member that cannot be opened, as a variable that says why. Leaving it out would make a damaged file look whole.

use futures::future::{BoxFuture, FutureExt, ready};
use hyperslab_core::model::{ArrayInfo, ArrayNode, Piece, Selection};
use hyperslab_core::{Error, Result};

pub struct Unreadable(ArrayInfo);

impl Unreadable {
    pub fn new(cause: Error) -> Self {
        Self(ArrayInfo { dtype: Err(cause), shape: Some(Vec::new()), chunks: None })
    }
}

impl ArrayNode for Unreadable {
    fn info(&self) -> &ArrayInfo {
        &self.0
    }

    fn pieces<'a>(&'a self, _: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        ready(self.0.dtype.clone().map(|_| Vec::new())).boxed()
    }
}
