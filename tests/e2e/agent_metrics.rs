//! The metrics, as a real Prometheus sees them, and the alerts and dashboard that are built on them.

use std::collections::BTreeSet;
use std::fs;

use loopmon_tests::{Get, Host, Json, Process, Prometheus, fixtures, listening_port};
use serde_json::Value;

use crate::HASTY;
use crate::agent_config::exe_watch;

const METRICS: &str = "metrics = '127.0.0.1:0'\n";

#[track_caller]
fn scrape(port: u16) -> String {
    let (status, body) = Get::send(port, "/metrics").answer().unwrap();
    assert_eq!(status, 200);
    body
}

/// The series of routes exist only once there is one. The service lasts until it is dropped.
fn learn_a_route(host: &Host) -> Process {
    let (service, master) = loopmon_tests::Service::start(fixtures::c_service(), 1);
    host.attach(&master, "--requests");
    service.request("calc1 1 10").result();
    loopmon_tests::wait_until("the route is known", || host.status().to_string().contains("\"routes\""));
    master
}

fn series(metrics: &str) -> BTreeSet<&str> {
    let samples = metrics.lines().filter(|line| !line.starts_with('#'));
    samples.map(|line| line.rsplit_once(' ').unwrap().0).collect()
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("loopmon_")).collect()
}

#[test]
fn prometheus_sees_an_incident_through_and_answers_the_dashboard() {
    let host = Host::shared();
    let program = host.install(&fixtures::loops().build(), "api");
    let mut target = Process::start(&mut host.command(&program));
    let mut agent = host.agent(&format!("{METRICS}{}", exe_watch(&program, "report")));
    let prometheus = Prometheus::scraping(&host, listening_port(agent.process.pid()));
    prometheus.await_series("loopmon_incidents_total{watch='api'} == 0");

    target.start_loop("ring");
    let id = agent.incident("still_looping")["id"].clone();
    prometheus.await_series("ALERTS{alertname='LoopmonLoopPersists', watch='api'}");
    host.run(&format!("act {id}")).assert_code(0);
    prometheus.await_series("increase(loopmon_outcomes_total{watch='api', outcome='ended'}[5m]) > 0");
    prometheus.await_series("loopmon_incidents_total == 1 and loopmon_open_incidents == 0");

    let _service = learn_a_route(&host);
    let dashboard = fs::read_to_string(fixtures::packaged("grafana/dashboard.json")).unwrap();
    let dashboard: Value = dashboard.parse().unwrap();
    for query in dashboard.list("panels").iter().flat_map(|panel| panel.list("targets")) {
        let variables =
            [("$instance", ".*"), ("$watch", ".*"), ("$__range", "5m"), ("$__rate_interval", "5m")];
        let filled = variables
            .iter()
            .fold(query.text("expr").to_owned(), |text, (name, value)| text.replace(name, value));
        prometheus.await_series(&filled);
    }
}

#[test]
fn the_alerts_and_the_dashboard_name_only_real_metrics_and_the_docs_name_all() {
    let host = Host::shared();
    let agent = host.agent(&format!("{METRICS}{}", exe_watch(&host.path("api"), "report")));
    let _service = learn_a_route(&host);
    let metrics = scrape(listening_port(agent.process.pid()));
    let read = |name| fs::read_to_string(fixtures::packaged(name)).unwrap();
    for name in ["prometheus/alerts.yml", "grafana/dashboard.json"] {
        let text = read(name);
        let (named, real) = (metric_names(&text), metric_names(&metrics));
        assert!(!named.is_empty() && named.is_subset(&real), "{name}: {:?}", named.difference(&real));
    }
    let docs = read("../docs/fleet.md");
    for name in metric_names(&metrics) {
        assert!(docs.contains(&format!("`{name}`")), "{name} is not documented");
    }

    let mut lint = Process::spawn(host.command("promtool").args(["check", "metrics"]));
    lint.send(metrics.trim_end());
    lint.close_input();
    lint.finish().assert_code(0);
}

#[test]
fn the_alerts_pass_promtool() {
    let host = Host::shared();
    for arguments in ["check rules --lint-fatal alerts.yml", "test rules alerts.test.yml"] {
        let mut promtool = host.command("promtool");
        promtool.current_dir(fixtures::packaged("prometheus")).args(arguments.split(' '));
        Process::spawn(&mut promtool).finish().assert_code(0);
    }
}

#[test]
fn no_process_adds_a_series_whatever_it_is_called() {
    let host = Host::shared();
    let mut agent = host.agent(METRICS);
    let port = listening_port(agent.process.pid());
    let [first, second] = ["a\"} 1\\n", "\x1b[2J{x=\"y\"}"].map(|name| {
        let mut target = Process::start(&mut host.command(host.install(&fixtures::loops().build(), name)));
        target.send(&format!("name_threads {name}"));
        host.attach(&target, &format!("{HASTY} --action kill"));
        let while_watched = scrape(port);
        target.start_loop("cycle 6 10");
        assert_eq!(agent.incident("ended")["command"], name);
        while_watched
    });
    assert_eq!(series(&first), series(&second));
    let last = scrape(port);
    assert!(series(&last).is_subset(&series(&first)), "{last}");
    assert!(last.contains("loopmon_incidents_total{watch=\"attached\"} 2\n"), "{last}");
}

#[test]
fn a_reload_turns_them_on_and_off_and_shows_when_it_is_refused() {
    let host = Host::shared();
    let mut agent = host.agent("");
    agent.reload(&host, METRICS);
    agent.event("reloaded");
    let port = listening_port(agent.process.pid());
    assert_eq!(Get::send(port, "/").status(), Some(404));

    agent.reload(&host, "metrics = 9477");
    agent.process.expect_stderr("line 1");
    assert!(scrape(port).contains("loopmon_config_accepted 0\n"));

    agent.reload(&host, "");
    agent.event("reloaded");
    let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
    assert!(!sockets.contains(&format!(":{port:04X} 00000000:0000 0A")), "it still listens");
}
