//! A snapshot of the agent, for `status`, `top` and the metrics.

use std::collections::HashMap;
use std::time::Duration;

use super::Agent;
use super::member::Member;
use crate::model::tenths;
use crate::model::{SCHEMA, Status, SuspectStatus, Totals, WatchStatus, milliseconds};
use crate::process::{monotonic_now, own_pid};

const CPU_WINDOW: Duration = Duration::from_millis(1500);

impl Agent {
    pub fn status(&self) -> Status {
        let mut by_watch = HashMap::<_, Vec<&Member>>::new();
        self.members.values().for_each(|member| by_watch.entry(member.watch).or_default().push(member));
        let mut questions = Vec::new();
        let mut watches = Vec::new();
        for (&id, watch) in &self.watches {
            let (spec, mut members) = (watch.spec.clone(), by_watch.remove(&id).unwrap_or_default());
            members.sort_by_key(|member| member.process.pid());
            let cases = members.iter().flat_map(|member| member.cases());
            questions.extend(
                cases.filter(|case| case.awaits_answer(&spec.policy)).map(|case| case.incident.clone()),
            );
            watches.push(WatchStatus {
                id,
                name: spec.name,
                origin: watch.origin,
                target: spec.target,
                functions: spec.functions,
                policy: spec.policy,
                pids: members.iter().map(|member| member.process.pid()).collect(),
                cpu_percent: tenths(members.iter().map(|member| member.recent_cpu_percent()).sum()),
                anomaly_score: tenths(members.iter().map(|member| member.anomaly.score).fold(0.0, f64::max)),
                anomalous_pids: members
                    .iter()
                    .filter(|member| member.anomaly.streak >= 2)
                    .map(|member| member.process.pid())
                    .collect(),
                suspects: members.iter().flat_map(|member| member.describe_suspects()).collect(),
            });
        }
        questions.sort_by_key(|incident| incident.id);
        Status {
            schema: SCHEMA,
            pid: own_pid(),
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_seconds: (monotonic_now() - self.started).as_secs(),
            watches,
            questions,
            dropped_calls: self.core.probes.calls.dropped_calls(),
            store_is_writable: self.core.recorder.is_well(),
            refused_config: self.refused_config.clone(),
            refused_by_host: crate::inspect::refusals::all(),
            open_calls: self.core.probes.calls.open_calls().count(),
            enrolled_processes: self.core.probes.life.enrolled().len(),
        }
    }

    pub fn totals(&self) -> Totals {
        self.core.totals.clone()
    }
}

impl Member {
    fn recent_cpu_percent(&self) -> f64 {
        let now = self.cpu.latest();
        self.cpu
            .first_since(now.at.saturating_sub(CPU_WINDOW))
            .and_then(|then| now.percent_since(&then))
            .unwrap_or(0.0)
    }

    fn describe_suspects(&self) -> Vec<SuspectStatus> {
        let known =
            self.suspects.values().filter(|suspect| suspect.verdict.is_some() || suspect.has_firm_grounds());
        let mut described: Vec<_> = known
            .map(|suspect| SuspectStatus {
                pid: self.process.pid(),
                tid: suspect.tid,
                command: self.process.name().unwrap_or_default(),
                cpu_percent: self.recent_cpu_percent(),
                anomaly_score: tenths(self.anomaly.score),
                elapsed_ms: milliseconds(monotonic_now().saturating_sub(suspect.since.at)).round(),
                verdict: suspect.verdict,
                place: suspect.place.clone(),
                incident: suspect.case.as_ref().map(|case| case.incident.id),
            })
            .collect();
        described.sort_by_key(|suspect| suspect.tid);
        described
    }
}
