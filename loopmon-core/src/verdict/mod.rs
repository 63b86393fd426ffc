//! Evidence in, verdict out. Everything here is pure.

#[cfg(test)]
mod corpus;
pub mod deadlock;
pub mod live;
pub mod marked;
pub mod replica;
#[cfg(test)]
mod samples;
mod signs;
mod thread;

pub use signs::{Growth, signs};
pub use thread::{judge, replica_purpose};
