//! Walks a thread's frames, which V8 chains by their frame pointers.

use std::collections::{HashMap, HashSet};

use loopmon_process::PAGE;

use super::bytecode::Bytecode;
use super::compiled::{Compiled, Pc, Place};
use super::function::script_of;
use super::heap::{Heap, smi, untag};
use super::x86_64::*;
use crate::{Call, Calls, MOST_CALLS, Still};

/// So much of a stack is copied during the pause.
const HELD_STACK: u64 = 64 << 10;
/// How many words a builtin that has no frame may keep below its return address.
const MOST_PUSHES: u64 = 32;
const MOST_FRAME_TYPES: u64 = 64;

#[derive(Clone, Copy)]
pub(super) struct Frame {
    /// It may lie in a callee that has no frame, or none yet.
    pub pc: Pc,
    pub sp: u64,
    pub fp: u64,
}

enum Owner {
    /// A function that has a script.
    Function(u64),
    /// C++ entered JavaScript here.
    Entry,
    /// A builtin, a stub or WebAssembly.
    Engine,
    Unknown,
}

impl Frame {
    /// The innermost frame that is not C++. V8's code has no unwinding rules, so exact frames end with it.
    pub fn innermost(heap: Heap, still: &Still) -> Option<Self> {
        let depth = still.frames.iter().rposition(|frame| !frame.guessed).unwrap_or(0);
        let (address, sp) =
            still.frames.get(depth).map_or((still.pc, still.sp), |frame| (frame.pc, frame.sp));
        // A C++ function either leaves the frame pointer alone, or saves it below its return address.
        let live = still.registers.as_ref().and_then(|registers| registers.get(FRAME_POINTER).copied());
        let saved = heap.memory.word(sp.wrapping_sub(16), 0).filter(|_| depth > 0);
        let is_near = |fp: &u64| fp.checked_sub(sp).is_some_and(|size| size < HELD_STACK);
        let fp = live.filter(is_near).or(saved.filter(is_near))?;
        Some(Self { pc: Pc { address, is_return: depth > 0 }, sp, fp })
    }

    /// A slot below the stack pointer holds only what an earlier call left there.
    pub fn slot(self, heap: Heap, distance: u64) -> Option<u64> {
        heap.memory.word(self.fp.checked_sub(distance).filter(|&slot| slot >= self.sp)?, 0)
    }

    fn caller(self, heap: Heap) -> Option<Self> {
        let [fp, address] = heap.memory.get(self.fp, 0)?;
        (fp > self.fp).then_some(Self { pc: Pc { address, is_return: true }, sp: self.fp + 16, fp })
    }

    /// From an entry, the frame in which JavaScript was left before, or `Some(None)` if it never was.
    fn beyond_entry(self, heap: Heap) -> Option<Option<Self>> {
        let (mut fp, mut address) = (self.slot(heap, EXIT_FRAME)?, 0);
        let fast = if heap.layout.since(12, 9) { self.slot(heap, FAST_CALL_FRAME)? } else { 0 };
        if fast != 0 && (fp == 0 || fast < fp) {
            (fp, address) = (fast, self.slot(heap, FAST_CALL_PC)?);
        }
        let next = Self { pc: Pc { address, is_return: true }, sp: fp.saturating_sub(FUNCTION), fp };
        (fp == 0 || fp > self.fp).then_some((fp != 0).then_some(next))
    }

    fn owner(self, heap: Heap) -> Option<Owner> {
        let published = heap.published();
        let Some(marker) = self.slot(heap, MARKER) else { return Some(Owner::Engine) };
        if marker % 2 == 0 && (1..MOST_FRAME_TYPES).contains(&(marker / 2)) {
            let is_entry = [published.entry_frame, published.construct_entry_frame].contains(&(marker / 2));
            return Some(if is_entry { Owner::Entry } else { Owner::Engine });
        }
        let Some(function) = self.slot(heap, FUNCTION) else { return Some(Owner::Engine) };
        let function =
            heap.object(function).filter(|object| heap.layout.function_types().contains(&object.kind));
        let Some(function) = function else {
            // A context without a function means that the function could not be read.
            let has_context =
                heap.object(marker).is_some_and(|at| heap.layout.context_types().contains(&at.kind));
            return (!has_context).then_some(Owner::Unknown);
        };
        let shared =
            heap.field_of_type(function.address, published.function_shared, published.shared_type)?;
        Some(if script_of(heap, shared)?.is_some() { Owner::Function(shared) } else { Owner::Engine })
    }
}

/// Reads the function of whatever looks like a frame, since a young closure soon moves. All else that names a
/// call is old, and is checked against it.
pub(super) fn hold(heap: Heap, still: &Still) {
    let (start, mut words) = (still.sp - still.sp % 8, Vec::<u64>::new());
    while let Some(at) = start.checked_add(8 * words.len() as u64).filter(|at| at - start < HELD_STACK) {
        let Some(bytes) = heap.memory.bytes(at, (PAGE - at % PAGE) as usize) else { break };
        words.extend(bytes.chunks_exact(8).map(bytemuck::pod_read_unaligned::<u64>));
    }
    let functions = words.windows(3).zip(2..).filter_map(|(slots, index)| {
        let is_chained = slots[2].checked_sub(start + 8 * index).is_some_and(|size| size < HELD_STACK);
        untag(slots[1]).and(untag(slots[0])).filter(|_| is_chained)
    });
    for function in functions.take(2 * MOST_CALLS) {
        heap.memory.word(function, 0);
        heap.memory.word(function, heap.published().function_shared);
    }
}

pub(super) fn calls(heap: Heap, still: &Still) -> Calls {
    let mut walk = Walk { heap, still, list: Vec::new(), code: HashMap::new(), interpreter: HashSet::new() };
    let is_whole = walk.run().is_some();
    walk.list.truncate(MOST_CALLS);
    Calls { list: walk.list, is_whole }
}

struct Walk<'a> {
    heap: Heap<'a>,
    still: &'a Still,
    list: Vec<Call>,
    code: HashMap<u64, Option<Compiled<'a>>>,
    /// The return addresses that have proved to be the interpreter's.
    interpreter: HashSet<u64>,
}

impl Walk<'_> {
    /// `None` where it had to stop short.
    fn run(&mut self) -> Option<()> {
        let heap = self.heap;
        let mut frame = Frame::innermost(heap, self.still)?;
        // The rest of a running thread's stack has changed since the pause.
        while self.still.registers.is_none() || frame.fp.checked_sub(self.still.sp)? < HELD_STACK {
            match frame.owner(heap)? {
                Owner::Function(shared) => self.add(frame, shared)?,
                // Regular expressions, and the C++ that runs them, come before the first function.
                _ if self.list.is_empty() => {}
                Owner::Entry => match frame.beyond_entry(heap)? {
                    Some(next) => {
                        frame = next;
                        continue;
                    }
                    None => return Some(()),
                },
                Owner::Engine => {}
                Owner::Unknown => return None,
            }
            frame = frame.caller(heap)?;
        }
        None
    }

    fn add(&mut self, frame: Frame, shared: u64) -> Option<()> {
        let is_beginning = self.list.is_empty() && frame.fp - frame.sp <= FIXED_SLOTS;
        let places = self.places(frame, shared).or(is_beginning.then(Vec::new))?;
        let call = |(code, position)| Call { code, position, frame: frame.fp, cursor: None };
        self.list.extend(places.into_iter().map(call));
        (self.list.len() <= MOST_CALLS).then_some(())
    }

    /// Only the address says which tier runs a frame: after on-stack replacement, an optimised one still has
    /// the interpreter's slots.
    fn places(&mut self, frame: Frame, shared: u64) -> Option<Vec<Place>> {
        if !self.interpreter.contains(&frame.pc.address) {
            let memory = self.heap.memory;
            let pushed = (frame.sp..frame.fp.saturating_sub(FUNCTION)).step_by(8).take(MOST_PUSHES as usize);
            let returns =
                pushed.filter_map(|slot| memory.word(slot, 0)).filter(|&word| follows_call(memory, word));
            let returns = returns.map(|address| Pc { address, is_return: true });
            for pc in std::iter::once(frame.pc).chain(returns) {
                let address = pc.instruction();
                let code = *self.code.entry(address).or_insert_with(|| Compiled::around(self.heap, address));
                if let Some(places) = code.and_then(|code| code.places(pc, shared)) {
                    return Some(places);
                }
            }
        }
        let place = self.interpreted(frame, shared)?;
        if frame.pc.is_return && !self.list.is_empty() {
            self.interpreter.insert(frame.pc.address);
        }
        Some(vec![place])
    }

    fn interpreted(&self, frame: Frame, shared: u64) -> Option<Place> {
        let (bytecode, array) = (Bytecode::of(self.heap, shared)?, frame.slot(self.heap, BYTECODE)?);
        let saved = bytecode.offset(smi(frame.slot(self.heap, BYTECODE_OFFSET)?)?.into())?;
        // The frame's copy of the offset is brought up to date only for a call.
        let live = || {
            let registers = self.still.registers.as_ref().filter(|_| !frame.pc.is_return)?;
            registers.get(BYTECODE_REGISTER).filter(|&&register| register == array)?;
            let offset = bytecode.offset(*registers.get(BYTECODE_OFFSET_REGISTER)? as i64)?;
            bytecode.instructions()?.iter().any(|instruction| instruction.offset == offset).then_some(offset)
        };
        let is_its_own = self.heap.object(array)?.address == bytecode.address;
        is_its_own.then(|| (shared, bytecode.position(live().unwrap_or(saved))))
    }
}
