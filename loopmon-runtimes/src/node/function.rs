//! A function's name, file, lines and loops.

use std::ops::RangeInclusive;

use super::bytecode::Bytecode;
use super::heap::{Heap, Object, smi};
use super::source::LineCache;
use crate::code::{BackJump, Code, JumpKind};

/// As in a perf map.
const ANONYMOUS: &str = "(anonymous)";
const MOST_CHARACTERS: u64 = 1024;
/// How much of a loop's header is read to learn its kind.
const LOOP_HEADER: u64 = 120;

const SCRIPT_LINE_OFFSET: u64 = 24;
const SCRIPT_ID: u64 = 64;
const DEBUG_INFO_SCRIPT: u64 = 24;

const SCOPE_FLAGS: u64 = 8;
const SCOPE_LOCAL_COUNT: u64 = 24;
/// From V8 12.9. Until then it followed the names.
const SCOPE_EXTENT: u64 = 32;
const SCOPE_TYPE: u64 = 15;
const HAS_NAME: u64 = 3 << 12;
const HAS_INFERRED_NAME: u64 = 1 << 14;
/// From this many on, the names of a scope's variables are one hash table.
const MOST_LISTED_LOCALS: u64 = 75;

/// `Some(None)` for a builtin or a function of C++.
pub(super) fn script_of(heap: Heap, shared: u64) -> Option<Option<u64>> {
    let mut script = heap.field(shared, heap.published().shared_script)?;
    if script.kind == heap.published().debug_info_type {
        script = heap.field(script.address, DEBUG_INFO_SCRIPT)?;
    }
    Some((script.kind == heap.published().script_type).then_some(script.address))
}

pub(super) fn describe(heap: Heap, shared: u64, cache: &LineCache) -> Option<Code> {
    let published = heap.published();
    heap.object(shared.checked_add(1)?).filter(|object| object.kind == published.shared_type)?;
    let script = script_of(heap, shared)??;
    let scope =
        Scope::read(heap, heap.field_of_type(shared, published.shared_name, published.scope_info_type)?)?;
    let file = heap.field(script, published.script_name).and_then(|name| heap.text(name, MOST_CHARACTERS));
    let file = file.as_deref().map(|file| file.strip_prefix("file://").unwrap_or(file));
    let source = heap.field(script, published.script_source).and_then(|source| heap.characters(source));

    let lines = || {
        let starts = cache.starts(heap, heap.number(script, SCRIPT_ID)?, source?)?;
        let first = i64::from(smi(heap.memory.word(script, SCRIPT_LINE_OFFSET)?)?) + 1;
        let index = |offset: &u64| starts.partition_point(|&start| u64::from(start) <= *offset) - 1;
        let line = |index: usize| u32::try_from(first + index as i64).ok().filter(|&line| line > 0);
        let indices = index(scope.extent.start())..=index(scope.extent.end());
        Some(indices.map(|index| (u64::from(starts[index]), line(index))).collect::<Vec<_>>())
    };
    let back_jump = |stretch: RangeInclusive<u64>| {
        let (to, from) = stretch.into_inner();
        let header = source.and_then(|source| heap.units(source, to..to + LOOP_HEADER)).unwrap_or_default();
        BackJump { from, to, kind: loop_kind(&String::from_utf16_lossy(&header)) }
    };
    let lines = lines().unwrap_or_default();
    let loops = Bytecode::of(heap, shared).map(Bytecode::loops).unwrap_or_default();
    Some(Code {
        function: scope.name.unwrap_or_else(|| ANONYMOUS.into()),
        file: file.unwrap_or_default().into(),
        first_line: lines.first().and_then(|&(_, line)| line),
        lines,
        back_jumps: loops.into_iter().map(back_jump).collect(),
        scale: 1,
        ..Code::default()
    })
}

/// A `for` with three clauses is a `while` by another name.
fn loop_kind(text: &str) -> JumpKind {
    let header = text.split([';', ')']).next().unwrap_or_default();
    let mut words = header.split(|at: char| !(at.is_alphanumeric() || "_$.".contains(at)));
    let iterates = words.next() == Some("for") && words.any(|word| word == "of" || word == "in");
    if iterates { JumpKind::For } else { JumpKind::While }
}

/// What a function's `ScopeInfo` says of it.
struct Scope {
    /// Its own, or else the one that V8 inferred from what it was assigned to.
    name: Option<String>,
    /// In its script.
    extent: RangeInclusive<u64>,
}

impl Scope {
    fn read(heap: Heap, scope: u64) -> Option<Self> {
        let is_recent = heap.layout.since(12, 9);
        let flags = match is_recent {
            true => heap.memory.get::<u32>(scope, SCOPE_FLAGS)?.into(),
            false => heap.number(scope, SCOPE_FLAGS)?,
        };
        if flags & SCOPE_TYPE != heap.layout.function_scope {
            return Some(Self { name: None, extent: 0..=u64::MAX });
        }
        let locals = heap.number(scope, SCOPE_LOCAL_COUNT)?;
        let names = if locals < MOST_LISTED_LOCALS { locals } else { 1 };
        let mut next = 8 * (1 + heap.published().scope_locals + names + locals);
        let mut optional = |flag: u64, words: u64| {
            let field = (flags & flag != 0).then_some(next)?;
            next += 8 * words;
            heap.field(scope, field).filter(|&name: &Object| heap.string_length(name).is_some_and(|n| n > 0))
        };
        let name = match optional(HAS_NAME, 2).or(optional(HAS_INFERRED_NAME, 1)) {
            Some(name) => Some(heap.text(name, MOST_CHARACTERS)?),
            None => None,
        };
        let extent = if is_recent { SCOPE_EXTENT } else { next };
        Some(Self { name, extent: heap.number(scope, extent)?..=heap.number(scope, extent + 8)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loop_over_an_iterator_is_a_for() {
        for text in ["for (const [a, b] of pairs) {", "for(k in o)", "for await (x of y)"] {
            assert_eq!(loop_kind(text), JumpKind::For, "{text}");
        }
        for text in
            ["for (;;) { a in b", "for (let i = a.of; k in o; i++)", "while (k in o)", "format(a in b)"]
        {
            assert_eq!(loop_kind(text), JumpKind::While, "{text}");
        }
    }
}
