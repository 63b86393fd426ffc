//! `loopmon bounds`

use std::io::Write;
use std::process::ExitCode;

use serde::Serialize;

use super::print::{self, Table, words};
use super::{Globals, history};
use crate::model::exact_milliseconds;
use crate::model::{BoundRule, CallStatistics, FunctionKey, SCHEMA};
use crate::timing;

/// Enough of a build id to tell builds apart by eye.
const SHOWN_BUILD_DIGITS: usize = 12;

#[derive(clap::Args)]
pub struct Arguments {
    /// Show how long untimed functions have held a thread and then returned, which `auto` waits go by
    #[arg(long)]
    places: bool,
}

#[derive(Serialize)]
struct Bound {
    schema: u32,
    function: String,
    module: String,
    build: String,
    calls: u64,
    mean_ms: f64,
    stddev_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    emti_low_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    emti_high_ms: Option<f64>,
    /// Under `--bound auto`.
    bound_ms: f64,
    /// The same for a route's CPU time, where that could be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_bound_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    longest_ms: Option<f64>,
    /// It is too hot to time all the time, so `calls` is a sample.
    windowed: bool,
}

impl Bound {
    fn new((key, statistics): (FunctionKey, CallStatistics)) -> Self {
        let emti = timing::emti(&statistics);
        Self {
            schema: SCHEMA,
            function: key.function,
            module: key.module,
            build: key.build,
            windowed: statistics.is_windowed,
            calls: statistics.calls(),
            mean_ms: exact_milliseconds(statistics.mean()),
            stddev_ms: exact_milliseconds(statistics.stddev()),
            emti_low_ms: emti.map(|emti| exact_milliseconds(emti.low)),
            emti_high_ms: emti.map(|emti| exact_milliseconds(emti.high)),
            bound_ms: exact_milliseconds(timing::bound(&statistics, BoundRule::Auto)),
            cpu_bound_ms: statistics
                .cpu
                .as_ref()
                .map(|cpu| exact_milliseconds(timing::bound(cpu, BoundRule::Auto))),
            longest_ms: statistics.longest().map(exact_milliseconds),
        }
    }
}

pub fn run(arguments: &Arguments, globals: &Globals) -> anyhow::Result<ExitCode> {
    let stored =
        history::statistics(globals)?.into_iter().filter(|(key, _)| key.is_place() == arguments.places);
    let bounds: Vec<_> = stored.map(Bound::new).collect();
    if globals.json {
        print::json(&bounds)?;
    } else if bounds.is_empty() {
        let folder = globals.state_dir().display();
        writeln!(
            anstream::stdout(),
            "No bounds in {folder} yet. `loopmon watch` learns them, with `--requests` or `--function NAME`."
        )?;
    } else {
        table(&bounds).write(&mut anstream::stdout().lock())?;
        if bounds.iter().any(|bound| bound.windowed) {
            writeln!(
                anstream::stdout(),
                "\n* Timed in windows, to stay within --overhead. There were more calls."
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn table(bounds: &[Bound]) -> Table<10> {
    let mut table = Table::new([
        "FUNCTION",
        "CALLS",
        "MEAN",
        "STDDEV",
        "EMTI LOW",
        "EMTI HIGH",
        "BOUND",
        "LONGEST",
        "MODULE",
        "BUILD",
    ])
    .align_right(1..8);
    for bound in bounds {
        table.row([
            bound.function.clone(),
            format!("{}{}", bound.calls, if bound.windowed { "*" } else { "" }),
            words::millis(bound.mean_ms),
            words::millis(bound.stddev_ms),
            bound.emti_low_ms.map_or("-".into(), words::millis),
            bound.emti_high_ms.map_or("-".into(), words::millis),
            words::millis(bound.bound_ms),
            bound.longest_ms.map_or("-".into(), words::millis),
            bound.module.clone(),
            bound.build.chars().take(SHOWN_BUILD_DIGITS).collect(),
        ]);
    }
    table
}
