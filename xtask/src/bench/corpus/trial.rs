//! Starts one case and checks it.

use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use anyhow::{Result, anyhow, bail};
use loopmon_tests::{Check, Host, Pid, Process, as_owner, procfs};

use super::Options;
use super::answer::Answer;
use super::case::Case;

/// CPU time from `ready` to the first check: enough to make the input, and for a runtime to compile the loop.
const WARM_UP: Duration = Duration::from_millis(500);
/// A case that says nothing gets this much more, to load its libraries.
const START_UP: Duration = Duration::from_millis(500);
/// A case that naps would take minutes to use that much CPU, so this much sleep ends its warm-up too.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
/// From `ready` until a deadlock has formed, or an idle program has come to rest.
const SETTLING: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(50);
/// A run that has used this much CPU or memory could end during a check, so the case is started again.
const MOST_CPU: Duration = Duration::from_secs(6);
const MOST_BYTES: u64 = 512 << 20;

pub struct Trial<'a> {
    pub case: &'a Case,
    pub answers: Vec<Answer>,
    /// Why it could not be built or started, or how it ended before its checks did.
    pub failure: Option<String>,
}

impl<'a> Trial<'a> {
    pub fn of(case: &'a Case, host: &Host, options: &Options) -> Self {
        let mut trial = Self { case, answers: Vec::new(), failure: None };
        // The harness panics when a program misbehaves, which must not cost the other cases' results.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| trial.conduct(host, options)));
        let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("the harness gave up, as it said above")));
        trial.failure = outcome.err().map(|error| format!("{error:#}"));
        trial
    }

    fn conduct(&mut self, host: &Host, options: &Options) -> Result<()> {
        let words = self.case.prepare()?;
        let mut run = Run::start(host, self.case, &words)?;
        for number in 1..=options.checks {
            if number > 1 && run.is_near_its_end() {
                drop(run);
                run = Run::start(host, self.case, &words)?;
            }
            // An everyday program is a family of processes, and a wait may be in any of a family.
            let is_family = self.case.language == "everyday" || self.case.deadlocks.is_some();
            let form = if is_family { "--pid" } else { "" };
            let mut command = host.loopmon(&format!("check --json {form} {}", run.pid()));
            let name = format!("{}-{number}", self.case.name.replace('/', "-"));
            if let Some(folder) = options.save.as_ref().filter(|_| options.evidence) {
                command.arg("--save").arg(std::path::absolute(folder.join(format!("{name}.evidence.json")))?);
            }
            let check = Check::run(&mut command);
            if let Some(folder) = &options.save {
                fs::write(folder.join(format!("{name}.json")), &check.finished.stdout)?;
            }
            let answer = Answer::of(&check, self.case);
            if !answer.is_accusation {
                run.ensure_running()?;
            }
            self.answers.push(answer);
        }
        Ok(())
    }
}

impl fmt::Display for Trial<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Case { name, kind, .. } = self.case;
        for answer in &self.answers {
            write!(out, "  {name:<58}{kind:<17}{answer}")?;
            if answer.has_holder == Some(false) {
                write!(out, " [it is in {}]", self.case.place())?;
            }
            writeln!(out)?;
        }
        self.failure.iter().try_for_each(|why| writeln!(out, "  {name:<58}{kind:<17}NOT JUDGED: {why}"))
    }
}

pub struct Run(Process);

impl Run {
    /// Returns once the case is at its work.
    pub fn start(host: &Host, case: &Case, words: &[String]) -> Result<Self> {
        let mut command = Command::new(&words[0]);
        let mut run = Self(Process::spawn(as_owner(command.args(&words[1..]).current_dir(host.path("")))));
        let mut enough = WARM_UP + START_UP;
        if case.says_ready {
            run.0.expect("ready");
            enough = procfs::cpu_time(run.pid()) + WARM_UP;
        }
        if case.deadlocks.is_some() {
            run.keep_for(SETTLING);
            run.ensure_running()?;
            return Ok(run);
        }
        let mut slept = Duration::ZERO;
        while slept < LONGEST_SLEEP {
            run.ensure_running()?;
            let family = if case.says_ready { vec![run.pid()] } else { procfs::family(run.pid()) };
            if family.iter().copied().map(procfs::cpu_time).sum::<Duration>() >= enough {
                break;
            }
            if family.into_iter().flat_map(procfs::threads).all(procfs::is_asleep) {
                slept += POLL;
            }
            thread::sleep(POLL);
        }
        Ok(run)
    }

    pub fn pid(&self) -> Pid {
        self.0.pid()
    }

    pub fn keep_for(&mut self, time: Duration) {
        let began = Instant::now();
        while self.0.is_running() && began.elapsed() < time {
            thread::sleep(POLL);
        }
    }

    fn is_near_its_end(&self) -> bool {
        procfs::family(self.pid()).into_iter().any(|pid| {
            procfs::cpu_time(pid) > MOST_CPU || procfs::bytes(pid, "status", "VmRSS") > Some(MOST_BYTES)
        })
    }

    fn ensure_running(&mut self) -> Result<()> {
        if !self.0.is_running() {
            let finished = self.0.finish();
            bail!("it ended ({}) {}", finished.status, finished.stderr.lines().last().unwrap_or_default());
        }
        Ok(())
    }
}
