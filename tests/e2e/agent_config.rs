//! The configuration, its reloading, and the agent's dealings with systemd.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use loopmon_tests::{Agent, DEADLINE, Host, Json, Process, fixtures};

pub fn exe_watch(program: &Path, action: &str) -> String {
    format!(
        "[[watch]]\nname = 'api'\nexe = {program:?}\nbound = '100ms'\npatience = '200ms'\naction = '{action}'\n"
    )
}

#[test]
fn a_reload_changes_the_policy_of_an_incident_that_is_open() {
    let host = Host::shared();
    let program = host.install(&fixtures::loops().build(), "api");
    let mut target = Process::start(&mut host.command(&program));
    let mut agent = host.agent(&exe_watch(&program, "report"));
    target.start_loop("ring");
    let reported = agent.incident("still_looping");
    host.run("detach 1").assert_code(1).assert_says(&["configuration"]);

    agent.reload(&host, &exe_watch(&program, "kill"));
    assert_eq!(agent.incident("ended")["id"], reported["id"]);
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_the_old_one_stays_in_force() {
    let host = Host::shared();
    let program = host.install(&fixtures::loops().build(), "api");
    let mut agent = host.agent(&exe_watch(&program, "kill"));
    agent.reload(&host, &exe_watch(&program, "nuke"));
    agent.process.expect_stderr("loopmon.toml, line 6: `action`");
    assert!(host.status().text("refused_config").contains("line 6"));
    host.run("agent --validate --config loopmon.toml").assert_code(1).assert_says(&["line 6"]);

    let mut target = Process::start(&mut host.command(&program));
    target.start_loop("cycle 6 10");
    agent.incident("ended");

    agent.reload(&host, "");
    agent.event("reloaded");
    let status = host.status();
    assert!(status.list("watches").is_empty() && status["refused_config"].is_null(), "{status:#}");
}

#[test]
fn a_file_or_a_hook_that_another_user_controls_is_refused() {
    let host = Host::shared();
    let refused = |cause| {
        host.run("agent --config loopmon.toml").assert_code(1).assert_says(&["insecure", cause]);
    };
    let hook = host.install(Path::new("/bin/true"), "hook");
    chown(&hook, Some(65534), None).unwrap();
    let config = host.write_config(&format!("[hooks]\nafter = [{hook:?}]"));
    refused("uid 65534");

    std::os::unix::fs::symlink("/bin/true", host.path("link")).unwrap();
    std::os::unix::fs::lchown(host.path("link"), Some(65533), None).unwrap();
    host.write_config(&format!("[hooks]\nafter = [{:?}]", host.path("link")));
    refused("uid 65533");

    host.write_config("");
    fs::set_permissions(&config, Permissions::from_mode(0o646)).unwrap();
    refused("can write");
    host.run("agent --config absent.toml").assert_code(1).assert_says(&["absent.toml", "no such file"]);
}

#[test]
fn systemd_hears_that_it_is_ready_alive_reloading_and_stopping() {
    let host = Host::shared();
    let systemd = UnixDatagram::bind(host.path("notify")).unwrap();
    systemd.set_read_timeout(Some(DEADLINE)).unwrap();
    let hears = |word: &str| {
        let mut message = [0; 256];
        while !message.starts_with(word.as_bytes()) {
            systemd.recv(&mut message).expect(word);
        }
    };
    let mut command = host.command("sh");
    command.args(["-c", "WATCHDOG_PID=$$ exec \"$0\" agent --config /dev/null"]).arg(host.binary());
    let mut agent = Agent::start(
        &host,
        command.env("NOTIFY_SOCKET", host.path("notify")).env("WATCHDOG_USEC", "3000000"),
    );
    ["READY=1", "WATCHDOG=1"].into_iter().for_each(hears);
    agent.reload(&host, "");
    ["RELOADING=1", "READY=1"].into_iter().for_each(hears);
    agent.stop();
    hears("STOPPING=1");
}

#[test]
fn history_past_the_retention_is_deleted() {
    let host = Host::shared();
    let mut agent = host.agent("");
    for _ in 0..2 {
        let mut target = host.start(fixtures::loops());
        host.attach(&target, &format!("{} --action kill", crate::HASTY));
        target.start_loop("cycle 6 10");
        agent.incident("ended");
    }
    let store = rusqlite::Connection::open(host.state_dir().join("loopmon.db")).unwrap();
    store
        .execute("UPDATE incidents SET last_seen_ms = last_seen_ms - 3 * 86400000 WHERE id = 1", [])
        .unwrap();

    agent.reload(&host, "retention = '2d'");
    agent.event("reloaded");
    assert_eq!(host.incidents().iter().map(|incident| incident.number("id")).collect::<Vec<_>>(), [2.0]);
}

#[test]
fn a_reload_that_changes_the_functions_keeps_one_incident() {
    let host = Host::shared();
    let program = host.install(&fixtures::loops().build(), "api");
    let mut target = Process::start(&mut host.command(&program));
    let mut agent = host.agent(&exe_watch(&program, "report"));
    target.start_loop("ring");
    let reported = agent.incident("still_looping");

    agent.reload(&host, &(exe_watch(&program, "kill") + "functions = 'count'"));
    assert_eq!(agent.incident("ended")["id"], reported["id"]);
    assert_eq!(host.incidents().len(), 1);
}

#[test]
fn the_rate_limit_outlasts_a_restart_under_another_name() {
    let host = Host::shared();
    let program = host.install(&fixtures::loops().build(), "api");
    let config = exe_watch(&program, "kill") + "rate_limit = '1/5m'";
    let [first, second] = [config.clone(), config.replace("'api'", "'renamed'")].map(|config| {
        let mut target = Process::start(&mut host.command(&program));
        let mut agent = host.agent(&config);
        target.start_loop("cycle 6 10");
        let incident = agent.event("incident");
        agent.stop();
        incident
    });
    assert_eq!(first["outcome"], "ended");
    assert!(second.text("withheld").contains("rate limit"), "{second:#}");
}
