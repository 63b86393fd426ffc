//! Identifiers that are easily mixed up.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A process, as loopmon's own pid namespace numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pid(pub i32);

/// A thread, as loopmon's own pid namespace numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Tid(pub i32);

impl Pid {
    pub fn main_thread(self) -> Tid {
        Tid(self.0)
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Tid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A watched process. Unlike its pid, the number is never given to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId(pub u64);

/// A timed function in one build of one file. Bounds are learned for each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FunctionKey {
    pub function: String,
    /// The file's name, without its folder.
    pub module: String,
    pub build: String,
}

impl FunctionKey {
    /// These stand in `build` for what a watch learns whatever its build. `module` is then the watch's name.
    pub const ROUTE: &str = "route";
    /// A function that held a thread and then returned.
    pub const HELD: &str = "held";
    /// The same, where the thread had looked stuck.
    pub const RECOVERED: &str = "recovered";

    pub fn of_watch(watch: &str, kind: &str, name: &str) -> Self {
        Self { function: name.into(), module: watch.into(), build: kind.into() }
    }

    pub fn is_place(&self) -> bool {
        [Self::HELD, Self::RECOVERED].contains(&self.build.as_str())
    }
}

/// Stands for a [`FunctionKey`] while loopmon runs. Ids are dense from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u32);
