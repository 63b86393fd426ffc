//! A worker that is overdue, CPU-bound or nominated, and when to look at it next.

use std::collections::HashMap;
use std::time::Duration;

use loopmon_common::CallKey;

use super::Core;
use super::look_budget::Urgency;
use super::orders::Order;
use crate::model::{Activity, Call, Evidence, Frame, OverdueCall, Tid, Verdict, Wait, milliseconds};
use crate::process::monotonic_now;
use crate::respond::{Case, CpuSample, Hook, Streak, WorkClock};

const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(32);
/// A deep recursion has a record for every frame.
const MOST_CALLS: usize = 4096;
/// `busy` is also what doubt looks like, so one such look does not show that a loop has ended.
const CALM_LOOKS_TO_RECOVER: u32 = 2;
/// For looks that saw a loop, and could not confirm it.
const NEAR_MISSES_TO_RECOVER: u32 = 5;

pub struct Suspect {
    /// The thread on which it was last seen.
    pub tid: Tid,
    /// The first sample of the time that it has been stuck.
    pub since: CpuSample,
    pub calls: HashMap<CallKey, Overdue>,
    pub is_cpu_bound: bool,
    /// By the anomaly score, until a look finds nothing.
    pub is_nominated: bool,
    /// For a nominee whose look is inconclusive.
    pub spare_looks: u8,
    pub clock: WorkClock,
    /// The last verdict that the user was told.
    pub verdict: Option<Verdict>,
    /// Where the last look found it.
    pub place: Option<Frame>,
    pub looping: Option<Looping>,
    /// The call in which it was last found stuck. If that returns, it is stuck no more.
    pub stuck_call: Option<Call>,
    /// When the look that gave the last verdict began.
    pub judged_at: Duration,
    /// Looks in a row that found no loop.
    pub calm_looks: u32,
    pub case: Option<Case>,
    pub order: Option<Order>,
    /// When the look that is under way began.
    pub looking_since: Option<Duration>,
    /// How long the last one took.
    pub look_time: Duration,
    next_look: Duration,
    is_urgent: bool,
    back_off: BackOff,
}

/// A wait that doubles each time.
#[derive(Default)]
pub struct BackOff(Duration);

impl BackOff {
    pub fn next(&mut self) -> Duration {
        self.0 = (2 * self.0).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF);
        self.0
    }
}

pub struct Overdue {
    pub call: Call,
    pub bound: Duration,
    /// It was found on the stack, as the outermost call of its function, and the user was told.
    pub is_announced: bool,
    /// What the work clock will read when it reaches `--limit`.
    pub limit_at: Option<Duration>,
}

/// What the latest looks agree on.
pub struct Looping {
    pub streak: Streak,
    pub place: Frame,
}

impl Suspect {
    pub fn new(tid: Tid, since: CpuSample) -> Self {
        Self {
            tid,
            since,
            calls: HashMap::new(),
            is_cpu_bound: false,
            is_nominated: false,
            spare_looks: 2,
            place: None,
            order: None,
            clock: WorkClock::default(),
            verdict: None,
            looping: None,
            stuck_call: None,
            judged_at: Duration::ZERO,
            calm_looks: 0,
            case: None,
            looking_since: None,
            look_time: Duration::ZERO,
            next_look: Duration::ZERO,
            is_urgent: true,
            back_off: BackOff::default(),
        }
    }

    pub fn nominee(tid: Tid, since: CpuSample) -> Self {
        Self { is_nominated: true, ..Self::new(tid, since) }
    }

    /// More than the anomaly score speaks against it.
    pub fn has_firm_grounds(&self) -> bool {
        self.is_cpu_bound || self.case.is_some() || self.announced().next().is_some()
    }

    pub fn add_call(&mut self, call: Call, bound: Duration) {
        // One whose place a newer call has taken is cleared first, and the newer is added next time.
        if self.calls.contains_key(&call.key) || self.calls.len() >= MOST_CALLS {
            return;
        }
        if !self.announced().any(|known| known.call.function() == call.function()) {
            self.look_now();
        }
        self.calls.insert(call.key, Overdue { call, bound, is_announced: false, limit_at: None });
    }

    pub fn announced(&self) -> impl Iterator<Item = &Overdue> {
        self.calls.values().filter(|overdue| overdue.is_announced)
    }

    pub fn innermost_call(&self) -> Option<&Overdue> {
        self.announced().max_by_key(|overdue| overdue.call.started)
    }

    pub fn call_past_limit(&self) -> Option<&Overdue> {
        let past =
            self.announced().filter(|overdue| overdue.limit_at.is_some_and(|at| self.clock.total() >= at));
        past.max_by_key(|overdue| overdue.call.started)
    }

    pub fn is_spent(&self) -> bool {
        self.calls.is_empty() && !self.is_cpu_bound && !self.is_nominated && self.case.is_none()
    }

    pub fn look_now(&mut self) {
        self.look_by(Duration::ZERO);
    }

    /// An urgent look, at `time` at the latest.
    pub fn look_by(&mut self, time: Duration) {
        self.next_look = self.next_look.min(time);
        self.is_urgent = true;
        self.back_off = BackOff::default();
    }

    /// Halfway through, unless a look takes so long that it would hold up the one after the grace.
    pub fn look_in_grace(&mut self, now: Duration, grace: Duration) {
        self.next_look = Duration::MAX;
        self.look_by(now + if self.look_time < grace / 2 { grace / 2 } else { grace });
    }

    /// CPU before is measured from here, however long it has been a suspect for some other reason.
    pub fn note_stuck_since(&mut self, since: CpuSample) {
        if self.case.is_none() && !self.is_cpu_bound && since.at > self.since.at + FIRST_BACK_OFF {
            self.since = since;
        }
    }

    /// None while a hook runs, which may want to trace the thread itself.
    pub fn wanted_look(&self, now: Duration) -> Option<Urgency> {
        let awaits_hook = self.case.as_ref().is_some_and(|case| case.hook == Hook::Running);
        (self.looking_since.is_none() && now >= self.next_look && !awaits_hook).then(|| match () {
            () if self.calls.is_empty() && !self.has_firm_grounds() && self.is_nominated => Urgency::Hunch,
            () if self.is_urgent => Urgency::Urgent,
            () => Urgency::Routine,
        })
    }

    pub fn look_due(&self) -> Duration {
        self.next_look
    }

    pub fn begin_look(&mut self, now: Duration) {
        (self.looking_since, self.next_look, self.is_urgent) = (Some(now), Duration::MAX, false);
    }

    pub fn end_look(&mut self, now: Duration) {
        self.look_time = self.looking_since.take().map_or(self.look_time, |began| now - began);
        self.next_look = self.next_look.min(now + self.back_off.next());
    }

    /// Until it was first seen, a call may have been asleep, starved or frozen, so only the CPU that its
    /// process used counts. Some of the limit is always left, for a second look.
    pub fn start_limits(&mut self, limit: Duration, verdict: Verdict, now: CpuSample) {
        let cpu = if verdict == Verdict::Busy {
            now.process.saturating_sub(self.since.process)
        } else {
            Duration::ZERO
        };
        for overdue in self.calls.values_mut().filter(|overdue| overdue.is_announced) {
            let used = cpu.min(now.at.saturating_sub(overdue.call.started));
            overdue
                .limit_at
                .get_or_insert(self.clock.total() + limit.saturating_sub(used).max(Duration::from_nanos(1)));
        }
    }

    pub fn has_recovered(&mut self, verdict: Verdict, evidence: &Evidence) -> bool {
        let is_suspended = matches!(
            evidence.activity,
            Activity::Stopped | Activity::Waiting(Wait { system_call: None, .. })
        );
        if is_suspended || verdict == Verdict::Unknown {
            self.calm_looks = 0;
            return false;
        }
        self.calm_looks += 1;
        self.look_now();
        let mut runs = evidence.replica.iter().flat_map(|replica| &replica.runs);
        let is_near_miss = verdict == Verdict::Busy && runs.any(|run| run.shape().is_some());
        self.calm_looks >= if is_near_miss { NEAR_MISSES_TO_RECOVER } else { CALM_LOOKS_TO_RECOVER }
    }
}

impl Overdue {
    pub(super) fn describe(&self, core: &Core) -> OverdueCall {
        OverdueCall {
            function: core.timings.key(self.call.function()).function.clone(),
            elapsed_ms: milliseconds(monotonic_now().saturating_sub(self.call.started)),
            bound_ms: milliseconds(self.bound),
            arguments: self.call.arguments.clone(),
        }
    }
}
