//! A timed call that has not returned.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use loopmon_common::{CallKey, FileOffset};

use super::{Argument, FunctionId, Pid, Tid};

/// `app::api::handle` also goes by `api::handle` and `handle`, as it does for `--function`.
pub fn names_of(function: &str) -> impl Iterator<Item = &str> {
    let tails = function.match_indices([':', '.']).map(|(at, _)| &function[at + 1..]);
    std::iter::once(function).chain(tails)
}

pub fn goes_by(function: &str, name: &str) -> bool {
    names_of(function).any(|form| form == name)
}

/// What runs a call. A goroutine moves between threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Worker {
    Thread(Tid),
    /// By the address of its `g`.
    Goroutine(u64),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub key: CallKey,
    /// The function's name.
    pub name: Arc<str>,
    /// On the monotonic clock. With the key, it tells this call from every other.
    pub started: Duration,
    /// The thread that began it.
    pub tid: Tid,
    pub frame: CallFrame,
    /// The code that can run in its frame, in its module. Empty when that is not known.
    pub code: Arc<[Range<FileOffset>]>,
    pub arguments: Vec<Argument>,
}

/// Where on the stack a call stands for as long as it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallFrame {
    Function {
        /// The stack pointer at its entry. On x86-64, the return address is there.
        slot: u64,
        return_address: u64,
    },
    /// As a function's, with the slot counted down from the top of the goroutine's stack.
    GoFunction {
        depth: u64,
        return_address: u64,
    },
    Scope {
        guard: u64,
    },
    /// A request has no frame. It is open until it is answered, and `key.frame` is its id.
    Request {
        connection: u64,
        /// Its worker serves nothing else until it is answered. An event loop may be busy with other things.
        is_exclusive: bool,
    },
}

impl CallFrame {
    /// An exception or `longjmp` leaves a call's record open, but not its frame whole. `word` reads the stack,
    /// where the machine's calls push their return address.
    pub fn is_intact(self, sp: u64, stack_top: u64, word: Option<impl Fn(u64) -> Option<u64>>) -> bool {
        const RED_ZONE: u64 = 128;
        let (slot, return_address) = match self {
            Self::Function { slot, return_address } => (slot, return_address),
            Self::GoFunction { depth, return_address } => (stack_top.wrapping_sub(depth), return_address),
            Self::Scope { guard } => return sp.saturating_sub(RED_ZONE) <= guard,
            Self::Request { .. } => return true,
        };
        sp <= slot && word.is_none_or(|word| word(slot) == Some(return_address))
    }
}

impl Call {
    pub fn pid(&self) -> Pid {
        Pid(self.key.pid.cast_signed())
    }

    pub fn function(&self) -> FunctionId {
        FunctionId(self.key.function)
    }

    pub fn worker(&self) -> Worker {
        match self.key.goroutine {
            0 => Worker::Thread(self.tid),
            address => Worker::Goroutine(address),
        }
    }

    /// Whether its worker is sure to be within it for as long as it is open.
    pub fn holds_worker(&self) -> bool {
        !matches!(self.frame, CallFrame::Request { is_exclusive: false, .. })
    }

    pub fn is(&self, other: &Self) -> bool {
        (self.key, self.started) == (other.key, other.started)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct FinishedCall {
    pub pid: Pid,
    pub worker: Worker,
    pub function: FunctionId,
    pub started: Duration,
    pub returned: Duration,
}
