//! How long `check` holds a thread still.

use anyhow::{Context, Result};
use loopmon_tests::{Host, fixtures};

use super::figure::{Figure, heading};

const RUNS: usize = 25;
const TARGET_MS: f64 = 5.0;

pub fn run(host: &Host) -> Result<()> {
    heading(
        "The longest pause of a check",
        "`paused_us` of each of many checks on one process; the target is for the longest of them all",
    );
    for (label, preparation, command) in [
        ("a small process", None, "cycle"),
        ("a loop of system calls", None, "fail"),
        ("4 GB of heap", Some("heap 4096"), "cycle"),
        ("a sweep of 16 MB", Some("heap 16"), "sweep"),
    ] {
        let mut target = host.start(fixtures::checked());
        if let Some(preparation) = preparation {
            target.run(preparation);
        }
        target.start_loop(command);
        let longest_pause = |_| {
            let check = host.check(&target, "");
            let paused = check.report["paused_us"].as_f64().filter(|&paused| paused > 0.0);
            Ok(paused.with_context(|| format!("{label} was not paused: {}", check.reason()))? / 1e3)
        };
        let pauses: Vec<f64> = (0..RUNS).map(longest_pause).collect::<Result<_>>()?;
        Figure::new(pauses, "ms").print_worst_against(label, TARGET_MS);
    }
    Ok(())
}
