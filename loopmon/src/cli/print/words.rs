//! The phrases that several views share. They are not escaped yet.

use crate::model::{
    Chain, Frame, IncidentKind, Judgement, Link, Measure, Number, Outcome, OverdueCall, Pattern, Variable,
    Verdict,
};

const SHOWN_VALUES: usize = 6;

/// A duration, to about three digits.
pub fn millis(ms: f64) -> String {
    const UNITS: [(f64, &str); 7] = [
        (31_557_600e3, "years"),
        (86_400e3, "days"),
        (3_600e3, "h"),
        (60e3, "min"),
        (1e3, "s"),
        (1.0, "ms"),
        (1e-3, "µs"),
    ];
    if ms == 0.0 {
        return "0 ms".into();
    }
    let (size, unit) = UNITS.into_iter().find(|&(size, _)| ms.abs() >= size).unwrap_or((1e-6, "ns"));
    let value = ms / size;
    let scale = if value.abs() < 100.0 { 10.0 } else { 1.0 };
    format!("{} {unit}", (value * scale).round() / scale)
}

pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// CPU before and after: `99% → 0%`.
pub fn change(before: Option<f64>, after: Option<f64>) -> Option<String> {
    match (before, after) {
        (Some(before), Some(after)) => Some(format!("{before:.0}% → {after:.0}%")),
        (Some(before), None) => Some(format!("{before:.0}%")),
        (None, Some(after)) => Some(format!("? → {after:.0}%")),
        (None, None) => None,
    }
}

/// Only a loop is shown as one.
pub fn finding(kind: IncidentKind, verdict: Verdict) -> String {
    match kind {
        IncidentKind::Loop | IncidentKind::Deadlock => verdict.to_string(),
        IncidentKind::Timeout => "timeout".into(),
        IncidentKind::Stall => "stalled".into(),
        IncidentKind::Order => "ordered".into(),
    }
}

/// "2 loops and 1 stall"
pub fn kinds(all: impl Iterator<Item = IncidentKind> + Clone) -> String {
    let of = |kind| all.clone().filter(|&other| other == kind).count();
    let loops = all.clone().filter(|kind| kind.counts_as_loop()).count();
    let counts = [
        (loops, "loop", "loops"),
        (of(IncidentKind::Deadlock), "deadlock", "deadlocks"),
        (of(IncidentKind::Stall), "stall", "stalls"),
        (of(IncidentKind::Order), "order", "orders"),
    ];
    let parts = counts
        .into_iter()
        .filter(|&(number, ..)| number > 0)
        .map(|(number, one, many)| count(number, one, many));
    parts.reduce(|text, part| text + " and " + &part).unwrap_or("0 loops".into())
}

pub fn outcome(kind: IncidentKind, outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Ended => "ended",
        Outcome::EndedByOther => "ended by other",
        Outcome::Cancelled => "cancelled",
        Outcome::Recovered => "recovered",
        Outcome::StillLooping if kind == IncidentKind::Deadlock => "still deadlocked",
        Outcome::StillLooping if kind == IncidentKind::Stall => "still stalled",
        Outcome::StillLooping if kind == IncidentKind::Order => "still running",
        Outcome::StillLooping => "still looping",
    }
}

/// `calc1(x=6, y=10)`
pub fn call(call: &OverdueCall) -> String {
    if call.arguments.is_empty() {
        return call.function.clone();
    }
    let arguments: Vec<_> =
        call.arguments.iter().map(|argument| format!("{}={}", argument.name, argument.value)).collect();
    format!("{}({})", call.function, arguments.join(", "))
}

/// Everything that is known of a place: `calc1 at src/service.c:14 (api-server+0x11c4)`.
pub fn frame(frame: &Frame) -> String {
    match (source(frame, frame.file.as_deref()), address(frame)) {
        (Some(source), Some(address)) => format!("{source} ({address})"),
        (source, address) => source.or(address).unwrap_or("an unknown place".into()),
    }
}

/// Just enough to find a place: `calc1 at service.c:14`.
pub fn place(place: &Frame) -> String {
    let file_name = place.file.as_deref().and_then(|file| file.rsplit('/').next());
    file_name.and_then(|name| source(place, Some(name))).unwrap_or_else(|| frame(place))
}

/// The loop's place or, failing that, the function that was stuck.
pub fn location(known_place: Option<&Frame>, function: Option<&str>) -> Option<String> {
    known_place.map(place).or(function.map(String::from))
}

fn source(frame: &Frame, file: Option<&str>) -> Option<String> {
    let line = file.map(|file| frame.line.map_or(file.into(), |line| format!("{file}:{line}")));
    join(frame.function.clone(), " at ", line)
}

fn address(frame: &Frame) -> Option<String> {
    join(frame.module.clone(), "+", frame.offset.clone())
}

fn join(left: Option<String>, separator: &str, right: Option<String>) -> Option<String> {
    match (left, right) {
        (Some(left), Some(right)) => Some(left + separator + &right),
        (left, right) => left.or(right),
    }
}

/// `x cycles through 6, 8 (loops while x != 3)`
pub fn variable(variable: &Variable) -> String {
    let shown: Vec<_> = variable.values.iter().take(SHOWN_VALUES).map(Number::to_string).collect();
    let first = shown.first().map_or("one value", String::as_str);
    let values = shown.join(", ");
    let period = variable.period.unwrap_or(variable.values.len());
    let step = variable.step.map(|step| step.to_string());
    let by = step.as_ref().map(|step| format!(" by {}", step.trim_start_matches('-'))).unwrap_or_default();
    let series = if shown.is_empty() { String::new() } else { format!(": {values}, …") };
    let behaviour = match variable.pattern {
        Pattern::Constant if variable.measure == Some(Measure::Length) => format!("stays at length {first}"),
        Pattern::Constant => format!("stays at {first}"),
        Pattern::Cycle if period > shown.len() => format!("cycles through {period} values{series}"),
        Pattern::Cycle => format!("cycles through {values}"),
        Pattern::Rising => format!("rises{by}{series}"),
        Pattern::Falling => format!("falls{by}{series}"),
        Pattern::Nan => "is NaN".into(),
        Pattern::Absorbed => format!("is stuck at {first}, too large for its step to change it"),
        Pattern::Closing => format!("is closing on its exit{series}"),
        Pattern::Erratic => format!("shows no pattern{series}"),
    };
    let condition = variable.condition.as_ref().map(|condition| format!(" (loops while {condition})"));
    let bound = variable.compared_with.as_ref().map(|bound| format!(" (compared with {bound})"));
    let name = match variable.measure {
        Some(Measure::Length) if variable.pattern != Pattern::Constant => {
            format!("the length of {}", variable.name)
        }
        Some(Measure::Position) => format!("the position in {}", variable.name),
        Some(Measure::Bits) => format!("the number of bits in {}", variable.name),
        _ => variable.name.clone(),
    };
    format!("{name} {behaviour}{}", condition.or(bound).unwrap_or_default())
}

/// "advancing: it is 62% through `src`, with about 40 s to go". A loop's own reason says it all.
pub fn progress(judgement: &Judgement) -> Option<String> {
    let eta = judgement.eta_seconds.map(time_to_finish);
    let Some((progress, reason)) = judgement.progress.zip(judgement.progress_reason.as_ref()) else {
        return eta;
    };
    let eta = eta.map(|eta| format!(", with {eta}")).unwrap_or_default();
    (!judgement.verdict.is_loop() || *reason != judgement.reason)
        .then(|| format!("{progress}: {reason}{eta}"))
}

pub fn time_to_finish(seconds: f64) -> String {
    format!("about {} to go", millis(seconds * 1e3))
}

/// Its summary, and a line for each wait.
pub fn chain(chain: &Chain) -> Vec<String> {
    let wait = |link: &Link| {
        let doubt = if link.is_guess { " (one of several)" } else { "" };
        Some(format!(
            "  pid {} thread {} ({}), through {}{doubt}",
            link.pid,
            link.tid,
            link.command,
            link.through.as_ref()?
        ))
    };
    std::iter::once(chain.summary.clone()).chain(chain.links.iter().filter_map(wait)).collect()
}
