//! From arrays and indices to the engine's requests, and from its results to values of NumPy's shapes.

use std::sync::Arc;

use hyperslab_core::engine::{self, Request};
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
    Done(Values),
}

pub(crate) fn read_many(parts: &[(&Array, &[Index])]) -> Result<Vec<Values>> {
    let Some((first, _)) = parts.first() else { return Ok(Vec::new()) };
    let one_source = parts.iter().all(|(array, _)| Arc::ptr_eq(&array.origin, &first.origin));
    let blame = |error: Error| if one_source { error.at(first.location()) } else { error };
    let mut readings = parts.iter().map(|(array, index)| Reading::new(array, index)).collect::<Result<Vec<_>>>()?;
    let room = first.context().memory() / 2 / parts.len() as u64;
    while readings.iter().any(Reading::is_under_way) {
        let requests = readings.iter().filter_map(|reading| reading.request(room).transpose());
        let results = engine::read(first.context(), &requests.collect::<Result<Vec<_>>>()?).map_err(blame)?;
        for (reading, values) in readings.iter_mut().filter(|reading| reading.is_under_way()).zip(results) {
            reading.take(values)?;
        }
    }
    Ok(readings.into_iter().filter_map(Reading::finish).collect())
}

impl<'a> Reading<'a> {
    fn new(array: &'a Array, index: &[Index]) -> Result<Self> {
        if let Some(dense) = DenseRead::new(array, index) {
            return Ok(Self::Dense(Box::new(dense)));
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

    fn is_under_way(&self) -> bool {
        match self {
            Self::Direct { .. } => true,
            Self::Dense(dense) => !dense.is_done(),
            Self::Done(_) => false,
        }
    }

    fn request(&self, room: u64) -> Result<Option<Request<'_>>> {
        match self {
            Self::Direct { array, view, selection, .. } => {
                let node = view.as_deref().map_or(&*array.node, |view| view as &dyn ArrayNode);
                Ok(Some(Request {
                    array: node,
                    selection: selection.clone(),
                    path: array.place(),
                    is_local: array.is_local(),
                }))
            }
            Self::Dense(dense) if !dense.is_done() => dense.request(room).map(Some),
            _ => Ok(None),
        }
    }

    fn take(&mut self, values: Values) -> Result<()> {
        match self {
            Self::Direct { shape, .. } => *self = Self::Done(Values { shape: std::mem::take(shape), ..values }),
            Self::Dense(dense) => dense.take(&values)?,
            Self::Done(_) => {}
        }
        Ok(())
    }

    fn finish(self) -> Option<Values> {
        match self {
            Self::Direct { .. } => None,
            Self::Dense(dense) => Some(dense.finish()),
            Self::Done(values) => Some(values),
        }
    }
}
