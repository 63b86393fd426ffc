//! `loopmon check`.

mod callees;
mod cpu_bound;
mod deadlocks;
mod gather;
mod progress;
mod report;
mod saved;
mod targets;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{ArgGroup, Args, value_parser};

use self::saved::Gathered;
use super::target::TargetArguments;
use super::{Globals, print};
use crate::model::{Pid, ProcessReport, Progress, Target, Tid, Verdict};

/// Kept back from the timeout, for printing and exiting.
const CLOSING_TIME: Duration = Duration::from_millis(150);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Args)]
#[command(group(ArgGroup::new("target")))]
#[command(
    after_help = "Exit codes: 0 no loop, 1 unknown or an error, 3 repeating, runaway or deadlocked, 4 infinite."
)]
pub struct Arguments {
    /// The process to judge [default: every CPU-bound process]
    #[arg(group = "target", value_name = "PID", value_parser = value_parser!(i32).range(1..))]
    process: Option<i32>,
    /// Judge only this thread of PID
    #[arg(long, requires = "process", conflicts_with = "evidence", conflicts_with_all = TargetArguments::FLAGS)]
    #[arg(value_parser = value_parser!(i32).range(1..))]
    tid: Option<i32>,
    #[command(flatten)]
    service: TargetArguments,
    /// Answer within this time
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_timeout)]
    timeout: Duration,
    /// Do not pause another process, even if a target is waiting on it
    #[arg(long)]
    alone: bool,
    /// Record each frame's arguments and locals, which may hold secrets
    #[arg(long, conflicts_with = "evidence")]
    capture: bool,
    /// Exit 3 for a thread that is stalled too
    #[arg(long, value_name = "stalled", value_parser = ["stalled"], ignore_case = true, hide_possible_values = true)]
    fail_on: Option<String>,
    /// Write the evidence to this file
    #[arg(long, value_name = "FILE", conflicts_with = "evidence")]
    save: Option<PathBuf>,
    /// Judge what --save wrote or `incidents ID --json` printed, without the process (- is standard input)
    #[arg(long, group = "target", value_name = "FILE")]
    evidence: Option<PathBuf>,
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        Duration::ZERO => Err("a look takes some time; try 1s".into()),
        timeout => Ok(timeout.min(LONGEST_TIMEOUT)),
    }
}

pub fn run(arguments: &Arguments, globals: &Globals) -> Result<ExitCode> {
    let (gathered, reports) = match &arguments.evidence {
        Some(file) => saved::judge_again(file)?,
        None => {
            let gathered = look(arguments, globals)?;
            crate::inspect::refusals::take_untold().iter().for_each(|refusal| print::warning(refusal));
            let reports = report::of_all(gathered.processes());
            (gathered, reports)
        }
    };
    // The verdict is worth having even if it cannot be saved.
    let saved = arguments.save.as_deref().map_or(Ok(()), |file| saved::write(file, &gathered));
    let printed = match (globals.json, &gathered) {
        (true, Gathered::One(_)) => print::json(&reports[0]),
        (true, Gathered::Several(_)) => print::json(&reports),
        (false, _) => print::check(&mut anstream::stdout().lock(), &reports),
    };
    saved?;
    print::unless_unread(printed)?;
    Ok(exit_code(&reports, arguments.fail_on.is_some()))
}

fn look(arguments: &Arguments, globals: &Globals) -> Result<Gathered> {
    let deadline = Instant::now() + arguments.timeout - CLOSING_TIME.min(arguments.timeout / 5);
    crate::process::allow_many_open_files()?;
    let gather = |targets| {
        gather::all(
            targets,
            gather::Options {
                judges_callees: !arguments.alone,
                captures: arguments.capture,
                is_one_thread: arguments.tid.is_some(),
                shows_progress: !globals.json,
            },
            deadline,
        )
    };
    Ok(match (arguments.process, arguments.service.standing_target()?) {
        (Some(pid), _) => {
            let target = targets::one(Pid(pid), arguments.tid.map(Tid))?;
            let descendants = cpu_bound::Survey::of_descendants(Pid(pid), deadline);
            let mut evidence = gather(vec![target])?.remove(0);
            evidence.cpu_bound_descendants = descendants.finish();
            Gathered::One(evidence)
        }
        (None, None) if !arguments.service.pid.is_empty() => {
            Gathered::Several(gather(targets::families(&arguments.service.pid)?)?)
        }
        (None, None | Some(Target::Host)) => Gathered::Several(gather(targets::cpu_bound(deadline)?)?),
        (None, Some(service)) => Gathered::Several(gather(targets::named_by(&service)?)?),
    })
}

fn exit_code(reports: &[ProcessReport], fails_on_stall: bool) -> ExitCode {
    ExitCode::from(match reports.iter().map(|report| report.verdict).max() {
        Some(Verdict::Infinite) => 4,
        Some(Verdict::Runaway | Verdict::Repeating | Verdict::Deadlocked) => 3,
        _ if fails_on_stall && reports.iter().any(|report| report.progress == Some(Progress::Stalled)) => 3,
        // A process that polls must not hide one that could not be examined.
        _ => reports.iter().any(|report| report.verdict == Verdict::Unknown).into(),
    })
}
