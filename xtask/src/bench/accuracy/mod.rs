//! loopmon beside timeouts, on real servers that run the held-out libraries of the corpus.

mod chart;
mod score;
mod trial;

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, ensure};
use loopmon_tests::shop::Server;
use loopmon_tests::{Cgroup, Host, Process, Watch};

use self::trial::{Record, Testbed, Trial};
use super::corpus::case::{self, Case, Part, Side};
use super::figure::heading;

const POLICY: &str = "--requests --act-on stuck --patience auto --action kill --rate-limit 1000/1s";

#[derive(clap::Args)]
pub struct Options {
    /// Of hangs, and as many of slow healthy requests
    #[arg(default_value_t = 200)]
    count: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value = "held-out")]
    part: Part,
    /// Only the servers of these languages
    #[arg(long, value_delimiter = ',')]
    language: Vec<String>,
    /// How many servers run at once
    #[arg(long, value_name = "N", default_value_t = 1)]
    jobs: usize,
    /// The watch's --inspection-cpu. Hangs come far more often here than its default is meant for
    #[arg(long, value_name = "PERCENT|off", default_value = "off")]
    inspection_cpu: String,
    /// Draw the chart in this file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

pub fn run(host: &Host, options: &Options) -> Result<()> {
    let Options { count, seed, inspection_cpu, .. } = options;
    heading(
        "Accuracy",
        &format!("{count} hangs and {count} slow healthy requests, with seed {seed}, under `{POLICY}`"),
    );
    let cases = case::all()?;
    let trials = Mutex::new(draw(&cases, options)?);
    let cgroup = Cgroup::new("servers");
    let flags = format!(
        "watch --json {POLICY} --inspection-cpu {inspection_cpu} --cgroup {}",
        cgroup.folder.display()
    );
    let watch = Watch::when_ready(Process::spawn_for(&mut host.loopmon(&flags), Duration::from_secs(7200)));
    let testbed = Testbed::new(host, &cgroup);
    let next = || trials.lock().unwrap().pop();
    let mut records: Vec<Record> = std::thread::scope(|scope| {
        let client = || std::iter::from_fn(next).map(|trial| testbed.conduct(trial)).collect::<Vec<_>>();
        let clients: Vec<_> = (0..options.jobs).map(|_| scope.spawn(client)).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    watch.stop();
    let incidents = host.incidents();
    records.iter_mut().for_each(|record| record.settle(&incidents));
    // Harm must be explained, even at the cost of seeing a held-out case.
    let is_shown = |record: &&Record| options.part == Part::Development || record.was_harmed();
    records.iter().filter(is_shown).for_each(|record| println!("  {record}"));
    let methods = score::methods(&records, &testbed.usual_times());
    score::print(&methods, &records);
    options.chart.iter().try_for_each(|file| fs::write(file, chart::draw(&methods)))?;
    Ok(())
}

/// The servers take turns, and each draws its cases from its own language's.
fn draw<'a>(cases: &'a [Case], options: &Options) -> Result<Vec<Trial<'a>>> {
    let servers = [
        (Server::Gunicorn, "python"),
        (Server::Uvicorn, "python"),
        (Server::Node, "javascript"),
        (Server::Jvm, "java"),
        (Server::Go, "go"),
        (Server::Fpm, "php"),
    ];
    let is_wanted =
        |language: &str| options.language.is_empty() || options.language.iter().any(|it| it == language);
    let servers: Vec<_> = servers.into_iter().filter(|(_, language)| is_wanted(language)).collect();
    ensure!(!servers.is_empty(), "no server runs {}", options.language.join(" or "));
    let (mut random, mut trials) = (fastrand::Rng::with_seed(options.seed), Vec::new());
    for side in [Side::Hangs, Side::Healthy] {
        for (server, language) in servers.iter().copied().cycle().take(options.count) {
            let is_fit = |case: &&Case| {
                (case.part, case.side(), case.language.as_str()) == (options.part, side, language)
                    && case.name.starts_with(language)
            };
            let fit: Vec<_> = cases.iter().filter(is_fit).collect();
            // Pareto's distribution, from 1.2 s: one in 13 takes over 10 s.
            let seconds = (1.2 / (1.0 - random.f64()).powf(1.0 / 1.2)).min(40.0);
            trials.push(Trial::prepare(server, fit[random.usize(..fit.len())], seconds)?);
        }
    }
    random.shuffle(&mut trials);
    Ok(trials)
}
