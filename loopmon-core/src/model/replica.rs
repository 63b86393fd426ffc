//! Evidence from continuing a thread in a replica.

use std::time::Duration;

pub use loopmon_replica::{Finding, Report, Shape, Task};
use serde::{Deserialize, Serialize};

use super::Frame;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplicaEvidence {
    pub runs: Vec<Run>,
    /// Why no replica could run, with the remedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    pub surroundings: Surroundings,
    /// For the run that [`Self::telling_run`] picks.
    pub names: Names,
    /// For an interpreter whose bytecode can be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
}

/// What the exits of an interpreted loop test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    /// Its own variables, in a loop that touches nothing else.
    Locals,
    /// Its own variables, which the rest of the loop may compute from something shared.
    Variables,
    /// The state of an object that it holds, such as an iterator or a list, or a variable whose assignment it
    /// never reaches. An empty loop with no exit counts too, since only another thread could have a use for it.
    Object,
    /// A global, an attribute or a call's result, and nothing that the loop assigns.
    Shared,
    /// It does work, and has no exit.
    Absent,
    /// The loop is in native code that the interpreter called.
    Native,
}

/// Which replica to run next.
#[derive(Clone, Debug, PartialEq)]
pub struct RunPlan {
    /// How long the thread runs undisturbed first.
    pub delay: Duration,
    pub task: Task,
    pub budget: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub task: Task,
    pub budget: Duration,
    /// When the thread was paused, since the first run.
    pub at: Duration,
    pub took: Duration,
    /// Everything that it used and that can change was copied during that one pause.
    pub is_consistent: bool,
    /// The process's resident memory.
    pub resident: u64,
    pub report: Report,
}

/// What, outside the thread, could change its course.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Surroundings {
    pub other_threads: u32,
    /// Those of them that are the program's, and not its runtime's.
    pub other_program_threads: u32,
    /// Signals that have a handler, other than faults and requests to end.
    pub handlers: Vec<String>,
    /// They are the runtime's, and run none of the program's code.
    pub handlers_are_runtimes: bool,
    /// The requests to end for which the program has a handler of its own.
    #[serde(default)]
    pub ending_handlers: Vec<String>,
    /// The requests to end that its runtime handles, and may pass on to the program in the middle of a loop.
    #[serde(default)]
    pub relayed_handlers: Vec<String>,
    /// The signals that it handles, and that the kernel may be due to send it when some time has passed.
    #[serde(default)]
    pub alarms: Vec<String>,
    #[serde(default)]
    pub handles_faults: bool,
    /// A child can signal its parent, and write the files that they share.
    #[serde(default)]
    pub has_children: bool,
    /// Memory outside the thread's stack may point to a local variable that the loop tests.
    #[serde(default)]
    pub shares_locals: bool,
    pub has_timers: bool,
    /// The kernel may write its memory at any time, as for io_uring.
    pub has_asynchronous_io: bool,
    /// The code that runs is an interpreter's, so its comparisons are mostly not the program's.
    pub is_interpreted: bool,
    /// The live thread was seen to send or receive data.
    pub moves_data: bool,
    /// All that the live thread has written so far. A goroutine has no such count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes_written: Option<u64>,
    /// The descriptors that its calls were about.
    pub descriptors: Vec<DescriptorFacts>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DescriptorFacts {
    pub number: i32,
    pub name: String,
    /// Its end may not last: another process has the file open to write, or its other end can be opened by
    /// name, as a FIFO's or a pseudo-terminal's can.
    pub may_grow: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    pub place: Option<Frame>,
    /// Where the machine's code loops, if `place` is an interpreter's name for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine_place: Option<Frame>,
    /// Where variables can be named, one for each test of the shape, or for the closing one.
    pub tests: Vec<TestNames>,
    /// Likewise, one for each input of the shape.
    pub inputs: Vec<Option<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestNames {
    pub variable: Option<String>,
    pub bound: Option<String>,
    pub is_unsigned: bool,
}

impl Run {
    pub fn shape(&self) -> Option<&Shape> {
        match &self.report.finding {
            Finding::Cycle(shape) | Finding::Steady(shape) => Some(shape),
            _ => None,
        }
    }
}

impl ReplicaEvidence {
    /// The run that says most about a loop: an exit in sight, or else the last that found it repeating.
    pub fn telling_run(&self) -> Option<&Run> {
        let rank = |run: &&Run| match run.report.finding {
            Finding::Closing(_) => 2,
            Finding::Cycle(_) | Finding::Steady(_) => 1,
            _ => 0,
        };
        self.runs.iter().max_by_key(rank)
    }
}

impl Surroundings {
    /// Takes in a later reading. Whatever was there at either time counts.
    pub fn include(&mut self, later: Self) {
        self.other_threads = self.other_threads.max(later.other_threads);
        self.other_program_threads = self.other_program_threads.max(later.other_program_threads);
        self.has_children |= later.has_children;
        if self.alarms.is_empty() {
            self.alarms = later.alarms;
        }
        self.has_timers |= later.has_timers;
        self.has_asynchronous_io |= later.has_asynchronous_io;
        self.handlers.extend(
            later.handlers.into_iter().filter(|handler| !self.handlers.contains(handler)).collect::<Vec<_>>(),
        );
    }
}
