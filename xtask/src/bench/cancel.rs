//! Hangs among steady healthy traffic: cancelled, terminated, or left to the server's own timeout.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use loopmon_tests::shop::{Server, Shop, free_port};
use loopmon_tests::{Host, procfs, wait_until};

use super::figure::{Figure, heading};
use super::traffic::Traffic;

const SERVERS: [Server; 6] =
    [Server::Gunicorn, Server::Gthread, Server::Uvicorn, Server::Node, Server::Jvm, Server::Fpm];
const POLICY: &str =
    "--requests --bound 50ms --act-on stuck --patience auto --stall-after 300ms --inspection-cpu off";
/// A watch gives up cancelling in a process that keeps hanging in one place, so each takes only this many.
const HANGS_A_WATCH: usize = 4;
/// Each lasts for a moment, so that some are in flight whenever a worker is ended.
const HEALTHY: &str = "/orders/1?sleep=0.05";
const TRAINING: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    /// Hangs for each server, under `cancel`
    #[arg(default_value_t = 200)]
    count: usize,
    /// The same under `terminate`, and under the server's timeout
    #[arg(long, default_value_t = 200)]
    others: usize,
    /// Only this server, as the table names it
    #[arg(long)]
    server: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Remedy {
    Cancel,
    Terminate,
    /// Of 2 s. The others have none that ends a running request.
    Timeout,
}

pub fn run(host: &Host, options: &Options) -> Result<()> {
    heading("Ending one request", "hangs one after another, while a client keeps making requests of 50 ms");
    println!(
        "  {:<10}{:<11}{:>6}{:>16}{:>18}{:>10}",
        "", "", "hangs", "processes lost", "healthy failed", "median s"
    );
    let mut harm = 0;
    let is_wanted =
        |server: &Server| options.server.as_ref().is_none_or(|name| *name == format!("{server:?}"));
    for server in SERVERS.into_iter().filter(is_wanted) {
        let timeout = matches!(server, Server::Gunicorn | Server::Fpm).then_some(Remedy::Timeout);
        for remedy in [Remedy::Cancel, Remedy::Terminate].into_iter().chain(timeout) {
            let count = if remedy == Remedy::Cancel { options.count } else { options.others };
            let (traffic, lost, times) = try_remedy(host, server, remedy, count);
            let failed = format!("{} of {}", traffic.failed, traffic.failed + traffic.answered.len());
            let (server, name) = (format!("{server:?}"), format!("{remedy:?}"));
            println!(
                "  {server:<10}{name:<11}{count:>6}{lost:>16}{failed:>18}{:>10.2}",
                Figure::new(times, "s").median()
            );
            harm += if remedy == Remedy::Cancel { lost + traffic.failed } else { 0 };
        }
    }
    ensure!(harm == 0, "cancelling lost a process or failed a healthy request");
    Ok(())
}

fn start(host: &Host, server: Server, remedy: Remedy) -> Shop {
    let port = free_port();
    let mut command = server.command(host, port, &host.path(""));
    match (remedy, server) {
        (Remedy::Timeout, Server::Fpm) => command.env("TIME_LIMIT", "2"),
        (Remedy::Timeout, _) => command.arg("--timeout=2"),
        _ => &mut command,
    };
    Shop::of(server, port, &mut command)
}

/// A server that has no master to replace it is started again, and the time that this takes is not counted.
fn try_remedy(host: &Host, server: Server, remedy: Remedy, count: usize) -> (Traffic, usize, Vec<f64>) {
    let (mut shop, mut traffic, mut lost, mut times) =
        (start(host, server, remedy), Traffic::default(), 0, Vec::new());
    let action = if remedy == Remedy::Cancel { "cancel --or-else kill" } else { "terminate --grace 1s" };
    let mut is_trained = false;
    while times.len() < count {
        if !shop.process.is_running() {
            shop = start(host, server, remedy);
        }
        let flags = format!("{POLICY} --action {action}");
        let watch = (remedy != Remedy::Timeout).then(|| host.watch(&[&shop.process], &flags));
        if !std::mem::replace(&mut is_trained, true) {
            (0..TRAINING).for_each(|_| _ = shop.ask("ok"));
        }
        for _ in 0..HANGS_A_WATCH.min(count - times.len()) {
            let (family, began) = (procfs::family(shop.process.pid()), Instant::now());
            traffic.beside(&shop, HEALTHY, || {
                shop.send("spin").status();
                times.push(began.elapsed().as_secs_f64());
                std::thread::sleep(Duration::from_millis(150));
            });
            lost += family.into_iter().filter(|&pid| procfs::has_exited(pid)).count();
            if !shop.process.is_running() {
                break;
            }
            wait_until("it answers again", || {
                shop.try_send("/orders/0?ok").is_ok_and(|get| get.status() == Some(200))
            });
        }
        drop(watch.map(|watch| if shop.process.is_running() { watch.stop() } else { watch.finish() }));
    }
    (traffic, lost, times)
}
