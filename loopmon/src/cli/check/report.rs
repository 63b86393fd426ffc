//! Judges every thread of what was gathered.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::model::{
    Activity, ChainEnd, Evidence, Link, ProcessEvidence, ProcessReport, Rule, SCHEMA, ThreadEvidence,
    ThreadReport, Verdict,
};
use crate::verdict;

const UNEXAMINED: &str =
    "it is running, and there was no time to examine it; give a longer --timeout, or name it with --tid";

/// Gravest first.
pub fn of_all(processes: &[ProcessEvidence]) -> Vec<ProcessReport> {
    let mut reports: Vec<_> = processes.iter().map(of_process).collect();
    let threads = reports.iter().flat_map(|report| &report.threads);
    let judgements: HashMap<_, _> = threads.map(|thread| (thread.tid, thread.judgement.clone())).collect();
    for chain in reports
        .iter_mut()
        .flat_map(|report| &mut report.threads)
        .flat_map(|thread| &mut thread.judgement.chain)
    {
        if let Some(callee) = judgements.get(&chain.last().tid).filter(|_| chain.end == ChainEnd::Running) {
            *chain = chain.clone().judged(callee);
        }
    }
    reports.sort_by_key(|report| Reverse(report.verdict));
    reports
}

fn of_process(process: &ProcessEvidence) -> ProcessReport {
    let mut threads: Vec<_> =
        process.threads.iter().map(|thread| (&thread.evidence, of_thread(thread))).collect();
    let rank = |(evidence, ThreadReport { judgement, .. }): &(&Evidence, ThreadReport)| {
        (
            judgement.verdict,
            evidence
                .deadlock
                .as_ref()
                .map(|deadlock| (deadlock.is_cause, deadlock.chain.end == ChainEnd::Cycle)),
            judgement.progress,
            judgement.chain.as_ref().map(|chain| chain.rank().0).filter(|&rank| rank > 0),
            evidence.held_up_by.as_ref().map(|object| object != Link::THREAD_END),
            judgement.chain.is_some(),
            evidence.activity != Activity::Housekeeping,
            !judgement.stack.is_empty(),
        )
    };
    let cpu = |thread: &ThreadReport| thread.cpu_percent.unwrap_or(0.0);
    threads.sort_by(|a, b| rank(b).cmp(&rank(a)).then(cpu(&b.1).total_cmp(&cpu(&a.1))));
    let threads: Vec<_> = threads.into_iter().map(|(_, report)| report).collect();
    ProcessReport {
        schema: SCHEMA,
        pid: process.pid,
        command: process.command.clone(),
        verdict: threads.first().map_or(Verdict::Unknown, |thread| thread.judgement.verdict),
        progress: threads.iter().filter_map(|thread| thread.judgement.progress).max(),
        paused_us: process.paused_us,
        threads,
        cpu_bound_descendants: process.cpu_bound_descendants.clone(),
        deadlocked_descendants: process.deadlocked_descendants.clone(),
        goroutines: process.goroutines.clone(),
    }
}

fn of_thread(thread: &ThreadEvidence) -> ThreadReport {
    let mut judgement = verdict::judge(&thread.evidence, Rule::Exit);
    if thread.is_unexamined {
        judgement.reason = UNEXAMINED.into();
    }
    let name = thread.evidence.thread_name.as_ref().unwrap_or(&thread.name).clone();
    ThreadReport { tid: thread.tid, name, cpu_percent: thread.cpu_percent, judgement }
}
