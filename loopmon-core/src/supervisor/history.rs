//! Learns how long each function has held a thread and then returned, and says how late a suspect's call is.

use std::collections::BTreeMap;
use std::time::Duration;

use super::context::{Context, Facts, Shared};
use super::suspect::{LastLook, Suspect};
use super::{Effect, requests};
use crate::authorize::{HeldCall, Lateness, Waits, WorkClock};
use crate::model::{Activity, CallStatistics, Frame, FunctionKey, OpenRequest, Progress, Verdict};

/// A call is far beyond a bound once it has been held for this many times as long.
const FAR: u32 = 4;
/// It may yet recover until it has been held for this many times the longest that did.
const RECOVERY_MARGIN: u32 = 2;
const ENOUGH_HOLDS: u64 = 30;
/// A call has run for about this long before its first look, from which its hold is measured.
const UNSEEN: Duration = Duration::from_secs(1);
const MOST_PLACES: usize = 4000;
const LONGEST_NAME: usize = 200;

pub type Places = BTreeMap<FunctionKey, CallStatistics>;

/// A suspect's time in one function, from the first look that found it there.
#[derive(Debug)]
pub struct Hold {
    pub began: Duration,
    /// `None` for code without a name.
    place: Option<String>,
    /// What its clock read then.
    start: Duration,
    is_deadlock: bool,
    has_looked_stuck: bool,
}

impl Hold {
    /// Time that it has spent starved, stopped or frozen is left out.
    fn length(&self, clock: &WorkClock) -> Duration {
        if self.is_deadlock { clock.waited } else { clock.worked }.saturating_sub(self.start)
    }
}

fn name_of(place: &Frame) -> Option<String> {
    let home = place.file.as_deref().or(place.module.as_deref()).and_then(|path| path.rsplit('/').next());
    let name = format!("{} in {}", place.function.as_ref()?, home.unwrap_or("?"));
    Some(name.chars().take(LONGEST_NAME).collect())
}

pub fn note_look(suspect: &mut Suspect, LastLook { began, found, .. }: &LastLook, context: &mut Context) {
    let judgement = &found.report.judgement;
    let (is_deadlock, place) =
        (judgement.verdict == Verdict::Deadlocked, name_of(HeldCall::of(found).place()));
    if *began < suspect.in_call_since || judgement.progress.is_none() && !is_deadlock {
        return;
    }
    if suspect.hold.as_ref().is_some_and(|hold| (&hold.place, hold.is_deadlock) != (&place, is_deadlock)) {
        end_hold(suspect, context);
    }
    let (clock, took) = (suspect.clock, suspect.looks.took);
    let start = if is_deadlock { clock.waited } else { clock.worked }.saturating_sub(took);
    let first = Hold { began: *began, place, start, is_deadlock, has_looked_stuck: false };
    suspect.hold.get_or_insert(first).has_looked_stuck |=
        is_deadlock || judgement.progress == Some(Progress::Stalled);
    // Output is no advance of a stalled call, though it starts a loop's patience afresh.
    suspect.has_advanced |= judgement.progress == Some(Progress::Advancing);
}

/// The call has returned. One that loopmon has acted on is no sample.
pub fn end_hold(suspect: &mut Suspect, context: &mut Context) {
    let is_untouched = suspect.incident.as_ref().is_none_or(|open| open.record.signals.is_empty());
    let Some(hold) = suspect.hold.take().filter(|_| is_untouched) else { return };
    let (Some(place), length) = (&hold.place, hold.length(&suspect.clock)) else { return };
    for kind in [FunctionKey::HELD].into_iter().chain(hold.has_looked_stuck.then_some(FunctionKey::RECOVERED))
    {
        let key = FunctionKey::of_watch(&context.process.watch.spec.name, kind, place);
        let places = &mut context.shared.places;
        if places.len() < MOST_PLACES || places.contains_key(&key) {
            places.entry(key.clone()).or_default().record(length);
            context.shared.outbox.push(Effect::Learn(key, length));
        }
    }
}

pub fn waits(suspect: &Suspect, process: &Facts, shared: &Shared) -> Waits {
    Waits::new(&process.watch.spec.policy, lateness(suspect, process, shared))
}

fn lateness(suspect: &Suspect, process: &Facts, shared: &Shared) -> Lateness {
    let Some(hold) = &suspect.hold else { return Lateness::Unknown };
    let length = hold.length(&suspect.clock);
    let of_place = |kind| {
        shared.places.get(&FunctionKey::of_watch(&process.watch.spec.name, kind, hold.place.as_ref()?))
    };
    let recovered = of_place(FunctionKey::RECOVERED).and_then(CallStatistics::longest);
    if recovered.is_some_and(|longest| length < RECOVERY_MARGIN * longest) {
        return Lateness::MayRecover;
    }
    let of_holds = || of_place(FunctionKey::HELD).filter(|holds| holds.calls() >= ENOUGH_HOLDS)?.longest();
    let of_holds = || Some(of_holds()? + UNSEEN);
    match usual_length(suspect, process).or_else(of_holds) {
        Some(usual) if length >= FAR * usual && !suspect.has_advanced => Lateness::FarBeyond,
        _ => Lateness::Unknown,
    }
}

/// The well-known bound of its request or its timed call. Of several requests that fit, the longest counts.
pub fn usual_length(suspect: &Suspect, process: &Facts) -> Option<Duration> {
    let is_running =
        suspect.last.as_ref().is_some_and(|last| last.found.evidence.activity == Activity::Running);
    let of_request = |open: &OpenRequest| {
        open.usual_cpu.filter(|_| is_running && open.reader == Some(suspect.worker)).or(open.usual)
    };
    let bounds: Option<Vec<_>> = requests::fitting(suspect, process).into_iter().map(of_request).collect();
    bounds.and_then(|bounds| bounds.into_iter().max()).or_else(|| suspect.grounds.innermost_call()?.usual)
}
