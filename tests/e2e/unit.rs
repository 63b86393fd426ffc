//! The packaged unit, with its restrictions applied by a real systemd that has namespaces of its own.

use std::fs;
use std::path::Path;
use std::process::Command;

use loopmon_tests::{Cgroup, Fixture, Host, Json, Pid, Process, fixtures, procfs, wait_until};
use serde_json::Value;

/// `doctor` runs first, under the same restrictions as the agent.
const DROP_IN: &str = "[Unit]
DefaultDependencies=no
[Service]
ExecStartPre=/run/test/loopmon doctor --json
StandardOutput=append:/run/test/output
StandardError=append:/run/test/log
";

struct Machine<'a> {
    host: &'a Host,
    unshare: Process,
    _cgroup: Cgroup,
}

impl<'a> Machine<'a> {
    /// `settings` are added to the unit, as by `systemctl edit`.
    fn boot(host: &'a Host, config: &str, settings: &str) -> Self {
        let unit = fs::read_to_string(fixtures::packaged("loopmon.service")).unwrap();
        let unit = unit.replace("/usr/bin/", "/run/test/").replace("/etc/loopmon/", "/run/test/");
        fs::create_dir_all(host.path("units/loopmon.service.d")).unwrap();
        fs::create_dir(host.state_dir()).unwrap();
        fs::write(host.path("units/loopmon.service"), unit).unwrap();
        fs::write(host.path("units/loopmon.service.d/test.conf"), format!("{DROP_IN}{settings}")).unwrap();
        host.write_config(config);
        host.install(host.binary(), "loopmon");

        let (cgroup, mut command) = (Cgroup::new("machine"), host.command("sh"));
        let script = r#"echo $$ >"$0/cgroup.procs" &&
            exec unshare --pid --kill-child --mount-proc --net --ipc --uts --cgroup sh "$1""#;
        command.args(["-c", script]).arg(&cgroup.folder).arg(fixtures::source("boot_systemd.sh"));
        let mut machine = Self { host, unshare: Process::spawn(&mut command), _cgroup: cgroup };
        wait_until("doctor has run", || {
            assert!(machine.unshare.is_running(), "systemd exited");
            machine.read("output").contains('\n')
        });
        wait_until("the agent answers", || machine.run("status").status.success());
        machine
    }

    /// Among the machine's processes and files, but not in its network, nor under the unit's restrictions.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let systemd: Pid = procfs::family(self.unshare.pid())[1];
        let mut command = self.host.command("nsenter");
        command.env_remove("LOOPMON_STATE_DIR").args(["--pid", "--mount", "--target", &systemd.to_string()]);
        command.arg(Path::new("/run/test").join(program));
        command
    }

    fn run(&self, arguments: &str) -> loopmon_tests::Finished {
        Process::spawn(self.command("loopmon").args(arguments.split(' '))).finish()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.host.path(name)).unwrap_or_default()
    }

    fn doctor_in_the_unit(&self) -> Value {
        self.read("output").lines().next().unwrap().parse().unwrap()
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            ["boot.log", "output", "log"]
                .iter()
                .for_each(|name| eprintln!("--- {name}\n{}", self.read(name)));
        }
    }
}

fn failed_checks(report: &Value) -> Vec<&str> {
    let failed = report.list("checks").iter().filter(|check| check["ok"] == false);
    failed.map(|check| check.text("name")).collect()
}

#[test]
fn the_unit_forbids_nothing_that_the_agent_needs() {
    let host = Host::shared();
    let composite = Fixture::new("c/composite.c").build();
    host.install(&composite, "composite");
    let config =
        "[[watch]]\nexe = '/run/test/composite'\nfunctions = ['calc1']\nbound = '100ms'\naction = 'kill'";
    let machine = Machine::boot(&host, config, "");
    // Each lacks an agent to ask, and whatever this kernel or processor lacks.
    let unrestricted = host.run("doctor --json").json();
    assert_eq!(failed_checks(&machine.doctor_in_the_unit()), failed_checks(&unrestricted));

    let [mut gateway, mut pricing] =
        ["gateway", "pricing"].map(|name| Process::spawn(machine.command("composite").args([name, "unix"])));
    let (_, address) = (gateway.expect("ready"), pricing.expect("ready"));
    wait_until("both are watched", || {
        machine.run("status --json").json()["watches"][0].list("pids").len() == 2
    });
    gateway.send(&format!("seq {address}:calc+6"));

    wait_until("the loop is ended", || {
        host.incidents().first().is_some_and(|first| first["outcome"] == "ended")
    });
    let incident = host.incidents().remove(0);
    assert_eq!(incident["callers"][0]["links"][1]["through"], "a Unix socket", "{incident:#}");
    let log = machine.read("log");
    assert!(log.lines().all(|line| line.contains("has no process yet")), "{log}");
}

#[test]
fn what_a_stricter_unit_refuses_is_in_the_log_and_in_doctor() {
    let host = Host::shared();
    let stricter =
        "RestrictNamespaces=yes\nRestrictAddressFamilies=~AF_NETLINK\nSystemCallFilter=~pidfd_getfd";
    let machine = Machine::boot(&host, "", stricter);
    let (inside, outside) = (machine.doctor_in_the_unit(), machine.run("doctor --json").json());
    let of_the_agent = outside.list("checks").iter().find(|check| check["name"] == "agent").unwrap();
    assert_eq!(of_the_agent["ok"], false);
    for (check, remedy) in
        [("unix-sockets", "AF_NETLINK"), ("namespaces", "setns"), ("descriptors", "pidfd_getfd")]
    {
        assert!(failed_checks(&inside).contains(&check) && !failed_checks(&outside).contains(&check));
        assert!(of_the_agent.text("detail").contains(remedy), "{of_the_agent:#}");
        wait_until("the log has it once", || machine.read("log").matches(remedy).count() == 1);
    }
}
