//! What a watch adds to the CPU time of each request, on a server that is loaded to the full.
//!
//! Rates differ too much from one second to the next to show 1%. So short runs take turns, and each watched one is
//! compared with the two around it by the CPU time that the server and loopmon used for each request.

use std::fs;
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use loopmon_tests::shop::{Server, Shop, free_port};
use loopmon_tests::{Host, Pid, Process, Watch, as_owner, cache_folder, procfs, wait_until};

use super::figure::{Figure, heading};
use crate::shell;

const ROUNDS: usize = 11;
/// Looks at a busy server come within their own budget, which `budget` measures.
const NO_LOOKS: &str = "--inspection-cpu 0.001%";
/// In seconds. A watch has read its symbols and taken its first looks by then.
const WARM_UP: u32 = 4;

pub fn run(host: &Host) -> Result<()> {
    heading("A loaded HTTP service", "nginx under wrk, with its request function timed");
    let (nginx, port) = nginx(host)?;
    let watch = || host.watch(&[&nginx], &format!("--function ngx_http_process_request {NO_LOOKS}"));
    // Timing saves up for a burst, which must be spent first.
    compare("nginx", (nginx.pid(), port), watch, WARM_UP, 1.0)
}

pub fn requests(host: &Host) -> Result<()> {
    heading("The cost of --requests", "each server under wrk, answering at once");
    let flags = format!("--requests {NO_LOOKS}");
    for server in [Server::Gunicorn, Server::Uvicorn, Server::Node] {
        let shop = Shop::start(host, server);
        let watch = || host.watch(&[&shop.process], &flags);
        compare(&format!("{server:?}"), (shop.process.pid(), shop.port), watch, WARM_UP, 2.0)?;
    }
    let ((nginx, port), idle) = (nginx(host)?, Process::spawn(Command::new("sleep").arg("3600")));
    compare("nginx", (nginx.pid(), port), || host.watch(&[&nginx], &flags), WARM_UP, 2.0)?;
    compare("nginx, not watched", (nginx.pid(), port), || host.watch(&[&idle], &flags), 0, 1.0)
}

fn compare(
    name: &str,
    (server, port): (Pid, u16),
    watch: impl Fn() -> Watch,
    warm_up: u32,
    target: f64,
) -> Result<()> {
    let cost = |pids: &[Pid], seconds: u32| {
        let used = || {
            pids.iter()
                .copied()
                .flat_map(procfs::family)
                .flat_map(procfs::threads)
                .map(on_cpu)
                .sum::<Duration>()
        };
        let (before, url) = (used(), format!("http://127.0.0.1:{port}/orders/7?ok"));
        let text = shell::read(Command::new("wrk").args(["-t1", "-c32", &format!("-d{seconds}s"), &url]))?;
        let count =
            text.lines().find_map(|line| line.split_once(" requests in")).context("wrk gave no count")?.0;
        anyhow::Ok(1e6 * used().saturating_sub(before).as_secs_f64() / count.trim().parse::<f64>()?)
    };
    cost(&[server], 1)?;
    let (mut plain, mut losses) = (vec![cost(&[server], 1)?], Vec::new());
    for round in 0..ROUNDS {
        let watch = watch();
        if warm_up > 0 {
            cost(&[server], warm_up)?;
        }
        let watched = cost(&[server, watch.process.pid()], 1)?;
        watch.stop_without_alarm();
        plain.push(cost(&[server], 1)?);
        losses.push(100.0 * (watched / plain[round].midpoint(plain[round + 1]) - 1.0));
    }
    Figure::new(plain, "µs").print(name);
    Figure::new(losses, "%").print_against("  added", target);
    Ok(())
}

/// To the nanosecond, where the usual count is in ticks.
fn on_cpu(tid: Pid) -> Duration {
    let text = fs::read_to_string(format!("/proc/{tid}/task/{tid}/schedstat")).unwrap_or_default();
    Duration::from_nanos(text.split(' ').next().and_then(|nanos| nanos.parse().ok()).unwrap_or(0))
}

fn nginx(host: &Host) -> Result<(Process, u16)> {
    let port = free_port();
    let temporary: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path temporary;"))
        .concat();
    let server =
        format!("access_log off; {temporary} server {{ listen 127.0.0.1:{port}; return 200 hello; }}");
    fs::write(
        host.path("nginx.conf"),
        format!("daemon off; master_process off; pid nginx.pid; events {{}} http {{ {server} }}"),
    )?;
    let folder = cache_folder("hangs");
    shell::run(as_owner(
        Command::new(shell::workspace().join("tests/hangs/healthy/nginx/setup")).arg(&folder),
    ))?;
    let nginx = Process::spawn_for(
        Command::new(folder.join("nginx/root/usr/sbin/nginx"))
            .args(["-c", "nginx.conf", "-e", "stderr", "-p"])
            .arg(host.path("")),
        Duration::from_secs(600),
    );
    wait_until("nginx listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    Ok((nginx, port))
}
