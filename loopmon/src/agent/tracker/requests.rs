//! One process's open requests: which of them is overdue, and which a suspect may be serving.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use loopmon_common::CallKey;
use loopmon_core::{News, Tracked};
use loopmon_requests::{Answered, Request as Open, Server, Subject};

use super::{Services, Watch};
use crate::inspect::has_peer_gone;
use crate::model::{Call, CallFrame, CallStatistics, OpenRequest, Request, Tid, Worker, milliseconds};
use crate::process::{Named, Process};
use crate::timing;

/// Nothing younger is worth a system call.
const YOUNGEST: Duration = Duration::from_millis(20);
const MOST_CHECKED_A_SCAN: usize = 64;
const MOST_LISTED: usize = 64;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// The calls in which a thread waits for any of many connections.
const POLLS: [&str; 7] = ["epoll_wait", "epoll_pwait", "epoll_pwait2", "poll", "ppoll", "select", "pselect6"];

#[derive(Default)]
pub struct Requests {
    /// Those that the supervisor has been told of.
    overdue: Vec<Call>,
    /// By id, when each is next looked at. The wait doubles, so that long polls cost next to nothing.
    next_checks: HashMap<u64, Duration>,
    /// The threads that have been seen in an event loop while a request of theirs was open.
    event_loops: HashSet<u32>,
    next_sweep: Duration,
    /// The connections that the last sweep found closed. The next drops them, unless they have been listed since.
    closed: HashSet<u64>,
    /// The suspects that have had a request answered since the last scan.
    answering: HashSet<Worker>,
    /// When each request was read that has been answered since then, and was old enough to be listed.
    answered_listed: Vec<Duration>,
}

/// What it needs to know of its process.
pub struct Around<'a> {
    pub process: &'a Process,
    pub tracked: &'a [Tracked],
    pub watch: &'a Watch,
    pub services: &'a Services,
    pub now: Duration,
}

impl Requests {
    pub fn note_answer(&mut self, answered: &Answered, tracked: &[Tracked]) {
        let (worker, started) = (reader_of(&answered.request), answered.request.read.at);
        self.answered_listed
            .extend((!tracked.is_empty() && started + YOUNGEST <= answered.at).then_some(started));
        self.answering.extend(tracked.iter().any(|tracked| tracked.worker == worker).then_some(worker));
    }

    /// A request is overdue only while it has a worker to itself that is at work. One that merely stays open, such
    /// as a long poll, never is.
    pub fn scan(&mut self, around: &Around) -> Vec<News> {
        let &Around { process, services, now, .. } = around;
        let scan = |server: &mut Server| {
            if now >= self.next_sweep {
                self.next_sweep = now + SWEEP_INTERVAL;
                let earlier = std::mem::take(&mut self.closed);
                server.keep(|connection, descriptor| {
                    is_connected(process, connection, descriptor)
                        || !earlier.contains(&connection) && self.closed.insert(connection)
                });
                self.event_loops.retain(|&tid| process.thread(Tid(tid.cast_signed())).is_live());
            }
            let is_over = |call: &mut Call| {
                let CallFrame::Request { connection, .. } = call.frame else { return true };
                !server.find(connection, call.key.frame).is_some_and(|open| {
                    open.read.at == call.started && server.is_latest(open) && around.has(open)
                })
            };
            let over = self.overdue.extract_if(.., is_over).map(|call| News::Returned { call, at: now });
            let mut news: Vec<News> = over.chain(self.answering.drain().map(News::Answered)).collect();
            news.extend(self.answered_listed.drain(..).map(|started| News::AnsweredListed { started }));
            let (earlier, mut checks_left) = (std::mem::take(&mut self.next_checks), MOST_CHECKED_A_SCAN);
            for open in server.open().filter(|open| open.read.at + YOUNGEST <= now && server.is_latest(open))
            {
                let is_suspects = around.tracked.iter().any(|tracked| tracked.worker == reader_of(open));
                let mut next = earlier.get(&open.id).copied().unwrap_or_default();
                let is_told = self.overdue.iter().any(|call| call.key.frame == open.id);
                if (now >= next || is_suspects) && !is_told && checks_left > 0 {
                    checks_left -= 1;
                    let (call, bound, usual) = around.call_of(open);
                    let is_late = now >= call.started + bound;
                    next = if is_late { 2 * now - call.started } else { call.started + bound };
                    if is_late
                        && (is_suspects || around.is_worked_on(open))
                        && server.open().filter(|other| other.read.worker == open.read.worker).count() == 1
                        && around.has(open)
                    {
                        self.overdue.push(call.clone());
                        news.push(News::Overdue { call, bound, usual });
                    }
                }
                self.next_checks.insert(open.id, next);
            }
            news
        };
        services.probes.traffic.with_server(process.pid(), scan).unwrap_or_default()
    }

    /// Oldest first.
    pub fn list(&mut self, around: &Around) -> News {
        let list = |server: &mut Server| {
            let is_suspects = |open: &Open| around.tracked.iter().any(|it| it.worker == reader_of(open));
            let mut all: Vec<&Open> =
                server.open().filter(|open| open.read.at + YOUNGEST <= around.now).collect();
            // A list that is cut short could make one of several seem the only one that fits.
            if all.len() > MOST_LISTED {
                all.retain(|open| is_suspects(open));
            }
            all.sort_by_key(|open| open.read.at);
            let describe = |open: &Open| {
                self.closed.remove(&open.connection);
                let polls = self.note_polling(open, around.process);
                let has_moved_on = !server.is_latest(open) || self.event_loops.contains(&open.read.thread);
                // A reader that is a suspect may be stuck in the request itself, unless it is back in its event loop.
                let is_goroutine = matches!(reader_of(open), Worker::Goroutine(_));
                around.describe(open, polls || (has_moved_on || is_goroutine) && !is_suspects(open))
            };
            all.into_iter().take(MOST_LISTED).map(describe).collect()
        };
        News::Requests(
            around.services.probes.traffic.with_server(around.process.pid(), list).unwrap_or_default(),
        )
    }

    /// Whether its reader waits in an event loop now. A goroutine has no such call to show, and may wait for another
    /// that it has started.
    fn note_polling(&mut self, open: &Open, process: &Process) -> bool {
        let Worker::Thread(tid) = reader_of(open) else { return false };
        let call = process.thread(tid).system_call().ok().flatten();
        let polls = call.and_then(|call| call.name()).is_some_and(|name| POLLS.contains(&name));
        self.event_loops.extend(polls.then_some(open.read.thread));
        polls
    }
}

impl Around<'_> {
    fn has(&self, open: &Open) -> bool {
        is_connected(self.process, open.connection, open.descriptor)
    }

    /// An event loop never leaves its sockets so.
    fn is_blocking(&self, open: &Open) -> bool {
        let opening = self.process.thread(self.process.pid().main_thread()).opening(open.descriptor);
        opening.is_some_and(|opening| !opening.flags.contains(rustix::fs::OFlags::NONBLOCK))
    }

    /// Its thread has had a good part of a core, even on a crowded host, ever since it was read.
    fn is_worked_on(&self, open: &Open) -> bool {
        let Worker::Thread(tid) = reader_of(open) else { return false };
        let thread = self.process.thread(tid);
        let used =
            thread.run_times().map_or(Duration::ZERO, |times| times.on_cpu.saturating_sub(open.read.cpu));
        5 * used >= self.now - open.read.at && thread.system_call().is_ok_and(|call| call.is_none())
    }

    /// With its bound, and its `auto` bound if that is well known.
    fn call_of(&self, open: &Open) -> (Call, Duration, Option<Duration>) {
        let ((name, id), policy) = (self.watch.routes.of(open), &self.watch.spec.policy);
        let goroutine = if let Worker::Goroutine(g) = reader_of(open) { g } else { 0 };
        let (pid, function) = (self.process.pid().0.cast_unsigned(), id.map_or(u32::MAX, |id| id.0));
        let call = Call {
            key: CallKey { pid, function, frame: open.id, goroutine },
            name: name.into(),
            started: open.read.at,
            tid: Tid(open.read.thread.cast_signed()),
            frame: CallFrame::Request {
                connection: open.connection,
                is_exclusive: goroutine != 0 || self.is_blocking(open),
            },
            code: Vec::new().into(),
            arguments: Vec::new(),
        };
        let untrained = CallStatistics::default();
        let statistics = id.map_or(&untrained, |id| self.services.timings.statistics(id));
        let bound = timing::bound(statistics, policy.bound).min(policy.limit.unwrap_or(Duration::MAX));
        (call, bound, timing::well_known_bound(statistics))
    }

    fn describe(&self, open: &Open, may_be_handed_over: bool) -> OpenRequest {
        let ((name, id), policy) = (self.watch.routes.of(open), &self.watch.spec.policy);
        let untrained = CallStatistics::default();
        let statistics = id.map_or(&untrained, |id| self.services.timings.statistics(id));
        let (method, target) = match &open.subject {
            Subject::Path { method, target } => (Some(*method), Some(target).filter(|_| policy.capture)),
            Subject::Stream(_) | Subject::Turn => (None, None),
        };
        let is_connected = self.has(open);
        let request = Request {
            route: name[method.map_or(0, |method| method.len() + 1)..].into(),
            method: method.map(String::from),
            target: target.cloned(),
            elapsed_ms: milliseconds(self.now - open.read.at),
            bound_ms: milliseconds(timing::bound(statistics, policy.bound)),
            client_gone: !is_connected || has_peer_gone(self.process, open.descriptor, open.connection),
            calls: statistics.calls(),
            longest_ms: statistics.longest().map(milliseconds),
        };
        OpenRequest {
            request,
            started: open.read.at,
            reader: is_connected.then(|| reader_of(open)),
            may_be_handed_over,
            usual: timing::well_known_bound(statistics),
            usual_cpu: statistics.cpu.as_deref().and_then(timing::well_known_bound),
        }
    }
}

fn reader_of(open: &Open) -> Worker {
    match open.read.worker == u64::from(open.read.thread) {
        true => Worker::Thread(Tid(open.read.thread.cast_signed())),
        false => Worker::Goroutine(open.read.worker),
    }
}

fn is_connected(process: &Process, connection: u64, descriptor: i32) -> bool {
    process.thread(process.pid().main_thread()).named(descriptor) == Some(Named::Socket(connection))
}
