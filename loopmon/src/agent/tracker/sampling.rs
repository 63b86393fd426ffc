//! Reads what the supervisor wants to know of a suspect between two looks. Nothing here pauses it.

use loopmon_core::schedule::CallMark;
use loopmon_core::{Tracked, WorkerSample};

use crate::inspect::Goroutine;
use crate::model::{CpuSample, RunTimes, Worker};
use crate::process::{Process, Thread};

pub fn sample_worker(process: &Process, tracked: &Tracked, cpu: CpuSample) -> WorkerSample {
    let (times, marks) = match tracked.worker {
        Worker::Thread(tid) => {
            let thread = process.thread(tid);
            let marks = tracked.call_words.as_deref().map(|words| call_marks(thread, words));
            (thread.run_times().unwrap_or_default(), marks.unwrap_or_default())
        }
        // The kernel counts nothing for a goroutine.
        Worker::Goroutine(g) => {
            let marks = tracked.call_words.as_deref().and_then(|words| goroutine_marks(process, g, words));
            (RunTimes { on_cpu: cpu.process, ..RunTimes::default() }, marks.unwrap_or_default())
        }
    };
    WorkerSample { worker: tracked.worker, times, marks }
}

fn goroutine_marks(process: &Process, g: u64, words: &[u64]) -> Option<Vec<(CallMark, u64)>> {
    let memory = process.live_thread().ok()?.memory().ok()?;
    let id = (CallMark::GoroutineId, Goroutine::id(g, &memory).unwrap_or(0));
    let words = words.iter().filter_map(|&at| Some((CallMark::Word(at), memory.resident_word(at)?)));
    Some(words.chain([id]).collect())
}

fn call_marks(thread: Thread, words: &[u64]) -> Vec<(CallMark, u64)> {
    let sleeps = thread.status().ok().and_then(|status| status.voluntary_ctxt_switches);
    let counts = [(CallMark::ReadsAndWrites, thread.reads_and_writes().ok()), (CallMark::Sleeps, sleeps)];
    let memory = (!words.is_empty()).then(|| thread.memory().ok()).flatten();
    let words = words
        .iter()
        .map(|&at| (CallMark::Word(at), memory.as_ref().and_then(|memory| memory.resident_word(at))));
    counts.into_iter().chain(words).filter_map(|(mark, value)| Some((mark, value?))).collect()
}
