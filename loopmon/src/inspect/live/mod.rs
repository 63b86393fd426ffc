//! Samples the live thread: which call holds it, and what moves meanwhile. It needs no replica.

mod holder;
mod memory_words;
mod regex;
mod slow_counts;
mod traffic;
mod values;

use std::rc::Rc;
use std::time::{Duration, Instant};

use loopmon_runtimes::code::Code;
use loopmon_runtimes::{Call, RegexMatch, Variable};
use loopmon_symbols::Symbols;

use self::memory_words::{Neighbourhood, lasting_stack};
use self::traffic::Traffic;
use super::runtimes::ThreadReader;
use super::{Goroutine, Runtime, Stack};
use crate::model::{LiveEvidence, Position, SlowCounts};
use crate::process::{Modules, Thread};
use crate::verdict::live::Stretch;
use crate::verdict::live::jobs::Locals;

/// These show roughly where the holder is, and so what the later ones should read.
const FIRST_SAMPLES: usize = 4;
const MOST_SAMPLES: usize = 64;
/// The holder, and so many calls around it, have their variables read.
const CALLS_WITH_VARIABLES: usize = 4;
/// On a crowded host a stretch lasts until the thread has had this share of it, or this many times as long.
const LEAST_SHARE: f64 = 0.4;
const LONGEST_STRETCH: u32 = 4;
/// Of the scheduler, on most kernels.
const TICK: Duration = Duration::from_millis(4);

/// What a profile is of.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub thread: Thread<'a>,
    pub goroutine: Option<u64>,
    pub calls: Option<&'a ThreadReader<'a>>,
    pub runtime: &'a Runtime,
    pub modules: &'a Modules,
    pub symbols: &'a Symbols,
}

pub struct Profile<'a> {
    subject: Subject<'a>,
    /// When it began, and the thread's CPU time then.
    began: (Instant, Duration),
    samples: Vec<Sample>,
    traffic: Traffic,
    /// The frames whose variables are read.
    wanted: Vec<u64>,
    neighbourhood: Neighbourhood,
    pub longest_pause: Duration,
}

/// What a profile shows.
pub struct Summary {
    pub evidence: LiveEvidence,
    /// The stack pointer of the innermost native frame that lasted through the samples.
    pub lasting_sp: Option<u64>,
    /// Where an interpreter's calls stand for as long as the loop lasts.
    pub positions: Vec<Position>,
    pub slow_counts: SlowCounts,
}

struct Sample {
    seconds: f64,
    native: Stack,
    /// Outermost first.
    calls: Vec<(Call, Rc<Code>)>,
    variables: Vec<(Call, Vec<Variable>)>,
    /// By frame. These leave out the globals that `variables` has.
    locals: Vec<(u64, Locals)>,
    regex: Option<RegexMatch>,
}

impl<'a> Profile<'a> {
    pub fn begin(subject: Subject<'a>) -> Self {
        let (samples, wanted, neighbourhood, longest_pause) = Default::default();
        let began = (Instant::now(), subject.cpu_time());
        Self {
            subject,
            began,
            samples,
            traffic: Traffic::begin(&subject),
            wanted,
            neighbourhood,
            longest_pause,
        }
    }

    pub fn age(&self) -> Duration {
        self.began.0.elapsed()
    }

    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    /// `runs` says that the thread wants a CPU throughout, so that samples can wait for it to have had one.
    pub fn take(&mut self, stretch: Stretch, runs: bool, deadline: Instant) {
        let (interval, mut random) = (stretch.time / stretch.samples, fastrand::Rng::new());
        let mut enough = Duration::ZERO;
        for _ in 0..stretch.samples {
            if self.samples.len() >= MOST_SAMPLES
                || Instant::now() > deadline
                || self.traffic.is_bulky(&self.subject)
            {
                return;
            }
            let Some(sample) = self.sample() else { return };
            self.neighbourhood.read(sample.seconds, &self.subject);
            self.traffic.note_intake(&self.subject);
            self.samples.push(sample);
            if self.samples.len() == FIRST_SAMPLES {
                self.aim();
            }
            // The kernel's count is exact just after a pause, and otherwise lags by up to a tick.
            let worked = self.subject.cpu_time();
            let is_starved = runs && worked < enough;
            enough = worked + interval.mul_f64(LEAST_SHARE);
            for _ in 0..LONGEST_STRETCH {
                // Uneven, so that it cannot fall in step with the loop.
                std::thread::sleep(interval.mul_f64(0.5 + random.f64()));
                let has_worked = || self.subject.cpu_time() >= enough;
                if !runs || interval < TICK && !is_starved || Instant::now() > deadline || has_worked() {
                    break;
                }
            }
        }
    }

    fn sample(&mut self) -> Option<Sample> {
        let Subject { thread, goroutine, modules, symbols, .. } = self.subject;
        let only = |native: Stack, seconds| Sample {
            seconds,
            native,
            calls: Vec::new(),
            variables: Vec::new(),
            locals: Vec::new(),
            regex: None,
        };
        let Some(reader) = self.subject.calls else {
            let native = match goroutine {
                Some(g) => Goroutine::find(thread.process, g, modules, symbols).ok()??.stack,
                None => Stack::of_thread(thread, modules, symbols, 0).ok()?,
            };
            self.longest_pause = self.longest_pause.max(native.paused);
            return Some(only(native, self.age().as_secs_f64()));
        };
        let frames = &self.wanted;
        let wanted =
            |calls: &[Call]| calls.iter().filter(|call| frames.contains(&call.frame)).copied().collect();
        let (native, mut read) =
            reader.sample((!frames.is_empty()).then_some(&wanted), &mut self.longest_pause)?;
        let seconds = self.age().as_secs_f64();
        let locals = read.variables.iter().map(|(call, own)| (call.frame, holder::locals(own))).collect();
        for (call, variables) in &mut read.variables {
            variables.extend(reader.reader.surroundings(call, &read.memory));
        }
        let mut calls: Vec<_> =
            read.calls.list.iter().map_while(|call| Some((*call, reader.code(call, &read)?))).collect();
        calls.reverse();
        let place = |calls: &[(Call, _)]| calls.last().map(|(call, _)| (call.code, call.position));
        let is_still = self.samples.last().is_some_and(|last| place(&last.calls) == place(&calls));
        let ask =
            || reader.reader.regex(&read.calls, &read.still, &reader.native_names(&native), &read.memory);
        let regex = is_still.then(ask).flatten();
        Some(Sample { calls, regex, locals, variables: read.variables, ..only(native, seconds) })
    }

    /// Later samples can only move the holder outward, so nothing within it is worth reading.
    fn aim(&mut self) {
        let found = holder::managed(&self.samples, None);
        let has_variables = self.has_variables();
        if let Some(found) = found.as_ref().filter(|_| has_variables) {
            self.wanted = found.frames.iter().rev().take(CALLS_WITH_VARIABLES).copied().collect();
        }
        if !has_variables || found.is_none_or(|found| found.call.is_still) {
            self.neighbourhood = Neighbourhood::around(&self.samples, &self.subject);
        }
    }

    fn has_variables(&self) -> bool {
        self.subject.calls.is_some_and(|calls| calls.reader.has_variables())
    }

    pub fn summary(&self) -> Summary {
        let values = values::Values::of(&self.samples, &self.wanted);
        let managed = holder::managed(&self.samples, values.outermost_moving());
        let native = holder::native(&self.samples, &self.subject);
        let lasting_sp = native.as_ref().and_then(|found| found.frames.last().copied());
        let found = managed.or(native);
        let mask = self.subject.calls.map_or(u64::MAX, |calls| calls.reader.position_mask());
        let cursors = found.iter().flat_map(|found| found.cursors.clone());
        let positions = cursors.map(|(address, allowed)| Position { address, mask, allowed }).collect();
        let mut series = found.as_ref().map(|found| values.series(&found.frames)).unwrap_or_default();
        if !self.has_variables() || found.as_ref().is_some_and(|found| found.call.is_still) {
            series.extend(self.neighbourhood.movers(&self.samples, lasting_sp, &self.subject));
        }
        let slow_counts = match (self.has_variables(), &found) {
            (true, Some(found)) => {
                let callers = found.frames.split_last().map_or(&[][..], |(_, callers)| callers);
                slow_counts::of_variables(values.of_frames(callers))
            }
            _ => {
                let stack = lasting_sp.map(|sp| lasting_stack(&self.samples, sp, &self.subject));
                stack.map(|stack| slow_counts::of_machine(&self.samples, stack)).unwrap_or_default()
            }
        };
        let mut evidence = LiveEvidence {
            seconds: self.age().as_secs_f64(),
            cpu_seconds: self.subject.cpu_time().saturating_sub(self.began.1).as_secs_f64(),
            samples: self.samples.len() as u32,
            paths: found.as_ref().map_or(0, |found| found.paths as u32),
            runtime_module: self.subject.calls.map(|calls| calls.reader.module().into()),
            has_variables: self.has_variables(),
            regex: regex::throughout(&self.samples, found.as_ref().map(|found| &found.call)),
            deadline_seconds: found.as_ref().and_then(|found| values.deadline(*found.frames.last()?)),
            holder: found.map(|found| found.call),
            series,
            ..LiveEvidence::default()
        };
        self.traffic.add_to(&mut evidence, &self.samples, &self.subject);
        Summary { evidence, lasting_sp, positions, slow_counts }
    }

    /// Every process on the host pays a little for this, so it waits until the thread shows no other advance.
    pub fn count_exchanges(&mut self) {
        self.traffic.count_exchanges(&self.subject);
    }

    /// Few samples fall on the end of a system call, so it takes a watch of its own to see what those return.
    pub fn catch_calls(&mut self, deadline: Instant) {
        self.traffic.catch_calls(&self.subject, deadline, &mut self.longest_pause);
    }
}

impl Subject<'_> {
    /// A goroutine moves between threads, so its process's stands in.
    fn cpu_time(&self) -> Duration {
        let own = || self.thread.run_times().map(|times| times.on_cpu);
        self.goroutine.map_or_else(own, |_| self.thread.process.cpu_time()).unwrap_or_default()
    }
}
