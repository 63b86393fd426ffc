//! The agent's log, in a real journald that has a `/run` of its own.

use std::fs;
use std::path::Path;

use loopmon_tests::{Agent, Host, Json, Process, Signal, Tmpfs, fixtures, wait_until};
use serde_json::Value;

use crate::HASTY;

struct Journald<'a> {
    host: &'a Host,
    process: Process,
    _run: Tmpfs,
}

impl<'a> Journald<'a> {
    fn start(host: &'a Host) -> Self {
        let run = Tmpfs::mount(Path::new("/run"), "size=64m");
        // These keep it away from the machine's own journal, consoles, kernel log and audit settings.
        let settings =
            "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\nForwardToWall=no\nForwardToSyslog=no\n";
        fs::create_dir_all("/run/systemd/journald.conf.d").unwrap();
        fs::write("/run/systemd/journald.conf.d/zz-test.conf", settings).unwrap();
        // A container may have no machine id, without which journald keeps nothing.
        fs::write("/run/machine-id", format!("{}\n", "1".repeat(32))).unwrap();
        let script = "mount --no-mtab --bind /run/machine-id /etc/machine-id && exec unshare --net \"$0\"";
        let process =
            Process::spawn(host.command("sh").args(["-c", script, "/lib/systemd/systemd-journald"]));
        let journald = Self { host, process, _run: run };
        journald.await_entry("SYSLOG_IDENTIFIER=systemd-journald");
        journald
    }

    /// With its output connected, and `JOURNAL_STREAM` set, as under systemd.
    fn agent(&self) -> Agent {
        let script = r#"export JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2); exec "$0" "$@""#;
        let mut command = self.host.command("systemd-cat");
        command.args(["sh", "-c", script]);
        command.arg(self.host.binary()).args(["agent", "--config"]).arg(self.host.write_config(""));
        Agent::start(self.host, &mut command)
    }

    fn entries(&self, matches: &str) -> Vec<Value> {
        let mut command = self.host.command("journalctl");
        command.args(["--directory=/run/log/journal", "--output=json"]).args(matches.split(' '));
        Process::spawn(&mut command).finish().stdout.lines().map(|line| line.parse().unwrap()).collect()
    }

    #[track_caller]
    fn await_entry(&self, matches: &str) -> Value {
        wait_until(&format!("the journal has {matches}"), || !self.entries(matches).is_empty());
        self.entries(matches).remove(0)
    }
}

#[test]
fn an_incident_is_found_by_its_fields_and_a_name_forges_none() {
    let host = Host::shared();
    let journald = Journald::start(&host);
    let mut agent = journald.agent();
    let name = "\x1b[2J\nFORGED=1";
    let mut target = Process::start(&mut host.command(host.install(&fixtures::loops().build(), name)));
    host.attach(&target, &format!("{HASTY} --action kill"));
    target.start_loop("cycle 6 10");

    let entry = journald.await_entry(&format!("LOOPMON_OUTCOME=ended LOOPMON_PID={}", target.pid()));
    let incident = &host.incidents()[0];
    for field in ["verdict", "fingerprint", "function", "action"] {
        assert_eq!(entry[format!("LOOPMON_{}", field.to_uppercase())], incident[field], "{entry:#}");
    }
    assert!(entry["PRIORITY"] == "4" && entry["SYSLOG_IDENTIFIER"] == "loopmon", "{entry:#}");
    // journalctl gives a value with control characters as its bytes.
    assert_eq!(entry["LOOPMON_COMMAND"], Value::from(name.as_bytes()));
    assert!(journald.entries("FORGED=1").is_empty());
    for entry in journald.entries("SYSLOG_IDENTIFIER=loopmon") {
        assert!(!entry.text("MESSAGE").contains(char::is_control), "{entry:#}");
    }

    agent.reload(&host, "nevre = []");
    assert!(journald.await_entry("LOOPMON_EVENT=warning").text("MESSAGE").contains("line 1"));
}

#[test]
fn the_agent_goes_on_without_its_journal() {
    let host = Host::shared();
    let mut journald = Journald::start(&host);
    let (_agent, mut target) = (journald.agent(), host.start(fixtures::loops()));
    journald.process.signal(Signal::SIGKILL);
    journald.process.wait();

    host.attach(&target, &format!("{HASTY} --action kill"));
    target.start_loop("cycle 6 10");
    wait_until("it has been ended", || {
        host.incidents().iter().any(|incident| incident["outcome"] == "ended")
    });
}
