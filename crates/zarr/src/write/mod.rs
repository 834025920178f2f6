//! Writes groups and arrays as a store with other chunks, in bounded memory.
//!
//! A [`Plan`] cuts the work into numbered blocks, the same in every process. [`Plan::begin`] gives the [`Job`], which
//! says which blocks are still to be written. Any process that has the plan and the job's [`Ticket`] may
//! [`Plan::write`] any of them, as often as it likes. [`Job::finish`] makes the store appear.

mod area;
mod chunks;
mod compressor;
mod copy;
mod describe;
mod encode;
mod guard;
mod job;
mod journal;
mod lease;
mod plan;
mod prefix;
mod report;
mod route;

pub use area::{Site, Ticket};
pub use chunks::Chunks;
pub use compressor::Compressor;
pub use describe::Member;
pub use job::Job;
pub use plan::{Plan, Settings};
pub use report::{ArrayReport, Report};

/// The folder, within an unfinished store, for all that is no part of the finished one.
const JOB_FOLDER: &str = ".hyperslab-job";

/// A hash that is the same in every process of one build.
fn digest(value: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
