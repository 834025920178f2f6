//! From arrays and indices to the engine's requests, and from its results to values of NumPy's shapes.

use std::sync::Arc;

use hyperslab_core::engine::{self, Masking, Request};
use hyperslab_core::model::{ArrayNode, Selection, Values};
use hyperslab_core::{Error, Result};

use crate::dense::DenseRead;
use crate::index::resolve;
use crate::view::View;
use crate::{Array, Index};

enum Reading<'a> {
    /// The engine puts each element in its place. Most indices keep the axes in their order, and need no view for that.
    Direct {
        array: &'a Array,
        view: Option<Box<View>>,
        selection: Selection,
        shape: Vec<u64>,
    },
    Dense(Box<DenseRead>),
}

pub(crate) fn read_many(parts: &[(&Array, &[Index])]) -> Result<Vec<Values>> {
    let Some((first, _)) = parts.first() else { return Ok(Vec::new()) };
    let one_source = parts.iter().all(|(array, _)| Arc::ptr_eq(&array.origin, &first.origin));
    let blame = |error: Error| if one_source { error.at(first.location()) } else { error };
    let readings = parts.iter().map(|(array, index)| Reading::new(array, index)).collect::<Result<Vec<_>>>()?;
    let requests = readings.iter().map(Reading::request).collect::<Result<Vec<_>>>()?;
    let maskings: Vec<_> = readings.iter().map(Reading::masking).collect();
    let results = engine::read_masked(first.context(), &requests, &maskings).map_err(blame)?;
    readings.into_iter().zip(results).map(|(reading, values)| reading.finish(values)).collect()
}

impl<'a> Reading<'a> {
    fn new(array: &'a Array, index: &[Index]) -> Result<Self> {
        if let Some(dense) = DenseRead::new(array, index) {
            return Ok(Self::Dense(Box::new(dense?)));
        }
        let (picks, shape) = resolve(array.extent()?, index).map_err(|error| array.blame(error))?;
        Ok(match picks.into_selection(array.extent()?.len()) {
            Ok(selection) => Self::Direct { array, view: None, selection, shape },
            Err(picks) => {
                let view = View::new(array.node.clone(), picks);
                let selection = Selection::all(view.info().shape.as_deref().unwrap_or_default());
                Self::Direct { array, view: Some(Box::new(view)), selection, shape }
            }
        })
    }

    fn request(&self) -> Result<Request<'_>> {
        match self {
            Self::Direct { array, view, selection, .. } => {
                let node = view.as_deref().map_or(&*array.node, |view| view as &dyn ArrayNode);
                Ok(Request {
                    array: node,
                    selection: selection.clone(),
                    path: array.place(),
                    is_local: array.is_local(),
                })
            }
            Self::Dense(dense) => dense.request(),
        }
    }

    fn masking(&self) -> Option<Masking<'_>> {
        if let Self::Dense(dense) = self { Some(dense.masking()) } else { None }
    }

    fn finish(self, values: Values) -> Result<Values> {
        match self {
            Self::Direct { shape, .. } => Ok(Values { shape, ..values }),
            Self::Dense(dense) => dense.finish(values),
        }
    }
}
