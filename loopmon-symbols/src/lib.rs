//! Reads untrusted ELF files and perf maps for loopmon, in a confined child.
//!
//! Any user can make root's agent meet a file of their own, so [`Symbols`] parses nothing itself.
//! `client` runs in the agent and lends descriptors; every other module runs in the reader process.

mod aarch64;
mod client;
mod error;
mod file;
mod locate;
mod machine;
mod markers;
mod names;
mod patterns;
mod perf_map;
mod protocol;
mod reader;
mod survey;
mod types;
mod unwind;
mod variables;
mod x86_64;

pub use client::{CodeMapping, Module, Symbols, open_in_root};
pub use error::Error;
pub use reader::serve;
pub use types::*;

/// `main` calls [`serve`] when this is its first argument.
pub const READER_MODE: &str = "__symbols";

/// The most frames that [`Symbols::unwind`] returns.
pub const MAX_FRAMES: usize = 4096;
