//! Where a probe goes and how its values are read, as the symbol reader tells the agent.

use serde::{Deserialize, Serialize};

/// A position in a file. Uprobes attach by it, and it is the same in every process that maps the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileOffset(pub u64);

/// How to read the low bytes of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NumberType {
    Signed {
        bytes: u8,
    },
    Unsigned {
        bytes: u8,
    },
    /// The bit pattern of a binary32 or binary64.
    Float {
        bytes: u8,
    },
    Pointer,
}
