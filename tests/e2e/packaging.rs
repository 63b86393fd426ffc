//! What is in `packaging`: the unit's capabilities, the configuration, and the DaemonSet's.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use loopmon_tests::{Agent, Check, Host, Json, Process, Signal, Tmpfs, fixtures};
use serde_json::Value;

fn read(name: &str) -> String {
    fs::read_to_string(fixtures::packaged(name)).unwrap()
}

fn with_examples(config: &str) -> String {
    let example = |line| str::strip_prefix(line, '#').filter(|rest| !rest.starts_with(' '));
    config.lines().map(|line| format!("{}\n", example(line).unwrap_or(line))).collect()
}

/// Its watches. Nothing is run, since they cover the whole host.
#[track_caller]
fn validate(host: &Host, config: &str) -> Vec<Value> {
    host.write_config(config);
    host.run("agent --validate --json --config loopmon.toml").assert_code(0).json().list("watches").to_vec()
}

fn with_only(host: &Host, capabilities: &[&str]) -> Command {
    let kept: String = capabilities.iter().map(|name| format!(",+{}", name[4..].to_lowercase())).collect();
    let mut command = host.command("setpriv");
    command.args(["--no-new-privs", "--inh-caps=-all", &format!("--bounding-set=-all{kept}")]);
    command.arg(host.binary());
    command
}

/// Neither root, nor the `nobody` that loopmon's helpers become.
fn start_as_a_user(host: &Host, program: &Path) -> Process {
    let user = ["--reuid=4141", "--regid=4141", "--clear-groups", "--pdeathsig=keep"];
    Process::start(host.command("setpriv").args(user).arg(program))
}

fn daemon_set_config() -> String {
    let manifest = read("kubernetes/loopmon.yaml");
    let block = manifest.split_once("loopmon.toml: |\n").unwrap().1.split_once("---").unwrap().0;
    block.lines().map(|line| format!("{}\n", line.trim())).collect()
}

#[test]
fn the_units_capabilities_are_enough_to_time_judge_and_end_another_users_process() {
    let host = Host::shared();
    let unit = read("loopmon.service");
    let lists = unit.lines().filter_map(|line| line.strip_prefix("CapabilityBoundingSet="));
    let mut command = with_only(&host, &lists.flat_map(str::split_whitespace).collect::<Vec<_>>());
    command.args(["agent", "--json", "--config"]).arg(host.write_config("readers = 4242"));
    let mut agent = Agent::start(&host, &mut command);
    assert_eq!(fs::metadata(host.state_dir().join("agent.sock")).unwrap().gid(), 4242);

    let program = host.install(&fixtures::kinds().build(), "api");
    let mut target = start_as_a_user(&host, &program);
    // From now on, only map_files leads to it.
    fs::remove_file(program).unwrap();
    host.attach(&target, "--function recurring_state --bound 100ms --action kill");
    target.start_loop("recurring_state");

    let incident = agent.incident("ended");
    assert!(incident["function"] == "recurring_state" && incident["verdict"] == "infinite", "{incident:#}");
    assert_eq!(incident["loop"]["function"], "recurring_state");
    target.assert_dies_of(Signal::SIGKILL);
    assert_eq!(agent.stop().stderr, "");
}

#[test]
fn check_needs_no_more_than_a_debug_container_has() {
    let host = Host::shared();
    let mut target = start_as_a_user(&host, &host.install(&fixtures::kinds().build(), "api"));
    target.start_loop("recurring_state");
    // The first is what `kubectl debug --profile=general` adds. Every runtime gives the rest.
    let mut command =
        with_only(&host, &["CAP_SYS_PTRACE", "CAP_DAC_OVERRIDE", "CAP_KILL", "CAP_SETUID", "CAP_SETGID"]);
    let check = Check::run(command.args(["check", "--json", "--timeout=60s", &target.pid().to_string()]));
    assert_eq!(check.assert_verdict("infinite")["loop"]["function"], "recurring_state");
}

#[test]
fn each_configuration_only_reports_and_its_examples_are_valid() {
    let host = Host::shared();
    // The group comes with the package.
    let debian = read("loopmon.toml").replace("readers = \"loopmon\"", "readers = \"root\"");
    for config in [debian, daemon_set_config()] {
        let watches = validate(&host, &config);
        assert!(watches.len() == 1 && watches[0]["policy"]["action"] == "report", "{watches:#?}");
        assert!(validate(&host, &with_examples(&config)).len() > 1);
    }
}

#[test]
fn a_config_map_is_trusted_only_through_a_sub_path() {
    let host = Host::shared();
    let (volume, etc) = (host.path("volume"), host.path("etc"));
    // As the kubelet lays it out.
    fs::create_dir_all(volume.join("..data")).unwrap();
    fs::write(volume.join("..data/loopmon.toml"), daemon_set_config()).unwrap();
    symlink("..data/loopmon.toml", volume.join("loopmon.toml")).unwrap();
    fs::set_permissions(&volume, Permissions::from_mode(0o777)).unwrap();
    host.run("agent --validate --config volume/loopmon.toml").assert_code(1).assert_says(&["mode 777"]);

    fs::create_dir(&etc).unwrap();
    let _etc = Tmpfs::mount(&etc, "size=1m");
    fs::write(etc.join("loopmon.toml"), "not TOML").unwrap();
    let bind = ["--no-mtab", "--bind", "volume/loopmon.toml", "etc/loopmon.toml"];
    Process::spawn(host.command("mount").args(bind)).finish().assert_code(0);
    host.run("agent --validate --config etc/loopmon.toml").assert_code(0);
    assert!(read("kubernetes/loopmon.yaml").contains("subPath: loopmon.toml"));
}
