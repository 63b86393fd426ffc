//! Gathers the evidence about every thread of the targets, by a deadline.
//!
//! A look can block for good, on a stalled file system for one. So the work runs on threads that nobody
//! joins, and each finding is posted as it is made. Exiting under them is as safe as being killed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use loopmon_symbols::Symbols;

use super::callees::Callees;
use super::deadlocks::Search;
use super::progress::{ProgressLine, REDRAW_INTERVAL};
use super::targets::Target;
use crate::agent::{Examined, Examiner};
use crate::inspect::{self, ObservedActivity, StackError};
use crate::model::{Activity, Evidence, Goroutines, ProcessEvidence, Tid};
use crate::process::{Process, Thread};

const MOST_LOOKS_AT_ONCE: usize = 4;
/// Enough to find a cycle and confirm it. With less, a look at one more thread would be wasted.
const SHORTEST_LOOK: Duration = Duration::from_millis(500);
/// How far a look may overrun.
const OVERRUN: Duration = Duration::from_millis(150);
/// Of the waiting threads of processes in which nothing runs.
const MOST_IDLE_STACKS: usize = 16;

/// Which target, and which of its threads.
type Place = (usize, usize);

#[derive(Clone)]
struct ExaminedThread {
    place: Place,
    evidence: Evidence,
    cpu_percent: Option<f64>,
    /// `None` until it has been examined.
    longest_pause: Option<Duration>,
}

struct Job<'a> {
    place: Place,
    thread: Thread<'a>,
    observed: ObservedActivity,
}

#[derive(Clone, Copy)]
pub struct Options {
    /// The running thread at the end of a chain of waits is examined too.
    pub judges_callees: bool,
    pub captures: bool,
    /// The user named one thread.
    pub is_one_thread: bool,
    pub shows_progress: bool,
}

/// What is learned of whole processes.
enum Aside {
    Goroutines(usize, Goroutines),
    Deadlocks(Search),
}

pub fn all(targets: Vec<Target>, options: Options, deadline: Instant) -> io::Result<Vec<ProcessEvidence>> {
    let (subjects, mut gathered): (Vec<_>, Vec<_>) = targets
        .into_iter()
        .map(|Target { process, evidence }| {
            let tids = evidence.threads.iter().map(|thread| thread.tid).collect();
            (process.map(|process| (process, tids)), evidence)
        })
        .unzip();
    let ((sender, findings), (list_sender, lists)) = (mpsc::channel(), mpsc::channel());
    let time_left = move || deadline.saturating_duration_since(Instant::now());
    let looks_end = deadline - OVERRUN.min(time_left() / 5);
    thread::Builder::new()
        .name("check".into())
        .spawn(move || work(&subjects, options, looks_end, sender, list_sender))?;

    let mut line = options.shows_progress.then(ProgressLine::new);
    loop {
        let ExaminedThread { place, evidence, cpu_percent, longest_pause } =
            match findings.recv_timeout(time_left().min(REDRAW_INTERVAL)) {
                Ok(found) => found,
                Err(RecvTimeoutError::Timeout) if !time_left().is_zero() => {
                    line.iter().for_each(ProgressLine::draw);
                    continue;
                }
                Err(_) => break,
            };
        let process = &mut gathered[place.0];
        line.iter_mut().for_each(|line| line.note(process.threads[place.1].tid, &evidence));
        process.paused_us = process.paused_us.max(longest_pause.map(|pause| pause.as_micros() as u64));
        let thread = &mut process.threads[place.1];
        thread.is_unexamined = evidence.activity == Activity::Running && longest_pause.is_none();
        (thread.evidence, thread.cpu_percent) = (evidence, cpu_percent);
    }
    while let Ok(aside) = lists.recv_timeout(time_left()) {
        match aside {
            Aside::Goroutines(target, goroutines) => gathered[target].goroutines = goroutines,
            Aside::Deadlocks(search) => {
                gathered.iter_mut().for_each(|of| search.add_to(of, !options.is_one_thread))
            }
        }
    }
    Ok(gathered)
}

fn work(
    subjects: &[Option<(Process, Vec<Tid>)>],
    Options { judges_callees, captures, .. }: Options,
    deadline: Instant,
    findings: mpsc::Sender<ExaminedThread>,
    lists: mpsc::Sender<Aside>,
) {
    let threads: Vec<Vec<Thread>> = subjects
        .iter()
        .map(|subject| subject.iter().flat_map(|(process, tids)| tids.iter().map(|&tid| process.thread(tid))))
        .map(Iterator::collect)
        .collect();
    let jobs = plan(observe(&threads, deadline, &findings));

    let symbols = Symbols::default();
    let interims = Mutex::new(Some(findings.clone()));
    let post_interim = |tid: Tid, evidence: &Evidence| {
        let (job, interims) = (jobs.iter().find(|job| job.thread.tid == tid), interims.lock().ok());
        if let Some((job, findings)) = job.zip(interims.as_ref().and_then(|interims| interims.as_ref())) {
            let (evidence, cpu_percent) = (evidence.clone(), job.cpu_percent());
            let _ = findings.send(ExaminedThread {
                place: job.place,
                evidence,
                cpu_percent,
                longest_pause: Some(Duration::ZERO),
            });
        }
    };
    let examiners: Vec<_> = subjects.iter().map(|_| OnceLock::new()).collect();
    let workers = thread::available_parallelism().map_or(0, usize::from).clamp(2, MOST_LOOKS_AT_ONCE);
    let (next, callees) = (AtomicUsize::new(0), Callees::new(&symbols, &threads));
    let take_jobs = |findings: mpsc::Sender<ExaminedThread>| {
        while Instant::now() < deadline {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(job) = jobs.get(index) else { break };
            let examiner = examiners[job.place.0].get_or_init(|| {
                Examiner::new(job.thread.process, &symbols)
                    .map(|examiner| examiner.capturing(captures).posting_to(&post_interim))
                    .map_err(Activity::from)
            });
            let finding = job.run(examiner, share_of_time(&jobs[index..], workers, deadline));
            let _ = findings.send(finding.clone());
            if let Some(chain) = finding
                .evidence
                .chain
                .as_ref()
                .filter(|_| judges_callees)
                .and_then(|chain| callees.judge(chain, deadline))
            {
                let _ = findings.send(ExaminedThread {
                    evidence: Evidence { chain: Some(chain), ..finding.evidence },
                    ..finding
                });
            }
        }
    };
    let survey_processes = |lists: mpsc::Sender<_>| {
        let processes: Vec<&Process> = subjects.iter().flatten().map(|(process, _)| process).collect();
        let _ = lists.send(Aside::Deadlocks(Search::run(&processes, &symbols, captures, deadline)));
        for (target, subject) in subjects.iter().enumerate().take_while(|_| Instant::now() < deadline) {
            let list = subject
                .as_ref()
                .and_then(|(process, _)| inspect::list_goroutines(process, &symbols, deadline));
            let _ = list.map(|list| lists.send(Aside::Goroutines(target, list)));
        }
    };
    thread::scope(|scope| {
        let _ = thread::Builder::new().name("check".into()).spawn_scoped(scope, || survey_processes(lists));
        for _ in 1..workers.min(jobs.len()) {
            let findings = findings.clone();
            let _ = thread::Builder::new().name("check".into()).spawn_scoped(scope, || take_jobs(findings));
        }
        take_jobs(findings);
    });
    // The channel closes here, so the answer does not wait for the clearing up.
    drop(interims.lock().map(|mut interims| interims.take()));
}

/// Posts what each thread is doing, and returns the threads that can be examined, by process.
fn observe<'a>(
    threads: &[Vec<Thread<'a>>],
    deadline: Instant,
    findings: &mpsc::Sender<ExaminedThread>,
) -> Vec<Vec<Job<'a>>> {
    let now = Instant::now();
    let observed = inspect::observe_all(threads, now + deadline.saturating_duration_since(now) / 2);
    let mut jobs = Vec::new();
    for (target, observed) in observed.into_iter().enumerate() {
        let mut of_process = Vec::new();
        for (index, observed) in observed.into_iter().enumerate() {
            let place = (target, index);
            let cpu_percent = observed.as_ref().ok().map(|observed| observed.cpu_percent);
            let activity = match observed {
                Ok(observed) => {
                    let activity = observed.activity.clone();
                    of_process.push(Job { place, thread: threads[target][index], observed });
                    activity
                }
                Err(error) => StackError::from(error).into(),
            };
            let evidence = Evidence::of(activity);
            let _ = findings.send(ExaminedThread { place, evidence, cpu_percent, longest_pause: None });
        }
        jobs.push(of_process);
    }
    jobs
}

/// Running threads, busiest first. Only where none runs: those that nap, and then a few that wait.
fn plan(processes: Vec<Vec<Job>>) -> Vec<Job> {
    let (mut running, mut napping, mut idle) = (Vec::new(), Vec::new(), Vec::new());
    for jobs in processes {
        let any_runs = jobs.iter().any(|job| job.observed.activity == Activity::Running);
        for job in jobs {
            match job.observed.activity {
                Activity::Running => running.push(job),
                Activity::Napping if !any_runs => napping.push(job),
                Activity::Waiting(_) | Activity::Stopped if !any_runs => idle.push(job),
                _ => {}
            }
        }
    }
    for jobs in [&mut running, &mut napping] {
        jobs.sort_by(|a, b| b.observed.cpu_percent.total_cmp(&a.observed.cpu_percent));
    }
    // A pool's idle threads wait on a lock, and must not crowd out the one that waits on another service.
    idle.sort_by_key(|job| matches!(&job.observed.activity, Activity::Waiting(wait) if wait.system_call.as_deref() == Some("futex")));
    idle.truncate(MOST_IDLE_STACKS);
    running.into_iter().chain(napping).chain(idle).collect()
}

/// The deadline of the first of `waiting`. One that is hard to judge must leave time for its equals, and
/// what it does not use goes to them.
fn share_of_time(waiting: &[Job], workers: usize, deadline: Instant) -> Instant {
    let equals = waiting.iter().take_while(|job| job.observed.activity == waiting[0].observed.activity);
    let (now, rounds) = (Instant::now(), equals.count().div_ceil(workers));
    deadline.min(now + SHORTEST_LOOK.max(deadline.saturating_duration_since(now) / rounds as u32))
}

impl Job<'_> {
    fn run(&self, examiner: &Result<Examiner, Activity>, deadline: Instant) -> ExaminedThread {
        let activity = &self.observed.activity;
        let failed = |why| Examined::of(Evidence::of(why), Duration::ZERO);
        let Examined { mut evidence, longest_pause, .. } = match examiner {
            Ok(examiner) => {
                catch_unwind(AssertUnwindSafe(|| examiner.examine(self.thread, activity.clone(), deadline)))
                    .unwrap_or_else(|_| failed(Activity::Unreadable(Examiner::BUG.into())))
            }
            Err(why) => failed(why.clone()),
        };
        // Only its stack was wanted, and its verdict stands without one.
        if matches!(activity, Activity::Waiting(_) | Activity::Stopped) {
            evidence.activity = activity.clone();
        }
        let cpu_percent = self.cpu_percent().or(Some(self.observed.cpu_percent));
        ExaminedThread { place: self.place, evidence, cpu_percent, longest_pause: Some(longest_pause) }
    }

    /// Over the whole look, since the window may have lasted only a tick or two.
    fn cpu_percent(&self) -> Option<f64> {
        let (then, before) = self.observed.since;
        Some(inspect::percent(self.thread.run_times().ok()?.on_cpu.checked_sub(before)?, then.elapsed()))
    }
}
