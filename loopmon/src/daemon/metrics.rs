//! Prometheus metrics. The only label that comes from a watched process is a route, which is plain and of few values.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TEXT_FORMAT, TextEncoder};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, spawn_blocking};

use super::connections::{ACCEPT_PAUSE, ClientLimit, in_time};
use crate::agent::Remote;
use crate::model::{IncidentKind, Outcome, Status, Tally, Totals, Verdict};

const LONGEST_REQUEST: u64 = 16 << 10;
const NONE: &[&str] = &[];

/// Stops listening when it is dropped.
pub struct Endpoint {
    address: SocketAddr,
    task: JoinHandle<()>,
}

impl Endpoint {
    pub fn open(address: SocketAddr, remote: Remote) -> Result<Self> {
        let bind = || {
            let listener = match std::net::TcpListener::bind(address) {
                // `[::]` means every address, on a kernel without IPv6 too.
                Err(error)
                    if error.raw_os_error() == Some(libc::EAFNOSUPPORT) && address.ip().is_unspecified() =>
                {
                    std::net::TcpListener::bind((std::net::Ipv4Addr::UNSPECIFIED, address.port()))?
                }
                bound => bound?,
            };
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        };
        let listener = bind().with_context(|| format!("cannot serve metrics on {address}"))?;
        Ok(Self { address, task: tokio::spawn(accept(listener, remote)) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, remote: Remote) {
    let clients = ClientLimit::default();
    loop {
        let (accepted, remote) = (listener.accept().await, remote.clone());
        match accepted {
            Ok((client, _)) => clients.spawn(async move { drop(serve(client, remote).await) }),
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

async fn serve(mut client: TcpStream, remote: Remote) -> Result<()> {
    let request = in_time(request_line(&mut client)).await?;
    let (status, body) = if request.split([' ', '?']).take(2).eq(["GET", "/metrics"]) {
        let (status, totals) = remote.status().await?;
        ("200 OK", spawn_blocking(move || render(&status, &totals)).await??)
    } else {
        ("404 Not Found", "The metrics are at /metrics.\n".into())
    };
    let head = format!("Content-Type: {TEXT_FORMAT}\r\nContent-Length: {}\r\nConnection: close", body.len());
    Ok(in_time(client.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes())).await?)
}

/// It reads the head to its end, since closing a socket with unread data would reset it.
async fn request_line(client: &mut TcpStream) -> Result<String> {
    let mut lines = BufReader::new(client.take(LONGEST_REQUEST)).lines();
    let first = lines.next_line().await.ok().flatten().unwrap_or_default();
    while !first.is_empty()
        && lines.next_line().await.is_ok_and(|line| line.is_some_and(|line| !line.is_empty()))
    {}
    Ok(first)
}

struct Metrics(Registry);

impl Metrics {
    fn gauge(&self, name: &str, labels: &[&str], help: &str) -> Result<GaugeVec> {
        let gauge = GaugeVec::new(Opts::new(name, help).namespace("loopmon"), labels)?;
        self.0.register(Box::new(gauge.clone()))?;
        Ok(gauge)
    }

    fn counter(&self, name: &str, labels: &[&str], help: &str) -> Result<CounterVec> {
        let counter = CounterVec::new(Opts::new(name, help).namespace("loopmon"), labels)?;
        self.0.register(Box::new(counter.clone()))?;
        Ok(counter)
    }
}

fn render(status: &Status, totals: &Totals) -> Result<String> {
    let metrics = Metrics(Registry::new());
    add_agent(&metrics, status)?;
    add_own_cost(&metrics)?;
    add_watches(&metrics, status)?;
    add_routes(&metrics, status)?;
    let watches = status.watches.iter().map(|watch| watch.origin.label(&watch.name));
    add_totals(&metrics, totals, watches.chain(totals.keys().map(String::as_str)).collect())?;
    Ok(TextEncoder::new().encode_to_string(&metrics.0.gather())?)
}

fn add_agent(metrics: &Metrics, status: &Status) -> Result<()> {
    metrics.gauge("build_info", &["version"], "Always 1.")?.with_label_values(&[&status.version]).set(1.0);
    for (name, value, help) in [
        ("watches", status.watches.len(), "Watches in force."),
        ("questions", status.questions.len(), "Incidents that wait for `loopmon act`."),
        ("store_writable", status.store_is_writable.into(), "0 while records wait in memory."),
        ("config_accepted", status.refused_config.is_none().into(), "0 if the last reload was refused."),
    ] {
        metrics.gauge(name, NONE, help)?.with_label_values(NONE).set(value as f64);
    }
    let dropped = metrics.counter("dropped_calls_total", NONE, "Calls that the probes had no room for.")?;
    dropped.with_label_values(NONE).inc_by(status.dropped_calls as f64);
    Ok(())
}

fn add_own_cost(metrics: &Metrics) -> Result<()> {
    let own = procfs::process::Process::myself()?.stat()?;
    let ticks = (own.utime + own.stime) as f64 + (own.cutime + own.cstime) as f64;
    let cpu = metrics.counter("agent_cpu_seconds_total", NONE, "CPU of the agent and its ended children.")?;
    cpu.with_label_values(NONE).inc_by(ticks / procfs::ticks_per_second() as f64);
    let memory = metrics.gauge("agent_resident_bytes", NONE, "Memory of the agent, without its children.")?;
    memory.with_label_values(NONE).set((own.rss * procfs::page_size()) as f64);
    Ok(())
}

fn add_watches(metrics: &Metrics, status: &Status) -> Result<()> {
    let gauge = |name, help| metrics.gauge(name, &["watch"], help);
    let processes = gauge("processes", "Processes that are watched.")?;
    let cpu = gauge("cpu_cores", "CPU that they use.")?;
    let anomaly = gauge("anomaly_score", "The highest of their anomaly scores.")?;
    let suspects = gauge("suspects", "Threads that are being looked at.")?;
    let open = gauge("open_incidents", "Incidents whose loop still runs.")?;
    let deadlocks = gauge("open_deadlocks", "Incidents whose threads are still deadlocked.")?;
    let stalls = gauge("open_stalls", "Incidents whose thread is still stalled.")?;
    for watch in &status.watches {
        let label = [watch.origin.label(&watch.name)];
        processes.with_label_values(&label).add(watch.pids.len() as f64);
        cpu.with_label_values(&label).add(watch.cpu_percent / 100.0);
        let highest = anomaly.with_label_values(&label);
        highest.set(highest.get().max(watch.anomaly_score));
        suspects.with_label_values(&label).add(watch.suspects.len() as f64);
        let kinds = || watch.suspects.iter().flat_map(|suspect| suspect.incident_kind);
        open.with_label_values(&label).add(kinds().filter(|kind| kind.counts_as_loop()).count() as f64);
        for (gauge, wanted) in [(&deadlocks, IncidentKind::Deadlock), (&stalls, IncidentKind::Stall)] {
            gauge.with_label_values(&label).add(kinds().filter(|&kind| kind == wanted).count() as f64);
        }
    }
    Ok(())
}

fn add_routes(metrics: &Metrics, status: &Status) -> Result<()> {
    let bounds = metrics.gauge("route_bound_seconds", &["watch", "route"], "When a request is overdue.")?;
    let requests = metrics.counter("route_requests_total", &["watch", "route"], "Requests learned from.")?;
    for watch in &status.watches {
        for route in &watch.routes {
            let labels = [watch.origin.label(&watch.name), &route.route];
            let bound = bounds.with_label_values(&labels);
            bound.set(bound.get().max(route.bound_ms / 1e3));
            requests.with_label_values(&labels).inc_by(route.calls as f64);
        }
    }
    Ok(())
}

/// Every series is there from the start, since `increase` misses the step from absent to 1.
fn add_totals(metrics: &Metrics, totals: &Totals, watches: BTreeSet<&str>) -> Result<()> {
    let total = |watch: &str, tally| {
        totals.get(watch).and_then(|of_watch| of_watch.get(&tally)).map_or(0.0, |&n| n as f64)
    };
    for (name, tally, help) in [
        ("calls_total", Tally::Call, "Calls that were timed."),
        ("nominations_total", Tally::Anomaly, "Threads that the anomaly score made suspects."),
        ("incidents_total", Tally::Incident, "Incidents of loops and timeouts that were opened."),
        ("deadlocks_total", Tally::Deadlock, "Incidents of deadlocks that were opened."),
        ("stalls_total", Tally::Stall, "Incidents of stalls that were opened."),
        ("signals_total", Tally::Signal, "Signals that were sent."),
        ("withheld_total", Tally::Withheld, "Actions that a guard or the rate limit withheld."),
        ("hook_failures_total", Tally::HookFailure, "Hooks that failed, met their deadline or were dropped."),
    ] {
        let counter = metrics.counter(name, &["watch"], help)?;
        watches.iter().for_each(|watch| counter.with_label_values(&[watch]).inc_by(total(watch, tally)));
    }
    let looks = metrics.counter("looks_total", &["watch", "verdict"], "Looks at suspects.")?;
    let of_outcomes = |name, help| metrics.counter(name, &["watch", "outcome"], help);
    type Counted = fn(Outcome) -> Tally;
    let outcomes: [(_, Counted); 3] = [
        (of_outcomes("outcomes_total", "Outcomes of incidents that were told.")?, Tally::Outcome),
        (
            of_outcomes("deadlock_outcomes_total", "Outcomes of deadlocks that were told.")?,
            Tally::DeadlockOutcome,
        ),
        (of_outcomes("stall_outcomes_total", "Outcomes of stalls that were told.")?, Tally::StallOutcome),
    ];
    for watch in watches {
        for verdict in Verdict::ALL {
            looks
                .with_label_values(&[watch, &verdict.to_string()])
                .inc_by(total(watch, Tally::Look(verdict)));
        }
        for outcome in Outcome::ALL {
            for (counter, tally) in &outcomes {
                counter
                    .with_label_values(&[watch, &outcome.to_string()])
                    .inc_by(total(watch, tally(outcome)));
            }
        }
    }
    Ok(())
}
