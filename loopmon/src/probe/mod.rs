//! Loads the probes, attaches them, and drains what they record.

mod btf;
mod bursts;
mod calibrate;
mod calls;
mod detach;
pub mod exchanges;
mod failures;
mod lease;
mod life;
mod load;
mod log;
mod multi;
mod object;
mod open_calls;
#[cfg(target_arch = "x86_64")]
mod saved_registers;
mod seccomp;
mod syscall;
mod task_iterator;
mod traffic;
mod uprobes;

pub use bursts::Sampler;
pub use calls::{CallTable, Timed};
pub use failures::Failures;
pub use lease::{LeasedModule, NoLease};
pub use life::{Interest, Life, LifeEvent};
pub use load::{Probes, check_host, is_privileged, load};
pub use log::ProbeLog;
pub use open_calls::OpenCalls;
#[cfg(target_arch = "x86_64")]
pub use saved_registers::saved_registers;
pub use seccomp::filters_allow_restart;
pub use traffic::Traffic;
pub use uprobes::{Attachment, Uprobes};

/// Lets aya take a record that `loopmon-common` declares as plain bytes.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Plain<T>(T);

// SAFETY: `bytemuck::Pod` makes the same promise.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}
