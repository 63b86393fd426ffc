//! The agent beside a large service: its cost, and whether that grows with time.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use loopmon_tests::{Agent, Fixture, Host, Json, Process, procfs};

use super::figure::{Figure, heading};
use super::footprint::{Footprint, resident_mb};

const WORKERS: u32 = 200;
const THREADS_EACH: u32 = 50;
const FORKS_A_SECOND: u32 = 100;
const TARGET_PERCENT: f64 = 2.0;
const TARGET_MB: f64 = 60.0;
/// Until the agent has stopped probing the master's forks at once, and has a baseline for each worker.
const SETTLING: Duration = Duration::from_secs(15);
const HANG_INTERVAL: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Soak {
    #[arg(default_value_t = 10)]
    minutes: u32,
}

struct Crowd {
    master: Process,
    agent: Agent,
}

impl Crowd {
    fn start(host: &Host, workers: u32) -> Self {
        let program = host.install(&Fixture::new("c/crowd.c").build(), "crowd");
        let agent = host.agent(&format!(
            "[[watch]]\nexe = {program:?}\nfunctions = 'timed_request'\naction = 'kill'\n\
             patience = '1s'\nrate_limit = '1000/1m'"
        ));
        let sizes = [workers, THREADS_EACH, FORKS_A_SECOND * workers / WORKERS].map(|size| size.to_string());
        let master = Process::start(Command::new(program).args(sizes));
        procfs::family(master.pid())
            .get(workers as usize / 2)
            .inspect(|&&pid| host.await_watched(pid, "crowd"));
        thread::sleep(SETTLING);
        Self { master, agent }
    }

    /// Returns the seconds until its incident was told.
    fn hang(&mut self) -> f64 {
        let start = Instant::now();
        self.master.send("hang");
        self.agent.incident("ended");
        start.elapsed().as_secs_f64()
    }
}

pub fn run(host: &Host) -> Result<()> {
    heading(
        "The agent at scale",
        "the agent and its children, timing a function that each worker calls five times a second",
    );
    for workers in [WORKERS / 10, WORKERS] {
        println!("  {workers} workers, {} threads:", workers * THREADS_EACH);
        let mut crowd = Crowd::start(host, workers);
        let Footprint { cpu, memory } = Footprint::measure(crowd.agent.process.pid(), 6)?;
        cpu.print_against("CPU", TARGET_PERCENT);
        memory.print_against("resident memory", TARGET_MB);
        Figure::new((0..5).map(|_| crowd.hang()), "s").print("a hang is ended and told in");
        ensure!(crowd.agent.stop().events("incident").len() == 5, "a healthy worker had an incident");
    }
    Ok(())
}

pub fn soak(host: &Host, &Soak { minutes }: &Soak) -> Result<()> {
    heading("A soak", "the same service, with a hang every 10 s; a reading each minute");
    let mut crowd = Crowd::start(host, WORKERS);
    let (pid, start) = (crowd.agent.process.pid(), Instant::now());
    println!("  minute  resident MB  descriptors  threads  processes in the map  calls in the map");
    for minute in 1..=minutes {
        while start.elapsed() < Duration::from_secs(60) * minute {
            thread::sleep(HANG_INTERVAL.saturating_sub(Duration::from_secs_f64(crowd.hang())));
        }
        let (descriptors, status) = (fs::read_dir(format!("/proc/{pid}/fd"))?.count(), host.status());
        println!(
            "  {minute:>6}{:>13.1}{descriptors:>13}{:>9}{:>22}{:>18}",
            resident_mb(pid),
            procfs::threads(pid).len(),
            status.number("enrolled_processes"),
            status.number("open_calls"),
        );
    }
    println!("  {} hangs were ended", crowd.agent.stop().events("incident").len());
    Ok(())
}
