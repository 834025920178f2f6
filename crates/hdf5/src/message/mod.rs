//! Parsers of header messages: bytes in, values out.

pub mod dataspace;
pub mod datatype;
pub mod fill;
pub mod layout;
pub mod link;
