//! Reads the frames of CPython 3.8 to 3.13. Only exported symbols are used, so a stripped build will do.

use std::iter::successors;

use super::layout::{self, Layout, published};
use super::{actions, jumps, lines};
use crate::inspect::runtimes::Linker;
use crate::inspect::runtimes::interpreter::code::Code;
use crate::inspect::runtimes::interpreter::{Call, Interpreter, MOST_CALLS};
use crate::inspect::runtimes::peek::{self, Record};
use crate::process::{Memory, Thread};

const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
/// Before `Py_Version`, a version is known by the newest of these functions that it has.
const NOVELTIES: [(&str, u8); 3] = [("Py_NewRef", 10), ("PyFrame_GetCode", 9), ("PyConfig_Clear", 8)];
/// Where a `pthread_t` keeps the kernel's id for its thread: in glibc, in musl, and in musl before 1.2.1.
const TID_OFFSETS: [u64; 3] = [0x2d0, 0x30, 0x38];

const MOST_INTERPRETERS: usize = 64;
const MOST_THREADS: usize = 8192;
const MOST_CHARACTERS: u64 = 1024;
const MOST_TABLE_BYTES: u64 = 256 << 10;

struct Python {
    module: String,
    minor: u8,
    layout: Layout,
    runtime: u64,
    code_type: u64,
}

pub fn find(linker: &Linker) -> Option<Box<dyn Interpreter>> {
    linker.program_and(&["libpython"]).into_iter().find_map(|module| {
        let [Some(evaluator), Some(runtime), Some(code_type), version] =
            linker.addresses(module, &[EVALUATOR, "_PyRuntime", "PyCode_Type", "Py_Version"])[..]
        else {
            return None;
        };
        let minor = match version {
            Some(version) => match linker.memory.word(version)?.to_be_bytes() {
                [0, 0, 0, 0, 3, minor, _, _] => minor,
                _ => return None,
            },
            None => {
                let found = linker.addresses(module, &NOVELTIES.map(|(name, _)| name));
                NOVELTIES[found.iter().position(Option::is_some)?].1
            }
        };
        let mut layout = Layout::of(minor)?;
        if minor >= 13 {
            let offsets = Record::read(&linker.memory, runtime, published::BYTES)
                .filter(|offsets| offsets.word(published::IS_FREE_THREADED) == 0)?;
            layout.first_interpreter = offsets.word(published::FIRST_INTERPRETER);
            layout.next_interpreter = offsets.word(published::NEXT_INTERPRETER);
            layout.first_thread = offsets.word(published::FIRST_THREAD);
        }
        let module = linker.modules.maps.at(evaluator)?.module_name()?;
        Some(Box::new(Python { module, minor, layout, runtime, code_type }) as _)
    })
}

impl Interpreter for Python {
    fn evaluator(&self) -> &'static str {
        EVALUATOR
    }

    fn module(&self) -> &str {
        &self.module
    }

    /// Until 3.11 it is an `int`, and -1 in a call that has not begun.
    fn position(&self, word: u64) -> u64 {
        if self.minor < 11 { (word as i32).max(0) as u64 } else { word }
    }

    fn position_mask(&self) -> u64 {
        if self.minor < 11 { u32::MAX.into() } else { u64::MAX }
    }

    /// By its `pthread_t`: `native_thread_id` came only with 3.11, and can be stale after a fork.
    fn thread_state(&self, thread: Thread, memory: &Memory) -> Option<u64> {
        let (layout, tid) = (&self.layout, thread.inner_tid().ok()?);
        let list = |owner, first, next| {
            let follow = move |from, offset| peek::word(memory, from, offset).filter(|&to| to != 0);
            successors(follow(owner, first), move |&member| follow(member, next))
        };
        let is_threads = |pthread| {
            TID_OFFSETS.iter().any(|&at| peek::word(memory, pthread, at).is_some_and(|id| id as i32 == tid))
        };
        list(self.runtime, layout.first_interpreter, layout.next_interpreter)
            .take(MOST_INTERPRETERS)
            .flat_map(|interpreter| list(interpreter, layout.first_thread, layout::NEXT_THREAD))
            .take(MOST_THREADS)
            .filter(|&state| peek::word(memory, state, layout.thread_id).is_some_and(is_threads))
            .find(|&state| self.innermost_frame(state, memory).is_some())
    }

    fn calls(&self, state: u64, memory: &Memory) -> Vec<Call> {
        let layout = &self.layout;
        let length = layout.owner.unwrap_or(0).max(layout.cursor + 7) + 1;
        let read = |address| Some((address, Record::resident(memory, address, length)?));
        successors(self.innermost_frame(state, memory).and_then(read), |(_, frame)| {
            read(frame.word(layout.caller))
        })
        .take(MOST_CALLS)
        .filter(|(_, frame)| layout.owner.is_none_or(|owner| frame.byte(owner) != layout::OWNED_BY_C))
        .map(|(address, frame)| Call {
            code: frame.word(layout.code),
            cursor: address + layout.cursor as u64,
            position: self.position(frame.word(layout.cursor)),
        })
        .collect()
    }

    fn code(&self, address: u64, memory: &Memory) -> Option<Code> {
        let layout = &self.layout;
        let code = Record::read(memory, address, layout.line_table + 8)
            .filter(|code| code.word(layout::TYPE) == self.code_type)?;
        let (origin, start, bytecode) = if self.minor < 11 {
            let object = code.word(layout.instructions);
            (0, object.saturating_add(layout::BYTES_DATA), bytes_object(memory, object))
        } else {
            let start = address + layout.instructions as u64;
            (start, start, table(memory, start, code.word(layout::SIZE).saturating_mul(2)))
        };
        let bytecode = bytecode.unwrap_or_default();
        let line_table = bytes_object(memory, code.word(layout.line_table)).unwrap_or_default();
        Some(Code {
            function: self.string(memory, code.word(layout.name))?,
            file: self.string(memory, code.word(layout.file))?,
            addresses: start..start.saturating_add(bytecode.len() as u64),
            origin,
            scale: if self.minor == 10 { 2 } else { 1 },
            lines: lines::decode(self.minor, &line_table, code.half(layout.first_line)),
            back_jumps: jumps::backward(self.minor, &bytecode),
            actions: actions::decode(self.minor, &bytecode),
        })
    }
}

impl Python {
    fn innermost_frame(&self, state: u64, memory: &Memory) -> Option<u64> {
        let follow =
            |from: u64, &offset| Some(Record::resident(memory, from.checked_add(offset)?, 8)?.word(0));
        self.layout.to_frame.iter().try_fold(state, follow).filter(|&frame| frame != 0)
    }

    fn string(&self, memory: &Memory, address: u64) -> Option<String> {
        const IS_COMPACT: u8 = 1 << 5;
        const IS_ASCII: u8 = 1 << 6;
        let header = Record::read(memory, address, layout::STRING_STATE + 1)?;
        let state = header.byte(layout::STRING_STATE);
        let width = usize::from(state >> 2 & 7);
        if state & IS_COMPACT == 0 || ![1, 2, 4].contains(&width) {
            return None;
        }
        let data = if state & IS_ASCII == 0 { self.layout.wide_data } else { self.layout.ascii_data };
        let length = header.word(layout::SIZE).min(MOST_CHARACTERS) as usize;
        let character = |unit: &[u8]| {
            let number = unit.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte));
            char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        Some(peek::bytes(memory, address + data, length * width)?.chunks(width).map(character).collect())
    }
}

fn bytes_object(memory: &Memory, address: u64) -> Option<Vec<u8>> {
    let length = peek::word(memory, address, layout::SIZE as u64)?;
    table(memory, address + layout::BYTES_DATA, length)
}

/// Half a table would give wrong lines, so one that is too long gives none.
fn table(memory: &Memory, address: u64, length: u64) -> Option<Vec<u8>> {
    (length <= MOST_TABLE_BYTES).then(|| peek::bytes(memory, address, length as usize))?
}
