//! What `check` says of the hangs, the deadlocks and the healthy programs in `tests/corpus` and `tests/hangs`.

mod answer;
pub(super) mod case;
mod score;
mod trial;

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, hint, thread};

use anyhow::{Context, Result, ensure};
use loopmon_tests::Host;

use self::case::{Case, Part, Side};
use self::trial::{Run, Trial};
use super::figure::heading;

/// A case that `--start` leaves running is ended after this long.
const LONGEST_VISIT: Duration = Duration::from_secs(100);

#[derive(clap::Args)]
pub struct Options {
    /// Only the cases whose name, such as c/cjson/lookup-large, contains one of these
    names: Vec<String>,
    /// The held-out part prints only totals
    #[arg(long, default_value = "development")]
    part: Part,
    /// Only the cases of these tables
    #[arg(long, value_delimiter = ',')]
    only: Vec<Side>,
    /// Only these languages, as the tables name them
    #[arg(long, value_delimiter = ',')]
    language: Vec<String>,
    /// Only these kinds, as the tables name them
    #[arg(long, value_delimiter = ',')]
    kind: Vec<String>,
    /// Only this many of the chosen cases, drawn at random
    #[arg(long, value_name = "N")]
    sample: Option<usize>,
    /// The same seed draws the same sample
    #[arg(long, default_value_t = 1, requires = "sample")]
    seed: u64,
    /// How many times to check each case
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    checks: u8,
    /// How many cases to run at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    /// Keep this many other threads spinning meanwhile
    #[arg(long, value_name = "THREADS", default_value_t = 0)]
    load: u8,
    /// Keep each check's JSON in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Keep each check's evidence there too
    #[arg(long, requires = "save")]
    evidence: bool,
    /// Name the chosen cases, and run none
    #[arg(long)]
    list: bool,
    /// Only start this case and print its pid, and end it after 100 s
    #[arg(long, value_name = "NAME", exclusive = true)]
    start: Option<String>,
}

impl Options {
    fn choose(&self, mut cases: Vec<Case>) -> Vec<Case> {
        cases.retain(|case| {
            case.part == self.part
                && (self.only.is_empty() || self.only.contains(&case.side()))
                && (self.language.is_empty() || self.language.contains(&case.language))
                && (self.kind.is_empty() || self.kind.contains(&case.kind))
                && (self.names.is_empty() || self.names.iter().any(|part| case.name.contains(part)))
        });
        if let Some(count) = self.sample {
            fastrand::Rng::with_seed(self.seed).shuffle(&mut cases);
            cases.truncate(count);
        }
        cases.sort_by(|a, b| (a.side(), &a.name).cmp(&(b.side(), &b.name)));
        cases
    }
}

pub fn run(host: &Host, options: &Options) -> Result<()> {
    ensure!(
        options.part == Part::Development
            || (options.names.is_empty() && options.save.is_none() && !options.list),
        "the held-out part gives only totals, so it takes no names, --save or --list"
    );
    let cases = options.choose(case::all()?);
    if let Some(name) = &options.start {
        let case = cases.iter().find(|case| case.name == *name);
        return start(
            host,
            case.with_context(|| format!("no development case is named {name}; see --list"))?,
        );
    }
    ensure!(!cases.is_empty(), "no case is of such a name, language and kind");
    if options.list {
        cases.iter().for_each(|case| println!("  {:<58}{:<17}{}", case.name, case.kind, case.place()));
        return Ok(());
    }
    options.save.iter().try_for_each(fs::create_dir_all)?;

    heading("Hangs and healthy runs", "`loopmon check` with its defaults, once each is at its work");
    let trials = under_load(options.load, || try_all(host, &cases, options));
    score::print(&trials);
    let accused =
        trials.iter().filter(|trial| trial.answers.iter().any(|answer| answer.is_accusation)).count();
    ensure!(accused == 0, "{accused} of the healthy runs were accused");
    Ok(())
}

fn start(host: &Host, case: &Case) -> Result<()> {
    let words = case.prepare()?;
    println!("{} {}\n{}", case.name, case.place(), words.join(" "));
    let mut run = Run::start(host, case, &words)?;
    println!("pid {}", run.pid());
    run.keep_for(LONGEST_VISIT);
    Ok(())
}

fn try_all<'a>(host: &Host, cases: &'a [Case], options: &Options) -> Vec<Trial<'a>> {
    let (waiting, done) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..options.jobs {
            scope.spawn(|| {
                while let Some(case) = next() {
                    let trial = Trial::of(case, host, options);
                    if case.part == Part::Development {
                        print!("{trial}");
                    }
                    done.lock().unwrap().push(trial);
                }
            });
        }
    });
    done.into_inner().unwrap()
}

fn under_load<T: Send>(threads: u8, work: impl FnOnce() -> T + Send) -> T {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    hint::spin_loop();
                }
            });
        }
        // On a thread of its own, so that the load ends after a panic too.
        let outcome = scope.spawn(work).join();
        is_done.store(true, Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
