//! Brent's cycle detection, over the thread's whole state.

use std::collections::BTreeMap;

use super::dependence::Dependence;
use super::shape;
use super::window::Window;
use crate::kernel::KernelState;
use crate::machine::{Machine, Mode, Slice};
use crate::memory::Area;
use crate::{Finding, Outside, PAGE, Start, Stop};

const FIRST_REACH: u64 = 64;
/// How long an anchor may go unvisited at first, before the thread is taken to have left it behind.
const FIRST_PATIENCE: u64 = 8;
/// Enough rounds of a short cycle to find the period of each comparison in it.
const DESCRIBED_ROUNDS: u64 = 16;
const MOST_DESCRIBED_EVENTS: u64 = 4 << 20;
/// One round shows what the cycle writes. A value that is loaded in the second may be tested in the third.
const STEPPED_ROUNDS: u64 = 3;
const MOST_STEPPED_EVENTS: usize = 1 << 20;

pub fn recur(machine: &mut Machine, start: &Start) -> Result<Finding, Stop> {
    let (mut reach, mut patience) = (FIRST_REACH, FIRST_PATIENCE);
    machine.slice()?;
    loop {
        machine.set_mode(Mode { anchor: Some(machine.pc), ..Mode::default() });
        let mut checkpoint = Checkpoint::take(machine)?;
        let mut passes = 0;
        while passes < reach && reach_anchor(machine, 1, patience)? {
            passes += 1;
            if checkpoint.matches(machine)? {
                return describe(machine, start, passes);
            }
        }
        // Running freely is far quicker than stopping at each pass, and gets through a long lead-in.
        if passes == reach && reach_anchor(machine, 8 * reach, patience * reach)? {
            reach *= 2;
        } else {
            patience *= 2;
        }
    }
}

/// Returns whether it got there within `patience` slices.
pub fn reach_anchor(machine: &mut Machine, passes: u64, patience: u64) -> Result<bool, Stop> {
    machine.await_anchor(passes);
    for _ in 0..patience {
        if machine.slice()? == Slice::AtAnchor {
            return Ok(true);
        }
    }
    Ok(false)
}

fn describe(machine: &mut Machine, start: &Start, passes: u64) -> Result<Finding, Stop> {
    machine.kernel.outside = Outside::default();
    machine.set_mode(Mode { is_tracing: true, is_stepping: false, anchor: Some(machine.pc) });
    // The cycle may start inside a muted function, whose entry the window would then not have seen.
    let mut window = Window::default();
    window.record_passes(machine, passes, MOST_DESCRIBED_EVENTS / 4)?;
    window.start_over();
    let mut rounds = 0;
    while rounds < DESCRIBED_ROUNDS && window.record_passes(machine, passes, MOST_DESCRIBED_EVENTS)? {
        rounds += 1;
    }
    let mut shape = shape::of_cycle(machine, start, &window, rounds);

    let mut dependence = Dependence::new(machine, start, &window, window.muting);
    machine.set_mode(Mode { is_stepping: true, ..machine.mode() });
    let mut is_whole = true;
    for _ in 0..STEPPED_ROUNDS {
        is_whole &= step_through(machine, &mut dependence, passes)?;
        dependence.knows_stores = true;
    }
    dependence.describe(machine, &mut shape, is_whole);
    Ok(Finding::Cycle(shape))
}

/// Returns whether it made all the passes.
fn step_through(machine: &mut Machine, dependence: &mut Dependence, passes: u64) -> Result<bool, Stop> {
    machine.await_anchor(passes);
    let mut events = 0;
    while events < MOST_STEPPED_EVENTS {
        let end = machine.slice()?;
        dependence.take_in(machine);
        if end == Slice::AtAnchor {
            return Ok(true);
        }
        events += machine.events().len().max(1);
    }
    Ok(false)
}

struct Checkpoint {
    registers: [u64; 16],
    flags: u64,
    extended: [Vec<u8>; 3],
    kernel: KernelState,
    areas: BTreeMap<u64, Area>,
    resident_count: usize,
    /// The writable ones.
    pages: Vec<u64>,
    contents: Vec<u8>,
    /// The last word that was found to differ, and what it held. It is likely to differ again.
    witness: Option<(u64, u64)>,
}

impl Checkpoint {
    fn take(machine: &mut Machine) -> Result<Self, Stop> {
        let pages = machine.memory.writable_pages();
        let mut contents = Vec::with_capacity(pages.len() * PAGE as usize);
        for &page in &pages {
            contents.extend_from_slice(machine.memory.bytes(page, PAGE as usize)?);
        }
        Ok(Self {
            registers: *machine.registers(),
            flags: machine.flags(),
            extended: machine.extended_state().map(<[u8]>::to_vec),
            kernel: machine.kernel.state(),
            areas: machine.memory.areas().clone(),
            resident_count: machine.memory.resident_count(),
            pages,
            contents,
            witness: None,
        })
    }

    /// The cheapest tests come first.
    fn matches(&mut self, machine: &mut Machine) -> Result<bool, Stop> {
        if *machine.registers() != self.registers
            || self.witness.is_some_and(|(address, word)| machine.memory.read(address) != Ok(word))
            || machine.extended_state() != self.extended
            || machine.flags() != self.flags
            || machine.kernel.state() != self.kernel
            || machine.memory.resident_count() != self.resident_count
        {
            return Ok(false);
        }
        for (&page, before) in self.pages.iter().zip(self.contents.chunks_exact(PAGE as usize)) {
            let Ok(now) = machine.memory.bytes(page, PAGE as usize) else { return Ok(false) };
            if now != before {
                let at = now.iter().zip(before).position(|(now, before)| now != before).unwrap_or(0) & !7;
                self.witness = Some((page + at as u64, bytemuck::pod_read_unaligned(&before[at..at + 8])));
                return Ok(false);
            }
        }
        Ok(machine.memory.writable_pages() == self.pages && *machine.memory.areas() == self.areas)
    }
}
