//! Looks at one thread and returns evidence. It is the only stage that pauses a target.

mod activity;
mod arch;
mod goroutine;
mod job_control;
mod pause;
mod presence;
mod stack;

pub use activity::{observe, percent};
pub use goroutine::Goroutine;
pub use job_control::DeferredStop;
pub use presence::is_on_stack;
pub use stack::{Stack, StackError, name_addresses};
