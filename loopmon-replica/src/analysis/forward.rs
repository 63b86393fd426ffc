//! Decides whether a loop whose state changes is getting anywhere.
//!
//! It is steady if a window of its trace reads nothing new and repeats at every comparison, if no
//! comparison is due to flip within a year, and if jumping its counters that far ahead changes nothing.

use super::counters::{Counter, Place, Samples};
use super::fit::{Column, Trend};
use super::flip::{Cause, Flip, float, float_step, next_flip, signed};
use super::follow::{Follower, Surprise, Track};
use super::recur::reach_anchor;
use super::shape;
use super::touches::{READ, WRITTEN};
use super::window::{LONGEST_STREAM, Stream, Window};
use crate::machine::site::{Comparison, Form, Kind};
use crate::machine::{Machine, Mode, RSP, Slice};
use crate::{Closing, Finding, Outside, Shape, Start, Stop};

/// Events in a window, and how often everything in it must repeat. A recursion's comparisons repeat up to
/// four times in a row without being periodic.
const WINDOWS: [(u64, usize); 3] = [(200_000, 64), (2_000_000, 64), (16_000_000, 8)];
/// A year of the fastest loop.
const HORIZON_EVENTS: f64 = 3e17;
const YEAR_SECONDS: f64 = 3.2e7;
/// A span is one of these many periods, so that objects which take turns at addresses are back in place.
const SPAN_PERIODS: [u64; 4] = [840, 120, 60, 12];
const SPAN_EVENTS: u64 = 200_000;
const SAMPLED_SPANS: usize = 4;
/// Odd, so that the jumps do not all leave the same bits alone.
const JUMP_GROWTH: u64 = 3;
/// How many flips may be run through.
const MOST_SURVIVALS: usize = 4;
/// Slices of free running in which to see where a flip leads, and in which to get through a reallocation.
const AFTERMATH: u64 = 100;
const REALLOCATION: u64 = 20_000;
/// With this many events a period, an overflow is tens of seconds away, and so is whatever it may hide.
const SLOW_PERIOD_EVENTS: f64 = 32.0;
/// Moving a container's contents reads at least this many of its old pages.
const MOVED_PAGES: u64 = 16;

/// Ends the analysis with something other than a steady loop.
type Step<T> = Result<T, Finding>;

impl From<Stop> for Finding {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

pub fn trace(machine: &mut Machine, start: &Start, capacities: &[u64]) -> Finding {
    let mut analysis = Analysis { machine, start, capacities: capacities.to_vec(), passes_made: Vec::new() };
    analysis.run().map_or_else(|finding| finding, Finding::Steady)
}

struct Analysis<'a> {
    machine: &'a mut Machine,
    start: &'a Start,
    capacities: Vec<u64>,
    /// By site, in the windows that were given up.
    passes_made: Vec<u64>,
}

/// A loop that repeats, stopped at its anchor.
struct Loop {
    window: Window,
    follower: Follower,
    counters: Vec<Counter>,
    span: Span,
}

/// The unit of a jump.
struct Span {
    passes: u64,
    events: u64,
    clock_reads: u64,
    /// By site.
    periods: Vec<u64>,
}

/// A comparison that is due to flip.
#[derive(Clone, Copy)]
struct Due {
    site: usize,
    index: usize,
    comparison: Comparison,
    column: Column,
    flip: Flip,
    clock_seconds: Option<f64>,
}

impl Analysis<'_> {
    fn run(&mut self) -> Step<Shape> {
        let mut current = self.observe()?;
        let mut shape = shape::of_steady(self.machine, self.start, &current.window, &current.follower);
        let outside = self.machine.kernel.outside.clone();
        let (mut survived, mut spans_to_overflow) = (Vec::new(), None);
        while let Some(due) = self.nearest_flip(&current) {
            let closing = self.closing(&current, &due);
            let is_inner = survived.contains(&due.site) || survived.len() == MOST_SURVIVALS;
            let is_limit = due.flip.cause != Cause::Bound;
            let grows = current.window.fresh_writes > 0 && due.comparison.form != Form::Float;
            survived.push(due.site);
            current = match () {
                () if is_inner => return Err(Finding::Closing(Closing { is_inner, ..closing })),
                () if self.overflows_harmlessly(&current, &due) => {
                    spans_to_overflow = Some((current.spans_to(&due) as u64).saturating_sub(2));
                    break;
                }
                () if is_limit => self.pass_limit(current, &due, closing)?,
                () if grows => self.outgrow(current, &due).unwrap_or(Err(Finding::Closing(closing)))?,
                () => {
                    return Err(Finding::Closing(Closing {
                        is_inner: self.comes_back(current, &due),
                        ..closing
                    }));
                }
            };
        }
        let spans = spans_to_overflow.unwrap_or(u64::MAX).min(self.horizon(&current));
        self.jump(&mut current, spans)?;
        (shape.capacities, self.machine.kernel.outside) = (self.capacities.clone(), outside);
        Ok(shape)
    }

    /// Tries ever longer windows until one repeats.
    fn observe(&mut self) -> Step<Loop> {
        self.machine.set_mode(Mode { is_tracing: true, anchor: None });
        let mut objection = Finding::NewData;
        let mut muting = Default::default();
        for (events, repeats) in WINDOWS {
            // Each window starts with nothing touched, or a second walk through a list would read nothing new.
            let mut window = Window { muting, ..Window::default() };
            self.machine.kernel.files.forget_reads();
            window.record(self.machine, events / 4, |_| false)?;
            self.give_up(&window);
            window.start_over();
            self.machine.kernel.outside = Outside::default();
            let places_read = self.machine.kernel.files.places_read();
            window.record(self.machine, events, |window| window.fresh_reads > 0)?;
            let reads_on = window.fresh_reads > 0 || self.machine.kernel.files.places_read() > places_read;
            match (!reads_on).then(|| Follower::fit(self.machine, &window, repeats)) {
                None => objection = Finding::NewData,
                Some(Err(site)) => objection = Finding::Irregular { at: self.machine.sites()[site].pc },
                // What is about to flip is probably an inner loop, which a longer window holds whole.
                Some(Ok(follower)) if self.flips_soon(&window, &follower, events) => {}
                Some(Ok(follower)) => return self.measure(window, follower),
            }
            self.give_up(&window);
            muting = window.muting;
        }
        Err(objection)
    }

    fn give_up(&mut self, window: &Window) {
        self.passes_made.resize(window.streams.len().max(self.passes_made.len()), 0);
        self.passes_made.iter_mut().zip(&window.streams).for_each(|(made, stream)| *made += stream.count);
    }

    fn flips_soon(&self, window: &Window, follower: &Follower, events: u64) -> bool {
        let (longest, repeats) = WINDOWS[WINDOWS.len() - 1];
        events < longest
            && self.flips(follower).any(|due| {
                let periods = window.streams[due.site].count
                    / follower.tracks[due.site].as_ref().map_or(1, |track| track.columns.len() as u64);
                let passes = due.flip.periods * (window.streams[due.site].count / periods) as f64;
                let events = due.flip.periods * (window.events / periods) as f64;
                events <= (longest / repeats as u64) as f64 && passes <= (LONGEST_STREAM / repeats) as f64
            })
    }

    /// Picks an anchor, and finds the counters by stopping at it.
    fn measure(&mut self, window: Window, mut follower: Follower) -> Step<Loop> {
        for (track, site) in follower.tracks.iter_mut().zip(self.machine.sites()) {
            track.iter_mut().for_each(|track| track.is_capacity = self.capacities.contains(&site.pc));
        }
        let period =
            |site: usize| follower.tracks[site].as_ref().map_or(1, |track| track.columns.len() as u64);
        let candidates =
            window.streams.iter().enumerate().filter(|(_, stream)| stream.count > 0 && !stream.runs_muted);
        // Accesses serve only where nothing is compared: one may belong to a rare slow path.
        let rank = |&(site, stream): &(usize, &Stream)| {
            (follower.tracks[site].is_none(), stream.count / period(site))
        };
        let (site, stream) = candidates
            .min_by_key(rank)
            .ok_or(Finding::Undecided("its loop makes no decision that can be traced".into()))?;
        let period_events = window.events / (stream.count / period(site));
        let periods = SPAN_PERIODS
            .into_iter()
            .find(|periods| periods * period_events <= SPAN_EVENTS)
            .unwrap_or(SPAN_PERIODS[3]);
        let (passes, events) = (periods * period(site), periods * period_events);
        self.machine.set_mode(Mode { is_tracing: true, anchor: Some(self.machine.sites()[site].pc) });

        let mut samples = Samples::new(&window.touches);
        let mut counts: Vec<(Vec<u64>, u64)> = Vec::new();
        for passes in std::iter::once(1).chain([passes; SAMPLED_SPANS]) {
            follow(self.machine, &mut follower, passes, events)?;
            samples.take(self.machine);
            let by_site = follower.tracks.iter().map(|track| track.as_ref().map_or(0, |track| track.count));
            counts.push((by_site.collect(), self.machine.kernel.clock.reads));
        }
        let [.., (before, clock_before), (after, clock_after)] = &counts[..] else {
            unreachable!("several spans are sampled")
        };
        let periods_of = |(site, track): (usize, &Option<Track>)| {
            track.as_ref().map_or(0, |track| (after[site] - before[site]) / track.columns.len() as u64)
        };
        let periods = follower.tracks.iter().enumerate().map(periods_of).collect();
        let span = Span { passes, events, clock_reads: clock_after - clock_before, periods };

        // A full container's size stays behind, or the first jump would ask for all the memory there is.
        let sizes =
            follower.modelled().filter(|(_, track)| track.is_capacity).flat_map(|(_, track)| &track.columns);
        let sizes: Vec<_> = sizes.flatten().filter(|trend| trend.moves()).collect();
        let mut counters = samples.counters(self.machine);
        counters.retain(|counter| {
            let is_size = |value: u64| {
                sizes.iter().any(|size| value.abs_diff(size.latest) <= size.step.saturating_mul(2))
            };
            !counter.integer_value(self.machine).is_some_and(is_size)
        });
        Ok(Loop { window, follower, counters, span })
    }

    fn flips(&self, follower: &Follower) -> impl Iterator<Item = Due> {
        let (machine, knowledge) = (&*self.machine, &self.start.knowledge);
        let tracks =
            follower.modelled().filter(|(site, _)| !self.capacities.contains(&machine.sites()[*site].pc));
        let columns = tracks.flat_map(|(site, track)| {
            track.columns.iter().enumerate().map(move |(index, &column)| (site, index, column))
        });
        columns.filter_map(move |(site, index, column)| {
            let Kind::Comparison(comparison) = machine.sites()[site].kind else { return None };
            let flip = next_flip(&comparison, &column)?;
            let moving = column.iter().find(|trend| trend.moves())?;
            // A program that is not PIE has its heap where counters pass, but a compressing runtime's is known to be low.
            let is_high = |trend: &Trend| trend.latest > u32::MAX.into();
            let is_address = machine.is_reference(moving.latest, comparison.bytes)
                && (is_high(moving) || knowledge.compresses_addresses && comparison.bytes == 8);
            let is_null_test = column.iter().any(|trend| !trend.moves() && trend.latest == 0)
                && machine.is_reference(moving.latest, comparison.bytes)
                && flip.periods > 1e6;
            if is_address && (knowledge.hides_addresses || !column.iter().all(is_high))
                || is_null_test
                    && knowledge.compresses_addresses
                    && signed(moving.step, comparison.mask()) > 0
            {
                return None;
            }
            let (value, step) = match comparison.form {
                Form::Float => (float(moving.latest, comparison.bytes), float_step(moving, comparison.bytes)),
                _ => (moving.latest as f64, signed(moving.step, comparison.mask()) as f64),
            };
            let clock_seconds = machine.kernel.clock.unit_of(value).map(|unit| flip.periods * step / unit);
            clock_seconds.is_none_or(|seconds| seconds < YEAR_SECONDS).then_some(Due {
                site,
                index,
                comparison,
                column,
                flip,
                clock_seconds,
            })
        })
    }

    /// A real bound comes before the end of a representation, which only stands in its way.
    fn nearest_flip(&self, current: &Loop) -> Option<Due> {
        let within_reach = self
            .flips(&current.follower)
            .filter(|due| current.spans_to(due) * current.span.events as f64 <= HORIZON_EVENTS);
        let rank = |due: &Due| (due.flip.cause != Cause::Bound, current.spans_to(due) as u64);
        within_reach.min_by_key(rank)
    }

    /// How far the counters are carried when nothing is due.
    fn horizon(&self, current: &Loop) -> u64 {
        let by_clock = YEAR_SECONDS / current.span.clock_reads as f64;
        // Stops short of 2^52, where floats start to behave differently.
        let by_floats = current.follower.modelled().filter_map(|(site, track)| {
            let Kind::Comparison(Comparison { form: Form::Float, .. }) = self.machine.sites()[site].kind
            else {
                return None;
            };
            let steps = track.columns.iter().flatten().filter(|trend| trend.moves());
            let step = steps.map(|trend| float_step(trend, 8).abs()).reduce(f64::max)?;
            Some(2_f64.powi(50) / (step.max(1.0) * current.span.periods[site] as f64))
        });
        by_floats.fold(by_clock.min(HORIZON_EVENTS / current.span.events as f64 / 2.0), f64::min) as u64
    }

    /// In growing leaps, each followed by a span of real running, so that a slow variable shows its way.
    fn jump(&mut self, current: &mut Loop, mut spans: u64) -> Step<()> {
        let mut leap = 1;
        while spans > 1 {
            leap = (leap * JUMP_GROWTH).min(spans - 1);
            for counter in &current.counters {
                counter.advance(self.machine, leap)?;
            }
            self.machine.kernel.clock.reads += leap * current.span.clock_reads;
            current.follower.expect_jump(&current.span.periods, leap);
            follow(self.machine, &mut current.follower, current.span.passes, current.span.events)?;
            spans -= leap + 1;
        }
        Ok(())
    }

    /// Jumps to just before a flip, and returns whether the thread then keeps passing the anchor.
    fn run_through(&mut self, current: &mut Loop, due: &Due, later_spans: u64) -> Step<bool> {
        let spans = (current.spans_to(due) as u64).saturating_sub(1);
        self.jump(current, spans)?;
        self.machine.set_mode(Mode { is_tracing: false, ..self.machine.mode() });
        let margin = if due.comparison.form == Form::Float { (spans / 1024).min(1024) } else { 0 };
        Ok(reach_anchor(self.machine, (3 + margin + later_spans) * current.span.passes, AFTERMATH + margin)?)
    }

    fn comes_back(&mut self, mut current: Loop, due: &Due) -> bool {
        match self.run_through(&mut current, due, 16) {
            Ok(comes_back) => comes_back,
            Err(Finding::Stopped(stop)) => stop == Stop::OutOfTime,
            // The jump went astray, so nothing is known of what follows.
            Err(_) => true,
        }
    }

    /// A JIT compiler answers an overflow by falling back to code whose numbers move about the heap, where
    /// they cannot be followed. So a slow loop is carried only up to there.
    fn overflows_harmlessly(&self, current: &Loop, due: &Due) -> bool {
        let is_then = |other: Due| {
            other.flip.cause == Cause::Overflow
                && current.spans_to(&other) <= 1.001 * current.spans_to(due) + 2.0
        };
        self.start.knowledge.widens_integers
            && matches!(due.flip.cause, Cause::Overflow | Cause::Wrap)
            && current.span.events as f64 / current.span.periods[due.site] as f64 >= SLOW_PERIOD_EVENTS
            && self.flips(&current.follower).any(is_then)
    }

    /// Returns the loop as it is beyond the limit.
    fn pass_limit(&mut self, mut current: Loop, due: &Due, closing: Closing) -> Step<Loop> {
        self.run_through(&mut current, due, 0).and_then(|_| self.observe()).map_err(|finding| match finding {
            Finding::Stopped(Stop::Exits | Stop::Calls(_)) => {
                Finding::Closing(Closing { is_inner: false, ..closing })
            }
            finding => finding,
        })
    }

    /// Tests whether a bound is only a container's capacity, by bringing it near and seeing the container
    /// grow. Advancing its size instead would leave it full of holes.
    fn outgrow(&mut self, current: Loop, due: &Due) -> Option<Step<Loop>> {
        let [size, bound] = due.column;
        let (size, bound) = if size.moves() { (size, bound) } else { (bound, size) };
        let near = size.latest.wrapping_add(size.step.wrapping_mul(current.span.periods[due.site]));
        let words = current
            .window
            .touches
            .words()
            .filter(|(_, how)| how & (READ | WRITTEN) != 0)
            .map(|(address, _)| Place::Word(address));
        let places: Vec<Place> =
            (0..16).filter(|&index| index != RSP).map(Place::Register).chain(words).collect();
        let mut holders = 0;
        for place in places.into_iter().filter(|_| !bound.moves() && due.comparison.immediate.is_none()) {
            // A 32-bit capacity shares its word with the size, or with padding.
            let word = place.read(self.machine);
            let shifts: &[u32] = if due.comparison.bytes == 4 { &[0, 32] } else { &[0] };
            let mask = due.comparison.mask();
            if let Some(shift) = shifts.iter().find(|&shift| word >> shift & mask == bound.latest) {
                holders += u32::from(
                    place.write(self.machine, word & !(mask << shift) | (near & mask) << shift).is_ok(),
                );
            }
        }
        let before = (self.machine.kernel.remappings, self.machine.memory.fetched);
        self.machine.set_mode(Mode { is_tracing: false, ..self.machine.mode() });
        (holders > 0).then_some(())?;
        self.machine.kernel.last_mapping = 0;
        self.machine.await_anchor(3 * current.span.passes);
        for slices in 0.. {
            if self.machine.slice().ok().filter(|_| slices < REALLOCATION)? == Slice::AtAnchor {
                break;
            }
            // Moving a large container takes long, and it is plain what is going on once it has begun.
            let used = self.machine.memory.depth_in_area(size.latest).filter(|&used| used > 0);
            if used.is_some_and(|used| self.machine.kernel.last_mapping >= used + used / 3)
                && self.machine.memory.fetched >= before.1 + MOVED_PAGES
            {
                return Some(Err(Finding::Outgrows { at: self.machine.sites()[due.site].pc }));
            }
        }
        let was_moved = self.machine.kernel.remappings > before.0
            || self.machine.memory.fetched >= before.1 + MOVED_PAGES;

        self.capacities.push(self.machine.sites()[due.site].pc);
        let next = self.observe().ok()?;
        let track = next.follower.tracks.get(due.site)?.as_ref()?;
        let has_room_again = track.columns.iter().any(|column| {
            column.iter().any(|trend| trend.moves()) && column.iter().all(|trend| trend.latest != near)
        });
        let goes_on = track.columns.iter().flatten().any(|trend| trend.moves() && trend.latest > near);
        (has_room_again && (was_moved || goes_on && self.start.knowledge.hides_addresses)).then_some(Ok(next))
    }

    fn closing(&self, current: &Loop, due: &Due) -> Closing {
        let track = current.follower.tracks[due.site].as_ref().expect("a flip has a track");
        let made = self.passes_made.get(due.site).copied().unwrap_or(0) + track.count;
        Closing {
            test: shape::test(self.machine, &current.window, due.site, &track.columns[due.index..=due.index]),
            passes_left: made as f64 + due.flip.periods * track.columns.len() as f64,
            is_inner: true,
            clock_seconds: due.clock_seconds.map(|seconds| seconds + self.machine.kernel.clock.reads as f64),
        }
    }
}

impl Loop {
    fn spans_to(&self, due: &Due) -> f64 {
        due.flip.periods / self.span.periods[due.site].max(1) as f64
    }
}

/// A collection in the replica can take many times as long as the span that it falls in.
fn follow(machine: &mut Machine, follower: &mut Follower, passes: u64, usual_events: u64) -> Step<()> {
    const COLLECTION_EVENTS: u64 = 30_000_000;
    let Some((surprise, site)) = follower.follow(machine, passes, 4 * usual_events + COLLECTION_EVENTS)?
    else {
        return Ok(());
    };
    let at = machine.sites().get(site as usize).map_or(0, |site| site.pc);
    Err(match surprise {
        Surprise::Progress => Finding::SlowProgress { at },
        Surprise::Unmoved => {
            Finding::Undecided(format!("the counter that is compared at {at:#x} could not be fast-forwarded"))
        }
    })
}
