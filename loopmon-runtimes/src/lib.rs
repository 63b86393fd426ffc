//! Reads a thread's calls and their values from a runtime's own records, one folder for each runtime.
//!
//! Nothing is injected into the target. Its memory is hostile and changes meanwhile, so a reader sees it only
//! through [`Memory`], which ends every walk, and gives no name rather than a wrong one.
#![forbid(unsafe_code)]

mod cancel;
pub mod code;
pub mod exits;
pub mod go;
mod linker;
mod memory;
mod reader;
mod sample;
mod scripting;
mod value;

mod dotnet;
mod java;
mod node;
mod php;
mod postgres;
mod python;
mod ruby;

pub use cancel::{Cancellation, Patch};
pub use dotnet::coreclr;
pub use java::{JAVA_MONITOR, java_threads};
pub use linker::Linker;
pub use memory::{Memory, Page, Pages, Record};
pub use reader::{Awaited, Call, Calls, MOST_CALLS, Reader, RegexMatch, Sleeper, Still};
pub use sample::{Held, Sample, Wanted};
pub use value::{Kind, Value, Variable};

type Find = fn(&Linker, &Memory) -> Option<Box<dyn Reader>>;

#[rustfmt::skip]
const READERS: &[Find] = &[
    python::find,
    php::find,
    node::find,
    postgres::find,
    java::find,
    ruby::find,
    dotnet::find,
];

/// `None` unless the process runs a known version of a known runtime.
pub fn find(linker: &Linker, pages: &std::sync::Arc<dyn Pages>) -> Option<Box<dyn Reader>> {
    READERS.iter().find_map(|find| find(linker, &Memory::new(pages.clone())))
}
