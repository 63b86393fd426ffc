//! The plain data that passes between stages.

mod call;
mod chain;
mod check;
mod counters;
mod cpu;
mod deadlock;
mod event;
mod evidence;
mod fingerprint;
mod goroutines;
mod ids;
mod incident;
mod judgement;
mod live;
mod look;
mod loop_frame;
mod marked;
mod number;
mod policy;
mod replica;
mod request;
pub mod rfc3339;
mod slow_counts;
mod stamped;
mod statistics;
mod status;
mod watch;

pub use call::*;
pub use chain::*;
pub use check::*;
pub use counters::*;
pub use cpu::*;
pub use deadlock::*;
pub use event::*;
pub use evidence::*;
pub use fingerprint::*;
pub use goroutines::*;
pub use ids::*;
pub use incident::*;
pub use judgement::*;
pub use live::*;
pub use look::*;
pub use loop_frame::*;
pub use marked::*;
pub use number::*;
pub use policy::*;
pub use replica::*;
pub use request::*;
pub use slow_counts::SlowCounts;
pub use stamped::*;
pub use statistics::*;
pub use status::*;
pub use watch::*;

/// The `schema` of every JSON object that loopmon prints.
pub const SCHEMA: u32 = 1;

/// To the microsecond, as the JSON has it.
pub fn milliseconds(duration: std::time::Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}

/// For bounds, which can be far below a microsecond.
pub fn exact_milliseconds(duration: std::time::Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

/// For a percentage. It is never `-0`.
pub fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0 + 0.0
}
