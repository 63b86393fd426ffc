//! The cost of a marker that is not armed.

use anyhow::Result;
use loopmon_tests::{Fixture, Host, Process};

use super::figure::{Figure, heading};

const ITERATIONS: u64 = 200_000_000;
const RUNS: usize = 11;
const TARGET_NS: f64 = 2.0;

pub fn run(host: &Host) -> Result<()> {
    heading(
        "A marker that is not armed",
        "CPU time of an otherwise empty C loop with the marker, less the same loop's without, run in turns",
    );
    let mut target = host.start(Fixture::new("c/marker_cost.c"));
    for (label, command) in [("LOOPMON_IV", "iv"), ("LOOPMON_CALL", "call")] {
        let mut costs = Vec::new();
        for _ in 0..RUNS {
            costs.push(iteration_ns(&mut target, command)? - iteration_ns(&mut target, "plain")?);
        }
        Figure::new(costs, "ns").print_against(label, TARGET_NS);
    }
    Ok(())
}

fn iteration_ns(target: &mut Process, command: &str) -> Result<f64> {
    target.send(&format!("{command} {ITERATIONS}"));
    Ok(target.expect("ns").parse()?)
}
