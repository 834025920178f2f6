//! What formats and the engine say to each other: types, selections, pieces and nodes.

mod buffer;
mod cell;
mod default_fill;
mod descr;
mod dtype;
mod heap;
mod indices;
mod literal;
mod netcdf;
mod node;
mod pages;
mod piece;
mod selection;
mod tiling;
mod values;

pub use buffer::Buffer;
pub use cell::Cell;
pub use dtype::{ByteOrder, DataType, Field, Number};
pub use heap::HeapPage;
pub use indices::Indices;
pub use literal::Literal;
pub use netcdf::{NetcdfView, Variable, phony_name};
pub use node::{ArrayInfo, ArrayNode, Attribute, Attributes, Dimension, Goal, GroupNode, Node};
pub(crate) use pages::{HUGE_PAGE, Pager};
pub use piece::{Axis, Conversion, Convert, Encoded, Piece, Source};
pub use selection::{MAX_RANK, Region, Selection, byte_len, c_strides, for_each_combination, shape_text};
pub use tiling::Tiling;
pub use values::{Element, Values};
