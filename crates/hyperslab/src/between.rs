//! What only a strax store can do: reading by time.

use std::any::Any;
use std::ops::Range;

use hyperslab_core::model::Values;
use hyperslab_core::{Error, Result};
use hyperslab_strax::{Span, Store, TimeMode};

use crate::Array;

impl Array {
    /// The rows of a strax store in a range of nanoseconds, with all their fields or with those named, in that order.
    pub fn between(&self, range: Range<i64>, fields: Option<&[String]>, mode: TimeMode) -> Result<Values> {
        let store = self.store().ok_or_else(|| Error::invalid("only a whole strax store can be read by time"));
        let range = Span { start: range.start, end: range.end };
        store.and_then(|store| store.between(range, fields, mode)).map_err(|error| self.blame(error))
    }

    /// The strax store that this is the whole of.
    pub(crate) fn store(&self) -> Option<&Store> {
        (&*self.node as &dyn Any).downcast_ref()
    }
}
