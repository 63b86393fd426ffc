//! What is particular to one processor.

mod x86_64;

pub use x86_64::*;
