//! Tells a container's capacity from a loop's bound.

use super::{Analysis, Due, Loop, Step};
use crate::Finding;
use crate::analysis::counters::Place;
use crate::analysis::fit::Trend;
use crate::analysis::flip::signed;
use crate::analysis::touches::{READ, WRITTEN};
use crate::machine::{Machine, Mode, RSP, Slice};

/// Slices of free running in which to get through a reallocation.
const REALLOCATION: u64 = 20_000;
/// Moving a container's contents reads at least this many of its old pages.
const MOVED_PAGES: u64 = 16;

impl Analysis<'_> {
    /// Tests whether a bound is only a container's capacity, by bringing it near and seeing the container
    /// grow. Advancing its size instead would leave it full of holes.
    pub(super) fn outgrow(&mut self, current: Loop, due: &Due) -> Option<Step<Loop>> {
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
        // Where the size is a pointer to the container's end, its contents lie below that.
        let used = self.machine.memory.depth_in_area(size.latest).filter(|&used| used > 0);
        let is_pointer = self.machine.memory.is_pointer(size.latest);
        let contents = size.latest - used.unwrap_or(0)..size.latest;
        let pages_read = |machine: &Machine| machine.memory.resident_in(&contents).len() as u64;
        let (remappings, fetched) = (self.machine.kernel.remappings, self.machine.memory.fetched);
        let mut read_before_mapping = pages_read(self.machine);
        let read_at_first = read_before_mapping;
        self.machine.set_mode(Mode { is_tracing: false, ..self.machine.mode() });
        (holders > 0).then_some(())?;
        self.machine.kernel.last_mapping = 0;
        self.machine.await_anchor(3 * current.span.passes);
        for slices in 0.. {
            if self.machine.slice().ok().filter(|_| slices < REALLOCATION)? == Slice::AtAnchor {
                break;
            }
            // Moving a large container takes long, and it is plain what is going on once it has begun. A loop
            // that only starts on its next block leaves the last one alone.
            let mapped = self.machine.kernel.last_mapping;
            if mapped == 0 {
                read_before_mapping = pages_read(self.machine);
            } else if used.is_some_and(|used| mapped >= used + used / 3)
                && pages_read(self.machine) >= read_before_mapping + MOVED_PAGES
            {
                return Some(Err(Finding::Outgrows { at: self.machine.sites()[due.site].pc }));
            }
        }
        let was_remapped = self.machine.kernel.remappings > remappings;
        let was_copied = match is_pointer {
            true => {
                pages_read(self.machine) >= read_at_first + MOVED_PAGES
                    || pages_read(self.machine) < read_at_first
            }
            false => self.machine.memory.fetched >= fetched + MOVED_PAGES,
        };

        self.capacities.push(self.machine.sites()[due.site].pc);
        let next = self.observe().ok()?;
        let track = next.follower.tracks.get(due.site)?.as_ref()?;
        let has_room_again = track.columns.iter().any(|column| {
            column.iter().any(|trend| trend.moves()) && column.iter().all(|trend| trend.latest != near)
        });
        // An inner loop that is begun again counts from its start, and a container goes on from its size.
        let is_beyond = |trend: &Trend| {
            trend.moves() && trend.latest > near && signed(trend.step, due.comparison.mask()) > 0
        };
        let goes_on = track.columns.iter().flatten().any(is_beyond);
        let has_grown = match is_pointer {
            true => was_remapped || was_copied || goes_on && self.start.knowledge.hides_addresses,
            false => goes_on && (was_remapped || was_copied || self.start.knowledge.hides_addresses),
        };
        (has_room_again && has_grown).then_some(Ok(next))
    }
}
