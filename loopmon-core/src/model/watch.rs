//! What to watch, and how.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Pid, Policy};

/// Also how the probes know a watch.
pub type WatchId = u32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchSpec {
    pub name: String,
    pub target: Target,
    /// Globs of the functions to time.
    pub functions: Vec<String>,
    pub policy: Policy,
}

impl WatchSpec {
    pub fn check(&self) -> Result<(), String> {
        match self.target {
            Target::Host if self.policy.action.touches_process() => Err(
                "a watch of the whole host can only report or ask; name the services that loopmon may end"
                    .into(),
            ),
            Target::Host if !self.functions.is_empty() => {
                Err("a watch of the whole host times no functions; name the service that has them".into())
            }
            _ => Ok(()),
        }
    }
}

/// Some processes, with their present and future descendants.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Processes(Vec<Identity>),
    Exe(PathBuf),
    /// A systemd unit's name, or a glob.
    Unit(String),
    Cgroup(PathBuf),
    Host,
}

impl Target {
    /// A process belongs to the watch whose target names it most closely.
    pub fn closeness(&self) -> u8 {
        match self {
            Self::Processes(_) => 3,
            Self::Exe(_) => 2,
            Self::Unit(_) | Self::Cgroup(_) => 1,
            Self::Host => 0,
        }
    }

    pub fn default_name(&self) -> String {
        match self {
            Self::Exe(path) | Self::Cgroup(path) => {
                path.file_name().unwrap_or(path.as_os_str()).display().to_string()
            }
            Self::Unit(name) => name.trim_end_matches(".service").into(),
            Self::Host => "host".into(),
            Self::Processes(_) => self.to_string(),
        }
    }

    /// It takes in processes that start later, so it is never used up.
    pub fn is_standing(&self) -> bool {
        !matches!(self, Self::Processes(_))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Processes(roots) => {
                write!(
                    f,
                    "pid {}",
                    roots.iter().map(|root| root.pid.to_string()).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Exe(path) => write!(f, "exe {}", path.display()),
            Self::Unit(name) => write!(f, "unit {name}"),
            Self::Cgroup(path) => write!(f, "cgroup {}", path.display()),
            Self::Host => f.write_str("the whole host"),
        }
    }
}

/// Names one process for good, where a pid alone passes to others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub pid: Pid,
    /// In clock ticks since the boot.
    pub started: u64,
    /// The boot, and the pid namespace that `pid` belongs to.
    pub realm: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// `watch` or `demo`.
    Foreground,
    Configuration,
    Attached,
}

/// Commands that are given an incident. Each is a program and its arguments, or empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hooks {
    pub before: Vec<String>,
    pub after: Vec<String>,
    pub deadline: Duration,
}

impl Hooks {
    pub const LONGEST_DEADLINE: Duration = Duration::from_secs(60);
}

impl Default for Hooks {
    fn default() -> Self {
        Self { before: Vec::new(), after: Vec::new(), deadline: Duration::from_secs(10) }
    }
}
