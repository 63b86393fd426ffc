//! The verdicts of `check` on generated C loops.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use loopmon_tests::generated::{self, Fate, Length, Loop};
use loopmon_tests::{Host, Json};

use super::figure::{Figure, heading};

#[derive(clap::Args)]
pub struct Options {
    #[arg(default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Run only the loop with this number, and show its source and the whole report
    #[arg(long, value_name = "NUMBER", conflicts_with = "count")]
    only: Option<u64>,
}

#[derive(Default)]
struct Tally {
    endless: usize,
    found: usize,
    finite: usize,
    false_alarms: usize,
    /// It could not be examined, or it ended first.
    not_judged: usize,
}

pub fn run(host: &Host, options: &Options) -> Result<()> {
    let numbers = options.only.map_or(0..=options.count - 1, |number| number..=number);
    let loops: Vec<_> = numbers.map(|number| Loop::new(options.seed, number, Length::Long)).collect();
    heading("Generated loops", &format!("`loopmon check` on each, with seed {}", options.seed));

    let mut tallies: BTreeMap<&str, Tally> = BTreeMap::new();
    let mut seconds = Vec::new();
    for (generated, program) in generated::compile(host, &loops, &[]) {
        let check = generated.check(host, &program);
        let is_judged = check.as_ref().is_some_and(|check| !matches!(check.verdict(), "unknown" | "error"));
        let is_found = check.as_ref().is_some_and(|check| check.gravest().is_loop());
        // None of them waits for anything, so `polling` is an accusation too.
        let is_accused = is_found || check.as_ref().is_some_and(|check| check.verdict() == "polling");
        let is_endless = generated.fate == Fate::Endless;
        for kind in [generated.kind, "~all"] {
            let tally = tallies.entry(kind).or_default();
            tally.endless += usize::from(is_endless);
            tally.found += usize::from(is_endless && is_found);
            tally.finite += usize::from(!is_endless && is_judged);
            tally.false_alarms += usize::from(!is_endless && is_accused);
            tally.not_judged += usize::from(!is_judged);
        }
        let Some(check) = check else {
            println!("  NOT JUDGED {generated}: it ended first");
            continue;
        };
        seconds.push(check.took.as_secs_f64());
        let answer = format!("{generated}: {}, {}", check.verdict(), check.reason());
        match (is_endless, is_found, is_accused) {
            _ if options.only.is_some() => println!("{}\n{:#}\n{answer}", generated.source, check.report),
            _ if !is_judged => println!("  NOT JUDGED {answer}"),
            (false, _, true) => println!("  FALSE ALARM {answer}\n{}", generated.source),
            (true, false, _) => println!("  missed {answer}"),
            _ => {}
        }
    }
    print_totals(&tallies);
    if !seconds.is_empty() {
        Figure::new(seconds, "s").print("a check");
    }
    println!("  To run one again: cargo xtask bench loops --seed {} --only NUMBER", options.seed);
    ensure!(tallies.values().all(|tally| tally.false_alarms == 0), "a loop that ends was accused");
    Ok(())
}

fn print_totals(tallies: &BTreeMap<&str, Tally>) {
    println!("\n  {:<18}{:>20}{:>16}{:>12}", "kind", "endless found", "false alarms", "not judged");
    for (kind, Tally { endless, found, finite, false_alarms, not_judged }) in tallies {
        let share = (100 * found).checked_div(*endless).map(|percent| format!(" ({percent}%)"));
        let found = format!("{found} of {endless}{}", share.unwrap_or_default());
        // The tilde sorts the sum last.
        let kind = kind.trim_start_matches('~');
        println!("  {kind:<18}{found:>20}{:>16}{not_judged:>12}", format!("{false_alarms} of {finite}"));
    }
}
