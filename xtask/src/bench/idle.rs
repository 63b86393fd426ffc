//! The CPU and memory of a watch on an idle service.

use anyhow::Result;
use loopmon_tests::{Host, Service, fixtures};

use super::figure::heading;
use super::footprint::Footprint;

const WORKERS: u32 = 4;
const WINDOWS: usize = 6;
const TARGET_PERCENT: f64 = 0.2;
const TARGET_MB: f64 = 30.0;

pub fn run(host: &Host) -> Result<()> {
    heading(
        "An idle watch",
        "loopmon and its children, watching a marked service with four idle workers, in windows of 5 s",
    );
    let (service, master) = Service::start(fixtures::c_service(), WORKERS);
    let watch = host.watch(&[&master], "");
    let pid = watch.process.pid();
    for _ in 0..100 {
        service.request("calc1 1 10").result();
    }

    let Footprint { cpu, memory } = Footprint::measure(pid, WINDOWS)?;
    cpu.print_against("CPU", TARGET_PERCENT);
    memory.print_against("resident memory", TARGET_MB);
    watch.stop();
    Ok(())
}
