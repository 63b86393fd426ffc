//! A snapshot of the watches, for `status`, `top` and the metrics.

use std::time::Duration;

use super::context::Watch;
use super::process::Process;
use super::requests;
use crate::model::{Frame, SuspectStatus, WatchStatus, milliseconds, place_of, tenths};

const CPU_WINDOW: Duration = Duration::from_millis(1500);

/// `processes` are the watch's own.
pub fn of_watch(watch: &Watch, mut processes: Vec<&Process>, now: Duration) -> WatchStatus {
    processes.sort_by_key(|process| process.facts.identity.pid);
    let (spec, pid) = (watch.spec.clone(), |process: &&Process| process.facts.identity.pid);
    WatchStatus {
        id: watch.id,
        name: spec.name,
        origin: watch.origin,
        target: spec.target,
        functions: spec.functions,
        policy: spec.policy,
        pids: processes.iter().map(pid).collect(),
        cpu_percent: tenths(
            processes.iter().map(|process| process.facts.cpu.recent_percent(CPU_WINDOW)).sum(),
        ),
        anomaly_score: tenths(processes.iter().map(|process| process.anomaly.score).fold(0.0, f64::max)),
        anomalous_pids: processes.iter().filter(|process| process.anomaly.is_sustained).map(pid).collect(),
        suspects: processes.iter().flat_map(|process| suspects_of(process, now)).collect(),
        routes: Vec::new(),
    }
}

fn suspects_of(process: &Process, now: Duration) -> Vec<SuspectStatus> {
    let age_ms = |then| milliseconds(now.saturating_sub(then)).round();
    let known = process.suspects.values().filter(|suspect| suspect.is_known());
    let mut suspects: Vec<_> = known
        .map(|suspect| {
            let report = suspect.last.as_ref().map(|last| &last.found.report);
            let incident = suspect.incident.as_ref().map(|open| &open.record).filter(|record| record.id != 0);
            SuspectStatus {
                pid: process.facts.identity.pid,
                tid: suspect.tid,
                command: process.facts.name.clone(),
                cpu_percent: process.facts.cpu.recent_percent(CPU_WINDOW),
                anomaly_score: tenths(process.anomaly.score),
                elapsed_ms: age_ms(suspect.since.at),
                verdict: report.map(|report| report.judgement.verdict),
                progress: report.and_then(|report| report.judgement.progress),
                verdict_age_ms: suspect.last.as_ref().map(|last| age_ms(last.began)),
                place: report.map(place_of).filter(|place| *place != Frame::default()),
                incident: incident.map(|incident| incident.id),
                incident_kind: incident.map(|incident| incident.kind),
                serving: requests::serving(&requests::fitting(suspect, &process.facts), now),
            }
        })
        .collect();
    suspects.sort_by_key(|suspect| suspect.tid);
    suspects
}
