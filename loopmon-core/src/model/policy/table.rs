//! Every setting of a policy, declared once. The flags, the configuration, the socket and the store all take
//! their names, spellings and defaults from here.

use std::collections::BTreeMap;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::settings::{self as parse, duration, globs};
use super::{ActOn, Action, BoundRule, RateLimit, Rule, USUAL_WAIT};

pub struct Setting {
    pub name: &'static str,
    pub help: &'static str,
    pub flag: Flag,
    read: fn(&mut Policy, &[String]) -> Result<(), String>,
    /// `Null` for a setting that is left out.
    write: fn(&Policy) -> Value,
}

/// How a setting is given on the command line, with the name of its value.
#[derive(Clone, Copy)]
pub enum Flag {
    Once(&'static str),
    Repeated(&'static str),
    CommaSeparated(&'static str),
    /// It takes no value, and stands for `true`.
    Switch,
    None,
}

macro_rules! policy {
    ($($(#[doc = $help:literal])+ $name:ident: $type:ty = $default:expr, $flag:expr, $read:expr, $write:expr;)+) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct Policy {
            $($(#[doc = $help])+ pub $name: $type,)+
        }

        impl Default for Policy {
            fn default() -> Self {
                Self { $($name: $default,)+ }
            }
        }

        impl Policy {
            pub const SETTINGS: &[Setting] = &[$(Setting {
                name: stringify!($name),
                help: concat!($($help),+).trim_ascii(),
                flag: $flag,
                read: |policy, texts| {
                    let read: fn(&[String]) -> Result<$type, String> = $read;
                    read(texts).map(|value| policy.$name = value)
                },
                write: |policy| {
                    let write: fn(&$type) -> Value = $write;
                    write(&policy.$name)
                },
            },)+];
        }
    };
}

// Each has its help, its field and default, its flag, how it is read from text, and how it is written.
policy! {
    /// What to do about a loop: report, ask, cancel, terminate, kill, stop, or a signal to send to the looping
    /// thread [default: report]
    action: Action = Action::Report, Flag::Once("ACTION"),
        |texts| parse::action(one(texts)?), |action| json!(action.to_string());
    /// What to do where `cancel` cannot be done, or has not worked within the grace [default: report]
    or_else: Action = Action::Report, Flag::Once("ACTION"),
        |texts| parse::or_else(one(texts)?), |&action| json!((action != Action::Report).then(|| action.to_string()));
    /// The signal that `terminate` starts with [default: SIGTERM]
    first_signal: Signal = Signal::SIGTERM, Flag::Once("SIGNAME"),
        |texts| parse::signal(one(texts)?), |signal| json!(signal.as_str());
    /// How long `terminate` waits before SIGKILL, and `cancel` before --or-else [default: 5s]
    grace: Duration = Duration::from_secs(5), Flag::Once("DURATION"),
        |texts| duration(one(texts)?), |grace| json!(time(*grace));
    /// What calls for the action; polling, deadlocked and stalled may be given, or stuck for all but polling
    /// [default: infinite,repeating,runaway]
    act_on: ActOn = ActOn::default(), Flag::CommaSeparated("LIST"),
        |texts| texts.iter().flat_map(|list| list.split(',')).map(ActOn::parse).collect(), |all| json!(all.names());
    /// How long a verdict short of proof must hold first; auto goes by history [default: 10s]
    patience: Option<Duration> = Some(USUAL_WAIT), Flag::Once("auto|DURATION"),
        |texts| parse::auto_or_duration(one(texts)?), |patience| json!(patience.map_or("auto".into(), time));
    /// How long a thread gets nowhere before it is an incident of kind stall [default: auto]
    stall_after: Option<Duration> = None, Flag::Once("auto|DURATION"),
        |texts| parse::auto_or_duration(one(texts)?), |after| json!(after.map(time));
    /// A function, thread name or fingerprint that is never acted on
    ignore: Vec<WildMatch> = Vec::new(), Flag::Repeated("GLOB"),
        |texts| Ok(globs(texts)), |all| all.iter().map(WildMatch::to_string).collect();
    /// A process that is never signalled, by its name or its executable's
    never: Vec<WildMatch> = Vec::new(), Flag::Repeated("GLOB"),
        |texts| Ok(globs(texts)), |all| all.iter().map(WildMatch::to_string).collect();
    /// A backstop: act on a timed call that is still busy or polling after this long, and record a timeout
    limit: Option<Duration> = None, Flag::Once("DURATION"),
        |texts| duration(one(texts)?).map(Some), |limit| json!(limit.map(time));
    /// The most actions in a stretch of time, which stops a restart storm [default: 20/5m]
    rate_limit: RateLimit = RateLimit { actions: 20, window: Duration::from_secs(300) }, Flag::Once("N/DURATION"),
        |texts| parse::rate_limit(one(texts)?), |limit| json!(format!("{}/{}", limit.actions, time(limit.window)));
    /// When a call is overdue [default: auto]
    bound: BoundRule = BoundRule::Auto, Flag::Once("auto|emti|DURATION"),
        |texts| parse::bound(one(texts)?), |rule| match rule {
            BoundRule::Auto => json!("auto"),
            BoundRule::Emti => json!("emti"),
            BoundRule::Fixed(bound) => json!(time(*bound)),
        };
    /// By function, what stands in for an `auto` bound until it has been learned
    first_bounds: BTreeMap<String, Duration> = BTreeMap::new(), Flag::None,
        parse::first_bounds, |bounds| {
            let pairs: Vec<_> = bounds.iter().map(|(name, &bound)| format!("{name}={}", time(bound))).collect();
            json!(Some(pairs).filter(|pairs| !pairs.is_empty()))
        };
    /// How marked variables are judged; paper also ends healthy loops [default: exit]
    rule: Rule = Rule::Exit, Flag::Once("exit|paper"),
        |texts| parse::rule(one(texts)?), |&rule| json!(if rule == Rule::Paper { "paper" } else { "exit" });
    /// What timing may cost each process, of one core; hotter functions are timed in windows [default: 1%]
    overhead: f64 = 1.0, Flag::Once("PERCENT|off"),
        |texts| parse::share_of_core(one(texts)?),
        |percent| json!(if percent.is_finite() { format!("{percent}%") } else { "off".into() });
    /// Time the service's requests, and learn a bound for each route
    requests: bool = false, Flag::Switch, switch, |&is_on| json!(is_on.then_some("true"));
    /// Record the request line and each frame's locals, which may hold secrets
    capture: bool = false, Flag::Switch, switch, |&is_on| json!(is_on.then_some("true"));
}

fn switch(texts: &[String]) -> Result<bool, String> {
    one(texts)?.to_lowercase().parse().map_err(|_| "expected true or false".into())
}

fn one(texts: &[String]) -> Result<&str, String> {
    match texts {
        [one] => Ok(one.trim()),
        _ => Err("expected one value, and not a list".to_owned()),
    }
}

fn time(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

impl Policy {
    /// The error says what was expected.
    pub fn set(&mut self, name: &str, texts: &[String]) -> Result<(), String> {
        let setting = Self::SETTINGS.iter().find(|setting| setting.name == name);
        (setting.ok_or("there is no such setting")?.read)(self, texts)
    }
}

impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let all = Self::SETTINGS.iter().map(|setting| (setting.name, (setting.write)(self)));
        all.filter(|(_, value)| !value.is_null()).collect::<BTreeMap<_, _>>().serialize(serializer)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_comes_back_whole_from_its_json() {
        let mut policy = Policy::default();
        let values = [
            "SIGUSR1",
            "kill",
            "abrt",
            "1500ms",
            "polling, stuck",
            "auto",
            "45s",
            "a*",
            "b?",
            "1h",
            "3/90s",
            "250us",
            "handle=2s",
            "paper",
            "0.25%",
            "true",
            "true",
        ];
        assert_eq!(values.len(), Policy::SETTINGS.len());
        for (name, value) in Policy::SETTINGS.iter().map(|setting| setting.name).zip(values) {
            let before = policy.clone();
            policy.set(name, &[value.into()]).unwrap();
            assert_ne!(policy, before, "{name}");
        }
        for policy in [policy, Policy::default(), Policy { overhead: f64::INFINITY, ..Policy::default() }] {
            assert_eq!(serde_json::from_value::<Policy>(json!(policy)).unwrap(), policy);
        }
    }
}
