//! Evidence in, verdict out. Everything here is pure.

pub mod marked;
pub mod replica;
mod thread;

pub use thread::{judge, replica_purpose};
