//! Finds the `SRE_STATE` of a match that is under way, since a stripped build does not name the engine.
//!
//! The engine keeps a pointer to its state in a register or in its innermost frames. Stale pointers lie there
//! too, but a state's stack of alternatives holds something only in the midst of a match.

use super::objects::Heap;
use crate::{Kind, RegexMatch, Still};

const STACK_WORDS: u64 = 192;

// In `SRE_STATE`.
const SUBJECT: usize = 32;
const FIRST_INDEX: usize = 120;
const END_INDEX: usize = 128;
const CHARACTER_BYTES: usize = 140;
const STATE_BYTES: usize = 200;

// In a pattern, past the header. Its length is that of its program, in words of four bytes.
const SOURCE: u64 = 32;
const PROGRAM: u64 = 72;

pub(super) fn under_way(heap: &Heap, still: &Still) -> Option<RegexMatch> {
    // The engine never sleeps.
    let mut words = still.registers.clone()?;
    words.extend((0..STACK_WORDS).map_while(|index| heap.memory.word(still.sp, 8 * index)));
    words.sort_unstable();
    words.dedup();
    let (address, (length, alternatives)) =
        words.iter().find_map(|&word| Some((word, state(heap, word)?)))?;
    // A scanner, such as that of `finditer`, has its pattern just before its state.
    words.extend(heap.memory.word(address.wrapping_sub(8), 0).filter(|pattern| !words.contains(pattern)));

    // The engine's places in the program tell its pattern from one that an earlier match left on the stack.
    let runs = |places: &[u64], pattern: u64| {
        let start = pattern + heap.layout.header + PROGRAM;
        let program = start..=start + 4 * heap.count(pattern, 0).unwrap_or(0);
        places.iter().any(|place| program.contains(place))
    };
    let mut patterns: Vec<u64> =
        words.iter().copied().filter(|&word| heap.is(word, "re.Pattern") && runs(&words, word)).collect();
    if patterns.len() > 1 {
        let first = heap.words(alternatives, 8).unwrap_or_default();
        patterns.retain(|&pattern| runs(&first, pattern));
    }
    let pattern = if let [pattern] = patterns[..] { source(heap, pattern) } else { None };
    Some(RegexMatch { pattern, subject_length: Some(length) })
}

/// The length of what it searches, and the address of its stack of alternatives.
fn state(heap: &Heap, address: u64) -> Option<(u64, u64)> {
    let state = heap.memory.record(address, STATE_BYTES)?;
    let [_, beginning, start, end] = state.get::<[u64; 4]>(0);
    let [alternatives, size, used] =
        state.get::<[u64; 3]>(if matches!(heap.layout.minor, 11 | 12) { 168 } else { 176 });
    let (width, length) = (u64::from(state.half(CHARACTER_BYTES)), state.word(END_INDEX));
    let is_matching = [1, 2, 4].contains(&width)
        && (beginning..=end).contains(&start)
        && length.checked_mul(width) == Some(end - beginning)
        && (1..=size).contains(&used)
        && heap.memory.word(alternatives, 0).is_some()
        && heap.class_of(state.word(SUBJECT)).is_some();
    is_matching.then_some((length.checked_sub(state.word(FIRST_INDEX))?, alternatives))
}

fn source(heap: &Heap, pattern: u64) -> Option<String> {
    let Kind::Text { length, start } = heap.value(heap.field(pattern, SOURCE)?)?.kind else { return None };
    Some(if length > start.chars().count() as u64 { start + "..." } else { start })
}
