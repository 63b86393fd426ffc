//! What inspection costs beside healthy work, and how soon a storm of hangs is found and ended.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use loopmon_tests::{Host, Pid, Process, fixtures, procfs};

use super::figure::{Figure, heading};
use super::footprint::cpu_seconds;

const WORKERS: usize = 10;
const HANGS: usize = 20;
const JOBS: usize = 10;
const MINUTE: Duration = Duration::from_secs(60);

pub fn run(host: &Host) -> Result<()> {
    heading(
        "Beside healthy workers",
        "ten Python workers that each sum a table of 150 MB; the watch and its children",
    );
    beside_workers(host)?;
    heading("Beside a stream of jobs", "one Python worker on each core, with jobs of 2 s of CPU");
    let [alone, watched] = [false, true].map(|is_watched| job_time(host, is_watched));
    println!(
        "  a job takes {alone:.2} s alone, and {watched:.2} s under a watch: {:+.1}%",
        100.0 * (watched / alone - 1.0)
    );
    heading("A storm", "twenty runaways that start at once, under `--action kill` with its defaults");
    storm(host);
    Ok(())
}

fn python(arguments: &[&str]) -> Process {
    Process::start(Command::new("python3").arg(fixtures::source("python/jobs.py")).args(arguments))
}

fn beside_workers(host: &Host) -> Result<()> {
    let workers: Vec<_> = (0..WORKERS).map(|_| python(&["table", "100", "150"])).collect();
    let watch = host.watch(&workers.iter().collect::<Vec<_>>(), "");
    let (pid, mut most_mb) = (watch.process.pid(), 0.0_f64);
    for (minute, target) in [("first", 15.0), ("second", 10.0)] {
        let (before, began) = (cpu_seconds(pid)?, Instant::now());
        while began.elapsed() < MINUTE {
            most_mb = most_mb.max(proportional_mb(pid));
            thread::sleep(Duration::from_millis(20));
        }
        let percent = 100.0 * (cpu_seconds(pid)? - before) / began.elapsed().as_secs_f64();
        Figure::new([percent], "% of a core").print_against(&format!("CPU, {minute} minute"), target);
    }
    Figure::new([most_mb], "MB").print_against("most memory", 256.0);
    // Their loop ends by a clock of CPU time, of which nothing shows.
    let incidents = watch.stop().events("incident");
    let (stalls, others): (Vec<_>, Vec<_>) =
        incidents.iter().partition(|incident| incident["kind"] == "stall");
    println!("  {} stalls were reported by mistake", stalls.len());
    ensure!(others.is_empty(), "a false alarm: {:#}", others[0]);
    Ok(())
}

/// The children run the watch's own executable, whose pages must count once.
fn proportional_mb(root: Pid) -> f64 {
    let own = |pid| {
        procfs::bytes(pid, "status", "RssAnon").unwrap_or(0)
            + procfs::bytes(pid, "status", "RssShmem").unwrap_or(0)
    };
    // Until a child has executed, it shares the watch's memory and has its command line.
    let command = |pid: Pid| std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let is_own = |&pid: &Pid| pid == root || command(pid) != command(root);
    let shared = procfs::bytes(root, "status", "RssFile").unwrap_or(0);
    (procfs::family(root).into_iter().filter(is_own).map(own).sum::<u64>() + shared) as f64 / 1e6
}

fn job_time(host: &Host, is_watched: bool) -> f64 {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut workers: Vec<_> = (0..cores).map(|_| python(&["stream", "2"])).collect();
    let _watch = is_watched.then(|| host.watch(&workers.iter().collect::<Vec<_>>(), ""));
    let mut took = |worker: usize| workers[worker].expect("took").parse::<f64>().unwrap();
    (0..JOBS * cores).map(|job| took(job % cores)).sum::<f64>() / (JOBS * cores) as f64
}

fn storm(host: &Host) {
    let mut targets: Vec<_> = (0..HANGS).map(|_| host.start(fixtures::kinds())).collect();
    let mut watch = host.watch(&targets.iter().collect::<Vec<_>>(), "--action kill");
    let began = Instant::now();
    targets.iter_mut().for_each(|target| target.send("running_away"));
    for target in &targets {
        watch.loop_verdict(target.pid());
    }
    Figure::new([began.elapsed().as_secs_f64()], "s").print_against("all are found in", 5.0);
    targets.iter_mut().for_each(|target| _ = target.wait());
    Figure::new([began.elapsed().as_secs_f64()], "s").print_against("all are ended in", 30.0);
}
