//! Which processes a target names.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Result, bail, ensure};
use wildmatch::WildMatch;

use super::Process;
use super::cgroup::{self, Cgroup};
use super::tree::{Listed, all_processes};
use loopmon_core::model::{Identity, Pid, Target};

pub enum Selector {
    Processes(Vec<Identity>),
    Exe(PathBuf),
    Unit(WildMatch),
    Cgroup(Cgroup),
    Host,
}

impl Selector {
    pub fn new(target: &Target) -> Self {
        match target {
            Target::Processes(roots) => {
                Self::Processes(roots.iter().filter(|root| root.realm == super::realm()).cloned().collect())
            }
            Target::Exe(path) => Self::Exe(path.clone()),
            Target::Unit(name) => Self::Unit(WildMatch::new(&cgroup::full_unit_name(name))),
            Target::Cgroup(path) => Self::Cgroup(Cgroup::at(path)),
            Target::Host => Self::Host,
        }
    }

    /// False for particular processes that are all gone.
    pub fn may_match(&self) -> bool {
        let Self::Processes(roots) = self else { return true };
        roots.iter().filter_map(|root| Listed::of(root.pid)).any(|process| self.names(&process))
    }

    /// By itself, and not as a descendant. Since the pid may have passed on, [`Listed::open`] comes after this.
    pub fn names(&self, process: &Listed) -> bool {
        self.depth(process).is_some()
    }

    /// If it names the process: how far down the process's cgroup path it reaches. A glob counts for less.
    pub fn depth(&self, process: &Listed) -> Option<usize> {
        let memberships = || {
            String::from_utf8_lossy(&fs::read(format!("/proc/{}/cgroup", process.pid)).unwrap_or_default())
                .into_owned()
        };
        match self {
            Self::Processes(roots) => roots
                .iter()
                .any(|root| (root.pid, root.started) == (process.pid, process.started))
                .then_some(0),
            Self::Exe(path) => runs(process.pid, path).then_some(0),
            Self::Unit(glob) => {
                let levels = cgroup::system_units(cgroup::main_path(&memberships())?)
                    .position(|unit| glob.matches(unit))?;
                Some(2 * levels + usize::from(!glob.to_string().contains(['*', '?'])))
            }
            Self::Cgroup(cgroup) => cgroup.holds(&memberships()).then(|| 2 * cgroup.levels() + 1),
            Self::Host => Some(0),
        }
    }

    /// With their descendants, parents first.
    pub fn select(&self) -> io::Result<Vec<Process>> {
        let mut chosen = std::collections::HashSet::new();
        let mut all = all_processes()?;
        all.retain(|process| {
            (chosen.contains(&process.parent) || self.names(process)) && chosen.insert(process.pid)
        });
        Ok(all.iter().filter_map(Listed::open).filter(|process| !process.is_loopmons_own()).collect())
    }
}

/// The path is the process's own view of it, so one in a container counts, and so does one that was
/// replaced since. A link is followed each time, because a deployment may move it.
fn runs(pid: Pid, path: &Path) -> bool {
    let Ok(program) = fs::read_link(format!("/proc/{pid}/exe")) else { return false };
    let program = program.to_str().map(super::without_deleted).map_or(&*program, Path::new);
    program == path || path.canonicalize().is_ok_and(|real| real == program)
}

/// For a target that names no process now: whether that looks like a mistake.
pub fn check_vacant(target: &Target) -> Result<()> {
    match target {
        Target::Processes(_) => bail!("{target} has exited, or is a kernel thread or loopmon itself"),
        Target::Exe(path) => {
            ensure!(path.is_file(), "no process runs {}, and there is no such file", path.display());
            let mut start = [0; 2];
            let _ = fs::File::open(path).and_then(|mut file| io::Read::read(&mut file, &mut start));
            ensure!(
                start != *b"#!",
                "{} is a script, so its processes run its interpreter; name their unit, cgroup or pid",
                path.display()
            );
        }
        Target::Cgroup(path) => ensure!(Cgroup::at(path).exists(), "there is no cgroup {}", path.display()),
        Target::Unit(_) | Target::Host => {}
    }
    Ok(())
}
