//! The CPU and memory of a watch on an idle service.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use loopmon_tests::{Host, Pid, Service, fixtures, procfs};
use nix::time::clock_getcpuclockid;
use nix::unistd::{self, SysconfVar, sysconf};

use super::figure::{Figure, heading};

const WORKERS: u32 = 4;
const WINDOW: Duration = Duration::from_secs(5);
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

    let (mut cpu, mut memory) = (Vec::new(), Vec::new());
    for _ in 0..WINDOWS {
        let (start, before) = (Instant::now(), family_total(pid, cpu_seconds)?);
        thread::sleep(WINDOW);
        cpu.push((family_total(pid, cpu_seconds)? - before) / start.elapsed().as_secs_f64() * 100.0);
        memory.push(family_total(pid, resident_mb)?);
    }
    Figure::new(cpu, "% of a core").print_against("CPU", TARGET_PERCENT);
    Figure::new(memory, "MB").print_against("resident memory", TARGET_MB);
    watch.stop();
    Ok(())
}

fn family_total(root: Pid, measure: fn(Pid) -> Result<f64>) -> Result<f64> {
    procfs::family(root).into_iter().map(measure).sum()
}

/// The process's own time to the nanosecond, and that of the children that it has reaped, in clock ticks.
fn cpu_seconds(pid: Pid) -> Result<f64> {
    let own = Duration::from(clock_getcpuclockid(unistd::Pid::from_raw(pid))?.now()?);
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").context("no name in stat")?;
    let reaped_ticks = fields.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    let ticks_per_second = sysconf(SysconfVar::CLK_TCK)?.context("no clock tick")?;
    Ok(own.as_secs_f64() + reaped_ticks / ticks_per_second as f64)
}

fn resident_mb(pid: Pid) -> Result<f64> {
    // A zombie has no such line.
    let resident = procfs::status(pid, "VmRSS").unwrap_or_else(|| "0".to_owned());
    Ok(resident.trim_end_matches(" kB").parse::<f64>()? * 1024.0 / 1e6)
}
