//! The data model, storage, codecs and engine that every hyperslab format shares.
//!
//! A format implements [`model::ArrayNode`]: it says which [`model::Piece`]s hold a selection. The [`engine`] plans,
//! fetches and decodes those pieces, and hands the result to a consumer.

pub mod codec;
pub mod commit;
pub mod context;
pub mod engine;
mod error;
mod join;
pub mod json;
pub mod limits;
pub mod model;
mod size;
pub mod storage;
pub mod text;

pub use context::Context;
pub use error::{Error, ErrorKind, Result, ResultExt, did_you_mean};
pub use join::try_join_eagerly;
pub use size::{parse_shape, parse_size};
