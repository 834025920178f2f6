//! The runs that a superrun is made of.

use std::collections::BTreeMap;

use hyperslab_core::{Error, Result};
use serde_json::{Value, json};

use crate::Span;

/// The whole span of each subrun, in order of time. A plain run has none.
#[derive(Debug, Default)]
pub(crate) struct Subruns(Vec<(String, Span)>);

impl Subruns {
    /// Joins the parts that the chunks name.
    pub(crate) fn join<'a>(parts: impl Iterator<Item = &'a (String, Span)>) -> Result<Self> {
        let mut wholes = BTreeMap::<&str, Span>::new();
        for (id, part) in parts.filter(|(_, part)| part.start < part.end) {
            let whole = wholes.entry(id).or_insert(*part);
            *whole = Span { start: whole.start.min(part.start), end: whole.end.max(part.end) };
        }
        let mut wholes: Vec<_> = wholes.into_iter().map(|(id, whole)| (id.to_owned(), whole)).collect();
        wholes.sort_by_key(|(_, whole)| whole.start);
        match wholes.array_windows().find(|[a, b]| a.1.end > b.1.start) {
            Some([a, b]) => Err(Error::corrupt(format_args!("the subruns {} and {} overlap in time", a.0, b.0))),
            None => Ok(Self(wholes)),
        }
    }

    fn parts_in(&self, span: Span) -> impl Iterator<Item = (&str, Span)> {
        let first = self.0.partition_point(|(_, whole)| whole.end <= span.start);
        self.0[first..].iter().map_while(move |(id, whole)| Some((id.as_str(), whole.shared_with(span)?)))
    }

    /// Whether this is a superrun, and `span` lies wholly outside its subruns.
    #[inline]
    pub(crate) fn is_pause(&self, span: Span) -> bool {
        !self.0.is_empty() && self.parts_in(span).next().is_none()
    }

    /// The `subruns` of a chunk that covers `span`.
    pub(crate) fn to_json(&self, span: Span) -> Value {
        if self.0.is_empty() {
            return Value::Null;
        }
        self.parts_in(span).map(|(id, part)| (id, json!({"start": part.start, "end": part.end}))).collect()
    }
}
