//! What every runtime has: a chain of calls for each thread, each at a position in some code.

use loopmon_core::model::{Frame, WaitKind};
use loopmon_symbols::StackFrame;

use crate::code::Code;
use crate::{Cancellation, Linker, Memory, Patch, Value, Variable};

/// A deeper stack is cut off at its outer end.
pub const MOST_CALLS: usize = 128;

/// A thread at one moment. Its stack is read through [`Memory`].
#[derive(Clone, Debug, Default)]
pub struct Still {
    /// In its own pid namespace.
    pub tid: i32,
    pub pc: u64,
    pub sp: u64,
    /// By DWARF number. A sleeping thread's are not known.
    pub registers: Option<Vec<u64>>,
    /// Unwound as native code, innermost first: exact up to and including the first frame in generated code.
    /// Empty during the pause.
    pub frames: Vec<StackFrame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// What [`Reader::code`] takes. It is the same for each call of one function, whichever tier runs it, at
    /// least until a collector moves it.
    pub code: u64,
    /// As [`Code`] counts. `None` where only the function is known.
    pub position: Option<u64>,
    /// The address of its frame. Inlined calls share one.
    pub frame: u64,
    /// The word in which an interpreter keeps `position` current at every instruction, if it does. It can be
    /// watched while the thread runs on.
    pub cursor: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Calls {
    /// Innermost first.
    pub list: Vec<Call>,
    /// The list reaches the thread's outermost call, and lacks none between.
    pub is_whole: bool,
}

/// A match of a regular expression that is under way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RegexMatch {
    pub pattern: Option<String>,
    pub subject_length: Option<u64>,
}

/// A thread that sleeps on a futex.
#[derive(Clone, Copy, Debug)]
pub struct Sleeper {
    /// In its own pid namespace.
    pub tid: i32,
    pub sp: u64,
    pub futex: u64,
    pub has_timeout: bool,
    /// It is the first thread of its process, or has that thread's name.
    pub may_be_main: bool,
}

/// What a runtime's records say that a thread waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Awaited {
    pub kind: WaitKind,
    /// As the object of "waits for".
    pub object: String,
    /// The threads of which one holds it, by their ids in their own namespace. Empty where that is not recorded.
    pub owners: Vec<i32>,
}

impl Awaited {
    pub fn new(kind: WaitKind, object: impl Into<String>, owners: impl IntoIterator<Item = i32>) -> Self {
        Self { kind, object: object.into(), owners: owners.into_iter().collect() }
    }
}

pub trait Reader: Send + Sync {
    /// The runtime and its version, as in "CPython 3.11".
    fn describe(&self) -> String;

    /// The name of the file that holds the runtime's own machine code.
    fn module(&self) -> &str;

    /// The native function that runs an interpreter's instructions, if it has one.
    fn evaluator(&self) -> Option<&'static str> {
        None
    }

    /// The runtime's record of the thread with this id in its own pid namespace, found before the pause.
    /// `None` if it runs none of the program's code. A reader that needs no record returns any number.
    fn thread_state(&self, tid: i32, memory: &Memory) -> Option<u64>;

    /// Runs during the pause, and reads whatever [`Self::calls`] must see as of that moment. The first 64 KB of
    /// the native stack are held already.
    fn hold(&self, state: u64, still: &Still, memory: &Memory);

    /// Runs after the pause. A reader that has variables is asked during the pause too.
    fn calls(&self, state: u64, still: &Still, memory: &Memory) -> Calls;

    /// `linker` reaches the target's files, for lines that are not in its memory.
    fn code(&self, code: u64, memory: &Memory, linker: &Linker) -> Option<Code>;

    fn has_variables(&self) -> bool {
        false
    }

    /// A call's arguments and locals, in the source's order. It runs during the pause.
    fn variables(&self, _call: &Call, _memory: &Memory) -> Vec<Variable> {
        Vec::new()
    }

    /// The iterators that its neighbours in `calls` keep for it, as Ruby's `each` does. They join its `variables`.
    fn iterators(
        &self,
        _call: &Call,
        _calls: &[Call],
        _variables: &[Variable],
        _memory: &Memory,
    ) -> Vec<Variable> {
        Vec::new()
    }

    /// What the loops around a call's position use besides its variables: globals, and the numbers that they
    /// compare with, each named as it is written. It runs after the pause.
    fn surroundings(&self, _call: &Call, _memory: &Memory) -> Vec<Variable> {
        Vec::new()
    }

    /// A variable's value as a short text, with a container's first items, which are secrets of the program's.
    /// It runs after the pause. `None` if the reader can say no more than the value does.
    fn text(&self, _value: &Value, _memory: &Memory) -> Option<String> {
        None
    }

    /// The position in the word that was read at a cursor.
    fn position(&self, word: u64) -> u64 {
        word
    }

    /// The bits of that word which hold it.
    fn position_mask(&self) -> u64 {
        u64::MAX
    }

    /// The match that the thread is in, where its engine is not written in the program's language. It runs
    /// after the pause. `native` has the names of the innermost native frames.
    fn regex(
        &self,
        _calls: &Calls,
        _still: &Still,
        _native: &[Frame],
        _memory: &Memory,
    ) -> Option<RegexMatch> {
        None
    }

    /// The program's own name for a thread, of which the kernel has only `short`.
    fn thread_name(&self, _state: u64, _short: &str, _memory: &Memory) -> Option<String> {
        None
    }

    /// An answer for each sleeper whose wait the runtime knows better than the kernel does. Nothing is paused.
    fn waits(&self, _sleepers: &[Sleeper], _memory: &Memory, _linker: &Linker) -> Vec<(i32, Awaited)> {
        Vec::new()
    }

    /// The error says why a call of this thread cannot be cancelled.
    fn cancellation(&self, _tid: i32, _memory: &Memory) -> Result<Cancellation, String> {
        Err(format!("loopmon cannot cancel a call in {}", self.describe()))
    }

    /// It runs during the pause. `holder` names the function with the loop.
    fn patches(&self, _tid: i32, _holder: &str, _memory: &Memory) -> Result<Vec<Patch>, String> {
        Err(crate::cancel::UNSURE.into())
    }

    /// The statement that a database server's process is running.
    fn statement(&self, _memory: &Memory) -> Option<String> {
        None
    }
}
