//! Starts one healthy program and checks it.

use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use loopmon_tests::{Check, Host, Json, Process, as_owner, procfs, wait_until};
use serde_json::Value;

use super::Options;
use super::programs::Program;

/// CPU time from `ready` to the first check: enough for a runtime to compile the loop.
const WARM_UP: Duration = Duration::from_millis(400);
/// A program that naps would not use that much CPU before it ends.
const LONGEST_WARM_UP: Duration = Duration::from_secs(2);
/// An older run could end during a check, so the program is started again.
const OLDEST_RUN: Duration = Duration::from_secs(6);
const LONGEST_RUN: Duration = Duration::from_secs(300);

/// What one check said of the program's gravest thread.
pub struct Answer {
    pub verdict: String,
    pub reason: String,
    pub is_accusation: bool,
}

#[derive(Default)]
pub struct Trial {
    pub answers: Vec<Answer>,
    /// Why the program was not built, started, checked or seen to end as the options ask.
    pub failure: Option<String>,
}

struct Run {
    process: Process,
    began: Instant,
}

impl Trial {
    pub fn of(program: &Program, host: &Host, options: &Options) -> Self {
        let mut trial = Self::default();
        // The harness panics when a program misbehaves, which must not cost the other programs' results.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| trial.conduct(program, host, options)));
        let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("the harness gave up, as it said above")));
        trial.failure = outcome.err().map(|error| format!("{error:#}"));
        trial
    }

    fn conduct(&mut self, program: &Program, host: &Host, options: &Options) -> Result<()> {
        let mut run = Run::start(program, host)?;
        for number in 1..=options.checks {
            if number > 1 && run.began.elapsed() > OLDEST_RUN {
                drop(run);
                run = Run::start(program, host)?;
            }
            let file = format!("{}-{number}.json", program.name.replace('/', "-"));
            let evidence = options.save.as_ref().map(|folder| std::path::absolute(folder.join(file)));
            let answer = run.check(host, evidence.transpose()?.as_deref())?;
            let mark = if answer.is_accusation { "ACCUSED: " } else { "" };
            println!("  {:<36}{:<10}{mark}{}", program.name, answer.verdict, answer.reason);
            self.answers.push(answer);
        }
        if options.to_end {
            let finished = run.process.finish_within(LONGEST_RUN);
            ensure!(finished.status.success(), "it failed ({}) {}", finished.status, finished.stderr);
            println!(
                "  {:<36}ended by itself after {:.0} s",
                program.name,
                run.began.elapsed().as_secs_f64()
            );
        }
        Ok(())
    }
}

impl Run {
    /// Returns once the program is at its work.
    fn start(program: &Program, host: &Host) -> Result<Self> {
        let mut process = Process::start(as_owner(&mut program.command()?).current_dir(host.path("")));
        let (root, began) = (process.pid(), Instant::now());
        let used = || procfs::family(root).into_iter().map(procfs::cpu_time).sum::<Duration>();
        let enough = used() + WARM_UP;
        wait_until("it is at its work", || {
            !process.is_running() || began.elapsed() > LONGEST_WARM_UP || used() >= enough
        });
        Ok(Self { process, began })
    }

    fn check(&mut self, host: &Host, evidence: Option<&Path>) -> Result<Answer> {
        if !self.process.is_running() {
            let finished = self.process.finish();
            return Err(anyhow!("it ended before its check ({}) {}", finished.status, finished.stderr));
        }
        let mut command = host.loopmon(&format!("check --json --pid {}", self.process.pid()));
        if let Some(file) = evidence {
            command.arg("--save").arg(file);
        }
        let check = Check::run(&mut command);
        let thread = check.gravest();
        ensure!(!thread.is_null(), "check gave no verdict: {}", check.finished.stderr.trim());
        Ok(Answer {
            verdict: check.verdict().to_owned(),
            reason: reason(thread),
            is_accusation: thread.is_loop(),
        })
    }
}

fn reason(thread: &Value) -> String {
    let unless: Vec<_> =
        thread["unless"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    match unless[..] {
        [] => thread.text("reason").to_owned(),
        _ => format!("{} (unless {})", thread.text("reason"), unless.join(", or ")),
    }
}
