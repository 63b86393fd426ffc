//! The totals of each measure, by language and by kind.

use std::collections::BTreeMap;

use super::answer::Answer;
use super::case::{Case, Side};
use super::trial::Trial;
use crate::bench::figure::Figure;

/// A column's heading, its target, and whether an answer counts toward it. None leaves the answer out.
type Measure = (&'static str, &'static str, fn(&Answer) -> Option<bool>);
type Label = fn(&Case) -> &str;

const OF_HANGS: &[Measure] = &[
    ("flagged", "90%", |answer| Some(answer.is_flagged())),
    ("loop verdict", "55%", |answer| Some(answer.is_loop)),
    ("right holder", "90%", |answer| answer.has_holder),
    ("advancing", "", |answer| Some(answer.progress == "advancing")),
];
const OF_HEALTHY_RUNS: &[Measure] = &[
    ("loop verdict", "none", |answer| Some(answer.is_loop)),
    ("other alarm", "none", |answer| Some(answer.is_accusation && !answer.is_loop)),
    ("stalled", "10% at most", |answer| Some(answer.is_stalled())),
    ("advancing", "70%", |answer| Some(answer.progress == "advancing")),
];
const OF_DEADLOCKS: &[Measure] = &[
    ("deadlocked", "80%", |answer| Some(answer.is_deadlocked)),
    ("blocked", "", |answer| Some(answer.verdict == "blocked")),
];
const OF_IDLE_PROGRAMS: &[Measure] = &[
    ("deadlocked", "none", |answer| Some(answer.is_deadlocked)),
    ("loop verdict", "none", |answer| Some(answer.is_loop)),
    ("stalled", "", |answer| Some(answer.is_stalled())),
    ("blocked", "", |answer| Some(answer.verdict == "blocked")),
];
const LABELS: [Label; 2] = [|case| &case.language, |case| &case.kind];

pub fn print(trials: &[Trial]) {
    let sides = [
        (Side::Hangs, "Hangs", OF_HANGS),
        (Side::Healthy, "Healthy runs", OF_HEALTHY_RUNS),
        (Side::Deadlocks, "Deadlocks", OF_DEADLOCKS),
        (Side::Idle, "Idle programs", OF_IDLE_PROGRAMS),
    ];
    for (side, title, measures) in sides {
        let trials: Vec<_> = trials.iter().filter(|trial| trial.case.side() == side).collect();
        if trials.is_empty() {
            continue;
        }
        println!();
        let headings = measures.iter().map(|measure| measure.0).chain(["same answer", "median time"]);
        print_row(title, "cases", "not judged", headings);
        for label in LABELS {
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            trials.iter().for_each(|&trial| groups.entry(label(trial.case)).or_default().push(trial));
            groups.iter().for_each(|(name, group)| print_totals(name, group, measures));
            println!();
        }
        print_totals("all", &trials, measures);
        print_row("target", "", "", measures.iter().map(|measure| measure.1).chain(["95%", "1 s"]));
    }
}

fn print_totals(name: &str, trials: &[&Trial], measures: &[Measure]) {
    let answers = || trials.iter().flat_map(|trial| &trial.answers);
    let mut cells: Vec<_> = measures.iter().map(|measure| share(answers().filter_map(measure.2))).collect();
    let repeated = trials.iter().filter(|trial| trial.answers.len() > 1);
    cells.push(share(repeated.map(|trial| {
        trial
            .answers
            .windows(2)
            .all(|two| two[0].verdict == two[1].verdict && two[0].progress == two[1].progress)
    })));
    if answers().next().is_some() {
        let times = Figure::new(answers().map(|answer| answer.took.as_secs_f64()), "s");
        cells.push(format!("{:.2} s", times.median()));
    }
    let failed = trials.iter().filter(|trial| trial.failure.is_some()).count();
    print_row(name, &trials.len().to_string(), &failed.to_string(), cells.iter().map(String::as_str));
}

fn print_row<'a>(name: &str, cases: &str, failed: &str, cells: impl Iterator<Item = &'a str>) {
    let cells: Vec<_> = cells.map(|cell| format!("{cell:>15}")).collect();
    println!("  {name:<16}{cases:>6}{failed:>12}{}", cells.concat());
}

fn share(outcomes: impl Iterator<Item = bool>) -> String {
    match outcomes.fold((0, 0), |(met, all), is_met| (met + u32::from(is_met), all + 1)) {
        (_, 0) => "-".to_owned(),
        (met, all) => format!("{met}/{all} {:>3.0}%", f64::from(100 * met) / f64::from(all)),
    }
}
