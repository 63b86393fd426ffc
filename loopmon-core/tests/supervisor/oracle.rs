//! What must hold in every history. It knows what the processes really did, and shares no code with the guards.

use std::collections::BTreeMap;
use std::time::Duration;

use loopmon_core::model::*;
use loopmon_core::{HookRun, Moment, OrderId, Permit, Settings, Subject};
use nix::sys::signal::Signal;

use crate::program::{Doing, Program};
use crate::seconds;

/// No history shortens a wait below this.
const SHORTEST_AUTO: Duration = Duration::from_millis(500);

/// One look's result.
#[derive(Clone, Debug)]
pub struct Seen {
    began: Duration,
    ended: Duration,
    verdict: Verdict,
    progress: Option<Progress>,
    function: Option<String>,
    signs: Signs,
    identity: Identity,
}

#[derive(Debug)]
pub struct Sent {
    /// `None` for a try at cancelling.
    pub signal: Option<Signal>,
    pub at: Duration,
    process: Identity,
    grounds: Grounds,
    /// It is a policy's first step, and no crash has lost its record.
    counts: bool,
}

#[derive(Clone, Copy, Debug)]
struct Grounds {
    incident: u64,
    is_ordered: bool,
    is_second_step: bool,
    is_for_process: bool,
    is_for_stall: bool,
    grace: Duration,
}

#[derive(Default)]
pub struct Oracle {
    pub sent: Vec<Sent>,
    pub is_stopping: bool,
    looks: BTreeMap<(ProcessId, Tid), Vec<Seen>>,
    orders: BTreeMap<OrderId, (Subject, Action, Duration)>,
    hooks_ended: BTreeMap<u64, Duration>,
    permits: BTreeMap<ProcessId, Grounds>,
    trusted_since: Duration,
}

impl Seen {
    pub fn of(found: &Observation, began: Duration, ended: Duration) -> Self {
        let (judgement, identity) =
            (&found.report.judgement, found.circumstances.as_ref().unwrap().identity.clone());
        Self {
            began,
            ended,
            verdict: judgement.verdict,
            progress: judgement.progress,
            function: judgement.place.as_ref().and_then(|place| place.function.clone()),
            signs: found.signs,
            identity,
        }
    }
}

impl Sent {
    pub fn is_for_stall(&self) -> bool {
        self.grounds.is_for_stall
    }
}

impl Oracle {
    pub fn distrust(&mut self, now: Duration) {
        self.trusted_since = now;
    }

    pub fn note_look(&mut self, look: &Look, seen: Seen) {
        self.looks.entry((look.process, look.tid)).or_default().push(seen);
    }

    pub fn note_order(&mut self, id: OrderId, subject: Subject, action: Action, now: Duration) {
        self.orders.insert(id, (subject, action, now));
    }

    pub fn note_answer(&mut self, id: OrderId) {
        self.orders.remove(&id);
    }

    pub fn note_hook(&mut self, run: &HookRun, now: Duration) {
        if run.moment != Moment::After {
            self.hooks_ended.insert(run.incident.id, now);
        }
    }

    pub fn forget_unstored(&mut self, store: &BTreeMap<u64, Incident>) {
        self.sent.retain(|sent| Self::is_stored(sent, store));
        // A crash can come between the storing of an incident that is due and its hook.
        for incident in store.values().filter(|incident| incident.due) {
            self.hooks_ended.entry(incident.id).or_default();
        }
        (self.orders, self.is_stopping) = Default::default();
    }

    pub fn is_stored(sent: &Sent, store: &BTreeMap<u64, Incident>) -> bool {
        let incident = &store[&sent.grounds.incident];
        let opened = incident.opened.duration_since(std::time::UNIX_EPOCH).unwrap();
        let is_it =
            |stored: &SentSignal| (opened + seconds(stored.at_ms / 1e3)).abs_diff(sent.at) < seconds(0.002);
        incident.signals.iter().any(is_it)
    }

    pub fn check_write(incident: &Incident, store: &BTreeMap<u64, Incident>) {
        let identity =
            |incident: &Incident| (incident.trail.as_ref().unwrap().process.clone(), incident.thread.tid);
        let is_open = |incident: &Incident| incident.outcome == Outcome::StillLooping;
        let is_double = |other: &Incident| {
            other.id != incident.id && is_open(other) && identity(other) == identity(incident)
        };
        assert!(!(is_open(incident) && store.values().any(is_double)), "an incident is doubled");
        assert!(
            store.get(&incident.id).is_none_or(|old| is_open(old) || old.outcome == incident.outcome),
            "an outcome changed"
        );
    }

    /// No permit is given without its evidence.
    pub fn permitted(
        &mut self,
        permit: &Permit,
        watch: &WatchSpec,
        settings: &Settings,
        store: &BTreeMap<u64, Incident>,
        now: Duration,
    ) {
        let (policy, check) = (&watch.policy, permit.last_check());
        assert!(
            check.frame.is_some() || check.call.is_some() || !check.waits.is_empty(),
            "a permit has no last check"
        );
        assert!(permit.expires() <= now + seconds(2.0), "a permit lasts too long");
        let looks = &self.looks[&(permit.process(), check.tid)];
        let last = looks.iter().max_by_key(|seen| seen.began).unwrap();
        assert!(now <= last.began + seconds(35.0), "the evidence is old");
        assert!(last.began >= self.trusted_since, "the look began before a reload or a stall");

        let is_its = |incident: &&Incident| {
            incident.trail.as_ref().unwrap().process == last.identity && incident.thread.tid == check.tid
        };
        let stored =
            store.values().rfind(is_its).filter(|incident| incident.outcome == Outcome::StillLooping);
        let incident = stored.expect("the incident is not stored").id;
        let subjects = [Subject::Incident(incident), Subject::Process(last.identity.pid)];
        let is_ordered =
            self.orders.values().any(|&(about, _, given)| subjects.contains(&about) && given <= last.began);
        let earlier =
            self.sent.iter().rfind(|sent| sent.grounds.incident == incident).filter(|_| !is_ordered);
        if let Some(tried) = earlier.filter(|sent| sent.signal.is_none()) {
            let tries = self.sent.iter().filter(|sent| sent.grounds.incident == incident).count();
            assert!(last.began > tried.at, "no look has shown that cancelling failed");
            assert!(permit.step() != Step::Cancel || tries < 3, "it is cancelled too often");
        } else if let Some(first) = earlier {
            assert_eq!(permit.step(), Step::SignalProcess(Signal::SIGKILL), "a process gets a second action");
            assert!(
                first.signal == Some(Signal::SIGTERM) && last.began >= first.at + first.grounds.grace,
                "the grace is cut short"
            );
        } else if !is_ordered {
            let is_alive = |sent: &&Sent| store[&sent.grounds.incident].outcome == Outcome::StillLooping;
            let mut siblings =
                self.sent.iter().filter(|sent| sent.process == last.identity && sent.grounds.is_for_process);
            // The store may lag behind the end of the other loop.
            let is_lagging = |sent: &Sent| {
                self.looks.values().flatten().any(|seen| {
                    seen.identity == sent.process && seen.ended > sent.at && !seen.verdict.is_loop()
                })
            };
            assert!(
                siblings.find(is_alive).is_none_or(is_lagging) || check.call.is_some(),
                "a process is signalled for a second loop"
            );
        }
        if !settings.hooks.before.is_empty() {
            assert!(
                self.hooks_ended.get(&incident).is_some_and(|&ended| ended <= last.began),
                "the hook has not run"
            );
        }

        let is_operators = is_ordered || earlier.is_some_and(|first| first.grounds.is_ordered);
        let has_no_loop = !last.verdict.is_loop() && !policy.act_on.contains(&last.verdict);
        let is_timeout = check.frame.is_none()
            && matches!(last.verdict, Verdict::Busy | Verdict::Polling)
            && policy.limit.zip(check.call.as_ref()).is_some_and(|(limit, call)| now >= call.started + limit);
        let is_for_stall = has_no_loop && !is_timeout && !is_operators;
        if has_no_loop {
            let mut in_call: Vec<_> = looks.iter().collect();
            in_call.sort_by_key(|seen| std::cmp::Reverse(seen.began));
            let is_in_call = |seen: &&Seen| !seen.verdict.is_loop() && seen.function == last.function;
            let in_call: Vec<_> = in_call.into_iter().take_while(is_in_call).collect();
            assert!(is_timeout || in_call.len() >= 2, "one look at the call is all the evidence");
            if is_for_stall {
                Self::check_stall(&in_call, policy, now);
                assert!(check.frame.is_some(), "a stall's last check has no frame");
            }
        } else {
            let is_same = |seen: &&Seen| {
                (seen.verdict.repeats() || seen.verdict.is_stuck()) && seen.function == last.function
            };
            // A look that the supervisor had to discard may have found anything.
            let was_used =
                |seen: &&Seen| is_same(seen) || !(seen.began..=seen.ended).contains(&self.trusted_since);
            let same: Vec<_> = looks.iter().rev().filter(was_used).take_while(is_same).collect();
            let streak =
                &same[..same.iter().position(|seen| seen.signs.has_advanced).map_or(same.len(), |at| at + 1)];
            assert!(
                streak.len() >= 2
                    || looks.iter().filter(is_same).count() >= 2
                        && !last.signs.has_advanced
                        && self.trusted_since > Duration::ZERO,
                "one look is all the evidence"
            );
            let first_seen = looks.iter().find(is_same).unwrap().ended;
            let is_due = last.verdict == Verdict::Infinite
                || now >= first_seen + policy.patience.unwrap_or(SHORTEST_AUTO)
                || last.signs.takes_memory;
            assert!(
                is_operators || is_due && policy.act_on.contains(&last.verdict),
                "the patience is not over"
            );
        }
        let is_for_process = matches!(permit.step(), Step::SignalProcess(_));
        let grounds = Grounds {
            incident,
            is_ordered: is_operators,
            is_for_stall,
            is_second_step: earlier.is_some(),
            is_for_process,
            grace: policy.grace,
        };
        self.permits.insert(permit.process(), grounds);
    }

    /// `in_call` has the latest look first.
    fn check_stall(in_call: &[&Seen], policy: &Policy, now: Duration) {
        assert!(policy.act_on.stalls, "no call is past its limit, and the policy does not act on stalls");
        let stalled: Vec<_> =
            in_call.iter().take_while(|seen| seen.progress == Some(Progress::Stalled)).collect();
        assert!(stalled.len() >= 2, "fewer than two looks in a row found it stalled");
        let lasted = now - stalled[stalled.len() - 1].ended;
        let usual = if policy.patience.is_some() { USUAL_WAIT } else { SHORTEST_AUTO };
        let least = policy.stall_after.unwrap_or(usual).max(policy.patience.unwrap_or_default());
        assert!(lasted >= least, "the stall has not lasted");
    }

    /// At the moment of the signal, under the configuration of that moment, nothing spares the process.
    pub fn signalled(
        &mut self,
        permit: &Permit,
        program: &Program,
        watch: &WatchSpec,
        settings: &Settings,
        now: Duration,
    ) {
        let (policy, grounds) = (&watch.policy, self.permits[&permit.process()]);
        let doing = program.thread(permit.last_check().tid).doing;
        assert!(!self.is_stopping, "loopmon is stopping");
        assert!(program.identity.pid.0 != 1 && program.name != "loopmon", "the process is never signalled");
        assert!(
            !policy.never.iter().chain(&settings.never).any(|glob| glob.matches(program.name)),
            "it is on a never list"
        );
        let may_be_ignored = |function| {
            policy
                .ignore
                .iter()
                .any(|glob| glob.matches(function) || !program.has_names && glob.to_string().len() != 12)
        };
        assert!(
            !matches!(doing, Doing::Loop(_, function) | Doing::Stalled(function) if may_be_ignored(function)),
            "it is ignored"
        );
        if !grounds.is_ordered {
            assert!(policy.action.touches_process(), "the policy only reports");
            assert!(doing != Doing::KeepingAlive || program.has_timed_calls, "it is a keepalive");
            assert!(doing != Doing::Consuming || policy.limit.is_some(), "it gets somewhere");
            let is_stalled = matches!(doing, Doing::Stalled(_) | Doing::Loop(Verdict::Polling, _));
            assert!(is_stalled || !grounds.is_for_stall, "it advances");
        }
        let counts = !grounds.is_ordered && !grounds.is_second_step;
        // An action counts from its permit, which may be as old as this.
        let in_window = |sent: &&Sent| sent.counts && now + seconds(2.0) < sent.at + policy.rate_limit.window;
        assert!(
            !counts || self.sent.iter().filter(in_window).count() < policy.rate_limit.actions,
            "past the rate limit"
        );
        self.sent.push(Sent {
            signal: permit.step().name().parse().ok(),
            at: now,
            process: program.identity.clone(),
            grounds,
            counts,
        });
    }
}
