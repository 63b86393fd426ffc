//! Evidence in, verdict out. Everything here is pure.

pub mod marked;
mod thread;

pub use thread::judge;
