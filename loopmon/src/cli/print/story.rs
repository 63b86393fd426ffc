//! One incident, told so that an on-call engineer can find the line.

use std::io::{self, Write};

use super::chart::cpu_chart;
use super::style::{self, DOUBTFUL, STRONG};
use super::thread::{field, grounds, party, stack};
use super::{Escaped, request, words};
use crate::model::{Incident, IncidentKind, Outcome, OverdueCall, Placement};

const SHOWN_CONNECTIONS: usize = 8;

pub fn story(out: &mut impl Write, incident: &Incident) -> io::Result<()> {
    let Incident { id, pid, thread, cpu, .. } = incident;
    let finding = words::finding(incident.kind, thread.judgement.verdict);
    let colour =
        if incident.kind.rests_on_verdict() { style::verdict(thread.judgement.verdict) } else { DOUBTFUL };
    let (command, outcome) = (Escaped(&incident.command), words::outcome(incident.kind, incident.outcome));
    writeln!(out, "{STRONG}Incident {id}{STRONG:#} in {command}: {colour}{finding}{colour:#}, {outcome}\n")?;

    let opened = humantime::format_rfc3339_seconds(incident.opened);
    field(out, "opened", [format!("{opened} on {}, watching {}", incident.host, incident.watch)])?;
    field(out, "process", [format!("pid {pid}, thread {} ({})", thread.tid, thread.name)])?;
    let Placement { inner_pid, cgroup, container, pod, .. } = &incident.placement;
    field(out, "inner pid", inner_pid.map(|pid| pid.to_string()))?;
    field(out, "cgroup", cgroup.iter().filter(|path| *path != "/"))?;
    field(out, "container", container)?;
    field(out, "pod", pod)?;
    field(out, "request", request::lines(&incident.serving))?;
    let is_request =
        |call: &&OverdueCall| incident.serving.all().any(|it| call.function.ends_with(&it.route));
    field(
        out,
        "call",
        incident
            .call
            .iter()
            .filter(|call| !is_request(call))
            .flat_map(|call| [words::call(call), lateness(call)]),
    )?;
    grounds(out, &thread.judgement)?;
    field(out, "callers", callers(incident))?;
    writeln!(out)?;

    let not_cancelled = incident.not_cancelled.as_ref().map(|why| format!("it was not cancelled: {why}"));
    field(out, "action", [action(incident)].into_iter().chain(not_cancelled).chain(collateral(incident)))?;
    field(out, "outcome", [ending(incident)])?;
    let process = words::change(cpu.cpu_before_percent, cpu.cpu_after_percent);
    let host = words::change(cpu.host_cpu_before_percent, cpu.host_cpu_after_percent);
    let figures = [
        process.map(|change| format!("process {change} of one core")),
        host.map(|change| format!("host {change} of all cores")),
    ];
    field(out, "CPU", figures.into_iter().flatten().chain(cpu_chart(&cpu.cpu_history)))?;
    if !thread.judgement.stack.is_empty() {
        writeln!(out)?;
    }
    stack(out, &thread.judgement)?;
    thread.judgement.deadlocked_with.iter().try_for_each(|other| party(out, other, *pid))?;
    writeln!(
        out,
        "\nFingerprint {}: `--ignore` takes it, to never act on this.",
        Escaped(&incident.fingerprint)
    )
}

/// The workers of one service read alike.
fn callers(incident: &Incident) -> impl Iterator<Item = String> {
    incident.callers.chunk_by(|a, b| a.summary == b.summary).map(|alike| match alike.len() {
        1 => alike[0].summary.clone(),
        count => format!("{} ({count} such processes)", alike[0].summary),
    })
}

fn lateness(call: &OverdueCall) -> String {
    let (elapsed, bound) = (words::millis(call.elapsed_ms), words::millis(call.bound_ms));
    if call.elapsed_ms <= call.bound_ms {
        return format!("had run for {elapsed}, within its bound of {bound}");
    }
    format!(
        "had run for {elapsed}, {} past its bound of {bound}",
        words::millis(call.elapsed_ms - call.bound_ms)
    )
}

fn action(incident: &Incident) -> String {
    let signals: Vec<_> = incident
        .signals
        .iter()
        .map(|sent| format!("{} after {}", sent.signal, words::millis(sent.at_ms)))
        .collect();
    match &incident.withheld {
        Some(why) if !signals.is_empty() => {
            format!("{}: sent {}; {why}", incident.action, signals.join(", then "))
        }
        None if !signals.is_empty() => format!("{}: sent {}", incident.action, signals.join(", then ")),
        Some(why) => format!("due, but withheld: {why}"),
        None if incident.action != "report" => incident.action.clone(),
        None if incident.due => "report only; `--action terminate` would have ended the process".into(),
        None => "none was due: see `--act-on` and `--patience`".into(),
    }
}

/// What else ends with the process.
fn collateral(incident: &Incident) -> Vec<String> {
    let verb = if incident.has_ended_process() { "went" } else { "would go" };
    let mut lines = Vec::new();
    if !incident.has_ended_process() && incident.outcome != Outcome::StillLooping {
        return lines;
    }
    if incident.other_threads > 0 {
        let threads = words::count(incident.other_threads as usize, "other thread", "other threads");
        lines.push(format!("{threads} {verb} with the process"));
    }
    if incident.ends_container {
        lines.push(format!("its container {verb} with it, as it is the container's first process"));
    }
    let connections = &incident.connections;
    if connections.count() > 0 {
        let count = words::count(connections.count(), "TCP connection", "TCP connections");
        lines.push(format!("{count} {verb} with it:"));
        let shown = &connections.listed[..connections.listed.len().min(SHOWN_CONNECTIONS)];
        lines.extend(shown.iter().map(|one| format!("  {} to {}", one.local, one.remote)));
        let more = connections.count() - shown.len();
        lines.extend((more > 0).then(|| format!("  and {more} more")));
    }
    lines
}

fn ending(incident: &Incident) -> String {
    let what = match incident.outcome {
        Outcome::Ended => "ended by loopmon",
        Outcome::Cancelled => "cancelled by loopmon, and its process lives,",
        Outcome::EndedByOther => "ended, but not by loopmon,",
        Outcome::Recovered if incident.signals.is_empty() => "recovered by itself",
        Outcome::Recovered => "recovered",
        Outcome::StillLooping => match incident.kind {
            IncidentKind::Loop => "still looping when last seen,",
            IncidentKind::Deadlock => "still deadlocked when last seen,",
            IncidentKind::Stall => "still stalled when last seen,",
            IncidentKind::Timeout | IncidentKind::Order => "still running when last seen,",
        },
    };
    format!("{what} {} after the incident opened", words::millis(incident.duration_ms))
}
