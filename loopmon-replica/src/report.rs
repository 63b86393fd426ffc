//! What one run of the replica found. It comes from a process that ran the target's code, so it can be
//! trusted only as far as the target can be trusted about itself.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub finding: Finding,
    pub outside: Outside,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// Every register and every byte came back to what it had been.
    Cycle(Shape),
    /// Its state changes, but nothing that decides its path gets nearer to an exit, however far ahead.
    Steady(Shape),
    /// A comparison is due to come out differently.
    Closing(Closing),
    /// Jumping ahead changed its path, or moved a comparison toward a change.
    SlowProgress {
        at: u64,
    },
    /// This comparison only tests whether a container is full. Trace again, with it among the capacities.
    Outgrows {
        at: u64,
    },
    /// It keeps reading memory or file contents that it had not read before.
    NewData,
    /// The values that this comparison sees follow no short pattern, or are computed from some that do not.
    Irregular {
        at: u64,
    },
    Stopped(Stop),
    /// Why there is no answer.
    Undecided(String),
}

/// Why the replica could not go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Exits,
    /// It makes a call that has an effect, or that brings it something new.
    Calls(u32),
    /// It would sleep in this call until something outside happens.
    Waits(u32),
    Faults {
        address: u64,
    },
    /// An instruction whose result does not follow from the state, or that cannot be translated.
    Instruction {
        at: u64,
    },
    OutOfMemory,
    OutOfTime,
}

/// What the loop took from outside its own memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outside {
    pub reads_clock: bool,
    /// It read the clock only on its way to the loop. That clock leaps, so the live thread may never get there.
    #[serde(default)]
    pub has_outrun_clock: bool,
    /// It sleeps or yields between passes.
    pub naps: bool,
    /// It makes a system call of any kind, or asks the processor about itself.
    pub asks: bool,
    pub calls: Vec<ServedCall>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServedCall {
    pub call: u32,
    pub descriptor: Option<i32>,
    /// The path that it looks up, or the address that it connects to.
    pub subject: Option<String>,
    pub result: CallResult,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallResult {
    /// Of a socket, a pipe or a device.
    EndOfStream,
    /// Of a regular file.
    EndOfFile,
    FileData,
    Error(i32),
    Ready,
    NothingReady,
}

/// A loop, as one stretch of its trace shows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// An instruction of the outermost function that runs in it, and that function's stack pointer.
    pub head: u64,
    pub stack_pointer: u64,
    /// More of that function's instructions that run in it, lowest first.
    pub body: Vec<u64>,
    /// How often `head` runs before everything repeats.
    pub iterations: u64,
    /// How many comparisons are made in that time.
    pub comparisons: u64,
    /// The most telling of them, those of the outermost function first.
    pub tests: Vec<Test>,
    /// Writable memory that it never writes, and that its decisions are computed from.
    pub inputs: Vec<Input>,
    /// The trace covers the whole cycle, so what follows is complete.
    pub is_whole: bool,
    pub reads_writable_memory: bool,
    /// An address that it reads in shared memory, in a mapped file, or that the kernel writes.
    pub reads_foreign: Option<u64>,
    pub writes_shared: bool,
    pub rewrites_code: bool,
    /// It runs `pause`, as a spin-wait does.
    pub has_spin_hint: bool,
    pub walk: Walk,
    /// It writes memory other than its stack.
    pub writes_memory: bool,
    /// It keeps writing memory that it had not touched, as a loop that allocates does.
    pub fills_memory: bool,
    pub recurses: bool,
    /// The comparisons that only test whether a growing container is full.
    pub capacities: Vec<u64>,
    /// A decision is computed from the clock.
    #[serde(default)]
    pub follows_clock: bool,
    /// It takes a lock or makes an atomic update, as code does that shares data with other threads.
    #[serde(default)]
    pub synchronizes: bool,
    /// Every branch of the outermost function goes both ways within the loop, so none of them leads out.
    #[serde(default)]
    pub has_no_exit: bool,
    /// Its walk round a ring does not look for a null link, so it may be meant to go round.
    #[serde(default)]
    pub expects_ring: bool,
    /// `None` unless the replica was told of the bytecode, and saw the whole loop.
    #[serde(default)]
    pub holder: Option<Holder>,
}

/// Which of the interpreted calls on the stack holds a loop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    /// None of their bytecode runs.
    Native,
    /// The outermost whose bytecode runs, and the stretches of it that do, by offset and in order.
    Call { depth: u32, runs: Vec<Range<u32>> },
}

/// How the addresses that the outermost function reads change from one iteration to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Walk {
    #[default]
    Still,
    /// Each comes from a pointer that it read at another of them.
    Ring,
    Scan,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub address: u64,
    /// The outermost function tests it and always finds the same: 0 or 1, or any value of a global variable.
    pub is_flag: bool,
    /// It lies on the thread's own stack.
    #[serde(default)]
    pub is_local: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Test {
    pub at: u64,
    pub is_outermost: bool,
    pub number: NumberKind,
    /// The operand that changes, if either does.
    pub variable: Operand,
    pub bound: Operand,
    pub motion: Motion,
    /// Of `variable`, as bits: a cycle's members, or consecutive values.
    pub values: Vec<u64>,
    pub bound_value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NumberKind {
    Integer { bytes: u8 },
    Float { bytes: u8 },
    Pointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Motion {
    Constant,
    Cycle {
        period: u64,
    },
    /// By equal steps.
    Moving,
}

/// Where a compared value comes from, so that debug information can name it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operand {
    /// By DWARF number.
    pub register: Option<u8>,
    pub address: Option<u64>,
    /// It is written into the instruction.
    pub is_immediate: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Closing {
    pub test: Test,
    /// How often the comparison is made, from the pause until it comes out differently.
    pub passes_left: f64,
    /// The thread came back to the same comparison afterwards, so an outer loop has more for it to do.
    pub is_inner: bool,
    /// Where the comparison follows the clock, the time that it waits for.
    pub clock_seconds: Option<f64>,
}
