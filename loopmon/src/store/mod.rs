//! The history and the learned statistics, in `<state-dir>/loopmon.db`.
//!
//! A watch writes through a [`Recorder`], and commands read through a [`Reader`]. Any number of
//! either may share a folder.

mod backlog;
mod error;
mod folder;
mod incidents;
mod page;
mod reader;
mod recorder;
mod retention;
mod schema;
mod statistics;
#[cfg(test)]
mod tests;
mod watches;
mod writer;

pub use error::StoreError;
pub use folder::create_folder;
pub use reader::Reader;
pub use recorder::Recorder;
