//! Recognises a match by Onigmo's functions, and finds its operands on the VM's stack.

use loopmon_core::model::Frame;

use super::Ruby;
use super::heap::Heap;
use super::layout::{frame, types};
use super::values::stream;
use crate::{Call, Kind, RegexMatch, scripting};

/// In `RRegexp`.
const SOURCE: u64 = 24;
const MOST_OPERANDS: u64 = 8;

/// A stripped build names only the first two.
pub fn is_matching(native: &[Frame]) -> bool {
    let is_engines =
        |name: &str| ["onig_search", "onig_match", "match_at"].iter().any(|start| name.starts_with(start));
    native.iter().any(|frame| frame.function.as_deref().is_some_and(is_engines))
}

impl Ruby {
    pub(super) fn operands_of_match(&self, innermost: &Call, heap: Heap) -> Option<RegexMatch> {
        let memory = heap.memory;
        let addresses = if self.core_method(innermost.code, heap).is_some() {
            // The receiver and the arguments lie between the caller's stack and the callee's environment.
            let first = memory.word(innermost.frame + self.layout.frame_bytes, frame::SP)?;
            first..memory.word(innermost.frame, frame::EP)?.checked_sub(16)?
        } else {
            // `=~` has an instruction of its own, which pops its two operands before or after the match.
            let sp = memory.word(innermost.frame, frame::SP)?;
            sp.checked_sub(16)?..sp.checked_add(16)?
        };
        let operands: Vec<_> =
            addresses.step_by(8).take(MOST_OPERANDS as usize).map_while(|at| memory.word(at, 0)).collect();
        let regexp = operands.iter().position(|&operand| heap.flags(operand, types::REGEXP).is_some())?;
        let source = heap.string(memory.word(operands[regexp], SOURCE)?)?;
        let Kind::Text { start, .. } = scripting::string(source.data, source.length, memory) else {
            return None;
        };
        let mut neighbours = operands[regexp.saturating_sub(1)..].iter().take(3);
        let subject = neighbours
            .find_map(|&operand| heap.string(stream(operand, heap).map_or(operand, |(string, _)| string)));
        Some(RegexMatch { pattern: Some(start), subject_length: subject.map(|subject| subject.length) })
    }
}
