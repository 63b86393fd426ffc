//! Reads the frames of CPython 3.8 to 3.13. Only exported symbols are used, so a stripped build will do.

mod actions;
mod jumps;
mod layout;
mod lines;

use std::iter::successors;

use self::layout::{Layout, published};
use crate::code::Code;
use crate::{Call, Calls, Linker, MOST_CALLS, Memory, Reader, Still};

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

pub fn find(linker: &Linker, memory: &Memory) -> Option<Box<dyn Reader>> {
    linker.program_and(&["libpython"]).into_iter().find_map(|module| {
        let [Some(evaluator), Some(runtime), Some(code_type), version] =
            linker.addresses(module, &[EVALUATOR, "_PyRuntime", "PyCode_Type", "Py_Version"])[..]
        else {
            return None;
        };
        let minor = match version {
            Some(version) => match memory.word(version, 0)?.to_be_bytes() {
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
            let offsets = memory
                .record(runtime, published::BYTES)
                .filter(|offsets| offsets.word(published::IS_FREE_THREADED) == 0)?;
            layout.first_interpreter = offsets.word(published::FIRST_INTERPRETER);
            layout.next_interpreter = offsets.word(published::NEXT_INTERPRETER);
            layout.first_thread = offsets.word(published::FIRST_THREAD);
        }
        let module = linker.modules.maps.at(evaluator)?.module_name()?;
        Some(Box::new(Python { module, minor, layout, runtime, code_type }) as _)
    })
}

impl Reader for Python {
    fn describe(&self) -> String {
        format!("CPython 3.{}", self.minor)
    }

    fn evaluator(&self) -> Option<&'static str> {
        Some(EVALUATOR)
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
    fn thread_state(&self, tid: i32, memory: &Memory) -> Option<u64> {
        let layout = &self.layout;
        let list = |owner, first, next| {
            let follow = move |from, offset| memory.word(from, offset).filter(|&to| to != 0);
            successors(follow(owner, first), move |&member| follow(member, next))
        };
        let is_threads = |pthread| {
            TID_OFFSETS.iter().any(|&at| memory.word(pthread, at).is_some_and(|id| id as i32 == tid))
        };
        list(self.runtime, layout.first_interpreter, layout.next_interpreter)
            .take(MOST_INTERPRETERS)
            .flat_map(|interpreter| list(interpreter, layout.first_thread, layout::NEXT_THREAD))
            .take(MOST_THREADS)
            .filter(|&state| memory.word(state, layout.thread_id).is_some_and(is_threads))
            .find(|&state| self.innermost_frame(state, memory).is_some())
    }

    fn hold(&self, state: u64, still: &Still, memory: &Memory) {
        self.calls(state, still, memory);
    }

    fn calls(&self, state: u64, _: &Still, memory: &Memory) -> Calls {
        let layout = &self.layout;
        let length = layout.owner.unwrap_or(0).max(layout.cursor + 7) + 1;
        let read = |address| Some((address, memory.record(address, length)?));
        let first = self.innermost_frame(state, memory).and_then(read);
        let frames: Vec<_> =
            successors(first, |(_, frame)| read(frame.word(layout.caller))).take(MOST_CALLS).collect();
        let list = (frames.iter())
            .filter(|(_, frame)| layout.owner.is_none_or(|owner| frame.byte(owner) != layout::OWNED_BY_C))
            .map(|(address, frame)| Call {
                code: frame.word(layout.code),
                position: Some(self.position(frame.word(layout.cursor))),
                frame: *address,
                cursor: Some(address + layout.cursor as u64),
            });
        Calls {
            list: list.collect(),
            is_whole: frames.last().is_some_and(|(_, last)| last.word(layout.caller) == 0),
        }
    }

    fn code(&self, address: u64, memory: &Memory, _: &Linker) -> Option<Code> {
        let layout = &self.layout;
        let code = memory
            .record(address, layout.line_table + 8)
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
            first_line: Some(code.half(layout.first_line)),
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
        let follow = |from: u64, &offset| Some(memory.record(from.checked_add(offset)?, 8)?.word(0));
        self.layout.to_frame.iter().try_fold(state, follow).filter(|&frame| frame != 0)
    }

    fn string(&self, memory: &Memory, address: u64) -> Option<String> {
        const IS_COMPACT: u8 = 1 << 5;
        const IS_ASCII: u8 = 1 << 6;
        let header = memory.record(address, layout::STRING_STATE + 1)?;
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
        Some(memory.bytes(address + data, length * width)?.chunks(width).map(character).collect())
    }
}

fn bytes_object(memory: &Memory, address: u64) -> Option<Vec<u8>> {
    let length = memory.word(address, layout::SIZE as u64)?;
    table(memory, address + layout::BYTES_DATA, length)
}

/// Half a table would give wrong lines, so one that is too long gives none.
fn table(memory: &Memory, address: u64, length: u64) -> Option<Vec<u8>> {
    (length <= MOST_TABLE_BYTES).then(|| memory.bytes(address, length as usize))?
}
