//! What the reader is asked, and what it answers. Every string here comes from a hostile file.

use std::ops::Range;

pub use loopmon_common::{FileOffset, NumberType};
use serde::{Deserialize, Serialize};

/// A general-purpose register, by its DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Register(pub u8);

/// A named number that a register holds at a probe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operand {
    pub name: String,
    pub register: Register,
    pub number_type: NumberType,
}

/// Everything in one file that can be probed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// Tells builds apart: the build id in hex, or a digest of the code where the file has none.
    pub build: String,
    pub is_go: bool,
    /// The file has no table of its own functions, only what it exports.
    pub is_stripped: bool,
    /// It imports a way to run another program or load a library, so a function may appear later.
    pub may_load_code: bool,
    pub functions: Vec<Function>,
    /// Functions that match a pattern but cannot be probed safely.
    pub refused: Vec<Refusal>,
    /// The indices of the patterns that matched a function or a scope here, refused ones too.
    pub matched_patterns: Vec<usize>,
    pub scopes: Vec<Scope>,
    pub variables: Vec<VariableMarker>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// Demangled, without a hash or a parameter list.
    pub name: String,
    /// It runs on a goroutine's stack. The C functions that cgo links into a Go program do not.
    pub is_go: bool,
    /// An instruction near its start that every call runs once.
    pub entry: FileOffset,
    /// The words that the call has added to its stack by then.
    pub entry_depth: u8,
    /// The instructions that leave it: returns, and tail jumps that could not be followed.
    pub exits: Vec<FileOffset>,
    /// The code that can run in its frame: its own, its cold parts, and its direct tail callees.
    pub code: Vec<Range<FileOffset>>,
    /// Its integer and pointer arguments that registers hold at the entry, six at most.
    pub arguments: Vec<Operand>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub function: String,
    pub reason: String,
}

/// All the copies of one `LOOPMON_CALL` name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    pub name: String,
    pub begins: Vec<ScopeEdge>,
    pub ends: Vec<ScopeEdge>,
    /// The code that can run while the scope is open. Empty when that could not be worked out.
    pub code: Vec<Range<FileOffset>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScopeEdge {
    pub offset: FileOffset,
    /// Holds the address of a stack variable, which pairs a begin with its end.
    pub guard: Register,
    /// At a begin, the values that the marker records, six at most.
    pub arguments: Vec<Operand>,
}

/// One copy of a `LOOPMON_IV` marker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VariableMarker {
    pub offset: FileOffset,
    pub variable: Operand,
    /// `==`, `!=`, `<`, `<=`, `>` or `>=`.
    pub comparison: String,
    pub bound: Operand,
    pub file: String,
    pub line: u32,
    /// The code of the function that holds it. Empty when that is not known.
    pub function_code: Vec<Range<FileOffset>>,
}

/// Where an instruction comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// How much to find out about an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    /// Its function alone.
    Symbol,
    /// Also its line, and the functions that are inlined there. Reading a file's DWARF for them can take seconds.
    Source,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// Inlined functions first, then the one that owns the frame. Empty when nothing is known.
    pub places: Vec<Place>,
    /// Where the function that owns the frame starts. Unwind tables give it in a stripped file.
    pub function_start: Option<FileOffset>,
}

/// A thread's registers, and a copy of its stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackSample {
    pub pc: u64,
    pub sp: u64,
    /// By DWARF number. A sleeping thread's are not known.
    pub registers: Option<Vec<u64>>,
    /// Memory from `sp` upward.
    pub stack: Vec<u8>,
}

impl StackSample {
    pub(crate) fn known_registers<const COUNT: usize>(&self) -> [Option<u64>; COUNT] {
        std::array::from_fn(|number| self.registers.as_ref()?.get(number).copied())
    }
}

/// An aarch64 return address without the signature that pointer authentication puts in its top bits.
pub const fn without_signature(return_address: u64) -> u64 {
    return_address & ((1 << 48) - 1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackFrame {
    /// The instruction in the innermost frame, and the return address in the others.
    pub pc: u64,
    pub sp: u64,
    /// The caller's stack pointer before its call, where the frame could be unwound.
    pub cfa: Option<u64>,
    /// What the frame pointer's register holds in this frame, where that is known.
    pub frame_pointer: Option<u64>,
    /// The way here from the innermost frame took a guess: frame pointers, or a scan. Otherwise
    /// everything in this frame is exact.
    pub guessed: bool,
}

/// Where a value is kept while the instruction `at` runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Storage {
    /// Vector registers too.
    Register { at: FileOffset, register: Register },
    /// In the frame that reaches from `sp` to `cfa`.
    Stack { at: FileOffset, address: u64, sp: u64, cfa: u64 },
    /// This far from the start of the file's first mapping. Another file's code may be what uses it.
    Static { at: Option<FileOffset>, distance: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VariableName {
    /// As the source would write it: `queue.slots[2]`.
    pub name: String,
    pub is_unsigned: bool,
}

/// The most frames that [`Symbols::unwind`](crate::Symbols::unwind) returns.
pub const MAX_FRAMES: usize = 4096;

/// A .NET method in a portable PDB.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PdbMethod {
    /// The offset and length of the PDB, if the file is an assembly that has it embedded.
    pub embedded: Option<(FileOffset, u32)>,
    /// What the assembly's CodeView record says that its PDB must have.
    pub id: [u8; 16],
    /// In the assembly's table of methods.
    pub row: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MethodSource {
    pub file: String,
    /// Where each statement starts in the method's IL, in order, and its line if that is in `file`.
    pub lines: Vec<(u32, Option<u32>)>,
}
