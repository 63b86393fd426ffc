//! The TARGET flags. The command that takes them declares their group, `target`.

use std::path::{PathBuf, absolute};

use anyhow::{Result, ensure};
use clap::error::ErrorKind;
use clap::{Args, value_parser};

use crate::model::{Pid, Policy, Target, WatchSpec, settings};
use crate::process::{Process, own_pid};

#[derive(Args)]
#[group(skip)]
pub struct TargetArguments {
    /// A process, with its descendants
    #[arg(long, group = "target", num_args = 1.., value_parser = value_parser!(i32).range(1..))]
    pub pid: Vec<i32>,
    /// Every process that runs this program, with its descendants
    #[arg(long, group = "target", value_name = "PATH")]
    exe: Option<PathBuf>,
    /// Every process of this systemd unit; it may be a glob
    #[arg(long, group = "target", value_name = "NAME", value_parser = settings::unit)]
    unit: Option<String>,
    /// Every process in this cgroup or below it
    #[arg(long, group = "target", value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// Every process on the host
    #[arg(long, group = "target")]
    host: bool,
}

impl TargetArguments {
    pub const FLAGS: [&str; 5] = ["pid", "exe", "unit", "cgroup", "host"];

    /// Any but `--pid`.
    pub fn standing_target(&self) -> Result<Option<Target>> {
        Ok(match self {
            // A bare name is looked up as a shell would.
            Self { exe: Some(path), .. } if !path.exists() && path.components().count() == 1 => {
                Some(Target::Exe(which::which(path).or_else(|_| absolute(path))?))
            }
            Self { exe: Some(path), .. } => Some(Target::Exe(absolute(path)?)),
            Self { unit: Some(name), .. } => Some(Target::Unit(name.clone())),
            Self { cgroup: Some(path), .. } if path.is_dir() => Some(Target::Cgroup(absolute(path)?)),
            Self { cgroup: Some(path), .. } => Some(Target::Cgroup(PathBuf::from("/").join(path))),
            Self { host, .. } => host.then_some(Target::Host),
        })
    }

    pub fn is_given(&self) -> bool {
        !self.pid.is_empty() || self.standing_target().is_ok_and(|target| target.is_some())
    }

    pub fn named(&self) -> Result<(String, Target)> {
        self.standing_target()?
            .map_or_else(|| processes(self.pid.clone()), |target| Ok((target.default_name(), target)))
    }

    pub fn into_spec(self, functions: Vec<String>, policy: Policy) -> Result<WatchSpec> {
        let (name, target) = self.named()?;
        let spec = WatchSpec { name, target, functions, policy };
        if let Err(why) = spec.check() {
            clap::Error::raw(ErrorKind::ArgumentConflict, why + "\n").exit();
        }
        Ok(spec)
    }
}

/// They go by the name of the lowest pid.
fn processes(mut pids: Vec<i32>) -> Result<(String, Target)> {
    pids.sort_unstable();
    pids.dedup();
    let (mut name, mut roots) = (None, Vec::new());
    for pid in pids.into_iter().map(Pid) {
        let root = Process::open(pid)?;
        ensure!(!root.is_kernel_thread()?, "pid {pid} is a kernel thread, which has no program");
        ensure!(pid != own_pid(), "pid {pid} is loopmon itself; give the service's pid");
        name.get_or_insert(root.name()?);
        roots.push(root.identity()?);
    }
    Ok((name.unwrap_or_default(), Target::Processes(roots)))
}
