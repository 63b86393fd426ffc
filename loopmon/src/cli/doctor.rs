//! `loopmon doctor`. Each feature is tried, on loopmon itself or on a child of its own.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use loopmon_symbols::Symbols;
use serde::Serialize;
use serde_json::json;

use super::print::style::{BAD, DOUBTFUL, GOOD};
use super::print::{self, Escaped, words};
use super::{Globals, SPIN_MODE};
use crate::agent::Examiner;
use crate::daemon::socket::Request;
use crate::inspect::refusals::Facility;
use crate::inspect::{self, Stack};
use crate::model::{Activity, Pid, Rule, SCHEMA, Status, milliseconds};
use crate::probe::{self, Probes};
use crate::process::{Modules, Process};
use crate::store::Reader;
use crate::verdict;

const LOOK_TIME: Duration = Duration::from_secs(15);

#[derive(Serialize)]
struct Trial {
    name: &'static str,
    ok: bool,
    /// loopmon cannot do its main job without it.
    required: bool,
    /// What was found or, if it is not ok, what is wrong and the remedy.
    detail: String,
}

#[derive(Default)]
struct Trials(Vec<Trial>);

impl Trials {
    fn note(&mut self, name: &'static str, required: bool, result: Result<String>) {
        let ok = result.is_ok();
        self.0.push(Trial {
            name,
            ok,
            required,
            detail: result.unwrap_or_else(|error| format!("{error:#}")),
        });
    }
}

pub fn run(globals: &Globals) -> Result<ExitCode> {
    let mut trials = Trials::default();
    match probe::load() {
        Ok(probes) => try_probes(&probes, &mut trials),
        Err(error) => trials.note("ebpf", true, Err(error)),
    }
    if let Err(error) = try_looking(&mut trials) {
        trials.note("processes", true, Err(error));
    }
    for facility in Facility::ALL {
        let (name, use_of_it) = match facility {
            Facility::SocketDiagnostics => ("unix-sockets", "waits can be followed through them"),
            Facility::NetworkNamespaces => ("namespaces", "waits can be followed inside containers"),
            Facility::Descriptors => ("descriptors", "a process's files and sockets can be examined"),
            Facility::Exchanges => ("exchanges", "what a thread receives on sockets can be counted"),
        };
        trials.note(name, false, facility.try_out().map(|()| use_of_it.into()).map_err(Into::into));
    }
    let kept =
        Reader::new(globals.state_dir()).open_incidents().map(|_| globals.state_dir().display().to_string());
    trials.note("store", false, kept.map_err(Into::into));
    trials.note("agent", false, ask_agent(globals));

    let is_well = trials.0.iter().all(|finding| finding.ok || !finding.required);
    let kernel = sysinfo::System::kernel_version().unwrap_or_default();
    let (kernel, architecture) = (kernel.trim(), std::env::consts::ARCH);
    print::unless_unread(if globals.json {
        print::json(
            &json!({"schema": SCHEMA, "ok": is_well, "kernel": kernel, "architecture": architecture, "checks": trials.0}),
        )
    } else {
        show(&format!("Linux {kernel} on {architecture}"), &trials)
    })?;
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The agent's unit may forbid what this process is allowed.
fn ask_agent(globals: &Globals) -> Result<String> {
    let Status { pid, watches, refused_by_host, .. } = globals.ask_agent(&Request::Status)?;
    ensure!(refused_by_host.is_empty(), "pid {pid} {}", refused_by_host.join(". It "));
    Ok(format!("pid {pid}, {}", words::count(watches.len(), "watch", "watches")))
}

fn show(title: &str, trials: &Trials) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    writeln!(out, "{title}\n")?;
    trials.0.iter().try_for_each(|Trial { name, ok, required, detail }| {
        let (colour, word) = match (ok, required) {
            (true, _) => (GOOD, "ok"),
            (false, true) => (BAD, "missing"),
            (false, false) => (DOUBTFUL, "note"),
        };
        writeln!(out, "{colour}{word:8}{colour:#}{name:14}{}", Escaped(detail))
    })
}

fn try_probes(probes: &Probes, trials: &mut Trials) {
    trials.note(
        "ebpf",
        true,
        Ok("the kernel has BTF, and took the probes, their ring buffers and tracepoints".into()),
    );
    let cost = probes.uprobes.measure_call_cost().context("functions cannot be timed");
    trials.note(
        "uprobes",
        true,
        cost.map(|cost| format!("a timed call costs {}", words::millis(milliseconds(cost)))),
    );
    let links = probes.uprobes.has_multi_links().and_then(|has_them| {
        ensure!(has_them, "probes detach one by one, which is slower; Linux 6.10 mends that");
        Ok("a file's probes attach and detach together".into())
    });
    trials.note("multi-uprobes", false, links);
    probes.uprobes.finish_detaching();
}

fn try_looking(trials: &mut Trials) -> Result<()> {
    let mut child =
        Command::new("/proc/self/exe").arg0("loopmon").arg(SPIN_MODE).stdout(Stdio::piped()).spawn()?;
    // It closes its output once it is about to spin.
    io::copy(&mut child.stdout.take().expect("it was piped"), &mut io::sink())?;
    let spinner = Process::open(Pid(child.id().cast_signed()))
        .context("pidfds need Linux 5.3, and /proc must be mounted");
    let looked = spinner.and_then(|spinner| look_at(&spinner, trials));
    child.kill().and_then(|()| child.wait())?;
    looked
}

fn look_at(spinner: &Process, trials: &mut Trials) -> Result<()> {
    let (thread, symbols) = (spinner.live_thread()?, Symbols::default());
    thread.run_times().context("threads' CPU times are missing; use a kernel with CONFIG_SCHED_INFO")?;
    trials.note("processes", true, Ok("pidfds, and each thread's CPU time".into()));

    let modules = Modules::of(thread)?;
    let read = modules
        .files()
        .first()
        .context("no mapped file can be opened")
        .and_then(|file| Ok(symbols.survey(file, &[])?));
    trials.note("sandbox", true, read.map(|_| "files are read by a child under seccomp".into()));
    let paused = Stack::of_thread(thread, &modules, &symbols, 0)
        .map(|stack| words::millis(milliseconds(stack.paused)));
    trials.note(
        "ptrace",
        true,
        paused.map(|time| format!("a thread was paused for {time}")).map_err(Into::into),
    );
    trials.note("replica", cfg!(target_arch = "x86_64"), judge(spinner, &symbols));
    Ok(())
}

fn judge(spinner: &Process, symbols: &Symbols) -> Result<String> {
    let (thread, began) = (spinner.live_thread()?, Instant::now());
    ensure!(inspect::observe(thread)? == Activity::Running, "a spinning thread was not seen to run");
    let examined = Examiner::new(spinner, symbols)?.examine(thread, Activity::Running, began + LOOK_TIME);
    let judgement = verdict::judge(&examined.evidence, Rule::Exit);
    if !judgement.verdict.is_loop() {
        bail!("an endless loop came out {}: {}", judgement.verdict, judgement.reason);
    }
    Ok(format!(
        "an endless loop was found {} in {}",
        judgement.verdict,
        words::millis(milliseconds(began.elapsed()))
    ))
}
