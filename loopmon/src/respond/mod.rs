//! From a verdict to a signal: policy, guards, and CPU before and after.

mod case;
mod cpu;
mod fingerprint;
mod guards;
mod patience;
mod signal;

pub use case::{Case, Ending, Hook};
pub use cpu::{CpuHistory, CpuSample};
pub use fingerprint::{fingerprint, is_same_code, place_of};
pub use guards::{RateLimiter, Subject, objection};
pub use patience::{Streak, WorkClock};
pub use signal::send;
