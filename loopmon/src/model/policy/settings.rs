//! A policy as text. Flags, the configuration, the socket and the store all spell it the same way.

use std::collections::BTreeMap;
use std::time::Duration;

use humantime::format_duration;
use nix::sys::signal::Signal;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{Action, BoundRule, Policy, RateLimit, Rule};
use crate::model::Verdict;

/// Far above any real use, and far below what overflows a sum of times.
const LONGEST_DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

impl Policy {
    pub const SETTINGS: [&str; 13] = [
        "action",
        "first_signal",
        "grace",
        "act_on",
        "patience",
        "ignore",
        "never",
        "limit",
        "rate_limit",
        "bound",
        "first_bounds",
        "rule",
        "overhead",
    ];

    /// `name` is one of [`Self::SETTINGS`]. The error says what was expected.
    pub fn set(&mut self, name: &str, values: &[String]) -> Result<(), String> {
        let one = || match values {
            [one] => Ok(one.trim()),
            _ => Err("expected one value, and not a list".to_owned()),
        };
        match name {
            "action" => self.action = action(one()?)?,
            "first_signal" => self.first_signal = signal(one()?)?,
            "grace" => self.grace = duration(one()?)?,
            "act_on" => {
                let names = values.iter().flat_map(|list| list.split(','));
                self.act_on = names.map(verdict).collect::<Result<_, _>>()?;
            }
            "patience" => self.patience = duration(one()?)?,
            "ignore" => self.ignore = globs(values),
            "never" => self.never = globs(values),
            "limit" => self.limit = Some(duration(one()?)?),
            "rate_limit" => self.rate_limit = rate_limit(one()?)?,
            "bound" => self.bound = bound(one()?)?,
            "first_bounds" => {
                let pair = |text: &String| {
                    let (function, time) =
                        text.rsplit_once('=').ok_or("expected a list such as [\"handle=2s\"]")?;
                    Ok::<_, String>((function.trim().to_owned(), duration(time.trim())?))
                };
                self.first_bounds = values.iter().map(pair).collect::<Result<_, _>>()?;
            }
            "rule" => self.rule = rule(one()?)?,
            "overhead" => self.overhead = overhead(one()?)?,
            _ => return Err("there is no such setting".into()),
        }
        Ok(())
    }
}

impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let time = |duration| format_duration(duration).to_string();
        let texts = |globs: &[WildMatch]| globs.iter().map(WildMatch::to_string).collect::<Vec<_>>();
        let mut settings = json!({
            "action": self.action.to_string(),
            "first_signal": self.first_signal.as_str(),
            "grace": time(self.grace),
            "act_on": self.act_on,
            "patience": time(self.patience),
            "ignore": texts(&self.ignore),
            "never": texts(&self.never),
            "rate_limit": format!("{}/{}", self.rate_limit.actions, time(self.rate_limit.window)),
            "bound": match self.bound {
                BoundRule::Auto => "auto".into(),
                BoundRule::Emti => "emti".into(),
                BoundRule::Fixed(bound) => time(bound),
            },
            "rule": if self.rule == Rule::Paper { "paper" } else { "exit" },
            "overhead": if self.overhead.is_finite() { format!("{}%", self.overhead) } else { "off".into() },
        });
        if let Some(limit) = self.limit {
            settings["limit"] = Value::from(time(limit));
        }
        if !self.first_bounds.is_empty() {
            settings["first_bounds"] = self
                .first_bounds
                .iter()
                .map(|(function, &bound)| format!("{function}={}", time(bound)))
                .collect();
        }
        settings.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Policy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Values {
            Many(Vec<String>),
            Bare(String),
        }
        let mut policy = Self::default();
        for (name, values) in BTreeMap::<String, Values>::deserialize(deserializer)? {
            let values = match values {
                Values::Bare(one) => vec![one],
                Values::Many(many) => many,
            };
            policy.set(&name, &values).map_err(|why| de::Error::custom(format!("{name}: {why}")))?;
        }
        Ok(policy)
    }
}

pub fn globs(texts: &[String]) -> Vec<WildMatch> {
    texts.iter().map(|glob| WildMatch::new(glob)).collect()
}

pub fn unit(text: &str) -> Result<String, String> {
    let is_name = !text.is_empty() && !text.contains(['/', ' ']);
    if is_name { Ok(text.into()) } else { Err("expected a systemd unit's name, such as api.service".into()) }
}

pub fn overhead(text: &str) -> Result<f64, String> {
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
        "ask" => Ok(Action::Ask),
        _ => signal(text).map(Action::Signal).map_err(|_| {
            "expected report, ask, terminate, kill, stop, or a signal's name such as SIGUSR1".into()
        }),
    }
}

pub fn verdict(text: &str) -> Result<Verdict, String> {
    [Verdict::Infinite, Verdict::Repeating, Verdict::Runaway, Verdict::Polling]
        .into_iter()
        .find(|verdict| text.trim().eq_ignore_ascii_case(&verdict.to_string()))
        .ok_or_else(|| "only infinite, repeating, runaway and polling can be acted on".into())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_comes_back_whole_from_its_json() {
        let mut policy = Policy::default();
        let values = [
            "SIGUSR1",
            "abrt",
            "1500ms",
            "polling, infinite",
            "2m 3s",
            "a*",
            "b?",
            "1h",
            "3/90s",
            "250us",
            "handle=2s",
            "paper",
            "0.25%",
        ];
        for (name, value) in Policy::SETTINGS.into_iter().zip(values) {
            let before = policy.clone();
            policy.set(name, &[value.into()]).unwrap();
            assert_ne!(policy, before, "{name}");
        }
        for policy in [policy, Policy::default(), Policy { overhead: f64::INFINITY, ..Policy::default() }] {
            assert_eq!(serde_json::from_value::<Policy>(json!(policy)).unwrap(), policy);
        }
    }
}
