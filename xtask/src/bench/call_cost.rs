//! The cost of a timed call, beside bpftrace's usual latency script on the same function.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use loopmon_tests::{Host, Json, Process, Signal, fixtures};

use super::figure::{Figure, heading};

/// Few enough for the ring buffer to hold, so that no call is cheap for having been dropped.
const CALLS: u32 = 10_000;
const BATCHES: u32 = 5;
const ROUNDS: u32 = 3;

pub fn run(host: &Host) -> Result<()> {
    heading(
        "A timed call",
        "wall time of batches of 10,000 calls of a tiny C function; the same process unprobed and under each tool, in turns",
    );
    let program = fixtures::c_calls().build();
    let mut target = Process::start(&mut Command::new(&program));
    let (mut unprobed, mut loopmon, mut bpftrace) = (Vec::new(), Vec::new(), Vec::new());
    let mut traced = 0;
    for _ in 0..ROUNDS {
        unprobed.extend(call_ns(&mut target));

        let watch = host.watch(&[&target], "--function timed_work --overhead off");
        loopmon.extend(call_ns(&mut target));
        watch.stop();

        let mut tracer = start_bpftrace(&program.display().to_string(), &target);
        bpftrace.extend(call_ns(&mut target));
        tracer.signal(Signal::SIGINT);
        traced += tracer.expect("@calls:").parse::<u32>()?;
        tracer.wait();
    }

    let [unprobed, loopmon, bpftrace] =
        [unprobed, loopmon, bpftrace].map(|samples| Figure::new(samples, "ns"));
    unprobed.print("unprobed");
    loopmon.print("loopmon");
    bpftrace.print("bpftrace");
    println!(
        "  loopmon costs {:.2} times what bpftrace does. Of {} calls each, loopmon timed {} and bpftrace {traced}",
        (loopmon.median() - unprobed.median()) / (bpftrace.median() - unprobed.median()),
        CALLS * BATCHES * ROUNDS,
        host.bound("timed_work").number("calls"),
    );
    Ok(())
}

fn call_ns(target: &mut Process) -> Vec<f64> {
    let batch = |_| {
        // Lets the tool drain the last batch.
        thread::sleep(Duration::from_millis(300));
        let start = Instant::now();
        target.run(&format!("quick {CALLS}"));
        start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
    };
    (0..BATCHES).map(batch).collect()
}

pub fn start_bpftrace(program: &str, target: &Process) -> Process {
    // BEGIN runs before the probes are attached, but an interval's output is only read after.
    let script = format!(
        "uprobe:{program}:timed_work {{ @start[tid] = nsecs; }}
         uretprobe:{program}:timed_work /@start[tid]/ {{
             @ns = hist(nsecs - @start[tid]); @calls = count(); delete(@start[tid]);
         }}
         interval:ms:10 /!@told/ {{ @told = 1; printf(\"ready\\n\"); }}"
    );
    Process::start(Command::new("bpftrace").args([
        "-B",
        "line",
        "-p",
        &target.pid().to_string(),
        "-e",
        &script,
    ]))
}
