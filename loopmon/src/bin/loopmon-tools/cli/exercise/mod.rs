//! `loopmon exercise`

mod show;

use std::fs::File;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use loopmon::cli::tools::exercise::{Arguments, Commas};
use loopmon_inputs::{Operation, Row, describe, read_rows};
use wildmatch::WildMatch;

use super::Globals;
use super::print::{self, Escaped};
use crate::exercise::{Exercise, Guard, Inputs, Program, Report, Subject, Url, Words, junit};
use crate::files;
use crate::model::{ActOn, BoundRule, Policy, SCHEMA, settings};

const MOST_MEBIBYTES: u64 = 32;
const LOOP_FOUND: u8 = 3;
/// With no training rows to learn from, most of a hang's time would be the wait for the first look.
const UNTRAINED_BOUND: Duration = Duration::from_millis(250);
/// Higher than a watch's, since the point of training is to time every call.
const OVERHEAD_PERCENT: f64 = 20.0;

pub fn run(arguments: Arguments, globals: &Globals) -> Result<ExitCode> {
    let mut inputs = Inputs {
        training: rows(arguments.train.as_deref(), &arguments)?,
        verifying: rows(arguments.inputs.as_deref(), &arguments)?,
        method: arguments.method.clone(),
        operations: Vec::new(),
        random: arguments.random.into(),
        seed: arguments.seed,
    };
    // Whatever can be wrong with the user's files is found before anything starts.
    let served = arguments.spec.as_deref().filter(|spec| spec.contains("://"));
    let served =
        served.map(|url| url.parse::<Url>().map_err(anyhow::Error::msg).context("--spec")).transpose()?;
    if let Some(file) = arguments.spec.as_deref().filter(|_| served.is_none()).map(Path::new) {
        inputs.operations = operations(&files::read(file, MOST_MEBIBYTES)?, file.parent(), &arguments)?;
    }
    arguments.url.iter().try_for_each(|url| inputs.for_url(Some(url)).map(drop))?;
    let create = |path: &Path| File::create(path).with_context(|| format!("cannot write {}", path.display()));
    let junit_file = arguments.junit.as_deref().map(create).transpose()?;

    let progress =
        ProgressBar::new(0).with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed}")?);
    let subject = start(&arguments, globals, &progress)?;
    if let Some(url) = served {
        let description = subject.client().fetch(&url).with_context(|| format!("cannot fetch {url}"))?;
        inputs.operations = operations(&description, None, &arguments)?;
    }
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

    if let Some(file) = junit_file {
        let words = Words { evidence: show::evidence, escape: |text| Escaped(text).to_string() };
        junit(file, &report, &words).context("cannot write the JUnit file")?;
    }
    print::unless_unread(if globals.json {
        print::json(&report)
    } else {
        show::report(&report, arguments.all)
    })?;
    Ok(match &report {
        Report { loops, .. } if !loops.is_empty() => ExitCode::from(LOOP_FOUND),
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
        act_on: arguments.act_on.clone().map(ActOn::from_iter).unwrap_or_default(),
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
            "no process is watched, so a loop will only time out; give --pid, or the service's command",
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

fn operations(bytes: &[u8], folder: Option<&Path>, arguments: &Arguments) -> Result<Vec<Operation>> {
    let name = arguments.spec.clone().unwrap_or_default();
    let mut description = describe(bytes, folder).context(name.clone())?;
    description.warnings.iter().for_each(|warning| print::warning(warning));
    let names: Vec<_> =
        description.operations.iter().take(5).map(|operation| operation.name.clone()).collect();
    ensure!(!names.is_empty(), "{name} has no operation that can be sent");
    let is_wanted = |name: &str| {
        arguments.operation.iter().any(|glob| WildMatch::new_case_insensitive(glob).matches(name))
    };
    description.operations.retain(|operation| arguments.operation.is_empty() || is_wanted(&operation.name));
    ensure!(
        !description.operations.is_empty(),
        "no operation matches --operation; {name} has such as `{}`",
        names.join("`, `")
    );
    Ok(description.operations)
}
