//! What a process and its children take of the machine.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use loopmon_tests::{Pid, procfs};
use nix::unistd::{SysconfVar, sysconf};

use super::figure::Figure;

const WINDOW: Duration = Duration::from_secs(5);

pub struct Footprint {
    pub cpu: Figure,
    pub memory: Figure,
}

impl Footprint {
    pub fn measure(root: Pid, windows: usize) -> Result<Self> {
        let (mut cpu, mut memory) = (Vec::new(), Vec::new());
        for _ in 0..windows {
            let (before, start) = (cpu_seconds(root)?, Instant::now());
            thread::sleep(WINDOW);
            let elapsed = start.elapsed().as_secs_f64();
            cpu.push((cpu_seconds(root)? - before) / elapsed * 100.0);
            memory.push(resident_mb(root));
        }
        Ok(Self { cpu: Figure::new(cpu, "% of a core"), memory: Figure::new(memory, "MB") })
    }
}

pub fn cpu_seconds(root: Pid) -> Result<f64> {
    procfs::family(root).into_iter().map(own_cpu_seconds).sum()
}

/// The process's own time to the nanosecond, and that of the children that it has reaped, in clock ticks.
fn own_cpu_seconds(pid: Pid) -> Result<f64> {
    let Ok(stat) = fs::read_to_string(format!("/proc/{pid}/stat")) else { return Ok(0.0) };
    let (_, fields) = stat.rsplit_once(") ").context("no name in stat")?;
    let reaped_ticks = fields.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    let ticks_per_second = sysconf(SysconfVar::CLK_TCK)?.context("no clock tick")?;
    Ok(procfs::cpu_time(pid).as_secs_f64() + reaped_ticks / ticks_per_second as f64)
}

pub fn resident_mb(root: Pid) -> f64 {
    let family = procfs::family(root).into_iter();
    family.filter_map(|pid| procfs::bytes(pid, "status", "VmRSS")).sum::<u64>() as f64 / 1e6
}
