//! The harness for end-to-end tests and benchmarks: the built loopmon, real probes, real processes.
//!
//! ```no_run
//! use loopmon_tests::{Host, fixtures};
//!
//! let host = Host::shared();
//! let mut target = host.start(fixtures::loops());
//! let mut watch = host.watch(&[&target], "--action kill --patience 100ms");
//! target.send("cycle 6 10");
//! assert_eq!(watch.incident("ended")["pid"], target.pid());
//! ```
//!
//! Every wait is for a condition, and panics after [`DEADLINE`] with what was seen until then.

mod agent;
mod binary;
mod cgroup;
mod check;
mod compile;
mod fastcgi;
pub mod fixtures;
pub mod generated;
mod host;
mod http;
mod json;
mod lines;
mod mount;
mod ongoing;
mod process;
pub mod procfs;
mod prometheus;
pub mod runtimes;
mod service;
pub mod shop;
mod wait;
mod watch;

pub use agent::Agent;
pub use cgroup::Cgroup;
pub use check::Check;
pub use compile::{Fixture, as_owner, cache_folder, python_packages};
pub use host::Host;
pub use http::Get;
pub use json::Json;
pub use mount::Tmpfs;
pub use nix::sys::signal::Signal;
pub use ongoing::OngoingCheck;
pub use process::{Finished, Process};
pub use prometheus::{Prometheus, listening_port};
pub use service::{Request, Service};
pub use wait::{DEADLINE, wait_until};
pub use watch::Watch;

/// A process or thread id.
pub type Pid = i32;
