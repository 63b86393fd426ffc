//! What each goroutine of a Go program is doing.

use serde::{Deserialize, Serialize};

use super::Frame;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Goroutines {
    /// The largest first.
    #[serde(rename = "goroutines", default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GoroutineGroup>,
    /// At most this many are in no group, for lack of time or room.
    #[serde(rename = "goroutines_left_out", default, skip_serializing_if = "is_zero")]
    pub left_out: u64,
}

/// Goroutines with the same state and the same stack.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GoroutineGroup {
    /// The lowest of their ids.
    pub id: u64,
    pub count: u64,
    /// `running`, `runnable`, `syscall`, or the runtime's reason for a wait, such as `chan receive`.
    pub state: String,
    /// Innermost first. It is empty for those that ran while they were read.
    pub stack: Vec<Frame>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl GoroutineGroup {
    /// The innermost call of the program's own or, failing that, the function that the goroutine was started with.
    pub fn place(&self) -> Option<&Frame> {
        fn name(frame: &Frame) -> &str {
            frame.function.as_deref().unwrap_or_default()
        }
        // A module's path starts with a host's name, and the standard library's paths never do.
        let is_programs = |frame: &&Frame| {
            let path = name(frame).split('[').next().unwrap_or_default();
            path.starts_with("main.") || path.split_once('/').is_some_and(|(first, _)| first.contains('.'))
        };
        let is_started =
            |frame: &&Frame| !name(frame).starts_with("runtime.") && !name(frame).contains(".gowrap");
        self.stack.iter().find(is_programs).or_else(|| self.stack.iter().rfind(is_started))
    }
}
