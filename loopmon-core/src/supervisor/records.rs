//! Writes what the looks at a stuck worker have found into the record of its incident.

use super::context::Context;
use super::suspect::{Sequel, Suspect};
use super::{Effect, requests};
use crate::authorize::HeldCall;
use crate::incident::OpenIncident;
use crate::model::{
    Action, CpuSample, Incident, IncidentKind, Observation, Origin, Outcome, Tally, ThreadReport, Trail,
    Verdict, Worker, fingerprint_of, fingerprint_of_call, is_same_code, place_of,
};

/// Opens the incident if there is none, and brings its record up to date.
pub fn found_stuck(
    suspect: &mut Suspect,
    kind: IncidentKind,
    found: &Observation,
    context: &mut Context,
) -> Sequel {
    if kind.rests_on_verdict() && !found.report.judgement.verdict.is_loop() {
        context.shared.outbox.push(Effect::DoNotLearn(context.process.id, suspect.worker));
    }
    let overdue = match kind {
        IncidentKind::Timeout => suspect.grounds.call_past_limit(suspect.clock.worked),
        _ => suspect.grounds.innermost_call(),
    };
    let (worker, since) = (suspect.worker, suspect.since);
    let fitting = requests::fitting(suspect, context.process);
    let incident = suspect.incident.get_or_insert_with(|| open(kind, worker, since, found, context));
    (incident.call, incident.doubts.calm_looks) = (overdue.map(|overdue| overdue.call.clone()), 0);
    incident.held_call.get_or_insert_with(|| HeldCall::of(found));
    if incident.order.is_none() {
        incident.order = suspect.order.take();
    }
    // The record of an action keeps the evidence on which it was taken.
    if incident.state.taken().is_none() {
        let place = place_of(&found.report);
        if incident.record.kind != kind || !is_same_code(&place_of(&incident.record.thread), &place) {
            incident.record.fingerprint = fingerprint_for(kind, found);
        }
        if incident.record.kind != kind {
            let is_counted = Tally::of_opening(incident.record.kind) == Tally::of_opening(kind);
            Tally::of_opening(kind).inspect(|&tally| context.count(tally, (!is_counted).into()));
            incident.explain_as(kind);
        }
        let is_only_reported = match kind {
            IncidentKind::Stall => !context.policy().act_on.stalls,
            IncidentKind::Deadlock => !context.policy().act_on.contains(&Verdict::Deadlocked),
            _ => false,
        };
        if is_only_reported && incident.order.is_none() {
            incident.announce(&context.process.cpu);
        }
        let record = &mut incident.record;
        // The store knows an incident by its first thread, and a goroutine moves.
        record.thread = ThreadReport { tid: record.thread.tid, ..found.report.clone() };
        record.call = overdue.map(|overdue| overdue.describe(context.now()));
        if !fitting.is_empty() {
            record.serving = requests::serving(&fitting, context.now());
            incident.requests_started = fitting.iter().map(|open| open.started).collect();
        }
        if let Some(process) = &found.circumstances {
            (record.connections, record.callers) = (process.connections.clone(), process.callers.clone());
            record.other_threads = process.other_threads;
        }
        incident.note_still_stuck(&context.process.cpu);
        context.shared.outbox.store(incident, Some(found.evidence.clone()));
    }
    Sequel::Decide
}

fn fingerprint_for(kind: IncidentKind, found: &Observation) -> String {
    match kind.rests_on_verdict() {
        true => fingerprint_of(&found.report),
        false => fingerprint_of_call(&found.report, found.evidence.holder()),
    }
}

fn open(
    kind: IncidentKind,
    worker: Worker,
    since: CpuSample,
    found: &Observation,
    context: &mut Context,
) -> OpenIncident {
    Tally::of_opening(kind).inspect(|&tally| context.count(tally, 1));
    let (process, watch, around) = (context.process, &context.process.watch, found.circumstances.as_ref());
    let placement = around.map(|around| around.placement.clone()).unwrap_or_default();
    let trail = Trail {
        process: process.identity.clone(),
        goroutine: if let Worker::Goroutine(g) = worker { Some(g) } else { None },
        is_ordered: false,
        target: Some(watch.spec.target.clone()),
    };
    let record = Incident {
        id: 0,
        opened: context.shared.now.wall,
        host: context.shared.host.clone(),
        watch: watch.spec.name.clone(),
        fingerprint: fingerprint_for(kind, found),
        kind,
        pid: process.identity.pid,
        command: around.map_or(&process.name, |around| &around.name).clone(),
        ends_container: placement.inner_pid == Some(1),
        placement,
        trail: (watch.origin != Origin::Foreground).then_some(trail),
        thread: found.report.clone(),
        call: None,
        serving: Default::default(),
        action: Action::Report.to_string(),
        due: false,
        withheld: None,
        not_cancelled: None,
        signals: Vec::new(),
        other_threads: 0,
        connections: Default::default(),
        callers: Vec::new(),
        outcome: Outcome::StillLooping,
        process_survived: false,
        duration_ms: 0.0,
        cpu: Default::default(),
    };
    OpenIncident::open(context.shared.next_key(), record, since, process.cpu.latest().at)
}
