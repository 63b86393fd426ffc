//! Logs to journald with fields, so that `journalctl LOOPMON_VERDICT=infinite` finds things.

use std::os::unix::net::UnixDatagram;
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::model::{Event, Observer, Outcome};

const SOCKET: &str = "/run/systemd/journal/socket";
/// An event's fields that are worth searching by.
const FIELDS: [&str; 17] = [
    "event",
    "watch",
    "pid",
    "tid",
    "command",
    "function",
    "verdict",
    "progress",
    "kind",
    "id",
    "fingerprint",
    "action",
    "outcome",
    "cgroup",
    "unit",
    "container",
    "pod",
];

pub struct Journal {
    socket: UnixDatagram,
    /// Gives an event's line for people.
    describe: fn(&Event) -> String,
    /// Makes text harmless to a terminal.
    escape: fn(&str) -> String,
    /// Takes what the journal does not.
    fallback: Box<dyn Observer>,
}

impl Journal {
    /// `plain` itself, unless systemd has connected standard error to the journal.
    pub fn or(
        plain: Box<dyn Observer>,
        describe: fn(&Event) -> String,
        escape: fn(&str) -> String,
    ) -> Box<dyn Observer> {
        let stream =
            nix::sys::stat::fstat(std::io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
        match UnixDatagram::unbound() {
            Ok(socket) if stream.is_ok() && stream.ok() == std::env::var("JOURNAL_STREAM").ok() => {
                Box::new(Self { socket, describe, escape, fallback: plain })
            }
            _ => plain,
        }
    }

    fn log(&self, priority: i32, message: &str, fields: &Value) -> bool {
        self.socket.send_to(&entry(priority, &(self.escape)(message), fields), SOCKET).is_ok()
    }
}

impl Observer for Journal {
    fn event(&mut self, time: SystemTime, event: &Event) {
        let priority = match event {
            Event::Incident(incident) if incident.outcome == Outcome::Recovered => libc::LOG_NOTICE,
            Event::Incident(_) | Event::Question(_) => libc::LOG_WARNING,
            Event::Verdict { thread, .. } if thread.judgement.verdict.is_loop() => libc::LOG_WARNING,
            _ => libc::LOG_INFO,
        };
        if !self.log(priority, &(self.describe)(event), &json!(event)) {
            self.fallback.event(time, event);
        }
    }

    fn warning(&mut self, message: &str) {
        if !self.log(libc::LOG_WARNING, message, &json!({"event": "warning"})) {
            self.fallback.warning(message);
        }
    }
}

/// Every value goes with its length, so that a newline in one cannot start a field of its own.
fn entry(priority: i32, message: &str, fields: &Value) -> Vec<u8> {
    let mut entry = Vec::new();
    let mut add = |name: &str, value: &str| {
        entry.extend(
            [name.as_bytes(), b"\n", &(value.len() as u64).to_le_bytes(), value.as_bytes(), b"\n"].concat(),
        );
    };
    add("MESSAGE", message);
    add("PRIORITY", &priority.to_string());
    add("SYSLOG_IDENTIFIER", "loopmon");
    for (name, value) in FIELDS.iter().filter_map(|name| Some((name, fields.get(name)?))) {
        add(
            &format!("LOOPMON_{}", name.to_uppercase()),
            &value.as_str().map_or(value.to_string(), str::to_owned),
        );
    }
    entry
}
