//! The verdicts of `check` on the cases in `tests/hangs`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use loopmon_tests::{Check, Fixture, Host, Json, Process, as_owner, cache_folder};
use serde_json::Value;

use super::figure::heading;
use crate::shell;

/// CPU time before each check: enough for an interpreter to load its libraries and reach the loop.
const WARM_UP: Duration = Duration::from_secs(1);
const HEALTHY_MOMENTS: usize = 3;
/// They wait for a thread, a handler or a file.
const MAY_POLL: [&str; 4] = ["py-deadline-poll", "alarm.c", "file.py", "flag.py"];

#[derive(clap::Args)]
pub struct Options {
    /// Only the cases whose name, such as endless/c-cjson-cycle, contains one of these
    names: Vec<String>,
    /// Keep each check's evidence in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Endless,
    Finite,
    Tricky,
    Healthy,
}

const GROUPS: [(Group, &str); 4] = [
    (Group::Endless, "endless"),
    (Group::Finite, "finite"),
    (Group::Tricky, "tricky"),
    (Group::Healthy, "healthy"),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Found,
    Missed,
    Spared,
    RightlyPolling,
    WronglyPolling,
    FalseAlarm,
    /// It could not be set up or examined, or it ended first.
    NotJudged,
}

struct Case {
    group: Group,
    name: String,
    path: PathBuf,
}

pub fn run(host: &Host, options: &Options) -> Result<()> {
    let mut cases = all_cases()?;
    cases
        .retain(|case| options.names.is_empty() || options.names.iter().any(|name| case.name.contains(name)));
    ensure!(!cases.is_empty(), "no case in tests/hangs has such a name");
    let save = options.save.as_deref().map(std::path::absolute).transpose()?;
    save.iter().try_for_each(fs::create_dir_all)?;

    heading(
        "Real hangs and their look-alikes",
        "`loopmon check` with its defaults, after each second of CPU time",
    );
    let mut totals = BTreeMap::new();
    for case in &cases {
        for outcome in case.judge(host, save.as_deref()) {
            *totals.entry(outcome).or_insert(0) += 1;
        }
    }
    let count =
        |outcomes: &[Outcome]| outcomes.iter().filter_map(|outcome| totals.get(outcome)).sum::<usize>();
    let wrong = [Outcome::FalseAlarm, Outcome::WronglyPolling];
    let harmless = count(&wrong) + count(&[Outcome::Spared, Outcome::RightlyPolling]);
    println!("\n  found: {} of {}", count(&[Outcome::Found]), count(&[Outcome::Found, Outcome::Missed]));
    println!("  false alarms: {} in {harmless} checks", count(&[Outcome::FalseAlarm]));
    println!(
        "  polling: {} where it is allowed, {} where it is not",
        count(&[Outcome::RightlyPolling]),
        count(&[Outcome::WronglyPolling])
    );
    println!("  not judged: {}", count(&[Outcome::NotJudged]));
    ensure!(count(&wrong) == 0, "a healthy program was accused");
    Ok(())
}

fn all_cases() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for (group, folder) in GROUPS {
        for entry in fs::read_dir(shell::workspace().join("tests/hangs").join(folder))? {
            let entry = entry?;
            if group == Group::Tricky || entry.path().is_dir() {
                cases.push(Case {
                    group,
                    name: format!("{folder}/{}", entry.file_name().display()),
                    path: entry.path(),
                });
            }
        }
    }
    cases.sort_by(|a, b| (a.group, &a.name).cmp(&(b.group, &b.name)));
    Ok(cases)
}

impl Case {
    fn judge(&self, host: &Host, save: Option<&Path>) -> Vec<Outcome> {
        let mut target = match self.set_up() {
            Ok(mut command) => Process::spawn(as_owner(&mut command).current_dir(host.path(""))),
            Err(error) => return vec![self.not_judged(&format!("{error:#}"))],
        };
        let is_healthy = self.group == Group::Healthy;
        let mut outcomes = Vec::new();
        for moment in 1..=if is_healthy { HEALTHY_MOMENTS } else { 1 } {
            target.let_run(WARM_UP);
            if !target.is_running() {
                let finished = target.finish();
                outcomes.push(
                    self.not_judged(&format!("it ended first ({}) {}", finished.status, finished.stderr)),
                );
                break;
            }
            let mut command = host.loopmon(if is_healthy { "check --json --pid" } else { "check --json" });
            command.arg(target.pid().to_string());
            if let Some(folder) = save {
                command
                    .arg("--save")
                    .arg(folder.join(format!("{}-{moment}.json", self.name.replace('/', "-"))));
            }
            let check = Check::run(&mut command);
            let outcome = self.grade(&check);
            self.print(&check, outcome);
            outcomes.push(outcome);
        }
        outcomes
    }

    /// Returns the command that becomes the process to judge.
    fn set_up(&self) -> Result<Command> {
        let with = |program: &Path, argument: &Path| {
            let mut command = Command::new(program);
            command.arg(argument);
            command
        };
        if self.group != Group::Tricky {
            let cache = cache_folder("hangs");
            shell::read(as_owner(&mut with(&self.path.join("setup"), &cache)))?;
            return Ok(with(&self.path.join("run"), &cache));
        }
        let interpreter = match self.path.extension().and_then(|extension| extension.to_str()) {
            Some("py") => "python3",
            Some("js") => "node",
            _ => {
                return Ok(Command::new(Fixture::new(&format!("../hangs/{}", self.name)).flag("-w").build()));
            }
        };
        shell::read(Command::new(interpreter).arg("--version"))?;
        Ok(with(Path::new(interpreter), &self.path))
    }

    fn grade(&self, check: &Check) -> Outcome {
        let thread = check.gravest();
        let may_poll =
            MAY_POLL.iter().any(|name| self.path.ends_with(name)) && thread["unless"][0].is_string();
        match (self.group, check.verdict()) {
            (Group::Endless, _) if thread.is_loop() => Outcome::Found,
            (Group::Endless, _) => Outcome::Missed,
            _ if thread.is_loop() => Outcome::FalseAlarm,
            (_, "polling") if may_poll => Outcome::RightlyPolling,
            (_, "polling") => Outcome::WronglyPolling,
            (_, "busy" | "blocked") => Outcome::Spared,
            _ => Outcome::NotJudged,
        }
    }

    fn print(&self, check: &Check, outcome: Outcome) {
        let mark = match outcome {
            Outcome::Found | Outcome::Spared | Outcome::RightlyPolling => "",
            Outcome::Missed => "MISSED: ",
            Outcome::FalseAlarm => "FALSE ALARM: ",
            Outcome::WronglyPolling => "NOT WAITING: ",
            Outcome::NotJudged => "NOT JUDGED: ",
        };
        let place = place(&check.gravest()["loop"]).map(|place| place + ": ").unwrap_or_default();
        let (verdict, seconds) = (check.verdict(), check.took.as_secs_f64());
        println!("  {:<31}{verdict:<10}{seconds:>5.2} s  {mark}{place}{}", self.name, check.reason());
    }

    fn not_judged(&self, why: &str) -> Outcome {
        println!("  {:<50}NOT JUDGED: {why}", self.name);
        Outcome::NotJudged
    }
}

fn place(frame: &Value) -> Option<String> {
    let file = frame["file"].as_str().and_then(|file| file.rsplit('/').next());
    match (frame["function"].as_str(), file.zip(frame["line"].as_u64())) {
        (Some(function), Some((file, line))) => Some(format!("{function} at {file}:{line}")),
        (Some(function), None) => Some(function.into()),
        (None, _) => {
            Some(format!("{}+{}", frame["module"].as_str().unwrap_or("?"), frame["offset"].as_str()?))
        }
    }
}
