//! Finds what a loop's decisions are computed from, by following values through a few of its periods.
//!
//! A comparison that always sees the same operands may still be about to change: they can come from a hash,
//! a running minimum or the clock, or from memory that another thread will write.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::counters::Place;
use super::fit::Trend;
use super::follow::{Follower, Track};
use super::shadow::{Change, Label, Origin, Shadow};
use super::window::{Muting, Window};
use crate::machine::flow::{self, Effect, FLAGS, FLOAT_STATUS, Flow};
use crate::machine::site::{Comparison, Form, Kind};
use crate::machine::{Event, Machine, RAX, RDX, RSP};
use crate::{Backing, Holder, Input, Shape, Start};

const MOST_INPUTS: usize = 4;
const MOST_STRETCHES: usize = 64;
const MOST_CANDIDATES: usize = 256;
/// Of one string instruction.
const LONGEST_ACCESS: u64 = 64 << 10;
/// A `timespec` or a `timeval`.
const TIME_BYTES: u64 = 16;
/// An interpreter fetches no more than this at a time.
const INSTRUCTION_BYTES: u16 = 2;
const RED_ZONE: u64 = 128;
/// A branch's two ways, as bits.
const BOTH_WAYS: u8 = 0b11;

pub struct Dependence {
    shadow: Shadow,
    muting: Muting,
    /// The instruction whose events are coming in.
    current: Option<Executing>,
    stores: Vec<Range<u64>>,
    /// In the first period it is not yet known what the loop writes.
    pub knows_stores: bool,
    globals: Vec<Range<u64>>,
    stack_top: u64,
    outermost_stack: u64,
    /// By site: whether each column of its model moves, starting with the one that comes next.
    moves: Vec<Vec<bool>>,
    seen: Vec<usize>,
    is_constant: Vec<bool>,
    inputs: FxHashMap<Origin, Use>,
    /// By site, for the conditional branches of the outermost function.
    ways: FxHashMap<u32, u8>,
    /// The outermost call whose bytecode has been read, with the offsets that were.
    interpreted: Option<(usize, BTreeSet<u32>)>,
    has_decided: bool,
    follows_clock: bool,
    synchronizes: bool,
    /// A comparison that the model holds still, though it is computed from erratic state.
    pub unforeseeable: Option<u64>,
}

/// How an input is tested, the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    AsFlag,
    ByOutermost,
    ByCallee,
}

#[derive(Clone, Copy)]
struct Executing {
    flow: Flow,
    event: Event,
    is_hidden: bool,
    value: Label,
    /// Its flags are the outcome of a comparison whose operands are logged.
    is_modelled: bool,
}

impl Dependence {
    pub fn new(machine: &mut Machine, start: &Start, window: &Window, muting: Muting) -> Self {
        Self {
            shadow: Shadow::default(),
            muting,
            current: None,
            stores: Vec::new(),
            knows_stores: false,
            globals: globals(start),
            stack_top: stack_top(machine, start),
            outermost_stack: window.outermost_return.map_or(0, |(stack, _)| stack),
            moves: Vec::new(),
            seen: Vec::new(),
            is_constant: window.streams.iter().map(|stream| !stream.varies()).collect(),
            inputs: FxHashMap::default(),
            ways: FxHashMap::default(),
            interpreted: None,
            has_decided: false,
            follows_clock: false,
            synchronizes: false,
            unforeseeable: None,
        }
    }

    /// Starts from state that changes, with the bytes of each place that do.
    pub fn trace_changes(&mut self, changes: &[(Place, Range<u64>, Change)], follower: &Follower) {
        for (place, bytes, change) in changes.iter().cloned() {
            let label = Label { change, ..Label::default() };
            let register = match place {
                Place::Register(index) => index,
                Place::Lane(index) => flow::vector(index / 2),
                Place::Word(address) => {
                    self.shadow.store(address + bytes.start..address + bytes.end, label);
                    continue;
                }
            };
            self.shadow.registers[register] = self.shadow.registers[register].join(label);
        }
        let moves = |track: &Option<Track>| {
            let columns = track.iter().flat_map(|track| track.coming_columns());
            columns.map(|column| column.iter().any(Trend::moves)).collect()
        };
        self.moves = follower.tracks.iter().map(moves).collect();
        self.seen = vec![0; self.moves.len()];
    }

    /// Takes in the last slice, which ran in the stepping mode.
    pub fn take_in(&mut self, machine: &Machine) {
        for event in machine.events() {
            let Some(site) = machine.sites().get(event.site as usize) else { continue };
            let is_hidden = self.muting.hides(&site.kind, event, machine);
            match site.kind {
                Kind::Step(flow) => {
                    self.finish(site.pc);
                    self.begin(flow, *event, is_hidden, machine);
                }
                Kind::Answer => {
                    self.finish(0);
                    let label = Label { is_timed: event.b != 0, ..Label::default() };
                    self.shadow.set_registers(1 << RAX | 1 << RDX, label);
                    if event.a != 0 {
                        self.shadow.store(event.a..event.a.saturating_add(TIME_BYTES), label);
                    }
                }
                Kind::Access(access) => {
                    let offset = if access.is_thread_local { machine.thread_pointer } else { 0 };
                    let count = if access.is_repeated { event.b } else { 1 };
                    let start = event.a.wrapping_add(offset);
                    let length = count.saturating_mul(access.bytes.into()).min(LONGEST_ACCESS);
                    let bytes = start..start.saturating_add(length);
                    if access.reads && !access.is_runtimes {
                        self.load(bytes.clone(), event, machine);
                    }
                    if access.reads && access.bytes <= INSTRUCTION_BYTES && !is_hidden {
                        self.note_bytecode(start, machine);
                    }
                    self.stores.extend(access.writes.then_some(bytes));
                }
                Kind::Comparison(comparison) => self.decide(site.pc, Some(&comparison), event, is_hidden),
                Kind::Branch { .. } => self.decide(site.pc, None, event, is_hidden),
                _ => {}
            }
        }
    }

    fn begin(&mut self, flow: Flow, event: Event, is_hidden: bool, machine: &Machine) {
        let mut value = self.shadow.of_registers(flow.reads);
        // A table that is indexed by a counter is read in a cycle, or else the reads would be fresh.
        let address = self.shadow.of_registers(flow.addresses);
        if address.change == Change::Erratic {
            value.change = Change::Erratic;
        }
        self.synchronizes |= flow.is_atomic && !is_hidden;
        self.current = Some(Executing { flow, event, is_hidden, value, is_modelled: false });
        let top = event.stack_pointer;
        match flow.pushes {
            1.. => self.stores.push(top.saturating_sub(8)..top),
            ..0 => self.load(top..top.saturating_add(8), &event, machine),
            0 => {}
        }
    }

    fn load(&mut self, bytes: Range<u64>, event: &Event, machine: &Machine) {
        let (mut label, unwritten) = self.shadow.load(bytes.clone());
        let Some(current) = &mut self.current else { return };
        // A load that is wider than the store before it also reads padding.
        if unwritten == Some(bytes.start)
            && self.knows_stores
            && !current.is_hidden
            && !current.flow.is_plumbing
            && may_be_written(bytes.start, machine)
        {
            let stack = event.stack_pointer.saturating_sub(RED_ZONE)..self.stack_top;
            let origin = Origin { is_off_stack: !stack.contains(&bytes.start), address: bytes.start };
            label.input = label.input.max(Some(origin));
        }
        current.value = current.value.join(label);
    }

    fn note_bytecode(&mut self, address: u64, machine: &Machine) {
        let bytecode = &machine.knowledge.bytecode;
        let Some(depth) = bytecode.iter().position(|code| code.contains(&address)) else { return };
        self.interpreted.take_if(|(known, _)| depth < *known);
        let (known, offsets) = self.interpreted.get_or_insert((depth, BTreeSet::new()));
        if *known == depth {
            offsets.insert((address - bytecode[depth].start) as u32);
        }
    }

    /// With no comparison, the decision is an indirect branch's.
    fn decide(&mut self, pc: u64, comparison: Option<&Comparison>, event: &Event, is_hidden: bool) {
        let Some(current) = &mut self.current else { return };
        current.is_modelled = comparison.is_some_and(|comparison| comparison.form != Form::Bits);
        // A register starts with one label for all its bytes, and the anchor may test only those that stay. Its
        // operands were seen to hold still, and what they are computed from shows on the next pass.
        let is_anchor = !std::mem::replace(&mut self.has_decided, true) && current.is_modelled;
        if is_hidden {
            return;
        }
        let site = event.site as usize;
        let moves = self.moves.get(site).filter(|moves| !moves.is_empty()).is_some_and(|moves| {
            self.seen[site] += 1;
            moves[(self.seen[site] - 1) % moves.len()]
        });
        if current.flow.is_plumbing {
            return;
        }
        if current.result().change == Change::Erratic && !moves && !is_anchor {
            self.unforeseeable.get_or_insert(pc);
        }
        self.follows_clock |= current.value.is_timed;
        if let Some(origin) = current.value.input.filter(|_| self.inputs.len() < MOST_CANDIDATES) {
            let is_boolean = comparison.is_some_and(|comparison| {
                comparison.form != Form::Float
                    && matches!(comparison.operands(event.a, event.b), (0 | 1, 0 | 1))
            });
            let is_flag = is_boolean || self.globals.iter().any(|range| range.contains(&origin.address));
            let how = match () {
                () if event.stack_pointer < self.outermost_stack => Use::ByCallee,
                () if is_flag && self.is_constant.get(site) == Some(&true) => Use::AsFlag,
                () => Use::ByOutermost,
            };
            self.inputs.entry(origin).and_modify(|known| *known = how.min(*known)).or_insert(how);
        }
    }

    fn finish(&mut self, next_pc: u64) {
        let Some(current) = self.current.take() else { return };
        let (Executing { flow, event, .. }, result) = (current, current.result());
        self.shadow.set_registers(flow.writes, result);
        self.stores.drain(..).for_each(|bytes| self.shadow.store(bytes, result));
        if current.is_modelled {
            self.shadow.registers[FLAGS as usize] = Label::default();
        }
        if flow.uses_floats() && result.change != Change::None {
            self.shadow.registers[FLOAT_STATUS as usize].change = Change::Erratic;
        }
        if let Some(following) = flow.falls_to
            && !current.is_hidden
            && event.stack_pointer >= self.outermost_stack
        {
            *self.ways.entry(event.site).or_default() |= 1 << u8::from(next_pc == following);
        }
    }

    /// `is_whole` if two periods or more were taken in.
    pub fn describe(self, machine: &Machine, shape: &mut Shape, is_whole: bool) {
        let mut inputs = Vec::from_iter(self.inputs);
        inputs.sort_unstable_by_key(|&(origin, how)| (!origin.is_off_stack, how, origin.address));
        let input = |(Origin { is_off_stack, address }, how)| Input {
            address,
            is_flag: how == Use::AsFlag,
            is_local: !is_off_stack,
        };
        shape.inputs = inputs.into_iter().take(MOST_INPUTS).map(input).collect();
        let call = |(depth, offsets)| Holder::Call { depth: depth as u32, runs: stretches(offsets) };
        let is_known = is_whole && !machine.knowledge.bytecode.is_empty();
        shape.holder = is_known.then(|| self.interpreted.map_or(Holder::Native, call));
        shape.has_no_exit = is_whole && self.ways.values().all(|&ways| ways == BOTH_WAYS);
        (shape.follows_clock, shape.synchronizes) = (self.follows_clock, self.synchronizes);
    }
}

impl Executing {
    fn result(&self) -> Label {
        match (self.flow.effect, self.value.change) {
            (Effect::Decides, _) => Label::default(),
            (Effect::Scrambles, Change::Counts) => Label { change: Change::Erratic, ..self.value },
            _ => self.value,
        }
    }
}

/// Gaps are closed, the narrowest first, until there are few enough for a report.
fn stretches(offsets: BTreeSet<u32>) -> Vec<Range<u32>> {
    let offsets = Vec::from_iter(offsets);
    let within = |gap: u32| {
        let runs = offsets.chunk_by(|before, after| after - before <= gap);
        runs.map(|run| run[0]..run[run.len() - 1] + 1).collect::<Vec<_>>()
    };
    (1..u32::BITS).map(|bits| within(1 << bits)).find(|runs| runs.len() <= MOST_STRETCHES).unwrap_or_default()
}

/// By the program. Nobody else knows of memory that the replica mapped, and a JIT compiler keeps constants
/// among its code.
fn may_be_written(address: u64, machine: &Machine) -> bool {
    let is_data = machine.memory.area(address).is_some_and(|area| {
        let is_writable = area.protection & (libc::PROT_WRITE | libc::PROT_EXEC) == libc::PROT_WRITE;
        area.source.is_some() && (is_writable || area.backing == Backing::Shared)
    });
    is_data && !machine.knowledge.own_flags.contains(&address)
}

/// A program's variables that start as zero may run on from its file's mapping into an anonymous one.
fn globals(start: &Start) -> Vec<Range<u64>> {
    let data = start.regions.windows(2).filter(|pair| {
        let follows_module =
            pair[0].backing == Backing::Module && pair[0].addresses.end == pair[1].addresses.start;
        pair[1].is_writable
            && follows_module
            && matches!(pair[1].backing, Backing::Module | Backing::Anonymous)
    });
    data.map(|pair| pair[1].addresses.clone()).collect()
}

/// A goroutine's stack lies in the heap, and a thread's ends where its thread-local storage does.
fn stack_top(machine: &mut Machine, start: &Start) -> u64 {
    let sp = machine.registers()[RSP];
    let recorded = start.knowledge.state_register.zip(start.knowledge.stack_top_offset).and_then(
        |(register, offset)| {
            let state = start.cpu.registers.get(usize::from(register))?;
            machine.memory.read::<u64>(state.wrapping_add(offset)).ok()
        },
    );
    let ends = [recorded, Some(machine.thread_pointer), machine.memory.area(sp).map(|area| area.end)];
    ends.into_iter().flatten().filter(|&end| end > sp).min().unwrap_or(sp)
}
