//! loopmon's speed as ratios to the tools that people use today, each pair in one run.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use loopmon_tests::{Host, Json, Process, fixtures, procfs, python_packages};

use super::call_cost::start_bpftrace;
use super::figure::{Figure, heading};
use super::footprint::{cpu_seconds, resident_mb};

const RUNS: usize = 9;
const CALLS_A_SECOND: u32 = 100_000;

pub fn run(host: &Host) -> Result<()> {
    let program = fixtures::c_calls().build();
    hot_function(host, &program)?;
    starting(host, &program);
    checking(host)?;
    proving_in_python(host)?;
    killing(host);
    Ok(())
}

fn compare(measure: &str, unit: &'static str, rival: &str, [ours, theirs]: [Vec<f64>; 2], target: f64) {
    let ratios = Figure::new(ours.iter().zip(&theirs).map(|(ours, theirs)| 100.0 * ours / theirs), "%");
    Figure::new(ours, unit).print(measure);
    Figure::new(theirs, unit).print(&format!("  {rival}"));
    ratios.print_against("  the ratio", target);
}

fn hot_function(host: &Host, program: &Path) -> Result<()> {
    heading(
        "A function that is called 100,000 times a second",
        "the CPU of the target and the tool, less the unprobed target's, for that many calls",
    );
    let mut target = Process::start(&mut Command::new(program));
    let mut added = [Vec::new(), Vec::new()];
    for _ in 0..3 {
        let plain = cpu_for_calls(&mut target, None, 1)?;
        let watch = host.watch(&[&target], "--function timed_work");
        // What was saved up for a burst is spent first.
        cpu_for_calls(&mut target, None, 2)?;
        added[0].push(cpu_for_calls(&mut target, Some(&watch.process), 10)? - plain);
        watch.stop();
        let tracer = start_bpftrace(&program.display().to_string(), &target);
        added[1].push(cpu_for_calls(&mut target, Some(&tracer), 1)? - plain);
    }
    compare("CPU added", "% of a core", "bpftrace", added, 10.0);
    Ok(())
}

/// In percent of a core, had the calls kept their pace.
fn cpu_for_calls(target: &mut Process, tool: Option<&Process>, seconds: u32) -> Result<f64> {
    const BATCHES: u32 = 100;
    let pid = target.pid();
    let used = || anyhow::Ok(cpu_seconds(pid)? + tool.map_or(Ok(0.0), |tool| cpu_seconds(tool.pid()))?);
    let (before, start) = (used()?, Instant::now());
    for batch in 1..=BATCHES * seconds {
        target.run(&format!("quick {}", CALLS_A_SECOND / BATCHES));
        thread::sleep((Duration::from_secs(1) * batch / BATCHES).saturating_sub(start.elapsed()));
    }
    Ok(100.0 * (used()? - before) / f64::from(seconds))
}

fn starting(host: &Host, program: &Path) {
    heading(
        "Starting to time a function",
        "from the start of the tool until it says that its probes are in place; its memory a second later",
    );
    let target = Process::start(&mut Command::new(program));
    let (mut times, mut sizes) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for tool in (0..2 * RUNS).map(|run| run % 2) {
        let start = Instant::now();
        let process = match tool {
            0 => host.watch(&[&target], "--function timed_work").process,
            _ => start_bpftrace(&program.display().to_string(), &target),
        };
        times[tool].push(1e3 * start.elapsed().as_secs_f64());
        thread::sleep(Duration::from_secs(1));
        sizes[tool].push(resident_mb(process.pid()));
    }
    compare("time to ready", "ms", "bpftrace", times, 33.3);
    compare("resident memory", "MB", "bpftrace", sizes, 33.3);
}

fn checking(host: &Host) -> Result<()> {
    heading(
        "Looking at a cycle in C",
        "`loopmon check` and `gdb -batch -ex bt`, in turns; gdb's pause is the time that the thread neither ran nor wanted to",
    );
    let mut target = host.start(fixtures::kinds());
    target.start_loop("recurring_state");
    let awake_ms = || {
        let text = fs::read_to_string(format!("/proc/{}/schedstat", target.pid()))?;
        anyhow::Ok(text.split(' ').take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 1e6)
    };
    let (mut times, mut pauses) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for _ in 0..RUNS {
        let check = host.check(&target, "");
        check.assert_verdict("infinite");
        pauses[0].push(check.report.number("paused_us") / 1e3);
        times[0].push(millis_of(host.loopmon("check").arg(target.pid().to_string())));
        let before = awake_ms()?;
        times[1].push(millis_of(
            Command::new("gdb").args(["-batch", "-ex", "bt", "-p"]).arg(target.pid().to_string()),
        ));
        pauses[1].push(times[1].last().context("it was just added")? - (awake_ms()? - before));
    }
    compare("the target's pause", "ms", "gdb", pauses, 1.0);
    compare("time to the proof", "ms", "gdb, to a stack", times, 50.0);
    first_line(host, &target)
}

fn proving_in_python(host: &Host) -> Result<()> {
    heading("Looking at a cycle in Python", "the same, and `py-spy dump`");
    let spy = python_packages(&["py-spy==0.4.0"]).join("bin/py-spy");
    let script = "def f(x):\n while x != 3: x = (x * x + 2) % 10\nprint('ready', flush=True)\nf(6)";
    let target = Process::start(Command::new("python3").args(["-c", script]));
    host.check(&target, "").assert_verdict("infinite");
    let time = |command: &mut Command| millis_of(command.arg(target.pid().to_string()));
    let runs: Vec<_> = (0..RUNS)
        .map(|_| {
            let gdb = time(Command::new("gdb").args(["-batch", "-ex", "bt", "-p"]));
            [time(&mut host.loopmon("check")), gdb, time(Command::new(&spy).args(["dump", "--pid"]))]
        })
        .collect();
    let [ours, gdb, spy] = [0, 1, 2].map(|tool| runs.iter().map(|run| run[tool]).collect::<Vec<_>>());
    compare("time to the proof", "ms", "gdb, to a stack", [ours.clone(), gdb], 50.0);
    compare("time to the proof", "ms", "py-spy, to a stack", [ours, spy], 300.0);
    first_line(host, &target)
}

/// On a terminal, `check` names the place while it works out the verdict.
fn first_line(host: &Host, target: &Process) -> Result<()> {
    let latency = |_| {
        let (terminal, start) = (nix::pty::openpty(None, None)?, Instant::now());
        let mut command = host.loopmon("check");
        let mut check =
            command.arg(target.pid().to_string()).stdout(Stdio::null()).stderr(terminal.slave).spawn()?;
        drop(command);
        let mut shown = BufReader::new(fs::File::from(terminal.master));
        let mut text = Vec::new();
        while !String::from_utf8_lossy(&text).contains(" is in ") {
            shown.read_until(b' ', &mut text).context("it never named the place")?;
        }
        let took = start.elapsed();
        check.wait()?;
        Ok(1e3 * took.as_secs_f64())
    };
    Figure::new((0..RUNS).map(latency).collect::<Result<Vec<_>>>()?, "ms")
        .print_against("its first line", 100.0);
    Ok(())
}

fn killing(host: &Host) {
    heading(
        "From the bound to the kill",
        "a provable loop in a timed call, under `--action kill --bound 200ms`; a new watch each run",
    );
    let latency = |_| {
        let mut target = host.start(fixtures::kinds());
        let _watch = host.watch(&[&target], "--action kill --bound 200ms --function recurring_state");
        let start = Instant::now();
        target.start_loop("recurring_state");
        while !procfs::has_exited(target.pid()) {
            thread::sleep(Duration::from_millis(1));
        }
        1e3 * start.elapsed().as_secs_f64() - 200.0
    };
    Figure::new((0..RUNS).map(latency), "ms").print_against("until it has died", 500.0);
}

fn millis_of(command: &mut Command) -> f64 {
    let start = Instant::now();
    let output = command.output().expect("see scripts/setup");
    assert!(!output.stdout.is_empty(), "{output:?}");
    1e3 * start.elapsed().as_secs_f64()
}
