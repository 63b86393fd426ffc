//! The POLICY flags.

use std::time::Duration;

use clap::Args;
use nix::sys::signal::Signal;
use wildmatch::WildMatch;

use crate::model::{Action, BoundRule, Policy, RateLimit, Rule, Verdict};

/// Far above any real use, and far below what overflows a sum of times.
const LONGEST_DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArguments {
    /// What to do about a loop: report, terminate, kill, stop, or a signal to send to the looping thread
    /// [default: report]
    #[arg(long, value_parser = action)]
    action: Option<Action>,
    /// The signal that `terminate` starts with [default: SIGTERM]
    #[arg(long, value_name = "SIGNAME", value_parser = signal)]
    first_signal: Option<Signal>,
    /// How long `terminate` waits before SIGKILL [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    grace: Option<Duration>,
    /// The verdicts that call for the action; polling may be added [default: infinite,repeating,runaway]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = verdict)]
    act_on: Option<Vec<Verdict>>,
    /// How long a verdict short of proof must hold first [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    patience: Option<Duration>,
    /// A function, thread name or fingerprint that is never acted on
    #[arg(long, value_name = "GLOB")]
    ignore: Vec<String>,
    /// A process that is never signalled, by its name or its executable's
    #[arg(long, value_name = "GLOB")]
    never: Vec<String>,
    /// A backstop: act on a timed call that is still busy after this long, and record a timeout
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    limit: Option<Duration>,
    /// The most actions in a stretch of time, which stops a restart storm [default: 20/5m]
    #[arg(long, value_name = "N/DURATION", value_parser = rate_limit)]
    rate_limit: Option<RateLimit>,
    /// When a call is overdue [default: auto]
    #[arg(long, value_name = "auto|emti|DURATION", value_parser = bound)]
    bound: Option<BoundRule>,
    /// How marked variables are judged; paper also ends healthy loops [default: exit]
    #[arg(long, value_name = "exit|paper", value_parser = rule)]
    rule: Option<Rule>,
}

impl From<PolicyArguments> for Policy {
    fn from(given: PolicyArguments) -> Self {
        let default = Self::default();
        let globs = |globs: Vec<String>| globs.iter().map(|glob| WildMatch::new(glob)).collect();
        Self {
            action: given.action.unwrap_or(default.action),
            first_signal: given.first_signal.unwrap_or(default.first_signal),
            grace: given.grace.unwrap_or(default.grace),
            act_on: given.act_on.unwrap_or(default.act_on),
            patience: given.patience.unwrap_or(default.patience),
            ignore: globs(given.ignore),
            never: globs(given.never),
            limit: given.limit,
            rate_limit: given.rate_limit.unwrap_or(default.rate_limit),
            bound: given.bound.unwrap_or(default.bound),
            rule: given.rule.unwrap_or(default.rule),
        }
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= LONGEST_DURATION => Ok(duration),
        Ok(_) => Err("a duration can be ten years at most".into()),
        Err(error) => Err(format!("{error}; write a duration as 250ms, 30s or 2m")),
    }
}

fn signal(text: &str) -> Result<Signal, String> {
    let name = text.to_uppercase();
    let name = if name.starts_with("SIG") { name } else { format!("SIG{name}") };
    name.parse().map_err(|_| "expected a signal's name, such as SIGTERM or SIGABRT".into())
}

fn action(text: &str) -> Result<Action, String> {
    match text.to_lowercase().as_str() {
        "report" => Ok(Action::Report),
        "terminate" => Ok(Action::Terminate),
        "kill" => Ok(Action::Kill),
        "stop" => Ok(Action::Stop),
        "ask" => Err("this version cannot ask yet; use report, and act on what it shows".into()),
        _ => signal(text)
            .map(Action::Signal)
            .map_err(|_| "expected report, terminate, kill, stop, or a signal's name such as SIGUSR1".into()),
    }
}

fn verdict(text: &str) -> Result<Verdict, String> {
    [Verdict::Infinite, Verdict::Repeating, Verdict::Runaway, Verdict::Polling]
        .into_iter()
        .find(|verdict| text.trim().eq_ignore_ascii_case(&verdict.to_string()))
        .ok_or_else(|| "only infinite, repeating, runaway and polling can be acted on".into())
}

fn rate_limit(text: &str) -> Result<RateLimit, String> {
    const FORM: &str = "expected a count and a duration, such as 20/5m";
    let (actions, window) = text.split_once('/').ok_or(FORM)?;
    Ok(RateLimit { actions: actions.trim().parse().map_err(|_| FORM)?, window: duration(window)? })
}

fn bound(text: &str) -> Result<BoundRule, String> {
    match text.to_lowercase().as_str() {
        "auto" => Ok(BoundRule::Auto),
        "emti" => Ok(BoundRule::Emti),
        _ => duration(text)
            .map(BoundRule::Fixed)
            .map_err(|_| "expected auto, emti, or a duration such as 250ms".into()),
    }
}

fn rule(text: &str) -> Result<Rule, String> {
    match text.to_lowercase().as_str() {
        "exit" => Ok(Rule::Exit),
        "paper" => Ok(Rule::Paper),
        _ => Err("expected exit or paper".into()),
    }
}
