//! Finds the match that irregexp is in the middle of.

use std::ops::Range;

use super::compiled::Compiled;
use super::frames::Frame;
use super::heap::{Heap, Object, untag};
use super::x86_64::{MARKER, REGEXP_ARGUMENT};
use crate::{RegexMatch, Still};

const MOST_CHARACTERS: u64 = 512;
/// How far up the stack the interpreter's arguments may lie.
const MOST_WORDS: u64 = 512;
/// In a `JSRegExp`.
const DATA: u64 = 24;
/// The bytecode for narrow and for wide subjects: as indices while the data was an array, and as offsets since.
const BYTECODE_INDICES: [u64; 2] = [5, 6];
const BYTECODE_OFFSETS: [u64; 2] = [40, 48];

pub(super) fn under_way(heap: Heap, still: &Still) -> Option<RegexMatch> {
    let frame = Frame::innermost(heap, still);
    frame.and_then(|frame| compiled(heap, frame)).or_else(|| interpreted(heap, still))
}

/// Compiled code keeps the subject in its first slot, after the marker that it has had since V8 11.
fn compiled(heap: Heap, frame: Frame) -> Option<RegexMatch> {
    Compiled::around(heap, frame.pc.instruction()).filter(|code| code.is_regexp())?;
    let pattern = pattern(heap, heap.field(frame.fp, REGEXP_ARGUMENT)?)?;
    let subject = frame.slot(heap, if heap.layout.since(11, 0) { MARKER + 8 } else { MARKER });
    Some(RegexMatch {
        pattern: heap.text(pattern, MOST_CHARACTERS),
        subject_length: subject.and_then(|subject| heap.string_length(heap.object(subject)?)),
    })
}

/// An expression's first match is interpreted, by a C++ function that has no name in a stripped build. It shows
/// by a register that points into the bytecode of an expression which is on the stack.
fn interpreted(heap: Heap, still: &Still) -> Option<RegexMatch> {
    let registers = still.registers.as_ref()?;
    heap.file_code.iter().find(|code| code.contains(&still.pc))?;
    let stack = (0..MOST_WORDS).map_while(|index| heap.memory.word(still.sp, 8 * index));
    let words: Vec<u64> = registers.iter().copied().chain(stack).collect();
    let objects = || words.iter().filter_map(|&word| heap.object(word));
    let is_running = |&regexp: &Object| {
        let mut programs = bytecode(heap, regexp).into_iter().flatten().flatten();
        programs.any(|program| registers.iter().any(|register| program.contains(register)))
    };
    let pattern = pattern(heap, objects().find(is_running)?)?;
    // It holds the bare address of the subject's characters.
    let mut strings = objects().filter_map(|object| heap.characters(object));
    let subject = strings.find(|string| words.contains(&string.address));
    Some(RegexMatch {
        pattern: heap.text(pattern, MOST_CHARACTERS),
        subject_length: subject.map(|subject| subject.length),
    })
}

/// Of a `JSRegExp`, or of its data.
fn pattern(heap: Heap, regexp: Object) -> Option<Object> {
    let published = heap.published();
    match regexp.kind {
        kind if kind == published.regexp_type => heap.field(regexp.address, published.regexp_source),
        kind if kind == published.regexp_data_type => {
            heap.field(regexp.address, published.regexp_data_source)
        }
        _ => None,
    }
}

/// Likewise.
fn bytecode(heap: Heap, regexp: Object) -> Option<[Option<Range<u64>>; 2]> {
    let data = match regexp.kind {
        kind if kind == heap.published().regexp_type => untag(heap.memory.word(regexp.address, DATA)?)?,
        kind if kind == heap.published().regexp_data_type => regexp.address,
        _ => return None,
    };
    let arrays = match heap.layout.since(12, 9) {
        true => BYTECODE_OFFSETS.map(|offset| heap.memory.word(data, offset)),
        false => BYTECODE_INDICES.map(|index| heap.element(data, index)),
    };
    Some(arrays.map(|array| heap.extent(heap.object(array?)?)))
}
