//! CPython 3.8 to 3.13. Only exported symbols are used, so a stripped build is known as well as any.

use std::ops::Range;
use std::sync::Arc;

use loopmon_symbols::Module;
use nix::sys::signal::Signal;

use super::generator::Generator;
use super::{Linker, Runtime};

const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
const ALLOCATOR: &[&str] = &[
    "PyObject_Malloc",
    "PyObject_Calloc",
    "PyObject_Realloc",
    "PyObject_Free",
    "PyMem_Malloc",
    "PyMem_Calloc",
    "PyMem_Realloc",
    "PyMem_Free",
    "PyMem_RawMalloc",
    "PyMem_RawCalloc",
    "PyMem_RawRealloc",
    "PyMem_RawFree",
];
/// `_PyRuntime` holds the main interpreter, or points to it from one of its first words.
const RUNTIME_BYTES: usize = 512 << 10;
const RUNTIME_POINTERS: usize = 8;
const INTERPRETER_BYTES: usize = 4 << 10;
const MOST_DATA_BYTES: u64 = 4 << 20;

pub(super) const GENERATOR: Generator = Generator {
    is_loaded: |linker| linker.exports("libpython", EVALUATOR),
    is_programs: |_, _| true,
    hint: |pid| format!("loopmon could not read this Python's calls; `py-spy dump --pid {pid}` may"),
};

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    let found = linker.program_and(&["libpython"]).into_iter().find_map(|module| {
        let [evaluator, state, version] =
            linker.addresses(module, &[EVALUATOR, "_PyRuntime", "Py_Version"])[..]
        else {
            return None;
        };
        Some((module, evaluator?, state?, version))
    });
    let Some((module, evaluator, state, version)) = found else { return };
    (runtime.exceptions, runtime.relays_signals) = (&[Signal::SIGINT], true);
    let knowledge = &mut runtime.knowledge;
    (knowledge.interprets, knowledge.hides_addresses) = (true, true);
    knowledge.muted.extend(linker.addresses(module, ALLOCATOR).into_iter().flatten());

    // A build with link-time optimisation inlines pymalloc, behind a test that the allocator's table
    // still names it. Naming it by another address makes every allocation a call that can be muted.
    for (slot, function) in allocator_slots(linker, module) {
        let alias = function + 1;
        knowledge.muted.extend([function, alias]);
        knowledge.aliases.push((alias, function));
        knowledge.patches.push((slot, alias.to_ne_bytes().into()));
    }
    // A threshold of 0 switches the cycle collector off.
    knowledge.patches.extend(collector_threshold(linker, state).map(|threshold| (threshold, vec![0; 4])));
    // `Py_Version` came with 3.11, as did instructions that count down to their next specialisation.
    knowledge.counting_interpreter = version.and_then(|_| linker.function_at(module, evaluator));
}

/// The places in `PyMemAllocatorEx` tables that name pymalloc's functions. Two domains share them, so a
/// null context and the same four code addresses stand twice, close together.
fn allocator_slots(linker: &Linker, module: &Arc<Module>) -> Vec<(u64, u64)> {
    const TABLE_WORDS: usize = 5;
    const NEAR_WORDS: usize = 16;
    let is_code =
        |address: &u64| linker.modules.at(*address).is_some_and(|(found, _)| Arc::ptr_eq(found, module));
    let tables = |data: Range<u64>| {
        let words = linker.words(data.start, (data.end - data.start).min(MOST_DATA_BYTES) as usize);
        let table = |at: usize| words.get(at..at + TABLE_WORDS);
        let is_table = |table: &[u64]| {
            table[0] == 0
                && table[1..].iter().all(is_code)
                && (2..TABLE_WORDS).all(|at| !table[1..at].contains(&table[at]))
        };
        let twin = |at: usize| (at + TABLE_WORDS..=at + NEAR_WORDS).find(|&other| table(other) == table(at));
        let pair = (0..words.len())
            .filter(|&at| table(at).is_some_and(is_table))
            .find_map(|at| Some([at, twin(at)?]))?;
        let slots = pair.into_iter().flat_map(|at| at + 1..at + TABLE_WORDS);
        Some(slots.map(|at| (data.start + 8 * at as u64, words[at])).collect())
    };
    linker.modules.data_of(module).into_iter().find_map(tables).unwrap_or_default()
}

/// The collector's state has three generations of three words each, and then a pointer to the first.
fn collector_threshold(linker: &Linker, state: u64) -> Option<u64> {
    const GENERATION_WORDS: usize = 3;
    const THRESHOLD: u64 = 16;
    let search = |start: u64, words: &[u64]| {
        let mut candidates = (start..).step_by(8).zip(words.windows(3 * GENERATION_WORDS + 1));
        let is_state = |first: u64, words: &[u64]| {
            words[3 * GENERATION_WORDS] == first
                && words[2] as u32 > 0
                && words[2] as u32 <= 1 << 24
                && words[..2].iter().all(|&link| link > 1 << 16)
        };
        candidates.find(|&(first, words)| is_state(first, words)).map(|(first, _)| first + THRESHOLD)
    };
    let own = linker.words(state, RUNTIME_BYTES);
    let pointed_to = || {
        own.iter()
            .take(RUNTIME_POINTERS)
            .find_map(|&pointer| search(pointer, &linker.words(pointer, INTERPRETER_BYTES)))
    };
    search(state, &own).or_else(pointed_to)
}
