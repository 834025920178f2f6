//! The containers of the file format: the superblock, object headers, B-trees and heaps.

pub mod btree1;
pub mod btree2;
pub mod fractal_heap;
pub mod global_heap;
pub mod header;
pub mod local_heap;
pub mod search;
pub mod shared;
pub mod superblock;
