//! Reads untrusted ELF files, perf maps and portable PDBs for loopmon, in a confined child.
//!
//! Any user can make root's agent meet a file of their own, so [`Symbols`] parses nothing itself.
//! `client` runs in the agent and lends descriptors; every other module runs in the reader process.
//!
//! Each layer there uses only those after it: `reader`; the answers, such as `survey` and `unwind`; `flow`;
//! `x86_64` and `aarch64`; `file`; and `agent`, `protocol`, `control`, `machine`, `names` and `types`.

mod aarch64;
mod agent;
mod client;
mod control;
mod error;
mod file;
mod flow;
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
pub use protocol::READER_MODE;
pub use reader::serve;
pub use types::*;
