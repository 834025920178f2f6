//! One type for the arrays of every format.

use std::fmt;
use std::sync::Arc;

use hyperslab_core::engine::Request;
use hyperslab_core::model::{ArrayNode, Attributes, DataType, Selection, Values};
use hyperslab_core::storage::Location;
use hyperslab_core::{Context, Error, ErrorKind, Result};

use crate::field::FieldOf;
use crate::index::{Index, resolve};
use crate::open::Origin;
use crate::view::View;

/// An array that is read only when asked. Cheap to clone, and safe to share between threads.
#[derive(Clone)]
pub struct Array {
    pub(crate) origin: Arc<Origin>,
    pub(crate) path: Arc<str>,
    pub(crate) node: Arc<dyn ArrayNode>,
}

impl Array {
    /// Its absolute path within the source: `/` if the source is this one array.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Where its source lies.
    pub fn location(&self) -> &Location {
        &self.origin.location
    }

    /// The context in which it is read.
    pub fn context(&self) -> &Context {
        self.location().context()
    }

    /// The length of each axis, or `None` for HDF5's null dataspace.
    pub fn shape(&self) -> Option<&[u64]> {
        self.node.info().shape.as_deref()
    }

    /// The type of its elements, or why they cannot be read.
    pub fn dtype(&self) -> Result<&DataType> {
        self.node.info().dtype.as_ref().map_err(|error| self.blame(error.clone()))
    }

    /// The shape of its stored chunks, if they form a regular grid.
    pub fn chunks(&self) -> Option<&[u64]> {
        self.node.info().chunks.as_deref()
    }

    /// HDF5's number and the parameters of each filter that its chunks went through, in that order.
    pub fn filters(&self) -> &[(u16, Vec<u32>)] {
        self.node.filters()
    }

    /// The name of each axis, if the source gives names.
    pub fn dims(&self) -> Result<Option<Vec<String>>> {
        self.wait(self.node.dims())
    }

    /// Its attributes.
    pub fn attrs(&self) -> Result<Attributes> {
        self.wait(self.node.attributes())
    }

    /// The scalar that stands where nothing was written, if the source has one.
    pub fn fill_value(&self) -> Result<Option<Values>> {
        self.wait(self.node.fill_value())
    }

    /// What the user should know about how it was opened, such as scan positions that have no frame.
    pub fn notes(&self) -> Vec<String> {
        self.node.notes()
    }

    /// The part that a NumPy index selects, as an array of its own. Reads nothing.
    pub fn view(&self, index: &[Index]) -> Result<Self> {
        if index.is_empty() {
            return self.extent().map(|_| self.clone());
        }
        let (picks, shape) = resolve(self.extent()?, index).map_err(|error| self.blame(error))?;
        let view = self.with_node(Arc::new(View::new(self.node.clone(), picks)));
        if view.shape() != Some(&shape) {
            let cause = "a view cannot take an index array of several dimensions; flatten it, or read instead";
            return Err(self.blame(Error::new(ErrorKind::BadIndex, cause)));
        }
        Ok(view)
    }

    /// One field of a compound type, as an array of its own. Reads nothing.
    pub fn field(&self, name: &str) -> Result<Self> {
        let node = FieldOf::new(self.node.clone(), name).map_err(|error| self.blame(error))?;
        Ok(self.with_node(Arc::new(node)))
    }

    /// Reads the stored values that a NumPy index selects. An empty index selects all.
    pub fn read(&self, index: &[Index]) -> Result<Values> {
        Ok(crate::reading::read_many(&[(self, index)])?.remove(0))
    }

    /// Reads from many arrays in one plan, so that their requests overlap and their chunks share the threads.
    pub fn read_many(parts: &[(&Self, &[Index])]) -> Result<Vec<Values>> {
        crate::reading::read_many(parts)
    }

    /// The shape, for work that needs elements.
    pub(crate) fn extent(&self) -> Result<&[u64]> {
        self.shape().ok_or_else(|| self.blame(Error::invalid("it has a null dataspace, and so no values")))
    }

    /// The whole array, for the engine.
    pub(crate) fn request(&self) -> Result<Request<'_>> {
        Ok(Request {
            array: &*self.node,
            selection: Selection::all(self.extent()?),
            path: self.place(),
            is_local: self.is_local(),
        })
    }

    pub(crate) fn is_local(&self) -> bool {
        self.location().local_path().is_some()
    }

    pub(crate) fn with_node(&self, node: Arc<dyn ArrayNode>) -> Self {
        Self { origin: self.origin.clone(), path: self.path.clone(), node }
    }

    /// Names the source and this array in an error.
    pub(crate) fn blame(&self, error: Error) -> Error {
        error.at(self.place()).at(self.location())
    }

    pub(crate) fn wait<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.context().wait(future).map_err(|error| self.blame(error))
    }

    pub(crate) fn place(&self) -> &str {
        if &*self.path == "/" { "" } else { &self.path }
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Array").field("source", self.location()).field("path", &self.path).finish_non_exhaustive()
    }
}
