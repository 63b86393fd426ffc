//! Cgroups, and what their paths tell of units, containers and pods.

use std::path::{Path, PathBuf};

use super::Process;
use loopmon_core::model::Placement;

const CONTAINER_ID_DIGITS: usize = 64;
const POD_UID_LENGTH: usize = 36;

/// One cgroup with all below it.
pub struct Cgroup {
    /// The mount options of its version 1 hierarchy. `None` for the hierarchy that systemd uses.
    controllers: Option<Vec<String>>,
    is_unified: bool,
    path: PathBuf,
    folders: Vec<PathBuf>,
}

impl Cgroup {
    /// `path` is its folder, or its path as `/proc/PID/cgroup` gives it.
    pub fn at(path: &Path) -> Self {
        let mut mounts = procfs::process::Process::myself()
            .and_then(|own| own.mountinfo())
            .map_or(Vec::new(), |all| all.0);
        mounts.retain(|mount| mount.fs_type.starts_with("cgroup"));
        let real = path.canonicalize().unwrap_or(path.into());
        let holders =
            mounts.iter().filter_map(|mount| Some((mount, real.strip_prefix(&mount.mount_point).ok()?)));
        if let Some((mount, below)) = holders.max_by_key(|(mount, _)| mount.mount_point.as_os_str().len()) {
            let is_unified = mount.fs_type == "cgroup2";
            let option = |(name, value): (&String, &Option<String>)| {
                value.as_ref().map_or(name.clone(), |value| format!("{name}={value}"))
            };
            let controllers = (!is_unified).then(|| mount.super_options.iter().map(option).collect());
            return Self {
                controllers,
                is_unified,
                path: Path::new(&mount.root).join(below),
                folders: vec![real],
            };
        }
        let below = path.strip_prefix("/").unwrap_or(path);
        let folders = mounts.iter().map(|mount| mount.mount_point.join(below)).collect();
        Self { controllers: None, is_unified: false, path: Path::new("/").join(below), folders }
    }

    pub fn levels(&self) -> usize {
        self.path.components().count() - 1
    }

    pub fn exists(&self) -> bool {
        self.folders.iter().any(|folder| folder.is_dir())
    }

    /// `memberships` is a process's `cgroup` file.
    pub fn holds(&self, memberships: &str) -> bool {
        hierarchies(memberships).any(|(controllers, path)| {
            let is_same_hierarchy = match &self.controllers {
                Some(own) => controllers.split(',').any(|name| own.iter().any(|own| own == name)),
                None => controllers.is_empty() || !self.is_unified && controllers == "name=systemd",
            };
            is_same_hierarchy && Path::new(path).starts_with(&self.path)
        })
    }
}

/// Each as its controllers, which are none for version 2, and the process's path in it.
pub(super) fn hierarchies(memberships: &str) -> impl Iterator<Item = (&str, &str)> {
    memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'))
}

/// In the hierarchy that says most: systemd's or the unified one, unless it is at their root.
pub(super) fn main_path(memberships: &str) -> Option<&str> {
    let rank = |&(controllers, path): &(&str, &str)| {
        (path != "/", controllers.is_empty(), controllers == "name=systemd")
    };
    hierarchies(memberships).max_by_key(rank).map(|(_, path)| path)
}

pub(super) fn full_unit_name(name: &str) -> String {
    let has_type =
        [".service", ".scope", ".slice", ".socket", ".mount"].iter().any(|end| name.ends_with(end));
    if has_type { name.into() } else { format!("{name}.service") }
}

/// The slices, and the first unit. What lies below a unit is named by that unit, and not by the system.
pub(super) fn system_units(path: &str) -> impl Iterator<Item = &str> {
    let mut is_below_unit = false;
    path.split('/').take_while(move |name| {
        !std::mem::replace(&mut is_below_unit, name.ends_with(".service") || name.ends_with(".scope"))
    })
}

impl Process {
    pub fn placement(&self) -> Placement {
        let memberships = self.read("cgroup").unwrap_or_default();
        let cgroup = main_path(&String::from_utf8_lossy(&memberships)).map(str::to_owned);
        let path = cgroup.as_deref().unwrap_or_default();
        Placement {
            inner_pid: self.inner_pid().ok().flatten(),
            unit: system_units(path).find(|name| name.ends_with(".service")).map(str::to_owned),
            container: container_id(path).map(str::to_owned),
            pod: pod_uid(path),
            cgroup: cgroup.clone(),
        }
    }
}

/// Docker, containerd, CRI-O and Podman all put it in the path, bare or as `runtime-ID.scope`.
fn container_id(path: &str) -> Option<&str> {
    path.rsplit(['/', '-', '.', ':'])
        .find(|word| word.len() == CONTAINER_ID_DIGITS && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// The kubelet writes `podUID`, with underscores for hyphens in a slice's name. A static pod's has neither.
fn pod_uid(path: &str) -> Option<String> {
    path.match_indices("pod").find_map(|(at, word)| {
        let rest = &path[at + word.len()..];
        let uid = rest.split(|letter: char| !letter.is_ascii_hexdigit() && !"-_".contains(letter)).next()?;
        [POD_UID_LENGTH, POD_UID_LENGTH - 4].contains(&uid.len()).then(|| uid.replace('_', "-"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = "2c48913c-b29f-11e7-9350-020968147796";

    #[test]
    fn finds_the_container_and_the_pod_under_both_drivers() {
        let (id, slice) = ("ab12".repeat(16), POD.replace('-', "_"));
        for path in [
            format!("/kubepods/burstable/pod{POD}/{id}"),
            format!(
                "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{slice}.slice/cri-containerd-{id}.scope"
            ),
        ] {
            assert_eq!((container_id(&path), pod_uid(&path).as_deref()), (Some(&*id), Some(POD)));
        }
        let docker = format!("/system.slice/docker-{id}.scope");
        assert_eq!((container_id(&docker), pod_uid(&docker)), (Some(&*id), None));
        assert_eq!(container_id("/system.slice/podman.service"), None);
    }

    #[test]
    fn a_user_or_a_container_cannot_pass_for_a_system_unit() {
        let is_api = |path| system_units(path).any(|unit| unit == full_unit_name("api"));
        assert!(is_api("/system.slice/api.service") && is_api("/system.slice/api.service/workers"));
        assert!(!is_api("/user.slice/user-1000.slice/user@1000.service/app.slice/api.service"));
        assert!(!is_api("/system.slice/docker-1.scope/system.slice/api.service"));
    }

    #[test]
    fn a_cgroup_holds_those_below_it_and_not_its_namesakes() {
        let cgroup = Cgroup::at(Path::new("/shop/api"));
        assert!(cgroup.holds("0::/shop/api\n") && cgroup.holds("1:name=systemd:/shop/api/worker\n0::/\n"));
        assert!(!cgroup.holds("0::/shop/api2\n") && !cgroup.holds("3:cpu:/shop/api\n0::/\n"));
    }
}
