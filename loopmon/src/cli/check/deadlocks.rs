//! The search for deadlocks, which goes on beside the looks at the threads that run.

use std::collections::HashMap;
use std::time::Instant;

use loopmon_symbols::Symbols;

use crate::inspect::deadlock::{self, Findings};
use crate::inspect::{Language, thread_stack};
use crate::model::{Activity, Evidence, Frame, Pid, ProcessEvidence, ThreadEvidence, Tid, Worker};
use crate::process::{Modules, Process};

const MOST_DESCENDANTS: usize = 64;
const MOST_SHOWN_DESCENDANTS: usize = 8;

pub struct Search {
    findings: Findings,
    /// Of the threads that are held up, or deadlocked with their locals wanted.
    stacks: HashMap<Tid, Vec<Frame>>,
    descendants: Vec<Pid>,
}

impl Search {
    /// The descendants of a lone target are searched too.
    pub fn run(targets: &[&Process], symbols: &Symbols, captures: bool, deadline: Instant) -> Self {
        let (mut pids, mut next): (Vec<Pid>, _) = (targets.iter().map(|process| process.pid()).collect(), 0);
        while let Some(&pid) = pids.get(next).filter(|_| targets.len() == 1 && pids.len() <= MOST_DESCENDANTS)
        {
            pids.extend(Process::open(pid).map(|process| process.children()).unwrap_or_default());
            next += 1;
        }
        pids.truncate(targets.len() + MOST_DESCENDANTS);
        pids.retain(|&pid| Process::open(pid).is_ok_and(|process| !process.is_loopmons_own()));
        let findings = deadlock::find(&pids, symbols, true, deadline);

        let captured = findings.deadlocks.iter().filter(|_| captures).map(|(_, found)| found.parties[0].tid);
        let wanted: Vec<Tid> = findings.held_up.iter().map(|(tid, _)| *tid).chain(captured).collect();
        let mut stacks = HashMap::new();
        for process in targets.iter().take_while(|_| Instant::now() < deadline) {
            let threads: Vec<_> =
                wanted.iter().map(|&tid| process.thread(tid)).filter(|one| one.is_live()).collect();
            let Some(modules) = threads.first().and_then(|&first| Modules::with_perf_map(first).ok()) else {
                continue;
            };
            let language = Language::of(process, &modules, symbols);
            let stack = |thread| thread_stack(thread, &modules, &language, symbols, captures).stack;
            stacks.extend(threads.into_iter().map(|thread| (thread.tid, stack(thread))));
        }
        pids.retain(|&pid| targets.iter().all(|target| target.pid() != pid));
        Self { findings, stacks, descendants: pids }
    }

    pub fn add_to(&self, process: &mut ProcessEvidence, has_all_threads: bool) {
        for thread in &mut process.threads {
            let evidence = &mut thread.evidence;
            let held_up = self.findings.held_up.iter().find(|(tid, _)| *tid == thread.tid);
            evidence.held_up_by = held_up.map(|(_, object)| object.clone());
            if let Some(stack) = self.stacks.get(&thread.tid).filter(|_| evidence.stack.is_empty()) {
                evidence.stack.clone_from(stack);
            }
        }
        for ((pid, worker), found) in &self.findings.deadlocks {
            let (own, deadlock) = (&found.parties[0], Some(found.clone()));
            match worker {
                _ if *pid != process.pid => {
                    let has_room = process.deadlocked_descendants.len() < MOST_SHOWN_DESCENDANTS;
                    let is_shown = found.is_cause && has_room && self.descendants.contains(pid);
                    process.deadlocked_descendants.extend(is_shown.then(|| own.clone()));
                }
                Worker::Thread(tid) => {
                    if let Some(thread) = process.threads.iter_mut().find(|thread| thread.tid == *tid) {
                        (thread.evidence.deadlock, thread.is_unexamined) = (deadlock, false);
                        thread.evidence.thread_name = Some(own.name.clone());
                    }
                }
                Worker::Goroutine(_) => process.threads.extend(has_all_threads.then(|| ThreadEvidence {
                    tid: own.tid,
                    name: own.name.clone(),
                    cpu_percent: None,
                    is_unexamined: false,
                    evidence: Evidence { deadlock, ..Evidence::of(Activity::Parked) },
                })),
            }
        }
    }
}
