//! Looks at one thread and returns evidence. It is the only stage that pauses a target.

mod activity;
mod arch;
mod escape;
mod job_control;
mod live;
mod loop_frame;
mod moment;
mod names;
mod pause;
mod presence;
pub mod refusals;
mod replica;
mod runtimes;
mod seccomp;
mod stack;
mod surroundings;
mod variables;
mod waits;

pub use activity::{ObservedActivity, observe, observe_all, percent};
pub use escape::shares_locals;
pub use goroutine::{Goroutine, busiest_goroutine};
pub use job_control::DeferredStop;
pub use live::{Profile, Subject};
pub use loop_frame::{FirstSight, depth_of};
pub use moment::{StillMoment, at_a_still_moment};
pub use names::name_finding;
pub use pause::PauseError;
pub use presence::is_on_stack;
pub use replica::{Limits, MemoryPool, ReplicaError, Replicator};
use runtimes::go::goroutine;
pub use runtimes::go::list_goroutines;
pub use runtimes::{Bytecode, Language, Runtime, ThreadReader};
pub use stack::{Stack, StackError, name_addresses};
pub use surroundings::surroundings;
pub use variables::VariableNamer;
pub use waits::{chain_from, chain_through, chains_to};
