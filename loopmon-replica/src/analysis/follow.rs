//! A model of a loop's comparisons, and the check that the trace keeps to it.

use super::fit::{self, Column, Rules, Trend};
use super::flip::{float, float_step, signed};
use super::window::{Muting, Window};
use crate::Stop;
use crate::machine::site::{Comparison, Form, Kind};
use crate::machine::{Machine, Slice};

/// The model of one site.
#[derive(Clone)]
pub struct Track {
    pub columns: Vec<Column>,
    /// For each column, the periods that were jumped since it was last seen.
    jumped: Vec<u64>,
    /// A float's steps, which stay as they were fitted when its bit pattern's no longer do.
    float_steps: Vec<[f64; 2]>,
    next: usize,
    pub count: u64,
    /// It tests whether a container is full, and its counter is left out of jumps.
    pub is_capacity: bool,
}

/// How the trace left the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surprise {
    /// A decision that the model does not have, or an operand that came nearer to changing one.
    Progress,
    /// A jump missed a variable, so it proves nothing about that one.
    Unmoved,
}

pub struct Follower {
    /// By site.
    pub tracks: Vec<Option<Track>>,
    pub events: u64,
    pub muting: Muting,
    last_site: u32,
}

/// The model of one site, if its stream repeats at least `repeats` times.
pub fn fit_site(machine: &Machine, window: &Window, site: usize, repeats: usize) -> Option<Track> {
    let stream = &window.streams[site];
    let (mask, bytes, form) = match machine.sites()[site].kind {
        Kind::Comparison(comparison) => (comparison.mask(), comparison.bytes, Some(comparison.form)),
        Kind::Branch { .. } => (u64::MAX, 8, None),
        _ => return None,
    };
    let columns = match stream.values[..] {
        _ if stream.count < repeats as u64 && (stream.varies() || !machine.knowledge.hides_addresses) => {
            return None;
        }
        [] => return None,
        [(a, b)] => vec![[a, b].map(|latest| Trend { latest, step: 0, is_wild: false })],
        _ => {
            let may_be_pointer = !matches!(form, None | Some(Form::Float));
            let is_pointer = |value| may_be_pointer && machine.is_reference(value, bytes);
            let may_move = !matches!(form, None | Some(Form::Bits));
            fit::columns(
                &stream.values,
                repeats,
                &Rules { mask, may_move, is_pointer, orders_pointers: !machine.knowledge.hides_addresses },
            )?
        }
    };
    let float_steps = columns.iter().map(|column| column.map(|trend| float_step(&trend, bytes))).collect();
    Some(Track {
        jumped: vec![0; columns.len()],
        float_steps,
        columns,
        next: 0,
        count: stream.count,
        is_capacity: false,
    })
}

impl Follower {
    /// Fails with a site that does not repeat often enough.
    pub fn fit(machine: &Machine, window: &Window, repeats: usize) -> Result<Self, usize> {
        // Where every frequent decision repeats, only a limit check of the runtime's can lead to a rare one.
        let rare = if machine.knowledge.hides_addresses { repeats as u64 / 2 } else { 1 };
        let track = |site: usize| match machine.sites()[site].kind {
            Kind::Comparison(_) | Kind::Branch { .. } | Kind::Opaque
                if window.streams[site].count >= rare =>
            {
                fit_site(machine, window, site, repeats).map(Some).ok_or(site)
            }
            _ => Ok(None),
        };
        let tracks = (0..window.streams.len()).map(track).collect::<Result<_, _>>()?;
        Ok(Self { tracks, events: 0, muting: window.muting, last_site: 0 })
    }

    pub fn modelled(&self) -> impl Iterator<Item = (usize, &Track)> {
        self.tracks.iter().enumerate().filter_map(|(site, track)| Some((site, track.as_ref()?)))
    }

    /// Expects `periods[site]` of each track to have been jumped, `times` over.
    pub fn expect_jump(&mut self, periods: &[u64], times: u64) {
        for (track, periods) in self.tracks.iter_mut().zip(periods) {
            track.iter_mut().for_each(|track| track.jumped.fill(periods.wrapping_mul(times)));
        }
    }

    /// Runs to the anchor's `passes`th pass from here, or to the first surprise, which comes with its site.
    pub fn follow(
        &mut self,
        machine: &mut Machine,
        passes: u64,
        most_events: u64,
        mut after_slice: impl FnMut(&Machine),
    ) -> Result<Option<(Surprise, u32)>, Stop> {
        machine.await_anchor(passes);
        let last_event = self.events + most_events;
        while self.events < last_event {
            let end = machine.slice()?;
            self.events += machine.events().len().max(1) as u64;
            if let Err(surprise) = self.check(machine) {
                return Ok(Some((surprise, self.last_site)));
            }
            after_slice(machine);
            if end == Slice::AtAnchor {
                return Ok(None);
            }
        }
        Ok(Some((Surprise::Progress, self.last_site)))
    }

    fn check(&mut self, machine: &Machine) -> Result<(), Surprise> {
        for event in machine.events() {
            let kind = &machine.sites().get(event.site as usize).ok_or(Surprise::Progress)?.kind;
            if self.muting.hides(kind, event, machine)
                || !matches!(kind, Kind::Comparison(_) | Kind::Branch { .. } | Kind::Opaque)
            {
                continue;
            }
            self.last_site = event.site;
            let track = match self.tracks.get_mut(event.site as usize) {
                Some(Some(track)) => track,
                _ if machine.knowledge.hides_addresses => continue,
                _ => return Err(Surprise::Progress),
            };
            let index = track.next;
            track.next = if index + 1 == track.columns.len() { 0 } else { index + 1 };
            track.count += 1;
            match kind {
                Kind::Comparison(comparison) => {
                    track.check(index, comparison, comparison.operands(event.a, event.b), machine)?
                }
                _ if track.columns[index][0].latest == event.a => {}
                _ => return Err(Surprise::Progress),
            }
        }
        Ok(())
    }
}

impl Track {
    /// One period's, from the one that comes next.
    pub fn coming_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns[self.next..].iter().chain(&self.columns[..self.next])
    }

    #[inline]
    fn check(
        &mut self,
        index: usize,
        comparison: &Comparison,
        (a, b): (u64, u64),
        machine: &Machine,
    ) -> Result<(), Surprise> {
        let (before, jumped) = (self.columns[index], std::mem::take(&mut self.jumped[index]));
        let column = &mut self.columns[index];
        (column[0].latest, column[1].latest) = (a, b);
        if (a == b) != (before[0].latest == before[1].latest)
            && !self.is_capacity
            && before.iter().any(|trend| trend.is_wild)
        {
            return Err(Surprise::Progress);
        }
        for side in [0, 1] {
            let (trend, value) = (before[side], column[side].latest);
            let after = |periods: u64| {
                trend.latest.wrapping_add(trend.step.wrapping_mul(periods)) & comparison.mask()
            };
            if comparison.form == Form::Float && trend.step != 0 {
                let [was, is] = [trend.latest, value].map(|bits| float(bits, comparison.bytes));
                check_float(was, is, self.float_steps[index][side], jumped)?;
                continue;
            }
            let is_address = |value| machine.is_reference(value, comparison.bytes);
            if value == after(jumped.wrapping_add(1))
                || trend.is_wild
                || self.is_capacity
                || is_address(trend.latest) && is_address(value)
            {
                continue;
            }
            let other = before[1 - side];
            if trend.step != 0 && value == after(1) {
                return Err(Surprise::Unmoved);
            } else if other.step == 0
                && is_narrower_than_bound(value, after(jumped.wrapping_add(1)), other.latest)
            {
                column[side].is_wild = true;
            } else if other.step != 0 || !has_receded(comparison, trend.latest, value, other.latest) {
                return Err(Surprise::Progress);
            }
        }
        Ok(())
    }
}

/// A jump rounds differently from the many additions that it stands for, and a large float absorbs its step.
fn check_float(was: f64, is: f64, step: f64, jumped: u64) -> Result<(), Surprise> {
    match (is - was) / step {
        steps if steps.is_nan() || steps < 0.0 => Err(Surprise::Progress),
        steps if jumped > 4 && steps < jumped as f64 / 4.0 && was + step * jumped as f64 / 4.0 != was => {
            Err(Surprise::Unmoved)
        }
        _ => Ok(()),
    }
}

/// A 32-bit counter that wrapped, compared in 64 bits with a bound that it can never hold.
fn is_narrower_than_bound(value: u64, expected: u64, bound: u64) -> bool {
    let fits = |value: u64| (i64::from(i32::MIN)..=u32::MAX.into()).contains(&value.cast_signed());
    value as u32 == expected as u32 && fits(value) && !fits(bound)
}

/// A slow variable that a jump has moved further from its bound, on the same side of it.
fn has_receded(comparison: &Comparison, was: u64, is: u64, bound: u64) -> bool {
    match comparison.form {
        Form::Bits => false,
        Form::Float => {
            let [was, is, bound] = [was, is, bound].map(|bits| float(bits, comparison.bytes));
            bound < was && was < is || is < was && was < bound
        }
        _ => {
            let [was, is, bound] = [was, is, bound].map(|bits| signed(bits, comparison.mask()));
            (was < 0) == (is < 0) && (bound < was && was < is || is < was && was < bound)
        }
    }
}
