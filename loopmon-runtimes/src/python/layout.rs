//! Where CPython keeps things, by version, on 64-bit Linux. The offsets are those of its own headers.

pub(super) const TYPE: usize = 8;
/// A string's or a bytes object's length, or a code object's number of instructions.
pub(super) const SIZE: usize = 16;
pub(super) const BYTES_DATA: u64 = 32;
pub(super) const STRING_STATE: usize = 32;
pub(super) const NEXT_THREAD: u64 = 8;
/// The `owner` of a frame that only marks a call from C.
pub(super) const OWNED_BY_C: u8 = 3;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// In `_PyRuntime`.
    pub first_interpreter: u64,
    /// In `PyInterpreterState`.
    pub next_interpreter: u64,
    pub first_thread: u64,
    /// In `PyThreadState`: its `pthread_t`, and the pointers that lead to its innermost frame.
    pub thread_id: u64,
    pub to_frame: &'static [u64],
    /// In a frame.
    pub caller: usize,
    pub code: usize,
    pub cursor: usize,
    pub owner: Option<usize>,
    /// In `PyCodeObject`.
    pub file: usize,
    pub name: usize,
    pub first_line: usize,
    pub line_table: usize,
    pub instructions: usize,
    /// Where the characters of an ASCII string start, and those of any other.
    pub ascii_data: u64,
    pub wide_data: u64,
}

impl Layout {
    pub fn of(minor: u8) -> Option<Self> {
        match minor {
            8 | 9 => Some(V8),
            10 => Some(Self { cursor: 96, ..V8 }),
            11 => Some(V11),
            12 => Some(V12),
            13 => Some(V13),
            _ => None,
        }
    }
}

const V8: Layout = Layout {
    first_interpreter: 32,
    next_interpreter: 0,
    first_thread: 8,
    thread_id: 176,
    to_frame: &[24],
    caller: 24,
    code: 32,
    cursor: 104,
    owner: None,
    file: 104,
    name: 112,
    first_line: 40,
    line_table: 120,
    instructions: 48,
    ascii_data: 48,
    wide_data: 72,
};

const V11: Layout = Layout {
    first_interpreter: 40,
    first_thread: 16,
    thread_id: 152,
    to_frame: &[56, 8],
    caller: 48,
    cursor: 56,
    file: 112,
    name: 120,
    first_line: 72,
    line_table: 136,
    instructions: 184,
    ..V8
};

const V12: Layout = Layout {
    first_thread: 72,
    thread_id: 136,
    to_frame: &[56, 0],
    caller: 8,
    code: 0,
    owner: Some(70),
    first_line: 68,
    instructions: 192,
    ascii_data: 40,
    wide_data: 56,
    ..V11
};

/// Its first three offsets may change with any release, so the process is asked for them.
const V13: Layout = Layout { thread_id: 152, to_frame: &[72], instructions: 200, ..V12 };

/// In the `_Py_DebugOffsets` at the start of 3.13's `_PyRuntime`.
pub(super) mod published {
    pub const IS_FREE_THREADED: usize = 16;
    pub const FIRST_INTERPRETER: usize = 40;
    pub const NEXT_INTERPRETER: usize = 64;
    pub const FIRST_THREAD: usize = 72;
    pub const BYTES: usize = 80;
}
