//! A real Prometheus on loopback, with the shipped alert rules.

use std::fs;

use serde_json::{Value, json};

use crate::{Get, Host, Json, Pid, Process, fixtures, json, wait_until};

pub struct Prometheus {
    port: u16,
    _process: Process,
}

impl Prometheus {
    #[track_caller]
    pub fn scraping(host: &Host, port: u16) -> Self {
        let config = json!({
            "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
            "rule_files": [fixtures::packaged("prometheus/alerts.yml")],
            "scrape_configs": [
                {"job_name": "loopmon", "static_configs": [{"targets": [format!("127.0.0.1:{port}")]}]},
            ],
        });
        // JSON is YAML too.
        fs::write(host.path("prometheus.yml"), config.to_string()).unwrap();
        let flags = "--config.file=prometheus.yml --storage.tsdb.path=tsdb --web.listen-address=127.0.0.1:0";
        let mut process = Process::spawn(host.command("prometheus").args(flags.split(' ')));
        process.expect_stderr("Server is ready");
        Self { port: listening_port(process.pid()), _process: process }
    }

    /// The `data` of an answer under `/api/v1`.
    #[track_caller]
    pub fn api(&self, path: &str) -> Value {
        let (status, body) = Get::send(self.port, &format!("/api/v1/{path}")).answer().unwrap();
        assert_eq!(status, 200, "{body}");
        json::parse(&body)["data"].take()
    }

    #[track_caller]
    pub fn query(&self, expression: &str) -> Vec<Value> {
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02X}")).collect();
        self.api(&format!("query?query={encoded}")).list("result").to_vec()
    }

    #[track_caller]
    pub fn await_series(&self, expression: &str) {
        wait_until(&format!("`{expression}` has a series"), || !self.query(expression).is_empty());
    }
}

/// Of a server that was told to listen on port 0, which leaves no race for a free one.
#[track_caller]
pub fn listening_port(pid: Pid) -> u16 {
    const LISTENING: &str = "0A";
    let find = || {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
        let open: Vec<_> = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).collect();
        fs::read_to_string(format!("/proc/{pid}/net/tcp")).ok()?.lines().find_map(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let is_its = fields[3] == LISTENING && open.contains(&format!("socket:[{}]", fields[9]).into());
            u16::from_str_radix(fields[1].split_once(':')?.1, 16).ok().filter(|_| is_its)
        })
    };
    let mut port = None;
    wait_until("it listens", || {
        port = find();
        port.is_some()
    });
    port.unwrap()
}
