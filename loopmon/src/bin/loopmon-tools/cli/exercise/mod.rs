//! `loopmon exercise`

mod show;

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use loopmon::cli::tools::exercise::{Arguments, Commas};
use loopmon_inputs::{Description, Effort, Operation, Row, describe, read_rows};
use wildmatch::WildMatch;

use super::Globals;
use super::print::{self, Escaped};
use crate::exercise::{
    Exercise, Guard, Inputs, Program, Reach, Report, Subject, Untested, Url, Words, junit,
};
use crate::files;
use crate::model::{BoundRule, Policy, SCHEMA, settings};

const MOST_MEBIBYTES: u64 = 32;
const HANG_FOUND: u8 = 3;
/// With no training rows to learn from, most of a hang's time would be the wait for the first look.
const UNTRAINED_BOUND: Duration = Duration::from_millis(250);
/// Higher than a watch's, since the point of training is to time every call.
const OVERHEAD_PERCENT: f64 = 20.0;

/// The operations that were asked for, and what the description says of them.
#[derive(Default)]
struct Selection {
    operations: Vec<Operation>,
    untested: Vec<Untested>,
    base_path: Option<String>,
}

pub fn run(arguments: Arguments, globals: &Globals) -> Result<ExitCode> {
    let mut inputs = Inputs {
        training: rows(arguments.train.as_deref(), &arguments)?,
        verifying: rows(arguments.inputs.as_deref(), &arguments)?,
        method: arguments.method.clone(),
        operations: Vec::new(),
        effort: effort(&arguments),
    };
    let mut selection = Selection::default();
    // Whatever can be wrong with the user's files is found before anything starts.
    let served = arguments.spec.as_deref().filter(|spec| spec.contains("://"));
    let served =
        served.map(|url| url.parse::<Url>().map_err(anyhow::Error::msg).context("--spec")).transpose()?;
    if let Some(file) = arguments.spec.as_deref().filter(|_| served.is_none()).map(Path::new) {
        selection = select(&files::read(file, MOST_MEBIBYTES)?, file.parent(), &arguments)?;
    }
    arguments.url.iter().try_for_each(|url| inputs.for_url(Some(url)).map(drop))?;
    let create = |path: &Path| File::create(path).with_context(|| format!("cannot write {}", path.display()));
    let junit_file = arguments.junit.as_deref().map(create).transpose()?;

    let progress =
        ProgressBar::new(0).with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed}")?);
    let subject = start(&arguments, globals, &progress)?;
    if let Some(url) = served {
        let description = subject.client().fetch(&url).with_context(|| format!("cannot fetch {url}"))?;
        selection = select(&description, None, &arguments)?;
    }
    inputs.operations = selection.operations;
    let mut exercise = Exercise {
        subject,
        inputs: &inputs,
        weights: arguments.weights,
        threshold: arguments.threshold,
        most_hangs: arguments.max_hangs.get(),
        progress,
        report: Report {
            schema: SCHEMA,
            seed: arguments.seed,
            services: Vec::new(),
            loops: Vec::new(),
            untested: selection.untested,
            error: None,
        },
    };
    let finished = match &arguments.url[..] {
        [] => exercise.run(None),
        urls => urls.iter().try_for_each(|url| exercise.run(Some(url))),
    };
    let mut report = exercise.finish();
    report.error = finished.err().map(|error| format!("{error:#}"));
    report.error.iter().for_each(|error| print::error(&format!("the run did not finish: {error}")));
    if report.error.is_none() {
        let handled = arguments.handled.iter().map(|&status| status.into()).collect();
        let known = report.untested.len();
        Reach { handled, base_path: selection.base_path, is_http: !arguments.url.is_empty() }
            .judge(&mut report);
        warn(&report.untested[known..]);
        report.error.iter().for_each(|error| print::error(error));
    }

    if let Some(file) = junit_file {
        let words = Words { evidence: show::evidence, escape: |text| Escaped(text).to_string() };
        junit(BufWriter::new(file), &report, &words).context("cannot write the JUnit file")?;
    }
    print::unless_unread(if globals.json {
        print::json(&report)
    } else {
        show::report(&report, arguments.all)
    })?;
    Ok(match &report {
        _ if report.has_hang() => ExitCode::from(HANG_FOUND),
        Report { error: Some(_), .. } => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    })
}

fn start(arguments: &Arguments, globals: &Globals, progress: &ProgressBar) -> Result<Subject> {
    let program = Program { command: arguments.command.clone(), user: arguments.user.clone() };
    let program = Some(program).filter(|program| !program.command.is_empty());
    let running = arguments.target.is_given().then(|| arguments.target.named()).transpose()?;
    let untrained = if arguments.spec.is_some() && arguments.train.is_none() {
        BoundRule::Fixed(UNTRAINED_BOUND)
    } else {
        BoundRule::Auto
    };
    let policy = Policy {
        patience: Some(arguments.patience),
        bound: arguments.bound.unwrap_or(untrained),
        act_on: arguments.act_on.iter().cloned().collect(),
        stall_after: Some(arguments.stall_after),
        ignore: settings::globs(&arguments.ignore),
        overhead: OVERHEAD_PERCENT,
        ..Policy::default()
    };
    let bar = progress.clone();
    let warn = Arc::new(move |message: &str| bar.suspend(|| print::warning(message)));
    let guard = (program.is_some() || running.is_some())
        .then(|| Guard::start(globals.state_dir().into(), arguments.function.clone(), policy, warn))
        .transpose()?;
    match (&guard, running) {
        (Some(guard), Some((name, target))) => _ = guard.watch(name, target)?,
        (None, _) => print::warning(
            "no process is watched, so a hang will time out with no evidence; give --pid, or the service's command",
        ),
        _ => {}
    }
    Subject::new(arguments.url.clone(), arguments.header.clone(), arguments.timeout, guard, program)
}

fn rows(path: Option<&Path>, arguments: &Arguments) -> Result<(String, Vec<Row>)> {
    let Some(path) = path else { return Ok(Default::default()) };
    let name = path.display().to_string();
    let commas = arguments.commas.map(|commas| match commas {
        Commas::Decimal => loopmon_inputs::Commas::Decimal,
        Commas::Text => loopmon_inputs::Commas::Text,
    });
    Ok((name.clone(), read_rows(&files::read(path, MOST_MEBIBYTES)?, commas).context(name)?))
}

fn effort(arguments: &Arguments) -> Effort {
    Effort { pairs: arguments.pairs, random: arguments.random.into(), seed: arguments.seed }
}

fn select(bytes: &[u8], folder: Option<&Path>, arguments: &Arguments) -> Result<Selection> {
    let name = arguments.spec.clone().unwrap_or_default();
    let Description { mut operations, mut left_out, base_path } =
        describe(bytes, folder).context(name.clone())?;
    let examples: Vec<_> = operations.iter().take(5).map(|operation| operation.name.clone()).collect();
    let is_wanted = |name: &str| {
        let mut globs = arguments.operation.iter().map(|glob| WildMatch::new_case_insensitive(glob));
        arguments.operation.is_empty() || globs.any(|glob| glob.matches(name))
    };
    operations.retain(|operation| is_wanted(&operation.name));
    left_out.retain(|part| is_wanted(&part.name));
    match left_out.first() {
        _ if !operations.is_empty() => {}
        Some(first) => bail!("{name}: {}; without {}, nothing is left to send", first.reason, first.name),
        None if examples.is_empty() => bail!("{name} has no operation that can be sent"),
        None => bail!("no operation matches --operation; {name} has such as `{}`", examples.join("`, `")),
    }
    let whole = left_out.into_iter().map(|part| (part.name, format!("it is left out: {}", part.reason)));
    let partly = operations.iter().flat_map(|operation| {
        operation.gaps(effort(arguments)).into_iter().map(|reason| (operation.name.clone(), reason))
    });
    let untested: Vec<_> =
        whole.chain(partly).map(|(operation, reason)| Untested { operation, reason }).collect();
    warn(&untested);
    Ok(Selection { operations, untested, base_path })
}

fn warn(untested: &[Untested]) {
    untested.iter().for_each(|gap| print::warning(&format!("{}: {}", gap.operation, gap.reason)));
}
