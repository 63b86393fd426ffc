//! Reads the values of settings. Each error says what was expected.

use std::collections::BTreeMap;
use std::time::Duration;

use nix::sys::signal::Signal;
use wildmatch::WildMatch;

use super::{Action, BoundRule, RateLimit, Rule};

/// Far above any real use, and far below what overflows a sum of times.
const LONGEST_DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub fn globs(texts: &[String]) -> Vec<WildMatch> {
    texts.iter().map(|glob| WildMatch::new(glob)).collect()
}

pub fn unit(text: &str) -> Result<String, String> {
    let is_name = !text.is_empty() && !text.contains(['/', ' ']);
    if is_name { Ok(text.into()) } else { Err("expected a systemd unit's name, such as api.service".into()) }
}

/// A size such as `256MB` or `1GiB`.
pub fn memory(text: &str) -> Result<u64, String> {
    const LEAST: u64 = 32_000_000;
    match parse_size::parse_size(text) {
        Ok(bytes) if bytes >= LEAST => Ok(bytes),
        Ok(_) => Err("a look needs at least 32MB".into()),
        Err(_) => Err("expected a size, such as 256MB or 1GiB".into()),
    }
}

pub fn share_of_core(text: &str) -> Result<f64, String> {
    match text.strip_suffix('%').and_then(|number| number.trim().parse().ok()) {
        Some(percent @ 0.001..=10_000.0) => Ok(percent),
        None if text.eq_ignore_ascii_case("off") => Ok(f64::INFINITY),
        _ => Err("expected a share of one core, such as 1% or 0.5%, or off".into()),
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= LONGEST_DURATION => Ok(duration),
        Ok(_) => Err("a duration can be ten years at most".into()),
        Err(error) => Err(format!("{error}; write a duration as 250ms, 30s or 2m")),
    }
}

pub fn signal(text: &str) -> Result<Signal, String> {
    let name = text.to_uppercase();
    let name = if name.starts_with("SIG") { name } else { format!("SIG{name}") };
    name.parse().map_err(|_| "expected a signal's name, such as SIGTERM or SIGABRT".into())
}

pub fn action(text: &str) -> Result<Action, String> {
    match text.to_lowercase().as_str() {
        "report" => Ok(Action::Report),
        "terminate" => Ok(Action::Terminate),
        "kill" => Ok(Action::Kill),
        "stop" => Ok(Action::Stop),
        "cancel" => Ok(Action::Cancel),
        "ask" => Ok(Action::Ask),
        _ => signal(text).map(Action::Signal).map_err(|_| {
            "expected report, ask, cancel, terminate, kill, stop, or a signal's name such as SIGUSR1".into()
        }),
    }
}

pub fn or_else(text: &str) -> Result<Action, String> {
    let action = action(text).ok().filter(|&action| action != Action::Cancel);
    action.ok_or("expected report, ask, terminate, kill, stop, or a signal's name such as SIGUSR1".into())
}

/// `None` for `auto`.
pub fn auto_or_duration(text: &str) -> Result<Option<Duration>, String> {
    match text.to_lowercase().as_str() {
        "auto" => Ok(None),
        _ => duration(text)
            .map(Some)
            .map_err(|_| "expected auto, or a duration such as 250ms, 30s or 2m".into()),
    }
}

pub fn rate_limit(text: &str) -> Result<RateLimit, String> {
    const FORM: &str = "expected a count and a duration, such as 20/5m";
    let (actions, window) = text.split_once('/').ok_or(FORM)?;
    Ok(RateLimit { actions: actions.trim().parse().map_err(|_| FORM)?, window: duration(window)? })
}

pub fn bound(text: &str) -> Result<BoundRule, String> {
    match text.to_lowercase().as_str() {
        "auto" => Ok(BoundRule::Auto),
        "emti" => Ok(BoundRule::Emti),
        _ => duration(text)
            .map(BoundRule::Fixed)
            .map_err(|_| "expected auto, emti, or a duration such as 250ms".into()),
    }
}

pub fn rule(text: &str) -> Result<Rule, String> {
    match text.to_lowercase().as_str() {
        "exit" => Ok(Rule::Exit),
        "paper" => Ok(Rule::Paper),
        _ => Err("expected exit or paper".into()),
    }
}

/// Each text is a function and its bound, as in `handle=2s`.
pub fn first_bounds(texts: &[String]) -> Result<BTreeMap<String, Duration>, String> {
    let pair = |text: &String| {
        let (function, time) = text.rsplit_once('=').ok_or("expected a list such as [\"handle=2s\"]")?;
        Ok((function.trim().to_owned(), duration(time.trim())?))
    };
    texts.iter().map(pair).collect()
}
