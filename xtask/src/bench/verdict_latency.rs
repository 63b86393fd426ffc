//! The time from a call's bound to its verdict.

use std::time::{Duration, Instant};

use anyhow::Result;
use loopmon_tests::{Host, fixtures};

use super::figure::{Figure, heading};

const BOUND: Duration = Duration::from_millis(200);
const RUNS: usize = 15;
const TARGET_MS: f64 = 250.0;

pub fn run(host: &Host) -> Result<()> {
    heading(
        "From the bound to the verdict",
        "from asking for an endless marked loop to reading its verdict, less the bound; a new process and watch each run",
    );
    for (label, command) in [
        ("a cycle of 2", "cycle 6 10"),
        ("a cycle of 1,000", "long_cycle 0.001"),
        ("a runaway counter", "count_past_the_end"),
    ] {
        Figure::new((0..RUNS).map(|_| latency_ms(host, command)), "ms").print_against(label, TARGET_MS);
    }
    Ok(())
}

fn latency_ms(host: &Host, command: &str) -> f64 {
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], &format!("--bound {}ms", BOUND.as_millis()));
    let start = Instant::now();
    let tid = target.start_loop(command);
    watch.loop_verdict(tid);
    (start.elapsed().as_secs_f64() - BOUND.as_secs_f64()) * 1e3
}
