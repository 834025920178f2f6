//! What a format implements: groups that name their members, and arrays that say where their pieces are.
//!
//! The methods are futures, so that a format only says which bytes it needs next ([`crate::storage::Object::read`]).
//! Futures that are joined have their reads in flight together, and remote cost follows a tree's depth, not its size.

use std::any::Any;
use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt, ready};

use super::{Buffer, DataType, Indices, NetcdfView, Piece, Selection, Values};
use crate::Result;

/// A member of a group, or a whole source.
#[derive(Clone)]
pub enum Node {
    /// It has members.
    Group(Arc<dyn GroupNode>),
    /// It has elements.
    Array(Arc<dyn ArrayNode>),
}

/// The value of an attribute.
#[derive(Debug)]
pub enum Attribute {
    /// A scalar or an array.
    Values(Values),
    /// A type with no value: HDF5's null dataspace.
    Empty(DataType),
    /// A JSON document, in which `NaN` and `Infinity` may stand as Python writes them.
    Json(String),
}

/// Attributes by name, in the source's order. One that cannot be read fails alone.
pub type Attributes = Arc<[(String, Result<Attribute>)]>;

/// A named axis that a group defines, as in NetCDF.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// Its name.
    pub name: String,
    /// Its present length.
    pub len: u64,
    /// Whether it can grow.
    pub unlimited: bool,
}

/// What is known of an array once it is open.
#[derive(Clone, Debug)]
pub struct ArrayInfo {
    /// The type of its elements, or why they cannot be read.
    pub dtype: Result<DataType>,
    /// The length of each axis. `None` is HDF5's null dataspace, which has no elements at all.
    pub shape: Option<Vec<u64>>,
    /// The shape of the stored chunks, if they form a regular grid. No length is zero.
    pub chunks: Option<Vec<u64>>,
}

impl ArrayInfo {
    /// See [`ArrayNode::seams`]. Without chunks, any position will do.
    pub fn seams(&self, axis: usize) -> Indices {
        let len = self.shape.as_ref().map_or(0, |shape| shape[axis]);
        let chunk = self.chunks.as_ref().map_or(1, |chunks| chunks[axis]);
        Indices::even(chunk, chunk as i64, len.saturating_sub(1) / chunk)
    }
}

/// An array in some format.
pub trait ArrayNode: Any + Send + Sync {
    /// Its type and shape.
    fn info(&self) -> &ArrayInfo;

    /// The pieces that hold each element of `selection` exactly once, with [`Piece::filled`] where nothing is stored.
    /// The selection is not empty. The work must follow its size, and not the array's.
    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>>;

    /// The positions within an axis, in order, before which it can be cut without splitting what is stored together.
    fn seams(&self, axis: usize) -> Indices {
        self.info().seams(axis)
    }

    /// Opens the files that it refers to for its elements. One that cannot be opened fails later, when it is read.
    fn open_references(&self) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }

    /// Its attributes.
    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        ready(Ok(Attributes::default())).boxed()
    }

    /// The name of each axis, if the source gives names.
    fn dims(&self) -> BoxFuture<'_, Result<Option<Vec<String>>>> {
        ready(Ok(None)).boxed()
    }

    /// The scalar that stands where nothing was written, if the source has one.
    fn fill_value(&self) -> BoxFuture<'_, Result<Option<Values>>> {
        ready(Ok(None)).boxed()
    }

    /// HDF5's number and the parameters of each filter that its chunks went through, in that order.
    fn filters(&self) -> &[(u16, Vec<u32>)] {
        &[]
    }

    /// Whether the pieces give elements that [`Self::resolve`] must finish, as those of types with slots are.
    fn needs_resolving(&self) -> bool {
        self.info().dtype.as_ref().is_ok_and(DataType::has_slots)
    }

    /// Only for types with slots: the size of the elements that the pieces give, which still refer into the source.
    fn unresolved_size(&self) -> usize {
        0
    }

    /// Only for types with slots: fetches what the gathered elements refer to.
    fn resolve(&self, _gathered: Buffer, _shape: Vec<u64>) -> BoxFuture<'_, Result<Values>> {
        ready(Err(crate::Error::internal("this format has no elements of variable size"))).boxed()
    }

    /// What the user should be told on opening, such as scan positions that have no frame.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What is being looked up below a group.
#[derive(Clone, Copy, Debug)]
pub enum Goal<'a> {
    /// One member, by a relative path.
    Path(&'a str),
    /// The variables of the group, with the dimensions that they take from the groups above.
    Variables,
    /// All members at every depth.
    Everything,
}

/// A group in some format.
pub trait GroupNode: Any + Send + Sync {
    /// The names of its members, in the source's order.
    fn names(&self) -> BoxFuture<'_, Result<Vec<String>>>;

    /// The member of that name, or `None` if the name leads to no group or array.
    fn member<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Node>>>;

    /// Its attributes.
    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>>;

    /// The dimensions that it defines.
    fn dimensions(&self) -> BoxFuture<'_, Result<Vec<Dimension>>> {
        ready(Ok(Vec::new())).boxed()
    }

    /// The group as netCDF-C would show it.
    fn netcdf_view(&self) -> BoxFuture<'_, Result<NetcdfView>> {
        NetcdfView::of_members(self).boxed()
    }

    /// Runs beside a look-up, and fetches early what that will need. It may be dropped at any time, and fails only
    /// if storage does.
    fn scout<'a>(&'a self, _goal: Goal<'a>) -> BoxFuture<'a, Result<()>> {
        ready(Ok(())).boxed()
    }

    /// Where absolute paths start, if the group may lie in another file than the source's own.
    fn file_root(&self) -> Option<Node> {
        None
    }

    /// Equal for two paths to one group, in formats that have links. It is how a walk notices a cycle.
    fn identity(&self) -> Option<(u64, u64)> {
        None
    }
}
