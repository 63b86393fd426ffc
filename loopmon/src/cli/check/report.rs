//! Judges every thread of what was gathered.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::model::{
    ChainEnd, ProcessEvidence, ProcessReport, Rule, SCHEMA, ThreadEvidence, ThreadReport, Verdict,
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
    let mut threads: Vec<_> = process.threads.iter().map(of_thread).collect();
    threads.sort_by(|a, b| {
        let cpu = |thread: &ThreadReport| thread.cpu_percent.unwrap_or(0.0);
        let rank = |thread: &ThreadReport| {
            let judgement = &thread.judgement;
            (
                judgement.verdict,
                judgement.progress,
                judgement.chain.as_ref().map(|chain| chain.rank().0),
                !judgement.stack.is_empty(),
            )
        };
        rank(b).cmp(&rank(a)).then(cpu(b).total_cmp(&cpu(a)))
    });
    ProcessReport {
        schema: SCHEMA,
        pid: process.pid,
        command: process.command.clone(),
        verdict: threads.first().map_or(Verdict::Unknown, |thread| thread.judgement.verdict),
        progress: threads.iter().filter_map(|thread| thread.judgement.progress).max(),
        paused_us: process.paused_us,
        threads,
        cpu_bound_descendants: process.cpu_bound_descendants.clone(),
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
