//! Reads CPython from 3.8 on. Only exported symbols are used, so a stripped build will do.
//!
//! A version newer than [`layout::NEWEST`] gets its stack from what it publishes, but no loops and no values.

mod actions;
mod attributes;
mod cancel;
mod for_loops;
mod frames;
mod iterators;
mod jumps;
mod layout;
mod lines;
mod objects;
mod published;
mod regex;
mod surroundings;
mod text;
mod variables;
mod waits;

use std::iter::successors;

use loopmon_core::model::Frame;

use self::layout::Layout;
use self::objects::Heap;
use crate::code::Code;
use crate::{
    Awaited, Call, Calls, Cancellation, Linker, MOST_CALLS, Memory, Patch, Reader, RegexMatch, Sleeper,
    Still, Value, Variable,
};

const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
/// Before `Py_Version`, a version is known by the newest of these functions that it has.
const NOVELTIES: [(&str, u8); 3] = [("Py_NewRef", 10), ("PyFrame_GetCode", 9), ("PyConfig_Clear", 8)];
/// Where a `pthread_t` keeps the kernel's id for its thread: in glibc, in musl, and in musl before 1.2.1.
const TID_OFFSETS: [u64; 3] = [0x2d0, 0x30, 0x38];
/// From this `owner` on, a frame only marks a call from C.
const OWNED_BY_C: u8 = 3;

const MOST_INTERPRETERS: usize = 64;
const MOST_THREADS: usize = 8192;
const MOST_CHARACTERS: u64 = 1024;

struct Python {
    module: String,
    layout: Layout,
    /// Its opcodes and objects are known. They change until a version's first release candidate.
    is_known: bool,
    runtime: u64,
    code_type: u64,
    none: u64,
    /// The address of `PyExc_RuntimeError`.
    error: Option<u64>,
}

pub fn find(linker: &Linker, memory: &Memory) -> Option<Box<dyn Reader>> {
    const NAMES: [&str; 6] =
        [EVALUATOR, "_PyRuntime", "PyCode_Type", "_Py_NoneStruct", "Py_Version", "PyExc_RuntimeError"];
    const CANDIDATE: u64 = 0xc0;
    linker.program_and(&["libpython"]).into_iter().find_map(|module| {
        let [Some(evaluator), Some(runtime), Some(code_type), Some(none), version, error] =
            linker.addresses(module, &NAMES)[..]
        else {
            return None;
        };
        let minor = match version {
            Some(version) => minor_of(memory.word(version, 0)?)?,
            None => {
                let found = linker.addresses(module, &NOVELTIES.map(|(name, _)| name));
                NOVELTIES[found.iter().position(Option::is_some)?].1
            }
        };
        let (layout, is_known) = if minor < 13 {
            (Layout::of(minor)?, true)
        } else {
            let table: [u64; published::WORDS] = memory.get(runtime, 0)?;
            let layout = published::layout(&table)?;
            (layout, layout.minor < 14 || layout.minor <= layout::NEWEST && table[1] & 0xff >= CANDIDATE)
        };
        let module = linker.modules.maps.at(evaluator)?.module_name()?;
        Some(Box::new(Python { module, layout, is_known, runtime, code_type, none, error }) as _)
    })
}

fn minor_of(version: u64) -> Option<u8> {
    let [0, 0, 0, 0, 3, minor, _, _] = version.to_be_bytes() else { return None };
    Some(minor)
}

impl Reader for Python {
    fn describe(&self) -> String {
        format!("CPython 3.{}{}", self.layout.minor, if self.layout.is_free_threaded() { "t" } else { "" })
    }

    fn evaluator(&self) -> Option<&'static str> {
        Some(EVALUATOR)
    }

    fn module(&self) -> &str {
        &self.module
    }

    /// Until 3.11 it is an `int`, and -1 in a call that has not begun.
    fn position(&self, word: u64) -> u64 {
        if self.layout.minor < 11 { (word as i32).max(0) as u64 } else { word }
    }

    fn position_mask(&self) -> u64 {
        if self.layout.minor < 11 { u32::MAX.into() } else { u64::MAX }
    }

    /// By its `pthread_t`: `native_thread_id` came only with 3.11, and can be stale after a fork.
    fn thread_state(&self, tid: i32, memory: &Memory) -> Option<u64> {
        let is_threads = |pthread| TID_OFFSETS.iter().any(|&at| memory.get(pthread, at) == Some(tid));
        (self.states(memory))
            .filter(|&state| memory.word(state, self.layout.thread_id).is_some_and(is_threads))
            .find(|&state| self.frames(state, memory).any(|frame| !self.is_marker(frame, memory)))
    }

    fn hold(&self, state: u64, still: &Still, memory: &Memory) {
        self.calls(state, still, memory);
    }

    fn calls(&self, state: u64, _: &Still, memory: &Memory) -> Calls {
        let (heap, layout) = (self.heap(memory), &self.layout.frame);
        let call = |frame| {
            let position = Some(self.position(memory.word(frame, layout.cursor)?));
            Some(Call {
                code: frames::code_of(&heap, frame)?,
                position,
                frame,
                cursor: Some(frame + layout.cursor),
            })
        };
        let mut calls = Calls::default();
        for frame in self.frames(state, memory) {
            if !self.is_marker(frame, memory) {
                let Some(call) = call(frame).filter(|_| calls.list.len() < MOST_CALLS) else { break };
                calls.list.push(call);
            }
            calls.is_whole = memory.word(frame, layout.caller) == Some(0);
        }
        calls
    }

    fn code(&self, code: u64, memory: &Memory, _: &Linker) -> Option<Code> {
        let (heap, Layout { minor, code: layout, .. }) = (self.heap(memory), self.layout);
        let object =
            Some(frames::code_object(code)).filter(|&at| heap.type_of(at) == Some(self.code_type))?;
        let text =
            |at| heap.string(memory.word(object, at).filter(|&text| heap.is(text, "str"))?, MOST_CHARACTERS);
        let (start, length) = frames::instructions(&heap, code)?;
        let bytecode = heap.table(start, length).unwrap_or_default();
        let decoded = if self.is_known { &bytecode[..] } else { &[] };
        let first_line = memory.get(object, layout.first_line)?;
        let line_table = heap.bytes(memory.word(object, layout.line_table)?).unwrap_or_default();
        let is_understood = self.is_known || lines::covered_by_locations(&line_table) == length;
        Some(Code {
            function: text(layout.name)?,
            file: text(layout.file)?,
            first_line: Some(first_line),
            addresses: start..start.saturating_add(bytecode.len() as u64),
            origin: if minor < 11 { 0 } else { start },
            scale: if minor == 10 { 2 } else { 1 },
            lines: if is_understood { lines::decode(minor, &line_table, first_line) } else { Vec::new() },
            back_jumps: jumps::backward(minor, decoded),
            actions: actions::decode(minor, decoded),
        })
    }

    fn has_variables(&self) -> bool {
        self.is_known
    }

    fn variables(&self, call: &Call, memory: &Memory) -> Vec<Variable> {
        let heap = self.heap(memory);
        let frame = frames::Frame::at(&heap, call.frame).filter(|_| self.is_known);
        frame.map(|frame| variables::of(&heap, &frame)).unwrap_or_default()
    }

    fn surroundings(&self, call: &Call, memory: &Memory) -> Vec<Variable> {
        let heap = self.heap(memory);
        let frame = frames::Frame::at(&heap, call.frame).filter(|_| self.is_known);
        frame.and_then(|frame| surroundings::of(&heap, &frame)).unwrap_or_default()
    }

    fn text(&self, value: &Value, memory: &Memory) -> Option<String> {
        Some(text::of(&self.heap(memory), value))
    }

    fn regex(&self, _: &Calls, still: &Still, _: &[Frame], memory: &Memory) -> Option<RegexMatch> {
        self.is_known.then(|| regex::under_way(&self.heap(memory), still))?
    }

    fn cancellation(&self, _: i32, _: &Memory) -> Result<Cancellation, String> {
        let is_possible = self.is_known && self.layout.minor >= 9;
        is_possible
            .then_some(Cancellation::Patches)
            .ok_or(format!("loopmon cannot cancel a call in {}", self.describe()))
    }

    fn patches(&self, tid: i32, holder: &str, memory: &Memory) -> Result<Vec<Patch>, String> {
        cancel::patches(self, tid, holder, memory)
    }

    fn waits(&self, sleepers: &[Sleeper], memory: &Memory, _: &Linker) -> Vec<(i32, Awaited)> {
        if self.is_known { waits::of(self, sleepers, memory) } else { Vec::new() }
    }
}

impl Python {
    fn heap<'a>(&'a self, memory: &'a Memory) -> Heap<'a> {
        Heap::new(memory, &self.layout)
    }

    /// The thread states of every interpreter.
    fn states(&self, memory: &Memory) -> impl Iterator<Item = u64> {
        let layout = &self.layout;
        let list = move |owner, first, next| {
            successors(memory.pointer(owner, first), move |&member| memory.pointer(member, next))
        };
        let threads = move |interpreter| {
            list(interpreter, layout.first_thread, layout::NEXT_THREAD).take_while(move |&state| {
                memory.word(state, layout::THREADS_INTERPRETER) == Some(interpreter)
            })
        };
        list(self.runtime, layout.first_interpreter, layout.next_interpreter)
            .take(MOST_INTERPRETERS)
            .flat_map(threads)
            .take(MOST_THREADS)
    }

    /// Innermost first. At most two markers stand between two calls.
    fn frames(&self, state: u64, memory: &Memory) -> impl Iterator<Item = u64> {
        let current = memory.pointer(state, self.layout.current_frame);
        let innermost = self.layout.frame_in_cframe.map_or(current, |at| memory.pointer(current?, at));
        successors(innermost, |&frame| memory.pointer(frame, self.layout.frame.caller)).take(3 * MOST_CALLS)
    }

    /// The interpreter has frames of its own, which run none of the program's code.
    fn is_marker(&self, frame: u64, memory: &Memory) -> bool {
        let layout = &self.layout.frame;
        layout.owner.and_then(|at| memory.get::<u8>(frame, at)).is_some_and(|owner| owner >= OWNED_BY_C)
            || layout.function.and_then(|at| frames::object_in(memory.word(frame, at)?)) == Some(self.none)
    }
}
