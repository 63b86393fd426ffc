//! Finds a window of the trace that repeats, and the counters that move in it.

use super::{Analysis, Loop, Span, Step, follow};
use crate::analysis::counters::Samples;
use crate::analysis::fit::Trend;
use crate::analysis::follow::{Follower, Track};
use crate::analysis::window::{LONGEST_STREAM, Stream, Window};
use crate::machine::site::{Comparison, Form, Kind};
use crate::machine::{Mode, RSP};
use crate::{Finding, Outside};

/// Events in a window, and how often everything in it must repeat. A recursion's comparisons repeat up to
/// four times in a row without being periodic.
const WINDOWS: [(u64, usize); 3] = [(200_000, 64), (2_000_000, 64), (16_000_000, 8)];
const GLANCES: [(u64, usize); 3] = [(200_000, 16), (2_000_000, 8), (16_000_000, 8)];
/// A span is one of these many periods, so that objects which take turns at addresses are back in place.
const SPAN_PERIODS: [u64; 4] = [840, 120, 60, 12];
const SPAN_EVENTS: u64 = 200_000;
const SAMPLED_SPANS: usize = 4;

impl Analysis<'_> {
    /// Tries ever longer windows until one repeats.
    pub(super) fn observe(&mut self) -> Step<Loop> {
        self.machine.set_mode(Mode { is_tracing: true, ..Mode::default() });
        let mut objection = Finding::NewData;
        let mut muting = Default::default();
        for (events, repeats) in if self.is_glance() { GLANCES } else { WINDOWS } {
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
        let period_passes = period(site);
        let (passes, events) = (periods * period_passes, periods * period_events);
        self.machine.set_mode(Mode { anchor: Some(self.machine.sites()[site].pc), ..self.machine.mode() });

        follow(self.machine, &mut follower, 1, events)?;
        let outermost = window.outermost_return.map_or(0, |(stack, _)| stack);
        let mut samples = Samples::new(&window.touches, self.machine.registers()[RSP] & !7..outermost);
        let mut counts: Vec<(Vec<u64>, u64)> = Vec::new();
        let mut stack_pointers = Vec::new();
        for passes in std::iter::once(1).chain([passes; SAMPLED_SPANS]) {
            follow(self.machine, &mut follower, passes, events)?;
            samples.take(self.machine);
            stack_pointers.push(self.machine.registers()[RSP]);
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
        let span = Span { passes, period_passes, events, clock_reads: clock_after - clock_before, periods };

        // A full container's size stays behind, or the first jump would ask for all the memory there is.
        let sizes =
            follower.modelled().filter(|(_, track)| track.is_capacity).flat_map(|(_, track)| &track.columns);
        let sizes: Vec<_> = sizes.flatten().filter(|trend| trend.moves()).collect();
        let of_doubles = follower.modelled().filter(|&(site, _)| {
            matches!(
                self.machine.sites()[site].kind,
                Kind::Comparison(Comparison { form: Form::Float, bytes: 8, .. })
            )
        });
        let doubles = of_doubles.flat_map(|(_, track)| track.columns.iter().flatten().copied());
        let mut counters = samples.counters(self.machine, &doubles.filter(Trend::moves).collect::<Vec<_>>());
        let changes = samples.changes(self.machine, &counters);
        counters.retain(|counter| {
            let is_size = |value: u64| {
                sizes.iter().any(|size| value.abs_diff(size.latest) <= size.step.saturating_mul(2))
            };
            !counter.integer_value(self.machine).is_some_and(is_size)
        });
        let recurses = stack_pointers.is_sorted_by(|before, after| before > after);
        Ok(Loop { window, follower, counters, changes, span, recurses })
    }
}
