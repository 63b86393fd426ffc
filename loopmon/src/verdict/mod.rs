//! Evidence in, verdict out. Everything here is pure.

pub mod marked;
pub mod replica;
#[cfg(test)]
mod samples;
#[allow(dead_code, reason = "the policy is their only caller")]
mod signs;
mod thread;

#[allow(unused_imports, reason = "the policy is their only caller")]
pub use signs::{has_advanced, is_keepalive, takes_memory};
pub use thread::{judge, replica_purpose};
