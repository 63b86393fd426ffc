//! The messages between the agent and the reader, as JSON.
//!
//! The reader opens with a [`Greeting`]. After each [`Request`] it asks for the files that it needs,
//! one at a time, and then answers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Detail, FileOffset, PdbMethod, Storage};

/// `main` calls [`serve`](crate::serve) when this is its first argument.
pub const READER_MODE: &str = "__symbols";

/// Whether the reader could confine itself.
pub(crate) type Greeting = Result<(), String>;

/// All but `Unwind` are about module 0.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Survey {
        patterns: Vec<String>,
    },
    NamesNear {
        pattern: String,
    },
    Locate {
        offsets: Vec<FileOffset>,
        detail: Detail,
    },
    /// The module is a perf map.
    LocateGenerated {
        addresses: Vec<u64>,
    },
    /// The module is a portable PDB, or an assembly with one in it.
    MethodSource {
        method: PdbMethod,
    },
    NameVariable {
        storage: Storage,
    },
    SymbolOffsets {
        names: Vec<String>,
    },
    /// The stack's bytes follow as a message of their own. Module `i` is the file of mapping `i`.
    Unwind {
        mappings: Vec<Mapping>,
        pc: u64,
        sp: u64,
        registers: Option<Vec<u64>>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Mapping {
    pub addresses: Range<u64>,
    pub offset: FileOffset,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply<T> {
    /// Answered by an `Option<FileId>`, with the descriptor if there is one.
    Need {
        module: usize,
        file: Wanted,
    },
    Done(Result<T, String>),
}

/// The reader never names a path: the agent builds it from these parts.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Wanted {
    Module,
    DebugByBuildId(Vec<u8>),
    DebugByLink { name: String, folder: DebugFolder },
}

/// Where debuggers look for the file that `.gnu_debuglink` names.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum DebugFolder {
    Beside,
    Hidden,
    Global,
}

/// Tells when a parsed file can be used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct FileId {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified: (i64, i64),
    /// A file's owner can set `modified` back, but not this.
    pub changed: (i64, i64),
}

pub(crate) fn encode(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).expect("messages hold only what JSON can express")
}
