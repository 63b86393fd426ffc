//! Recognises a match by the function that asked for it: PCRE's own code is mostly generated, and has no names.

use super::function::{Function, OP_BYTES, Op};
use super::layout::{frame, zval};
use super::values::Zval;
use super::{Php, position};
use crate::{Call, Kind, Memory, RegexMatch};

/// From 8.4, some internal functions are called without a frame. These take two and three operands.
const FRAMELESS_CALLS: [u8; 2] = [206, 207];
const CONSTANT: u8 = 1;

/// Which argument is the subject. The first is the pattern.
fn subject_index(function: &str) -> Option<usize> {
    match function {
        "preg_match" | "preg_match_all" | "preg_split" | "preg_grep" | "preg_replace_callback_array" => {
            Some(1)
        }
        "mb_ereg" | "mb_eregi" | "mb_ereg_match" | "mb_split" => Some(1),
        "preg_replace" | "preg_replace_callback" | "preg_filter" => Some(2),
        "mb_ereg_replace" | "mb_eregi_replace" | "mb_ereg_replace_callback" => Some(2),
        _ => None,
    }
}

impl Php {
    pub(super) fn match_in(&self, innermost: &Call, memory: &Memory) -> Option<RegexMatch> {
        let function = Function::at(innermost.code, &self.layout, memory)?;
        let (callee, arguments) = if function.is_internal() {
            let count = memory.get::<u32>(innermost.frame, frame::ARGUMENT_COUNT)?.min(3);
            (
                function,
                (0..count.into()).map(|index| innermost.frame + frame::SLOTS + index * zval::BYTES).collect(),
            )
        } else {
            self.frameless_call(innermost, &function, memory)?
        };
        let subject = subject_index(&callee.name(memory)?)?;
        let text = |index: usize| match self.value(Zval::at(*arguments.get(index)?, memory)?, memory)?.kind {
            Kind::Text { length, start } => Some((length, start)),
            _ => None,
        };
        Some(RegexMatch {
            pattern: text(0).map(|text| text.1),
            subject_length: text(subject).map(|text| text.0),
        })
    }

    /// The function that the call's instruction runs, and the addresses of its arguments.
    fn frameless_call(
        &self,
        call: &Call,
        caller: &Function,
        memory: &Memory,
    ) -> Option<(Function<'_>, Vec<u64>)> {
        let at = position::recorded(call.frame, caller, memory).filter(|&at| Some(at) == call.position)?;
        let [op, next] =
            memory.get::<[Op; 2]>(at, 0).filter(|[op, _]| FRAMELESS_CALLS.contains(&op.opcode))?;
        let table = memory.pointer(self.frameless_functions?, 0)?;
        let callee = memory.pointer(table, 8 * u64::from(op.extended as u32))?;
        let arguments = [(at, op, 0), (at, op, 1), (at + OP_BYTES, next, 0)].map(|(at, op, index)| {
            let base = if op.operand_types[index] == CONSTANT { at } else { call.frame };
            base.wrapping_add_signed(op.operands[index].into())
        });
        Some((Function::at(callee, &self.layout, memory)?, arguments.into()))
    }
}
