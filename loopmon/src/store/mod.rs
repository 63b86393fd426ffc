//! The history and the learned statistics, in `<state-dir>/loopmon.db`.
//!
//! A watch writes through a [`Recorder`], and commands read through a [`Reader`]. Any number of
//! either may share a folder.

mod backlog;
mod error;
mod folder;
mod incidents;
mod reader;
mod recorder;
mod schema;
mod statistics;
#[cfg(test)]
mod tests;
mod writer;

pub use error::StoreError;
pub use reader::Reader;
pub use recorder::Recorder;
