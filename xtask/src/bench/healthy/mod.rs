//! Whether `check` gives a loop verdict to any of the programs in `tests/healthy`.

mod programs;
mod trial;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use loopmon_tests::Host;

use self::programs::{Half, Program};
use self::trial::Trial;
use super::figure::heading;

const VERDICTS: [&str; 7] = ["blocked", "busy", "unknown", "polling", "repeating", "runaway", "infinite"];

#[derive(clap::Args)]
pub struct Options {
    /// Only the programs whose name, such as c/alarm_longjmp.c, contains one of these
    filter: Vec<String>,
    /// Only this half of the programs
    #[arg(long)]
    half: Option<Half>,
    /// How many times to check each program
    #[arg(long, value_name = "N", default_value_t = 1)]
    checks: usize,
    /// Let each program run to its end after its checks, and fail unless it succeeds
    #[arg(long)]
    to_end: bool,
    /// Keep each check's evidence in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl Options {
    fn chooses(&self, program: &Program) -> bool {
        self.half.is_none_or(|half| half == program.half())
            && (self.filter.is_empty() || self.filter.iter().any(|part| program.name.contains(part)))
    }
}

pub fn run(host: &Host, options: &Options) -> Result<()> {
    ensure!(options.checks > 0 || options.to_end, "--checks 0 leaves nothing to do without --to-end");
    let mut programs = programs::all()?;
    programs.retain(|program| options.chooses(program));
    ensure!(!programs.is_empty(), "no program in tests/healthy has such a name, in the chosen half");
    options.save.iter().try_for_each(fs::create_dir_all)?;
    programs::compile_java(&programs)?;

    heading("Healthy programs", "`loopmon check --pid` with its defaults, once each is at its work");
    let trials: Vec<_> =
        programs.iter().map(|program| (program, Trial::of(program, host, options))).collect();
    print_table(&trials);

    println!();
    let (mut accused, mut failed) = (0, 0);
    for (program, trial) in &trials {
        let accusations: Vec<_> = trial.answers.iter().filter(|answer| answer.is_accusation).collect();
        for answer in &accusations {
            println!("  ACCUSED {} as {}: {}", program.name, answer.verdict, answer.reason);
        }
        if let Some(failure) = &trial.failure {
            println!("  FAILED {}: {failure}", program.name);
        }
        accused += usize::from(!accusations.is_empty());
        failed += usize::from(trial.failure.is_some());
    }
    println!("  accused: {accused} of {} programs", programs.len());
    ensure!(accused == 0, "a healthy program was accused");
    ensure!(failed == 0, "{failed} of the programs could not be judged, or did not end well");
    Ok(())
}

/// How many checks gave each verdict, for each language and for all.
fn print_table(trials: &[(&Program, Trial)]) {
    let headings = VERDICTS.map(|verdict| format!("{verdict:>11}")).concat();
    println!("\n  {:<12}{:>9}{headings}", "language", "programs");
    let languages = BTreeSet::from_iter(trials.iter().map(|(program, _)| program.language.as_str()));
    for language in languages.into_iter().map(Some).chain([None]) {
        let row =
            || trials.iter().filter(|(program, _)| language.is_none_or(|name| name == program.language));
        let answers = || row().flat_map(|(_, trial)| &trial.answers);
        let counts = VERDICTS.map(|verdict| answers().filter(|answer| answer.verdict == verdict).count());
        let cells = counts.map(|count| format!("{count:>11}")).concat();
        println!("  {:<12}{:>9}{cells}", language.unwrap_or("all"), row().count());
    }
}
