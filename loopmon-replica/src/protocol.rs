//! What the agent and the replica say to each other. The replica asks, and the agent answers.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Report;

/// The most pages in one answer.
pub const MOST_PAGES: u32 = 64;
/// A file is read in pieces of this size.
pub const FILE_PIECE: usize = 16 << 10;
/// Of a path that a call is about. A longer one goes unnamed.
pub const LONGEST_SUBJECT: usize = 400;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered with [`Start`]. The replica's own memory, which the target's must not overlap.
    Hello {
        own_memory: Vec<Range<u64>>,
    },
    /// Answered with the raw bytes of as many of the pages as can be read.
    Pages {
        address: u64,
        count: u32,
    },
    /// Answered with a [`Descriptor`].
    Descriptor(i32),
    /// Answered with up to [`FILE_PIECE`] raw bytes.
    ReadFile {
        descriptor: i32,
        offset: u64,
    },
    /// Answered with the [`ReadyEvent`]s that `epoll_wait` would give, or `None` if that is not known.
    ReadyEvents {
        epoll: i32,
    },
    /// Answered with whether the thread is sure to find no such path.
    IsMissing(String),
    /// Answered with the error that this system call keeps giving the live thread, if it does.
    UsualError {
        call: u32,
        descriptor: Option<i32>,
    },
    Done(Box<Report>),
    /// It could not confine itself.
    Failed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub task: Task,
    /// Of CPU time.
    pub budget: Duration,
    pub cpu: Cpu,
    pub regions: Vec<Region>,
    pub knowledge: Knowledge,
    /// As the target's own namespace numbers them.
    pub pid: i32,
    pub tid: i32,
    /// Its monotonic clock, which a time namespace can offset.
    pub uptime: Duration,
    /// Private memory that the kernel writes, such as the thread's rseq area.
    pub kernel_written: Vec<Range<u64>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    /// Run until the whole state recurs.
    Recur,
    /// Trace the comparisons, and fast-forward. `capacities` are the addresses of comparisons that an
    /// earlier trace found to be a container's test for being full.
    Trace { capacities: Vec<u64> },
    /// A short trace with no fast-forward. It can only confirm what a whole one found.
    Glance { capacities: Vec<u64> },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cpu {
    /// In the order of their encoding: rax, rcx, rdx, rbx, rsp, and so on.
    pub registers: [u64; 16],
    pub pc: u64,
    pub flags: u64,
    pub thread_pointer: u64,
    /// The floating-point and vector state, in XSAVE's standard format.
    pub extended: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub addresses: Range<u64>,
    pub is_readable: bool,
    pub is_writable: bool,
    pub is_executable: bool,
    pub backing: Backing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backing {
    Anonymous,
    /// The area that `brk` moves the end of.
    Heap,
    /// The main thread's, which grows by itself.
    Stack,
    /// Part of the program or a library.
    Module,
    /// A private mapping of any other file, whose unwritten pages follow the file.
    File,
    Shared,
    Vdso,
}

/// What is known of the target's runtime, so that its bookkeeping is not taken for progress.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Knowledge {
    /// Functions that run, but whose comparisons and reads do not count: allocators and collectors.
    pub muted: Vec<u64>,
    /// Code whose functions are all muted.
    pub muted_code: Vec<Range<u64>>,
    /// A collector's allocator, which takes a size in rax. It is answered with zeros that are never reused.
    pub allocator: Option<u64>,
    /// Functions that return 0 at once, because they can wait for threads that the replica lacks.
    pub skipped: Vec<u64>,
    /// Made-up addresses, and the functions that they stand for.
    pub aliases: Vec<(u64, u64)>,
    /// Bytes to overwrite first, as to switch a collector off.
    pub patches: Vec<(u64, Vec<u8>)>,
    /// An interpreter's main function, whose 16-bit inline-cache counters are held still.
    pub counting_interpreter: Option<Range<u64>>,
    /// The register through which generated code reaches the runtime's own state.
    pub state_register: Option<u8>,
    /// Where that state holds the end of the stack, if the runtime keeps stacks in its heap.
    pub stack_top_offset: Option<u64>,
    /// Flags of the runtime's that the program's own code tests, and that it does not wait for.
    pub own_flags: Vec<u64>,
    /// The bytecode of each interpreted call on the stack, outermost first.
    pub bytecode: Vec<Range<u64>>,
    /// It runs the program as bytecode, so one of its own loops holds the program's.
    pub interprets: bool,
    /// The language cannot order addresses, so a comparison of two is the runtime's.
    pub hides_addresses: bool,
    /// An integer that overflows becomes a float, and the program goes on.
    pub widens_integers: bool,
    /// A reference may be 32 bits wide: an address, or an eighth of one.
    pub compresses_addresses: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Descriptor {
    pub kind: DescriptorKind,
    /// What `poll` would report, where that can be learned without harm.
    pub ready: Option<i16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DescriptorKind {
    Closed,
    /// A regular file that may be read for it.
    File {
        position: u64,
        size: u64,
    },
    /// A read gives end of file.
    Ended,
    /// There is nothing to read yet.
    Empty {
        blocks: bool,
    },
    HasData,
    /// Only the live thread can tell what a read gives.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadyEvent {
    pub descriptor: i32,
    pub events: u32,
    pub data: u64,
}

impl Knowledge {
    /// Only what leaves the target's code and data as they are, or else marks the run as no proof.
    pub fn without_changes(&self) -> Self {
        Self {
            allocator: None,
            aliases: Vec::new(),
            patches: Vec::new(),
            counting_interpreter: None,
            ..self.clone()
        }
    }
}
