//! Where CPython keeps things, by version, on 64-bit Linux. The offsets are those of its own headers.

/// In `PyThreadState`.
pub(super) const NEXT_THREAD: u64 = 8;
pub(super) const THREADS_INTERPRETER: u64 = 16;
/// The newest version whose opcodes and objects are known.
pub(super) const NEWEST: u8 = 15;
/// The size of `PyObject` where there is a GIL.
const HEADER: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub minor: u8,
    /// The size of `PyObject`, which ends with the type. An object's own fields follow, its length first.
    pub header: u64,
    /// In `_PyRuntime`.
    pub first_interpreter: u64,
    /// In `PyInterpreterState`.
    pub next_interpreter: u64,
    pub first_thread: u64,
    /// In `PyThreadState`: its `pthread_t`, and its innermost frame or else its `_PyCFrame`.
    pub thread_id: u64,
    pub current_frame: u64,
    pub frame_in_cframe: Option<u64>,
    pub frame: FrameLayout,
    pub code: CodeLayout,
    /// In `PyHeapTypeObject`, past the header: the names of its instances' attributes.
    pub shared_keys: u64,
    /// In a generator, past the header. Before 3.11 the frame lies elsewhere, and this points to it.
    pub generators_frame: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FrameLayout {
    pub caller: u64,
    pub code: u64,
    pub cursor: u64,
    pub owner: Option<u64>,
    /// `None` in a frame that only checks what `__init__` returns.
    pub function: Option<u64>,
    pub globals: u64,
    /// The dict that holds the variables of a module or a class.
    pub namespace: u64,
    /// The variables, and after them the value stack.
    pub slots: u64,
    /// Which copy of the instructions it runs, where each thread has its own.
    pub copy: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CodeLayout {
    pub file: u64,
    pub name: u64,
    pub first_line: u64,
    pub line_table: u64,
    pub instructions: u64,
    pub copies: Option<u64>,
    pub flags: u64,
    pub stack_size: u64,
    /// The tuples that name the variables. Before 3.11 cells and free variables have their own.
    pub slot_names: [Option<u64>; 3],
    /// The tuple that names the globals and attributes.
    pub other_names: u64,
    pub handlers: Option<u64>,
}

impl Layout {
    /// From 3.13 on, what the process publishes is laid over this.
    pub fn of(minor: u8) -> Option<Self> {
        let v10 = FrameLayout { cursor: 96, slots: 352, ..V8.frame };
        let v13 = FrameLayout { function: Some(16), ..V12.frame };
        let layout = match minor {
            ..8 => return None,
            8 | 9 => V8,
            10 => Self { frame: v10, ..V8 },
            11 => V11,
            12 => V12,
            13 | 14 => Self { frame_in_cframe: None, frame: v13, ..V12 },
            15.. => Self { frame_in_cframe: None, frame: v13, shared_keys: 872, ..V12 },
        };
        Some(Self { minor, ..layout })
    }

    pub fn is_free_threaded(&self) -> bool {
        self.header > HEADER
    }
}

const V8: Layout = Layout {
    minor: 8,
    header: HEADER,
    first_interpreter: 32,
    next_interpreter: 0,
    first_thread: 8,
    thread_id: 176,
    current_frame: 24,
    frame_in_cframe: None,
    frame: FrameLayout {
        caller: 24,
        code: 32,
        cursor: 104,
        owner: None,
        function: None,
        globals: 48,
        namespace: 56,
        slots: 360,
        copy: None,
    },
    code: CodeLayout {
        file: 104,
        name: 112,
        first_line: 40,
        line_table: 120,
        instructions: 48,
        copies: None,
        flags: 36,
        stack_size: 32,
        slot_names: [Some(72), Some(88), Some(80)],
        other_names: 64,
        handlers: None,
    },
    shared_keys: 856,
    generators_frame: 0,
};

const V11: Layout = Layout {
    first_interpreter: 40,
    first_thread: 16,
    thread_id: 152,
    current_frame: 56,
    frame_in_cframe: Some(8),
    frame: FrameLayout { caller: 48, cursor: 56, globals: 8, namespace: 24, slots: 72, ..V8.frame },
    code: CodeLayout {
        file: 112,
        name: 120,
        first_line: 72,
        line_table: 136,
        instructions: 184,
        copies: None,
        flags: 48,
        stack_size: 68,
        slot_names: [Some(96), None, None],
        other_names: 32,
        handlers: Some(40),
    },
    generators_frame: 64,
    ..V8
};

const V12: Layout = Layout {
    first_thread: 72,
    thread_id: 136,
    frame_in_cframe: Some(0),
    frame: FrameLayout { caller: 8, code: 0, owner: Some(70), globals: 24, namespace: 40, ..V11.frame },
    code: CodeLayout { first_line: 68, instructions: 192, stack_size: 64, ..V11.code },
    shared_keys: 864,
    generators_frame: 56,
    ..V11
};
